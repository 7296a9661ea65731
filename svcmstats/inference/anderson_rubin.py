"""Confidence sets that hold whatever the strength of the instruments.

A value that lies t below its estimate is tested with the residuals that it implies,
``e + t v``, where v is the part of the regressors that the instruments leave. The
estimate's sandwich is then a quadratic in t, and the values that pass are Fieller's
set, which for one coefficient is Anderson and Rubin's (1949).

The other coefficients may be weakly identified too. So the statistic is scaled down by
what minimising over them gains under classical errors, which gives the subvector test
of Guggenberger, Kleibergen, Mavroeidis and Chen (2012).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from svcmstats._types import Bools, Floats, Ints
from svcmstats.core.fit import Estimands, Fit
from svcmstats.core.groups import Groups
from svcmstats.core.influence import Influence, dense_gram, dense_rows
from svcmstats.core.linalg import variances
from svcmstats.core.moments import row_slices
from svcmstats.core.rows import Rows
from svcmstats.core.scores import grouped_meat
from svcmstats.inference.calibration import UNSEEN
from svcmstats.inference.covariance import Pooled, Sandwich
from svcmstats.inference.errors import INTERPOLATED, ErrorModel
from svcmstats.layers.first_stage import Neighbours
from svcmstats.layers.instruments import InstrumentedRegression
from svcmstats.spline.engine import SplineFit

# The distances, in standard errors, at which a set's last value is sought. One that
# holds the farthest is unbounded.
DISTANCES = np.append(0, 2.0 ** np.arange(28))
HALVINGS = 36
# Estimates whose scores are summed by group at one time.
GROUPED = 64


def is_instrumented(fit: Fit) -> bool:
    """Say whether a fit solves instrumental-variable equations."""
    return isinstance(getattr(fit, "regression", None), InstrumentedRegression)


def neighbours_under(errors: ErrorModel) -> Neighbours:
    """Return the rows that a first stage must leave out along with each row."""
    lags = errors.maxlags
    if lags is None:  # Newey and West's (1994) rule needs no residuals
        periods = errors.groups[0].count if errors.is_serial else 0
        lags = int(min(4 * (periods / 100) ** (2 / 9), periods / 4))
    groupings = tuple(each for each in errors.groupings if each is not None)
    alike = not errors.allows_unequal_variances
    return Neighbours(groupings, lags, errors.nested, alike)


@dataclass(frozen=True)
class AndersonRubin:
    """A test of each of some estimates, against a value at any distance below it.

    The last axis of every array runs over the estimates.

    Attributes
    ----------
    variance : ndarray of shape (3, k)
        The estimate's variance under the null is this polynomial in the distance.
    classical : ndarray of shape (3, k)
        The same under classical errors.
    loadings : ndarray of shape (r + 1, k)
        The estimate's loadings on errors in the coefficients that are independent,
        and each of the residuals' variance. The first r move the levels of the r
        endogenous terms; the last is the sum of the others.
    weakness, drift : ndarray of shape (r + 1, k)
        Errors x multiply that variance by ``1 + 2 drift @ x + weakness @ x**2``.
    """

    variance: Floats
    classical: Floats
    loadings: Floats
    weakness: Floats
    drift: Floats

    @classmethod
    def join(cls, parts: Sequence[AndersonRubin]) -> AndersonRubin:
        """Put several sets of estimates end to end."""
        names = (field.name for field in fields(cls))
        return cls(*(np.hstack([getattr(p, name) for p in parts]) for name in names))

    def widened(self, error: Floats | float) -> AndersonRubin:
        """Add noise of an independent standard `error`."""
        variance = self.variance.copy()
        variance[0] += np.square(error)
        return replace(self, variance=variance)

    def accepts(self, distance: Floats, critical: Floats) -> Bools:
        """Say whether the t statistic at each distance is at most `critical`.

        `distance` may have leading axes.
        """
        variance = _at(self.variance, distance)
        with np.errstate(divide="ignore", invalid="ignore"):
            # Far from a curve's value, e + t v is local, which is no design effect.
            effects = self.variance[0] / self.classical[0]
            effects = np.minimum(variance / _at(self.classical, distance), effects)
            level = critical**2 * effects
            # Is x @ x at most `level` times the variance, for any x that far away?
            curvature = 1 - level[..., None, :] * self.weakness
            moves = level[..., None, :] * self.drift / curvature
            reach = (self.loadings**2 / curvature).sum(axis=-2)
            gap = distance - (self.loadings * moves).sum(axis=-2)
            slack = level * (1 + (self.drift * moves).sum(axis=-2))
            endless = (curvature < 0).sum(axis=-2) > (reach < 0)
            inside = endless | (gap**2 / reach <= slack)
        return inside | (distance**2 <= critical**2 * variance)

    def margins(self, critical: Floats) -> tuple[Floats, Floats]:
        """Return how far below and above the estimates the sets reach."""
        unit = np.sqrt(self.variance[0])
        sides, last = np.array([unit, -unit]), np.zeros((2, len(unit)), dtype=int)
        for position, distance in enumerate(DISTANCES[1:], 1):
            last[self.accepts(distance * sides, critical)] = position
        unbounded = (last == len(DISTANCES) - 1).any(axis=0)
        low, step = DISTANCES[last], DISTANCES[last].clip(1)
        for _ in range(0 if unbounded.all() else HALVINGS):
            step /= 2
            low += step * self.accepts((low + step) * sides, critical)
        below, above = np.where(unbounded & (unit > 0), np.inf, low * unit)
        return below, above

    def statistics(self, distance: Floats) -> Floats:
        """Return the t statistics for the values that lie `distance` below."""
        with np.errstate(divide="ignore", invalid="ignore"):
            fieller = distance / np.sqrt(_at(self.variance, distance))
        low, high = np.zeros(len(distance)), np.ones(len(distance))
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            inside = self.accepts(distance, middle * fieller)
            low, high = np.where(inside, [low, middle], [middle, high])
        return high * fieller


def _at(polynomial: Floats, distance: Floats) -> Floats:
    constant, linear, square = polynomial
    return (constant + distance * (linear + distance * square)).clip(0)


@dataclass(frozen=True, eq=False)
class Identification:
    """How the residuals of a fit change as its coefficients move.

    The maps are from the columns of the regression's `joint`.

    Attributes
    ----------
    root : ndarray of shape (size, size)
        A root of the estimating equations' classical covariance, for unit variance.
    residuals : ndarray
        The map to e.
    left : ndarray of shape (joint size + 1, size)
        The map to the change in e, net of the instruments, for each column of `root`.
    axes : ndarray of shape (size, r)
        The combinations of those columns that move the endogenous terms' levels.
    """

    fit: SplineFit
    regression: InstrumentedRegression
    root: Floats
    residuals: Floats
    left: Floats
    axes: Floats
    weakness: Floats
    drift: Floats
    scale: float

    @classmethod
    def of(cls, fit: Fit, df_resid: float) -> Identification:
        """Read the cross products of an instrumented fit."""
        assert isinstance(fit, SplineFit)
        regression, solution = fit.regression, fit.solution
        assert isinstance(regression, InstrumentedRegression)
        own, tools = fit.criteria.gram[:-1, :-1], regression.instruments
        slopes = solution.inverse @ (regression.moments[:, :-1] - own)
        left = (regression.observed[:, :-1] - tools - tools @ slopes) * regression.needy
        noise = np.sqrt(regression.inflation * regression.design_effects)
        root = noise[:, None] * solution.factor
        errors = solution.response @ root
        residuals = regression.observed @ np.append(-solution.coefficients, 1.0)
        gram = regression.gram / df_resid
        scale = max(residuals @ gram @ residuals, 1e-30)
        # A stretch that no instrument moves must not explain away the rest, so a
        # curve counts by the mean that a constant coefficient would estimate.
        levels = regression.moments[regression.levels, :-1]
        means = np.linalg.pinv(levels[:, regression.levels]) @ levels
        seen = left[:, regression.levels] @ means @ errors
        weakness, axes = np.linalg.eigh(seen.T @ gram @ seen)
        weakness, axes = weakness[-len(means) :], axes[:, -len(means) :]
        drift = residuals @ gram @ seen @ axes / np.sqrt(scale)
        return cls(
            fit,
            regression,
            root,
            residuals,
            left @ errors,
            axes,
            weakness,
            drift,
            scale,
        )

    def test(
        self,
        sandwich: Sandwich,
        estimands: Estimands,
        total: Floats,
        pooled: Pooled | None,
    ) -> AndersonRubin:
        """Return the tests of some estimates, whose Wald variance is `total`."""
        regression, loadings = self.regression, estimands.loadings[:, :-1]
        maps, fitted = self._directions(loadings), sandwich.fit.totals.squared_residuals
        sums = np.vstack([np.full(len(total), fitted), self._classical_sums(maps)])
        if sandwich.errors.allows_unequal_variances:
            weights = regression.instruments @ loadings.T
            # The classical sums stand in where the clusters' scores all vanish.
            sums *= UNSEEN * variances(weights.T, regression.gram) / self.fit.rows.nobs
            sums += self._robust_sums(sandwich, weights, maps)
        # The sandwich's small-sample correction carries over to the other residuals.
        sampling = sandwich.assess(estimands, bias=False, pooled=pooled).variances
        variance = sums[1:] * (sampling / sums[0].clip(1e-300))
        variance[0] += (total - sampling).clip(0)
        return self._tests(loadings, variance)

    def scaled_test(self, estimands: Estimands, total: Floats) -> AndersonRubin:
        """Do as `test`, with a variance that grows as the classical one does."""
        loadings = estimands.loadings[:, :-1]
        sums = self._classical_sums(self._directions(loadings))
        return self._tests(loadings, sums * (total / sums[0].clip(1e-300)))

    def _directions(self, loadings: Floats) -> Floats:
        """Return the map to v: the change in e as each estimate falls by one."""
        white = loadings @ self.root
        return self.left @ (white.T / (white**2).sum(axis=1).clip(1e-300))

    def _tests(self, loadings: Floats, variance: Floats) -> AndersonRubin:
        regression, white = self.regression, loadings @ self.root
        length = (white**2).sum(axis=1).clip(1e-300)
        factor = self.fit.solution.factor
        inflated = (loadings * np.sqrt(regression.inflation)) @ factor
        plain = ((loadings @ factor) ** 2).sum(axis=1).clip(1e-300)
        variance *= (inflated**2).sum(axis=1) / plain

        weak = (white @ self.axes).T
        rest = np.sqrt((length - (weak**2).sum(axis=0)).clip(0))
        unit = np.sqrt(self.scale)
        classical = self._classical_sums(self._directions(loadings))
        classical *= self.scale * length / classical[0].clip(1e-300)
        weakness, drift = (
            np.tile(np.append(each, 0)[:, None], len(length))
            for each in (self.weakness, self.drift)
        )
        spread = unit * np.vstack([weak, rest])
        return AndersonRubin(variance, classical, spread, weakness, drift)

    def _classical_sums(self, maps: Floats) -> Floats:
        """Return the sum of squares of ``e + t v``, as a polynomial in t."""
        gram = self.regression.gram
        pull = self.residuals @ gram
        constant = np.full(maps.shape[1], max(pull @ self.residuals, 0))
        return np.array([constant, 2 * pull @ maps, variances(maps.T, gram)])

    def _robust_sums(self, sandwich: Sandwich, weights: Floats, maps: Floats) -> Floats:
        """Return the sandwich of the fit's residuals, then that of ``e + t v``."""
        fit, errors = sandwich.fit, sandwich.errors
        plain = (fit.leverage <= INTERPOLATED) & (fit.residuals != 0)
        leverage = np.ones(len(plain))
        np.divide(sandwich.residuals, fit.residuals, out=leverage, where=plain)
        scores = Scores(
            self.regression.joint.influence,
            weights,
            maps,
            np.array([fit.residuals, self.fit.residuals]),
        )
        sums = [
            scores.squares(fit.rows, leverage, groups, errors.maxlags or 0)
            for groups in errors.groupings
        ]
        # Two factors' difference could be negative; their sum has the same shape.
        return np.sum(sums[:2], axis=0)


