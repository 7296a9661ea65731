"""What influence rows are made of: local and dense features, and their moments."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svcmstats._types import Floats, Ints
from svcmstats.core.moments import Block, LocalBasis, blocks, expand, locate_compactly
from svcmstats.core.rows import Rows
from svcmstats.core.sums import add_up
from svcmstats.core.threads import in_parts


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
    _last: list[tuple[Floats | None, PanelGram]] = field(default_factory=list)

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
        return locate_compactly(self.basis.starts, self.u)

    def walk(
        self, multiplier: Floats | None = None, part: slice = slice(None)
    ) -> Iterator[tuple[Block, Floats, Floats]]:
        """Yield each block with its local and dense features."""
        for block, stacked in self._stacked(multiplier, part):
            yield block, stacked[: self.n_local], stacked[self.n_local :]

    def cross(self, multiplier: Floats | None = None) -> PanelGram:
        """Sum the features' cross products in one pass, unless that was the last."""
        for known, cross in self._last:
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
        self._last[:] = [(multiplier, cross)]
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
