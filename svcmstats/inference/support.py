"""Where along its index the data say nothing about a curve."""

from __future__ import annotations

from collections.abc import Iterator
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
# A shorter stretch at an end counts if a regressor is always off there, or a dummy
# always on, in more rows than chance would give with this probability.
BY_CHANCE = 1e-4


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
    """Where there are no rows, or regressors are zero or multiples of each other."""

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

    def in_gap(self, curve: int, at: Floats) -> Bools:
        """Say which points, with a row for each of a curve's indices, lie in a gap."""
        return smooth_of(self.rows, curve).in_gap(np.atleast_2d(at))

    def unknown(self, at: Floats, x: Floats, *, bridge: bool = False) -> Bools:
        """Say which combinations `x` (p, m) of curves at `at` (k, m) are unknown.

        With `bridge`, curves count as known across gaps.
        """
        unknown = np.zeros(x.shape[1], dtype=bool)
        for curve, smooth in enumerate([] if bridge else smooths_of(self.rows)):
            unknown |= self.in_gap(curve, at[list(smooth.indices)]) & (x[curve] != 0)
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

    def known(self, curve: int, at: Floats, *, bridge: bool = False) -> Bools:
        """Say at which points, with a row for each of its indices, a curve is known."""
        known = np.ones(at.shape[-1], bool) if bridge else ~self.in_gap(curve, at)
        for axis, u in enumerate(np.atleast_2d(at)):
            for low, high in self.stretches(curve, axis):
                known &= (u < low) | (u > high)
        return known

    def known_rows(self, curve: int, part: slice) -> Bools:
        """Say at which of some rows a curve is known."""
        at = self.rows.u[smooth_of(self.rows, curve).indices, part]
        known = self.known(curve, at, bridge=True)  # no row lies in a gap
        return known & self.rows.placed(self.rows.curves[curve].indices, part)

    @cached_property
    def incomplete(self) -> list[int]:
        """The curves that are unknown somewhere, or at rows without their index."""
        return [
            curve
            for curve, smooth in enumerate(smooths_of(self.rows))
            if any(self.stretches(curve, axis) for axis in range(len(smooth.indices)))
            or self.rows.absent.keys() & set(smooth.indices)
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
    # The last values of a discrete index may hold too few rows to count by themselves.
    lengths = range(edge, inner if bins == BINS else max(bins // 2 + 1, inner))
    spans += [(0, n) for n in lengths] + [(bins - n, bins) for n in lengths]
    first, last = np.array(spans).T
    sizes, axes = np.linalg.eigh(running[last] - running[first])
    counts = cuts[last] - cuts[first]
    flat = sizes < 1e-12 * counts[:, None]
    flat &= counts[:, None] >= max(15, 3 * len(own))
    ends = list(_idle_ends(rows, own, grams, cuts))
    if not flat.any() and not ends:
        return None
    null = np.zeros((bins, rows.n_curves, rows.n_curves))
    for span in np.flatnonzero(flat.any(axis=1)):
        directions = np.zeros((rows.n_curves, flat[span].sum()))
        directions[own] = axes[span][:, flat[span]]
        null[first[span] : last[span]] += directions @ directions.T
    for part, direction in ends:
        null[part] += np.outer(direction, direction)
    middles = (spread.at_rank(cuts[1:-1] - 1) + starts[1:]) / 2
    return NullSpaces(index, np.concatenate([[0.0], middles, [1.0]]), null)


def _idle_ends(
    rows: Rows, own: list[int], grams: Floats, cuts: Ints
) -> Iterator[tuple[slice, Floats]]:
    """Yield the bins at each end in which a regressor stays at 0, or a dummy at 1.

    Each comes with the combination of standardised regressors that is then zero.
    """
    means, variances = rows.levels.means, rows.levels.variances
    centre, scale = rows.scaling.centre, rows.scaling.scale
    intercept = next((curve for curve in own if not variances[curve]), None)
    for curve in own:
        is_dummy = np.isclose(variances[curve], means[curve] * (1 - means[curve]))
        for level in (0.0, 1.0)[: 1 + is_dummy] if variances[curve] else ():
            direction = np.eye(rows.n_curves)[curve]
            if level != centre[curve]:
                if intercept is None:
                    continue
                direction[intercept] = (centre[curve] - level) / scale[curve]
                direction[intercept] *= scale[intercept] / means[intercept]
            direction /= np.linalg.norm(direction)
            moves = grams @ direction[own] @ direction[own] > 1e-12 * np.diff(cuts)
            if not moves.any():
                continue
            # Cantelli's bound on the share of rows at the level; exact for a dummy.
            share = variances[curve] / (variances[curve] + (means[curve] - level) ** 2)
            first, last = np.flatnonzero(moves)[[0, -1]]
            for start, stop in ((0, first), (last + 1, len(grams))):
                if share ** (cuts[stop] - cuts[start]) < BY_CHANCE:
                    yield slice(start, stop), direction
