"""What a result takes along when it is pickled."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING, Any

from svcmstats.storage.data import used_columns

if TYPE_CHECKING:
    from svcmstats.fitting.problem import Problem
    from svcmstats.results.results import SVCMResults


def lean_state(self: SVCMResults) -> dict[str, Any]:
    """Return the attributes to pickle, without the data's unused columns.

    A model keeps the whole frame, since a later fit may name its clusters.
    """
    source, own = self._problem.source, self.model._problem
    groups = [each.name for p in (self._problem, own) for each in p.assumed.groups]
    table = source._table.only([*used_columns(source), *groups])

    def lean(problem: Problem) -> Problem:
        problem = copy(problem)  # keeps what it has cached
        vars(problem)["source"] = copy(problem.source)
        problem.source._table = table
        return problem

    problem, model = lean(self._problem), copy(self.model)
    model._problem = problem if own is self._problem else lean(own)
    return vars(self) | {"model": model, "_problem": problem}
