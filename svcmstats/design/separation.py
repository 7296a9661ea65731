"""Find the rows that fixed effects alone would fit exactly."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from svcmstats._types import Bools, Ints
from svcmstats.design.design import Factor

# A direction of the effects moves a row if it does so by this much of its own size.
_MOVED = 1e-5
# The most directions that are searched, with three factors or more.
MOST_DIRECTIONS = 256


def find_fitted_exactly(
    factors: Sequence[Factor], counts: Any = None, jointly: bool = True
) -> Bools | None:
    """Mark the rows that their effects alone would fit; None if there are none.

    They are alone in a level, perhaps once others have gone, or in a level whose
    `counts` are all zero. Or they are zeros that several factors `jointly` separate:
    some change of the effects lowers their means, and moves no other row's.
    """
    if not factors:
        return None
    kept = np.ones(len(factors[0].codes), dtype=bool)
    while True:
        exact = np.zeros_like(kept)
        for factor in factors:
            idle = np.bincount(factor.codes, kept) == 1
            if counts is not None:
                idle |= np.bincount(factor.codes, kept & (counts != 0)) == 0
            if idle.any():
                exact |= idle[factor.codes] & kept
        if jointly and counts is not None and not exact.any() and kept.any():
            exact[kept] = _separated(
                [f.codes[kept] for f in factors], counts[kept] == 0
            )
        if not exact.any():
            return None if kept.all() else ~kept
        kept &= ~exact


def _separated(codes: list[Ints], zero: Bools) -> Bools:
    found = np.zeros_like(zero)
    if zero.any():
        for first, second in combinations(codes, 2):
            found[zero] |= _by_two(first, second + first.max() + 1, zero)
        if len(codes) > 2 and not found.any():
            found[zero] = _by_several(codes, zero)
    return found


def _by_two(first: Ints, second: Ints, zero: Bools) -> Bools:
    """Mark the zeros that two factors separate.

    Positive rows tie levels into sets, in each of which one factor's effects can rise
    as the other's fall. A zero between two sets bounds one shift by the other, and
    can be lowered unless a circle of such bounds holds the two equal.
    """
    from scipy.sparse.csgraph import connected_components

    def sets(tails: Ints, heads: Ints, size: int, connection: str) -> Ints:
        graph = sparse.coo_matrix((np.ones(len(tails)), (tails, heads)), (size, size))
        return connected_components(graph, connection=connection)[1]

    tied = sets(first[~zero], second[~zero], int(second.max()) + 1, "weak")
    tails, heads = tied[first[zero]], tied[second[zero]]
    held = sets(tails, heads, int(tied.max()) + 1, "strong")
    return held[tails] != held[heads]


def _by_several(codes: list[Ints], zero: Bools) -> Bools:
    """Mark the zeros that the effects separate, by a linear programme.

    It searches the changes that move no positive row, which random ones become once
    their projection on those rows is taken away. Usually there are none.
    """
    from scipy.optimize import linprog
    from scipy.sparse.linalg import lsqr

    ones, rows = np.ones(len(zero)), np.arange(len(zero))
    dummies = sparse.hstack(
        [sparse.csr_matrix((ones, (rows, c))) for c in codes]
    ).tocsr()
    dummies = dummies @ sparse.diags(np.maximum(dummies.T @ ones, 1) ** -0.5)
    positive, zeros = dummies[~zero], dummies[zero]
    rng, basis = np.random.default_rng(0), np.empty((0, zeros.shape[0]))
    while len(basis) < MOST_DIRECTIONS:
        change = rng.normal(size=dummies.shape[1])
        size = np.abs(zeros @ change).mean()
        change -= lsqr(positive, positive @ change, atol=1e-13, btol=1e-13, conlim=0)[0]
        moves = zeros @ change
        moves -= basis @ moves @ basis
        if np.abs(moves).max() < _MOVED * size + 1e3 * np.abs(positive @ change).max():
            break
        basis = np.vstack([basis, moves / np.linalg.norm(moves)])
    found = np.abs(basis).max(axis=0, initial=0) > _MOVED
    if n_moved := int(found.sum()):
        # Lower each row by at least a share between 0 and 1, and maximise their sum.
        moved = np.where(np.abs(basis) > _MOVED, basis, 0)[:, found].T
        best = linprog(
            np.append(np.zeros(len(basis)), -np.ones(n_moved)),
            sparse.hstack([sparse.csr_matrix(moved), sparse.identity(n_moved)]),
            np.zeros(n_moved),
            bounds=[(-1e4, 1e4)] * len(basis) + [(0, 1)] * n_moved,
        )
        found[found] = best.success and best.x[len(basis) :] > 0.5
    return found
