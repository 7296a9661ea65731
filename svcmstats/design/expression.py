"""Evaluate one expression of a formula, such as ``x`` or ``np.log(center(x))``."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from svcmstats._types import Bools
from svcmstats.design.advice import not_numbers
from svcmstats.design.columns import (
    Column,
    as_column,
    check_finite,
    count,
    find_missing,
    kind_of,
    normalise,
)
from svcmstats.design.design import EDITION
from svcmstats.design.formula import suggest
from svcmstats.design.table import Table
from svcmstats.design.transforms import BUILTINS, Memory, is_stateful
from svcmstats.exceptions import DataError, FormulaError

LAG_FUNCTIONS = ("lag", "lead", "diff")
# A row that lacks a value is not dropped before these have had their say.
_FILLS = frozenset(
    {"fillna", "ffill", "bfill", "interpolate", "nan_to_num"}
    | {"isna", "isnull", "notna", "notnull", "isnan"}
)
# The first edition knew what looks across rows by these names alone.
_SHIFTS = frozenset(
    {"shift", "diff", "pct_change", "rolling", "expanding", "ewm", "cumsum"}
)
_OTHER_LANGUAGES = {
    "s": "vc(x, u) for s(u, by=x), and vc(1, u) for s(u)",
    "factor": "C(g)",
    "c": "C(g)",
    "VC": "vc(x, u)",
    "ln": "np.log(x)",
    "L": "lag(x)",
    "l": "lag(x)",
    "shift": "lag(x)",
    "D": "diff(x)",
    "d": "diff(x)",
}
# For each of some regressors, its factors' codes and the values that make it zero.
Excuses = tuple[tuple[tuple[str, tuple[Any, ...]], ...], ...]
_CALLER = "_caller_"
_BITWISE = (ast.BitAnd, ast.BitOr, ast.Invert)
_OWN_SCOPE = (ast.Lambda, ast.comprehension, ast.NamedExpr)


@dataclass(frozen=True)
class ModuleName:
    """Stands for a module that a formula uses, since modules do not pickle."""

    name: str


class Evaluated(NamedTuple):
    """An expression's values, the states learned, and the arguments of ``C``."""

    values: Column
    states: tuple[dict[str, Any], ...] = ()
    declared: bool = False
    contrast: Any = None
    levels: Any = None
    edition: int = EDITION
    absent: Bools | None = None  # the rows that stay without an index's value


class Part(Protocol):
    """A piece of an expression that looks across rows, and so stands as a column."""

    @property
    def name(self) -> str:
        """The part as it was written."""

    @property
    def inner(self) -> Expression:
        """What it evaluates."""

    @property
    def follows_rows(self) -> bool:
        """Whether the order of the rows stands for their order in time."""

    @property
    def is_grouped(self) -> bool:
        """Whether it stays within groups of rows."""

    @property
    def values(self) -> Column:
        """The values in every row of the fitted table."""

    def extend(self, table: Table) -> Column:
        """Return the values of new rows."""


