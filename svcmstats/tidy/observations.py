"""The variance of a new observation about its mean."""

from __future__ import annotations

import numpy as np

from svcmstats._types import Floats
from svcmstats.fitting.state import Fitted


def error_variance(state: Fitted) -> float:
    """Return the mean error variance at the mean weight, in the response's units."""
    fit = state.fit
    relative = fit.error_variance if state.problem.gls else fit.scale
    return relative * fit.rows.scaling.scale[-1] ** 2


def relative_variances(
    state: Fitted, at: Floats, regressors: Floats, weights: Floats
) -> Floats:
    """Return each row's multiple of `error_variance`, under the working model.

    A row whose weight is NaN gets the mean over the fitted rows' weights.
    """
    problem, rows = state.problem, state.problem.rows
    model = (problem.efficient if problem.gls else problem.working).variance
    relative: Floats = np.ones(len(weights))
    power = -1.0
    if model is not None:
        relative = model.at(model.terms(at, regressors, None))
        power += model.coefficients[-1] / 2  # the model's term is half the log weight
    if not state.design.is_weighted:
        return relative
    with np.errstate(divide="ignore"):  # a row without weight can lie anywhere
        factors = (weights / rows.mean_weight) ** power
    if np.isnan(weights).any():
        total = rows.total(lambda: float(np.sum(rows.roots ** (2 * power))))
        factors[np.isnan(weights)] = total / rows.nobs
    return relative * factors


def effects_variance(state: Fitted) -> float:
    """Return the variance of the fixed effects, which a row of unknown levels adds."""
    pairs = zip(state.effects, state.design.absorbed, strict=True)
    return float(np.var(sum(own[factor.codes] for own, factor in pairs)))
