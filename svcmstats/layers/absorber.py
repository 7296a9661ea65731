"""Least squares on the dummies of one or more factors, without forming them.

With F the weighted dummies, the effects of a column v are ``(F'F)^- F'v``. The
largest factor is eliminated exactly, since its block of F'F is diagonal. What is left
for the other factors is solved densely if it is small, and iteratively if not.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from svcmstats._types import Bools, Floats, Ints
from svcmstats.core.groups import Groups
from svcmstats.core.linalg import Inverse
from svcmstats.core.moments import row_slices
from svcmstats.core.rows import Rows
from svcmstats.exceptions import ConvergenceWarning, warn

# The most levels, beside the largest factor's, that are solved for densely.
DENSE_LEVELS = 600
MOST_ITERATIONS = 10_000


class Absorber:
    """The projection on the fixed effects.

    If the model has an intercept, the effects average zero over the rows, and so
    leave the level to it. Arrays of totals or effects hold the levels of all factors,
    one after another.

    Attributes
    ----------
    factors : list of Groups
        For the sorted rows, the largest first.
    places : list of slice
        Where each factor's levels lie.
    """

    def __init__(
        self, factors: Sequence[Groups], rows: Rows, keeps_level: bool
    ) -> None:
        self.factors = sorted(factors, key=lambda each: -each.count)
        ends = np.cumsum([0, *(each.count for each in self.factors)]).tolist()
        self.places = [slice(*bounds) for bounds in pairwise(ends)]
        self.roots, self.keeps_level = rows.roots, keeps_level
        self.weights = self.roots**2
        self.sizes = self.totals(self.roots)
        first, *others = self.factors
        self._split = first.count
        if others:
            self._links = _join(
                [[cross_counts(first, f, self.weights) for f in others]]
            )
            self._inner = _join(
                [[cross_counts(f, g, self.weights) for g in others] for f in others]
            )

    def totals(self, column: Floats) -> Floats:
        """Return ``F' @ column``."""
        weighted = column * self.roots
        return np.hstack([np.bincount(f.codes, weighted) for f in self.factors])

    def solve(self, totals: Floats) -> Floats:
        """Turn the `totals` of some columns into their effects, in place."""
        effects = totals.reshape(len(totals), -1)
        first, rest = np.split(effects, [self._split])
        sizes, level = self.sizes[: self._split, None], first.sum(axis=0)
        first /= sizes
        if len(rest):
            left, dense = rest - self._links.T @ first, self._dense_inverse
            rest[:] = self._iterate(left) if dense is None else dense[0] @ left
            for part in row_slices(len(first), first.shape[1]):
                first[part] -= self._links[part] @ rest / sizes[part]
        if self.keeps_level:
            first -= level / sizes.sum()
        return effects.reshape(totals.shape)

    def expand(self, effects: Floats, part: slice = slice(None)) -> Floats:
        """Return ``F @ effects``, for some of the rows."""
        pairs = zip(self.factors, self.places, strict=True)
        total = sum(effects[place][factor.codes[part]] for factor, place in pairs)
        return (np.transpose(total) * self.roots[part]).T

    def project(self, column: Floats) -> Floats:
        """Return a column net of its effects."""
        return column - self.expand(self.solve(self.totals(column)))

    def are_linked(self, codes: Sequence[Ints]) -> Bools:
        """Say for which combinations of levels the rows fix the sum of the effects.

        `codes` follow `factors`. A change of the effects that moves no fitted row must
        not move such a sum, and a random one moves every other.
        """
        pairs = zip(codes, self.places, strict=True)
        return np.abs(sum(self._slack[place][own] for own, place in pairs)) < 1e-6

    @cached_property
    def is_connected(self) -> bool:
        """Whether the rows fix the difference of any two effects of one factor."""
        return all(np.ptp(self._slack[place]) < 1e-6 for place in self.places)

    @cached_property
    def _slack(self) -> Floats:
        """A random change of the effects that moves no row."""
        change = np.random.default_rng(0).normal(size=len(self.sizes))
        change -= self.solve(self.totals(self.expand(change)))
        change[: self._split] -= self.expand(change, slice(1))[0] / self.roots[0]
        return change

    @cached_property
    def rank(self) -> int:
        """The number of independent dummies, less any that the intercept replaces."""
        rank = self._split - self.keeps_level
        if len(self.factors) == 1:
            return rank
        if self._dense_inverse is not None:
            return rank + self._dense_inverse[1]
        # Exact for two factors. With more, a rare further redundancy is missed.
        lost = [0] * len(self.factors)
        for (_, earlier), (j, later) in combinations(enumerate(self.factors), 2):
            lost[j] = max(lost[j], _components(earlier, later))
        return len(self.sizes) - sum(lost) - self.keeps_level

    def nested(self, clusters: Sequence[Groups]) -> int:
        """Count the effects that lie within clusters, which cost errors no freedom."""
        free = [f for f in self.factors if not any(nests(f, c.codes) for c in clusters)]
        if len(free) == len(self.factors):
            return 0
        return max(self.rank + self.keeps_level - 1 - sum(f.count - 1 for f in free), 0)

    @cached_property
    def leverage(self) -> Floats:
        """The diagonal of the projection, approximate for two large factors."""
        first, sizes = self.factors[0].codes, self.sizes[: self._split]
        own = self.weights / sizes[first]
        shared = self.keeps_level * self.weights / self.weights.sum()
        if len(self.factors) == 1:
            return own - shared
        codes = (self._codes(1) - self._split).T
        if self._dense_inverse is None or np.prod(self._links.shape) > 2**24:
            more = self.weights * (1 / self.sizes[self._split :])[codes].sum(axis=0)
            more *= 1 - own
            more *= (self.rank + self.keeps_level - self._split) / more.sum()
            return np.minimum(own + more, 1) - shared
        inverse, means = self._dense_inverse[0], _dense(self._links) / sizes[:, None]
        pulled = means @ inverse
        more = np.einsum("gi,gi->g", pulled, means)[first]
        for each in codes:
            more += inverse[each, codes].sum(axis=0) - 2 * pulled[first, each]
        return own + self.weights * more - shared

    def _codes(self, start: int) -> Ints:
        pairs = zip(self.factors[start:], self.places[start:], strict=True)
        return np.column_stack([factor.codes + place.start for factor, place in pairs])

    @cached_property
    def _dense_inverse(self) -> tuple[Floats, int] | None:
        """Invert what the first factor leaves of the others; also give its rank."""
        if self._inner.shape[0] > DENSE_LEVELS:
            return None
        means = sparse.diags(1 / self.sizes[: self._split]) @ self._links
        left = _dense(self._inner) - _dense(self._links.T @ means)
        inverse = Inverse.of(left, 1e-10, self.sizes[self._split :] ** -0.5)
        return inverse.matrix, int(inverse.kept.sum())

    def _iterate(self, left: Floats) -> Floats:
        """Solve for every column at once, by preconditioned conjugate gradients."""
        first, sizes = np.split(self.sizes[:, None], [self._split])
        effects, direction = np.zeros_like(left), left / sizes
        remaining = np.einsum("gk,gk->k", left, direction)
        # The floor stops a column that the first factor explains from chasing rounding.
        goal = 1e-22 * np.maximum(remaining, 1e-4 * remaining.max(initial=0))
        for _ in range(MOST_ITERATIONS):
            if not (active := remaining > goal).any():
                return effects
            moved = self._links.T @ (self._links @ direction / first)
            moved = self._inner @ direction - moved
            bend = np.einsum("gk,gk->k", direction, moved)
            active &= bend > 1e-14 * np.einsum("gk,gk->k", direction, sizes * direction)
            step = active * remaining / np.where(active, bend, 1)
            effects += step * direction
            left = left - step * moved
            before, remaining = remaining, active * (left**2 / sizes).sum(axis=0)
            direction = (
                left / sizes + remaining / np.where(active, before, 1) * direction
            )
        warn(
            "The fixed effects did not converge: few rows link the absorbed factors. "
            "Keep the largest well-connected set of rows, or absorb fewer factors.",
            ConvergenceWarning,
        )
        return effects


