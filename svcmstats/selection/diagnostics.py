"""What the BIC and the robust rule say about the curves of a fitted model."""

from __future__ import annotations

from bisect import bisect
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from svcmstats._types import Bools, Floats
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
    """Two verdicts on each curve. The curves of one term share their figures.

    Attributes
    ----------
    bic_change : ndarray of shape (p,)
        What making the curve's term constant adds to the BIC; NaN if there is none.
    bic_varies : ndarray of shape (p,)
        Whether it varies in the BIC's best partition.
    evidence : ndarray of shape (p,)
        The robust rule's log Bayes factor for varying.
    varies : ndarray of shape (p,)
        Whether `evidence` exceeds `threshold`.
    bic_varying, varying : list of str
        The terms that vary by each rule.
    formula : str or None
        The robust rule's model; None for a model built from arrays.
    notes : list of str
    """

    bic_change: Floats
    bic_varies: Bools
    evidence: Floats
    varies: Bools
    bic_varying: list[str]
    varying: list[str]
    formula: str | None
    notes: list[str]
    threshold: float


def diagnose(state: Fitted, tests: pd.DataFrame) -> Diagnostics:
    """Judge each curve of a fit by the paper's BIC and by the robust rule.

    The notes also set the verdicts against `tests`, the Wald tests of constancy.
    """
    problem = state.problem
    candidates = Candidates.from_design(problem.design)
    size, term_of = len(candidates.names), candidates.term_of
    changes, by_bic = np.full(size, np.nan), np.zeros(size, dtype=bool)
    evidence, notes = Evidence(changes, np.nan, changes), []
    if size:
        evidence = weigh(problem, candidates)
        notes += evidence.notes(candidates)
        notes += _against_tests(candidates, evidence, tests["pvalue"].to_numpy())
        if obstacle := _obstacle(problem):
            notes.append(obstacle)
        else:
            criterion = bic(problem, state.fit, candidates)
            changes, by_bic = criterion.changes(), criterion.rank(1).models[0]
            notes += criterion.notes
            if (by_bic != evidence.varies).any():
                far = FAR_ORIGIN in notes
                notes.append(_against_bic(problem, candidates, evidence, by_bic, far))
    varying = candidates.named(evidence.varies)
    formula = problem.source.formula
    if len(varying) < size:
        formula = formula_with(problem, varying)
    return Diagnostics(
        bic_change=changes[term_of],
        bic_varies=by_bic[term_of],
        evidence=evidence.log_factors[term_of],
        varies=evidence.varies[term_of],
        bic_varying=candidates.named(by_bic),
        varying=varying,
        formula=formula,
        notes=notes,
        threshold=evidence.threshold,
    )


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


def _against_tests(
    candidates: Candidates, evidence: Evidence, pvalues: Floats
) -> list[str]:
    """Explain why the Wald tests and the verdicts differ, if they do."""
    members = candidates.members
    # A factor has a test for each level, and so as many chances to pass one.
    passed = pvalues < LEVEL / members.sum(axis=1)[candidates.term_of]
    disputed = (members @ passed > 0) != evidence.varies
    disputed &= members @ np.isfinite(pvalues) > 0
    disputed[list(evidence.followed)] = False  # These have a note of their own.
    if not disputed.any():
        return []
    note = (
        f"F at the {LEVEL:.0%} level and the verdict differ on "
        f"{candidates.listed(disputed)}. F leaves all other curves free, and looks for "
        "any departure. The log BF takes the others as judged, looks for a smooth "
        "curve of some size, and must beat odds that grow with the number of terms. "
        "Choose the model by the verdict."
    )
    return [note]


def _against_bic(
    problem: Problem,
    candidates: Candidates,
    evidence: Evidence,
    by_bic: Bools,
    far_origin: bool,
) -> str:
    """Say which verdict to trust where they differ, and why."""
    disputed = by_bic != evidence.varies
    effect = evidence.design_effects[disputed].max()
    if problem.errors.groups:
        kind = problem.errors.dependence
        reason = f"it allows for {kind} dependence, which the BIC takes for variation"
        if not by_bic[disputed].all():
            reason = f"it allows for {kind} dependence, and the BIC does not"
    elif far_origin and by_bic[disputed].all():
        reason = "its verdicts on slopes do not depend on where zero lies"
    elif effect > 1.5 and by_bic[disputed].all():
        reason = (
            f"unequal error variances make these curves up to {effect:.1f} times as "
            "noisy as the BIC assumes"
        )
    elif evidence.close[disputed].all():
        reason = "it is right more often in simulations, though this is a close call"
    elif not by_bic[disputed].any():
        reason = "the BIC charges a gentle curve as much as a rough one, and misses it"
    else:
        reason = (
            "it refits the other terms when it holds one constant; the BIC does not"
        )
    terms = candidates.listed(disputed)
    return f"The BIC and the robust rule differ on {terms}. Trust the latter: {reason}."
