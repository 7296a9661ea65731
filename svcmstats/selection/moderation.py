"""Whether a curve still varies once two other explanations are allowed for.

A regressor that acts nonlinearly and is correlated with the index looks moderated
(Simonsohn 2024). So does one that is correlated with a control whose own effect varies
(Blackwell and Olson 2022).
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from svcmstats._types import Bools, Floats
from svcmstats.core.groups import Groups
from svcmstats.design.changes import Cases, with_terms
from svcmstats.design.formula import Term, write
from svcmstats.exceptions import IdentificationError, SVCMError
from svcmstats.fitting.prepared import Prepared
from svcmstats.fitting.problem import Problem
from svcmstats.inference.tests import wald_test

# Constants are freed, narrowest term first, while the model has no more curves than
# this, and this many rows for each.
MOST_CURVES, ROWS_PER_CURVE = 40, 15
# The summary checks a curve if a correlation of its regressor is significant at this
# level, over all those that are looked at.
CORRELATION_LEVEL = 0.05
# To save time it first tries about this many rows of a large sample. A p-value there
# below the second figure settles the matter, since all the rows can only say more.
SAMPLE_ROWS, SETTLED = 10_000, 1e-4


@dataclass(frozen=True)
class Alternative:
    """A wider model; `held` names the terms that it could not treat as it should."""

    problem: Problem
    terms: tuple[Term, ...]
    held: tuple[str, ...] = ()

    def pvalues(self, labels: Sequence[str]) -> Floats:
        """Test whether the curves with these labels are constant."""
        series, own = self.problem.series, self.problem.design.labels
        tests = (wald_test(series, [own.index(each)], "constant") for each in labels)
        return np.array([test.pvalue for test in tests])


@dataclass(frozen=True)
class Moderation:
    """The models against which a problem's curves are tested again."""

    problem: Problem

    @cached_property
    def model(self) -> Alternative:
        """The model as it is."""
        return Alternative(self.problem, self.problem.source.encoder.terms)

    @cached_property
    def curvature(self) -> Alternative:
        """With ``vc(x, x)``, which is any smooth function, for each varying x."""
        return self._bend(self.model)

    @cached_property
    def controls(self) -> Alternative:
        """With the constant terms varying too."""
        return self._free(self.model)

    @cached_property
    def both(self) -> Alternative:
        """With curvature, and then the constant terms that are left varying."""
        return self._free(self.curvature)

    @property
    def formula(self) -> str | None:
        """The formula of `both`; None for a model built from arrays."""
        if self.problem.source.formula is None:
            return None
        return write(self.problem.design.response, self.both.terms)

    @cached_property
    def _cases(self) -> Cases:
        return Cases.from_source(self.problem.source)

    def _bend(self, start: Alternative) -> Alternative:
        encoder, found = self.problem.source.encoder, start
        for term in dict.fromkeys(Term(t.factors) for t in start.terms if t.index):
            for code in filter(self._is_continuous, term.factors):
                added = Term(term.factors, code)
                if added in found.terms:
                    continue
                if term.name in self.problem.design.endogenous:  # no index may be
                    found = replace(found, held=(*found.held, term.name))
                    continue
                # The smooth takes the place of any square that it would repeat.
                own = set(encoder.expressions[code].columns.values())
                rest = [t for t in found.terms if t.index or self._columns(t) != own]
                trials = [*found.terms, added], [*rest, added]
                found = self._first(found, trials) or found
        return found

    def _free(self, start: Alternative) -> Alternative:
        """Let constants vary along the model's own indices, all at once if they can."""
        design, encoder = self.problem.design, self.problem.source.encoder
        kinds = {t.index: t for t in reversed(encoder.terms) if t.index}
        room = min(MOST_CURVES, design.nobs // ROWS_PER_CURVE)
        room -= len(start.problem.design.curves)
        wanted, found = [], start
        # The square of a varying regressor is part of its effect, and no control.
        varying = {Term(t.factors) for t in start.terms if t.index and t.factors}
        variables = [self._columns(term) for term in varying]
        bare = dict.fromkeys(Term(term.factors) for term in start.terms)
        for term in sorted(
            bare, key=lambda t: (len(encoder.regressors[t.name]), t.factors != ())
        ):
            if term not in varying and self._columns(term) in variables:
                continue
            for index in dict.fromkeys(each.along for each in design.curves):
                curve = kinds[index].beside(term.factors)
                if curve in start.terms or self._follows(term, curve):
                    continue
                room -= len(encoder.regressors[term.name])
                if room >= 0 or not term.factors:
                    wanted.append(curve)
                else:
                    found = replace(found, held=(*found.held, term.name))
        if not wanted:
            return found
        if whole := self._first(found, [self._freed(found.terms, wanted)]):
            return whole
        for curve in wanted:
            found = self._first(found, [self._freed(found.terms, [curve])]) or found
        return found

    def _freed(self, terms: Sequence[Term], curves: Sequence[Term]) -> list[Term]:
        """Add curves in the place of the constant terms that they include."""
        kept = []
        for term in terms:
            included = Term(term.factors) == term and any(
                curve.factors == term.factors
                or (not curve.factors and self._follows(term, curve))
                or set(term.factors) == {*curve.factors, *curve.keys}
                for curve in curves
            )
            if not included:
                kept.append(term)
        # Each goes after the last curve on its index, so that one vc() holds them all.
        for curve in curves:
            last = max(j for j, term in enumerate(kept) if term.index == curve.index)
            first = min(j for j, term in enumerate(kept) if term.index == curve.index)
            own = [j for j, term in enumerate(kept) if term.factors == curve.factors]
            kept.insert(max([last, *own]) + 1 if curve.factors or own else first, curve)
        return kept

    def _first(
        self, start: Alternative, trials: Sequence[Sequence[Term]]
    ) -> Alternative | None:
        """Return the first of some models that the data identify."""
        problem = self.problem
        for terms in trials:
            with suppress(IdentificationError):
                source = with_terms(problem.source, self._cases, terms)
                prepared = Prepared(source.design, problem.outcome)
                wider = replace(problem, source=source, prepared=prepared)
                if wider.layers:
                    wider.layers.check()
                return Alternative(wider, tuple(terms), start.held)
        return None

    def _columns(self, term: Term) -> set[object]:
        expressions = self.problem.source.encoder.expressions
        return {n for code in term.factors for n in expressions[code].columns.values()}

    def _follows(self, term: Term, curve: Term) -> bool:
        """Say whether a term is a smooth function of an index alone, or holds it."""
        levels = self.problem.source.encoder.levels
        own = self._columns(term)
        alone = bool(own) and own <= self._columns(Term(curve.axes))
        return alone and not any(code in levels for code in term.factors)

    def _is_continuous(self, code: str) -> bool:
        values = self._cases.results[code].values
        if code in self.problem.source.encoder.levels or values.ndim != 1:
            return False
        return bool(((values > values.min()) & (values < values.max())).any())


def survives_in_sample(problem: Problem, labels: Sequence[str]) -> bool:
    """Say whether a part of a large sample already shows that these curves vary."""
    design, source, errors = problem.design, problem.source, problem.assumed
    if design.nobs < 3 * SAMPLE_ROWS or errors.is_serial:
        return False
    # Whole levels keep their fixed effects.
    units = design.absorbed[0].codes if design.absorbed else np.arange(design.nobs)
    used = (
        np.ones(len(source.table), dtype=bool) if source.keep is None else source.keep
    )
    marks = np.full(len(used), np.nan)
    marks[used] = np.where(units % (design.nobs // SAMPLE_ROWS), np.nan, 0)
    source = copy(source)
    source.missing = "drop"
    try:
        source, _ = source.with_factors([marks])
        assert source.keep is not None
        groups = []
        for each in errors.groups:
            levels, codes = np.unique(
                each.codes[source.keep[used]], return_inverse=True
            )
            groups.append(Groups(each.name, codes, len(levels)))
        if any(each.count < 2 for each in groups):
            return False
        errors = replace(errors, groups=tuple(groups))
        wider = Moderation(Problem.checked(source, errors, problem.outcome)).both
        present = set(labels) <= set(wider.problem.design.labels)
        return present and bool((wider.pvalues(labels) < SETTLED).all())
    except SVCMError:  # the part may lack what identifies a term
        return False


def exposed(problem: Problem) -> Bools:
    """Mark the curves whose regressors are correlated with an index or another column.

    The square of an index counts too. No correlation is too small to matter, since a
    spurious t statistic is about the correlation times the omitted term's own.
    """
    rows = problem.rows
    p, (*sums, weight) = rows.n_curves, rows.sums
    along = np.vstack([rows.u, (rows.u - rows.u.mean(axis=1, keepdims=True)) ** 2])
    along = (
        along - np.average(along, axis=1, weights=rows.weights)[:, None]
    ) * rows.roots
    cov = (rows.gram - np.outer(sums, sums) / weight)[:-1, :-1]
    variances = np.append(cov.diagonal(), (along**2).sum(axis=1))
    variances[: len(cov)][rows.levels.variances[:-1] == 0] = np.inf
    squares = np.hstack([cov[:p], rows.x @ along.T]) ** 2
    squares /= np.outer(variances[:p], variances).clip(1e-300)
    terms = [*(curve.term for curve in rows.curves), *problem.design.constant_terms]
    squares[:, : len(cov)][np.equal.outer(terms[:p], terms)] = 0
    critical = special.ndtri(CORRELATION_LEVEL / (2 * len(variances)))
    return (squares * rows.nobs > critical**2).any(axis=1)