def cross_counts(first: Groups, second: Groups, weights: Floats) -> Any:
    """Sum the weights by two factors' levels: densely, unless most sums are empty."""
    shape = first.count, second.count
    if shape[0] * shape[1] > 4 * len(weights):
        return sparse.csr_array((weights, (first.codes, second.codes)), shape)
    flat = first.codes.astype(np.intp) * second.count + second.codes
    return np.bincount(flat, weights, shape[0] * shape[1]).reshape(shape)


def _join(blocks: list[list[Any]]) -> Any:
    """Join blocks into one matrix, which is sparse if any of them is."""
    if any(sparse.issparse(each) for row in blocks for each in row):
        blocks = [[sparse.csr_array(each) for each in row] for row in blocks]
        return sparse.csr_array(sparse.bmat(blocks))
    return np.block(blocks)


def _dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _components(first: Groups, second: Groups) -> int:
    """Count the sets of levels that no row links to one another."""
    from scipy.sparse.csgraph import connected_components

    size, links = first.count + second.count, (first.codes, second.codes + first.count)
    graph = sparse.coo_matrix((np.ones(len(first.codes)), links), (size, size))
    return int(connected_components(graph, directed=False)[0])


def nests(factor: Groups, values: Ints | Floats) -> bool:
    """Say whether `values` are the same in all the rows of each level."""
    home = np.empty(factor.count, dtype=values.dtype)
    home[factor.codes] = values
    return bool((home[factor.codes] == values).all())
