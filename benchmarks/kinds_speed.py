"""Two surfaces and a constant, from formula to summary, beside mgcv and mgwr.

    python benchmarks/kinds_speed.py [--rows 1000 10000 200000] [--mgwr-rows 1000]

Run it on an idle machine. It needs R with mgcv, and ``pip install mgwr``. Writes
results/kinds_speed.csv: the seconds on one thread, and the surfaces' squared error.
"""

import argparse
import os
import time
import timeit

import numpy as np
import pandas as pd
from kinds_study import SURFACES, draw
from peers import HERE, time_r
from threadpoolctl import threadpool_limits

import svcmstats as svcm

BAM = "bam(y ~ te(u, v, k=8) + te(u, v, by=x, k=8) + z, data=d, discrete=TRUE)"


def time_svcmstats(data):
    def work():
        fit = svcm.from_formula("y ~ vc(1 + x, (u, v)) + z", data).fit()
        str(fit.summary())
        return fit

    found = work().curves(at=data[["u", "v"]][:1000], band=None).estimate
    return min(timeit.repeat(work, number=1, repeat=3)), found.to_numpy().reshape(2, -1)


def time_mgwr(data):
    """Fit the multiscale model, in which z's coefficient gets its own bandwidth too."""
    from mgwr.gwr import MGWR
    from mgwr.sel_bw import Sel_BW

    given = data[["u", "v"]].values, data[["y"]].values, data[["x", "z"]].values
    start = time.perf_counter()
    search = Sel_BW(*given, multi=True, n_jobs=1)
    search.search()
    fit = MGWR(*given, search, n_jobs=1).fit()
    fit.summary(as_str=True)
    return time.perf_counter() - start, fit.params[:1000, :2].T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 10_000, 200_000])
    parser.add_argument("--mgwr-rows", type=int, default=1000, help="the most for mgwr")
    parser.add_argument("--output", default=HERE / "results" / "kinds_speed.csv")
    options, rows = parser.parse_args(), []
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    for n in options.rows:
        data, truth = draw(np.random.default_rng(n), n, SURFACES["hill"])
        timers = {"svcmstats": time_svcmstats}
        timers |= {"mgwr": time_mgwr} if n <= options.mgwr_rows else {}
        for package, timer in timers.items():
            with threadpool_limits(1):
                seconds, found = timer(data)
            rows.append([n, package, seconds, np.mean((found - truth[:, :1000]) ** 2)])
        rows.append([n, "mgcv", time_r("mgcv", f"summary({BAM})", data), np.nan])
    table = pd.DataFrame(rows, columns=["rows", "package", "seconds", "error"])
    print(table.round(4).to_string(index=False))
    table.round(5).to_csv(options.output, index=False)


if __name__ == "__main__":
    main()
