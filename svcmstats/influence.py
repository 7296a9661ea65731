"""Rows of a linear estimator, held in a form that is cheap to sum.

For given smoothing every estimate is ``L @ y``. Column i of L is a linear map of row
i's features: its regressors times the local functions of its panel, and some dense
columns. Cross products and group sums of those columns are all that covariances need.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from svcmstats._types import Floats, Ints
from svcmstats.moments import Block, LocalBasis, blocks, expand, locate, row_slices
from svcmstats.rows import Rows
from svcmstats.sums import add_up
from svcmstats.threads import in_parts


class Influence(Protocol):
    """One vector for each row, in the order of `Rows`."""

    @property
    def size(self) -> int:
        """The length of a row's vector."""

    def gram(self, multiplier: Floats) -> Floats:
        """Sum the outer products of the vectors, each times its multiplier."""

    def sums(self, rows: Ints, bounds: Ints, multiplier: Floats) -> Floats:
        """Sum the multiplied vectors over each ``rows[bounds[g]:bounds[g + 1]]``."""


@dataclass(frozen=True, eq=False)
class StoredInfluence:
    """Influence vectors held in full; `read` gives some rows' vectors as columns."""

    read: Callable[[slice | Ints], Floats]
    size: int

    def gram(self, multiplier: Floats) -> Floats:
        """Sum the outer products of the vectors, each times its multiplier."""
        gram = np.zeros((self.size, self.size))
        for part in row_slices(len(multiplier), self.size):
            scores = self.read(part) * multiplier[part]
            gram += scores @ scores.T
        return gram

    def sums(self, rows: Ints, bounds: Ints, multiplier: Floats) -> Floats:
        """Sum the multiplied vectors over each group of rows."""
        return _group_sums(self.read(rows) * multiplier[rows], bounds)


class PanelGram(NamedTuple):
    """Cross products of features: by panel where a local one is involved."""

    local: Floats
    mixed: Floats
    dense: Floats


@dataclass(frozen=True, eq=False)
class Features:
    """Each row's regressors times its panel's functions, and its dense columns.

    Attributes
    ----------
    curves : list of int
        The curves whose regressors these are, all on the first index.
    dense : callable
        Gives the `n_dense` other columns for a slice or an array of rows.
    """

    rows: Rows
    basis: LocalBasis
    curves: list[int]
    dense: Callable[[slice | Ints], Floats]
    n_dense: int
    _crosses: list[tuple[Floats | None, PanelGram]] = field(default_factory=list)

    @property
    def u(self) -> Floats:
        """The sorted index."""
        return self.rows.u[0]

    @cached_property
    def x(self) -> Floats:
        """The regressors."""
        x = self.rows.x
        return x if len(self.curves) == len(x) else x[self.curves]

    @property
    def n_local(self) -> int:
        """The number of local features of a row."""
        return len(self.curves) * self.basis.size

    @cached_property
    def panel(self) -> Ints:
        """Each row's panel; looking it up is quicker than searching out of order."""
        starts = self.basis.starts
        return locate(starts, self.u).astype(np.min_scalar_type(len(starts)))

    def walk(
        self, multiplier: Floats | None = None, part: slice = slice(None)
    ) -> Iterator[tuple[Block, Floats, Floats]]:
        """Yield each block with its local and dense features."""
        for block, stacked in self._stacked(multiplier, part):
            yield block, stacked[: self.n_local], stacked[self.n_local :]

    def cross(self, multiplier: Floats | None = None) -> PanelGram:
        """Sum the features' cross products in one pass, once for each multiplier."""
        for known, cross in self._crosses:
            if known is multiplier:
                return cross
        split, size = self.n_local, self.n_local + self.n_dense

        def work(part: slice) -> tuple[Floats, Floats]:
            by_panel = np.zeros((len(self.basis.starts), split, size))
            total = np.zeros((self.n_dense, self.n_dense))
            for block, stacked in self._stacked(multiplier, part):
                for panel, own in block.segments:
                    gram = stacked[:, own] @ stacked[:, own].T
                    by_panel[panel] += gram[:split]
                    total += gram[split:, split:]
            return by_panel, total

        by_panel, total = add_up(in_parts(work, len(self.u)))
        cross = PanelGram(by_panel[..., :split], by_panel[..., split:], total)
        self._crosses.append((multiplier, cross))
        return cross

    def _stacked(
        self, multiplier: Floats | None, part: slice
    ) -> Iterator[tuple[Block, Floats]]:
        split, size = self.n_local, self.n_local + self.n_dense
        for block in blocks(self.u, self.basis, size, part):
            x, stacked = self.x[:, block.rows], np.empty((size, block.basis.shape[1]))
            stacked[split:] = self.dense(block.rows)
            if multiplier is not None:
                x = x * multiplier[block.rows]
                stacked[split:] *= multiplier[block.rows]
            expand(x, block.basis, out=stacked[:split])
            yield block, stacked


