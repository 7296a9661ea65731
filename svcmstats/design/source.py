"""A model's design, with the means to rebuild it and to code new rows."""

from __future__ import annotations

import sys
from collections import ChainMap
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.design.absence import excusing
from svcmstats.design.across import learn_parts
from svcmstats.design.advice import as_numbers
from svcmstats.design.coding import (
    check_size,
    code_factors,
    code_terms,
    find_booleans,
    give_every_level,
)
from svcmstats.design.columns import (
    factorise,
)
from svcmstats.design.design import EDITION, Curve, Design, Factor
from svcmstats.design.encoder import Encoder
from svcmstats.design.endogenous import with_instruments
from svcmstats.design.expression import Evaluated, Expression
from svcmstats.design.extras import (
    Absorbed,
    Extras,
)
from svcmstats.design.formula import Formula, parse
from svcmstats.design.grouping import code_factor
from svcmstats.design.held import check_not_held
from svcmstats.design.identification import check_rank, check_row_count
from svcmstats.design.labels import check_dropped_labels
from svcmstats.design.lags import Timeline, time_among
from svcmstats.design.new_rows import NewRowCoder
from svcmstats.design.partition import repartition
from svcmstats.design.row_order import check_in_time_order, check_within_units
from svcmstats.design.sample import Sample
from svcmstats.design.segments import with_segments
from svcmstats.design.separation import find_fitted_exactly
from svcmstats.design.table import Table
from svcmstats.design.time_order import TimeOrder
from svcmstats.design.weights import name_weights, read_weights
from svcmstats.exceptions import (
    DataError,
    FormulaError,
    check_choice,
)


def caller_namespace(depth: int = 1) -> Mapping[str, Any]:
    """Return the variables of the code that called the function which calls this.

    Parameters
    ----------
    depth : int
        Add one for each further function between the user's code and this call.
    """
    frame = sys._getframe(depth + 1)
    return ChainMap(frame.f_locals, frame.f_globals)


