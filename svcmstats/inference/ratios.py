"""Fieller's (1954) limits for a ratio of estimates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svcmstats._types import Floats
from svcmstats.inference.covariance import Sandwich
from svcmstats.inference.functionals import Functional
from svcmstats.inference.intervals import Intervals, shadow_of, standard_errors


@dataclass(frozen=True)
class Ratios:
    """Ratios N / D, whose limits hold each r at which N - r D may be zero.

    That set is unbounded exactly when the limits of D include zero.

    Attributes
    ----------
    tangent : Intervals
        The ratios by the delta method.
    denominator : Intervals
    correlation : ndarray
        Of those two.
    numerator : Intervals
    poles : Intervals or None
        For a sum of ratios along a curve, the denominator of each.
    """

    tangent: Intervals
    denominator: Intervals
    correlation: Floats
    numerator: Intervals | None = None
    poles: Intervals | None = None

    @property
    def estimate(self) -> Floats:
        """The ratios of the estimates."""
        return self.tangent.estimate

    @property
    def se(self) -> Floats:
        """Their errors by the delta method."""
        return self.tangent.se

    @property
    def pvalues(self) -> Floats:
        """Those of the numerators, unless a pole may lie within the sum."""
        assert self.numerator is not None
        least = 0.0 if self.poles is None else self.poles.pvalues.max()
        return np.maximum(self.numerator.pvalues, least)

    def limits(self, alpha: float) -> tuple[Floats, Floats]:
        """Return the least and the greatest ratio that the data allow.

        With t the step from the estimate, (N - r D) / D's estimate is the tangent's
        error less t times the relative denominator. The two's limits bound that.
        """
        with np.errstate(all="ignore"):
            error, margin = _middle(
                np.array(self.tangent.limits(alpha)) - self.estimate
            )
            size = self.denominator.estimate
            level, doubt = _middle(np.array(self.denominator.limits(alpha)) / size)
            square = level**2 - doubt**2
            linear = error * level - self.correlation * np.sign(size) * margin * doubt
            root = np.sqrt((linear**2 - square * (error**2 - margin**2)).clip(0))
            steps = np.array([linear - root, linear + root]) / square
        unbounded = (square <= 0) | np.isinf(margin) | np.isinf(doubt)
        if self.poles is not None:
            low, high = self.poles.limits(alpha)
            unbounded |= not ((low > 0).all() or (high < 0).all())
        lower, upper = self.estimate + np.where(unbounded, [[-np.inf], [np.inf]], steps)
        return lower, upper


def _middle(limits: Floats) -> tuple[Floats, Floats]:
    return limits.mean(axis=0), np.abs(limits[1] - limits[0]) / 2


def correlations(sandwich: Sandwich, first: Functional, second: Functional) -> Floats:
    """Return the correlation of each pair of the estimates that limits centre on."""
    both, base, count = (
        Functional.stack([first, second]),
        sandwich.fit.flexible,
        len(first.shift),
    )
    cov = sandwich.cov(both(base, True), shadow_of(sandwich, both), fit=base)
    products = standard_errors(cov).reshape(2, count).prod(axis=0)
    return (cov.diagonal(count) / np.where(products > 0, products, np.inf)).clip(-1, 1)
