"""How partitioned rows lie along an index, as a table of its values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svcmstats._types import Floats, Ints
from svcmstats.core.spread import Spread
from svcmstats.design.segments import BREAK_SLACK

# An index with more distinct values than this is rounded, to keep the table small.
MOST_EXACT = 2**21
BITS = 16


def round_index(u: Floats, centre: float, breaks: Sequence[float] = ()) -> Floats:
    """Keep `BITS` bits of each distance from the centre, and both ends as they are.

    Rounding relative to a typical value keeps the bulk's detail beside any outlier.
    No value crosses one of the `breaks`.
    """
    fractions, exponents = np.frexp(u - centre)
    rounded = np.ldexp(np.rint(fractions * 2**BITS), exponents - BITS) + centre
    for edge in breaks:
        right, left = np.maximum(rounded, edge), np.minimum(rounded, edge - BREAK_SLACK)
        rounded = np.where(u >= edge, right, left)
    return np.where((u == 0) | (u == 1), u, rounded.clip(0, 1))


@dataclass(frozen=True)
class TabledSpread(Spread):
    """Distinct `values` with their counts, which add by merging.

    Attributes
    ----------
    counts : ndarray of int
        The rows at each value.
    merged : ndarray or None
        For a rounded index, how many distinct values each one stands for.
    """

    counts: Ints
    merged: Floats | None

    @classmethod
    def tabulate(
        cls, u: Floats, centre: float | None, breaks: Sequence[float] = ()
    ) -> TabledSpread:
        """Count a partition's values, rounded about `centre` if there is one."""
        values, counts = np.unique(u, return_counts=True)
        if centre is None:
            return cls(values, counts, None)
        return cls._merge(
            round_index(values, centre, breaks), counts, np.ones(len(values))
        )

    @classmethod
    def _merge(
        cls, values: Floats, counts: Ints, merged: Floats | None
    ) -> TabledSpread:
        order = np.argsort(values, kind="stable")
        starts = np.flatnonzero(np.diff(values[order], prepend=-1))
        return cls(
            values[order[starts]],
            np.add.reduceat(counts[order], starts),
            None if merged is None else np.add.reduceat(merged[order], starts),
        )

    def __add__(self, other: TabledSpread) -> TabledSpread:
        return self._merge(
            np.append(self.values, other.values),
            np.append(self.counts, other.counts),
            None if self.merged is None else np.append(self.merged, other.merged),  # type: ignore[arg-type]
        )

    @property
    def distinct(self) -> Floats:  # type: ignore[override]
        """The distinct values, in order."""
        return self.values

    @cached_property
    def nobs(self) -> int:  # type: ignore[override]
        """The number of rows."""
        return int(self.below[-1])

    @cached_property
    def below(self) -> Ints:
        """The rows below each value, and last all of them."""
        return np.append(0, self.counts.cumsum())

    def rows_below(self, at: Floats, *, inclusive: bool = False) -> Ints:
        """Count the rows below each point."""
        return self.below[super().rows_below(at, inclusive=inclusive)]

    def at_rank(self, ranks: Ints) -> Floats:
        """Return the values of the rows with these ranks, which count from zero."""
        return self.values[np.searchsorted(self.below, ranks, side="right") - 1]

    def quantiles(self, shares: Floats) -> Floats:
        """Return quantiles of the distinct values, as they were before rounding."""
        if self.merged is None:
            return super().quantiles(shares)
        ranks = self.merged.cumsum() - self.merged / 2
        return np.interp(ranks[0] + shares * (ranks[-1] - ranks[0]), ranks, self.values)
