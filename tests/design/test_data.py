import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from svcmstats.design import FormulaSource
from svcmstats.exceptions import DataError, IdentificationError

FORMULA = "y ~ vc(1 + center(x), u) + bs(z, df=4) + g"


@pytest.mark.parametrize(
    "dtype",
    ["int8", "uint8", "float32", "Int8", "Float64", "int8[pyarrow]", object, Decimal],
)
@pytest.mark.parametrize("gap", [False, True])
def test_number_types(data, assert_same, dtype, gap):
    clean = (data[["y", "x", "u"]].abs() * 30).round()
    if gap and dtype not in ("int8", "uint8"):
        clean.loc[3, "x"] = np.nan
    odd = clean.map(Decimal) if dtype is Decimal else clean.astype(dtype)
    formula = "y ~ vc(x, u) + I(x ** 2) + I(-u ** 11 / 1e16) + x:y"
    assert_same(FormulaSource(formula, odd), FormulaSource(formula, clean))


@pytest.mark.parametrize("dtype", [bool, "boolean", "bool[pyarrow]", object])
def test_booleans_are_numbers(data, assert_same, dtype):
    flags = data[["y", "x", "z", "v"]] > 0
    odd, clean = (flags.astype(t).assign(u=data.u) for t in (dtype, float))
    if dtype is not bool:
        odd.loc[3, "x"], clean.loc[3, "x"] = None, np.nan
    formula = "y ~ vc(x, u) + I(z + v)"
    assert_same(FormulaSource(formula, odd), FormulaSource(formula, clean))
    names = FormulaSource("y ~ C(x) + I(z & ~v)", odd).design.constants
    assert names == ("Intercept", "C(x)[T.True]", "I(z & ~v)[T.True]")


@pytest.mark.parametrize(
    "dtype",
    [
        object,
        "string",
        pd.ArrowDtype(pa.string()),
        pd.CategoricalDtype(["unused", "a", "b", "c", "dropped"]),
    ],
)
def test_text_types(data, assert_same, dtype):
    odd = data.copy()
    odd.loc[0, ["g", "y"]] = "dropped", np.nan
    odd.loc[1, "g"] = None
    odd = odd.astype({"g": dtype})
    assert_same(FormulaSource(FORMULA, odd), FormulaSource(FORMULA, data[2:]))


def test_polars_and_dicts(data, assert_same):
    data["u"] = pd.Timestamp("2020", tz="Asia/Tokyo") + pd.to_timedelta(data.index, "D")
    data.loc[0, "x"], data.loc[1, "g"] = np.nan, None
    expected = FormulaSource(FORMULA, data)
    polars = pl.from_pandas(data)
    for other in (
        polars,
        polars.with_columns(pl.col("g").cast(pl.Enum(list("abcd")))),
        polars.with_columns(pl.col("g").cast(pl.Categorical), pl.col("u").dt.date()),
        data.to_dict("list"),
        dict(data.items()) | {"z": data.z[::-1]},
    ):
        assert_same(FormulaSource(FORMULA, other), expected)
    assert FormulaSource(FORMULA, polars).design.indices == expected.design.indices


@pytest.mark.parametrize("column", list("yxzugw"))
def test_a_missing_value_is_a_deleted_row(data, assert_same, column):
    holed = data.assign(v=np.nan)
    holed.loc[[0, 7], column] = None
    source = FormulaSource(FORMULA, holed, weights="w")
    assert_same(source, FormulaSource(FORMULA, data.drop([0, 7]), weights="w"))
    assert source.design.n_dropped == 2
    assert source.design.row_labels.equals(data.index.drop([0, 7]))
    with pytest.raises(DataError, match=f"^{column} .*missing in 2 rows"):
        FormulaSource(FORMULA, holed, weights="w", missing="raise")


def test_lags_and_fills_see_every_row(data, assert_same):
    data.loc[5, "y"] = data.loc[9, "z"] = np.nan
    source = FormulaSource("y ~ center(x.shift(1)) + z.fillna(0) + center(v)", data)
    made = data.assign(x=data.x.shift(1), z=data.z.fillna(0)).dropna()
    expected = FormulaSource("y ~ center(x) + z + center(v)", made)
    assert source.design.nobs == 198
    assert_allclose(source.design.z, expected.design.z)


def test_weights(data, assert_same):
    data.index = data.index[::-1] * 2
    weights = data.w.where(data.k > 1, 0)
    expected = FormulaSource(FORMULA, data[data.k > 1], weights="w")
    for given in (weights, weights.sample(frac=1, random_state=0), weights.tolist()):
        source = FormulaSource(FORMULA, data, weights=given, missing="raise")
        assert_same(source, expected)
    data.loc[data.k == 1, "y"] = np.nan
    assert_same(FormulaSource(FORMULA, data, weights=weights[data.k > 1]), expected)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (lambda d: -d.w, "negative in 200 rows"),
        (lambda d: 0 * d.w, "0 of 200 rows can be used: w .* is zero"),
        (lambda d: d.w * np.inf, "infinite"),
        (lambda d: d.w[3:], "lacks the labels of 3 rows"),
        (lambda d: pd.concat([d.w, d.w]), "labels repeat"),
        (lambda d: np.ones(5), "5 values, but the data have 200 rows"),
        (lambda d: "W", "Did you mean 'w'"),
        (lambda d: "g", "weights must be numbers"),
    ],
)
def test_bad_weights(data, weights, message):
    with pytest.raises(DataError, match=message):
        FormulaSource(FORMULA, data, weights=weights(data))


