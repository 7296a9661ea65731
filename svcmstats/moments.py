"""The blocked pass over sorted rows that both engines share.

The index is cut into panels, and within a panel every curve is a combination of a
few local functions. A pass therefore costs a small matrix product for each panel,
whatever the number of panels, and its sums add over any split of the rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from svcmstats._types import Floats, Ints

# Numbers in a block's largest temporary array: small enough to stay in cache.
BLOCK_CELLS = 2**17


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


def blocks(u: Floats, basis: LocalBasis, width: int) -> Iterator[Block]:
    """Walk sorted `u` in blocks sized for arrays of `width` numbers a row."""
    edges = np.concatenate([[0], np.searchsorted(u, basis.starts[1:]), [len(u)]])
    for rows in row_slices(len(u), width):
        cuts = edges.clip(rows.start, rows.stop) - rows.start
        counts = cuts[1:] - cuts[:-1]
        panels = np.flatnonzero(counts)
        bounds = pairwise([*cuts[panels].tolist(), rows.stop - rows.start])
        segments = [
            (panel, slice(*bound))
            for panel, bound in zip(panels.tolist(), bounds, strict=True)
        ]
        # One panel broadcasts, which spares a look-up for every row.
        panel = panels if len(panels) == 1 else panels.repeat(counts[panels])
        yield Block(rows, segments, basis.evaluate(u[rows], panel))


def row_slices(nobs: int, width: int) -> Iterator[slice]:
    """Cut the rows into runs sized for arrays of `width` numbers a row."""
    step = max(BLOCK_CELLS // max(width, 1), 512)
    return (slice(start, min(start + step, nobs)) for start in range(0, nobs, step))


def expand(regressors: Floats, basis: Floats) -> Floats:
    """Multiply each regressor by each function, keeping a regressor's together."""
    return (regressors[:, None, :] * basis).reshape(-1, basis.shape[1])
