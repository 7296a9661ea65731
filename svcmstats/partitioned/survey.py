"""What a formula must learn from all the partitions before any can be coded."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats, Ints
from svcmstats.core.spread import Spread
from svcmstats.core.sums import Levels
from svcmstats.design.coding import MAX_CONSTANTS, find_levels
from svcmstats.design.columns import Column, kind_of
from svcmstats.design.expression import Expression
from svcmstats.design.formula import Formula
from svcmstats.exceptions import DataError, FormulaError
from svcmstats.partitioned.passes import add_over
from svcmstats.partitioned.reader import Reader, Usable

# About this many rows, evenly spaced, join those that are chosen for a reason.
SPACED_ROWS = 20_000
# The rows kept for each level of a term, and for a number that is seldom unusual.
WITNESSES = 4
# So many of an index's lowest values show whether it may be a regular series.
N_LOWEST = 2_000


def learn_states(frame: Any, reader: Reader) -> Reader:
    """Give ``center`` and ``standardize`` their moments, in a pass for each nesting."""
    if not any(each.is_stateful for each in reader.expressions.values()):
        return reader
    for depth in count():
        found = add_over(frame, partial(_next_states, reader, depth)) or []
        expressions, deeper = dict(reader.expressions), False
        for code, (levels, later) in zip(expressions, found, strict=False):
            if isinstance(levels, Levels):
                state = {
                    "rows": levels.weight,
                    "mean": levels.means,
                    "variance": levels.variances,
                }
                states = (*expressions[code].states, state)
                expressions[code] = replace(expressions[code], states=states)
                deeper |= later > 0
        reader = replace(reader, expressions=expressions)
        if not deeper:
            break
    return reader


def _next_states(
    reader: Reader, depth: int, partition: pd.DataFrame
) -> list[tuple[Levels | int, int]] | None:
    """Return each expression's first unknown state, and how many more it has."""
    if (usable := reader.read(partition)) is None:
        return None
    found: list[tuple[Levels | int, int]] = []
    for code in reader.expressions:
        state, *later = usable.results[code].states[depth:] or [None]
        if state and set(state) != {"rows", "mean", "variance"}:
            raise FormulaError(
                f"{code} needs all the rows at once, and the data are a Dask frame. "
                "Only center and standardize learn from one; for a smooth term, "
                "write vc(1, x)."
            )
        levels = state and Levels(state["rows"], state["mean"], state["variance"])
        found.append((levels or 0, len(later)))
    return found


