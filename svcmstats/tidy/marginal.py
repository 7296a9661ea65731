"""Marginal effects of data variables, on the scale of the response."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats, Terms
from svcmstats.core.progress import working
from svcmstats.design.changes import mean_expressions, spans_time
from svcmstats.design.columns import count
from svcmstats.exceptions import OptionError, SparseDataWarning, warn
from svcmstats.fitting.options import check_alpha
from svcmstats.fitting.problem import sparing_blas
from svcmstats.fitting.state import Fitted
from svcmstats.inference.bands import trace_grid
from svcmstats.inference.intervals import measure, measure_path
from svcmstats.tidy import curves
from svcmstats.tidy.counterfactuals import Effect
from svcmstats.tidy.points import read_points
from svcmstats.tidy.variables import Change, Variables

OBSERVED = "observed"


@working("Estimating effects")
@sparing_blas
def marginal_effects(
    state: Fitted,
    names: Terms = None,
    at: Any = None,
    where: Any = None,
    alpha: float = 0.05,
    band: str = "pointwise",
    dummy: bool = True,
) -> pd.DataFrame:
    """Tabulate each variable's average effect, along an index or as observed."""
    check_alpha(alpha)
    whole, wide = curves.read_band(band or "None"), state.unselected
    changes = find_changes(wide, names, at, dummy)
    if is_observed(at) or (at is None and not wide.design.curves):
        if whole:
            raise OptionError("at='observed' gives one number, which has no band.")
        rows = [_observed(state, change, where, alpha) for change in changes]
        labels = pd.DataFrame({"term": [c.label for c in changes], "at": OBSERVED})
        return labels.join(pd.DataFrame(rows, columns=curves.EFFECT_COLUMNS))
    if not wide.design.curves:
        raise OptionError("The model has no vc term, so at must be 'observed'.")
    frames = [traced(state, change, where, alpha, whole, at) for change in changes]
    return curves.stacked(frames)


def is_observed(at: Any) -> bool:
    """Say whether each row is to keep its own index."""
    return isinstance(at, str) and at == OBSERVED


def find_changes(state: Fitted, names: Terms, at: Any, dummy: bool) -> list[Change]:
    """Return the changes that are named; an `at` may name their index."""
    design, variables, changes = state.design, Variables(state.problem.source), []
    for change in variables.find(names, dummy):
        if not (codes := _only_differenced(variables, change)):
            changes.append(change)
        elif names is None:
            changes += variables.find(codes, dummy)
        else:
            raise OptionError(
                f"{change.label} enters only through its change over time, which a "
                "move in every period at once leaves out. Ask for the effect of "
                f"{codes[0]!r} itself."
            )
    kinds = [{design.indices[i].name for i in c.indices} for c in design.curves]
    if isinstance(at, Mapping) and set(at) in kinds:
        return [
            c
            if kinds[c.curve or 0] == set(at)
            else c._replace(curve=kinds.index(set(at)))
            for c in changes
        ]
    return changes


def _only_differenced(variables: Variables, change: Change) -> list[str]:
    """Return a column's expressions, if all set it against its own other periods."""
    if change.variable.derived:
        return []
    expressions = mean_expressions(variables.source)
    name = rf"(?<!\w){re.escape(str(change.variable.name))}(?!\w)"
    difference = rf"\b(diff|pct_change)\(|{name}.*[-/].*{name}"
    codes = variables.codes(change.variable)
    only = all(spans_time(expressions[c]) and re.search(difference, c) for c in codes)
    return codes if only else []


def _observed(state: Fitted, change: Change, where: Any, alpha: float) -> Floats:
    wide, point = state.unselected, np.zeros((1, 1))
    effect = Effect(wide, change, where, ())
    _, unknown, total = effect.needs
    if unknown:
        warn(
            f"The effect of {change.label} leaves out {unknown:,} of "
            f"{count(total, 'row')}, which need a curve where the data do not identify "
            "it.",
            SparseDataWarning,
        )
        if unknown == total:
            return np.full(len(curves.EFFECT_COLUMNS), np.nan)
    own = None if wide is state else Effect(state, change, where, ()).values(point)
    return curves.effect_row(measure(wide.sandwich, effect.at(point)), alpha, own)


def traced(
    state: Fitted,
    change: Change,
    where: Any,
    alpha: float,
    whole: bool,
    at: Any,
    quiet: bool = False,
) -> pd.DataFrame:
    """Tabulate one effect with every row's index set to each point in turn."""
    wide = state.unselected
    (points,) = read_points(wide, [change.curve or 0], at)
    keys = list(wide.problem.source.encoder.indices)
    along = tuple(
        keys[index] for index in wide.design.curves[change.curve or 0].indices
    )
    effect, inside = Effect(wide, change, where, along), ~np.isnan(points.unit[0])
    known, values = inside.copy(), np.full((4, len(inside)), np.nan)
    for curve in np.flatnonzero(effect.needs[0]):
        if set(indices := wide.design.curves[curve].indices) <= set(effect.indices):
            axes = [*map(effect.indices.index, indices)]
            known &= wide.support.known(int(curve), points.unit[axes])
    if known.any():
        unit, grid = points.unit[:, known], trace_grid(wide.fit, change.curve or 0)
        found = measure_path(wide.sandwich, effect.at, unit, grid, simultaneous=whole)
        own = None
        if wide is not state:
            own = Effect(state, change, where, along, effect).values(unit)
        values[:, known] = curves.answer(found, alpha, own)
    if not quiet and (blank := np.isnan(values[0, inside]).sum()):
        warn(
            f"The effect of {change.label} is NaN at {count(blank, 'point')}, where "
            "the data do not identify a curve that it needs.",
            SparseDataWarning,
        )
    columns = dict(zip(curves.BAND_COLUMNS, values, strict=True))
    return pd.DataFrame({"term": change.label, **points.shown, **columns})
