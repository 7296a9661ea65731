"""A model's design, with the means to rebuild it and to code new rows."""

from __future__ import annotations

import sys
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, cached_property
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from svcmstats._types import Bools, Floats, Ints
from svcmstats.design.across import learn_parts
from svcmstats.design.advice import as_numbers
from svcmstats.design.calendar import find_positions, is_series
from svcmstats.design.coding import check_size
from svcmstats.design.columns import (
    as_column,
    check_finite,
    count,
    factorise,
    normalise,
)
from svcmstats.design.design import EDITION, Design, Factor, NewRows
from svcmstats.design.encoder import Encoder
from svcmstats.design.endogenous import with_instruments
from svcmstats.design.expression import Evaluated, Expression, Part
from svcmstats.design.extras import (
    GIVEN_OFFSET,
    Absorbed,
    Extras,
)
from svcmstats.design.formula import Formula, parse
from svcmstats.design.grouping import code_factor, date_level
from svcmstats.design.held import check_not_held
from svcmstats.design.identification import check_rank, check_row_count
from svcmstats.design.labels import check_dropped_labels
from svcmstats.design.lags import Timeline, same_values, time_among
from svcmstats.design.left_out import Cells, find_left_out, mark_left_out
from svcmstats.design.partition import repartition
from svcmstats.design.row_order import check_in_time_order, check_within_units
from svcmstats.design.sample import Sample, evaluate_rows
from svcmstats.design.separation import find_fitted_exactly
from svcmstats.design.table import Table
from svcmstats.exceptions import (
    DataError,
    FormulaError,
    OptionError,
    SparseDataWarning,
    check_choice,
    warn,
)

T = TypeVar("T")

ROW_LABELS = "the row labels"


def caller_namespace(depth: int = 1) -> Mapping[str, Any]:
    """Return the variables of the code that called the function which calls this.

    Parameters
    ----------
    depth : int
        Add one for each further function between the user's code and this call.
    """
    frame = sys._getframe(depth + 1)
    return ChainMap(frame.f_locals, frame.f_globals)


