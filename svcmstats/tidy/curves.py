"""The varying coefficients: their values, bands, averages and contrasts.

A selected fit gives its own estimates, with the errors and limits of the model in which
every candidate varies. Those hold whatever was chosen.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats, Terms
from svcmstats.core.fit import Fit
from svcmstats.core.progress import working
from svcmstats.design import Index
from svcmstats.exceptions import (
    OptionError,
    SparseDataWarning,
    check_choice,
    warn,
)
from svcmstats.fitting.options import check_alpha, check_count
from svcmstats.fitting.problem import sparing_blas
from svcmstats.fitting.state import Fitted
from svcmstats.inference import averages, combinations
from svcmstats.inference.combinations import Average, Combination, Measured
from svcmstats.inference.functionals import Functional
from svcmstats.inference.intervals import covariance, standard_errors
from svcmstats.tidy.points import column_names, read_points
from svcmstats.tidy.prediction import EDGE_SLACK
from svcmstats.tidy.quantities import as_in, find_quantities

BAND_COLUMNS = ["estimate", "se", "lower", "upper"]
EFFECT_COLUMNS = ["estimate", "se", "pvalue", "lower", "upper"]
# The most estimates whose joint covariance is given.
MOST_JOINT = 5000


def read_band(band: str | None) -> bool:
    """Say whether a band is to hold for the whole curve at once."""
    kinds = "pointwise", "simultaneous"
    return band is not None and check_choice("band", band, kinds) != "pointwise"


def answer(found: Measured, alpha: float, estimate: Any = None) -> Floats:
    """Return `BAND_COLUMNS`; a selected fit's `estimate` stretches the limits."""
    lower, upper = found.limits(alpha)
    if estimate is None:
        return np.array([found.estimate, found.se, lower, upper])
    estimate = np.where(np.isnan(found.estimate), np.nan, estimate)
    lower, upper = np.minimum(lower, estimate), np.maximum(upper, estimate)
    return np.array([estimate, found.se, lower, upper])


def effect_row(found: Measured, alpha: float, estimate: Any = None) -> Floats:
    """Return `EFFECT_COLUMNS` for one number, as `answer` does."""
    return np.insert(answer(found, alpha, estimate)[:, 0], 2, found.pvalues[0])


def if_selected(
    state: Fitted, asked: Combination, estimate: Callable[[Fit, Combination], Any]
) -> Any:
    """Return a selected fit's own estimate of a combination of the candidates."""
    if state.searched is None:
        return None
    own = as_in(asked, state.searched.design, state.design)
    return None if own is None else estimate(state.fit, own)


@working("Estimating bands")
@sparing_blas
def curves(
    state: Fitted,
    terms: Terms = None,
    at: Any = None,
    alpha: float = 0.05,
    band: str | None = "pointwise",
    deriv: int = 0,
    quiet: bool = False,
) -> pd.DataFrame:
    """Tabulate curves with their bands; plots mark what is unknown, so are `quiet`."""
    check_alpha(alpha)
    check_count("deriv", deriv, 0, 1)
    whole, names = read_band(band), BAND_COLUMNS if band else BAND_COLUMNS[:1]
    wide, frames = state.unselected, []
    named = find_quantities(wide.design, terms)
    leads = [asked.curves[0] for asked in named]
    for lead in leads if deriv else ():
        if wide.design.curves[lead].is_surface:
            raise OptionError(
                f"deriv=1 needs one index, and {wide.labels()[lead]} is a surface. Use "
                "marginal_effects of an index with at='observed', or contrast."
            )
    for asked, points in zip(named, read_points(wide, leads, at), strict=True):
        inside = ~np.isnan(points.unit[0])
        known = asked.known(wide.support, points.unit) & inside
        if not quiet and (unknown := np.count_nonzero(inside & ~known)):
            warn(
                f"{asked.label} is NaN at {unknown} of {len(known)} points, where the "
                "data do not identify it.",
                SparseDataWarning,
            )
        values = np.full((len(names), len(known)), np.nan)
        if known.any():
            unit = points.unit[:, known]
            own = if_selected(state, asked, partial(_values, unit, deriv))
            if band is not None:
                found = combinations.band(wide.sandwich, asked, unit, deriv, whole)
                own = answer(found, alpha, own)
            values[:, known] = (
                asked.values(wide.fit, unit, deriv) if own is None else own
            )
            _warn_of_blanks(asked, values[0, known])
        columns = dict(zip(names, values / points.along[0].span ** deriv, strict=True))
        frames.append(pd.DataFrame({"term": asked.label, **points.shown, **columns}))
    if not frames:
        return pd.DataFrame(columns=["term", "at", *names])
    return stacked(frames)


def stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Join tables of curves and surfaces, with the columns of their points first."""
    table = pd.concat(frames, ignore_index=True)
    return table[sorted(table, key=lambda name: name in BAND_COLUMNS)]


def _values(points: Floats, deriv: int, fit: Fit, asked: Combination) -> Floats:
    return asked.values(fit, points, deriv)


def _warn_of_blanks(asked: Combination, estimates: Floats) -> None:
    if blank := np.isnan(estimates).sum():
        cause = "whose windows hold too few rows. Use a wider bw."
        if not asked.tree.is_linear:
            cause = "where it is undefined, as is the log of a negative estimate."
        warn(f"{asked.label} is NaN at {blank} points {cause}", SparseDataWarning)


@sparing_blas
def cov_curves(state: Fitted, terms: Terms, at: Any) -> pd.DataFrame:
    """Tabulate the covariance of all the rows that `curves` gives."""
    wide = state.unselected
    table, named = curves(wide, terms, at), find_quantities(wide.design, terms)
    if len(table) > MOST_JOINT:
        raise OptionError(
            f"The covariance would have {len(table):,} rows, and the limit is "
            f"{MOST_JOINT:,}. Name fewer terms, or fewer points in at."
        )
    parts, known = [], table.estimate.notna().to_numpy()
    for asked in named:
        along = _indices_of(wide, asked)
        if len(shown := table[known & (table.term == asked.label)]):
            pairs = zip(along, column_names(along), strict=True)
            unit = np.array([index.to_unit(shown[name]) for index, name in pairs])
            parts.append(asked.at(wide.fit, unit.clip(0, 1)))
    cov = np.full((len(table), len(table)), np.nan)
    if parts:
        found = covariance(wide.sandwich, Functional.stack(parts))
        # A curve's errors draw on all its points, so the diagonal is taken from there.
        own = standard_errors(found)
        scale = table.se.to_numpy()[known] / np.where(own > 0, own, np.inf)
        cov[np.ix_(known, known)] = found * np.outer(scale, scale)
    labels = pd.MultiIndex.from_frame(table.drop(columns=BAND_COLUMNS))
    return pd.DataFrame(cov, labels, labels)


def _indices_of(state: Fitted, asked: Combination) -> list[Index]:
    design = state.design
    return [design.indices[i] for i in design.curves[asked.curves[0]].indices]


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
    terms = state.labels() if terms is None else terms
    rows = {}

    def mean(fit: Fit, asked: Combination) -> float:
        found = Average.take(fit, state.support, asked)
        return np.nan if found is None else found.value

    for asked in find_quantities(state.candidates.design, terms, constants=True):
        wide = state.unselected
        found = combinations.average(wide.sandwich, wide.support, asked)
        rows[asked.label] = effect_row(found, alpha, if_selected(state, asked, mean))
        if not asked.tree.is_linear:
            _warn_of_blanks(asked, found.estimate)
    return pd.DataFrame(np.reshape([*rows.values()], (-1, 5)), [*rows], EFFECT_COLUMNS)


def contrast(state: Fitted, term: str, a: Any, b: Any, alpha: float) -> pd.Series:
    """Return the change in a curve from `a` to `b`."""
    check_alpha(alpha)
    wide = state.unselected
    asked, *others = find_quantities(wide.design, [term])
    if others:
        raise OptionError(f"Name one of {[each.label for each in (asked, *others)]}.")
    along, ends = _indices_of(wide, asked), [[a], [b]]
    if len(along) > 1:
        names = [index.name for index in along]
        ends = [[*map(e.get, names)] if isinstance(e, Mapping) else e for e in (a, b)]
        if not all(
            isinstance(e, list | tuple | np.ndarray) and len(e) == 2 for e in ends
        ):
            raise OptionError(
                f"{asked.label} is a surface, so a and b must each be a pair "
                f"({', '.join(names)})."
            )
    points = np.array([i.to_unit([e[k] for e in ends]) for k, i in enumerate(along)])
    if not (np.abs(points - 0.5) <= 0.5 + EDGE_SLACK).all():
        fitted = " and ".join(index.format_range(0, 1) for index in along)
        raise OptionError(f"a and b must lie in the fitted range, {fitted}.")
    if not asked.known(wide.support, points).all():
        raise OptionError(
            f"The data do not identify {asked.label} at both {a} and {b}."
        )
    points, change = points.clip(0, 1), np.array([-1.0, 1.0])
    found = combinations.weighted_sum(wide.sandwich, asked, points, change)
    own = if_selected(state, asked, lambda fit, c: c.values(fit, points) @ change)
    _warn_of_blanks(asked, found.estimate)
    return pd.Series(effect_row(found, alpha, own), EFFECT_COLUMNS, name=asked.label)
