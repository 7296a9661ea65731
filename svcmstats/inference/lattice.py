"""Points that stand for the rows' own values of a curve's indices, in a mean."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.rows import Rows
from svcmstats.inference.effects import between, index_grid

# An average's errors come from about twice this many points of each index, for a curve
# and for a surface.
AVERAGE_POINTS = 60, 12


@dataclass(frozen=True)
class Lattice:
    """Every combination of some points of each of `indices`."""

    indices: tuple[int, ...]
    axes: tuple[Floats, ...]

    @classmethod
    def following(cls, rows: Rows, indices: tuple[int, ...]) -> Lattice:
        """Follow the rows closely, on both sides of every break."""
        count = AVERAGE_POINTS[len(indices) - 1]
        axes = (index_grid(rows.spreads[i], count, rows.breaks(i)) for i in indices)
        return cls(indices, tuple(axes))

    @property
    def points(self) -> Floats:
        """The points, with a row for each index."""
        return np.reshape(np.meshgrid(*self.axes, indexing="ij"), (len(self.axes), -1))

    def spread(self, u: Floats, weights: Floats) -> Floats:
        """Share each row of `weights` among the points around all the indices `u`."""
        shape = [len(axis) for axis in self.axes]
        sides = [
            [(below, 1 - above), (below + 1, above)]
            for below, above in map(between, self.axes, u[list(self.indices)])
        ]
        total = np.zeros((len(weights), np.prod(shape)))
        for corner in product(*sides):
            places, shares = zip(*corner, strict=True)
            flat, share = np.ravel_multi_index(places, shape), np.prod(shares, axis=0)
            total += [np.bincount(flat, w * share, total.shape[1]) for w in weights]
        return total
