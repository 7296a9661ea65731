"""Estimating the working model of the errors together with the smoothing."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Search
from svcmstats.inference.covariance import Sandwich
from svcmstats.inference.errors import ErrorModel
from svcmstats.inference.likelihood import (
    correlation_of_residuals,
    estimate_correlations,
)
from svcmstats.inference.risk import ScoreModel, guards_of
from svcmstats.inference.variance import estimate_variance
from svcmstats.inference.working import WorkingModel
from svcmstats.spline.engine import Outgrown, SplineFit, finish
from svcmstats.spline.regression import Regression, Smoothed, holding, solve
from svcmstats.spline.search import limits


@dataclass
class WorkingSmoother:
    """Turns a fit by plain REML into one under the working model.

    Attributes
    ----------
    working : WorkingModel or None
        If None, the model is estimated, and left in `estimated`.
    ample : ErrorModel or None
        The errors' model, if the series turned out to be ample.
    """

    errors: ErrorModel
    unequal: bool
    working: WorkingModel | None = None
    estimated: WorkingModel | None = None
    ample: ErrorModel | None = None

    def __call__(
        self,
        regression: Regression,
        found: SplineFit,
        fixed: Floats,
        outgrown: Outgrown,
    ) -> SplineFit:
        """Choose again the lambdas that are NaN in `fixed`, and fit."""
        if outgrown(found) and not self.errors.groups:
            return found
        first, working = found, self.working
        errors = self.errors.if_ample(found) if working is None else None
        errors = errors or self.errors
        if working is None:
            working, found = self._estimate(found, errors, fixed, outgrown)
            self.estimated = working
            self.ample = errors if errors.ample else None
        else:  # a whitened regression has its own scale
            working = replace(working, scale=working.scale or _scale(found))
            found = found if errors.ample else _refit(found, working, fixed)
        if outgrown(found):
            return found
        if _is_open(found, fixed) and (errors.groups or working.variance is not None):
            sandwich = Sandwich(found, errors.unbiased(), working)
            model = ScoreModel.build(
                found.criteria, sandwich.working_meat(found.influence)
            )
            found = model.refit(
                found, fixed, None if errors.ample else guards_of(sandwich)
            )
        if found is first:
            return found
        return finish(regression.smooth(holding(found.log_lambda, found.search)))

    def _estimate(
        self, found: SplineFit, errors: ErrorModel, fixed: Floats, outgrown: Outgrown
    ) -> tuple[WorkingModel, SplineFit]:
        """Estimate the correlation, then the variances, then the correlation again."""
        candidates = errors.correlations(found.rows)

        def correlated(working: WorkingModel) -> tuple[WorkingModel, SplineFit]:
            if errors.ample and candidates:
                return correlation_of_residuals(found, working, candidates[0]), found
            working = estimate_correlations(found, working, candidates)
            return working, _refit(found, working, fixed)

        working, found = correlated(WorkingModel(_scale(found)))
        if self.unequal and not outgrown(found):
            effect = working.squares_design_effect
            if variance := estimate_variance(found.rows, found, effect):
                return correlated(WorkingModel(found.error_variance, variance))
        return working, found


def _is_open(fit: SplineFit, fixed: Floats) -> bool:
    """Say whether any lambda is left to choose."""
    return bool(fit.criteria.penalties[np.isnan(fixed)].any())


def _scale(fit: SplineFit) -> float:
    return fit.criteria.variance(fit.solution)


def _refit(fit: SplineFit, working: WorkingModel, fixed: Floats) -> SplineFit:
    """Smooth away what a working correlation explains, so that residuals show it."""
    if working.correlation is None or not _is_open(fit, fixed):
        return fit
    meat = working.meat(fit.rows, fit.influence, fit.criteria.gram)
    return ScoreModel.build(fit.criteria, meat).refit(fit, fixed)


def reestimate(
    working: WorkingModel, plain: SplineFit, better: SplineFit, ample: bool
) -> WorkingModel:
    """Estimate the model of a plain fit again, from a better fit's residuals."""
    variance = estimate_variance(plain.rows, better, working.squares_design_effect)
    working = replace(working, variance=variance or working.variance)
    if ample:
        return working
    return estimate_correlations(plain, working, list(working.correlations))


def companion(pilot: SplineFit, edf: Floats) -> SplineFit:
    """Return the spline fit whose curves have about these degrees of freedom."""
    criteria, system = pilot.criteria, pilot.system
    (lower, log_lambda, upper), wanted = limits(criteria), edf.clip(2.001) - 2
    for _ in range(8):
        bends = system.edf(solve(criteria, log_lambda).shrinkage) - 2
        # The bends' degrees of freedom fall as a power of lambda, from -1/4 to -1.
        step = np.log(bends.clip(1e-9) / wanted) * (1 + 3 * wanted / (2 + wanted))
        log_lambda = (log_lambda + step.clip(-6, 6)).clip(lower, upper)
    solution = solve(criteria, log_lambda)
    return finish(Smoothed(pilot.regression, criteria, log_lambda, Search(), solution))
