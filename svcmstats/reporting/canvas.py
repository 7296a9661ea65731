"""Panels, legends and labels that every plot shares.

This module loads matplotlib, so import it inside the function that needs it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure, FigureBase

from svcmstats._types import Floats
from svcmstats.exceptions import OptionError
from svcmstats.options import check_count
from svcmstats.reporting import cells

# Lines differ in their dashes and markers too, so that they read in greyscale.
DASHES = ("-", "--", "-.", ":", (0, (5, 1.5, 1, 1.5, 1, 1.5)), (0, (9, 2)))
MARKERS = "osD^vP"
# The share of a panel's height that shows the index's distribution.
STRIP = 0.08


def text(name: str, columns: int = 1000) -> str:
    """Wrap a label, and keep matplotlib from reading it as mathematics."""
    lines = cells.wrap(cells.printable(name), columns)
    if mpl.rcParams["text.usetex"]:
        return "\n".join(map(cells.latex, lines))
    label = "\n".join(lines)
    return label.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else label


def colour(position: int = 0) -> str:
    """Return a colour from the user's cycle."""
    return f"C{position}"


def ink() -> Any:
    """Return the colour of text in the user's style."""
    return mpl.rcParams["text.color"]


def tint(ax: Axes, shade: Any, strength: float) -> Any:
    """Mix a colour with the background. Unlike transparency, this survives in EPS."""
    *paper, opacity = mpl.colors.to_rgba(ax.get_facecolor())
    behind = np.array(paper) if opacity else 1 - np.round(to_rgb(ink()))
    return tuple(strength * np.array(to_rgb(shade)) + (1 - strength) * behind)


@dataclass
class Canvas:
    """The panels of one plot, and the entries of its one legend.

    Attributes
    ----------
    own : bool
        False if the user gave the axes, whose figure we then leave alone.
    """

    figure: Any
    axes: list[Axes]
    own: bool
    entries: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def make(
        cls,
        count: int,
        ax: Any = None,
        ncols: int | None = None,
        figsize: tuple[float, float] | None = None,
    ) -> Canvas:
        """Lay out `count` panels, or take the user's axes, or fill an empty figure."""
        if ax is not None and not isinstance(ax, FigureBase):
            axes = list(np.ravel(np.array(ax, dtype=object)))
            if len(axes) != count or not all(isinstance(a, Axes) for a in axes):
                raise OptionError(
                    f"This plot has {count} panel{'s' * (count > 1)}, so ax must hold "
                    f"{count} matplotlib Axes. Name fewer terms, or leave out ax."
                )
            if ncols is not None or figsize is not None:
                raise OptionError("ncols and figsize do not apply when ax is given.")
            return cls(axes[0].figure.figure, axes, False)
        if ncols is None:
            ncols = {4: 2}.get(count, 3 if count <= 12 else 4 if count <= 24 else 5)
        ncols = min(check_count("ncols", ncols, 1), count)
        nrows = -(-count // ncols)
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.figure(layout="constrained")
            ax.set_size_inches(figsize or _size(nrows, ncols))
        elif figsize is not None:
            raise OptionError("figsize does not apply when ax is given.")
        elif isinstance(ax, _Sheet):
            ax.set_size_inches(_size(nrows, ncols))
        grid = ax.add_gridspec(nrows, ncols)
        return cls(ax, [ax.add_subplot(grid[i]) for i in range(count)], True)

    def note(self, label: str, handle: Any) -> None:
        """Enter an artist in the legend, unless its label is there already."""
        self.entries.setdefault(label, handle)

    def shade(
        self,
        ax: Axes,
        ranges: Iterable[Sequence[float]],
        label: str,
        hatch: str = "///",
    ) -> None:
        """Hatch ranges of the horizontal axis, and fade what is drawn there."""
        for low, high in ranges:
            span = ax.axvspan(
                low,
                high,
                facecolor=(*tint(ax, ink(), 0), 0.55),
                edgecolor=tint(ax, ink(), 0.25),
                hatch=hatch,
                linewidth=0,
                zorder=2.4,
            )
            self.note(label, span)

    def finish(self, legend: bool = True) -> Figure:
        """Draw the legend, and return the figure."""
        if self.own:
            self.figure.align_ylabels(self.axes)
        if legend and self.entries:
            handles = list(self.entries.values())
            labels = [text(label, 44) for label in self.entries]
            # Labels are set afterwards, or those that start with _ would be dropped.
            blanks = ["-"] * len(handles)
            if self.own:
                letters = 72 * self.figure.bbox.width / self.figure.dpi / _font_size()
                longest = max(len(line) for x in labels for line in x.split("\n"))
                most = max(int(letters / (0.52 * longest + 4.5)), 1)
                managed = self.figure.figure.get_constrained_layout()
                box = self.figure.legend(
                    handles,
                    blanks,
                    loc="outside lower center" if managed else "lower center",
                    ncols=-(-len(labels) // -(-len(labels) // most)),
                    frameon=False,
                )
            else:
                box = self.axes[0].legend(handles, blanks, fontsize="small")
            for entry, label in zip(box.get_texts(), labels, strict=True):
                entry.set_text(label)
        return self.figure.figure


class _Sheet(Figure):
    """A figure that pyplot does not know, and that takes the size of its plot."""


def sheet() -> Figure:
    """Return a figure to pass as ``ax`` for a plot that is only to be saved."""
    return _Sheet(layout="constrained")


def view(lines: Floats, lower: Floats, upper: Floats) -> tuple[float, float]:
    """Return vertical limits that a few wild band ends do not decide.

    They hold the band wherever it has an ordinary width, and as much of the rest of
    it and of `lines` as a little more room allows.
    """
    widths = upper - lower
    if not np.isfinite(widths).any():
        lower = upper = lines
        widths = 0 * lines
    if not np.isfinite(widths).any():
        return -1.0, 1.0
    ordinary = widths <= 2.5 * np.nanmedian(widths)
    low, high = lower[ordinary].min(), upper[ordinary].max()
    span, level = high - low, max(abs(low), abs(high))
    if span <= 1e-9 * level:  # a flat curve without noise
        return low - (0.1 * level or 1), high + (0.1 * level or 1)
    bottom = min(
        max(np.nanmin(lower), low - 0.3 * span), max(np.nanmin(lines), low - 2 * span)
    )
    top = max(
        min(np.nanmax(upper), high + 0.3 * span), min(np.nanmax(lines), high + 2 * span)
    )
    return float(bottom), float(top)


def set_view(ax: Axes, low: float, high: float, strip: bool) -> None:
    """Set the vertical limits, with room for the distribution; mark zero if in view."""
    span = high - low
    ax.set_ylim(low - (0.05 + 1.25 * STRIP * strip) * span, high + 0.05 * span)
    if low < 0 < high:
        ax.axhline(0, color=tint(ax, ink(), 0.45), linewidth=0.6, zorder=1.8)


def _font_size() -> float:
    size = mpl.rcParams["legend.fontsize"]
    return mpl.font_manager.FontProperties(size=size).get_size_in_points()


def _size(nrows: int, ncols: int) -> tuple[float, float]:
    """Return a size in inches that grows with the style's type."""
    scale = max(mpl.rcParams["font.size"], _font_size()) / 10
    wide, tall = (5.4, 3.4) if nrows * ncols == 1 else (3.3, 2.5)
    return scale * max(ncols * wide, 5.4), scale * (nrows * tall + 0.5)
