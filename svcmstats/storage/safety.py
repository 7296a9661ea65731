"""What the expressions of a stored formula may do.

A formula is Python, and loading evaluates it. So it may name only what is listed here:
nothing that reaches files, imports, or attributes and functions named by text. Files
rely on these lists, so an entry can be added but never removed.
"""

from __future__ import annotations

import ast

import numpy as np
import pandas as pd

from svcmstats.design.expression import LAG_FUNCTIONS, Expression, ModuleName
from svcmstats.exceptions import StorageError


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


MODULES = {"numpy": np, "pandas": pd}
# A row's value of these depends on no other row.
_ELEMENTWISE = _words(
    "abs absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt ceil "
    "clip cos cosh deg2rad degrees divide equal exp exp2 expm1 fabs float32 float64 "
    "floor floor_divide fmax fmin fmod greater greater_equal heaviside hypot int64 "
    "isfinite isinf isnan less less_equal log log10 log1p log2 logaddexp logical_and "
    "logical_not logical_or logical_xor maximum minimum mod multiply nan_to_num "
    "negative not_equal power rad2deg radians reciprocal rint round sign sin sinh "
    "sqrt square subtract tan tanh trunc where"
)
NUMPY_FUNCTIONS = _ELEMENTWISE | _words(
    "arange array asarray column_stack cumsum digitize interp isin linspace max mean "
    "median min nanmean nanmedian nanstd percentile quantile select std sum var"
)
_CONSTANTS = _words("e inf nan pi")
_MEMBERS = {
    "numpy": NUMPY_FUNCTIONS | _CONSTANTS,
    "pandas": _words(
        "Categorical Period Timedelta Timestamp cut isna isnull notna notnull qcut "
        "to_datetime to_numeric to_timedelta"
    ),
}
# patsy's Q is absent: a quoted name has become a column, and Q would look up any other.
_PATSY = _words(
    "C ContrastMatrix Diff Helmert I Poly Sum Treatment bs cc center cr scale "
    "standardize te"
)
_PYTHON = _words("abs bool float int len list max min pow range round sorted str")
_SUMMARIES = _words("count first last max mean median min nunique size std sum var")
_METHODS = _SUMMARIES | _words(
    "abs add astype between bfill cat clip codes contains cumcount cummax cummin "
    "cumprod cumsum date day day_name day_of_week day_of_year dayofweek dayofyear "
    "days diff div dt endswith eq ewm expanding ffill fillna ge groupby gt hour iloc "
    "interpolate isin isna isnull le len lower lt map mask minute month month_name "
    "mul ne notna notnull pct_change pow quantile quarter rank replace rolling round "
    "second shift startswith str strip sub to_numpy to_period total_seconds upper "
    "values weekday where year"
)
_SYNTAX = (
    *(ast.Expression, ast.Constant, ast.Load, ast.keyword, ast.Call),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
    *(ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Subscript, ast.Slice),
)


def check(expression: Expression) -> None:
    """Refuse an expression that does anything unlisted, without evaluating it."""
    if expression.program is None:
        return
    names = {"np", *_PATSY, *_PYTHON, *LAG_FUNCTIONS}
    names |= {*expression.columns, *expression.variables}
    tree = ast.parse(expression.program, mode="eval")
    summaries = {node.func for node in ast.walk(tree) if _is_summary(node)}  # type: ignore[attr-defined]
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            allowed, what = node.id in names, node.id
        elif isinstance(node, ast.Attribute):
            module = _module(node.value, expression)
            members = _METHODS if module is None else _MEMBERS.get(module, ())
            allowed = node.attr in members or (module is None and node in summaries)
            what = f"{module or ''}.{node.attr}"
        else:
            allowed = isinstance(node, _SYNTAX)
            what = f"Python's {type(node).__name__} syntax"
        if not allowed:
            raise refusal(expression.code, what)


def refusal(code: str, what: str) -> StorageError:
    """Say that an expression cannot be stored, and what to do."""
    return StorageError(
        f"{code} uses {what}, which a stored fit cannot hold, because loading must "
        "not run arbitrary code. Put the result in a column of the data, and use "
        "that column in the model."
    )


def is_rowwise(expression: Expression) -> bool:
    """Tell whether the rows that were dropped surely had no effect on the others."""
    if expression.program is None:
        return True
    for node in ast.walk(ast.parse(expression.program, mode="eval")):
        if isinstance(node, ast.Attribute):
            of_numpy = _module(node.value, expression) == "numpy"
            if not (of_numpy and node.attr in _ELEMENTWISE | _CONSTANTS):
                return False
        elif isinstance(node, ast.Subscript):
            return False
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            own = expression.variables.get(node.func.id)
            if getattr(own, "__name__", node.func.id) not in _PATSY | _ELEMENTWISE:
                return False
    return True


def _module(node: ast.AST, expression: Expression) -> str | None:
    """Name the module that a node stands for, if it stands for one."""
    if not isinstance(node, ast.Name):
        return None
    value = expression.variables.get(node.id)
    if isinstance(value, ModuleName):
        return value.name
    return "numpy" if node.id == "np" else None


def _is_summary(node: ast.AST) -> bool:
    """Recognise the likes of ``.transform("mean")``; other text could name anything."""
    match node:
        case ast.Call(ast.Attribute(attr="transform"), [ast.Constant(name)], []):
            return name in _SUMMARIES
    return False
