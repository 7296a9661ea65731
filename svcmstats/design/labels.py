"""Refuse labels that are probably not the levels which the user has in mind."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from svcmstats.design.advice import (
    column_code,
    is_marker,
    is_number,
    is_plain_number,
    not_numbers,
)
from svcmstats.design.columns import Column, kind_of
from svcmstats.exceptions import DataError

# Text with more levels than this, most of them digits, is taken for a mistake.
MAX_NUMERIC_LABELS = 20
_DIGITS = re.compile(r"[\s$€£(+-]*[.,]?\d[\d\s.,'/:eE+-]*[\s%$€£)]*")
# Characters of no width, which survive strip().
_INVISIBLE = "\x00\u200b\u2060\ufeff"


def check_levels(name: str, levels: Sequence[Any]) -> None:
    """Refuse levels that are one label typed in two ways, or ids that have merged."""
    if not levels:
        return
    ends = levels[0], levels[-1]
    if any(isinstance(end, float) and 2**53 <= abs(end) < np.inf for end in ends):
        raise DataError(
            f"{name} holds floats as long as {max(map(abs, ends)):.0f}, in which ids "
            "that differ in their last digits are the same. Read the column as text, "
            "or with dtype='Int64'."
        )
    if not any(isinstance(end, str) for end in ends):
        return
    spellings: dict[str, Any] = {}
    for level in levels:
        if (other := spellings.setdefault(_fold(str(level)), level)) is not level:
            column = column_code(name)
            raise DataError(
                f"{name} has the labels {other!a} and {level!a}, which differ only in "
                f"case, spaces or encoding. Merge them with {_merging(column, levels)}"
                f"; if they do differ, use the codes of pd.factorize({column})."
            )


def check_not_numbers(name: str, values: Column, levels: Sequence[Any]) -> None:
    """Refuse a factor without ``C`` that is a column of numbers, read as text."""
    numbers = [level for level in levels if is_number(level)]
    strays = [level for level in levels if not is_number(level)]
    spoilt = (
        (len(numbers) > len(strays) or all(map(is_marker, strays)))
        and numbers
        and not all(map(is_plain_number, levels))
    )
    if not spoilt and kind_of(values) == "text" and len(levels) > MAX_NUMERIC_LABELS:
        some = levels[:: len(levels) // MAX_NUMERIC_LABELS]
        spoilt = 2 * sum(bool(_DIGITS.fullmatch(str(s))) for s in some) > len(some)
    if spoilt:
        raise as_dummies(name, values, len(levels))


def check_dropped_labels(name: str, whole: Column, levels: Sequence[Any]) -> None:
    """Refuse digits that are text because of a marker in rows that are dropped."""
    if kind_of(whole) != "numeric" and all(map(is_plain_number, levels)):
        check_not_numbers(name, whole, pd.Series(whole).dropna().unique().tolist())


def as_dummies(name: str, values: Column, n_levels: int) -> DataError:
    """Describe numbers that would be taken for the levels of a factor."""
    rule = (
        f"they look like numbers, and would become {n_levels:,} dummies (write "
        f"C({name}) if that is meant)"
    )
    return not_numbers(name, values, rule)


def _fold(label: str) -> str:
    if not label.isascii():
        label = unicodedata.normalize("NFKC", label)
    return _tidy_spaces(label).casefold()


def _tidy_spaces(label: str) -> str:
    return " ".join(label.strip(" " + _INVISIBLE).split())


def _merging(column: str, levels: Sequence[Any]) -> str:
    """Write the calls that would merge the variants, and no more."""
    text = [str(level) for level in levels]
    if text != list(levels):
        column += ".astype('string')"
    normal = [unicodedata.normalize("NFKC", label) for label in text]
    if normal != text:
        column += ".str.normalize('NFKC')"
    if any(mark in label for label in text for mark in _INVISIBLE):
        column += f".str.strip({' ' + _INVISIBLE!a})"
    stripped = [_tidy_spaces(label) for label in normal]
    if stripped != normal:
        outer = stripped == [label.strip() for label in normal]
        column += ".str.strip()" if outer else ".str.split().str.join(' ')"
    if len(set(map(str.casefold, stripped))) < len(set(stripped)):
        column += ".str.casefold()"
    return column
