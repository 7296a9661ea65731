"""``lag``, ``lead`` and ``diff`` follow the calendar within each unit."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import svcmstats as svcm
from svcmstats.design import FormulaSource
from svcmstats.exceptions import DataError, FormulaError

PANEL = {"unit": "firm", "time": "year"}
pytestmark = pytest.mark.filterwarnings(
    "ignore::svcmstats.exceptions.ExtrapolationWarning"
)


def panel(seed=0):
    """Twelve firms over fifteen years, shuffled, with holes in rows and in values."""
    rng = np.random.default_rng(seed)
    cells = pd.MultiIndex.from_product([list("abcdefghijkl"), range(2000, 2015)])
    data = cells.to_frame(index=False, name=["firm", "year"])
    data[["y", "x", "z"]] = rng.normal(size=(180, 3))
    data = data.assign(u=rng.random(180), g=rng.choice(list("pqr"), 180))
    data.loc[rng.random(180) < 0.05, "y"] = np.nan
    data.loc[rng.random(180) < 0.05, "x"] = np.nan
    return data.sample(frac=0.9, random_state=seed)


def earlier(data, column, years):
    """Look a value up by a merge."""
    moved = data[["firm", "year", column]].assign(year=data.year + years)
    return data[["firm", "year"]].merge(moved, how="left")[column].to_numpy()


@settings(max_examples=10, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000), years=st.integers(1, 3), in_polars=st.booleans())
def test_lags_equal_a_merge_on_unit_and_time(seed, years, in_polars):
    data = panel(seed)
    made = data.assign(
        dy=data.y - earlier(data, "y", 1),
        lx=earlier(data, "x", years),
        lu=earlier(data, "u", 1),
        fz=earlier(data, "z", -1),
        lg=earlier(data, "g", 1),
        ldz=earlier(data, "z", 1) - earlier(data, "z", 1 + years),
    )
    source = FormulaSource(
        "diff(y) ~ vc(lag(x, k), lag(u)) + center(lead(z)) + lag(g) + lag(diff(z, k))"
        " + I(lag(x, k) > 0)",
        pl.from_pandas(data) if in_polars else data,
        namespace={"k": years},
        **PANEL,
    )
    made = made.dropna(subset=["dy", "lx", "lu", "fz", "lg", "ldz"])
    expected = FormulaSource(
        "dy ~ vc(lx, lu) + center(fz) + lg + ldz + I(lx > 0)", made
    )
    for name in "yxzu":
        found = getattr(source.design, name)
        assert_allclose(found, getattr(expected.design, name), atol=1e-12)


def test_a_lag_keeps_the_type_of_its_column():
    data = panel().assign(on=lambda d: d.z > 0, k=lambda d: d.year % 2)
    formula = "y ~ lag(on) + C(lag(k)) + I(lag(on) + lag(on, 2))"
    design = FormulaSource(formula, data, **PANEL).design
    assert design.constants[1:3] == ("lag(on)", "C(lag(k))[T.1]")
    assert design.z[-1].max() == 2


MONTHS = pd.date_range("2001-01-01", periods=82, freq="MS")
TIMES = {
    "numbers": 1957 + np.arange(82) / 12,
    "dates": MONTHS,
    "zoned month ends": (MONTHS + pd.offsets.MonthEnd()).tz_localize("Asia/Tokyo"),
    "periods": MONTHS.to_period("M"),
    "business days": pd.bdate_range("2021-01-01", periods=82),
    "text": MONTHS.strftime("%Ym%m"),
    "irregular": np.random.default_rng(0).random(82).cumsum(),
}


def series(times=MONTHS):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(82, 2)), columns=["y", "x"])
    return data.assign(u=rng.random(82), t=times)


@pytest.mark.parametrize("kind", TIMES)
def test_one_new_row_is_forecast_from_the_fitted_rows(kind, tmp_path):
    data = series(TIMES[kind])
    made = data.assign(past=data.y.shift(1), change=data.x.diff(2))
    fitted = data[:80].sample(frac=1, random_state=0)
    result = svcm.from_formula(
        "y ~ vc(lag(y), u) + diff(x, 2)", fitted, time="t", missing="raise"
    ).fit(lam=1.0)
    result.save(tmp_path / "fit")
    plain = svcm.from_formula("y ~ vc(past, u) + change", made[:80]).fit(lam=1.0)
    expected = plain.predict(made)
    for each in (result, svcm.load(tmp_path / "fit")):
        assert_allclose(each.predict(data[80:81].drop(columns="y")), expected[80:81])
        assert_allclose(each.predict(data[80:]), expected[80:])
        assert_allclose(each.predict(data), expected)
        unknown = each.predict(data[80:].drop(columns="y"))
        assert unknown.isna().tolist() == [False, True]


def test_new_rows_come_before_the_fitted_ones():
    data = panel()
    result = svcm.from_formula("y ~ vc(z, u) + lag(x)", data, **PANEL).fit()
    change = result.predict(data.assign(x=data.x + 1)) - result.predict(data)
    assert_allclose(change.dropna(), result.params["lag(x)"])
    new = pd.DataFrame({"firm": "new", "year": [1, 2], "x": 3, "z": 0, "u": 0.5})
    assert_allclose(result.predict(new), [np.nan, result.params @ [1, 3]])


def test_scenarios_may_share_a_time_unless_a_lag_reads_it():
    data = series()
    result = svcm.from_formula("y ~ vc(x, u) + lag(x)", data[:80], time="t").fit()
    scenarios = pd.DataFrame({"t": "2007-09-01", "x": [0.0, 1.0], "u": 0.5})
    predicted = result.predict(scenarios)
    assert predicted[0] == pytest.approx(result.params @ [1, data.x[79]])
    with pytest.raises(DataError, match="ambiguous"):
        result.predict(pd.concat([scenarios.assign(t=MONTHS[80]), data[81:]]))


def test_without_time_lags_follow_the_dates_at_hand_or_else_the_rows():
    data = series()
    holed = data.drop(40).sample(frac=1, random_state=0)
    expected = data.x.shift(1).drop([0, 40, 41])
    for formula, frame in (
        ("y ~ lag(x) + vc(1, t)", holed),
        ("y ~ lag(x) + vc(1, n)", holed.assign(n=holed.index)),
        ("y ~ lag(x) + vc(1, u)", holed.set_index("t")),
    ):
        (found,) = FormulaSource(formula, frame).design.z
        assert_array_equal(np.sort(found), np.sort(expected))
    result = svcm.from_formula("y ~ vc(x, u) + lag(y)", data[:80]).fit(lam=1.0)
    shifted = svcm.from_formula("y ~ vc(x, u) + y.shift(1)", data[:80]).fit(lam=1.0)
    assert result.cov_type == "HAC"
    expected = shifted.predict(data)
    for rows in (slice(None), slice(0, 5), slice(30, 35), slice(80, None)):
        assert_allclose(result.predict(data[rows]), expected[rows])
    assert_allclose(result.predict({"x": data.x[80], "u": data.u[80]}), expected[80])


def test_lags_serve_as_instruments():
    data = panel().assign(x=lambda d: d.x.fillna(0))
    made = data.assign(past=earlier(data, "x", 1))
    found, expected = (
        FormulaSource("y ~ x + z", made, endogenous="x", instruments=q, **PANEL).design
        for q in ("lag(x)", "past")
    )
    assert_array_equal(found.instruments, expected.instruments)


@pytest.mark.parametrize(
    ("term", "keywords", "message"),
    [
        ("lag(x)", {"time": "year"}, "repeated.*pass unit="),
        ("lag(x)", {"unit": "g", "time": "year"}, "repeated.*for g = "),
        ("lag(x)", {"unit": "firm"}, "Pass time="),
        ("lag(x)", {"absorb": "firm"}, "crosses from one firm.*unit= and time="),
        ("L2.x", PANEL, r"write lag\(x\)"),
        ("lag(x, 1.5)", PANEL, "whole number"),
        ("lag(x, [1, 2])", PANEL, "whole number"),
        ("lag(C(g))", PANEL, r"C\(lag\(g\)\)"),
        ("diff(g)", PANEL, "diff needs numbers"),
    ],
)
def test_unclear_lags_are_refused(term, keywords, message):
    with pytest.raises((DataError, FormulaError), match=message):
        svcm.from_formula(f"y ~ vc(z, u) + {term}", panel(), **keywords)


def test_a_new_time_must_lie_on_the_calendar():
    data = series(TIMES["numbers"])
    result = svcm.from_formula("y ~ vc(lag(x), u)", data, time="t").fit()
    with pytest.raises(DataError, match="between the periods"):
        result.predict(data[:1].assign(t=1960.04))


def test_a_misspelt_unit_is_refused_although_its_row_has_no_lag():
    data = panel().replace({"firm": {"a": "a b"}})
    data.loc[data.index[data.firm == "a b"][0], "firm"] = "a\xa0 b"
    with pytest.raises(DataError, match="differ only in case, spaces"):
        svcm.from_formula("y ~ lag(x)", data, **PANEL)


def test_dask_refuses_lags():
    with pytest.raises(FormulaError, match="reads across rows.*as a column"):
        svcm.from_formula("y ~ vc(lag(x), u)", dd.from_pandas(panel(), 2), **PANEL)
