"""GCV for errors of unequal variance.

GCV charges each degree of freedom the average error variance. Where the influential
rows are also the noisy ones, that is too little, and the curves chase their noise.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svcmstats._types import Floats
from svcmstats.spline.engine import SplineFit, finish
from svcmstats.spline.regression import Smoothed, solve
from svcmstats.spline.search import choose_lambdas, halving_points


def resmooth(fit: SplineFit, lam: Floats) -> SplineFit:
    """Choose the lambdas that `lam` leaves open again, if GCV has undercharged."""
    if not _undercharged(fit):
        return fit
    size = fit.system.size
    fixed = np.where(np.isnan(lam), np.nan, fit.log_lambda)
    # Left-out residuals show the noise that the first fit has already chased.
    residuals = fit.residuals / np.maximum(1 - fit.leverage, 0.2) * ~fit.sparse
    noise = fit.influence.gram(residuals)[:size, :size] / np.mean(residuals**2)
    criteria = replace(fit.criteria, noise=noise)
    # REML is misled as GCV was, so this search starts from nearly straight curves.
    start = np.array([each[:2].min() for each in halving_points(criteria)])
    log_lambda, search = choose_lambdas(criteria, "gcv", fixed, start)
    search = replace(search, criterion="robust GCV")
    solution = solve(criteria, log_lambda)
    return finish(Smoothed(fit.regression, criteria, log_lambda, search, solution))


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
