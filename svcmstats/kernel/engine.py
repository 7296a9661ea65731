"""The local linear fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.core.features import Features
from svcmstats.core.fit import Estimands, Fit, Search
from svcmstats.core.influence import PanelInfluence, StoredInfluence
from svcmstats.core.moments import blocks
from svcmstats.core.rows import Rows
from svcmstats.core.spread import Spread
from svcmstats.kernel.estimators import ESTIMATORS, Constants
from svcmstats.kernel.local import LocalFit, fit_at
from svcmstats.kernel.mesh import Mesh, NodeMoments
from svcmstats.kernel.nodal import AtRows, Nodal
from svcmstats.kernel.windows import Bandwidth, Windows

# The interpolation error allowed in a fitted value, relative to the response.
TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class KernelFit(Fit):
    """A local linear fit.

    Attributes
    ----------
    widened : ndarray
        The nodes whose windows were widened.
    """

    bandwidth: Bandwidth
    estimator: str
    moments: NodeMoments
    nodal: Nodal
    widened: Floats
    has_bandwidth: ClassVar[bool] = True

    @property
    def bandwidth_shares(self) -> Floats:
        """The one bandwidth, for each curve."""
        return np.full(self.rows.n_curves, self.bandwidth.share)

    @property
    def coefficients(self) -> Floats:
        """Each curve at each row."""
        return self._at_rows.coefficients

    @property
    def residuals(self) -> Floats:
        """The residuals, multiplied by the square roots of the weights."""
        return self._at_rows.residuals

    @property
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix."""
        return self._at_rows.leverage

    @cached_property
    def sparse(self) -> Bools:
        """The rows whose windows were widened."""
        if not len(self.widened):
            return np.zeros(len(self.rows), dtype=bool)
        return np.isin(self.rows.u[0], self.widened)

    @cached_property
    def constant_influence(self) -> StoredInfluence:
        """Each row's influence on the constants."""
        return StoredInfluence(self.nodal.constant_influence, len(self.constants))

    def estimands(
        self, at: Floats, regressors: Floats, deriv: int = 0, *, debias: bool = False
    ) -> Estimands:
        """Return combinations of the coefficients, with their influence."""
        p, mesh = self.rows.n_curves, self.moments.mesh
        x, z = regressors[:p].T, regressors[p:].T * (deriv == 0)
        if not x.any():
            return Estimands(z @ self.constants, self.constant_influence, z)
        points, which = np.unique(at[0], return_inverse=True)
        bandwidth, degree = self.smoother(deriv, debias)
        windows, fit = self._fit_at(bandwidth, points, degree)
        wanted = slice(deriv * p, (deriv + 1) * p)
        x = x / windows.widths[which, None] ** deriv
        smooth = np.einsum("mi,mic->mc", x, fit.solution[which, wanted])
        through_constants = z - smooth[:, :-1]
        value = smooth[:, -1] + through_constants @ self.constants
        value[(fit.unknown[which, wanted] & (x != 0)).any(axis=1)] = np.nan

        # Combinations that hold a curve come first; the rest need no local map.
        curved = x.any(axis=1)
        order = np.argsort(~curved, kind="stable")
        x, which = x[curved], which[curved]
        pull = np.einsum("mi,mia->ma", x, fit.inverse[which, wanted])
        weights = windows.weights(degree)[:, which].transpose(1, 0, 2)
        by_node = pull.reshape(-1, degree + 1, p).transpose(0, 2, 1) @ weights
        by_panel = by_node.reshape(len(x), p, -1, mesh.size).transpose(2, 1, 3, 0)
        local = [(by_panel.reshape(len(by_panel), -1, len(x)), slice(len(x)))]
        influence = PanelInfluence(self._features, local, through_constants[order].T)
        return Estimands(value, influence, np.eye(len(order))[:, order])

    def smoother(self, deriv: int, debias: bool) -> tuple[Bandwidth, int]:
        """Return the bandwidth and the degree of the local fits behind `estimands`."""
        bandwidth, degree = self.bandwidth, 1
        if debias:
            # The higher-order fit's bias falls faster, so its window can shrink more
            # slowly, once the sample is large and the curves are well resolved.
            by_rows = max(self.rows.nobs / 400, 1) ** 0.06
            growth = np.clip((self.edf.mean() / 7) ** 0.3, 0.9, by_rows)
            width = bandwidth.width * bandwidth.kernel.pilot * growth
            bandwidth = replace(bandwidth, width=width).widened(self.rows.n_curves)
            degree = min(2 + deriv, len(bandwidth.spread.distinct) - 1)
        return bandwidth, degree

    def evaluate(self, at: Floats) -> Floats:
        """Return the curves at any number of points."""
        p, order = self.rows.n_curves, np.argsort(at[0])
        spread = Spread(at[0, order])
        finer = replace(self.bandwidth, width=self.bandwidth.width / 8)
        mesh = Mesh.precise(spread, finer, self.rows.n_columns)
        _, fit = fit_at(self.moments, self.bandwidth, p, mesh.nodes)
        nodal = fit.solution[:, :p] @ np.append(-self.constants, 1.0)
        matrices = mesh.by_panel(nodal[:, None])
        curves = np.empty((p, len(order)))
        for block in blocks(spread.values, mesh, mesh.size):
            curves[:, order[block.rows]] = block.apply(matrices, block.basis)
        return curves

    def _fit_at(
        self, bandwidth: Bandwidth, points: Floats, degree: int
    ) -> tuple[Windows, LocalFit]:
        """Fit locally, or reuse the last fit: curves are asked for one by one."""
        last = self._last_fits.get(degree)
        if last is None or not (
            last[0].width == bandwidth.width and np.array_equal(last[0].targets, points)
        ):
            last = fit_at(self.moments, bandwidth, self.rows.n_curves, points, degree)
            self._last_fits[degree] = last
        return last

    @cached_property
    def _last_fits(self) -> dict[int, tuple[Windows, LocalFit]]:
        return {}

    @cached_property
    def _features(self) -> Features:
        rows, read = self.rows, self.nodal.constant_influence
        curves = list(range(rows.n_curves))
        return Features(rows, self.moments.mesh, curves, read, rows.n_constants)

    @property
    def _at_rows(self) -> AtRows:
        return self.nodal.at_rows


