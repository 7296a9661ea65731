"""An index that comes round again: the hour, the season or an angle."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats
from svcmstats.design.advice import as_numbers
from svcmstats.design.columns import Column, as_column, count, normalise
from svcmstats.design.index import Index
from svcmstats.exceptions import DataError, IdentificationError

# Phases that agree to this many decimals are one, whatever cycle they come from.
DECIMALS = 10
_DAY = 86_400 * 10**6
# A Monday that starts a year of 365 days, in which cycles of dates are shown.
_SHOWN_FROM = int(np.datetime64("2001-01-01", "us").astype(np.int64))
_DAYS = {"year": 365, "week": 7, "day": 1}


@dataclass(frozen=True)
class Cycle(Index):
    """An `Index` whose unit scale is the phase; `low` and `high` bound one cycle.

    Attributes
    ----------
    period : float or str
    line : Index
        The same variable as it runs on, which reads its values.
    """

    period: Any = None
    line: Any = None

    @classmethod
    def around(cls, line: Index, values: Column, period: Any) -> Cycle:
        """Wrap an index that was measured on `values`."""
        name, kind = line.name, line.kind
        if isinstance(period, str) == (kind == "numeric") or (
            kind == "timedelta" and period == "year"
        ):
            fix = {
                "numeric": "the cycle's length in its units, as in period=24",
                "timedelta": "period='week' or 'day'",
            }.get(kind, "period='year', 'week' or 'day'")
            raise DataError(
                f"period={period!r} does not suit {name}, which holds {kind} values. "
                f"Give {fix}."
            )
        if kind == "numeric":
            low = math.floor(line.low / period) * period
            if line.span <= period <= line.high - low:  # as months 1 to 12 are
                low = line.low
            high = low + period
        else:
            low = 0 if kind == "timedelta" else _SHOWN_FROM
            high = low + _DAYS[period] * _DAY
        cycle = cls(name, kind, low, high, bulk=(0.0, 1.0), period=period, line=line)
        for part in (values[:100], values):
            if (found := len(np.unique(cycle.to_unit(part)))) >= 3:
                return cycle
        raise IdentificationError(
            f"With period={period!r}, {name} has {count(found, 'distinct value')} "
            "within a cycle, but a curve needs at least 3. Give the length of the "
            "whole cycle, such as 12 for months or 'year' for daily dates."
        )

    def to_unit(self, values: Any, out: Floats | None = None) -> Floats:
        """Map values from any cycle to their phase. Dates go by the local clock."""
        values = as_column(values)
        values = normalise(values if values.ndim else values.reshape(1))
        if self.kind == "numeric":
            name = f"The input for the index {self.name}"
            numbers = as_numbers(name, values, "the index is numeric").astype(float)
            with np.errstate(invalid="ignore"):
                phase = (numbers - self.low) % self.period / self.period
        else:
            phase = self._phase_of_dates(values)
        return np.mod(phase.round(DECIMALS), 1, out=out)

    def _phase_of_dates(self, values: Column) -> Floats:
        zone, line = self.line.timezone, self.line
        if zone is not None and getattr(values, "tz", None) is None:
            line = replace(line, timezone=None)  # already on the local clock
        dates = line.as_dates(values)
        if getattr(dates, "tz", None) is not None:
            dates = dates.tz_convert(zone).tz_localize(None)
        ticks = dates.as_unit("us").asi8
        if self.period == "year":
            # 29 February shares its place with the days beside it, so that every other
            # date has the same phase in all years.
            days = dates.day_of_year - 1 + ticks % _DAY / _DAY
            days = days - dates.is_leap_year * np.clip(days - 59, 0, 2) / 2
            return np.asarray(days / _DAYS["year"], dtype=float)
        length = self.high - self.low
        return np.where(pd.isna(dates), np.nan, (ticks - self.low) % length / length)
