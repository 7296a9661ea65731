"""Tables 1, 2 and 3 of Noh and Van Keilegom (2012), at their numbers of samples.

    python benchmarks/paper_tables.py [--jobs 2]

Writes results/paper_tables.csv, with a row for each cell and criterion: our shares of
correct, underfitted and overfitted choices, the published ones, and the CPU time.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import svcmstats as svcm
from svcmstats import datasets

RESULTS = Path(__file__).parent / "results"
OUTCOMES = ["correct", "under", "over"]
CRITERIA = ["simplified_cv", "modified_cv", "bic", "shrinkage", "bic_star"]
# For each (model, c, n), the published percentages of OUTCOMES under CRITERIA.
PUBLISHED = {
    ("A", 1, 50): [(50, 30, 20), (58, 36, 6), (51, 35, 14), (2, 98, 0), (1, 99, 0)],
    ("A", 1, 100): [(75, 9, 16), (85, 13, 2), (74, 24, 2), (3, 97, 0), (1, 99, 0)],
    ("A", 1, 200): [(83, 0, 17), (96, 1, 3), (93, 7, 0), (5, 95, 0), (2, 98, 0)],
    ("A", 2, 50): [(76, 2, 22), (88, 6, 6), (79, 1, 20), (33, 66, 1), (14, 86, 0)],
    ("A", 2, 100): [(85, 0, 15), (98, 0, 2), (98, 0, 2), (66, 34, 0), (43, 57, 0)],
    ("A", 2, 200): [(86, 0, 14), (99, 0, 1), (100, 0, 0), (98, 2, 0), (95, 5, 0)],
    ("B.1", 1, 100): [(64, 0, 36), (65, 0, 35), (68, 0, 32), (26, 71, 3)],
    ("B.1", 1, 200): [(63, 0, 37), (100, 0, 0), (96, 0, 4), (39, 59, 3)],
    ("B.1", 1, 400): [(73, 0, 27), (100, 0, 0), (100, 0, 0), (87, 10, 3)],
    ("B.2", 1, 100): [(62, 0, 38), (48, 0, 52), (66, 0, 34), (25, 71, 4)],
    ("B.2", 1, 200): [(86, 0, 14), (94, 0, 6), (95, 0, 2), (42, 50, 8)],
    ("B.2", 1, 400): [(83, 0, 17), (100, 0, 0), (100, 0, 0), (85, 13, 2)],
    ("B.3", 1, 100): [(59, 0, 41), (100, 0, 0), (79, 0, 21), (66, 0, 34)],
    ("B.3", 1, 200): [(70, 0, 30), (100, 0, 0), (98, 0, 2), (90, 0, 10)],
    ("B.3", 1, 400): [(82, 0, 18), (100, 0, 0), (100, 0, 0), (100, 0, 0)],
}


def outcome(chosen, truth):
    """Classify a choice as the paper does: missing any curve is underfitting."""
    if not set(truth) <= set(chosen):
        return "under"
    return "correct" if len(chosen) == len(truth) else "over"


def run_sample(task):
    """Return each criterion's outcome on one sample, and its CPU seconds."""
    (model, c, n), seed = task
    data = datasets.simulate(model, n, c=c, rng=seed)
    truth, found = datasets.true_varying(model, c=c), []
    for criterion in [*CRITERIA[: len(PUBLISHED[model, c, n])], "robust"]:
        start = time.process_time()
        chosen = svcm.from_formula(datasets.full_formula(model), data).select(criterion)
        seconds = time.process_time() - start
        found.append((criterion, outcome(chosen.varying, truth), seconds))
    return found


def shares(outcomes):
    """Return the share of each outcome, and the Monte Carlo error of the first."""
    found = {name: np.mean(np.equal(outcomes, name)) for name in OUTCOMES}
    return found | {"se": monte_carlo_error(found["correct"], len(outcomes))}


def monte_carlo_error(share, samples):
    return np.sqrt(share * (1 - share) / samples)


def summarise(cell, found):
    """Yield a row for each criterion, with its distance from the published share."""
    published = dict(zip(CRITERIA, np.divide(PUBLISHED[cell], 100), strict=False))
    for runs in zip(*found, strict=True):
        (criterion, *_), outcomes, seconds = zip(*runs, strict=True)
        row = dict(zip(["model", "c", "n"], cell, strict=True))
        row |= {"criterion": criterion, "samples": len(runs), **shares(outcomes)}
        row["cpu_seconds"] = sum(seconds)
        if criterion in published:
            names = [f"published_{name}" for name in OUTCOMES]
            row |= dict(zip(names, published[criterion], strict=True))
            # Both shares are estimates, from equally many samples.
            pair = row["correct"], row["published_correct"]
            error = np.sqrt(2) * monte_carlo_error(np.mean(pair), len(runs))
            row["z"] = (pair[0] - pair[1]) / error if error else 0.0
        yield row


def run_cells(run, tasks, summarise, options):
    """Run each cell's tasks, and rewrite the results as each cell ends."""
    options.output.parent.mkdir(exist_ok=True)
    total, rows = sum(map(len, tasks.values())), []
    with (
        ProcessPoolExecutor(
            options.jobs, initializer=threadpool_limits, initargs=(1,)
        ) as pool,
        tqdm(total=total, unit="sample") as bar,
    ):
        for cell, own in tasks.items():
            found = []
            for each in pool.map(run, own, chunksize=10):
                found.append(each)
                bar.update()
            rows += summarise(cell, found)
            pd.DataFrame(rows).round(4).to_csv(options.output, index=False)
    return pd.DataFrame(rows)


def make_parser(description, seed, output):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--jobs", type=int, help="processes; the default is one a core")
    parser.add_argument("--seed", type=int, default=seed)
    parser.add_argument("--output", type=Path, default=RESULTS / output)
    return parser


def main():
    options = make_parser(__doc__, 201225, "paper_tables.csv").parse_args()
    tasks = {
        cell: [
            (cell, [options.seed, position, sample])
            for sample in range(400 if cell[0] == "A" else 100)
        ]
        for position, cell in enumerate(PUBLISHED)
    }
    table = run_cells(run_sample, tasks, summarise, options)
    for criterion, rows in table.groupby("criterion", sort=False):
        shown = rows.drop(columns=["criterion", "cpu_seconds"]).dropna(axis=1)
        shown.columns = shown.columns.str.replace("published", "paper")
        print(f"\n{criterion}: correct in {rows.correct.mean():.3f} on average")
        print(shown.round(2).to_string(index=False))
    print(f"\nCPU time in select(): {table.cpu_seconds.sum():.0f} s")


if __name__ == "__main__":
    main()
