"""Plots that check a fit's residuals and its smoothing."""

from functools import partial

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from svcmstats._types import Floats, Ints, Terms
from svcmstats.core.groups import Groups
from svcmstats.fitting.state import Fitted
from svcmstats.inference.errors import ErrorModel
from svcmstats.reporting import canvas, curve_plot
from svcmstats.reporting.canvas import Canvas
from svcmstats.reporting.cells import readable
from svcmstats.reporting.curve_plot import Look, Panel
from svcmstats.reporting.sensitivity import criterion_profile, neighbours
from svcmstats.tidy.measures import Measures

# Past this many rows a scatter shows an even sample, and the most extreme rows.
MOST_POINTS, EXTREMES = 3000, 50
_RESIDUAL = "Standardised residual"


def plot_diagnostics(state: Fitted, look: Look) -> Figure:
    """Draw the standardised residuals against whatever might explain them."""
    fit, errors, measures = state.fit, state.sandwich.errors, Measures(state)
    has_lags = errors.maxlags is not None
    variances = fit.scale * (1 - fit.leverage).clip(1e-8)
    residuals = fit.residuals / np.sqrt(variances.clip(1e-24))
    if state.family is not None:
        residuals = measures.resid_pearson.to_numpy()[fit.rows.order]
        residuals = residuals / np.sqrt(measures.scale * (1 - fit.leverage).clip(1e-8))
    if (quantile := state.quantile) is not None:
        residuals = (quantile - (residuals < 0)) / np.sqrt(quantile * (1 - quantile))
    has_sizes, is_normal = quantile is None, state.problem.outcome.is_linear
    fitted = measures.fittedvalues.to_numpy()[fit.rows.order]
    shown = _sample(np.abs(residuals), fit.leverage)
    thinned = measures.nobs > MOST_POINTS
    axes = [look.axis(state, i) for i in range(len(state.design.indices))]
    regressors = _varying_regressors(state)
    page = look.page(2 + has_sizes + is_normal + len(axes) + len(regressors) + has_lags)
    panels, means_in_bins = iter(page.axes), partial(_binned_means, errors)

    def scatter(x: Floats, y: Floats, xlabel: str, ylabel: str = _RESIDUAL) -> Axes:
        panel = next(panels)
        grey = canvas.tint(panel, canvas.ink(), 0.45)
        size = 3.0 if len(x) < 1000 else 1.8
        even = slice(MOST_POINTS)
        style = {"ms": size, "mew": 0, "color": grey, "rasterized": len(x) > 1000}
        dots = panel.plot(x[even], y[even], "o", **style)
        sampled = f"{MOST_POINTS:,} of {measures.nobs:,} rows"
        page.note(sampled if thinned else "Rows", dots[0])
        if thinned:  # Marked apart, or they would pass for a cluster in the sample.
            rest = slice(MOST_POINTS, None)
            marks = panel.plot(x[rest], y[rest], "x", ms=3, mew=0.6, color=canvas.ink())
            page.note("Most extreme of all rows", marks[0])
        panel.set(xlabel=canvas.text(xlabel), ylabel=ylabel)
        if ylabel == _RESIDUAL:
            panel.axhline(0, color=canvas.ink(), linewidth=0.6)
        return panel

    name = f"Fitted {readable(state.design.response, look.labels)}"
    panel = scatter(fitted[shown], residuals[shown], name)
    _draw_means(page, panel, *means_in_bins(fitted, residuals))
    for axis, u in zip(axes, fit.rows.u, strict=False):
        panel = scatter(axis.place_unit(u[shown]), residuals[shown], "")
        middles, *means = means_in_bins(u, residuals)
        _draw_means(page, panel, axis.place_unit(middles), *means)
        axis.decorate(panel, axis.place_unit(axis.spread.bulk))
    for regressor, column in regressors.items():
        x = column[fit.rows.order]
        panel = scatter(x[shown], residuals[shown], readable(regressor, look.labels))
        _draw_means(page, panel, *means_in_bins(x, residuals))
    if has_sizes:
        sizes = np.abs(residuals)
        panel = scatter(fitted[shown], sizes[shown], name, "Size of residual")
        _draw_means(page, panel, *means_in_bins(fitted, sizes))
    if is_normal:
        ordered = np.sort(residuals)
        ranks = _sample(ordered, -ordered)
        normal = special.ndtri((ranks + 0.5) / measures.nobs)
        panel = scatter(normal, ordered[ranks], "Normal quantile")
        panel.axline((0, 0), slope=1, color=canvas.ink(), linestyle="--", linewidth=1)
    scatter(fit.leverage[shown], residuals[shown], "Leverage")
    if has_lags:
        _draw_autocorrelation(next(panels), errors.groups[0], residuals, errors.maxlags)
    return page.finish(look.legend)


