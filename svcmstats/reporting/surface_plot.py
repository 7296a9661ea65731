"""The plot of a surface: a map of it, a map of where it departs, or slices of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from pandas import DataFrame

from svcmstats._types import Floats
from svcmstats.exceptions import OptionError
from svcmstats.reporting import canvas
from svcmstats.reporting.canvas import Canvas
from svcmstats.smooths import Surface, smooth_of
from svcmstats.tidy.curves import curves
from svcmstats.tidy.points import column_names

# A map has this many points a side, and shows the rows if there are at most this many.
SIDE, MOST_DOTS = 56, 3000
# Below and above the constant; they differ in lightness too, to read in greyscale.
_BELOW, _ABOVE = "#1f4e9c", "#e8820c"


@dataclass(frozen=True)
class Map:
    """A surface, as the `Panel` of its first index describes it."""

    panel: Any

    @property
    def smooth(self) -> Surface:
        """Its smooth."""
        smooth = smooth_of(self.panel.wide.fit.rows, self.panel.asked.curves[0])
        assert isinstance(smooth, Surface)
        return smooth

    @property
    def axes(self) -> list[Any]:
        """The `IndexAxis` of each index."""
        panel = self.panel
        return [panel.look.axis(panel.wide, index) for index in panel.curve.indices]

    def table(self, at: Any, **options: Any) -> DataFrame:
        """Return its tidy table, with each index's places as columns 0 and 1."""
        panel, axes = self.panel, self.axes
        table = curves(panel.state, panel.asked.label, at, quiet=True, **options)
        for k, name in enumerate(column_names([axis.index for axis in axes])):
            table[k] = axes[k].place(table[name])
        return table

    def on_lattice(self, **options: Any) -> dict[str, Floats]:
        """Return its estimates and limits as squares, blank far from the rows."""
        lattice = self.smooth.lattice(SIDE)
        near = self.smooth.near_rows(lattice)
        pairs = zip(self.axes, lattice[:, near], strict=True)
        table = self.table(
            {a.index.name: a.index.from_unit(u) for a, u in pairs}, **options
        )
        squares = {}
        for name in {"estimate", "lower", "upper"} & set(table):
            squares[name] = np.full((SIDE, SIDE), np.nan)
            squares[name].T[near.reshape(SIDE, SIDE)] = table[name]
        return squares

    @property
    def places(self) -> list[Floats]:
        """Where the lattice lies along each axis."""
        lattice = self.smooth.lattice(SIDE)
        return [
            a.place_unit(np.unique(u)) for a, u in zip(self.axes, lattice, strict=True)
        ]

    def frame(self, ax: Axes, title: str) -> None:
        """Label a map's axes, and give it a title."""
        (first, second), (x, y) = self.axes, self.places
        first.decorate(ax, x)
        ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
        ax.set_ylabel(canvas.text(second.label, canvas.LABEL))
        if second.index.kind in ("datetime", "period"):
            ax.yaxis_date(second.index.timezone)
        if first.index.kind == "numeric":
            ax.locator_params(axis="x", nbins=4)
        ax.set_title(canvas.text(title, 34), fontsize="medium")
        ax.grid(False)


