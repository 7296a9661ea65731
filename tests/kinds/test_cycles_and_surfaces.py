"""What is special to cyclic curves and to surfaces, and bad input for every kind."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import svcmstats as svcm
from svcmstats.exceptions import OptionError, SparseDataWarning, SVCMError
from tests.kinds.samples import cross_section

DATA = cross_section().assign(
    date=pd.date_range("2019-11-03", periods=500, freq="41h", tz="Europe/Paris")
)


def fit(formula, data=DATA, **options):
    return svcm.from_formula(formula, data).fit(**options)


def test_a_cycle_joins_up_and_has_no_edge():
    result = fit("cyclic ~ vc(x, hour, period=24) + z")
    for deriv in (0, 1):
        ends = result.curves("vc(x, hour)", [1e-6, 24 - 1e-6, 0, -48, 240], deriv=deriv)
        assert_allclose(ends.estimate, ends.estimate[0], atol=1e-5)
    assert result.test_curves("linear").equals(result.test_curves("constant"))
    flat = fit("cyclic ~ vc(x, hour, period=24) + z", lam=1e9)
    assert flat.edf.iloc[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("period", "same"),
    [
        ("year", ["2020-07-04", "2021-07-04", "1999-07-04"]),
        ("week", ["2020-01-06 08:00", "2020-07-06 08:00"]),
        ("day", ["2020-01-01 08:00", "2020-07-09 08:00"]),
    ],
)
def test_dates_go_by_the_calendar_and_the_local_clock(period, same):
    result = fit(f"z ~ vc(x, date, period={period!r})", lam=1e-7)
    at = pd.DatetimeIndex(same, tz="Europe/Paris")
    for given in (same, at, at.tz_convert("UTC")):
        assert np.ptp(result.curves(at=given).estimate) == 0
    assert result.curves(at=same).estimate[0] == result.curves(at=at).estimate[0]
    assert np.ptp(result.curves().estimate) > 0.1


def test_a_cycle_keeps_the_time_order_of_its_variable():
    data = DATA.assign(t=np.arange(500), month=np.arange(500) % 12 + 1)
    expected = svcm.from_formula("z ~ vc(x, month, period=12)", data, time="t").fit()
    found = fit("z ~ vc(x, I(t + 1), period=12)", data)
    assert found.cov_type == "HAC"
    assert_allclose(found.bse, expected.bse)
    assert fit("z ~ vc(x, month, period=12)", data).cov_type == "HC3"


def test_a_trend_and_a_season_may_share_a_variable():
    season = np.cos(2 * np.pi * (DATA.date.dt.day_of_year - 1) / 365)
    data = DATA.assign(y=season + DATA.index / 200 + 0.2 * DATA.e)
    result = fit("y ~ vc(1, date) + vc(1, date, period='year')", data)
    found = result.contrast("vc(1, date, period='year')", "2020-07-02", "2020-01-01")
    assert found.estimate == pytest.approx(2, abs=0.15)


def test_a_cycle_with_a_reference_needs_no_unpenalised_term():
    formula = "I(cyclic - z - x) ~ 0 + vc(x, hour, period=24, ref=6)"
    result = svcm.from_formula(formula, DATA, absorb="firm").fit()
    assert_allclose(result.curves(at=[0, 12, 30]).estimate, [1, -1, 0], atol=0.15)


def test_the_unseen_part_of_a_cycle_is_unknown():
    result = fit("cyclic ~ vc(x, hour, period=24) + z", DATA.query("0.3 < u < 0.7"))
    with pytest.warns(SparseDataWarning, match="NaN at 2 of 3"):
        assert result.curves(at=[2, 12, 22]).estimate.notna().tolist() == [0, 1, 0]


@pytest.fixture(scope="module")
def corner():
    """A surface whose rows leave the upper right corner empty."""
    return fit("surface ~ vc(x, (u, v)) + vc(z, w)", DATA.query("u + v < 1.2"))


def test_a_surface_is_tabulated_in_pairs_in_slices_or_near_its_rows(corner):
    pairs = corner.curves("x", at={"u": [0.2, 0.5], "v": 0.3})
    assert pairs.columns.tolist() == [
        "term",
        "u",
        "v",
        "estimate",
        "se",
        "lower",
        "upper",
    ]
    assert pairs.v.tolist() == [0.3, 0.3]
    assert (
        corner.curves("x", at={"v": [0.2, 0.4]}).v.value_counts().tolist() == [100] * 2
    )
    lattice = corner.curves("x")
    assert 1.1 < (lattice.u + lattice.v).max() < 1.35
    assert corner.curves().columns[:4].tolist() == ["term", "u", "v", "at"]


def test_each_direction_has_its_own_smoothing_and_its_knots_grow():
    data = cross_section(2000).eval("y = x * (sin(22 * u) + v) + 0.3 * e")
    result = fit("y ~ vc(x, (u, v))", data)
    assert result.lam.iloc[1] > 1e3 * result.lam.iloc[0]
    found = result.curves(at=data[["u", "v"]], band=None).estimate
    assert np.mean((found - np.sin(22 * data.u) - data.v) ** 2) < 0.01


@pytest.mark.parametrize(
    ("truth", "count"), [("sin(18 * (u + v))", 10), ("u * v**2", 6)]
)
def test_knots_grow_only_for_what_the_residuals_show(truth, count):
    result = fit("y ~ vc(x, (u, v))", cross_section(800).eval(f"y = x * {truth} + e"))
    assert len(result.knots["vc(x, (u, v))"]["u"]) == count


def test_a_linear_surface_is_a_plane():
    for truth, plane in (("u - 2 * v", True), ("6 * u * v", False)):
        result = fit("y ~ vc(x, (u, v))", DATA.eval(f"y = x * ({truth}) + 0.5 * e"))
        assert (result.test_curves("linear").pvalue.iloc[0] > 0.01) == plane


def test_the_map_is_blank_where_there_are_no_rows(corner):
    figure = corner.plot()
    heat, departures, curve = figure.axes[:3]
    values = heat.collections[0].get_array().reshape(56, 56)
    assert values.mask[-1, -1]
    assert not values.mask[10, 10]
    assert "constant estimate" in departures.get_title().replace("\n", " ")
    assert curve.get_xlabel() == "w"
    slices = corner.plot("x", at={"v": [0.2, 0.7]})
    assert {"v = 0.2", "v = 0.7"} <= {t.get_text() for t in slices.legends[0].texts}
    pyplot.close("all")


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.curves("x", at=[0.5]), "must name its indices"),
        (lambda r: r.curves("x", at={"u": [0.1, 0.2], "v": [0.1] * 3}), "in pairs"),
        (lambda r: r.curves("x", deriv=1), "is a surface"),
        (lambda r: r.plot("x", deriv=1), "is a surface"),
        (lambda r: r.curves("x + z"), "share their index"),
        (lambda r: r.contrast("x", 0.1, 0.2), "pair"),
        (lambda r: r.test_curves(terms="x", over=(0, 0.5)), "no surface"),
        (lambda r: r.marginal_effects("u"), "at='observed'"),
        (lambda r: r.jumps("z"), "no breaks"),
    ],
)
def test_what_a_surface_cannot_answer_is_refused(corner, ask, message):
    with pytest.raises(OptionError, match=message):
        ask(corner)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("vc(x, u, ref=2)", "ref has 2, but the data have u from.*Choose a value"),
        ("vc(x, u, breaks=[0.5, -1])", "breaks has -1.*rows on both sides"),
        ("vc(x, wave, breaks=[0])", "belongs to its right side"),
        ("vc(x, wave, breaks=[2.2, 2.6])", "no row.*Remove that break"),
        ("vc(x, date, breaks=[3])", "breaks cannot be 3.*'2020-03-01'"),
        ("vc(x, u, breaks=[cut])", "f-string"),
        ("vc(x, u, ref=[1, 2])", "cannot be read"),
        ("vc(x, u, brakes=[0.5])", "Did you mean 'breaks'"),
        ("vc(x, u, ref=0.5) + vc(x, u)", "given twice"),
        ("vc(x, hour, period=0)", "more than zero"),
        ("vc(x, hour, period='day')", "as in period=24"),
        ("vc(x, date, period=24)", "'year', 'week' or 'day'"),
        ("vc(x, date, period='month')", "not valid"),
        ("vc(x, wave, period=2)", "2 distinct values within a cycle"),
        ("vc(x, hour, period=24, breaks=[3])", "Leave out period"),
        ("vc(x, (u, v, w))", r"Write vc\(x, \(u, v\)\) \+ vc\(x, w\)"),
        ("vc(x, (u, u))", r"Write vc\(x, u\)"),
        ("vc(x, u, v)", r"for a surface vc\(x, \(u, v\)\)"),
        ("vc(x, (u, I(3 - 2 * u)))", r"lie on a line.*vc\(x, u\)"),
        ("vc(x, (u, v), ref=0.5)", "one index"),
        ("vc(x, (u, v)) + vc(x, u)", "cannot be told apart"),
        ("vc(1, u, breaks=[0.5]) + I(u >= 0.5)", "cannot be told apart"),
    ],
)
def test_bad_input_names_the_fix(term, message):
    with pytest.raises(SVCMError, match=message):
        svcm.from_formula(f"z ~ {term}", DATA)


def test_options_may_be_dates_or_arithmetic():
    result = fit(
        "z ~ vc(x, date, breaks='2020-06-01') + vc(w, u, period=2 * np.pi / 7)"
    )
    assert result.jumps()["at"][0] == pd.Timestamp("2020-06-01", tz="Europe/Paris")
