"""The working correlation, by restricted likelihood jointly with the lambdas."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from svcmstats._types import Floats
from svcmstats.core.groups import Groups
from svcmstats.core.rows import Rows
from svcmstats.inference.correlation import Correlation, Parameter
from svcmstats.inference.working import WorkingModel
from svcmstats.spline.criteria import Criteria
from svcmstats.spline.engine import SplineFit
from svcmstats.spline.regression import solve
from svcmstats.spline.search import limits, minimise

# Groups whose means hold under this share of their due variance have been absorbed.
ABSORBED = 1e-3
MOST_REFINEMENTS = 6
# An innovation so far out that normal errors give one in a thousand series is a jump.
JUMP_LEVEL, MOST_JUMPS = 1e-3, 3


class Estimated(NamedTuple):
    """A correlation at its posterior mean, with its deviance and error variance."""

    correlation: Correlation
    deviance: float
    scale: float


def estimate_correlations(
    fit: SplineFit, working: WorkingModel, candidates: list[Correlation]
) -> WorkingModel:
    """Return the model with the correlations that the data show, and its scale."""
    if not candidates:
        return working
    criteria, influence, rows = fit.criteria, fit.influence, fit.rows
    weights, found = working.deviations(rows, -1), []
    if working.variance is not None:
        criteria = replace(criteria, gram=rows.total(lambda: influence.gram(weights())))
    for candidate in candidates:
        means = candidate.means(rows, influence, weights if working.variance else None)
        profile = CorrelationProfile(criteria, candidate, means, fit.log_lambda)
        if profile.is_estimable():
            found.append(_apart_from_jumps(profile, rows, weights))
    found.sort(key=lambda each: each.deviance)
    scale = found[0].scale if found else working.scale
    return WorkingModel(scale, working.variance, tuple(e.correlation for e in found))


def correlation_of_residuals(
    fit: SplineFit, working: WorkingModel, candidate: Correlation
) -> WorkingModel:
    """Do as `estimate_correlations`, for a series so long that the fit is exact."""
    rows, groups, weights = fit.rows, candidate.groups, working.deviations(fit.rows, -1)

    def work() -> tuple[Floats, Floats]:
        columns = np.array([np.ones(len(rows)), fit.residuals * weights()])
        return columns @ columns.T, np.transpose([*map(groups.totals, columns)])

    gram, sums = rows.total(work)
    criteria, means = (
        Criteria(gram, np.empty((0, 1)), rows.nobs),
        sums / np.sqrt(sums[:, :1]),
    )
    profile = CorrelationProfile(criteria, candidate, means, np.empty(0))
    if not profile.is_estimable():
        return working
    found = profile.estimate()
    return WorkingModel(found.scale, working.variance, (found.correlation,))


def _apart_from_jumps(
    profile: CorrelationProfile, rows: Rows, weights: Callable[[], Floats]
) -> Estimated:
    """Estimate a correlation, letting curves in time jump at outlying innovations.

    No spline can follow a large break, whose residuals would otherwise pass for
    persistent errors and hide it (compare Tsay's 1988 level shifts).
    """
    found, shifts = profile.estimate(), None
    for _ in range(MOST_JUMPS if found.correlation.persistence > 0 else 0):
        sizes = np.abs(profile.innovations(found.correlation))
        limit = special.ndtri(JUMP_LEVEL / 2 / len(sizes)) / special.ndtri(0.25)
        if sizes[1:].max() <= limit * np.median(sizes):
            break
        if shifts is None:
            shifts = _curves_in_time(rows, found.correlation.groups, weights)
        if not shifts.size:
            break
        after = np.arange(len(sizes)) > sizes[1:].argmax()
        profile = profile.with_columns(shifts * after[:, None])
        found = profile.estimate()
    return found


def _curves_in_time(rows: Rows, time: Groups, weights: Callable[[], Floats]) -> Floats:
    """Return the periods' scaled means of the regressors whose index is the time."""

    def work() -> list[Floats]:
        columns = [None, *rows.u, *(rows.x * weights())]
        return [time.totals(each) for each in columns]

    counts, *totals = rows.total(work)
    indices, x = np.split(np.array(totals), [len(rows.spreads)])
    steps = np.diff(indices / counts)
    in_time = (steps.min(axis=1) > -1e-9) | (steps.max(axis=1) < 1e-9)
    return (x[in_time[list(rows.index_of)]] / np.sqrt(counts)).T


class CorrelationProfile:
    """The restricted likelihood of a correlation, at the best lambdas for it.

    Parameters
    ----------
    means : ndarray of shape (groups, size + 1)
        The groups' scaled means of the columns whose cross products `criteria` has.
    """

    def __init__(
        self, criteria: Criteria, candidate: Correlation, means: Floats, start: Floats
    ) -> None:
        self.criteria, self.candidate, self.means = criteria, candidate, means
        self.parts, self.start = candidate.parts(means), start
        self.within = criteria.gram - means.T @ means
        self.lower, _, self.upper = limits(criteria)

    def with_columns(self, columns: Floats) -> CorrelationProfile:
        """Add regressors that are constant within groups, given their scaled means."""
        places = [len(self.within) - 1] * columns.shape[1]
        means = np.insert(self.means, places, columns, axis=1)
        gram = np.insert(np.insert(self.within, places, 0, 0), places, 0, 1)
        gram += means.T @ means
        # Damping lets a new column repeat others, or be zero.
        own = np.arange(places[0], len(gram) - 1)
        gram[own, own] += 1e-8 * self.criteria.nobs
        penalties = np.pad(self.criteria.penalties, [(0, 0), (0, len(places))])
        criteria = replace(self.criteria, gram=gram, penalties=penalties)
        return CorrelationProfile(criteria, self.candidate, means, self.start)

    def is_estimable(self) -> bool:
        """Say whether the groups' mean errors are free to differ."""
        net = np.append(solve(self.criteria, self.upper).coefficients, -1.0)
        variance = net @ self.criteria.gram @ net / self.criteria.nobs
        between = np.mean((self.means @ net) ** 2)
        return bool(variance > 1e-10 and between > ABSORBED * variance)

    def estimate(self) -> Estimated:
        """Take each of the correlation's parameters to its posterior mean, in turn."""
        correlation = self.candidate
        for name, parameter in correlation.unknowns:
            mean, error = self._posterior(correlation, name, parameter)
            correlation = correlation.with_value(name, mean)
            if name == "persistence":
                correlation = replace(correlation, persistence_error=error)
        criteria, deviance = self._whitened(correlation)[0], self.deviance(correlation)
        scale = criteria.variance(solve(criteria, self.start))
        return Estimated(correlation, deviance, scale)

    def innovations(self, correlation: Correlation) -> Floats:
        """Return the groups' whitened mean residuals, at the last lambdas."""
        coefficients = solve(self._whitened(correlation)[0], self.start).coefficients
        return correlation.whiten(self.means @ np.append(-coefficients, 1)[:, None])[
            :, 0
        ]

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
            if np.abs(points - mean).min() <= error:
                break
            wanted = [mean]
        return mean, error


def _integrate(
    points: Floats, deviances: Floats, parameter: Parameter
) -> tuple[float, float]:
    """Return the mean and deviation of the density that some deviances imply."""
    from scipy.interpolate import CubicSpline

    if (finite := np.isfinite(deviances)).sum() < 2:  # too few rows to tell
        return 0.0, 0.0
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
