"""Rows that belong together: clusters, periods and the levels of a factor."""

from __future__ import annotations

from collections.abc import Sequence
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
        bounds = np.append(0, np.bincount(self.codes, minlength=self.count).cumsum())
        small = self.codes.astype(np.min_scalar_type(self.count))  # sorts by radix
        return np.argsort(small, kind="stable" if small.itemsize < 4 else None), bounds

    def totals(self, values: Floats | None) -> Floats:
        """Sum the values in each group, over the rows at hand; None counts them."""
        return np.bincount(self.codes, values, self.count).astype(float, copy=False)

    def products(self, left: Floats, right: Floats) -> Floats:
        """Return ``left' right`` over each group's rows."""
        order, bounds = self.layout
        members = np.split(order, bounds[1:-1])
        return np.array([left[each].T @ right[each] for each in members])

    def cross(self, other: Groups) -> Groups:
        """Return the groups of rows that share both their codes."""
        if not isinstance(self.codes, np.ndarray):  # partitions make their own
            return Groups("", *self.codes.cross(other.codes))
        return Groups.from_values(
            "", self.codes.astype(np.int64) * other.count + other.codes
        )

    def merged(self, table: Ints) -> Groups:
        """Return the coarser groups to which `table` assigns these."""
        in_memory = isinstance(self.codes, np.ndarray)
        codes = table[self.codes] if in_memory else self.codes.mapped(table)  # type: ignore[attr-defined]
        return Groups(self.name, codes, int(table.max()) + 1)

    def calendar(self, longest: int) -> Ints:
        """Return each period's place in time, with gaps cut to `longest` steps."""
        if self.positions is None:
            return np.arange(self.count)
        return np.append(0, np.diff(self.positions).clip(max=longest).cumsum())

    @cached_property
    def gaps(self) -> tuple[Floats, Ints, Ints]:
        """The distinct steps between periods, which one each is, and their counts.

        Steps over four are rounded to a power of two, so that there are few.
        """
        steps = np.diff(self.calendar(2**20))
        steps = np.where(steps > 4, 2 ** np.rint(np.log2(steps)), steps)
        return np.unique(steps, return_inverse=True, return_counts=True)


def deal(keys: Sequence[Floats], count: int) -> Ints:
    """Deal items into `count` hands in the order of their keys, and not their names."""
    rounded = [np.round(key / (np.abs(key).max() or 1.0), 9) for key in keys]
    return np.lexsort(rounded[::-1]).argsort() % count
