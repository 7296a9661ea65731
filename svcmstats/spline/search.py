"""Joint choice of all lambdas by Newton's method."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from svcmstats._types import Floats
from svcmstats.core import progress
from svcmstats.core.fit import Search
from svcmstats.core.threads import blas_for
from svcmstats.spline.criteria import Criteria, Score

NAMES = {"gcv": "modified GCV", "reml": "REML", "cv": "grouped CV"}
MOST_STEPS = 100
# Among evenly spread rows, halving points are at most about 2 apart.
OUTLIER_GAP = 8.0
# A bend counts as having at most this multiple of the null space's information.
MOST_INFLATION = 10


def choose_lambdas(
    criteria: Criteria, smoothing: str, fixed: Floats, start: Floats | None = None
) -> tuple[Floats, Search]:
    """Return the log lambdas that minimise a criterion.

    `fixed` holds the log lambdas that the user gave, and NaN for the others.
    """
    lower, guess, upper = limits(criteria)
    free = np.isnan(fixed) & criteria.penalties.any(axis=1)
    held = np.where(np.isnan(fixed), 0.0, fixed)
    if not free.any():
        return held, Search()
    lower, upper = np.where(free, lower, held), np.where(free, upper, held)
    point = (guess if start is None else start).clip(lower, upper)
    with blas_for(len(criteria.gram)):
        if smoothing != "reml" and start is None:
            # REML seldom has a second minimum, and prediction criteria often do, at
            # too little smoothing. So they descend from the REML solution.
            point, _, _ = minimise(criteria.reml, point, lower, upper, tolerance=1.0)
        point, _, converged = minimise(
            getattr(criteria, smoothing), point, lower, upper
        )
    bound = "lower" if (point <= lower)[free].any() else None
    return point, Search(NAMES[smoothing], bound, converged)


def halving_points(criteria: Criteria) -> list[Floats]:
    """Return the log lambdas at which each penalty halves its functions, in order.

    A function of information d and penalty s keeps ``d / (d + lambda s)`` of itself.
    """
    information, points = criteria.gram.diagonal()[:-1], list[Floats]()
    free = information * ~criteria.penalties.any(axis=0)
    for penalty, place in zip(criteria.penalties, criteria.places, strict=True):
        if not len(rough := np.flatnonzero(penalty)):
            points.append(np.zeros(1))
            continue
        # Outliers inflate a bend's information, and not that of the null space.
        most = MOST_INFLATION * free[place].max() or np.inf
        typical = min(information[rough].mean(), most)
        points.append(np.log(typical / np.sort(penalty[rough])))
    return points


def nearly_straight(criteria: Criteria) -> Floats:
    """Return the log lambdas at which curves keep about three degrees of freedom."""
    found = []
    for points in halving_points(criteria):
        # Bends that lie far apart from the rest only reach out to outlying rows.
        gaps = np.flatnonzero(np.diff(points) < -OUTLIER_GAP)
        found.append(points[gaps.max(initial=-1) + 1 :][:2].min())
    return np.array(found)


def limits(criteria: Criteria) -> tuple[Floats, Floats, Floats]:
    """Return log lambdas for no smoothing, for a few degrees of freedom, and lines."""
    points = halving_points(criteria)
    found = [(each[-1] - 7, each[len(each) // 4], each[0] + 16) for each in points]
    lower, guess, upper = np.reshape(found, (-1, 3)).T
    return lower, guess, upper


def minimise(
    criterion: Callable[[Floats], Score],
    point: Floats,
    lower: Floats,
    upper: Floats,
    tolerance: float = 0.01,
) -> tuple[Floats, float, bool]:
    """Minimise within bounds; return the point, the value, and if it converged."""

    def score(at: Floats) -> Score:
        progress.step()
        try:
            return criterion(at)
        except np.linalg.LinAlgError:
            return np.inf, np.zeros(len(at)), np.eye(len(at))

    value, gradient, hessian = score(point)
    while np.isinf(value) and (point < upper).any():  # too rough to be scored
        point = np.minimum(point + 3, upper)
        value, gradient, hessian = score(point)
    for _ in range(MOST_STEPS):
        moving = np.where(gradient > 0, point > lower, point < upper)
        curvature, axes = np.linalg.eigh(hessian[moving][:, moving])
        along = axes.T @ gradient[moving]
        # Going downhill along every axis, a few units at most, copes with saddles.
        lengths = (-along / np.maximum(np.abs(curvature), 1e-9)).clip(-3, 3)
        step = np.zeros(len(point))
        step[moving] = axes @ lengths
        if -along @ lengths < tolerance:  # so small a step needs no check
            return (point + step).clip(lower, upper), value + along @ lengths / 2, True
        for _ in range(8):
            trial = (point + step).clip(lower, upper)
            result = score(trial)
            if result[0] < value:
                break
            step /= 3
        else:
            return point, value, True  # no descent is left above rounding
        point, (value, gradient, hessian) = trial, result
    return point, value, False
