"""A model's specification and the data that it uses, as a stored fit holds them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Bools
from svcmstats.design import ArraySource, FormulaSource, Source
from svcmstats.design.columns import Column
from svcmstats.design.expression import Expression
from svcmstats.design.extras import GIVEN_OFFSET, Extras
from svcmstats.design.formula import parse
from svcmstats.design.table import Table
from svcmstats.exceptions import StorageError
from svcmstats.storage import safety
from svcmstats.storage.values import (
    Record,
    UnstorableError,
    pack_data,
    pack_labels,
    pack_value,
    unpack_column,
    unpack_labels,
    unpack_value,
)

_ARGUMENTS = ("endog", "exog_varying", "index", "exog")
_FRAGMENTS = ("absorb", "endogenous", "instruments")


def used_columns(source: Source) -> list[Hashable]:
    """Name the columns that a model reads."""
    names = [name for each in _expressions(source) for name in each.columns.values()]
    if isinstance(source, ArraySource):  # its index stays, even if nothing varies
        names += source.names["index"]
    return list(dict.fromkeys(names))


def describe_model(source: Source) -> Record:
    """Return the formula or the arrays' names, and the keywords that name columns."""
    model: Record = {"formula": source.formula, "variables": {}}
    for expression in _expressions(source):
        for name, value in expression.caller_variables.items():
            try:
                model["variables"][name] = pack_value(value)
            except UnstorableError as error:
                raise safety.refusal(expression.code, f"{name} ({error})") from None
        safety.check(expression)
    model["variables"] = [list(pair) for pair in model["variables"].items()]
    if isinstance(source, ArraySource):
        model["arrays"] = {
            "columns": {name: source.names[name] for name in _ARGUMENTS},
            "named": sorted(source.named),
            "varying": list(dict.fromkeys(c.term for c in source.design.curves)),
        }
    for keyword in _FRAGMENTS:
        model[keyword] = [term.name for term in getattr(source.extras, keyword)]
    for keyword in ("offset", "unit", "time"):
        model[keyword] = getattr(source.extras, keyword)
    model["weights"] = source.weights_name
    return model | {"missing": source.missing, "edition": source.edition}


def describe_data(source: Source) -> Record:
    """Return the columns in use, with dropped rows only if the formula reads them."""
    design, table, keep = source.design, source.table, source.keep
    whole = keep is None or not all(map(safety.is_rowwise, _expressions(source)))
    columns = []
    try:
        what = "The row labels hold"
        labels = pack_labels(table.labels if whole else design.row_labels)
        for name in used_columns(source):
            what = f"The column {name!r} holds"
            values = table[name] if whole else table[name][keep]
            columns.append({"name": pack_value(name), **pack_data(values)})
        what = "The dropped rows hold"
        left_out = pack_value(source.left_out)
    except UnstorableError as error:
        raise StorageError(
            f"{what} {error}, which a stored fit cannot hold. Convert the values "
            "with .astype(str)."
        ) from None
    return {
        "labels": labels,
        "columns": columns,
        "used": keep if whole else None,
        "weights": design.weights,
        "n_dropped": design.n_dropped,
        "dropped": [list(pair) for pair in design.dropped.items()],
        "left_out": left_out,
        "n_singletons": design.n_singletons,
    }


def rebuild_source(model: Record, data: Record) -> Source:
    """Build the model again, once all of its expressions are known to be harmless."""
    labels, used = unpack_labels(data["labels"]), data["used"]
    columns = {
        unpack_value(each["name"]): _labelled(unpack_column(each), labels)
        for each in data["columns"]
    }
    keywords = {
        name: model[name] for name in (*_FRAGMENTS, "unit", "time") if model[name]
    }
    offset = model["offset"]
    keywords["offset"] = columns.pop(offset) if offset == GIVEN_OFFSET else offset
    namespace = {name: unpack_value(value) for name, value in model["variables"]}
    _check_code(model["formula"], Table(columns), keywords, namespace)

    keywords |= {"missing": model["missing"], "edition": model["edition"]}
    if data["weights"] is not None:
        keywords["weights"] = spread_out(data["weights"], used, 0.0)
    source: Source
    if model["formula"] is None:
        source = _from_arrays(model["arrays"], columns, keywords)
    else:
        source = FormulaSource(
            model["formula"], columns, namespace=namespace, **keywords
        )
    if used is not None:  # rows may have gone for a column that is not stored
        source = source.on_rows(used)
    source.weights_name = model["weights"]
    source.known_left_out = unpack_value(data["left_out"])
    source.design = replace(
        source.design,
        n_dropped=data["n_dropped"],
        n_singletons=data["n_singletons"],
        dropped=dict(data["dropped"]),
    )
    return source


def spread_out(values: Column, used: Bools | None, filler: float) -> Column:
    """Extend a value for each row in use to all the stored rows."""
    if used is None:
        return values
    full = np.full(len(used), filler)
    full[used] = values
    return full


def _expressions(source: Source) -> list[Expression]:
    return list(source.expressions.values())


def _labelled(values: Column, labels: pd.Index) -> Any:
    return pd.Series(values, labels, copy=False) if values.ndim == 1 else values


def _check_code(
    formula: str | None, table: Table, keywords: Record, namespace: Record
) -> None:
    expressions = list(
        Extras.read(table, **keywords).resolve(table, namespace).values()
    )
    if formula is not None:
        parsed = parse(formula)
        for code in (parsed.response, *parsed.factors, *parsed.indices):
            expressions.append(Expression.resolve(code, table, namespace))
    for expression in expressions:
        safety.check(expression)


def _from_arrays(arrays: Record, columns: Record, keywords: Record) -> Source:
    """Pass the columns as they were passed; a selection may have moved terms since."""
    names = arrays["columns"] | {
        keyword: keywords.pop(keyword, []) for keyword in ("absorb", "instruments")
    }
    names |= {
        role: [keywords.pop(role)] for role in ("unit", "time") if role in keywords
    }
    frames: Record = {
        argument: pd.DataFrame({name: columns[name] for name in own}) if own else None
        for argument, own in names.items()
    }
    source = ArraySource(**frames, **keywords)
    source.named = set(arrays["named"])
    return source.with_varying(arrays["varying"])
