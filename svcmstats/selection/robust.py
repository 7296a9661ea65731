"""The default rule: a Bayes factor for each term, under the chosen covariance.

The unpenalised series fit gives each curve's departure from a constant, with a normal
error. Each term is weighed given the verdicts on the others, until none changes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.problem import Problem
from svcmstats.selection.candidates import Candidates, Ranking
from svcmstats.selection.departures import Departures, Weighing

# The log odds by which a slope must explain the data better than the intercept does
# to take its place. They are long, since most indices have an effect of their own.
SWAP_MARGIN = 4.0


@dataclass(frozen=True)
class Evidence:
    """Each term's log Bayes factor for varying, and the one it takes to be chosen.

    Attributes
    ----------
    design_effects : ndarray of shape (terms,)
        The variance of each term's departure, relative to the classical one.
    """

    log_factors: Floats
    threshold: float
    design_effects: Floats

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


def threshold_for(n_terms: int, nobs: int) -> float:
    """Return the log of the prior odds against a term's varying.

    They grow with the number of terms, which are so many chances of a false find. They
    are lower in small samples, where a missed curve is the likelier mistake.
    """
    return float(np.log1p(n_terms * min(nobs, 1000) / 250))


def weigh(problem: Problem, candidates: Candidates) -> Evidence:
    """Find the evidence that each candidate varies.

    Slopes are judged first, with regressors centred under any varying intercept, so
    that their verdicts do not depend on where a regressor's zero lies.
    """
    origins, term_of = _origins(problem), candidates.term_of
    departures = Departures.from_series(problem.series, term_of, origins)
    threshold = threshold_for(len(candidates.names), departures.nobs)
    centred = _settle(departures, threshold)
    log_factors, effects = centred.log_factors.copy(), centred.design_effects.copy()
    for curve in np.flatnonzero(origins.any(axis=1)).tolist():
        written = _judge_intercept(departures, centred, curve, origins, threshold)
        new = written.log_factors != centred.log_factors
        log_factors[new] = written.log_factors[new]
        effects[new] = written.design_effects[new]
    return Evidence(log_factors, threshold, effects)


def _settle(departures: Departures, threshold: float) -> Weighing:
    """Start from the terms that stand out unaided, then change one at a time."""
    state = departures.weigh_alone()
    varies, seen = state.log_factors > threshold, set()
    while len(varies) > 1 and varies.tobytes() not in seen:
        seen.add(varies.tobytes())
        state = departures.weigh(state, varies)
        regret = (state.log_factors - threshold) * np.where(varies, -1, 1)
        varies[regret.argmax()] ^= regret.max() > 0
    return state


def _judge_intercept(
    departures: Departures,
    state: Weighing,
    curve: int,
    origins: Floats,
    threshold: float,
) -> Weighing:
    """Weigh an intercept of the model as written, given the slopes that vary."""
    varies, term_of = state.log_factors > threshold, departures.term_of
    terms, intercept = np.arange(len(varies)), term_of[curve]
    means = origins[curve]

    def written(slopes: Bools) -> Departures:
        # Constant slopes stay centred, which changes nothing and keeps all digits.
        moves = np.zeros_like(origins)
        moves[curve] = -means * slopes[term_of]
        return departures.moved(moves)

    if means[varies[term_of]].any():
        moved = written(varies)
        state = moved.weigh(state, varies, terms == intercept)
        if varies[intercept] and state.log_factors[intercept] <= threshold:
            # The slopes have taken over its variation, and gain its evidence.
            varies[intercept] = False
            trial = moved.weigh(state, varies, varies)
            return trial if (trial.log_factors[varies] > threshold).all() else state
    if state.log_factors[intercept] <= threshold:
        return state
    # A slope far from zero and the intercept can each pass for the other. If one
    # slope tells the whole story much better, it takes the intercept's place.
    noise = np.bincount(departures.curve_of, departures.classical.diagonal())
    reach = means**2 * noise / noise[curve]
    rivals = ~varies & (np.bincount(term_of, (reach > 0.25) & (reach < 1e6)) > 0)
    if not rivals.any():
        return state
    varies[intercept] = False
    moved = written(varies | rivals)
    trial = moved.weigh(state, varies, rivals)
    best = np.where(rivals, trial.log_factors, -np.inf).argmax()
    if trial.log_factors[best] < state.log_factors[intercept] + SWAP_MARGIN:
        return state
    varies[best], rivals[best], rivals[intercept] = True, False, True
    trial = moved.weigh(trial, varies, rivals)
    return trial if ((trial.log_factors > threshold) == varies).all() else state


def _origins(problem: Problem) -> Floats:
    """Return, in the row of each varying intercept, the means that it can absorb."""
    x, weights = problem.design.x, problem.design.weights
    index_of = np.array(problem.rows.index_of)
    origins = np.zeros((len(x), len(x)))
    ones = [c for c in np.flatnonzero(x[:, 0] == x[:, -1]) if (x[c] == x[c, 0]).all()]
    if ones:
        means = x.mean(axis=1) if weights is None else x @ weights / weights.sum()
        for curve in ones:
            origins[curve] = (index_of == index_of[curve]) * means / x[curve, 0]
            origins[curve, curve] = 0
    return origins
