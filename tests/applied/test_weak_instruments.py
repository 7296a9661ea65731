"""Estimates and sets under instruments that are useless, weak or many."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import svcmstats as svcm
from svcmstats.core.groups import Groups
from svcmstats.layers.first_stage import Neighbours

pytestmark = pytest.mark.filterwarnings(
    "ignore::svcmstats.exceptions.WeakInstrumentWarning"
)
STORED = pd.read_csv(Path(__file__).parents[1] / "reference" / "card_ivmodels.csv")
AT = np.linspace(0.1, 0.9, 5)
CURVED = "y ~ vc(1 + x, u)"


def sample(seed=0, n=600, count=1, strength=1.0, shared=0.0):
    """Draw a slope of one, which least squares overstates by up to 0.9."""
    rng = np.random.default_rng(seed)
    group, u = np.arange(n) % 40, rng.random(n)
    noise = np.sqrt(1 - shared) * rng.normal(size=(count + 3, n))
    noise += np.sqrt(shared) * rng.normal(size=(count + 3, 40))[:, group]
    v, own, z, *tools = noise
    x = strength * np.sum(tools, axis=0) / np.sqrt(count) + v
    data = pd.DataFrame(np.transpose(tools)).add_prefix("w")
    y = x + np.cos(4 * u) + z + 0.9 * v + 0.44 * own
    return data.assign(g=group, u=u, v=v, z=z, x=x, y=y)


def model(formula, data, **more):
    tools = [name for name in data if name.startswith("w")]
    return svcm.from_formula(formula, data, endogenous="x", instruments=tools, **more)


@pytest.mark.parametrize(("names", "theirs"), [*STORED.groupby(list(STORED)[:2])])
def test_classical_sets_equal_those_of_ivmodels(names, theirs):
    card = svcm.datasets.card.load().eval("agesq = (educ + exper + 6.0) ** 2")
    card["odd"] = card.index % 2
    res = svcm.from_formula(
        "lwage ~ educ + exper + black + smsa + south",
        card,
        endogenous=names[0],
        instruments=names[1],
    ).fit(cov_type="nonrobust")
    limits = res.conf_int().loc[theirs.term]
    assert_allclose(limits, theirs[["lower", "upper"]], 1e-5, 1e-7)
    assert_allclose(res.pvalues[theirs.term], theirs.pvalue, 1e-5, 1e-9)


@pytest.mark.parametrize("cov_type", ["HC1", "HC3", "cluster", "HAC"])
def test_robust_limits_are_where_the_reduced_form_just_rejects(cov_type):
    data = sample(strength=0.4, shared=0.2)
    ours = theirs = {
        "cluster": {"groups": data.g, "use_correction": True},
        "HAC": {"maxlags": 3},
    }.get(cov_type)
    res = model("y ~ x + z", data).fit(cov_type=cov_type, cov_kwds=ours)
    values = [*res.conf_int().loc["x"], 0.7]
    for value in values:
        reduced = smf.ols("left ~ w0 + z", data.assign(left=data.y - value * data.x))
        statistic = reduced.fit(cov_type=cov_type, cov_kwds=theirs).tvalues.w0
        test = res.t_test(([1 * (name == "x") for name in res.params.index], value))
        assert_allclose(abs(test.tvalue), abs(statistic), 1e-4)
        assert np.isclose(test.pvalue, 0.05) == (value != 0.7)
    assert_allclose(res.t_test("x = 1").conf_int()[0], values[:2])
    assert_allclose(res.f_test("x = 1").pvalue, res.t_test("x = 1").pvalue)


def test_card_agrees_with_two_stage_least_squares():
    card, controls = svcm.datasets.card.load(), "black + smsa + south"
    res = svcm.from_formula(
        f"lwage ~ vc(1, exper) + educ + {controls}",
        card,
        endogenous="educ",
        instruments="nearc4",
    ).fit()
    reduced, first = (
        smf.ols(f"{name} ~ nearc4 + exper + I(exper**2) + {controls}", card).fit()
        for name in ("lwage", "educ")
    )
    assert abs(res.params.educ - reduced.params.nearc4 / first.params.nearc4) < 0.01
    assert res.bse.educ == pytest.approx(0.049, abs=0.003)


@pytest.mark.parametrize("tool", ["w0", "np.sin(4 * u)"])
def test_an_exogenous_curve_identifies_nothing(tool):
    data = sample(strength=0).eval("x = x + 3 * sin(4 * u)")
    res = svcm.from_formula(
        "y ~ vc(1, u) + x + z", data, endogenous="x", instruments=tool
    ).fit()
    assert res.conf_int().loc["x"].tolist() == [-np.inf, np.inf]


def test_useless_instruments_bound_nothing_in_any_table():
    data = sample(strength=0, n=2500)
    res = model(CURVED, data).fit()
    tables = [
        res.curves("x", AT),
        res.curves("x", AT, band="simultaneous"),
        res.curves("x", AT, deriv=1),
        res.curves("2 * x - 1", AT),
        res.average_effects("x"),
        res.contrast("x", 0.2, 0.8),
    ]
    for table in tables:
        assert np.all(table["lower"] == -np.inf)
        assert np.all(table["upper"] == np.inf)
    for rows in data, data[:5]:
        assert np.isinf(res.get_prediction(rows).conf_int()).mean() > 0.9


def test_sets_are_bounded_only_where_the_instrument_works():
    data = sample(n=2000, strength=0)
    moved = data.w0 * (data.u > 0.5)
    data = data.assign(x=data.x + moved)
    data["y"] += moved + np.sin(6 * data.u) * data.x
    band = model(CURVED + " + z", data).fit().curves("x", [0.1, 0.8])
    weak, strong = band.upper - band.lower
    assert strong < 0.5
    assert weak > 5 * strong


def test_a_first_stage_may_change_sign():
    data = sample(strength=0)
    moved = 2 * data.w0 * np.cos(np.pi * data.u)
    data = data.assign(x=data.x + moved, y=data.y + moved)
    band = model(CURVED + " + z", data).fit().curves("x", [0.1, 0.9])
    assert (band.lower > 0.7).all()
    assert (band.upper < 1.3).all()


def test_the_estimate_is_the_jackknife_one():
    data = sample(count=6, strength=0.5, n=200)
    controls = np.column_stack([np.ones(200), data.z])
    net = np.eye(200) - controls @ np.linalg.pinv(controls)
    tools, x = net @ data.filter(like="w").to_numpy(), net @ data.x.to_numpy()
    hat, res = tools @ np.linalg.pinv(tools), model("y ~ x + z", data)
    same = np.equal.outer(data.g.to_numpy(), data.g.to_numpy())
    for own, options in (np.eye(200), {}), (same, {"cluster": "g"}):
        predicted = net @ (hat * (1 - own * 200 / 198)) @ x
        expected = predicted @ data.y / (predicted @ data.x)
        assert_allclose(res.fit(**options).params.x, expected)


def test_a_line_is_instrumented_by_the_net_instrument_times_the_index():
    data = sample(strength=0.5)
    res = model("y ~ vc(x, u) + z", data).fit(lam=1e12)
    net, one = smf.ols("w0 ~ z", data).fit().resid, np.ones(len(data))
    tools, regressors = (
        np.column_stack([each, each * data.u, one, data.z]) for each in (net, data.x)
    )
    level, slope, *_ = np.linalg.solve(tools.T @ regressors, tools.T @ data.y)
    assert_allclose(res.curves("x", AT).estimate, level + slope * AT, 1e-6)


def test_tests_are_weighted_along_the_index():
    data = sample(n=1500)
    errors = data.y - data.x - np.cos(4 * data.u) - data.z
    data["y"] = data.x * (1 + 2 * data.u) + errors * np.exp(6 * data.u - 2)
    assert model(CURVED, data).fit().test_curves(terms="x").pvalue.item() < 0.01


def test_neighbours_share_a_factor_or_lie_within_the_lags():
    rng = np.random.default_rng(0)
    values, (a, b) = rng.normal(size=60), rng.integers(0, 7, (2, 60))
    first, second = Groups.from_values("a", a), Groups.from_values("b", b)
    both = Neighbours((first, second, first.cross(second)))
    either = np.equal.outer(a, a) | np.equal.outer(b, b)
    assert_allclose(both.sums(values), either @ values)
    near = np.abs(np.subtract.outer(a, a)) <= 2
    assert_allclose(Neighbours((first,), lags=2).sums(values), near @ values)


@pytest.mark.parametrize(("shared", "options"), [(0, {}), (0.5, {"cluster": "g"})])
def test_many_instruments_leave_no_bias(shared, options):
    errors = [
        model(CURVED + " + z", sample(seed, 600, 20, 0.8, shared))
        .fit(lam=1e-2, **options)
        .curves("x", AT, band=None)
        .estimate.mean()
        - 1
        for seed in range(10)
    ]
    assert abs(np.median(errors)) < 0.06


def test_several_useless_instruments_still_cover():
    fits = (model("y ~ x + z", sample(seed, 200, 3, 0.0)).fit() for seed in range(80))
    limits = np.array([res.conf_int().loc[["x", "z"]] for res in fits])
    assert ((limits[..., 0] <= 1) & (limits[..., 1] >= 1)).mean(axis=0).min() > 0.92


def test_effects_times_a_curve_are_instrumented_too():
    # Nearly all the variation lies between the groups, and it shows the curve's shape.
    data = sample(strength=0.3)
    level = 3 * np.sin(data.g)
    data = data.assign(w0=data.w0 + level, x=data.x + level, y=data.y + level)
    change = model(CURVED + " + z", data, absorb="g").fit().contrast("x", 0.2, 0.8)
    assert -0.3 < change.lower < 0 < change.upper < 0.3


@pytest.mark.parametrize("method", ["wald", "bootstrap"])
def test_a_wave_in_the_bias_of_least_squares_is_no_wave_in_the_slope(method):
    def pvalue(seed, slope):
        data = sample(seed, 800, 10, 0.7)
        wave = np.sin(2 * np.pi * data.u)
        data["y"] += wave * (data.x if slope else 2 * data.v)
        fitted = model(CURVED + " + z", data)
        assert ("x" in fitted.select().varying) == slope
        return fitted.fit().test_curves(terms="x", method=method).pvalue.item()

    assert min(pvalue(seed, False) for seed in range(3)) > 0.02
    assert pvalue(0, True) < 0.01


def test_a_test_of_zero_is_the_reduced_forms():
    # However weak the instrument, a slope that moves y with it cannot be zero.
    data = sample(strength=0.05)
    data["y"] += 200 * (0.05 * data.w0) - data.x
    res = model(CURVED + " + z", data).fit()
    assert res.test_curves("zero", terms="x").pvalue.item() < 1e-6
    assert res.test_curves("zero", terms="2 * x").pvalue.item() < 1e-6


def test_a_dead_stretch_leaves_the_other_curves_testable():
    data = sample()
    data = data.assign(x=data.x * (data.u < 0.7), y=data.y - data.x * (data.u >= 0.7))
    with pytest.warns(svcm.exceptions.SparseDataWarning):
        res = model(CURVED + " + z", data).fit()
    assert res.test_curves().pvalue.iloc[0] < 1e-4


def test_a_joint_test_is_walds_when_instruments_are_strong():
    res = model("y ~ vc(1, u) + x + z", sample(strength=20)).fit()
    gap = (res.params - 1).to_numpy()
    wald = gap @ np.linalg.solve(res.cov_params(), gap) / 2
    assert res.f_test("x = 1, z = 1").fvalue == pytest.approx(wald, 0.03)


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.floats(-6, 6), st.floats(-1e3, 1e3), st.integers(0, 99))
def test_limits_ignore_units_origins_and_order(power, shift, seed):
    data, scale = sample(count=3, strength=0.6, shared=0.2, n=400), 10**power
    moved = data.assign(
        y=data.y * scale, w0=data.w0 * scale + shift * scale, w1=data.w1 + data.z
    )
    moved = moved.assign(g=(moved.g * 7 + seed) % 40).sample(frac=1, random_state=seed)
    plain, other = (
        model(CURVED + " + z", each).fit(cluster="g").curves("x", AT)
        for each in (data, moved)
    )
    columns = ["estimate", "lower", "upper"]
    assert_allclose(other[columns] / scale, plain[columns], 1e-3)
