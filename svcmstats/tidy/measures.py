"""The residuals of a fitted model, and measures of how well it fits."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats
from svcmstats.core.fit import Fit
from svcmstats.design import Design
from svcmstats.fitting.problem import Problem
from svcmstats.layers.families import (
    FIXED_SCALE,
    fitted_means,
    has_fixed_scale,
    null_means,
)


class Measures:
    """The part of `SVCMResults` that needs no covariance.

    A measure that means nothing for the model is NaN.
    """

    _problem: Problem
    _design: Design
    _fit: Fit

    @property
    def family(self) -> Any:
        """The statsmodels family; None for other models."""
        outcome = self._problem.outcome
        return outcome.distribution if outcome.family else None

    @property
    def quantile(self) -> float | None:
        """The quantile that is modelled; None for a model of the mean."""
        return self._problem.outcome.quantile

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._design.nobs

    @property
    def df_resid(self) -> float:
        """The rows less the trace of the hat matrix, which counts any fixed effects."""
        return self._fit.df_resid

    @property
    def df_model(self) -> float:
        """The trace of the hat matrix, less one for an intercept."""
        return self._fit.rank - self.k_constant

    @property
    def k_constant(self) -> int:
        """1 if the regressors or fixed effects hold or add up to a constant, else 0."""
        return int(bool(self._design.absorbed) or self._problem.rows.spans_constant)

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted means or quantiles, with the data's row labels."""
        return self._by_row(lambda: self._fitted)

    @property
    def resid(self) -> pd.Series:
        """The response less the fitted values, with the data's row labels."""
        return self._by_row(lambda: self._design.y - self._fitted)

    @property
    def resid_pearson(self) -> pd.Series:
        """Weighted residuals over the root of a family's variance, or of `scale`."""
        family = self.family
        variance = self.scale if family is None else family.variance(self._fitted)
        precision = 1 / np.maximum(variance, 1e-300)
        return self._by_row(
            lambda: (self._design.y - self._fitted) * np.sqrt(self._weights * precision)
        )

    @property
    def leverage(self) -> pd.Series:
        """The diagonal of the hat matrix, with the data's row labels."""
        return self._by_row(lambda: self._fit.rows.unsort(self._fit.leverage))

    @property
    def scale(self) -> float:
        """The error variance, or a family's dispersion, in a row of weight one."""
        if self.quantile is not None:
            return np.nan
        if self.family is not None:
            if has_fixed_scale(self._problem.outcome, self._design):
                return 1.0
            return float(np.sum(self.resid_pearson**2) / self.df_resid)
        unit = self._fit.rows.scaling.scale[-1] ** 2
        return float(self._fit.scale * unit * self._fit.rows.mean_weight)

    @property
    def ssr(self) -> float:
        """The weighted sum of squared residuals, for least squares."""
        return self.scale * self.df_resid if self._problem.outcome.is_linear else np.nan

    @cached_property
    def rsquared(self) -> float:
        """R-squared, for least squares without instruments.

        It counts what fixed effects explain, and not what an offset does. It is
        uncentred, as in statsmodels, if there is no intercept.
        """
        if not self._is_least_squares:
            return np.nan
        levels = self._problem.rows.levels
        about_zero = (1 - self.k_constant) * levels.means[-1] ** 2
        total = levels.weight * (levels.variances[-1] + about_zero)
        return float(1 - self.ssr / total) if total else np.nan

    @property
    def rsquared_adj(self) -> float:
        """R-squared, adjusted by the effective degrees of freedom."""
        return 1 - (self.nobs - self.k_constant) / self.df_resid * (1 - self.rsquared)

    @cached_property
    def rsquared_within(self) -> float:
        """The share that the model explains of what its fixed effects leave."""
        absorber, rows = self._problem.layers.absorber, self._problem.rows
        if absorber is None or not self._is_least_squares:
            return np.nan
        left = absorber.project(rows.y)
        total = left @ left - (left @ rows.roots) ** 2 / rows.nobs
        return float(1 - self._fit.scale * self.df_resid / total) if total else np.nan

    @cached_property
    def deviance(self) -> float:
        """A family's deviance."""
        if self.family is None:
            return np.nan
        return float(self.family.deviance(self._design.y, self._fitted, self._weights))

    @cached_property
    def null_deviance(self) -> float:
        """The deviance of an intercept alone, with any offset."""
        if self.family is None:
            return np.nan
        design = self._design
        mean = np.full(self.nobs, np.average(design.y, weights=design.weights))
        if design.offset is not None:
            mean = null_means(self.family, design.y, design.offset, self._weights)
        return float(self.family.deviance(design.y, mean, self._weights))

    @cached_property
    def prsquared(self) -> float:
        """The share of a family's deviance, or of the check loss, that is explained.

        For a binary response that is McFadden's pseudo R-squared, and for a quantile
        Koenker and Machado's.
        """
        if (quantile := self.quantile) is None:
            return 1 - self.deviance / self.null_deviance
        y, weights = self._design.y - self._offset, self._weights
        order = np.argsort(y)
        mass = np.broadcast_to(weights, y.shape)[order].cumsum()
        level = y[order[np.searchsorted(mass, quantile * mass[-1])]]
        fitted, null = (
            np.sum(weights * errors * (quantile - (errors < 0)))
            for errors in (self._design.y - self._fitted, y - level)
        )
        return float(1 - fitted / null) if null else np.nan

    @cached_property
    def llf(self) -> float:
        """The log likelihood: the family's, or for least squares the Gaussian one."""
        rows = self._problem.rows
        if self.family is not None:
            relative = self._weights / rows.mean_weight
            scale = self.scale / rows.mean_weight
            if self._problem.outcome.family in FIXED_SCALE:
                scale = 1.0
            y, mean = self._design.y, self._fitted
            return float(self.family.loglike(y, mean, relative, scale=scale))
        if not self._is_least_squares:
            return np.nan
        variance = max(self.ssr / self.nobs, np.finfo(float).tiny)
        jacobian = (rows.log_weights + self.nobs * np.log(rows.mean_weight)) / 2
        return float(jacobian - self.nobs / 2 * (np.log(2 * np.pi * variance) + 1))

    @property
    def aic(self) -> float:
        """Akaike's criterion, comparable with that of an OLS or GLM fit."""
        return -2 * self.llf + 2 * self._fit.rank

    @property
    def bic(self) -> float:
        """Schwarz's criterion, comparable with an OLS fit's, or a GLM's ``bic_llf``."""
        return float(-2 * self.llf + np.log(self.nobs) * self._fit.rank)

    @cached_property
    def _predictor(self) -> Floats:
        """The linear predictor in the user's units, with any effects and offset."""
        rows = self._fit.rows
        values = rows.unsort((rows.y - self._fit.residuals) / rows.roots)
        return values * rows.scaling.scale[-1] + (
            rows.scaling.centre[-1] + self._offset
        )

    @cached_property
    def _fitted(self) -> Floats:
        if self.family is None:
            return self._predictor
        return fitted_means(self.family, self._predictor, self._design.y)

    @property
    def _is_least_squares(self) -> bool:
        return self._problem.outcome.is_linear and not self._design.endogenous

    @property
    def _weights(self) -> Floats | float:
        return 1.0 if self._design.weights is None else self._design.weights

    @property
    def _offset(self) -> Floats | float:
        return 0.0 if self._design.offset is None else self._design.offset

    def _by_row(self, values: Callable[[], Floats]) -> pd.Series:
        return self._fit.rows.concatenate(
            lambda: pd.Series(values(), index=self._design.row_labels, copy=True)
        )
