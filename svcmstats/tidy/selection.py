"""The verdicts of a selection."""

from __future__ import annotations

from typing import Any

import pandas as pd

from svcmstats.selection.choice import Choice
from svcmstats.selection.diagnostics import strength


def verdicts(choice: Choice) -> pd.DataFrame:
    """Tabulate whether each candidate varies, and on what evidence."""
    ranking, evidence = choice.ranking, choice.evidence
    columns: dict[str, Any] = {"varies": ranking.models[0]}
    columns["margin"] = ranking.margins
    if evidence is not None:
        columns["evidence"] = evidence.log_factors
        columns["strength"] = [strength(each) for each in evidence.log_factors]
        columns["design_effect"] = evidence.design_effects
    return pd.DataFrame(columns, pd.Index(choice.candidates.names, name="term"))
