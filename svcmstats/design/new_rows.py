"""Code rows to predict as the fitted rows were coded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from svcmstats._types import Bools, Floats, Ints
from svcmstats.design.built import Built
from svcmstats.design.design import NewRows
from svcmstats.design.extras import (
    GIVEN_OFFSET,
    Extras,
)
from svcmstats.design.left_out import Cells, find_left_out, mark_left_out
from svcmstats.design.sample import Sample, evaluate_rows
from svcmstats.design.table import Table
from svcmstats.design.weights import read_weights
from svcmstats.exceptions import (
    DataError,
    OptionError,
    SparseDataWarning,
    warn,
)

T = TypeVar("T")


class NewRowCoder(Built):
    """The methods of a source that read new rows."""

    def encode(self, *new_data: Any, **named: Any) -> NewRows:
        """Code rows to predict, given as the model's own data were.

        A `FormulaSource` takes ``new_data``, which needs no response. An
        `ArraySource` takes ``exog_varying, index, exog=None``.
        """
        table = self._new_table(*new_data, **named)
        terms = [(code,) for code in self.encoder.levels]
        return self._skipping(
            table, terms, lambda keep: self.encoder.encode(table, keep)
        )

    def encode_absorbed(self, *new_data: Any, **named: Any) -> tuple[list[Ints], Bools]:
        """Return the absorbed levels of new rows, and which rows have them all."""
        table, terms = self._new_table(*new_data, **named), self.extras.absorb
        used = [
            self.extra_expressions[c] for c in {c for t in terms for c in t.factors}
        ]

        def code(keep: Bools | None) -> tuple[list[Ints], Bools]:
            results, complete = evaluate_rows(table, used, keep)
            return [each.code(results) for each in self.absorbed if results], complete

        try:
            return self._skipping(table, [term.factors for term in terms], code)
        except DataError as error:
            hint = "To predict at the average fixed effect, pass effects=False."
            raise DataError(f"{error} {hint}") from None

    @cached_property
    def left_out(self) -> Cells:
        """The levels of factors and absorbed terms that only dropped rows had."""
        known, found = self.known_left_out, {}
        if self.keep is not None:
            terms = [term.factors for term in self.extras.absorb]
            terms += [(code,) for code in self.encoder.levels]
            found = find_left_out(self.table, self.keep, terms, self.expressions)
        return {
            codes: list(dict.fromkeys([*known.get(codes, []), *found.get(codes, [])]))
            for codes in known | found
        }

    def _skipping(
        self, table: Table, terms: Sequence[tuple[str, ...]], code: Callable[[Any], T]
    ) -> T:
        """Code new rows, passing over any whose level of `terms` was left out."""
        try:
            return code(None)
        except DataError:
            cells = {
                codes: own for codes, own in self.left_out.items() if codes in terms
            }
            if not (skipped := mark_left_out(table, cells, self.expressions)).any():
                raise
        coded = code(~skipped)
        warn(
            f"{skipped.sum()} of {len(table)} rows have a level of "
            f"{' or '.join(map(':'.join, cells))} whose rows were all dropped from the "
            "fit. Their predictions are NaN.",
            SparseDataWarning,
        )
        return coded

    def encode_offset(self, offset: Any, *new_data: Any, **named: Any) -> Floats:
        """Return the offset of new rows: `offset` if given, or else the model's own."""
        table, code = self._new_table(*new_data, **named), self.extras.offset
        if offset is None and code in (None, GIVEN_OFFSET):
            raise OptionError(
                "The model's offset was given as values, so new rows need theirs. "
                "Pass offset=, which may be 0."
            )
        if offset is not None:
            extras = Extras.read(table, offset)
            expressions = extras.resolve(table, {})
        else:
            extras, expressions = self.extras, self.extra_expressions
        results, complete = evaluate_rows(table, [expressions[str(extras.offset)]])
        values = np.full(len(table), np.nan)
        if results:
            values[complete] = extras.offset_values(results)
        return values

    def encode_weights(self, weights: Any, *new_data: Any, **named: Any) -> Floats:
        """Return new rows' `weights`, or else the model's column, or else NaN."""
        table = self._new_table(*new_data, **named)
        if weights is None and self.weights_name in table.names:
            weights = self.weights_name
        if weights is None or isinstance(weights, Real):
            weights = np.full(len(table), np.nan if weights is None else weights)
        return np.asarray(read_weights(weights, Sample(table, "drop")), dtype=float)

    def _new_table(self, *args: Any, **named: Any) -> Table:
        """Collect the arguments of `encode`."""
        return Table(*args, **named)
