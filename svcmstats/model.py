"""The model, as users build it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from svcmstats.core.progress import working
from svcmstats.design import ArraySource, FormulaSource, caller_namespace
from svcmstats.exceptions import (
    ConvergenceWarning,
    ErrorModelWarning,
    SparseDataWarning,
    WeakInstrumentWarning,
    warn,
)
from svcmstats.fitting import caveats, dependence
from svcmstats.fitting.error_options import expand_cluster
from svcmstats.fitting.options import FitOptions
from svcmstats.fitting.problem import Problem
from svcmstats.fitting.state import estimate
from svcmstats.fitting.strength import weak_instruments
from svcmstats.partitioned.passes import is_dask
from svcmstats.partitioned.source import PartitionedSource, check_in_memory_only
from svcmstats.results.results import SVCMResults
from svcmstats.results.selection import Selection
from svcmstats.selection.choice import choose


class SVCM:
    """A semivarying coefficient model, ``y = sum a_l(u) x_l + z'b + e``.

    This constructor takes arrays, and adds no intercept. Most users want
    `from_formula`.

    Parameters
    ----------
    endog : array_like of shape (n,)
        The response.
    exog_varying : array_like of shape (n, p)
        The regressors whose coefficients vary.
    index : array_like of shape (n,)
        What they vary with: numbers, dates, periods or timedeltas.
    exog : array_like of shape (n, q), optional
        The regressors with constant coefficients.
    unit, time : array_like of shape (n,), optional
        Each row's unit and time, in a panel or a time series.
    absorb, instruments : array_like of shape (n,) or (n, m), optional
        The factors whose fixed effects are absorbed, and the excluded instruments.
    endogenous : str or list of str, optional
        The names of regressors; unnamed ones are ``x1, x2, ...`` and ``z1, z2, ...``.
    weights, family, quantile, offset, missing
        As in `from_formula`.

    Examples
    --------
    >>> import svcmstats as svcm
    >>> data = svcm.datasets.simulate("A", 200)
    >>> model = svcm.SVCM(data.y, data[["x1"]], data.u, data[["x2", "x3"]])
    >>> model.fit().params.round(1).to_dict()
    {'x2': 1.0, 'x3': 0.5}
    """

    def __init__(
        self,
        endog: Any,
        exog_varying: Any,
        index: Any,
        exog: Any = None,
        *,
        unit: Any = None,
        time: Any = None,
        weights: Any = None,
        absorb: Any = None,
        endogenous: Any = None,
        instruments: Any = None,
        family: Any = None,
        quantile: float | None = None,
        offset: Any = None,
        missing: str = "drop",
    ) -> None:
        source = ArraySource(
            endog,
            exog_varying,
            index,
            exog,
            unit=unit,
            time=time,
            weights=weights,
            missing=missing,
            absorb=absorb,
            endogenous=endogenous,
            instruments=instruments,
            offset=offset,
        )
        self._problem = Problem.from_source(source, family, quantile)

    def __repr__(self) -> str:
        name = self.formula or self.endog_names
        return f"<SVCM {name!r}, {self._problem.design.nobs} rows>"

    @property
    def formula(self) -> str | None:
        """The model's formula; None if it was built from arrays."""
        return self._problem.source.formula

    @property
    def endog_names(self) -> str:
        """The name of the response."""
        return self._problem.design.response

    @property
    def exog_names(self) -> list[str]:
        """The names of the regressors with constant coefficients."""
        return list(self._problem.design.constants)

    @working("Fitting")
    def fit(
        self,
        method: str | None = None,
        *,
        gls: bool = False,
        cluster: Any = None,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        bw: Any = None,
        kernel: str = FitOptions.kernel,
        estimator: str = FitOptions.estimator,
        widen: bool | None = None,
        lam: Any = None,
        knots: Any = None,
        smoothing: str | None = None,
    ) -> SVCMResults:
        """Estimate the model.

        Parameters
        ----------
        method : {"local_linear", "spline"}, optional
            The default is the spline, unless an option of the other method is given.
        gls : bool
            Fit by feasible generalised least squares, under the working model of the
            errors. It is more precise, and needs regressors that are uncorrelated with
            the other errors of their cluster or series. Standard errors stay robust.
        cluster : str or list of two, optional
            The columns to cluster by: short for ``cov_type="cluster"`` with these
            ``groups``.
        cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}, optional
            Governs every error, band and test, and the choice of smoothing. The
            default is to cluster by ``unit``, or else by the first absorbed factor.
            Without either it is HAC if the rows have a time order, and otherwise HC3.
        cov_kwds : mapping, optional
            For clusters, ``groups``: a column, or a list of two. For HAC, ``maxlags``
            and ``time``. For both, statsmodels' ``use_correction``.
        bw : float or Timedelta, optional
            Local linear: the Gaussian kernel's standard deviation or Epanechnikov's
            half-width, in the index's units. By default it is chosen from the data.
        kernel : {"gaussian", "epanechnikov"}
        estimator : {"profile", "average", "semilocal"}
            Local linear: how to estimate the constants.
        widen : bool, optional
            Local linear: whether windows grow where the index is sparse. By default
            they do if `bw` is cross-validated, or if isolated rows defeat it.
        lam : float or mapping from curve to float, optional
            Spline: the lambda of Kim's (3), with the index mapped to [0, 1]. Those
            not given are chosen.
        knots : int, array_like or mapping from index or curve to either, optional
            Spline: the number of knots to put at quantiles, or their positions.
        smoothing : {"reml", "gcv", "cv"}, optional
            Spline: how to choose `lam`. The default is REML under the working model of
            the errors. ``"reml"`` and Kim's modified ``"gcv"`` take them to be
            independent and alike, and ``"cv"`` leaves out clusters or time blocks.

        Returns
        -------
        SVCMResults

        References
        ----------
        Fan and Huang (2005), Bernoulli 11, 1031-1057.
        Kim (2013), Computational Statistics and Data Analysis,
        doi:10.1016/j.csda.2013.01.006.

        Examples
        --------
        >>> import svcmstats as svcm
        >>> data = svcm.datasets.simulate("A", 200, c=2)
        >>> res = svcm.from_formula("y ~ 0 + vc(x1, u) + x2 + x3", data).fit("spline")
        >>> res.params.round(1).to_dict()
        {'x2': 1.0, 'x3': 0.5}
        """
        errors = expand_cluster(cluster, cov_type, cov_kwds)
        problem = self._problem.with_errors(*errors).with_gls(gls)
        if gls:
            dependence.check_gls(problem)
        options = FitOptions(
            method, bw, kernel, estimator, widen, lam, knots, smoothing
        )
        state = estimate(problem, options)
        for message in caveats.sparse_data(problem):
            warn(message, SparseDataWarning)
        if (alone := problem.design.n_singletons) > problem.design.nobs:
            warn(
                f"The fixed effects fit {alone:,} rows exactly, which leaves only "
                f"{problem.design.nobs:,}. Check that absorb names groups of rows.",
                SparseDataWarning,
            )
        if not state.fit.search.converged:
            warn(
                "The fit did not converge. Try another smoothing=, or give lam."
                + " The link may not suit the data." * bool(problem.outcome.family),
                ConvergenceWarning,
            )
        for message in weak_instruments(state.design, state.strengths):
            warn(message, WeakInstrumentWarning)
        for message in state.quantile_doubts():
            warn(message, SparseDataWarning)
        doubts = state.gls_doubts()
        if cov_type is None:
            doubts += dependence.unmarked_order(problem, state.fit)
        for message in doubts:
            warn(message, ErrorModelWarning)
        return SVCMResults(self, self._problem, state)

    def select(
        self,
        criterion: str | None = None,
        *,
        candidates: str = "vc",
        gls: bool = False,
        cluster: Any = None,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        bw: Any = None,
        kernel: str = FitOptions.kernel,
    ) -> Selection:
        """Choose which coefficients vary, and which are constant.

        Parameters
        ----------
        criterion : str, optional
            ``"robust"``, the default, finds a Bayes factor for each term under
            `cov_type`. The others assume independent errors and one index: Noh and Van
            Keilegom's ``"bic"`` and ``"bic_star"``, and reconstructions of the rules
            that they compare with, ``"simplified_cv"``, ``"modified_cv"`` and
            ``"shrinkage"``.
        candidates : {"vc", "all"}
            Whether only the ``vc`` terms may vary, or every term. A categorical term is
            chosen as a whole.
        gls, cluster, cov_type, cov_kwds
            As in `fit`. `Selection.fit` keeps them.
        bw, kernel
            As in `fit`, for the criteria other than ``"robust"``, which has no
            bandwidth.

        Returns
        -------
        Selection

        References
        ----------
        Noh, H. and Van Keilegom, I. (2012). Efficient model selection in semivarying
        coefficient models. ISBA Discussion Paper 2012/25.

        Examples
        --------
        >>> import svcmstats as svcm
        >>> data = svcm.datasets.simulate("A", 200, c=2)
        >>> chosen = svcm.from_formula("y ~ vc(1 + x1 + x2 + x3, u)", data).select()
        >>> chosen.varying, chosen.formula
        (['x1'], 'y ~ vc(x1, u) + x2 + x3')
        >>> list(chosen.fit().params.index)
        ['Intercept', 'x2', 'x3']
        """
        options = FitOptions(bw=bw, kernel=kernel)
        given = "robust" if criterion is None else criterion
        errors = expand_cluster(cluster, cov_type, cov_kwds)
        return Selection(
            self, choose(self._problem, given, candidates, options, *errors, gls)
        )


