import datetime
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_index_equal, assert_series_equal

import svcmstats as svcm
from svcmstats.reporting import sensitivity
from svcmstats.storage import archive
from tests.samples import FORMULA
from tests.storage.cases import CASES, assert_same, frame

N = 240
CYCLE = np.arange(N) % 3
DAYS = pd.date_range("2021-03-01", periods=N)


@pytest.fixture
def data():
    return frame(N)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.svcm"


@pytest.fixture
def reload(path):
    def reload(result):
        result.save(path)
        return svcm.load(path)

    return reload


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_fit_is_the_saved_one(name, data, reload):
    result = CASES[name](data)
    assert_same(reload(reload(result)), result, data)


def test_the_cases_reach_the_spline_engines_later_stages(data):
    assert "working REML" in str(CASES["robust_gcv"](data).summary())
    bases = CASES["knots_by_curve"](data)._state.fit.system.bases
    assert bases[0].size < bases[1].size


@pytest.mark.parametrize("name", ["kernel", "cluster_spline", "periods"])
def test_a_loaded_fit_can_be_varied(name, data, reload):
    old = CASES[name](data)
    new = reload(old)
    assert_allclose(
        *(sensitivity.criterion_profile(each._state).scores for each in (new, old)),
        atol=1e-6,
    )
    nearby = (sensitivity.neighbours(each._state).values() for each in (new, old))
    for ours, theirs in zip(*nearby, strict=True):
        assert_allclose(ours.constants.estimate, theirs.constants.estimate, 1e-5, 1e-8)


def test_a_loaded_model_fits_again(data, reload):
    old = CASES["selected"](data)
    assert_same(reload(old).model.fit("spline"), old.model.fit("spline"))
    old = svcm.from_formula(FORMULA, data).fit(cov_kwds={"groups": "firm"})
    for options in ({"method": "local_linear"}, {"cov_kwds": {"groups": "firm"}}):
        assert_same(reload(old).model.fit(**options), old.model.fit(**options))


def test_loading_does_not_search_again(data, path, monkeypatch):
    monkeypatch.setattr("svcmstats.smooths.cubic.FEWEST_PANELS", 5)
    result = svcm.from_formula(FORMULA, data).fit("spline")
    result.save(path)
    monkeypatch.undo()
    searched = svcm.from_formula(FORMULA, data).fit("spline")
    assert not np.allclose(searched.params, result.params, 1e-6)
    assert_same(svcm.load(path), result)


FACTORS = {
    "text with gaps": np.array(["a", "", None, "\0é\n"], object)[np.arange(N) % 4],
    "nullable integers": pd.array([1, 2**60 + 1, None] * (N // 3), "Int64"),
    "integer objects": np.array([1, 2, None], object)[CYCLE],
    "nullable booleans": pd.array([True, False, None] * (N // 3), "boolean"),
    "small integers": CYCLE.astype(np.uint8),
    "singles": (CYCLE / 10).astype(np.float32),
    "decimals": np.array([Decimal("0.1"), Decimal(2), None])[CYCLE],
    "mixed": np.array(["a", 1, 2.5], object)[CYCLE],
    "tuples": pd.Series([(int(k), "a") for k in CYCLE]).to_numpy(),
    "ordered": pd.Categorical.from_codes(CYCLE, ["z", "b", "m", "unused"], True),
    "intervals": pd.cut(CYCLE, [-np.inf, 0, 1, np.inf]),
    "dates": DAYS[CYCLE].date,
    "seconds": DAYS[CYCLE].as_unit("s"),
    "zoned": DAYS[CYCLE].tz_localize("America/New_York"),
    "fixed offset": DAYS[CYCLE].tz_localize(
        datetime.timezone(datetime.timedelta(hours=-3.5))
    ),
    "dateutil": DAYS[CYCLE].tz_localize("dateutil/Etc/GMT-9"),
    "weeks": DAYS[7 * CYCLE].to_period("W-WED"),
    "timedeltas": pd.to_timedelta(CYCLE, "h"),
    "arrow text": pd.array(np.array(["a", "b", None])[CYCLE], "string[pyarrow]"),
    "arrow integers": pd.array([1, 2, None] * (N // 3), "int64[pyarrow]"),
    "arrow dates": pd.array(DAYS[CYCLE].date, "date32[pyarrow]"),
}


@pytest.mark.parametrize("lag", ["", " + z1.shift(1)"])
@pytest.mark.parametrize("kind", FACTORS)
def test_columns_keep_their_types(kind, lag, data, reload):
    data["k"] = FACTORS[kind]
    old = svcm.from_formula(f"y ~ vc(x, u) + C(k){lag}", data).fit(bw=0.2)
    new = reload(old)
    assert_series_equal(new.params, old.params)
    assert_series_equal(new.predict(data), old.predict(data))


@pytest.mark.parametrize(
    "labels",
    [
        pd.RangeIndex(5, 5 + 2 * N, 2, name=3),
        pd.Index(CYCLE),
        pd.Index(DAYS.date),
        DAYS.tz_localize("Europe/Paris"),
        DAYS.to_period("M"),
        pd.CategoricalIndex(np.array(list("abc"))[CYCLE]),
        pd.MultiIndex.from_arrays(
            [CYCLE.astype(str), DAYS[CYCLE]], names=["unit", None]
        ),
    ],
    ids=lambda labels: type(labels).__name__,
)
@pytest.mark.parametrize("term", ["z2", "gaps"])
def test_row_labels_are_kept(labels, term, data, reload):
    old = svcm.from_formula(f"y ~ vc(x, u) + {term}", data.set_axis(labels)).fit(bw=0.2)
    assert_index_equal(reload(old).resid.index, old.resid.index)


@pytest.mark.parametrize(
    "convert",
    [
        lambda data: pl.from_pandas(data[["y", "x", "when", "g", "gaps"]]),
        lambda data: {name: list(values) for name, values in data.items()},
        lambda data: data.set_index(["g", "when"]),
    ],
    ids=["polars", "dict", "levels"],
)
def test_other_containers(convert, data, reload):
    old = svcm.from_formula("y ~ vc(x, when) + g + gaps", convert(data)).fit()
    assert_same(reload(old), old, data)


def test_rows_dropped_for_an_index_that_was_then_left_out(data, reload):
    data["y"] -= (
        svcm.from_formula("y ~ vc(1, gaps)", data).fit().predict(data).fillna(0)
    )
    for term in ("z1", "z1.diff()"):
        model = svcm.from_formula(f"y ~ vc(v, gaps) + {term}", data)
        old = model.select().fit()
        assert old.method == "linear"
        assert_same(reload(old), old)


def test_a_file_holds_only_what_the_fit_uses(data, path):
    data.loc["row 7", ["w", "y"]] = 0, 123456.789
    model = svcm.from_formula(FORMULA, data, weights="w")
    model.fit(cov_kwds={"groups": "plant"}).save(path)
    with zipfile.ZipFile(path) as file:
        stored = b"".join(map(file.read, file.namelist()))
    assert data.y.iloc[:1].to_numpy().tobytes() in stored
    for private in (data.y.iloc[7:8], data.v.iloc[:1]):
        assert private.to_numpy().tobytes() not in stored
    for text in ("secret", "confidential", '"row 7"', '"p12"'):
        assert text.encode() not in stored
    columns = archive.read(path)["data"]["columns"]
    assert {each["name"] for each in columns} == {"y", "x", "u", "z1", "z2"}


def test_equal_fits_give_equal_bytes(data, path):
    CASES["transforms"](data).save(path)
    first = path.read_bytes()
    CASES["transforms"](data).save(str(path))
    assert path.read_bytes() == first
