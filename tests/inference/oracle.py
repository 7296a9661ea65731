"""A default band from the manual's formulas, with every n-by-n matrix written out."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

from tests import naive

WORKING_DOF, COMPONENTS = 8, 6


def dense_fit(res, data):
    """Return the dense spline of ``y ~ vc(1 + x, u) + z`` at a fit's smoothing."""
    u, regressors = data.u.to_numpy(float), [np.ones(len(data)), data.x.to_numpy()]
    parts = zip(regressors, res.knots.values(), res.lam, strict=True)
    curves = [(x, u, knots, lam) for x, knots, lam in parts]
    return naive.PartialSpline(data.y.to_numpy(), curves, data[["z"]].to_numpy())


@dataclass
class Oracle:
    """`kernel` weighs pairs of rows in the sandwich; `units` are its blocks."""

    fit: naive.PartialSpline
    working: np.ndarray
    kernel: np.ndarray
    units: np.ndarray
    dof_per_unit: float = 1.0
    persistence_error: float = 0.0

    def __post_init__(self):
        fit, self.penalties = self.fit, []
        self.members = np.equal.outer(np.unique(self.units), self.units)
        for start, stop in zip(fit.ends, fit.ends[1:], strict=False):
            self.penalties.append(np.zeros_like(fit.penalty))
            own = slice(start, stop)
            self.penalties[-1][own, own] = fit.penalty[own, own]
        self.margins = [_root(each) @ fit.inverse for each in self.penalties]
        self.effects = [
            self.variances(each).sum() / np.sum((each @ fit.design.T) ** 2)
            for each in self.margins
        ]

    def variances(self, loadings):
        weights = loadings @ self.fit.design.T
        return np.einsum("jn,nm,jm->j", weights, self.working, weights, optimize=True)

    def sandwich(self, loadings):
        scores = loadings @ self.fit.design.T * self.fit.resid
        return np.einsum("jn,nm,jm->j", scores, self.kernel, scores, optimize=True)

    def moments(self, loadings):
        """Return what is seen, the dof and the mismatch of a sum of sandwiches."""
        fit, weights = self.fit, loadings @ self.fit.design.T
        left, reach = np.eye(len(fit.hat)) - fit.hat, fit.design @ fit.inverse
        bias = reach @ np.tensordot(self.effects, self.penalties, 1) @ reach.T
        within = self.working * np.equal.outer(self.units, self.units)
        terms = (self.members[:, None] * weights).reshape(-1, len(left))
        true, apart = (
            terms @ (left @ each @ left.T + bias) @ terms.T
            for each in (self.working, within)
        )
        total, count = self.variances(loadings).sum(), len(self.members)
        means = true.diagonal().reshape(count, -1).sum(axis=1)
        shares = self.members @ (weights * (weights @ self.working)).sum(axis=0) / total
        kept = min(np.sum(weights @ within * weights) / total, 1)
        dof = np.trace(apart) ** 2 / np.sum(apart**2) * 2 * kept / (1 + kept**2)
        mismatch = np.sum((shares - means / means.sum()) ** 2)
        return means.sum() / total, max(dof * self.dof_per_unit, 1), mismatch

    def pool(self, loadings):
        weights = loadings @ self.fit.design.T
        axes = np.linalg.eigh(weights @ self.working @ weights.T)[1][:, -COMPONENTS:]
        seen, dof, _ = self.moments(axes.T @ loadings)
        return self.sandwich(loadings).sum() / self.variances(
            loadings
        ).sum() / seen, dof

    def loadings(self, curve, at):
        own = slice(*self.fit.ends[curve : curve + 2])
        return self.fit.basis(curve, np.asarray(at, float)) @ self.fit.inverse[own]

    def bias(self, loadings):
        guards = [self.pool(each)[0] for each in self.margins]
        pull = np.tensordot(np.multiply(guards, self.effects), self.penalties, 1)
        return loadings @ pull @ loadings.T

    def _doubted(self, dof, seen, more=0.0):
        doubt = (2 * self.persistence_error * np.clip(1 - seen, 0, None)) ** 2 + more
        return 1 + 1 / (1 / (dof - 1) + doubt / 2)

    def constant(self):
        """Return the last constant's standard error and degrees of freedom."""
        loadings = self.fit.inverse[-1:]
        seen, dof, mismatch = self.moments(loadings)
        variance = self.sandwich(loadings)[0] / seen + self.bias(loadings)[0, 0]
        return np.sqrt(variance), self._doubted(min(dof, 1 / mismatch), seen)

    def band(self, curve, at):
        """Return the errors, and the half-widths of both kinds of 95% band."""
        u, loadings = self.fit.specs[curve][1], self.loadings(curve, at)
        grid = self.loadings(curve, np.linspace(u.min(), u.max(), 34))
        ratio, pooled_dof = self.pool(grid / np.sqrt(self.variances(grid))[:, None])
        seen, dof, mismatch = np.transpose([self.moments(e[None]) for e in loadings])
        own, leaning = self.sandwich(loadings) / seen, ratio * self.variances(loadings)
        variances = (dof * own + WORKING_DOF * leaning) / (dof + WORKING_DOF)
        se = np.sqrt(variances + self.bias(loadings).diagonal())
        dof = np.minimum(dof + WORKING_DOF, np.maximum(dof, pooled_dof))
        dof = self._doubted(dof, seen, 2 * mismatch / WORKING_DOF)

        weights = grid @ self.fit.design.T
        cov = ratio * weights @ self.working @ weights.T + self.bias(grid)
        scale = np.sqrt(cov.diagonal())
        length = np.arccos(cov.diagonal(1) / scale[1:] / scale[:-1]).sum()

        def excess(c, dof):
            tube = length / np.pi * (1 + c**2 / dof) ** (-dof / 2)
            return tube + 2 * stats.t.sf(c, dof) - 0.05

        whole = [optimize.brentq(excess, 1, 50, (each,)) for each in dof]
        return se, se * stats.t.ppf(0.975, dof), se * whole


def _root(matrix):
    values, axes = np.linalg.eigh(matrix)
    return (axes * np.sqrt(values.clip(0))).T
