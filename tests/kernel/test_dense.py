"""The fast local linear fit against the dense formulas."""

import numpy as np
import pytest

import svcmstats as svcm
from tests import naive
from tests.samples import FORMULA, INDICES, assert_close, matrices, sample

WIDTHS = {"gaussian": 0.07, "epanechnikov": 0.25}


@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize("estimator", ["profile", "average", "semilocal"])
@pytest.mark.parametrize("kernel", WIDTHS)
def test_fit_equals_the_dense_formulas(kernel, estimator, index):
    data, bw = sample(500, index), WIDTHS[kernel]
    res = svcm.from_formula(FORMULA, data).fit(
        bw=bw, kernel=kernel, estimator=estimator
    )
    dense = naive.LocalLinear(*matrices(data), bw, kernel, estimator)
    at = np.quantile(data.u, np.linspace(0, 1, 9), method="nearest")
    curves = res.curves(at=at)
    assert_close(res.params, dense.params)
    assert_close(curves.estimate, dense.curves(at))
    assert_close(res.resid, dense.resid)
    assert_close(res.predict(data), data.y - dense.resid)
    assert_close(res.leverage, np.diag(dense.hat), 1e-5)
    assert_close(res.bse, dense.hc3(dense.constants_map), 1e-5)
    assert_close(curves.se, dense.hc3(dense.curve_map(at)), 1e-5)


@pytest.mark.parametrize("estimator", ["profile", "average", "semilocal"])
@pytest.mark.parametrize("kernel", WIDTHS)
def test_weights_and_slopes(kernel, estimator):
    data, bw = sample(300), 12 * WIDTHS[kernel]
    data["u"] = 5 + 12 * data.u
    data[["y", "x", "z1"]] += [40, 7, -20]
    model = svcm.from_formula(FORMULA, data, weights="w")
    res = model.fit(bw=bw, kernel=kernel, estimator=estimator)
    dense = naive.LocalLinear(*matrices(data), bw, kernel, estimator, data.w.to_numpy())
    at = [14, 6, 9.5, 6]
    assert_close(res.params, dense.params)
    for deriv in (0, 1):
        curves = res.curves(at=at, deriv=deriv)
        assert_close(curves.estimate, dense.curves(at, deriv))
        assert_close(curves.se, dense.hc3(dense.curve_map(at, deriv)), 1e-5)


@pytest.mark.parametrize("kernel", WIDTHS)
def test_large_samples_stay_exact(kernel):
    """At this size both kernels interpolate, and dense rows are checked one by one."""
    data, bw = sample(60_000, "skewed"), WIDTHS[kernel] / 2
    y, x, _, u = matrices(data)
    res = svcm.from_formula("y ~ vc(1 + x, u)", data).fit(bw=bw, kernel=kernel)
    rows = np.argsort(u)[np.linspace(0, len(u) - 1, 25).astype(int)]
    dense = np.array(
        [naive.local_operator(x, u, t, bw, kernel, 1)[:2] @ y for t in u[rows]]
    )
    assert_close(res.curves(at=u[rows]).estimate, dense.T)
    assert_close(res.fittedvalues[rows], (dense * x[rows]).sum(axis=1))


def test_boston_matches_a_separate_computation():
    boston = svcm.datasets.boston.load()
    formula = "MEDV ~ vc(1 + CRIM + RM + TAX + NOX, np.sqrt(LSTAT)) + PTRATIO + AGE"
    bw = np.ptp(np.sqrt(boston.LSTAT.to_numpy())) / 4
    res = svcm.from_formula(formula, boston).fit(bw=bw, kernel="epanechnikov")
    assert res.params.round(4).to_dict() == {"PTRATIO": -0.7171, "AGE": -0.0045}
    assert round(res.rsquared, 3) == 0.830


@pytest.mark.parametrize("kernel", WIDTHS)
def test_bandwidth_minimises_the_dense_leave_one_out_score(kernel):
    data = sample(250, seed=3)
    res = svcm.from_formula(FORMULA, data, weights="w").fit(kernel=kernel)
    scores = [
        naive.LocalLinear(
            *matrices(data), f * res.bw, kernel, w=data.w.to_numpy()
        ).loo_score()
        for f in (1, 0.6, 0.9, 1.1, 1.6, 3)
    ]
    assert scores[0] < min(scores[2:])
    # Epanechnikov's score is jagged, with near-equal minima at narrow widths.
    assert scores[0] < scores[1] * (1.002 if kernel == "epanechnikov" else 1)


def test_search_goes_below_its_first_grid_for_a_fast_curve():
    data = sample(3000, noise=0.2)
    data["y"] += np.sin(50 * data.u) * data.x
    res = svcm.from_formula(FORMULA, data).fit("local_linear")
    assert res.bw < 0.012
    assert np.sqrt(res.scale) < 0.22
