"""The source of a model whose data are a Dask frame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from svcmstats.design.calendar import is_series
from svcmstats.design.design import Curve, Design, Factor
from svcmstats.design.encoder import Encoder
from svcmstats.design.expression import Expression
from svcmstats.design.grouping import date_level
from svcmstats.design.sample import Sample
from svcmstats.design.source import FormulaSource
from svcmstats.design.table import Table
from svcmstats.design.time_order import ROW_LABELS
from svcmstats.exceptions import OptionError
from svcmstats.partitioned.codes import MOST_GROUPS, Codes
from svcmstats.partitioned.passes import refuse
from svcmstats.partitioned.reader import Reader
from svcmstats.partitioned.survey import (
    Survey,
    check_not_digits,
    check_row_by_row,
    learn_states,
)

_BY_ROW = ("y", "x", "z", "u", "weights", "row_labels")


class PartitionedDesign(Design):
    """The names and counts of a design, and the means to code any partition."""

    y = x = z = u = weights = row_labels = property(refuse)  # type: ignore[assignment]
    __eq__, __hash__, __repr__ = object.__eq__, object.__hash__, object.__repr__

    frame: Any
    reader: Reader
    encoder: Encoder
    pilot: Design
    template: Design
    n_usable: int
    # For each index, at most how many distinct values it has, and a typical one.
    index_sizes: list[tuple[int, float]]

    def __init__(self, source: PartitionedSource, survey: Survey) -> None:
        pilot = source.design
        empty = {name: np.empty(0) for name in _BY_ROW}
        vars(self).update(
            {
                f.name: getattr(pilot, f.name)
                for f in fields(pilot)
                if f.name not in _BY_ROW
            },
            frame=source.reader.narrow(source.frame),
            reader=source.reader,
            encoder=source.encoder,
            pilot=pilot,
            template=replace(pilot, **empty),  # type: ignore[arg-type]
            index_sizes=[
                (survey.n_distinct[index.name], float(np.median(u)))
                for index, u in zip(pilot.indices, pilot.u, strict=True)
            ],
            dropped=dict(survey.dropped),
            n_usable=survey.n_usable,
            n_dropped=survey.n_rows - survey.n_usable,
        )

    @property
    def nobs(self) -> int:
        """The number of rows in use."""
        return self.n_usable

    @property
    def is_weighted(self) -> bool:
        """Whether the rows have weights."""
        return self.reader.weights is not None


class PartitionedSource(FormulaSource):
    """A source that learns from a survey of the partitions.

    It is the ordinary source of the survey's few rows, with a design that stands for
    all of them.
    """

    frame: Any
    reader: Reader
    _keeps_rows_without_index = False  # the reader drops them before any is coded

    def _read_data(self, data: Any) -> Table:
        self.frame = data
        return Table(data._meta)

    def _build(
        self,
        expressions: Mapping[str, Expression],
        rows: Sample,
        weights: Any,
        n_singletons: int = 0,
    ) -> None:
        if weights is not None:
            weights = self._column(weights, "weights")
        self._survey(
            Reader({**self.extra_expressions, **expressions}, weights, self.missing)
        )

    def _survey(self, reader: Reader) -> None:
        fresh = {code: each.forget() for code, each in reader.expressions.items()}
        frame = reader.narrow(self.frame)
        check_row_by_row(fresh.values(), frame._meta)
        self.reader = reader = learn_states(frame, replace(reader, expressions=fresh))
        self._found = Survey.take(frame, reader, self._formula)
        (witnesses,) = self._found.witnesses
        check_row_by_row(reader.expressions.values(), witnesses)
        self.table = Table(witnesses)
        super()._build(reader.expressions, Sample(self.table, "drop"), reader.weights)
        check_not_digits(self.encoder, witnesses)
        self._panel = {
            role: self._factor(code, role == "time")
            for role, code in (("unit", self.extras.unit), ("time", self.extras.time))
            if code is not None
        }
        self.design = replace(self.design, unit=None, time=None)  # only the witnesses'
        self._wrap()

    def _wrap(self) -> None:
        self._pilot, self.design = self.design, PartitionedDesign(self, self._found)
        vars(self.design).update(self._panel)

    def _copied_columns(self) -> dict[str, Any]:
        return {}

    def _column(self, spec: Any, role: str) -> Any:
        if not pd.api.types.is_scalar(spec):
            raise OptionError(
                f"With a Dask frame, {role} must name a column, and not be a "
                f"{type(spec).__name__}. Add the values to the frame."
            )
        table = Table(self.frame._meta)
        table[spec]  # refuses an unknown name
        return table.spelling(spec)

    def with_factors(
        self, specs: Sequence[Any], *, time: bool = False
    ) -> tuple[PartitionedSource, list[Factor]]:
        """Code clusters or times, dropping the rows in which one is missing."""
        names = [self._column(spec, "time" if time else "groups") for spec in specs]
        columns = {str(name): Expression(str(name), {"_0": name}) for name in names}
        source = copy(self)
        source._survey(
            replace(self.reader, expressions=self.reader.expressions | columns)
        )
        return source, [source._factor(code, time) for code in columns]

    def row_order(self) -> Factor:
        """Refuse, since partitions have no order."""
        raise OptionError(
            "The rows of a Dask frame have no order for HAC errors to follow. Name a "
            "column of times, as in from_formula(..., time='date')."
        )

    def _index_times(self, position: int) -> Factor:
        return self._factor(self.design.indices[position].name, True)

    def _label_times(self) -> Factor | None:
        labels = self.frame._meta.index
        if date_level(labels) is None or labels.nlevels > 1:
            return None
        if self.frame.index.to_series().isna().any().compute():
            return None
        name = str(labels.name or ROW_LABELS)
        return self._factor(Expression(name, {"_0": labels.name}), True)

    def _is_series(self, position: int) -> bool:
        name = self.design.indices[position].name
        # Only if the lowest values are a series can a pass find that all are.
        if not is_series(self._found.lowest[name]):
            return False
        if self.design.nobs > MOST_GROUPS:
            return self._found.n_distinct[name] == self.design.nobs
        keys = np.asarray(self._index_times(position).codes.keys)  # type: ignore[attr-defined]
        return len(keys) == self.design.nobs and is_series(keys.astype(float))

    def _factor(self, column: str | Expression, time: bool) -> Factor:
        if isinstance(column, str):
            column = self.reader.expressions[column]
        frame = self.reader.narrow(self.frame)
        return Codes.factor(frame, self.reader, column, time, self._found.n_usable)

    def with_curves(self, curves: Sequence[Curve]) -> PartitionedSource:
        """Return a source for tests alone, whose curves are of other kinds."""
        source = copy(self)
        source.design = replace(self._pilot, curves=tuple(curves))
        source._wrap()
        return source

    def with_varying(self, terms: Sequence[str]) -> PartitionedSource:
        """Return the model of the same rows in which exactly these terms vary."""
        pilot = copy(self)
        pilot.design = self._pilot
        source = FormulaSource.with_varying(pilot, terms)
        assert isinstance(source, PartitionedSource)
        if source is pilot:
            return self
        source._wrap()
        return source


def check_in_memory_only(**keywords: Any) -> None:
    """Refuse the keywords of models that need all their rows at once."""
    if given := [name for name, value in keywords.items() if value is not None]:
        raise OptionError(
            f"{given[0]} needs all the rows in memory, and the data are a Dask frame, "
            "which only least squares can fit. Select the model's columns and call "
            ".compute(), on a sample if they are too large."
        )
