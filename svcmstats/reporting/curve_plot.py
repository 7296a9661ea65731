"""The plots of the varying coefficients and of their marginal effects."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from svcmstats._types import Bools, Floats, Ints, Terms
from svcmstats.core.progress import working
from svcmstats.design import Design
from svcmstats.exceptions import OptionError, check_choice
from svcmstats.fitting import caveats
from svcmstats.fitting.options import FitOptions, check_alpha
from svcmstats.fitting.state import Fitted
from svcmstats.fitting.strength import WEAK, weak_stretches
from svcmstats.inference.bands import default_grid
from svcmstats.inference.effects import constant_estimands
from svcmstats.reporting import canvas
from svcmstats.reporting.canvas import DASHES, MARKERS, Canvas, colour, tint
from svcmstats.reporting.cells import Labels, readable
from svcmstats.reporting.index_axis import IndexAxis, Scale
from svcmstats.reporting.kinds import mark, middle_slice, open_breaks
from svcmstats.reporting.surface_plot import plot_surfaces
from svcmstats.tidy import marginal
from svcmstats.tidy.curves import curves
from svcmstats.tidy.quantities import find_quantities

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

    def level(self, constants: Mapping[str, float]) -> float:
        """Return its value where coefficients are constants; NaN if they give none."""
        design = self.wide.design
        names = [c.regressor if c.has_level else None for c in design.curves]
        values = [constants.get(str(n), np.nan) for n in (*names, *design.constants)]
        return float(self.asked.tree.value(dict(enumerate(values))))

    def finish(
        self, page: Canvas, ax: Axes, shown: Any, heights: Sequence[float], title: str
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
    panels = [
        Panel(state, c, look) for c in choose_curves(state.candidates.design, terms)
    ]
    if any(each.curve.is_surface for each in panels) and not deriv:
        draw = partial(plot, state, band=band, alpha=alpha, at=at, constant=constant)
        levels = constant_estimates(state) if constant else {}
        return plot_surfaces(panels, kinds, alpha, at, levels, draw)
    # Tables come first, so that a bad option leaves no empty figure open.
    needed, options = kinds or ["pointwise"], {"alpha": alpha, "deriv": deriv}
    tables = [[each.table(at, band=k, **options) for k in needed] for each in panels]
    constants = constant_estimates(state) if constant and not deriv else {}
    page = look.page(len(panels))
    for ax, panel, found in zip(page.axes, panels, tables, strict=True):
        points, level = panel.axis.discrete and at is None, panel.level(constants)
        heights = [*view(found[0], bool(kinds))]
        if np.isfinite(level) and panel.asked.denominator is None:
            heights.append(level)  # A ratio of constants may lie far off.
        _draw_estimate(page, ax, found, kinds, alpha, points, heights)
        if np.isfinite(level):
            line = ax.axhline(level, color=canvas.ink(), linestyle="--", lw=1)
            page.note("Constant estimate", line)
        panel.finish(page, ax, found[0].x, heights, panel.title(deriv))
    return page.finish(look.legend)


def plot_marginal_effects(
    state: Fitted,
    look: Look,
    names: Terms = None,
    at: Any = None,
    where: Any = None,
    band: str | None = "both",
    alpha: float = 0.05,
    dummy: bool = True,
) -> Figure:
    """Draw each marginal effect in a panel, with its bands."""
    kinds, wide, panels = read_band(band, alpha), state.unselected, []
    choose_curves(wide.design, None)
    if marginal.is_observed(at):
        raise OptionError("at='observed' gives one number. See marginal_effects().")
    for change in marginal.find_changes(wide, names, at, dummy):
        panel = Panel(wide, wide.labels()[change.curve or 0], look)
        trace = partial(marginal.traced, state, change, where, alpha, quiet=True)
        wholes = [kind == "simultaneous" for kind in kinds] or [False]
        tables = [panel.along(partial(trace, whole), at) for whole in wholes]
        panels.append((readable(change.label, look.labels), panel, tables))
    page = look.page(len(panels))
    for ax, (name, panel, tables) in zip(page.axes, panels, strict=True):
        points, heights = (
            panel.axis.discrete and at is None,
            view(tables[0], bool(kinds)),
        )
        _draw_estimate(page, ax, tables, kinds, alpha, points, heights)
        panel.finish(page, ax, tables[0].x, heights, f"Marginal effect of {name}")
    return page.finish(look.legend)


def read_band(band: str | None, alpha: float) -> Kinds:
    """Return the kinds of band to draw, the widest first."""
    check_alpha(alpha)
    return BANDS[check_choice("band", "none" if band is None else band, tuple(BANDS))]


def choose_curves(design: Design, terms: Terms) -> list[str]:
    """Return the labels of the curves to draw, of which there must be some."""
    if not (chosen := [each.label for each in find_quantities(design, terms)]):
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
