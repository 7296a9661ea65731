"""Rows are freed at their last use, without waiting for the cycle collector."""

import gc

import pytest

import svcmstats as svcm
from svcmstats.core.rows import Rows
from tests.samples import FORMULA, sample
from tests.storage.cases import CASES, frame


def rows_left_by(work):
    """Count the sets of rows that `work` leaves in memory."""

    def count():
        return sum(issubclass(type(each), Rows) for each in gc.get_objects())

    gc.disable()
    try:
        before = count()
        work()
        return count() - before
    finally:
        gc.enable()


@pytest.mark.parametrize("name", CASES)
def test_a_dropped_fit_frees_its_rows(name):
    def work():
        result = CASES[name](frame())
        result.summary()
        result.curves(band="simultaneous")

    assert rows_left_by(work) == 0


@pytest.mark.parametrize("method", ["local_linear", "spline"])
@pytest.mark.parametrize("errors", [{}, {"cov_kwds": {"groups": "firm"}}])
def test_each_partition_is_freed_after_its_task(method, errors):
    dd = pytest.importorskip("dask.dataframe")
    model = svcm.from_formula(FORMULA, dd.from_pandas(sample(600), npartitions=3))
    model.fit(method)
    assert rows_left_by(lambda: model.fit(method, **errors).summary()) == 0
