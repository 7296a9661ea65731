"""A model's own rows, coded again with a variable changed or with further terms."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from svcmstats._types import Bools, Floats
from svcmstats.design.columns import Column, as_column, kind_of, normalise
from svcmstats.design.encoder import Encoder, measure_indices
from svcmstats.design.expression import Evaluated, Expression
from svcmstats.design.formula import Term
from svcmstats.design.identification import check_rank, check_row_count
from svcmstats.design.sample import Sample, evaluate_rows
from svcmstats.design.segments import with_segments
from svcmstats.design.source import Source
from svcmstats.exceptions import DataError, OptionError

Results = dict[str, Evaluated]


class Variable(NamedTuple):
    """A column of the data or, if `derived`, an expression such as ``np.log(x)``."""

    name: Any
    derived: bool = False

    def enters(self, expression: Expression) -> bool:
        """Say whether an expression changes with it."""
        if self.derived:
            return expression.code == self.name
        # A summary of other rows, such as a group's mean, is a variable of its own.
        read = expression.columns if spans_time(expression) else expression.own_columns
        return self.name in read.values()


def spans_time(expression: Expression) -> bool:
    """Say whether an expression reads a row's earlier or later periods."""
    shifts = any(part.follows_rows for part in expression.parts.values())
    return shifts or expression.has_lags or expression.names_a_shift


class Coded(NamedTuple):
    """Rows as the model sees them: (x, z), the unit indices and any offset."""

    columns: Floats
    u: Floats
    offset: Floats | float


def mean_expressions(source: Source) -> dict[str, Expression]:
    """Return the expressions of the regressors, the indices and any offset."""
    code = source.extras.offset
    offset = {} if code is None else {code: source.extra_expressions[code]}
    return offset | source.encoder.expressions


@dataclass(frozen=True)
class Cases:
    """Some or all of a model's rows, with the values of its expressions."""

    encoder: Encoder
    expressions: Mapping[str, Expression]
    offset: str | None
    sample: Sample
    results: Results
    weights: Floats | None

    @classmethod
    def from_source(cls, source: Source) -> Cases:
        """Evaluate the rows in use again."""
        expressions, sample = (
            mean_expressions(source),
            Sample(source.table, "drop", source.keep),
        )
        sample.read([*expressions.values()])
        results = sample.evaluate([*expressions.values()])
        offset, weights = source.extras.offset, source.design.weights
        return cls(source.encoder, expressions, offset, sample, results, weights)

    def __len__(self) -> int:
        return len(self.sample)

    def values(self, variable: Variable) -> Column:
        """Return a variable in all the rows that a change must reach.

        For a column those include dropped rows, since a lag may read them.
        """
        if variable.derived:
            return self.results[variable.name].values
        return normalise(self.sample.table[variable.name])

    def used(self, variable: Variable, values: Column) -> Column:
        """Return the rows in use of such values."""
        return values if variable.derived else self.sample.take(values)

    def filled(self, variable: Variable, level: Any) -> Column:
        """Return the variable with one value in every row."""
        values = self.values(variable)
        dtype = None if kind_of(values) == "numeric" else values.dtype
        return as_column(pd.Series([level], dtype=dtype).repeat(len(values)))

    def evaluate(
        self, changes: Mapping[Variable, Column], codes: Sequence[str]
    ) -> Results:
        """Return the results, of which those with these `codes` follow `changes`."""
        table = copy(self.sample.table)
        given = {v.name: values for v, values in changes.items() if not v.derived}
        table.added = table.added | given
        results = dict(self.results)
        for code in codes:
            moved, keep = self.expressions[code], self.sample.keep
            found, kept = evaluate_rows(table, [moved], keep, new=spans_time(moved))
            if kept.sum() < len(self):
                raise DataError(f"{code} would be missing in some rows.")
            results |= found
        derived = {
            v.name: Evaluated(values) for v, values in changes.items() if v.derived
        }
        return results | derived

    def code(self, results: Results) -> Coded:
        """Build the model's columns from such results."""
        x, z, u = self.encoder.code(results, len(self))
        offset = 0.0 if self.offset is None else results[self.offset].values
        return Coded(
            np.vstack([x, z]), u if len(u) else np.zeros((1, len(self))), offset
        )

    def where(self, condition: Any) -> Bools:
        """Mark the rows that meet a condition: text for `pandas.eval`, or booleans."""
        table = self.sample.table
        if isinstance(condition, str):
            words = {*re.findall(r"\w+", condition), *re.findall("`(.*?)`", condition)}
            columns = {n: normalise(table[n]) for n in words if n in table}
            try:
                marks = pd.DataFrame(columns).eval(
                    condition, engine="python", local_dict={}, global_dict={}
                )
            except Exception as error:  # pandas raises many kinds
                raise OptionError(
                    f"where={condition!r} cannot be evaluated ({error}). Write a "
                    "condition on the data's columns, as in where='treated == 1'."
                ) from None
            marks = as_column(marks)
        else:
            marks = table.read(condition, "where", self.sample.keep)[1]
        if marks.shape == (len(table),):
            marks = normalise(self.sample.take(marks))
            if kind_of(marks) == "numeric":
                marks = np.nan_to_num(marks)
                if np.isin(marks, (0, 1)).all():
                    return marks.astype(bool)
        raise OptionError(
            "where must be true or false in each row, as in where='treated == 1'."
        )


def with_terms(source: Source, cases: Cases, terms: Sequence[Term]) -> Source:
    """Return a source for tests alone, in which the same factors have these terms.

    Any factor that is one column of numbers may serve as a further index.
    """
    indices = measure_indices(terms, cases.results, source.encoder.indices)
    encoder = replace(source.encoder, terms=tuple(terms), indices=indices)
    curves, constant = (
        tuple(curve for curve, _ in encoder.varying()),
        encoder.constant(),
    )
    check_row_count(len(cases), len(constant), 2 * len(curves))
    x, z, u = encoder.code(cases.results, len(cases))
    source = copy(source)
    source.encoder = encoder
    source.design = replace(
        source.design,
        x=x,
        z=z,
        u=u,
        curves=curves,
        constants=tuple(column.name for _, column in constant),
        constant_terms=tuple(term for term, _ in constant),
        indices=tuple(indices.values()),
    )
    source.design = with_segments(source.design)
    check_rank(source.design)
    return source
