"""Penalised least squares from cross products, and criteria for its lambdas.

Each criterion gives its value, gradient and Hessian in log lambda, on the scale of a
deviance, so that a change of 1 matters about as much as one parameter.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from svcmstats._types import Floats
from svcmstats.core.linalg import variances

GCV_ALPHA = 1.4
# A left-out fold keeps this weight, which pins what only it can identify, such as
# its own dummies, and nothing else.
FOLD_WEIGHT = 1e-7

Score = tuple[float, Floats, Floats]


@dataclass(frozen=True)
class Solution:
    """The minimiser of ``|y - B c|**2 + sum(penalties) @ c**2``.

    Attributes
    ----------
    penalties : ndarray of shape (penalties, size)
        Each penalty's diagonal, times its lambda.
    factor : ndarray of shape (size, size)
        The lower Cholesky factor of the penalised cross products.
    """

    penalties: Floats
    factor: Floats
    coefficients: Floats

    @classmethod
    def solve(cls, gram: Floats, penalties: Floats) -> Solution:
        """Solve from the cross products of (B, y); raise LinAlgError if singular."""
        matrix = gram[:-1, :-1].copy()
        np.einsum("ii->i", matrix)[:] += penalties.sum(axis=0)
        factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("The penalised system is singular.")
        coefficients = lapack.dpotrs(factor, gram[:-1, -1], lower=True)[0]
        return cls(penalties, factor, coefficients)

    @cached_property
    def inverse(self) -> Floats:
        """The inverse of the penalised cross products."""
        root = lapack.dtrtri(self.factor, lower=True)[0]
        return root.T @ root

    @property
    def response(self) -> Floats:
        """The map from the summed scores to the coefficients."""
        return self.inverse

    @property
    def log_determinant(self) -> float:
        """The log determinant of the penalised cross products."""
        return 2 * float(np.log(self.factor.diagonal()).sum())

    @property
    def shrinkage(self) -> Floats:
        """The degrees of freedom that each penalty removes."""
        return self.penalties @ self.inverse.diagonal()

    def noise_ratios(self, meat: Floats, gram: Floats) -> Floats:
        """Return how noisy `meat` makes each penalty's coefficients, against `gram`."""
        size, inverse = len(self.inverse), self.inverse
        # Estimates, unlike raw scores, are the same under dummies and a projection.
        noise, expected = (
            self.penalties @ variances(inverse, each[:size, :size])
            for each in (meat, gram)
        )
        return np.where(expected > 0, noise / expected.clip(1e-300), 1)

    def squared_error(self, gram: Floats) -> Score:
        """Return the sum of squared errors on rows with cross products `gram`."""
        net = np.append(self.coefficients, -1.0)
        slope = gram @ net
        pulls = np.vstack([-self.penalties * self.coefficients, slope[:-1]])
        solved = lapack.dpotrs(self.factor, pulls.T, lower=True)[0].T
        moves = solved[:-1]
        gradient = 2 * moves @ slope[:-1]
        curving = -2 * (self.penalties * solved[-1]) @ moves.T
        hessian = 2 * moves @ gram[:-1, :-1] @ moves.T + curving + curving.T
        return float(net @ slope), gradient, hessian + np.diag(gradient)


