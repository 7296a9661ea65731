"""Turn terms into columns, with patsy's contrasts, names and order.

Only this module imports names that patsy does not publish: its public calls choose
contrasts only while they evaluate the data. They are why patsy has an upper bound.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
from pandas.api.types import is_list_like
from patsy import PatsyError, Treatment
from patsy import Term as PatsyTerm
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term

from svcmstats._types import Floats, Ints
from svcmstats.design.columns import (
    Column,
    check_finite,
    count,
    factorise,
    kind_of,
    looks_numeric,
    not_numbers,
)
from svcmstats.design.expression import Evaluated, Expression
from svcmstats.design.formula import INTERCEPT, Formula, Term
from svcmstats.exceptions import DataError, IdentificationError

MAX_CURVES = 200
MAX_CONSTANTS = 2_000
# Text with more levels than this, most of them digits, is taken for a mistake.
_MAX_NUMERIC_LABELS = 20

# For each block of a term's columns, its factors that are categorical there, and
# whether they get a column for every level.
Scheme = list[dict[str, bool]]


@dataclass(frozen=True)
class Regressor:
    """One column of the model: a product of parts.

    A part is an expression's code, with None if it is one column of numbers, the
    position of the column if it has several, or a value for each of its levels.
    """

    name: str
    parts: tuple[tuple[str, int | Floats | None], ...]


def find_levels(
    code: str, result: Evaluated, is_column: bool
) -> tuple[Ints, list[Any]] | None:
    """Return the codes and levels of a categorical factor, and None for numbers."""
    values, kind = result.values, kind_of(result.values)
    if not result.declared:
        if kind == "numeric" and (is_column or values.dtype.kind != "b"):
            return None
        if kind not in ("numeric", "text", "categorical"):
            rule = f"a regressor must be numbers, or C({code}) for a dummy each"
            raise not_numbers(code, values, rule)
    codes, levels = factorise(code, values)
    if result.levels is not None:
        if not is_list_like(result.levels):
            raise DataError(f"In {code}, levels must be a list, such as ['a', 'b'].")
        present = set(levels)
        ordered = [level for level in result.levels if level in present]
        return recode(code, codes, levels, ordered), ordered
    if kind == "text" and not result.declared and len(levels) > _MAX_NUMERIC_LABELS:
        some = levels[:: len(levels) // _MAX_NUMERIC_LABELS]
        if 2 * sum(map(looks_numeric, some)) > len(some):
            rule = (
                f"they look like numbers, and would become {len(levels):,} dummies "
                f"(write C({code}) if that is meant)"
            )
            raise not_numbers(code, values, rule)
    return codes, levels


def code_factors(
    formula: Formula,
    expressions: Mapping[str, Expression],
    results: Mapping[str, Evaluated],
) -> tuple[dict[str, Column], dict[str, list[Any]]]:
    """Return each factor's numbers or codes, and the levels of the categorical ones."""
    values, levels = {code: results[code].values for code in formula.factors}, {}
    for code in formula.factors:
        if found := find_levels(code, results[code], expressions[code].program is None):
            values[code], levels[code] = found
    return values, levels


def recode(code: str, codes: Ints, found: Sequence[Any], known: Sequence[Any]) -> Ints:
    """Translate codes for the levels `found` into codes for the levels `known`."""
    positions = {level: position for position, level in enumerate(known)}
    if unseen := [level for level in found if level not in positions]:
        listed = ", ".join(map(repr, known[:8])) + (", ..." if len(known) > 8 else "")
        raise DataError(
            f"{code} has the level {unseen[0]!r}, which is not among the model's "
            f"levels ({listed}). Recode or remove those rows."
        )
    return np.array([positions[level] for level in found], dtype=np.intp)[codes]


def choose_schemes(
    terms: Iterable[Term], categorical: Collection[str]
) -> dict[Term, Scheme]:
    """Order the terms as patsy does, and choose a coding of full rank for them.

    Varying and constant terms are coded together: apart, a factor would repeat the
    intercept. The keys are terms without their index.
    """
    groups: dict[frozenset[str], list[Term]] = {frozenset(): []}
    for term in dict.fromkeys(Term(term.factors) for term in terms):
        numeric = frozenset(code for code in term.factors if code not in categorical)
        groups.setdefault(numeric, []).append(term)
    schemes = {}
    for numeric, group in groups.items():
        covered: set[Any] = set()
        for term in sorted(group, key=lambda term: len(term.factors)):
            patsy_term = PatsyTerm(term.factors)
            schemes[term] = pick_contrasts_for_term(patsy_term, numeric, covered)
    return schemes


