"""Estimating the working model of the errors together with the smoothing."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Search
from svcmstats.inference.correlation import Correlation, Parameter
from svcmstats.inference.covariance import Sandwich
from svcmstats.inference.errors import ErrorModel
from svcmstats.inference.risk import ScoreModel, guards_of
from svcmstats.inference.variance import estimate_variance
from svcmstats.inference.working import WorkingModel
from svcmstats.spline.criteria import Criteria
from svcmstats.spline.engine import SplineFit, finish
from svcmstats.spline.regression import Regression, Smoothed, holding, solve
from svcmstats.spline.search import limits, minimise

# Groups whose means hold under this share of the variance have been absorbed.
ABSORBED = 1e-3
MOST_REFINEMENTS = 6


@dataclass
class WorkingSmoother:
    """Turns a fit by plain REML into one under the working model.

    Attributes
    ----------
    working : WorkingModel or None
        If None, the model is estimated, and left in `estimated`.
    """

    errors: ErrorModel
    unequal: bool
    working: WorkingModel | None = None
    estimated: WorkingModel | None = None

    @property
    def always(self) -> bool:
        """Whether plain REML may be too rough to judge the knots by."""
        return bool(self.errors.groups)

    def __call__(
        self, regression: Regression, found: SplineFit, fixed: Floats
    ) -> SplineFit:
        """Choose again the lambdas that are NaN in `fixed`, and fit."""
        first, chosen = found, np.isnan(fixed) & found.criteria.penalties.any(axis=1)
        if (working := self.working) is None:
            working, found = self._estimate(found, fixed)
            self.estimated = working
        else:  # a whitened regression has its own scale
            working = replace(working, scale=working.scale or _scale(found))
            found = _refit(found, working, fixed)
        if chosen.any() and (self.errors.groups or working.variance is not None):
            sandwich = Sandwich(found, self.errors.unbiased(), working)
            model = ScoreModel.build(
                found.criteria, sandwich.working_meat(found.influence)
            )
            found = model.refit(found, fixed, guards_of(sandwich))
        if found is first:
            return found
        return finish(regression.smooth(holding(found.log_lambda, found.search)))

    def _estimate(
        self, found: SplineFit, fixed: Floats
    ) -> tuple[WorkingModel, SplineFit]:
        """Estimate the correlation, then the variances, then the correlation again."""
        candidates = self.errors.correlations(found.rows)
        working = estimate_correlations(found, WorkingModel(_scale(found)), candidates)
        found = _refit(found, working, fixed)
        effect = working.squares_design_effect
        if self.unequal and (variance := estimate_variance(found.rows, found, effect)):
            working = WorkingModel(found.error_variance, variance)
            working = estimate_correlations(found, working, candidates)
            found = _refit(found, working, fixed)
        return working, found


def _scale(fit: SplineFit) -> float:
    return fit.criteria.variance(fit.solution)


def _refit(fit: SplineFit, working: WorkingModel, fixed: Floats) -> SplineFit:
    """Smooth away what a working correlation explains, so that residuals show it."""
    if working.correlation is None or not fit.criteria.penalties[np.isnan(fixed)].any():
        return fit
    meat = working.meat(fit.rows, fit.influence, fit.criteria.gram)
    return ScoreModel.build(fit.criteria, meat).refit(fit, fixed)


def reestimate(
    working: WorkingModel, plain: SplineFit, better: SplineFit
) -> WorkingModel:
    """Estimate the model of a plain fit again, from a better fit's residuals."""
    variance = estimate_variance(plain.rows, better, working.squares_design_effect)
    working = replace(working, variance=variance or working.variance)
    return estimate_correlations(plain, working, list(working.correlations))


