"""Running the R packages that svcmstats is compared with.

They install with ``micromamba create -p DIR -c conda-forge r-base r-mgcv r-gss r-np``.
Set RSCRIPT to ``DIR/bin/Rscript`` if it is not on the path.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent


def run_r(script, *arguments, timeout=None):
    """Run one of the R scripts in this folder, and return what it prints."""
    command = [os.environ.get("RSCRIPT", "Rscript"), HERE / script, *arguments]
    return subprocess.run(
        list(map(str, command)),
        check=True,
        stdout=subprocess.PIPE,
        text=True,
        timeout=timeout,
    ).stdout


def time_r(package, call, data, timeout=None):
    """Return the seconds that a call on the data frame ``d`` takes, with printing.

    Dates and text are made numbers and factors beforehand, and that is not timed.
    """
    is_text = [column.dtype.kind not in "fiM" for _, column in data.items()]
    columns = [
        column.factorize()[0] if text else pd.to_numeric(column)
        for (_, column), text in zip(data.items(), is_text, strict=True)
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data"
        np.array(columns, dtype=float).tofile(path)
        pd.DataFrame({"name": data.columns, "factor": is_text}).to_csv(f"{path}.csv")
        return float(run_r("speed.R", path, package, call, timeout=timeout))


def mgcv_fits(samples, varying, constant, grid, errors="default"):
    """Fit each sample by REML, with ``s(u, by=x, bs="cr", k=20)`` for each curve.

    `errors` is what mgcv is told of them: ``"re"`` adds ``s(cluster, bs="re")``,
    ``"rho"`` an AR(1) at its REML estimate, and ``"gaulss"`` a log standard deviation
    that is smooth in the index and linear in the varying regressors.

    Returns the estimates and standard errors, each with a row for each sample: the
    curves on `grid`, one after another, and then the constants.
    """
    columns = ["y", "u", *varying, *constant, "cluster"]
    samples = [each.reindex(columns=columns, fill_value=0) for each in samples]
    with tempfile.TemporaryDirectory() as folder:
        data, points, output = (Path(folder) / name for name in ("in", "grid", "out"))
        np.array([sample.to_numpy(float).T for sample in samples]).tofile(data)
        np.asarray(grid, dtype=float).tofile(points)
        sizes = len(samples), len(samples[0]), len(varying), len(constant), len(grid)
        run_r("mgcv_fits.R", data, points, output, *sizes, errors)
        return np.fromfile(output).reshape(len(samples), 2, -1).transpose(1, 0, 2)
