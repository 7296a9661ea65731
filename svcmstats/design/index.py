"""The map between an index's own units and the [0, 1] scale that engines use."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats
from svcmstats.design.advice import as_numbers, not_numbers
from svcmstats.design.columns import (
    Column,
    as_column,
    count,
    kind_of,
    normalise,
)
from svcmstats.exceptions import DataError, IdentificationError, OptionError

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# The days in each unit that a width may be written in, the longest first.
DAYS_IN = {
    "year": 365.25,
    "quarter": 365.25 / 4,
    "month": 365.25 / 12,
    "day": 1.0,
    "hour": 1 / 24,
    "minute": 1 / 1440,
    "second": 1 / 86_400,
}
# pandas' Timedelta refuses these units, whose length varies.
_CALENDAR_WIDTH = re.compile(r"([\d.]+) *(?:([YQM])|(year|quarter|month)s?)")
_CALENDAR_UNITS = {"Y": "year", "Q": "quarter", "M": "month"}


@dataclass(frozen=True)
class Index:
    """The variable that coefficients vary with, and its range in the sample.

    Attributes
    ----------
    name : str
        As written, such as ``np.sqrt(LSTAT)``.
    kind : {"numeric", "datetime", "period", "timedelta"}
        A period stands for the instant at which it starts.
    low, high : float or int
        The range. Dates are whole numbers of `tick`, so that no digit is lost.
    tick : {"us", "ns"}
    timezone : str or None
    bulk : tuple of float or None
        On the unit scale, the range without far outliers, if a stored fit gives it.
    frequency : str or None
        Such as ``"Q"``, for dates that stand for years, quarters or months. It decides
        only how positions and widths are written.
    stand_in : float
        On the unit scale, the value given to rows that can do without the index.
    """

    name: str
    kind: str
    low: Any
    high: Any
    tick: str = "us"
    timezone: str | None = None
    bulk: tuple[float, float] | None = field(default=None, compare=False)
    frequency: str | None = field(default=None, compare=False)
    stand_in: float = field(default=0.5, compare=False)

    @classmethod
    def from_sample(cls, name: str, values: Column) -> Index:
        """Measure a normalised column that has no missing value."""
        kind = kind_of(values)
        if kind in ("text", "categorical"):
            rule = "an index must be numbers or dates (for groups, write x:C(g))"
            raise not_numbers(name, values, rule, "The index ")
        if values.ndim != 1:
            raise DataError(
                f"The index {name} has {values.shape[1]} columns, but must have one."
            )
        if kind == "numeric":
            index = cls(name, kind, float(values.min()), float(values.max()))
        else:
            dates = values.to_timestamp() if kind == "period" else values
            tick = "ns" if dates.unit == "ns" else "us"
            frequency = _find_frequency(values)
            values = dates.as_unit(tick).asi8
            low, high = int(values.min()), int(values.max())
            zone = zone_name(dates)
            index = cls(name, kind, low, high, tick, zone, frequency=frequency)
        # The first few rows nearly always settle it.
        for part in (values[:100], values):
            if ((part > index.low) & (part < index.high)).any():
                if kind == "numeric":
                    _check_resolution(index, values)
                return index
        found = count(1 + (index.high > index.low), "distinct value")
        raise IdentificationError(
            f"The index {name} has {found}, but a curve needs at least 3. Choose "
            f"another index; for two groups, use an interaction such as x:C({name})."
        )

    @classmethod
    def like(cls, name: str, dates: Column) -> Index:
        """Return an index that reads other values as dates of this kind and zone."""
        return cls(name, kind_of(dates), 0, 1, timezone=zone_name(dates))

    @property
    def span(self) -> float:
        """The range in the index's own units, which for dates are days."""
        if self.kind == "numeric":
            return self.high - self.low
        return (self.high - self.low) * _NANOSECONDS[self.tick] / (86_400 * 10**9)

    def to_unit(self, values: Any, out: Floats | None = None) -> Floats:
        """Map values in the index's own units to the unit scale.

        Parameters
        ----------
        values : scalar or array_like
            For dates, text such as ``"2020-03-01"`` works too.
        out : ndarray, optional
            Where to write the result.

        Returns
        -------
        ndarray
            At least one-dimensional, not clipped, and NaN where a value is missing.
        """
        values = as_column(values)
        values = normalise(values if values.ndim else values.reshape(1))
        if self.kind == "numeric":
            name = f"The input for the index {self.name}"
            numbers = as_numbers(name, values, "the index is numeric")
            out = np.subtract(numbers, self.low, out=out, dtype=float)
            return np.divide(out, self.span, out=out)
        dates = self.as_dates(values)
        ours, theirs = _NANOSECONDS[self.tick], _NANOSECONDS[dates.unit]
        origin, remainder = divmod(self.low * ours, theirs)
        # Subtracting the high and low bits apart neither rounds twice nor overflows.
        ticks, mask = dates.asi8, 2**32 - 1
        out = np.multiply((ticks >> 32) - (origin >> 32), 2.0**32, out=out)
        out += (ticks & mask) - (origin & mask)
        out -= remainder / theirs
        out /= (self.high - self.low) * ours / theirs
        out[dates.isna()] = np.nan
        return out

    def from_unit(self, t: Any) -> Any:
        """Map the unit scale back to floats, a DatetimeIndex or a TimedeltaIndex."""
        t = np.atleast_1d(np.asarray(t, dtype=float))
        # Measuring from the nearer end returns both ends exactly.
        upper = t > 0.5
        ends = np.where(upper, self.high, self.low)
        offsets = (t - upper) * float(self.high - self.low)
        if self.kind == "numeric":
            return ends + offsets
        steps = np.round(np.nan_to_num(offsets) / self._step).astype(np.int64)
        ticks = ends + steps * self._step
        ticks[np.isnan(t)] = np.iinfo(np.int64).min  # NaT
        if self.kind == "timedelta":
            return pd.TimedeltaIndex(ticks.view(f"m8[{self.tick}]"))
        dates = pd.DatetimeIndex(ticks.view(f"M8[{self.tick}]"))
        if self.timezone is None:
            return dates
        return dates.tz_localize("UTC").tz_convert(self.timezone)

    def width_to_unit(self, bw: Any) -> float:
        """Map a bandwidth (a number, or a Timedelta for dates) to the unit scale."""
        width = math.nan
        if self.kind == "numeric":
            valid = f"a positive number in the units of {self.name}"
            if isinstance(bw, Real) and not isinstance(bw, bool | np.timedelta64):
                width = float(bw)
        else:
            valid = (
                "a positive Timedelta, or text such as '5Y', '8Q', '6M' or '90D', "
                f"because {self.name} holds {self.kind} values"
            )
            # pandas would take the text "90" for nanoseconds.
            with_unit = isinstance(bw, str) and any(map(str.isalpha, bw))
            if with_unit or isinstance(bw, timedelta | np.timedelta64):
                with suppress(ValueError, TypeError):
                    width = _count_days(bw)
        if not 0 < width < math.inf:
            raise OptionError(f"bw={bw!r} is not valid. It must be {valid}.")
        return float(width / self.span)

    def width_from_unit(self, h: float) -> Any:
        """Map a width on the unit scale to a number, or to a Timedelta for dates."""
        if self.kind == "numeric":
            return float(h * self.span)
        ticks = round(float(h) * (self.high - self.low) / self._step) * self._step
        if self.tick == "ns" and ticks < 2**63:
            return pd.Timedelta(ticks, "ns")
        microseconds = ticks * _NANOSECONDS[self.tick] // 1000
        return pd.Timedelta(np.timedelta64(microseconds, "us"))

    def format_range(self, low: float, high: float) -> str:
        """Write a range on the unit scale as ``"u from 0.1 to 0.5"``."""
        ends = self.from_unit([low, high])
        if self.kind == "numeric":
            # Enough digits to tell the ends apart, however far they are from zero.
            size = np.abs(ends).max() / max(ends[1] - ends[0], 1e-3 * self.span)
            digits = 3 + int(np.log10(max(size, 1)))
            ends = [f"{float(f'{end:.{digits}g}'):.{max(digits, 9)}g}" for end in ends]
        elif self.frequency:
            ends = ends.tz_localize(None).round("D").to_period(self.frequency)
        elif self.span > 30:
            ends = [str(end).removesuffix(" 00:00:00") for end in ends.round("D")]
        return f"{self.name} from {ends[0]} to {ends[1]}"

    def format_width(self, width: float) -> str:
        """Write a width on the unit scale in the index's own units."""
        if self.kind == "numeric":
            return f"{width * self.span:.4g}"
        unit = self.time_unit(width)
        return f"{width * self.span / DAYS_IN[unit]:.3g} {unit}s"

    def time_unit(self, width: float) -> str:
        """Return the longest unit of time that goes twice into a unit-scale width."""
        own = _CALENDAR_UNITS.get((self.frequency or " ")[0])
        units = ["year", own] if own else ["year", "day", "hour", "minute", "second"]
        longer = (unit for unit in units if width * self.span >= 2 * DAYS_IN[unit])
        return next(longer, units[-1])

    @property
    def _step(self) -> int:
        """Ticks to round to, so that rounding error does not move a midnight."""
        return 10 ** max(0, len(str(self.high - self.low)) - 14)

    def as_dates(self, values: Column) -> Any:
        """Return timestamps or timedeltas that can be compared with the range."""
        wanted = "timedelta" if self.kind == "timedelta" else "datetime"
        problem = f"The index {self.name} holds {self.kind} values, and the input"
        example = "'30 days'" if wanted == "timedelta" else "'2020-03-01'"
        fix = f"Give {wanted} values, or text such as {example}."
        if kind_of(values) in ("text", "categorical") or pd.isna(values).all():
            read = pd.Timedelta if wanted == "timedelta" else pd.Timestamp
            try:
                items = [pd.NaT if pd.isna(v) else read(_no_number(v)) for v in values]
            except (ValueError, TypeError) as error:
                raise DataError(f"{problem} cannot be read ({error}). {fix}") from None
            values = normalise(np.array(items, dtype=object))
            if pd.isna(values).all():
                values = normalise(np.full(len(items), "NaT", f"{wanted}64[us]"))
        if kind_of(values) == "period":
            values = values.to_timestamp()
        if kind_of(values) != wanted:
            raise DataError(f"{problem} holds {kind_of(values)} values. {fix}")
        if wanted == "timedelta" or (values.tz is None) == (self.timezone is None):
            return values
        if self.timezone is None:
            raise DataError(
                f"{problem} has a time zone while the index has none. Remove it with "
                ".tz_localize(None)."
            )
        return values.tz_localize(
            self.timezone, np.ones(len(values), bool), nonexistent="shift_forward"
        )