def check_size(widths: Iterable[tuple[Term, int]]) -> None:
    """Refuse a model with too many columns, given the number that each term has."""
    widths = list(widths)
    for varying, limit, noun in (
        (True, MAX_CURVES, "curves"),
        (False, MAX_CONSTANTS, "constant columns"),
    ):
        sizes = [(n, t.name) for t, n in widths if (t.index is not None) == varying]
        if (total := sum(n for n, _ in sizes)) > limit:
            largest, name = max(sizes)
            raise DataError(
                f"The model has {total:,} {noun}, and the limit is {limit:,}. The "
                f"largest term, {name}, has {largest:,}. Use fewer terms or levels; "
                "for fixed effects, pass the factor as absorb= instead."
            )


def code_terms(
    formula: Formula,
    results: Mapping[str, Evaluated],
    levels: Mapping[str, Sequence[Any]],
) -> dict[Term, tuple[Regressor, ...]]:
    """Describe the columns of each term, without building them."""
    schemes = choose_schemes(formula.terms, levels)

    def width(code: str, block: dict[str, bool]) -> int:
        if code not in levels:
            return prod(results[code].values.shape[1:])
        return len(levels[code]) - (not block[code]) if code in block else 1

    widths = {
        term: sum(prod(width(code, block) for code in term.factors) for block in scheme)
        for term, scheme in schemes.items()
    }
    check_size((term, widths[Term(term.factors)]) for term in formula.terms)

    def options(code: str, block: dict[str, bool]) -> list[tuple[str, Any]]:
        if code not in levels:
            if (columns := width(code, block)) == 1:
                return [(code, (code, None))]
            return [(f"{code}[{j}]", (code, j)) for j in range(columns)]
        try:
            contrast = _contrast(results[code].contrast, levels[code], block[code])
        except (PatsyError, LookupError, TypeError, ValueError) as error:
            message = f"The contrast of {code} cannot be used: {error}."
            raise formula.error(message, code) from error
        pairs = zip(contrast.column_suffixes, contrast.matrix.T, strict=True)
        return [(code + suffix, (code, values)) for suffix, values in pairs]

    coded = {}
    for term, scheme in schemes.items():
        if not widths[term]:
            raise IdentificationError(
                f"{term.name} has a factor with 1 level in the rows used, but needs "
                "at least 2. Remove the term."
            )
        regressors = []
        for block in scheme:
            codes = [c for c in term.factors if c in block or c not in levels]
            # patsy lets the leftmost factor change fastest.
            for chosen in product(*(options(code, block) for code in codes[::-1])):
                name = ":".join(name for name, _ in chosen[::-1]) or INTERCEPT
                regressors.append(Regressor(name, tuple(part for _, part in chosen)))
        coded[term] = tuple(regressors)
    return coded


def _contrast(contrast: Any, levels: Sequence[Any], full: bool) -> Any:
    coded = code_contrast_matrix(full, levels, contrast, default=Treatment)
    if len(coded.matrix) != len(levels):
        rows = count(len(coded.matrix), "row")
        raise ValueError(f"it has {rows} for the {len(levels)} levels in use")
    return coded


def fill(
    regressors: Sequence[Regressor], values: Mapping[str, Column], n_rows: int
) -> Floats:
    """Build one row for each regressor, from numbers and from factors' codes."""
    matrix = np.empty((len(regressors), n_rows))
    for row, regressor in zip(matrix, regressors, strict=True):
        if not regressor.parts:
            row[:] = 1
        for position, (code, choice) in enumerate(regressor.parts):
            part = values[code]
            if choice is not None:
                part = part[:, choice] if isinstance(choice, int) else choice[part]
            if position:
                with np.errstate(over="ignore"):
                    row *= part
            else:
                row[:] = part
        if len(regressor.parts) > 1:
            check_finite(regressor.name, row)
    return matrix
