"""Panels, legends and labels that every plot shares."""

from collections.abc import Iterable
from math import ceil
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure, FigureBase
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import blended_transform_factory

from svcmstats._types import Floats
from svcmstats.exceptions import OptionError
from svcmstats.fitting.options import check_count
from svcmstats.reporting import cells

# Lines differ in their dashes and markers too, so that they read in greyscale.
DASHES = ("-", "--", "-.", ":", (0, (5, 1.5, 1, 1.5, 1, 1.5)), (0, (9, 2)))
MARKERS = "osD^vP"
# The share of a panel's height that shows the index's distribution.
STRIP = 0.08
# The characters that fit along the side of a map.
LABEL = 24
# The inches that ticks, labels and padding take from a panel's width and height.
MARGINS = 0.75, 0.72
Size = tuple[float, float]


def text(name: str, columns: int = 1000) -> str:
    """Wrap a label, and keep matplotlib from reading it as mathematics."""
    name = cells.printable(name)
    lines = cells.wrap(name, columns)
    if len(lines) > 1 and len(lines[-1]) < 4:  # Leave no scrap on a line of its own.
        lines = cells.wrap(name, columns - 4)
    if mpl.rcParams["text.usetex"]:
        return "\n".join(map(cells.latex, lines))
    label = "\n".join(lines)
    return label.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else label


def colour(position: int = 0) -> tuple[float, float, float]:
    """Return a colour from the cycle now in force, which may change before saving."""
    return to_rgb(f"C{position}")


def ink() -> Any:
    """Return the colour of text in the user's style."""
    return mpl.rcParams["text.color"]


def tint(ax: Axes, shade: Any, strength: float) -> Any:
    """Mix a colour with the background. Unlike transparency, this survives in EPS."""
    *paper, opacity = mpl.colors.to_rgba(ax.get_facecolor())
    behind = np.array(paper) if opacity else 1 - np.round(to_rgb(ink()))
    return tuple(strength * np.array(to_rgb(shade)) + (1 - strength) * behind)


class Canvas:
    """The panels of one plot, and the entries of its one legend.

    Attributes
    ----------
    own : bool
        False if the user gave the axes, whose figure we then leave alone.
    spare : int
        The column of an empty cell in the last row, which can hold the legend, or 0.
    """

    def __init__(
        self, count: int, ax: Any, ncols: int | None, figsize: Size | None
    ) -> None:
        """Lay out `count` panels, or take the user's axes, or fill an empty figure."""
        self.entries: dict[str, Any] = {}
        self.own, self.spare = ax is None or isinstance(ax, FigureBase), 0
        if not self.own:
            axes = list(np.ravel(np.array(ax, dtype=object)))
            if len(axes) != count or not all(isinstance(a, Axes) for a in axes):
                raise OptionError(
                    f"This plot has {count} panel{'s' * (count > 1)}, so ax must hold "
                    f"{count} matplotlib Axes. Name fewer terms, or leave out ax."
                )
            if ncols is not None or figsize is not None:
                raise OptionError("ncols and figsize do not apply when ax is given.")
            self.figure, self.axes = axes[0].figure.figure, axes
            return
        if ncols is None:
            ncols = {4: 2}.get(count, 3 if count <= 12 else 4 if count <= 24 else 5)
        ncols = min(check_count("ncols", ncols, 1), count)
        nrows = ceil(count / ncols)
        self._grows = figsize is None and (ax is None or isinstance(ax, _Sheet))
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.figure(layout=_layout())
            ax.set_size_inches(figsize or _size(nrows, ncols))
        elif figsize is not None:
            raise OptionError("figsize does not apply when ax is given.")
        elif isinstance(ax, _Sheet):
            ax.set_size_inches(_size(nrows, ncols))
        grid = ax.add_gridspec(nrows, ncols)
        self.figure, self.spare, self._shape = ax, count % ncols, (ncols, nrows)
        self.axes = [ax.add_subplot(grid[i]) for i in range(count)]

    def set_ylabel(self, ax: Axes, label: str) -> None:
        """Label a panel's side; `finish` wraps the label to fit."""
        ax.set_ylabel(text(label))

    def note(self, label: str, handle: Any) -> None:
        """Enter an artist in the legend, unless its label is there already."""
        self.entries.setdefault(label, handle)

    def shade(
        self, ax: Axes, ranges: Iterable[Floats], label: str, hatch: str = "///"
    ) -> None:
        """Hatch ranges of the horizontal axis."""
        style: dict[str, Any] = {"facecolor": "none", "hatch": hatch, "zorder": 1.7}
        for low, high in ranges:
            edge = tint(ax, ink(), 0.25)
            self.note(label, ax.axvspan(low, high, edgecolor=edge, lw=0, **style))

    def finish(self, legend: bool = True) -> Figure:
        """Draw the legend, fit the labels to their panels, and return the figure."""
        below = 0.0
        if legend and self.entries:
            labels = [text(label, 28) for label in self.entries]
            # Labels are set afterwards, or those that start with _ would be dropped.
            box = self._legend(labels, [*self.entries.values()], ["-"] * len(labels))
            for entry, label in zip(box.get_texts(), labels, strict=True):
                entry.set_text(label)
            if self.own and not self._has_cell(labels):
                below = box.get_window_extent().height
        if below and self._grows:  # A tall legend must not squeeze the panels.
            wide, tall = self.figure.get_size_inches()
            self.figure.set_size_inches(
                wide, tall + max(below / self.figure.dpi - 0.3, 0)
            )
        for ax in self.axes:
            room = ax.bbox.size / self.figure.dpi
            if self.own:
                room = (self.figure.bbox.size - [0, below]) / self.figure.dpi
                room = room / self._shape - MARGINS
            _fit(ax.xaxis.label, 72 * room[0])
            further = ax.get_xlabel().count("\n") * 1.2 * _font_size() * self.own
            _fit(ax.yaxis.label, 72 * room[1] - further)
        if self.own:
            self.figure.align_ylabels(self.axes)
        return self.figure.figure

    def _has_cell(self, labels: list[str]) -> bool:
        """Say whether an empty cell of the grid can hold the legend."""
        return bool(self.spare) and "\n".join(labels).count("\n") < 9

    def _legend(self, labels: list[str], *entries: Any) -> Legend:
        if not self.own:
            return self.axes[0].legend(*entries, fontsize="small")
        lines = "\n".join(labels).split("\n")
        if self._has_cell(labels):
            # The middle of the cell, wherever the layout moves the panels.
            anchor = blended_transform_factory(
                self.axes[self.spare].transAxes, self.axes[-1].transAxes
            )
            place = {"bbox_to_anchor": (0.42, 0.5), "bbox_transform": anchor}
            return self.figure.legend(*entries, loc="center", frameon=False, **place)
        room = 72 * self.figure.bbox.width / self.figure.dpi / _font_size()
        most = max(int(room / (0.5 * max(map(len, lines)) + 4)), 1)
        managed = self.figure.figure.get_constrained_layout()
        return self.figure.legend(
            *entries,
            loc="outside lower center" if managed else "lower center",
            ncols=ceil(len(labels) / ceil(len(labels) / most)),
            frameon=False,
        )