def from_problem(problem: Problem, kind: type[SVCM] = SVCM) -> SVCM:
    """Make the model of a problem that is already checked."""
    model = kind.__new__(kind)
    model._problem = problem
    return model


def from_formula(
    formula: str,
    data: Any,
    *,
    unit: str | None = None,
    time: str | None = None,
    weights: Any = None,
    absorb: Any = None,
    endogenous: Any = None,
    instruments: Any = None,
    family: Any = None,
    quantile: float | None = None,
    offset: Any = None,
    missing: str = "drop",
) -> SVCM:
    """Build a model from a formula.

    Parameters
    ----------
    formula : str
        Anything that patsy takes, with ``vc(terms, index)`` for terms whose
        coefficients vary, such as ``"y ~ vc(1 + x1, u) + x2"``.
    data : pandas.DataFrame, polars.DataFrame, dask.dataframe.DataFrame or dict
    unit, time : str, optional
        The columns that declare a panel or a time series. They absorb nothing. Errors
        are then clustered by `unit`, or with `time` alone are HAC in its order.
    weights : str, Series or array_like, optional
        The weights of weighted least squares. A Series is aligned by label.
    absorb : str or list of str, optional
        Factors with fixed effects, such as ``"firm + year"`` or ``"state:year"``.
        Without `unit`, errors are then clustered by the first.
    endogenous, instruments : str or list of str, optional
        For two-stage least squares: the endogenous terms of the formula, and the
        instruments that it leaves out, such as ``"educ"`` and ``"nearc4 + nearc2"``.
    family : statsmodels family or {"logit", "probit", "poisson", "gamma"}, optional
        For a generalized linear model. ``"gamma"`` has the log link.
    quantile : float, optional
        For quantile regression: a number between 0 and 1.
    offset : str, Series or array_like, optional
        A term whose coefficient is one, such as ``"np.log(exposure)"``.
    missing : {"drop", "raise"}
        What to do with rows that lack a value the model uses.

    Returns
    -------
    SVCM

    Examples
    --------
    >>> import svcmstats as svcm
    >>> boston = svcm.datasets.boston.load()
    >>> res = svcm.from_formula("MEDV ~ vc(1 + RM, LSTAT) + PTRATIO", boston).fit()
    >>> list(res.edf.index)
    ['vc(1, LSTAT)', 'vc(RM, LSTAT)']
    """
    kind: type[FormulaSource] = FormulaSource
    if is_dask(data):
        check_in_memory_only(
            absorb=absorb,
            endogenous=endogenous,
            instruments=instruments,
            family=family,
            quantile=quantile,
            offset=offset,
        )
        kind = PartitionedSource
    source = kind(
        formula,
        data,
        unit=unit,
        time=time,
        weights=weights,
        missing=missing,
        namespace=caller_namespace(),
        absorb=absorb,
        endogenous=endogenous,
        instruments=instruments,
        offset=offset,
    )
    return from_problem(Problem.from_source(source, family, quantile))
