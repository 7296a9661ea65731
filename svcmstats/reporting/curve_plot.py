"""The plot of the varying coefficients."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from svcmstats._types import Bools, Floats, Ints, Terms
from svcmstats.core.progress import counted, working
from svcmstats.design import Design
from svcmstats.exceptions import OptionError, check_choice
from svcmstats.fitting import caveats
from svcmstats.fitting.options import Default, check_alpha
from svcmstats.fitting.state import Fitted
from svcmstats.fitting.strength import WEAK, weak_stretches
from svcmstats.inference.bands import default_grid
from svcmstats.reporting import canvas, references
from svcmstats.reporting.canvas import DASHES, MARKERS, Canvas, colour, tint
from svcmstats.reporting.cells import Labels, readable
from svcmstats.reporting.index_axis import IndexAxis, Scale
from svcmstats.reporting.kinds import mark, middle_slice, open_breaks
from svcmstats.reporting.surface_plot import plot_surfaces
from svcmstats.tidy.curves import curves
from svcmstats.tidy.quantities import find_quantities

BANDS = {
    "both": ("simultaneous", "pointwise"),
    "pointwise": ("pointwise",),
    "simultaneous": ("simultaneous",),
    "none": (),
}
BOTH = Default("both")
Tables = Sequence[DataFrame]
Kinds = tuple[str, ...]


class Look(NamedTuple):
    """The options that all plots of a fit share."""

    original_scale: Scale = False
    labels: Labels = None
    legend: bool = True
    ax: Any = None
    ncols: int | None = None
    figsize: tuple[float, float] | None = None
    distribution: bool = True

    def page(self, panels: int) -> Canvas:
        """Lay out so many panels."""
        return Canvas(panels, self.ax, self.ncols, self.figsize)

    def axis(self, state: Fitted, index: int) -> IndexAxis:
        """Return the horizontal axis of an index."""
        along, spread = state.design.indices[index], state.fit.rows.spreads[index]
        return IndexAxis(along, spread, self.original_scale, self.labels)


class Panel:
    """One curve of a fit, or an expression in curves, along the axis of its index."""

    def __init__(self, state: Fitted, name: str, look: Look) -> None:
        # A selected fit's candidates lie along the indices of the model before it.
        self.state, self.wide, self.look = state, state.unselected, look
        (self.asked,) = find_quantities(self.wide.design, name)
        self.curve = self.wide.design.curves[self.asked.curves[0]]
        self.axis = look.axis(self.wide, self.curve.index)
        self.suffix = ""  # says which slice of a surface was tabulated

    def table(self, at: Any = None, **options: Any) -> DataFrame:
        """Return the curve's tidy table in order, with places on the axis as ``x``."""
        tabulate = partial(curves, self.state, self.asked.label, quiet=True, **options)
        return self.along(tabulate, at)

    def along(self, tabulate: Callable[[Any], DataFrame], at: Any) -> DataFrame:
        """Do as `table` for any function of the index.

        Unless `at` asks for them, the values inside a gap in the index are left blank.
        """
        state, axis, blank = self.wide, self.axis, None
        if self.curve.is_surface:
            tabulate = partial(middle_slice, self, tabulate)
        elif isinstance(at, Mapping) and set(at) <= {
            i.name for i in state.design.indices
        }:
            at = at.get(axis.index.name)
        if at is None and axis.discrete:
            at = axis.index.from_unit(axis.spread.distinct)
        elif at is None and (gaps := caveats.gaps(state.problem, self.curve.index)):
            grid = np.atleast_2d(default_grid(state.fit, self.asked.curves[0]))[0]
            grid = np.union1d(grid, np.ravel(gaps))
            blank = np.any([(grid > low) & (grid < high) for low, high in gaps], axis=0)
            at = axis.index.from_unit(grid)
        table = tabulate(at)
        if blank is not None:
            table.loc[blank, ["estimate", "lower", "upper"]] = np.nan
        return open_breaks(
            self, table.assign(x=axis.place(table["at"])).sort_values("x")
        )

    def title(self, deriv: int = 0) -> str:
        """Say in words what the curve is."""
        curve, labels = self.curve, self.look.labels or {}
        if not self.asked.is_curve:
            return "Slope of " * deriv + readable(self.asked.label, labels)
        name = readable(curve.regressor, labels)
        title = name if curve.term == "Intercept" else f"Coefficient on {name}"
        title = str(labels.get(curve.label, title + " (centred)" * curve.centred))
        return f"Slope of {title[0].lower()}{title[1:]}" if deriv else title

    def level(self, constants: Mapping[str, Any]) -> Any:
        """Return its value where coefficients are constants; NaN if they give none."""
        design = self.wide.design
        names = [c.regressor if c.has_level else None for c in design.curves]
        values = [constants.get(str(n), np.nan) for n in (*names, *design.constants)]
        return self.asked.tree.value(dict(enumerate(values)))

    def finish(
        self,
        page: Canvas,
        ax: Axes,
        shown: Any,
        heights: Sequence[float],
        title: str,
        split: bool = True,
    ) -> None:
        """Frame `shown` and `heights`; mark where the data lie, or are silent."""
        problem, axis, own = self.wide.problem, self.axis, self.asked.curves
        canvas.set_view(ax, min(heights), max(heights), self.look.distribution)
        page.set_ylabel(ax, title + self.suffix)
        mark(self, page, ax)
        gaps = [] if axis.discrete else caveats.gaps(problem, self.curve.index)
        page.shade(ax, map(axis.place_unit, gaps), "No data")
        unknown = {each for curve in own for each in problem.support.stretches(curve)}
        page.shade(ax, map(axis.place_unit, unknown), "Not identified", "xxx")
        weak = [s for c in own for s in weak_stretches(self.wide.strengths.get(c, []))]
        spans = (axis.place_unit(_to_neighbours(axis, *each[:2])) for each in weak)
        page.shade(ax, spans, f"Weak instruments (F < {WEAK:g})", "\\\\")
        if self.look.distribution:
            label = "Index distribution"
            if beyond := axis.spread.n_outlying:
                label += f" ({beyond:,} row{'s' * int(beyond > 1)} beyond the axis)"
            page.note(label, axis.distribution(ax))
            if split and (ones := self._ones()) is not None:
                name = readable(self.curve.regressor, self.look.labels)
                label = f"Rows with {name}" + " = 1" * (" = " not in name)
                if len(page.axes) > 1:
                    label = "Rows with the dummy at 1"
                page.note(label, axis.distribution(ax, ones))
        axis.decorate(ax, np.asarray(shown))

    def _ones(self) -> Floats | None:
        """Return the index of the rows where the regressor is 1, if it is a dummy."""
        if not (self.asked.is_curve and self.wide.fit.rows.in_memory):
            return None
        design = self.wide.design
        x = design.x[self.asked.curves[0]]
        if x.all() or design.absent or not ((x == 0) | (x == 1)).all():
            return None
        return design.u[self.curve.index, x == 1]


