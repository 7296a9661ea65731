"""Code the clusters or the times of the rows."""

import re
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Ints
from svcmstats.design.calendar import find_positions
from svcmstats.design.columns import Column, as_column, factorise, kind_of, normalise
from svcmstats.design.design import Factor
from svcmstats.design.labels import check_levels
from svcmstats.exceptions import DataError

# Such as 2020Q1, 2020m3 or 2020-W07.
_YEAR_AND_PART = re.compile(r"(\d{4})[-: ]?([QMWH])(\d{1,2})", re.IGNORECASE)
_PARTS = {"H": 2, "Q": 4, "M": 12}


def code_factor(name: str, values: Column, time: bool) -> Factor:
    """Code a column by its sorted values; with `time`, also place it on a calendar."""
    if time:
        codes, times = code_times(name, values)
        return Factor(name, codes, len(times), find_positions(times))
    codes, levels = factorise(name, _plain(values))
    check_levels(name, levels)
    return Factor(name, codes, len(levels))


def code_times(name: str, values: Column) -> tuple[Ints, Column]:
    """Return each row's rank in time, and the distinct times as numbers or dates."""
    values = _plain(values)
    if kind_of(values) == "categorical":
        known = kind_of(normalise(as_column(values.categories))) != "text"
        values = normalise(np.asarray(values)) if known else values.codes
    if kind_of(values) == "text":
        codes, labels = factorise(name, values)
        values = _read_times(name, labels)[codes]
    return pd.factorize(values, sort=True)


def date_level(labels: pd.Index) -> int | None:
    """Return the first level of the row labels that holds dates or periods."""
    levels = labels.levels if isinstance(labels, pd.MultiIndex) else [labels]
    dated = (isinstance(each, pd.DatetimeIndex | pd.PeriodIndex) for each in levels)
    return next((level for level, found in enumerate(dated) if found), None)


def _plain(values: Column) -> Column:
    """Forget the categories of a column, unless they have an order."""
    values = normalise(values)
    if kind_of(values) == "categorical" and not values.ordered:
        return normalise(np.asarray(values))
    return values


def _read_times(name: str, labels: list[Any]) -> Column:
    """Read labels as times, if their order does not depend on a guess."""
    text = [str(label).strip() for label in labels]
    parts = [match for match in map(_YEAR_AND_PART.fullmatch, text) if match]
    if len(parts) == len(text) and len({part[2].upper() for part in parts}) == 1:
        return np.array([_count_parts(*part.groups()) for part in parts])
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


def _count_parts(year: str, letter: str, part: str) -> int:
    if letter.upper() == "W":  # the first ISO week holds the 4th of January
        return (date(int(year), 1, 4).toordinal() - 1) // 7 + int(part)
    return int(year) * _PARTS[letter.upper()] + int(part)
