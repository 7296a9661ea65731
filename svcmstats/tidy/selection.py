"""The verdicts of a selection, with the variation that they leave open."""

import numpy as np
import pandas as pd

from svcmstats.core.progress import working
from svcmstats.fitting.options import FitOptions
from svcmstats.fitting.state import estimate
from svcmstats.inference.combinations import greatest_departure
from svcmstats.selection.choice import Choice
from svcmstats.tidy.quantities import find_quantities

DEPARTURE_ALPHA = 0.05


@working("Estimating bands")
def terms_table(choice: Choice) -> pd.DataFrame:
    """Add to each verdict the furthest that its term may lie from its average."""
    state = estimate(choice.problem, FitOptions())
    bounds = np.full(len(choice.candidates.names), np.nan)
    each = [
        greatest_departure(state.sandwich, state.support, asked, DEPARTURE_ALPHA)
        for asked in find_quantities(state.design, None)
    ]
    np.fmax.at(bounds, choice.candidates.term_of, each)
    return choice.verdicts().assign(max_departure=bounds)
