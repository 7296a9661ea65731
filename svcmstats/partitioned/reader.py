"""Reading one partition as the design layer reads a whole frame."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats
from svcmstats.design.advice import as_numbers
from svcmstats.design.columns import Column
from svcmstats.design.design import Design
from svcmstats.design.encoder import Encoder
from svcmstats.design.expression import Evaluated, Expression
from svcmstats.design.sample import Sample
from svcmstats.design.table import Table
from svcmstats.design.weights import read_weights


@dataclass(frozen=True)
class Usable:
    """The rows of a partition that a model can use, with its expressions' values."""

    rows: Sample
    results: dict[str, Evaluated]
    weights: Floats | None

    def values(self, column: Expression) -> Column:
        """Return the values of an expression that was read, or of any bare column."""
        if column.code in self.results:
            return self.results[column.code].values
        return self.rows.take(self.rows.table[column.columns["_0"]])

    def design(self, like: Design, encoder: Encoder) -> Design:
        """Code the rows, as the design `like` was coded."""
        name, rows = like.response, self.rows
        y = as_numbers(name, self.results[name].values, "the response must be numbers")
        x, z, u = encoder.code(self.results, len(rows))
        labels, y = rows.take(rows.table.labels), y.astype(float, copy=False)
        return replace(
            like, y=y, x=x, z=z, u=u, weights=self.weights, row_labels=labels
        )


@dataclass(frozen=True)
class Reader:
    """All that decides which rows are used.

    Attributes
    ----------
    expressions : dict of Expression
        By code: the formula's, and those of any clusters or times.
    weights : hashable or None
        The name of a column.
    """

    expressions: dict[str, Expression]
    weights: Hashable | None
    missing: str

    @property
    def columns(self) -> list[Any]:
        """The names of the columns that are read."""
        names = [n for each in self.expressions.values() for n in each.columns.values()]
        return [n for n in dict.fromkeys([*names, self.weights]) if n is not None]

    def narrow(self, frame: Any) -> Any:
        """Leave out the columns that are not read, so that no pass loads them."""
        return frame[[name for name in self.columns if name in frame.columns]]

    def read(self, partition: pd.DataFrame) -> Usable | None:
        """Evaluate the expressions; return None if no row can be used."""
        usable = self.sift(partition)
        return usable if len(usable.rows) else None

    def sift(self, partition: pd.DataFrame) -> Usable:
        """Evaluate the expressions on the usable rows, of which there may be none."""
        rows, weights = Sample(Table(partition), self.missing), None
        expressions = list(self.expressions.values())
        rows.read(expressions)
        if self.weights is not None and len(partition):
            weights = read_weights(self.weights, rows)
        results = rows.evaluate(expressions) if len(rows) else {}
        if weights is not None:
            weights = np.asarray(rows.take(weights), dtype=float)
        return Usable(rows, results, weights)
