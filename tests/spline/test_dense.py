"""The fast spline fit against Kim's equation (4)."""

import numpy as np
import pytest

import svcmstats as svcm
from tests import naive
from tests.samples import FORMULA, INDICES, assert_close, matrices, sample


def dense_fit(data, knots, lams, weights=None):
    y, x, z, u = matrices(data)
    curves = [(x[:, j], u, knots, lam) for j, lam in enumerate(lams)]
    return naive.PartialSpline(y, curves, z, weights)


@pytest.mark.parametrize("ends", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("index", INDICES)
def test_fit_equals_equation_4(index, weighted, ends):
    data = sample(300, index)
    data["u"] = 3 + 20 * data.u
    shares = np.linspace(0, 1, 12)[slice(None) if ends else slice(1, -1)]
    knots = np.quantile(np.unique(data.u), shares)
    weights = data.w.to_numpy() if weighted else None
    res = svcm.from_formula(FORMULA, data, weights=weights).fit(
        "spline", knots=knots, lam={"Intercept": 1e-4, "x": 2e-6}, cov_type="nonrobust"
    )
    # Knots at the two ends give one and the same function.
    dense = dense_fit(data, knots[ends:], [1e-4, 2e-6], weights)
    assert_close(res.params, dense.params)
    assert_close(res.bse, dense.bse)
    assert_close(res.resid, dense.resid)
    assert_close(res.leverage, np.diag(dense.hat))
    at = np.linspace(data.u.min(), data.u.max(), 17)
    at = at[[np.abs(data.u - point).min() < 0.005 or index != "gapped" for point in at]]
    for position, name in enumerate(["Intercept", "x"]):
        curve, (estimate, se) = res.curves(name, at), dense.curve(position, at)
        assert_close(curve.estimate, estimate)
        assert_close(curve.se, se)
    prediction = res.get_prediction(data)
    variance = np.einsum("ij,jk,ik->i", dense.design, dense.posterior, dense.design)
    assert_close(prediction.predicted_mean, data.y - dense.resid)
    assert_close(prediction.se_mean, np.sqrt(variance))


@pytest.mark.parametrize("shared", ["1", "x"])
def test_a_second_curve_of_one_regressor_is_centred(shared):
    data = sample(400)
    regressor = data.x.to_numpy() if shared == "x" else np.ones(400)
    data["y"] += regressor * data.v**2
    knots = np.linspace(0.1, 0.9, 7)
    res = svcm.from_formula(
        f"y ~ 0 + vc({shared}, u) + vc({shared}, v) + z1", data, weights="w"
    ).fit("spline", knots={"u": knots, "v": knots}, lam=1e-5, cov_type="nonrobust")
    curves = [(regressor, data[name].to_numpy(), knots, 1e-5) for name in "uv"]
    y, z, w = data.y.to_numpy(), data[["z1"]].to_numpy(), data.w.to_numpy()
    dense = naive.PartialSpline(y, curves, z, w, centred=[1])
    assert_close(res.resid, dense.resid)
    for position, label in enumerate(res.edf.index):
        curve, (estimate, se) = res.curves(label, knots), dense.curve(position, knots)
        assert_close(curve.estimate, estimate)
        assert_close(curve.se, se)
    assert abs(res.average_effects().estimate.iloc[1]) < 1e-12
    assert any("centred" in note for note in res.notes)


def test_slope_is_the_derivative_in_the_index_units():
    data = sample(300)
    data["u"] *= 12
    res = svcm.from_formula(FORMULA, data).fit("spline")
    at = np.array([1.0, 4.4, 9.0])
    rise = res.curves(at=at + 1e-5).estimate - res.curves(at=at - 1e-5).estimate
    assert_close(res.curves(at=at, deriv=1).estimate, rise / 2e-5)


def dense_reml(fit, lams, n_knots):
    n, free = len(fit.resid), len(fit.coefficients) - n_knots * len(lams)
    deviance = fit.rss + fit.coefficients @ fit.penalty @ fit.coefficients
    determinant = -np.linalg.slogdet(fit.inverse)[1] - n_knots * np.log(lams).sum()
    return (n - free) * np.log(deviance) + determinant


@pytest.mark.parametrize("smoothing", ["gcv", "reml", "cv"])
def test_lambdas_minimise_the_dense_criterion(smoothing):
    data, knots = sample(300, seed=2), np.linspace(0.08, 0.92, 9)
    errors = {"cov_kwds": {"groups": "firm"}} if smoothing == "cv" else {}
    res = svcm.from_formula(FORMULA, data).fit(
        "spline", knots=knots, smoothing=smoothing, **errors
    )

    def score(lams):
        fit = dense_fit(data, knots, lams)
        if smoothing != "cv":
            return (
                fit.gcv() if smoothing == "gcv" else dense_reml(fit, lams, len(knots))
            )
        total, y = 0, data.y.to_numpy()
        for fold in range(10):
            turns = data.groupby("firm").u.mean().rank().astype(int) - 1
            out = (data.firm.map(turns) % 10 == fold).to_numpy()
            train = fit.design[~out]
            fitted = np.linalg.solve(train.T @ train + fit.penalty, train.T @ y[~out])
            total += np.sum((y[out] - fit.design[out] @ fitted) ** 2)
        return total

    moves = [(1, 1), (1.3, 1), (1 / 1.3, 1), (1, 1.3), (1, 1 / 1.3)]
    assert np.argmin([score(res.lam.to_numpy() * move) for move in moves]) == 0


def test_knots_grow_when_a_curve_needs_them():
    data = sample(5000, noise=0.2)
    data["y"] += np.sin(60 * data.u) * data.x
    res = svcm.from_formula(FORMULA, data).fit("spline")
    assert res.edf.iloc[1] > 40 > 15 > res.edf.iloc[0]
    assert np.sqrt(res.scale) < 0.21


def test_chosen_lambdas_reproduce_the_fit():
    model = svcm.from_formula(FORMULA, sample())
    res = model.fit("spline")
    assert_close(model.fit("spline", lam=res.lam).fittedvalues, res.fittedvalues, 1e-9)
