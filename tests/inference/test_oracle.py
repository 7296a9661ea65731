"""Default errors and bands under dependence, against dense formulas."""

import numpy as np
import pytest
from scipy import optimize

import svcmstats as svcm
from tests.inference.dependent import FORMULA, clustered, series
from tests.inference.oracle import Oracle, dense_fit
from tests.samples import assert_close

AT = np.array([0.01, 0.3, 0.55, 0.99])


def random_intercept(data, share):
    return (1 - share) * np.eye(len(data)) + share * np.equal.outer(
        *[data.g.values] * 2
    )


def with_clusters():
    data = clustered(np.geomspace(3, 40, 20).astype(int), seed=1, size=2)
    res = svcm.from_formula(FORMULA, data).fit(cluster="g", knots=7)
    working = random_intercept(data, res.working_model["correlation within g"])
    same = np.equal.outer(data.g.values, data.g.values)
    return data, res, Oracle(dense_fit(res, data), working, same, data.g.values)


def with_gaps():
    data = series(260, seed=2, size=3).drop(index=[*range(80, 83), 150]).reset_index()
    res = svcm.from_formula(FORMULA, data).fit(knots=7)
    apart, span = (
        np.abs(np.subtract.outer(data.u.values, data.u.values)),
        res.maxlags + 1,
    )
    oracle = Oracle(
        dense_fit(res, data),
        res.working_model["autocorrelation"] ** apart,
        np.clip(1 - apart / span, 0, 1),
        data.u.values // span,
        1.5,
        res._state.sandwich.working.correlation.persistence_error,
    )
    return data, res, oracle


@pytest.mark.parametrize("case", [with_clusters, with_gaps])
def test_a_default_band_follows_the_manual(case):
    data, res, oracle = case()
    assert res.working_model["standard deviation of log variance"] == 0
    assert_close([res.bse.z, res.df_params.z], oracle.constant(), 1e-4)
    at = data.u.min() + np.ptp(data.u) * AT
    for curve, name in enumerate(["Intercept", "x"]):
        se, point, whole = oracle.band(curve, at)
        bands = [res.curves(name, at, band=e) for e in ("pointwise", "simultaneous")]
        assert_close(bands[0].se, se, 1e-4)
        assert_close(bands[0].upper - bands[0].estimate, point, 1e-4)
        assert_close(bands[1].estimate - bands[1].lower, whole, 1e-3)


def restricted_deviance(design, penalties, y, correlation, log_lambda):
    root = np.linalg.cholesky(correlation)
    design, y = np.linalg.solve(root, design), np.linalg.solve(root, y)
    ranks = [np.count_nonzero(each.diagonal()) for each in penalties]
    matrix = design.T @ design + np.tensordot(np.exp(log_lambda), penalties, 1)
    error = y @ y - y @ design @ np.linalg.solve(matrix, design.T @ y)
    logs = np.linalg.slogdet(matrix)[1] + 2 * np.log(root.diagonal()).sum()
    return (
        (len(y) - len(matrix) + sum(ranks)) * np.log(error) + logs - ranks @ log_lambda
    )


def test_the_autocorrelation_is_the_posterior_mean():
    data = series(120, seed=3, size=2)
    res = svcm.from_formula(FORMULA, data).fit()
    apart = np.abs(np.subtract.outer(data.u.values, data.u.values))
    oracle = Oracle(dense_fit(res, data), np.eye(120), None, data.u.values)
    known = oracle.fit.design, oracle.penalties, data.y.values

    def profile(z):
        def deviance(log_lambda):
            return restricted_deviance(*known, np.tanh(z) ** apart, log_lambda)

        return optimize.minimize(deviance, [0, 0], bounds=[(-8, 14)] * 2, tol=1e-4).fun

    grid = np.linspace(0, 3.4, 18)
    density = np.exp(-np.array([*map(profile, grid)]) / 2) / np.cosh(grid) ** 2
    mean = np.average(grid, weights=density)
    found = res._state.sandwich.working.correlation
    assert found.persistence == pytest.approx(mean, abs=0.02)
    spread = np.sqrt(np.average((grid - mean) ** 2, weights=density))
    assert found.persistence_error == pytest.approx(spread, abs=0.02)


def test_lambdas_are_the_priors_precision_times_the_noise():
    data, res, oracle = with_clusters()
    fit, state = oracle.fit, res._state
    scale = state.sandwich.working.scale * state.fit.rows.scaling.scale[-1] ** 2
    scale /= 1 - res.working_model["correlation within g"]
    meat = fit.design.T @ oracle.working @ fit.design * scale
    root, gram = np.linalg.cholesky(meat), fit.design.T @ fit.design
    white = np.linalg.solve(root, np.column_stack([gram, fit.design.T @ data.y]))
    priors = [
        each / scale / noise
        for each, noise in zip(oracle.penalties, oracle.effects, strict=True)
    ]

    def deviance(curve, step):
        ratio, dof = oracle.pool(oracle.margins[curve])
        guard = (dof * ratio * scale**-1 + 8) / (dof + 8)
        matrix = (
            white[:, :-1].T @ white[:, :-1]
            + sum(priors)
            + np.expm1(step) * priors[curve]
        )
        pull = white[:, :-1].T @ white[:, -1]
        error = -pull @ np.linalg.solve(matrix, pull)
        return error / guard + np.linalg.slogdet(matrix)[1] - 7 * step

    for curve in 0, 1:
        best = optimize.minimize_scalar(
            lambda step, c=curve: deviance(c, step), (-1, 1)
        )
        assert abs(best.x) < 0.1


@pytest.mark.parametrize("case", [with_clusters, with_gaps])
def test_gls_is_the_dense_estimator(case):
    data, plain, _ = case()
    errors = {"cluster": "g"} if "g" in data else {}
    res = plain.model.fit(gls=True, knots=7, lam=plain.lam, **errors)
    dense, (estimate, _) = dense_fit(res, data), res.working_model
    if "g" in data:
        working = random_intercept(data, estimate) / (1 - estimate)
    else:
        apart = np.abs(np.subtract.outer(data.u.values, data.u.values))
        working = estimate**apart / (1 - estimate**2)
    weighted = np.linalg.solve(working, dense.design).T
    expected = np.linalg.solve(
        weighted @ dense.design + dense.penalty, weighted @ data.y
    )
    assert_close(res.params.z, expected[-1], 1e-5)
    assert_close(res.fittedvalues, dense.design @ expected, 1e-5)
    assert_close(res.ssr, np.sum((data.y - dense.design @ expected) ** 2), 1e-5)
