"""An index as the horizontal axis of a panel."""

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from svcmstats._types import Floats
from svcmstats.core.spread import Spread
from svcmstats.design import Index
from svcmstats.design.cycle import Cycle
from svcmstats.exceptions import OptionError
from svcmstats.reporting import canvas
from svcmstats.reporting.cells import Labels, readable

Inverse = Callable[[Floats], Floats]
Scale = bool | Inverse

# An index with no more values than this is drawn as points; with no more than BINS,
# its distribution has a bar for each value.
FEW_VALUES, BINS = 8, 40
_INVERSES: dict[str, Inverse] = {
    "sqrt": np.square,
    "cbrt": lambda u: u**3,
    "log": np.exp,
    "log1p": np.expm1,
    "log2": np.exp2,
    "log10": lambda u: 10**u,
    "exp": np.log,
    "arcsinh": np.sinh,
}
# The points over which each value's rows are spread, as shares of the usual spacing.
_CELL = (np.arange(64) + 0.5) / 64 - 0.5
_UNITS = {"days": 1.0, "hours": 24.0, "minutes": 1440.0, "seconds": 86400.0}
_CYCLE_TICKS: dict[str, tuple[Callable[[], Any], str]] = {
    "year": (lambda: dates.MonthLocator(range(1, 13, 2)), "%b"),
    "week": (dates.DayLocator, "%a"),
    "day": (lambda: dates.HourLocator(range(0, 24, 6)), "%H:%M"),
}


