"""Local polynomial least squares at many points at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.core.linalg import Inverse
from svcmstats.core.moments import row_slices
from svcmstats.kernel.mesh import NodeMoments
from svcmstats.kernel.windows import Bandwidth, Windows

# A direction with less than this share of its columns' variation is unidentified.
RANK_TOLERANCE = 1e-11
# The prior's weight in a typical window's rows. It has a bend's bias exceed five
# standard errors of such a window about one time in three.
BEND_PRIOR = 0.02


@dataclass(frozen=True)
class LocalFit:
    """Local fits of the trailing columns on the p leading ones.

    Unknowns are ordered by power and then by regressor, so the first p are the
    curves. Where a window does not identify them all, the generalised inverse still
    gives the right fitted values, and `unknown` marks the meaningless ones.

    Attributes
    ----------
    inverse : ndarray of shape (targets, unknowns, unknowns)
    cross, solution : ndarray of shape (targets, unknowns, trailing columns)
    unknown : ndarray of shape (targets, unknowns)
    """

    inverse: Floats
    cross: Floats
    solution: Floats
    unknown: Bools

    @classmethod
    def solve(cls, sums: Floats) -> LocalFit:
        """Solve from sums of shape (2 degree + 1, targets, p, all columns)."""
        n_powers, n_targets, p, _ = sums.shape
        terms = (n_powers + 1) // 2
        gram = np.empty((n_targets, terms, p, terms, p))
        for row in range(terms):
            for column in range(terms):
                gram[:, row, :, column] = sums[row + column, :, :, :p]
        inverse, unknown = _invert(gram.reshape(n_targets, terms * p, -1), p)
        cross = np.concatenate(list(sums[:terms, :, :, p:]), axis=1)
        return cls(inverse, cross, inverse @ cross, unknown)


def fit_at(
    moments: NodeMoments, bandwidth: Bandwidth, p: int, at: Floats, degree: int = 1
) -> tuple[Windows, LocalFit]:
    """Fit the later columns on the first `p` at the sorted points `at`.

    A degree above one serves to measure bias. Its highest power is shrunk by a prior
    that a typical window overwhelms, so that a sparse one, where bias is the least
    of the error, does not extrapolate a wild bend.
    """
    windows = Windows(bandwidth, moments.mesh.nodes, at)
    sums = windows.sums(moments.products[:, :p], 2 * degree)
    if degree > 1:
        share = bandwidth.typical_rows / bandwidth.spread.nobs
        prior = BEND_PRIOR * share / bandwidth.kernel.equivalent ** (2 * degree)
        sums[-1, :, :, :p] += prior * moments.total[:p, :p]
    return windows, LocalFit.solve(sums)


def _invert(gram: Floats, p: int) -> tuple[Floats, Bools]:
    """Invert a stack of local cross products, dropping what they cannot identify."""
    size = gram.shape[1]
    diagonal = np.einsum("tii->ti", gram)
    levels = diagonal[:, :p]
    seen = levels > np.maximum(1e-13 * levels.max(axis=1, keepdims=True), 1e-60)
    present = np.tile(seen, size // p) & (diagonal > 0)
    scale = present / np.sqrt(np.where(present, diagonal, 1.0))
    outer = scale[:, :, None] * scale[:, None, :]
    unit = gram * outer
    # A few units of rounding keep one singular window from failing the whole stack.
    np.einsum("tii->ti", unit)[:] = 1 + 2e-15
    try:
        inverse = _sweep(unit) if len(unit) > 12 * size**2 else np.linalg.inv(unit)
    except np.linalg.LinAlgError:  # rounding can still cancel them exactly
        inverse = _sweep(unit)
    inflation = np.einsum("tii->ti", inverse)
    unknown = ~present
    weak = ~((inflation > 0.5) & (inflation < 0.1 / RANK_TOLERANCE)).all(axis=1)
    if weak.any():
        found = Inverse.of(unit[weak], RANK_TOLERANCE)
        inverse[weak] = found.matrix
        unknown[weak] |= (found.axes**2 * ~found.kept[:, None]).sum(axis=2) > 1e-6
    inverse *= outer
    return inverse, unknown


def _sweep(matrices: Floats) -> Floats:
    """Invert many small positive definite matrices, a pivot at a time across them all.

    LAPACK would spend longer on calling each than on inverting it.
    """
    inverse = np.empty_like(matrices)
    for part in row_slices(len(matrices), 2 * matrices[0].size):
        stack = matrices[part].transpose(1, 2, 0).copy()
        for k in range(len(stack)):
            # A singular matrix comes out huge or negative, which its caller looks for.
            reciprocal = 1 / np.copysign(np.abs(stack[k, k]) + 1e-30, stack[k, k])
            row = stack[k] * reciprocal
            stack -= stack[k, :, None] * row
            stack[k], stack[:, k], stack[k, k] = row, row, -reciprocal
        np.negative(stack.transpose(2, 0, 1), out=inverse[part])
    return inverse
