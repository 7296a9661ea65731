"""Coverage of intervals and bands, and size and power of the constancy tests.

    python benchmarks/inference_study.py [--samples 500] [--jobs 2] [--no-mgcv]

Writes results/inference.csv, with a row for each design, size, kind of error and
method. mgcv is fitted to the same samples (see peers.py); --no-mgcv keeps the rows
that the file has for it.
"""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from peers import HERE, mgcv_fits
from scipy import signal, stats
from threadpoolctl import threadpool_limits
from tqdm import tqdm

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
}
ERRORS = {
    "independent": {},
    "heteroskedastic": {},
    "clustered": {"cov_type": "cluster", "cov_kwds": {"groups": "cluster"}},
    "clustered index": {"cov_type": "cluster", "cov_kwds": {"groups": "cluster"}},
    "AR(1)": {"cov_type": "HAC"},
    "AR(1), time index": {"cov_type": "HAC"},
}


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


def rejections(data, design, errors):
    """Test the intercept and x2 while x3's curve varies: constant, then not."""
    rank = DESIGNS[design][0].cdf(data.u)
    base = 1 + data.x2 + np.sin(2 * np.pi * data.u) * data.x3 + data.z1 + data.e
    wave = 3 / np.sqrt(len(data)) * np.sin(2 * np.pi * rank)
    found = []
    for y in (base, base + wave * (1 + data.x2)):
        # The tests do not depend on the smoothing, so none is searched for.
        model = svcm.from_formula(FORMULA, data.assign(y=y))
        res = model.fit("spline", lam=1e-4, knots=5, **ERRORS[errors])
        for options in ({}, {"method": "bootstrap", "replicates": 199}):
            found += list(
                res.test_curves(terms=["Intercept", "x2"], **options).pvalue <= 0.05
            )
    return found


def run_cell(cell):
    position, (design, n, errors), options = cell
    rng = np.random.default_rng([options.seed, position])
    samples = [draw(design, n, errors, rng) for _ in range(options.samples)]
    index, curves = DESIGNS[design]
    grid = index.ppf(np.linspace(0.03, 0.97, 48))
    measured = {}
    with threadpool_limits(1):
        tests = np.mean([rejections(each, design, errors) for each in samples], axis=0)
        for method in ("local_linear", "spline"):
            found = [measure(each, design, errors, method, grid) for each in samples]
            measured[method] = [*np.mean(found, axis=0), *tests]
    if options.mgcv:
        estimate, se = mgcv_fits(samples, ["x1", "x2", "x3"], ["z1", "z2"], grid)
        covered = np.abs(estimate - np.append(curves(grid), CONSTANTS)) <= 1.96 * se
        by_curve = [
            each[:, :-2].reshape(-1, 3, len(grid)) for each in (covered, 3.92 * se)
        ]
        means = np.concatenate([each.mean(axis=(0, 2)) for each in by_curve])
        measured["mgcv"] = [*means, covered[:, -2:].mean()]
    names = [f"{what}_{curve}" for what in ("pointwise", "width") for curve in "123"]
    names += ["constants", *(f"simultaneous_{curve}" for curve in "123")]
    names += [
        "_".join(each)
        for each in itertools.product(("size", "power"), ("wald", "bootstrap"), "12")
    ]
    labels = {"design": design, "n": n, "errors": errors}
    return [
        labels | {"method": method} | dict(zip(names, values, strict=False))
        for method, values in measured.items()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=500)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--sizes", type=int, nargs="+", default=[400, 4000])
    parser.add_argument("--mgcv", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument(
        "--output", type=Path, default=HERE / "results" / "inference.csv"
    )
    options = parser.parse_args()
    designs = itertools.product(DESIGNS, options.sizes, ERRORS)
    cells = [(position, each, options) for position, each in enumerate(designs)]
    with ProcessPoolExecutor(options.jobs) as pool:
        rows = list(tqdm(pool.map(run_cell, cells), total=len(cells), disable=None))
    table = pd.DataFrame(itertools.chain.from_iterable(rows))
    if not options.mgcv and options.output.exists():
        earlier = pd.read_csv(options.output)
        table = pd.concat([table, earlier[earlier.method == "mgcv"]])
    table.round(4).to_csv(options.output, index=False)
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
