"""The local linear profile estimator, with fixed effects among its constants.

It minimises ``|(I - S)(y - Z b - F a)|``. Write ``(I - S)'(I - S) = I - Q``. Both S
and Q act on smooth curves times the regressors, so in a spline basis B for those
curves they are small matrices, and the effects drop out as they do for splines. That
compressed problem gives the covariances. The estimates themselves
are then refined on the exact smoother until they no longer move.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from svcmstats._types import Floats
from svcmstats.core.fit import Estimands, Search
from svcmstats.core.linalg import Inverse
from svcmstats.core.moments import blocks
from svcmstats.core.rows import Rows
from svcmstats.core.spread import Spread
from svcmstats.kernel.engine import KernelFit, fit_kernel
from svcmstats.kernel.local import fit_at
from svcmstats.kernel.mesh import Mesh, NodeMoments
from svcmstats.kernel.nodal import AtRows
from svcmstats.kernel.windows import Bandwidth
from svcmstats.layers.absorbed import AbsorbedRegression
from svcmstats.layers.absorber import Absorber
from svcmstats.smooths.basis import SplineBasis
from svcmstats.spline.system import System

# The most basis functions, over all curves.
MOST_FUNCTIONS = 600


class Compressed:
    """The projected regression on an orthonormal spline basis, and on Z.

    Attributes
    ----------
    frame : ndarray of shape (system.size, size + q)
        The map from the coordinates used here to the system's coefficients.
    size : int
        The number of basis functions that the data tell apart.
    """

    def __init__(self, rows: Rows, absorber: Absorber, panels: int):
        self.rows = rows
        self.knots = _knots(rows.spreads[0], panels)
        basis = SplineBasis.from_knots(self.knots, natural=True)
        system = System(rows, (basis,) * rows.n_curves, basis.panels)
        self.regression = AbsorbedRegression(system, absorber)
        gram = self.regression.grams()[0]
        curves = slice(system.constant_place.start)
        raw = self.regression.raw_gram[curves, curves]
        inverse = Inverse.of(raw, 1e-11, relative=True)
        self.size, whiten = int(inverse.kept.sum()), inverse.root[:, inverse.kept]
        self.frame = linalg.block_diag(whiten, np.eye(len(rows.z)))
        frame = linalg.block_diag(self.frame, 1.0)
        self.gram = frame.T @ gram @ frame

    def moments(self, mesh: Mesh) -> NodeMoments:
        """Return the moments of x with (x, B)."""
        rows, system, p = self.rows, self.regression.system, self.rows.n_curves
        # B is a polynomial on each panel only if the knots are among their edges.
        cuts = np.union1d(mesh.cuts, np.searchsorted(mesh.distinct, self.knots))
        mesh = Mesh(mesh.distinct, cuts, mesh.size, mesh.exact_below)
        moments = NodeMoments.collect(rows.with_columns(rows.x), mesh, p)
        functions = system.bases[0].evaluate(mesh.nodes)
        parts = [functions @ self.frame[place, : self.size] for place in system.places]
        curves, own = np.stack(parts, axis=1), moments.products
        products = np.concatenate([own, own @ curves], axis=2)
        return replace(moments, products=products)


class CompressedProfile:
    """The compressed estimator at one bandwidth.

    Its unknowns are b and ``B'(y - Z b - F a)``, which `smoother` turns into curves.

    Attributes
    ----------
    smoother, twice : ndarray
        S and Q in the basis, extended by an identity for the constants.
    """

    def __init__(self, space: Compressed, moments: NodeMoments, bandwidth: Bandwidth):
        self.space, self.moments, p = space, moments, space.rows.n_curves
        self.windows, self.local = fit_at(moments, bandwidth, p, moments.mesh.nodes)
        smooth = self.local.solution[:, :p]
        flat = smooth.reshape(-1, space.size)
        once = moments.products[:, :, p:].reshape(flat.shape).T @ flat
        squared = flat.T @ (moments.products[:, :, :p] @ smooth).reshape(flat.shape)
        identity = np.eye(len(space.rows.z))
        self.smoother = linalg.block_diag(once, identity)
        self.twice = linalg.block_diag(once + once.T - squared, identity)

    @cached_property
    def inverse(self) -> Floats:
        """The map from the projected rows' scores to the unknowns."""
        # Rounding-level damping allows a width that absorbs a constant.
        rest = (1 + 1e-13) * np.eye(len(self.twice)) - self.twice
        return np.linalg.inv(self.space.gram[:-1, :-1] @ self.twice + rest)

    def roughen(self, column: Floats) -> Floats:
        """Return ``(I - S)'(I - S) @ column``, for the exact smoother."""
        rows, mesh, p = self.space.rows, self.moments.mesh, self.space.rows.n_curves
        sums = np.zeros((len(mesh.starts), mesh.size, p))
        for block in blocks(rows.u[0], mesh, mesh.size):
            block.accumulate(
                sums, block.basis, rows.x[:, block.rows] * column[block.rows]
            )
        sums, inverse = sums.reshape(-1, p, 1), self.local.inverse
        curves = inverse[:, :p] @ np.concatenate(self.windows.sums(sums, 1), axis=1)
        left = inverse[:, :, :p] @ (sums - self.moments.products[:, :, :p] @ curves)
        curves += self.windows.spread(np.stack(np.split(left, 2, axis=1)))
        maps, rough = mesh.by_panel(curves.transpose(0, 2, 1)), column.copy()
        for block in blocks(rows.u[0], mesh, mesh.size):
            values = block.apply(maps, block.basis)
            rough[block.rows] -= np.einsum("in,in->n", values, rows.x[:, block.rows])
        return rough

    def solve(self) -> tuple[Floats, Floats, bool]:
        """Return b, the response net of the constants and effects, and convergence."""
        space, rows, size = self.space, self.space.rows, self.space.size
        absorber, effects = (
            space.regression.absorber,
            space.regression.influence.effects,
        )
        scores, change = space.gram[:-1, -1], effects[:, -1]
        constants, net = np.zeros(len(rows.z)), rows.y.copy()
        # In a large sample a step far below the standard errors changes nothing.
        small = space.gram[-1, -1] * (1e-18 if rows.nobs < 10**5 else 1e-9) + 1e-20
        for _ in range(50):
            step = self.twice @ self.inverse @ scores
            change = change - effects[:, :-1] @ (space.frame @ step)
            moved = step[size:] @ rows.z + absorber.expand(change)
            constants += step[size:]
            net -= moved
            if moved @ moved < small:
                return constants, net, True
            rough = self.roughen(net)
            totals = absorber.totals(rough)
            scores = -space.frame.T @ (totals @ effects[:, :-1])
            scores[size:] += rows.z @ rough
            change = absorber.solve(totals)
        return constants, net, False


