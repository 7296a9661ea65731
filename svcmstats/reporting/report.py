"""A fit as one self-contained HTML page."""

import io
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib as mpl

from svcmstats.core.progress import working
from svcmstats.exceptions import DataError, OptionError
from svcmstats.fitting.options import check_alpha
from svcmstats.fitting.state import Fitted
from svcmstats.reporting import summary
from svcmstats.reporting.canvas import sheet
from svcmstats.reporting.cells import number, printable
from svcmstats.reporting.curve_plot import Look, plot
from svcmstats.reporting.diagnostic_plots import plot_diagnostics, plot_smoothing
from svcmstats.reporting.jumps import jump_tables
from svcmstats.reporting.response_plot import plot_marginal_effects
from svcmstats.reporting.tables import Facts, Grid, html_text
from svcmstats.selection.diagnostics import bic_table
from svcmstats.tidy.curves import average_effects
from svcmstats.tidy.moderation import check_moderation

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
  max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.7rem; margin-bottom: .3rem }
h2 { font-size: 1.25rem; margin-top: 2.5rem; break-after: avoid }
nav a { color: #1f5f99; margin-right: 1rem; display: inline-block }
.table { overflow-x: auto; margin: 1.2rem 0; break-inside: avoid }
table { border-collapse: collapse; width: 100%; font-size: .92rem;
  font-variant-numeric: tabular-nums; border-block: 2px solid }
caption { text-align: left; font-weight: 600; padding-bottom: .3rem }
th, td { padding: .2rem .7rem; vertical-align: top }
thead { border-bottom: 1px solid }
tbody th { font-weight: 400 }
tbody tr:nth-child(even) { background: #f4f6f9 }
figure { margin: 1.2rem 0; break-inside: avoid }
img { display: block; max-width: 100%; margin: auto }
figcaption, ul { font-size: .9rem; color: #46505e }
"""
# The number of partitions listed by their BIC.
LEADERS = 5


@working("Reporting")
def report(
    state: Fitted, path: str | PathLike[str], title: str, alpha: float, look: Look
) -> Path:
    """Write the page."""
    check_alpha(alpha)
    path = Path(path).expanduser()
    figure = partial(_figure, state, look)
    facts = Facts(summary.model_facts(state), summary.fit_facts(state))
    sections = {"Model": [_table(facts), _notes(summary.fit_notes(state))]}
    if state.design.constants:
        sections["Constants"] = [_table(summary.constants_table(state, alpha))]
    if state.design.endogenous:
        sections["Instruments"] = [_table(summary.first_stage_table(state))]
    if state.candidates.design.curves:
        caption = (
            f"Each coefficient along its index. The inner {100 * (1 - alpha):g}% band "
            "holds at each point, and the outer one for the whole curve at once."
        )
        sections["Curves"] = [figure(plot, caption, alpha=alpha)]
    if state.design.curves:
        sections["Curves"] += [
            _table(summary.curves_table(state)),
            *map(_table, jump_tables(state, alpha, summary.limit_headings(alpha))),
            _table(_averages(state, alpha)),
        ]
        if state.family:
            text = "Effects on the mean response, averaged over the rows at each point."
            with suppress(OptionError, DataError):  # no regressor may have a slope
                effects = figure(plot_marginal_effects, text, alpha=alpha)
                sections["Curves"].append(effects)
        evidence, reading = summary.evidence_table(state)
        sections["Selection"] = [_table(evidence), _notes(reading), *_partitions(state)]
        sections["Moderation"] = _moderation(state)
        caption = (
            "The criterion, with a dot at the smoothing in use, and the curves with "
            "less and more. Trust the features that all three share."
        )
        sections["Smoothing"] = [figure(plot_smoothing, caption)]
    caption = (
        "Residual checks. Means that stray from zero point to a missing term, and a "
        "trend in their size to unequal variances."
    )
    sections["Diagnostics"] = [figure(plot_diagnostics, caption)]
    links = " ".join(f'<a href="#{name.lower()}">{name}</a>' for name in sections)
    lines = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(printable(title))}</title>\n<style>{_STYLE}</style>",
        f"</head>\n<body>\n<h1>{html_text(title)}</h1>\n<nav>{links}</nav>",
    ]
    for name, parts in sections.items():
        lines += [f'<h2 id="{name.lower()}">{name}</h2>', *parts]
    path.write_text("\n".join([*lines, "</body>\n</html>\n"]), encoding="utf-8")
    return path


def _averages(state: Fitted, alpha: float) -> Grid:
    found = average_effects(state, alpha=alpha)
    specs = None, None, ".3f", None, None
    rows = [[label, *map(number, row, specs)] for label, *row in found.itertuples()]
    header = ["", "average", "std err", "P>|t|", *summary.limit_headings(alpha)]
    return Grid(header, rows, "Average effects")


def _moderation(state: Fitted) -> list[str]:
    found = check_moderation(state)
    rows = [
        [label, *(number(p, ".3f") for p in row)] for label, *row in found.itertuples()
    ]
    header = ["", "as fitted", "with curvature", "with varying controls", "with both"]
    notes = [
        "Each figure is the p-value of the test that a curve is constant. One that is "
        "small only as fitted points to a regressor that acts nonlinearly, or to "
        "another term that varies, and not to moderation."
    ]
    if formula := found.attrs["formula"]:
        notes.append(f"The model with both: {formula}")
    if held := found.attrs["held"]:
        notes.append(f"Left as they were: {', '.join(held)}.")
    return [_table(Grid(header, rows, "Does the variation survive?")), _notes(notes)]


def _partitions(state: Fitted) -> list[str]:
    try:
        found = bic_table(state).head(LEADERS)
    except OptionError:  # The notes have said why this model has no BIC.
        return []
    rows = [
        [each.varying, each.constant, number(each.criterion), number(each.difference)]
        for each in found.itertuples()
    ]
    header = ["varying", "constant", "BIC", "difference"]
    return [_table(Grid(header, rows, "Leading partitions by the BIC", "llr"))]


def _table(block: Grid | Facts) -> str:
    return f'<div class="table">\n{block.as_html()}\n</div>'


def _notes(notes: list[str]) -> str:
    return "<ul>\n" + "".join(f"<li>{html_text(x)}</li>\n" for x in notes) + "</ul>"


def _figure(
    state: Fitted, look: Look, draw: Callable[..., Any], caption: str, **options: Any
) -> str:
    image = io.BytesIO()
    # With no date and a fixed salt, the same fit gives the same file.
    with mpl.rc_context({"svg.hashsalt": "svcmstats"}):
        figure = draw(state, look._replace(ax=sheet()), **options)
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + b64encode(image.getvalue()).decode()
    return (
        f'<figure>\n<img alt="{caption.partition(".")[0]}" src="{source}">\n'
        f"<figcaption>{caption}</figcaption>\n</figure>"
    )