def _fit(label: Text, room: float) -> None:
    """Wrap a label between its words to `room` points, and shrink what is too long."""
    given, font = label.get_text().split("\n"), label.get_fontproperties()

    def length(lines: list[str]) -> float:
        measure = text_to_path.get_text_width_height_descent
        return max(measure(line, font, False)[0] for line in lines)

    lines, columns = given, max(map(len, given))
    least = min(max(map(cells.longest_word, given)), 30)
    while (longest := length(lines)) > room and columns > least:
        columns = max(min(columns - 1, int(columns * room / longest) + 2), least)
        lines = [line for each in given for line in cells.wrap(each, columns)]
    label.set_text("\n".join(lines))
    if (share := min(room / max(longest, 1), (3 / len(lines)) ** 0.5)) < 1:
        label.set_fontsize(max(share, 0.5) * font.get_size_in_points())


class _Sheet(Figure):
    """A figure that pyplot does not know, and that takes the size of its plot."""


def sheet() -> Figure:
    """Return a figure to pass as ``ax`` for a plot that is only to be saved."""
    return _Sheet(layout=_layout())


def view(lines: Floats, lower: Floats, upper: Floats) -> tuple[float, float]:
    """Return vertical limits that a few wild band ends do not decide.

    They hold the band wherever it has an ordinary width, and as much of the rest of
    it and of `lines` as a little more room allows.
    """
    if unbounded := np.isinf([lower, upper]).any():
        # Estimates that the data do not bound may run off too, as a ratio's at a pole.
        bounded = np.isfinite(lower) & np.isfinite(upper)
        lower, upper = np.where(bounded, [lower, upper], np.nan)
        if not bounded.any() and np.isfinite(lines).any():
            first, third = np.quantile(lines[np.isfinite(lines)], [0.25, 0.75])
            reach = 3 * max(third - first, abs(first + third) / 4)
            ends = [np.nanmin(lines)], [np.nanmax(lines)]
            lower, upper = np.clip(ends, first - reach, third + reach)
    if not np.isfinite(upper - lower).any():
        lower = upper = lines
    widths = upper - lower
    if not np.isfinite(widths).any():
        return -1.0, 1.0
    ordinary = widths <= 2 * np.nanmedian(widths)
    low, high = lower[ordinary].min(), upper[ordinary].max()
    span, level = high - low, max(abs(low), abs(high))
    if span <= 1e-9 * level:  # a flat curve without noise
        return low - (0.1 * level or 1), high + (0.1 * level or 1)
    bottom, top = np.nanmin(lower), np.nanmax(upper)
    bottom = bottom if bottom > low - 0.25 * span else low - 0.1 * span
    top = top if top < high + 0.25 * span else high + 0.1 * span
    room = 0.25 * span if unbounded else 2 * span
    bottom = min(bottom, max(np.nanmin(lines), low - room))
    top = max(top, min(np.nanmax(lines), high + room))
    return float(bottom), float(top)


def set_view(ax: Axes, low: float, high: float, strip: bool) -> None:
    """Set the vertical limits, with room for the distribution; mark zero if in view."""
    span = high - low
    ax.set_ylim(low - (0.05 + 1.25 * STRIP * strip) * span, high + 0.05 * span)
    if low < 0 < high:
        ax.axhline(0, color=tint(ax, ink(), 0.45), linewidth=0.6, zorder=1.8)


def _layout() -> ConstrainedLayoutEngine:
    return ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.06)


def _font_size() -> float:
    size = mpl.rcParams["legend.fontsize"]
    return mpl.font_manager.FontProperties(size=size).get_size_in_points()


def _size(nrows: int, ncols: int) -> tuple[float, float]:
    """Return a size in inches that grows with the style's type."""
    scale = max(mpl.rcParams["font.size"], _font_size()) / 10
    wide, tall = (6.0, 3.3) if nrows * ncols == 1 else (3.25 if ncols < 3 else 2.9, 2.3)
    return scale * max(ncols * wide, 6.0), scale * (nrows * tall + 0.5)
