"""A fitted model."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from svcmstats._types import Floats
from svcmstats.fitting.problem import Problem
from svcmstats.fitting.state import Fitted
from svcmstats.results.coefficients import Coefficients
from svcmstats.results.figures import Figures
from svcmstats.results.plugin import TableColumn
from svcmstats.results.predictions import Predictions
from svcmstats.selection.diagnostics import bic_table
from svcmstats.storage import fits
from svcmstats.storage.pickling import lean
from svcmstats.tidy.measures import Measures
from svcmstats.tidy.tests import first_stage

if TYPE_CHECKING:
    from svcmstats.model import SVCM


class SVCMResults(Measures, Coefficients, Predictions, Figures):
    """The results of `SVCM.fit`, with statsmodels' names wherever it has one.

    ``params`` and the attributes that go with it describe the constant coefficients;
    `curves` and `test_curves` describe the varying ones.

    Attributes
    ----------
    model : SVCM
    """

    use_t = True

    def __init__(self, model: SVCM, plain: Problem, state: Fitted) -> None:
        super().__init__(state)
        # The model's own problem, to which the fit may have given other errors.
        self.model, self._plain = model, plain

    def __repr__(self) -> str:
        formula = self._state.problem.source.formula or self._design.response
        return f"<SVCMResults {formula!r}, {self.method}, {self.nobs} rows>"

    def __getstate__(self) -> dict[str, Any]:
        from svcmstats.model import from_problem

        state, plain = lean(self._state, self._plain)
        model = from_problem(plain, type(self.model))
        return vars(self) | {"model": model, "_plain": plain, "_state": state}

    @property
    def method(self) -> str:
        """``"local_linear"`` or ``"spline"``; ``"linear"`` if no coefficient varies."""
        return self._state.method

    @property
    def cov_type(self) -> str:
        """The covariance type in force."""
        return self._state.sandwich.errors.kind

    @property
    def maxlags(self) -> int | None:
        """The lags of HAC errors; None for other types."""
        return self._state.sandwich.errors.maxlags

    @property
    def bw(self) -> Any:
        """The bandwidth, in the index's units; None for splines."""
        return self._state.bw

    @property
    def lam(self) -> pd.Series | None:
        """The lambda of each curve, segment or direction; None for local linear."""
        lam, labels = self._state.lam, [name for _, name in self._design.penalties]
        return None if lam is None else pd.Series(lam, labels, dtype=float, copy=True)

    @property
    def working_model(self) -> pd.Series:
        """The estimates of the working model of the errors."""
        return pd.Series(self._state.working_estimates, dtype=float)

    @property
    def hausman(self) -> pd.Series | None:
        """With ``gls=True``, each term's p-value for agreeing with least squares."""
        if (pvalues := self._state.hausman) is None:
            return None
        return pd.Series(pvalues, self._state.design.labels, name="pvalue", copy=True)

    @property
    def knots(self) -> dict[str, Any] | None:
        """Each curve's knots, as ``fit(knots=)`` takes them; None for local linear."""
        return self._state.knots

    @property
    def edf(self) -> pd.Series:
        """Each curve's effective degrees of freedom; a line has 2."""
        return self._by_curve(self._fit.edf)

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know about this fit, as the summary's last lines give it."""
        return self._state.notes

    def bic_table(self) -> pd.DataFrame:
        """Return Noh and Van Keilegom's BIC for the partitions of the ``vc`` terms.

        It comes from this fit's curves and bandwidth, with no refit. A spline's curves
        are each charged as a Gaussian kernel of equal degrees of freedom.

        Returns
        -------
        DataFrame
            A row for each model, best first, with the terms that are ``varying`` and
            ``constant``, the BIC as ``criterion``, and its ``difference`` from the
            best. Past 12 terms only the leading models are listed, and past 20 they are
            found stepwise.

        References
        ----------
        Noh, H. and Van Keilegom, I. (2012). Efficient model selection in semivarying
        coefficient models. ISBA Discussion Paper 2012/25, equations (2.3) to (2.5).

        Examples
        --------
        >>> import svcmstats as svcm
        >>> data = svcm.datasets.simulate("A", 200, c=2)
        >>> res = svcm.from_formula("y ~ 0 + vc(x1 + x2 + x3, u)", data).fit()
        >>> res.bic_table().varying[0]
        'x1'
        """
        return bic_table(self._state)

    def first_stage(self, cuts: Any = None) -> pd.DataFrame:
        """Return the strength of the instruments for each endogenous term, by range.

        The statistic is the first-stage F of the excluded instruments, under the fit's
        ``cov_type``. Below 10, estimates and standard errors in that range are
        unreliable, though limits and p-values still hold. A constant term has one
        range, the whole sample.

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

    def for_maketables(self) -> TableColumn:
        """Return the fit as a column for ``maketables.ETable``, beside any other fits.

        A curve's average over the sample stands in the row of its regressor. In
        ``coef_fmt``, ``p_constant`` is the p-value of the test that it is constant.

        Examples
        --------
        >>> import svcmstats as svcm
        >>> card = svcm.datasets.card.load()
        >>> res = svcm.from_formula("lwage ~ vc(1 + educ, exper) + black", card).fit()
        >>> list(res.for_maketables().__maketables_coef_table__.index)
        ['Intercept', 'educ', 'black']
        """
        return TableColumn(self._state)

    def save(self, path: str | PathLike[str]) -> None:
        """Save the fit, for `svcmstats.load` in this or any later release.

        The file holds the row labels and the columns that the model uses, and no
        pickle.

        Parameters
        ----------
        path : str or path-like
            A file that exists is replaced, once the new one is complete.

        Raises
        ------
        StorageError
            If the formula calls a function of your own. Add its result to the data.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import svcmstats as svcm
        >>> data = svcm.datasets.simulate("A", 200)
        >>> res = svcm.from_formula("y ~ 0 + vc(x1, u) + x2 + x3", data).fit()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     res.save(pathlib.Path(folder, "fit.svcm"))
        ...     again = svcm.load(pathlib.Path(folder, "fit.svcm"))
        >>> again.params.round(1).to_dict()
        {'x2': 1.0, 'x3': 0.5}
        """
        fits.save(self._state, self._plain, path)

    def _by_curve(self, values: Floats) -> pd.Series:
        return pd.Series(values, index=self._state.labels(), dtype=float, copy=True)


def unwrap(fit: Any) -> Any:
    """Return the state of this package's results, and any other fit as it is."""
    return fit._state if isinstance(fit, SVCMResults) else fit


def load(path: str | PathLike[str]) -> SVCMResults:
    """Load a fit that `SVCMResults.save` wrote.

    The model is refitted at the stored smoothing. No code in the file is run, apart
    from a formula of listed functions.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    SVCMResults

    Raises
    ------
    StorageError
        If the file is damaged, is of another kind, or has a newer format.

    Examples
    --------
    >>> import svcmstats as svcm
    >>> res = svcm.load("fit.svcm")  # doctest: +SKIP
    """
    from svcmstats.model import from_problem

    state, plain = fits.load(path)
    return SVCMResults(from_problem(plain), plain, state)
