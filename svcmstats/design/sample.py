"""Decide which rows can be used, and evaluate a model's expressions on them."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from svcmstats._types import Bools
from svcmstats.design.columns import (
    Column,
    check_finite,
    count,
    find_blank,
    find_missing,
    normalise,
)
from svcmstats.design.expression import Evaluated, Expression, Part
from svcmstats.design.table import Table
from svcmstats.exceptions import DataError

# The rows of the table on which each expression was evaluated; None for all.
Given = Mapping[str, Bools | None]


class Sample:
    """The rows still in use, and why the others were dropped.

    Attributes
    ----------
    keep : ndarray of bool or None
        None while every row is in use, which saves all copying.
    dropped : Counter
        The rows that have each fault.
    new : bool
        Whether these are rows to predict.
    """

    def __init__(
        self, table: Table, missing: str, keep: Bools | None = None, new: bool = False
    ) -> None:
        self.table, self.missing, self.keep, self.new = table, missing, keep, new
        self.dropped: Counter[str] = Counter()
        self._inputs: dict[str, dict[str, Column]] = {}
        # For each index that rows may lack, its missing inputs by name.
        self._lacking: dict[str, dict[str, Bools]] = {}

    def __len__(self) -> int:
        return len(self.table) if self.keep is None else int(self.keep.sum())

    def take(self, values: Column | pd.Index) -> Column | pd.Index:
        """Return the rows in use of a column of the whole table."""
        return values if self.keep is None else values[self.keep]

    def drop(self, rows: Bools, reason: str) -> None:
        """Stop using the marked rows of the whole table."""
        if found := int(np.count_nonzero(rows)):
            self.dropped[reason] = max(found, self.dropped[reason])
            if self.take(rows).any():
                self.keep = ~rows if self.keep is None else self.keep & ~rows

    def drop_missing(self, name: str, values: Column, of: Bools | None = None) -> None:
        """Drop the rows that lack a value, among those `of` which values are given."""
        self._drop_lacking(find_missing(values), f"{name} is missing", of)

    def drop_blank(self, name: str, values: Column, of: Bools | None = None) -> None:
        """Drop the rows whose label is empty, which is how text goes missing."""
        self._drop_lacking(find_blank(values), f"{name} is blank", of)

    def _drop_lacking(
        self, lacking: Bools | None, fault: str, of: Bools | None
    ) -> None:
        if lacking is None:
            return
        if of is not None:
            lacking, given = np.zeros_like(of), lacking
            lacking[of] = given
        if self.missing == "raise" and (rows := self.take(lacking).sum()):
            raise DataError(
                f"{fault} in {count(rows, 'row')}. Fill those values, or pass "
                "missing='drop' to leave the rows out."
            )
        self.drop(lacking, fault)

    def check_any_left(self) -> None:
        """Refuse to go on without rows, and say where they went."""
        if not len(self):
            reasons = describe_dropped(self.dropped) or "the data are empty"
            raise DataError(
                f"0 of {count(len(self.table), 'row')} can be used: {reasons}. A model "
                "needs more rows than it has coefficients, and a curve at least 3."
            )

    def read(self, expressions: Sequence[Expression]) -> None:
        """Fetch what the expressions read, and drop incomplete rows."""
        checked: set[Hashable] = set()
        for expression in expressions:
            inputs = expression.inputs(self.table, new=self.new)
            self._inputs[expression.code] = inputs
            for key, values in inputs.items():
                name = expression.input_name(key)
                if expression.takes_missing or name in checked:
                    continue
                if expression.excuses is not None:
                    if (lacking := find_missing(values)) is not None:
                        self._lacking.setdefault(expression.code, {})[name] = lacking
                    continue
                checked.add(name)
                if expression.has_lags and key in expression.parts:
                    self._drop_first_periods(expression.parts[key], values)
                else:
                    self.drop_missing(name, values)
            if expression.body in inputs and expression.edition > 1:
                self.drop_blank(expression.code, inputs[expression.body])

    def _drop_unexcused(
        self, index: Expression, results: Mapping[str, Evaluated], given: Given
    ) -> Bools:
        """Drop the rows that lack an index and need it; mark all that lack it."""
        excused = np.ones(len(self.table), dtype=bool)
        for factors in index.excuses or ():
            if all(code in results for code, _ in factors):
                zero = np.zeros(len(excused), dtype=bool)
                for code, values in factors:
                    rows = slice(None) if given[code] is None else given[code]
                    zero[rows] |= (
                        pd.Series(results[code].values).isin(values).to_numpy()
                    )
                excused &= zero
        for name, lacking in self._lacking[index.code].items():
            lacking = lacking if self.keep is None else lacking & self.keep
            self._drop_lacking(lacking & ~excused, f"{name} is missing", None)
        return np.any([*self._lacking[index.code].values()], axis=0)

    def _drop_first_periods(self, part: Part, values: Column) -> None:
        """Drop rows without a lag, which even complete data have."""
        if self.missing == "raise":
            Sample(self.table, "raise").read([part.inner])
        if (missing := find_missing(values)) is not None:
            self.drop(missing, f"{part.name} is missing")

    def evaluate(self, expressions: Sequence[Expression]) -> dict[str, Evaluated]:
        """Evaluate expressions that were `read`; drop rows where one has no value."""
        complete = self.keep
        given = {e.code: None if e.takes_missing else complete for e in expressions}
        results = {e.code: self._evaluate(e, given[e.code]) for e in expressions}
        absent = {
            e.code: self._drop_unexcused(e, results, given)
            for e in expressions
            if e.code in self._lacking
        }
        for expression in expressions:
            code, values = expression.code, results[expression.code].values
            source = self._inputs[code].get(expression.body)
            if code in absent:
                own = ~absent[code] if complete is None else ~absent[code] & complete
                values = values[own if complete is None else own[complete]]
                self.drop_missing(code, values, own)
            elif values is not source:
                self.drop_missing(code, values, given[code])
            if source is None and expression.edition > 1 and code not in absent:
                self.drop_blank(code, values, given[code])
        for expression in expressions:
            code, result = expression.code, results[expression.code]
            if result.states and self.keep is not complete and len(self):
                result = self._evaluate(expression, given[code])  # on the final rows
            if (used := self._among(given[code])) is not None:
                result = result._replace(values=result.values[used])
            if (
                code in absent
                and (lacking := np.asarray(self.take(absent[code]))).any()
            ):
                result = result._replace(absent=lacking)
            check_finite(code, present(result))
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
        inputs = {
            key: normalise(values if given is None else values[given])
            for key, values in self._inputs[expression.code].items()
        }
        labels = self.table.labels
        if given is not None and expression.program is not None:
            labels = labels[given]
        return expression.evaluate(inputs, labels, self._among(given))


def present(result: Evaluated) -> Column:
    """Return an expression's values in the rows that have one."""
    return result.values if result.absent is None else result.values[~result.absent]


def describe_dropped(dropped: Mapping[str, int]) -> str:
    """List the faults of the dropped rows, the commonest first."""
    faults = sorted(dropped.items(), key=lambda pair: (-pair[1], pair[0]))
    return "; ".join(f"{fault} in {count(rows, 'row')}" for fault, rows in faults)


def evaluate_rows(
    table: Table,
    expressions: Sequence[Expression],
    keep: Bools | None = None,
    *,
    new: bool = True,
) -> tuple[dict[str, Evaluated], Bools]:
    """Evaluate expressions on the rows that have all their values, and mark those."""
    rows = Sample(table, "drop", keep, new)
    rows.read(expressions)
    results = rows.evaluate(expressions) if len(rows) else {}
    return results, np.ones(len(table), dtype=bool) if rows.keep is None else rows.keep
