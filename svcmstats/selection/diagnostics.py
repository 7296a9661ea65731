"""What the BIC and the robust rule say about the curves of a fitted model."""

from __future__ import annotations

from bisect import bisect
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.design.formula import curve_label
from svcmstats.exceptions import OptionError
from svcmstats.fitting.problem import Problem
from svcmstats.fitting.state import Fitted
from svcmstats.selection.bic import FAR_ORIGIN, bic
from svcmstats.selection.candidates import Candidates
from svcmstats.selection.robust import Evidence, weigh

if TYPE_CHECKING:
    import pandas as pd


# The level at which a reader will take a Wald test to reject.
LEVEL = 0.05


@dataclass(frozen=True)
class Diagnostics:
    """The verdict on each curve. The curves of one term share their figures.

    Attributes
    ----------
    bic_change : ndarray of shape (p,)
        What making the curve's term constant adds to the BIC; NaN if there is none.
    evidence : ndarray of shape (p,)
        The robust rule's log Bayes factor for varying.
    varies : ndarray of shape (p,)
        That rule's verdict.
    notes : list of str
        Why a test or the BIC conflicts with a verdict, and what model to fit instead.
    """

    bic_change: Floats
    evidence: Floats
    varies: Bools
    notes: list[str]


def diagnose(state: Fitted, tests: pd.DataFrame) -> Diagnostics:
    """Judge each curve as ``select()`` does; `tests` are the tests of constancy."""
    if not state.design.curves:
        return Diagnostics(np.empty(0), np.empty(0), np.empty(0, dtype=bool), [])
    # A selected fit is judged among all its candidates, as it was when chosen.
    problem = state.candidates
    candidates = Candidates.from_design(problem.design)
    evidence = weigh(problem, candidates)
    term_of = candidates.term_of[
        [problem.design.labels.index(c) for c in state.labels()]
    ]
    changes, far_origin = np.full(len(term_of), np.nan), False
    if not _obstacle(state.problem):
        own = Candidates.from_design(state.design)
        criterion = bic(state.problem, state.fit, own)
        changes = criterion.changes()[own.term_of]
        far_origin = FAR_ORIGIN in criterion.notes
    conflicts: dict[str, list[int]] = {}
    for term in dict.fromkeys(term_of):
        pvalues, change = tests["pvalue"][term_of == term], changes[term_of == term][0]
        sentence = _against_test(evidence, term, pvalues.to_numpy(), candidates)
        sentence = sentence or _against_bic(problem, evidence, term, change, far_origin)
        if sentence:
            conflicts.setdefault(sentence, []).append(term)
    positions = np.arange(len(candidates.names))
    notes = [
        f"{candidates.listed(np.isin(positions, terms))}: {sentence}."
        for sentence, terms in conflicts.items()
    ]
    varies, varying = evidence.varies[term_of], candidates.named(evidence.varies)
    if not varies.all() and (formula := formula_with(problem, varying)):
        lost = lost_controls(problem, candidates, evidence.varies)
        notes += [f"Suggested model: {formula}", *lost]
    return Diagnostics(changes, evidence.log_factors[term_of], varies, notes)


def lost_controls(problem: Problem, candidates: Candidates, varies: Bools) -> list[str]:
    """Say which indices lose their own effect if only these candidates vary."""
    curves, notes = problem.design.curves, []
    for along in dict.fromkeys(curve.along for curve in curves if curve.ref is None):
        own = np.array([curve.along == along for curve in curves])
        kept = own & varies[candidates.term_of]
        if controls_for_index(problem, own) and not controls_for_index(problem, kept):
            indices = (problem.design.indices[i] for i in curves[own.argmax()].indices)
            notes.append(
                f"That model no longer controls for "
                f"{' and '.join(index.name for index in indices)}. To keep that "
                f"control, add {curve_label('Intercept', along)}."
            )
    return notes


def controls_for_index(problem: Problem, curves: Bools) -> bool:
    """Say whether some curves on one index hold an intercept, or dummies for one."""
    columns = np.flatnonzero(curves)
    return bool(len(columns) and problem.rows.constant_multiples(columns).any())


def strength(evidence: float) -> str:
    """Put a log Bayes factor for varying in words, on Kass and Raftery's scale."""
    if np.isnan(evidence):
        return "unknown"
    words = ("none", "weak", "moderate", "strong", "very strong")
    return words[bisect((0, 1, 3, 5), evidence)]


def formula_with(problem: Problem, varying: list[str]) -> str | None:
    """Return the formula in which exactly these terms vary."""
    return problem.source.formula_with(varying)


def bic_table(state: Fitted) -> pd.DataFrame:
    """Rank the partitions of a fit's ``vc`` terms by the BIC."""
    if obstacle := _obstacle(state.problem):
        raise OptionError(f"{obstacle} Use model.select() to choose what varies.")
    candidates = Candidates.from_design(state.design)
    return bic(state.problem, state.fit, candidates).rank().table(candidates)


def _obstacle(problem: Problem) -> str | None:
    """Say why a fit has no BIC, if it has none."""
    features = " and ".join(sorted(problem.features - {"several indices"}))
    return f"The BIC is not defined for a model with {features}." if features else None


def _against_test(
    evidence: Evidence, term: int, pvalues: Floats, candidates: Candidates
) -> str | None:
    """Say why a term's tests and its verdict differ, if they do."""
    # A factor has a test for each level, and so as many chances to pass one.
    rejected = (pvalues < LEVEL / len(pvalues)).any()
    if np.isnan(pvalues).all() or rejected == evidence.varies[term]:
        return None
    if term in evidence.followed:
        slopes = candidates.listed(evidence.followed[term])
        return (
            f"varies despite the p-value, or else the index's own effect would be "
            f"forced into the slope of {slopes}, whose values lie far from zero"
        )
    if rejected:
        return (
            "constant despite the p-value, since the verdict asks for a smooth curve "
            "of some size, and for more evidence the more terms are tried"
        )
    if (pvalues < LEVEL).any():
        return None
    return (
        "varies despite the p-value, whose test spreads its power over every shape and "
        "leaves all other curves unsmoothed"
    )


def _against_bic(
    problem: Problem, evidence: Evidence, term: int, change: float, far_origin: bool
) -> str | None:
    """Say why the BIC and a term's verdict differ, if they do."""
    varies, effect = evidence.varies[term], evidence.design_effects[term]
    if np.isnan(change) or (change > 0) == varies:
        return None
    if problem.errors.groups:
        reason = f"ignores {problem.errors.dependence} dependence"
    elif varies:
        reason = "charges a gentle curve as much as a rough one"
    elif far_origin:
        reason = "overstates variation when a regressor lies far from zero"
    elif effect > 1.5:
        reason = "ignores the errors' unequal variances"
    else:
        reason = "does not refit the other terms when it holds one constant"
    return f"{'varies' if varies else 'constant'} despite the BIC, which {reason}"
