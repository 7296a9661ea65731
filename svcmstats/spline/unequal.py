"""GCV for errors of unequal variance.

GCV charges each degree of freedom the average error variance. Where the influential
rows are also the noisy ones, that is too little, and the curves chase their noise.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Search
from svcmstats.core.moments import row_slices
from svcmstats.core.sums import add_up
from svcmstats.spline.criteria import Criteria
from svcmstats.spline.engine import SplineFit, finish
from svcmstats.spline.regression import Smoothed, solve
from svcmstats.spline.search import choose_lambdas, nearly_straight

# A residual beyond this many standard deviations counts as if it were that many.
OUTLYING = 4.0
ROBUST_GCV = "robust GCV"


def resmooth(fit: SplineFit, lam: Floats) -> SplineFit:
    """Choose the lambdas that `lam` leaves open again, if GCV has undercharged."""
    if not _undercharged(fit):
        return fit
    fixed = np.where(np.isnan(lam), np.nan, fit.log_lambda)
    criteria = _robust_criteria(fit)
    # REML is misled as GCV was, so this search starts from nearly straight curves.
    start = nearly_straight(criteria)
    log_lambda, search = choose_lambdas(criteria, "gcv", fixed, start)
    return _moved(fit, log_lambda, replace(search, criterion=ROBUST_GCV))


def criteria_behind(fit: SplineFit) -> Criteria:
    """Return the criteria that chose a fit's lambdas; robust ones are made again."""
    if fit.search.criterion != ROBUST_GCV:
        return fit.criteria
    free = np.full(len(fit.log_lambda), np.nan)
    return _robust_criteria(_moved(fit, *choose_lambdas(fit.criteria, "gcv", free)))


def _moved(fit: SplineFit, log_lambda: Floats, search: Search) -> SplineFit:
    solution = solve(fit.criteria, log_lambda)
    return finish(Smoothed(fit.regression, fit.criteria, log_lambda, search, solution))


def _robust_criteria(fit: SplineFit) -> Criteria:
    """Charge a bend for the noise of its rows, and let no few rows vouch for it."""
    rows = fit.rows

    def left_out() -> Floats:
        """Return residuals that show the noise which the first fit has chased."""
        return fit.residuals / np.maximum(1 - fit.leverage, 0.2) * ~fit.sparse

    squares = rows.total(lambda: float(np.sum(left_out() ** 2)))
    limit = OUTLYING * np.sqrt(squares / rows.nobs)

    def work() -> tuple[Floats, float, Floats, float]:
        residuals = left_out()
        clipped = residuals.clip(-limit, limit)
        excess, moved = residuals - clipped, np.zeros(fit.influence.size)
        if len(outliers := np.flatnonzero(excess)):
            (moved,) = fit.influence.sums(
                outliers, np.array([0, len(outliers)]), excess
            )
        return fit.influence.gram(residuals), clipped @ clipped, moved, excess @ excess

    noise, squares, moved, removed = rows.total(work)
    # These are the cross products once the outliers' responses are pulled in.
    gram = fit.criteria.gram.copy()
    gram[-1] -= moved
    gram[:, -1] -= moved
    gram[-1, -1] += removed
    return replace(fit.criteria, gram=gram, noise=noise[:-1, :-1] * rows.nobs / squares)


def _undercharged(fit: SplineFit) -> bool:
    """Say whether leverage clearly goes with large residuals."""

    def sums(part: slice) -> Floats:
        h = np.where(fit.sparse[part], 0.0, fit.leverage[part])
        variances = fit.residuals[part] ** 2 / np.maximum(1 - h, 0.04)
        return np.array([h.sum(), h @ h, variances.sum(), h @ variances])

    rows = fit.rows
    totals = rows.total(lambda: add_up([sums(p) for p in row_slices(len(rows), 8)]))
    leverage, squares, variance, product = totals / rows.nobs
    if not variance:
        return False
    chance = np.sqrt(2 * max(squares / leverage**2 - 1, 0) / rows.nobs)
    return bool(product / (leverage * variance) - 1 > max(0.25, 3 * chance))
