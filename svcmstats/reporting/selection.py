"""The summary and the plot of a selection."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from svcmstats.fitting.options import check_count
from svcmstats.reporting import cells
from svcmstats.reporting.cells import number
from svcmstats.reporting.tables import Facts, Grid
from svcmstats.selection.choice import Choice
from svcmstats.selection.diagnostics import formula_with, lost_controls

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from svcmstats.reporting.document import Summary

# Each criterion's name, and what its score is.
NAMES = {
    "robust": ("Robust Bayes factors", "the log of the posterior odds against a model"),
    "bic": ("BIC", "Noh and Van Keilegom's (2012) criterion (2.4)"),
    "bic_star": ("BIC*", "Noh and Van Keilegom's (2012) criterion (3.2)"),
    "simplified_cv": (
        "Simplified CV",
        "the log of the leave-one-out error, after Xia, Zhang and Tong (2004)",
    ),
    "modified_cv": (
        "Modified CV",
        "the log of the leave-one-out error plus log(n)/n for each curve, after Xia, "
        "Zhang and Tong (2004)",
    ),
    "shrinkage": (
        "Shrinkage",
        "BIC* of the penalised local constant fit, after Hu and Xia (2012)",
    ),
}


def summary(choice: Choice, terms: DataFrame, models: int) -> Summary:
    """Gather the verdicts, and so many leading models."""
    from svcmstats.reporting.document import Summary

    ranking, count = choice.ranking, check_count("models", models, 1)
    spec = ".4f" if choice.evidence is None else ".1f"
    rows = [
        [", ".join(choice.candidates.named(model)) or "(none)", number(score, spec)]
        for model, score in zip(ranking.models[:count], ranking.scores, strict=False)
    ]
    leading = Grid(["varying terms", "score"], rows, "Leading models")
    blocks = _facts(choice), _terms_table(choice, terms), leading
    return Summary([*blocks], _notes(choice))


def _facts(choice: Choice) -> Facts:
    design, width = choice.problem.design, choice.ranking.width
    indices = ", ".join(index.name for index in design.indices)
    left = [
        ("Dep. Variable", design.response),
        ("Criterion", NAMES[choice.criterion][0]),
        ("Index" if len(design.indices) == 1 else "Indices", indices),
        ("Covariance Type", choice.problem.errors.kind),
    ]
    if not np.isnan(width):
        left.append(("Bandwidth", design.indices[0].format_width(width)))
    left.append(("Search", choice.ranking.search))
    right = [
        ("No. Observations", number(design.nobs, "d")),
        ("Rows Dropped", number(design.n_dropped, "d")),
        ("Varying Terms", number(len(choice.varying), "d")),
        ("Constant Terms", number(len(choice.constant), "d")),
    ]
    if formula := formula_with(choice.problem, choice.varying):
        left.append(("Chosen Model", formula))
    return Facts(left, right, "Selection of Varying Coefficients")


def _terms_table(choice: Choice, terms: DataFrame) -> Grid:
    header, align = ["", "margin"], "lrrl"
    rows = [[name, number(x, ".4f")] for name, x in terms["margin"].items()]
    if choice.evidence is not None:
        header, align = ["", "log BF", "evidence", "design effect"], "lrlrrl"
        shown = terms[["evidence", "strength", "design_effect"]]
        rows = [
            [name, number(evidence, ".1f"), words, number(effect, ".2f")]
            for name, evidence, words, effect in shown.itertuples()
        ]
    for row, each in zip(rows, terms.itertuples(), strict=True):
        row += [number(each.max_departure), "varies" if each.varies else "constant"]
    header += ["max departure", "verdict"]
    return Grid(header, rows, "Does each coefficient vary?", align)


def _notes(choice: Choice) -> list[str]:
    problem = choice.problem
    score = f"The score is {NAMES[choice.criterion][1]}; lower is better."
    if choice.evidence is not None:
        notes = [
            "A term varies if its log Bayes factor (log BF), given the verdicts on the "
            f"others, exceeds {choice.evidence.threshold:.1f}. A verdict of constant "
            "can also mean that the data say too little.",
            f"Errors are {problem.series.sandwich.errors.describe()}. The design "
            "effect is a curve's variance under them, over the working model's.",
            *choice.evidence.notes(choice.candidates),
            score,
        ]
    else:
        notes = [
            f"{score} A term's margin is what the best model that lets it vary gains "
            "on the best that does not.",
            *choice.ranking.notes,
        ]
        if problem.errors.groups:
            notes.append(
                "This criterion assumes independent errors: the covariance type "
                "governs only its bandwidth. Prefer criterion='robust'."
            )
    lost = lost_controls(problem, choice.candidates, choice.ranking.models[0])
    notes[:0] = [each.replace("That model", "The chosen model") for each in lost]
    notes.append(
        "The max departure is the variation that the data cannot rule out: with 95% "
        "confidence, a coefficient is nowhere further than that from its average."
    )
    if choice.held:
        notes.append(
            f"Held constant: {', '.join(choice.held)}. The data could not tell "
            "such a curve from the other terms."
        )
    return notes


def plot(choice: Choice, ax: Any, figsize: tuple[float, float] | None) -> Figure:
    """Draw the evidence for each term."""
    from svcmstats.reporting import canvas

    terms, robust = choice.verdicts(), choice.evidence is not None
    values = terms["evidence" if robust else "margin"].to_numpy()
    labels = [canvas.text(cells.readable(name), 28) for name in terms.index]
    if ax is None and figsize is None:
        lines = 1 + max(label.count("\n") for label in labels)
        figsize = 5.8, 1.4 + len(labels) * (0.12 + 0.16 * lines)
    sheet = canvas.Canvas(1, ax, None, figsize)
    panel, line = sheet.axes[0], choice.evidence.threshold if choice.evidence else 0.0
    grey = canvas.tint(panel, canvas.ink(), 0.55)
    for varies, label in ((True, "Varies"), (False, "Constant")):
        places = np.flatnonzero(terms["varies"] == varies)
        if len(places):
            shade = canvas.colour() if varies else grey
            face = shade if varies else canvas.tint(panel, shade, 0)
            panel.hlines(places, line, values[places], color=shade)
            dots = panel.plot(values[places], places, "o", color=shade, mfc=face)
            sheet.note(label, dots[0])
    rule = panel.axvline(line, color=canvas.ink(), linestyle="--", linewidth=0.8)
    sheet.note(f"Threshold, {line:.1f}" if robust else "Tie", rule)

    title = f"What varying takes off the score ({NAMES[choice.criterion][0]})"
    title = "Log Bayes factor for varying" if robust else title
    # One overwhelming term must not squeeze the close calls against the line.
    near = 10.0 if robust else 10 ** np.ceil(np.log10(np.abs(values).min() + 1e-6))
    if np.abs(values).max() > 4 * near:
        panel.set_xscale("symlog", linthresh=near)
        minus = "\N{MINUS SIGN}"
        panel.xaxis.set_major_formatter(lambda x, _: f"{x:g}".replace("-", minus))
        panel.autoscale(axis="x")
        title += f", log scale beyond {near:g}"
    panel.set_xlabel(canvas.text(title, 60))
    panel.set_yticks(range(len(labels)), labels)
    panel.set_ylim(len(labels) - 0.5, -0.5)
    return sheet.finish()
