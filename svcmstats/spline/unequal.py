"""GCV for errors of unequal variance.

GCV charges each degree of freedom the average error variance. Where the influential
rows are also the noisy ones, that is too little, and the curves chase their noise.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svcmstats._types import Floats
from svcmstats.spline.criteria import Criteria
from svcmstats.spline.engine import SplineFit, finish
from svcmstats.spline.regression import Smoothed, solve
from svcmstats.spline.search import choose_lambdas, halving_points

# A residual beyond this many standard deviations counts as if it were that many.
OUTLYING = 4.0


def resmooth(fit: SplineFit, lam: Floats) -> SplineFit:
    """Choose the lambdas that `lam` leaves open again, if GCV has undercharged."""
    if not _undercharged(fit):
        return fit
    fixed = np.where(np.isnan(lam), np.nan, fit.log_lambda)
    criteria = _robust_criteria(fit)
    # REML is misled as GCV was, so this search starts from nearly straight curves.
    start = np.array([each[:2].min() for each in halving_points(criteria)])
    log_lambda, search = choose_lambdas(criteria, "gcv", fixed, start)
    search = replace(search, criterion="robust GCV")
    solution = solve(fit.criteria, log_lambda)
    return finish(Smoothed(fit.regression, fit.criteria, log_lambda, search, solution))


def _robust_criteria(fit: SplineFit) -> Criteria:
    """Charge a bend for the noise of its rows, and let no few rows vouch for it."""
    # Left-out residuals show the noise that the first fit has already chased.
    residuals = fit.residuals / np.maximum(1 - fit.leverage, 0.2) * ~fit.sparse
    limit = OUTLYING * np.sqrt(np.mean(residuals**2))
    excess = residuals - residuals.clip(-limit, limit)
    noise = fit.influence.gram(residuals) / np.mean((residuals - excess) ** 2)
    # These are the cross products once the outliers' responses are pulled in.
    gram, outliers = fit.criteria.gram.copy(), np.flatnonzero(excess)
    if len(outliers):
        (moved,) = fit.influence.sums(outliers, np.array([0, len(outliers)]), excess)
        gram[-1] -= moved
        gram[:, -1] -= moved
        gram[-1, -1] += excess @ excess
    return replace(fit.criteria, gram=gram, noise=noise[:-1, :-1])


def _undercharged(fit: SplineFit) -> bool:
    """Say whether leverage clearly goes with large residuals."""
    leverage = np.where(fit.sparse, 0.0, fit.leverage)
    variances = fit.residuals**2
    variances /= np.maximum(1 - leverage, 0.04)
    if not variances.any():
        return False
    excess = leverage @ variances / (leverage.sum() * variances.mean()) - 1
    chance = np.sqrt(2 * len(leverage) * leverage.var()) / leverage.sum()
    return bool(excess > max(0.25, 3 * chance))
