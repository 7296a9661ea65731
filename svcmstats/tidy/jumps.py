"""How far curves jump at their breaks."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

from svcmstats._types import Floats, Terms
from svcmstats.core.fit import Fit
from svcmstats.design.segments import BREAK_SLACK
from svcmstats.exceptions import OptionError
from svcmstats.fitting.options import check_alpha
from svcmstats.fitting.problem import sparing_blas
from svcmstats.fitting.state import Fitted
from svcmstats.inference.combinations import Combination, weighted_sum
from svcmstats.tidy.curves import EFFECT_COLUMNS, effect_row, if_selected
from svcmstats.tidy.quantities import find_quantities

_CHANGE = np.array([-1.0, 1.0])


@sparing_blas
def jumps(state: Fitted, terms: Terms = None, alpha: float = 0.05) -> pd.DataFrame:
    """Tabulate each curve at each of its breaks, less its limit from the left."""
    check_alpha(alpha)
    wide, rows = state.unselected, []
    design = wide.design
    for asked in find_quantities(design, terms):
        index = design.indices[design.curves[asked.curves[0]].index]
        breaks = sorted({b for c in asked.curves for b in design.curves[c].breaks})
        if not breaks and terms is not None:
            raise OptionError(f"{asked.label} has no breaks. Give its vc() breaks=.")
        for edge in breaks:
            points = edge + BREAK_SLACK * np.array([[-1.0, 1.0]])
            row = np.full(len(EFFECT_COLUMNS), np.nan)
            if asked.known(wide.support, points).all():
                found = weighted_sum(wide.sandwich, asked, points, _CHANGE)
                own = if_selected(state, asked, partial(_size, points))
                row = effect_row(found, alpha, own)
            (at,) = index.from_unit(points[0, 1])
            if index.kind == "numeric":  # as it was written, without the rounding
                at = round(at, 12 - int(np.log10(index.span)))
            rows.append(
                [asked.label, at + 0.0 if index.kind == "numeric" else at, *row]
            )
    return pd.DataFrame(rows, columns=["term", "at", *EFFECT_COLUMNS])


def _size(points: Floats, fit: Fit, asked: Combination) -> float:
    return asked.values(fit, points) @ _CHANGE
