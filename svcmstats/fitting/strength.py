"""How strong the instruments are, along the index."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from scipy import linalg

from svcmstats._types import Floats, Ints
from svcmstats.core.fit import Estimands, Search
from svcmstats.core.linalg import Inverse, pseudo_inverse
from svcmstats.core.moments import locate
from svcmstats.core.rows import Rows
from svcmstats.design import Design, Index
from svcmstats.exceptions import OptionError
from svcmstats.fitting.options import check_count
from svcmstats.fitting.problem import Problem, sparing_blas
from svcmstats.inference.calibration import UNSEEN
from svcmstats.inference.covariance import Sandwich
from svcmstats.inference.errors import ErrorModel
from svcmstats.inference.working import WorkingModel
from svcmstats.layers.first_stage import Instruments
from svcmstats.spline.criteria import Criteria
from svcmstats.spline.engine import SplineFit, finish
from svcmstats.spline.regression import Regress, Smoothed
from svcmstats.spline.system import System

# Staiger and Stock's (1997) rule of thumb.
WEAK = 10.0
MOST_RANGES = 50
ABOUT_LIMITS = (
    "Limits, t and p-values are Anderson-Rubin ones, which hold however weak the "
    "instruments. So t is not the estimate over its standard error."
)
# A coefficient with this many times the variance of a plain mean is unidentified.
UNIDENTIFIED = 1e8


@dataclass(frozen=True)
class Strength:
    """The first stage of one regressor over one range, on the unit scale."""

    low: float
    high: float
    nobs: int
    statistic: float
    df: int

    @property
    def is_weak(self) -> bool:
        """Whether the statistic falls short of the rule of thumb."""
        return not self.statistic >= WEAK


@sparing_blas
def measure_strengths(problem: Problem, cuts: Any = None) -> dict[int, list[Strength]]:
    """Test the instruments for each endogenous column of the design."""
    design, found = problem.design, {}
    rows, layers = problem.rows, problem.layers
    if cuts is None:
        cuts = 1 if rows.nobs < 90 else 3 if rows.nobs < 10_000 else 5
    for column in np.flatnonzero(design.is_endogenous).tolist():
        starts: Floats = np.empty(0)
        if column < rows.n_curves:
            index = rows.index_of[column]
            starts = _read_cuts(cuts, design.indices[index], rows.spreads[index].values)
        assert layers is not None
        assert layers.instruments is not None
        found[column] = _test_ranges(
            rows, layers.instruments, layers.absorb, problem.errors, column, starts
        )
    return found


def weak_stretches(strengths: list[Strength]) -> list[tuple[float, float, float]]:
    """Join neighbouring weak ranges, and give the ends and the highest F of each."""
    runs = (list(run) for weak, run in groupby(strengths, lambda s: s.is_weak) if weak)
    return [(run[0].low, run[-1].high, max(s.statistic for s in run)) for run in runs]


def weak_instruments(design: Design, found: dict[int, list[Strength]]) -> list[str]:
    """Say for each endogenous term where its instruments are weak."""
    messages = []
    for column, strengths in found.items():
        if not (stretches := weak_stretches(strengths)):
            continue
        where, there = "", ""
        if column < len(design.curves):
            index = design.indices[design.curves[column].index]
            ranges = (index.format_range(low, high) for low, high, _ in stretches)
            where, there = f" at {' and '.join(ranges)}", " there"
        highest = max(statistic for *_, statistic in stretches)
        messages.append(
            f"The instruments are weak for {design.labels[column]}{where}: the "
            f"first-stage F is at most {highest:.1f}, against a rule of thumb of "
            f"{WEAK:g}. Its limits and p-values allow for that, and may be unbounded; "
            f"its estimate and standard error{there} are unreliable."
        )
    return messages


def _read_cuts(cuts: Any, index: Index, values: Floats) -> Floats:
    """Return the sorted starts of all ranges but the first, none of them empty."""
    if not np.ndim(cuts):
        return _quantile_cuts(values, check_count("cuts", cuts, 1, MOST_RANGES))
    check_count("len(cuts)", len(cuts), 0, MOST_RANGES)
    following = np.unique(np.searchsorted(values, index.to_unit(cuts) - 1e-12))
    if ((following == 0) | (following == len(values))).any():
        raise OptionError(f"cuts must lie inside {index.format_range(0, 1)}.")
    return values[following]


def _quantile_cuts(values: Floats, count: int) -> Floats:
    """Return the starts, past the first, of about `count` equally filled ranges."""
    ranks = np.arange(1, count) * len(values) // count
    # Tied values stay together, on whichever side moves the cut less.
    before = np.searchsorted(values, values[ranks])
    after = np.searchsorted(values, values[ranks], side="right")
    starts = np.unique(np.where(ranks - before <= after - ranks, before, after))
    return values[starts[(starts > 0) & (starts < len(values))]]


def _test_ranges(
    rows: Rows,
    instruments: Instruments,
    inner: Regress,
    errors: ErrorModel,
    column: int,
    cuts: Floats,
) -> list[Strength]:
    """Test the instruments in each range of the index, for one endogenous regressor.

    Each range has its own level and its own coefficients on the instruments. With
    several endogenous regressors the statistic is Sanderson and Windmeijer's (2016):
    it counts only what the instruments explain apart from the other regressors.
    """
    values, endogenous = instruments.values * np.sqrt(rows.nobs), instruments.endogenous
    p, m = rows.n_curves, len(values)
    u = rows.u[rows.index_of[column] if column < p else 0]
    inside = locate(np.append(0.0, cuts), u) == np.arange(len(cuts) + 1)[:, None]
    split = (inside[:, None] * values).reshape(-1, rows.nobs)
    levels = inside * rows.roots if len(cuts) else inside[:0]
    kept = np.flatnonzero(~endogenous)
    curves = kept[kept < p]

    def regress(response: Floats) -> SplineFit:
        part = rows.with_columns(
            np.vstack([rows.columns[kept], levels, split, response]),
            curves=tuple(rows.curves[c] for c in curves),
        )
        regression = inner(System.coarse(part, 3))
        gram, none = regression.grams()[0], np.zeros(len(regression.system.owners))
        # The ranges' levels may repeat an intercept or an effect, which damping allows.
        gram = gram + np.diag(1e-10 * gram.diagonal() + 1e-11 * rows.nobs)
        criteria = Criteria(gram, 0 * regression.system.penalties, regression.nobs)
        return finish(
            Smoothed(regression, criteria, none, Search(), criteria.solve(none))
        )

    regressor = instruments.regressors[np.count_nonzero(endogenous[:column])]
    fit = regress(regressor)
    blocks = fit.system.size - len(split) + np.arange(len(split)).reshape(-1, m)
    # A regressor that has curves on two indices is still one regressor.
    others: list[Floats] = []
    for other in instruments.regressors:
        if not any(np.allclose(other, x) for x in [regressor, *others]):
            others.append(other)
    if others:
        slopes = np.column_stack([regress(x).solution.coefficients for x in others])
        response = regressor.copy()
        for block, own in zip(blocks, inside, strict=True):
            weight = pseudo_inverse(fit.solution.inverse[block][:, block])
            pull = slopes[block].T @ weight
            net = (
                linalg.pinvh(pull @ slopes[block])
                @ pull
                @ fit.solution.coefficients[block]
            )
            response -= own * (net @ others)
        fit = regress(response)
    plain = replace(errors, conventional=True)
    sandwich, found = Sandwich(fit, plain, WorkingModel(fit.scale)), []
    for block, own in zip(blocks, inside, strict=True):
        statistic, rank = _wald(sandwich, fit, block)
        df = max(rank - len(others), 1)
        found.append(
            Strength(u[own].min(), u[own].max(), int(own.sum()), statistic / df, df)
        )
    return found


def _wald(sandwich: Sandwich, fit: SplineFit, block: Ints) -> tuple[float, int]:
    """Return Wald's statistic for some coefficients, and how many are identified.

    Where the clusters are too few for their covariance to be inverted, it is replaced
    by its mean variance, or the classical one if that is larger. This is the effective
    F of Montiel Olea and Pflueger (2013).
    """
    inverse = fit.solution.inverse[block]
    sizes, axes = np.linalg.eigh(inverse[:, block])
    # Damping alone decides a coefficient that the range cannot identify.
    known = sizes * fit.rows.nobs < UNIDENTIFIED
    if not known.any():
        return 0.0, 0
    white = (axes[:, known] / np.sqrt(sizes[known])).T
    loadings = np.pad(inverse, ((0, 0), (0, 1)))
    found = Estimands(fit.solution.coefficients[block], fit.influence, loadings)
    found = found.combine(white)
    cov, scale = sandwich.cov(found, bias=False), max(fit.scale, 1e-30)
    robust = Inverse.of(cov, UNSEEN * scale)
    if robust.kept.all():
        return float(found.value @ robust.matrix @ found.value), len(cov)
    mean = max(float(cov.diagonal().mean()), scale)
    return float(found.value @ found.value) / mean, len(cov)