def plot_surfaces(
    panels: Sequence[Any],
    kinds: Sequence[str],
    alpha: float,
    at: Any,
    constants: Mapping[str, float],
    plot_curves: Callable[[Any, list[str]], object],
) -> Figure:
    """Draw some panels, of which `plot_curves` takes those that are no surface."""
    look, maps = panels[0].look, [Map(p) for p in panels if p.curve.is_surface]
    others = [p.asked.label for p in panels if not p.curve.is_surface]
    if at is not None and not isinstance(at, Mapping):
        raise OptionError("To slice a surface, at must name one of its indices.")
    # Tables come first, so that a bad option leaves no empty figure open.
    found: list[Any] = []
    needed: Sequence[str | None] = kinds or (None,)
    for each in maps:
        if fixed := {a.index.name for a in each.axes} & set(at or ()):
            if len(fixed) > 1:
                raise OptionError(
                    f"To slice {each.panel.asked.label}, give at for one index only, "
                    f"as in at={{{min(fixed)!r}: [...]}}."
                )
            found.append(each.table(at, alpha=alpha, band=needed[-1]))
        else:
            found.append([each.on_lattice(alpha=alpha, band=k) for k in needed])
    counts = [1 + (isinstance(own, list) and bool(kinds)) for own in found]
    total = sum(counts) + len(others)
    if look.ax is None or isinstance(look.ax, Figure):
        rows = -(-total // (ncols := look.ncols or 2))
        size = (4.3 * min(total, ncols), 3.3 * rows + 0.8) if look.ax is None else None
        look = look._replace(ncols=ncols, figsize=look.figsize or size)
    page = look.page(total)
    axes = iter(page.axes)
    for each, own, count in zip(maps, found, counts, strict=True):
        level = each.panel.level(constants)
        if isinstance(own, DataFrame):
            _draw_slices(page, next(axes), each, own, at, level)
            if kinds:
                shade = Patch(color=canvas.tint(page.axes[0], canvas.ink(), 0.14))
                page.note(f"{100 * (1 - alpha):g}% {kinds[-1]}", shade)
            continue
        _draw_heat(page, next(axes), each, own[0]["estimate"])
        if count > 1:
            bands = {
                f"{100 * (1 - alpha):g}% {k}": t
                for k, t in zip(kinds, own, strict=True)
            }
            _draw_departures(page, next(axes), each, bands, level)
    if others:
        rest = look._replace(ax=list(axes), ncols=None, figsize=None)
        plot_curves(rest, others)
        if (own := rest.ax[0].get_legend()) is not None:  # one legend serves all
            for text, handle in zip(own.get_texts(), own.legend_handles, strict=True):
                page.note(text.get_text(), handle)
            own.remove()
    return page.finish(look.legend)


def _draw_heat(page: Canvas, ax: Axes, surface: Map, estimate: Floats) -> None:
    """Draw the estimate in colours and contours, with the rows as dots."""
    mesh = ax.pcolormesh(*surface.places, estimate, shading="nearest", rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, aspect=25, pad=0.02)
    seen = estimate[np.isfinite(estimate)]
    if len(seen) and np.ptp(seen) > 1e-9 * np.abs(seen).max():
        levels = ticker.MaxNLocator(6).tick_values(seen.min(), seen.max())
        style: dict[str, Any] = {
            "colors": "white",
            "linewidths": 0.7,
            "linestyles": "-",
        }
        lines = ax.contour(*surface.places, estimate, levels, **style)
        ax.clabel(lines, fontsize="x-small", fmt="%g")
    rows, indices = surface.panel.wide.fit.rows, surface.smooth.indices
    if surface.panel.look.distribution and rows.in_memory and rows.nobs <= MOST_DOTS:
        u = rows.u[list(indices)][:, rows.placed(indices)]
        x, y = (axis.place_unit(own) for axis, own in zip(surface.axes, u, strict=True))
        page.note("Rows", ax.plot(x, y, "o", ms=1.3, mew=0, color="0.1")[0])
    surface.frame(ax, surface.panel.title())


def _draw_departures(
    page: Canvas, ax: Axes, surface: Map, bands: Mapping[str, Any], level: float
) -> None:
    """Colour where each band, the widest first, lies wholly above or below `level`."""
    name = f"the constant estimate, {level:.3g}" if np.isfinite(level) else "zero"
    level, grey = float(np.nan_to_num(level)), canvas.tint(ax, canvas.ink(), 0.1)

    def fill(where: Any, shade: Any, label: str) -> None:
        cells, colours = np.where(where, 1.0, np.nan), ListedColormap([shade])
        style: dict[str, Any] = {"shading": "nearest", "vmin": 0, "vmax": 1}
        ax.pcolormesh(*surface.places, cells, cmap=colours, rasterized=True, **style)
        page.note(label, Patch(color=shade))

    layers = list(bands.items())[::-1]
    fill(np.isfinite(layers[0][1]["estimate"]), grey, "Within the band")
    for word, shade in (("Below", _BELOW), ("Above", _ABOVE)):
        for depth, (kind, band) in enumerate(layers, 1):
            beyond = band["upper"] < level if word == "Below" else band["lower"] > level
            strength = 1.0 if depth == len(layers) else 0.4
            fill(beyond, canvas.tint(ax, shade, strength), f"{word}, {kind}")
    surface.frame(ax, f"Where it differs from {name}")


def _draw_slices(
    page: Canvas, ax: Axes, surface: Map, table: DataFrame, at: Any, level: float
) -> None:
    """Draw a curve along one index for each value of the other, where rows are near."""
    axes = surface.axes
    fixed = int(axes[1].index.name in at)
    free, names = 1 - fixed, column_names([axis.index for axis in axes])
    unit = np.array(
        [a.index.to_unit(table[n]) for a, n in zip(axes, names, strict=True)]
    )
    values = [name for name in ("estimate", "lower", "upper") if name in table]
    table.loc[~surface.smooth.near_rows(np.nan_to_num(unit)), values] = np.nan
    for style, (value, own) in enumerate(table.groupby(names[fixed], sort=False)):
        colour, dashes = canvas.colour(style), canvas.DASHES[style % len(canvas.DASHES)]
        (line,) = ax.plot(own[free], own.estimate, color=colour, linestyle=dashes)
        shown = f"{value:g}" if isinstance(value, float) else str(value)
        page.note(f"{axes[fixed].index.name} = {shown.removesuffix(' 00:00:00')}", line)
        if "lower" in own:
            limits = own[[free, "lower", "upper"]].to_numpy(dtype=float).T
            ax.fill_between(*limits, color=colour, alpha=0.14, linewidth=0)
    heights = [*canvas.view(*table[(values * 3)[:3]].to_numpy().T)]
    if np.isfinite(level):
        heights.append(level)
        line = ax.axhline(level, color=canvas.ink(), linestyle="--", lw=1)
        page.note("Constant estimate", line)
    canvas.set_view(ax, min(heights), max(heights), False)
    page.set_ylabel(ax, surface.panel.title())
    axes[free].decorate(ax, table[free].to_numpy())
