"""Plots for quantile and generalized linear models."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from svcmstats._types import Floats
from svcmstats.exceptions import OptionError
from svcmstats.layers.outcome import Outcome
from svcmstats.reporting import curve_plot
from svcmstats.reporting.cells import readable
from svcmstats.reporting.comparison import compare
from svcmstats.tidy import marginal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from svcmstats.results.results import SVCMResults


def plot_quantiles(
    self: SVCMResults,
    quantiles: Sequence[float] = (0.1, 0.5, 0.9),
    terms: str | Sequence[str] | None = None,
    **options: Any,
) -> Figure:
    """Refit a quantile model at several quantiles, and overlay their curves.

    Each fit has this one's rows, errors and options. They are fitted apart, so their
    predictions can cross.

    Parameters
    ----------
    quantiles : sequence of float
    terms, **options
        As in `plot`, with one kind of ``band`` at most.

    Examples
    --------
    >>> import svcmstats as svcm
    >>> engel = svcm.datasets.engel.load()
    >>> res = svcm.from_formula("foodexp ~ vc(1, income)", engel, quantile=0.5).fit()
    >>> [each.get_text() for each in res.plot_quantiles().legends[0].texts][:3]
    ['Quantile 0.1', 'Quantile 0.5', 'Quantile 0.9']
    """
    if self.quantile is None:
        raise OptionError("plot_quantiles needs a model that was built with quantile=.")
    if np.ndim(quantiles) != 1 or not len(quantiles):
        raise OptionError("quantiles must be a list, such as [0.1, 0.5, 0.9].")
    curve_plot.choose_curves(self._design, terms)
    fits = {}
    for outcome in [Outcome.read(None, each) for each in quantiles]:
        fit = self
        if outcome.quantile != self.quantile:
            problem = replace(self._problem, outcome=outcome)
            problem.layers.check()
            model = self.model._from_problem(problem)
            fit = type(self)(model, problem, self._options, problem.fit(self._options))
        fits[f"Quantile {outcome.quantile:g}"] = fit
    return compare(fits).plot(terms, **options)


def plot_marginal_effects(
    self: SVCMResults,
    terms: str | Sequence[str] | None = None,
    *,
    band: str | None = "both",
    alpha: float = 0.05,
    dummy: bool = False,
    distribution: bool = True,
    original_scale: bool | Callable[[Floats], Floats] = False,
    labels: Mapping[str, str] | None = None,
    legend: bool = True,
    ax: Any = None,
    ncols: int | None = None,
    figsize: tuple[float, float] | None = None,
) -> Figure:
    """Plot `marginal_effects`; the other parameters are those of `plot`.

    Examples
    --------
    >>> import svcmstats as svcm
    >>> card = svcm.datasets.card.load()
    >>> formula = "I(educ > 12) ~ vc(1 + nearc4, exper) + black + south"
    >>> res = svcm.from_formula(formula, card, family="logit").fit()
    >>> res.plot_marginal_effects().axes[0].get_ylabel()
    'Marginal effect of nearc4'
    """
    from svcmstats.reporting import canvas

    kinds, design = curve_plot.read_band(band, alpha), self._design
    names = [*(curve.regressor for curve in design.curves), *design.constants]
    panels = []
    for column in marginal.choose_columns(self, terms):
        curve = marginal.leading_curve(self, column)
        axis = curve_plot.index_axis(self, curve, original_scale, labels)
        grid, tables = curve_plot.curve_table(self, curve, axis), []
        for kind in kinds or ["pointwise"]:
            table = self.marginal_effects(
                design.labels[column], grid["at"], alpha, kind, dummy
            )
            table.loc[
                grid.estimate.isna().to_numpy(), ["estimate", "lower", "upper"]
            ] = np.nan
            tables.append(table.assign(x=grid.x.to_numpy()))
        panels.append((names[column], curve, axis, tables))
    page = canvas.Canvas.make(len(panels), ax, ncols, figsize)
    for panel, (name, curve, axis, tables) in zip(page.axes, panels, strict=True):
        view = curve_plot.draw_estimate(
            page, panel, tables, kinds, alpha, axis.discrete
        )
        canvas.set_view(panel, *view, distribution)
        page.set_ylabel(panel, f"Marginal effect of {readable(name, labels)}")
        curve_plot.finish_panel(
            page, panel, self, curve, axis, tables[0].x, distribution
        )
    return page.finish(legend)
