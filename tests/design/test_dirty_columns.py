"""Columns as files deliver them: the clean result, or a refusal whose fix works."""

import ast
import unicodedata

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import svcmstats as svcm
from svcmstats.exceptions import DataError

FRAMES = {
    "pandas": lambda data: data,
    "polars": pl.from_pandas,
    "dask": lambda data: dd.from_pandas(data, 3),
}
ROWS = pd.Series(range(200))
AGE, FLAG = 18 + ROWS % 72, ROWS % 2
QUARTERS = pd.Series(pd.period_range("1970Q1", periods=200, freq="Q"))
DAYS = pd.Series(pd.date_range("2020-01-01", periods=200))


def text(values, marker):
    return values.astype(str).mask(ROWS == 4, marker), values.mask(ROWS == 4)


NUMBERS = {
    **{repr(m): text(FLAG, m) for m in (".", "-", "#DIV/0!", "n.a.", ".a", " ", "")},
    "a marker among many values": text(AGE, "?"),
    "a value label": (AGE.astype(str).replace("89", "89 or older"), AGE),
    "a categorical": (text(AGE, ".")[0].astype("category"), text(AGE, ".")[1]),
    "percentages": ((5 * (ROWS % 3)).map("{}%".format), 5 * (ROWS % 3)),
    "thousands": ((30 * AGE).map("{:,}".format), 30 * AGE),
    "dollars": ((30.5 * AGE).map("${:,.2f}".format), 30.5 * AGE),
    "decimal commas": (FLAG.map("{},25".format), FLAG + 0.25),
    "both marks": (AGE.map("{}.000,5".format), 1000 * AGE + 0.5),
    "spaced thousands": (AGE.map("{}\xa0500".format), 1000 * AGE + 500),
    "brackets": (FLAG.map({0: "(1.5)", 1: "2.5"}), 4 * FLAG - 1.5),
    "a true minus": (FLAG.map({0: "\u22121", 1: "1"}), 2 * FLAG - 1),
}
DATES = {
    "2006Q2": (QUARTERS.astype(str), QUARTERS),
    "2006q2": (QUARTERS.astype(str).str.lower(), QUARTERS),
    "2006 Q2": (QUARTERS.dt.strftime("%Y Q%q"), QUARTERS),
    "Q2 2006": (QUARTERS.dt.strftime("Q%q %Y"), QUARTERS),
    "2006m4": (QUARTERS.dt.start_time.dt.strftime("%Ym%m"), QUARTERS.dt.start_time),
    **{
        form: (DAYS.dt.strftime(form), DAYS)
        for form in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d%b%Y")
    },
}


def follow_advice(error, data):
    """Run the longest piece of code that follows "with" in a message."""
    rest = str(error.value).partition(" it with ")[2]
    rest = rest or str(error.value).partition(" them with ")[2]
    for end in range(len(rest), 0, -1):
        try:
            ast.parse(rest[:end], mode="eval")
        except SyntaxError:
            continue
        if rest[end - 1] == ")":
            return eval(rest[:end], {"pd": pd, "data": data})
    raise AssertionError(f"No fix in: {error.value}")


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("name", NUMBERS)
def test_numbers_read_as_text_are_refused_with_a_fix_that_loses_nothing(
    name, frame, data
):
    data["c"], clean = NUMBERS[name]
    with pytest.raises(DataError, match=r"^c holds.*write C\(c\)") as error:
        svcm.from_formula("y ~ vc(x, u) + c", FRAMES[frame](data))
    assert_allclose(follow_advice(error, data).astype(float), clean)


def test_a_marker_in_a_dropped_row_still_counts(data):
    data = data.assign(c=text(ROWS % 5, ".")[0], y=data.y.mask(ROWS == 4))
    with pytest.raises(DataError, match=r"such as '\.'"):
        svcm.from_formula("y ~ vc(x, u) + c", data)


@pytest.mark.parametrize("name", DATES)
def test_dates_read_as_text_get_their_own_fix(name, data):
    data["t"], clean = DATES[name]
    with pytest.raises(DataError, match="The index t holds text") as error:
        svcm.from_formula("y ~ vc(x, t)", data)
    assert_array_equal(follow_advice(error, data), clean)


def test_advice_names_both_readings_where_there_are_two(data):
    days = pd.Series([f"{1 + i % 12}/{1 + i // 20}/2020" for i in range(200)])
    with pytest.raises(DataError, match="%d/%m/%Y.*month comes first.*%m/%d/%Y"):
        svcm.from_formula("y ~ vc(x, t)", data.assign(t=days))
    with pytest.raises(DataError, match="comma is a decimal mark"):
        svcm.from_formula("y ~ vc(x, t)", data.assign(t=AGE.map("{},588".format)))


