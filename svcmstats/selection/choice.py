"""Choosing which coefficients vary, and the state of that choice."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from svcmstats.core.progress import working
from svcmstats.design.formula import curve_label
from svcmstats.design.identification import check_row_count
from svcmstats.exceptions import IdentificationError, OptionError, check_choice
from svcmstats.fitting.dependence import check_gls
from svcmstats.fitting.options import FitOptions
from svcmstats.fitting.problem import Problem, sparing_blas
from svcmstats.selection.bic import bic, bic_star
from svcmstats.selection.candidates import Candidates, Ranking
from svcmstats.selection.crossvalidation import modified_cv, simplified_cv
from svcmstats.selection.diagnostics import strength
from svcmstats.selection.robust import Evidence, weigh
from svcmstats.selection.shrinkage import shrinkage

_FORMS = {"bic": bic, "bic_star": bic_star}
_PATHS = {
    "simplified_cv": simplified_cv,
    "modified_cv": modified_cv,
    "shrinkage": shrinkage,
}
CRITERIA = ("robust", *_FORMS, *_PATHS)


@dataclass(frozen=True, eq=False)
class Choice:
    """A criterion's ranking of models; `held` are terms that could not vary."""

    criterion: str
    problem: Problem
    candidates: Candidates
    ranking: Ranking
    evidence: Evidence | None
    held: list[str]

    @property
    def varying(self) -> list[str]:
        """The terms that vary in the best model."""
        return self.candidates.named(self.ranking.models[0])

    @property
    def constant(self) -> list[str]:
        """The other candidates."""
        return self.candidates.named(~self.ranking.models[0]) + self.held

    def verdicts(self) -> pd.DataFrame:
        """Tabulate whether each candidate varies, and on what evidence."""
        ranking, evidence = self.ranking, self.evidence
        columns: dict[str, Any] = {"varies": ranking.models[0]}
        columns["margin"] = ranking.margins
        if evidence is not None:
            columns["evidence"] = evidence.log_factors
            columns["strength"] = [strength(each) for each in evidence.log_factors]
            columns["design_effect"] = evidence.design_effects
        return pd.DataFrame(columns, pd.Index(self.candidates.names, name="term"))


@working("Selecting")
@sparing_blas
def choose(
    problem: Problem,
    criterion: str,
    scope: str,
    options: FitOptions,
    cov_type: str | None,
    cov_kwds: Mapping[str, Any] | None,
    gls: bool = False,
) -> Choice:
    """Rank the models in which the ``"vc"`` terms, or ``"all"`` terms, may vary."""
    criterion = check_choice("criterion", criterion, CRITERIA)
    scope = check_choice("candidates", scope, ("vc", "all"))
    _check(problem, criterion, options)
    problem, held = problem.with_errors(cov_type, cov_kwds).with_gls(gls), list[str]()
    if gls and criterion != "robust":
        raise OptionError(f"criterion={criterion!r} cannot use gls=True. Use 'robust'.")
    if gls:
        check_gls(problem)
    if scope == "all":
        problem, held = _free_all(problem)
    terms, evidence = Candidates.from_design(problem.design), None
    if criterion == "robust":
        evidence = weigh(problem, terms)
        ranking = evidence.rank()
    else:
        full = problem.fit_kernel(options)
        if criterion in _PATHS:
            ranking = _PATHS[criterion](problem, full, terms, options)
        else:
            ranking = _FORMS[criterion](problem, full, terms).rank()
            ranking = replace(ranking, width=full.bandwidth.width)
    return Choice(criterion, problem, terms, ranking, evidence, held)


def _check(problem: Problem, criterion: str, options: FitOptions) -> None:
    """Refuse models and options that the criterion cannot use."""
    if not problem.design.curves:
        raise OptionError(
            "select() needs an index, and the model has no vc term. Wrap the terms "
            "that may vary, as in 'y ~ vc(1 + x1 + x2, u)'."
        )
    if criterion == "robust" and (given := options.given(("bw", "kernel"))):
        raise OptionError(
            f"{given[0]} does not apply to criterion='robust', which uses no kernel. "
            "Leave it out, or choose another criterion such as 'bic'."
        )
    if criterion != "robust" and problem.features:
        raise OptionError(
            f"criterion={criterion!r} cannot judge a model with "
            f"{' and '.join(sorted(problem.features))}. Use criterion='robust'."
        )


def _free_all(problem: Problem) -> tuple[Problem, list[str]]:
    """Let the constant terms vary with every index; also return those that cannot."""
    design = problem.design
    free = [curve_label(c.term, c.along) for c in design.curves]
    indices = dict.fromkeys(curve.along for curve in design.curves)
    wanted = {
        curve_label(term, along): term
        for term in design.constant_terms
        for along in indices
    }
    lines = 2 * len(design.curves) + (1 + len(design.indices)) * len(design.constants)
    check_row_count(design.nobs, 0, lines)
    try:
        return problem.with_varying([*free, *wanted]), []
    except IdentificationError:
        held = []
    for label, term in wanted.items():
        try:
            problem.with_varying([*free, label])
            free.append(label)
        except IdentificationError:
            held.append(term if len(indices) == 1 else label)
    return problem.with_varying(free), held
