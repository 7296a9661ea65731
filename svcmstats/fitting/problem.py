"""A design with its error model, and the choice of an engine to fit it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, wraps
from typing import Any, TypeVar, cast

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
from svcmstats.inference.errors import ErrorModel
from svcmstats.inference.series import Series
from svcmstats.inference.support import Support
from svcmstats.kernel.bandwidth import choose_bandwidth
from svcmstats.kernel.effects import Compressions, fit_profile
from svcmstats.kernel.effects_search import cross_validate
from svcmstats.kernel.engine import KernelFit, fit_kernel
from svcmstats.kernel.estimators import ESTIMATORS
from svcmstats.kernel.windows import KERNELS, Bandwidth
from svcmstats.layers.absorber import Absorber, nests
from svcmstats.layers.outcome import Outcome
from svcmstats.layers.stack import Layers
from svcmstats.spline.engine import SplineFit, SplineOptions, fit_spline
from svcmstats.spline.regression import Regress, Regression
from svcmstats.spline.search import NAMES
from svcmstats.spline.unequal import resmooth

F = TypeVar("F", bound=Callable[..., Any])

FEW_TO_VALIDATE = 50


def sparing_blas(function: F) -> F:
    """Limit BLAS's threads by the ``design`` of a function's first argument."""

    @wraps(function)
    def run(first: Any, *args: Any, **keywords: Any) -> Any:
        design = first.design
        with blas_for(50 * len(design.curves) + len(design.constants)):
            return function(first, *args, **keywords)

    return cast(F, run)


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
        if absorber and errors.kind == "cluster":
            return replace(errors, nested=absorber.nested(errors.groups))
        return errors

    @cached_property
    def folds(self) -> Ints:
        """Each sorted row's fold: by cluster, time block or unit if there are any."""
        rows, absorber = self.rows, self.absorber
        folds = self.errors.folds(rows)
        if folds is None and absorber:
            folds = absorber.folds()
        if folds is None:
            folds = rows.ranks() % N_FOLDS
        return folds

    @cached_property
    def support(self) -> Support:
        """Where the data identify the curves."""
        return Support.from_rows(self.rows)

    @cached_property
    def series(self) -> Series:
        """The unpenalised fit that tests and robust selection use."""
        return self.fit_series(self.errors)

    def fit_series(self, errors: ErrorModel, intercept_on: int | None = None) -> Series:
        """Fit without a penalty, perhaps with an intercept added on one index."""
        plain = self.rows, Regression
        rows, regress = self.layers.one_step() if self.layers else plain
        if intercept_on is not None:
            rows = rows.with_varying_intercept(intercept_on)
        return Series.from_rows(rows, errors, regress)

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
            return fit_profile(self.compressions, bandwidth, search)
        return fit_kernel(self.rows, bandwidth, estimator, search)

    @cached_property
    def compressions(self) -> Compressions:
        """The projected regressions on which local linear fixed effects rest."""
        assert self.absorber is not None
        return Compressions(self.rows, self.absorber, self.folds)

    def bandwidth(self, options: FitOptions) -> tuple[Bandwidth, Search]:
        """Return the bandwidth that `options` give, or else cross-validate one."""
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
        if self.absorber:
            thin = self.support.active < min(FEW_TO_VALIDATE, self.rows.nobs / 20)
            found, search = cross_validate(self.compressions.without(thin), kernel)
            return found.widened(self.rows.n_curves), search
        return choose_bandwidth(self.rows, kernel, self.errors.folds(self.rows))

    def fit_spline(self, options: FitOptions) -> SplineFit:
        """Fit by partial splines."""
        chosen = self.spline_options(options)
        regress: Regress = Regression
        if self.layers:
            robust = self.errors.kind != "nonrobust"
            regress = partial(self.layers.regress, robust=robust)
        fit = fit_spline(self.rows, chosen, regress)
        unequal = self.errors.kind.startswith("HC") and self.outcome.is_linear
        if fit.search.criterion == NAMES["gcv"] and unequal:
            return resmooth(fit, chosen.lam)
        return fit

    def spline_options(self, options: FitOptions) -> SplineOptions:
        """Check the spline options, and fill in their defaults."""
        rows, lam = self.rows, read_lam(options.lam, self.design)
        knots = read_knots(options.knots, self.design, rows)
        smoothing = "cv" if self.errors.groups else "gcv"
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
