"""What a model reads beside its formula: absorbed factors, instruments, an offset."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats, Ints
from svcmstats.design.advice import as_numbers
from svcmstats.design.coding import recode
from svcmstats.design.columns import count, factorise
from svcmstats.design.design import Factor
from svcmstats.design.expression import Evaluated, Expression
from svcmstats.design.formula import Term, parse_fragment
from svcmstats.design.grouping import code_factor
from svcmstats.design.labels import check_levels
from svcmstats.design.table import Table
from svcmstats.exceptions import DataError, FormulaError, OptionError

# The column that holds an offset given as values; no formula can spell this name.
GIVEN_OFFSET = "(offset)"


@dataclass(frozen=True)
class Extras:
    """The keywords of `from_formula` that name columns, as plain data.

    Attributes
    ----------
    offset : str or None
        An expression, or `GIVEN_OFFSET`.
    unit, time : str or None
        Expressions.
    """

    absorb: tuple[Term, ...] = ()
    endogenous: tuple[Term, ...] = ()
    instruments: tuple[Term, ...] = ()
    offset: str | None = None
    unit: str | None = None
    time: str | None = None

    @classmethod
    def read(
        cls,
        table: Table,
        offset: Any = None,
        unit: Any = None,
        time: Any = None,
        **fragments: Any,
    ) -> Extras:
        """Read formula fragments, lists of them, or terms; add an offset to `table`."""
        terms = {
            name: _read_terms(name, given, table)
            for name, given in fragments.items()
            if given is not None
        }
        if ("endogenous" in terms) != ("instruments" in terms):
            raise OptionError(
                "endogenous and instruments go together, as in endogenous='educ', "
                "instruments='nearc4'."
            )
        if isinstance(offset, Real):
            offset = np.full(len(table), offset)
        if offset is not None and not isinstance(offset, str):
            table.added[GIVEN_OFFSET] = table.read(offset, "offset", None)[1].copy()
            offset = GIVEN_OFFSET
        unit, time = _read_name("unit", unit, table), _read_name("time", time, table)
        if unit is not None and unit == time:
            raise OptionError(f"unit and time both name {unit}. Leave out one of them.")
        return cls(offset=offset, unit=unit, time=time, **terms)

    def resolve(
        self, table: Table, namespace: Mapping[str, Any]
    ) -> dict[str, Expression]:
        """Find the expressions that these keywords use."""
        expressions = {}
        for keyword, codes in (
            ("absorb", _codes(self.absorb)),
            ("endogenous", _codes(self.endogenous)),
            ("instruments", _codes(self.instruments)),
            ("offset", [] if self.offset is None else [self.offset]),
            ("unit", [] if self.unit is None else [self.unit]),
            ("time", [] if self.time is None else [self.time]),
        ):
            for code in codes:
                try:
                    expressions[code] = Expression.resolve(code, table, namespace)
                except FormulaError as error:
                    raise FormulaError(f"In {keyword}: {error}") from None
        return expressions

    def code_panel(self, results: Mapping[str, Evaluated]) -> dict[str, Any]:
        """Code the unit and the time of the rows in use, if they are declared."""
        return {
            role: code_factor(code, results[code].values, role == "time")
            for role, code in (("unit", self.unit), ("time", self.time))
            if code is not None
        }

    def offset_values(self, results: Mapping[str, Evaluated]) -> Floats | None:
        """Return the offset of the rows in use."""
        if self.offset is None:
            return None
        values = results[self.offset].values
        values = as_numbers(self.offset, values, "an offset must be numbers")
        if values.ndim != 1:
            raise DataError(f"The offset {self.offset} must be one column.")
        return values.astype(float)


@dataclass(frozen=True)
class Absorbed:
    """How one absorbed term was coded.

    Attributes
    ----------
    levels : tuple of list
        The levels of each of the term's factors.
    cells : ndarray of int
        The combinations of those levels that occur, as flat positions, in order.
    """

    term: Term
    levels: tuple[list[Any], ...]
    cells: Ints

    @classmethod
    def learn(
        cls, term: Term, results: Mapping[str, Evaluated]
    ) -> tuple[Absorbed, Factor]:
        """Code a term by the combinations of its factors' values."""
        parts, levels = zip(
            *(factorise(code, results[code].values) for code in term.factors),
            strict=True,
        )
        for code, own in zip(term.factors, levels, strict=True):
            if results[code].edition > 1:
                check_levels(code, own)
        codes, cells = parts[0], np.arange(len(levels[0]))
        if len(parts) > 1:
            flat = np.ravel_multi_index(parts, [len(each) for each in levels])
            codes, cells = pd.factorize(flat, sort=True)
        return cls(term, levels, cells), Factor(term.name, codes, len(cells))

    @property
    def labels(self) -> pd.Index:
        """The term's levels, as the user knows them."""
        if len(self.levels) == 1:
            return pd.Index(self.levels[0], name=self.term.name)
        codes = np.unravel_index(self.cells, [len(each) for each in self.levels])
        return pd.MultiIndex(self.levels, codes, names=self.term.factors)

    def code(self, results: Mapping[str, Evaluated]) -> Ints:
        """Code new rows, and refuse a level that has no estimated effect."""
        parts = [
            recode(code, *factorise(code, results[code].values), known)
            for code, known in zip(self.term.factors, self.levels, strict=True)
        ]
        flat = np.ravel_multi_index(parts, [len(each) for each in self.levels])
        codes = pd.Index(self.cells).get_indexer(flat)
        if unseen := int(np.count_nonzero(codes < 0)):
            raise DataError(
                f"{self.term.name} has a new combination in {count(unseen, 'row')}."
            )
        return codes


def _codes(terms: Sequence[Term]) -> list[str]:
    return list(dict.fromkeys(code for term in terms for code in term.factors))


def _read_name(keyword: str, given: Any, table: Table) -> str | None:
    if given is None or (isinstance(given, str) and given in table):
        return given
    if isinstance(given, str):
        first, *others = parse_fragment(keyword, given)
        if not others and len(first.factors) == 1:
            return first.name
    example = "firm" if keyword == "unit" else "year"
    raise OptionError(
        f"{keyword} must name one column, as in {keyword}={example!r}. Add any other "
        "values to the data first."
    )


def _read_terms(keyword: str, given: Any, table: Table) -> tuple[Term, ...]:
    parts = [given] if isinstance(given, str) else given
    if not (
        isinstance(parts, list | tuple)
        and parts
        and all(isinstance(part, str) for part in parts)
    ):
        raise OptionError(
            f"{keyword} must name columns, as in {keyword}='a + b', and not be a "
            f"{type(given).__name__}. Add any other values to the data first."
        )
    terms: list[Term] = []
    for part in parts:
        terms += [Term((part,))] if part in table else parse_fragment(keyword, part)
    return tuple(dict.fromkeys(terms))
