"""Tests that look at a range of the index only."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from svcmstats.design.cycle import Cycle
from svcmstats.design.segments import BREAK_SLACK
from svcmstats.exceptions import OptionError
from svcmstats.fitting.prepared import Prepared
from svcmstats.fitting.problem import Problem
from svcmstats.inference.combinations import Combination

Window = tuple[float, float]


def cut_at(
    problem: Problem, named: Sequence[Combination], over: Any
) -> tuple[Problem, Window]:
    """Let the curves break at the ends of a range, and give it on the unit scale.

    Without those breaks, what a curve does outside the range would leak into its test.
    """
    design = problem.design
    own = {curve for asked in named for curve in asked.curves}
    if len(kinds := {design.curves[c].indices for c in own}) != 1 or len(*kinds) > 1:
        raise OptionError(
            "over needs curves on one index, and no surface. Name them with terms=."
        )
    ((position,),) = kinds
    distinct = problem.rows.spreads[position].distinct
    low, high = _read_range(problem, position, over)
    start = int(np.searchsorted(distinct, low - BREAK_SLACK))
    stop = int(np.searchsorted(distinct, high + BREAK_SLACK))
    if start >= stop:
        raise OptionError(
            f"over={over!r} holds none of the rows, which have "
            f"{design.indices[position].format_range(0, 1)}. Give (low, high) within "
            "that range."
        )
    curves = list(design.curves)
    for curve in own:
        kind = curves[curve]
        cuts = {start, stop} - {
            0,
            len(distinct),
            *np.searchsorted(distinct, kind.breaks),
        }
        breaks = [*kind.breaks, *(distinct[cut] - BREAK_SLACK for cut in cuts)]
        curves[curve] = replace(
            kind, breaks=tuple(sorted(breaks)), cyclic=kind.cyclic and not cuts
        )
    if tuple(curves) != design.curves:
        source = problem.source.with_curves(curves)
        prepared = Prepared(source.design, problem.outcome)
        problem = replace(problem, source=source, prepared=prepared)
    return problem, (float(distinct[start]), float(distinct[stop - 1]))


def _read_range(problem: Problem, position: int, over: Any) -> Window:
    index = problem.design.indices[position]
    if not isinstance(over, tuple | list) or len(over) != 2:
        raise OptionError(
            f"over={over!r} is not valid. Give the lowest and the highest value of "
            f"{index.name}, with None for an open end, as in over=(None, -1)."
        )
    low, high = (
        default if end is None else float(index.to_unit(end)[0])
        for end, default in zip(over, (0.0, 1.0), strict=True)
    )
    if isinstance(index, Cycle) and over[1] is not None and high == 0 < low:
        high = 1.0  # the end of a cycle is its start
    if not low <= high:
        raise OptionError(
            f"over={over!r} must run upwards, within {index.format_range(0, 1)}."
        )
    return low, high
