"""Predictions for new rows, with their intervals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Bools, Floats, Ints
from svcmstats.design import NewRows
from svcmstats.exceptions import (
    ExtrapolationWarning,
    OptionError,
    SparseDataWarning,
    check_choice,
    warn,
)
from svcmstats.fitting.options import check_alpha
from svcmstats.fitting.state import Fitted
from svcmstats.inference import effects as measure
from svcmstats.inference.intervals import Intervals
from svcmstats.tidy.measures import by_row
from svcmstats.tidy.observations import (
    effects_variance,
    error_variance,
    relative_variances,
)

# Rounding may put the sample's own extremes this far outside the unit interval.
EDGE_SLACK = 1e-9
# New rows, as they were passed by position and by keyword.
Args = tuple[Any, ...]
Named = dict[str, Any]


@dataclass(frozen=True)
class Targets:
    """The new rows that can be predicted, on the engines' scale.

    Attributes
    ----------
    usable : ndarray of bool
        One for each input row.
    at, regressors : ndarray
        One column for each usable row.
    shift : ndarray
        Their offsets and fixed effects, in the response's units.
    """

    labels: pd.Index
    usable: Bools
    at: Floats
    regressors: Floats
    shift: Floats

    @classmethod
    def from_rows(
        cls, state: Fitted, new: NewRows, shift: Floats, bridge: bool
    ) -> Targets:
        """Hold indices at their edges, and set aside rows that have no prediction."""
        regressors = state.problem.rows.scaling.standardise(np.vstack([new.x, new.z]))
        at = new.u if len(new.u) else np.zeros((1, regressors.shape[1]))
        usable = ~np.isnan(regressors.sum(axis=0) + at.sum(axis=0) + shift)
        outside = (np.abs(at - 0.5) > 0.5 + EDGE_SLACK) & usable
        if outside.any():
            indices = zip(state.design.indices, outside, strict=True)
            ranges = [each.format_range(0, 1) for each, out in indices if out.any()]
            warn(
                f"{outside.any(axis=0).sum()} of {len(usable)} rows lie outside the "
                f"fitted range, {' and '.join(ranges)}. Their coefficients are held at "
                "the nearest edge.",
                ExtrapolationWarning,
            )
        at = at.clip(0, 1)
        unknown = state.support.unknown(at, regressors[: len(new.x)], bridge=bridge)
        unknown &= usable
        if unknown.any():
            warn(
                f"{unknown.sum()} of {len(usable)} rows need a curve where the data do "
                "not identify it. Their predictions are NaN.",
                SparseDataWarning,
            )
        usable &= ~unknown
        return cls(
            new.row_labels, usable, at[:, usable], regressors[:, usable], shift[usable]
        )

    def series(self, values: Floats) -> pd.Series:
        """Label the usable rows' values, with NaN for the other rows."""
        full = np.full(len(self.usable), np.nan)
        full[self.usable] = values
        return pd.Series(full, index=self.labels)


class Prediction:
    """Predicted means or quantiles with their errors, as statsmodels gives them.

    Attributes
    ----------
    predicted_mean, se_mean : pandas.Series
    """

    def __init__(
        self,
        targets: Targets,
        effects: Intervals,
        noise: Callable[[], Floats] | None,
        link: Any,
        noise_dof: float = 0.0,
    ):
        self._targets, self._effects = targets, effects
        self._noise, self._link, self._noise_dof = noise, link, noise_dof
        mean, se = effects.estimate, effects.se
        if link is not None:
            mean, se = link.inverse(mean), se * np.abs(link.inverse_deriv(mean))
        self.predicted_mean, self.se_mean = targets.series(mean), targets.series(se)

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Floats:
        """Return intervals for the mean or for a new observation.

        Parameters
        ----------
        obs : bool
            Whether the interval is for a new observation.
        alpha : float
            One less the confidence level.
        """
        check_alpha(alpha)
        if obs and self._noise is None:
            raise OptionError(
                "obs=True needs a least-squares model. For the range of a new "
                "observation, fit a low and a high quantile."
            )
        error = np.sqrt(self._noise()) if obs and self._noise else 0.0
        limits = np.array(
            self._effects.shifted(0.0, error, self._noise_dof).limits(alpha)
        )
        if self._link is not None:
            with np.errstate(over="ignore"):  # such a limit is rightly infinite
                limits = np.sort(self._link.inverse(limits), axis=0)
        return np.column_stack([self._targets.series(each) for each in limits])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the means, their errors and their intervals.

        Least squares adds an interval for a new observation, which takes its error to
        be normal, with the variance that its weight and the working model give it.

        Parameters
        ----------
        alpha : float
            One less the confidence level.
        """
        names = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
        parts = [self.predicted_mean, self.se_mean, self.conf_int(False, alpha)]
        if self._noise is not None:
            names += ["obs_ci_lower", "obs_ci_upper"]
            parts.append(self.conf_int(True, alpha))
        values = np.column_stack(parts)
        return pd.DataFrame(values, index=self._targets.labels, columns=names)


def predict(
    state: Fitted,
    link: Any,
    new_data: Args,
    named: Named,
    offset: Any,
    effects: bool,
    *,
    bridge: bool = False,
) -> pd.Series:
    """Predict for new rows or the sample's own; `bridge` interpolates across gaps."""
    if not new_data and not named and offset is None and effects:
        return by_row(
            state, lambda: state.predictor if link is None else state.fitted_values
        )
    targets, _ = _targets(state, new_data, named, offset, effects, bridge)
    scaling = state.fit.rows.scaling
    values = measure.predict(state.fit, targets.at, targets.regressors)
    values = values * scaling.scale[-1] + scaling.centre[-1] + targets.shift
    return targets.series(values if link is None else link.inverse(values))