@dataclass(frozen=True, eq=False)
class Scores:
    """Each estimate's weight on a row, times two residuals and times its own v.

    Attributes
    ----------
    weights, maps : ndarray of shape (joint size + 1, k)
        The maps to the weights and to v.
    residuals : ndarray of shape (2, n)
    """

    joint: Influence
    weights: Floats
    maps: Floats
    residuals: Floats

    @property
    def size(self) -> int:
        """The length of a row's vector."""
        return 3 * self.weights.shape[1]

    def read(self, rows: Ints, multiplier: Floats) -> Floats:
        """Return some rows' scores, with shape (3, rows, k)."""
        dense = dense_rows(self.joint, rows)
        weights = dense @ self.weights * multiplier[rows, None]
        first, second = self.residuals[:, rows, None]
        return np.array(
            [weights * first, weights * second, weights * (dense @ self.maps)]
        )

    def gram(self, multiplier: Floats) -> Floats:
        """Sum the outer products of the vectors, each times its multiplier."""
        return dense_gram(self, multiplier)

    def sums(self, rows: Ints, bounds: Ints, multiplier: Floats) -> Floats:
        """Sum the multiplied vectors over each group of rows."""
        sums = np.zeros((len(bounds) - 1, self.size))
        for part in row_slices(len(rows), self.size // 8):
            # A group's rows may straddle two parts.
            first, last = np.searchsorted(bounds, [part.start + 1, part.stop])
            starts = (bounds[first - 1 : last] - part.start).clip(0)
            scores = np.hstack(list(self.read(rows[part], multiplier)))
            sums[first - 1 : last] += np.add.reduceat(scores, starts)
        return sums

    def squares(
        self, rows: Rows, multiplier: Floats, groups: Groups | None, lags: int
    ) -> Floats:
        """Return the first residuals' sandwich, and the second's polynomial."""
        count = self.weights.shape[1]
        products = np.zeros((3, 3, count))
        if groups is None:
            for part in row_slices(len(rows), self.size // 8):
                scores = self.read(np.arange(part.start, part.stop), multiplier)
                for i, j in (0, 0), (1, 1), (1, 2), (2, 2):
                    products[i, j] += np.einsum("nk,nk->k", scores[i], scores[j])
        else:
            for start in range(0, count, GROUPED):
                own = np.s_[..., start : start + GROUPED]
                some = replace(self, weights=self.weights[own], maps=self.maps[own])
                meat = grouped_meat(rows, some, lambda: multiplier, groups, lags)
                blocks = meat.reshape(3, some.size // 3, 3, -1)
                products[own] = np.einsum("ikjk->ijk", blocks)
        return np.array(
            [*products.diagonal().T[:2], 2 * products[1, 2], products[2, 2]]
        )
