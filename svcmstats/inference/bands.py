"""The points of its index at which a curve is shown, and those that trace it."""

from __future__ import annotations

from svcmstats._types import Floats
from svcmstats.core.fit import Fit
from svcmstats.smooths import smooth_of

GRID_POINTS = 100


def default_grid(fit: Fit, curve: int) -> Floats:
    """Return evenly spaced points over the bulk of a curve's index."""
    return smooth_of(fit.rows, curve).grid(GRID_POINTS).squeeze()


def trace_grid(fit: Fit, curve: int) -> Floats:
    """Return about three points for each degree of freedom, which trace a curve."""
    return smooth_of(fit.rows, curve).grid(34 if fit.edf[curve] < 14 else GRID_POINTS)
