"""The kernel-weighted residual sum of squares, from local moments."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Fit
from svcmstats.kernel.mesh import Mesh, NodeMoments, node_sums
from svcmstats.kernel.windows import Bandwidth, Windows


@dataclass(frozen=True)
class Pooled:
    """Noh and Van Keilegom's (3.3), as a function of the curves at some targets.

    Each target's moments carry its share of the sample and the kernel's height.

    Attributes
    ----------
    gram : ndarray of shape (targets, p, p)
    cross : ndarray of shape (targets, p)
    total : float
        The value when all curves are zero.
    """

    gram: Floats
    cross: Floats
    total: float

    @classmethod
    def build(
        cls, moments: NodeMoments, bandwidth: Bandwidth, targets: Floats, mass: Floats
    ) -> Pooled:
        """Pool `net_moments` around targets that stand for `mass` rows each."""
        windows = Windows(bandwidth, moments.mesh.nodes, targets)
        height = bandwidth.kernel.height * bandwidth.spread.width / windows.widths
        shares = height * mass / (mass.sum() * moments.mass.sum())
        sums = windows.sums(moments.products, 0)[0] * shares[:, None, None]
        return cls(sums[:, :-1, :-1], sums[:, :-1, -1], float(sums[:, -1, -1].sum()))

    def gradient(self, curves: Floats) -> Floats:
        """Return the windows' products of the regressors with the residuals."""
        return self.cross - np.einsum("tij,tj->ti", self.gram, curves)

    def rss(self, curves: Floats) -> float:
        """Return the mean over targets of the kernel-weighted mean square."""
        return self.total - float(np.sum(curves * (self.cross + self.gradient(curves))))


def net_moments(fit: Fit, mesh: Mesh) -> NodeMoments:
    """Collect the varying regressors, and the response net of the constant terms."""

    def work() -> tuple[Floats, Floats, Floats]:
        rows = fit.rows
        net = rows.with_columns(np.vstack([rows.x, rows.y - fit.constants @ rows.z]))
        return *node_sums(net, mesh, net.n_columns), net.gram

    return NodeMoments(mesh, *fit.rows.total(work))
