"""All curves' departures from constants, and one term's evidence given the others."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from svcmstats._types import Bools, Floats, Ints
from svcmstats.inference.series import Series
from svcmstats.inference.tests import departures
from svcmstats.selection.factors import Priors, congruence, inverse

# The least error variance, relative to the response's: below it lies only rounding.
NOISE_FLOOR = 1e-13
# For independent rows, a log design effect of sqrt(this / dof) counts for half.
HC_DOUBT = 8.0
# A robust covariance's shape counts for half at this many dof for each dimension.
SHAPE_DOUBT = 40.0


@dataclass(frozen=True)
class Weighing:
    """Each term's evidence, and the block-diagonal prior that suits them best."""

    log_factors: Floats
    design_effects: Floats
    prior: Floats


@dataclass(frozen=True)
class Departures:
    """Each curve's steps: the local differences that its smooth defines.

    Attributes
    ----------
    value, curve_of : ndarray of shape (size,)
    classical, robust : ndarray of shape (size, size)
        Two estimates of their covariance.
    term_of : ndarray of shape (p,)
    batches : list of (terms, places, modes)
        Terms with equally many curves and the same modes, and where their steps lie.
    dependent : bool
        Whether the errors are.
    dof : ndarray of shape (terms,)
        The degrees of freedom of the size of each term's robust covariance.
    """

    value: Floats
    classical: Floats
    robust: Floats
    curve_of: Ints
    term_of: Ints
    batches: list[tuple[Ints, Ints, Floats]]
    dependent: bool
    dof: Floats
    nobs: int

    @classmethod
    def from_series(cls, series: Series, term_of: Ints, origins: Floats) -> Departures:
        """Read a series fit, with its intercepts moved to `origins`."""
        curves, errors = range(len(term_of)), series.sandwich.errors
        spaces = map(series.space, curves)
        steps, modes = zip(*(each.steps(basis) for each, basis in spaces), strict=True)
        curve_of = np.repeat(curves, [len(each) for each in steps])
        contrasts = _mover(origins, curve_of) @ linalg.block_diag(*steps)
        values = series.values(curves).combine(contrasts)
        unit = series.classical_cov(values)
        dof = np.full(term_of.max() + 1, float(series.sandwich.dof))
        for term in range(len(dof) if errors.groups else 0):
            found = departures(
                series, np.flatnonzero(term_of == term).tolist(), "constant"
            )
            if len(found.weights):
                dof[term] = series.dof(found.weighted)
        return cls(
            values.value,
            (series.fit.scale + NOISE_FLOOR) * unit,
            series.sandwich.cov(values, bias=False) + NOISE_FLOOR * unit,
            curve_of,
            term_of,
            _batches(term_of, curve_of, modes),
            bool(errors.groups),
            dof.clip(1),
            series.fit.rows.nobs,
        )

    def moved(self, origins: Floats) -> Departures:
        """Return the departures with the intercepts moved on by `origins`."""
        mover = _mover(origins, self.curve_of)
        return replace(
            self,
            value=mover @ self.value,
            classical=congruence(mover, self.classical),
            robust=congruence(mover, self.robust),
        )

    def weigh_alone(self) -> Weighing:
        """Weigh each term with the others left free."""
        count = self.term_of.max() + 1
        found = Weighing(np.zeros(count), np.ones(count), np.zeros_like(self.robust))
        for terms, places, modes in self.batches:
            block = places[:, :, None], places[:, None, :]
            priors = Priors.build(self.classical[block], modes, self.nobs)
            found.design_effects[terms], noise = self._noise(
                terms, priors, self.classical[block], self.robust[block]
            )
            found.log_factors[terms], found.prior[block] = priors.weigh(
                self.value[places],
                noise,
                self.dof[terms],
                self.dof[terms],
            )
        return found

    def weigh(
        self, last: Weighing, shares: Floats, only: Bools | None = None
    ) -> Weighing:
        """Weigh terms again, giving the others `shares` of their `last` priors."""
        prior = last.prior * shares[self.term_of[self.curve_of]]
        typical = np.exp(np.log(last.design_effects).mean())
        precision = inverse(typical * self.classical + prior)
        pull = precision @ self.value
        found = Weighing(
            last.log_factors.copy(), last.design_effects.copy(), last.prior.copy()
        )
        for terms, places, modes in self.batches:
            if only is not None:
                terms, places = terms[only[terms]], places[only[terms]]
            if not len(terms):
                continue
            block = places[:, :, None], places[:, None, :]
            # The best estimate of a term's departure borrows from the others' errors,
            # and so takes in a little of their true variation.
            maps = inverse(precision[block]) @ precision[places]
            others = maps.copy()
            others[np.arange(len(terms))[:, None], :, places] = 0
            value, classical = maps @ self.value, congruence(maps, self.classical)
            priors = Priors.build(classical, modes, self.nobs)
            found.design_effects[terms], noise = self._noise(
                terms, priors, classical, congruence(maps, self.robust)
            )
            noise += congruence(others, prior)
            dof, rest = self.dof[terms], self.dof[terms]
            if not self.dependent:
                # What the other terms leave unexplained also measures the variance.
                dof += len(pull) - places.shape[1]
                rest += np.maximum(pull @ self.value - (pull[places] * value).sum(1), 0)
            found.log_factors[terms], found.prior[block] = priors.weigh(
                value, noise, dof, rest
            )
        return found

    def _noise(
        self, terms: Ints, priors: Priors, classical: Floats, robust: Floats
    ) -> tuple[Floats, Floats]:
        """Return design effects, and covariances steady enough to invert.

        Their size is the robust one. Their shape moves from the classical to the
        robust one as the sample grows.
        """
        measured = priors.design_effects(robust)
        effects = self._damp(measured, self.dof[terms])
        dof = self.dof[terms, None, None]
        share = dof / (dof + SHAPE_DOUBT * robust.shape[1])
        shape = (1 - share) * classical + share / measured[:, None, None] * robust
        return effects, effects[:, None, None] * shape

    def _damp(self, effects: Floats, dof: Floats) -> Floats:
        """Draw estimated design effects towards one, as far as they may be noise."""
        if not self.dependent:
            squares = np.log(effects) ** 2
            effects = effects ** (squares / (squares + HC_DOUBT / dof))
        # An effect that is too low costs more than one that is too high.
        return np.maximum(effects, np.minimum(2 * effects, 1))


def _batches(
    term_of: Ints, curve_of: Ints, modes: tuple[Floats, ...]
) -> list[tuple[Ints, Ints, Floats]]:
    first, counts = np.unique(term_of, return_index=True, return_counts=True)[1:]
    alike: dict[tuple[int, bytes], list[int]] = {}
    for term, curve in enumerate(first):
        alike.setdefault((counts[term], modes[curve].tobytes()), []).append(term)
    places = [np.flatnonzero(term_of[curve_of] == term) for term in range(len(first))]
    return [
        (np.array(terms), np.array([places[t] for t in terms]), modes[first[terms[0]]])
        for terms in alike.values()
    ]


def _mover(origins: Floats, curve_of: Ints) -> Floats:
    """Return the map that adds to each intercept its multiples of the slopes."""
    step = np.arange(len(curve_of)) - np.searchsorted(curve_of, curve_of)
    mixing = np.eye(len(origins)) + origins
    return mixing[curve_of[:, None], curve_of] * (step[:, None] == step)
