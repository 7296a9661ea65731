"""``lag``, ``lead`` and ``diff``: values of the same unit at another time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Bools, Floats, Ints
from svcmstats.design.advice import as_numbers
from svcmstats.design.calendar import Calendar, is_series
from svcmstats.design.columns import Column, count, find_missing, kind_of, normalise
from svcmstats.design.expression import Expression
from svcmstats.design.grouping import code_times, date_level
from svcmstats.design.index import Index
from svcmstats.design.labels import check_levels
from svcmstats.design.sample import evaluate_rows
from svcmstats.design.table import Table
from svcmstats.exceptions import DataError, FormulaError

# A row's key is its unit's code times this, plus its place in time.
_UNIT_STRIDE = 2**36
_NO_KEY = np.iinfo(np.int64).min // 2


def time_among(indices: list[Expression], table: Table) -> str | None:
    """Name the index that is the rows' time, unless dates label them."""
    columns = {
        each.code: normalise(table[each.columns["_0"]])
        for each in indices
        if each.program is None
    }
    for code, values in columns.items():
        if kind_of(values) in ("datetime", "period"):
            return code
    if date_level(table.labels) is None:
        for code, values in columns.items():
            if kind_of(values) == "numeric" and is_series(values[np.isfinite(values)]):
                return code
    return None


@dataclass(frozen=True, eq=False)
class Timeline:
    """The unit and the place in time of each row of the fitted table.

    Attributes
    ----------
    unit, time : Expression or None
        Without `time`, the times are the dates that label the rows, or their order.
    units, labels : pandas.Index
        The distinct units; and the distinct times as given, or else the row labels.
    places : ndarray
        The place of each of `labels`.
    times : Column or None
        The distinct times, in order, as numbers or dates; None for the rows' order.
    keys : ndarray of int
        For each row of the table.
    """

    unit: Expression | None
    time: Expression | None
    units: pd.Index
    labels: pd.Index
    places: Floats
    times: Column | None
    calendar: Calendar | None
    keys: Ints

    @classmethod
    def learn(
        cls, table: Table, unit: Expression | None, time: Expression | None
    ) -> Timeline:
        """Place every row that has a unit and a time, in use or not."""
        units, times, complete = _read(table, unit, time, new=False)
        codes, known = pd.factorize(units)
        if unit is not None:  # a misspelt unit has no lags, and would go unseen
            check_levels(unit.code, known.tolist())
        ordered = calendar = None
        if times is None:
            if len(known) > 1:
                raise FormulaError(
                    "A lag needs the time of each row. Pass time= beside unit=, as in "
                    "time='year'."
                )
            labels, places = table.labels, np.arange(len(table), dtype=float)
            own = places[complete]
        else:
            which, distinct = pd.factorize(times)
            ranks, ordered = code_times(_name(time), distinct)
            labels, places = pd.Index(distinct), ranks.astype(float)
            if calendar := Calendar.find(ordered):
                places = calendar.place(ordered)[ranks]
            own = places[which]
        keys = _keys(codes, own, complete)
        if (repeats := pd.Index(keys[complete]).duplicated()).any():
            assert times is not None
            first = int(repeats.argmax())
            where = f"{_name(time)} = {times[first]}"
            fix = "If the data are a panel, pass unit=, as in unit='firm'."
            if unit is not None:
                where += f" for {unit.code} = {units[first]}"
                fix = "Remove the repeats, or name a finer unit or time."
            raise DataError(
                f"A lag needs one row for each time, but the time is repeated in "
                f"{count(repeats.sum(), 'row')}, such as {where}. {fix}"
            )
        return cls(unit, time, pd.Index(known), labels, places, ordered, calendar, keys)

    def locate(self, table: Table, is_fitted: bool) -> Ints:
        """Return the keys of new rows; `is_fitted` if they repeat the first rows."""
        units, times, complete = _read(table, self.unit, self.time, new=True)
        codes = self.units.get_indexer(units)
        codes[codes < 0] = len(self.units) + pd.factorize(units[codes < 0])[0]
        if self.times is None:
            return _keys(codes, self._in_order(table, is_fitted)[complete], complete)
        if times is None:
            raise DataError(
                "The model's lags follow the dates that label its rows, so new rows "
                "need dates as their labels too."
            )
        known = self.labels.get_indexer(times)
        places = self.places[known]
        if (known < 0).any():
            places[known < 0] = self._place(times[known < 0])
        return _keys(codes, places, complete)

    def _in_order(self, table: Table, is_fitted: bool) -> Floats:
        """Leave rows with fitted labels in place, and let others follow the last."""
        labels, size = table.labels, len(self.labels)
        if labels[:size].equals(self.labels):
            return np.arange(len(labels), dtype=float)
        places = np.full(len(labels), -1.0)
        unlabelled = labels.equals(pd.RangeIndex(len(labels)))
        if self.labels.is_unique and (is_fitted or not unlabelled):
            places[:] = self.labels.get_indexer(labels)
        places[places < 0] = size + np.arange(np.count_nonzero(places < 0))
        return places

    def _place(self, times: Column) -> Floats:
        """Place times that the fitted rows do not have."""
        name, known = _name(self.time), self.times
        assert known is not None
        if kind_of(known) == "numeric":
            codes, distinct = code_times(name, times)
            rule = "it held numbers when the model was built"
            read = as_numbers(name, distinct, rule)[codes]
        else:
            read = Index.like(name, known).as_dates(times)
            known = known.to_timestamp() if kind_of(known) == "period" else known
        if self.calendar is not None:
            places = self.calendar.place(read)
        else:
            places = pd.Index(known).get_indexer(read).astype(float)
            later = np.asarray(read > known[-1])
            places[places < 0] = np.nan
            places[later] = len(known) + pd.factorize(read[later], sort=True)[0]
        if (off := np.isnan(places)).any():
            raise DataError(
                f"{name} is {times[off][0]} in a new row, which lies between the "
                "periods of the fitted rows, so its lags are not defined."
            )
        return places


