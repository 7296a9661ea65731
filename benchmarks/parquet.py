"""Fit Model B.2 to a folder of Parquet files that is too large for its memory.

    python benchmarks/parquet.py FOLDER [--millions 100]

Writes the files, about 75 MB for each million rows, unless FOLDER has them. Each method
then runs in a process of its own on Dask's threaded scheduler, whose time, passes and
peak resident memory go to results/parquet.csv.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.callbacks import Callback
from peers import HERE
from speed_cases import Case

import svcmstats as svcm


def fit(folder, method):
    passes, start = [], time.perf_counter()
    with Callback(start=lambda graph: passes.append(1)):
        res = svcm.from_formula(Case().formula, dd.read_parquet(folder)).fit(method)
        print(res.summary(), flush=True)
        row = {"seconds": time.perf_counter() - start, "passes": len(passes)}
    at = np.linspace(0.02, 0.98, 49)
    band = res.curves(at=at)
    truth = (
        svcm.datasets.true_curves("B.2", at)[["x1", "x2", "x3"]].to_numpy().T.ravel()
    )
    return {
        "method": method,
        "n": res.nobs,
        **row,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        "largest error": np.abs(band.estimate - truth).max(),
        "covered": np.mean((band.lower <= truth) & (truth <= band.upper)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--millions", type=int, default=100)
    parser.add_argument("--output", default=HERE / "results" / "parquet.csv")
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    for part in range(options.millions):
        if not (path := options.folder / f"{part:04}.parquet").exists():
            svcm.datasets.simulate("B.2", 10**6, rng=part).to_parquet(path)
    rows = []
    for method in ("local_linear", "spline"):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            rows.append(pool.submit(fit, options.folder, method).result())
    table = pd.DataFrame(rows)
    table.to_csv(options.output, index=False, float_format="%.4g")
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
