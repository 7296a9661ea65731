"""Evaluate one expression of a formula, such as ``x`` or ``np.log(center(x))``."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Hashable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from svcmstats._types import Bools
from svcmstats.design.columns import (
    Column,
    as_column,
    check_finite,
    count,
    find_missing,
    kind_of,
    normalise,
    not_numbers,
)
from svcmstats.design.formula import suggest
from svcmstats.design.table import Table
from svcmstats.design.transforms import BUILTINS, Memory, is_stateful
from svcmstats.exceptions import DataError, FormulaError

# Lags must see the true neighbours of a row, and the others the missing values.
_FOLLOWS_ROWS = frozenset(
    {"shift", "diff", "pct_change", "rolling", "expanding", "ewm", "cumsum"}
)
_SEES_ALL_ROWS = _FOLLOWS_ROWS | (
    {"fillna", "ffill", "bfill", "interpolate", "nan_to_num"}
    | {"isna", "isnull", "notna", "notnull", "isnan"}
)
_OTHER_LANGUAGES = {
    "s": "vc(x, u) for s(u, by=x), and vc(1, u) for s(u)",
    "factor": "C(g)",
    "c": "C(g)",
    "VC": "vc(x, u)",
    "ln": "np.log(x)",
}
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
    sees_all_rows : bool
        Whether it is evaluated before incomplete rows are dropped.
    states : tuple of dict
        What its stateful transforms learned.
    """

    code: str
    columns: dict[str, Hashable]
    program: str | None = None
    exact: tuple[str, ...] = ()
    variables: dict[str, Any] = field(default_factory=dict)
    sees_all_rows: bool = False
    states: tuple[dict[str, Any], ...] = ()

    @classmethod
    def resolve(
        cls, code: str, table: Table, namespace: Mapping[str, Any]
    ) -> Expression:
        """Find each name among the columns, the caller's variables or the built-ins."""
        if code in table:
            return cls(code, {"_0": code})
        try:
            tree = ast.parse(code, mode="eval")
        except SyntaxError:
            tree = None
        if tree is None or isinstance(tree.body, ast.Tuple):
            raise FormulaError(
                f"{code} is neither a column nor one Python expression. Join terms "
                'with +, and quote an awkward name, as in Q("my x").'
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
        called = {n.attr for n in ast.walk(body) if isinstance(n, ast.Attribute)}
        return cls(
            code,
            names.columns,
            ast.unparse(body),
            tuple(names.exact),
            names.variables,
            not called.isdisjoint(_SEES_ALL_ROWS),
        )

    @property
    def caller_variables(self) -> dict[str, Any]:
        """The values in `variables`, under the names that the caller knows."""
        return {k.removeprefix(_CALLER): value for k, value in self.variables.items()}

    @property
    def follows_rows(self) -> bool:
        """Whether it takes the order of the rows for their order in time."""
        nodes = ast.walk(ast.parse(self.program or ""))
        return any(getattr(node, "attr", "") in _FOLLOWS_ROWS for node in nodes)

    @property
    def is_stateful(self) -> bool:
        """Whether it calls a transform that learns from the sample."""
        nodes = ast.walk(ast.parse(self.program or ""))
        scope = BUILTINS | self.variables
        return any(is_stateful(scope.get(getattr(node, "id", ""))) for node in nodes)

    def forget(self) -> Expression:
        """Return the expression as it was before it learned from a sample."""
        return replace(self, states=()) if self.states else self

    def evaluate(
        self,
        columns: Mapping[Hashable, Column],
        labels: pd.Index,
        sample: Bools | None = None,
    ) -> Evaluated:
        """Evaluate on normalised columns; new transforms learn from `sample`."""
        if self.program is None:
            return Evaluated(columns[self.columns["_0"]])
        memory = Memory(len(labels), self.states, sample)
        scope = BUILTINS | {
            name: import_module(value.name) if isinstance(value, ModuleName) else value
            for name, value in self.variables.items()
        }
        scope |= {name: memory.wrap(f) for name, f in scope.items() if is_stateful(f)}
        for key, name in self.columns.items():
            scope[key] = _as_operand(columns[name], labels, key in self.exact)
        invalid: list[object] = []
        try:
            with np.errstate(
                all="ignore", invalid="call", call=lambda *flag: invalid.append(flag)
            ):
                result = eval(self.program, scope)
        except Exception as error:  # the user's own code can raise anything
            raise self._failure(error, columns) from error
        options: tuple[Any, ...] = ()
        if hasattr(result, "contrast") and not isinstance(result, pd.Series):
            result, options = result.data, (True, result.contrast, result.levels)
        values = self._as_result(result, labels)
        if invalid and (undefined := find_missing(values)) is not None:
            raise DataError(
                f"{self.code} is undefined in {count(undefined.sum(), 'row')}; the "
                "log or root of a negative number is the usual cause. Correct those "
                "values, or set them to NaN to drop the rows."
            )
        return Evaluated(values, tuple(memory.states), *options)

    def _as_result(self, result: Any, labels: pd.Index) -> Column:
        if isinstance(result, pd.Series) and not result.index.equals(labels):
            result = Table(pd.DataFrame(index=labels)).align(result, self.code)
        values = as_column(result)
        if values.ndim not in (1, 2) or len(values) != len(labels) or not values.size:
            raise DataError(
                f"{self.code} gives values of shape {values.shape}, but one for each "
                f"of {count(len(labels), 'row')} is needed."
            )
        return normalise(values)

    def _failure(self, error: Exception, columns: Mapping[Hashable, Column]) -> Any:
        """Explain an exception, by a column of text if there is a likely one."""
        problem = f"{self.code} cannot be evaluated ({type(error).__name__}: {error})"
        for key, name in self.columns.items():
            if kind_of(columns[name]) == "text" and key not in self.exact:
                return not_numbers(str(name), columns[name], problem)
            check_finite(str(name), columns[name])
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
        elif name not in BUILTINS and not hasattr(builtins, name):
            nearest = f"np.{name}(...)" if hasattr(np, name) else None
            if nearest := _OTHER_LANGUAGES.get(name, nearest):
                raise FormulaError(f"There is no function {name}. Write {nearest}.")
            hint = suggest(name, ["vc", *BUILTINS], "built-in names")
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
            self.columns[key] = name
            if self.within_factor or node in self.exact_nodes:
                self.exact.append(key)
            return ast.Name(key)
        if name in self.namespace and isinstance(node, ast.Name):
            return self._capture(name)
        if name in BUILTINS or hasattr(builtins, str(name)):
            return ast.Name(name)
        hint = suggest(str(name), self.table.names, "columns")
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