@dataclass(frozen=True, eq=False)
class Lag:
    """An expression's values some periods earlier, or its change since then.

    Attributes
    ----------
    history : Column
        The values of `inner` in the fitted table.
    """

    name: str
    inner: Expression
    periods: int
    is_change: bool
    timeline: Timeline
    history: Column

    @classmethod
    def learn(cls, inner: Expression, table: Table, name: str, **fields: Any) -> Lag:
        """Evaluate the argument on every row of the fitted table."""
        values, inner = _values(inner, table, new=False)
        if fields["is_change"]:
            as_numbers(inner.code, normalise(values), "diff needs numbers")
        return cls(name=name, inner=inner, history=values, **fields)

    @property
    def follows_rows(self) -> bool:
        """Whether the order of the rows stands for their order in time."""
        return self.timeline.times is None

    @property
    def is_grouped(self) -> bool:
        """Whether it stays within groups of rows."""
        return self.timeline.unit is not None

    @property
    def values(self) -> Column:
        """The values in the fitted table."""
        return self._look_up(self.timeline.keys, self.timeline.keys, self.history)

    def extend(self, table: Table) -> Column:
        """Take values from the new rows, or where they have none from the fitted."""
        timeline, values, is_fitted = self.timeline, self.history, False
        given = None
        if all(name in table for name in self.inner.own_columns.values()):
            given = _values(self.inner, table, new=True)[0]
            is_fitted = same_values(given, values[: len(given)])
        keys = timeline.locate(table, is_fitted)
        if given is None:
            return self._look_up(keys, timeline.keys, values)
        usable = (keys != _NO_KEY) & ~_lacking(given)
        repeated = pd.Index(keys).duplicated(keep=False) & usable
        if np.isin(keys - self.periods, keys[repeated]).any():
            first = pd.Series(range(len(keys)))[usable].groupby(keys[usable])
            if not same_values(given[usable], given[first.transform("first")]):
                raise DataError(
                    f"{self.name} is ambiguous: several new rows have the same unit "
                    f"and time, and differ in {self.inner.code}. Predict them apart."
                )
        both = _join(given[usable], values)
        known = np.append(keys[usable], timeline.keys)
        return self._look_up(keys, known, both, given)

    def _look_up(
        self, keys: Ints, known: Ints, values: Column, own: Column | None = None
    ) -> Column:
        """Find each key's value among the `known` keys, of which the first counts."""
        rows = np.flatnonzero(~pd.Index(known).duplicated() & (known != _NO_KEY))
        index, rows = pd.Index(known[rows]), np.append(rows, -1)
        earlier = take(values, rows[index.get_indexer(keys - self.periods)])
        if not self.is_change:
            return earlier
        now = _floats(take(values, rows[index.get_indexer(keys)]))
        if own is not None:
            now = np.where(np.isnan(_floats(own)), now, _floats(own))
        return now - _floats(earlier)


