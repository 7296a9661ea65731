"""Least squares and gls=True beside mgcv, by default and told the errors' structure.

    python benchmarks/efficiency_study.py [--samples 120] [--jobs 2]

Writes results/efficiency.csv, with a row for each kind of error and each estimator.
"""

import numpy as np
import pandas as pd
from peers import mgcv_fits
from studies import autoregression, run

import svcmstats as svcm

GRID = np.linspace(0.1, 0.9, 17)
# The rows, the options of fit, and what an expert tells mgcv.
ERRORS = {
    "50 clusters": (1000, {"cluster": "cluster"}, "re"),
    "AR(1) of 0.7": (400, {}, "rho"),
    "unequal variances": (600, {}, "gaulss"),
    "random slopes": (1000, {"cluster": "cluster"}, "re"),
    "MA(3)": (400, {}, "rho"),
}


def curves(u):
    return np.array([u * (1 - 2 * u), 0.7 * np.sin(2 * np.pi * u)])


def draw(errors, rng):
    n, _, peer = ERRORS[errors]
    u, cluster, (x, e) = rng.random(n), np.arange(n) % 50, rng.normal(size=(2, n))
    if peer == "re":
        x, e = ([x, e] + rng.normal(size=(2, 50))[:, cluster]) / np.sqrt(2)
    if errors == "random slopes":
        e = e + 0.7 * x * rng.normal(size=50)[cluster]
    if peer == "rho":
        u, (x, e) = np.arange(n) / (n - 1), autoregression(rng, (2, n), 0.7)
    if errors == "MA(3)":  # as when a response spans four periods
        e = np.convolve(rng.normal(size=n + 3), np.ones(4) / 2, "valid")
    if peer == "gaulss":
        e = e * np.exp(0.6 * x + 1.2 * (u - 0.5))
    a1, a2 = curves(u)
    return pd.DataFrame(
        {"y": a1 + a2 * x + e, "u": u, "x1": 1.0, "x2": x, "cluster": cluster}
    )


def summarise(estimator, estimate, lower, upper, **more):
    """Give the slope's error and width, and the coverage of the worse curve."""
    truth = curves(GRID)
    estimate, lower, upper = (
        e.reshape(-1, *truth.shape) for e in (estimate, lower, upper)
    )
    squares = ((estimate - truth) ** 2).mean(axis=(0, 2))
    return {
        "estimator": estimator,
        "error_intercept": squares[0],
        "error": squares[1],
        "coverage": ((lower <= truth) & (truth <= upper)).mean(axis=(0, 2)).min(),
        "width": (upper - lower)[:, 1].mean(),
        **more,
    }


def work(errors, rng, count):
    samples, (_, options, peer) = (
        [draw(errors, rng) for _ in range(count)],
        ERRORS[errors],
    )
    models = [svcm.from_formula("y ~ vc(1 + x2, u)", data) for data in samples]
    rows = []
    for name, gls in ("least squares", False), ("GLS", True):
        fits = [model.fit(gls=gls, **options) for model in models]
        bands = pd.concat([each.curves(at=GRID) for each in fits])
        whole = pd.concat(
            [each.curves("x2", GRID, band="simultaneous") for each in fits]
        )
        more = {"whole_width": (whole.upper - whole.lower).mean()}
        if gls:
            more["hausman"] = np.mean([2 * each.hausman.min() < 0.01 for each in fits])
        rows.append(
            summarise(name, *bands[["estimate", "lower", "upper"]].values.T, **more)
        )
    for name, told in ("mgcv", "default"), ("mgcv, told", peer):
        estimate, se = mgcv_fits(samples, ["x1", "x2"], [], GRID, told)
        rows.append(
            summarise(name, estimate, estimate - 1.96 * se, estimate + 1.96 * se)
        )
    return rows


if __name__ == "__main__":
    run(__doc__, "efficiency", [{"errors": each} for each in ERRORS], work, 120)