@dataclass(frozen=True, eq=False)
class ProfileFit(KernelFit):
    """A local linear fit with fixed effects.

    Attributes
    ----------
    curves_alone : KernelFit
        The smooth of the response net of the constants and the effects.
    """

    curves_alone: KernelFit
    profile: CompressedProfile

    @property
    def regression(self) -> AbsorbedRegression:
        """The projected regression whose rows give the influence."""
        return self.profile.space.regression

    @cached_property
    def _at_rows(self) -> AtRows:
        profile, frame, alone = (
            self.profile,
            self.profile.space.frame,
            self.curves_alone,
        )
        maps = [
            frame @ each @ profile.inverse @ frame.T
            for each in (profile.twice, profile.smoother - profile.twice)
        ]
        leverage = self.regression.leverage(alone.leverage, *maps)
        return alone._at_rows._replace(leverage=leverage)

    def estimands(
        self, at: Floats, regressors: Floats, deriv: int = 0, *, debias: bool = False
    ) -> Estimands:
        """Return combinations of the coefficients, with their influence."""
        p, profile = self.rows.n_curves, self.profile
        x, z = regressors[:p].T, regressors[p:].T * (deriv == 0)
        value, weights = z @ self.constants, np.zeros((len(x), profile.space.size))
        if x.any():
            points, which = np.unique(at[0], return_inverse=True)
            wanted = slice(deriv * p, (deriv + 1) * p)
            bandwidth, degree = self.smoother(deriv, debias)
            windows, basis = fit_at(profile.moments, bandwidth, p, points, degree)
            x = x / windows.widths[which, None] ** deriv
            weights = np.einsum("mi,mic->mc", x, basis.solution[which, wanted])
            _, fit = self._fit_at(bandwidth, points, degree)
            value += np.einsum("mi,mi->m", x, fit.solution[which, wanted, 0])
            value[(fit.unknown[which, wanted] & (x != 0)).any(axis=1)] = np.nan
        influence = self.regression.influence
        loadings = np.zeros((len(x), influence.size))
        loadings[:, :-1] = (
            np.hstack([weights, z]) @ profile.inverse @ profile.space.frame.T
        )
        return Estimands(value, influence, loadings)

    def evaluate(self, at: Floats) -> Floats:
        """Return the curves at any number of points."""
        return self.curves_alone.evaluate(at)


def fit_profile(
    rows: Rows, absorber: Absorber, bandwidth: Bandwidth, search: Search
) -> ProfileFit:
    """Fit at a given bandwidth."""
    spread = bandwidth.spread
    # Knots two bandwidths apart give errors to a percent, and an eighth of one to 1e-6.
    windows = spread.width * bandwidth.kernel.equivalent / bandwidth.width
    affordable = min(1.5e5 / rows.nobs, 200 / rows.n_curves)
    most = np.clip(MOST_FUNCTIONS // rows.n_curves, 6, 200)
    panels = max(windows / 2, min(16 * windows, affordable), 2.5 * rows.nobs**0.2, 12)
    space = Compressed(rows, absorber, int(min(np.ceil(panels), most)))
    moments = space.moments(Mesh.precise(spread, bandwidth, space.size))
    profile = CompressedProfile(space, moments, bandwidth)
    constants, net, converged = profile.solve()
    alone = fit_kernel(
        rows.with_columns(np.vstack([rows.x, net])), bandwidth, "profile", search
    )
    shared = {field.name: getattr(alone, field.name) for field in fields(alone)}
    shared |= {
        "rows": rows,
        "constants": constants,
        "search": replace(search, converged=converged),
    }
    return ProfileFit(**shared, curves_alone=alone, profile=profile)


def _knots(spread: Spread, panels: int) -> Floats:
    """Put evenly spaced knots on values of the index, and more at edges and tails."""
    distinct, (low, high) = spread.distinct, spread.bulk
    if len(distinct) <= panels + 10:
        return distinct[1:-1]
    # A natural spline cannot bend at its ends, which short panels there make up for.
    edges = np.array([1 / 64, 1 / 16, 1 / 4, 1 / 2]) / panels
    shares = np.concatenate([np.linspace(0, 1, panels + 1), edges, 1 - edges])
    tails = spread.quantiles(np.linspace(0, 1, 41))
    wanted = np.append(low + shares * (high - low), tails[~spread.in_bulk(tails)])
    after = np.searchsorted(distinct, wanted).clip(1, len(distinct) - 1)
    gaps = distinct[after] - distinct[after - 1] > spread.width / panels
    knots = distinct[np.union1d(after[wanted > 0], after[gaps] - 1)]
    return knots[(knots > 0) & (knots < 1)]
