"""Plots that check a fit's residuals and its smoothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from svcmstats._types import Floats, Ints
from svcmstats.reporting import curve_plot
from svcmstats.reporting.cells import readable
from svcmstats.reporting.sensitivity import criterion_profile, neighbours

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from svcmstats.core.groups import Groups
    from svcmstats.reporting.canvas import Canvas
    from svcmstats.results.results import SVCMResults

# Past this many rows a scatter shows an even sample, and the most extreme rows.
MOST_POINTS, EXTREMES = 3000, 50
_RESIDUAL = "Standardised residual"


def plot_diagnostics(
    self: SVCMResults,
    *,
    original_scale: bool | Callable[[Floats], Floats] = False,
    labels: Mapping[str, str] | None = None,
    legend: bool = True,
    ax: Any = None,
    ncols: int | None = None,
    figsize: tuple[float, float] | None = None,
) -> Figure:
    """Plot the standardised residuals, to check the model's form and its errors.

    The panels show them against the fitted values and each index, their size against
    the fitted values, their normal quantiles, their leverage, and under HAC errors
    their autocorrelation. The parameters are those of `plot`.

    A family has Pearson residuals, and no normal quantiles. A quantile fit shows only
    whether the right share of rows lies below it, so it has no sizes either.

    Examples
    --------
    >>> import svcmstats as svcm
    >>> boston = svcm.datasets.boston.load()
    >>> res = svcm.from_formula("MEDV ~ vc(1 + RM, LSTAT)", boston).fit()
    >>> len(res.plot_diagnostics().axes)
    5
    """
    from svcmstats.reporting import canvas
    from svcmstats.reporting.index_axis import IndexAxis

    fit, errors = self._fit, self._sandwich.errors
    variances = fit.scale * (1 - fit.leverage).clip(1e-8)
    residuals = fit.residuals / np.sqrt(variances.clip(1e-24))
    if self.family is not None:
        residuals = self.resid_pearson.to_numpy()[fit.rows.order]
        residuals = residuals / np.sqrt(self.scale * (1 - fit.leverage).clip(1e-8))
    if (quantile := self.quantile) is not None:
        residuals = (quantile - (residuals < 0)) / np.sqrt(quantile * (1 - quantile))
    has_sizes, is_normal = quantile is None, self._problem.outcome.is_linear
    fitted = self.fittedvalues.to_numpy()[fit.rows.order]
    shown, thinned = _sample(np.abs(residuals), fit.leverage), self.nobs > MOST_POINTS
    axes = [
        IndexAxis.make(index, spread, original_scale, labels)
        for index, spread in zip(self._design.indices, fit.rows.spreads, strict=False)
    ]
    page = canvas.Canvas.make(
        2 + has_sizes + is_normal + len(axes) + (errors.kind == "HAC"),
        ax,
        ncols,
        figsize,
    )
    panels = iter(page.axes)

    def scatter(x: Floats, y: Floats, xlabel: str, ylabel: str = _RESIDUAL) -> Axes:
        panel = next(panels)
        grey = canvas.tint(panel, canvas.ink(), 0.45)
        size = 3.0 if len(x) < 1000 else 1.8
        even = slice(MOST_POINTS)
        look = {"ms": size, "mew": 0, "color": grey, "rasterized": len(x) > 1000}
        dots = panel.plot(x[even], y[even], "o", **look)
        sampled = f"{MOST_POINTS:,} of {self.nobs:,} rows"
        page.note(sampled if thinned else "Rows", dots[0])
        if thinned:  # Marked apart, or they would pass for a cluster in the sample.
            rest = slice(MOST_POINTS, None)
            marks = panel.plot(x[rest], y[rest], "x", ms=3, mew=0.6, color=canvas.ink())
            page.note("Most extreme of all rows", marks[0])
        panel.set(xlabel=canvas.text(xlabel, 32), ylabel=ylabel)
        if ylabel == _RESIDUAL:
            panel.axhline(0, color=canvas.ink(), linewidth=0.6)
        return panel

    name = f"Fitted {readable(self._design.response, labels)}"
    panel = scatter(fitted[shown], residuals[shown], name)
    _draw_means(page, panel, *_binned_means(fitted, residuals))
    for axis, u in zip(axes, fit.rows.u, strict=False):
        panel = scatter(axis.place_unit(u[shown]), residuals[shown], "")
        middles, *means = _binned_means(u, residuals)
        _draw_means(page, panel, axis.place_unit(middles), *means)
        axis.decorate(panel, axis.place_unit(axis.spread.bulk))
    if has_sizes:
        sizes = np.abs(residuals)
        panel = scatter(fitted[shown], sizes[shown], name, "Size of residual")
        _draw_means(page, panel, *_binned_means(fitted, sizes))
    if is_normal:
        ordered = np.sort(residuals)
        ranks = _sample(ordered, -ordered)
        normal = special.ndtri((ranks + 0.5) / self.nobs)
        panel = scatter(normal, ordered[ranks], "Normal quantile")
        panel.axline((0, 0), slope=1, color=canvas.ink(), linestyle="--", linewidth=1)
    scatter(fit.leverage[shown], residuals[shown], "Leverage")
    if errors.kind == "HAC":
        _draw_autocorrelation(next(panels), errors.groups[0], residuals, errors.maxlags)
    return page.finish(legend)


def plot_smoothing(
    self: SVCMResults,
    terms: str | Sequence[str] | None = None,
    *,
    original_scale: bool | Callable[[Floats], Floats] = False,
    labels: Mapping[str, str] | None = None,
    legend: bool = True,
    ax: Any = None,
    ncols: int | None = None,
    figsize: tuple[float, float] | None = None,
) -> Figure:
    """Plot the smoothing criterion, and the curves at half and twice the smoothing.

    The first panel holds the criterion, and each other one a curve. A spline's
    equivalent bandwidth goes as the fourth root of lambda, so its lambdas are divided
    and multiplied by 16. The parameters are those of `plot`.

    Examples
    --------
    >>> import svcmstats as svcm
    >>> boston = svcm.datasets.boston.load()
    >>> res = svcm.from_formula("MEDV ~ vc(1 + RM, LSTAT)", boston).fit()
    >>> res.plot_smoothing("RM").axes[0].get_xlabel()
    'Bandwidth'
    """
    from svcmstats.reporting import canvas

    chosen = curve_plot.choose_curves(self._design, terms)
    axes = [curve_plot.index_axis(self, c, original_scale, labels) for c in chosen]
    profile, fits = criterion_profile(self), {"As fitted": self} | neighbours(self)
    page = canvas.Canvas.make(1 + len(chosen), ax, ncols, figsize)

    first, *panels = page.axes
    first.plot(profile.at, profile.scores, color=canvas.ink(), linewidth=1.2)
    first.plot(*profile.used, "o", color=canvas.colour())
    first.set(xscale="log", xlabel=profile.xlabel, ylabel=canvas.text(profile.name, 26))
    if profile.at[-1] < 100 * profile.at[0]:  # too short for ticks at powers of ten
        first.set_xticks(profile.used[0] * np.array([0.25, 1, 4]))
    first.xaxis.set_major_formatter(lambda x, _: f"{float(f'{x:.3g}'):g}")
    first.set_xticks([], minor=True)
    if np.isfinite(profile.scores).any():
        # The score explodes at too little smoothing, which would flatten its dip.
        low, middle, high = np.nanquantile(profile.scores, [0, 0.5, 1])
        top = max(min(high, low + 6 * (middle - low)), profile.used[1])
        margin = max(0.08 * (top - low), 1e-4 * abs(low)) or 1.0
        first.set_ylim(low - margin, top + margin)

    for panel, curve, axis in zip(panels, chosen, axes, strict=True):
        own, estimates = curve_plot.curve_table(self, curve, axis), []
        for style, (label, fit) in enumerate(fits.items()):
            if fit is None:
                page.note(f"{label}: cannot be fitted", panel.plot([], [], " ")[0])
                continue
            table = own if fit is self else curve_plot.curve_table(fit, curve, axis)
            page.note(label, curve_plot.draw_line(panel, table, style, axis.discrete))
            estimates.append(table.estimate)
        page.note("95% pointwise", curve_plot.draw_band(panel, own, axis.discrete))
        limits = own[["lower", "upper"]].to_numpy().T
        canvas.set_view(panel, *canvas.view(np.concatenate(estimates), *limits), False)
        title = curve_plot.curve_title(self._design.curves[curve], labels)
        page.set_ylabel(panel, title)
        curve_plot.finish_panel(page, panel, self, curve, axis, own.x, False)
    return page.finish(legend)


def _sample(*sizes: Floats) -> Ints:
    """Return evenly spaced positions, then those at which any of `sizes` is largest."""
    count = len(sizes[0])
    if count <= MOST_POINTS:
        return np.arange(count)
    even = np.linspace(0, count - 1, MOST_POINTS).astype(int)
    extreme = (np.argpartition(each, -EXTREMES)[-EXTREMES:] for each in sizes)
    return np.concatenate([even, *extreme])


def _binned_means(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """Return, in bins of about equal counts, the median x and y's mean and error."""
    bins = int(np.clip(np.sqrt(len(x)) / 2, 3, 20))
    ordered = np.sort(x)
    cuts = np.unique(ordered[np.arange(bins) * len(x) // bins])
    codes = np.searchsorted(cuts, x, side="right") - 1
    counts = np.bincount(codes)
    means = np.bincount(codes, y) / counts
    variances = np.bincount(codes, (y - means[codes]) ** 2) / (counts - 1).clip(1)
    return (
        ordered[counts.cumsum() - (counts + 1) // 2],
        means,
        np.sqrt(variances / counts),
    )


def _draw_means(page: Canvas, ax: Axes, x: Floats, means: Floats, se: Floats) -> None:
    from svcmstats.reporting.canvas import colour

    bars = ax.errorbar(
        x, means, 2 * se, fmt="s-", ms=3, color=colour(), lw=1.2, zorder=3
    )
    page.note("Mean in a bin \N{PLUS-MINUS SIGN} 2 s.e.", bars)


def _draw_autocorrelation(
    ax: Axes, time: Groups, residuals: Floats, maxlags: int | None
) -> None:
    """Draw the correlations of each period's mean residual with earlier ones."""
    from matplotlib import ticker

    from svcmstats.reporting import canvas

    series = np.bincount(time.codes, residuals) / np.bincount(time.codes)
    series -= series.mean()
    lags = np.arange(1, min(np.clip(2 * (maxlags or 0), 20, 60), time.count - 1) + 1)
    products = np.array([series[lag:] @ series[:-lag] for lag in lags])
    ax.vlines(lags, 0, products / (series @ series or 1), color=canvas.colour())
    limit = 1.96 / np.sqrt(time.count)
    ax.axhspan(-limit, limit, color=canvas.tint(ax, canvas.ink(), 0.12), zorder=0.4)
    ax.axhline(0, color=canvas.ink(), linewidth=0.6)
    ax.use_sticky_edges = False
    ax.set(xlabel="Lag", ylabel="Autocorrelation")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
