"""The estimated fixed effects."""

import pandas as pd

from svcmstats.exceptions import OptionError, check_choice
from svcmstats.fitting.state import Fitted


def fixed_effects(state: Fitted, factor: str | None = None) -> pd.Series:
    """Label the effects of one absorbed factor by level."""
    names = tuple(each.name for each in state.design.absorbed)
    if not names:
        raise OptionError("The model has no fixed effects. Build it with absorb=.")
    name = names[0] if factor is None else check_choice("factor", factor, names)
    position = names.index(name)
    labels = state.problem.source.absorbed[position].labels
    return pd.Series(state.effects[position], labels, name="effect", copy=True)
