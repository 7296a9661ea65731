"""Where a user asks for a curve or a surface."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from svcmstats._types import Floats
from svcmstats.design import Index
from svcmstats.design.columns import as_column, normalise
from svcmstats.design.cycle import Cycle
from svcmstats.exceptions import ExtrapolationWarning, OptionError, check_choice, warn
from svcmstats.fitting.state import Fitted
from svcmstats.inference.bands import GRID_POINTS, default_grid
from svcmstats.tidy.prediction import EDGE_SLACK

# The tables' own columns, which an index of the same name must not replace.
_RESERVED = ("term", "at", "estimate", "se", "lower", "upper")


class Points(NamedTuple):
    """Values of a curve's indices as a table shows them, and on the unit scale.

    Attributes
    ----------
    shown : dict
        By column: ``at``, or the name of each index of a surface.
    unit : ndarray of shape (indices, m)
        NaN outside the fitted range.
    """

    along: list[Index]
    shown: dict[str, Any]
    unit: Floats


def read_points(state: Fitted, curves: list[int], at: Any) -> list[Points]:
    """Return the points for each curve; warn once of any beyond the fitted range."""
    design, found, outside = state.design, [], set()
    at = dict(at.items()) if isinstance(at, pd.DataFrame) else at
    for name in at if isinstance(at, Mapping) else ():
        check_choice("at", name, tuple(dict.fromkeys(i.name for i in design.indices)))
    for curve in curves:
        along = [design.indices[index] for index in design.curves[curve].indices]
        given = [at.get(i.name) if isinstance(at, Mapping) else at for i in along]
        if all(each is None for each in given):
            unit = np.atleast_2d(default_grid(state.fit, curve))
            own = design.curves[curve]
            if along[0].frequency and not (own.is_surface or own.cyclic or own.breaks):
                unit = _nearest(state.fit.rows.spreads[own.index].distinct, unit[0])[
                    None
                ]
        else:
            given = _on_surface(state, curve, at) if len(along) > 1 else given
            unit = np.array([i.to_unit(v) for i, v in zip(along, given, strict=True)])
        shown = [
            index.from_unit(u) if each is None else _as_shown(index, each, u)
            for index, each, u in zip(along, given, unit, strict=True)
        ]
        beyond = np.abs(unit - 0.5) > 0.5 + EDGE_SLACK
        outside |= {
            i.format_range(0, 1) for i, b in zip(along, beyond, strict=True) if b.any()
        }
        unknown = (beyond | np.isnan(unit)).any(axis=0)
        columns = dict(zip(column_names(along), shown, strict=True))
        found.append(Points(along, columns, np.where(unknown, np.nan, unit.clip(0, 1))))
    if outside:
        ranges = " and ".join(sorted(outside))
        warn(f"Curves are NaN outside {ranges}.", ExtrapolationWarning)
    return found


def column_names(along: list[Index]) -> list[str]:
    """Name the columns that hold the points of a curve or a surface."""
    if len(along) == 1:
        return ["at"]
    return [index.name + "_" * (index.name in _RESERVED) for index in along]


def _nearest(values: Floats, grid: Floats) -> Floats:
    """Return the sorted `values` that lie nearest to a grid, such as whole quarters."""
    return values[np.unique(np.searchsorted((values[1:] + values[:-1]) / 2, grid))]


def _as_shown(index: Index, given: Any, unit: Floats) -> Any:
    if index.kind == "numeric":
        return np.asarray(given, dtype=float).ravel()
    if isinstance(index, Cycle):  # its unit scale has forgotten the year
        return pd.Index(index.line.as_dates(normalise(as_column(given).reshape(-1))))
    return index.from_unit(unit)


def _on_surface(state: Fitted, curve: int, at: Any) -> list[Any]:
    """Pair the values of both indices; those of one alone slice along the other."""
    indices = state.design.curves[curve].indices
    along = [state.design.indices[index] for index in indices]
    first, second = (index.name for index in along)
    if not isinstance(at, Mapping):
        raise OptionError(
            f"{state.labels()[curve]} is a surface, so at must name its indices, as in "
            f"at={{{first!r}: [...], {second!r}: [...]}}."
        )
    given = [at.get(index.name) for index in along]
    values = [pd.Index([] if v is None else v if np.ndim(v) else [v]) for v in given]
    for free, fixed in ((0, 1), (1, 0)):
        if given[free] is None:
            bulk = state.fit.rows.spreads[indices[free]].bulk
            grid = np.tile(np.linspace(*bulk, GRID_POINTS), len(values[fixed]))
            values[free] = along[free].from_unit(grid)
            values[fixed] = values[fixed].repeat(GRID_POINTS)
        elif len(values[free]) == 1 and given[fixed] is not None:
            values[free] = values[free].repeat(len(values[fixed]))
    if len(values[0]) != len(values[1]):
        raise OptionError(
            f"at has {len(values[0])} values of {first} and {len(values[1])} of "
            f"{second}, which are read in pairs. Give equally many, or one of either."
        )
    return values
