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
from svcmstats.core.fit import Search
from svcmstats.core.rows import Rows
from svcmstats.spline.criteria import Criteria
from svcmstats.spline.regression import Chooser, Regress, Regression, Smoothed, holding
from svcmstats.spline.search import nearly_straight
from svcmstats.spline.system import System

# The lambdas are held after this many steps, since they can otherwise cycle.
CHOOSING_STEPS = 8
# Past this many, Fisher scoring gives way to the observed information.
SLOW_STEPS = 15
MOST_STEPS = 100


class Loss(ABC):
    """A loss of the linear predictor, for each sorted row.

    Attributes
    ----------
    weights : ndarray of shape (n,) or float
    information : ndarray of shape (n,) or None
        The expected curvature, for a loss whose own is too erratic for inference.
    scale : float or None
        The variance for classical errors, if the loss fixes it.
    """

    weights: Floats | float
    information: Floats | None = None
    scale: float | None = None

    @abstractmethod
    def total(self, predictor: Floats) -> float:
        """Return twice the weighted loss, or infinity outside its domain."""

    @abstractmethod
    def slopes(self, predictor: Floats) -> tuple[Floats, Floats]:
        """Return minus the loss's first derivative, and its second."""

    def noise(self, score: Floats, curvature: Floats) -> float:
        """Return the variance of a score, for each unit of curvature."""
        return float((self.weights * score) @ score / curvature.sum())

    def score_sizes(self, score: Floats) -> Floats | None:
        """Estimate each score's spread; None if the curvature is sure to give it."""
        return score

    def final_curvature(self, predictor: Floats) -> Floats | None:
        """Return the curvature for robust errors, if it is not that of `slopes`."""
        return self.information

    @abstractmethod
    def check_direction(
        self, found: Smoothed, predictor: Floats, moves: Floats
    ) -> None:
        """Refuse a move of the coefficients along which the loss falls for ever."""


@dataclass(frozen=True, eq=False)
class Linearised:
    """The least-squares problem that approximates a loss around a predictor.

    Attributes
    ----------
    noise : float
        The variance of the working errors, in the rows that count.
    excess : float
        How far their sum of squares lies above that.
    sizes : ndarray of shape (n,) or None
        Estimates of their relative standard deviations, if those may differ.
    """

    rows: Rows
    noise: float
    excess: float
    sizes: Floats | None

    @classmethod
    def around(
        cls, rows: Rows, loss: Loss, predictor: Floats, curvature: Floats | None
    ) -> Linearised:
        """Reweight the rows by `curvature`, or else by the loss's own."""
        score, own = loss.slopes(predictor)
        curvature = own if curvature is None else curvature
        # The floor bounds the working response, and does not move the minimum.
        curvature = np.maximum(curvature, 1e-9 * curvature.mean())
        roots = np.sqrt(curvature)
        columns, errors = rows.columns * roots, score / roots
        columns[-1] = predictor * roots + errors
        if rows.weights is not None:
            columns[-1] *= rows.roots
        noise = max(loss.noise(score, curvature), 1e-20)
        excess = float((loss.weights * errors) @ errors) - rows.nobs * noise
        if (sizes := loss.score_sizes(score)) is not None:
            sizes = sizes * np.sqrt(loss.weights / (curvature * noise))
        return cls(rows.with_columns(columns, working=curvature), noise, excess, sizes)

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
    robust : bool
        Whether the errors will be robust ones, which may need another curvature.
    tolerance : float
        The squared length, in standard errors, of a step small enough to stop at.
    charges_noise : bool
        Whether the lambdas are chosen by GCV, which then allows for unequal scores.
    """

    def __init__(
        self,
        system: System,
        loss: Loss,
        predictor: Floats,
        inner: Regress = Regression,
        robust: bool = False,
        tolerance: float | None = None,
        charges_noise: bool = True,
    ) -> None:
        super().__init__(system.tightened())
        self.loss, self.current, self.inner = loss, predictor, inner
        self.robust, self.charges_noise = robust, charges_noise
        self.tolerance = tolerance or np.clip(1e-15 * system.rows.nobs**2, 1e-11, 1e-3)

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
        loss, coefficients = self.loss, None
        choosing, converged = True, False
        for count in range(MOST_STEPS):
            used = folds if choosing else None
            curvature = loss.information if choosing else None
            if count > SLOW_STEPS and loss.information is None:
                curvature = loss.final_curvature(self.current)
            found, noise = self._regress(choose, curvature, used, choosing)
            proposed = found.solution.coefficients
            step = found.regression.predictor(proposed) - self.current
            length = np.sum((step * found.regression.system.rows.roots) ** 2) / noise
            small = length < self.tolerance or np.abs(step).max() < 1e-9
            if coefficients is not None and np.abs(step).max() > 0.05:
                # Under separation the weights vanish, but the steps never do.
                small &= loss.information is not None
                if count > 4:
                    loss.check_direction(found, self.current, proposed - coefficients)
            if small and not (choosing and loss.information is not None):
                self.current, converged = self.current + step, True
                break
            coefficients, moved = self._advance(step, coefficients, found)
            if not moved and not choosing:  # no descent is left above rounding
                converged = coefficients is not None
                break
            if length < max(self.tolerance, 0.1) or count == CHOOSING_STEPS:
                choose, choosing = holding(found.log_lambda, found.search), False
        final = loss.final_curvature(self.current) if self.robust else loss.information
        if final is not None or curvature is not None or used is not folds:
            found, _ = self._regress(
                holding(found.log_lambda, found.search), final, folds, False
            )
        search = replace(found.search, converged=converged and found.search.converged)
        return replace(found, search=search)

    def _regress(
        self,
        choose: Chooser,
        curvature: Floats | None,
        folds: Ints | None,
        choosing: bool,
    ) -> tuple[Smoothed, float]:
        """Solve the working regression; also return the variance of its errors."""
        working = Linearised.around(
            self.system.rows, self.loss, self.current, curvature
        )
        regression = self.inner(replace(self.system, rows=working.rows))
        regression.scale = self.loss.scale if curvature is None else working.noise

        def calibrated(criteria: Criteria) -> tuple[Floats, Search]:
            criteria = working.calibrate(criteria)
            if not (self.charges_noise and choosing) or working.sizes is None:
                return choose(criteria)
            # Charge each bend for the noise of its own rows. REML cannot, so the
            # search does not start from that.
            noise = regression.influence.gram(working.sizes)[:-1, :-1]
            return choose(
                replace(criteria, noise=noise), start=nearly_straight(criteria)
            )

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
