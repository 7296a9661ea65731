"""Find the parts of an expression that look across rows, by how they behave.

A part whose value in a row changes with the other rows is computed on the whole table,
before any row is dropped, and is then like one more column. A summary, such as
``x.mean()``, becomes a constant. What is left of the expression works row by row.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import date, timedelta
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Bools, Floats, Ints
from svcmstats.design.columns import Column, as_column, find_missing, normalise
from svcmstats.design.expression import LAG_FUNCTIONS, Expression, Part
from svcmstats.design.lags import Lag, Timeline, same_values, spread_over, take
from svcmstats.design.table import Table
from svcmstats.design.transforms import BUILTINS, is_stateful
from svcmstats.exceptions import DataError, FormulaError, SVCMError

# A part is tried on samples of up to this many rows.
PROBE_ROWS = 2_000
# Probes would be wasted on these, and on NumPy's ufuncs.
_ROW_BY_ROW = (*BUILTINS.values(), np.where, np.clip, abs)
_SUMMARY_TYPES = (
    *(int, float, str, date, timedelta, list, tuple, dict, np.generic, np.ndarray),
    *(pd.Period, pd.Series, pd.Index, pd.api.extensions.ExtensionArray),
)
Inputs = Mapping[str, Column]


def learn_parts(
    expression: Expression, table: Table, timeline: Callable[[], Timeline]
) -> Expression:
    """Return the expression with its summaries and its `parts` worked out."""
    if expression.program is None or expression.edition == 1 or not len(table):
        return expression
    finder = _Finder(expression, table, timeline)
    body = finder.visit(ast.parse(expression.program, mode="eval").body)
    if not finder.parts and not finder.learned:
        return expression
    return replace(finder.expression_of(body), code=expression.code)


@dataclass(frozen=True)
class Bins:
    """The bins that ``pd.qcut`` or ``pd.cut`` chose; the outer two have no end."""

    edges: Floats
    right: bool
    dtype: pd.CategoricalDtype | None

    def __call__(self, values: Any) -> Any:
        """Put values in their bins."""
        numbers = np.asarray(values)
        side: Any = "left" if self.right else "right"
        codes = np.searchsorted(self.edges[1:-1], numbers, side)
        codes[pd.isna(numbers)] = -1
        if self.dtype is not None:
            codes = pd.Categorical.from_codes(codes, dtype=self.dtype)
        elif (codes < 0).any():
            codes = np.where(codes < 0, np.nan, codes)
        return pd.Series(codes, getattr(values, "index", None))


@dataclass(frozen=True, eq=False)
class AcrossRows:
    """A part whose values depend on the other rows, such as a rank or a shift.

    Attributes
    ----------
    inputs, labels, values
        Of the fitted table.
    groups : tuple of str
        The inputs within whose groups it stays.
    is_local : bool
        Whether a stretch of rows gives the values that it has among all, or none.
    """

    inner: Expression
    inputs: Inputs
    labels: pd.Index
    values: Column
    follows_rows: bool
    is_grouped: bool
    groups: tuple[str, ...]
    is_local: bool

    @property
    def name(self) -> str:
        """The part as it was written."""
        return self.inner.code

    def extend(self, table: Table) -> Column:
        """Give new rows the values that the fitted rows imply, or refuse."""
        inputs = self.inner.inputs(table, new=True)
        if self.is_local or self._begins(inputs, table):
            return _evaluate(self.inner, inputs, table.labels, self.follows_rows)
        rows = self._match(inputs, table)
        unknown = rows < 0
        if not self.follows_rows:
            unknown &= _complete(inputs)
        if not unknown.any():
            return take(self.values, rows)
        if self.groups and (self._find(inputs, self.groups)[unknown] < 0).all():
            # A new group depends on no fitted row.
            own = _evaluate(self.inner, inputs, table.labels, self.follows_rows)
            known = pd.Series(take(self.values, rows))
            return as_column(pd.Series(own).where(unknown, known))
        raise DataError(
            f"{self.name} depends on the other rows, so the fitted rows do not tell "
            f"its value in {unknown.sum():,} of the new ones. Add it to the data as a "
            "column, and use that column in the model."
        )

    def _begins(self, inputs: Inputs, table: Table) -> bool:
        """Tell whether the new rows continue all the fitted ones, and leave them be."""
        size = len(self.labels)
        if not self.follows_rows or len(table) < size:
            return False
        if len(table) == size and table.labels.equals(self.labels):
            return True
        values = _evaluate(self.inner, inputs, table.labels, True)
        return same_values(values[:size], self.values)

    def _match(self, inputs: Inputs, table: Table) -> Ints:
        """Find for each new row a fitted one that must have the same value, or -1."""
        if self.follows_rows:
            if not self.labels.is_unique:
                return np.full(len(table), -1)
            labels = [each.to_flat_index() for each in (self.labels, table.labels)]
            return self._find(inputs, tuple(inputs), labels)
        if self.groups:
            first = self._find(self.inputs, self.groups)
            first = np.where(_complete(self.inputs), first, -1)
            if same_values(take(self.values, first), self.values):  # one for a group
                return self._find(inputs, self.groups)
        return self._find(inputs, tuple(inputs))

    def _find(self, inputs: Inputs, keys: tuple[str, ...], labels: Any = None) -> Ints:
        """Return the first fitted row that has each new row's values of `keys`."""
        pairs = [(self.inputs[key], inputs[key]) for key in keys]
        size, cells = len(self.labels), np.zeros(1, dtype=np.int64)
        for old, new in [*pairs, *([labels] if labels else [])]:
            for pair in zip(*map(_single_columns, (old, new)), strict=True):
                both = np.concatenate([np.asarray(p, dtype=object) for p in pair])
                cells = pd.factorize(cells * (len(both) + 1) + pd.factorize(both)[0])[0]
        usable = np.arange(size)
        if not self.follows_rows:
            usable = usable[_complete(self.inputs)]
        first = np.full(cells.max() + 1, -1)
        first[cells[usable[::-1]]] = usable[::-1]
        return first[cells[size:]]


