"""The regular grid that times lie on, for lags and for errors that follow time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats, Ints
from svcmstats.design.columns import Column, kind_of

# Any whole numbers lie on a grid of ones. It is theirs only if this share of the
# neighbours are one step apart.
LEAST_ADJACENT = 0.25
# How far from the grid a time may lie, in steps: 1957.08 is still February.
TOLERANCE = 0.1
# Numbers that spell a year and its part, such as 202003: the year's factor, and how
# many parts it has.
_SPELLED = {"yyyyq": (10, 4), "yyyymm": (100, 12)}


@dataclass(frozen=True)
class Calendar:
    """Times that are a whole number of steps from the first.

    Attributes
    ----------
    unit : str
        What is counted: ``number``, ``second``, ``day``, ``weekday`` or ``month``. For
        numbers that spell a date, ``yyyyq``, ``yyyymm`` or such as ``yyyymmdd day``.
    origin, step : float
        In that unit.
    """

    unit: str
    origin: float
    step: float

    @classmethod
    def find(cls, times: Column) -> Calendar | None:
        """Return the grid of increasing numbers or dates; None if they have none."""
        if len(times) < 2:
            return None
        unit = _choose_unit(times)
        counts = _count(times, unit)
        gaps = np.diff(counts)
        adjacent = gaps < 1.5 * gaps.min()
        if adjacent.mean() < LEAST_ADJACENT:
            return None
        n_steps = np.rint(gaps / gaps[adjacent].mean()).sum()
        found = cls(unit, float(counts[0]), float(counts[-1] - counts[0]) / n_steps)
        return None if np.isnan(found.place(times)).any() else found

    def place(self, times: Column) -> Floats:
        """Return each time's number of steps from the origin; NaN off the grid."""
        steps = (_count(times, self.unit) - self.origin) / self.step
        whole = np.rint(steps)
        return np.where(np.abs(steps - whole) <= TOLERANCE, whole, np.nan)


def find_positions(times: Column) -> Ints | None:
    """Place increasing times on their calendar; None if it has no gaps, or is none."""
    if (calendar := Calendar.find(times)) is None:
        return None
    positions = calendar.place(times).astype(np.intp)
    return positions if positions[-1] >= len(positions) else None


def is_series(values: Floats) -> bool:
    """Tell whether numbers are all distinct and lie on a regular grid."""
    # The first few rows nearly always show a tie, if there is one.
    if len(np.unique(values[:1000])) < len(values[:1000]):
        return False
    return Calendar.find(np.sort(values)) is not None


def _choose_unit(times: Column) -> str:
    if kind_of(times) == "numeric":
        return _spelling(times)
    if kind_of(times) == "timedelta":
        return "second"
    dates = _on_the_wall(times)
    days = _count(times, "day")
    if (closest := np.diff(days).min()) == 0:
        return "second"
    # The first or last working day of a month moves by a few days.
    steady = min(np.ptp(dates.day), np.ptp(dates.days_in_month - dates.day)) < 7
    if steady and np.diff(_count(times, "month")).all():
        return "month"
    return "weekday" if closest == 1 and dates.day_of_week.max() < 5 else "day"


def _spelling(numbers: Floats) -> str:
    """Recognise 20203, 202003 and 20200331, if they pass the end of a year or month."""
    first, last = float(numbers[0]), float(numbers[-1])
    for unit, (factor, parts) in _SPELLED.items():
        if 1000 <= first // factor < last // factor < 3000:
            part = np.round(numbers % factor, 4)
            if np.isin(part, np.arange(1, parts + 1)).all():
                return unit
    if 100_000 <= first // 100 < last // 100 < 300_000:
        dates = _spelled_dates(numbers)
        if not dates.isna().any():
            return f"yyyymmdd {_choose_unit(dates)}"
    return "number"


def _spelled_dates(numbers: Floats) -> Column:
    text = pd.Index(np.round(numbers, 4)).map("{:.12g}".format)
    return pd.to_datetime(text, format="%Y%m%d", errors="coerce").array


def _on_the_wall(times: Column) -> Any:
    """Return dates as local clocks show them, so that every day has one midnight."""
    return (
        times.to_timestamp() if kind_of(times) == "period" else times.tz_localize(None)
    )


def _count(times: Column, unit: str) -> Floats:
    """Return the number of units since some fixed moment."""
    if unit == "number":
        return np.asarray(times, dtype=float)
    if unit in _SPELLED:
        factor, parts = _SPELLED[unit]
        return (times // factor * parts + times % factor).astype(float)
    if unit.startswith("yyyymmdd"):
        return _count(_spelled_dates(times), unit.split()[1])
    if unit == "second":
        moments = times.to_timestamp() if kind_of(times) == "period" else times
        return moments.asi8 * (np.timedelta64(1, moments.unit) / np.timedelta64(1, "s"))
    days = _on_the_wall(times).to_numpy().astype("M8[D]")
    if unit == "weekday":
        weeks, day = np.divmod(days.astype(np.int64) + 3, 7)  # day 0 was a Thursday
        counts = np.where(day < 5, 5 * weeks + day, np.nan)
    else:
        counts = days.astype("M8[M]" if unit == "month" else "M8[D]").astype(float)
    return np.where(np.isnat(days), np.nan, counts)
