"""The residuals and fixed effects of a model, and measures of how well it fits."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats
from svcmstats.exceptions import OptionError, SparseDataWarning, check_choice, warn
from svcmstats.fitting.state import Fitted
from svcmstats.layers.families import (
    FIXED_SCALE,
    count_likelihood,
    has_fixed_scale,
    implied_counts,
    null_means,
)


def by_row(state: Fitted, values: Callable[[], Floats]) -> pd.Series:
    """Give the data's row labels to a value for each row, lazily on Dask."""
    return state.fit.rows.concatenate(
        lambda: pd.Series(values(), index=state.design.row_labels, copy=True)
    )


def fixed_effects(state: Fitted, factor: str | None = None) -> pd.Series:
    """Label the effects of one absorbed factor by level."""
    names = tuple(each.name for each in state.design.absorbed)
    if not names:
        raise OptionError("The model has no fixed effects. Build it with absorb=.")
    name = names[0] if factor is None else check_choice("factor", factor, names)
    absorber = state.problem.absorber
    if absorber and not absorber.is_connected:
        warn(
            f"The levels of {' and '.join(names)} fall into sets that no row links. "
            "Effects can be compared only within a set.",
            SparseDataWarning,
        )
    position = names.index(name)
    labels = state.problem.source.absorbed[position].labels
    return pd.Series(state.effects[position], labels, name="effect", copy=True)


class Measures:
    """What can be said of a fit without a covariance, under statsmodels' names.

    A measure that means nothing for the model is NaN.
    """

    def __init__(self, state: Fitted) -> None:
        self._state, self._design, self._fit = state, state.design, state.fit

    @property
    def family(self) -> Any:
        """The statsmodels family; None for other models."""
        return self._state.family

    @property
    def quantile(self) -> float | None:
        """The quantile that is modelled; None for a model of the mean."""
        return self._state.quantile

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
        rows = self._state.problem.rows
        return int(bool(self._design.absorbed) or rows.spans_constant)

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted means or quantiles, with the data's row labels."""
        return by_row(self._state, lambda: self._state.fitted_values)

    @property
    def resid(self) -> pd.Series:
        """The response less the fitted values, with the data's row labels."""
        return by_row(self._state, lambda: self._errors)

    @property
    def resid_pearson(self) -> pd.Series:
        """Weighted residuals over the root of a family's variance, or of `scale`."""
        state, family = self._state, self.family
        spread = self.scale if family is None else family.variance(state.fitted_values)
        precision = 1 / np.maximum(spread, 1e-300)
        return by_row(state, lambda: self._errors * np.sqrt(self._weights * precision))

    @property
    def leverage(self) -> pd.Series:
        """The diagonal of the hat matrix, with the data's row labels."""
        return by_row(self._state, lambda: self._fit.rows.unsort(self._fit.leverage))

    @property
    def scale(self) -> float:
        """The error variance, or a family's dispersion, in a row of weight one."""
        if self.quantile is not None:
            return np.nan
        if self.family is not None:
            if has_fixed_scale(self._state.problem.outcome, self._design):
                return 1.0
            return float(np.sum(self.resid_pearson**2) / self.df_resid)
        unit = self._fit.rows.scaling.scale[-1] ** 2
        return float(self._fit.error_variance * unit * self._fit.rows.mean_weight)

    @property
    def ssr(self) -> float:
        """The weighted sum of squared residuals, for least squares."""
        is_linear = self._state.problem.outcome.is_linear
        return self.scale * self.df_resid if is_linear else np.nan

    @cached_property
    def rsquared(self) -> float:
        """R-squared, for least squares without instruments.

        It counts what fixed effects explain, and not what an offset does. It is
        uncentred, as in statsmodels, if there is no intercept.
        """
        if not self._is_least_squares:
            return np.nan
        levels = self._state.problem.rows.levels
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
        absorber, rows = self._state.problem.absorber, self._state.problem.rows
        if absorber is None or not self._is_least_squares:
            return np.nan
        left = absorber.project(rows.y)
        total = left @ left - (left @ rows.roots) ** 2 / rows.nobs
        return (
            float(1 - self._fit.error_variance * self.df_resid / total)
            if total
            else np.nan
        )

    @cached_property
    def deviance(self) -> float:
        """A family's deviance."""
        if self.family is None:
            return np.nan
        y, mean = self._design.y, self._state.fitted_values
        return float(self.family.deviance(y, mean, self._weights))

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
        y, weights = self._design.y - self._state.offset, self._weights
        order = np.argsort(y)
        mass = np.broadcast_to(weights, y.shape)[order].cumsum()
        level = y[order[np.searchsorted(mass, quantile * mass[-1])]]
        fitted, null = (
            np.sum(weights * errors * (quantile - (errors < 0)))
            for errors in (self._errors, y - level)
        )
        return float(1 - fitted / null) if null else np.nan

    @cached_property
    def llf(self) -> float:
        """The log likelihood: the family's, or for least squares the Gaussian one.

        Weights are relative, unless the response is a share of that many trials, or a
        Poisson rate over that exposure. The likelihood is then that of the counts.
        """
        rows = self._state.problem.rows
        if self.family is not None:
            relative = self._weights / rows.mean_weight
            scale = self.scale / rows.mean_weight
            if self._state.problem.outcome.family in FIXED_SCALE:
                scale = 1.0
            y, mean = self._design.y, self._state.fitted_values
            outcome = self._state.problem.outcome
            if (counts := implied_counts(outcome, self._design)) is not None:
                return count_likelihood(outcome, counts, self._weights, mean)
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

    @property
    def _is_least_squares(self) -> bool:
        return self._state.problem.outcome.is_linear and not self._design.endogenous

    @property
    def _errors(self) -> Floats:
        return self._design.y - self._state.fitted_values

    @property
    def _weights(self) -> Floats | float:
        return 1.0 if self._design.weights is None else self._design.weights
