"""Products of two indices' functions, with a penalty for each direction."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from svcmstats._types import Floats, Ints
from svcmstats.core.moments import row_slices
from svcmstats.smooths.basis import PanelBasis


@dataclass(frozen=True, eq=False)
class TensorBasis:
    """Function i of the first margin times the first ``counts[i]`` of the second.

    Each margin is orthonormal in its values at the knots. So a direction's penalty is
    the sum of its margin's over the other's knots, and is diagonal.

    Attributes
    ----------
    means : ndarray or None
        If given, the constant is dropped and these are taken from the rest.
    """

    margins: tuple[PanelBasis, PanelBasis]
    counts: Ints
    means: Floats | None = None

    @classmethod
    def full(cls, first: PanelBasis, second: PanelBasis) -> TensorBasis:
        """Take all the products."""
        return cls((first, second), np.full(first.size, second.size))

    def trimmed(self) -> TensorBasis:
        """Keep the products whose frequencies lie within the margins' ellipse.

        The corner beyond it is rough in both directions, and the first to be shrunk.
        """
        first, second = ((np.arange(m.size) / max(m.size - 1, 1)) for m in self.margins)
        kept = np.add.outer(first**2, second**2) <= 1 + 1e-9
        kept[:2] = kept[:, :2] = (
            True  # a line in one index times any curve in the other
        )
        return replace(self, counts=kept.sum(axis=1))

    @cached_property
    def orders(self) -> Ints:
        """Each function's place in either margin, with shape (2, size)."""
        kept = np.arange(self.margins[1].size) < self.counts[:, None]
        return np.array(np.nonzero(kept))[:, int(self.means is not None) :]

    @property
    def size(self) -> int:
        """The number of functions."""
        return self.orders.shape[1]

    @cached_property
    def penalties(self) -> Floats:
        """The diagonal of each direction's penalty."""
        pairs = zip(self.margins, self.orders, strict=True)
        return np.array([margin.penalties[0, order] for margin, order in pairs])

    @property
    def knots(self) -> Floats:
        """Each margin's knots, as `pair_knots` holds them."""
        return pair_knots(*(margin.knots for margin in self.margins))

    def factors(self, points: Floats) -> list[Floats]:
        """Return each margin's functions at points, with shape (functions, n)."""
        pairs = zip(self.margins, points, strict=True)
        return [np.ascontiguousarray(margin.evaluate(u).T) for margin, u in pairs]

    def multiply(self, factors: list[Floats], x: Floats | float, out: Floats) -> Floats:
        """Write `x` times each function into the rows of `out`."""
        first, second = factors[0] * x, factors[1]
        start, skip = 0, int(self.means is not None)
        for function, count in zip(first, self.counts, strict=True):
            own = slice(start, start := start + count - skip)
            np.multiply(second[skip:count], function, out=out[own])
            skip = 0
        if self.means is not None:
            out -= self.means[:, None] * x
        return out

    def evaluate(self, u: Floats, deriv: int = 0) -> Floats:
        """Return the functions at points of shape (2, n), with shape (n, size)."""
        assert not deriv, "a surface has no one slope"
        return self.multiply(self.factors(u), 1.0, np.empty((self.size, u.shape[1]))).T

    def curve(self, u: Floats, coefficients: Floats) -> Floats:
        """Return one combination of the functions at points."""
        table = np.zeros([margin.size for margin in self.margins])
        table[tuple(self.orders)] = coefficients
        values = np.empty(u.shape[1])
        for part in row_slices(len(values), len(table)):
            first, second = map(PanelBasis.evaluate, self.margins, u[:, part])
            values[part] = np.einsum("nj,nj->n", first @ table, second)
        return values if self.means is None else values - self.means @ coefficients


def pair_knots(first: Floats, second: Floats) -> Floats:
    """Hold two indices' knots in the rows of one array, filled up with NaN."""
    knots = np.full((2, max(len(first), len(second))), np.nan)
    knots[0, : len(first)], knots[1, : len(second)] = first, second
    return knots


def split_knots(knots: Floats) -> list[Floats]:
    """Undo `pair_knots`."""
    return [row[~np.isnan(row)] for row in knots.reshape(2, knots.size // 2)]
