"""The strength of the instruments, by term and range."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from svcmstats.exceptions import (
    OptionError,
)
from svcmstats.fitting.state import Fitted
from svcmstats.fitting.strength import measure_strengths


def first_stage(state: Fitted, cuts: Any = None) -> pd.DataFrame:
    """Tabulate the first-stage F statistics."""
    design = state.design
    if not design.endogenous:
        raise OptionError(
            "The model has no first stage. Build it with endogenous= and instruments=."
        )
    rows = []
    found = state.strengths if cuts is None else measure_strengths(state.problem, cuts)
    for column, strengths in found.items():
        for each in strengths:
            ends: Any = [np.nan, np.nan]
            if column < len(design.curves):
                index = design.indices[design.curves[column].index]
                ends = index.from_unit([each.low, each.high])
            counts = each.nobs, each.statistic, each.df, each.is_weak
            rows.append([design.labels[column], *ends, *counts])
    names = ["term", "lower", "upper", "nobs", "F", "df", "weak"]
    return pd.DataFrame(rows, columns=names)
