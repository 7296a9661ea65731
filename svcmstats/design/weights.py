"""Read the weights of the rows."""

from __future__ import annotations

from typing import Any

from svcmstats._types import Floats
from svcmstats.design.advice import as_numbers
from svcmstats.design.columns import (
    as_column,
    check_finite,
    count,
    normalise,
)
from svcmstats.design.lags import same_values
from svcmstats.design.sample import Sample
from svcmstats.design.table import Table
from svcmstats.exceptions import (
    DataError,
)


def name_weights(spec: Any, table: Table) -> str | None:
    """Name the column of weights, also if it was given as ``data.w``."""
    if isinstance(spec, str):
        return spec
    name = getattr(spec, "name", None)
    if not isinstance(name, str) or name not in table or not len(table):
        return None
    return name if same_values(as_column(spec), table[name]) else None


def read_weights(spec: Any, rows: Sample) -> Floats:
    """Return a weight for each row of the table; drop rows whose weight is nothing."""
    name, values = rows.table.read(spec, "weights", rows.keep)
    name = name if name == "weights" else f"{name} (the weights)"
    weights = as_numbers(name, normalise(values), "weights must be numbers")
    rows.drop_missing(name, weights)
    used = rows.take(weights)
    check_finite(name, used)
    if negative := (used < 0).sum():
        raise DataError(
            f"{name} is negative in {count(negative, 'row')}, but weights must be "
            "zero or positive."
        )
    rows.drop(weights == 0, f"{name} is zero")
    return weights
