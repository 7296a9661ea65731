"""The levels that only dropped rows had, which therefore have no estimate."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Bools
from svcmstats.design.expression import Expression
from svcmstats.design.sample import evaluate_rows
from svcmstats.design.table import Table
from svcmstats.exceptions import DataError

# For a factor, or the factors of an absorbed term, some combinations of their levels.
Cells = dict[tuple[str, ...], list[tuple[Hashable, ...]]]


def find_left_out(
    table: Table,
    keep: Bools,
    terms: Iterable[tuple[str, ...]],
    expressions: Mapping[str, Expression],
) -> Cells:
    """List the levels of each term that the fitted table has only outside `keep`."""
    found: Cells = {}
    for codes in terms:
        with suppress(DataError):  # the dropped rows were never known to be valid
            cells, complete = _cells(table, [expressions[c] for c in codes], new=False)
            dropped = cells[~keep[complete]].unique()
            if own := dropped[~dropped.isin(cells[keep[complete]])].tolist():
                found[codes] = own
    return found


def mark_left_out(
    table: Table, left_out: Cells, expressions: Mapping[str, Expression]
) -> Bools:
    """Mark the new rows that have one of those levels."""
    marked = np.zeros(len(table), dtype=bool)
    for codes, known in left_out.items():
        cells, complete = _cells(table, [expressions[c] for c in codes], new=True)
        marked[complete] |= cells.isin(known)
    return marked


def _cells(
    table: Table, expressions: list[Expression], new: bool
) -> tuple[pd.MultiIndex, Bools]:
    results, complete = evaluate_rows(table, expressions, new=new)
    columns: list[Any] = [
        results[each.code].values if results else [] for each in expressions
    ]
    return pd.MultiIndex.from_arrays(columns), complete
