"""Rows that lack an index, and stay because its curves' regressors are zero in them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from svcmstats.design.coding import NOT, Regressor
from svcmstats.design.expression import Excuses, Expression
from svcmstats.design.formula import Term


def excusing(
    expressions: Mapping[str, Expression],
    terms: Sequence[Term],
    regressors: Mapping[str, Sequence[Regressor]] | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
) -> dict[str, Expression]:
    """Tell each index which rows can do without it; before coding, any row may."""
    found, factors = dict(expressions), {c for term in terms for c in term.factors}
    for code in {code for term in terms for code in term.axes}:
        own = [term for term in terms if code in term.axes]
        excuses: Excuses | None = None
        if (
            code not in factors
            and all(t.factors for t in own)
            and _is_plain(found[code])
        ):
            columns = [c for t in own for c in regressors[t.name]] if regressors else []
            excuses = tuple(_zeros(column, levels or {}) for column in columns)
        if excuses != found[code].excuses:
            found[code] = replace(found[code], excuses=excuses)
    return found


def _is_plain(expression: Expression) -> bool:
    """Say whether a missing input leaves the other rows' values as they would be."""
    calls = set(re.findall(r"([\w.]+)\(", expression.program or "")) - {"I"}
    functions = (getattr(np, call.removeprefix("np."), None) for call in calls)
    return expression.edition > 1 and all(isinstance(f, np.ufunc) for f in functions)


def _zeros(
    column: Regressor, levels: Mapping[str, Sequence[Any]]
) -> tuple[tuple[str, tuple[Any, ...]], ...]:
    """List the values of its factors that make a regressor zero."""
    found = []
    for code, choice in column.parts:
        if isinstance(choice, np.ndarray):
            pairs = zip(levels[code], choice, strict=True)
            found.append((code, tuple(level for level, value in pairs if not value)))
        elif not isinstance(choice, int):
            found.append((code, (int(choice == NOT),)))
    return tuple(found)