def estimate_correlations(
    found: SplineFit, working: WorkingModel, candidates: list[Correlation]
) -> WorkingModel:
    """Return the model with the correlations that the data show, and its scale."""
    if not candidates:
        return working
    criteria, influence, rows = found.criteria, found.influence, found.rows
    weights, fits = working.deviations(rows, -1), []
    if working.variance is not None:
        criteria = replace(criteria, gram=rows.total(lambda: influence.gram(weights())))
    for candidate in candidates:
        means = candidate.means(rows, influence, weights)
        profile = CorrelationProfile(
            criteria, candidate.parts(means), means.T @ means, found.log_lambda
        )
        if profile.is_estimable(len(means)):
            fits.append(profile.estimate(candidate))
    fits.sort(key=lambda each: each[0])
    scale = fits[0][1] if fits else working.scale
    return WorkingModel(scale, working.variance, tuple(each[2] for each in fits))


class CorrelationProfile:
    """The restricted likelihood of a correlation, at the best lambdas for it."""

    def __init__(
        self, criteria: Criteria, parts: Floats, between: Floats, start: Floats
    ):
        self.criteria, self.parts, self.between = criteria, parts, between
        self.within, self.start = criteria.gram - between, start
        self.lower, _, self.upper = limits(criteria)

    def is_estimable(self, count: int) -> bool:
        """Say whether the groups' means are free to differ, as under no effects."""
        net = np.append(solve(self.criteria, self.upper).coefficients, -1.0)
        total = net @ self.criteria.gram @ net
        share = count / self.criteria.nobs
        return bool(
            total > 1e-10 * self.criteria.nobs
            and net @ self.between @ net > ABSORBED * share * total
        )

    def estimate(self, correlation: Correlation) -> tuple[float, float, Correlation]:
        """Return the deviance, the scale and the correlation at its posterior mean."""
        for name, parameter in correlation.unknowns:
            mean, error = self._posterior(correlation, name, parameter)
            correlation = correlation.with_value(name, mean)
            if name == "persistence":
                correlation = replace(correlation, persistence_error=error)
        criteria, _ = self._whitened(correlation)
        value = self.deviance(correlation)
        return value, criteria.variance(solve(criteria, self.start)), correlation

    def deviance(self, correlation: Correlation) -> float:
        """Return minus twice the log likelihood, searching from the last lambdas."""
        criteria, log_determinant = self._whitened(correlation)
        start = self.start.clip(self.lower, self.upper)
        self.start, value, _ = minimise(
            criteria.reml, start, self.lower, self.upper, 0.2
        )
        return value + log_determinant

    def _whitened(self, correlation: Correlation) -> tuple[Criteria, float]:
        weights, log_determinant = correlation.weights()
        gram = self.within + np.tensordot(weights, self.parts, 1)
        return replace(self.criteria, gram=gram), log_determinant

    def _posterior(
        self, correlation: Correlation, name: str, parameter: Parameter
    ) -> tuple[float, float]:
        """Return one parameter's posterior mean and standard deviation.

        The deviance is interpolated between a grid's points, to which the mean is
        added until it lies within a standard deviation of one of them.
        """
        known: dict[float, float] = {}
        wanted = parameter.grid.tolist()
        for _ in range(MOST_REFINEMENTS):
            for point in wanted:
                known[point] = self.deviance(correlation.with_value(name, point))
            points, values = np.array(sorted(known.items())).T
            mean, error = _integrate(points, values, parameter)
            if np.abs(points - mean).min() < error:
                break
            wanted = [mean]
        return mean, error


def _integrate(
    points: Floats, deviances: Floats, parameter: Parameter
) -> tuple[float, float]:
    """Return the mean and deviation of the density that some deviances imply."""
    from scipy.interpolate import CubicSpline

    finite = np.isfinite(deviances)
    curve = CubicSpline(points[finite], deviances[finite])
    low, high = points[finite][[0, -1]]
    for _ in range(3):  # each round closes in on where the density lies
        at = np.linspace(low, high, 201)
        logs = parameter.log_prior(at) - curve(at) / 2
        first, last = np.flatnonzero(logs > logs.max() - 20)[[0, -1]]
        low, high = at[max(first - 1, 0)], at[min(last + 1, 200)]
    density = np.exp(logs - logs.max())
    mean = np.average(at, weights=density)
    return float(mean), float(np.sqrt(np.average((at - mean) ** 2, weights=density)))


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
