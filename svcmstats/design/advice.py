"""Say how to convert a column that was read as text, without losing any of it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from svcmstats.design.columns import Column, kind_of
from svcmstats.exceptions import DataError

# What files hold in place of a missing number.
_MARKER = re.compile(
    r"[\s.*?_\-\u2013\u2014]*|\.[a-z]|#.+|\(\w{1,2}\)|<na>|n[./]?[ad]\.?|nan|null|missing",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*")
_NUMBER = re.compile(
    r"[\s$€£¥(+\u2212-]*[.,]?\d([\d\s.,']*\d)?\.?([eE][+-]?\d+)?[\s%$€£¥)]*"
)
_THOUSANDS = re.compile(r"\D*[1-9]\d{0,2}(,\d{3})+(\.\d*)?\D*")
_QUARTER = re.compile(r"\d{4}[-: ]?Q[1-4]|Q[1-4][-: ]?\d{4}", re.IGNORECASE)
_DAYS = ("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y")
_DATE_FORMATS = (
    *("ISO8601", "%Ym%m", *_DAYS, "%d.%m.%Y", "%m/%Y", "%d%b%Y", "%d-%b-%Y"),
    *("%d-%b-%y", "%d %b %Y", "%b %Y", "%Y %b", "%b-%y", "%B %Y", "%B %d, %Y"),
)
# A column with more other labels than this is not one of numbers.
_MOST_STRAYS = 12


def is_plain_number(label: object) -> bool:
    """Tell whether Python would read a label as a finite number."""
    return bool(_PLAIN.fullmatch(str(label)))


def is_number(label: object) -> bool:
    """Tell whether a label is a number, with any separators, currency or % sign."""
    return bool(_NUMBER.fullmatch(str(label)))


def is_marker(label: object) -> bool:
    """Tell whether a label, such as ``.`` or ``#DIV/0!``, stands for no value."""
    return bool(_MARKER.fullmatch(str(label).strip()))


def column_code(name: str) -> str:
    """Write the pandas code that fetches a column, for a fix that can be pasted."""
    if found := re.fullmatch(
        r"""(?:(?:C|lag|lead|diff)\()*(?:(\w+)|Q\(["'](.+?)["']\))(?:[,)].*)?""", name
    ):
        return f"data[{found[1] or found[2]!r}]"
    return "column"


def as_numbers(name: str, values: Column, rule: str) -> Any:
    """Return a normalised column if it holds numbers, and refuse it otherwise."""
    if kind_of(values) != "numeric":
        raise not_numbers(name, values, rule)
    return values


def not_numbers(name: str, values: Column, rule: str, role: str = "") -> DataError:
    """Describe a column that should hold numbers, with a value that shows why not."""
    kind = kind_of(values)
    if kind not in ("text", "categorical"):
        return DataError(
            f"{role}{name} holds {kind} values, such as {values[0]}, but {rule}. "
            "Convert it to a number, such as the days since a starting date."
        )
    labels = pd.Series(np.asarray(values, dtype=object).ravel()).dropna()
    text = labels.map(str).unique().tolist()
    odd = (label for label in text if not is_plain_number(label))
    sample = next(odd, next(iter(text), None))
    column = column_code(name)
    if pd.api.types.infer_dtype(labels) != "string" or kind == "categorical":
        column += ".astype('string')"
    fix = _to_dates(column, text) or _to_numbers(column, text)
    return DataError(
        f"{role}{name} holds {kind} values, such as {sample!r}, but {rule}.{fix}"
    )


def _to_dates(column: str, labels: Sequence[str]) -> str:
    markers = [label for label in labels if is_marker(label)]
    dates = [label for label in labels if not is_marker(label)]
    if not dates or all(map(is_plain_number, dates)):
        return ""
    if markers:
        column += f".replace({markers!r}, None)"
    if all(map(_QUARTER.fullmatch, dates)):
        if not all(re.fullmatch(r"\d{4}[Qq]\d", label) for label in dates):
            first = dates[0][0].isdigit()
            pattern = r"(\d{4})\W?([Qq]\d)" if first else r"([Qq]\d)\W?(\d{4})"
            order = r"\1\2" if first else r"\2\1"
            column += f".str.replace(r'{pattern}', r'{order}', regex=True)"
        return f" Convert it with pd.PeriodIndex({column}, freq='Q')."
    calls = [
        f"pd.to_datetime({column}, format={form!r})"
        for form in _DATE_FORMATS
        if not any(
            pd.to_datetime(some, format=form, errors="coerce", utc=True).hasnans
            for some in (dates[:20], dates)
        )
    ]
    if len(calls) > 1 and re.fullmatch(r"[\d/-]+", dates[0]):
        return f" Convert it with {calls[0]}, or if the month comes first {calls[1]}."
    return f" Convert it with {calls[0]}." if calls else ""


def _to_numbers(column: str, labels: Sequence[str]) -> str:
    numbers = [label for label in labels if is_number(label)]
    strays = [label for label in labels if not is_number(label)]
    if not numbers or len(strays) > _MOST_STRAYS:
        return ""
    guesses = {label: _number_in(label) for label in strays}
    if guesses:
        column += f".replace({guesses!r})"
    text, notes = "\n".join(numbers), []
    if not all(map(is_marker, strays)):
        notes.append("Check the number that each label stands for")
    signs = set(re.sub(r"[\d.,eE+\n(\u2212-]", "", text))
    commas = [label for label in numbers if "," in label]
    if commas and all(map(_THOUSANDS.fullmatch, commas)):
        signs.add(",")
        if "." not in text and all(label.count(",") == 1 for label in commas):
            notes.append("If the comma is a decimal mark, read with decimal=','")
    elif commas:
        signs.update("." if "." in text else "")
        notes.append("Or read the file with decimal=','")
    if signs:
        pattern = f"[{''.join(sorted(signs))}]"
        column += f".str.replace({pattern!r}, '', regex=True)"
    for old, new in ((",", "."), ("(", "-"), ("\u2212", "-")):
        if old in text and old not in signs:
            column += f".str.replace({old!r}, {new!r})"
    return " ".join(
        [f" Convert it with pd.to_numeric({column}).", *map("{}.".format, notes)]
    )


def _number_in(label: str) -> str | None:
    """Return the one number in a label such as ``89 or older``."""
    found = re.findall(r"\d+(?:\.\d+)?", label)
    return found[0] if len(found) == 1 and not is_marker(label) else None
