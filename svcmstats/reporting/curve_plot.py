"""The plots of the varying coefficients and of their marginal effects."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from svcmstats._types import Bools, Floats, Terms
from svcmstats.core.progress import working
from svcmstats.design import Design
from svcmstats.exceptions import OptionError, check_choice
from svcmstats.fitting import caveats
from svcmstats.fitting.options import FitOptions, check_alpha, find_curves
from svcmstats.fitting.state import Fitted
from svcmstats.fitting.strength import WEAK, weak_stretches
from svcmstats.inference.bands import default_grid
from svcmstats.inference.effects import constant_estimands
from svcmstats.reporting import canvas
from svcmstats.reporting.canvas import DASHES, MARKERS, Canvas, colour, tint
from svcmstats.reporting.cells import Labels, readable
from svcmstats.reporting.index_axis import IndexAxis, Scale
from svcmstats.tidy.curves import curves
from svcmstats.tidy.marginal import choose_columns, leading_curve, marginal_effects

BANDS = {
    "both": ("simultaneous", "pointwise"),
    "pointwise": ("pointwise",),
    "simultaneous": ("simultaneous",),
    "none": (),
}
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
    """One curve of a fit, along the axis of its index."""

    def __init__(self, state: Fitted, position: int, look: Look) -> None:
        self.state, self.position, self.look = state, position, look
        self.curve = state.design.curves[position]
        self.axis = look.axis(state, self.curve.index)

    def table(self, at: Any = None, **options: Any) -> DataFrame:
        """Return the curve's tidy table in order, with places on the axis as ``x``.

        Unless `at` asks for them, the values inside a gap in the index are left blank.
        """
        state, axis, blank = self.state, self.axis, None
        if at is None and axis.discrete:
            at = axis.index.from_unit(axis.spread.distinct)
        elif at is None and (gaps := caveats.gaps(state.problem, self.curve.index)):
            grid = np.union1d(default_grid(state.fit, self.position), np.ravel(gaps))
            blank = np.any([(grid > low) & (grid < high) for low, high in gaps], axis=0)
            at = axis.index.from_unit(grid)
        table = curves(state, self.curve.label, at, quiet=True, **options)
        if blank is not None:
            table.loc[blank, ["estimate", "lower", "upper"]] = np.nan
        return table.assign(x=axis.place(table["at"])).sort_values("x")

    def title(self, deriv: int = 0) -> str:
        """Say in words what the curve is."""
        curve, labels = self.curve, self.look.labels or {}
        name = readable(curve.regressor, labels)
        title = name if curve.term == "Intercept" else f"Coefficient on {name}"
        title = str(labels.get(curve.label, title + " (centred)" * curve.centred))
        return f"Slope of {title[0].lower()}{title[1:]}" if deriv else title

    def finish(
        self, page: Canvas, ax: Axes, shown: Any, heights: Sequence[float], title: str
    ) -> None:
        """Frame `shown` and `heights`; mark where the data lie, or are silent."""
        problem, axis = self.state.problem, self.axis
        canvas.set_view(ax, min(heights), max(heights), self.look.distribution)
        page.set_ylabel(ax, title)
        gaps = [] if axis.discrete else caveats.gaps(problem, self.curve.index)
        page.shade(ax, map(axis.place_unit, gaps), "No data")
        unknown = problem.support.stretches(self.position)
        page.shade(ax, map(axis.place_unit, unknown), "Not identified", "xxx")
        weak = weak_stretches(self.state.strengths.get(self.position, []))
        spans = (axis.place_unit(_to_neighbours(axis, *each[:2])) for each in weak)
        page.shade(ax, spans, f"Weak instruments (F < {WEAK:g})", "\\\\")
        if self.look.distribution:
            label = "Index distribution"
            if beyond := axis.spread.n_outlying:
                label += f" ({beyond:,} row{'s' * int(beyond > 1)} beyond the axis)"
            page.note(label, axis.distribution(ax))
        axis.decorate(ax, np.asarray(shown))


@working("Plotting")
def plot(
    state: Fitted,
    look: Look,
    terms: Terms = None,
    band: str | None = "both",
    alpha: float = 0.05,
    deriv: int = 0,
    at: Any = None,
    constant: bool = True,
) -> Figure:
    """Draw each curve in a panel, with its bands."""
    kinds = read_band(band, alpha)
    panels = [Panel(state, c, look) for c in choose_curves(state.design, terms)]
    # Tables come first, so that a bad option leaves no empty figure open.
    needed, options = kinds or ["pointwise"], {"alpha": alpha, "deriv": deriv}
    tables = [[each.table(at, band=k, **options) for k in needed] for each in panels]
    constants = constant_estimates(state) if constant and not deriv else {}
    page = look.page(len(panels))
    for ax, panel, found in zip(page.axes, panels, tables, strict=True):
        curve, points = panel.curve, panel.axis.discrete and at is None
        heights = [*_draw_estimate(page, ax, found, kinds, alpha, points)]
        if curve.regressor in constants and not curve.centred:
            heights.append(constants[curve.regressor])
            line = ax.axhline(heights[-1], color=canvas.ink(), linestyle="--", lw=1)
            page.note("Constant estimate", line)
        panel.finish(page, ax, found[0].x, heights, panel.title(deriv))
    return page.finish(look.legend)


def plot_marginal_effects(
    state: Fitted,
    look: Look,
    terms: Terms = None,
    band: str | None = "both",
    alpha: float = 0.05,
    dummy: bool = False,
) -> Figure:
    """Draw each marginal effect in a panel, with its bands."""
    kinds, design = read_band(band, alpha), state.design
    names = [*(curve.regressor for curve in design.curves), *design.constants]
    panels = []
    for column in choose_columns(state, terms):
        panel = Panel(state, leading_curve(state, column), look)
        grid, tables = panel.table(), []
        label, blank = design.labels[column], grid.estimate.isna().to_numpy()
        for kind in kinds or ["pointwise"]:
            table = marginal_effects(state, label, grid["at"], alpha, kind, dummy)
            table.loc[blank, ["estimate", "lower", "upper"]] = np.nan
            tables.append(table.assign(x=grid.x.to_numpy()))
        panels.append((readable(names[column], look.labels), panel, tables))
    page = look.page(len(panels))
    for ax, (name, panel, tables) in zip(page.axes, panels, strict=True):
        heights = _draw_estimate(page, ax, tables, kinds, alpha, panel.axis.discrete)
        panel.finish(page, ax, tables[0].x, heights, f"Marginal effect of {name}")
    return page.finish(look.legend)


def read_band(band: str | None, alpha: float) -> Kinds:
    """Return the kinds of band to draw, the widest first."""
    check_alpha(alpha)
    return BANDS[check_choice("band", "none" if band is None else band, tuple(BANDS))]


def choose_curves(design: Design, terms: Terms) -> list[int]:
    """Return the positions of the curves to draw, of which there must be some."""
    if not (chosen := find_curves(design, terms)):
        raise OptionError(
            "There is no curve to plot. Name at least one term of a model with vc(); "
            "summary() shows constant coefficients."
        )
    return chosen


def constant_estimates(state: Fitted) -> dict[str, float]:
    """Fit the same rows, with the same weights, holding every coefficient constant."""
    problem = state.problem.with_varying([])
    values = constant_estimands(problem.fit(FitOptions())).value
    return dict(zip(problem.design.constants, values, strict=True))


def _draw_estimate(
    page: Canvas, ax: Axes, tables: Tables, kinds: Kinds, alpha: float, points: bool
) -> tuple[float, float]:
    """Draw an estimate with a table for each kind of band; return limits to view."""
    page.note("Estimate", draw_line(ax, tables[0], 0, points))
    for kind, table in reversed(list(zip(kinds, tables, strict=False))):
        outer = kind == "simultaneous" and len(kinds) > 1
        page.note(f"{100 * (1 - alpha):g}% {kind}", draw_band(ax, table, points, outer))
    return view(tables[0], bool(kinds))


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
    return ax.plot(x, y, color=colour(style), zorder=2.2, **look)[0]


def draw_band(
    ax: Axes,
    table: DataFrame,
    points: bool,
    outer: bool = False,
    style: int | None = None,
) -> Any:
    """Draw a table's limits as an area or as bars.

    A band is opaque and lies under the grid, so that it prints the same in every
    format. Those that are given a `style` may overlap, and are translucent.
    """
    limits = table[["x", "lower", "upper"]].to_numpy().T
    if points:
        if outer or style is not None:
            return ax.vlines(*limits, color=colour(style or 0), linewidth=1.2)
        return ax.vlines(*limits, color=tint(ax, colour(), 0.5), lw=5, zorder=2.1)
    if (alone := _isolated(table)).any():
        draw_band(ax, table[alone], True, outer, style)
    if style is not None:
        return ax.fill_between(*limits, color=colour(style), alpha=0.14, linewidth=0)
    shade, depth = (0.16, 0.4) if outer else (0.38, 0.45)
    return ax.fill_between(*limits, color=tint(ax, colour(), shade), lw=0, zorder=depth)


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