@dataclass(frozen=True)
class Expression:
    """An expression, with all that is needed to evaluate it on other rows.

    Attributes
    ----------
    code : str
        As written.
    columns : dict
        The data's columns that it reads, by their placeholder in `program`.
    program : str or None
        `code` with placeholders for columns; None if it is just one column.
    exact : tuple of str
        The placeholders that keep whole numbers and booleans. Others get floats,
        which do not overflow.
    variables : dict
        Copies of the caller's variables that it reads.
    states : tuple of dict
        What its stateful transforms learned.
    outer : str or None
        `program` with placeholders for `parts` and `learned`, if it has any.
    parts : dict of Part
    learned : dict
        The summaries and bins of the fitted rows.
    edition : int
    excuses : tuple or None
        For an index, the regressors that must all be zero in a row that lacks it.
    """

    code: str
    columns: dict[str, Hashable]
    program: str | None = None
    exact: tuple[str, ...] = ()
    variables: dict[str, Any] = field(default_factory=dict)
    states: tuple[dict[str, Any], ...] = ()
    outer: str | None = None
    parts: dict[str, Part] = field(default_factory=dict)
    learned: dict[str, Any] = field(default_factory=dict)
    edition: int = EDITION
    excuses: Excuses | None = None

    @classmethod
    def resolve(
        cls, code: str, table: Table, namespace: Mapping[str, Any]
    ) -> Expression:
        """Find each name among the columns, the caller's variables or the built-ins."""
        if code in table:
            return cls(code, {"_0": table.spelling(code)})
        try:
            tree = ast.parse(code, mode="eval")
        except SyntaxError:
            tree = None
        if tree is None or isinstance(tree.body, ast.Tuple):
            raise FormulaError(
                f"{code} is neither a column nor one Python expression. Join terms "
                'with +, and quote an awkward name, as in `my x` or Q("my x").'
            )
        if any(isinstance(node, _OWN_SCOPE) for node in ast.walk(tree)):
            raise FormulaError(
                "A formula cannot hold a lambda, a comprehension or an assignment. "
                "Define a function, or add the column to the data."
            )
        names = _Resolver(code, table, namespace)
        body = names.visit(tree.body)
        if not names.columns:
            hint = suggest(code, table.names, "columns")
            raise FormulaError(f"{code} is not a column, and uses none. {hint}")
        if isinstance(body, ast.Name):
            return cls(code, names.columns, variables=names.variables)
        exact = tuple(names.exact)
        return cls(code, names.columns, ast.unparse(body), exact, names.variables)

    @property
    def caller_variables(self) -> dict[str, Any]:
        """The values in `variables`, under the names that the caller knows."""
        return {k.removeprefix(_CALLER): value for k, value in self.variables.items()}

    @cached_property
    def body(self) -> str:
        """What is evaluated row by row."""
        return self.outer or self.program or "_0"

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """The placeholders of the columns and parts that `body` reads."""
        names = {getattr(node, "id", "") for node in ast.walk(ast.parse(self.body))}
        return tuple(key for key in (*self.columns, *self.parts) if key in names)

    @property
    def own_columns(self) -> dict[str, Hashable]:
        """The columns that it reads in the row itself."""
        return {key: self.columns[key] for key in self.reads if key in self.columns}

    @property
    def is_bare(self) -> bool:
        """Whether it is one column, or a lag of one."""
        part = self.parts.get(self.body)
        return self.body in self.columns or (part is not None and part.inner.is_bare)

    @cached_property
    def takes_missing(self) -> bool:
        """Whether it is evaluated on rows that lack a value too."""
        return self._calls(_FILLS) or (self.edition == 1 and self._calls(_SHIFTS))

    @property
    def names_a_shift(self) -> bool:
        """Whether it calls a method that is known to follow the order of the rows."""
        return self._calls(_SHIFTS | {"ffill", "bfill", "interpolate"})

    def _calls(self, methods: frozenset[str]) -> bool:
        nodes = ast.walk(ast.parse(self.body))
        return any(getattr(node, "attr", "") in methods for node in nodes)

    @property
    def has_lags(self) -> bool:
        """Whether it calls ``lag``, ``lead`` or ``diff``."""
        nodes = ast.walk(ast.parse(self.program or ""))
        return any(getattr(node, "id", "") in LAG_FUNCTIONS for node in nodes)

    @property
    def is_stateful(self) -> bool:
        """Whether it calls a transform that learns from the sample."""
        nodes = ast.walk(ast.parse(self.program or ""))
        scope = BUILTINS | self.variables
        return any(is_stateful(scope.get(getattr(node, "id", ""))) for node in nodes)

    def forget(self) -> Expression:
        """Return the expression as it was before it learned from a sample."""
        return replace(self, states=()) if self.states else self

    def knowing(self, result: Evaluated) -> Expression:
        """Return the expression with what it learned in an evaluation."""
        return replace(self, states=result.states) if result.states else self

    def inputs(self, table: Table, *, new: bool) -> dict[str, Column]:
        """Fetch all rows of what it `reads`, from the fitted table or a `new` one."""
        found = {key: table[name] for key, name in self.own_columns.items()}
        for key in self.reads[len(found) :]:
            part = self.parts[key]
            found[key] = part.extend(table) if new else part.values
        return found

    def input_name(self, key: str) -> str:
        """Name one of the columns and parts that it `reads`."""
        return self.parts[key].name if key in self.parts else str(self.columns[key])

    def run(
        self,
        inputs: Mapping[str, Column],
        labels: pd.Index,
        sample: Bools | None = None,
        invalid: list[object] | None = None,
    ) -> tuple[Any, tuple[dict[str, Any], ...]]:
        """Return whatever `body` gives, and its states; note `invalid` arithmetic."""
        memory = Memory(len(labels), self.states, sample)
        scope = BUILTINS | {
            name: import_module(value.name) if isinstance(value, ModuleName) else value
            for name, value in (self.variables | self.learned).items()
        }
        scope |= {name: memory.wrap(f) for name, f in scope.items() if is_stateful(f)}
        for key in self.reads:
            scope[key] = _as_operand(inputs[key], labels, key in self.exact)
        flags = [] if invalid is None else invalid
        with np.errstate(all="ignore", invalid="call", call=lambda *f: flags.append(f)):
            return eval(self.body, scope), tuple(memory.states)

    def evaluate(
        self,
        inputs: Mapping[str, Column],
        labels: pd.Index,
        sample: Bools | None = None,
    ) -> Evaluated:
        """Evaluate on normalised inputs; new transforms learn from `sample`."""
        if self.body in inputs:
            return Evaluated(inputs[self.body], edition=self.edition)
        invalid: list[object] = []
        try:
            result, states = self.run(inputs, labels, sample, invalid)
        except Exception as error:  # the user's own code can raise anything
            raise self._failure(error, inputs) from error
        options: tuple[Any, Any, Any] = False, None, None
        if hasattr(result, "contrast") and not isinstance(result, pd.Series):
            result, options = result.data, (True, result.contrast, result.levels)
        values = self.as_result(result, labels)
        if invalid and (undefined := find_missing(values)) is not None:
            raise DataError(
                f"{self.code} is undefined in {count(undefined.sum(), 'row')}; the "
                "log or root of a negative number is the usual cause. Correct those "
                "values, or set them to NaN to drop the rows."
            )
        return Evaluated(values, states, *options, self.edition)

    def as_result(self, result: Any, labels: pd.Index) -> Column:
        """Turn what `run` gives into a normalised column."""
        if isinstance(result, pd.Series) and not result.index.equals(labels):
            result = Table(pd.DataFrame(index=labels)).align(result, self.code)
        values = as_column(result)
        if values.ndim not in (1, 2) or len(values) != len(labels) or not values.size:
            raise DataError(
                f"{self.code} gives values of shape {values.shape}, but one for each "
                f"of {count(len(labels), 'row')} is needed."
            )
        return normalise(values)

    def _failure(self, error: Exception, inputs: Mapping[str, Column]) -> Any:
        """Explain an exception, by a column of text if there is a likely one."""
        problem = f"{self.code} cannot be evaluated ({type(error).__name__}: {error})"
        for key, values in inputs.items():
            name = self.input_name(key)
            if kind_of(values) == "text" and key not in self.exact:
                return not_numbers(name, values, problem)
            check_finite(name, values)
        return DataError(f"{problem}.")


