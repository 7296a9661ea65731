"""Losses other than squares, minimised by reweighted least squares.

Each step is a weighted regression of a working response, and the early ones also
choose the lambdas, as in Gu's (1992) performance iteration. The last regression is
what inference sees, so bands and tests need to know nothing of the loss.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from svcmstats._types import Floats, Ints
from svcmstats.fit import Search
from svcmstats.rows import Rows
from svcmstats.spline.criteria import Criteria
from svcmstats.spline.regression import Chooser, Regress, Regression, Smoothed
from svcmstats.spline.system import System

# The lambdas are held after this many steps, since they can otherwise cycle.
CHOOSING_STEPS = 8
MOST_STEPS = 100


class Loss(ABC):
    """A loss of the linear predictor, for each sorted row.

    Attributes
    ----------
    weights : ndarray of shape (n,) or float
    information : ndarray of shape (n,) or None
        The expected curvature, for a loss whose own is too erratic for inference.
    """

    weights: Floats | float
    information: Floats | None = None

    @abstractmethod
    def total(self, predictor: Floats) -> float:
        """Return twice the weighted loss, or infinity outside its domain."""

    @abstractmethod
    def slopes(self, predictor: Floats) -> tuple[Floats, Floats]:
        """Return minus the loss's first derivative, and its second."""

    def noise(self, score: Floats, curvature: Floats) -> float:
        """Return the variance of a score, for each unit of curvature."""
        return float((self.weights * score) @ score / curvature.sum())

    @abstractmethod
    def scale(self, noise: float) -> float | None:
        """Return the variance for classical errors; None leaves it to the residuals."""

    @abstractmethod
    def check_step(self, step: Floats, moves: Floats, system: System) -> None:
        """Refuse a step of the predictor, and of the coefficients, that never ends."""


@dataclass(frozen=True, eq=False)
class Linearised:
    """The least-squares problem that approximates a loss around a predictor.

    Attributes
    ----------
    noise : float
        The variance of the working errors, in the rows that count.
    excess : float
        How far their sum of squares lies above that.
    """

    rows: Rows
    noise: float
    excess: float
    scale: float | None

    @classmethod
    def around(
        cls, rows: Rows, loss: Loss, predictor: Floats, steady: bool = True
    ) -> Linearised:
        """Reweight the rows: by the loss's `information` if `steady` and it has any."""
        score, curvature = loss.slopes(predictor)
        if steady and loss.information is not None:
            curvature = loss.information
        # The floor bounds the working response, and does not move the minimum.
        curvature = np.maximum(curvature, 1e-9 * curvature.mean())
        roots = np.sqrt(curvature)
        columns, errors = rows.columns * roots, score / roots
        columns[-1] = predictor * roots + errors
        if rows.weights is not None:
            columns[-1] *= rows.roots
        noise = max(loss.noise(score, curvature), 1e-20)
        excess = float((loss.weights * errors) @ errors) - rows.nobs * noise
        working = rows.with_columns(columns, working=curvature)
        return cls(working, noise, excess, loss.scale(noise))

    def calibrate(self, criteria: Criteria) -> Criteria:
        """Keep rows of little weight, whose working errors are wild, from the scale."""
        gram, folds = criteria.gram.copy(), criteria.folds
        gram[-1, -1] -= self.excess
        if folds is not None:
            folds = folds.copy()
            folds[:, -1, -1] -= self.excess / len(folds)
        return replace(criteria, gram=gram, folds=folds)


class Reweighted(Regression):
    """The minimiser of a penalised loss.

    Attributes
    ----------
    current : ndarray of shape (n,)
        The predictor at which the search starts, and after `smooth` has ended.
    tolerance : float
        The squared length, in standard errors, of a step small enough to stop at.
    """

    def __init__(
        self,
        system: System,
        loss: Loss,
        predictor: Floats,
        inner: Regress = Regression,
        tolerance: float | None = None,
    ) -> None:
        super().__init__(system.tightened())
        self.loss, self.current, self.inner = loss, predictor, inner
        self.tolerance = tolerance or np.clip(1e-13 * system.rows.nobs**2, 1e-10, 1e-3)

    def reuse(self, earlier: Regression) -> None:
        """Start from the fit on coarser bases."""
        assert isinstance(earlier, Reweighted)
        self.current = earlier.current

    def smooth(
        self,
        choose: Chooser,
        folds: Ints | None = None,
        penalties: Floats | None = None,
    ) -> Smoothed:
        """Take Newton steps until they are small; return the last regression."""
        assert penalties is None
        found: Smoothed | None = None
        coefficients, choosing, converged = None, True, False
        for count in range(MOST_STEPS):
            used = folds if choosing else None
            found, noise = self._regress(choose, found, choosing, choosing, used)
            proposed = found.solution.coefficients
            step = found.regression.predictor(proposed) - self.current
            length = np.sum((step * found.regression.system.rows.roots) ** 2) / noise
            small = length < self.tolerance or np.abs(step).max() < 1e-9
            if coefficients is not None and np.abs(step).max() > 0.05:
                # Under separation the weights vanish, but the steps never do.
                small &= self.loss.information is not None
                if count > 4:
                    self.loss.check_step(step, proposed - coefficients, self.system)
            if small and not (choosing and self.loss.information is not None):
                self.current, converged = self.current + step, True
                break
            coefficients, moved = self._advance(step, coefficients, found)
            if not moved and not choosing:  # no descent is left above rounding
                converged = coefficients is not None
                break
            choosing &= length > max(self.tolerance, 0.1) and count < CHOOSING_STEPS
        assert found is not None
        if self.loss.information is not None or used is not folds:
            found, _ = self._regress(choose, found, False, True, folds)
        search = replace(found.search, converged=converged and found.search.converged)
        return replace(found, search=search)

    def _regress(
        self,
        choose: Chooser,
        last: Smoothed | None,
        choosing: bool,
        steady: bool,
        folds: Ints | None,
    ) -> tuple[Smoothed, float]:
        """Solve the working regression, at new lambdas or at the `last` ones."""
        working = Linearised.around(self.system.rows, self.loss, self.current, steady)

        def calibrated(criteria: Criteria) -> tuple[Floats, Search]:
            if last is None or choosing:
                return choose(working.calibrate(criteria))
            return last.log_lambda, last.search

        regression = self.inner(replace(self.system, rows=working.rows))
        regression.scale = working.scale
        found = regression.smooth(calibrated, folds)
        return replace(found, criteria=working.calibrate(found.criteria)), working.noise

    def _advance(
        self, step: Floats, coefficients: Floats | None, found: Smoothed
    ) -> tuple[Floats | None, bool]:
        """Go as much of the way as lowers the loss; also say whether any does.

        A starting predictor has no coefficients, so any valid step from it is taken.
        """
        loss, proposed = self.loss, found.solution.coefficients
        penalty, before = found.solution.penalties.sum(axis=0), np.inf
        if coefficients is not None:
            before = loss.total(self.current) + penalty @ coefficients**2
        for share in 0.5 ** np.arange(30):
            trial = proposed
            if coefficients is not None:
                trial = coefficients + share * (proposed - coefficients)
            predictor = self.current + share * step
            if loss.total(predictor) + penalty @ trial**2 < before:
                self.current = predictor
                return None if coefficients is None and share < 1 else trial, True
        return coefficients, False
