"""Nodes that stand in for the rows, which makes local fitting linear in n.

Local moments are smooth in both the row's and the target's index value. So the rows
of a panel can be spread onto its Chebyshev nodes by Lagrange weights, and solutions
at those nodes interpolated back. Where distinct values are few they are the nodes
themselves, and nothing is approximated.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from svcmstats._types import Bools, Floats, Ints
from svcmstats.core.moments import blocks, expand
from svcmstats.core.rows import Rows
from svcmstats.core.spread import Spread
from svcmstats.core.sums import add_up
from svcmstats.core.threads import in_parts
from svcmstats.kernel.windows import Bandwidth


@cache
def _interpolation(size: int) -> tuple[Floats, Floats, Floats]:
    """Return Chebyshev nodes and their maps to Lagrange and Chebyshev coefficients."""
    nodes = chebyshev.chebpts1(size)
    lagrange = np.linalg.inv(np.vander(nodes, increasing=True)).T
    return nodes, lagrange, np.linalg.inv(chebyshev.chebvander(nodes, size - 1))


class Mesh:
    """Panels over the distinct values of an index, with `size` nodes each.

    Parameters
    ----------
    distinct : ndarray
        The sorted distinct values.
    cuts : ndarray of int
        The positions in `distinct` at which cells begin, from 0.
    exact_below : int
        A cell with no more values than this keeps them as its nodes.
    """

    def __init__(self, distinct: Floats, cuts: Ints, size: int, exact_below: int):
        self.distinct, self.size, self.exact_below = distinct, size, exact_below
        counts = np.diff(cuts, append=len(distinct))
        exact = counts <= max(exact_below, size)
        # Neighbouring exact cells merge, and are dealt into panels `size` at a time.
        begins = ~exact | np.append(True, ~exact[:-1])
        self.cuts, cuts, exact = cuts, cuts[begins], exact[begins]
        ends = np.append(cuts[1:], len(distinct))
        panels = np.where(exact, -(-(ends - cuts) // size), 1)
        rank = np.arange(panels.sum()) - (panels.cumsum() - panels).repeat(panels)
        self.first = cuts.repeat(panels) + rank * size
        self.last = np.append(self.first[1:], len(distinct)) - 1
        self.exact = exact.repeat(panels)

        self.starts, stops = distinct[self.first], distinct[self.last]
        self.centres = (self.starts + stops) / 2
        self.halves = np.where(self.exact, 1.0, (stops - self.starts) / 2)
        self.stretch = 1 / self.halves
        nodes = self.centres[:, None] + self.halves[:, None] * _interpolation(size)[0]
        own = np.minimum(self.first[:, None] + np.arange(size), self.last[:, None])
        self.first_use = self.first + np.arange(size)[:, None] <= self.last
        self.nodes = np.where(self.exact[:, None], distinct[own], nodes).ravel()

    @classmethod
    def regular(cls, spread: Spread, width: float, size: int, exact_below: int) -> Mesh:
        """Build panels no wider than `width`."""
        return cls(spread.distinct, _cuts(spread, width), size, exact_below)

    @classmethod
    def precise(cls, spread: Spread, bandwidth: Bandwidth, n_columns: int) -> Mesh:
        """Build a mesh on which a fit is good to about eight digits."""
        if not bandwidth.kernel.compact:
            return cls.regular(spread, bandwidth.width, 10, 20)
        # A kernel with corners interpolates poorly, so nodes lie as close as memory
        # allows. The error falls as their spacing to the power 3/2.
        n_nodes = min(32768, max(4096, 2**22 // n_columns**2))
        step = -(-len(spread.distinct) * 8 // n_nodes)
        cuts = np.arange(0, len(spread.distinct), step)
        cuts = np.union1d(cuts, _cuts(spread, bandwidth.width / 64))
        return cls(spread.distinct, cuts, 8, 8)

    def split(self, panels: Bools) -> Mesh:
        """Return a mesh with the given panels cut in four."""
        shares = np.array([-0.5, 0.0, 0.5])
        points = self.centres[panels, None] + self.halves[panels, None] * shares
        cuts = np.union1d(self.cuts, np.searchsorted(self.distinct, points))
        return Mesh(self.distinct, cuts, self.size, self.exact_below)

    def evaluate(self, u: Floats, panel: Ints) -> Floats:
        """Return the weight that each value gives to each node of its panel."""
        exact = self.exact[panel]
        if exact.all():
            weights = self.nodes.reshape(-1, self.size).T.take(panel, axis=1) == u
            # A short panel repeats its last node.
            return (weights & self.first_use.take(panel, axis=1)).astype(float)
        powers = np.empty((self.size, len(u)))
        powers[0] = 1
        np.subtract(u, self.centres[panel], out=powers[1])
        powers[1] *= self.stretch[panel]
        for power in range(2, self.size):
            np.multiply(powers[power - 1], powers[1], out=powers[power])
        weights = _interpolation(self.size)[1] @ powers
        if exact.any():
            own = np.flatnonzero(np.broadcast_to(exact, u.shape))
            weights[:, own] = 0
            weights[np.searchsorted(self.nodes, u[own]) % self.size, own] = 1
        return weights

    def by_panel(self, values: Floats) -> Floats:
        """Arrange maps of shape (nodes, p, k) to act on a block's expanded rows."""
        _, p, k = values.shape
        panels = values.reshape(len(self.starts), self.size, p, k).transpose(0, 3, 2, 1)
        return panels.reshape(len(panels), k, p * self.size)

    def last_terms(self, values: Floats) -> Floats:
        """Return each panel's two highest Chebyshev coefficients: the error's size."""
        panels = values.reshape(len(self.starts), self.size, -1)
        terms = _interpolation(self.size)[2][-2:] @ panels
        terms[self.exact] = 0
        return terms.reshape(len(terms), 2, *values.shape[1:])


