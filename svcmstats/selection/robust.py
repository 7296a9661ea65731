"""The default rule: a Bayes factor for each term, under the chosen covariance.

The unpenalised series fit gives each curve's departure from a constant, with a normal
error. Each term is weighed given the verdicts on the others, until none changes.
Regressors are centred under a varying intercept, so that the verdicts on slopes do not
depend on where a regressor's zero lies.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from svcmstats._types import Bools, Floats
from svcmstats.core.scaling import FAR_FROM_ZERO
from svcmstats.fitting.problem import Problem
from svcmstats.inference.reduced_form import for_curves
from svcmstats.inference.series import Series
from svcmstats.selection.candidates import Candidates, Ranking
from svcmstats.selection.departures import Departures, Weighing
from svcmstats.selection.origins import Origins

# Within this many standard deviations of zero, a regressor is as good as centred.
NEAR_ZERO = 1e-9
# Rounds of weighing beyond one for each term, in case the verdicts cycle.
SPARE_ROUNDS = 6


@dataclass(frozen=True)
class Evidence:
    """Each term's log Bayes factor for varying, and the one it takes to be chosen.

    Attributes
    ----------
    design_effects : ndarray of shape (terms,)
        The variance of each term's departure, relative to the classical one.
    followed : dict
        For each intercept that must vary, the varying terms far from zero that make it.
    """

    log_factors: Floats
    threshold: float
    design_effects: Floats
    followed: dict[int, Bools] = field(default_factory=dict)

    @property
    def varies(self) -> Bools:
        """The verdicts."""
        return self.log_factors > self.threshold

    def rank(self) -> Ranking:
        """Rank the chosen model and its neighbours by their log posterior odds."""
        size, margins = len(self.log_factors), self.log_factors - self.threshold
        models = self.varies ^ np.eye(size + 1, size, -1, dtype=bool)
        scores = np.append(0.0, np.abs(margins))
        return Ranking.sort(models, scores, "each term, given the others")

    @property
    def close(self) -> Bools:
        """Which verdicts could easily have gone the other way."""
        return np.abs(self.log_factors - self.threshold) < 1

    def notes(self, candidates: Candidates) -> list[str]:
        """Point out close calls, and intercepts that vary because slopes do."""
        notes = [
            f"{candidates.names[intercept]} must vary along with "
            f"{candidates.listed(slopes)}, whose values lie far from zero. Otherwise "
            "the index's own effect would be forced into the slopes."
            for intercept, slopes in self.followed.items()
        ]
        close = self.close
        close[list(self.followed)] = False
        if close.any():
            notes.append(
                f"The verdict on {candidates.listed(close)} is a close call: the data "
                "support either choice."
            )
        return notes


def threshold_for(n_terms: int, nobs: int) -> float:
    """Return the log of the prior odds against a term's varying.

    They grow with the number of terms, which are so many chances of a false find. They
    are lower in small samples, where a missed curve is the likelier mistake.
    """
    return float(np.log1p(n_terms * min((nobs / 160) ** 1.5, 2.5)))


def weigh(problem: Problem, candidates: Candidates) -> Evidence:
    """Find the evidence that each candidate varies."""
    origins = Origins.from_rows(problem.rows, candidates)

    def evidence(series: Series) -> Evidence:
        found = Departures.from_series(series, candidates.term_of, origins.means)
        return judge(found, origins)

    if not problem.design.endogenous:
        return evidence(problem.series)
    # Each term is judged in the reduced form under its own null.
    curves = (np.flatnonzero(own).tolist() for own in candidates.members)
    each = [evidence(for_curves(problem.series, own, "constant")) for own in curves]
    return Evidence(
        np.diagonal([own.log_factors for own in each]).copy(),
        each[0].threshold,
        np.diagonal([own.design_effects for own in each]).copy(),
        {t: own.followed[t] for t, own in enumerate(each) if t in own.followed},
    )


def judge(departures: Departures, origins: Origins) -> Evidence:
    """Judge the slopes with their regressors centred, and then each intercept."""
    term_of = departures.term_of
    threshold = threshold_for(term_of.max() + 1, departures.nobs)
    state = _settle(departures, threshold)
    varies, followed = state.log_factors > threshold, {}
    shares = _shares(state, varies, threshold)
    for intercept, distances in origins.distances.items():
        own, log_factors = np.arange(len(varies)) == intercept, state.log_factors
        if (far := varies & (distances > FAR_FROM_ZERO)).any():
            # The intercept is then an extrapolation, and no data can show it constant.
            # Holding it so would only force the index's own effect into the slope.
            followed[intercept] = far
            log_factors[intercept] = log_factors[far | own].max()
        elif (distances[varies] > NEAR_ZERO).any():
            # Constant slopes stay centred, which changes nothing and keeps all digits.
            moves = -origins.means * np.outer(own[term_of], varies[term_of])
            state = departures.moved(moves).weigh(state, shares, own)
    return Evidence(state.log_factors, threshold, state.design_effects, followed)


def _settle(departures: Departures, threshold: float) -> Weighing:
    """Start from the terms that stand out unaided, then change one at a time."""
    state = departures.weigh_alone()
    varies = state.log_factors > threshold
    for _ in range(len(varies) + SPARE_ROUNDS if len(varies) > 1 else 0):
        last = state.log_factors
        state = departures.weigh(state, _shares(state, varies, threshold))
        regret = (state.log_factors - threshold) * np.where(varies, -1, 1)
        if regret.max() > 0:
            varies[regret.argmax()] ^= True
        elif (np.abs(state.log_factors - last) < 0.1 - regret / 2).all():
            break  # No term is still moving fast enough to reach the threshold.
    return state


def _shares(state: Weighing, varies: Bools, threshold: float) -> Floats:
    """Return how much of its prior each term keeps while the others are weighed.

    One that narrowly fails keeps some, lest its variation be credited to the others.
    """
    return np.where(varies, 1, special.expit(state.log_factors - threshold))