@pytest.mark.parametrize(
    "levels",
    [
        ["18-24", "25-34", "35+"],
        ["1", "2", "3"],
        ["north", "south", "."],
        pd.Categorical([1.5, 2.5, 4]),
        pd.cut([1, 2, 3], 3),
    ],
)
def test_true_factors_stay(levels, data):
    data["c"] = pd.Series(levels)[ROWS % 3].array
    assert len(svcm.from_formula("y ~ c", data).exog_names) == 3


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    "variant",
    [
        "süd",
        "Süd ",
        "\xa0Süd",
        "\ufeffSüd",
        unicodedata.normalize("NFD", "Süd"),
    ],
)
def test_labels_typed_in_two_ways_are_refused(variant, frame, data):
    data["c"] = FLAG.map({0: "Süd", 1: "Nord"}).mask(ROWS == 4, variant)
    given = FRAMES[frame](data)
    uses = [
        lambda: svcm.from_formula("y ~ c", given),
        lambda: svcm.from_formula("y ~ C(c)", given),
        lambda: svcm.from_formula("y ~ x", given, unit="c"),
        lambda: svcm.from_formula("y ~ x", given).fit(cluster="c"),
        lambda: svcm.from_formula("y ~ x", data, absorb="c"),
    ]
    for use in uses:
        with pytest.raises(DataError, match="differ only in case") as error:
            use()
        assert_array_equal(pd.factorize(follow_advice(error, data))[0], FLAG)


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("dtype", ["str", "category"])
def test_an_empty_label_is_missing(dtype, frame, data):
    names = (ROWS % 20).map("firm {}".format)
    data["c"] = names.mask(ROWS < 9, "").mask(ROWS == 9, "  ").astype(dtype)
    given, clean = FRAMES[frame](data), data[10:]
    for formula, model, options in (
        ("y ~ x + c", {}, {}),
        ("y ~ x + C(c)", {}, {}),
        ("y ~ x", {"unit": "c"}, {}),
        ("y ~ x", {}, {"cluster": "c"}),
        ("y ~ x", {} if frame == "dask" else {"absorb": "c"}, {"cluster": "c"}),
    ):
        found, expected = (
            svcm.from_formula(formula, each, **model).fit(**options)
            for each in (given, clean)
        )
        assert found.nobs == 190
        assert_allclose(found.bse, expected.bse)


def test_long_ids_stay_apart_beside_a_null(data):
    ids = [None, *(10**18 + int(i) % 20 for i in ROWS[1:])]
    expected = svcm.from_formula(
        "y ~ x", data.assign(c=ROWS % 20)[1:], absorb="c"
    ).fit()
    for given in (
        pl.from_pandas(data).with_columns(c=pl.Series(ids)),
        pl.from_pandas(data).with_columns(c=pl.Series(ids, dtype=pl.UInt64)),
        data.assign(c=pd.array(ids, "Int64")),
        data.assign(c=np.array(ids, dtype=object)),
    ):
        result = svcm.from_formula("y ~ x", given, absorb="c").fit(cluster="c")
        assert_allclose(result.bse, expected.bse)
    with pytest.raises(DataError, match="last digits.*Int64"):
        svcm.from_formula("y ~ x", data.assign(c=np.array(ids, float)), absorb="c")


def test_dask_does_not_make_dummies_of_objects_that_were_numbers(data):
    frame = dd.from_pandas(data.astype({"k": object}), 2)
    with pytest.raises(DataError, match=r"k holds numbers as text.*astype\(float\)"):
        svcm.from_formula("y ~ k", frame)
    assert len(svcm.from_formula("y ~ C(k)", frame).exog_names) == 4


@pytest.mark.parametrize("frame", ["pandas", "dask"])
def test_awkward_names_go_in_backticks(frame, data):
    names = {"x": 'my "x"', "z": 2019, "v": unicodedata.normalize("NFD", "é"), "w": 1}
    renamed = FRAMES[frame](data.rename(columns=names))
    formula = "`y` ~ vc(`my \"x\"`, u) + `2019` + é + g.isin(['a', '`b`'])"
    found = svcm.from_formula(formula, renamed, weights="1").fit()
    plain = "y ~ vc(x, u) + z + v + g.isin(['a'])"
    expected = svcm.from_formula(plain, data, weights="w").fit()
    assert_allclose(found.params, expected.params, 1e-5)
    assert 'Q("2019")' in found.params
