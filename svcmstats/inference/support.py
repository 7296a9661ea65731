"""Where along its index the data say nothing about a curve."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from svcmstats._types import Bools, Floats, Ints
from svcmstats.core.moments import locate
from svcmstats.core.rows import Rows
from svcmstats.core.spread import sort_unit
from svcmstats.core.sums import Extremes
from svcmstats.smooths import smooth_of, smooths_of

# The index is cut into BINS by rank. A stretch counts when it spans INNER of them,
# or EDGE at either end; smoothing bridges shorter ones.
BINS, INNER, EDGE = 100, 20, 10


@dataclass(frozen=True)
class NullSpaces:
    """The combinations c of the curves on one index with ``x @ c = 0`` in each bin.

    Attributes
    ----------
    edges : ndarray of shape (bins + 1,)
    null : ndarray of shape (bins, p, p)
        A sum of projections on those combinations, on the standardised scale.
    """

    index: int
    edges: Floats
    null: Floats


@dataclass(frozen=True)
class Support:
    """Long stretches over which regressors are zero or multiples of each other."""

    rows: Rows
    null_spaces: tuple[NullSpaces, ...]

    @classmethod
    def from_rows(cls, rows: Rows) -> Support:
        """Look along each index."""
        indices = {index for smooth in smooths_of(rows) for index in smooth.indices}
        found = (_find_null_spaces(rows, index) for index in indices)
        return cls(rows, tuple(each for each in found if each is not None))

    @cached_property
    def active(self) -> Ints:
        """The number of rows in which each curve's regressor is not zero."""
        rows = self.rows
        counts = rows.total(lambda: np.array([np.count_nonzero(x) for x in rows.x]))
        return np.where(rows.scaling.centre[: rows.n_curves] == 0, counts, rows.nobs)

    def active_range(self, curve: int, axis: int = 0) -> tuple[float, float]:
        """Return the range of an index over which a curve's regressor is not zero."""
        rows, index = self.rows, smooth_of(self.rows, curve).indices[axis]
        found = rows.total(lambda: Extremes.of(rows.u[index, rows.x[curve] != 0]))
        return float(found.low), float(found.high)

    def unknown(self, at: Floats, x: Floats) -> Bools:
        """Say which combinations `x` (p, m) of curves at `at` (k, m) are unknown."""
        unknown = np.zeros(x.shape[1], dtype=bool)
        for spaces in self.null_spaces:
            null = spaces.null[locate(spaces.edges[:-1], at[spaces.index])]
            unknown |= np.einsum("im,mij,jm->m", x, null, x) > 1e-8 * (x**2).sum(axis=0)
        return unknown

    def stretches(self, curve: int, axis: int = 0) -> list[tuple[float, float]]:
        """Return the ranges of one of a curve's unit indices where it is unknown."""
        stretches: list[tuple[float, float]] = []
        direction = self.rows.scaling.transform[curve, : self.rows.n_curves]
        for spaces in self.null_spaces:
            if spaces.index == smooth_of(self.rows, curve).indices[axis]:
                unknown = (
                    spaces.null @ direction @ direction > 1e-8 * direction @ direction
                )
                turns = np.flatnonzero(np.diff(unknown, prepend=False, append=False))
                stretches += [
                    tuple(pair) for pair in spaces.edges[turns].reshape(-1, 2)
                ]
        return stretches

    def known(self, curve: int, at: Floats) -> Bools:
        """Say at which points, with a row for each of its indices, a curve is known."""
        known = np.ones(at.shape[-1], dtype=bool)
        for axis, u in enumerate(np.atleast_2d(at)):
            for low, high in self.stretches(curve, axis):
                known &= (u < low) | (u > high)
        return known

    def known_rows(self, curve: int, part: slice) -> Bools:
        """Say at which of some rows a curve is known."""
        return self.known(curve, self.rows.u[smooth_of(self.rows, curve).indices, part])

    @cached_property
    def incomplete(self) -> list[int]:
        """The curves that are unknown somewhere."""
        return [
            curve
            for curve, smooth in enumerate(smooths_of(self.rows))
            if any(self.stretches(curve, axis) for axis in range(len(smooth.indices)))
        ]


def _find_null_spaces(rows: Rows, index: int) -> NullSpaces | None:
    own = [c for c, smooth in enumerate(smooths_of(rows)) if index in smooth.indices]
    spread = rows.spreads[index]

    def regressors() -> Floats:
        x = rows.x if len(own) == rows.n_curves else rows.x[own]
        return x.take(sort_unit(rows.u[index])[0], axis=1) if index else x

    if rows.in_memory and rows.weights is None:
        # Only an intercept repeats its values in most models, and it is never zero.
        repeats = [np.count_nonzero(each[1:] == each[:-1]) for each in regressors()]
        if all(count in (0, rows.nobs - 1) for count in repeats):
            return None
    values = spread.quantiles(np.linspace(0, 1, min(BINS, len(spread.distinct)) + 1))
    cuts = np.unique(np.append(spread.rows_below(values[:-1]), rows.nobs))
    starts, bins = spread.at_rank(cuts[:-1]), len(cuts) - 1

    def bin_grams() -> Floats:
        x, u = regressors(), np.sort(rows.u[index]) if index else rows.u[0]
        parts = pairwise([*np.searchsorted(u, starts), len(u)])
        return np.array([x[:, low:high] @ x[:, low:high].T for low, high in parts])

    grams = rows.total(bin_grams)
    running = np.cumsum([np.zeros_like(grams[0]), *grams], axis=0)

    inner, edge = -(-INNER * bins // BINS), -(-EDGE * bins // BINS)
    spans = [(start, start + inner) for start in range(bins - inner + 1)]
    spans += [(0, n) for n in range(edge, inner)]
    spans += [(bins - n, bins) for n in range(edge, inner)]
    first, last = np.array(spans).T
    sizes, axes = np.linalg.eigh(running[last] - running[first])
    counts = cuts[last] - cuts[first]
    flat = sizes < 1e-12 * counts[:, None]
    flat &= counts[:, None] >= max(15, 3 * len(own))
    if not flat.any():
        return None
    null = np.zeros((bins, rows.n_curves, rows.n_curves))
    for span in np.flatnonzero(flat.any(axis=1)):
        directions = np.zeros((rows.n_curves, flat[span].sum()))
        directions[own] = axes[span][:, flat[span]]
        null[first[span] : last[span]] += directions @ directions.T
    middles = (spread.at_rank(cuts[1:-1] - 1) + starts[1:]) / 2
    return NullSpaces(index, np.concatenate([[0.0], middles, [1.0]]), null)
