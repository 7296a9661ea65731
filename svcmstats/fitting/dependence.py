"""Checks that the errors' model suits the data, and what to say if it does not."""

from __future__ import annotations

import re

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Fit
from svcmstats.core.groups import Groups
from svcmstats.core.rows import Rows
from svcmstats.exceptions import OptionError
from svcmstats.fitting.problem import Problem
from svcmstats.inference.covariance import Sandwich
from svcmstats.inference.effects import constant_estimands
from svcmstats.inference.efficient import hausman

# Neighbouring residuals are strongly correlated above this, and four errors from zero.
STRONG = 0.6
# The level, over all terms together, at which GLS and least squares disagree.
HAUSMAN_LEVEL = 0.01
# A sandwich that shows less than this share of a variance rests on the working model.
BARELY_SEEN = 0.2
# A regressor is compared with the response this many periods back.
MOST_LAGS = 13


def unmarked_order(problem: Problem, fit: Fit) -> list[str]:
    """Say so if errors taken as independent are correlated from row to row."""
    rows, lagged, squares = (
        fit.rows,
        fit.totals.lagged_errors,
        fit.totals.squared_errors,
    )
    if problem.errors.groups or fit.scale < 1e-13:
        return []
    if not lagged > max(STRONG, 4 / np.sqrt(rows.nobs)) * squares:
        return []
    return [
        f"The residuals of neighbouring rows have a correlation of "
        f"{lagged / squares:.2f}, and the errors are taken to be independent. If the "
        "rows follow time or belong to units, name those columns as time= and unit= in "
        "from_formula, or as cluster= in fit. If they are sorted by the response, pass "
        "cov_type='HC3'."
    ]


def check_gls(problem: Problem) -> None:
    """Refuse a model for which generalised least squares is undefined or biased."""
    if others := sorted(problem.features & {"instruments", "a family", "a quantile"}):
        raise OptionError(
            f"gls=True is for least squares, and cannot fit a model with {others[0]}."
        )
    if not problem.errors.allows_unequal_variances:
        raise OptionError(
            "gls=True models the errors that cov_type='nonrobust' takes to be "
            "independent and alike. Leave out one of the two."
        )
    lagged = _lagged_responses(problem) if problem.errors.groups else []
    if lagged and problem.working.correlation is not None:
        raise OptionError(
            f"gls=True would be inconsistent: {lagged[0]} holds past values of "
            f"{problem.design.response}, and so past errors, which GLS mixes into each "
            "row. Leave out gls."
        )


def _lagged_responses(problem: Problem) -> list[str]:
    """Name the regressors that are lags of the response, by formula or by value."""
    design, errors = problem.design, problem.errors
    words = set(map(str, problem.source.response.columns.values()))
    names = [*(curve.regressor for curve in design.curves), *design.constants]
    found = [
        name
        for name in names
        if re.search(r"\b(lag|shift|diff)\(", name)
        and words & {*re.findall(r"\w+", name)}
    ]
    if errors.is_serial:
        found += [names[j] for j in _equal_to_lags(problem.rows, errors.groups[0])]
    return found


def _equal_to_lags(rows: Rows, time: Groups) -> list[int]:
    """Return the regressors whose means by period are the response's earlier ones."""
    counts, *totals = rows.total(
        lambda: [time.totals(None), *map(time.totals, rows.columns / rows.roots)]
    )
    means, places, found = np.array(totals) / counts, time.calendar(MOST_LAGS + 1), []
    for lag in range(1, MOST_LAGS + 1):
        _, now, before = np.intersect1d(places, places + lag, return_indices=True)
        if len(now) > 10:
            pairs = np.vstack([means[:-1, now], means[-1, before]])
            pairs -= pairs.mean(axis=1, keepdims=True)
            squares = np.einsum("in,in->i", pairs, pairs)
            same = (pairs[:-1] @ pairs[-1]) ** 2 > (1 - 1e-8) * squares[:-1] * squares[
                -1
            ]
            found += np.flatnonzero(same).tolist()
    return found


def hausman_pvalues(problem: Problem) -> Floats:
    """Compare GLS with least squares on each curve's mean, and each constant."""
    return hausman(problem.fit_series(whiten=False), problem.series)


def gls_disagrees(problem: Problem, pvalues: Floats) -> list[str]:
    """Name the terms on which GLS and least squares differ by more than chance."""
    adjusted = pvalues * len(pvalues)  # Bonferroni's bound
    if not len(differ := np.flatnonzero(adjusted < HAUSMAN_LEVEL)):
        return []
    names = " and ".join(problem.design.labels[j] for j in differ)
    return [
        f"GLS and least squares disagree on {names} (Hausman p = "
        f"{adjusted.min():.1g}). A regressor may be correlated with other rows' "
        "errors, or its effect may differ among rows. Prefer the fit without gls."
    ]


def few_units(problem: Problem, sandwich: Sandwich) -> list[str]:
    """Name the constants whose variance the clusters or periods can hardly show."""
    if sandwich.errors.conventional or sandwich.errors.is_serial:
        return []
    moments = sandwich.moments(constant_estimands(sandwich.spline))
    unseen = np.any([each.seen < BARELY_SEEN for each in moments], axis=0)
    if sandwich.errors.nested:  # the intercept's level is measured from single rows
        unseen &= problem.rows.levels.variances[problem.rows.n_curves : -1] > 0
    terms = list(dict.fromkeys(np.array(problem.design.constant_terms)[unseen]))
    if not terms:
        return []
    return [
        f"Too few clusters bear on {' and '.join(terms)} to show the errors' variance "
        "there, as when one cluster alone is treated. The standard errors take those "
        "clusters to be like the others, and have few degrees of freedom."
    ]
