"""Tests of the curves' form, and of the instruments' strength."""

from dataclasses import astuple, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Terms
from svcmstats.exceptions import OptionError, SparseDataWarning, check_choice, warn
from svcmstats.fitting.options import check_count
from svcmstats.fitting.state import Fitted
from svcmstats.fitting.strength import measure_strengths
from svcmstats.inference.bootstrap import bootstrap_test
from svcmstats.inference.combinations import Combination, Combined
from svcmstats.inference.tests import wald_test
from svcmstats.smooths.protocol import NULLS
from svcmstats.tidy.quantities import find_quantities
from svcmstats.tidy.ranges import cut_at


def curve_tests(
    state: Fitted,
    null: str = "constant",
    method: str = "wald",
    terms: Terms = None,
    joint: bool = False,
    replicates: int | None = None,
    rng: int | np.random.Generator | None = None,
    over: Any = None,
) -> pd.DataFrame:
    """Tabulate a test for each curve, or one for all."""
    null = check_choice("null", null, NULLS)
    # Among all the candidates, a test does not know what was selected.
    problem = state.candidates
    named = find_quantities(problem.design, state.labels() if terms is None else terms)
    window = (0.0, 1.0)
    if over is not None:
        problem, window = cut_at(problem, named, over)
    series, curves = problem.series, [asked.curves[0] for asked in named]
    if over is not None or not all(asked.is_curve for asked in named):
        linear = all(asked.tree.is_linear for asked in named)
        series = Combined.of(series, None if linear else problem.pilot[0], named, null)
        series, curves = replace(series, window=window), list(range(len(named)))
        if joint:
            _check_distinct(named)
    sets = [curves] if joint and curves else [[curve] for curve in curves]
    if check_choice("method", method, ("wald", "bootstrap")) == "wald":
        if replicates is not None or rng is not None:
            raise OptionError("replicates and rng need method='bootstrap'.")
        tests = [wald_test(series, each, null) for each in sets]
    else:
        count = check_count("replicates", 999 if replicates is None else replicates, 19)
        test = partial(bootstrap_test, series)
        tests = [test(s, null, count, np.random.default_rng(rng or 0)) for s in sets]
    for own in sets:
        if isinstance(series, Combined) and np.isnan(series.values(own).value).any():
            warn(
                f"The test of {named[own[0]].label} is NaN, since the expression is "
                "undefined over part of the index, as is the log of a negative curve.",
                SparseDataWarning,
            )
    labels = ["joint"] * len(sets) if joint else [asked.label for asked in named]
    table = np.reshape([*map(astuple, tests)], (-1, 3))
    return pd.DataFrame(table, labels, ["statistic", "df", "pvalue"])


def _check_distinct(named: list[Combination]) -> None:
    """Refuse a joint test in which one expression follows from the others."""
    curves = sorted({curve for asked in named for curve in asked.curves})
    columns = {column for asked in named for column in asked.tree.columns}
    # Any point serves at which no two coefficients are related by chance.
    values = {column: np.sqrt([column + np.pi]) / 10 for column in columns}
    slopes = np.zeros((len(named), len(curves)))
    for row, asked in zip(slopes, named, strict=True):
        for column, (slope,) in zip(
            asked.tree.columns, asked.tree.gradient(values), strict=True
        ):
            if column in curves:
                row[curves.index(column)] = slope
    if np.linalg.matrix_rank(slopes) < len(named):
        raise OptionError(
            "A joint test needs terms that restrict different curves, and one of "
            f"{[asked.label for asked in named]} follows from the rest. Leave it out."
        )


def first_stage(state: Fitted, cuts: Any = None) -> pd.DataFrame:
    """Tabulate the first-stage F statistics."""
    design = state.design
    if not design.endogenous:
        raise OptionError(
            "The model has no first stage. Build it with endogenous= and instruments=."
        )
    rows = []
    found = state.strengths if cuts is None else measure_strengths(state.problem, cuts)
    for column, strengths in found.items():
        for each in strengths:
            ends: Any = [np.nan, np.nan]
            if column < len(design.curves):
                index = design.indices[design.curves[column].index]
                ends = index.from_unit([each.low, each.high])
            counts = each.nobs, each.statistic, each.df, each.is_weak
            rows.append([design.labels[column], *ends, *counts])
    names = ["term", "lower", "upper", "nobs", "F", "df", "weak"]
    return pd.DataFrame(rows, columns=names)
