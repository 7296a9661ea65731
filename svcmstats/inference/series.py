"""An unpenalised regression-spline fit, from which tests and selection draw.

A test on the smoothed curves would inherit their bias, and the luck of a smoothing
chosen on the same data. This fit has neither: its knots depend on the index alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Estimands, Search
from svcmstats.core.rows import Rows
from svcmstats.inference.covariance import Sandwich
from svcmstats.inference.errors import ErrorModel
from svcmstats.smooths import Smooth, smooth_of
from svcmstats.smooths.basis import SplineBasis
from svcmstats.spline.criteria import Criteria
from svcmstats.spline.engine import SplineFit, finish
from svcmstats.spline.regression import Regress, Regression
from svcmstats.spline.system import System

# Just above rounding: it gives what the data cannot identify a huge variance, and
# so no weight in any test.
DAMPING = 1e-11


@dataclass(frozen=True)
class Series:
    """A series fit and its covariance."""

    fit: SplineFit
    sandwich: Sandwich

    @classmethod
    def from_rows(
        cls, rows: Rows, errors: ErrorModel, regress: Regress = Regression
    ) -> Series:
        """Fit every curve on a few quantile knots."""
        system = System.coarse(rows, _n_panels(rows, errors))
        places = [system.places[curve] for curve in system.owners]
        damping = np.zeros_like(system.penalties)
        for row, place in zip(damping, places, strict=True):
            row[place] = DAMPING

        def choose(criteria: Criteria, start: object = None) -> tuple[Floats, Search]:
            sizes = [np.median(criteria.gram.diagonal()[p]) for p in places]
            return np.log(np.clip(sizes, 1, None)), Search()

        fit = finish(regress(system).smooth(choose, penalties=damping))
        # Unpenalised, a row can reach a leverage near one, and plain HC3 would then
        # let that one row drown every test.
        return cls(fit, Sandwich(fit, errors, tame=True))

    def space(self, curve: int) -> tuple[Smooth, SplineBasis]:
        """Return a curve's smooth, and the basis that it has here."""
        return smooth_of(self.fit.rows, curve), self.fit.system.bases[curve]

    def values(self, curves: Sequence[int]) -> Estimands:
        """Return each curve in turn at its smooth's points, in the user's units."""
        rows, parts = self.fit.rows, []
        for smooth, basis in map(self.space, curves):
            points = smooth.points(basis)
            parts.append(np.zeros((len(rows.spreads), points.shape[1])))
            parts[-1][smooth.indices, :] = points
        curve_of = np.repeat(curves, [part.shape[1] for part in parts])
        found = self.fit.estimands(np.hstack(parts), rows.scaling.transform[curve_of].T)
        return replace(found, value=found.value + rows.scaling.shift[curve_of])

    def classical_cov(self, estimands: Estimands) -> Floats:
        """Return the covariance under independent errors, for a variance of one.

        The variance is on the standardised scale, on which it is ``fit.scale``.
        """
        # Through a root, what only the damping determines cannot swamp the rest.
        root = estimands.loadings[:, : len(self._root)] @ self._root
        return root @ root.T

    @cached_property
    def _root(self) -> Floats:
        damping = np.diag(self.fit.solution.penalties.sum(axis=0))
        return np.linalg.cholesky(self.fit.criteria.gram[:-1, :-1] + damping)

    def robust_cov(self, estimands: Estimands, curves: Sequence[int]) -> Floats:
        """Return the covariance under the error model, for estimates about `curves`."""
        return self.sandwich.cov(estimands, bias=False) * self.sandwich.shortfall(
            curves
        )


def _n_panels(rows: Rows, errors: ErrorModel) -> int:
    """Grow the knots slowly with the sample, leaving it most of its freedom."""
    spare = rows.nobs - rows.n_constants
    curves = max(rows.n_curves, 1)
    most = np.clip(360 / curves, 12, 24)  # the cost is cubic in all the curves' knots
    panels = min(2 * rows.nobs**0.25, spare / (3 * curves) - 1, most)
    if errors.groups:
        panels = min(panels, max(errors.independent_units(rows.nobs) / 6, 4))
    return max(round(panels), 1)
