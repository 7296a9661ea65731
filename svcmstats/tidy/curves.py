"""The varying coefficients: their values, bands, averages and contrasts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats, Terms
from svcmstats.core.progress import working
from svcmstats.exceptions import (
    ExtrapolationWarning,
    OptionError,
    SparseDataWarning,
    check_choice,
    warn,
)
from svcmstats.fitting.options import check_alpha, check_count, find_curves
from svcmstats.fitting.problem import sparing_blas
from svcmstats.fitting.state import Fitted
from svcmstats.inference import averages, effects
from svcmstats.inference.bands import curve_band, default_grid
from svcmstats.inference.intervals import Intervals
from svcmstats.tidy.prediction import EDGE_SLACK

_BAND_COLUMNS = ["estimate", "se", "lower", "upper"]
_EFFECT_COLUMNS = ["estimate", "se", "pvalue", "lower", "upper"]


@working("Estimating bands")
@sparing_blas
def curves(
    state: Fitted,
    terms: Terms = None,
    at: Any = None,
    alpha: float = 0.05,
    band: str = "pointwise",
    deriv: int = 0,
    quiet: bool = False,
) -> pd.DataFrame:
    """Tabulate curves with their bands; plots mark what is unknown, so are `quiet`."""
    check_alpha(alpha)
    whole = check_choice("band", band, ("pointwise", "simultaneous")) != "pointwise"
    check_count("deriv", deriv, 0, 1)
    frames, outside = [], set()
    for curve in find_curves(state.design, terms):
        label = state.design.curves[curve].label
        index = state.design.indices[state.design.curves[curve].index]
        given = at.get(index.name) if isinstance(at, Mapping) else at
        points = (
            default_grid(state.fit, curve) if given is None else index.to_unit(given)
        )
        shown = index.from_unit(points)
        if given is not None and index.kind == "numeric":
            shown = np.asarray(given, dtype=float).ravel()
        beyond = np.abs(points - 0.5) > 0.5 + EDGE_SLACK
        if beyond.any():
            outside.add(index.format_range(0, 1))
        points = np.where(beyond, np.nan, points.clip(0, 1))
        known = state.problem.support.known(curve, points)
        if not quiet and (unknown := np.count_nonzero(~known & ~np.isnan(points))):
            warn(
                f"{label} is NaN at {unknown} of {len(points)} points, where the data "
                "do not identify it.",
                SparseDataWarning,
            )
        known &= ~np.isnan(points)
        values = np.full((4, len(points)), np.nan)
        if known.any():
            found = curve_band(state.sandwich, curve, points[known], deriv, whole)
            values[:, known] = found.estimate, found.se, *found.limits(alpha)
            if np.isnan(found.estimate).any():
                warn(
                    f"{label} is NaN at {np.isnan(found.estimate).sum()} points "
                    "whose windows hold too few rows. Use a wider bw.",
                    SparseDataWarning,
                )
        values /= index.span**deriv
        columns = dict(zip(_BAND_COLUMNS, values, strict=True))
        frames.append(pd.DataFrame({"term": label, "at": shown, **columns}))
    if isinstance(at, Mapping):
        for name in at:
            check_choice("at", name, tuple(i.name for i in state.design.indices))
    if outside:
        ranges = " and ".join(sorted(outside))
        warn(f"Curves are NaN outside {ranges}.", ExtrapolationWarning)
    if not frames:
        return pd.DataFrame(columns=["term", "at", *_BAND_COLUMNS])
    return pd.concat(frames, ignore_index=True)


def describe(state: Fitted) -> pd.DataFrame:
    """Tabulate each curve's mean, range and degrees of freedom."""
    values = averages.describe(state.fit, state.problem.support)
    table = np.column_stack([*(values + state.fit.user_level), state.fit.edf])
    return pd.DataFrame(table, state.labels(), ["mean", "min", "max", "edf"])


def average_effects(
    state: Fitted, terms: Terms = None, alpha: float = 0.05
) -> pd.DataFrame:
    """Tabulate the mean of each curve over the sample."""
    check_alpha(alpha)
    curves = find_curves(state.design, terms)
    found = effects.average(state.sandwich, state.problem.support, curves)
    table = np.reshape([_effect_row(each, alpha) for each in found], (-1, 5))
    return pd.DataFrame(table, state.labels(curves), _EFFECT_COLUMNS)


def contrast(state: Fitted, term: str, a: Any, b: Any, alpha: float) -> pd.Series:
    """Return the change in a curve from `a` to `b`."""
    check_alpha(alpha)
    curve, *others = find_curves(state.design, [term])
    if others:
        raise OptionError(f"Name one of {state.labels([curve, *others])}.")
    label = state.design.curves[curve].label
    index = state.design.indices[state.design.curves[curve].index]
    points = index.to_unit([a, b])
    if not (np.abs(points - 0.5) <= 0.5 + EDGE_SLACK).all():
        fitted = index.format_range(0, 1)
        raise OptionError(f"a and b must lie in the fitted range, {fitted}.")
    if not state.problem.support.known(curve, points).all():
        raise OptionError(f"The data do not identify {label} at both {a} and {b}.")
    change = np.array([-1.0, 1.0])
    found = effects.weighted_sum(state.sandwich, curve, points.clip(0, 1), change)
    return pd.Series(_effect_row(found, alpha), _EFFECT_COLUMNS, name=label)


def _effect_row(found: Intervals, alpha: float) -> Floats:
    return np.concatenate(
        [found.estimate, found.se, found.pvalues, *found.limits(alpha)]
    )
