"""How the rows lie along an index: distinct values, bulk and neighbours."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svcmstats._types import Bools, Floats, Ints


def sort_unit(u: Floats) -> tuple[Ints, Floats]:
    """Return the stable order of values in [0, 1], and the values in that order.

    A large argsort misses the cache. Sorting each value's leading bits together with
    its position is several times as fast, and leaves little or nothing to mend.
    """
    bits, order = len(u).bit_length(), np.empty(len(u), dtype=np.int64)
    np.multiply(u, 2.0 ** (62 - bits), out=order, casting="unsafe")
    order <<= bits
    order |= np.arange(len(u), dtype=np.min_scalar_type(len(u)))
    order.sort()
    order &= (1 << bits) - 1
    values = u.take(order)
    if (values[1:] < values[:-1]).any():
        order = order.take(np.argsort(values, kind="stable"))
        values.sort(kind="stable")
    return order, values


@dataclass(frozen=True)
class Spread:
    """The sorted values of one index, on the unit scale."""

    values: Floats

    @property
    def nobs(self) -> int:
        """The number of rows."""
        return len(self.values)

    def rows_below(self, at: Floats, *, inclusive: bool = False) -> Ints:
        """Count the rows below each point."""
        return np.searchsorted(self.values, at, side="right" if inclusive else "left")

    def at_rank(self, ranks: Ints) -> Floats:
        """Return the values of the rows with these ranks, which count from zero."""
        return self.values[ranks]

    @cached_property
    def median(self) -> float:
        """The median of the rows."""
        return float(self.at_rank(np.array([self.nobs - 1, self.nobs]) // 2).mean())

    def ties(self) -> Ints:
        """Count the rows at each distinct value."""
        return np.diff(self.rows_below(self.distinct), append=self.nobs)

    @property
    def n_outlying(self) -> int:
        """The number of rows outside the bulk."""
        low, high = np.array(self.bulk)
        inside = self.rows_below(high, inclusive=True) - self.rows_below(low)
        return self.nobs - int(inside)

    @cached_property
    def distinct(self) -> Floats:
        """The distinct values, in order."""
        is_new = self.values[1:] != self.values[:-1]
        return self.values if is_new.all() else self.values[np.append(True, is_new)]

    def quantiles(self, shares: Floats) -> Floats:
        """Return quantiles of the distinct values, which ties cannot collapse."""
        position = shares * (len(self.distinct) - 1)
        below = self.distinct[np.floor(position).astype(int)]
        above = self.distinct[np.ceil(position).astype(int)]
        return below + (position % 1) * (above - below)

    @cached_property
    def bulk(self) -> tuple[float, float]:
        """The range without its far outliers.

        The fences are Tukey's outer ones, pushed out so as to leave under a tenth
        of the distinct values beyond either. A point that holds many rows, such as
        zero hours, is no outlier unless it is as remote as a missing-value code.
        """
        distinct = self.distinct
        if len(distinct) < 8:
            return float(distinct[0]), float(distinct[-1])
        low, first, third, high = self.quantiles(np.array([0.1, 0.25, 0.75, 0.9]))
        middle = third - first
        fences = (
            min(first - 3 * middle, low - middle),
            max(third + 3 * middle, high + middle),
        )
        tail, remote = self.nobs // 20, 10 * (high - low)
        lowest, highest = self.at_rank(np.array([tail, self.nobs - 1 - tail]))
        start = np.searchsorted(
            distinct, lowest if low - remote < lowest < fences[0] else fences[0]
        )
        stop = np.searchsorted(
            distinct,
            highest if fences[1] < highest < high + remote else fences[1],
            side="right",
        )
        return float(distinct[start]), float(distinct[stop - 1])

    @property
    def width(self) -> float:
        """The length of the bulk."""
        return self.bulk[1] - self.bulk[0]

    def in_bulk(self, u: Floats) -> Bools:
        """Say which values lie in the bulk."""
        return (u >= self.bulk[0]) & (u <= self.bulk[1])

    @cached_property
    def probes(self) -> Floats:
        """About a hundred typical distinct values."""
        return self.quantiles(np.linspace(0, 1, min(len(self.distinct), 101)))

    @cached_property
    def spacing(self) -> float:
        """The typical distance between neighbouring distinct values."""
        step = (len(self.probes) - 1) / (len(self.distinct) - 1)
        return float(np.median(np.diff(self.probes)) * step)

    def count(self, at: Floats, radius: float) -> Ints:
        """Count the rows within `radius` of each point."""
        return self.rows_below(at + radius) - self.rows_below(
            at - radius, inclusive=True
        )

    def second_nearest(self, at: Floats) -> Floats:
        """Return the distance to the second nearest distinct value; 0 on a value."""
        distinct = self.distinct
        if len(distinct) == self.nobs:  # `reach` has then looked as far
            return np.zeros(len(at))
        first = (np.searchsorted(distinct, at) - 2).clip(0, max(len(distinct) - 4, 0))
        around = distinct[first[:, None] + np.arange(min(len(distinct), 4))]
        distances = np.sort(np.abs(around - at[:, None]))
        return np.where(distances[:, 0] > 1e-12, distances[:, 1], 0)

    def reach(self, at: Floats, count: int) -> Floats:
        """Return the distance from each point to its `count`-th nearest row."""
        starts = self.rows_below(at)[:, None] - np.arange(count + 1)
        starts = starts.clip(0, self.nobs - count)
        return np.maximum(
            at[:, None] - self.at_rank(starts),
            self.at_rank(starts + count - 1) - at[:, None],
        ).min(axis=1)
