"""Expressions that look across rows are known by what they do, whatever their name."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import zscore

import svcmstats as svcm
from svcmstats.design import FormulaSource
from svcmstats.exceptions import DataError, FormulaError


def previous(values):
    return np.append(np.nan, values[:-1])


def previous_within(values, groups):
    return values.groupby(groups).shift(1)


def share_of_most(values):
    return values / values.max()


def above_median(values):
    return 1.0 * (values > values.median())


NAMES = {"np": np, "pd": pd, "zscore": zscore} | {
    each.__name__: each
    for each in (previous, previous_within, share_of_most, above_median)
}
IN_ORDER = [
    "x.shift(1)",
    "previous(x)",
    "np.roll(x, 1)",
    "np.cumsum(x)",
    "x.cummax()",
    "np.gradient(x)",
    "x.rolling(3).mean()",
    "np.arange(len(x))",
]
ANY_ORDER = ["x.rank()", "zscore(x)", "share_of_most(k)", "above_median(x)"]
SUMMARIES = [
    "(x - x.mean()) / np.std(x)",
    "x / x.iloc[0]",
    "x - x.sum() / len(x)",
    "np.clip(x, *x.quantile([0.1, 0.9]))",
    "pd.qcut(x, 4, labels=False)",
    "pd.cut(x, 3, labels=False, right=False)",
    "x - x.groupby(g).transform('mean')",
    "g.map(x.groupby(g).median())",
]


def build(term, data, **keywords):
    return FormulaSource(f"y ~ 0 + I({term})", data, namespace=NAMES, **keywords)


@pytest.fixture
def data(data):
    return data.assign(y=data.y.mask(data.z > 1))


@pytest.mark.parametrize("term", IN_ORDER + ANY_ORDER + SUMMARIES)
def test_they_see_the_rows_that_are_dropped(term, data):
    column = pd.Series(eval(term, NAMES | dict(data.items())))
    expected = column[data.y.notna()].dropna()
    for frame in (data, pl.from_pandas(data)):
        source = build(term, frame)
        assert_allclose(source.design.z[0], expected)
        assert_allclose(source.encode(frame).z[0], column)
    with pytest.raises(FormulaError, match="reads across rows"):
        svcm.from_formula(f"y ~ I({term})", dd.from_pandas(data, 2))


@pytest.mark.parametrize("term", ANY_ORDER + SUMMARIES)
def test_a_prediction_does_not_depend_on_the_other_new_rows(term, data):
    source = build(term, data)
    whole = source.encode(data).z
    for rows in ([7], [3, 150, 9]):
        assert_allclose(source.encode(data.iloc[rows]).z, whole[:, rows])


def test_new_values_meet_the_fitted_summaries(data):
    new = pd.DataFrame({"x": [-100.0, 0.1, 100.0], "g": ["a", "b", "new"]})
    means = data.x.groupby(data.g).mean()
    for term, expected in {
        "x - x.mean()": new.x - data.x.mean(),
        "pd.qcut(x, 4, labels=False)": [
            0,
            (data.x.quantile([0.25, 0.5]) < 0.1).sum(),
            3,
        ],
        "x.groupby(g).transform('mean')": [means["a"], means["b"], 100],
    }.items():
        assert_allclose(build(term, data).encode(new).z[0], expected)
    bins = FormulaSource("y ~ pd.qcut(x, 3)", data, namespace=NAMES).encode(new[2:])
    assert bins.z.ravel().tolist() == [1, 0, 1]


@pytest.mark.parametrize("term", ["x.rank()", "zscore(x)", "np.cumsum(x)"])
def test_a_value_that_the_fitted_rows_do_not_tell_is_refused(term, data):
    with pytest.raises(DataError, match="depends on the other rows.*as a column"):
        build(term, data).encode(data[50:52].assign(x=9.0))


def test_a_running_total_goes_on_after_the_fitted_rows(data):
    source = build("x.cumsum()", data[:150])
    assert_allclose(source.encode(data).z[0], data.x.cumsum())
    assert_allclose(source.encode(data[50:60]).z[0], data.x.cumsum()[50:60])


@pytest.mark.parametrize(
    ("term", "lost"),
    [
        ("1.0 * (x.shift(1) > 0)", [0, 6]),
        ("1.0 * (x > np.median(x))", [5]),
        ("above_median(x)", [5]),
        ("zscore(x)", [5]),
        ("np.where(x > 0, 1, 2)", [5]),
        ("x.round().astype(int)", [5]),
        ("x.fillna(x.mean())", []),
        ("x.shift(1).fillna(0)", []),
    ],
)
def test_a_missing_value_does_not_turn_into_a_number(term, lost, data):
    data = data.assign(y=data.v, x=data.x.mask(data.index == 5))
    assert data.index.difference(build(term, data).design.row_labels).tolist() == lost


@pytest.mark.parametrize("term", IN_ORDER)
def test_they_may_not_cross_from_one_unit_into_the_next(term, data):
    data, message = data.sort_values("g"), "crosses from one g.*lag.*unit= and time="
    for keywords in ({"absorb": "g"}, {"unit": "g"}):
        with pytest.raises(FormulaError, match=message):
            build(term, data, **keywords)
    with pytest.raises(FormulaError, match=message):
        svcm.from_formula(f"y ~ I({term})", data).fit(cluster="g")


@pytest.mark.parametrize("term", ["x.groupby(g).shift(1)", "previous_within(x, g)"])
def test_a_shift_within_units_is_allowed(term, data):
    expected = data.x.groupby(data.g).shift(1)[data.y.notna()].dropna()
    assert_allclose(build(term, data, absorb="g").design.z[0], expected)


def test_a_shift_needs_the_rows_in_time_order(data):
    data["t"] = pd.date_range("2020", periods=len(data))
    assert build("x.shift(1)", data, time="t").design.nobs
    for frame, keywords in (
        (data.sort_values("u"), {"time": "t"}),
        (data.sort_values("u").set_index("t"), {}),
        (data.assign(t=data.index // 2), {"time": "t"}),
    ):
        with pytest.raises(FormulaError, match="not the order of one series in t"):
            build("x.shift(1)", frame, **keywords)


def test_dask_takes_a_fill_that_works_row_by_row(data):
    data["x"] = data.x.mask(data.v > 1)
    found, expected = (
        svcm.from_formula("y ~ x.fillna(0)", frame).fit().params
        for frame in (dd.from_pandas(data, 3), data)
    )
    assert_allclose(found, expected)
