"""A fit as one self-contained HTML page."""

from __future__ import annotations

import io
from base64 import b64encode
from collections.abc import Callable, Mapping
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.progress import working
from svcmstats.exceptions import OptionError
from svcmstats.fitting.options import check_alpha
from svcmstats.reporting import summary
from svcmstats.reporting.cells import number, printable
from svcmstats.reporting.tables import Facts, Table, html_text

if TYPE_CHECKING:
    from svcmstats.results.results import SVCMResults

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
    self: SVCMResults,
    path: str | PathLike[str],
    *,
    title: str = "Semivarying coefficient model",
    alpha: float = 0.05,
    original_scale: bool | Callable[[Floats], Floats] = False,
    labels: Mapping[str, str] | None = None,
) -> Path:
    """Write the model, estimates, curves, evidence and diagnostics as one HTML file.

    The page holds its own figures, runs no script and needs no network.

    Parameters
    ----------
    path : str or path-like
    title : str
    alpha : float
        One less the confidence level of the estimates and the curves.
    original_scale, labels
        For the figures, as in `plot`.

    Returns
    -------
    pathlib.Path

    Examples
    --------
    >>> import tempfile
    >>> import svcmstats as svcm
    >>> boston = svcm.datasets.boston.load()
    >>> res = svcm.from_formula("MEDV ~ vc(1 + RM, LSTAT)", boston).fit()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     res.report(f"{folder}/fit.html").name
    'fit.html'
    """
    check_alpha(alpha)
    path, look = (
        Path(path).expanduser(),
        {"original_scale": original_scale, "labels": labels},
    )
    facts = Facts(summary.model_facts(self), summary.fit_facts(self))
    sections = {"Model": [_table(facts), _notes(summary.fit_notes(self))]}
    if self._design.constants:
        sections["Constants"] = [_table(summary.constants_table(self, alpha))]
    if self._design.endogenous:
        sections["Instruments"] = [_table(summary.first_stage_table(self))]
    if self._design.curves:
        caption = (
            f"Each coefficient along its index. The inner {100 * (1 - alpha):g}% band "
            "holds at each point, and the outer one for the whole curve at once."
        )
        sections["Curves"] = [
            _figure(self.plot, caption, alpha=alpha, **look),
            _table(summary.curves_table(self)),
            _table(_averages(self, alpha)),
        ]
        if self.family and any(np.ptp(x) for x in (*self._design.x, *self._design.z)):
            caption = (
                "Effects on the mean response, averaged over the rows at each point."
            )
            draw = self.plot_marginal_effects
            sections["Curves"].append(_figure(draw, caption, alpha=alpha, **look))
        evidence, reading = summary.evidence_table(self)
        sections["Selection"] = [_table(evidence), _notes(reading), *_partitions(self)]
        caption = (
            "The criterion, with a dot at the smoothing in use, and the curves with "
            "less and more. Trust the features that all three share."
        )
        sections["Smoothing"] = [_figure(self.plot_smoothing, caption, **look)]
    caption = (
        "Residual checks. Means that stray from zero point to a missing term, and a "
        "trend in their size to unequal variances."
    )
    sections["Diagnostics"] = [_figure(self.plot_diagnostics, caption, **look)]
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


def _averages(results: SVCMResults, alpha: float) -> Table:
    found = results.average_effects(alpha=alpha)
    specs = None, None, ".3f", None, None
    rows = [[label, *map(number, row, specs)] for label, *row in found.itertuples()]
    header = ["", "average", "std err", "P>|t|", *summary.limit_headings(alpha)]
    return Table(header, rows, "Average effects")


def _partitions(results: SVCMResults) -> list[str]:
    try:
        found = results.bic_table().head(LEADERS)
    except OptionError:  # The notes have said why this model has no BIC.
        return []
    rows = [
        [each.varying, each.constant, number(each.criterion), number(each.difference)]
        for each in found.itertuples()
    ]
    header = ["varying", "constant", "BIC", "difference"]
    return [_table(Table(header, rows, "Leading partitions by the BIC", "llr"))]


def _table(block: Table | Facts) -> str:
    return f'<div class="table">\n{block.as_html()}\n</div>'


def _notes(notes: list[str]) -> str:
    return "<ul>\n" + "".join(f"<li>{html_text(x)}</li>\n" for x in notes) + "</ul>"


def _figure(draw: Callable[..., Any], caption: str, **options: Any) -> str:
    import matplotlib as mpl

    from svcmstats.reporting.canvas import sheet

    image = io.BytesIO()
    # With no date and a fixed salt, the same fit gives the same file.
    with mpl.rc_context({"svg.hashsalt": "svcmstats"}):
        figure = draw(ax=sheet(), **options)
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + b64encode(image.getvalue()).decode()
    return (
        f'<figure>\n<img alt="{caption.partition(".")[0]}" src="{source}">\n'
        f"<figcaption>{caption}</figcaption>\n</figure>"
    )
