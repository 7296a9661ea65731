"""What a reader of a fit should know about its data and its smoothing, in words."""

from __future__ import annotations

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Fit
from svcmstats.core.moments import locate
from svcmstats.design import Curve, Design
from svcmstats.design.columns import count
from svcmstats.design.sample import describe_dropped
from svcmstats.fitting.problem import Problem
from svcmstats.inference.averages import count_averaged
from svcmstats.inference.tests import wald_test
from svcmstats.kernel.engine import KernelFit

# A regressor that is zero in all but fewer rows than this cannot carry a curve.
FEW_ROWS = 15


def sparse_data(problem: Problem) -> list[str]:
    """Name each curve that the data leave unknown somewhere, or barely touch."""
    design, messages = problem.design, []
    for position, curve in enumerate(design.curves):
        index = design.indices[curve.index]
        if ranges := " and ".join(
            design.indices[own].format_range(*each)
            for axis, own in enumerate(curve.indices)
            for each in problem.support.stretches(position, axis)
        ):
            messages.append(
                f"{curve.label} is not identified for {ranges}, where "
                f"{curve.regressor} is zero or moves with other varying terms. The "
                "curve is NaN there."
            )
        if (active := problem.support.active[position]) < min(
            FEW_ROWS, design.nobs / 4
        ):
            where = index.format_range(*problem.support.active_range(position))
            messages.append(
                f"{curve.label} rests on only {active} rows, with {where}. Consider "
                f"making {curve.regressor} a constant term."
            )
    return messages


def gaps(problem: Problem, index: int) -> list[tuple[float, float]]:
    """Return the long empty stretches within the bulk of an index."""
    spread = problem.rows.spreads[index]
    return [gap for gap in spread.gaps if spread.in_bulk(np.array(gap)).all()]


def dropped_rows(design: Design) -> list[str]:
    """Say which columns cost the rows that were dropped."""
    if not design.n_dropped or not design.dropped:
        return []
    were = "was" if design.n_dropped == 1 else "were"
    causes = describe_dropped(design.dropped)
    return [f"{count(design.n_dropped, 'row')} {were} dropped: {causes}."]


def averaged_rows(problem: Problem, fit: Fit) -> list[str]:
    """Say which rows the curves' means, ranges and averages use, unless it is all."""
    design, counts = problem.design, count_averaged(fit, problem.support)
    notes = []
    for used in sorted(set(counts[counts < design.nobs].tolist()), reverse=True):
        labels = [
            c.label for c, n in zip(design.curves, counts, strict=True) if n == used
        ]
        which = "the curves" if len(labels) == len(counts) > 1 else ", ".join(labels)
        notes.append(
            f"Means, ranges and average effects of {which} use {used:,} of the "
            f"{design.nobs:,} rows."
        )
    return notes


def about_smoothing(problem: Problem, fit: Fit) -> list[str]:
    """Describe gaps, outliers, centring, and searches that ended on a limit."""
    design, rows, notes = problem.design, problem.rows, []
    for position, index in enumerate(design.indices):
        spread = rows.spreads[position]
        notes += [
            f"No rows have {index.format_range(*gap)}; curves there are NaN."
            for gap in gaps(problem, position)
        ]
        if spread.width < 1:
            notes.append(
                f"Curves are shown for {index.format_range(*spread.bulk)}. "
                f"{_rows(spread.n_outlying)} far outside this range."
            )
    if isinstance(fit, KernelFit) and (sparse := fit.totals.sparse):
        notes.append(
            f"{_rows(sparse)} where the index is sparse. The bandwidth is widened "
            "there."
        )
    for name in dict.fromkeys(index.name for index in design.indices):
        if name in design.absent:
            notes.append(
                f"{name} is missing in {count(design.absent[name].sum(), 'row')}. They "
                "stay in, since its curves' regressors are zero there."
            )
    notes += averaged_rows(problem, fit)
    for curve in design.curves:
        if curve.centred:
            notes.append(
                f"{curve.label} is centred to a mean of zero; the earlier curve of "
                f"{curve.regressor} holds their shared level."
            )
    if fit.search.bound == "upper":
        notes.append("The search ended on its widest bandwidth: curves are near lines.")
    if fit.search.bound == "lower":
        notes.append(
            "The search ended on the least smoothing it allows. A curve may jump, or "
            "the errors may be correlated (see cov_type)."
        )
    if not fit.search.converged:
        notes.append("The search for the smoothing did not converge.")
    return notes


def omitted_intercept(problem: Problem) -> list[str]:
    """Say so if the response clearly depends on an index that has no ``vc(1, u)``."""
    design, notes = problem.design, []
    for position, index in enumerate(design.indices):
        own = [position in curve.indices for curve in design.curves]
        if position not in problem.rows.index_of or position in problem.rows.absent:
            continue
        lead = design.curves[problem.rows.index_of.index(position)]
        if not problem.rows.levels.variances[: len(own)][own].all():
            continue
        if problem.rows.constant_multiples(np.flatnonzero(own)).any():
            continue  # a curve for every level of a factor
        if problem.absorbs_index(position) or _plainly_flat(problem, position):
            continue
        series = problem.fit_series(intercept_on=position)
        pvalue = wald_test(series, [0], "constant").pvalue
        if pvalue < 0.001:
            formula = problem.source.formula
            fix = "Add a column of ones to exog_varying."
            if formula:
                fix = f"Use: {formula} + vc(1, {lead.along}{_breaks(problem, lead)})"
            name = lead.along if lead.is_surface else index.name
            notes.append(
                f"{design.response} depends on {name} itself (p = {pvalue:.1g}), "
                f"which biases the curves. {fix}"
            )
    return notes


def _breaks(problem: Problem, curve: Curve) -> str:
    """Write the breaks of a curve's term, as another term would take them."""
    terms = problem.source.encoder.terms
    own = next(t for t in terms if (t.name, t.index) == (curve.term, curve.along))
    return own.beside(()).shape.constraints


def _plainly_flat(problem: Problem, index: int) -> bool:
    """Say whether the residuals' means along an index make a test's refit needless."""
    rows = problem.rows
    if rows.nobs < 2000 or problem.features - {"several indices"}:
        return False
    # Curves whose regressors lie far from zero would have taken in the pattern.
    own = np.flatnonzero(np.equal(rows.index_of, index))
    gram, totals = rows.gram[np.ix_(own, own)], rows.sums[own]
    taken = totals @ np.linalg.lstsq(gram, totals, rcond=None)[0]
    if taken > rows.nobs / 2:
        return False
    fit, starts = problem.series.fit, rows.spreads[index].quantiles(np.arange(8) / 8)

    def work() -> list[Floats]:
        bins, scores = locate(starts, rows.u[index]), fit.residuals * fit.rows.roots
        return [
            np.bincount(bins, each, 8).astype(float) for each in (scores, scores**2)
        ]

    sums, squares = rows.total(work)
    spread = np.sum(sums**2 / np.maximum(squares, 1e-300)) / (1 - taken / rows.nobs)
    return bool(spread < 14)  # a chi-square's 5% point, where the test asks for 0.1%


def _rows(number: int | np.integer) -> str:
    return "1 row lies" if number == 1 else f"{number:,} rows lie"