def with_errors(
    state: Fitted,
    link: Any,
    new_data: Args,
    named: Named,
    offset: Any,
    effects: bool,
    weights: Any = None,
) -> Prediction:
    """Predict as `predict` does, with standard errors."""
    linear, is_new = state.problem.outcome.is_linear, new_data or named
    if weights is not None and not (linear and is_new and state.design.is_weighted):
        raise OptionError(
            "weights applies only to new rows of a least-squares model with weights."
        )
    targets, shares = _targets(state, new_data, named, offset, effects)
    found = measure.prediction(state.sandwich, targets.at, targets.regressors)
    spread = np.sqrt(error_variance(state) * shares[targets.usable])
    found = found.shifted(targets.shift, spread, state.sandwich.dof)
    if not linear:
        return Prediction(targets, found, None, link)
    given: Floats = np.ones(len(shares))
    if state.design.is_weighted and is_new:
        given = state.problem.source.encode_weights(weights, *new_data, **named)
    elif state.design.is_weighted:
        given = np.asarray(state.design.weights)
    noise = partial(_noise, state, targets, given[targets.usable], effects)
    return Prediction(targets, found, noise, link, state.sandwich.dof)


def _noise(state: Fitted, targets: Targets, weights: Floats, effects: bool) -> Floats:
    relative = relative_variances(state, targets.at, targets.regressors, weights)
    return error_variance(state) * relative + (
        0 if effects else effects_variance(state)
    )


def link_to_undo(state: Fitted, which: str) -> Any:
    """Return the link to undo, if there is one."""
    which = check_choice("which", which, ("mean", "linear"))
    return None if state.family is None or which == "linear" else state.family.link


def _targets(
    state: Fitted,
    new_data: Args,
    named: Named,
    offset: Any,
    effects: bool,
    bridge: bool = False,
) -> tuple[Targets, Floats]:
    """Code the rows; also give their effects' variance, relative to one error's."""
    design, source, is_new = state.design, state.problem.source, new_data or named
    if offset is not None and (design.offset is None or not is_new):
        raise OptionError("offset applies only to new rows of a model with an offset.")
    if not effects and not design.absorbed:
        raise OptionError("effects=False applies only to a model with absorb.")
    if is_new:
        rows = source.encode(*new_data, **named)
    else:
        rows = NewRows(design.x, design.z, design.u, design.row_labels)
    shift, shares = np.zeros((2, len(rows.row_labels)))
    if design.offset is not None:
        shift += (
            source.encode_offset(offset, *new_data, **named)
            if is_new
            else design.offset
        )
    if design.absorbed and effects:
        codes, complete = [f.codes for f in design.absorbed], np.isfinite(shares)
        if is_new:
            codes, complete = source.encode_absorbed(*new_data, **named)
        shift[~complete] = np.nan
        weights = state.fit.rows.unsort(state.fit.rows.roots**2)
        for own, values, factor in zip(
            codes, state.effects, design.absorbed, strict=False
        ):
            shift[complete] += values[own]
            sizes = np.bincount(factor.codes, weights)
            shares[complete] += 1 / sizes[own] - 1 / sizes.sum()
        if is_new and len(codes) > 1:
            shift[np.flatnonzero(complete)[_unlinked(state, codes)]] = np.nan
    return Targets.from_rows(state, rows, shift, bridge), shares


def _unlinked(state: Fitted, codes: list[Ints]) -> Bools:
    """Mark, with a warning, the rows whose effects have no identified sum."""
    layers = state.problem.layers
    assert layers is not None
    assert layers.absorber is not None
    ordered = [codes[layers.factors.index(each)] for each in layers.absorber.factors]
    if (unlinked := ~layers.absorber.are_linked(ordered)).any():
        names = " and ".join(each.name for each in layers.factors)
        warn(
            f"{unlinked.sum()} of {len(unlinked)} rows combine levels of {names} that "
            "no fitted rows link, so the sum of their effects is not identified. Their "
            "predictions are NaN.",
            SparseDataWarning,
        )
    return unlinked
