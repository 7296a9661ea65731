"""Each kind of curve against SciPy's splines and a dense penalised regression."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import linalg
from scipy.interpolate import CubicSpline

import svcmstats as svcm
from tests.kinds.samples import EVENT, cross_section, panel

DATA = cross_section(300)


def cardinal(nodes, periodic=False):
    """Return the splines that are one at a node and zero at the rest, and roughness."""
    values = np.eye(len(nodes))
    if periodic:
        nodes, values = np.append(nodes, nodes[0] + 1), np.vstack([values, values[0]])
    spline = CubicSpline(nodes, values, bc_type="periodic" if periodic else "natural")
    points, weights = np.polynomial.legendre.leggauss(2)
    h = np.diff(nodes)[:, None]
    bends = spline((nodes[:-1, None] + h * (points + 1) / 2).ravel(), 2)
    return spline, bends.T @ (bends * (h * weights / 2).reshape(-1, 1))


def unit(values, like=None):
    like = values if like is None else like
    return (np.asarray(values) - like.min()) / (like.max() - like.min())


def check(result, response, functions, penalty):
    """Compare the fitted values, the coefficient and the degrees of freedom."""
    design = np.column_stack(
        [functions * DATA[["x"]].values, np.ones(len(DATA)), DATA.z]
    )
    inverse = np.linalg.inv(
        design.T @ design + linalg.block_diag(len(DATA) * penalty, np.zeros((2, 2)))
    )
    coefficients = inverse @ design.T @ DATA[response]
    assert_allclose(result.fittedvalues, design @ coefficients, atol=1e-7)
    assert_allclose(result.predict(DATA), design @ coefficients, atol=1e-7)
    assert result.edf.iloc[0] + 2 == pytest.approx(np.vdot(inverse, design.T @ design))
    mean = (functions @ coefficients[:-2]).mean()
    assert result.average_effects().estimate.iloc[0] == pytest.approx(mean)


@pytest.mark.parametrize("ref", [None, 0.7])
def test_a_broken_curve_is_a_natural_spline_on_each_side(ref):
    knots, u, parts = np.array([0.1, 0.25, 0.6, 0.8]), unit(DATA.u), []
    for side in (DATA.u < 0.4, DATA.u >= 0.4):
        inner = unit(knots, DATA.u)
        inner = inner[(inner > u[side].min()) & (inner < u[side].max())]
        spline, penalty = cardinal(np.r_[u[side].min(), inner, u[side].max()])
        parts.append((spline(u) * side.values[:, None], penalty))
    functions, penalty = (
        np.hstack([p[0] for p in parts]),
        linalg.block_diag(*(p[1] for p in parts)),
    )
    if ref is not None:
        free = linalg.null_space([np.r_[np.zeros(4), spline(unit(ref, DATA.u))]])
        functions, penalty = functions @ free, free.T @ penalty @ free
    term = "vc(x, u, breaks=[0.4]" + (f", ref={ref})" if ref else ")")
    result = svcm.from_formula(f"broken ~ {term} + z", DATA).fit(knots=knots, lam=1e-4)
    check(result, "broken", functions, 1e-4 * penalty)


def test_a_cyclic_curve_is_a_periodic_spline():
    knots, phase = np.array([3.0, 7, 12, 13, 20]), DATA.hour.values % 24 / 24
    spline, penalty = cardinal(np.r_[phase.min(), knots / 24], periodic=True)
    model = svcm.from_formula("cyclic ~ vc(x, hour, period=24) + z", DATA)
    check(model.fit(knots=knots, lam=1e-4), "cyclic", spline(phase), 1e-4 * penalty)


def test_a_surface_is_a_tensor_product_less_its_roughest_corner():
    knots, margins = {"u": [0.3, 0.5, 0.7], "v": [0.2, 0.6]}, []
    for name, own in knots.items():
        spline, penalty = cardinal(np.r_[0, unit(own, DATA[name]), 1])
        roughness, axes = np.linalg.eigh(penalty)
        margins.append((spline(unit(DATA[name])) @ axes, roughness))
    (first, rough_u), (second, rough_v) = margins
    i, j = np.indices((5, 4))
    i, j = np.nonzero(((i / 4) ** 2 + (j / 3) ** 2 <= 1) | (i < 2) | (j < 2))
    label = "vc(x, (u, v))"
    lam = {f"{label}[u]": 1e-5, f"{label}[v]": 1e-3}
    result = svcm.from_formula(f"surface ~ {label} + z", DATA).fit(knots=knots, lam=lam)
    assert result.lam.to_dict() == pytest.approx(lam)
    penalty = np.diag(1e-5 * rough_u[i] + 1e-3 * rough_v[j])
    check(result, "surface", first[:, i] * second[:, j], penalty)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_an_unpenalised_event_study_is_the_regression_on_dummies(cov_type):
    data = panel(24)
    times = np.sort(data.t.dropna().unique())
    model = svcm.from_formula(EVENT, data, absorb="unit + year")
    result = model.fit(knots=times, lam=0, cov_type=cov_type)
    data["dummy"] = data.t.fillna(-1)
    formula = "y ~ C(dummy, Treatment(-1.0)) + C(unit) + C(year)"
    ols = smf.ols(formula, data).fit(cov_type=cov_type)
    expected = pd.DataFrame({"b": ols.params, "se": ols.bse}).filter(
        like="dummy", axis=0
    )
    found = result.curves(at=times[times != -1])
    assert result.nobs == len(data)
    assert_allclose(found.estimate, expected.b, atol=1e-8)
    assert_allclose(found.se, expected.se, rtol=1e-6)


def test_a_jump_between_lines_is_that_of_least_squares():
    model = svcm.from_formula("broken ~ vc(x, u, breaks=[0.4]) + z", DATA)
    jump = model.fit(lam=1e9, cov_type="nonrobust").jumps().iloc[0]
    data = DATA.assign(d=DATA.u - 0.4, right=1.0 * (DATA.u >= 0.4))
    ols = smf.ols("broken ~ x + x:d + x:right + x:right:d + z", data).fit()
    assert jump["at"] == 0.4
    assert jump.estimate == pytest.approx(ols.params["x:right"], rel=1e-6)
    assert jump.se == pytest.approx(ols.bse["x:right"], rel=1e-4)