def test_shuffled_labels_are_not_guessed_at(data):
    with pytest.raises(DataError, match="ambiguous"):
        FormulaSource(FORMULA, data.to_dict("list"), weights=data.w[::-1])


@pytest.mark.parametrize("levels", [["k"], ["g", "k"]])
def test_repeated_labels(data, assert_same, levels):
    data.loc[0, "x"] = np.nan
    labelled = data.set_index(levels, drop=False)
    source = FormulaSource(FORMULA, labelled, weights=labelled.w)
    assert_same(source, FormulaSource(FORMULA, data, weights="w"))
    assert source.design.row_labels.equals(labelled.index[1:])


@pytest.mark.parametrize("as_dict", [False, True])
def test_the_data_and_the_source_are_independent(data, assert_same, as_dict):
    def double(values):
        values *= 2
        return values

    options = {"namespace": {"double": double}, "weights": "w"}
    formula = "y ~ vc(x, u) + double(z)"
    data.loc[0, "v"] = np.nan
    given = {k: np.array(v) for k, v in data.items()} if as_dict else data.copy()
    source = FormulaSource(formula, given, **options)
    assert_array_equal(given["z"], data.z)
    for name in "yxzuwv":
        if as_dict:
            given[name][:] = 0
        else:
            given.loc[:, name] = 0.0
    assert_same(source, FormulaSource(formula, data, **options))
    rebuilt, _ = source.with_factors(["v"])
    assert_same(rebuilt, FormulaSource(formula, data[1:], **options))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ vc(endless, u)", "endless is infinite in 2 rows"),
        ("y ~ vc(x, endless)", "endless is infinite in 2 rows"),
        ("y ~ center(endless)", r"center\(endless\) is infinite in 2 rows"),
        ("y ~ np.log(u - u.min())", "infinite in 1 row; the log of zero"),
        ("np.sqrt(y) ~ x", r"np.sqrt\(y\) is undefined in \d+ rows"),
        ("y ~ vc(x, g)", "index g holds text values, such as '[abc]'.*x:C"),
        ("y ~ vc(x, C(k))", r"index C\(k\) holds categorical"),
        ("y ~ vc(x, bs(u, 4))", "has 4 columns"),
        ("y ~ vc(commas, u)", r"commas holds text .*'-?\d,\d+'.*200 dummies"),
        ("y ~ gaps", "gaps holds text values, such as 'n/a'"),
        ("y ~ np.log(gaps)", "gaps holds text values, such as 'n/a'"),
        ("y ~ date", r"date holds datetime .*C\(date\)"),
        ("y ~ C(k, levels=3)", "levels must be a list"),
        ("g ~ x", "response must be numbers"),
        ("y ~ x.mean()", "one for each of 200 rows"),
        ("y ~ empty", "0 of 200 rows can be used: empty is missing in 200 rows"),
    ],
)
def test_unusable_columns(data, formula, message):
    data = data.assign(
        endless=data.x.mask(data.index < 2, np.inf),
        commas=data.x.astype(str).str.replace(".", ","),
        gaps=data.x.astype(object).mask(data.index == 9, "n/a"),
        date=pd.date_range("2020", periods=200),
        empty=None,
    )
    with pytest.raises(DataError, match=message):
        FormulaSource(formula, data)


def test_a_factor_needs_two_levels(data):
    with pytest.raises(IdentificationError, match="g has a factor with 1 level"):
        FormulaSource("y ~ vc(g, u)", data.assign(g="a"))


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("vc(C(firm), u)", "49,999 curves, and the limit is 200"),
        ("C(firm)", r"50,000 constant columns.* 2,000.*C\(firm\).*absorb="),
    ],
)
def test_size_limit(right, message):
    firm = np.arange(50_000)
    with pytest.raises(DataError, match=message):
        FormulaSource(f"y ~ {right}", {"y": firm, "u": firm, "firm": firm})


def test_columns_are_copied_once():
    values = np.random.default_rng(0).random((200_000, 8))
    frame = pd.DataFrame(values, columns=list("yuabcdef"))
    tracemalloc.start()
    FormulaSource("y ~ vc(1 + a + b, u) + c + d + e + f", frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    snapshot = pd.__version__ < "3"  # older frames do not copy on write
    assert peak < (1.3 + snapshot) * values.nbytes
