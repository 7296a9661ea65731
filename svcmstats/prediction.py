"""Predictions for new rows, with their intervals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from svcmstats._types import Bools, Floats
from svcmstats.caveats import format_range
from svcmstats.design import NewRows
from svcmstats.exceptions import ExtrapolationWarning, SparseDataWarning, warn
from svcmstats.inference.effects import Effects
from svcmstats.options import check_alpha
from svcmstats.problem import Problem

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
    """

    labels: pd.Index
    usable: Bools
    at: Floats
    regressors: Floats

    @classmethod
    def from_rows(cls, problem: Problem, new: NewRows) -> Targets:
        """Hold indices at their edges, and set aside rows that have no prediction."""
        regressors = problem.rows.scaling.standardise(np.vstack([new.x, new.z]))
        at = new.u if len(new.u) else np.zeros((1, regressors.shape[1]))
        usable = ~np.isnan(regressors.sum(axis=0) + at.sum(axis=0))
        outside = (np.abs(at - 0.5) > 0.5 + EDGE_SLACK) & usable
        if outside.any():
            indices = zip(problem.design.indices, outside, strict=True)
            ranges = [format_range(each, 0, 1) for each, out in indices if out.any()]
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
        return cls(new.row_labels, usable, at[:, usable], regressors[:, usable])

    def series(self, values: Floats) -> pd.Series:
        """Label the usable rows' values, with NaN for the other rows."""
        full = np.full(len(self.usable), np.nan)
        full[self.usable] = values
        return pd.Series(full, index=self.labels)


class Prediction:
    """Predicted means with their standard errors, as statsmodels gives them.

    Attributes
    ----------
    predicted_mean, se_mean : pandas.Series
    """

    def __init__(self, targets: Targets, effects: Effects, noise: Floats | float):
        self._targets, self._effects, self._noise = targets, effects, noise
        self.predicted_mean = targets.series(effects.estimate)
        self.se_mean = targets.series(effects.se)

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Floats:
        """Return intervals for the mean or, with `obs`, for a new observation."""
        check_alpha(alpha)
        limits = self._effects.interval(alpha, self._noise if obs else 0.0)
        return np.column_stack([self._targets.series(each) for each in limits])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the means, their errors and both kinds of interval.

        The interval for a new observation takes its error to be normal, with the
        sample's variance.
        """
        names = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
        names += ["obs_ci_lower", "obs_ci_upper"]
        limits = [self.conf_int(obs, alpha) for obs in (False, True)]
        values = np.column_stack([self.predicted_mean, self.se_mean, *limits])
        return pd.DataFrame(values, index=self._targets.labels, columns=names)