def take(values: Column, rows: Ints) -> Column:
    """Return some rows, with no value for row -1; whole numbers stay whole."""
    if (
        isinstance(values, np.ndarray)
        and values.ndim == 1
        and values.dtype.kind in "biu"
    ):
        values = pd.array(values)
    return pd.api.extensions.take(values, rows, allow_fill=True)


def spread_over(values: Column, rows: Bools) -> Column:
    """Extend the values of the marked rows to all rows."""
    return values if rows.all() else take(values, np.where(rows, rows.cumsum() - 1, -1))


def same_values(first: Column, second: Column) -> bool:
    """Compare two columns, but for rounding; missing values are equal."""
    first, second = normalise(first), normalise(second)
    if first.shape != second.shape:
        return False
    if kind_of(first) == kind_of(second) == "numeric":
        first, second = first.astype(float), second.astype(float)
        size = np.abs(second[np.isfinite(second)]).max(initial=0)
        return np.allclose(first, second, 1e-9, 1e-12 * size, equal_nan=True)
    first, second = (np.asarray(each, dtype=object) for each in (first, second))
    present = ~pd.isna(first)
    return np.array_equal(present, ~pd.isna(second)) and bool(
        (first[present] == second[present]).all()
    )


def _values(inner: Expression, table: Table, new: bool) -> tuple[Column, Expression]:
    """Evaluate a lag's argument on every row; also return it with what it learned."""
    results, complete = evaluate_rows(table, [inner], new=new)
    if not results:
        return np.full(len(table), np.nan), inner
    result = results[inner.code]
    if result.declared:
        raise FormulaError("C() must be the outermost call, as in C(lag(g)).")
    return spread_over(result.values, complete), inner.knowing(result)


def _read(
    table: Table, unit: Expression | None, time: Expression | None, new: bool
) -> tuple[Column, Column | None, Bools]:
    """Return the units and times of the rows that have both, and mark those rows."""
    dates = None
    if time is None and (level := date_level(table.labels)) is not None:
        dates = table.labels.get_level_values(level).array
    keep = None if dates is None else ~dates.isna()
    wanted = [each for each in (unit, time) if each is not None]
    results, complete = evaluate_rows(table, wanted, keep, new=new)
    blank = np.zeros(np.count_nonzero(complete), dtype=int)
    units, times = (
        results[each.code].values if each and results else blank
        for each in (unit, time)
    )
    if time is None:
        times = None if dates is None else dates[complete]
    return units, times, complete


def _name(time: Expression | None) -> str:
    return "the row label" if time is None else time.code


def _keys(units: Ints, places: Floats, complete: Bools) -> Ints:
    keys = np.full(len(complete), _NO_KEY)
    keys[complete] = units.astype(np.int64) * _UNIT_STRIDE + places.astype(np.int64)
    return keys


def _lacking(values: Column) -> Bools:
    missing = find_missing(values)
    return np.zeros(len(values), dtype=bool) if missing is None else missing


def _floats(values: Column) -> Floats:
    return normalise(values).astype(float)


def _join(first: Column, second: Column) -> Column:
    if not len(first):
        return second
    if first.ndim > 1:
        return np.concatenate([first, second])
    if (
        first.dtype != second.dtype
    ):  # such as bools and floats, which pandas keeps apart
        first, second = (pd.Series(each).astype(object) for each in (first, second))
    both = pd.concat([pd.Series(first), pd.Series(second)])
    return both.to_numpy() if isinstance(both.dtype, np.dtype) else both.array
