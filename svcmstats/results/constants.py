"""The results' constant coefficients."""

from typing import Any

import pandas as pd

from svcmstats.fitting.state import Fitted
from svcmstats.tidy import constants


class Constants:
    """The estimates and tests of the constants, under statsmodels' names."""

    _state: Fitted

    @property
    def params(self) -> pd.Series:
        """The constant coefficients."""
        return constants.column(self._state, "estimate")

    @property
    def bse(self) -> pd.Series:
        """Their standard errors."""
        return constants.column(self._state, "se")

    @property
    def tvalues(self) -> pd.Series:
        """Their t statistics."""
        return constants.column(self._state, "statistic")

    @property
    def pvalues(self) -> pd.Series:
        """Their two-sided p-values, on `df_resid_inference` degrees of freedom."""
        return constants.column(self._state, "pvalue")

    @property
    def df_resid_inference(self) -> float:
        """The degrees of freedom of t statistics, such as the clusters less one."""
        return self._state.sandwich.dof

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return confidence limits for the constants, in columns 0 and 1."""
        return constants.conf_int(self._state, alpha)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of the constants."""
        names = list(self._state.design.constants)
        return pd.DataFrame(self._state.constants_cov, names, names, copy=True)

    def t_test(self, r_matrix: Any) -> Any:
        """Test restrictions on the constants one by one, as statsmodels does.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            Such as ``"x2 = x3, x4 = 1"``.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        return constants.test(self._state, "t_test", r_matrix)

    def wald_test(self, r_matrix: Any, use_f: bool = True, scalar: bool = True) -> Any:
        """Test restrictions on the constants jointly; see `t_test`."""
        return constants.test(
            self._state, "wald_test", r_matrix, use_f=use_f, scalar=scalar
        )

    def f_test(self, r_matrix: Any) -> Any:
        """Test restrictions on the constants jointly, by an F statistic."""
        return self.wald_test(r_matrix)
