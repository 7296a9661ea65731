"""The kernel-weighted residual sum of squares, from local moments."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.kernel.engine import KernelFit
from svcmstats.kernel.estimators import target_mass
from svcmstats.kernel.local import fit_at
from svcmstats.kernel.mesh import NodeMoments
from svcmstats.problem import Problem


@dataclass(frozen=True)
class Pooled:
    """Noh and Van Keilegom's (3.3), as a function of the curves at some targets.

    Each target's moments carry its share of the sample and the kernel's height.

    Attributes
    ----------
    gram : ndarray of shape (targets, p, p)
    cross, curves, known : ndarray of shape (targets, p)
        `cross` and `total` are for the response net of the constant terms.
    """

    gram: Floats
    cross: Floats
    total: float
    curves: Floats
    known: Bools

    @classmethod
    def from_fit(cls, problem: Problem, fit: KernelFit) -> Pooled:
        """Take the nodes of a fit's mesh as targets."""
        rows, bandwidth = fit.rows, fit.bandwidth
        moments = NodeMoments.collect(rows, fit.moments.mesh, len(rows.columns))
        p, nodes = rows.n_curves, moments.mesh.nodes
        windows, local = fit_at(moments, bandwidth, p, nodes)
        mass = target_mass(moments, windows)
        height = bandwidth.kernel.height * bandwidth.spread.width / bandwidth.width
        mass *= height / (mass.sum() * rows.nobs)
        net = np.append(-fit.constants, 1.0)
        sums = windows.sums(moments.products[:, :p], 0)[0] * mass[:, None, None]
        squares = moments.products[:, p:, p:] @ net @ net
        known = [problem.support.known(curve, nodes) for curve in range(p)]
        return cls(
            sums[:, :, :p],
            sums[:, :, p:] @ net,
            float(windows.spread(mass[None]) @ squares),
            local.solution[:, :p] @ net,
            np.transpose(known),
        )

    def gradient(self, curves: Floats) -> Floats:
        """Return the windows' products of the regressors with the residuals."""
        return self.cross - np.einsum("tij,tj->ti", self.gram, curves)

    def rss(self, curves: Floats) -> float:
        """Return the mean over targets of the kernel-weighted mean square."""
        return self.total - float(np.sum(curves * (self.cross + self.gradient(curves))))
