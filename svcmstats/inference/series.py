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
from svcmstats.core.linalg import variances
from svcmstats.core.rows import Rows
from svcmstats.inference.covariance import Sandwich, doubted
from svcmstats.inference.errors import ErrorModel
from svcmstats.inference.variance import Variance
from svcmstats.inference.whitened import WhitenedRegression
from svcmstats.inference.working import WorkingModel
from svcmstats.smooths import Smooth, smooth_of
from svcmstats.smooths.protocol import Basis
from svcmstats.spline.criteria import Criteria
from svcmstats.spline.engine import SplineFit, finish
from svcmstats.spline.regression import Regress, Regression
from svcmstats.spline.system import System

# Just above rounding: it gives what the data cannot identify a huge variance, and
# so no weight in any test.
DAMPING = 1e-11


@dataclass(frozen=True)
class Series:
    """A series fit, its covariance, and any variances that weight it."""

    fit: SplineFit
    sandwich: Sandwich
    variance: Variance | None = None

    @classmethod
    def from_rows(
        cls,
        rows: Rows,
        errors: ErrorModel,
        working: WorkingModel,
        regress: Regress = Regression,
        whiten: bool = True,
    ) -> Series:
        """Fit every curve on a few quantile knots.

        With `whiten`, the rows have been reweighted as the working model allows, and
        its correlation is removed here.
        """
        system = System.coarse(rows, _n_panels(rows, errors))
        places = [system.places[curve] for curve in system.owners]
        damping = np.zeros_like(system.penalties)
        for row, place in zip(damping, places, strict=True):
            row[place] = DAMPING

        def choose(criteria: Criteria, start: object = None) -> tuple[Floats, Search]:
            sizes = [np.median(criteria.gram.diagonal()[p]) for p in places]
            return np.log(np.clip(sizes, 1, None)), Search()

        regression, errors = regress(system), errors.unbiased()
        if whiten and working.correlation and (errors.gls or not errors.ample):
            regression = WhitenedRegression(regression, working.correlation)
        fit = finish(regression.smooth(choose, penalties=damping))
        left = (
            WorkingModel(max(fit.scale, 1e-30))
            if whiten or not errors.groups
            else working
        )
        return cls(fit, Sandwich(fit, errors, left))

    def space(self, curve: int) -> tuple[Smooth, Basis]:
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

    def doubt(self, estimands: Estimands) -> float:
        """Return the standard error of the log of the estimates' summed variance.

        It is what one standard error in the working persistence makes of it.
        """
        regression = self.fit.regression
        if not isinstance(regression, WhitenedRegression):
            return 0.0
        if not (correlation := regression.correlation).persistence_error:
            return 0.0
        grams = regression.gram_under(correlation.perturbed()), self.fit.criteria.gram
        moved, held = (variances(estimands.loadings, each).sum() for each in grams)
        return float(np.abs(np.log(moved / held)))

    def dof(self, estimands: Estimands) -> float:
        """Return the degrees of freedom of the estimates' summed variance."""
        return float(
            doubted(self.sandwich.pool(estimands).dof, self.doubt(estimands) ** 2)
        )


def _n_panels(rows: Rows, errors: ErrorModel) -> int:
    """Grow the knots slowly with the sample, leaving it most of its freedom."""
    spare = rows.nobs - rows.n_constants
    curves = max(rows.n_curves, 1)
    most = np.clip(360 / curves, 12, 24)  # the cost is cubic in all the curves' knots
    panels = min(2 * rows.nobs**0.25, spare / (3 * curves) - 1, most)
    if errors.groups:  # curves along clusters or periods must leave them some freedom
        fewest = min(each.count for each in errors.groups)
        panels = min(panels, max(fewest / (3 * curves) - 1, 4))
    return max(round(panels), 1)
