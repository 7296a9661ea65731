"""Reduce the many types that a column can have to numbers, dates or labels."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from svcmstats._types import Bools, Ints
from svcmstats.exceptions import DataError

# A NumPy array, or a pandas extension array.
Column = Any

_DATE_KINDS = {
    pd.arrays.DatetimeArray: "datetime",
    pd.arrays.PeriodArray: "period",
    pd.arrays.TimedeltaArray: "timedelta",
}
_NUMBER_TYPES = {
    "boolean": bool,
    "integer": np.int64,
    "floating": float,
    "mixed-integer-float": float,
    "decimal": float,
    "empty": float,
}


def count(number: int, noun: str) -> str:
    """Return text such as ``1 row`` or ``2,000 rows``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def is_polars(value: object) -> bool:
    """Tell whether an object comes from polars, without importing it."""
    return type(value).__module__.startswith("polars.")


def as_column(values: Any) -> Column:
    """Return the array inside a Series, an index or a list, without a copy."""
    if isinstance(values, pd.Series | pd.Index):
        return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    if isinstance(values, pd.api.extensions.ExtensionArray):
        wrapped = type(values) is pd.arrays.NumpyExtensionArray
        return values.to_numpy() if wrapped else values
    if is_polars(values) and hasattr(values, "dtype"):
        dtype = values.dtype
        if dtype.is_integer() and values.null_count():  # floats would merge long ids
            whole = values.fill_null(0).to_numpy()
            return pd.arrays.IntegerArray(whole, values.is_null().to_numpy())
        array = values.to_numpy()
        if type(dtype).__name__ == "Enum":
            return pd.Categorical(array, list(dtype.categories), ordered=True)
        if zone := getattr(dtype, "time_zone", None):
            return pd.DatetimeIndex(array, tz="UTC").tz_convert(zone).array
        return array
    if np.ma.is_masked(values):
        return np.where(values.mask, None, values.data)
    try:
        array = np.asarray(values)
    except ValueError:  # entries of unequal length
        return pd.Series(values, dtype=object).to_numpy()
    # NumPy would turn a NaN among strings into the text "nan".
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def normalise(values: Column) -> Column:
    """Return NumPy numbers, pandas dates, a Categorical, or else text as it came."""
    dtype = values.dtype
    if isinstance(values, (pd.Categorical, *_DATE_KINDS)):
        return values
    if dtype.kind in "fiub":
        if isinstance(values, np.ndarray):
            return values
        exact = dtype.kind != "f" and not values.isna().any()
        if exact:
            return np.asarray(values, dtype=bool if dtype.kind == "b" else np.int64)
        return values.to_numpy(dtype=float, na_value=np.nan)
    if dtype.kind in "Mm" and values.ndim == 1:
        make = pd.DatetimeIndex if dtype.kind == "M" else pd.TimedeltaIndex
        return make(values).array
    if isinstance(dtype, pd.StringDtype) or dtype.kind == "U":
        return values
    return _infer(np.asarray(values, dtype=object))


def _infer(values: Column) -> Column:
    """Find the numbers or dates in an array of Python objects."""
    if infer_dtype(values, skipna=True) == "string":
        return values
    present = ~pd.isna(values)
    held = infer_dtype(values[present])
    if held in ("datetime", "datetime64", "date"):
        zones = {getattr(value, "tzinfo", None) for value in values[present]}
        return pd.to_datetime(values, utc=len(zones) > 1).array
    if held in ("timedelta", "timedelta64"):
        return pd.to_timedelta(values).array
    if held == "period":
        return pd.PeriodIndex(np.where(present, values, pd.NaT)).array
    mixed = held.startswith("mixed") and all(
        hasattr(value, "__float__") for value in values[present]
    )
    if held not in _NUMBER_TYPES and not mixed:
        return values
    dtype = _NUMBER_TYPES.get(held, float) if present.all() else float
    try:
        return np.where(present, values, np.nan).astype(dtype)
    except OverflowError:
        return values.astype(float)


def kind_of(values: Column) -> str:
    """Name what a normalised column holds: numbers, a kind of date, or labels."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
        return "numeric"
    if isinstance(values, pd.Categorical):
        return "categorical"
    return _DATE_KINDS.get(type(values), "text")


def _all_finite(values: Column) -> bool:
    # A sum needs no temporary array, and is finite only if every value is.
    with np.errstate(all="ignore"):
        return bool(np.isfinite(values.sum()))


def find_missing(values: Column) -> Bools | None:
    """Mark the rows that lack a value; return None if there are none."""
    if kind_of(values) == "numeric" and (
        values.dtype.kind != "f" or _all_finite(values)
    ):
        return None
    if values.dtype == object and infer_dtype(values, skipna=False) == "string":
        return None  # three times as quick as looking for gaps
    missing: Any = np.asarray(pd.isna(values))
    if missing.ndim == 2:
        missing = missing.any(axis=1)
    return missing if missing.any() else None


def find_blank(values: Column) -> Bools | None:
    """Mark the rows whose label is empty or only spaces; None if there are none."""
    if values.ndim != 1 or values.dtype.kind not in "OU":
        return None
    column = pd.Series(values, copy=False)
    try:
        labels = getattr(values, "categories", None)
        labels = column.unique() if labels is None else labels
    except TypeError:  # lists and the like, which are refused as factors
        return None
    blanks = [s for s in labels.tolist() if isinstance(s, str) and not s.strip()]
    return column.isin(blanks).to_numpy(bool) if blanks else None


def check_finite(name: str, values: Column) -> None:
    """Refuse a column that holds infinity."""
    if kind_of(values) != "numeric" or _all_finite(values):
        return
    if rows := np.isinf(values).reshape(len(values), -1).any(axis=1).sum():
        raise DataError(
            f"{name} is infinite in {count(rows, 'row')}; the log of zero and a "
            "division by zero are the usual causes. Correct those values, or set "
            "them to NaN to drop the rows."
        )


def factorise(name: str, values: Column) -> tuple[Ints, list[Any]]:
    """Code the values present by their sorted order, or their categories' order."""
    if values.ndim != 1:
        raise DataError(f"{name} must be a single column to serve as a factor.")
    try:
        codes, levels = pd.factorize(values, sort=True)
    except TypeError as error:
        raise DataError(
            f"{name} holds values that cannot be sorted into levels ({error}). "
            "Convert it with .astype(str)."
        ) from error
    return codes, levels.tolist()
