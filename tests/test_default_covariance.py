"""The default covariance follows the units and the time order that a model shows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import svcmstats as svcm
from svcmstats.exceptions import OptionError
from svcmstats.sklearn import SVCMRegressor

STEPS = np.delete(np.arange(130), [7, *range(60, 69)])
FORMULA = "y ~ vc(x, u) + z"


@pytest.fixture
def data():
    rng, n = np.random.default_rng(0), len(STEPS)
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "y"])
    return frame.assign(
        u=rng.uniform(size=n),
        t=1957 + STEPS / 4,
        date=pd.date_range("1990", periods=130, freq="MS")[STEPS],
        firm=rng.integers(20, size=n),
        state=rng.integers(15, size=n),
        income=rng.choice(10**5, n, replace=False),
        age=rng.integers(20, 60, n),
        one="a",
    )


def errors(result):
    return result._state.problem.assumed


ORDERS = {
    "time": lambda d: svcm.from_formula(FORMULA, d, time="t"),
    "date index": lambda d: svcm.from_formula("y ~ vc(x, date) + z", d),
    "numeric index": lambda d: svcm.from_formula("y ~ vc(x, t) + z", d),
    "row labels": lambda d: svcm.from_formula(FORMULA, d.set_index("date")),
    "one unit": lambda d: svcm.from_formula(FORMULA, d, unit="one", time="date"),
}


@pytest.mark.parametrize("name", ORDERS)
def test_a_time_order_gives_hac_whatever_the_order_of_rows(name, data, tmp_path):
    shuffled = data.sample(frac=1, random_state=0)
    result = ORDERS[name](data).fit(lam=1.0)
    result.save(tmp_path / "fit")
    for other in (
        ORDERS[name](shuffled).fit(lam=1.0),
        ORDERS[name](shuffled).fit(lam=1.0, cov_type="HAC"),
        ORDERS[name](dd.from_pandas(shuffled, 3, sort=False)).fit(lam=1.0),
        svcm.load(tmp_path / "fit"),
    ):
        assert other.cov_type == "HAC"
        assert_array_equal(errors(other).groups[0].positions, STEPS)
        assert_allclose(other.bse, result.bse, 1e-6)


def test_a_lag_makes_the_rows_order_a_time_order(data):
    data.loc[50, "z"] = np.nan
    result = svcm.from_formula(f"{FORMULA} + y.shift(1)", data).fit()
    assert result.cov_type == "HAC"
    assert_array_equal(errors(result).groups[0].positions, np.delete(range(119), 49))


@pytest.mark.parametrize("index", ["u", "income", "age"])
def test_an_index_with_ties_or_no_grid_is_no_time_order(index, data):
    formula = f"y ~ vc(x, {index})"
    for frame in (data, dd.from_pandas(data, 3)):
        assert svcm.from_formula(formula, frame).fit().cov_type == "HC3"
    (time,) = errors(svcm.from_formula(formula, data).fit(cov_type="HAC")).groups
    assert_array_equal(time.codes, np.arange(len(data)))


def test_the_unit_comes_before_absorbed_factors_and_time(data):
    model = svcm.from_formula(FORMULA, data, unit="firm", time="t", absorb="state")
    assert [each.name for each in errors(model.fit()).groups] == ["firm"]
    assert errors(model.fit(cov_type="HAC")).groups[0].name == "t"
    absorbed = svcm.from_formula(FORMULA, data, time="t", absorb="state").fit()
    assert [each.name for each in errors(absorbed).groups] == ["state"]


def test_every_way_to_name_clusters_gives_the_same_errors(data, tmp_path):
    data.loc[3, "firm"] = np.nan
    model = svcm.from_formula(FORMULA, data)
    expected = model.fit(cov_type="cluster", cov_kwds={"groups": "firm"})
    arrays = svcm.SVCM(
        data.y, data.x, data.u, data.assign(c=1)[["c", "z"]], unit=data.firm.to_numpy()
    ).fit()
    arrays.save(tmp_path / "fit")
    options = {"unit": "firm", "time": "t"}
    for result in (
        model.fit(cluster="firm"),
        svcm.from_formula(FORMULA, data, **options).fit(),
        svcm.from_formula(FORMULA, pl.from_pandas(data), **options).fit(),
        svcm.from_formula(FORMULA, dd.from_pandas(data, 3), **options).fit(),
        arrays,
        svcm.load(tmp_path / "fit").model.fit(),
        *(
            SVCMRegressor("vc(x, u) + z", missing="drop", **given)
            .fit(data.drop(columns="y"), data.y)
            .results_
            for given in (options, {"cluster": "firm"})
        ),
    ):
        assert result.nobs == len(data) - 1
        assert_allclose(result.bse, expected.bse, 1e-4)
    both = model.select(cluster=["firm", "state"]).fit()
    assert [each.name for each in errors(both).groups] == ["firm", "state"]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({}, {"cluster": "firm", "cov_type": "HC1"}, "Leave out one"),
        ({}, {"cluster": "firm", "cov_kwds": {"groups": "state"}}, "both name"),
        ({"unit": "firm"}, {"cov_type": "HAC"}, "Pass time="),
        ({"unit": "firm + state"}, {}, "unit must name one column"),
        ({"time": STEPS}, {}, "time must name one column"),
        ({"unit": "t", "time": "t"}, {}, "both name t"),
    ],
)
def test_contradictions_are_refused(model, options, message, data):
    with pytest.raises(OptionError, match=message):
        svcm.from_formula(FORMULA, data, **model).fit(**options)
