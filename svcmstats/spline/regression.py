"""How a system becomes cross products, and a solution becomes residuals.

This is the seam for other models. Fixed effects and instruments are subclasses that
project the system's rows first; the search for lambdas sees only their `Criteria`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from svcmstats._types import Floats, Ints
from svcmstats.core.features import PanelGram
from svcmstats.core.fit import Search
from svcmstats.core.groups import Groups
from svcmstats.core.influence import Influence
from svcmstats.core.scores import group_grams
from svcmstats.exceptions import IdentificationError
from svcmstats.spline.criteria import Criteria, Solution
from svcmstats.spline.system import System

# Gives the log lambdas for some criteria, searching from `start` if that is passed.
Chooser = Callable[..., tuple[Floats, Search]]


@dataclass(frozen=True, eq=False)
class Smoothed:
    """A regression whose lambdas are chosen, before its residuals are formed."""

    regression: Regression
    criteria: Criteria
    log_lambda: Floats
    search: Search
    solution: Solution


class Regression:
    """Least squares on the rows of a system, as they stand.

    Attributes
    ----------
    scale : float or None
        The error variance, if it does not come from the residuals.
    """

    scale: float | None = None

    def __init__(self, system: System) -> None:
        self.system = system
        self._folds: Ints | None = None
        self._crosses: PanelGram | None = None

    @property
    def influence(self) -> Influence:
        """The rows of (B, y) that the estimates respond to."""
        return self.system.influence

    @property
    def nobs(self) -> int:
        """The rows, less any degrees of freedom used outside the system."""
        return self.system.rows.nobs

    def reuse(self, earlier: Regression) -> None:
        """Take over the moments of the same rows and panels under other bases."""
        system = self.system  # a later index's moments depend on its knots
        if earlier.system.panels is system.panels and all(system.rows.follows_order):
            self._folds, self._crosses = earlier._folds, earlier._crosses

    def grams(self, folds: Ints | None = None) -> Floats:
        """Return the cross products of (B, y) for each fold, or for all rows as one."""
        system = self.system
        if folds is None and self._crosses is not None:
            whole = (each.sum(axis=0, keepdims=True) for each in self._crosses)
            return system.influence.project(PanelGram(*whole))
        if not self.has_read(folds):
            count = 1 if folds is None else int(folds.max()) + 1
            self._crosses = system.rows.total(lambda: _crosses(system, folds, count))
            self._folds = folds
        assert self._crosses is not None
        return system.influence.project(self._crosses)

    def group_grams(self, groups: Groups) -> Floats:
        """Do as `grams` for many groups, by panel only if those are well filled."""
        system = self.system
        cells = groups.count * len(system.panels.starts)
        if system.rows.nobs < cells * max(system.features.n_local / 2, 8):
            return group_grams(system.rows, self.influence, groups)
        return self.grams(groups.codes)

    def has_read(self, folds: Ints | None) -> bool:
        """Say whether the moments at hand are those of these folds."""
        return self._crosses is not None and np.array_equal(folds, self._folds)  # type: ignore[arg-type]

    def smooth(
        self,
        choose: Chooser,
        folds: Ints | None = None,
        penalties: Floats | None = None,
    ) -> Smoothed:
        """Choose the multiples of the system's penalties, or of others, and solve."""
        rows, scored = self.system.rows, 0 if folds is None else folds.max() + 1
        if folds is not None and any(spread.width < 1 for spread in rows.spreads):
            # The error in extrapolating to an outlier would decide the search alone.
            folds = rows.set_aside(folds, scored)
        grams = self.grams(folds)
        criteria = Criteria(
            grams.sum(axis=0),
            self.system.penalties if penalties is None else penalties,
            self.nobs,
            None if folds is None else grams[:scored],
            places=[self.system.places[curve] for curve in self.system.owners],
        )
        log_lambda, search = choose(criteria)
        solution = self.solve(criteria, log_lambda)
        return Smoothed(self, criteria, log_lambda, search, solution)

    def solve(self, criteria: Criteria, log_lambda: Floats) -> Solution:
        """Solve at the given smoothing."""
        return solve(criteria, log_lambda)

    def fitted(self, coefficients: Floats) -> Floats:
        """Return ``B @ coefficients``."""
        influence = self.system.influence
        local, dense_map = influence.pull(np.append(coefficients, 0.0)[:, None])
        maps, fitted = local.transpose(0, 2, 1), np.empty(len(self.system.rows))
        for block, expanded, dense in influence.features.walk():
            fitted[block.rows] = (block.apply(maps, expanded) + dense_map.T @ dense)[0]
        return fitted

    def innovations(self, coefficients: Floats, residuals: Floats) -> Floats:
        """Return the residuals, less any correlation that the regression removes."""
        return residuals

    def predictor(self, coefficients: Floats) -> Floats:
        """Return the fitted values, with any fixed effects and without weights."""
        return self.fitted(coefficients) / self.system.rows.roots

    def residuals_and_leverage(
        self, coefficients: Floats, inverse: Floats
    ) -> tuple[Floats, Floats]:
        """Return the residuals, and the diagonal of the hat matrix."""
        return self.system.residuals_and_leverage(coefficients, inverse)


Regress = Callable[[System], Regression]


def holding(log_lambda: Floats, search: Search) -> Chooser:
    """Return a chooser that repeats an earlier choice."""
    return lambda criteria, start=None: (log_lambda, search)


def _crosses(system: System, folds: Ints | None, count: int) -> PanelGram:
    """Return the features' cross products in each fold, for the rows at hand."""
    if folds is None:
        return PanelGram(*(each[None] for each in system.features.cross()))
    parts = (system.rows.subset(folds == fold) for fold in range(count))
    crosses = [replace(system, rows=part).features.cross() for part in parts]
    return PanelGram(*map(np.stack, zip(*crosses, strict=True)))


def solve(
    criteria: Criteria, log_lambda: Floats, gram: Floats | None = None
) -> Solution:
    """Solve at the given smoothing, or say why that cannot be done."""
    try:
        return criteria.solve(log_lambda, gram)
    except np.linalg.LinAlgError:
        raise IdentificationError(
            "The data cannot identify curves this flexible. Use a larger lam or "
            "fewer knots, or drop a term that is nearly a multiple of the others."
        ) from None
