"""A design with its error model, and the choice of an engine to fit it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from svcmstats._types import Ints
from svcmstats.core.fit import Fit, Search
from svcmstats.core.groups import N_FOLDS
from svcmstats.core.rows import Rows
from svcmstats.core.threads import blas_for
from svcmstats.design import Design, Source
from svcmstats.exceptions import OptionError, check_choice
from svcmstats.fitting.capabilities import check_features, find_features, find_method
from svcmstats.fitting.error_options import read_errors
from svcmstats.fitting.options import (
    FitOptions,
    read_bandwidth,
    read_knots,
    read_lam,
)
from svcmstats.fitting.prepared import Prepared
from svcmstats.inference.anderson_rubin import neighbours_under
from svcmstats.inference.correlation import Correlation
from svcmstats.inference.covariance import Sandwich
from svcmstats.inference.efficient import reweighted, whitening
from svcmstats.inference.errors import ErrorModel
from svcmstats.inference.series import Series
from svcmstats.inference.smoothing import WorkingSmoother, companion, reestimate
from svcmstats.inference.support import Support
from svcmstats.inference.variance import estimate_variance
from svcmstats.inference.working import WorkingModel
from svcmstats.kernel.bandwidth import Risk, choose_bandwidth
from svcmstats.kernel.effects import fit_profile
from svcmstats.kernel.engine import KernelFit, fit_kernel
from svcmstats.kernel.estimators import ESTIMATORS
from svcmstats.kernel.windows import KERNELS, Bandwidth, Kernel
from svcmstats.layers.absorber import Absorber, nests
from svcmstats.layers.outcome import Outcome
from svcmstats.layers.stack import Layers
from svcmstats.spline.engine import SplineFit, SplineOptions, fit_spline
from svcmstats.spline.regression import Regress, Regression
from svcmstats.spline.search import NAMES

F = TypeVar("F", bound=Callable[..., Any])

# The rounds in which GLS estimates the variances again from its own residuals.
REWEIGHTINGS = 2
# A curve on fewer rows than this, and a twentieth of all, has no say in a bandwidth.
FEW_TO_COUNT = 50


def sparing_blas(function: F) -> F:
    """Limit BLAS's threads by the ``design`` of a function's first argument."""

    @wraps(function)
    def run(first: Any, *args: Any, **keywords: Any) -> Any:
        design = first.design
        with blas_for(50 * len(design.curves) + len(design.constants)):
            return function(first, *args, **keywords)

    return cast(F, run)


class Pilot(NamedTuple):
    """The default fit, the working model, and the error model with its lags chosen."""

    fit: SplineFit
    working: WorkingModel
    errors: ErrorModel


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that fits of one model to one sample share.

    Attributes
    ----------
    source : Source
    assumed : ErrorModel
        With its groups in the design's order.
    outcome : Outcome
        The family or quantile.
    prepared : Prepared
        The rows and layers, which problems that differ only in their errors share.
    """

    source: Source
    assumed: ErrorModel
    outcome: Outcome
    prepared: Prepared

    @classmethod
    def from_source(
        cls, source: Source, family: Any = None, quantile: Any = None
    ) -> Problem:
        """Check the model, and take the safe error model for it."""
        outcome = Outcome.read(family, quantile)
        check_features(source.design, outcome)
        if outcome.family and source.design.absorbed:
            source = source.without_zero_levels()
        return cls.checked(*read_errors(source, None, None), outcome)

    @classmethod
    def checked(cls, source: Source, assumed: ErrorModel, outcome: Outcome) -> Problem:
        """Refuse a model that its response, effects or instruments rule out."""
        problem = cls(source, assumed, outcome, Prepared(source.design, outcome))
        if problem.layers:
            problem.layers.check()
        return problem

    def with_errors(
        self, cov_type: str | None, cov_kwds: Mapping[str, Any] | None
    ) -> Problem:
        """Change the error model, unless neither argument is given."""
        if cov_type is None and not cov_kwds:
            return self
        source, assumed = read_errors(self.source, cov_type, cov_kwds)
        if source is self.source:
            return replace(self, assumed=assumed)
        return self.checked(source, assumed, self.outcome)

    def with_gls(self, gls: Any) -> Problem:
        """Fit under the working model of the errors, or not."""
        if gls not in (True, False):
            raise OptionError(f"gls={gls!r} must be True or False.")
        if gls == self.gls:
            return self
        return replace(self, assumed=replace(self.assumed, gls=bool(gls)))

    def with_varying(self, terms: Sequence[str]) -> Problem:
        """Let exactly these terms vary, on the same rows and with the same errors."""
        source = self.source.with_varying(terms)
        if source is self.source:
            return self
        if set(source.design.curves) <= set(self.design.curves):
            prepared = Prepared(source.design, self.outcome)
            return replace(self, source=source, prepared=prepared)
        return self.checked(source, self.assumed, self.outcome)

    @property
    def gls(self) -> bool:
        """Whether fits are by generalised least squares."""
        return self.assumed.gls

    @property
    def design(self) -> Design:
        """The model's numbers."""
        return self.source.design

    @property
    def rows(self) -> Rows:
        """The design, sorted and standardised."""
        return self.prepared.rows

    @property
    def layers(self) -> Layers | None:
        """What stands before least squares; None for a plain model."""
        return self.prepared.layers

    @property
    def absorber(self) -> Absorber | None:
        """The projection on the fixed effects, if there are any."""
        return self.layers.absorber if self.layers else None

    def absorbs_index(self, index: int) -> bool:
        """Say whether the fixed effects take in every function of an index."""
        factors = self.absorber.factors if self.absorber else []
        return any(nests(factor, self.rows.u[index]) for factor in factors)

    @cached_property
    def errors(self) -> ErrorModel:
        """The error model, for the sorted rows."""
        errors, absorber = self.assumed.reorder(self.rows), self.absorber
        if absorber is None or not errors.groups:
            return errors
        absorbed = tuple(each for each in errors.groups if absorber.nested([each]))
        nested = 0 if errors.is_serial else absorber.nested(errors.groups)
        return replace(errors, nested=nested, absorbed=absorbed)

    @cached_property
    def folds(self) -> Ints:
        """Each sorted row's fold: by cluster, time block or unit if there are any."""
        rows, errors = self.rows, self.errors
        if not (
            units := errors.groups or (self.absorber and self.absorber.factors[:1])
        ):
            return rows.ranks() % N_FOLDS
        return errors.folds(rows, min(units, key=lambda each: each.count)).codes

    @cached_property
    def support(self) -> Support:
        """Where the data identify the curves."""
        return Support.from_rows(self.rows)

    @cached_property
    def pilot(self) -> Pilot:
        """The default least-squares fit, and the models of the errors found with it."""
        smoother = WorkingSmoother(self.errors, self._may_be_unequal)
        options = SplineOptions(read_lam(None, self.design))
        fit = fit_spline(self.rows, options, self._regress(options), smoother)
        assert smoother.estimated is not None
        errors = smoother.ample or self.errors.settled(fit.rows, lambda: fit.residuals)
        return Pilot(fit, smoother.estimated, errors)

    @property
    def working(self) -> WorkingModel:
        """The working model of the errors, which no option of a fit changes."""
        return self.pilot.working

    @property
    def _may_be_unequal(self) -> bool:
        """Whether to model the variances; a binary response's follow from its mean."""
        return (
            self.errors.allows_unequal_variances and self.outcome.family != "Binomial"
        )

    @cached_property
    def efficient(self) -> WorkingModel:
        """The working model for GLS, with variances from GLS's own residuals."""
        (fit, working, errors), rows = self.pilot, self.rows
        options = SplineOptions(fit.lam * np.nan, records=fit.records)
        for _ in range(REWEIGHTINGS if working.variance else 0):
            regress = whitening(self._regress(options), working.correlation)
            better = fit_spline(reweighted(rows, working), options, regress)
            working = reestimate(working, fit, better, errors.ample)
        return working

    def gls_weighting(self) -> tuple[Rows, Correlation | None]:
        """Return the rows that GLS fits, and the correlation that it removes."""
        return reweighted(self.rows, self.efficient), self.efficient.correlation

    @property
    def settled_errors(self) -> ErrorModel:
        """The error model, with any lags chosen from the pilot's residuals."""
        return self.pilot.errors if self.errors.is_serial else self.errors

    def sandwich(self, fit: Fit) -> Sandwich:
        """Return the covariances of one of this problem's fits."""
        errors = self.settled_errors
        if self.gls or not errors.allows_unequal_variances:
            return Sandwich(fit, errors, WorkingModel(fit.scale))
        if not fit.has_bandwidth:
            return Sandwich(fit, errors, self.working)
        if errors.groups and not errors.ample:
            return Sandwich(
                fit, errors, self.working, companion(self.pilot.fit, fit.edf)
            )
        variance = self.series.variance if fit.totals.heavy else None
        return Sandwich(fit, errors, WorkingModel(fit.scale, variance))

    @cached_property
    def series(self) -> Series:
        """The unpenalised fit that tests and robust selection use."""
        return self.fit_series()

    def fit_series(
        self, intercept_on: int | None = None, whiten: bool = True
    ) -> Series:
        """Fit without a penalty, perhaps with an intercept added on one index.

        Weights that depend on the indices alone change no curve's meaning, so only GLS
        takes others. Instruments hold only in their own rows, and forbid whitening.
        """
        plain = self.rows, Regression
        rows, regress = self.layers.one_step() if self.layers else plain
        errors = self.settled_errors
        working = self.working if errors.groups else WorkingModel(1.0)
        if instrumented := bool(self.design.endogenous):
            regress, working = self._instrumented, replace(working, variance=None)

        def fit(own: Rows) -> Series:
            if intercept_on is not None:
                own = own.with_varying_intercept(intercept_on)
            return Series.from_rows(
                own, errors, working, regress, whiten and not instrumented
            )

        if whiten and self.gls:
            working = self.efficient
            return fit(reweighted(rows, working))
        series = fit(rows)
        if whiten and self._may_be_unequal:
            effect = working.squares_design_effect
            # With weak instruments, the residuals of an unpenalised fit are wild.
            guide = self.pilot[0] if instrumented else series.fit
            if variance := estimate_variance(rows, guide, effect, regressors=False):
                return replace(fit(rows.reweighted(variance)), variance=variance)
        return series

    @property
    def features(self) -> set[str]:
        """The model's features that not every method supports."""
        return find_features(self.design, self.outcome)

    def choose_method(self, options: FitOptions) -> str:
        """Return the method to use, once it is known to suit the model and options."""
        return find_method(options, self.features)

    def fit(self, options: FitOptions) -> Fit:
        """Fit by the method that `options` call for."""
        if self.choose_method(options) == "spline":
            return self.fit_spline(options)
        if self.gls:
            raise OptionError(
                "gls=True needs the spline. Leave out method='local_linear' and its "
                "options, or else gls."
            )
        return self.fit_kernel(options)

    def fit_kernel(self, options: FitOptions) -> KernelFit:
        """Fit by local linear smoothing."""
        estimator = check_choice("estimator", options.estimator, tuple(ESTIMATORS))
        absorber = self.absorber
        if absorber and estimator != "profile":
            raise OptionError(
                f"estimator={estimator!r} cannot fit a model with fixed effects. Use "
                "estimator='profile'."
            )
        bandwidth, search = self.bandwidth(options)
        if absorber:
            return fit_profile(self.rows, absorber, bandwidth, search)
        return fit_kernel(self.rows, bandwidth, estimator, search)

    def bandwidth(self, options: FitOptions) -> tuple[Bandwidth, Search]:
        """Return the bandwidth that `options` give, or else choose one."""
        kernel = KERNELS[check_choice("kernel", options.kernel, tuple(KERNELS))]
        if options.widen not in (None, True, False):
            raise OptionError(f"widen={options.widen!r} must be True, False or None.")
        if options.bw is not None:
            index = self.design.indices[0]
            given = read_bandwidth(options.bw, kernel, options.widen, index, self.rows)
            return given, Search()
        if options.widen is False:
            raise OptionError(
                "widen=False needs a bw: cross-validation always widens its windows "
                "where the index is sparse."
            )
        if self.absorber or self.errors.groups:  # leaving one row out would mislead
            return self.bandwidth_risk(kernel).choose()
        return choose_bandwidth(self.rows, kernel)

    def bandwidth_risk(self, kernel: Kernel) -> Risk:
        """Return the error of each bandwidth, as the pilot spline foretells it."""
        fit, working, errors = self.pilot
        meat = Sandwich(fit, errors, working).working_meat(fit.influence)
        noise = fit.solution.noise_ratios(meat, fit.criteria.gram)
        thin = self.support.active < min(FEW_TO_COUNT, self.rows.nobs / 20)
        return Risk(self.rows, kernel, fit.edf, noise * (~thin | thin.all()))

    def fit_spline(self, options: FitOptions) -> SplineFit:
        """Fit by partial splines."""
        chosen, rows, smoother = self.spline_options(options), self.rows, None
        regress, free = self._regress(chosen), np.isnan(chosen.lam)
        by_default = options.smoothing is None and free.any()
        if self.gls:
            rows, correlation = self.gls_weighting()
            regress = whitening(regress, correlation)
            if by_default:
                smoother = WorkingSmoother(self.settled_errors, False, WorkingModel(0))
        elif options.smoothing is None and chosen.knots is None and free.all():
            return self.pilot.fit
        elif by_default:
            smoother = WorkingSmoother(self.settled_errors, False, self.working)
        return fit_spline(rows, chosen, regress, smoother)

    def _regress(self, options: SplineOptions) -> Regress:
        if self.layers is None:
            return Regression
        if self.design.endogenous:
            return self._instrumented
        robust, gcv = self.errors.allows_unequal_variances, options.smoothing == "gcv"
        return partial(self.layers.regress, robust=robust, gcv=gcv)

    @cached_property
    def _instrumented(self) -> Regress:
        assert self.layers is not None
        return self.layers.instrumented(neighbours_under(self.errors))

    def spline_options(self, options: FitOptions) -> SplineOptions:
        """Check the spline options, and fill in their defaults."""
        rows, lam = self.rows, read_lam(options.lam, self.design)
        knots = read_knots(options.knots, self.design, rows)
        smoothing = "reml"
        if options.smoothing is not None:
            smoothing = check_choice("smoothing", options.smoothing, tuple(NAMES))
        if not np.isnan(lam).any():
            if options.smoothing is not None:
                raise OptionError(
                    "smoothing has nothing to choose, since lam is given for every "
                    "curve. Leave out one of the two."
                )
            return SplineOptions(lam, knots)
        folds = self.folds if smoothing == "cv" else None
        return SplineOptions(lam, knots, smoothing, folds)
