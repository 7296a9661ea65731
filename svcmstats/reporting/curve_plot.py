"""The plots of the varying coefficients and of their marginal effects."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from svcmstats._types import Bools, Floats, Terms
from svcmstats.core.progress import working
from svcmstats.design import Curve, Design
from svcmstats.exceptions import OptionError, check_choice
from svcmstats.fitting import caveats
from svcmstats.fitting.options import FitOptions, check_alpha, find_curves
from svcmstats.fitting.state import Fitted
from svcmstats.fitting.strength import WEAK, weak_stretches
from svcmstats.inference.bands import default_grid
from svcmstats.inference.effects import constant_estimands
from svcmstats.reporting.canvas import (
    DASHES,
    MARKERS,
    Canvas,
    colour,
    ink,
    set_view,
    tint,
    view,
)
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
    chosen = choose_curves(state.design, terms)
    axes = [index_axis(state, c, look) for c in chosen]
    # Tables come first, so that a bad option leaves no empty figure open.
    tables = [
        [
            curve_table(state, c, axis, at, alpha=alpha, band=kind, deriv=deriv)
            for kind in kinds or ["pointwise"]
        ]
        for c, axis in zip(chosen, axes, strict=True)
    ]
    constants = constant_estimates(state) if constant and not deriv else {}
    page = look.page(len(chosen))
    for i, panel in enumerate(page.axes):
        position, axis, found = chosen[i], axes[i], tables[i]
        curve, points = state.design.curves[position], axis.discrete and at is None
        low, high = draw_estimate(page, panel, found, kinds, alpha, points)
        if curve.regressor in constants and not curve.centred:
            level = constants[curve.regressor]
            line = panel.axhline(level, color=ink(), linestyle="--", linewidth=1)
            page.note("Constant estimate", line)
            low, high = min(low, level), max(high, level)
        set_view(panel, low, high, look.distribution)
        page.set_ylabel(panel, curve_title(curve, look.labels, deriv))
        finish_panel(page, panel, state, position, axis, found[0].x, look.distribution)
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
        curve = leading_curve(state, column)
        axis = index_axis(state, curve, look)
        grid, tables = curve_table(state, curve, axis), []
        label, blank = design.labels[column], grid.estimate.isna().to_numpy()
        for kind in kinds or ["pointwise"]:
            table = marginal_effects(state, label, grid["at"], alpha, kind, dummy)
            table.loc[blank, ["estimate", "lower", "upper"]] = np.nan
            tables.append(table.assign(x=grid.x.to_numpy()))
        panels.append((names[column], curve, axis, tables))
    page = look.page(len(panels))
    for panel, (name, curve, axis, tables) in zip(page.axes, panels, strict=True):
        view = draw_estimate(page, panel, tables, kinds, alpha, axis.discrete)
        set_view(panel, *view, look.distribution)
        page.set_ylabel(panel, f"Marginal effect of {readable(name, look.labels)}")
        finish_panel(page, panel, state, curve, axis, tables[0].x, look.distribution)
    return page.finish(look.legend)


def read_band(band: str | None, alpha: float) -> tuple[str, ...]:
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


def index_axis(state: Fitted, curve: int, look: Look) -> IndexAxis:
    """Return the horizontal axis of a curve."""
    return look.axis(state, state.design.curves[curve].index)


def curve_table(
    state: Fitted, curve: int, axis: IndexAxis, at: Any = None, **options: Any
) -> DataFrame:
    """Return a curve's tidy table in order, with its positions on the axis as ``x``.

    Unless `at` asks for them, the values inside a gap in the index are left blank.
    """
    found, blank = state.design.curves[curve], None
    if at is None and axis.discrete:
        at = axis.index.from_unit(axis.spread.distinct)
    elif at is None and (gaps := caveats.gaps(state.problem, found.index)):
        grid = np.union1d(default_grid(state.fit, curve), np.ravel(gaps))
        blank = np.any([(grid > low) & (grid < high) for low, high in gaps], axis=0)
        at = axis.index.from_unit(grid)
    table = curves(state, found.label, at, **options)
    if blank is not None:
        table.loc[blank, ["estimate", "lower", "upper"]] = np.nan
    return table.assign(x=axis.place(table["at"])).sort_values("x")


def curve_title(curve: Curve, labels: Labels, deriv: int = 0) -> str:
    """Say in words what a curve is."""
    name = readable(curve.regressor, labels)
    title = name if curve.term == "Intercept" else f"Coefficient on {name}"
    title = str((labels or {}).get(curve.label, title + " (centred)" * curve.centred))
    return f"Slope of {title[0].lower()}{title[1:]}" if deriv else title


def constant_estimates(state: Fitted) -> dict[str, float]:
    """Fit the same rows, with the same weights, holding every coefficient constant."""
    problem = state.problem.with_varying([])
    values = constant_estimands(problem.fit(FitOptions())).value
    return dict(zip(problem.design.constants, values, strict=True))


def draw_estimate(
    page: Canvas,
    ax: Axes,
    tables: Sequence[DataFrame],
    kinds: Sequence[str],
    alpha: float,
    points: bool,
) -> tuple[float, float]:
    """Draw an estimate with a table for each kind of band; return limits to view."""
    page.note("Estimate", draw_line(ax, tables[0], 0, points))
    for kind, table in reversed(list(zip(kinds, tables, strict=False))):
        outer = kind == "simultaneous" and len(kinds) > 1
        page.note(f"{100 * (1 - alpha):g}% {kind}", draw_band(ax, table, points, outer))
    lines = tables[0].estimate.to_numpy()
    limits = tables[0][["lower", "upper"]].to_numpy().T if kinds else (lines, lines)
    return view(lines, *limits)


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


def finish_panel(
    page: Canvas,
    ax: Axes,
    state: Fitted,
    curve: int,
    axis: IndexAxis,
    shown: Any,
    distribution: bool,
) -> None:
    """Show where the data lie and where they are silent, and label the axis."""
    problem, index = state.problem, state.design.curves[curve].index
    gaps = [] if axis.discrete else caveats.gaps(problem, index)
    page.shade(ax, map(axis.place_unit, gaps), "No data")
    unknown = problem.support.stretches(curve)
    page.shade(ax, map(axis.place_unit, unknown), "Not identified", "xxx")
    weak = weak_stretches(state.strengths.get(curve, []))
    spans = (axis.place_unit(_to_neighbours(axis, *each[:2])) for each in weak)
    page.shade(ax, spans, f"Weak instruments (F < {WEAK:g})", "\\\\")
    if distribution:
        label = "Index distribution"
        if beyond := axis.spread.n_outlying:
            label += f" ({beyond:,} row{'s' * int(beyond > 1)} beyond the axis)"
        page.note(label, axis.distribution(ax))
    axis.decorate(ax, np.asarray(shown))
