"""What a formula must learn from all the partitions before any can be coded."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from svcmstats._types import Floats, Ints
from svcmstats.core.spread import Spread
from svcmstats.core.sums import Levels
from svcmstats.design.across import learn_parts
from svcmstats.design.advice import is_plain_number
from svcmstats.design.coding import MAX_CONSTANTS, find_levels
from svcmstats.design.columns import Column, kind_of
from svcmstats.design.encoder import Encoder
from svcmstats.design.expression import Expression
from svcmstats.design.formula import Formula
from svcmstats.design.sample import describe_dropped
from svcmstats.design.table import Table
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
    dropped: Counter[str]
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
            self.dropped + other.dropped,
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
            usable = reader.sift(partition)
            dropped, unused = usable.rows.dropped, _unused(usable, reader, formula)
            if not len(used := usable.rows.take(np.arange(len(partition)))):
                return cls(
                    len(partition), 0, dropped, Counter(), {}, [partition.iloc[unused]]
                )
            chosen = used[_witnesses(usable, reader, formula, spaced)]
            distinct: Counter[str] = Counter()
            lowest = {}
            for name in formula.indices:
                for values in _as_numbers(usable.results[name].values):
                    spread = Spread(np.sort(values))
                    distinct[name] = len(spread.distinct)
                    lowest[name] = spread.values[:N_LOWEST].astype(float)
            witnesses = [partition.iloc[np.union1d(chosen, unused)]]
            return cls(len(partition), len(used), dropped, distinct, lowest, witnesses)

        survey = add_over(frame, work)
        assert survey is not None
        if not survey.n_usable:
            raise DataError(
                f"0 of {survey.n_rows:,} rows can be used: "
                f"{describe_dropped(survey.dropped) or 'the data are empty'}."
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


def _unused(usable: Usable, reader: Reader, formula: Formula) -> Ints:
    """Choose dropped rows that show each label, since it may have no other row."""
    rows, chosen = usable.rows, [np.empty(0, dtype=int)]
    if rows.keep is not None:
        dropped = np.flatnonzero(~rows.keep)
        for code in formula.factors:
            own = reader.expressions[code]
            for name in own.columns.values():
                values = rows.table[name]
                if values.dtype.kind == "O" or code.startswith("C("):
                    first = ~pd.Index(values[dropped], tupleize_cols=False).duplicated()
                    chosen.append(dropped[first][:MAX_CONSTANTS])
    return np.unique(np.concatenate(chosen))


def _as_numbers(values: Column) -> list[Floats]:
    """Return each column of numbers or dates; the encoder refuses anything else."""
    if kind_of(values) == "numeric":
        return list(values.reshape(len(values), -1).T * 1)
    return [values.asi8] if hasattr(values, "asi8") else []


def check_row_by_row(expressions: Iterable[Expression], rows: pd.DataFrame) -> None:
    """Refuse an expression whose value in one of these rows depends on the others."""
    table = Table(rows)

    def no_timeline() -> NoReturn:
        raise AssertionError("Lags are refused before their times are asked for.")

    for each in expressions:
        if (
            each.has_lags
            or each.names_a_shift
            or learn_parts(each, table, no_timeline).outer
        ):
            raise FormulaError(
                f"{each.code} reads across rows, which partitions would each do "
                "apart. Add it to the Dask frame as a column, or use center() or "
                "standardize()."
            )


def check_not_digits(encoder: Encoder, rows: pd.DataFrame) -> None:
    """Refuse text that is all numbers, since Dask makes text of any Python objects."""
    table = Table(rows)
    for code, levels in encoder.levels.items():
        own = encoder.expressions[code]
        if own.program is None and all(map(is_plain_number, levels)):
            values = table[own.columns["_0"]]
            if kind_of(values) == "text":
                raise DataError(
                    f"{code} holds numbers as text, such as {levels[0]!r}, which is "
                    "also how Dask holds a column of type object. Convert it with "
                    f".astype(float), or write C({code}) for a dummy each."
                )