class Source(NewRowCoder, TimeOrder):
    """A checked design, and what it was made from.

    Build one as a `FormulaSource` or an `ArraySource`. It never changes, does not
    follow later changes to the user's data, and can be pickled.
    """

    _drops_zeros = False
    _keeps_rows_without_index = True

    def __init__(
        self,
        formula: Formula,
        table: Table,
        weights: Any,
        missing: str,
        namespace: Mapping[str, Any],
        keywords: Mapping[str, Any],
    ) -> None:
        self._formula, self.table, keywords = formula, table, dict(keywords)
        self.edition: int = keywords.pop("edition", EDITION)
        self.known_left_out = {}
        self.weights_name = name_weights(weights, table)
        self.extras = Extras.read(table, **keywords)
        self.extra_expressions = self.extras.resolve(table, namespace)
        self.missing = check_choice("missing", missing, ("drop", "raise"))
        expressions = {}
        for code in dict.fromkeys(
            [formula.response, *formula.factors, *formula.indices]
        ):
            try:
                expressions[code] = Expression.resolve(code, table, namespace)
            except FormulaError as error:
                raise formula.error(str(error), code) from None
        expressions = self._learn_parts(expressions)
        self.response = expressions[formula.response]
        self._build(expressions, Sample(table, self.missing), weights)
        table.detach(self._copied_columns())

    def __copy__(self) -> Source:
        """Copy all but what is cached, since a copy is made to change its design."""
        source = object.__new__(type(self))
        vars(source).update(vars(self))
        for name in ("time_order", "left_out"):
            vars(source).pop(name, None)
        return source

    @property
    def formula(self) -> str | None:
        """The model's formula; None if it was built from arrays."""
        return self._formula.text or None

    def formula_with(self, varying: Sequence[str]) -> str | None:
        """Write the formula in which exactly these terms vary; None for arrays."""
        if self.formula is None:
            return None
        return repartition(self._formula, varying, self.encoder.categorical).text

    def with_factors(
        self, specs: Sequence[Any], *, time: bool = False
    ) -> tuple[Source, list[Factor]]:
        """Code clusters or times, dropping the rows in which one is missing.

        Parameters
        ----------
        specs : sequence
            Each is the name of a column or of a level of the row labels, a Series
            (aligned by label), or an array with a value for each original row.
        time : bool
            Whether the order of the values matters. Text is then read as dates, and
            refused if its order is not certain.

        Returns
        -------
        source : Source
            As if those rows had never been there; this one if there are none.
        factors : list of Factor
            For the rows of `source`.
        """
        rows = Sample(self.table, self.missing, self.keep)
        role = "time" if time else "groups"
        columns = [self.table.read(spec, role, self.keep) for spec in specs]
        for name, values in columns:
            rows.drop_missing(name, values)
            rows.drop_blank(name, values)
        source = self if rows.keep is self.keep else copy(self)._rebuild(rows)
        factors = [code_factor(name, rows.take(v), time) for name, v in columns]
        if not time:
            check_within_units(self._shifts, factors)
        return source, factors

    def on_rows(self, used: Bools) -> Source:
        """Return the model of the marked rows of the table alone."""
        rows = Sample(self.table, "drop", self.keep)
        rows.drop(~used, "the stored fit has no row")
        return self if rows.keep is self.keep else copy(self)._rebuild(rows)

    def with_bulks(self, bulks: Sequence[Any]) -> Source:
        """Return the model with this range, on the unit scale, as each index's bulk."""
        source, pairs = (
            copy(self),
            zip(self.encoder.indices.items(), bulks, strict=True),
        )
        indices = {key: replace(each, bulk=tuple(bulk)) for (key, each), bulk in pairs}
        source.encoder = replace(self.encoder, indices=indices)
        source.design = replace(self.design, indices=tuple(indices.values()))
        return source

    def with_curves(self, curves: Sequence[Curve]) -> Source:
        """Return a source for tests alone, whose curves are of other kinds."""
        source = copy(self)
        source.design = with_segments(replace(self.design, curves=tuple(curves)))
        return source

    def without_zero_levels(self) -> Source:
        """Drop, now and in later changes, the zeros that the effects alone separate.

        In a multiplicative model their means are zero, which fits them exactly.
        """
        source = copy(self)
        source._drops_zeros = True
        design = self.design
        if find_fitted_exactly(design.absorbed, design.y, self.edition > 1) is None:
            return source
        return source._rebuild(Sample(self.table, self.missing, self.keep))

    def with_varying(self, terms: Sequence[str]) -> Source:
        """Return the model of the same rows in which exactly these terms vary.

        Parameters
        ----------
        terms : sequence of str
            Names as in ``Curve.term`` and ``Design.constant_terms``, or labels such
            as ``vc(x, u)`` to choose among indices. A name keeps all of its term's
            curves; a term that was constant takes the model's only index.
        """
        old, formula = (
            self.design,
            repartition(self._formula, terms, self.encoder.categorical),
        )
        if set(formula.terms) == set(self._formula.terms):
            return self
        encoder = self.encoder.with_terms(formula)
        check_size((term, len(encoder.regressors[term.name])) for term in formula.terms)
        fields = _describe(encoder, old.nobs)
        columns = dict(zip(old.constants, old.z, strict=True))
        columns |= {c.regressor: row for c, row in zip(old.curves, old.x, strict=True)}

        def gather(names: Sequence[str]) -> Floats:
            return np.array([columns[name] for name in names]).reshape(-1, old.nobs)

        kept = [old.indices.index(index) for index in fields["indices"]]
        source = copy(self)
        source._formula, source.encoder = formula, encoder
        source.design = replace(
            old,
            x=gather([curve.regressor for curve in fields["curves"]]),
            z=gather(fields["constants"]),
            u=old.u if fields["indices"] == old.indices else old.u[kept],
            **fields,
        )
        source.design = with_segments(source.design)
        if {c.label for c in source.design.curves} - {c.label for c in old.curves}:
            _check_identified(source.design)
        return source

    def _learn_parts(self, expressions: dict[str, Expression]) -> dict[str, Expression]:
        """Work out what looks across rows, in these and in the extra expressions."""
        table, extras = self.table, self.extra_expressions
        given = {
            c: replace(e, edition=self.edition)
            for c, e in (extras | expressions).items()
        }
        if self.extras.time is None and any(each.has_lags for each in given.values()):
            time = time_among([given[code] for code in self._formula.indices], table)
            self.extras = replace(self.extras, time=time)
            extras = extras | ({} if time is None else {time: given[time]})

        @cache
        def timeline() -> Timeline:
            unit, time = (c and learn(c) for c in (self.extras.unit, self.extras.time))
            return Timeline.learn(table, unit or None, time or None)

        @cache
        def learn(code: str) -> Expression:
            if given[code].has_lags and code in (self.extras.unit, self.extras.time):
                raise FormulaError(
                    f"{code} is a lag, so it cannot be the unit or time."
                )
            return learn_parts(given[code], table, timeline)

        self.extra_expressions = {code: learn(code) for code in extras}
        return {code: learn(code) for code in expressions}

    def _rebuild(self, rows: Sample) -> Source:
        """Build this copy again, as if only `rows` had ever been there."""
        weights = self.design.weights
        if weights is not None and self.keep is not None:
            weights = np.zeros(len(self.table))
            weights[self.keep] = self.design.weights
        expressions = {c: e.forget() for c, e in self.encoder.expressions.items()}
        self.extra_expressions = {
            code: each.forget() for code, each in self.extra_expressions.items()
        }
        expressions[self.response.code] = self.response
        before, later = self.design.dropped, dict(rows.dropped)
        self._build(expressions, rows, weights, self.design.n_singletons)
        self.design = replace(self.design, dropped=before | later)
        return self

    def _build(
        self,
        expressions: Mapping[str, Expression],
        rows: Sample,
        weights: Any,
        n_singletons: int = 0,
    ) -> None:
        """Evaluate, code and check the model on those of `rows` that can be used."""
        name = self._formula.response
        expressions = {**self.extra_expressions, **expressions}
        extras = {code: expressions[code] for code in (name, *self.extra_expressions)}
        if self._keeps_rows_without_index:
            expressions = excusing(expressions, self._formula.terms) | extras
        rows.read(list(expressions.values()))
        if weights is not None:
            weights = read_weights(weights, rows)
        rows.check_any_left()
        results = rows.evaluate(list(expressions.values()))
        rows.check_any_left()
        if any(result.absent is not None for result in results.values()):
            # Only the coding can tell which of the rows without an index need it.
            expressions = self._excusing(expressions, results) | extras
            results = rows.evaluate(list(expressions.values()))
            rows.check_any_left()
        factors = self._code_absorbed(results)
        counts = results[name].values if self._drops_zeros else None
        faults = dict(rows.dropped)
        if (
            alone := find_fitted_exactly(factors, counts, self.edition > 1)
        ) is not None:
            # Their effects fit them exactly, so they would only inflate the counts.
            dropped = np.zeros(len(self.table), dtype=bool)
            dropped[rows.take(np.arange(len(dropped)))[alone]] = True
            rows.drop(dropped, "a fixed effect alone fits the response")
            rows.check_any_left()
            n_singletons += int(alone.sum())
            results = rows.evaluate(list(expressions.values()))
            factors = self._code_absorbed(results)
        self.extra_expressions = {
            code: each.knowing(results[code])
            for code, each in self.extra_expressions.items()
        }
        y = _read_response(name, results[name].values)
        if y.ndim != 1 or results[name].declared:
            message = "The response must be one column of numbers."
            raise self._formula.error(message, name)
        self.encoder, values = Encoder.learn(
            self._formula, expressions, results, bool(self.extras.absorb)
        )
        self._formula = replace(self._formula, terms=self.encoder.terms, every_level=())
        fields = _describe(self.encoder, len(y))
        x, z, u = self.encoder.matrices(values, results, len(y))
        self.keep = rows.keep
        self.design = Design(
            y=y.astype(float),
            x=x,
            z=z,
            u=u,
            weights=None if weights is None else rows.take(weights).astype(float),
            response=name,
            row_labels=rows.take(self.table.labels),
            n_dropped=len(self.table) - len(y) - n_singletons,
            n_singletons=n_singletons,
            dropped=faults,
            absent={c: r.absent for c, r in results.items() if r.absent is not None},
            edition=self.edition,
            absorbed=tuple(factors),
            offset=self.extras.offset_values(results),
            **self.extras.code_panel(results),
            **fields,
        )
        self.design = with_segments(self.design)
        self._check(rows)
        if self.extras.endogenous:
            self.design = with_instruments(
                self.design, self._formula.terms, self.extras, expressions, results
            )

    def _excusing(
        self, expressions: Mapping[str, Expression], results: Mapping[str, Evaluated]
    ) -> dict[str, Expression]:
        formula = self._formula
        _, levels = code_factors(formula, expressions, results)
        categorical = {*levels, *find_booleans(formula, results, levels)}
        formula = give_every_level(formula, categorical, bool(self.extras.absorb))
        coded = {t.name: own for t, own in code_terms(formula, results, levels).items()}
        return excusing(expressions, formula.terms, coded, levels)

    def _check(self, rows: Sample) -> None:
        """Refuse a design that is not identified, or not what the formula meant."""
        design = self.design
        for code, levels in self.encoder.levels.items():
            own = self.encoder.expressions[code]
            if rows.keep is not None and own.program is None and self.edition > 1:
                check_dropped_labels(code, self.table[own.columns["_0"]], levels)
        if shifts := self._shifts:
            units = [] if design.unit is None else [design.unit]
            check_within_units(shifts, [*units, *design.absorbed])
            if (dates := self._dates()) is not None:
                check_in_time_order(shifts, design, dates)
        _check_identified(design)

    def _code_absorbed(self, results: Mapping[str, Evaluated]) -> list[Factor]:
        pairs = [Absorbed.learn(term, results) for term in self.extras.absorb]
        self.absorbed = tuple(coding for coding, _ in pairs)
        return [factor for _, factor in pairs]

    def _copied_columns(self) -> dict[str, Floats]:
        """Find the data's columns of floats that the design holds unchanged."""
        if self.keep is not None:
            return {}
        design = self.design
        names = [
            design.response,
            *(c.regressor for c in design.curves),
            *design.constants,
        ]
        rows = dict(zip(names, [design.y, *design.x, *design.z], strict=True))
        used = (self.response, *self.encoder.expressions.values())
        return {
            e.code: rows[e.code] for e in used if e.program is None and e.code in rows
        }


