"""Columns, row labels and single values, as JSON and arrays of plain numbers."""

from __future__ import annotations

import datetime
import math
from collections.abc import Mapping
from decimal import Decimal
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from svcmstats.design.columns import Column, as_column, kind_of, normalise
from svcmstats.design.expression import ModuleName
from svcmstats.design.index import zone_name
from svcmstats.storage.safety import MODULES, NUMPY_FUNCTIONS

Record = dict[str, Any]

_CONTAINERS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_AS_TEXT = {"float": float, "decimal": Decimal}
_ISO = {"date": datetime.date, "time": datetime.time}
_MASKED = {"b": pd.arrays.BooleanArray, "i": pd.arrays.IntegerArray}
_MOMENTS = datetime.datetime | datetime.timedelta | np.datetime64 | np.timedelta64


class UnstorableError(TypeError):
    """The format has no place for a value; the message says what the value is."""


def pack_value(value: Any) -> Any:
    """Return JSON's own types as they are, and others as a record with a type."""
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, _MOMENTS | pd.Period | pd.Interval):
        return {"type": "element", "of": pack_column(pd.Index([value]))}
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = float(value) if value.dtype.kind == "f" else value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "text": str(value)}
    if type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Decimal):
        return {"type": "decimal", "text": str(value)}
    if type(value) in _ISO.values():
        return {"type": type(value).__name__, "text": value.isoformat()}
    if type(value) in (*_CONTAINERS.values(), range):
        kind = "list" if isinstance(value, range) else type(value).__name__
        return {"type": kind, "items": [pack_value(item) for item in value]}
    if type(value) is dict:
        return {"type": "dict", "items": [[*map(pack_value, p)] for p in value.items()]}
    if isinstance(value, np.ndarray | pd.Index | pd.Categorical):
        return {"type": "array", "of": pack_column(value)}
    if isinstance(value, pd.Series):
        labels = pack_labels(value.index)
        return {"type": "series", "of": pack_column(value), "labels": labels}
    if isinstance(value, ModuleName) and value.name in MODULES:
        return {"type": "module", "name": value.name}
    for name in NUMPY_FUNCTIONS:
        if value is getattr(np, name):
            return {"type": "numpy", "name": name}
    if isinstance(value, ModuleName):
        raise UnstorableError(f"the module {value.name}")
    raise UnstorableError(
        "a function" if callable(value) else f"an object of type {type(value).__name__}"
    )


def unpack_value(record: Any) -> Any:
    """Undo `pack_value`."""
    if not isinstance(record, Mapping):
        return record
    kind = record["type"]
    if kind in _AS_TEXT:
        return _AS_TEXT[kind](record["text"])
    if kind in _ISO:
        return _ISO[kind].fromisoformat(record["text"])  # type: ignore[attr-defined]
    if kind in _CONTAINERS:
        return _CONTAINERS[kind](map(unpack_value, record["items"]))
    if kind == "dict":
        return {unpack_value(key): unpack_value(item) for key, item in record["items"]}
    if kind == "element":
        return unpack_column(record["of"])[0]
    if kind == "array":
        return unpack_column(record["of"])
    if kind == "series":
        return pd.Series(unpack_column(record["of"]), unpack_labels(record["labels"]))
    if kind == "module":
        module: ModuleType = MODULES[record["name"]]
        return module
    if kind == "numpy" and record["name"] in NUMPY_FUNCTIONS:
        return getattr(np, record["name"])
    raise ValueError(f"unknown value {record}")


def pack_data(values: Column) -> Record:
    """Pack a column of the data, in which objects may stand for numbers or dates."""
    if values.dtype == object:
        missing = pd.isna(values)
        present = normalise(values[~missing])
        if present.dtype.kind in "ib" and missing.any():
            # They are whole numbers again once the incomplete rows are dropped.
            values = pd.array(
                values, "Int64" if present.dtype.kind == "i" else "boolean"
            )
        else:
            values = normalise(values)
    return pack_column(values)