@dataclass(frozen=True, eq=False)
class PanelInfluence:
    """Influence vectors that are a linear map of `features`.

    Attributes
    ----------
    local : list of (ndarray, slice)
        For each regressor, the map from its local features, with shape (panels,
        functions, k), and the k entries of the vector that it adds to.
    dense : ndarray of shape (n_dense, size)
        The map from the dense columns.
    """

    features: Features
    local: list[tuple[Floats, slice]]
    dense: Floats

    @property
    def size(self) -> int:
        """The length of a row's vector."""
        return self.dense.shape[1]

    def gram(self, multiplier: Floats) -> Floats:
        """Sum the outer products of the vectors, each times its multiplier."""
        return self.project(self.features.cross(multiplier))

    def project(self, cross: PanelGram) -> Floats:
        """Turn the features' cross products into those of the vectors.

        The cross products may have leading axes, such as one for folds.
        """
        lead, regressors = cross.dense.shape[:-2], list(self._regressors())
        # Only half is formed, and then added to its transpose.
        half = self.dense.T @ cross.dense @ self.dense / 2
        for position, (own, (loading, place)) in enumerate(regressors):
            flat = loading.reshape(-1, loading.shape[2]).T
            mixed = cross.mixed[..., own, :].reshape(*lead, flat.shape[1], -1)
            half[..., place, :] += flat @ mixed @ self.dense
            right = cross.local[..., own, own] @ loading / 2
            for other, (other_loading, other_place) in regressors[:position]:
                product = cross.local[..., own, other] @ other_loading
                if other_place == place:
                    right += product
                else:
                    product = product.reshape(*lead, flat.shape[1], -1)
                    half[..., place, other_place] += flat @ product
            half[..., place, place] += flat @ right.reshape(*lead, flat.shape[1], -1)
        return half + half.swapaxes(-1, -2)

    def pull(self, matrix: Floats) -> tuple[Floats, Floats]:
        """Express ``matrix.T @ vector`` in the local and the dense features.

        The local part has shape (panels, n_local, k) and the dense one (n_dense, k).
        """
        shape = len(self.features.basis.starts), self.features.n_local
        local = np.empty((*shape, matrix.shape[1]))
        for own, (loading, place) in self._regressors():
            flat = loading.reshape(-1, loading.shape[2]) @ matrix[place]
            local[:, own] = flat.reshape(*loading.shape[:2], -1)
        return local, self.dense @ matrix

    def quadratic(self, matrix: Floats) -> PanelGram:
        """Express ``vector @ matrix @ vector`` as a form in the features."""
        half, dense = self.pull(matrix)
        local = np.empty((*half.shape[:2], half.shape[1]))
        for own, (loading, place) in self._regressors():
            local[:, :, own] = half[..., place] @ loading.transpose(0, 2, 1)
        return PanelGram(local, half @ self.dense.T, dense @ self.dense.T)

    def sums(self, rows: Ints, bounds: Ints, multiplier: Floats) -> Floats:
        """Sum the multiplied vectors over each group of rows."""
        features, size = self.features, self.features.basis.size
        scale = multiplier[rows]
        sums = _group_sums(features.dense(rows) * scale, bounds) @ self.dense
        u = features.u[rows]
        panel = features.panel[rows].astype(np.intp)
        functions = np.ascontiguousarray(features.basis.evaluate(u, panel).T)
        columns = (panel[:, None] * size + np.arange(size)).ravel()
        shape = len(bounds) - 1, len(features.basis.starts) * size
        for x, (loading, place) in zip(features.x, self.local, strict=True):
            values = (functions * (x[rows] * scale)[:, None]).ravel()
            # A sparse row may repeat a column, which adds up its group's rows.
            grouped = sparse.csr_matrix((values, columns, bounds * size), shape)
            if len(values) * 8 > shape[0] * shape[1]:
                grouped = grouped.toarray()
            sums[:, place] += grouped @ loading.reshape(shape[1], -1)
        return sums

    def _regressors(self) -> Iterator[tuple[slice, tuple[Floats, slice]]]:
        size = self.features.basis.size
        for position, mapping in enumerate(self.local):
            yield slice(position * size, (position + 1) * size), mapping


def _group_sums(scores: Floats, bounds: Ints) -> Floats:
    if len(bounds) - 1 == scores.shape[1]:
        return scores.T
    return np.add.reduceat(scores, bounds[:-1], axis=1).T
