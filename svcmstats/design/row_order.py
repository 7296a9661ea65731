"""Refuse shifts and their kin where the order of the rows is not that of time."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from svcmstats.design.design import Design, Factor
from svcmstats.design.expression import Part
from svcmstats.exceptions import FormulaError

_FIX = (
    "Use lag(x), lead(x) or diff(x), and pass unit= and time=, or for a single series "
    "time= alone. Compute anything else within units, as in x.groupby(firm).cumsum()."
)


def check_within_units(parts: Iterable[Part], groups: Iterable[Factor]) -> None:
    """Refuse a part that would run from the last row of one group into the next."""
    names = [each.name for each in groups if each.n_levels > 1]
    for part in parts:
        if names and not part.is_grouped:
            raise FormulaError(
                f"{part.name} follows the order of the rows, and so crosses from one "
                f"{names[0]} into the next. {_FIX}"
            )


def check_in_time_order(parts: Iterable[Part], design: Design, time: Factor) -> None:
    """Refuse a part if the rows do not run forwards, or backwards, in time."""
    for part in parts:
        if part.is_grouped and design.unit is None:
            continue  # its groups are not known here
        units = np.zeros(design.nobs) if design.unit is None else design.unit.codes
        steps = pd.Series(time.codes).groupby(units).diff().dropna()
        # A date index may be coarser than the rows, as quarters are than months.
        ties = design.time is not None and (steps == 0).any()
        if ties or ((steps < 0).any() and (steps > 0).any()):
            raise FormulaError(
                f"{part.name} follows the order of the rows, which is not the order "
                f"of one series in {time.name}. {_FIX}"
            )
