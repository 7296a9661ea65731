"""Plots on the scale of the response: marginal effects, and the mean itself."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from svcmstats._types import Terms
from svcmstats.core.progress import counted, working
from svcmstats.exceptions import OptionError
from svcmstats.fitting.state import Fitted
from svcmstats.reporting.cells import readable, split_factors
from svcmstats.reporting.curve_plot import (
    Kinds,
    Look,
    Panel,
    Tables,
    choose_curves,
    draw_estimate,
    read_band,
    view,
)
from svcmstats.selection.diagnostics import controls_for_index
from svcmstats.tidy import marginal


class Traced(NamedTuple):
    """A panel on the response's scale, with a table for each kind of band."""

    title: str
    panel: Panel
    tables: Tables
    split: bool = False


@working("Plotting")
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
    kinds = read_band(band, alpha)
    found = _effects(state, look, names, at, where, kinds, alpha, dummy)
    return _draw_traced(found, look, kinds, alpha, at is None)


@working("Plotting")
def plot_response(
    state: Fitted, look: Look, terms: Terms, band: str | None, alpha: float, at: Any
) -> Figure:
    """Draw an intercept as the mean response, and a slope as its marginal effect."""
    if state.family is None:
        raise OptionError(
            "scale='response' needs a model with a family. Without one, the curves are "
            "on the response's scale already."
        )
    kinds, found = read_band(band, alpha), []
    for label in counted(choose_curves(state.candidates.design, terms)):
        panel = Panel(state, label, look)
        if not panel.asked.is_curve:
            raise OptionError(f"scale='response' takes curves, and not {label}.")
        problem, curve = panel.wide.problem, panel.curve
        same = np.array([each.term == curve.term for each in problem.design.curves])
        if controls_for_index(problem, same):
            found.append(_mean_response(panel, at, kinds, alpha))
        elif len(split_factors(curve.term)) > 1:
            raise OptionError(
                f"{label} is an interaction, which has no effect of its own on the "
                "response. Use plot_marginal_effects(variable, where=...)."
            )
        else:
            found += _effects(state, look, label, at, None, kinds, alpha, True)
    return _draw_traced(found, look, kinds, alpha, at is None)


def _mean_response(panel: Panel, at: Any, kinds: Kinds, alpha: float) -> Traced:
    """Trace the mean response of all rows or a group, at the regressors' means."""
    wide, look = panel.wide, panel.look
    design, means = wide.design, wide.fit.rows.levels.means
    if len(design.indices) > 1:
        raise OptionError(
            "With several indices, an intercept has no one mean response. Name the "
            "slopes to plot, or use predict()."
        )
    title, own = readable(design.response, look.labels), panel.curve
    if own.term != "Intercept":
        title, means = (
            f"{title} if {readable(own.regressor, look.labels)}",
            means.copy(),
        )
        for j, curve in enumerate(design.curves):
            means[j] = curve == own if curve.term == own.term else means[j]
    parts = zip(means.tolist(), design.labels, strict=False)
    level = float(
        np.average(wide.offset, weights=design.weights) if np.ndim(wide.offset) else 0
    )
    text = " + ".join(
        [*(f"{mean!r} * Q({name!r})" for mean, name in parts), repr(level)]
    )
    tables = []
    for kind in kinds or ["pointwise"]:
        table = Panel(panel.state, text, look).table(at, band=kind, alpha=alpha)
        estimate, *ends = map(
            wide.family.link.inverse, table[["estimate", "lower", "upper"]].to_numpy().T
        )
        lower, upper = np.sort(ends, axis=0)
        tables.append(table.assign(estimate=estimate, lower=lower, upper=upper))
    return Traced(f"Mean of {title}, at average regressors", panel, tables)


def _effects(
    state: Fitted,
    look: Look,
    names: Terms,
    at: Any,
    where: Any,
    kinds: Kinds,
    alpha: float,
    dummy: bool,
) -> list[Traced]:
    wide, found = state.unselected, []
    choose_curves(wide.design, None)
    if marginal.is_observed(at):
        raise OptionError("at='observed' gives one number. See marginal_effects().")
    for change in counted(marginal.find_changes(wide, names, at, dummy)):
        panel = Panel(wide, wide.labels()[change.curve or 0], look)
        trace = partial(marginal.traced, state, change, where, alpha, quiet=True)
        wholes = [kind == "simultaneous" for kind in kinds] or [False]
        tables = [panel.along(partial(trace, whole), at) for whole in wholes]
        title = f"Marginal effect of {readable(change.label, look.labels)}"
        found.append(
            Traced(title, panel, tables, change.label == panel.curve.regressor)
        )
    return found


def _draw_traced(
    found: list[Traced], look: Look, kinds: Kinds, alpha: float, points: bool
) -> Figure:
    page = look.page(len(found))
    for ax, (title, panel, tables, split) in zip(page.axes, found, strict=True):
        heights, discrete = view(tables[0], bool(kinds)), points and panel.axis.discrete
        draw_estimate(page, ax, tables, kinds, alpha, discrete, heights)
        panel.finish(page, ax, tables[0].x, heights, title, split)
    return page.finish(look.legend)
