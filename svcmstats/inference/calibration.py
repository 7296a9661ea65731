"""The mean and variance of a sandwich under the working model.

An estimate with weights w has the sandwich ``sum_g (w_g' e_g)^2``, where e are the
residuals. Let Gamma be the covariance of those terms under W. Then the sandwich has
the mean ``tr(Gamma)``, and is as noisy as a chi-square with ``tr(Gamma)^2 /
tr(Gamma^2)`` degrees of freedom (Bell and McCaffrey 2002; Imbens and Kolesar 2016).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svcmstats._types import Floats, Ints
from svcmstats.core.fit import HEAVY, Estimands, Fit
from svcmstats.core.groups import Groups, deal
from svcmstats.core.influence import dense_rows
from svcmstats.core.moments import row_slices
from svcmstats.inference.correlation import Correlation
from svcmstats.inference.errors import ErrorModel
from svcmstats.inference.working import WorkingModel
from svcmstats.spline.engine import SplineFit

# More clusters or time blocks than this are pooled into so many, or fewer if their
# cross products would otherwise hold more numbers than MOST_CELLS.
MOST_POOLS, MOST_CELLS = 64, 2**25
# The noise in a sum over many estimates is that in so many principal components.
MOST_COMPONENTS = 6
# A sandwich whose mean is under this share of the variance holds only rounding.
UNSEEN = 1e-6


class Moments(NamedTuple):
    """How the sandwich of each of some estimates behaves under the working model.

    Attributes
    ----------
    seen : ndarray
        Its mean, as a share of the estimate's variance.
    noise : ndarray
        One over its degrees of freedom.
    mismatch : ndarray
        The squared distance between the units' shares in that mean and their shares
        in the variance.
    """

    seen: Floats
    noise: Floats
    mismatch: Floats


@dataclass(frozen=True, eq=False)
class Calibration:
    """The cross products, by pool of units, from which `Moments` follow.

    Attributes
    ----------
    plain, own, cross : ndarray of shape (pools, size, size)
        ``B_g' B_g``, ``B_g' W_gg B_g`` and ``B_g' (W B)_g``, with one
        variance for all the rows of a pool.
    inverse : ndarray of shape (size, size)
        The map from the summed scores to the coefficients.
    pull : ndarray of shape (size,)
        The variance that the smoothing bias adds to those scores.
    units : int
        Their number before pooling.
    spare : float
        The share of the errors' variance that fixed effects across units leave.
    """

    plain: Floats
    own: Floats
    cross: Floats
    inverse: Floats
    pull: Floats
    units: int
    dof_per_unit: float
    spare: float

    @classmethod
    def build(
        cls,
        fit: SplineFit,
        errors: ErrorModel,
        working: WorkingModel,
        groups: Groups,
        correlation: Correlation | None,
    ) -> Calibration:
        """Read the rows for one grouping, under its own working correlation."""
        rows, size, blocks = fit.rows, fit.system.size, errors.blocks(groups)
        pool_of, variances = _pools(fit, working, groups, blocks)
        plain = fit.regression.group_grams(groups.merged(pool_of))[:, :size, :size]
        own = cross = plain = np.ascontiguousarray(plain)
        if working.variance is not None:
            own = cross = plain * variances[:, None, None]
        if correlation is not None:
            means = correlation.means(rows, fit.influence)[:, :size]
            means = means * np.sqrt(variances)[pool_of, None]
            members = Groups("", pool_of, len(plain))
            cross = own + members.products(means, correlation.colour(means) - means)
            if errors.is_serial:
                own = own + members.products(
                    means, correlation.colour(means, blocks) - means
                )
            else:
                own = cross
        crossing = max(rows.nobs - fit.regression.nobs - errors.nested, 0)
        return cls(
            plain,
            own,
            cross,
            fit.solution.inverse,
            fit.bias_variance(cross.sum(axis=0))[:size],
            int(blocks[-1]) + 1,
            errors.dof_per_block if errors.maxlags else 1.0,
            1 - crossing / (rows.nobs - errors.nested),
        )

    def each(self, loadings: Floats) -> Moments:
        """Return the moments of each estimate's own sandwich."""
        step = max(2**20 // self.plain[..., 0].size, 1)
        parts = (loadings[i : i + step] for i in range(0, len(loadings), step))
        found = [self._moments(part[:, None]) for part in parts]
        return Moments(*np.hstack([np.empty((3, 0)), *found]))

    def summed(self, loadings: Floats) -> Moments:
        """Return the moments of the sum of all the estimates' sandwiches."""
        if len(loadings) > MOST_COMPONENTS:
            _, axes = np.linalg.eigh(loadings @ self._totals[1] @ loadings.T)
            loadings = axes[:, -MOST_COMPONENTS:].T @ loadings
        return Moments(*self._moments(loadings[None]))

    @cached_property
    def _totals(self) -> tuple[Floats, Floats]:
        return self.own.sum(axis=0), self.cross.sum(axis=0)

    def _moments(self, loadings: Floats) -> Floats:
        """Return the three moments for sets of estimates, of shape (sets, q, size)."""
        (sets, q, size), pools = loadings.shape, len(self.plain)

        def by_pool(grams: Floats) -> Floats:
            product = loadings.reshape(-1, size) @ grams
            return product.reshape(pools, sets, q, size).transpose(1, 0, 2, 3)

        # Each pool's term loses w_g' B_g inverse B' e to the fit.
        plain = by_pool(self.plain)
        taken, own = (
            _times(plain, self.inverse),
            plain if self.own is self.plain else by_pool(self.own),
        )

        def halves(total: Floats, products: Floats) -> Floats:
            return _times(taken, (total + np.diag(self.pull)) / 2) - products

        cross = own if self.cross is self.own else by_pool(self.cross)
        shares, kept = (np.einsum("sgqk,sqk->sg", e, loadings) for e in (cross, own))
        variance = np.maximum(shares.sum(axis=1), 1e-9 * np.abs(shares).sum(axis=1))
        variance = np.where(variance > 1e-300, variance, np.inf)[:, None]
        half = halves(self._totals[1], cross)
        means = (kept + 2 * np.einsum("sgqk,sgqk->sg", half, taken)).clip(0) / variance
        seen = means.sum(axis=1) + UNSEEN
        mismatch = ((shares / variance - means / seen[:, None]) ** 2).sum(axis=1)

        # Gamma is formed as if the units were independent; see below for the rest.
        half, shape = (
            half if cross is own else halves(self._totals[0], own),
            (sets, -1, size),
        )
        gamma = half.reshape(shape) @ taken.reshape(shape).transpose(0, 2, 1)
        gamma = (gamma + gamma.transpose(0, 2, 1)).reshape(sets, pools, q, pools, q)
        np.einsum("sgigj->sgij", gamma)[:] += own @ loadings.transpose(0, 2, 1)[:, None]
        gamma /= variance[..., None, None, None]
        total = np.einsum("sgigi->s", gamma).clip(0) + UNSEEN
        noise = np.einsum("sgihj,sgihj->s", gamma, gamma) / total**2
        if self.units > pools:
            # Pooling costs the sandwich what so few equal units would, which is undone.
            seen *= (1 - 1 / self.units) / (1 - 1 / pools)
            even = min(1 / (pools - 1), 1) / q
            noise -= np.minimum(noise, even) * (1 - (pools - 1) / (self.units - 1))
        # AR(1) terms hold a share (1 - r) / (1 + r) of their sum's variance,
        # and their squares are (1 + r^2) / (1 - r^2) times as noisy.
        share = (kept / variance).sum(axis=1).clip(UNSEEN, 1)
        noise = np.minimum(noise * (1 + share**2) / (2 * share), self.dof_per_unit)
        return np.array([seen * self.spare, noise / self.dof_per_unit, mismatch])


def _times(stack: Floats, matrix: Floats) -> Floats:
    """Multiply a stack of rows in one call of BLAS."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(stack.shape)


def row_noise(
    fit: Fit, working: WorkingModel, estimands: Estimands, variances: Floats | float
) -> Floats:
    """Return the sum of the independent rows' squared shares in some `variances`.

    If that is one number, it is the estimates' summed variance. Only the heavy rows
    are read, since the others add less than `HEAVY` in all.
    """
    rows, loadings, noise = fit.rows, estimands.loadings, np.zeros(np.size(variances))

    def work() -> Floats:
        heavy, total = np.flatnonzero(fit.leverage > HEAVY), noise.copy()
        deviations = working.deviations(rows)()
        for part in row_slices(len(heavy), estimands.influence.size // 8):
            vectors = dense_rows(estimands.influence, heavy[part], deviations)
            squares = (vectors @ loadings.T) ** 2
            squares = squares if np.ndim(variances) else squares.sum(1, keepdims=True)
            shares = squares * (working.scale / np.maximum(variances, 1e-300))
            total += np.einsum("ij,ij->j", shares, shares)
        return total

    return rows.total(work) if fit.totals.heavy else noise


def _pools(
    fit: SplineFit, working: WorkingModel, groups: Groups, blocks: Ints
) -> tuple[Ints, Floats]:
    """Return each group's pool, and each pool's variance averaged by leverage.

    The units with the most leverage go to different pools.
    """
    count = int(np.clip(MOST_CELLS // fit.system.size**2, 8, MOST_POOLS))
    if blocks[-1] < count and working.variance is None:
        return blocks, np.ones(blocks[-1] + 1)
    variances = working.deviations(fit.rows, 2)

    def work() -> list[Floats]:
        leverage = fit.leverage.clip(1e-12)
        return [
            *map(groups.totals, (leverage, fit.residuals**2, leverage * variances()))
        ]

    leverage, squares, weighted = fit.rows.total(work)
    pool_of = blocks
    if blocks[-1] >= count:
        pool_of = deal(
            [np.bincount(blocks, e) * 1.0 for e in (leverage, squares)], count
        )[blocks]
    return pool_of, np.bincount(pool_of, weighted) / np.bincount(pool_of, leverage)
