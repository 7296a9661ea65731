"""The kind of curve in a ``vc``: its indices, breaks, reference or period."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

OPTIONS = ("breaks", "ref", "period")
CYCLES = ("year", "week", "day")
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_EXAMPLES = {
    "breaks": "breaks=[0] or breaks=['2020-03-01']",
    "ref": "ref=-1 or ref='2020-03-01'",
    "period": "period=24, or for dates period='year', 'week' or 'day'",
}

Value = float | str


@dataclass(frozen=True)
class Shape:
    """What a ``vc`` says after its terms, in the index's own units.

    Attributes
    ----------
    axes : tuple of str
        The expression of each index.
    """

    axes: tuple[str, ...] = ()
    breaks: tuple[Value, ...] = ()
    ref: Value | None = None
    period: Value | None = None

    @classmethod
    def read(cls, axes: tuple[str, ...], written: Mapping[str, str]) -> Shape:
        """Read the options' text; a ValueError says what is wrong and the fix."""
        if len(axes) > 1 and written:
            raise ValueError(
                f"{next(iter(written))}= needs a curve on one index. Leave it out of "
                "the surface."
            )
        if {"breaks", "period"} <= set(written):
            raise ValueError(
                "A cyclic curve cannot have breaks. Leave out period: a curve without "
                "it is already free to differ at its two ends."
            )
        given = {name: _read_option(name, text) for name, text in written.items()}
        period = given.get("period", ["year"])[0]
        if not (period in CYCLES if isinstance(period, str) else period > 0):
            raise ValueError(
                f"period={period!r} is not valid. Give the cycle's length, which is "
                f"more than zero, as in {_EXAMPLES['period']}."
            )
        ref, period = (given.get(name, [None])[0] for name in ("ref", "period"))
        return cls(axes, tuple(given.get("breaks", ())), ref, period)

    @property
    def along(self) -> str:
        """What curves vary with, as their labels give it. A cycle is its own index."""
        if len(self.axes) > 1:
            return f"({', '.join(self.axes)})"
        return self.axes[0] + (f", period={self.period!r}" if self.period else "")

    @property
    def constraints(self) -> str:
        """The arguments that follow `along` in a formula."""
        breaks = f", breaks={list(self.breaks)!r}" if self.breaks else ""
        return breaks + ("" if self.ref is None else f", ref={self.ref!r}")


def _read_option(name: str, text: str) -> list[Any]:
    try:
        tree = ast.parse(text, mode="eval").body
        several = name == "breaks" and isinstance(tree, ast.List | ast.Tuple)
        return [*map(_constant, getattr(tree, "elts", []) if several else [tree])]
    except (SyntaxError, TypeError, ArithmeticError):
        raise ValueError(
            f"{name}={text} cannot be read. Write the value itself, as in "
            f"{_EXAMPLES[name]}; an f-string can fill in a variable."
        ) from None


def _constant(node: ast.expr) -> Any:
    """Evaluate text, or arithmetic on numbers and pi, without running any code."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if not math.isfinite(value := _number(node)):
        raise ArithmeticError
    return value


def _number(node: ast.expr) -> Any:
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        return node.value
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
        return _number(node.operand) * (-1 if isinstance(node.op, ast.USub) else 1)
    if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
        return _ARITHMETIC[type(node.op)](_number(node.left), _number(node.right))
    if ast.unparse(node) in ("np.pi", "math.pi"):
        return math.pi
    raise TypeError
