"""A fitted model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from svcmstats._types import Floats
from svcmstats.core.fit import Fit
from svcmstats.core.progress import working
from svcmstats.exceptions import (
    ExtrapolationWarning,
    OptionError,
    SparseDataWarning,
    check_choice,
    warn,
)
from svcmstats.fitting import caveats
from svcmstats.fitting.options import FitOptions, check_alpha, check_count, find_curves
from svcmstats.fitting.problem import Problem, sparing_blas
from svcmstats.inference import averages, effects
from svcmstats.inference.bands import curve_band, default_grid, standard_errors
from svcmstats.inference.bootstrap import bootstrap_test
from svcmstats.inference.covariance import Sandwich
from svcmstats.inference.tests import NULLS, wald_test
from svcmstats.kernel.engine import KernelFit
from svcmstats.keywords import methods_list_keywords
from svcmstats.layers import quantiles
from svcmstats.reporting import curve_plot, diagnostic_plots, model_plots
from svcmstats.reporting.report import report
from svcmstats.reporting.summary import summary
from svcmstats.selection.diagnostics import bic_table
from svcmstats.spline.engine import SplineFit
from svcmstats.storage.fits import save
from svcmstats.storage.pickling import lean_state
from svcmstats.tidy import first_stage, fixed_effects, marginal, prediction
from svcmstats.tidy.first_stage import Strength
from svcmstats.tidy.measures import Measures
from svcmstats.tidy.prediction import EDGE_SLACK

if TYPE_CHECKING:
    from svcmstats.model import SVCM

Terms = str | Sequence[str] | None


@methods_list_keywords
class SVCMResults(Measures):
    """The results of `SVCM.fit`, with statsmodels' names wherever it has one.

    ``params`` and the attributes that go with it describe the constant coefficients;
    `curves` and `test_curves` describe the varying ones.

    Attributes
    ----------
    model : SVCM
    """

    use_t = True

    def __init__(self, model: SVCM, problem: Problem, options: FitOptions, fit: Fit):
        self.model = model
        self._problem, self._options, self._fit = problem, options, fit
        self._design = problem.design
        self._sandwich = Sandwich(fit, problem.errors)

    def __repr__(self) -> str:
        formula = self._problem.source.formula or self._design.response
        return f"<SVCMResults {formula!r}, {self.method}, {self.nobs} rows>"

    # ------------------------------------------------------------------ the fit

    @property
    def method(self) -> str:
        """``"local_linear"`` or ``"spline"``; ``"linear"`` if no coefficient varies."""
        if not self._design.curves:
            return "linear"
        return "local_linear" if isinstance(self._fit, KernelFit) else "spline"

    @property
    def cov_type(self) -> str:
        """The covariance type in force."""
        return self._sandwich.errors.kind

    @property
    def maxlags(self) -> int | None:
        """The lags of HAC errors; None for other types."""
        return self._sandwich.errors.maxlags

    @property
    def bw(self) -> Any:
        """The bandwidth, in the index's units; None for splines."""
        if not isinstance(self._fit, KernelFit):
            return None
        if isinstance(self._options.bw, float):
            return self._options.bw
        return self._design.indices[0].width_from_unit(self._fit.bandwidth.width)

    @property
    def lam(self) -> pd.Series | None:
        """Each curve's lambda; None for local linear fits."""
        return (
            self._by_curve(self._fit.lam) if isinstance(self._fit, SplineFit) else None
        )

    @property
    def edf(self) -> pd.Series:
        """Each curve's effective degrees of freedom; a line has 2."""
        return self._by_curve(self._fit.edf)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What to know about this fit, as the summary's last lines give it."""
        return (
            *first_stage.weak_instruments(self),
            *quantiles.doubts(self),
            *caveats.omitted_intercept(self._problem, self._sandwich.errors),
            *caveats.sparse_data(self._problem),
            *caveats.about_smoothing(self._problem, self._fit),
        )

    # ---------------------------------------------------- constant coefficients

    @property
    def params(self) -> pd.Series:
        """The constant coefficients."""
        return self._by_constant(self._constants[0])

    @property
    def bse(self) -> pd.Series:
        """Their standard errors."""
        return self._by_constant(standard_errors(self._constants[1]))

    @property
    def tvalues(self) -> pd.Series:
        """Their t statistics."""
        return self._by_constant(self._tvalues)

    @property
    def pvalues(self) -> pd.Series:
        """Their two-sided p-values, on `df_resid_inference` degrees of freedom."""
        return self._by_constant(effects.t_pvalues(self._tvalues, self._sandwich.dof))

    @property
    def df_resid_inference(self) -> float:
        """The degrees of freedom of t statistics, such as the clusters less one."""
        return self._sandwich.dof

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return confidence limits for the constants, in columns 0 and 1."""
        check_alpha(alpha)
        values, cov = self._constants
        margin = special.stdtrit(self._sandwich.dof, alpha / 2) * standard_errors(cov)
        limits = np.column_stack([values + margin, values - margin])
        # statsmodels' summary_col adds text to these, which empty floats refuse.
        dtype = float if len(limits) else object
        return pd.DataFrame(limits, index=self._constant_names.copy(), dtype=dtype)

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of the constants."""
        names = self._constant_names
        return pd.DataFrame(self._constants[1], names.copy(), names.copy(), copy=True)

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
        return self._test_constants("t_test", r_matrix)

    def wald_test(self, r_matrix: Any, use_f: bool = True, scalar: bool = True) -> Any:
        """Test restrictions on the constants jointly; see `t_test`."""
        return self._test_constants("wald_test", r_matrix, use_f=use_f, scalar=scalar)

    def f_test(self, r_matrix: Any) -> Any:
        """Test restrictions on the constants jointly, by an F statistic."""
        return self.wald_test(r_matrix)

    # ----------------------------------------------------- varying coefficients

    @working("Estimating bands")
    @sparing_blas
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
        check_alpha(alpha)
        whole = check_choice("band", band, ("pointwise", "simultaneous")) != "pointwise"
        check_count("deriv", deriv, 0, 1)
        frames, outside = [], set()
        for curve in find_curves(self._design, terms):
            label = self._design.curves[curve].label
            index = self._design.indices[self._design.curves[curve].index]
            given = at.get(index.name) if isinstance(at, Mapping) else at
            points = (
                default_grid(self._fit, curve)
                if given is None
                else index.to_unit(given)
            )
            shown = index.from_unit(points)
            if given is not None and index.kind == "numeric":
                shown = np.asarray(given, dtype=float).ravel()
            beyond = np.abs(points - 0.5) > 0.5 + EDGE_SLACK
            if beyond.any():
                outside.add(index.format_range(0, 1))
            points = np.where(beyond, np.nan, points.clip(0, 1))
            known = self._problem.support.known(curve, points) & ~np.isnan(points)
            values = np.full((4, len(points)), np.nan)
            if known.any():
                found = curve_band(
                    self._sandwich,
                    curve,
                    points[known],
                    alpha,
                    deriv,
                    simultaneous=whole,
                )
                values[:, known] = astuple(found)
                if np.isnan(found.estimate).any():
                    warn(
                        f"{label} is NaN at {np.isnan(found.estimate).sum()} points "
                        "whose windows hold too few rows. Use a wider bw.",
                        SparseDataWarning,
                    )
            values /= index.span**deriv
            columns = dict(zip(_BAND_COLUMNS, values, strict=True))
            frames.append(pd.DataFrame({"term": label, "at": shown, **columns}))
        if isinstance(at, Mapping):
            for name in at:
                check_choice("at", name, tuple(i.name for i in self._design.indices))
        if outside:
            ranges = " and ".join(sorted(outside))
            warn(f"Curves are NaN outside {ranges}.", ExtrapolationWarning)
        if not frames:
            return pd.DataFrame(columns=["term", "at", *_BAND_COLUMNS])
        return pd.concat(frames, ignore_index=True)

    def describe_curves(self) -> pd.DataFrame:
        """Return each curve's ``mean, min, max`` over the rows, and its ``edf``.

        Rows where the index is sparse, or the curve unidentified, are left out.
        """
        values = averages.describe(self._fit, self._problem.support)
        table = np.column_stack([*(values + self._fit.user_level), self._fit.edf])
        return pd.DataFrame(table, self._labels(), ["mean", "min", "max", "edf"])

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
        null = check_choice("null", null, NULLS)
        curves = find_curves(self._design, terms)
        sets = [curves] if joint and curves else [[curve] for curve in curves]
        if check_choice("method", method, ("wald", "bootstrap")) == "wald":
            if replicates is not None or rng is not None:
                raise OptionError("replicates and rng need method='bootstrap'.")
            tests = [wald_test(self._problem.series, each, null) for each in sets]
        else:
            count = check_count(
                "replicates", 999 if replicates is None else replicates, 19
            )
            tests = [
                bootstrap_test(
                    self._problem.series,
                    each,
                    null,
                    count,
                    np.random.default_rng(rng or 0),
                )
                for each in sets
            ]
        labels = ["joint"] * len(sets) if joint else self._labels(curves)
        table = np.reshape([astuple(test) for test in tests], (-1, 3))
        return pd.DataFrame(table, labels, ["statistic", "df", "pvalue"])

    def average_effects(self, terms: Terms = None, alpha: float = 0.05) -> pd.DataFrame:
        """Return the mean of each curve over the sample's index values.

        It leaves out the same rows as `describe_curves`.

        Returns
        -------
        pandas.DataFrame
            Columns ``estimate, se, pvalue, lower, upper``, by curve label. The last
            three allow for smoothing bias.
        """
        check_alpha(alpha)
        curves = find_curves(self._design, terms)
        found = effects.average(self._sandwich, self._problem.support, curves)
        table = np.reshape([_effect_row(each, alpha) for each in found], (-1, 5))
        return pd.DataFrame(table, self._labels(curves), _EFFECT_COLUMNS)

    def contrast(self, term: str, a: Any, b: Any, alpha: float = 0.05) -> pd.Series:
        """Return how much a curve changes from index value `a` to `b`.

        Returns
        -------
        pandas.Series
            With ``estimate, se, pvalue, lower, upper``.
        """
        check_alpha(alpha)
        curve, *others = find_curves(self._design, [term])
        if others:
            raise OptionError(f"Name one of {self._labels([curve, *others])}.")
        label = self._design.curves[curve].label
        index = self._design.indices[self._design.curves[curve].index]
        points = index.to_unit([a, b])
        if not (np.abs(points - 0.5) <= 0.5 + EDGE_SLACK).all():
            fitted = index.format_range(0, 1)
            raise OptionError(f"a and b must lie in the fitted range, {fitted}.")
        if not self._problem.support.known(curve, points).all():
            raise OptionError(f"The data do not identify {label} at both {a} and {b}.")
        change = np.array([-1.0, 1.0])
        found = effects.weighted_sum(self._sandwich, curve, points.clip(0, 1), change)
        return pd.Series(_effect_row(found, alpha), _EFFECT_COLUMNS, name=label)

    # ------------------------------------- methods written in their own modules

    predict = prediction.predict
    get_prediction = prediction.get_prediction
    fixed_effects = fixed_effects.fixed_effects
    first_stage = first_stage.first_stage
    marginal_effects = marginal.marginal_effects
    bic_table = bic_table
    summary = summary
    plot = curve_plot.plot
    plot_diagnostics = diagnostic_plots.plot_diagnostics
    plot_smoothing = diagnostic_plots.plot_smoothing
    plot_marginal_effects = model_plots.plot_marginal_effects
    plot_quantiles = model_plots.plot_quantiles
    report = report
    save = save
    __getstate__ = lean_state

    # ------------------------------------------------------------------ private

    @cached_property
    def _constants(self) -> tuple[Floats, Floats]:
        estimands = effects.constant_estimands(self._fit)
        return estimands.value, self._sandwich.cov(estimands)

    @property
    def _tvalues(self) -> Floats:
        return effects.divide(self._constants[0], standard_errors(self._constants[1]))

    def _test_constants(self, test: str, r_matrix: Any, **options: bool) -> Any:
        from patsy import PatsyError
        from statsmodels.base.model import LikelihoodModelResults

        names = list(self._design.constants)
        data = SimpleNamespace(cov_names=names, param_names=names)
        plain = LikelihoodModelResults(
            SimpleNamespace(data=data), *self._constants, use_t=True
        )
        plain.df_resid = self._sandwich.dof
        try:
            return getattr(plain, test)(r_matrix, **options)
        except PatsyError as error:
            raise OptionError(
                f"{error}\nRestrictions apply to the constants {names}. For a curve, "
                "use test_curves or contrast."
            ) from None

    @cached_property
    def _effects(self) -> list[Floats]:
        return fixed_effects.estimate_effects(self)

    @cached_property
    def _strengths(self) -> dict[int, list[Strength]]:
        return first_stage.measure_strengths(self)

    def _labels(self, curves: Sequence[int] | None = None) -> list[str]:
        labels = [curve.label for curve in self._design.curves]
        return labels if curves is None else [labels[curve] for curve in curves]

    def _by_curve(self, values: Floats) -> pd.Series:
        return pd.Series(values, index=self._labels(), dtype=float, copy=True)

    def _by_constant(self, values: Floats) -> pd.Series:
        return pd.Series(values, index=self._constant_names.copy(), copy=True)

    @cached_property
    def _constant_names(self) -> pd.Index:
        return pd.Index(list(self._design.constants))


_BAND_COLUMNS = ["estimate", "se", "lower", "upper"]
_EFFECT_COLUMNS = ["estimate", "se", "pvalue", "lower", "upper"]


def _effect_row(found: effects.Effects, alpha: float) -> Floats:
    return np.concatenate(
        [found.estimate, found.se, found.pvalues, *found.interval(alpha)]
    )
