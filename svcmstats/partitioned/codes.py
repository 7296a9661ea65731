"""Clusters or times of partitioned rows, which each partition looks up for itself."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Ints
from svcmstats.design.columns import as_column
from svcmstats.design.design import Factor
from svcmstats.design.expression import Expression
from svcmstats.design.grouping import code_factor
from svcmstats.exceptions import OptionError
from svcmstats.partitioned.passes import add_over
from svcmstats.partitioned.reader import Reader, Usable

# The scores of all groups are held at once, about a kilobyte for each.
MOST_GROUPS = 500_000


@dataclass(frozen=True)
class Distinct:
    """Distinct values, which add by union. Past the limit, only enough to show it."""

    values: pd.Index

    def __add__(self, other: Distinct) -> Distinct:
        return Distinct(self.values.append(other.values).unique()[: MOST_GROUPS + 1])


@dataclass(frozen=True, eq=False)
class Codes:
    """Stands for an array with a code for each row, and becomes it in a pass.

    `table` holds the code of each of `keys`.

    Attributes
    ----------
    source : Expression or tuple of Codes
        The expression whose values are the keys, or the two codes that they combine.
    rows : Partitions or None
        The sorted rows whose order the codes follow.
    aside : int or None
        The code of their outliers, if those have their own.
    """

    source: Any
    keys: pd.Index
    table: Ints
    nobs: int
    rows: Any = None
    aside: int | None = None

    @classmethod
    def factor(
        cls, frame: Any, reader: Reader, column: Expression, time: bool, nobs: int
    ) -> Factor:
        """Read the partitions once for an expression's distinct values."""

        def work(partition: pd.DataFrame) -> Distinct | None:
            if (usable := reader.read(partition)) is None:
                return None
            return Distinct(pd.Index(usable.values(column)).unique())

        found = add_over(frame, work)
        assert found is not None
        factor = code_factor(column.code, as_column(found.values), time)
        return replace(factor, codes=cls(column, found.values, factor.codes, nobs))  # type: ignore[arg-type]

    def following(self, rows: Any) -> Codes:
        """Return the codes in the order of `rows`, unless they are too many."""
        if len(self.keys) > MOST_GROUPS:
            name = getattr(self.source, "code", "The pair of groups")
            raise OptionError(
                f"{name} has more than {MOST_GROUPS:,} distinct values, which is the "
                "limit for the clusters or periods of a Dask frame. Use coarser ones, "
                "or cov_type='HC3'."
            )
        return replace(self, rows=rows)

    def look_up(self, usable: Usable) -> Ints:
        """Return the codes of a partition's rows, in the order that they were read."""
        if isinstance(self.source, Expression):
            values = usable.values(self.source)
        else:
            values = _pair(*(each.look_up(usable) for each in self.source))
        return self.table[self.keys.get_indexer(values)]

    def cross(self, other: Codes) -> tuple[Codes, int]:
        """Return codes for the pairs that occur, and their number."""
        pairs = self.rows.total(lambda: Distinct(pd.Index(_pair(self, other)).unique()))
        keys, both = pairs.values, tuple(replace(c, rows=None) for c in (self, other))
        codes = Codes(both, keys, np.arange(len(keys)), self.nobs)
        return codes.following(self.rows), len(keys)

    def max(self) -> int:
        """Return the greatest code."""
        return max(int(self.table.max()), self.aside or 0)

    def __len__(self) -> int:
        return self.nobs

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, Codes) and other.keys is self.keys):
            return False
        return other.aside == self.aside and np.array_equal(self.table, other.table)

    def mapped(self, table: Ints) -> Codes:
        """Return the codes that `table` gives for these."""
        return replace(self, table=table[self.table])


def _pair(first: Any, second: Any) -> Ints:
    return first.astype(np.int64) * (MOST_GROUPS + 1) + second
