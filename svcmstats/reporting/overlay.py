"""The curves of several fits in the same panels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from svcmstats._types import Terms
from svcmstats.exceptions import OptionError
from svcmstats.fitting.state import Fitted
from svcmstats.reporting import curve_plot
from svcmstats.reporting.curve_plot import Look, Panel


def overlay(
    results: Mapping[str, Any],
    estimates: pd.DataFrame,
    terms: Terms,
    band: str | None,
    alpha: float,
    look: Look,
) -> Figure:
    """Draw a panel for each curve that any fit has; see `Comparison.plot`."""
    kinds = curve_plot.read_band(band, alpha)
    if len(kinds) > 1:
        raise OptionError("An overlay takes band='pointwise', 'simultaneous' or None.")
    options = {"alpha": alpha, "band": kinds[0] if kinds else "pointwise"}
    panels = []
    for owners in _curves(results, set(estimates.term), terms):
        each = {name: Panel(results[name], own, look) for name, own in owners.items()}
        tables = {name: panel.table(**options) for name, panel in each.items()}
        panels.append((next(iter(each.values())), tables))

    page, constants = look.page(len(panels)), estimates[estimates["index"] == ""]
    page.entries = dict.fromkeys(results)  # the legend keeps the table's order
    for ax, (panel, tables) in zip(page.axes, panels, strict=True):
        curve, axis = panel.curve, panel.axis
        views: list[float] = []
        shown = np.concatenate([table.x for table in tables.values()])
        span = [shown.min(), shown.max()]
        level = constants[(constants.term == curve.regressor) & (not curve.centred)]
        levels = dict(zip(level.model, level.estimate, strict=True))
        # Fits with curves take the first styles, so that a solid line is a curve.
        styles = sorted(results, key=lambda n: not any(n in p[1] for p in panels))
        for style, name in enumerate(styles):
            if name in tables:
                table = tables[name]
                if axis.discrete:  # side by side, not on top of each other
                    place = list(tables).index(name) - (len(tables) - 1) / 2
                    table = table.assign(x=table.x + 0.025 * place * np.ptp(shown))
                handle = curve_plot.draw_line(ax, table, style, axis.discrete)
                if kinds:
                    curve_plot.draw_band(ax, table, axis.discrete, style=style)
                views += curve_plot.view(table, bool(kinds))
            elif name in levels:
                ends = pd.DataFrame({"x": span, "estimate": levels[name]})
                handle = curve_plot.draw_line(ax, ends, style, False)
                views.append(levels[name])
            else:
                continue
            page.entries[name] = page.entries[name] or handle
        panel.finish(page, ax, shown, views, panel.title())
    page.entries = {name: each for name, each in page.entries.items() if each}
    return page.finish(look.legend)


def _curves(
    results: Mapping[str, Any], listed: set[str], terms: Terms
) -> list[dict[str, int]]:
    """Return, for each curve to draw, its position in each fit that has it."""
    owners: dict[str, dict[str, int]] = {}
    aliases: dict[str, set[str]] = {}
    for name, fit in results.items():
        curves = fit.design.curves if isinstance(fit, Fitted) else ()
        for position, curve in enumerate(curves):
            if {curve.regressor, curve.label} & listed:
                owners.setdefault(curve.label, {})[name] = position
                aliases[curve.label] = {curve.label, curve.regressor, curve.term}
    chosen = list(owners) if terms is None else []
    for term in [terms] if isinstance(terms, str) else terms or []:
        if not (found := [label for label in owners if term in aliases[label]]):
            raise OptionError(f"{term!r} is not a curve. Choose from {list(owners)}.")
        chosen += found
    if not chosen:
        raise OptionError(
            "There is no curve to plot: none of these coefficients varies."
        )
    return [owners[label] for label in dict.fromkeys(chosen)]
