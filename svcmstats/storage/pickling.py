"""What a fit takes along when it is pickled."""

from __future__ import annotations

from copy import copy
from dataclasses import replace

from svcmstats.fitting.problem import Problem
from svcmstats.fitting.state import Fitted
from svcmstats.storage.data import used_columns


def lean(state: Fitted, plain: Problem) -> tuple[Fitted, Problem]:
    """Copy a fit and its model's problem, without the data's unused columns.

    A model keeps the whole frame, since a later fit may name its clusters.
    """
    source, same = state.problem.source, plain is state.problem
    groups = [each.name for p in (state.problem, plain) for each in p.assumed.groups]
    table = source.table.only([*used_columns(state.candidates.source), *groups])

    def trimmed(problem: Problem) -> Problem:
        source = copy(problem.source)
        source.table = table
        return replace(problem, source=source)

    def without_columns(fitted: Fitted) -> Fitted:
        fitted = copy(fitted)
        fitted.problem = trimmed(fitted.problem)
        fitted.searched = fitted.searched and trimmed(fitted.searched)
        if "searched_fit" in vars(fitted):
            fitted.searched_fit = without_columns(fitted.searched_fit)
        return fitted

    state = without_columns(state)
    return state, state.problem if same else trimmed(plain)
