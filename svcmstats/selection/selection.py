"""Choosing which coefficients vary."""

from __future__ import annotations

from typing import Any

from svcmstats.options import FitOptions
from svcmstats.selection.bic import bic, bic_star
from svcmstats.selection.candidates import Candidates
from svcmstats.selection.robust import weigh


def select(self: Any, criterion: str | None = None) -> Selection:
    """Choose which coefficients vary."""
    problem = self._problem
    candidates = Candidates.from_design(problem.design)
    if criterion in ("bic", "bic_star"):
        rule: Any = bic if criterion == "bic" else bic_star
        ranking = rule(problem, problem.fit_kernel(FitOptions()), candidates).rank()
    else:
        ranking = weigh(problem, candidates).rank()
    return Selection(candidates, ranking)


class Selection:
    """The outcome of `SVCM.select`."""

    def __init__(self, candidates: Candidates, ranking: Any) -> None:
        self.varying = candidates.named(ranking.models[0])
        self.constant = candidates.named(~ranking.models[0])
        self.table = ranking.table(candidates)
