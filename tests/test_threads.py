"""Threads change the time, and nothing else."""

import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import svcmstats as svcm
from tests.samples import FORMULA, sample


@pytest.mark.parametrize("method", ["local_linear", "spline"])
def test_any_number_of_threads_gives_the_same_answer(method):
    data, found = sample(70_000), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            before = threadpool_info()
            res = svcm.from_formula(FORMULA, data).fit(method)
            found.append(np.concatenate([res.params, res.bse, res.fittedvalues]))
            assert threadpool_info() == before
    np.testing.assert_allclose(*found, rtol=0, atol=1e-11)


def test_import_leaves_heavy_libraries_alone():
    heavy = "{'matplotlib', 'sklearn', 'dask', 'statsmodels', 'scipy.stats'}"
    code = f"import sys, svcmstats; print(sorted({heavy} & set(sys.modules)))"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout.strip() == "[]"
