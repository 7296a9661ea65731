"""Time every feature, beside the fastest peer and beside plain OLS.

    python benchmarks/speed.py [models] [methods] [peers] [effects] [growth]

Each part writes results/speed_PART.csv. A time is the median of several runs, in
seconds, from the formula to the printed summary with the smoothing search included,
unless the row names something else. Run it on an idle machine; see peers.py for R.
"""

import argparse
import io
import os
import re
import subprocess
import tempfile
import time
import tracemalloc
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from peers import HERE, time_r
from speed_cases import CASES, Case
from threadpoolctl import threadpool_limits

import svcmstats as svcm

B2 = Case()
METHODS = ("local_linear", "spline")


def seconds(work, prepare=lambda: None, slow=2):
    """Time ``work(prepare())``. The first run only warms up, unless it is slow."""

    def once():
        argument, start = prepare(), time.perf_counter()
        work(argument)
        return time.perf_counter() - start

    start = time.perf_counter()
    first = once()
    whole = time.perf_counter() - start
    if whole > slow:
        return first
    return np.median([once() for _ in range(int(np.clip(1 / whole, 3, 25)))])


def to_summary(case, data, method, slow=2):
    return seconds(
        lambda _: str(case.build(data).fit(method, **case.fit).summary()), slow=slow
    )


def bam(case, data, options):
    """Return bam's time, or the time allowed if it takes longer."""
    if case.peer is None or not options.peers:
        return np.nan
    call = (
        f"summary(bam({case.mgcv_formula(data)}, data=d, discrete=TRUE, "
        f"nthreads={options.threads}{case.peer}))"
    )
    try:
        return time_r("mgcv", call, data, options.patience)
    except subprocess.TimeoutExpired:
        return options.patience


def compare(name, case, nobs, options):
    data = case.data(nobs)
    ours = {method: to_summary(case, data, method) for method in case.methods}
    floor = seconds(lambda _: str(smf.ols(case.linear_formula, data).fit().summary()))
    theirs = bam(case, data, options)
    return {"case": name, "n": len(data), **ours, "bam": theirs, "OLS": floor}


def models(options):
    """Time each kind of model and input."""
    for nobs in options.sizes:
        for name, case in CASES.items():
            repeated = case.source and nobs != options.sizes[0]
            if re.search(options.only, name) and not repeated:
                yield compare(name, case, nobs, options)


def methods(options):
    """Time what users do with a model and its results, each time on a new fit."""
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name) / "fit.svcm"
    wide = Case(varying=(*B2.varying, *B2.constant), constant=())
    for nobs in options.sizes:
        data = B2.data(nobs)
        calls = {
            "summary": lambda res: str(res.summary()),
            "curves": lambda res: res.curves(),
            "simultaneous bands": lambda res: res.curves(band="simultaneous"),
            "derivatives": lambda res: res.curves(deriv=1),
            "Wald tests": lambda res: res.test_curves(),
            "bootstrap tests": lambda res: res.test_curves(method="bootstrap"),
            "average_effects": lambda res: res.average_effects(),
            "bic_table": lambda res: res.bic_table(),
            "predict": lambda res, new=data: res.predict(new),
            "get_prediction": lambda res, new=data: res.get_prediction(new),
            "plot": lambda res: draw(res.plot()),
            "plot_diagnostics": lambda res: draw(res.plot_diagnostics()),
            "plot_smoothing": lambda res: draw(res.plot_smoothing()),
            "report": lambda res: res.report(path.with_suffix(".html")),
            "save": lambda res: res.save(path),
            "load": lambda _: svcm.load(path),
        }
        fits = {m: lambda m=m, data=data: B2.build(data).fit(m) for m in METHODS}
        row = {m: seconds(lambda _, fit=fit: fit()) for m, fit in fits.items()}
        yield {"call": "fit", "n": nobs, **row}
        for name, call in calls.items():
            if re.search(options.only, name):
                row = {}
                for method, fit in fits.items():
                    if name == "load":
                        fit().save(path)
                    row[method] = seconds(call, fit)
                yield {"call": name, "n": nobs, **row}
        whole = seconds(lambda _, data=data: wide.build(data).fit("local_linear"))
        yield {"call": "fit, all 7 varying", "n": nobs, "local_linear": whole}
        for rule in (
            *("robust", "bic", "bic_star"),
            *("simplified_cv", "modified_cv", "shrinkage"),
        ):
            if re.search(options.only, name := f"select, {rule}"):
                spent = seconds(lambda _, r=rule, d=data: wide.build(d).select(r))
                yield {"call": name, "n": nobs, "local_linear": spent}