def _cuts(spread: Spread, width: float) -> Ints:
    """Cut into equal cells, placed so that the index's sign does not matter."""
    (low, high), distinct = spread.bulk, spread.distinct
    count = int(np.ceil(spread.width / width - 1e-6))
    if count >= len(distinct):
        return np.flatnonzero(np.diff(distinct // width, prepend=-np.inf))
    step = spread.width / count if count else width
    inner = np.searchsorted(distinct, low + step * np.arange(max(count, 1)))
    stop = np.searchsorted(distinct, high, side="right")
    below = np.flatnonzero(np.diff((low - distinct[: inner[0]]) // step, prepend=-1))
    above = np.flatnonzero(np.diff((distinct[stop:] - high) // step, prepend=-1))
    return np.unique(np.concatenate([below, inner, stop + above]))


@dataclass(frozen=True)
class NodeMoments:
    """The rows' cross products, spread onto the nodes of a mesh.

    Attributes
    ----------
    products : ndarray of shape (nodes, lead, m)
        The leading columns times all m columns.
    mass : ndarray of shape (nodes,)
        The rows' weights.
    total : ndarray of shape (m, m)
        All cross products, over the whole sample.
    """

    mesh: Mesh
    products: Floats
    mass: Floats
    total: Floats

    @classmethod
    def collect(cls, rows: Rows, mesh: Mesh, lead: int) -> NodeMoments:
        """Read the rows once."""
        return cls(mesh, *rows.total(lambda: node_sums(rows, mesh, lead)), rows.gram)


def node_sums(rows: Rows, mesh: Mesh, lead: int) -> tuple[Floats, Floats]:
    """Return the products and the mass of `NodeMoments`, for the rows at hand."""
    n_panels, m = len(mesh.starts), rows.n_columns

    def work(part: slice) -> tuple[Floats, Floats]:
        products = np.zeros((n_panels, lead * mesh.size, m))
        mass = np.zeros((n_panels, mesh.size))
        for block in blocks(rows.u[0], mesh, lead * mesh.size, part):
            columns = rows.columns[:, block.rows]
            block.accumulate(products, expand(columns[:lead], block.basis), columns)
            weighted = block.basis
            if rows.weights is not None:
                weighted = weighted * rows.weights[block.rows]
            starts = [own.start for _, own in block.segments]
            panels = [panel for panel, _ in block.segments]
            mass[panels] += np.add.reduceat(weighted, starts, axis=1).T
        return products, mass

    products, mass = add_up(in_parts(work, len(rows)))
    by_node = products.reshape(n_panels, lead, mesh.size, m).transpose(0, 2, 1, 3)
    return by_node.reshape(-1, lead, m), mass.ravel()
