"""Threads change the time, and nothing else."""

import subprocess
import sys
from threading import current_thread

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import svcmstats as svcm
from svcmstats.core import threads
from tests.samples import FORMULA, sample


@pytest.mark.parametrize("method", ["local_linear", "spline"])
def test_any_number_of_threads_gives_the_same_answer(method, monkeypatch):
    monkeypatch.setattr(threads, "ROWS_FOR_POOL", 0)
    data, found = sample(70_000), []
    for count in (1, 2):
        with threadpool_limits(count):
            before = threadpool_info()
            res = svcm.from_formula(FORMULA, data).fit(method)
            found.append(np.concatenate([res.params, res.bse, res.fittedvalues]))
            assert threadpool_info() == before
    np.testing.assert_allclose(*found, rtol=0, atol=1e-11)


@pytest.mark.parametrize("count", [1, 2])
def test_a_pass_within_a_fit_keeps_the_users_limit(count):
    with threadpool_limits(count), threads.serial_blas():
        used = threads.in_parts(lambda _: current_thread(), threads.ROWS_FOR_POOL)
    assert (current_thread() in used) == (count == 1)
    assert len(set(used)) <= count


def test_import_leaves_heavy_libraries_alone():
    heavy = "{'matplotlib', 'sklearn', 'dask', 'statsmodels', 'scipy.stats'}"
    code = f"import sys, svcmstats; print(sorted({heavy} & set(sys.modules)))"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout.strip() == "[]"