class IndexAxis:
    """The map from an index's values to positions on an axis, and the axis's label."""

    def __init__(
        self, index: Index, spread: Spread, original_scale: Scale, labels: Labels
    ) -> None:
        """Choose the units; `original_scale` undoes the formula's transform."""
        self.index, self.spread = index, spread.observed
        self.label = readable(index.name, labels)
        self.convert: Inverse = np.asarray
        if callable(original_scale) and index.kind != "numeric":
            raise OptionError(
                f"original_scale cannot transform {index.name}, which is no number."
            )
        if index.kind == "timedelta":
            unit = next((u for u in _UNITS if index.span * _UNITS[u] > 3), "seconds")
            self.label += f" ({unit})"
            self.convert = lambda days: days * _UNITS[unit]
        elif callable(original_scale):
            # The user's function leads back to the column inside, if there is one.
            inside = re.findall(r"Q\(.*?\)|\b[^\W\d]\w*\b(?![(.])", index.name)
            if len(set(inside)) == 1 and index.name not in (labels or {}):
                self.label = readable(inside[0], labels)
            self.convert = original_scale
        elif original_scale and index.kind == "numeric":
            function, argument = _outer_call(index.name)
            if function in _INVERSES:
                self.label = readable(argument, labels)
                self.convert = _INVERSES[function]
            elif function:
                raise OptionError(
                    f"original_scale=True can undo {', '.join(_INVERSES)}, but not "
                    f"{index.name}. Pass the inverse function as original_scale."
                )

    @property
    def discrete(self) -> bool:
        """Whether the index has too few values for a curve between them to be real."""
        return len(self.spread.distinct) <= FEW_VALUES

    def place(self, values: Any) -> Floats:
        """Return the positions of values in the index's own units."""
        if self.index.kind == "numeric":
            return np.asarray(self.convert(np.asarray(values, dtype=float)))
        if self.index.kind == "timedelta":
            days = pd.TimedeltaIndex(values).to_numpy() / np.timedelta64(1, "D")
            return self.convert(days)
        return dates.date2num(
            pd.to_datetime(pd.Index(values), utc=True).tz_convert(None).to_numpy()
        )

    def place_unit(self, points: Any) -> Floats:
        """Return the positions of points on the unit scale."""
        return self.place(self.index.from_unit(points))

    def decorate(self, ax: Axes, shown: Floats) -> None:
        """Set the label, the ticks, and limits that hold the positions `shown`."""
        ax.set_xlabel(canvas.text(self.label))
        if self.index.kind in ("datetime", "period"):
            zone = self.index.timezone
            ax.xaxis_date(zone)
            locator = dates.AutoDateLocator(zone, minticks=3, maxticks=6)
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
            if isinstance(self.index, Cycle):  # its dates stand for those of any cycle
                ticks, form = _CYCLE_TICKS[self.index.period]
                ax.xaxis.set(
                    major_locator=ticks(), major_formatter=dates.DateFormatter(form)
                )
        elif len(self.spread.distinct) <= BINS:
            values = self.place_unit(self.spread.distinct)
            if np.abs(values - values.round()).max() < 1e-6 * np.ptp(values):
                whole = ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10])
                ax.xaxis.set_major_locator(whole)
        low, high = float(np.nanmin(shown)), float(np.nanmax(shown))
        if low < high:
            margin = (0.08 if self.discrete else 0.015) * (high - low)
            ax.set_xlim(low - margin, high + margin)

    def distribution(self, ax: Axes, part: Floats | None = None) -> Any:
        """Draw a low histogram along the axis.

        Given the unit values of some rows as `part`, draw their share of each bar.
        """
        middles, step, counts = self._bars(self.spread)
        # Every bar that holds a row stays visible.
        heights = canvas.STRIP * np.maximum(counts / counts.max(), 0.08 * (counts > 0))
        shade = canvas.tint(ax, canvas.ink(), 0.33)
        if part is not None:
            heights *= self._bars(Spread(np.sort(part)))[2] / counts.clip(1e-9)
            shade = canvas.tint(ax, canvas.ink(), 0.75)
        corners = middles[:, None] + step * np.array([-0.42, -0.42, 0.42, 0.42])
        outline = heights[:, None] * np.array([0, 1, 1, 0])
        style = {"color": shade, "transform": ax.get_xaxis_transform(), "zorder": 2.45}
        return ax.fill(corners.ravel(), outline.ravel(), linewidth=0, **style)[0]

    def _bars(self, rows: Spread) -> tuple[Floats, float, Floats]:
        """Return the bars' middles and width, and how many of `rows` each holds."""
        spread = self.spread
        first, last = np.searchsorted(spread.distinct, spread.bulk)
        if len(values := spread.distinct[first : last + 1]) <= BINS:
            middles = self.place_unit(values)
            step = float(np.ptp(middles)) / BINS
            if not self.discrete:
                step = max(step, np.abs(np.diff(middles)).min())
            counts = rows.rows_below(values, inclusive=True) - rows.rows_below(values)
            return middles, step, counts.astype(float)
        # Bins that are even on the axis are uneven in a transformed index.
        grid = np.linspace(*spread.bulk, 1001)
        places = self.place_unit(grid)
        shares = (places - places[0]) / (places[-1] - places[0])
        # Rows fill the cell around their value. Otherwise the bins of whole numbers or
        # dates would hold one value and two by turns.
        grid += np.linspace(-0.5, 0.5, len(grid)) * spread.spacing
        cuts = np.interp(np.linspace(0, 1, BINS + 1), shares, grid)
        below = rows.rows_below((cuts[:, None] + spread.spacing * _CELL).ravel())
        step = (places[-1] - places[0]) / BINS
        middles = places[0] + step * (np.arange(BINS) + 0.5)
        return middles, step, np.diff(below.reshape(BINS + 1, -1).mean(axis=1))


def _outer_call(code: str) -> tuple[str, str]:
    """Return the function around an index and its argument, or else ("", code)."""
    with suppress(SyntaxError):  # The name of an array's column need not parse.
        call = ast.parse(code, mode="eval").body
        if isinstance(call, ast.BinOp) and "(" in code:
            return "arithmetic", code
        if isinstance(call, ast.Call) and call.args:
            function = ast.unparse(call.func).rpartition(".")[2]
            if function != "Q":
                return function, ast.unparse(call.args[0])
    return "", code