def plot_smoothing(state: Fitted, look: Look, terms: Terms = None) -> Figure:
    """Draw the criterion, and the curves at half and twice the smoothing."""
    chosen = curve_plot.choose_curves(state.design, terms)
    look = look._replace(distribution=False)
    panels = [Panel(state, label, look) for label in chosen]
    profile, fits = criterion_profile(state), {"As fitted": state} | neighbours(state)
    page = look.page(1 + len(chosen))

    first, *axes = page.axes
    first.plot(profile.at, profile.scores, color=canvas.ink(), linewidth=1.2)
    first.plot(*profile.used, "o", color=canvas.colour())
    first.set(xscale="log", xlabel=profile.xlabel, ylabel=canvas.text(profile.name))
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

    for ax, panel in zip(axes, panels, strict=True):
        own, points, estimates = panel.table(), panel.axis.discrete, []
        for style, (label, fit) in enumerate(fits.items()):
            if fit is None:
                page.note(f"{label}: cannot be fitted", ax.plot([], [], " ")[0])
                continue
            table = own if fit is state else Panel(fit, panel.asked.label, look).table()
            page.note(label, curve_plot.draw_line(ax, table, style, points))
            estimates.append(table.estimate)
        limits = own[["lower", "upper"]].to_numpy().T
        heights = canvas.view(np.concatenate(estimates), *limits)
        page.note("95% pointwise", curve_plot.draw_band(ax, own, heights, points))
        panel.finish(page, ax, own.x, heights, panel.title())
    return page.finish(look.legend)


def _varying_regressors(state: Fitted) -> dict[str, Floats]:
    """Return the regressors with curves, but for intercepts and a factor's dummies."""
    design, encoder = state.design, state.problem.source.encoder
    indices = [index.name for index in design.indices]
    return {
        curve.regressor: x
        for curve, x in zip(design.curves, design.x, strict=True)
        if np.ptp(x)
        and curve.regressor not in indices
        and (len(encoder.regressors[curve.term]) == 1 or not np.isin(x, (0, 1)).all())
    }


def _sample(*sizes: Floats) -> Ints:
    """Return evenly spaced positions, then those at which any of `sizes` is largest."""
    count = len(sizes[0])
    if count <= MOST_POINTS:
        return np.arange(count)
    even = np.linspace(0, count - 1, MOST_POINTS).astype(int)
    extreme = (np.argpartition(each, -EXTREMES)[-EXTREMES:] for each in sizes)
    return np.concatenate([even, *extreme])


def _binned_means(
    errors: ErrorModel, x: Floats, y: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return, in bins of about equal counts, the median x and y's mean and error.

    The error is the largest of those for independent rows and for each clustering.
    """
    bins = int(np.clip(np.sqrt(len(x)) / 2, 3, 20))
    ordered = np.sort(x)
    cuts = np.unique(ordered[np.arange(bins) * len(x) // bins])
    codes = np.searchsorted(cuts, x, side="right") - 1
    counts = np.bincount(codes)
    means = np.bincount(codes, y) / counts
    left = y - means[codes]
    squares = np.bincount(codes, left**2)
    for groups in errors.groups:
        blocks = groups.codes.astype(np.int64) // (2 * (errors.maxlags or 0) + 1)
        cells, cell_of = np.unique(blocks * len(cuts) + codes, return_inverse=True)
        totals = np.bincount(cell_of, left)
        squares = np.maximum(squares, np.bincount(cells % len(cuts), totals**2))
    variances = squares / (counts - 1).clip(1)
    medians = ordered[counts.cumsum() - (counts + 1) // 2]
    return medians, means, np.sqrt(variances / counts)


def _draw_means(page: Canvas, ax: Axes, x: Floats, means: Floats, se: Floats) -> None:
    bars = ax.errorbar(
        x, means, 2 * se, fmt="s-", ms=3, color=canvas.colour(), lw=1.2, zorder=3
    )
    page.note("Mean in a bin \N{PLUS-MINUS SIGN} 2 s.e.", bars)


def _draw_autocorrelation(
    ax: Axes, time: Groups, residuals: Floats, maxlags: int | None
) -> None:
    """Draw the correlations of each period's mean residual with earlier ones."""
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
