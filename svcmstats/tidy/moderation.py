"""The check of whether moderation survives its two standard rivals."""

from __future__ import annotations

import numpy as np
import pandas as pd

from svcmstats._types import Bools, Floats
from svcmstats.core.progress import working
from svcmstats.exceptions import OptionError
from svcmstats.fitting.problem import sparing_blas
from svcmstats.fitting.state import Fitted
from svcmstats.partitioned.passes import refuse
from svcmstats.selection.diagnostics import LEVEL
from svcmstats.selection.moderation import Moderation, exposed, survives_in_sample


@working("Checking moderation")
@sparing_blas
def check_moderation(state: Fitted) -> pd.DataFrame:
    """Tabulate each curve's p-value for constancy, in four models."""
    if not state.candidates.design.curves:
        raise OptionError(
            "The model has no vc term, so there is no moderation to check."
        )
    if not state.problem.rows.in_memory:
        refuse()
    models, labels = Moderation(state.candidates), state.labels()
    columns = {
        "pvalue_model": models.model,
        "pvalue_curvature": models.curvature,
        "pvalue_controls": models.controls,
        "pvalue": models.both,
    }
    table = pd.DataFrame(
        {k: each.pvalues(labels) for k, each in columns.items()}, labels
    )
    unbent = [curve.term in models.curvature.held for curve in state.design.curves]
    table.loc[unbent, "pvalue_curvature"] = np.nan
    table.attrs = {
        "formula": models.formula,
        "held": list(dict.fromkeys(models.both.held)),
    }
    return table


def doubts(state: Fitted, varies: Bools, pvalues: Floats) -> list[str]:
    """Say which of the curves that are judged to vary do not survive the check.

    `pvalues` are those of the curves' constancy in the model as it is.
    """
    problem = state.candidates
    if not (varies.any() and problem.rows.in_memory):
        return []
    at_risk = dict(zip(problem.design.labels, exposed(problem), strict=False))
    claims = zip(state.labels(), varies & (pvalues < LEVEL), strict=True)
    labels = [label for label, claimed in claims if claimed and at_risk[label]]
    if not labels or survives_in_sample(problem, labels):
        return []
    models = Moderation(problem)
    pairs = zip(labels, models.both.pvalues(labels), strict=True)
    if not (lost := [f"{label} (p = {p:.2f})" for label, p in pairs if p >= LEVEL]):
        return []
    note = (
        "The evidence for variation does not survive once regressors may act "
        f"nonlinearly and the other terms may vary too: {', '.join(lost)}. See "
        "check_moderation()"
    )
    return [note + (f", and fit {models.formula}" if models.formula else ".")]