class Marks(NamedTuple):
    """What one curve puts on its panel, beside its estimates in `tables`."""

    panel: Panel
    tables: Tables
    level: float
    line: DataFrame | None
    bins: DataFrame | None

    def heights(self, banded: bool) -> list[float]:
        """Return what the vertical limits must hold."""
        heights = [*view(self.tables[0], banded)]
        if self.panel.asked.denominator is None:  # A ratio's may lie far off.
            heights += [self.level, *([] if self.line is None else self.line.estimate)]
        if self.bins is not None:  # One wild limit must not flatten the curve.
            low, high = heights[:2]
            ends = self.bins[["lower", "upper"]].to_numpy().ravel()
            near = np.abs(ends - (low + high) / 2) < 1.5 * (high - low)
            heights += [*self.bins.estimate, *ends[near]]
        return [height for height in heights if np.isfinite(height)]

    def draw_references(
        self, page: Canvas, ax: Axes, alpha: float, heights: Sequence[float], shade: Any
    ) -> None:
        """Draw the simpler fits; in an overlay, they take their curve's `shade`."""
        ink = shade or canvas.ink()
        if np.isfinite(self.level):
            line = ax.axhline(self.level, color=ink, linestyle="--", lw=1)
            page.note("Constant estimate", line)
        if self.line is not None:
            (line,) = ax.plot(self.line.x, self.line.estimate, ":", color=ink, lw=1.4)
            page.note("Linear interaction", line)
        if (bins := self.bins) is not None:
            low, high = min(heights), max(heights)
            ends = bins[["lower", "upper"]].clip(2 * low - high, 2 * high - low)
            arms = ends.sub(bins.estimate, axis=0).abs().to_numpy().T
            x = self.panel.axis.place(bins["at"])
            style: dict[str, Any] = {
                "color": shade or colour(1),
                "ms": 5,
                "capsize": 2.5,
                "zorder": 2.4,
            }
            bars = ax.errorbar(x, bins.estimate, arms, fmt="o", **style)
            page.note(f"Bins, {100 * (1 - alpha):g}%", bars)