class _Finder(ast.NodeTransformer):
    """Replace each part that looks across rows by a placeholder, inner ones first."""

    def __init__(
        self, expression: Expression, table: Table, timeline: Callable[[], Timeline]
    ) -> None:
        self.whole, self.table, self.timeline = expression, table, timeline
        self.parts: dict[str, Part] = {}
        self.learned: dict[str, Any] = {}
        self.exact = list(expression.exact)
        self.spellings = {key: str(name) for key, name in expression.columns.items()}
        self.spellings |= dict(
            zip(expression.variables, expression.caller_variables, strict=True)
        )
        self.callees: set[ast.AST] = set()

    def expression_of(self, node: ast.AST) -> Expression:
        """Return a node as an expression of its own."""
        return replace(
            self.whole,
            code=self._spell(node),
            outer=ast.unparse(node),
            exact=tuple(self.exact),
            parts=dict(self.parts),
            learned=dict(self.learned),
        )

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Call):
            self.callees.add(node.func)
        written = deepcopy(node)
        self.generic_visit(node)
        if node in self.callees or not isinstance(
            node, ast.Call | ast.Attribute | ast.Subscript
        ):
            return node
        inner = self.expression_of(node)
        if not inner.reads:
            # The likes of np.arange(len(x)) make a column of a summary.
            if not (whole := self.expression_of(written)).reads or not _is_per_row(
                self._constant(inner), len(self.table)
            ):
                return node
            node, inner = written, whole
        function = None
        if isinstance(node, ast.Call):
            if getattr(node.func, "id", None) in LAG_FUNCTIONS:
                return self._lag(node, inner)
            if not (callee := self.expression_of(node.func)).reads:
                function = self._constant(callee)
        if isinstance(function, np.ufunc) or is_stateful(function):
            return node
        if any(function is each for each in _ROW_BY_ROW):
            return node
        try:
            return self._examine(node, inner, function)
        except SVCMError:
            raise
        except Exception:  # the user's own code, whose failure is reported later
            return node

    def _examine(self, node: Any, inner: Expression, function: Any) -> ast.AST:
        inputs, labels = inner.inputs(self.table, new=False), self.table.labels
        complete = _complete(inputs)
        rows = np.arange(len(labels))
        try:
            value, states = inner.run(_rows(inputs, rows), labels)
            failed = not complete.all() and _is_void(value)
        except Exception:  # some functions take no missing values
            failed = True
        if failed:
            rows = rows[complete]
            value, states = inner.run(_rows(inputs, rows), labels[rows])
        inner = replace(inner, states=states)
        if not _is_per_row(value, len(rows)):
            if not isinstance(value, _SUMMARY_TYPES):
                return node  # such as x.groupby(g), on its way to a value
            return self._hold(self.learned, value, inner.code)
        values = inner.as_result(value, labels[rows])
        probe = _Probe(inner, inputs, labels, rows, values)
        if function in (pd.qcut, pd.cut) and (binned := self._bins(node, probe)):
            return binned
        if probe.is_row_by_row():
            return node
        part = probe.describe(node)
        self.exact.append((name := self._hold(self.parts, part, inner.code)).id)
        return name

    def _bins(self, node: ast.Call, probe: _Probe) -> ast.AST | None:
        """Keep the edges that the fitted rows gave, unless they were written out."""
        options = {str(each.arg): each.value for each in node.keywords}
        if not node.args:
            return None
        bins = node.args[1] if len(node.args) > 1 else options.get("bins", node)
        is_cut = self._constant(self.expression_of(node.func)) is pd.cut
        if is_cut and not isinstance(
            self._constant(self.expression_of(bins)), Integral
        ):
            return None
        asked = [*node.keywords, ast.keyword("retbins", ast.Constant(True))]
        inputs, labels = _rows(probe.inputs, probe.rows), probe.labels[probe.rows]
        (binned, edges), x = (
            self.expression_of(each).run(inputs, labels)[0]
            for each in (ast.Call(node.func, node.args, asked), node.args[0])
        )
        dtype = binned.dtype if isinstance(binned.dtype, pd.CategoricalDtype) else None
        for right in (True, False):
            found = Bins(np.asarray(edges), right, dtype)
            if same_values(as_column(found(x)), probe.values):
                function = self._hold(self.learned, found, self._spell(node.func))
                return ast.Call(function, node.args[:1], [])
        return None

    def _lag(self, node: ast.Call, whole: Expression) -> ast.AST:
        function = node.func.id  # type: ignore[attr-defined]
        given = [*node.args[1:], *(each.value for each in node.keywords)]
        periods: Any = None if given else 1
        if len(given) == 1 and not (steps := self.expression_of(given[0])).reads:
            periods = self._constant(steps)
        named = {each.arg for each in node.keywords} - {"k", "periods"}
        inner = self.expression_of(node.args[0]) if node.args else None
        if named or inner is None or not isinstance(periods, Integral):
            raise FormulaError(
                f"{function} takes a variable and one whole number of periods, as in "
                f"{function}(x) + {function}(x, 2)."
            )
        part = Lag.learn(
            inner,
            self.table,
            whole.code,
            periods=-int(periods) if function == "lead" else int(periods),
            is_change=function == "diff",
            timeline=self.timeline(),
        )
        name = self._hold(self.parts, part, whole.code)
        if set(inner.reads) <= set(self.exact):
            self.exact.append(name.id)
        return name

    def _constant(self, expression: Expression) -> Any:
        try:
            return expression.run({}, pd.RangeIndex(0))[0]
        except Exception:  # the user's own code
            return None

    def _hold(self, store: dict[str, Any], value: Any, spelling: str) -> ast.Name:
        key = f"_part{len(self.parts) + len(self.learned)}"
        store[key], self.spellings[key] = value, spelling
        return ast.Name(key)

    def _spell(self, node: ast.AST) -> str:
        tree = ast.parse(ast.unparse(node), mode="eval")
        for each in ast.walk(tree):
            if isinstance(each, ast.Name):
                each.id = self.spellings.get(each.id, each.id)
        return ast.unparse(tree)


