"""Predictions for new rows, with their intervals."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from svcmstats._types import Bools, Floats
from svcmstats.design import NewRows
from svcmstats.exceptions import (
    ExtrapolationWarning,
    OptionError,
    SparseDataWarning,
    check_choice,
    warn,
)
from svcmstats.fitting.options import check_alpha
from svcmstats.fitting.problem import Problem
from svcmstats.inference import effects as measure
from svcmstats.inference.effects import Effects
from svcmstats.partitioned.passes import is_dask

if TYPE_CHECKING:
    from svcmstats.results.results import SVCMResults

# Rounding may put the sample's own extremes this far outside the unit interval.
EDGE_SLACK = 1e-9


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
    def from_rows(cls, problem: Problem, new: NewRows, shift: Floats) -> Targets:
        """Hold indices at their edges, and set aside rows that have no prediction."""
        regressors = problem.rows.scaling.standardise(np.vstack([new.x, new.z]))
        at = new.u if len(new.u) else np.zeros((1, regressors.shape[1]))
        usable = ~np.isnan(regressors.sum(axis=0) + at.sum(axis=0) + shift)
        outside = (np.abs(at - 0.5) > 0.5 + EDGE_SLACK) & usable
        if outside.any():
            indices = zip(problem.design.indices, outside, strict=True)
            ranges = [each.format_range(0, 1) for each, out in indices if out.any()]
            warn(
                f"{outside.any(axis=0).sum()} of {len(usable)} rows lie outside the "
                f"fitted range, {' and '.join(ranges)}. Their coefficients are held at "
                "the nearest edge.",
                ExtrapolationWarning,
            )
        at = at.clip(0, 1)
        unknown = problem.support.unknown(at, regressors[: len(new.x)]) & usable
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
        self, targets: Targets, effects: Effects, noise: float | None, link: Any
    ):
        self._targets, self._effects = targets, effects
        self._noise, self._link = noise, link
        mean, se = effects.estimate, effects.se
        if link is not None:
            mean, se = link.inverse(mean), se * np.abs(link.inverse_deriv(mean))
        self.predicted_mean, self.se_mean = targets.series(mean), targets.series(se)

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Floats:
        """Return intervals for the mean or, with `obs`, for a new observation."""
        check_alpha(alpha)
        if obs and self._noise is None:
            raise OptionError(
                "obs=True needs a least-squares model. For the range of a new "
                "observation, fit a low and a high quantile."
            )
        limits = np.array(self._effects.interval(alpha, obs * (self._noise or 0.0)))
        if self._link is not None:
            with np.errstate(over="ignore"):  # such a limit is rightly infinite
                limits = np.sort(self._link.inverse(limits), axis=0)
        return np.column_stack([self._targets.series(each) for each in limits])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the means, their errors and their intervals.

        Least squares adds an interval for a new observation, which takes its error to
        be normal, with the sample's variance.
        """
        names = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
        parts = [self.predicted_mean, self.se_mean, self.conf_int(False, alpha)]
        if self._noise is not None:
            names += ["obs_ci_lower", "obs_ci_upper"]
            parts.append(self.conf_int(True, alpha))
        values = np.column_stack(parts)
        return pd.DataFrame(values, index=self._targets.labels, columns=names)


def predict(
    self: SVCMResults,
    *new_data: Any,
    offset: Any = None,
    effects: bool = True,
    which: str = "mean",
    **named: Any,
) -> pd.Series:
    """Predict the response's mean or quantile, with one value for each row given.

    Parameters
    ----------
    *new_data, **named
        A frame with the formula's columns; for a model built from arrays,
        ``exog_varying, index, exog`` and any ``absorb``. With none, the fitted values.
    offset : float, str, Series or array_like, optional
        The new rows' offset. The default is to compute the model's own from them.
    effects : bool
        Whether to add each row's fixed effects, which needs levels that the fit has
        seen. False predicts at the average effect, which is zero.
    which : {"mean", "linear"}
        With a family, ``"linear"`` gives the linear predictor.

    Returns
    -------
    pandas.Series
        NaN for a row with a missing value. Outside the index's range, coefficients
        are held at the nearest edge.
    """
    link = _link(self, which)
    if not new_data and not named and offset is None and effects:
        return self._by_row(lambda: self._predictor if link is None else self._fitted)
    if new_data and is_dask(new_data[0]):
        each = partial(predict, self, offset=offset, effects=effects, which=which)
        return new_data[0].map_partitions(each, meta=(None, float))
    targets, _ = _targets(self, new_data, named, offset, effects)
    scaling = self._fit.rows.scaling
    values = measure.predict(self._fit, targets.at, targets.regressors)
    values = values * scaling.scale[-1] + scaling.centre[-1] + targets.shift
    return targets.series(values if link is None else link.inverse(values))


def get_prediction(
    self: SVCMResults,
    *new_data: Any,
    offset: Any = None,
    effects: bool = True,
    which: str = "mean",
    **named: Any,
) -> Prediction:
    """Predict with standard errors and intervals; the arguments are `predict`'s.

    A fixed effect adds the variance of a mean of its level's rows, taken as
    independent.
    """
    link = _link(self, which)
    targets, shares = _targets(self, new_data, named, offset, effects)
    found = measure.prediction(self._sandwich, targets.at, targets.regressors)
    noise = self._fit.scale * self._fit.rows.scaling.scale[-1] ** 2
    spread = np.sqrt(noise * shares[targets.usable])
    found = Effects(
        found.estimate + targets.shift,
        np.hypot(found.se, spread),
        found.centre + targets.shift,
        np.hypot(found.centre_se, spread),
        found.dof,
    )
    linear = self._problem.outcome.is_linear
    return Prediction(targets, found, noise if linear else None, link)


def _link(results: SVCMResults, which: str) -> Any:
    """Return the link to undo, if there is one."""
    which = check_choice("which", which, ("mean", "linear"))
    return None if results.family is None or which == "linear" else results.family.link


def _targets(
    results: SVCMResults,
    new_data: tuple[Any, ...],
    named: dict[str, Any],
    offset: Any,
    effects: bool,
) -> tuple[Targets, Floats]:
    """Code the rows; also give their effects' variance, relative to one error's."""
    design, source, is_new = results._design, results._problem.source, new_data or named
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
        weights = results._fit.rows.unsort(results._fit.rows.roots**2)
        for own, values, factor in zip(
            codes, results._effects, design.absorbed, strict=False
        ):
            shift[complete] += values[own]
            sizes = np.bincount(factor.codes, weights)
            shares[complete] += 1 / sizes[own] - 1 / sizes.sum()
    return Targets.from_rows(results._problem, rows, shift), shares
