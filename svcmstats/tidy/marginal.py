"""Marginal effects on the scale of the response, along an index."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats, Terms
from svcmstats.core.fit import Estimands, Fit
from svcmstats.core.moments import row_slices
from svcmstats.exceptions import OptionError, check_choice
from svcmstats.fitting.options import check_alpha, find_curves
from svcmstats.fitting.state import Fitted
from svcmstats.inference.bands import trace_grid
from svcmstats.inference.intervals import Target, measure_path
from svcmstats.spline.engine import SplineFit
from svcmstats.tidy.curves import curves

# The step, in the linear predictor, of the difference that gives the mean's bend.
STEP = 1e-5


def marginal_effects(
    state: Fitted, terms: Terms, at: Any, alpha: float, band: str, dummy: bool
) -> pd.DataFrame:
    """Tabulate each regressor's average effect on the mean, along the index."""
    check_alpha(alpha)
    whole = check_choice("band", band, ("pointwise", "simultaneous")) != "pointwise"
    design, sandwich, frames = state.design, state.sandwich, []
    for column in choose_columns(state, terms):
        curve = leading_curve(state, column)
        table = curves(state, design.curves[curve].label, at)
        index = design.indices[design.curves[curve].index]
        path = partial(_target, state, column, design.curves[curve].index, dummy)
        known = table.estimate.notna().to_numpy()
        values = np.full((4, len(table)), np.nan)
        if known.any():
            points = index.to_unit(table["at"][known]).clip(0, 1)[None]
            grid = trace_grid(state.fit, curve)
            found = measure_path(sandwich, path, points, grid, simultaneous=whole)
            values[:, known] = found.estimate, found.se, *found.limits(alpha)
        table[["estimate", "se", "lower", "upper"]] = values.T
        frames.append(table.assign(term=design.labels[column]))
    return pd.concat(frames, ignore_index=True)


def choose_columns(state: Fitted, terms: Terms) -> list[int]:
    """Return the positions, among curves and constants, of the regressors named."""
    design = state.design
    if state.family is None:
        raise OptionError(
            "Marginal effects need a model with family=. In this one they are the "
            "coefficients themselves: see curves()."
        )
    if not design.curves:
        raise OptionError(
            "Marginal effects follow an index, and the model has no vc term."
        )
    varied = [np.ptp(x) > 0 for x in (*design.x, *design.z)]
    chosen = []
    if terms is None:
        chosen = np.flatnonzero(varied).tolist()
        chosen = [j for j in chosen if j < len(design.curves)] or chosen or [0]
        terms = []
    for name in [terms] if isinstance(terms, str) else terms:
        pairs = enumerate(zip(design.constants, design.constant_terms, strict=True))
        constants = [len(design.curves) + j for j, names in pairs if name in names]
        chosen += constants or find_curves(design, name)
    if fixed := [design.labels[j] for j in chosen if not varied[j]]:
        raise OptionError(
            f"{fixed[0]} is an intercept, which has no marginal effect. Use predict()."
        )
    return list(dict.fromkeys(chosen))


def leading_curve(state: Fitted, column: int) -> int:
    """Return the curve whose index a column's effect follows: its own, or the first."""
    index_of = state.fit.rows.index_of
    return column if column < len(index_of) else index_of.index(0)


def _target(
    state: Fitted, column: int, index: int, dummy: bool, points: Floats
) -> Target:
    """Return the effects at some points, carried to other fits by their gradient."""
    value, gradient = _effect(state, column, index, points[0], dummy)

    def target(fit: Fit, debias: bool) -> Estimands:
        assert isinstance(fit, SplineFit)
        assert isinstance(state.fit, SplineFit)
        moved = fit.solution.coefficients - state.fit.solution.coefficients
        loadings = np.pad(gradient @ fit.solution.inverse, ((0, 0), (0, 1)))
        return Estimands(value + gradient @ moved, fit.influence, loadings)

    return target


def _effect(
    state: Fitted, column: int, index: int, points: Floats, dummy: bool
) -> tuple[Floats, Floats]:
    """Return one regressor's effect at some points, and its gradient."""
    fit, design, link = state.fit, state.design, state.family.link
    assert isinstance(fit, SplineFit)
    rows, system = fit.rows, fit.system
    names = [*(curve.regressor for curve in design.curves), *design.constants]
    # A regressor with curves on two indices moves them both.
    unit = np.equal(names, names[column]) / rows.scaling.scale[:-1]
    user = (*design.x, *design.z)[column][rows.order]
    dummy &= bool(np.isin(user, (0, 1)).all())
    columns, predictor = rows.columns[:-1] / rows.roots, state.predictor[rows.order]
    shares = np.full(rows.nobs, 1 / rows.nobs) * (
        1 if rows.weights is None else rows.weights
    )

    p = rows.n_curves
    moved = np.append(np.equal(rows.index_of, index), np.zeros(len(rows.z), dtype=bool))
    elsewhere = np.flatnonzero(~moved[:p])
    at = np.tile(points, (len(rows.u), 1))
    curves = fit.evaluate(at) * moved[:p, None]
    rest = predictor - np.einsum(
        "in,in->n", fit.coefficients[moved[:p]], columns[moved]
    )
    slope_here = unit[:p] @ curves + unit[p:] @ fit.constants
    slope_there = unit[elsewhere] @ fit.coefficients[elsewhere]

    value, totals = np.zeros(len(points)), np.zeros((len(columns), len(points)))
    gradient = np.zeros((len(points), system.size))
    for part in row_slices(rows.nobs, len(points)):
        level = rest[part] + curves.T @ columns[:p, part]
        slope = slope_here[:, None] + slope_there[part]
        if dummy:
            low = level - slope * user[part]
            effect = link.inverse(low + slope) - link.inverse(low)
            upper, lower = link.inverse_deriv(low + slope), link.inverse_deriv(low)
            by_level = upper - lower
            by_slope = upper - by_level * user[part]
        else:
            by_slope = link.inverse_deriv(level)
            effect = by_slope * slope
            by_level = (link.inverse_deriv(level + STEP) - by_slope) * slope / STEP
        by_level, by_slope = by_level * shares[part], by_slope * shares[part]
        value += effect @ shares[part]
        totals += columns[:, part] @ by_level.T + np.outer(unit, by_slope.sum(axis=1))
        for curve in elsewhere:
            basis = system.bases[curve].evaluate(rows.u[rows.index_of[curve], part])
            pull = by_level * columns[curve, part] + by_slope * unit[curve]
            gradient[:, system.places[curve]] += pull @ basis
    totals[elsewhere] = 0
    return value, gradient + system.regressors(at, totals)
