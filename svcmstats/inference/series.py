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
from svcmstats.inference.bands import curve_estimands
from svcmstats.inference.covariance import Sandwich
from svcmstats.inference.errors import ErrorModel
from svcmstats.smooths.cubic import SplineBasis
from svcmstats.smooths.knots import default_knots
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
        bases = [
            SplineBasis.from_knots(
                default_knots(spread, _n_panels(rows, errors, index)), natural=True
            )
            for index, spread in enumerate(rows.spreads)
        ]
        system = System.build(rows, [bases[index] for index in rows.index_of])
        damping = np.zeros_like(system.penalties)
        for row, place in zip(damping, system.places, strict=True):
            row[place] = DAMPING

        def choose(criteria: Criteria, start: object = None) -> tuple[Floats, Search]:
            sizes = [np.median(criteria.gram.diagonal()[p]) for p in system.places]
            return np.log(np.clip(sizes, 1, None)), Search()

        fit = finish(regress(system).smooth(choose, penalties=damping))
        # Unpenalised, a row can reach a leverage near one, and plain HC3 would then
        # let that one row drown every test.
        return cls(fit, Sandwich(fit, errors, tame=True))

    def knots(self, curve: int) -> Floats:
        """Return the points, evenly spaced in rank, whose values define a curve."""
        return self.fit.system.bases[curve].panels.breaks

    def values(self, curves: Sequence[int]) -> Estimands:
        """Return the curves at their knots, in the user's units, one after another."""
        parts = [
            curve_estimands(self.fit, curve, self.knots(curve)) for curve in curves
        ]
        return replace(
            parts[0],
            value=np.concatenate([part.value for part in parts]),
            loadings=np.vstack([part.loadings for part in parts]),
        )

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


def _n_panels(rows: Rows, errors: ErrorModel, index: int) -> int:
    """Grow the knots slowly with the sample, leaving it most of its freedom."""
    spare = rows.nobs - rows.n_constants
    curves = max(rows.n_curves, 1)
    most = np.clip(360 / curves, 12, 24)  # the cost is cubic in all the curves' knots
    panels = min(2 * rows.nobs**0.25, spare / (3 * curves) - 1, most)
    if errors.groups:
        panels = min(panels, max(errors.independent_units(rows.nobs) / 6, 4))
    return max(round(panels), 1)
