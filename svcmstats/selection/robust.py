"""The default rule: a Bayes factor for each term, under the chosen covariance.

The unpenalised series fit gives each curve's departure from a constant, with a normal
error. A term that varies has a smooth Gaussian prior on that departure. Each term is
weighed given the verdicts on the others, until no verdict changes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from svcmstats._types import Bools, Floats, Ints
from svcmstats.inference.series import Series
from svcmstats.problem import Problem
from svcmstats.selection.candidates import Candidates, Ranking

# The priors' correlation lengths, as shares of the sample along the index.
LENGTHS = (0.8, 0.25)
# Their sizes are the chi-square that they would add to the departures. The least is
# this multiple of the root of the sample size, so that errors of both kinds vanish.
LEAST_SIZE = 1.0
SIZES = 4.0 ** np.append(np.arange(6), np.arange(7, 32, 2))
SIZE_DECAY = 0.25
# The least error variance, relative to the response's: below it lies only rounding.
NOISE_FLOOR = 1e-13
# The log Bayes factor by which a slope must beat the intercept to take its place.
SWAP_MARGIN = 1.0
TRUST = 50
BELOW = 0.5
DOF = 1.0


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


def weigh(problem: Problem, candidates: Candidates) -> Evidence:
    """Find the evidence that each candidate varies.

    Slopes are judged first, with regressors centred under any varying intercept, so
    that their verdicts do not depend on where a regressor's zero lies.
    """
    origins = _origins(problem)
    departures = Departures.from_series(problem.series, candidates, origins)
    threshold = float(np.log(max(len(candidates.names), 2)))
    state = _settle(departures, threshold)
    for intercept in candidates.term_of[origins.any(axis=1)]:
        state = _judge_intercept(departures, state, intercept, origins, threshold)
    return Evidence(state.log_factors, threshold, state.design_effects)


@dataclass(frozen=True)
class Weighing:
    """Each term's evidence, and the block-diagonal prior that suits them best."""

    log_factors: Floats
    design_effects: Floats
    prior: Floats


