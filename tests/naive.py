"""The estimators as textbooks write them, with n-by-n matrices.

Arrays have one row for each observation. Nothing here imports the package.
"""

import numpy as np


def kernel_weights(distance, kernel):
    if kernel == "gaussian":
        return np.exp(-(distance**2) / 2) / np.sqrt(2 * np.pi)
    return 0.75 * np.clip(1 - distance**2, 0, None)


def local_operator(x, u, t, h, kernel, w, degree=1):
    """Map y to the local polynomial's coefficients at t."""
    d = (u - t) / h
    design = np.hstack([x * d[:, None] ** k for k in range(degree + 1)])
    root = np.sqrt(kernel_weights(d, kernel) * w)
    return np.linalg.pinv(design * root[:, None], rcond=1e-13) * root


def smoother(x, u, h, kernel, w):
    p = x.shape[1]
    rows = zip(x, u, strict=True)
    return np.array([xi @ local_operator(x, u, t, h, kernel, w)[:p] for xi, t in rows])


def constants_operator(x, z, u, h, kernel, w, estimator):
    """Map y to the constants."""
    n, p = x.shape
    if estimator == "profile":
        rest = np.eye(n) - smoother(x, u, h, kernel, w)
        left = rest @ z
        return np.linalg.solve(left.T * w @ left, left.T * w @ rest)
    if estimator == "average":
        both, k = np.hstack([x, z]), p + z.shape[1]
        parts = [local_operator(both, u, t, h, kernel, w)[p:k] for t in u]
        return np.average(parts, axis=0, weights=w)
    total = np.zeros((z.shape[1], n))
    for t, share in zip(u, w, strict=True):
        d = (u - t) / h
        design = np.hstack([x, x * d[:, None]])
        left = z - design @ (local_operator(x, u, t, h, kernel, w) @ z)
        total += share * left.T * kernel_weights(d, kernel) * w
    return np.linalg.solve(total @ z, total)


class LocalLinear:
    def __init__(self, y, x, z, u, h, kernel="gaussian", estimator="profile", w=None):
        n = len(y)
        self.w = w = np.ones(n) if w is None else w
        self.y, self.x, self.u, self.h, self.kernel = y, x, u, h, kernel
        self.constants_map = constants_operator(x, z, u, h, kernel, w, estimator)
        self.params = self.constants_map @ y
        self.net = np.eye(n) - z @ self.constants_map
        self.smoother = smoother(x, u, h, kernel, w)
        self.hat = z @ self.constants_map + self.smoother @ self.net
        self.resid = y - self.hat @ y

    def curve_map(self, at, deriv=0):
        """Map y to the curves: shape (p, points, n)."""
        p = self.x.shape[1]
        maps = [
            local_operator(self.x, self.u, t, self.h, self.kernel, self.w) @ self.net
            for t in at
        ]
        return np.stack(maps, axis=1)[deriv * p : (deriv + 1) * p] / self.h**deriv

    def curves(self, at, deriv=0):
        return self.curve_map(at, deriv) @ self.y

    def hc3(self, operator):
        scores = operator * self.resid / (1 - np.diag(self.hat))
        return np.sqrt((scores**2).sum(axis=-1))

    def loo_score(self):
        return np.average(
            (self.resid / (1 - np.diag(self.smoother))) ** 2, weights=self.w
        )


def reproducing_kernel(s, t):
    def k2(v):
        return ((v - 0.5) ** 2 - 1 / 12) / 2

    def k4(v):
        return ((v - 0.5) ** 4 - (v - 0.5) ** 2 / 2 + 7 / 240) / 24

    return np.outer(k2(s), k2(t)) - k4(np.abs(s[:, None] - t))


class PartialSpline:
    """Kim's equation (4). Each curve is (x, index, knots, lam), in own units."""

    def __init__(self, y, curves, z, w=None, centred=()):
        n = len(y)
        self.w = w = np.ones(n) if w is None else w / w.mean()
        self.specs, self.centred = curves, centred
        blocks = [
            x[:, None] * self.basis(i, u) for i, (x, u, _, _) in enumerate(curves)
        ]
        self.ends = np.cumsum([0] + [block.shape[1] for block in blocks])
        self.design = design = np.hstack([*blocks, z])
        root = np.zeros((design.shape[1], design.shape[1]))
        for (_, u, knots, lam), end in zip(curves, self.ends[1:], strict=True):
            unit = (knots - u.min()) / np.ptp(u)
            values, vectors = np.linalg.eigh(reproducing_kernel(unit, unit))
            own = slice(end - len(knots), end)
            root[own, own] = (vectors * np.sqrt(n * lam * values.clip(0))).T
        self.penalty = root.T @ root
        # A pseudo-inverse of the stacked problem keeps digits that B'B would lose.
        stacked = np.vstack([design * np.sqrt(w)[:, None], root])
        norms = np.linalg.norm(stacked, axis=0)
        half = np.linalg.pinv(stacked / norms, rcond=1e-12) / norms[:, None]
        self.inverse = half @ half.T
        self.operator = half[:, :n] * np.sqrt(w)
        self.coefficients = self.operator @ y
        self.params = self.coefficients[self.ends[-1] :]
        self.hat = design @ self.operator
        self.resid = y - self.hat @ y
        self.rss = w @ self.resid**2
        self.posterior = self.rss / (n - np.trace(self.hat)) * self.inverse
        self.bse = np.sqrt(np.diag(self.posterior)[self.ends[-1] :])

    def basis(self, curve, at):
        _, u, knots, _ = self.specs[curve]

        def functions(values):
            s, t = (values - u.min()) / np.ptp(u), (knots - u.min()) / np.ptp(u)
            return np.column_stack([np.ones(len(s)), s - 0.5, reproducing_kernel(s, t)])

        if curve in self.centred:
            return (functions(at) - np.average(functions(u), axis=0, weights=self.w))[
                :, 1:
            ]
        return functions(at)

    def curve(self, curve, at):
        own, basis = slice(*self.ends[curve : curve + 2]), self.basis(curve, at)
        variance = np.einsum("ij,jk,ik->i", basis, self.posterior[own, own], basis)
        return basis @ self.coefficients[own], np.sqrt(variance)

    def gcv(self):
        n = len(self.resid)
        return self.rss / n / (1 - 1.4 * np.trace(self.hat) / n) ** 2