@dataclass(frozen=True, eq=False)
class _Probe:
    """A part's `values` in some `rows` of the table, to compare with other rows'."""

    inner: Expression
    inputs: Inputs
    labels: pd.Index
    rows: Ints
    values: Column

    def again(self, some: Ints) -> Column | None:
        """Evaluate on some of the rows alone; None if that fails."""
        rows = self.rows[some]
        try:
            value, _ = self.inner.run(_rows(self.inputs, rows), self.labels[rows])
            return self.inner.as_result(value, self.labels[rows])
        except Exception:  # the user's own code
            return None

    def agrees(self, some: Ints, where_given: bool = False) -> bool:
        """Tell whether some of the rows alone give the values that all do."""
        if (found := self.again(some)) is None:
            return False
        if where_given and (missing := find_missing(found)) is not None:
            found, some = found[~missing], some[~missing]
        return same_values(found, self.values[some])

    def is_row_by_row(self) -> bool:
        """Try scattered rows, each input's lowest and highest, and the incomplete."""
        size = len(self.rows)
        sample = np.random.default_rng(0).choice(size, min(size, PROBE_ROWS), False)
        third = len(sample) // 3 + 1
        tries = [sample[:third]]
        for values in self.inputs.values():
            if values.ndim == 1:
                ranks = _codes(values[self.rows[sample]], sort=True)
                order = sample[np.argsort(ranks, kind="stable")][np.sort(ranks) >= 0]
                tries += [order[:third], order[-third:]]
        lacking = np.flatnonzero(~_complete(self.inputs)[self.rows])
        if len(lacking):
            tries.append(np.append(lacking[:third], sample[:third]))
        return all(self.agrees(pd.unique(some)) for some in tries if len(some))

    def describe(self, node: ast.AST) -> AcrossRows:
        """Find out whether the order of the rows matters, and within which groups."""
        size, inner = len(self.rows), self.inner
        ordered = not self.agrees(np.random.default_rng(0).permutation(size))
        groups = [key for key in self.inputs if self._keeps_within(key)]
        cuts = np.arange(size // 2 + 1, size), np.arange(size // 3 + 1, size // 2)
        local = ordered and all(self.agrees(s, True) for s in cuts if len(s))
        used = np.zeros(len(self.labels), dtype=bool)
        used[self.rows] = True
        values = inner.evaluate(_rows(self.inputs, self.rows), self.labels[used]).values
        values = spread_over(values, used)
        if not ordered:
            values = _without_incomplete(inner, self.inputs, values)
        by_labels = any(getattr(n, "attr", "") == "groupby" for n in ast.walk(node))
        grouped = by_labels or bool(groups)
        inputs = {key: column.copy() for key, column in self.inputs.items()}
        return AcrossRows(
            inner, inputs, self.labels, values, ordered, grouped, (*groups,), local
        )

    def _keeps_within(self, key: str) -> bool:
        """Tell whether the groups of one input have nothing to do with each other."""
        if self.inputs[key].ndim > 1:
            return False
        codes = _codes(self.inputs[key][self.rows], sort=False)
        if not 0 < codes.max() < len(codes) / 1.5:
            return False
        return all(self.agrees(np.flatnonzero(codes % 2 == odd)) for odd in (0, 1))


def _evaluate(
    inner: Expression, inputs: Inputs, labels: pd.Index, follows_rows: bool
) -> Column:
    values = inner.evaluate(_rows(inputs, np.arange(len(labels))), labels).values
    return values if follows_rows else _without_incomplete(inner, inputs, values)


def _without_incomplete(inner: Expression, inputs: Inputs, values: Column) -> Column:
    """Give no value to a row that lacks an input, unless the part fills those in."""
    complete = _complete(inputs) | inner.takes_missing
    return spread_over(values[complete], complete)


def _rows(inputs: Inputs, rows: Ints) -> dict[str, Column]:
    return {key: normalise(values[rows]) for key, values in inputs.items()}


def _complete(inputs: Inputs) -> Bools:
    complete = np.ones(len(next(iter(inputs.values()))), dtype=bool)
    for values in inputs.values():
        if (missing := find_missing(values)) is not None:
            complete &= ~missing
    return complete


def _codes(values: Column, sort: bool) -> Ints:
    return pd.factorize(normalise(values), sort=sort)[0]


def _single_columns(values: Column) -> list[Column]:
    return [values] if values.ndim == 1 else list(values.T)


def _is_per_row(value: Any, n_rows: int) -> bool:
    if isinstance(value, list):
        return len(value) == n_rows
    shape = getattr(value, "shape", None)
    return isinstance(shape, tuple) and shape[:1] == (n_rows,)


def _is_void(value: Any) -> bool:
    """Tell whether a missing input has made every value missing."""
    return isinstance(value, _SUMMARY_TYPES) and bool(np.all(pd.isna(value)))
