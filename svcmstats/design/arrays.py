"""The source of a model that is given as arrays."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from svcmstats.design.columns import as_column, count, is_polars, normalise
from svcmstats.design.formula import INTERCEPT, Formula, Term
from svcmstats.design.source import Source
from svcmstats.design.table import Table
from svcmstats.exceptions import DataError, IdentificationError


class ArraySource(Source):
    """The source of a model that is given as arrays. No intercept is added.

    Columns keep the names that they have, and pandas objects are aligned by label.
    Unnamed columns are called ``y``, ``x1, x2, ...``, ``u`` and ``z1, z2, ...``,
    except that a column of ones is ``Intercept``.

    Parameters
    ----------
    endog : array_like of shape (n,)
    exog_varying : array_like of shape (n,) or (n, p)
    index : array_like of shape (n,)
        Numbers, dates, periods or timedeltas.
    exog : array_like of shape (n,) or (n, q), optional
        The regressors with constant coefficients.
    weights : Series or array_like, optional
    missing : {"drop", "raise"}
    absorb, instruments : array_like of shape (n,) or (n, m), optional
    endogenous : str or list of str, optional
        Names of regressors.
    offset, unit, time : Series or array_like, optional
    """

    def __init__(
        self,
        endog: Any,
        exog_varying: Any,
        index: Any,
        exog: Any = None,
        *,
        weights: Any = None,
        missing: str = "drop",
        absorb: Any = None,
        instruments: Any = None,
        unit: Any = None,
        time: Any = None,
        **keywords: Any,
    ) -> None:
        columns: dict[str, Any] = {}
        self.names: dict[str, list[str]] = {}
        self.named: set[str] = set()  # arguments whose columns came with names
        for argument, values, stem in (
            ("endog", endog, "y"),
            ("exog_varying", exog_varying, "x"),
            ("exog", exog, "z"),
            ("index", index, "u"),
        ):
            found, single = _split(argument, values), stem in "yu"
            if single and len(found) != 1:
                raise DataError(
                    f"{argument} must be one column, but has {len(found)}. For "
                    "several indices, use from_formula."
                )
            self.names[argument] = []
            if any(name for name, _ in found):
                self.named.add(argument)
            for position, (name, column) in enumerate(found, start=1):
                if name is None and single:
                    name = stem
                elif name is None:
                    ones = INTERCEPT not in columns and _is_ones(column)
                    name = INTERCEPT if ones else f"{stem}{position}"
                if name in columns:
                    _check_repeat(name, argument, columns[name], column)
                columns[name] = column if single else _no_boolean(column)
                self.names[argument].append(name)
        (response,), varying, constant, (along,) = self.names.values()
        terms = [Term((name,), along) for name in varying]
        terms += [Term((name,)) for name in constant]
        if not terms:
            raise DataError("exog_varying and exog have no columns, so nothing to fit.")
        formula = Formula("", response, tuple(terms), {})
        for argument, values, stem in (
            ("absorb", absorb, "group"),
            ("instruments", instruments, "w"),
            ("unit", unit, "unit"),
            ("time", time, "time"),
        ):
            if isinstance(values, str):
                raise DataError(f"With arrays, {argument} takes values, not a name.")
            found, single = _split(argument, values), argument == stem
            if single and len(found) > 1:
                raise DataError(f"{argument} must be one column, but has {len(found)}.")
            for position, (name, column) in enumerate(found, 1):
                name = name or (stem if single else f"{stem}{position}")
                if name in columns:
                    _check_repeat(name, "index", columns[name], column)
                columns[name] = column
                if single:
                    keywords[argument] = name
                else:
                    keywords.setdefault(argument, []).append(name)
        self.names["absorb"] = keywords.get("absorb", [])
        super().__init__(formula, Table(columns), weights, missing, {}, keywords)

    def _new_table(
        self, exog_varying: Any, index: Any, exog: Any = None, absorb: Any = None
    ) -> Table:
        """Match new columns to the model's by name if they have its names."""
        columns: dict[str, Any] = {}
        given = {"exog_varying": exog_varying, "index": index, "exog": exog}
        if absorb is not None:
            given["absorb"] = absorb
        for argument, values in given.items():
            names = self.names[argument]
            if len(names) > 1 and np.ndim(values) == 1:
                values = np.asarray(values)[None]  # a single row
            found = _split(argument, values)
            named = dict(found)
            if all(name in named for name in names) and (names or not found):
                columns |= {name: named[name] for name in names}
            elif len(found) == len(names) and (
                argument == "index" or not any(named) or argument not in self.named
            ):
                columns |= {n: c for n, (_, c) in zip(names, found, strict=True)}
            else:
                has = ", ".join(name or "unnamed" for name, _ in found) or "none"
                raise DataError(
                    f"{argument} needs {count(len(names), 'column')} "
                    f"({', '.join(names) or 'none'}), but has {len(found)} ({has})."
                )
        return Table(columns)


def _split(argument: str, values: Any) -> list[tuple[str | None, Any]]:
    """List the columns of an argument, each after its name if it has one."""
    if values is None:
        return []
    if isinstance(values, pd.DataFrame):
        pairs = list(values.items())
    elif is_polars(values) and hasattr(values, "columns"):
        pairs = [(name, values[name]) for name in values.columns]
    elif isinstance(values, pd.Series) or pd.api.types.is_scalar(values):
        pairs = [(getattr(values, "name", None), values)]
    else:
        array = as_column(values)
        if array.ndim not in (1, 2):
            raise DataError(f"{argument} has {array.ndim} dimensions, not 1 or 2.")
        name = getattr(values, "name", None)
        pairs = [(name, array)] if array.ndim == 1 else [(None, c) for c in array.T]
    return [(name if isinstance(name, str) and name else None, c) for name, c in pairs]


def _no_boolean(column: Any) -> Any:
    """Make a boolean one column of numbers, which in a formula it need not be."""
    values = as_column(column)
    if values.dtype.kind not in "bO" or infer_dtype(values, skipna=True) != "boolean":
        return column
    numbers = normalise(values).astype(float)
    return (
        pd.Series(numbers, column.index) if isinstance(column, pd.Series) else numbers
    )


def _is_ones(column: Any) -> bool:
    values = as_column(column)
    if values.ndim != 1 or not isinstance(values, np.ndarray):
        return False
    return values.dtype.kind in "fiu" and all(
        (part == 1).all() for part in (values[:10], values)
    )


def _check_repeat(name: str, argument: str, first: Any, second: Any) -> None:
    """Refuse a name that is taken, unless the index is also a regressor."""
    first, second = (pd.Series(as_column(_no_boolean(c))) for c in (first, second))
    if not first.equals(second):
        raise DataError(f"Two different columns are named {name!r}. Rename one.")
    if argument != "index":
        raise IdentificationError(
            f"{name} is given twice, and cannot be told apart from itself. Remove it "
            f"from {argument}."
        )
