"""The results' coefficients, constant and varying."""

from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Terms
from svcmstats.fitting.state import Fitted
from svcmstats.tidy import constants, curves, marginal, tests


class Coefficients:
    """The constants under statsmodels' names, and the curves, with their tests."""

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
        """Their two-sided p-values, on `df_params` degrees of freedom."""
        return constants.column(self._state, "pvalue")

    @property
    def df_params(self) -> pd.Series:
        """Each one's degrees of freedom: Satterthwaite's, under dependent errors."""
        return pd.Series(self._state.constants.dof, self.params.index, copy=True)

    @property
    def df_resid_inference(self) -> float:
        """The nominal degrees of freedom of tests, such as the clusters less one."""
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
        return constants.t_test(self._state, r_matrix)

    def wald_test(self, r_matrix: Any, use_f: bool = True, scalar: bool = True) -> Any:
        """Test restrictions on the constants jointly; see `t_test`."""
        return constants.wald_test(self._state, r_matrix, use_f, scalar)

    def f_test(self, r_matrix: Any) -> Any:
        """Test restrictions on the constants jointly, by an F statistic."""
        return self.wald_test(r_matrix)

    def curves(
        self,
        terms: Terms = None,
        at: Any = None,
        alpha: float = 0.05,
        band: str = "pointwise",
        deriv: int = 0,
    ) -> pd.DataFrame:
        """Return the varying coefficients with confidence bands.

        Parameters
        ----------
        terms : str or sequence of str, optional
            Curves, by label, regressor or term. The default is all of them.
        at : array_like or mapping, optional
            Index values, or a mapping from each index's name to its values. The
            default is 100 points over the range, less any far outliers.
        alpha : float
            One less the confidence level.
        band : {"pointwise", "simultaneous"}
            A simultaneous band covers the whole curve at once.
        deriv : {0, 1}
            1 gives the slope, for each unit of the index (each day, for dates).

        Returns
        -------
        pandas.DataFrame
            Columns ``term, at, estimate, se, lower, upper``. The limits allow for
            smoothing bias, so they need not be symmetric about the estimate.

        Examples
        --------
        >>> import svcmstats as svcm
        >>> data = svcm.datasets.simulate("B.1", 400)
        >>> res = svcm.from_formula("y ~ vc(1 + x2, u) + x4 + x5 + x6", data).fit()
        >>> res.curves("x2", at=[0.25, 0.5]).shape
        (2, 6)
        """
        return curves.curves(self._state, terms, at, alpha, band, deriv)

    def describe_curves(self) -> pd.DataFrame:
        """Return each curve's ``mean, min, max`` over the rows, and its ``edf``.

        Rows where the index is sparse, or the curve unidentified, are left out.
        """
        return curves.describe(self._state)

    def test_curves(
        self,
        null: str = "constant",
        method: str = "wald",
        *,
        terms: Terms = None,
        joint: bool = False,
        replicates: int | None = None,
        rng: int | np.random.Generator | None = None,
    ) -> pd.DataFrame:
        """Test whether each curve is zero, constant or linear.

        The tests follow ``cov_type``. They refit the curves on a few fixed knots, so
        they do not depend on the smoothing or on how it was chosen.

        Parameters
        ----------
        null : {"constant", "zero", "linear"}
        method : {"wald", "bootstrap"}
            ``"bootstrap"`` is the generalized likelihood ratio test, with a wild
            bootstrap by row, cluster or time block.
        terms : str or sequence of str, optional
        joint : bool
            Test all of `terms` at once, in one row labelled ``"joint"``.
        replicates : int, optional
            For the bootstrap; the default is 999.
        rng : int or numpy.random.Generator, optional
            For the bootstrap; the default is a fixed seed.

        Returns
        -------
        pandas.DataFrame
            Columns ``statistic, df, pvalue``, by curve label.

        References
        ----------
        Fan, Zhang and Zhang (2001), Annals of Statistics 29, 153-193.
        """
        return tests.curve_tests(
            self._state, null, method, terms, joint, replicates, rng
        )

    def average_effects(self, terms: Terms = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return the mean of each curve over the sample's index values.

        It leaves out the same rows as `describe_curves`.

        Returns
        -------
        pandas.DataFrame
            Columns ``estimate, se, pvalue, lower, upper``, by curve label. The last
            three allow for smoothing bias.
        """
        return curves.average_effects(self._state, terms, alpha)

    def contrast(self, term: str, a: Any, b: Any, alpha: float = 0.05) -> pd.Series:
        """Return how much a curve changes from index value `a` to `b`.

        Returns
        -------
        pandas.Series
            With ``estimate, se, pvalue, lower, upper``.
        """
        return curves.contrast(self._state, term, a, b, alpha)

    def marginal_effects(
        self,
        terms: Terms = None,
        at: Any = None,
        alpha: float = 0.05,
        band: str = "pointwise",
        dummy: bool = False,
    ) -> pd.DataFrame:
        """Return each regressor's average effect on the mean response, along the index.

        At each point every row's index is set to that value, and the slope of the mean
        in the regressor is averaged over the rows. Other columns, even those made from
        the same variable, stay as they are. Errors come from the delta method.

        Parameters
        ----------
        terms : str or sequence of str, optional
            Curves or constants. The default is every curve but the intercept. A
            constant's effect is traced along the first index.
        at, alpha, band
            As in `curves`.
        dummy : bool
            For a regressor that is 0 or 1, give the change from 0 to 1, not the slope.

        Returns
        -------
        pandas.DataFrame
            Columns ``term, at, estimate, se, lower, upper``.

        Examples
        --------
        >>> import svcmstats as svcm
        >>> card = svcm.datasets.card.load()
        >>> formula = "I(educ > 12) ~ vc(1 + nearc4, exper) + black + south"
        >>> res = svcm.from_formula(formula, card, family="logit").fit()
        >>> res.marginal_effects(["nearc4", "black"], at=[5, 10]).shape
        (4, 6)
        """
        return marginal.marginal_effects(self._state, terms, at, alpha, band, dummy)