def _find_frequency(values: Column) -> str | None:
    """Say whether dates stand for years, quarters or months, from an even sample."""
    if kind_of(values) == "period":
        return values.freqstr if values.freqstr[0] in "YAQM" else None
    if kind_of(values) != "datetime":
        return None
    dates = values[:: max(len(values) // 500, 1)].tz_localize(None)
    whole = dates.is_normalized and ((dates.day == 1).all() or dates.is_month_end.all())
    if not whole:
        return None
    step = np.gcd.reduce(np.append(dates.month - dates.month[0], 12))
    return "Y" if step == 12 else "M" if step % 3 else "Q"


def _count_days(width: Any) -> float:
    """Return the days in a Timedelta, or in text such as ``"5Y"`` or ``"90D"``."""
    if isinstance(width, str) and (found := _CALENDAR_WIDTH.fullmatch(width.strip())):
        return float(found[1]) * DAYS_IN[found[3] or _CALENDAR_UNITS[found[2]]]
    return pd.Timedelta(width).to_numpy() / np.timedelta64(1, "D")


def _check_resolution(index: Index, values: Floats) -> None:
    """Refuse an outlier so remote that the other values merge on the unit scale."""
    some = np.union1d(values[:: max(len(values) // 200, 1)], [index.low, index.high])
    with np.errstate(over="ignore"):
        gaps = np.sort(np.diff(some.astype(float)))
    width, middle = (
        float(gaps[(len(gaps) - 1) // 2]) * len(gaps),
        float(some[len(some) // 2]),
    )
    # Floats are denser near zero, where the lowest value goes.
    for end, most in ((index.low, 1e12), (index.high, 1e20)):
        if abs(end - middle) > most * width:
            raise DataError(
                f"The index {index.name} has the value {end:g}, too far from the "
                "others to compute with. If it is a code for a missing value, set it "
                "to NaN."
            )


def _no_number(value: Any) -> Any:
    """Refuse a bare number, which pandas would take for nanoseconds."""
    if isinstance(value, Real) and not isinstance(value, np.timedelta64):
        raise TypeError(f"{value} is a number")
    return value


def zone_name(dates: Any) -> str | None:
    """Name a time zone so that pandas can find it again, or else fall back on UTC."""
    if (zone := getattr(dates, "tz", None)) is None:
        return None
    # dateutil knows only its file, whose folder differs between machines.
    file = getattr(zone, "_filename", "?").rpartition("zoneinfo/")[2]
    for name in (str(zone), f"dateutil/{file}"):
        with suppress(KeyError, ValueError, OSError):
            if pd.Timestamp(0, tz=name).tz is not None:
                return name
    return "UTC"
