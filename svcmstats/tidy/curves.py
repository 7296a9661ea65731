"""The varying coefficients: their values, bands, averages and contrasts.

A selected fit gives its own estimates, with the errors and limits of the model in which
every candidate varies. Those hold whatever was chosen.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from svcmstats._types import Floats, Terms
from svcmstats.core.fit import Fit
from svcmstats.core.progress import working
from svcmstats.design import Index
from svcmstats.exceptions import (
    ExtrapolationWarning,
    OptionError,
    SparseDataWarning,
    check_choice,
    warn,
)
from svcmstats.fitting.options import check_alpha, check_count
from svcmstats.fitting.problem import sparing_blas
from svcmstats.fitting.state import Fitted
from svcmstats.inference import averages, combinations
from svcmstats.inference.bands import default_grid
from svcmstats.inference.combinations import Average, Combination, Measured
from svcmstats.inference.functionals import Functional
from svcmstats.inference.intervals import covariance, standard_errors
from svcmstats.tidy.prediction import EDGE_SLACK
from svcmstats.tidy.quantities import as_in, find_quantities

BAND_COLUMNS = ["estimate", "se", "lower", "upper"]
EFFECT_COLUMNS = ["estimate", "se", "pvalue", "lower", "upper"]
# The most estimates whose joint covariance is given.
MOST_JOINT = 5000


class Points(NamedTuple):
    """Values of an index as a table shows them, and on the unit scale.

    The latter have one row, and are NaN outside the fitted range.
    """

    along: Index
    shown: Any
    unit: Floats


def read_points(state: Fitted, curves: list[int], at: Any) -> list[Points]:
    """Return the points for each curve; warn once of any beyond the fitted range."""
    design, found, outside = state.design, [], set()
    for name in at if isinstance(at, Mapping) else ():
        check_choice("at", name, tuple(index.name for index in design.indices))
    for curve in curves:
        index = design.indices[design.curves[curve].index]
        given = at.get(index.name) if isinstance(at, Mapping) else at
        unit = default_grid(state.fit, curve) if given is None else index.to_unit(given)
        shown = index.from_unit(unit)
        if given is not None and index.kind == "numeric":
            shown = np.asarray(given, dtype=float).ravel()
        beyond = np.abs(unit - 0.5) > 0.5 + EDGE_SLACK
        if beyond.any():
            outside.add(index.format_range(0, 1))
        found.append(
            Points(index, shown, np.where(beyond, np.nan, unit.clip(0, 1))[None])
        )
    if outside:
        ranges = " and ".join(sorted(outside))
        warn(f"Curves are NaN outside {ranges}.", ExtrapolationWarning)
    return found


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


def _if_selected(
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
            own = _if_selected(state, asked, partial(_values, unit, deriv))
            if band is not None:
                found = combinations.band(wide.sandwich, asked, unit, deriv, whole)
                own = answer(found, alpha, own)
            values[:, known] = (
                asked.values(wide.fit, unit, deriv) if own is None else own
            )
            _warn_of_blanks(asked, values[0, known])
        columns = dict(zip(names, values / points.along.span**deriv, strict=True))
        frames.append(
            pd.DataFrame({"term": asked.label, "at": points.shown, **columns})
        )
    if not frames:
        return pd.DataFrame(columns=["term", "at", *names])
    return pd.concat(frames, ignore_index=True)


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
        index = wide.design.indices[wide.design.curves[asked.curves[0]].index]
        if len(shown := table["at"][known & (table.term == asked.label)]):
            parts.append(asked.at(wide.fit, index.to_unit(shown).clip(0, 1)[None]))
    cov = np.full((len(table), len(table)), np.nan)
    if parts:
        found = covariance(wide.sandwich, Functional.stack(parts))
        # A curve's errors draw on all its points, so the diagonal is taken from there.
        own = standard_errors(found)
        scale = table.se.to_numpy()[known] / np.where(own > 0, own, np.inf)
        cov[np.ix_(known, known)] = found * np.outer(scale, scale)
    labels = pd.MultiIndex.from_frame(table[["term", "at"]])
    return pd.DataFrame(cov, labels, labels)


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
        rows[asked.label] = effect_row(found, alpha, _if_selected(state, asked, mean))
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
    index = wide.design.indices[wide.design.curves[asked.curves[0]].index]
    points = index.to_unit([a, b])[None]
    if not (np.abs(points - 0.5) <= 0.5 + EDGE_SLACK).all():
        fitted = index.format_range(0, 1)
        raise OptionError(f"a and b must lie in the fitted range, {fitted}.")
    if not asked.known(wide.support, points).all():
        raise OptionError(
            f"The data do not identify {asked.label} at both {a} and {b}."
        )
    points, change = points.clip(0, 1), np.array([-1.0, 1.0])
    found = combinations.weighted_sum(wide.sandwich, asked, points, change)
    own = _if_selected(state, asked, lambda fit, c: c.values(fit, points) @ change)
    _warn_of_blanks(asked, found.estimate)
    return pd.Series(effect_row(found, alpha, own), EFFECT_COLUMNS, name=asked.label)