def draw(figure):
    import matplotlib.pyplot as plt

    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


def peers(options):
    """Time the models of the other R packages, and more sizes of bam's."""
    wide = Case(varying=(*B2.varying, *B2.constant), constant=())
    data = wide.data(2000)
    call = (
        "summary(npscoef(npscoefbw(y ~ x2 + x3 + x4 + x5 + x6 + x7 | u, data=d), "
        "betas=TRUE))"
    )
    ours = {method: to_summary(wide, data, method) for method in METHODS}
    yield {"peer": "np", "n": 2000, **ours, "theirs": time_r("np", call, data)}

    single = Case(varying=("1",), constant=(*B2.varying[1:], *B2.constant))
    data = single.data(10_000)
    call = f"summary(ssanova(y ~ u, partial=~{' + '.join(single.constant)}, data=d))"
    ours = {method: to_summary(single, data, method) for method in METHODS}
    yield {"peer": "gss", "n": 10_000, **ours, "theirs": time_r("gss", call, data)}

    for name, nobs in (("Model B.2", 400), ("Model B.2", 100_000), ("logit", 200_000)):
        row = compare(name, CASES[name], nobs, options)
        ours = {method: row.get(method) for method in METHODS}
        yield {"peer": f"bam, {name}", "n": nobs, **ours, "theirs": row["bam"]}


def effects(options):
    """Time the fit alone, with and without 50,000 units and 20 periods absorbed."""
    absorbed = {"absorb": "unit + period"}
    models = {
        "one curve": Case(varying=("x2",), constant=("x4",), response="gentle"),
        "Model B.2": B2,
    }
    for name, plain in models.items():
        data = replace(plain, model=absorbed).data(10**6)
        for method in METHODS:
            spent = {
                kind: seconds(lambda _, c=case, m=method, d=data: c.build(d).fit(m))
                for kind, case in (
                    ("plain", plain),
                    ("absorbed", replace(plain, model=absorbed)),
                )
            }
            yield {"model": name, "method": method, **spent}


def growth(options):
    """Measure time, and peak memory beyond the data's as a multiple of it."""
    for nobs in (10**4, 10**5, 10**6, 10**7):
        data, row = B2.data(nobs), {"n": nobs}
        for method in METHODS:
            row[method] = to_summary(B2, data, method, slow=20)
            with threadpool_limits(2):
                row[f"{method}, 2 threads"] = to_summary(B2, data, method, slow=20)
            tracemalloc.start()
            B2.build(data).fit(method).summary()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            row[f"{method} memory"] = peak / data.memory_usage().sum()
        yield row


def main():
    parts = {part.__name__: part for part in (models, methods, peers, effects, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--sizes", type=int, nargs="+", default=[200, 10**4, 10**6])
    parser.add_argument("--only", default="", help="a pattern for the rows' names")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--patience", type=float, default=120, help="seconds for bam")
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--output", type=Path, default=HERE / "results")
    options = parser.parse_args()
    # R reads its limits from the environment.
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    os.environ["OPENBLAS_NUM_THREADS"] = str(options.threads)
    warnings.simplefilter("ignore", svcm.exceptions.SVCMWarning)
    for name in options.parts:
        rows = []
        with threadpool_limits(options.threads):
            for row in parts[name](options):
                rows.append(row)
                shown = (
                    f"{v:.4g}" if isinstance(v, float) else v for v in row.values()
                )
                print(*shown, sep="\t", flush=True)
                path = options.output / f"speed_{name}.csv"
                pd.DataFrame(rows).to_csv(path, index=False, float_format="%.4g")


if __name__ == "__main__":
    main()
