"""Bands, averages, contrasts and prediction intervals against known truths."""

import numpy as np
import pytest

import svcmstats as svcm
from svcmstats.inference.intervals import critical_values, tube_length
from tests.samples import FORMULA, assert_close, sample, slope

METHODS = ["local_linear", "spline"]


def test_tube_formula_matches_simulated_suprema():
    from scipy import stats

    grid = np.linspace(0, 1, 100)
    root = np.exp(-(((grid[:, None] - np.linspace(-0.3, 1.3, 80)) / 0.07) ** 2) / 2)
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    suprema = np.abs(root @ np.random.default_rng(0).normal(size=(80, 40_000))).max(
        axis=0
    )
    # A common scale with that many degrees of freedom makes the curve Student's.
    for dof in 8, 1e6:
        scales = stats.chi.rvs(dof, size=40_000, random_state=1) / np.sqrt(dof)
        critical = critical_values(tube_length(root @ root.T), np.array([dof]), 0.05)
        assert np.mean(suprema / scales > critical) == pytest.approx(0.047, abs=0.008)


@pytest.mark.parametrize("method", METHODS)
def test_intervals_cover_the_truth(method):
    covered = {name: [] for name in ("level", "whole", "slope", "average", "contrast")}
    at = np.linspace(0.05, 0.95, 19)
    for seed in range(60):
        data = sample(400, seed=seed)
        res = svcm.from_formula(FORMULA, data).fit(method)
        truths = {
            "level": (res.curves("x", at), slope(at)),
            "whole": (res.curves("x", at, band="simultaneous"), slope(at)),
            "slope": (res.curves("x", at, deriv=1), 2 * np.pi * np.cos(2 * np.pi * at)),
            "average": (res.average_effects("x"), slope(data.u).mean()),
            "contrast": (res.contrast("x", 0.25, 0.75), -2),
        }
        for name, (found, truth) in truths.items():
            inside = (found.lower <= truth) & (truth <= found.upper)
            covered[name].append(np.all(inside) if name == "whole" else np.mean(inside))
    shares = {name: np.mean(values) for name, values in covered.items()}
    assert 0.93 < shares["level"] < 0.99
    assert min(shares.values()) > 0.87  # three Monte Carlo errors below 0.95


@pytest.mark.parametrize("method", METHODS)
def test_bands_nest_and_do_not_depend_on_the_points_asked_for(method):
    res = svcm.from_formula(FORMULA, sample()).fit(method)
    point, whole = res.curves("x"), res.curves("x", band="simultaneous")
    ordered = [whole.lower, point.lower, point.estimate, point.upper, whole.upper]
    assert (np.diff(ordered, axis=0) >= 0).all()
    some = res.curves("x", whole["at"][[70, 3]], band="simultaneous")
    assert_close(some.upper, whole.upper[[70, 3]])


@pytest.mark.parametrize("method", METHODS)
def test_average_is_the_sample_mean_of_the_curve(method):
    data = sample(500, "skewed")
    res = svcm.from_formula(FORMULA, data, weights="w").fit(method, cov_type="HC1")
    values = res.curves("x", data.u).estimate
    keep = ~res._state.fit.rows.unsort(res._state.fit.sparse)
    mean = np.average(values[keep], weights=data.w[keep])
    assert_close(res.average_effects("x").estimate, mean)
    assert_close(res.describe_curves()["mean"].iloc[1], mean)


@pytest.mark.parametrize("method", METHODS)
def test_many_predictions_agree_with_few(method):
    res = svcm.from_formula(FORMULA, sample(500)).fit(method)
    new = sample(5000, seed=1).query("0.01 < u < 0.99")
    many = res.get_prediction(new).summary_frame()
    few = res.get_prediction(new[:200]).summary_frame()
    assert_close(many["mean"][:200], few["mean"])
    np.testing.assert_allclose(many.mean_se[:200], few.mean_se, rtol=5e-3)
    assert (many[:200] - few).abs().div(few.mean_se, axis=0).max(axis=None) < 0.05
    inside = new.y.between(many.obs_ci_lower, many.obs_ci_upper)
    assert inside.mean() == pytest.approx(0.95, abs=0.02)
