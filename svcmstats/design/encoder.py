"""What a model learned about its columns, held as plain data, and applied to rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Bools, Floats
from svcmstats.design.absence import excusing
from svcmstats.design.advice import as_numbers
from svcmstats.design.coding import (
    Regressor,
    choose_schemes,
    code_factors,
    code_terms,
    fill,
    find_booleans,
    give_every_level,
    recode,
)
from svcmstats.design.columns import Column, factorise
from svcmstats.design.cycle import Cycle
from svcmstats.design.design import Curve, NewRows
from svcmstats.design.expression import Evaluated, Expression
from svcmstats.design.formula import Formula, Term, curve_label
from svcmstats.design.index import Index
from svcmstats.design.sample import evaluate_rows, present
from svcmstats.design.segments import place
from svcmstats.design.table import Table
from svcmstats.exceptions import DataError


@dataclass(frozen=True)
class Encoder:
    """The recipe that turns data into regressors and indices.

    It holds no patsy object, and rows of the data only for expressions that look across
    rows: otherwise text, numbers, the factors' levels and the caller's variables.

    Attributes
    ----------
    terms : tuple of Term
    expressions : dict of Expression
        By code; those of the regressors and the indices.
    levels : dict of list
        By code, for the categorical factors.
    regressors : dict of tuple of Regressor
        By the name of their term.
    indices : dict of Index
        By `Term.keys`, in the order of ``Design.indices``.
    booleans : tuple of str
        The codes of the boolean columns.
    """

    terms: tuple[Term, ...]
    expressions: dict[str, Expression]
    levels: dict[str, list[Any]]
    regressors: dict[str, tuple[Regressor, ...]]
    indices: dict[str, Index]
    booleans: tuple[str, ...]

    @property
    def categorical(self) -> set[str]:
        """The codes of the factors whose columns depend on the other terms."""
        return {*self.levels, *self.booleans}

    @classmethod
    def learn(
        cls,
        formula: Formula,
        expressions: Mapping[str, Expression],
        results: Mapping[str, Evaluated],
        absorbs: bool = False,
    ) -> tuple[Encoder, dict[str, Column]]:
        """Return the encoder for a sample, and its factors as numbers or codes."""
        indices = measure_indices(formula.terms, results, {})
        values, levels = code_factors(formula, expressions, results)
        booleans = find_booleans(formula, results, levels)
        formula = give_every_level(formula, {*levels, *booleans}, absorbs)
        coded = code_terms(formula, results, levels)
        learned = {
            code: expressions[code].knowing(results[code])
            for code in (*formula.factors, *formula.indices)
        }
        regressors = {term.name: columns for term, columns in coded.items()}
        if len(regressors) < len(coded):
            message = "Intercept is the name of the constant term. Rename the column."
            raise formula.error(message, "Intercept")
        learned = excusing(learned, formula.terms, regressors, levels)
        return cls(
            formula.terms, learned, levels, regressors, indices, booleans
        ), values

    def with_terms(self, formula: Formula) -> Encoder:
        """Return the encoder for the same columns, of which others vary."""
        used = (*formula.factors, *formula.indices)
        kept = {code: self.expressions[code] for code in used}
        return replace(
            self,
            terms=formula.terms,
            expressions=excusing(kept, formula.terms, self.regressors, self.levels),
            indices={key: self.indices[key] for t in formula.terms for key in t.keys},
        )

    def varying(self) -> list[tuple[Curve, Regressor]]:
        """List the curves in the order written, each with its regressor."""
        pairs, seen = [], set()
        for term in self.terms:
            if term.index is not None:
                first, *second = map(list(self.indices).index, term.keys)
                kind = place(term.shape, self.indices[term.keys[0]])
                kind |= {
                    "centred": term.name in seen and not term.is_pinned,
                    "along": term.index,
                    "second": second[0] if second else None,
                    "cyclic": bool(term.shape.period),
                }
                if not term.is_pinned:
                    seen.add(term.name)
                for column in self.regressors[term.name]:
                    label = curve_label(column.name, term.index)
                    curve = Curve(label, column.name, term.name, first, **kind)
                    pairs.append((curve, column))
        return pairs

    def constant(self) -> list[tuple[str, Regressor]]:
        """List the constant columns in patsy's order, each after its term's name."""
        constant = set(self.terms)
        return [
            (term.name, column)
            for term in choose_schemes(self.terms, self.categorical)
            if term in constant
            for column in self.regressors[term.name]
        ]

    def matrices(
        self, values: Mapping[str, Column], results: Mapping[str, Evaluated], n: int
    ) -> tuple[Floats, Floats, Floats]:
        """Build x, z and u from the factors' values and the indices' results."""
        x = fill([column for _, column in self.varying()], values, n)
        z = fill([column for _, column in self.constant()], values, n)
        u = np.empty((len(self.indices), n))
        for row, index in zip(u, self.indices.values(), strict=True):
            if (absent := results[index.name].absent) is None:
                index.to_unit(results[index.name].values, out=row)
            else:
                row[:] = index.stand_in
                if not absent.all():
                    row[~absent] = index.to_unit(present(results[index.name]))
        return x, z, u

    def encode(self, table: Table, keep: Bools | None = None) -> NewRows:
        """Code new rows as the sample was coded; those not to `keep` are NaN."""
        results, complete = evaluate_rows(table, list(self.expressions.values()), keep)
        heights = len(self.varying()), len(self.constant()), len(self.indices)
        x, z, u = (np.full((height, len(table)), np.nan) for height in heights)
        if n_rows := int(complete.sum()):
            used = slice(None) if n_rows == len(table) else complete
            x[:, used], z[:, used], u[:, used] = self.code(results, n_rows)
        return NewRows(x, z, u, table.labels)

    def code(
        self, results: Mapping[str, Evaluated], n: int
    ) -> tuple[Floats, Floats, Floats]:
        """Build x, z and u from the expressions' results for other rows."""
        factors = {code for term in self.terms for code in term.factors}
        values = {code: self._code(code, results[code].values) for code in factors}
        return self.matrices(values, results, n)

    def _code(self, code: str, values: Column) -> Column:
        if code in self.levels:
            return recode(code, *factorise(code, values), self.levels[code])
        return as_numbers(code, values, "it held numbers when the model was built")


def measure_indices(
    terms: Sequence[Term], results: Mapping[str, Evaluated], known: Mapping[str, Index]
) -> dict[str, Index]:
    """Add the terms' other indices to those that are `known`."""
    indices = dict(known)
    for term in terms:
        for key, name in zip(term.keys, term.axes, strict=True):
            if key in indices:
                continue
            sample = present(results[name])
            if not len(sample):
                raise DataError(f"The index {name} is missing in every row used.")
            if results[name].declared:
                sample = pd.Categorical.from_codes(*factorise(name, sample))
            index = Index.from_sample(name, sample)
            if term.shape.period:
                index = Cycle.around(index, sample, term.shape.period)
            if results[name].absent is not None:
                middle = np.quantile(index.to_unit(sample), 0.5, method="lower")
                index = replace(index, stand_in=float(middle))
            indices[key] = index
    return indices