@dataclass(frozen=True)
class Departures:
    """Contrasts of all curves' values at their knots, which vanish for constants.

    Attributes
    ----------
    classical, robust : ndarray of shape (size, size)
        Two estimates of their covariance.
    curve_of : ndarray of shape (size,)
    term_of : ndarray of shape (p,)
    trust : float
        The power to which a design effect is raised, to damp its sampling noise.
    """

    value: Floats
    classical: Floats
    robust: Floats
    curve_of: Ints
    term_of: Ints
    dof: float
    nobs: int
    trust: float

    @classmethod
    def from_series(
        cls, series: Series, candidates: Candidates, origins: Floats
    ) -> Departures:
        """Take differences between knots, with the intercepts moved to `origins`."""
        fit, errors = series.fit, series.sandwich.errors
        curves, nobs = range(len(origins)), fit.rows.nobs
        knot_of = np.repeat(curves, [len(series.knots(curve)) for curve in curves])
        inner = knot_of[1:] == knot_of[:-1]
        steps, curve_of = (
            np.diff(np.eye(len(knot_of)), axis=0)[inner],
            knot_of[1:][inner],
        )
        values = series.values(curves).combine(_mover(origins, curve_of) @ steps)
        unit = series.classical_cov(values)
        # The series fit has high leverage, which HC3 overcorrects and HC0 ignores.
        power = {"HC0": -1, "HC3": 1}.get(errors.kind, 0)
        robust = series.robust_cov(values, curves) * (fit.df_resid / nobs) ** power
        dof = max(float(series.sandwich.dof), 1.0)
        return cls(
            values.value,
            (fit.scale + NOISE_FLOOR) * unit,
            robust + NOISE_FLOOR * unit,
            curve_of,
            candidates.term_of,
            dof * (DOF if errors.groups else 1),
            nobs,
            1.0 if errors.groups else dof / (dof + TRUST),
        )

    def moved(self, origins: Floats) -> Departures:
        """Return the departures with the intercepts moved on by `origins`."""
        mover = _mover(origins, self.curve_of)
        return replace(
            self,
            value=mover @ self.value,
            classical=mover @ self.classical @ mover.T,
            robust=mover @ self.robust @ mover.T,
        )

    def weigh(
        self, last: Weighing | None, varies: Bools, terms: Ints | None = None
    ) -> Weighing:
        """Weigh `terms`, given that those in `varies` follow their `last` priors.

        With no `last`, the other terms are left free.
        """
        size, n_terms = len(self.value), len(varies)
        if last is None:
            prior, precision = np.zeros((size, size)), np.eye(size)
            found = Weighing(np.zeros(n_terms), np.ones(n_terms), prior.copy())
        else:
            prior = last.prior * varies[self.term_of[self.curve_of]]
            typical = np.exp(np.log(last.design_effects).mean())
            precision = _inverse(typical * self.classical + prior)
            found = Weighing(
                last.log_factors.copy(), last.design_effects.copy(), last.prior.copy()
            )
        for (levels, _), (own, places) in self._alike.items():
            if terms is not None:
                wanted = (own[:, None] == terms).any(axis=1)
                own, places = own[wanted], places[wanted]
            if not len(own):
                continue
            block = places[:, :, None], places[:, None, :]
            # The best estimate of a term's departure borrows from the others' errors.
            maps = _inverse(precision[block]) @ precision[places]
            others = maps.copy()
            np.put_along_axis(others, places[:, None, :], 0.0, axis=2)
            evidence, effects, priors = self._factors(
                maps @ self.value,
                maps @ self.classical @ maps.swapaxes(-1, -2),
                maps @ self.robust @ maps.swapaxes(-1, -2),
                others @ prior @ others.swapaxes(-1, -2),
                levels,
            )
            found.log_factors[own], found.design_effects[own] = evidence, effects
            found.prior[block] = priors
        return found

    @cached_property
    def _alike(self) -> dict[tuple[int, int], tuple[Ints, Ints]]:
        """Terms with equally many curves and knots, and their places, for batches."""
        groups: dict[tuple[int, int], list[tuple[int, Ints]]] = {}
        owner = self.term_of[self.curve_of]
        for term, levels in enumerate(np.bincount(self.term_of).tolist()):
            places = np.flatnonzero(owner == term)
            groups.setdefault((levels, len(places)), []).append((term, places))
        return {
            key: (np.array([t for t, _ in group]), np.array([p for _, p in group]))
            for key, group in groups.items()
        }

    def _factors(
        self,
        value: Floats,
        classical: Floats,
        robust: Floats,
        leak: Floats,
        levels: int,
    ) -> tuple[Floats, Floats, Floats]:
        """Return log Bayes factors, design effects and best priors for some terms."""
        count, size = value.shape
        whiten = _whitener(classical)
        shapes = _shapes(size // levels)[None]
        if levels > 1:
            # Scaling by the levels' information makes their coding irrelevant.
            split = whiten.reshape(count, size, levels, -1)
            spread = _inverse(np.einsum("tsak,tsbk->tab", split @ shapes[0, -1], split))
            shapes = np.einsum("tab,lij->tlaibj", spread, shapes[0])
            shapes = shapes.reshape(count, -1, size, size)
        # The design effect is that of the directions in which curves are expected.
        focus = whiten @ shapes[:, -1] @ whiten.swapaxes(-1, -2)
        effects = np.einsum(
            "tij,tij->t", focus, whiten @ robust @ whiten.swapaxes(-1, -2)
        )
        effects = np.maximum(effects / np.einsum("tii->t", focus), 1e-3) ** self.trust
        effects = np.where(effects < 1, effects**BELOW, effects)

        whiten = _whitener(effects[:, None, None] * classical + leak)[:, None]
        gains, axes = np.linalg.eigh(whiten @ shapes @ whiten.swapaxes(-1, -2))
        squares = (axes.swapaxes(-1, -2) @ (whiten @ value[:, None, :, None]))[
            ..., 0
        ] ** 2
        unit = LEAST_SIZE * np.sqrt(self.nobs * levels) / gains.sum(axis=2)
        scales = unit[:, :, None] * SIZES
        growth = 1 + scales[..., None] * np.maximum(gains, 0)[:, :, None]
        left = (squares[:, :, None] / growth).sum(axis=3)
        total = squares.sum(axis=2, keepdims=True)
        # Student's form allows for the error in the estimated variance.
        logs = (self.dof + size) / 2 * np.log((self.dof + total) / (self.dof + left))
        logs -= np.log(growth).sum(axis=3) / 2
        weights = SIZES**-SIZE_DECAY
        logs = (logs + np.log(weights / (weights.sum() * len(LENGTHS)))).reshape(
            count, -1
        )
        shape, step = np.divmod(logs.argmax(axis=1), len(SIZES))
        terms = np.arange(count)
        best = (
            shapes[terms % len(shapes), shape] * scales[terms, shape, step, None, None]
        )
        return np.logaddexp.reduce(logs, axis=1), effects, best


def _settle(departures: Departures, threshold: float) -> Weighing:
    """Start from the terms that stand out unaided, then change one at a time."""
    state = departures.weigh(None, np.ones(departures.term_of.max() + 1, dtype=bool))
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
    intercept: int,
    origins: Floats,
    threshold: float,
) -> Weighing:
    """Weigh the intercept of the model as written, given the slopes that vary."""
    varies, term_of = state.log_factors > threshold, departures.term_of
    origins = origins * (term_of == intercept)[:, None]
    if (origins * varies[term_of]).any():
        written = departures.moved(-origins * varies[term_of])
        judged = written.weigh(state, varies, np.array([intercept]))
        state = replace(judged, prior=state.prior)
    return state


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


