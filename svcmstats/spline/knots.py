"""Where the knots go."""

from __future__ import annotations

import numpy as np

from svcmstats._types import Floats
from svcmstats.spread import Spread

FEWEST_PANELS = 24


def quantile_knots(spread: Spread, count: int) -> Floats:
    """Put `count` interior knots at quantiles of the index's distinct values."""
    if count >= len(spread.distinct) - 2:
        return spread.distinct[1:-1]
    return spread.quantiles(np.arange(1, count + 1) / (count + 1))


def default_knots(spread: Spread, panels: int) -> Floats:
    """Put knots at quantiles, and between the bulk and any outliers."""
    knots = np.union1d(quantile_knots(spread, panels - 1), spread.bulk)
    return knots[(knots > 0) & (knots < 1)]


def knot_ladder(spread: Spread) -> list[Floats]:
    """Return ever finer sets of knots, to about the 10 n^(2/9) of Kim and Gu (2004)."""
    most = min(max(10 * spread.nobs ** (2 / 9), 30), len(spread.distinct) - 1)
    doublings = max(round(np.log2(most / FEWEST_PANELS)), most > FEWEST_PANELS)
    return [default_knots(spread, FEWEST_PANELS << k) for k in range(doublings + 1)]