def pack_column(values: Any) -> Record:
    """Describe an array, with its categories, time zone and missing values."""
    values = as_column(values)
    if isinstance(values, pd.Categorical):
        return {
            "type": "category",
            "codes": values.codes,
            "categories": pack_column(values.categories),
            "ordered": bool(values.ordered),
        }
    if isinstance(values, pd.arrays.IntervalArray):
        ends = {"left": pack_column(values.left), "right": pack_column(values.right)}
        return {"type": "interval", **ends, "closed": values.closed}
    if isinstance(values, pd.arrays.PeriodArray):
        return {"type": "period", "values": values.asi8, "freq": _frequency(values)}
    kind = values.dtype.kind
    if kind in "ibu" and not isinstance(values, np.ndarray):
        filled = values.to_numpy(bool if kind == "b" else np.int64, na_value=0)
        return {
            "type": "number",
            "values": filled,
            "missing": np.asarray(values.isna()),
        }
    if kind in "ibufMm":
        values = normalise(values)
    if kind_of(values) == "numeric":
        wide = values.dtype.itemsize > 8  # a long double differs between platforms
        return {"type": "number", "values": values.astype(float) if wide else values}
    if kind_of(values) in ("datetime", "timedelta"):
        ticks = values.asi8.view(f"{values.dtype.kind}8[{values.unit}]")
        return {"type": "time", "values": ticks, "zone": zone_name(values)}
    objects = np.asarray(values, dtype=object)
    try:
        codes, levels = pd.factorize(objects.ravel())
    except TypeError:
        raise UnstorableError("an array of lists or the like") from None
    return {
        "type": "object",
        "codes": codes.astype(np.min_scalar_type(-len(levels) - 1)).reshape(
            objects.shape
        ),
        "levels": [pack_value(level) for level in levels],
    }


def unpack_column(record: Record) -> Column:
    """Undo `pack_column`."""
    kind = record["type"]
    if kind == "number":
        values = record["values"]
        if "missing" in record:
            return _MASKED[values.dtype.kind](values, record["missing"])
        return values
    if kind == "time":
        times = pd.Index(record["values"]).array
        if record["zone"] is None:
            return times
        return times.tz_localize("UTC").tz_convert(record["zone"])
    if kind == "period":
        dtype = pd.PeriodDtype(_offset(record["freq"]))
        return pd.arrays.PeriodArray(record["values"], dtype=dtype)
    if kind == "category":
        categories = unpack_column(record["categories"])
        return pd.Categorical.from_codes(record["codes"], categories, record["ordered"])
    if kind == "interval":
        ends = unpack_column(record["left"]), unpack_column(record["right"])
        return pd.arrays.IntervalArray.from_arrays(*ends, record["closed"])
    if kind == "object":
        levels = [*map(unpack_value, record["levels"]), None]  # code -1 is missing
        return np.fromiter(levels, object, len(levels))[record["codes"]]
    raise ValueError(f"unknown column type {kind!r}")


def pack_labels(labels: pd.Index) -> Record:
    """Describe row labels, of one level or several."""
    names = [pack_value(name) for name in labels.names]
    if isinstance(labels, pd.RangeIndex):
        return {"names": names, "range": [labels.start, labels.stop, labels.step]}
    levels = [pack_column(labels.get_level_values(i)) for i in range(labels.nlevels)]
    regular = getattr(labels, "freq", None) is not None and labels.dtype.kind in "Mm"
    return {"names": names, "levels": levels, "regular": regular}


def unpack_labels(record: Record) -> pd.Index:
    """Undo `pack_labels`."""
    names = [unpack_value(name) for name in record["names"]]
    if "range" in record:
        return pd.RangeIndex(*record["range"], name=names[0])
    levels = [unpack_column(level) for level in record["levels"]]
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    labels = pd.Index(levels[0], name=names[0], tupleize_cols=False)
    return type(labels)(labels, freq="infer") if record["regular"] else labels


# Periods are named by their offset's class, since pandas has renamed the short codes.
_PERIODS = {
    "YearEnd": "month",
    "QuarterEnd": "startingMonth",
    "Week": "weekday",
    **dict.fromkeys(["MonthEnd", "BusinessDay", "Day", "Hour", "Minute", "Second"]),
    **dict.fromkeys(["Milli", "Micro", "Nano"]),
}


def _frequency(periods: Any) -> Record:
    offset, unit = periods.freq, type(periods.freq).__name__
    anchor = _PERIODS[unit] and getattr(offset, str(_PERIODS[unit]))
    return {"unit": unit, "n": int(offset.n), "anchor": anchor}


def _offset(record: Record) -> Any:
    keyword = _PERIODS[record["unit"]]
    anchor = {keyword: record["anchor"]} if keyword else {}
    return getattr(pd.offsets, record["unit"])(record["n"], **anchor)
