"""The data variables that a user names, and the changes whose effects are wanted."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from svcmstats._types import Terms
from svcmstats.core.scaling import measure_levels
from svcmstats.core.sums import Extremes
from svcmstats.design import Source
from svcmstats.design.advice import as_numbers
from svcmstats.design.changes import Cases, Variable, mean_expressions
from svcmstats.design.columns import factorise, kind_of
from svcmstats.design.formula import INTERCEPT, suggest
from svcmstats.exceptions import OptionError
from svcmstats.partitioned.passes import add_over
from svcmstats.partitioned.source import PartitionedSource

T = TypeVar("T")


class Change(NamedTuple):
    """A move of one variable from a base level to another, or else its slope.

    Attributes
    ----------
    levels : (base, level) or None
    bounds, deviation
        For a slope, the variable's range and standard deviation.
    curve : int or None
        The curve whose index the effect is traced along.
    """

    label: str
    variable: Variable
    levels: tuple[Any, Any] | None
    curve: int | None
    bounds: tuple[float, float] = (-np.inf, np.inf)
    deviation: float = 1.0


@dataclass(frozen=True)
class Variables:
    """The variables of one model, whose rows may lie in partitions."""

    source: Source

    def total(self, work: Callable[[Cases], T]) -> T:
        """Return the result of `work`, which must add up over parts of the rows."""
        source = self.source
        if not isinstance(source, PartitionedSource):
            return work(self._cases)
        reader, shared = source.reader, (source.encoder, mean_expressions(source), None)

        def each(partition: Any) -> T | None:
            if (own := reader.read(partition)) is None:
                return None
            return work(Cases(*shared, own.rows, own.results, own.weights))

        return add_over(source.frame, each)  # type: ignore[return-value]

    @cached_property
    def _cases(self) -> Cases:
        return Cases.from_source(self.source)

    def codes(self, variable: Variable) -> list[str]:
        """Return the expressions that change with a variable."""
        expressions = mean_expressions(self.source)
        return [code for code, each in expressions.items() if variable.enters(each)]

    def bounds(self, variable: Variable) -> tuple[float, float]:
        """Return the range of a variable, which must hold numbers."""

        def work(cases: Cases) -> Extremes:
            values = cases.used(variable, cases.values(variable))
            rule = "other terms can follow the index only through numbers"
            return Extremes.of(as_numbers(variable.name, values, rule).astype(float))

        found = self.total(work)
        return float(found.low), float(found.high)

    def find(self, names: Terms, dummy: bool) -> list[Change]:
        """Return the changes that names call for.

        The default is the variables of the varying regressors, else of all of them.
        """
        if names is not None:
            listed = [names] if isinstance(names, str) else names
            found = [each for name in listed for each in self._named(name, dummy)]
        else:
            terms = self.source.encoder.terms
            varying = self._columns(t.factors for t in terms if t.index is not None)
            chosen = varying or self._columns(t.factors for t in terms)
            found = [c for v in chosen for c in self._changes(v, dummy, quiet=True)]
        if not found:
            raise OptionError(
                "No regressor has a marginal effect. Name a variable, such as an index."
            )
        return list({(each.label, each.curve): each for each in found}.values())

    def _columns(self, terms: Iterable[tuple[str, ...]]) -> list[Variable]:
        expressions = self.source.encoder.expressions
        used = (expressions[code] for factors in terms for code in factors)
        names = dict.fromkeys(name for each in used for name in each.columns.values())
        return [Variable(name) for name in names]

    def _named(self, name: str, dummy: bool) -> list[Change]:
        """Read a column, an expression, a level such as ``g[T.b]``, or a curve."""
        design, encoder = self.source.design, self.source.encoder
        expressions = mean_expressions(self.source)
        columns = [c for each in expressions.values() for c in each.columns.values()]
        if name in columns:
            return self._changes(Variable(name), dummy)
        curves = [j for j, curve in enumerate(design.curves) if curve.label == name]
        wanted = design.curves[curves[0]].regressor if curves else str(name)
        if wanted == INTERCEPT:
            raise OptionError(
                f"{name} is an intercept, which has no marginal effect. Use predict()."
            )
        for code, each in expressions.items():
            if "".join(wanted.split()).startswith("".join(code.split())):
                plain = each.program is None
                variable = Variable(each.columns["_0"] if plain else code, not plain)
                found = self._changes(variable, dummy, code)
                if "".join(wanted.split()) != "".join(code.split()):
                    found = [
                        c
                        for c in found
                        if wanted in (c.label, c.label.replace("[T.", "["))
                    ]
                if found:
                    return [c._replace(curve=curves[0]) if curves else c for c in found]
        hint = suggest(
            str(name), map(str, [*columns, *encoder.expressions]), "variables"
        )
        raise OptionError(f"{name!r} is not a variable of the model's terms. {hint}")

    def _changes(
        self, variable: Variable, dummy: bool, label: str = "", quiet: bool = False
    ) -> list[Change]:
        """Return one slope, or the change from the base to each other level."""
        source, codes = self.source, self.codes(variable)
        encoder, label = source.encoder, label or str(variable.name)
        if not codes:  # it enters only through summaries of other rows
            each = mean_expressions(source).values()
            named = (e.code for e in each if variable.name in e.columns.values())
            return [c for n in named for c in self._changes(Variable(n, True), dummy)]
        curve = self._leading_curve(codes)
        factors = [code for code in codes if code in encoder.levels]
        # Only through comparisons, as in I(age > 65), a number has no slope to give.
        stepped = len(factors) == len(codes)
        flags = stepped and all(_is_flag(encoder.levels[code]) for code in factors)

        def survey(cases: Cases) -> tuple[_Seen, Any, Any]:
            values = cases.used(variable, cases.values(variable))
            kind = kind_of(values) if values.ndim == 1 else "matrix"
            if kind == "matrix" or (
                kind not in ("numeric", "text", "categorical") and not stepped
            ):
                return _Seen(()), 0, 0
            if kind != "numeric" or (stepped and not flags):
                return _Seen(tuple(factorise(label, values)[1])), 0, 0
            numbers = values[values == values].astype(float)
            ends = Extremes.of(numbers)
            inner = numbers[(numbers > ends.low) & (numbers < ends.high)][:1]
            some = np.array([ends.low, *inner, ends.high]).astype(values.dtype)
            levels = measure_levels([numbers], None)
            return _Seen(tuple(some.tolist())), ends, levels

        found, ends, moments = self.total(survey)
        levels = (
            sorted(set(found.levels)) if ends else list(dict.fromkeys(found.levels))
        )
        if ends and len(levels) == 2 and (dummy or stepped):
            return [Change(label, variable, (levels[0], levels[1]), curve)]
        if ends and len(levels) > 1 and not stepped:
            bounds, deviation = (ends.low, ends.high), np.sqrt(moments.variances[0])
            return [Change(label, variable, None, curve, bounds, deviation)]
        if ends and len(levels) > 2:
            return [c for n in factors for c in self._changes(Variable(n, True), dummy)]
        if len(levels) < 2:
            if quiet:
                return []
            raise OptionError(
                f"{label} has no marginal effect, which needs one column that holds "
                "numbers or levels, and at least two of them."
            )
        base, *others = self._ordered(factors, levels)
        if _is_flag(levels):
            return [Change(label, variable, (base, others[0]), curve)]
        return [Change(f"{label}[T.{v}]", variable, (base, v), curve) for v in others]

    def _ordered(self, factors: list[str], levels: list[Any]) -> list[Any]:
        """Put levels in the model's order, after the one that its dummies leave out."""
        encoder = self.source.encoder
        for code in factors:
            if set(known := encoder.levels[code]) == set(levels):
                columns = (c for each in encoder.regressors.values() for c in each)
                contrasts = [v for c in columns for own, v in c.parts if own == code]
                base = np.abs(contrasts).any(axis=0).argmin()  # type: ignore[arg-type]
                return [known[base], *known[:base], *known[base + 1 :]]
        return levels

    def _leading_curve(self, codes: list[str]) -> int | None:
        """Return the first curve that the expressions enter, else the very first."""
        design, terms = self.source.design, self.source.encoder.terms
        entered = {term.name for term in terms if set(term.factors) & set(codes)}
        ranks = [
            (curve.term not in entered, design.indices[curve.index].name not in codes)
            for curve in design.curves
        ]
        return ranks.index(min(ranks)) if ranks else None


@dataclass(frozen=True)
class _Seen:
    """The levels that parts of the rows show; for numbers, up to three from each."""

    levels: tuple[Any, ...]

    def __add__(self, other: _Seen) -> _Seen:
        return _Seen(self.levels + other.levels)


def _is_flag(levels: list[Any]) -> bool:
    return all(isinstance(level, bool) for level in levels)
