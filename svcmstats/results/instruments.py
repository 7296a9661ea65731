"""The results of a model with instruments."""

from __future__ import annotations

from typing import Any

import pandas as pd

from svcmstats.fitting.state import Fitted
from svcmstats.tidy.first_stage import first_stage


class Instrumented:
    """The diagnostics of two-stage least squares."""

    _state: Fitted

    def first_stage(self, cuts: Any = None) -> pd.DataFrame:
        """Return the strength of the instruments for each endogenous term, by range.

        The statistic is the first-stage F of the excluded instruments, under the fit's
        ``cov_type``. Below 10, estimates in that range are unreliable. A constant term
        has one range, the whole sample.

        Parameters
        ----------
        cuts : int or array_like, optional
            A number of equally filled ranges of the index, or the values at which all
            but the first range start. The default is three, and more in large samples.

        Returns
        -------
        pandas.DataFrame
            Columns ``term, lower, upper, nobs, F, df, weak``.

        References
        ----------
        Sanderson and Windmeijer (2016), Journal of Econometrics 190, 212-221.

        Examples
        --------
        >>> import warnings
        >>> import svcmstats as svcm
        >>> model = svcm.from_formula(
        ...     "lwage ~ vc(1 + educ, exper) + black + smsa + south",
        ...     svcm.datasets.card.load(),
        ...     endogenous="educ",
        ...     instruments="nearc4",
        ... )
        >>> with warnings.catch_warnings(record=True):
        ...     warnings.simplefilter("always")
        ...     res = model.fit()
        >>> res.first_stage(cuts=[7, 11]).nobs.tolist()
        [939, 1165, 906]
        """
        return first_stage(self._state, cuts)
