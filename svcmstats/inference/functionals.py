"""Linear functions of the coefficients, which any fit of a model can estimate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from svcmstats._types import Floats
from svcmstats.core.fit import Estimands, Fit


@dataclass(frozen=True)
class Functional:
    """A `Target`: weighted sums of what `Fit.estimands` gives, plus a shift.

    A nonlinear quantity is its tangent at the fit, which is the delta method.

    Attributes
    ----------
    at, regressors : ndarray
        As in `Fit.estimands`, with a column for each of M parts.
    weights : ndarray of shape (m, M)
    shift : ndarray of shape (m,)
        NaN where the quantity is undefined.
    summary : bool
        Whether these are single numbers, and not the points of a curve. Bayesian
        intervals hold on average along a curve, but users contrast its peaks, so the
        limits of a summary also remove `Fit.leftover_bias`.
    """

    at: Floats
    regressors: Floats
    weights: Floats
    shift: Floats
    deriv: int = 0
    summary: bool = False

    def __call__(self, fit: Fit, debias: bool) -> Estimands:
        """Return the estimates from one fit."""
        parts = fit.estimands(self.at, self.regressors, self.deriv, debias=debias)
        unknown = np.isnan(parts.value)
        parts = replace(parts, value=np.where(unknown, 0, parts.value))
        found = parts.combine(self.weights)
        value = found.value + self.shift
        if debias and self.summary:
            value -= fit.leftover_bias(found)
        value[self.weights[:, unknown].any(axis=1)] = np.nan
        return replace(found, value=value)

    @classmethod
    def of_parts(cls, at: Floats, regressors: Floats, deriv: int = 0) -> Functional:
        """Return the parts themselves."""
        count = regressors.shape[1]
        return cls(at, regressors, np.eye(count), np.zeros(count), deriv)

    @classmethod
    def stack(cls, each: Sequence[Functional]) -> Functional:
        """Return the quantities of several, one after another."""
        return replace(
            each[0],
            at=np.hstack([one.at for one in each]),
            regressors=np.hstack([one.regressors for one in each]),
            weights=linalg.block_diag(*(one.weights for one in each)),
            shift=np.concatenate([one.shift for one in each]),
        )

    def combine(self, matrix: Floats) -> Functional:
        """Return linear combinations of the quantities."""
        unknown = np.isnan(self.shift)
        shift = matrix @ np.where(unknown, 0, self.shift)
        shift[matrix[:, unknown].any(axis=1)] = np.nan
        return replace(self, weights=matrix @ self.weights, shift=shift)

    def through(self, fit: Fit, values: Floats | float) -> Functional:
        """Shift the quantities so that `fit` gives them these values."""
        unshifted = replace(self, shift=np.zeros(len(self.shift)))
        return replace(self, shift=values - unshifted(fit, False).value)
