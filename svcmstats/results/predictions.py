"""The results' predictions and fixed effects."""

from functools import partial
from typing import Any

import pandas as pd

from svcmstats.fitting.state import Fitted
from svcmstats.partitioned.passes import is_dask
from svcmstats.tidy.measures import fixed_effects
from svcmstats.tidy.prediction import Prediction, link_to_undo, predict, with_errors


class Predictions:
    """Predictions for new rows, and the fixed effects that they use."""

    _state: Fitted

    def predict(
        self,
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
            ``exog_varying, index, exog`` and any ``absorb``. With none, the fitted
            values.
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
            NaN for a row with a missing value, and with a warning for one that the data
            do not identify. Outside the index's range, coefficients are held at the
            nearest edge.
        """
        link = link_to_undo(self._state, which)
        if new_data and is_dask(new_data[0]):
            # Workers get the results, which pickle without the data's unused columns.
            given = {"offset": offset, "effects": effects, "which": which}
            each = partial(Predictions.predict, self, **given)
            return new_data[0].map_partitions(each, meta=(None, float))
        return predict(self._state, link, new_data, named, offset, effects)

    def get_prediction(
        self,
        *new_data: Any,
        offset: Any = None,
        effects: bool = True,
        which: str = "mean",
        weights: Any = None,
        **named: Any,
    ) -> Prediction:
        """Predict with standard errors and intervals.

        A fixed effect adds the variance of a mean of its level's rows, taken as
        independent.

        Parameters
        ----------
        *new_data, offset, effects, which, **named
            As in `predict`.
        weights : float, str, Series or array_like, optional
            The new rows' weights, for the interval of a new observation. The default is
            the model's own column of weights. Where the rows lack it, the interval is
            for a weight drawn from the fitted rows'.
        """
        link = link_to_undo(self._state, which)
        return with_errors(self._state, link, new_data, named, offset, effects, weights)

    def fixed_effects(self, factor: str | None = None) -> pd.Series:
        """Return the effects of one absorbed factor, by level.

        Each factor's effects average zero over the rows, which leaves the overall level
        to the intercept, constant or varying. In a model without one, the first factor
        keeps that level.

        Parameters
        ----------
        factor : str, optional
            The default is the first that ``absorb`` names.

        Examples
        --------
        >>> import svcmstats as svcm
        >>> firms = svcm.datasets.grunfeld.load()
        >>> model = svcm.from_formula("invest ~ vc(value, year)", firms, absorb="firm")
        >>> model.fit().fixed_effects().idxmin()
        'General Electric'
        """
        return fixed_effects(self._state, factor)