@dataclass(frozen=True)
class Criteria:
    """The criteria for one regression.

    Attributes
    ----------
    gram : ndarray of shape (size + 1, size + 1)
        The cross products of (B, y).
    penalties : ndarray of shape (penalties, size)
    folds : ndarray of shape (folds, size + 1, size + 1), optional
        Each fold's share of `gram`.
    noise : ndarray of shape (size, size), optional
        B's cross products, weighted by the rows' relative error variances. GCV then
        charges for its trace against the inverse, in place of the hat matrix's.
    scale : float, optional
        The error variance, if REML is to take it as known.
    places : sequence of slice
        For each penalty, where the coefficients of its curve lie.
    """

    gram: Floats
    penalties: Floats
    nobs: float
    folds: Floats | None = None
    noise: Floats | None = None
    places: Sequence[slice] = ()
    scale: float | None = None

    def solve(self, log_lambda: Floats, gram: Floats | None = None) -> Solution:
        """Solve at the given smoothing."""
        penalties = np.exp(log_lambda)[:, None] * self.penalties
        return Solution.solve(self.gram if gram is None else gram, penalties)

    def variance(self, fit: Solution) -> float:
        """Return REML's estimate of the error variance."""
        error = self.gram[-1, -1] - fit.coefficients @ self.gram[:-1, -1]
        free = np.count_nonzero(~self.penalties.any(axis=0))
        return float(
            max(error, 1e-14 * self.gram[-1, -1], 1e-30) / max(self.nobs - free, 1)
        )

    def reml(self, log_lambda: Floats) -> Score:
        """Return minus twice the restricted log likelihood, at its best scale."""
        fit = self.solve(log_lambda)
        # Penalties that overlap share each coefficient's precision, and so its rank.
        rough = self.penalties.any(axis=0)
        precision = fit.penalties.sum(axis=0)[rough]
        shares = fit.penalties[:, rough] / precision
        log_prior = np.log(precision / self.penalties.sum(axis=0)[rough]).sum()
        pulls = fit.penalties * fit.coefficients
        roughness = pulls @ fit.coefficients
        value, gradient, hessian = self._log(
            self.nobs - np.count_nonzero(~rough),
            self.gram[-1, -1] - fit.coefficients @ self.gram[:-1, -1],
            roughness,
            np.diag(roughness) - 2 * pulls @ fit.inverse @ pulls.T,
        )
        slope = fit.shrinkage - shares.sum(axis=1)
        if -GCV_ALPHA * slope.sum() > self.nobs - np.count_nonzero(~rough):
            value = np.inf  # as for GCV, bends must leave the errors some freedom
        overlap = fit.penalties @ fit.inverse**2 @ fit.penalties.T
        return (
            value + fit.log_determinant - log_prior,
            gradient + slope,
            hessian + np.diag(slope) - overlap + shares @ shares.T,
        )

    def gcv(self, log_lambda: Floats) -> Score:
        """Return n times the log of the modified GCV score."""
        fit, n = self.solve(log_lambda), self.nobs
        if self.noise is None:
            # The cross products are the inverse's inverse less the penalties.
            rooted = fit.inverse * np.sqrt(fit.penalties.sum(axis=0))
            variance = fit.inverse - rooted @ rooted.T
            spare = n - GCV_ALPHA * (len(variance) - fit.shrinkage.sum())
        else:
            variance = fit.inverse @ self.noise @ fit.inverse
            spare = n - GCV_ALPHA * np.vdot(fit.inverse, self.noise)
        value, gradient, hessian = self._log(n, *fit.squared_error(self.gram))
        if spare <= 0:
            return np.inf, gradient, hessian
        gain = GCV_ALPHA * fit.penalties @ variance.diagonal() / spare
        overlap = fit.penalties @ (fit.inverse * variance) @ fit.penalties.T
        bend = np.diag(gain) - 2 * GCV_ALPHA * overlap / spare - np.outer(gain, gain)
        return (
            value - 2 * n * np.log(spare / n),
            gradient - 2 * n * gain,
            hessian - 2 * n * bend,
        )

    def cv(self, log_lambda: Floats) -> Score:
        """Return n times the log of the error in predicting each fold from the rest."""
        assert self.folds is not None
        errors = [
            self.solve(log_lambda, self.gram - (1 - FOLD_WEIGHT) * fold).squared_error(
                fold
            )
            for fold in self.folds
        ]
        totals = (np.sum(part, axis=0) for part in zip(*errors, strict=True))
        return self._log(self.nobs, *totals)

    def _log(
        self, count: float, error: float, gradient: Floats, hessian: Floats
    ) -> Score:
        """Return ``count * log(error / n)``, or ``error / scale``, with derivatives."""
        if self.scale is not None:
            return error / self.scale, gradient / self.scale, hessian / self.scale
        # The floor keeps a perfect fit, whose error is rounding, from steering.
        error = max(error, 0.0) + 1e-11 * max(self.gram[-1, -1], 1.0)
        relative = gradient / error
        return (
            count * np.log(error / self.nobs),
            count * relative,
            count * (hessian / error - np.outer(relative, relative)),
        )
