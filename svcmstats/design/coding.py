"""Turn terms into columns, with patsy's contrasts, names and order.

Only this module imports names that patsy does not publish: its public calls choose
contrasts only while they evaluate the data. They are why patsy has an upper bound.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from numbers import Integral
from typing import Any

import numpy as np
from pandas.api.types import is_list_like
from patsy import PatsyError, Sum, Treatment
from patsy import Term as PatsyTerm
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term

from svcmstats._types import Floats, Ints
from svcmstats.design.advice import not_numbers
from svcmstats.design.columns import (
    Column,
    check_finite,
    count,
    factorise,
    kind_of,
)
from svcmstats.design.expression import Evaluated, Expression
from svcmstats.design.formula import INTERCEPT, Formula, Term, curve_label
from svcmstats.design.labels import check_levels, check_not_numbers
from svcmstats.exceptions import DataError, IdentificationError

MAX_CURVES = 200
MAX_CONSTANTS = 2_000
# The values, eight bytes each, that dummies and interactions may add to the data's.
MAX_ADDED_VALUES = 500_000_000
# The part of a boolean that is one where it is false.
NOT = "not"

# For each block of a term's columns, its factors that are categorical there, and
# whether they get a column for every level.
Scheme = list[dict[str, bool]]


@dataclass(frozen=True)
class Regressor:
    """One column of the model: a product of parts.

    A part is an expression's code, with None if it is one column of numbers, the
    position of the column if it has several, a value for each of its levels, or `NOT`.
    """

    name: str
    parts: tuple[tuple[str, int | str | Floats | None], ...]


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
    return codes, levels


def find_booleans(
    formula: Formula, results: Mapping[str, Evaluated], levels: Collection[str]
) -> tuple[str, ...]:
    """Name the boolean columns, which stay numbers but are coded as factors are."""
    return tuple(
        code
        for code in formula.factors
        if code not in levels
        and results[code].edition > 1
        and results[code].values.dtype.kind == "b"
        and results[code].values.ndim == 1
    )


def give_every_level(
    formula: Formula, categorical: Collection[str], absorbs: bool
) -> Formula:
    """Let the factor of each ``vc(0 + g, u)`` take the place of what it adds up to.

    Curves with a reference hold no level. So unless the model `absorbs` fixed effects,
    the factor's constants take that place.
    """

    def numbers(term: Term) -> frozenset[str]:
        return frozenset(code for code in term.factors if code not in categorical)

    def is_factor(term: Term) -> bool:
        return len(numbers(term)) < len(term.factors)

    terms, first = list(formula.terms), dict[Any, Term]()
    for given in sorted(formula.every_level, key=lambda term: len(term.factors)):
        term = next(
            t
            for t in terms
            if t.index == given.index and {*t.factors} == {*given.factors}
        )
        if is_factor(term):
            first.setdefault((numbers(term), term.index), term)
    for term in first.values():
        rest = [t for t in terms if t.index or {*t.factors} != numbers(term)]
        if term.is_pinned and rest != terms and not absorbs:
            rest = list(dict.fromkeys([*rest, Term(term.factors)]))
        terms = rest
        rival = next(t for t in terms if numbers(t) == numbers(term) and is_factor(t))
        if rival.factors != term.factors:  # the first factor gets every level
            terms.remove(term)
            terms.insert(terms.index(rival), term)
    for term in first.values():
        scheme = choose_schemes(terms, categorical)[Term(term.factors)]
        if len(scheme) > 1 or not all(scheme[0].values()):
            rivals = [t for t in terms if numbers(t) == numbers(term) and t != term]
            other = curve_label(rivals[0].name, rivals[0].index)
            message = (
                f"A curve for every level of {term.name} leaves no room for "
                f"{other if rivals[0].index else rivals[0].name}. Remove that term, or "
                "the 0 +."
            )
            raise formula.error(message, term.factors[0])
    return replace(formula, terms=tuple(terms), every_level=())


def code_factors(
    formula: Formula,
    expressions: Mapping[str, Expression],
    results: Mapping[str, Evaluated],
) -> tuple[dict[str, Column], dict[str, list[Any]]]:
    """Return each factor's numbers or codes, and the levels of the categorical ones."""
    values, levels = {code: results[code].values for code in formula.factors}, {}
    for code in formula.factors:
        if found := find_levels(code, results[code], expressions[code].is_bare):
            values[code], levels[code] = found
            _check_labels(code, results[code], levels[code])
    return values, levels