@working("Plotting")
def plot(
    state: Fitted,
    look: Look,
    terms: Terms = None,
    band: str | None = BOTH,
    alpha: float = 0.05,
    deriv: int = 0,
    at: Any = None,
    constant: bool | None = None,
    linear: bool = False,
    bins: Any = None,
    overlay: bool = False,
) -> Figure:
    """Draw each curve in a panel, or all in one, with bands and simpler fits."""
    kinds = read_band(band, alpha, overlay)
    chosen = choose_curves(state.candidates.design, terms)
    panels = [Panel(state, label, look) for label in chosen]
    if overlay:
        panels = _to_overlay(panels, terms)
    if deriv and bins is not None:
        raise OptionError("bins estimate a curve's level, and do not go with deriv=1.")
    if constant is None:
        constant = not (linear or overlay)
    constants, binned = references.Constants(state), references.Bins(state, bins)
    if any(each.curve.is_surface for each in panels) and not deriv:
        if linear or overlay or bins is not None:
            raise OptionError("linear, bins and overlay are for curves, not surfaces.")
        levels: dict[str, float] = {}
        for each in panels if constant else ():
            levels |= constants.holding(each.asked) if each.curve.is_surface else {}
        draw = partial(plot, state, band=band, alpha=alpha, at=at, constant=constant)
        return plot_surfaces(panels, kinds, alpha, at, levels, draw)
    straight = references.linear_interactions(state) if linear else None

    def gather(panel: Panel) -> Marks:
        table = partial(panel.table, at, alpha=alpha, deriv=deriv)
        tables = [table(band=kind) for kind in kinds or ["pointwise"]]
        level, line = np.nan, None
        if constant and not deriv:
            level = panel.level(constants.holding(panel.asked))
        if straight is not None:
            line = Panel(straight, panel.asked.label, look).table(
                at, band=None, deriv=deriv
            )
        steps = None if bins is None else binned.table(panel.asked, alpha)
        return Marks(panel, tables, level, line, steps)

    # Tables come first, so that a bad option leaves no empty figure open.
    found = [gather(panel) for panel in counted(panels)]
    page, points = look.page(1 if overlay else len(found)), at is None
    if overlay:
        _draw_overlay(page, found, kinds, alpha, points, deriv)
        return page.finish(look.legend)
    for ax, marks in zip(page.axes, found, strict=True):
        panel, tables, heights = marks.panel, marks.tables, marks.heights(bool(kinds))
        discrete = panel.axis.discrete and points
        draw_estimate(page, ax, tables, kinds, alpha, discrete, heights)
        marks.draw_references(page, ax, alpha, heights, None)
        panel.finish(page, ax, tables[0].x, heights, panel.title(deriv))
    return page.finish(look.legend)


def _to_overlay(panels: list[Panel], terms: Terms) -> list[Panel]:
    """Check that curves can share an axis; by default, slopes leave the intercept."""
    slopes = [panel for panel in panels if panel.curve.term != "Intercept"]
    if terms is None and len(slopes) > 1:
        panels = slopes
    if len(indices := dict.fromkeys(panel.axis.index.name for panel in panels)) > 1:
        raise OptionError(
            f"overlay=True needs curves on one index, and these lie along "
            f"{' and '.join(indices)}. Name those of one."
        )
    return panels


def _draw_overlay(
    page: Canvas,
    found: list[Marks],
    kinds: Kinds,
    alpha: float,
    points: bool,
    deriv: int,
) -> None:
    """Draw several curves in the one panel."""
    (ax,), first = page.axes, found[0].panel
    heights = [height for marks in found for height in marks.heights(bool(kinds))]
    shown, points = found[0].tables[0].x, points and first.axis.discrete
    for style, marks in enumerate(found):
        table = marks.tables[0]
        if points:
            table = side_by_side(table, style, len(found), shown)
        name = marks.panel.title().removeprefix("Coefficient on ")
        page.note(name, draw_line(ax, table, style, points))
        if kinds:
            area = draw_band(ax, table, heights, points, style=style)
    for style, marks in enumerate(found):
        marks.draw_references(page, ax, alpha, heights, colour(style))
    if kinds:
        page.note(f"{100 * (1 - alpha):g}% {kinds[0]}", area)
    title = "Slope of the coefficient" if deriv else "Coefficient"
    title = str((first.look.labels or {}).get(title, title))
    first.finish(page, ax, shown, heights, title, split=False)


def side_by_side(table: DataFrame, place: int, count: int, shown: Any) -> DataFrame:
    """Move one of several sets of points aside, so that none hides another."""
    return table.assign(x=table.x + 0.025 * (place - (count - 1) / 2) * np.ptp(shown))


def read_band(band: str | None, alpha: float, overlay: bool = False) -> Kinds:
    """Return the kinds of band to draw, the widest first; an overlay has one."""
    check_alpha(alpha)
    if overlay and isinstance(band, Default):
        band = "pointwise"
    kinds = BANDS[check_choice("band", "none" if band is None else band, tuple(BANDS))]
    if overlay and len(kinds) > 1:
        raise OptionError("An overlay takes band='pointwise', 'simultaneous' or None.")
    return kinds


