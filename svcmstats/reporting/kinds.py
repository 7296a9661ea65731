"""What a panel along one index must do for breaks, cycles and surfaces."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from pandas import DataFrame

from svcmstats.design.segments import BREAK_SLACK
from svcmstats.exceptions import OptionError
from svcmstats.reporting import canvas
from svcmstats.reporting.canvas import Canvas
from svcmstats.smooths import Broken, smooth_of
from svcmstats.tidy.points import column_names


def middle_slice(
    panel: Any, tabulate: Callable[[Any], DataFrame], at: Any
) -> DataFrame:
    """Tabulate a surface along its first index, with the second at its median."""
    design, rows = panel.wide.design, panel.wide.fit.rows
    first, second = (design.indices[index] for index in panel.curve.indices)
    given = at if isinstance(at, Mapping) else {first.name: at}
    middle = second.from_unit(rows.spreads[panel.curve.second].median)
    table = tabulate({second.name: middle} | dict(given))
    along, across = column_names([first, second])
    if table[across].nunique() > 1:
        raise OptionError(
            f"This plot shows one slice of a surface. Give one value of {second.name}."
        )
    value = table[across].iloc[0]
    shown = f"{value:.4g}" if isinstance(value, float) else str(value)
    panel.suffix = f" at {second.name} = {shown}"
    return table.assign(at=table[along])


def open_breaks(panel: Any, table: DataFrame) -> DataFrame:
    """Add a blank row before each break, so that no line or band crosses it."""
    curves = panel.wide.design.curves
    edges = sorted({edge for c in panel.asked.curves for edge in curves[c].breaks})
    if not edges or panel.axis.discrete:
        return table
    blanks = table.iloc[[0] * len(edges)].assign(x=panel.axis.place_unit(edges))
    blanks["x"] -= BREAK_SLACK * np.ptp(table.x)
    table = pd.concat([table, blanks], ignore_index=True)
    blank = table.index >= len(table) - len(edges)
    smooth = smooth_of(panel.wide.fit.rows, panel.asked.curves[0])
    if isinstance(smooth, Broken):
        # Beyond a segment's last row, its curve is only a line drawn on.
        unit = panel.axis.index.to_unit(table["at"])
        for left, right in smooth.sides():
            blank |= (unit > left + BREAK_SLACK) & (unit < right - BREAK_SLACK)
    table.loc[blank, table.columns.intersection(["estimate", "lower", "upper"])] = (
        np.nan
    )
    return table.sort_values("x")


def mark(panel: Any, page: Canvas, ax: Axes) -> None:
    """Mark a panel's breaks and its reference."""
    curves, ink = (
        [panel.wide.design.curves[c] for c in panel.asked.curves],
        canvas.ink(),
    )
    for edge in sorted({edge for curve in curves for edge in curve.breaks}):
        (x,) = panel.axis.place_unit(edge)
        page.note("Break", ax.axvline(x, color=ink, linestyle=":", lw=1, zorder=1.9))
    if panel.asked.is_curve and (ref := curves[0].ref) is not None:
        style: dict[str, Any] = {"mfc": "white", "color": ink, "ms": 5, "zorder": 2.6}
        page.note("Reference", ax.plot(panel.axis.place_unit(ref), 0, "o", **style)[0])
