"""The curves over the sample's own index values: their means and their ranges."""

from __future__ import annotations

import numpy as np

from svcmstats._types import Floats, Ints
from svcmstats.core.fit import Fit
from svcmstats.core.moments import row_slices
from svcmstats.core.sums import Extremes, add_up
from svcmstats.inference.support import Support


def average_weights(
    fit: Fit, support: Support, curve: int, part: slice = slice(None)
) -> Floats:
    """Return the rows' weights, and zero where a curve is sparse or unknown."""
    rows, counted = fit.rows, ~fit.sparse[part]
    if curve in support.incomplete and support.stretches(curve) != [(0, 1)]:
        counted &= support.known_rows(curve, part)
    return counted * (1.0 if rows.weights is None else rows.weights[part])


def count_averaged(fit: Fit, support: Support) -> Ints:
    """Count the rows over which each curve is averaged."""
    rows, incomplete = fit.rows, support.incomplete
    counts = np.full(rows.n_curves, rows.nobs - fit.totals.sparse)
    if incomplete:
        counts[incomplete] = rows.total(
            lambda: np.array(
                [np.count_nonzero(average_weights(fit, support, c)) for c in incomplete]
            )
        )
    return counts


def describe(fit: Fit, support: Support) -> Floats:
    """Return each curve's mean, least and greatest value, less its `user_level`."""
    rows, p = fit.rows, fit.rows.n_curves
    to_user = rows.scaling.transform[:p, :p]
    plain = [curve for curve in range(p) if curve not in support.incomplete]
    # Curves that are known everywhere share their weights.
    sets = [*([curve] for curve in support.incomplete), *([plain] if plain else [])]

    def summarise(own: list[int], part: slice) -> tuple[float, Floats, Extremes]:
        weights = average_weights(fit, support, own[0], part)
        values = to_user[own] @ fit.coefficients[:, part]
        seen = values if weights.all() else values.compress(weights > 0, axis=1)
        return weights.sum(), values @ weights, Extremes.of(seen)

    def work() -> list[tuple[float, Floats, Extremes]]:
        parts = row_slices(len(rows), p)
        return add_up([[summarise(own, part) for own in sets] for part in parts])

    table = np.full((3, p), np.nan)
    for own, (weight, totals, seen) in zip(sets, rows.total(work), strict=True):
        if weight:  # a curve may be unknown at every row
            table[:, own] = totals / weight, seen.low, seen.high
    # A centred curve's mean is zero, but for rounding.
    table[0, np.abs(table[0]) < 1e-12 * (table[2] - table[1])] = 0
    return table
