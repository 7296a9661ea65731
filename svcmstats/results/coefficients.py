"""The results' coefficients, constant and varying."""

from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Terms
from svcmstats.fitting.state import Fitted
from svcmstats.tidy import constants, curves, jumps, marginal, moderation, tests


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
        """Return confidence limits for the constants, in columns 0 and 1.

        Parameters
        ----------
        alpha : float
            One less the confidence level.
        """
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
        """Test restrictions on the constants jointly.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            As in `t_test`.
        use_f : bool
            Refer the statistic to the F distribution, and not to the chi-square.
        scalar : bool
            Give the statistic as a number, and not as a 1-by-1 array.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        return constants.wald_test(self._state, r_matrix, use_f, scalar)

    def f_test(self, r_matrix: Any) -> Any:
        """Test restrictions on the constants jointly, by an F statistic.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            As in `t_test`.
        """
        return self.wald_test(r_matrix)

    def curves(
        self,
        terms: Terms = None,
        at: Any = None,
        alpha: float = 0.05,
        band: str | None = "pointwise",
        deriv: int = 0,
    ) -> pd.DataFrame:
        """Return the varying coefficients with confidence bands.

        Parameters
        ----------
        terms : str or sequence of str, optional
            Curves, by label, regressor or term. The default is all of them. An
            expression in constants and in curves on one index works too, such as
            ``"male - female"`` or ``"inflation / (1 - rho)"``. It may use numbers,
            ``+ - * / **``, ``exp``, ``log`` and ``sqrt``; ``Q("my x")`` quotes a name.
        at : array_like or mapping, optional
            Index values, or a mapping from each index's name to its values. The
            default is 100 points over the range, less any far outliers. A surface
            takes values of both its indices, in pairs, or of one for slices along the
            other; its default is a lattice over the area that has rows.
        alpha : float
            One less the confidence level.
        band : {"pointwise", "simultaneous", None}
            A simultaneous band covers the whole curve at once. None gives the
            estimates alone.
        deriv : {0, 1}
            1 gives the slope, for each unit of the index (each day, for dates).

        Returns
        -------
        pandas.DataFrame
            Columns ``term, at, estimate, se, lower, upper``. The limits allow for
            smoothing bias, so they need not be symmetric about the estimate. A ratio
            has Fieller's limits, which are infinite where its denominator may be zero.
            A surface has a column for each index in place of ``at``.

        Examples
        --------
        >>> import svcmstats as svcm
        >>> data = svcm.datasets.simulate("B.1", 400)
        >>> res = svcm.from_formula("y ~ vc(1 + x2, u) + x4 + x5 + x6", data).fit()
        >>> res.curves("x2", at=[0.25, 0.5]).shape
        (2, 6)
        >>> res.curves("x2 - x4", at=[0.5]).term[0]
        'x2 - x4'
        """
        return curves.curves(self._state, terms, at, alpha, band, deriv)

    def cov_curves(self, terms: Terms = None, at: Any = None) -> pd.DataFrame:
        """Return the joint covariance of curves at points.

        Parameters
        ----------
        terms, at
            As in `curves`.

        Returns
        -------
        pandas.DataFrame
            Its rows and columns are the rows of `curves`, labelled by ``term`` and
            ``at``, and its diagonal is their squared ``se``.

        Examples
        --------
        >>> import svcmstats as svcm
        >>> data = svcm.datasets.simulate("B.1", 400)
        >>> res = svcm.from_formula("y ~ vc(1 + x2, u) + x4 + x5 + x6", data).fit()
        >>> res.cov_curves(at=[0.25, 0.5]).shape
        (4, 4)
        """
        return curves.cov_curves(self._state, terms, at)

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
        over: tuple[Any, Any] | None = None,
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
            Curves or expressions, as in `curves`.
        over : (low, high), optional
            Test only this range of the index, both ends included; None leaves an end
            open. ``null="zero", over=(None, -1)`` tests an event study's pre-trends.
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
            self._state, null, method, terms, joint, replicates, rng, over
        )

    def check_moderation(self) -> pd.DataFrame:
        """Test again that each curve is constant, allowing for two rival explanations.

        A regressor that acts nonlinearly seems moderated by any index that it is
        correlated with. So does one that is correlated with a control whose own
        coefficient varies.

        Returns
        -------
        pandas.DataFrame
            By curve label, p-values for constancy: ``pvalue_model``;
            ``pvalue_curvature``, once the regressors with curves may act nonlinearly;
            ``pvalue_controls``, once the other terms may vary too; and ``pvalue``, with
            both. ``attrs["formula"]`` is that last model. ``attrs["held"]`` lists the
            terms that it left as they were: endogenous ones, whose curvature is NaN,
            and controls with more columns than the sample has room for.

        References
        ----------
        Simonsohn (2024), Advances in Methods and Practices in Psychological Science 7.
        Blackwell and Olson (2022), Political Analysis 30, 495-514.

        Examples
        --------
        >>> import svcmstats as svcm
        >>> boston = svcm.datasets.boston.load()
        >>> res = svcm.from_formula("MEDV ~ vc(1 + RM, LSTAT) + PTRATIO", boston).fit()
        >>> res.check_moderation().attrs["formula"]
        'MEDV ~ vc(1 + RM + PTRATIO, LSTAT) + vc(RM, RM)'
        """
        return moderation.check_moderation(self._state)

    def average_effects(self, terms: Terms = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return the mean of each curve over the sample's index values.

        It leaves out the same rows as `describe_curves`.

        Parameters
        ----------
        terms : str or sequence of str, optional
            Curves or expressions, as in `curves`, or expressions in constants alone.
        alpha : float
            One less the confidence level.

        Returns
        -------
        pandas.DataFrame
            Columns ``estimate, se, pvalue, lower, upper``, by curve label. The last
            three allow for smoothing bias.
        """
        return curves.average_effects(self._state, terms, alpha)

    def contrast(self, term: str, a: Any, b: Any, alpha: float = 0.05) -> pd.Series:
        """Return how much a curve or an expression changes from index value `a` to `b`.

        Parameters
        ----------
        term : str
            A curve or an expression, as in `curves`.
        a, b : scalar or pair
            Values of its index; for a surface, a pair of values each.
        alpha : float
            One less the confidence level.

        Returns
        -------
        pandas.Series
            With ``estimate, se, pvalue, lower, upper``.
        """
        return curves.contrast(self._state, term, a, b, alpha)

    def jumps(self, terms: Terms = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return each curve's value at its breaks, less its limit from the left.

        Parameters
        ----------
        terms : str or sequence of str, optional
            Curves or expressions, as in `curves`.
        alpha : float
            One less the confidence level.

        Returns
        -------
        pandas.DataFrame
            Columns ``term, at, estimate, se, pvalue, lower, upper``. The last three
            allow for smoothing bias.

        Examples
        --------
        >>> import svcmstats as svcm
        >>> data = svcm.datasets.simulate("A", 200)
        >>> res = svcm.from_formula("y ~ vc(x1, u, breaks=[0.5]) + x2 + x3", data).fit()
        >>> res.jumps()["at"].tolist()
        [0.5]
        """
        return jumps.jumps(self._state, terms, alpha)

    def marginal_effects(
        self,
        variable: Terms = None,
        at: Any = None,
        where: Any = None,
        *,
        alpha: float = 0.05,
        band: str = "pointwise",
        dummy: bool = True,
    ) -> pd.DataFrame:
        """Return a variable's average effect on the response, as Stata's margins does.

        The variable moves in every column that uses it: squares, logs, interactions
        and the index too. A continuous one gets the slope of the mean (or quantile). A
        binary or categorical one gets the change from its base level to each other.
        Errors come from the delta method, and take the rows' regressors as given.

        Parameters
        ----------
        variable : str or sequence of str, optional
            Columns of the data. An expression of the formula, such as ``"np.log(x)"``,
            is moved as it stands. The default is the variables whose coefficients vary.
        at : array_like, mapping or "observed", optional
            Values to which every row's index is set in turn, as in `curves`. The index
            is that of the variable's curve, or else the first; ``{"age": None}`` names
            another. ``"observed"`` leaves each row its own, and gives one number.
        where : str, Series or array_like of bool, optional
            The rows to average over, such as ``"treated == 1"``, in the language of
            `pandas.DataFrame.query`.
        alpha, band
            As in `curves`.
        dummy : bool
            False gives the slope even for a number with only two values.

        Returns
        -------
        pandas.DataFrame
            Columns ``term, at, estimate, se, lower, upper``; ``"observed"`` adds
            ``pvalue``.

        Examples
        --------
        >>> import svcmstats as svcm
        >>> card = svcm.datasets.card.load()
        >>> formula = "I(educ > 12) ~ vc(1 + nearc4, exper) + black + south"
        >>> res = svcm.from_formula(formula, card, family="logit").fit()
        >>> res.marginal_effects(["nearc4", "black"], at=[5, 10]).shape
        (4, 6)
        >>> res.marginal_effects("nearc4", "observed", "nearc4 == 1").shape
        (1, 7)
        """
        return marginal.marginal_effects(
            self._state, variable, at, where, alpha, band, dummy
        )
