"""How the rows lie along an index: distinct values, bulk and neighbours."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from svcmstats._types import Bools, Floats, Ints

# Rows beyond the fences are isolated, and so outliers, unless this many, and this share
# of all, lie within the last quarter of their way from the median.
LEAST_NEIGHBOURS, NEIGHBOUR_SHARE = 10, 0.005
# A gap in the bulk is longer than this share of it, and than this many usual spacings.
GAP_SHARE, GAP_SPACINGS = 0.15, 15
# The share of a gap, at either end, over which the rows beside it still speak.
GAP_MARGIN = 0.025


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
    """The sorted values of one index, on the unit scale.

    Attributes
    ----------
    given_bulk : tuple of float or None
        The `bulk` that a stored fit had.
    absent : tuple of (float, int)
        The value that stands in for the index in rows without one, and their number.
    """

    values: Floats
    given_bulk: tuple[float, float] | None = field(default=None, kw_only=True)
    absent: tuple[float, int] = field(default=(0.0, 0), kw_only=True)

    @property
    def nobs(self) -> int:
        """The number of rows."""
        return len(self.values)

    @property
    def observed(self) -> Spread:
        """The spread of the rows that have the index."""
        value, count = self.absent
        if not count:
            return self
        start = np.searchsorted(self.values, value)
        values = np.delete(self.values, slice(start, start + count))
        return Spread(values, given_bulk=self.bulk)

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
        """The range without its outliers: a few isolated rows beyond the fences."""
        if self.given_bulk is not None:
            return self.given_bulk
        (low, high), distinct = self.fenced, self.distinct
        below = distinct[: np.searchsorted(distinct, low)]
        above = distinct[np.searchsorted(distinct, high, side="right") :]
        return (
            float(below[self._in_company(below)].min(initial=low)),
            float(above[self._in_company(above)].max(initial=high)),
        )

    def _in_company(self, values: Floats) -> Bools:
        """Say which values have many rows near them, on the side of the median."""
        ends = np.sort([values, values + (self.median - values) / 4], axis=0)
        rows = self.rows_below(ends[1], inclusive=True) - self.rows_below(ends[0])
        kinds = np.searchsorted(self.distinct, ends[1], side="right")
        kinds -= np.searchsorted(self.distinct, ends[0])
        # Codes for missing values, such as 997 to 999, are many rows but few values.
        remote = np.abs(values - self.median) > 2 * np.ptp(self.fenced)
        enough = max(LEAST_NEIGHBOURS, NEIGHBOUR_SHARE * self.nobs)
        return (rows >= enough) & (kinds >= np.where(remote, LEAST_NEIGHBOURS, 3))

    @cached_property
    def gaps(self) -> list[tuple[float, float]]:
        """The long empty stretches; beyond the bulk, those longer than it is."""
        values, (low, high) = self.distinct, self.bulk
        if len(values) < 3:
            return []
        least = max(GAP_SHARE * self.width, GAP_SPACINGS * self.spacing)
        starts = np.flatnonzero(np.diff(values) > least)
        return [
            (float(start), float(end))
            for start, end in zip(values[starts], values[starts + 1], strict=True)
            if (low <= start and end <= high) or end - start > self.width
        ]

    @cached_property
    def fenced(self) -> tuple[float, float]:
        """The range of the values within the fences.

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