def fit_kernel(
    rows: Rows, bandwidth: Bandwidth, estimator: str, search: Search
) -> KernelFit:
    """Fit the model at a given bandwidth."""
    p = rows.n_curves
    lead = p if estimator == "profile" else rows.n_columns
    moments, windows, fit = _solve_at_nodes(rows, bandwidth, lead)
    smooth, inverse = fit.solution[:, :p], fit.inverse[:, :p, :p]
    solved = Constants(np.empty(0), np.empty((len(smooth), p, 0)), np.empty((0, 0)))
    if rows.n_constants:
        solved = ESTIMATORS[estimator](moments, windows, fit)
    return KernelFit(
        rows=rows,
        constants=solved.value,
        edf=_split_trace(inverse, moments.products[:, :p, :p]),
        search=search,
        bandwidth=bandwidth,
        estimator=estimator,
        moments=moments,
        nodal=Nodal(rows, moments.mesh, solved, smooth, inverse),
        widened=moments.mesh.nodes[windows.widths > bandwidth.width],
    )


def _split_trace(inverse: Floats, products: Floats) -> Floats:
    """Divide the smoother's trace among the curves.

    A row's leverage is x'Ax, of which curve j gets x_j (Ax)_j. Where regressors are
    nearly collinear within windows, those shares are large and cancel. If a curve would
    then get less than a constant does, each gets the square of (A^(1/2) x)_j instead.
    """
    shares = np.einsum("nij,nji->i", inverse, products)
    if shares.min(initial=1) >= 1:
        return shares
    sizes, axes = np.linalg.eigh(inverse)
    root = axes * np.sqrt(sizes.clip(0))[:, None] @ axes.transpose(0, 2, 1)
    return np.einsum("nij,nji->i", root @ products, root).clip(0)


def _solve_at_nodes(
    rows: Rows, bandwidth: Bandwidth, lead: int
) -> tuple[NodeMoments, Windows, LocalFit]:
    """Solve on a mesh, splitting any panel across which the fit is not smooth."""
    p = rows.n_curves
    mesh = Mesh.precise(rows.spreads[0], bandwidth, rows.n_columns)
    for _ in range(6):
        moments = NodeMoments.collect(rows, mesh, lead)
        windows, fit = fit_at(moments, bandwidth, p, mesh.nodes)
        if bandwidth.kernel.compact:
            break
        # Errors are measured in fitted values: a curve may be wild where its
        # regressor is zero.
        terms = mesh.last_terms(fit.solution[:, :p])
        gram = moments.products[:, :p, :p].reshape(-1, mesh.size, p, p).sum(axis=1)
        errors = (terms * (gram[:, None] @ terms)).sum(axis=(1, 2)).max(axis=1)
        mass = moments.mass.reshape(-1, mesh.size).sum(axis=1)
        rough = errors > TOLERANCE**2 * mass
        if not rough.any():
            break
        mesh = mesh.split(rough)
    return moments, windows, fit
