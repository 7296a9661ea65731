"""Which terms need instruments, and the instruments' columns."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from svcmstats.design.coding import code_factors, code_terms, fill
from svcmstats.design.columns import count
from svcmstats.design.design import Design
from svcmstats.design.expression import Evaluated, Expression
from svcmstats.design.extras import Extras
from svcmstats.design.formula import Formula, Term, suggest
from svcmstats.exceptions import IdentificationError, OptionError

# The data's columns that a term reads, each with the shortest lag at which it does.
Reads = dict[Hashable, int]
# How many periods back each step of these calls looks.
_STEPS = {"shift": 1, "lag": 1, "lead": -1}


def with_instruments(
    design: Design,
    terms: Sequence[Term],
    extras: Extras,
    expressions: Mapping[str, Expression],
    results: Mapping[str, Evaluated],
) -> Design:
    """Mark the design's endogenous terms, and add the excluded instruments."""
    find = endogenous_terms if design.edition > 1 else _named_terms
    endogenous = find(terms, extras, expressions)
    exogenous = [term for term in terms if term.name not in endogenous]
    whole = Formula("", "", (*exogenous, *extras.instruments), {})
    values, levels = code_factors(whole, expressions, results)
    coded = code_terms(whole, results, levels)
    columns = [column for term in extras.instruments for column in coded[term]]
    names = tuple(column.name for column in columns)
    design = replace(design, endogenous=endogenous, instrument_names=names)
    regressors = [*(curve.regressor for curve in design.curves), *design.constants]
    pairs = zip(regressors, design.is_endogenous, strict=True)
    needy = list(dict.fromkeys(name for name, is_needy in pairs if is_needy))
    if len(names) < len(needy):
        named = {term.name for term in extras.endogenous}
        because = " A term that shares a variable with an endogenous one is endogenous."
        raise IdentificationError(
            f"The model has {count(len(needy), 'endogenous regressor')} "
            f"({', '.join(needy)}) but {count(len(names), 'instrument')} "
            f"({', '.join(names)}).{'' if named.issuperset(endogenous) else because} "
            "Give at least one instrument for each."
        )
    return replace(design, instruments=fill(columns, values, design.nobs))


def endogenous_terms(
    terms: Sequence[Term], extras: Extras, expressions: Mapping[str, Expression]
) -> tuple[str, ...]:
    """Name the terms that read an endogenous variable, in whatever expression.

    The variables of a named term are endogenous, except those that the model declares
    exogenous by using them in an index or an instrument. Earlier values of an
    endogenous variable count as other variables.
    """

    def reads(term: Term) -> Reads:
        found: Reads = {}
        for code in term.factors:
            for column, lag in _lags(expressions[code]):
                found[column] = min(lag, found.get(column, lag))
        return found

    indices = [Term((index,)) for index in _indices(terms)]
    named = [reads(each) for each in extras.endogenous]
    variables: Reads = {}
    for own in named:
        # In "x + x:w", x accounts for the interaction, and w is left alone.
        if any(other.items() < own.items() for other in named):
            continue
        for term in (*indices, *extras.instruments):
            shared = _shared(reads(term), own)
            if not (own := {k: lag for k, lag in own.items() if k not in shared}):
                raise OptionError(
                    f"The index {term.name} cannot be endogenous; only regressors can."
                    if term in indices
                    else f"{term.name} is endogenous, so it is no instrument."
                )
        variables |= {k: max(lag, variables.get(k, lag)) for k, lag in own.items()}
    found = [term.name for term in terms if _shared(reads(term), variables)]
    for term, own in zip(extras.endogenous, named, strict=True):
        if not any(_shared(reads(each), own) for each in terms if each.name in found):
            hint = suggest(term.name, [each.name for each in terms], "terms")
            raise OptionError(
                f"endogenous names {term.name}, which is not in the model. {hint}"
            )
    in_model = {frozenset(term.factors) for term in terms}
    for term in extras.instruments:
        if frozenset(term.factors) in in_model:
            raise OptionError(
                f"{term.name} is in the model, where it is its own instrument. "
                "List in instruments only what the model leaves out."
            )
    return tuple(dict.fromkeys(found))


def _named_terms(
    terms: Sequence[Term], extras: Extras, expressions: Mapping[str, Expression]
) -> tuple[str, ...]:
    """Apply the first edition's rule: a term must hold the named one, or its column."""

    def parts(term: Term) -> set[Hashable]:
        own = [expressions[code] for code in term.factors]
        columns = (c for e in own if not e.takes_missing for c in e.columns.values())
        return {*term.factors, *columns}

    found = (
        t.name for n in extras.endogenous for t in terms if parts(t) >= {*n.factors}
    )
    return tuple(dict.fromkeys(found))


def _indices(terms: Sequence[Term]) -> list[str]:
    return list(dict.fromkeys(code for term in terms for code in term.axes))


def _shared(reads: Reads, variables: Reads) -> set[Hashable]:
    """Return the variables that are read at their endogenous date, or later."""
    return {k for k, lag in reads.items() if k in variables and lag <= variables[k]}


def _lags(expression: Expression) -> Iterator[tuple[Hashable, int]]:
    """Yield each use of a column, with the periods by which it is lagged."""

    def walk(node: ast.AST, lag: int) -> Iterator[tuple[Hashable, int]]:
        if isinstance(node, ast.Name) and node.id in expression.columns:
            yield expression.columns[node.id], lag
        if isinstance(node, ast.Call):
            lag += _periods(node, expression)
        for child in ast.iter_child_nodes(node):
            yield from walk(child, lag)

    if expression.program is None:
        return ((column, 0) for column in expression.columns.values())
    return walk(ast.parse(expression.program, mode="eval"), 0)


def _periods(call: ast.Call, expression: Expression) -> int:
    """Return how far back a call looks; zero unless it is plainly a lag or a lead."""
    is_method = isinstance(call.func, ast.Attribute)
    step = _STEPS.get(getattr(call.func, "attr" if is_method else "id", ""), 0)
    given = call.args[0 if is_method else 1 :]
    given += [each.value for each in call.keywords if each.arg != "fill_value"]
    if not step or not given:
        return step
    if isinstance(given[0], ast.Name):
        return step * int(expression.variables.get(given[0].id, 0))
    try:
        return step * int(ast.literal_eval(given[0]))
    except ValueError:
        return 0