def choose_curves(design: Design, terms: Terms) -> list[str]:
    """Return the labels of the curves to draw, of which there must be some."""
    if not (chosen := [each.label for each in find_quantities(design, terms)]):
        raise OptionError(
            "There is no curve to plot. Name at least one term of a model with vc(); "
            "summary() shows constant coefficients."
        )
    return chosen


def draw_estimate(
    page: Canvas,
    ax: Axes,
    tables: Tables,
    kinds: Kinds,
    alpha: float,
    points: bool,
    heights: Sequence[float],
) -> None:
    """Draw an estimate with a table for each kind of band."""
    page.note("Estimate", draw_line(ax, tables[0], 0, points))
    for kind, table in reversed(list(zip(kinds, tables, strict=False))):
        outer = kind == "simultaneous" and len(kinds) > 1
        area = draw_band(ax, table, heights, points, outer)
        page.note(f"{100 * (1 - alpha):g}% {kind}", area)


def view(table: DataFrame, banded: bool) -> tuple[float, float]:
    """Return vertical limits for a table's estimates, and for its band if drawn."""
    limits = table[["lower", "upper"] if banded else ["estimate"] * 2]
    return canvas.view(table.estimate.to_numpy(), *limits.to_numpy().T)


def draw_line(ax: Axes, table: DataFrame, style: int, points: bool) -> Any:
    """Draw a table's estimates in the numbered style, as a line or as points."""
    x, y = table.x.to_numpy(), table.estimate.to_numpy()
    look: dict[str, Any] = {"linestyle": DASHES[style % len(DASHES)]}
    marker = MARKERS[style % len(MARKERS)]
    if points:
        look = {"linestyle": "none", "marker": marker}
    elif (alone := _isolated(table)).any():
        look |= {"marker": marker, "markersize": 4, "markevery": alone}
    elif "upper" in table:
        poles = _poles(y, np.isinf(table.upper.to_numpy()))
        x, y = np.insert(x, poles, x[poles]), np.insert(y, poles, np.nan)
    return ax.plot(x, y, color=colour(style), zorder=2.2, **look)[0]


def draw_band(
    ax: Axes,
    table: DataFrame,
    heights: Sequence[float],
    points: bool,
    outer: bool = False,
    style: int | None = None,
) -> Any:
    """Draw a table's limits as an area or as bars.

    A band is opaque and lies under the grid, so that it prints the same in every
    format. Those that are given a `style` may overlap, and are translucent. An
    infinite limit is drawn past the edge of a view that frames `heights`.
    """
    low, high = min(heights), max(heights)
    limits = table[["x", "lower", "upper"]].to_numpy(dtype=float).T
    limits = np.nan_to_num(
        limits, nan=np.nan, neginf=2 * low - high, posinf=2 * high - low
    )
    if points:
        if outer or style is not None:
            return ax.vlines(*limits, color=colour(style or 0), linewidth=1.2)
        return ax.vlines(*limits, color=tint(ax, colour(), 0.5), lw=5, zorder=2.1)
    if (alone := _isolated(table)).any():
        draw_band(ax, table[alone], heights, True, outer, style)
    if style is not None:
        return ax.fill_between(*limits, color=colour(style), alpha=0.14, linewidth=0)
    shade, depth = (0.16, 0.4) if outer else (0.38, 0.45)
    return ax.fill_between(*limits, color=tint(ax, colour(), shade), lw=0, zorder=depth)


def _poles(y: Floats, unbounded: Bools) -> Ints:
    """Find where a line runs off one way and returns from the other, as ratios do."""
    steps = np.pad(np.diff(y), 1, constant_values=np.nan)
    before, across, after = steps[:-2], steps[1:-1], steps[2:]
    turns = (before * across < 0) & (across * after < 0) & (y[:-1] * y[1:] < 0)
    return np.flatnonzero(turns & unbounded[:-1] & unbounded[1:]) + 1


def _isolated(table: DataFrame) -> Bools:
    """Find the values that have no neighbour, which lines and areas cannot show."""
    blank = np.isnan([np.nan, *table.estimate, np.nan])
    return blank[:-2] & ~blank[1:-1] & blank[2:]


def _to_neighbours(axis: IndexAxis, low: float, high: float) -> Floats:
    """Stretch a range of the index's values halfway to the next ones, within view."""
    values = axis.spread.distinct
    places = np.searchsorted(values, [low, high]) + np.array([-1, 1])
    outer = values[places.clip(0, len(values) - 1)]
    return ((outer + np.array([low, high])) / 2).clip(*axis.spread.bulk)
