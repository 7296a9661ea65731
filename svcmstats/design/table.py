"""One view of a pandas frame, a polars frame or a dict of columns."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from copy import copy, deepcopy
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from svcmstats._types import Bools
from svcmstats.design.columns import Column, as_column, count, is_polars
from svcmstats.design.formula import suggest
from svcmstats.exceptions import DataError

_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


class Table:
    """The user's data, read a column at a time.

    Attributes
    ----------
    labels : pandas.Index
        The row labels; positions, if the data have none.
    added : dict
        Variables of the caller that hold a value for each row.
    """

    def __init__(self, data: Any) -> None:
        labels = None
        if isinstance(data, pd.DataFrame):
            names, labels, length = data.columns, data.index, len(data)
        elif is_polars(data) and hasattr(data, "height"):
            names, length = data.columns, data.height
        elif isinstance(data, Mapping):
            names = data
            sized = [v for v in data.values() if pd.api.types.is_list_like(v)]
            labels = next((v.index for v in sized if isinstance(v, pd.Series)), None)
            length = len(sized[0]) if sized else 1
        else:
            raise TypeError(
                "data must be a pandas DataFrame, a polars DataFrame or a dict of "
                f"columns, not {type(data).__module__}.{type(data).__name__}."
            )
        self._data = data
        self._names = dict.fromkeys(names)
        self._labelled = labels is not None
        self.labels = pd.RangeIndex(length) if labels is None else labels.copy()
        self.added: dict[Hashable, Column] = {}

    def __len__(self) -> int:
        return len(self.labels)

    def __contains__(self, name: Hashable) -> bool:
        return self._has(self.spelling(name))

    def _has(self, name: Hashable) -> bool:
        return name in self._names or name in self.added or name in self.labels.names

    def spelling(self, name: Hashable) -> Hashable:
        """Return the column that prints as `name` does, such as 2019 for "2019"."""
        if self._has(name) or name is None:
            return name
        shown = normalize("NFC", str(name))
        alike = [each for each in self._names if normalize("NFC", str(each)) == shown]
        return alike[0] if len(alike) == 1 else name

    def __getitem__(self, name: Hashable) -> Column:
        name = self.spelling(name)
        if name in self.added:
            return self.added[name]
        if name not in self:
            hint = suggest(str(name), self.names, "columns")
            raise DataError(f"The data have no column {name!r}. {hint}")
        if name not in self._names:
            return as_column(self.labels.get_level_values(name))
        values = self._data[name]
        if not isinstance(self._data, Mapping):
            if isinstance(values, pd.DataFrame):
                raise DataError(f"Several columns are named {name!r}. Rename them.")
            return as_column(values)
        if not pd.api.types.is_list_like(values):
            values = [values] * len(self)
        return self.align(values, f"Column {name!r}")

    @property
    def names(self) -> list[str]:
        """The names of the columns, and of the levels of the row labels."""
        return [str(n) for n in (*self._names, *self.labels.names) if n is not None]

    def read(self, spec: Any, role: str, needed: Bools | None) -> tuple[str, Column]:
        """Return the name and values of a column name, a Series or an array."""
        if pd.api.types.is_scalar(spec):
            name, values = str(spec), self[spec]
        else:
            name = str(getattr(spec, "name", None) or role)
            values = self.align(spec, name, needed)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise DataError(f"{name} must be one column, not of shape {values.shape}.")
        return name, values

    def align(self, values: Any, name: str, needed: Bools | None = None) -> Column:
        """Match a Series to the rows by label, and anything else by position.

        A Series may lack the labels of rows that are not `needed`.
        """
        if isinstance(values, pd.Series | pd.DataFrame) and not values.index.equals(
            self.labels
        ):
            if self._labelled:
                values = self._by_label(values, name, needed)
            elif values.index.dtype.kind == "i" and values.index.sort_values().equals(
                self.labels
            ):
                raise DataError(
                    f"{name} has shuffled row labels and the data have none, so the "
                    "match is ambiguous. Pass .to_numpy() to match by position, or "
                    ".sort_index() to match by label."
                )
        values = as_column(values)
        if values.shape[:1] != (len(self),):
            found = count(len(values) if values.ndim else 1, "value")
            raise DataError(
                f"{name} has {found}, but the data have {count(len(self), 'row')}. "
                "Give one value for each row."
            )
        return values

    def _by_label(self, values: Any, name: str, needed: Bools | None) -> Any:
        fix = "Make it a column of the data, or pass .to_numpy() to match by position."
        if not values.index.is_unique:
            raise DataError(
                f"{name} cannot be aligned with the data, because its row labels "
                f"repeat and are not in the data's order. {fix}"
            )
        absent = np.ones(len(self), dtype=bool)
        if values.index.nlevels == self.labels.nlevels:
            absent = values.index.get_indexer(self.labels) < 0
        if needed is not None:
            absent &= needed
        if absent.any():
            raise DataError(
                f"{name} is aligned by row label, and lacks the labels of "
                f"{count(absent.sum(), 'row')}, such as "
                f"{self.labels[absent].tolist()[0]!r}. {fix}"
            )
        return values.reindex(self.labels)

    def only(self, names: Iterable[Hashable]) -> Table:
        """Return the same rows with no columns but those of `names` that exist."""
        table = copy(self)
        table._data = {name: self[name] for name in names if name in self}
        table._names, table.added = dict.fromkeys(table._data), {}
        return table

    def detach(self, copies: Mapping[str, Column]) -> None:
        """Stop sharing memory with the user, using `copies` that exist already."""
        data = self._data
        if isinstance(data, pd.DataFrame):
            self._data = data.copy(deep=not _COPIES_ON_WRITE)
        elif isinstance(data, Mapping):
            self._data = {
                name: copies[name]
                if name in copies and getattr(values, "dtype", None) == np.float64
                else deepcopy(values)
                for name, values in data.items()
            }
        else:
            self._data = data.clone()
