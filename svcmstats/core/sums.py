"""Results that add up over any split of the rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any, TypeVar

import numpy as np

from svcmstats._types import Floats

T = TypeVar("T")


def add(first: Any, second: Any) -> Any:
    """Add two results; tuples and lists are added entry by entry."""
    if not isinstance(first, tuple | list):
        return first + second
    entries = map(add, first, second)
    return getattr(type(first), "_make", type(first))(entries)


def add_up(results: list[T]) -> T:
    """Add the results of all parts of the rows."""
    return reduce(add, results)


def running_sums(values: Floats) -> Floats:
    """Return the sums of the first 0, 1, ... and all rows of a wide array.

    NumPy's cumsum is slow down such an array, so BLAS sums short runs of its rows.
    """
    run, count = 16, len(values)
    runs = np.zeros((count // run + 1, run, prod(values.shape[1:])))
    shape = len(runs) * run, *values.shape[1:]
    runs.reshape(shape)[1 : count + 1] = values
    runs[1:, 0] += runs[:-1].sum(axis=1).cumsum(axis=0)
    return (np.tri(run) @ runs).reshape(shape)[: count + 1]


@dataclass(frozen=True)
class Extremes:
    """The least and greatest values, which add by taking in more rows."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, values: Floats) -> Extremes:
        """Look along the last axis, which may be empty."""
        return cls(values.min(-1, initial=np.inf), values.max(-1, initial=-np.inf))

    def __add__(self, other: Extremes) -> Extremes:
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Extremes(low, high)


@dataclass(frozen=True)
class Levels:
    """Weighted means and variances, which add without losing digits."""

    weight: float
    means: Floats
    variances: Floats

    def __add__(self, other: Levels) -> Levels:
        weight = self.weight + other.weight
        share, gap = other.weight / weight, other.means - self.means
        within = (1 - share) * self.variances + share * other.variances
        between = share * (1 - share) * gap**2
        return Levels(weight, self.means + share * gap, within + between)
