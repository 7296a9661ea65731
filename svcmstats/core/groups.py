"""Rows that belong together: clusters, periods and the levels of a factor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svcmstats._types import Floats, Ints

N_FOLDS = 10


@dataclass(frozen=True, eq=False)
class Groups:
    """A code from 0 to ``count - 1`` for each row; every code occurs."""

    name: str
    codes: Ints
    count: int
    # For periods, each one's place on the calendar, from 0; None if consecutive.
    positions: Ints | None = None

    @classmethod
    def from_values(cls, name: str, values: Floats | Ints) -> Groups:
        """Code values by their rank."""
        levels, codes = np.unique(values, return_inverse=True)
        return cls(name, codes, len(levels))

    @cached_property
    def layout(self) -> tuple[Ints, Ints]:
        """The rows in order of group, and the bounds of each group among them."""
        bounds = np.append(0, np.bincount(self.codes).cumsum())
        small = self.codes.astype(np.min_scalar_type(self.count))  # sorts by radix
        return np.argsort(small, kind="stable" if small.itemsize < 4 else None), bounds

    def totals(self, values: Floats | None) -> Floats:
        """Sum the values in each group, over the rows at hand; None counts them."""
        return np.bincount(self.codes, values, self.count).astype(float, copy=False)

    def cross(self, other: Groups) -> Groups:
        """Return the groups of rows that share both their codes."""
        if not isinstance(self.codes, np.ndarray):  # partitions make their own
            return Groups("", *self.codes.cross(other.codes))
        return Groups.from_values(
            "", self.codes.astype(np.int64) * other.count + other.codes
        )

    def blocks(self, length: int) -> Groups:
        """Merge runs of `length` consecutive groups."""
        count = max(self.count // length, 2)
        return Groups(self.name, self.codes * count // self.count, count)
