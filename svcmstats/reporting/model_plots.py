"""Plots for quantile and generalized linear models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from svcmstats._types import Terms
from svcmstats.exceptions import OptionError
from svcmstats.fitting.problem import Problem
from svcmstats.fitting.state import Fitted, estimate
from svcmstats.layers.outcome import Outcome
from svcmstats.reporting import curve_plot
from svcmstats.reporting.cells import readable
from svcmstats.reporting.comparison import Comparison
from svcmstats.reporting.curve_plot import Look
from svcmstats.tidy import marginal

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_quantiles(
    state: Fitted, quantiles: Sequence[float], terms: Terms, **options: Any
) -> Figure:
    """Refit at each quantile, and overlay the curves."""
    if state.quantile is None:
        raise OptionError("plot_quantiles needs a model that was built with quantile=.")
    if np.ndim(quantiles) != 1 or not len(quantiles):
        raise OptionError("quantiles must be a list, such as [0.1, 0.5, 0.9].")
    curve_plot.choose_curves(state.design, terms)
    fits = {}
    for outcome in [Outcome.read(None, each) for each in quantiles]:
        fit = state
        if outcome.quantile != state.quantile:
            problem = Problem.checked(
                state.problem.source, state.problem.assumed, outcome
            )
            fit = estimate(problem, state.options)
        fits[f"Quantile {outcome.quantile:g}"] = fit
    return Comparison(fits, fits, None, {}, 3, True, {}).plot(terms, **options)


def plot_marginal_effects(
    state: Fitted,
    look: Look,
    terms: Terms = None,
    band: str | None = "both",
    alpha: float = 0.05,
    dummy: bool = False,
) -> Figure:
    """Draw each marginal effect in a panel, with its bands."""
    from svcmstats.reporting import canvas

    kinds, design = curve_plot.read_band(band, alpha), state.design
    names = [*(curve.regressor for curve in design.curves), *design.constants]
    panels = []
    for column in marginal.choose_columns(state, terms):
        curve = marginal.leading_curve(state, column)
        axis = curve_plot.index_axis(state, curve, look)
        grid, tables = curve_plot.curve_table(state, curve, axis), []
        for kind in kinds or ["pointwise"]:
            table = marginal.marginal_effects(
                state, design.labels[column], grid["at"], alpha, kind, dummy
            )
            table.loc[
                grid.estimate.isna().to_numpy(), ["estimate", "lower", "upper"]
            ] = np.nan
            tables.append(table.assign(x=grid.x.to_numpy()))
        panels.append((names[column], curve, axis, tables))
    page = look.page(len(panels))
    for panel, (name, curve, axis, tables) in zip(page.axes, panels, strict=True):
        view = curve_plot.draw_estimate(
            page, panel, tables, kinds, alpha, axis.discrete
        )
        canvas.set_view(panel, *view, look.distribution)
        page.set_ylabel(panel, f"Marginal effect of {readable(name, look.labels)}")
        curve_plot.finish_panel(
            page, panel, state, curve, axis, tables[0].x, look.distribution
        )
    return page.finish(look.legend)
