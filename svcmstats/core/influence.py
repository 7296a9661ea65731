"""Rows of a linear estimator, held in a form that is cheap to sum.

For given smoothing every estimate is ``L @ y``. Column i of L is a linear map of row
i's features: its regressors times the local functions of its panel, and some dense
columns. Cross products and group sums of those columns are all that covariances need.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Protocol

import numpy as np
from scipy import sparse

from svcmstats._types import Floats, Ints
from svcmstats.core.features import Features, PanelGram
from svcmstats.core.moments import blocks, expand, row_slices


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


@dataclass(frozen=True, eq=False)
class PanelInfluence:
    """Influence vectors that are a linear map of `features`.

    Attributes
    ----------
    local : list of (ndarray, slice)
        For each regressor, or for all as one, the map from the local features, with
        shape (panels, features, k), and the k entries of the vector that it adds to.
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
        if self.suits_moments():
            return self.project(self.features.cross(multiplier))
        gram = np.zeros((self.size, self.size))
        for block, expanded, dense in self.features.walk(multiplier):
            vectors = self.dense.T @ dense
            for own, loading, place in self._runs:
                vectors[place] += block.apply(loading.transpose(0, 2, 1), expanded[own])
            gram += vectors @ vectors.T
        return gram

    def suits_moments(self, shared: bool = False) -> bool:
        """Say whether the features' cross products cost less than the rows' vectors.

        They do not if panels hold few rows. `shared` ones are counted as free.
        """
        features, size = self.features, self.size
        nobs, n_local = features.rows.nobs, features.n_local
        width = max((loading.shape[2] for loading, _ in self.local), default=0)
        cost = 2 * len(features.basis.starts) * n_local * width * (n_local + size)
        cost += 0 if shared else nobs * n_local**2
        return cost < nobs * size * (2 * n_local + size + 200)  # 200 to store a number

    def project(self, cross: PanelGram) -> Floats:
        """Turn the features' cross products into those of the vectors.

        The cross products may have leading axes, such as one for folds.
        """
        lead = cross.dense.shape[:-2]
        # Only half is formed, and then added to its transpose.
        half = self.dense.T @ cross.dense @ self.dense / 2
        for position, (own, loading, place) in enumerate(self._runs):
            flat = loading.reshape(-1, loading.shape[2]).T
            mixed = cross.mixed[..., own, :].reshape(*lead, flat.shape[1], -1)
            half[..., place, :] += flat @ mixed @ self.dense
            for other, other_loading, other_place in self._runs[: position + 1]:
                product = cross.local[..., own, other] @ other_loading
                product = flat @ product.reshape(*lead, flat.shape[1], -1)
                half[..., place, other_place] += product / (2 if other == own else 1)
        return half + half.swapaxes(-1, -2)

    def pull(self, matrix: Floats) -> tuple[Floats, Floats]:
        """Express ``matrix.T @ vector`` in the local and the dense features.

        The local part has shape (panels, n_local, k) and the dense one (n_dense, k).
        """
        shape = len(self.features.basis.starts), self.features.n_local
        local = np.empty((*shape, matrix.shape[1]))
        for own, loading, place in self._runs:
            flat = loading.reshape(-1, loading.shape[2]) @ matrix[place]
            local[:, own] = flat.reshape(*loading.shape[:2], -1)
        return local, self.dense @ matrix

    def quadratic(self, matrix: Floats) -> PanelGram:
        """Express ``vector @ matrix @ vector`` as a form in the features."""
        half, dense = self.pull(matrix)
        local = np.empty((*half.shape[:2], half.shape[1]))
        for own, loading, place in self._runs:
            local[:, :, own] = half[..., place] @ loading.transpose(0, 2, 1)
        return PanelGram(local, half @ self.dense.T, dense @ self.dense.T)

    def sums(self, rows: Ints, bounds: Ints, multiplier: Floats) -> Floats:
        """Sum the multiplied vectors over each group of rows."""
        features, scale = self.features, multiplier[rows]
        sums = _group_sums(features.dense(rows) * scale, bounds) @ self.dense
        x, panel = features.x.take(rows, axis=1), features.panel[rows]
        x *= scale
        # The rows for each panel, and the share of a group's panels that they fill.
        depth = len(rows) / len(features.basis.starts)
        filled = depth / len(sums)
        if (
            len(self.local) == 1
            and features.n_local >= 10
            and depth > 8
            and filled < 0.5
        ):
            order = np.argsort(panel, kind="stable")
            group = np.arange(len(sums)).repeat(np.diff(bounds))[order]
            self._map_then_add(sums, features.u[rows[order]], x[:, order], group)
        else:
            functions = features.basis.evaluate(features.u[rows], panel.astype(np.intp))
            self._add_then_map(sums, x, functions, panel, bounds, filled > 1 / 8)
        return sums

    def _map_then_add(self, sums: Floats, u: Floats, x: Floats, group: Ints) -> None:
        """Add the local part of each row's vector to its group; rows go by panel."""
        ((loading, place),) = self.local
        vectors = np.empty((len(u), loading.shape[2]))
        for block in blocks(u, self.features.basis, loading.shape[1]):
            expanded, out = expand(x[:, block.rows], block.basis), vectors[block.rows]
            for panel, part in block.segments:
                np.matmul(expanded[:, part].T, loading[panel], out=out[part])
        members = np.ones(len(u)), group, np.arange(len(u) + 1)
        sums[:, place] += sparse.csc_matrix(members, (len(sums), len(u))) @ vectors

    def _add_then_map(
        self,
        sums: Floats,
        x: Floats,
        functions: Floats,
        panel: Ints,
        bounds: Ints,
        densely: bool,
    ) -> None:
        """Add each group's local features, mapped; rows go by group."""
        size, functions = len(functions), np.ascontiguousarray(functions.T)
        columns = (panel.astype(np.intp)[:, None] * size + np.arange(size)).ravel()
        shape = len(sums), len(self.features.basis.starts) * size
        for regressor, (loading, place) in zip(x, self._by_regressor, strict=True):
            values = (functions * regressor[:, None]).ravel()
            # A sparse row may repeat a column, which adds up its group's rows.
            grouped = sparse.csr_matrix((values, columns, bounds * size), shape)
            sums[:, place] += (grouped.toarray() if densely else grouped) @ loading

    @cached_property
    def _by_regressor(self) -> list[tuple[Floats, slice]]:
        """Each regressor's map, with a row for each function of each panel."""
        size = self.features.basis.size
        return [
            (loading[:, start : start + size].reshape(-1, loading.shape[2]), place)
            for loading, place in self.local
            for start in range(0, loading.shape[1], size)
        ]

    @cached_property
    def _runs(self) -> list[tuple[slice, Floats, slice]]:
        """Each of `local`, after the slice of the local features that it maps."""
        ends = np.cumsum([0, *(each.shape[1] for each, _ in self.local)]).tolist()
        pairs = zip(pairwise(ends), self.local, strict=True)
        return [(slice(*own), *mapping) for own, mapping in pairs]


def dense_rows(influence: Influence, rows: Ints, scale: Floats | None = None) -> Floats:
    """Return some rows' vectors, each times its entry in the `scale` of all rows."""
    scale = np.broadcast_to(1.0, rows.max(initial=0) + 1) if scale is None else scale
    return influence.sums(rows, np.arange(len(rows) + 1), scale)


def dense_gram(influence: Influence, multiplier: Floats) -> Floats:
    """Do as `Influence.gram`, for vectors that have no cheaper form."""
    gram = np.zeros((influence.size, influence.size))
    for part in row_slices(len(multiplier), influence.size // 8):
        vectors = dense_rows(influence, np.arange(part.start, part.stop), multiplier)
        gram += vectors.T @ vectors
    return gram


def _group_sums(scores: Floats, bounds: Ints) -> Floats:
    if len(bounds) - 1 == scores.shape[1]:
        return scores.T
    return np.add.reduceat(scores, bounds[:-1], axis=1).T
