"""The points of its index at which a curve is shown, and those that trace it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Estimands, Fit
from svcmstats.inference.covariance import Pooled, Sandwich
from svcmstats.inference.intervals import shadow_of
from svcmstats.smooths import smooth_of

GRID_POINTS = 100


def default_grid(fit: Fit, curve: int) -> Floats:
    """Return evenly spaced points over the bulk of a curve's index."""
    return smooth_of(fit.rows, curve).grid(GRID_POINTS).squeeze()


def trace_grid(fit: Fit, curve: int) -> Floats:
    """Return about three points for each degree of freedom, which trace a curve."""
    return smooth_of(fit.rows, curve).grid(34 if fit.edf[curve] < 14 else GRID_POINTS)


def pool_of(sandwich: Sandwich, curves: Sequence[int]) -> Pooled | None:
    """Pool some curves, for estimates that rest on their values at a few points.

    Conventional errors need no pool, since they are statsmodels' as they stand.
    """
    if sandwich.errors.conventional or not curves:
        return None
    rows, parts = sandwich.fit.rows, []
    for smooth in (smooth_of(rows, curve) for curve in curves):
        points = smooth.grid(max(GRID_POINTS // 3 // len(curves), 4))
        parts.append(np.zeros((len(rows.spreads), points.shape[1])))
        parts[-1][smooth.indices, :] = points
    owners = np.repeat(curves, [part.shape[1] for part in parts])

    def target(fit: Fit, debias: bool) -> Estimands:
        return fit.estimands(np.hstack(parts), rows.scaling.transform[owners].T)

    return sandwich.pool_evenly(
        target(sandwich.fit, False), shadow_of(sandwich, target)
    )
