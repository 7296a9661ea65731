"""Running the R packages that svcmstats is compared with.

They install with ``micromamba create -p DIR -c conda-forge r-base r-mgcv r-gss r-np``.
Set RSCRIPT to ``DIR/bin/Rscript`` if it is not on the path.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


def run_r(script, *arguments):
    """Run one of the R scripts in this folder, and return what it prints."""
    command = [os.environ.get("RSCRIPT", "Rscript"), HERE / script, *arguments]
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def mgcv_fits(samples, varying, constant, grid):
    """Fit each sample by REML, with ``s(u, by=x, bs="cr", k=20)`` for each of `varying`.

    Returns the estimates and standard errors, each with a row for each sample: the
    curves on `grid`, one after another, and then the constants.
    """
    columns = ["y", "u", *varying, *constant]
    with tempfile.TemporaryDirectory() as folder:
        data, points, output = (Path(folder) / name for name in ("in", "grid", "out"))
        np.array([sample[columns].to_numpy(float).T for sample in samples]).tofile(data)
        np.asarray(grid, dtype=float).tofile(points)
        sizes = len(samples), len(samples[0]), len(varying), len(constant), len(grid)
        run_r("mgcv_fits.R", data, points, output, *sizes)
        return np.fromfile(output).reshape(len(samples), 2, -1).transpose(1, 0, 2)
