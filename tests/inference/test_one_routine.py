"""Every kind of interval comes from one routine, and so they agree."""

import numpy as np
import pytest

import svcmstats as svcm
from tests.samples import FORMULA, assert_close, sample


def panel(seed):
    """Return a panel whose effects average zero, so that the intercept's mean is 1."""
    rng, data = np.random.default_rng(seed), sample(400, seed=seed)
    effects = rng.normal(size=30)[data.firm]
    noise = rng.normal(size=400)
    return data.assign(y=1 + data.u * data.x + effects - effects.mean() + noise)


@pytest.mark.parametrize("method", ["spline", "local_linear"])
def test_the_intercept_is_covered_under_fixed_effects(method):
    covered = []
    for data in map(panel, range(30)):
        fixed = svcm.from_formula("y ~ vc(x, u)", data, absorb="firm").fit(method)
        curved = svcm.from_formula("y ~ vc(1 + x, u)", data, absorb="firm").fit(method)
        mean = curved.average_effects("Intercept").iloc[0]
        limits = [fixed.conf_int().loc["Intercept"], [mean.lower, mean.upper]]
        covered.append([low < 1 < high for low, high in limits])
        # The error of a mean of 400 rows, whose errors have a variance of one.
        assert fixed.bse["Intercept"] == pytest.approx(0.05, rel=0.25)
    assert np.mean(covered, axis=0).min() > 0.82


@pytest.mark.parametrize("errors", [{}, {"cov_kwds": {"groups": "firm"}}])
@pytest.mark.parametrize("band", ["pointwise", "simultaneous"])
def test_a_refit_at_the_chosen_smoothing_has_the_same_band(band, errors):
    data = sample(800, noise=0.2)
    data["y"] += np.sin(30 * data.u) * data.z2
    model = svcm.from_formula("y ~ vc(1 + x + z1 + z2, u)", data)
    searched = model.fit(**errors)
    assert searched.edf.min() < 2.7  # so that its band rests on a relaxed fit
    assert len({len(knots) for knots in searched.knots.values()}) > 1
    again = model.fit(lam=searched.lam, knots=searched.knots, **errors)
    for column in "estimate", "se", "lower", "upper":
        found = (each.curves(band=band)[column] for each in (again, searched))
        assert_close(*found, 1e-5)


@pytest.mark.parametrize("method", ["spline", "local_linear"])
def test_limits_reach_zero_at_the_p_value(method):
    res = svcm.from_formula(FORMULA, sample(noise=3)).fit(method)
    pvalue = res.contrast("x", 0.2, 0.8).pvalue
    limits = res.contrast("x", 0.2, 0.8, alpha=pvalue)[["lower", "upper"]]
    assert limits.abs().min() < 1e-9
    assert res.conf_int(res.pvalues.z2).loc["z2"].abs().min() < 1e-9
