"""The state of a fitted model, from which every table, plot and file is made."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Fit
from svcmstats.exceptions import OptionError
from svcmstats.fitting import caveats, dependence
from svcmstats.fitting.options import FitOptions, knots_in_units
from svcmstats.fitting.problem import Problem, sparing_blas
from svcmstats.fitting.strength import (
    ABOUT_LIMITS,
    Strength,
    measure_strengths,
    weak_instruments,
)
from svcmstats.inference.effects import constant_estimands
from svcmstats.inference.intervals import Intervals, covariance, measure
from svcmstats.kernel.engine import KernelFit
from svcmstats.layers import quantiles
from svcmstats.layers.families import fitted_means
from svcmstats.spline.engine import SplineFit


@sparing_blas
def estimate(problem: Problem, options: FitOptions) -> Fitted:
    """Fit a problem."""
    return Fitted(problem, options, problem.fit(options))


class Fitted:
    """A problem, the options that it was fitted with, the fit and its covariances."""

    # For a fit that was selected, the problem in which every candidate varies.
    searched: Problem | None = None

    def __init__(self, problem: Problem, options: FitOptions, fit: Fit) -> None:
        self.problem, self.options, self.fit = problem, options, fit
        self.design, self.quantile = problem.design, problem.outcome.quantile
        self.sandwich = problem.sandwich(fit)
        # For pickles: a Dask worker that predicts must not pass over the rows.
        self.support = problem.support

    @property
    def candidates(self) -> Problem:
        """The problem before any selection."""
        return self.searched or self.problem

    @property
    def unselected(self) -> Fitted:
        """The fit of `candidates`, whose limits hold whatever was selected."""
        return self if self.searched is None else self.searched_fit

    @cached_property
    def searched_fit(self) -> Fitted:
        """The fit of `searched`, with this one's options if they suit it."""
        try:
            return estimate(self.candidates, self.options)
        except OptionError:  # such as local linear, for candidates on two indices
            return estimate(self.candidates, FitOptions())

    @property
    def family(self) -> Any:
        """The statsmodels family, or None."""
        outcome = self.problem.outcome
        return outcome.distribution if outcome.family else None

    @property
    def kernel_fit(self) -> KernelFit | None:
        """The fit, if it is local linear."""
        return self.fit if isinstance(self.fit, KernelFit) else None

    @property
    def method(self) -> str:
        """The method's name."""
        if not self.design.curves:
            return "linear"
        return "local_linear" if self.kernel_fit else "spline"

    @property
    def bw(self) -> Any:
        """The bandwidth in the index's units, or None."""
        if self.kernel_fit is None:
            return None
        if isinstance(self.options.bw, float):
            return self.options.bw
        return self.design.indices[0].width_from_unit(self.kernel_fit.bandwidth.width)

    @property
    def lam(self) -> Floats | None:
        """The lambda of each of ``design.penalties``, or None."""
        return self.fit.lam if isinstance(self.fit, SplineFit) else None

    @property
    def knots(self) -> dict[str, Any] | None:
        """Each curve's knots in its index's units, or None."""
        if not isinstance(self.fit, SplineFit):
            return None
        return knots_in_units(self.design, self.fit.records)

    def labels(self, curves: Sequence[int] | None = None) -> list[str]:
        """Return the labels of these curves, or of all."""
        labels = [curve.label for curve in self.design.curves]
        return labels if curves is None else [labels[curve] for curve in curves]

    @cached_property
    def constants(self) -> Intervals:
        """The constant coefficients, in the user's units."""
        return measure(
            self.sandwich, lambda fit, _: constant_estimands(fit), debias=False
        )

    @cached_property
    def constants_cov(self) -> Floats:
        """Their covariance."""
        return covariance(self.sandwich, lambda fit, _: constant_estimands(fit))

    @property
    def offset(self) -> Floats | float:
        """Each row's offset."""
        return 0.0 if self.design.offset is None else self.design.offset

    @cached_property
    def predictor(self) -> Floats:
        """The linear predictor in the user's units, with any effects and offset."""
        rows = self.fit.rows
        values = rows.unsort((rows.y - self.fit.residuals) / rows.roots)
        return values * rows.scaling.scale[-1] + (rows.scaling.centre[-1] + self.offset)

    @cached_property
    def fitted_values(self) -> Floats:
        """The fitted means or quantiles, in the user's units and order."""
        if self.family is None:
            return self.predictor
        return fitted_means(self.family, self.predictor, self.design.y)

    @cached_property
    def effects(self) -> list[Floats]:
        """Each absorbed factor's effects, in the user's units and order."""
        fit, layers = self.fit, self.problem.layers
        assert layers is not None
        rows, absorber = fit.rows, layers.absorber_for(fit.rows)
        assert absorber is not None
        left = rows.y - fit.residuals - fit.constants @ rows.z
        left -= np.einsum("in,in->n", fit.coefficients, rows.x)
        stacked = absorber.solve(absorber.totals(left)) * rows.scaling.scale[-1]
        places = [absorber.places[absorber.factors.index(f)] for f in layers.factors]
        effects = [stacked[place] for place in places]
        for own, place in zip(effects[1:], places[1:], strict=True):
            level = np.average(own, weights=absorber.sizes[place])
            own -= level
            effects[0] += level
        return effects

    @cached_property
    def strengths(self) -> dict[int, list[Strength]]:
        """The first stage of each endogenous column, over the default ranges."""
        return measure_strengths(self.problem)

    def quantile_doubts(self) -> list[str]:
        """Say what undermines the errors, if this is a quantile fit."""
        if self.quantile is None:
            return []
        return quantiles.doubts(
            self.design, self.problem.rows, self.quantile, self.fitted_values
        )

    @cached_property
    def hausman(self) -> Floats | None:
        """For GLS, each term's p-value for agreeing with least squares."""
        return dependence.hausman_pvalues(self.problem) if self.problem.gls else None

    def gls_doubts(self) -> list[str]:
        """Say where GLS and least squares disagree, if this is a fit by GLS."""
        if self.hausman is None:
            return []
        return dependence.gls_disagrees(self.problem, self.hausman)

    @cached_property
    def working_estimates(self) -> dict[str, float]:
        """The parameters of the working model of the errors."""
        problem = self.problem
        working = problem.efficient if problem.gls else self.sandwich.working
        return working.estimates(problem.rows)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What to know about this fit."""
        return (
            *caveats.dropped_rows(self.design),
            *([ABOUT_LIMITS] if self.design.endogenous else []),
            *weak_instruments(self.design, self.strengths),
            *self.quantile_doubts(),
            *self.gls_doubts(),
            *dependence.few_units(self.problem, self.sandwich),
            *caveats.omitted_intercept(self.problem),
            *caveats.sparse_data(self.problem),
            *caveats.about_smoothing(self.problem, self.fit),
        )
