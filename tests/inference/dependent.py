"""Samples with dependent errors, of ``y ~ vc(1 + x, u) + z``."""

import numpy as np
import pandas as pd
from scipy import signal

FORMULA = "y ~ vc(1 + x, u) + z"


def autoregression(rng, shape, rho):
    shocks = rng.normal(size=shape)
    shocks[..., 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], shocks)


def frame(u, x, z, e, size=1.0, **more):
    share = (u - u.min()) / np.ptp(u)
    y = size * (np.cos(6 * share) + np.sin(2 * np.pi * share) * x) + 0.5 * z + e
    return pd.DataFrame({"y": y, "x": x, "z": z, "u": u, "e": e, **more})


def series(n=200, rho=0.6, seed=0, size=1.0):
    """The index counts the periods, and everything is an AR(1)."""
    draws = autoregression(np.random.default_rng(seed), (3, n), rho)
    return frame(np.arange(n), *draws, size)


def clustered(sizes=(10,) * 30, seed=0, size=1.0, follows=False):
    """Clusters share half of each variance; the index may be the cluster's own."""
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    draws = rng.normal(size=(3, len(g))) + rng.normal(size=(3, len(sizes)))[:, g]
    u = rng.random(len(sizes))[g] if follows else rng.random(len(g))
    return frame(u, *draws / np.sqrt(2), size, g=g)
