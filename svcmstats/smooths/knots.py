"""Where the knots go."""

from __future__ import annotations

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.spread import Spread

FEWEST_PANELS, MANY_CURVES = 24, 8


def quantile_knots(spread: Spread, count: int) -> Floats:
    """Put `count` interior knots at quantiles of the index's distinct values."""
    if count >= len(spread.distinct) - 2:
        return spread.distinct[1:-1]
    return spread.quantiles(np.arange(1, count + 1) / (count + 1))


def default_knots(spread: Spread, panels: int) -> Floats:
    """Put knots at quantiles, and between the bulk and any outliers."""
    knots = np.union1d(quantile_knots(spread, panels - 1), spread.bulk)
    return knots[(knots > 0) & (knots < 1)]


def knot_ladder(spread: Spread, n_curves: int) -> list[Floats]:
    """Return ever finer sets of knots, to about the 10 n^(2/9) of Kim and Gu (2004)."""
    most = min(max(10 * spread.nobs ** (2 / 9), 30), len(spread.distinct) - 1)
    doublings = max(round(np.log2(max(most, 1) / FEWEST_PANELS)), most > FEWEST_PANELS)
    # The search costs the cube of all the curves' knots, so many start with fewer.
    first = -1 if n_curves >= MANY_CURVES else 0
    counts = (int(FEWEST_PANELS * 2**k) for k in range(first, doublings + 1))
    return [default_knots(spread, count) for count in counts]
