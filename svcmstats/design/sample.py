"""Decide which rows can be used, and evaluate a model's expressions on them."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from svcmstats._types import Bools
from svcmstats.design.columns import (
    Column,
    check_finite,
    count,
    find_missing,
    normalise,
)
from svcmstats.design.expression import Evaluated, Expression
from svcmstats.design.table import Table
from svcmstats.exceptions import DataError


class Sample:
    """The rows still in use, and why the others were dropped.

    Attributes
    ----------
    keep : ndarray of bool or None
        None while every row is in use, which saves all copying.
    """

    def __init__(self, table: Table, missing: str, keep: Bools | None = None) -> None:
        self.table, self.missing, self.keep = table, missing, keep
        self._reasons: list[str] = []
        self._columns: dict[Hashable, Column] = {}

    def __len__(self) -> int:
        return len(self.table) if self.keep is None else int(self.keep.sum())

    def take(self, values: Column | pd.Index) -> Column | pd.Index:
        """Return the rows in use of a column of the whole table."""
        return values if self.keep is None else values[self.keep]

    def drop(self, rows: Bools, reason: str) -> None:
        """Stop using the marked rows of the whole table."""
        if self.take(rows).any():
            self._reasons.append(f"{reason} in {count(rows.sum(), 'row')}")
            self.keep = ~rows if self.keep is None else self.keep & ~rows

    def drop_missing(self, name: str, values: Column, of: Bools | None = None) -> None:
        """Drop the rows that lack a value, among those `of` which values are given."""
        if (missing := find_missing(values)) is None:
            return
        if of is not None:
            missing, given = np.zeros_like(of), missing
            missing[of] = given
        if self.missing == "raise" and (rows := self.take(missing).sum()):
            raise DataError(
                f"{name} is missing in {count(rows, 'row')}. Fill those values, or "
                "pass missing='drop' to leave the rows out."
            )
        self.drop(missing, f"{name} is missing")

    def check_any_left(self) -> None:
        """Refuse to go on without rows, and say where they went."""
        if not len(self):
            reasons = "; ".join(self._reasons) or "the data are empty"
            raise DataError(
                f"0 of {count(len(self.table), 'row')} can be used: {reasons}. A model "
                "needs more rows than it has coefficients, and a curve at least 3."
            )

    def read(self, expressions: Sequence[Expression]) -> None:
        """Fetch the columns that the expressions use, and drop incomplete rows."""
        checked = set()
        for expression in expressions:
            for name in expression.columns.values():
                if name not in self._columns:
                    self._columns[name] = self.table[name]
                if name not in checked and not expression.sees_all_rows:
                    checked.add(name)
                    self.drop_missing(str(name), self._columns[name])

    def evaluate(self, expressions: Sequence[Expression]) -> dict[str, Evaluated]:
        """Evaluate expressions that were `read`; drop rows where one has no value."""
        complete = self.keep
        given = {e.code: None if e.sees_all_rows else complete for e in expressions}
        results = {e.code: self._evaluate(e, given[e.code]) for e in expressions}
        for expression in expressions:
            code = expression.code
            if results[code].values is not self._columns.get(code):
                self.drop_missing(code, results[code].values, given[code])
        for expression in expressions:
            code, result = expression.code, results[expression.code]
            if result.states and self.keep is not complete and len(self):
                result = self._evaluate(expression, given[code])  # on the final rows
            if (used := self._among(given[code])) is not None:
                result = result._replace(values=result.values[used])
            check_finite(code, result.values)
            if result.values.shape[1:] == (1,):
                result = result._replace(values=result.values[:, 0])
            results[code] = result
        return results

    def _among(self, given: Bools | None) -> Bools | None:
        """Mark the rows in use among some rows of the table; None if all are."""
        if self.keep is given or self.keep is None:
            return None
        return self.keep if given is None else self.keep[given]

    def _evaluate(self, expression: Expression, given: Bools | None) -> Evaluated:
        columns: Mapping[Hashable, Column] = {
            name: normalise(
                self._columns[name] if given is None else self._columns[name][given]
            )
            for name in expression.columns.values()
        }
        labels = self.table.labels
        if given is not None and expression.program is not None:
            labels = labels[given]
        return expression.evaluate(columns, labels, self._among(given))


def evaluate_new(
    table: Table, expressions: Sequence[Expression]
) -> tuple[dict[str, Evaluated], Bools]:
    """Evaluate expressions on new rows; also say which rows have all their values."""
    rows = Sample(table, "drop")
    rows.read(expressions)
    results = rows.evaluate(expressions) if len(rows) else {}
    return results, np.ones(len(table), dtype=bool) if rows.keep is None else rows.keep
