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
from svcmstats.reporting.interactions import Interaction
from svcmstats.tidy.quantities import find_quantities


def overlay(
    results: Mapping[str, Any],
    estimates: pd.DataFrame,
    interactions: Mapping[str, Mapping[str, Interaction]],
    terms: Terms,
    band: str | None,
    alpha: float,
    look: Look,
) -> Figure:
    """Draw a panel for each curve that any fit has; see `Comparison.plot`."""
    kinds = curve_plot.read_band(band, alpha, overlay=True)
    options = {"alpha": alpha, "band": kinds[0] if kinds else "pointwise"}
    panels = []
    for label, owners in _curves(results, set(estimates.term), terms).items():
        each = {name: Panel(results[name], label, look) for name in owners}
        tables = {name: panel.table(**options) for name, panel in each.items()}
        panels.append((next(iter(each.values())), tables))

    page, constants = look.page(len(panels)), estimates[estimates["index"] == ""]
    page.entries = dict.fromkeys(results)  # the legend keeps the table's order
    for ax, (panel, tables) in zip(page.axes, panels, strict=True):
        axis, shown = panel.axis, np.concatenate([table.x for table in tables.values()])
        lines = {
            name: _line(panel, constants[constants.model == name], interactions[name])
            for name in results
            if name not in tables
        }
        lines = {k: line for k, line in lines.items() if line.estimate.notna().any()}
        views = [h for t in tables.values() for h in curve_plot.view(t, bool(kinds))]
        views += [h for line in lines.values() for h in line.estimate.dropna()]
        # Fits with curves take the first styles, so that a solid line is a curve.
        styles = sorted(results, key=lambda n: not any(n in p[1] for p in panels))
        for style, name in enumerate(styles):
            if name in tables:
                table = tables[name]
                if axis.discrete:
                    place = list(tables).index(name)
                    table = curve_plot.side_by_side(table, place, len(tables), shown)
                handle = curve_plot.draw_line(ax, table, style, axis.discrete)
                if kinds:
                    curve_plot.draw_band(ax, table, views, axis.discrete, style=style)
            elif name in lines:
                handle = curve_plot.draw_line(ax, lines[name], style, False)
            else:
                continue
            page.entries[name] = page.entries[name] or handle
        panel.finish(page, ax, shown, views, panel.title())
    page.entries = {name: each for name, each in page.entries.items() if each}
    return page.finish(look.legend)


def _line(
    panel: Panel, constants: pd.DataFrame, interactions: Mapping[str, Interaction]
) -> pd.DataFrame:
    """Trace what stands for a panel's curve in a fit that has no such curve."""
    points = np.linspace(*panel.axis.spread.bulk, 101)
    values = dict(zip(constants.term, constants.estimate, strict=True))
    for regressor, each in interactions.items():
        if (index := each.design.indices[each.index]).name == panel.axis.index.name:
            values[regressor] = each.at(
                index.to_unit(panel.axis.index.from_unit(points))
            )
    return pd.DataFrame(
        {"x": panel.axis.place_unit(points), "estimate": panel.level(values)}
    )


def _curves(
    results: Mapping[str, Any], listed: set[str], terms: Terms
) -> dict[str, list[str]]:
    """Return, for the label of each curve to draw, the fits that have it."""
    fits = {name: fit for name, fit in results.items() if isinstance(fit, Fitted)}
    owners: dict[str, list[str]] = {}
    for name, fit in fits.items() if terms is None else ():
        for curve in fit.design.curves:
            if {curve.regressor, curve.label} & listed:
                owners.setdefault(curve.label, []).append(name)
    for term in [terms] if isinstance(terms, str) else terms or []:
        refusals = []
        for name, fit in fits.items():
            design = fit.candidates.design
            # Here a regressor's name stands for its curves on every index.
            own = [c.label for c in design.curves if term in (c.regressor, c.term)]
            try:
                for asked in find_quantities(design, own or term):
                    owners.setdefault(asked.label, []).append(name)
            except OptionError as error:
                refusals.append(error)
        if refusals and len(refusals) == len(fits):
            raise refusals[0]
    if not owners:
        raise OptionError(
            "There is no curve to plot: none of these coefficients varies."
        )
    return owners
