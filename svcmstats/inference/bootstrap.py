"""The generalized likelihood ratio test, by wild bootstrap."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.groups import Groups
from svcmstats.core.progress import progress
from svcmstats.core.scores import group_scores
from svcmstats.inference.errors import INTERPOLATED
from svcmstats.inference.reduced_form import for_curves
from svcmstats.inference.series import Series
from svcmstats.inference.tests import NOISE_FLOOR, CurveTest, departures


def bootstrap_test(
    series: Series,
    curves: Sequence[int],
    null: str,
    replicates: int,
    rng: np.random.Generator,
) -> CurveTest:
    """Compare ``n / 2 * log(RSS0 / RSS1)`` with its values under the null.

    RSS0 is that of the null model, and RSS1 that of the model in which the tested
    curves are smoothed. Flipping the signs of null residuals leaves their sum of
    squares alone, so both follow from each replicate's summed scores, and all
    replicates from one matrix product.
    """
    series = for_curves(series, curves, null, smooth_others=False)
    fit, found = series.fit, departures(series, curves, null)
    if not len(found.weights):
        return CurveTest()
    nobs, size = fit.rows.nobs, fit.system.size
    loadings, kept = found.scores.loadings[:, :size], 1 - (1 - found.weights) ** 2

    def statistic(scores: Floats, unexplained: Floats | float) -> Floats:
        null_rss = unexplained + (scores**2).sum(axis=-1) + NOISE_FLOOR * nobs
        return -nobs / 2 * np.log1p(-(scores**2 @ kept) / null_rss)

    observed = statistic(found.scores.value, fit.totals.squared_residuals)
    # Under the null, the tested components are neither fitted nor estimated.
    coefficients = fit.solution.coefficients - found.scores.value @ loadings
    inverse = fit.solution.inverse - loadings.T @ loadings
    residuals, leverage = fit.regression.residuals_and_leverage(coefficients, inverse)
    residuals = fit.regression.innovations(coefficients, residuals)
    scale = np.ones(replicates)
    if series.sandwich.errors.groups:
        tested = found.scores.combine(np.diag(np.sqrt(kept)))
        seen, doubt = series.sandwich.seen_under(tested, inverse), series.doubt(tested)
        scale = np.exp(doubt * rng.standard_normal(replicates) / 2) / np.sqrt(seen)
    else:
        residuals /= np.sqrt(1 - leverage.clip(max=INTERPOLATED))
    groups = _units(series)
    sums = np.zeros((replicates, size))
    with progress(groups.count, "Bootstrap") as bar:
        for scores in group_scores(fit.influence, residuals, groups):
            signs = rng.integers(0, 2, (replicates, len(scores)), dtype=np.int8) * 2 - 1
            sums += signs.astype(float) @ scores[:, :size]
            bar.update(len(scores))
    explained = np.einsum("bi,bi->b", sums @ fit.solution.inverse, sums)
    simulated = statistic(
        scale[:, None] * sums @ loadings.T, (residuals @ residuals - explained).clip(0)
    )
    pvalue = (1 + np.sum(simulated >= observed * (1 - 1e-9))) / (1 + replicates)
    return CurveTest(float(observed), float(kept.sum()), float(pvalue))


def _units(series: Series) -> Groups:
    """Return the groups of rows whose signs flip together."""
    errors, nobs = series.sandwich.errors, series.fit.rows.nobs
    if not errors.groups:
        return Groups("", np.arange(nobs), nobs)
    coarsest = min(errors.groups, key=lambda each: each.count)
    return coarsest.merged(errors.blocks(coarsest))