def _as_operand(values: Column, labels: pd.Index, exact: bool) -> Any:
    """Copy a column, so that no function in a formula can change the user's data."""
    kind = values.dtype.kind if kind_of(values) == "numeric" else None
    if kind is None:
        values = values.copy()
    else:
        kept = {"b": bool, "i": np.int64, "u": np.int64} if exact else {}
        values = values.astype(kept.get(kind, float))
    return pd.Series(values, labels, copy=False) if values.ndim == 1 else values


class _Resolver(ast.NodeTransformer):
    """Replace columns by placeholders, and capture the caller's variables."""

    def __init__(self, code: str, table: Table, namespace: Mapping[str, Any]) -> None:
        self.code, self.table, self.namespace = code, table, namespace
        self.columns: dict[str, Hashable] = {}
        self.variables: dict[str, Any] = {}
        self.exact: list[str] = []
        self.within_factor = False
        self.exact_nodes: set[ast.AST] = set()

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Attribute | ast.Subscript) or isinstance(
            getattr(node, "op", None), _BITWISE
        ):
            self.exact_nodes.update(ast.iter_child_nodes(node))
        return super().generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not isinstance(node.func, ast.Name):
            if getattr(node.func, "attr", "") == "groupby":  # floats would merge ids
                self.exact_nodes.update(n for a in node.args for n in ast.walk(a))
            return self.generic_visit(node)
        name = node.func.id
        if name == "Q" and len(node.args) == 1:
            (quoted,) = node.args
            if isinstance(quoted, ast.Constant):
                return self._variable(quoted.value, node)
            if isinstance(quoted, ast.Name) and quoted.id in self.namespace:
                self._capture(quoted.id)  # a stored fit resolves the name again
                return self._variable(self.namespace[quoted.id], node)
        # Only functions are looked up here, so a column named C cannot hide C().
        if callable(self.namespace.get(name)):
            node.func = self._capture(name)
        elif name in LAG_FUNCTIONS:
            if node in self.exact_nodes:
                self.exact_nodes.update(node.args)
        elif name not in BUILTINS and not hasattr(builtins, name):
            nearest = f"np.{name}(...)" if hasattr(np, name) else None
            if nearest := _OTHER_LANGUAGES.get(name, nearest):
                raise FormulaError(f"There is no function {name}. Write {nearest}.")
            hint = suggest(name, ["vc", *LAG_FUNCTIONS, *BUILTINS], "built-in names")
            raise FormulaError(f"There is no function {name}. {hint}")
        outer = self.within_factor
        self.within_factor = outer or name == "C"
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        self.within_factor = outer
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        # Python folds some letters in names, such as the micro sign; columns do not.
        written = ast.get_source_segment(self.code, node)
        return self._variable(written if written in self.table else node.id, node)

    def _variable(self, name: Any, node: ast.AST) -> ast.Name:
        if name not in self.table and self._is_per_row(self.namespace.get(name), name):
            aligned = self.table.align(self.namespace[name], name)
            self.table.added[name] = aligned.copy()
        if name in self.table:
            key = f"_{len(self.columns)}"
            self.columns[key] = self.table.spelling(name)
            if self.within_factor or node in self.exact_nodes:
                self.exact.append(key)
            return ast.Name(key)
        if name in self.namespace and isinstance(node, ast.Name):
            return self._capture(name)
        if name in BUILTINS or hasattr(builtins, str(name)):
            return ast.Name(name)
        hint = suggest(str(name), self.table.names, "columns")
        if re.fullmatch(r"[LFD]\d*", str(name), re.I) and f"{name}." in self.code:
            hint = "For Stata's L.x, F.x and D.x, write lag(x), lead(x) and diff(x)."
        raise FormulaError(f"The data have no column {name!r}. {hint}")

    def _is_per_row(self, value: Any, name: str) -> bool:
        if isinstance(value, pd.DataFrame) and name != self.code:
            return False
        if isinstance(value, list) and name == self.code:
            return True
        shape = getattr(value, "shape", None)
        return isinstance(shape, tuple) and shape[:1] == (len(self.table),)

    def _capture(self, name: str) -> ast.Name:
        value = self.namespace[name]
        if name in BUILTINS and value is BUILTINS[name]:
            return ast.Name(name)
        if isinstance(value, pd.DataFrame) and len(value) == len(self.table):
            raise FormulaError(
                f"{name} is a whole data frame, which new rows could not replace in "
                "predict. Add its columns to the data, and name them directly."
            )
        if isinstance(value, ModuleType):
            value = ModuleName(value.__name__)
        with suppress(TypeError):  # what cannot be copied, such as a file, is shared
            value = deepcopy(value)
        # A key of its own, so that a number called scale cannot hide scale().
        self.variables[_CALLER + name] = value
        return ast.Name(_CALLER + name)
