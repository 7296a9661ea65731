"""The blocked pass over sorted rows that both engines share.

The index is cut into panels, and within a panel every curve is a combination of a
few local functions. A pass therefore costs a small matrix product for each panel,
whatever the number of panels, and its sums add over any split of the rows.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from svcmstats._types import Floats, Ints

# Numbers in a block's largest temporary array: small enough to stay in cache.
BLOCK_CELLS = 2**17
# Once glibc has freed an array this large, even an untouched one, it reuses the blocks'
# memory. Until then it faults each block in afresh, which is a fifth of a fit's time.
np.empty(24 * BLOCK_CELLS)


class LocalBasis(Protocol):
    """A few functions on each panel of the index."""

    @property
    def starts(self) -> Floats:
        """The lower edge of each panel."""

    @property
    def size(self) -> int:
        """The number of functions on a panel."""

    def evaluate(self, u: Floats, panel: Ints) -> Floats:
        """Return the functions of `panel` at `u`, with shape (size, n)."""


def locate(starts: Floats, u: Floats) -> Ints:
    """Return the panel of each value, in any order."""
    return np.searchsorted(starts[1:], u, side="right")


def locate_compactly(starts: Floats, u: Floats) -> Ints:
    """Return the panels in the smallest integer type, to keep for all the rows."""
    return locate(starts, u).astype(np.min_scalar_type(len(starts)))


@dataclass(frozen=True)
class Block:
    """Consecutive sorted rows, with their local functions.

    Attributes
    ----------
    rows : slice
    segments : list of (int, slice)
        Each panel that the block meets, and its rows within the block.
    basis : ndarray of shape (size, n)
    """

    rows: slice
    segments: list[tuple[int, slice]]
    basis: Floats

    def accumulate(self, totals: Floats, left: Floats, right: Floats) -> None:
        """Add the cross products of `left` and `right` to each panel's total."""
        for panel, part in self.segments:
            totals[panel] += left[:, part] @ right[:, part].T

    def apply(self, matrices: Floats, values: Floats) -> Floats:
        """Multiply each row's `values` by the matrix of its panel."""
        product = np.empty((matrices.shape[1], values.shape[1]))
        for panel, part in self.segments:
            np.matmul(matrices[panel], values[:, part], out=product[:, part])
        return product


def blocks(
    u: Floats, basis: LocalBasis, width: int, part: slice = slice(None)
) -> Iterator[Block]:
    """Walk `part` of sorted `u` in blocks sized for arrays of `width` numbers a row."""
    edges = [0, *np.searchsorted(u, basis.starts[1:]).tolist(), len(u)]
    for rows in row_slices(len(u), width, part):
        start, stop = rows.start, rows.stop
        segments = [
            (panel, slice(max(edges[panel], start) - start, min(end, stop) - start))
            for panel in range(bisect_right(edges, start) - 1, bisect_left(edges, stop))
            if (end := edges[panel + 1]) > edges[panel]
        ]
        panel = np.array([panel for panel, _ in segments])
        if len(segments) > 1:  # one panel broadcasts, which spares a look-up a row
            panel = panel.repeat([own.stop - own.start for _, own in segments])
        yield Block(rows, segments, basis.evaluate(u[rows], panel))


def row_slices(nobs: int, width: int, part: slice = slice(None)) -> Iterator[slice]:
    """Cut `part` of the rows into runs sized for arrays of `width` numbers a row."""
    first, last, _ = part.indices(nobs)
    step = max(BLOCK_CELLS // max(width, 1), 512)
    return (slice(start, min(start + step, last)) for start in range(first, last, step))


def take_rows(columns: Floats, part: slice | Ints) -> Floats:
    """Return ``columns[:, part]``, which `take` gathers several times as fast."""
    return columns[:, part] if isinstance(part, slice) else columns.take(part, axis=1)


def expand(regressors: Floats, basis: Floats, out: Floats | None = None) -> Floats:
    """Multiply each regressor by each function, keeping a regressor's together."""
    shaped = None if out is None else out.reshape(len(regressors), *basis.shape)
    product = np.multiply(regressors[:, None, :], basis, out=shaped)
    return product.reshape(-1, basis.shape[1])
