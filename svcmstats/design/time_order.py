"""Find the order in time of a model's rows."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from svcmstats.design.built import Built
from svcmstats.design.calendar import find_positions, is_series
from svcmstats.design.columns import (
    Column,
    as_column,
    normalise,
)
from svcmstats.design.cycle import Cycle
from svcmstats.design.design import Factor
from svcmstats.design.expression import Part
from svcmstats.design.grouping import code_factor, date_level
from svcmstats.design.sample import evaluate_rows
from svcmstats.exceptions import (
    OptionError,
)

ROW_LABELS = "the row labels"


class TimeOrder(Built):
    """The methods of a source that tell the rows' times."""

    @cached_property
    def time_order(self) -> Factor | None:
        """The rows' times, from the surest sign of them; None if there is none."""
        if (dates := self._dates()) is not None:
            return dates
        for position in range(len(self.design.indices)):
            if self._is_series(position):
                times = self._index_times(position)
                # Shifts say that the rows are in order, so a shuffled index is a rank.
                if not self._shifts or len(np.unique(np.diff(times.codes))) == 1:
                    return times
        if not self._shifts:
            return None
        rows = (
            np.arange(self.design.nobs) if self.keep is None else self.keep.nonzero()[0]
        )
        positions = rows - rows[0] if np.ptp(rows) >= len(rows) else None
        return Factor("", np.arange(len(rows)), len(rows), positions)

    def _dates(self) -> Factor | None:
        """Return the declared times, or else a date index, or else dates as labels."""
        if self.design.time is not None:
            return self.design.time
        for position, index in enumerate(self.design.indices):
            if (
                index.kind in ("datetime", "period")
                and index.name not in self.design.absent
            ):
                return self._index_times(position)
        return self._label_times()

    @property
    def _shifts(self) -> list[Part]:
        """The parts of expressions that take the order of the rows for time."""
        parts = (p for each in self.expressions.values() for p in each.parts.values())
        return [part for part in parts if part.follows_rows]

    def row_order(self) -> Factor:
        """Code the rows by their order, for want of a `time_order`."""
        design = self.design
        if design.unit is not None and design.unit.n_levels > 1:
            raise OptionError(
                f"HAC errors need the times of the rows of each {design.unit.name}. "
                "Pass time= beside unit=, as in time='year'."
            )
        return Factor("", np.arange(design.nobs), design.nobs)

    def _index_times(self, position: int) -> Factor:
        index = self.design.indices[position]
        if isinstance(index, Cycle):
            return code_factor(index.name, self._running(index), True)
        levels, codes = np.unique(self.design.u[position], return_inverse=True)
        times = normalise(as_column(index.from_unit(levels)))
        return Factor(index.name, codes, len(levels), find_positions(times))

    def _running(self, cycle: Cycle) -> Column:
        """Return a cycle's variable as it runs on, since the design holds its phase."""
        expression = self.encoder.expressions[cycle.name]
        results, _ = evaluate_rows(self.table, [expression], self.keep, new=False)
        return results[cycle.name].values

    def _label_times(self) -> Factor | None:
        labels = self.design.row_labels
        if (level := date_level(labels)) is None:
            return None
        dates = labels.get_level_values(level)
        name = str(dates.name or ROW_LABELS)
        return None if dates.hasnans else code_factor(name, dates.array, True)

    def _is_series(self, position: int) -> bool:
        index, u = self.design.indices[position], self.design.u[position]
        if isinstance(index, Cycle):
            if index.name in self.design.absent or index.line.span < index.span:
                return False  # one turn need not be a passage of time
            return is_series(index.line.to_unit(self._running(index)))
        return is_series(index.low + u * index.span if index.kind == "numeric" else u)