class FormulaSource(Source):
    """The source of a model that is given by a formula and data.

    Parameters
    ----------
    formula : str
        Anything that patsy takes, with ``vc(terms, index)`` for varying terms.
    data : pandas.DataFrame, polars.DataFrame or dict
    weights : str, Series or array_like, optional
        Rows with weight zero are dropped.
    missing : {"drop", "raise"}
    namespace : mapping, optional
        Where to find names that are not columns. A public function passes
        ``caller_namespace()``, called in its own body. The values used are copied,
        and the mapping is not kept.
    **keywords
        ``absorb``, ``endogenous``, ``instruments``, ``offset``, ``unit`` and ``time``.

    Examples
    --------
    >>> data = {"y": [1, 3, 2, 5, 4], "x": [2, 1, 4, 3, 7], "u": [0, 1, 2, 3, 4]}
    >>> design = FormulaSource("y ~ vc(x, u)", data).design
    >>> design.curves[0].label, design.constants
    ('vc(x, u)', ('Intercept',))
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        weights: Any = None,
        missing: str = "drop",
        namespace: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> None:
        if not isinstance(formula, str):
            raise TypeError(
                "formula must be text such as 'y ~ vc(x, u) + z', not "
                f"{type(formula).__name__}. The formula comes first, then the data."
            )
        parsed, table = parse(formula), self._read_data(data)
        super().__init__(parsed, table, weights, missing, namespace or {}, keywords)

    def _read_data(self, data: Any) -> Table:
        return Table(data)


def _check_identified(design: Design) -> None:
    check_rank(design)
    if design.edition > 1:
        check_not_held(design)


def _describe(encoder: Encoder, n_rows: int) -> dict[str, Any]:
    """Return the fields of a design that name its columns, if the rows suffice."""
    curves, constant = tuple(c for c, _ in encoder.varying()), encoder.constant()
    check_row_count(n_rows, len(constant), sum(2 - curve.centred for curve in curves))
    return {
        "curves": curves,
        "constants": tuple(column.name for _, column in constant),
        "constant_terms": tuple(term for term, _ in constant),
        "indices": tuple(encoder.indices.values()),
    }


def _read_response(name: str, values: Any) -> Any:
    """Return the response as numbers, or say how to code two classes."""
    try:
        return as_numbers(name, values, "the response must be numbers")
    except DataError:
        if np.ndim(values) != 1 or len(classes := factorise(name, values)[1]) != 2:
            raise
    raise DataError(
        f"{name} holds two classes, but the response must be numbers. Say which "
        f"counts as 1, as in I({name} == {classes[1]!r})."
    )
