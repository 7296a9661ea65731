"""What the rest of the package relies on a smooth for."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import svcmstats as svcm
from svcmstats.core.rows import Rows
from svcmstats.design import FormulaSource
from svcmstats.smooths import Cubic, smooth_of
from svcmstats.spline.engine import SplineOptions, fit_spline
from tests.samples import sample


@pytest.fixture(scope="module")
def rows():
    source = FormulaSource("y ~ vc(1 + x, u) + vc(x, v) + z1", sample(200))
    return Rows.from_design(source.design)


@pytest.mark.parametrize(("curve", "dimension"), [(1, 2), (2, 1)])
def test_the_null_space_is_what_no_penalty_shrinks(rows, curve, dimension):
    smooth = smooth_of(rows, curve)
    grid = smooth.grid(30)
    assert grid.shape == (len(smooth.indices), 30)
    assert smooth.null_dimension == len(smooth.null_space(grid)) == dimension
    assert smooth.null_basis().size == dimension
    for basis in smooth.basis(smooth.ladder()[0]), smooth.coarse_basis(5):
        free = basis.evaluate(grid[0])[:, ~basis.penalties.any(axis=0)]
        assert free.shape[1] == dimension
        assert_allclose(np.diff(free, 2, axis=0), 0, atol=1e-12)


@pytest.mark.parametrize(
    ("null", "kept"), [("zero", 0), ("constant", 1), ("linear", 2)]
)
def test_contrasts_vanish_exactly_under_their_null(rows, null, kept):
    smooth = smooth_of(rows, 1)
    basis = smooth.coarse_basis(6)
    contrasts, (points,) = smooth.contrasts(basis, null), smooth.points(basis)
    assert np.linalg.matrix_rank(contrasts) == len(points) - kept
    assert_allclose(contrasts @ points[:, None] ** np.arange(kept), 0, atol=1e-10)


def test_a_curve_may_have_two_overlapping_penalties(rows, monkeypatch):
    def doubled(self, knots, single=Cubic.basis):
        basis = single(self, knots)
        return replace(basis, penalties=basis.penalties ** [[1.0], [0.5]])

    monkeypatch.setattr(Cubic, "basis", doubled)
    fit = fit_spline(rows, SplineOptions(np.full(6, np.nan), smoothing="reml"))
    assert fit.system.owners.tolist() == [0, 0, 1, 1, 2, 2]
    assert fit.edf.sum() + rows.n_constants == pytest.approx(fit.leverage.sum())

    def dense(log_lambda):
        gram, prior = fit.criteria.gram, np.exp(log_lambda) @ fit.system.penalties
        matrix, cross = gram[:-1, :-1] + np.diag(prior), gram[:-1, -1]
        error = gram[-1, -1] - cross @ np.linalg.solve(matrix, cross)
        log_ratio = np.linalg.slogdet(matrix)[1] - np.log(prior[prior > 0]).sum()
        return (rows.nobs - np.sum(prior == 0)) * np.log(error) + log_ratio

    at, steps = np.linspace(-3, 1, 6), 1e-4 * np.eye(6)
    reml = fit.criteria.reml
    value, gradient, hessian = reml(at)
    assert value - reml(0 * at)[0] == pytest.approx(dense(at) - dense(0 * at))
    slopes = [(dense(at + step) - dense(at - step)) / 2e-4 for step in steps]
    bends = [(reml(at + step)[1] - reml(at - step)[1]) / 2e-4 for step in steps]
    assert_allclose(gradient, slopes, atol=1e-5)
    assert_allclose(hessian, bends, atol=1e-5)


@pytest.mark.parametrize("method", ["spline", "local_linear"])
def test_plain_least_squares_needs_no_layers(method, monkeypatch):
    monkeypatch.delattr("svcmstats.fitting.prepared.Layers")
    result = svcm.from_formula("y ~ vc(x, u) + z1", sample(200)).fit(method)
    assert "z1" in str(result.summary())
