"""Arithmetic on coefficients, such as ``a / (1 - rho)``. It is parsed, never run."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from svcmstats._types import Floats
from svcmstats.exceptions import OptionError

FUNCTIONS = {"exp": np.exp, "log": np.log, "sqrt": np.sqrt}
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_OPERATIONS: dict[str, Callable[..., Any]] = FUNCTIONS | {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
}
_QUOTED = r"""Q\(\s*(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')\s*\)"""
# The imaginary step that gives a slope without cancellation (Squire and Trapp 1998).
_STEP = 2.0**-200


class Node(NamedTuple):
    """An operation on other nodes; a ``"name"`` or ``"number"`` holds its value."""

    kind: str
    parts: tuple[Any, ...]

    @property
    def columns(self) -> list[int]:
        """The positions of the coefficients in it, in the order written."""
        if self.kind in ("name", "number"):
            return list(self.parts) if self.kind == "name" else []
        return list(dict.fromkeys(c for part in self.parts for c in part.columns))

    @property
    def is_linear(self) -> bool:
        """Whether it is a weighted sum of coefficients, plus a number."""
        if self.kind == "name" or not self.columns:
            return True
        named = [bool(part.columns) for part in self.parts]
        allowed = {"+": True, "-": True, "*": not all(named), "/": not named[-1]}
        return allowed.get(self.kind, False) and all(p.is_linear for p in self.parts)

    def value(self, values: Mapping[int, Any]) -> Any:
        """Compute it from the coefficients; NaN where it is undefined."""
        if self.kind in ("name", "number"):
            return values[self.parts[0]] if self.kind == "name" else self.parts[0]
        with np.errstate(all="ignore"):
            return _OPERATIONS[self.kind](*(part.value(values) for part in self.parts))

    def gradient(self, values: Mapping[int, Floats]) -> Floats:
        """Return its slope in each of `columns`, as the rows of a matrix."""
        moved = ({**values, c: values[c] + _STEP * 1j} for c in self.columns)
        return np.array([self.value(each).imag / _STEP for each in moved])

    def fraction(self) -> tuple[Node, Node]:
        """Write it over one denominator, which is `ONE` if it divides by no name."""
        if self.is_linear or self.kind in FUNCTIONS:
            return self, ONE
        (a, b), (c, d) = (part.fraction() for part in self.parts)
        if self.kind == "**":
            if self.parts[1].columns or (power := self.parts[1].value({})) % 1:
                return self, ONE
            top, bottom = (
                ONE if each == ONE else Node("**", (each, number(abs(power))))
                for each in (a, b)
            )
            return (top, bottom) if power >= 0 else (bottom, top)
        if self.kind == "*":
            return _times(a, c), _times(b, d)
        if self.kind == "/":
            return (a, c) if b == d else (_times(a, d), _times(b, c))
        if b == d:
            return Node(self.kind, (a, c)), b
        return Node(self.kind, (_times(a, d), _times(c, b))), _times(b, d)


def name(column: int) -> Node:
    """Return the node of one coefficient."""
    return Node("name", (column,))


def number(value: float) -> Node:
    """Return the node of a number."""
    return Node("number", (np.float64(value),))


ONE = number(1)


def _times(first: Node, second: Node) -> Node:
    if ONE in (first, second):
        return second if first == ONE else first
    return Node("*", (first, second))


def parse(text: str, names: Collection[str], find: Callable[[str], int]) -> Node:
    """Read arithmetic on `names`; `find` gives a name's position, or refuses it.

    Names such as ``vc(x, u)``, ``x:z`` and ``C(g)[T.b]`` are no Python, so they are
    set aside before the rest is parsed.
    """
    held: dict[str, str] = {}
    stem = "_" * (text.count("_") + 1)  # which no word of the text can hold

    def hold(match: re.Match[str]) -> str:
        written = match[0]
        if re.fullmatch(_QUOTED, written):
            written = ast.literal_eval(written[2:-1].strip())
        held[key := f"{stem}{len(held)}"] = written
        return key

    def read(node: ast.AST) -> Node:
        match node:
            case ast.Constant(int() | float() as value) if not isinstance(value, bool):
                return number(value)
            case ast.Name(word):
                return name(find(held.get(word, word)))
            case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
                sense = number(-1 if isinstance(sign, ast.USub) else 1)
                return _times(sense, read(operand))
            case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
                return Node(_SIGNS[type(sign)], (read(left), read(right)))
            case ast.Call(
                ast.Name(word) | ast.Attribute(ast.Name("np"), word), [argument], []
            ) if word in FUNCTIONS:
                return Node(word, (read(argument),))
        raise SyntaxError

    plain = sorted(filter(_stands_alone, names), key=len, reverse=True)
    spaced = (r"\s*".join(map(re.escape, re.findall(r"\w+|\S", n))) for n in plain)
    pattern = rf"(?<![\w.])(?:{'|'.join([*spaced, _QUOTED])})(?![\w(\[:.])"
    try:
        bare = " ".join(re.sub(pattern, hold, text).split())
        return read(ast.parse(bare, mode="eval").body)
    except OptionError:
        raise
    except (SyntaxError, ValueError, OverflowError, RecursionError):
        listed = ", ".join(map(repr, list(names)[:12]))
        raise OptionError(
            f"{text!r} is not a curve, nor an expression in coefficients. Those use "
            f"numbers, + - * / **, {', '.join(FUNCTIONS)} and names such as {listed}; "
            'quote an awkward one, as in Q("my x").'
        ) from None


def _stands_alone(written: str) -> bool:
    """Say whether a name cannot be taken for a number, or for arithmetic."""
    outside = re.sub(r"[(\[].*[)\]]", "", written)
    return bool(re.fullmatch(r"[^\W\d][\w.:]*", outside))