@dataclass(frozen=True)
class Survey:
    """Counts of rows, and a few rows that show every level, extreme and rarity.

    Those teach an encoder all that the whole frame would. If they identify the model,
    so does the whole frame.

    Attributes
    ----------
    n_distinct : Counter
        For each index, the sum of the partitions' numbers of distinct values.
    lowest : dict of ndarray
        For each index, its lowest values, in order.
    """

    n_rows: int
    n_usable: int
    n_distinct: Counter[str]
    lowest: dict[str, Floats]
    witnesses: list[pd.DataFrame]

    def __add__(self, other: Survey) -> Survey:
        lowest = self.lowest | other.lowest
        for name in self.lowest.keys() & other.lowest.keys():
            both = np.append(self.lowest[name], other.lowest[name])
            lowest[name] = np.sort(both)[:N_LOWEST]
        return Survey(
            self.n_rows + other.n_rows,
            self.n_usable + other.n_usable,
            self.n_distinct + other.n_distinct,
            lowest,
            [*self.witnesses, *other.witnesses],
        )

    @classmethod
    def take(cls, frame: Any, reader: Reader, formula: Formula) -> Survey:
        """Read the partitions once."""
        from dask.dataframe.dispatch import concat

        spaced = max(SPACED_ROWS // frame.npartitions, 50)

        def work(partition: pd.DataFrame) -> Survey:
            if (usable := reader.read(partition)) is None:
                return cls(len(partition), 0, Counter(), {}, [])
            used = usable.rows.take(np.arange(len(partition)))
            chosen = used[_witnesses(usable, reader, formula, spaced)]
            distinct: Counter[str] = Counter()
            lowest = {}
            for name in formula.indices:
                for values in _as_numbers(usable.results[name].values):
                    spread = Spread(np.sort(values))
                    distinct[name] = len(spread.distinct)
                    lowest[name] = spread.values[:N_LOWEST].astype(float)
            witnesses = [partition.iloc[chosen]]
            return cls(len(partition), len(used), distinct, lowest, witnesses)

        survey = add_over(frame, work)
        assert survey is not None
        if not survey.n_usable:
            raise DataError(
                f"0 of {survey.n_rows:,} rows can be used: each lacks a value in one "
                f"of {reader.columns}, or has no weight."
            )
        return replace(survey, witnesses=[concat(survey.witnesses)])


def _witnesses(usable: Usable, reader: Reader, formula: Formula, spaced: int) -> Ints:
    """Choose among a partition's usable rows."""
    size, codes = len(usable.rows), {}
    chosen = [np.linspace(0, size - 1, min(spaced, size)).astype(int)]
    for code in dict.fromkeys([*formula.factors, *formula.indices]):
        result, is_column = (
            usable.results[code],
            reader.expressions[code].program is None,
        )
        if code in formula.factors and (found := find_levels(code, result, is_column)):
            codes[code] = found[0]
            continue
        for values in _as_numbers(result.values):
            typical = np.median(values[chosen[0]])
            chosen.append(np.flatnonzero(values != typical)[:WITNESSES])
            chosen.append(np.array([values.argmin(), values.argmax()]))
    for factors in {
        tuple(c for c in term.factors if c in codes) for term in formula.terms
    }:
        if factors:
            cells = pd.DataFrame({code: codes[code] for code in factors})
            first = cells.groupby(list(factors)).head(WITNESSES).index
            # More levels than this are refused, whichever they are.
            chosen.append(first.to_numpy()[: 2 * WITNESSES * MAX_CONSTANTS])
    return np.unique(np.concatenate(chosen))


def _as_numbers(values: Column) -> list[Floats]:
    """Return each column of numbers or dates; the encoder refuses anything else."""
    if kind_of(values) == "numeric":
        return list(values.reshape(len(values), -1).T * 1)
    return [values.asi8] if hasattr(values, "asi8") else []


def check_row_by_row(reader: Reader, witnesses: pd.DataFrame) -> None:
    """Refuse an expression whose value in a row depends on the other rows."""
    for code, expression in reader.expressions.items():
        if expression.program is not None and (
            expression.sees_all_rows or not _is_row_by_row(expression, witnesses)
        ):
            raise FormulaError(
                f"{code} reads across rows, which partitions would each do apart. Add "
                "it to the Dask frame as a column, or use center() or standardize()."
            )


def _is_row_by_row(expression: Expression, rows: pd.DataFrame) -> bool:
    """Say whether the lowest and the highest rows alone give the values that all do."""

    def values(frame: pd.DataFrame, of: Expression) -> Any:
        usable = Reader({of.code: of}, None, "drop").read(frame)
        return np.asarray(usable.results[of.code].values if usable else [])

    whole = values(rows, expression)
    if len(whole) < len(rows):
        return False
    column = values(rows, Expression("", {"_0": expression.columns["_0"]}))
    order, third = np.argsort(pd.factorize(column, sort=True)[0]), len(rows) // 3 + 1
    for some in (order[:third], order[-third:]):
        part, expected = values(rows.iloc[some], expression), whole[some]
        if part.shape != expected.shape:
            return False
        same = (
            np.isclose(part, expected, 1e-12, 0)
            if part.dtype.kind == "f"
            else part == expected
        )
        if not same.all():
            return False
    return True