def _mover(origins: Floats, curve_of: Ints) -> Floats:
    """Return the map that adds to each intercept its multiples of the slopes."""
    step = np.arange(len(curve_of)) - np.searchsorted(curve_of, curve_of)
    mixing = np.eye(len(origins)) + origins
    return mixing[curve_of[:, None], curve_of] * (step[:, None] == step)


@cache
def _shapes(steps: int) -> Floats:
    """Return the covariance of a Matern 5/2 curve's steps, for each length."""
    ranks = np.linspace(0, 1, steps + 1)
    far = np.sqrt(5) * np.abs(ranks[:, None] - ranks) / np.array(LENGTHS)[:, None, None]
    return np.diff(np.diff((1 + far + far**2 / 3) * np.exp(-far), axis=1), axis=2)


def _balanced(matrices: Floats) -> tuple[Floats, Floats]:
    """Scale covariances to a unit diagonal, raised clear of rounding."""
    scale = np.abs(np.einsum("...ii->...i", matrices)).clip(1e-300) ** -0.5
    unit = matrices * scale[..., None] * scale[..., None, :]
    np.einsum("...ii->...i", unit)[:] = 1 + 1e-14
    return unit, scale


def _inverse(matrices: Floats) -> Floats:
    unit, scale = _balanced(matrices)
    return np.linalg.inv(unit) * scale[..., None] * scale[..., None, :]


def _whitener(covariances: Floats) -> Floats:
    """Return maps that turn these covariances into the identity."""
    unit, scale = _balanced(covariances)
    try:
        return np.linalg.inv(np.linalg.cholesky(unit)) * scale[:, None]
    except np.linalg.LinAlgError:  # Rounding has cost some directions their meaning.
        values, axes = np.linalg.eigh(unit)
        kept = (values > 1e-12) / np.sqrt(np.abs(values) + 1e-300)
        return (axes * kept[:, None]).swapaxes(-1, -2) * scale[:, None]
