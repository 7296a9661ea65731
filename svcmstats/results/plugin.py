"""A fit in the plug-in format of the maketables package."""

from typing import Any

import numpy as np
import pandas as pd

from svcmstats.fitting.state import Fitted
from svcmstats.reporting.foot import clusters, first_stage_f
from svcmstats.tidy import constants
from svcmstats.tidy.curves import average_effects
from svcmstats.tidy.measures import Measures
from svcmstats.tidy.tests import curve_tests

# maketables prints a key that it does not know as it stands.
_INDICES = "Averaged over"
_MEASURES = {
    "N": "nobs",
    "r2": "rsquared",
    "adj_r2": "rsquared_adj",
    "r2_within": "rsquared_within",
    "pseudo_r2": "prsquared",
    "ll": "llf",
    **{name: name for name in ("aic", "bic", "df_model", "df_resid", "deviance")},
}


class TableColumn:
    """What ``maketables.ETable`` reads from a fit.

    This is no part of the results themselves, because maketables takes anything with
    ``params`` for a statsmodels fit, and would show the constants alone.
    """

    def __init__(self, state: Fitted) -> None:
        self._state = state

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        state = self._state
        averages, found = average_effects(state), constants.estimates(state)
        curves = averages.assign(p_constant=curve_tests(state).pvalue)
        curves.index = [curve.regressor for curve in state.design.curves]
        # A centred curve's average is zero by construction.
        curves = curves.loc[[not curve.centred for curve in state.design.curves]]
        found["lower"], found["upper"] = state.constants.limits(0.05)
        others = pd.DataFrame(found, list(state.design.constants))
        curves["statistic"] = curves.estimate / curves.se
        table = pd.concat([each for each in (curves, others) if len(each)])
        names = {"estimate": "b", "se": "se", "statistic": "t", "pvalue": "p"}
        names |= {"lower": "ci95l", "upper": "ci95u", "p_constant": "p_constant"}
        return table.reindex(columns=list(names)).rename(columns=names)

    @property
    def __maketables_depvar__(self) -> str:
        return self._state.design.response

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(each.name for each in self._state.design.absorbed) or None

    @property
    def __maketables_vcov_info__(self) -> dict[str, Any]:
        kind = self._state.sandwich.errors.kind
        return {"vcov_type": kind, "clustervar": list(clusters(self._state)) or None}

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        keys = ["N", "r2", "fstat_1st", _INDICES]
        return [key for key in keys if self.__maketables_stat__(key) is not None]

    def __maketables_stat__(self, key: str) -> Any:
        state = self._state
        if key == _INDICES:
            return ", ".join(index.name for index in state.design.indices) or None
        if key == "n_clusters":
            return min(clusters(state).values(), default=None)
        if key in ("fstat_1st", "f_statistic"):  # the latter is pyfixest's key
            value = first_stage_f(state)
        else:
            value = getattr(Measures(state), _MEASURES.get(key, ""), np.nan)
        return None if np.isnan(value) else value
