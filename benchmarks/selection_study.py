"""How often the default rule of select() finds exactly the terms that vary.

    python benchmarks/selection_study.py [--jobs 2]

Writes results/selection.csv, with a row for each design, kind of error, size and
criterion. The paper's 15 cells come first, on more samples than the paper drew. The
rule's constants were set on other curves and regressors than the three designs here.
"""

import itertools

import numpy as np
import pandas as pd
from paper_tables import PUBLISHED, make_parser, outcome, run_cells, shares
from scipy import signal

import svcmstats as svcm
from svcmstats import datasets

# Each design's candidates, and those of them that vary.
DESIGNS = {
    "none": ("1 + x1 + x2 + x3", []),
    "peak": ("1 + x1 + x2 + x3", ["x1"]),
    "mixed": ("1 + x1 + x2 + x3 + age + C(region)", ["Intercept", "x2"]),
}
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "cluster"}}
ERRORS = {
    "independent": {},
    "heteroskedastic": {},
    "heavy-tailed": {},
    "clustered": CLUSTERED,
    "clustered index": CLUSTERED,
    "AR(1)": {"cov_type": "HAC"},
    "AR(1), time index": {"cov_type": "HAC"},
    "AR(1) of 0.9, time index": {"cov_type": "HAC"},
}
SAMPLES = {100: 100, 400: 300, 1600: 60}
PAPER_SAMPLES, CLUSTER_SIZE, COMPARED_AT = 1000, 10, 400


def draw(design, errors, n, rng):
    """Return a sample whose errors and numeric regressors have unit variance."""
    cluster = np.arange(n) // CLUSTER_SIZE
    u, noise = rng.random(n), rng.normal(size=(5, n))
    if errors.startswith("clustered"):
        # Half the variance of errors and regressors is shared within a cluster.
        noise = (noise + rng.normal(size=(5, n))[:, cluster]) / np.sqrt(2)
        u = u[cluster] if errors.endswith("index") else u
    if errors.startswith("AR"):
        rho = 0.9 if "0.9" in errors else 0.7
        noise[:, 1:] *= np.sqrt(1 - rho**2)
        noise = signal.lfilter([1], [1, -rho], noise)
        u = np.arange(n) / n if errors.endswith("index") else u
    e, x1, x2, x3, age = noise
    x2 = 0.6 * x1 + 0.8 * x2
    if errors == "heteroskedastic":
        e = e * np.exp(x3 / 2 - 1 / 4)
    if errors == "heavy-tailed":
        e = rng.standard_t(3, n) / np.sqrt(3)
    data = pd.DataFrame({"u": u, "x1": x1, "x2": x2, "x3": x3, "cluster": cluster})
    data["y"] = 1 + x1 - x2 + 0.5 * x3 + e
    if design == "peak":
        data["y"] += 2.5 * np.exp(-(((u - 0.6) / 0.2) ** 2)) * x1
    if design == "mixed":
        # A decay and a kink on a skewed index, a factor, and a regressor far from zero.
        data["age"], data["region"] = 10 + age, rng.integers(0, 3, n)
        data["y"] += 4 * np.exp(-3 * u) + 4 * np.maximum(u - 0.4, 0) * x2
        data["y"] += 0.3 * data.age + 0.5 * data.region
        data["u"] = np.exp(2 * u)
    return data


def run_sample(task):
    """Return each criterion's outcome on one sample."""
    (design, errors, n, c), seed = task
    rng = np.random.default_rng(seed)
    if design in DESIGNS:
        terms, truth = DESIGNS[design]
        model = svcm.from_formula(f"y ~ vc({terms}, u)", draw(design, errors, n, rng))
    else:
        truth = datasets.true_varying(design, c=c)
        data = datasets.simulate(design, n, c=c, rng=rng)
        model = svcm.from_formula(datasets.full_formula(design), data)
    found = {"robust": model.select(**ERRORS[errors])}
    if design in DESIGNS and n == COMPARED_AT:
        found["bic"] = model.select("bic")
    return {name: outcome(chosen.varying, truth) for name, chosen in found.items()}


def summarise(cell, found):
    labels = dict(zip(["design", "errors", "n", "c"], cell, strict=True))
    for criterion in found[0]:
        outcomes = [each[criterion] for each in found]
        yield (
            labels | {"criterion": criterion, "samples": len(found)} | shares(outcomes)
        )


def main():
    options = make_parser(__doc__, 2004, "selection.csv").parse_args()
    counts = {(model, "independent", n, c): PAPER_SAMPLES for model, c, n in PUBLISHED}
    for n, design, errors in itertools.product(SAMPLES, DESIGNS, ERRORS):
        counts[design, errors, n, None] = SAMPLES[n]
    tasks = {
        cell: [(cell, [options.seed, position, sample]) for sample in range(count)]
        for position, (cell, count) in enumerate(counts.items())
    }
    table = run_cells(run_sample, tasks, summarise, options)
    paper, others = table[table.c.notna()], table[table.c.isna()]
    error = np.linalg.norm(paper.se) / len(paper)
    print(f"The paper's cells: correct in {paper.correct.mean():.3f} (se {error:.3f})")
    keys = ["design", "errors"], ["criterion", "n"]
    print(others.pivot_table("correct", *keys, sort=False).round(2).to_string())


if __name__ == "__main__":
    main()