class Source:
    """A checked design, and what it was made from.

    Build one as a `FormulaSource` or an `ArraySource`. It never changes, does not
    follow later changes to the user's data, and can be pickled.

    Attributes
    ----------
    design : Design
    encoder : Encoder
        Plain data that suffice to code new rows.
    extras : Extras
        The absorbed factors, endogenous terms, instruments, offset, unit and time.
    absorbed : tuple of Absorbed
        How each of ``design.absorbed`` was coded.
    weights_name : str or None
        The column that the weights came from.
    known_left_out : dict
        What `left_out` cannot find, since the dropped rows were not stored.
    """

    design: Design
    encoder: Encoder
    _drops_zeros = False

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
        self.known_left_out: Cells = {}
        self.weights_name = _name_weights(weights, table)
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
    def expressions(self) -> dict[str, Expression]:
        """All the expressions that the model evaluates, by their code."""
        own = {self.response.code: self.response} | self.encoder.expressions
        return own | {c: e for c, e in self.extra_expressions.items() if c not in own}

    @property
    def formula(self) -> str | None:
        """The model's formula; None if it was built from arrays."""
        return self._formula.text or None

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
        """Return new rows' `weights`, or else the model's own; NaN if they have none."""
        table = self._new_table(*new_data, **named)
        if weights is None and self.weights_name in table.names:
            weights = self.weights_name
        if weights is None or isinstance(weights, Real):
            weights = np.full(len(table), np.nan if weights is None else weights)
        return np.asarray(read_weights(weights, Sample(table, "drop")), dtype=float)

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

    @cached_property
    def time_order(self) -> Factor | None:
        """The rows' times, from the surest sign of them; None if there is none."""
        if (dates := self._dates()) is not None:
            return dates
        for position in range(len(self.design.indices)):
            if self._is_series(position):
                times = self._index_times(position)
                # Shifts say that the rows are in order, so a shuffled index is a rank.
                if not self._shifts or len(np.unique(np.diff(times.codes))) == 1:
                    return times
        if not self._shifts:
            return None
        rows = (
            np.arange(self.design.nobs) if self.keep is None else self.keep.nonzero()[0]
        )
        positions = rows - rows[0] if np.ptp(rows) >= len(rows) else None
        return Factor("", np.arange(len(rows)), len(rows), positions)

    def _dates(self) -> Factor | None:
        """Return the declared times, or else a date index, or else dates as labels."""
        if self.design.time is not None:
            return self.design.time
        for position, index in enumerate(self.design.indices):
            if index.kind in ("datetime", "period"):
                return self._index_times(position)
        return self._label_times()

    @property
    def _shifts(self) -> list[Part]:
        """The parts of expressions that take the order of the rows for time."""
        parts = (p for each in self.expressions.values() for p in each.parts.values())
        return [part for part in parts if part.follows_rows]

    def row_order(self) -> Factor:
        """Code the rows by their order, for want of a `time_order`."""
        design = self.design
        if design.unit is not None and design.unit.n_levels > 1:
            raise OptionError(
                f"HAC errors need the times of the rows of each {design.unit.name}. "
                "Pass time= beside unit=, as in time='year'."
            )
        return Factor("", np.arange(design.nobs), design.nobs)

    def _index_times(self, position: int) -> Factor:
        index = self.design.indices[position]
        levels, codes = np.unique(self.design.u[position], return_inverse=True)
        times = normalise(as_column(index.from_unit(levels)))
        return Factor(index.name, codes, len(levels), find_positions(times))

    def _label_times(self) -> Factor | None:
        labels = self.design.row_labels
        if (level := date_level(labels)) is None:
            return None
        dates = labels.get_level_values(level)
        name = str(dates.name or ROW_LABELS)
        return None if dates.hasnans else code_factor(name, dates.array, True)

    def _is_series(self, position: int) -> bool:
        index, u = self.design.indices[position], self.design.u[position]
        return is_series(index.low + u * index.span if index.kind == "numeric" else u)

    def with_bulks(self, bulks: Sequence[Any]) -> Source:
        """Return the model with this range, on the unit scale, as each index's bulk."""
        source, pairs = copy(self), zip(self.design.indices, bulks, strict=True)
        indices = {each.name: replace(each, bulk=tuple(bulk)) for each, bulk in pairs}
        source.encoder = replace(self.encoder, indices=indices)
        source.design = replace(self.design, indices=tuple(indices.values()))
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
        if {c.label for c in source.design.curves} - {c.label for c in old.curves}:
            _check_identified(source.design)
        return source

    def _new_table(self, *args: Any, **named: Any) -> Table:
        """Collect the arguments of `encode`."""
        return Table(*args, **named)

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
        rows.read(list(expressions.values()))
        if weights is not None:
            weights = read_weights(weights, rows)
        rows.check_any_left()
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
        self.encoder, values = Encoder.learn(self._formula, expressions, results)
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
            edition=self.edition,
            absorbed=tuple(factors),
            offset=self.extras.offset_values(results),
            **self.extras.code_panel(results),
            **fields,
        )
        self._check(rows)
        if self.extras.endogenous:
            self.design = with_instruments(
                self.design, self._formula.terms, self.extras, expressions, results
            )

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


def _name_weights(spec: Any, table: Table) -> str | None:
    """Name the column of weights, also if it was given as ``data.w``."""
    if isinstance(spec, str):
        return spec
    name = getattr(spec, "name", None)
    if not isinstance(name, str) or name not in table or not len(table):
        return None
    return name if same_values(as_column(spec), table[name]) else None


def read_weights(spec: Any, rows: Sample) -> Floats:
    """Return a weight for each row of the table; drop rows whose weight is nothing."""
    name, values = rows.table.read(spec, "weights", rows.keep)
    name = name if name == "weights" else f"{name} (the weights)"
    weights = as_numbers(name, normalise(values), "weights must be numbers")
    rows.drop_missing(name, weights)
    used = rows.take(weights)
    check_finite(name, used)
    if negative := (used < 0).sum():
        raise DataError(
            f"{name} is negative in {count(negative, 'row')}, but weights must be "
            "zero or positive."
        )
    rows.drop(weights == 0, f"{name} is zero")
    return weights
