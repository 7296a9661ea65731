"""Mean squared error of the curves, relative to that of mgcv's REML fit.

    python benchmarks/accuracy_study.py [--samples 200] [--jobs 2]

Writes results/accuracy.csv. Errors are averaged over the curves and over the middle
90% of the index, and both packages fit the same samples (see peers.py).
"""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from peers import HERE, mgcv_fits
from threadpoolctl import threadpool_limits

import svcmstats as svcm
from svcmstats import datasets

GRID = np.linspace(0.05, 0.95, 46)
FITS = {
    "spline": {"method": "spline", "smoothing": "gcv"},
    "spline, REML": {"method": "spline"},
    "local linear": {"method": "local_linear"},
}
OWN_DESIGNS = {
    "flat": lambda u: [1 + 0 * u, 0.5 + 0 * u, 1 + 0.5 * u],
    "sharp": lambda u: [
        2 * np.exp(-(((u - 0.3) / 0.05) ** 2)),
        np.tanh(25 * (u - 0.6)),
        np.sin(8 * np.pi * u),
    ],
    "mixed": lambda u: [1 + u, np.sin(2 * np.pi * u), np.sin(10 * np.pi * u**2)],
}


def draw(design, n, rng):
    """Return a sample, the names of its varying regressors, and their true curves."""
    if design not in OWN_DESIGNS:
        varying = list(datasets.true_varying(design))
        truth = datasets.true_curves(design, GRID)
        data = datasets.simulate(design, n, rng=rng)
        return data, varying, truth[varying].to_numpy().T
    u, (x2, x3, x4, e) = rng.random(n), rng.normal(size=(4, n))
    a1, a2, a3 = OWN_DESIGNS[design](u)
    y = a1 + a2 * x2 + a3 * x3 + x4 + 0.5 * e
    data = pd.DataFrame({"y": y, "u": u, "x1": 1.0, "x2": x2, "x3": x3, "x4": x4})
    return data, ["x1", "x2", "x3"], np.array(OWN_DESIGNS[design](GRID))


def run_cell(cell):
    position, (design, n), options = cell
    rng = np.random.default_rng([options.seed, position])
    samples = []
    while len(samples) < options.samples:
        data, varying, truth = draw(design, n, rng)
        if data.u.min() < GRID[0] and data.u.max() > GRID[-1]:
            samples.append(data)
    constant = [name for name in data if name not in ("y", "u", *varying)]
    formula = f"y ~ 0 + vc({' + '.join(varying)}, u) + {' + '.join(constant)}"
    theirs, se = mgcv_fits(samples, varying, constant, GRID)[..., : truth.size]
    their_error = ((theirs - truth.ravel()) ** 2).mean(axis=1)
    row = {"design": design, "n": n, "mgcv MSE": their_error.mean()}
    for name, fit in FITS.items():
        with threadpool_limits(1):
            fits = (svcm.from_formula(formula, each).fit(**fit) for each in samples)
            ours = np.array([res.curves(at=GRID).estimate for res in fits])
        error = ((ours - truth.ravel()) ** 2).mean(axis=1)
        row[name] = ratio = error.mean() / their_error.mean()
        if name == "spline":
            spread = np.std(error - ratio * their_error) / their_error.mean()
            row["Monte Carlo se"] = spread / np.sqrt(len(samples))
            row["within one se"] = np.mean(np.abs(ours - theirs) < se)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--sizes", type=int, nargs="+", default=[200, 400, 4000])
    parser.add_argument("--output", default=HERE / "results" / "accuracy.csv")
    options = parser.parse_args()
    designs = itertools.product(["A", "B.1", "B.2", "B.3", *OWN_DESIGNS], options.sizes)
    cells = [(position, each, options) for position, each in enumerate(designs)]
    with ProcessPoolExecutor(options.jobs) as pool:
        table = pd.DataFrame(pool.map(run_cell, cells))
    table.to_csv(options.output, index=False, float_format="%.4g")
    print(table.to_string(index=False, float_format="%.4g"))


if __name__ == "__main__":
    main()
