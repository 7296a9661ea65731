"""Code the clusters or the times of the rows."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from svcmstats.design.columns import Column, factorise, kind_of, normalise
from svcmstats.design.design import Factor
from svcmstats.exceptions import DataError

# Such as 2020Q1, 2020m3 or 2020-W07.
_YEAR_AND_PART = re.compile(r"(\d{4})[-: ]?[QMWH](\d{1,2})", re.IGNORECASE)


def code_factor(name: str, values: Column, time: bool) -> Factor:
    """Code a column by its sorted values; with `time`, text is read as dates."""
    values = normalise(values)
    if kind_of(values) == "categorical" and not values.ordered:
        values = normalise(np.asarray(values))
    codes, levels = factorise(name, values)
    if time and kind_of(values) == "text":
        order, levels = factorise(name, _read_times(name, levels))
        codes = order[codes]
    return Factor(name, codes, len(levels))


def _read_times(name: str, labels: list[Any]) -> Column:
    """Read labels as times, if their order does not depend on a guess."""
    text = [str(label).strip() for label in labels]
    parts = [match for match in map(_YEAR_AND_PART.fullmatch, text) if match]
    if len(parts) == len(text):
        return np.array([100 * int(part[1]) + int(part[2]) for part in parts])
    if all(label.isdecimal() for label in text) and max(map(len, text)) <= 4:
        return np.array([int(label) for label in text])
    with suppress(ValueError):
        dates = pd.to_datetime(text, format="ISO8601", utc=True)
        if not dates.hasnans:
            return dates.array
    raise DataError(
        f"{name} holds text, such as {labels[-1]!r}, whose order in time is not "
        "certain. Convert it with pd.to_datetime(..., format=...), or to numbers."
    )