def _check_labels(code: str, result: Evaluated, levels: Sequence[Any]) -> None:
    if result.edition > 1 and result.levels is None:
        check_levels(code, levels)
        if not result.declared and kind_of(result.values) != "numeric":
            check_not_numbers(code, result.values, levels)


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


def check_values(n_rows: int, widths: Iterable[tuple[Term, int]]) -> None:
    """Refuse a model whose columns would dwarf the data that they come from."""
    sizes = [(n, term.name) for term, n in widths]
    if (added := n_rows * sum(n - 1 for n, _ in sizes)) > MAX_ADDED_VALUES:
        largest, name = max(sizes)
        raise DataError(
            f"Coding the model's terms in {n_rows:,} rows would add "
            f"{added / 125e6:.1f} GB to the data, and the limit is "
            f"{MAX_ADDED_VALUES / 125e6:.0f} GB. The largest term, {name}, has "
            f"{largest:,} columns. For fixed effects, pass the factor as absorb=."
        )


def code_terms(
    formula: Formula,
    results: Mapping[str, Evaluated],
    levels: Mapping[str, Sequence[Any]],
) -> dict[Term, tuple[Regressor, ...]]:
    """Describe the columns of each term, without building them."""
    booleans = find_booleans(formula, results, levels)
    schemes = choose_schemes(formula.terms, {*levels, *booleans})

    def width(code: str, block: dict[str, bool]) -> int:
        if code in booleans:
            return 1 + block.get(code, False)
        if code not in levels:
            return prod(results[code].values.shape[1:])
        return len(levels[code]) - (not block[code]) if code in block else 1

    widths = {
        term: sum(prod(width(code, block) for code in term.factors) for block in scheme)
        for term, scheme in schemes.items()
    }
    sizes = [(term, widths[Term(term.factors)]) for term in formula.terms]
    check_size(sizes)
    if any(results[code].edition > 1 for code in formula.factors):
        check_values(len(results[formula.factors[0]].values), sizes)

    def options(code: str, block: dict[str, bool]) -> list[tuple[str, Any]]:
        if code in booleans and block[code]:
            return [(f"{code}[False]", (code, NOT)), (f"{code}[True]", (code, None))]
        if code not in levels:
            if (columns := width(code, block)) == 1:
                return [(code, (code, None))]
            return [(f"{code}[{j}]", (code, j)) for j in range(columns)]
        try:
            contrast = _contrast(results[code], levels[code], block[code])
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
            codes = [
                c for c in term.factors if c in block or c not in (*levels, *booleans)
            ]
            # patsy lets the leftmost factor change fastest.
            for chosen in product(*(options(code, block) for code in codes[::-1])):
                name = ":".join(name for name, _ in chosen[::-1]) or INTERCEPT
                regressors.append(Regressor(name, tuple(part for _, part in chosen)))
        coded[term] = tuple(regressors)
    return coded


def _contrast(result: Evaluated, levels: Sequence[Any], full: bool) -> Any:
    contrast = result.contrast
    if result.edition > 1:
        contrast = _by_declared_position(result, levels)
    coded = code_contrast_matrix(full, levels, contrast, default=Treatment)
    if len(coded.matrix) != len(levels):
        rows = count(len(coded.matrix), "row")
        raise ValueError(f"it has {rows} for the {len(levels)} levels in use")
    return coded


def _by_declared_position(result: Evaluated, levels: Sequence[Any]) -> Any:
    """Count ``Treatment(1)`` among all the categories, in use or not, as patsy does."""
    contrast, declared = result.contrast, result.levels
    if declared is None:
        declared = getattr(result.values, "categories", levels)
    declared = list(declared)
    for kind, name in ((Treatment, "reference"), (Sum, "omit")):
        given = getattr(contrast, name) if type(contrast) is kind else None
        if given is None or declared == levels:
            continue
        if given not in declared and isinstance(given, Integral):
            given = declared[int(given)]
        if given not in levels:
            raise ValueError(f"its base level {given!r} is in none of the rows used")
        contrast = kind(given)
    return contrast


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
            if isinstance(choice, str):
                part = 1.0 - part
            elif choice is not None:
                part = part[:, choice] if isinstance(choice, int) else choice[part]
            if position:
                with np.errstate(over="ignore"):
                    row *= part
            else:
                row[:] = part
        if len(regressor.parts) > 1:
            check_finite(regressor.name, row)
    return matrix
