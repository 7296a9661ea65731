"""Coverage of intervals and bands, for both methods and for mgcv.

    python benchmarks/inference_study.py [--samples 300] [--jobs 2]

Writes results/inference.csv, with a row for each design, size, kind of error and
method. The larger size has a third of the samples. mgcv is fitted to the first eighth
of each cell's (see peers.py), by default and told the errors' structure.
"""

import itertools

import numpy as np
import pandas as pd
from peers import mgcv_fits
from scipy import signal, stats
from studies import run

import svcmstats as svcm

FORMULA = "y ~ vc(1 + x2 + x3, u) + z1 + z2"
CONSTANTS = np.array([1.0, -0.5])
N_CLUSTERS, RHO = 40, 0.7
DESIGNS = {
    # The curves of Noh and Van Keilegom's Model B.2, on a uniform index.
    "waves": (
        stats.uniform(),
        lambda u: [
            3 * np.sin(2 * np.pi * u),
            8 * u * (1 - u),
            np.cos(2 * np.pi * u) ** 2,
        ],
    ),
    # A slow curve, a peak and a near line, on a skewed index.
    "mixed": (
        stats.beta(1.3, 2.6),
        lambda u: [
            np.sin(3 * u),
            np.exp(-(((u - 0.35) / 0.15) ** 2)),
            1 + u + 0.3 * u**2,
        ],
    ),
    # A decay, a steep step and a constant, on an index with thin tails.
    "step": (
        stats.beta(2, 2.5),
        lambda u: [np.exp(-2 * u), 0.6 * np.tanh(12 * (u - 0.45)), 0.5 + 0 * u],
    ),
}
ERRORS = {
    "independent": {},
    "heteroskedastic": {},
    "clustered": {"cov_type": "cluster", "cov_kwds": {"groups": "cluster"}},
    "clustered index": {"cov_type": "cluster", "cov_kwds": {"groups": "cluster"}},
    "AR(1)": {"cov_type": "HAC"},
    "AR(1), time index": {"cov_type": "HAC"},
}
TOLD = {"heteroskedastic": "gaulss", "clustered": "re", "AR(1)": "rho"}


def draw(design, n, errors, rng):
    """Return a sample, whose column ``e`` holds the errors."""
    index, curves = DESIGNS[design]
    cluster = np.arange(n) % N_CLUSTERS
    ranks, noise = rng.random(n), rng.normal(size=(5, n))
    if errors.startswith("clustered"):
        # Half the variance of errors and regressors is shared within a cluster.
        noise = (noise + rng.normal(size=(5, N_CLUSTERS))[:, cluster]) / np.sqrt(2)
        if errors == "clustered index":
            ranks = ((np.arange(N_CLUSTERS) + rng.random(N_CLUSTERS)) / N_CLUSTERS)[
                cluster
            ]
    if errors.startswith("AR"):
        noise[:, 1:] *= np.sqrt(1 - RHO**2)
        noise = signal.lfilter([1], [1, -RHO], noise)
        if errors.endswith("index"):
            ranks = (np.arange(n) + 0.5) / n
    u, (e, x2, x3, z1, z2) = index.ppf(ranks), noise
    x3, z1 = (x2 + x3 * np.sqrt(3)) / 2, (x2 + z1 * np.sqrt(3)) / 2
    if errors == "heteroskedastic":
        e = e * (0.5 + ranks) * np.sqrt(0.3 + 0.7 * x2**2)
    data = pd.DataFrame({"u": u, "x1": 1.0, "x2": x2, "x3": x3, "z1": z1, "z2": z2})
    a1, a2, a3 = curves(u)
    data["e"], data["cluster"] = 0.5 * e, cluster
    data["y"] = a1 + a2 * x2 + a3 * x3 + CONSTANTS @ [z1, z2] + data.e
    return data


def coverage(truth, lower, upper):
    """Return whether each curve is covered at each point, and the mean widths."""
    lower, upper = (np.reshape(each, truth.shape) for each in (lower, upper))
    return (lower <= truth) & (truth <= upper), (upper - lower).mean(axis=1)


def measure(data, design, errors, method, grid):
    res = svcm.from_formula(FORMULA, data).fit(method, **ERRORS[errors])
    curves = DESIGNS[design][1]
    band = res.curves(at=grid)
    covered, widths = coverage(np.array(curves(grid)), band.lower, band.upper)
    # The simultaneous band must hold over its whole default range, edges included.
    band = res.curves(band="simultaneous")
    at = band["at"].to_numpy()[: len(band) // 3]
    whole, _ = coverage(np.array(curves(at)), band.lower, band.upper)
    limits = res.conf_int().to_numpy()
    constants = (limits[:, 0] <= CONSTANTS) & (limits[:, 1] >= CONSTANTS)
    return [*covered.mean(axis=1), *widths, constants.mean(), *whole.all(axis=1)]


def work(design, n, errors, rng, count):
    count //= 1 if n == 400 else 3
    samples = [draw(design, n, errors, rng) for _ in range(count)]
    index, curves = DESIGNS[design]
    grid = index.ppf(np.linspace(0.03, 0.97, 24))
    measured = {
        method: np.mean([measure(e, design, errors, method, grid) for e in samples], 0)
        for method in ("local_linear", "spline")
    }
    peers = {"mgcv": "default"}
    if told := next((v for k, v in TOLD.items() if errors.startswith(k)), None):
        peers["mgcv, told"] = told
    for name, told in peers.items():
        columns = ["x1", "x2", "x3"], ["z1", "z2"]
        estimate, se = mgcv_fits(samples[: count // 8], *columns, grid, told)
        covered = np.abs(estimate - np.append(curves(grid), CONSTANTS)) <= 1.96 * se
        by_curve = [e[:, :-2].reshape(-1, 3, len(grid)) for e in (covered, 3.92 * se)]
        means = np.concatenate([each.mean(axis=(0, 2)) for each in by_curve])
        measured[name] = [*means, covered[:, -2:].mean()]
    names = [f"{what}_{curve}" for what in ("pointwise", "width") for curve in "123"]
    names += ["constants", *(f"simultaneous_{curve}" for curve in "123")]
    return [
        {"method": method} | dict(zip(names, values, strict=False))
        for method, values in measured.items()
    ]


if __name__ == "__main__":
    sizes = [*itertools.product(DESIGNS, [400]), ("mixed", 2000)]
    cells = [
        {"design": design, "n": n, "errors": errors}
        for (design, n), errors in itertools.product(sizes, ERRORS)
    ]
    run(__doc__, "inference", cells, work, 300)
