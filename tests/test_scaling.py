"""Columns that add up to one take the intercept's place in centring the others."""

import numpy as np
import pytest

import svcmstats as svcm
from tests.samples import assert_close, sample

ONES = ["1", "0 + C(odd)", "0 + common + rare", "0 + share + rest"]


@pytest.fixture(scope="module")
def data():
    data = sample(400)
    data["odd"], data["common"] = data.firm % 2, 1.0 * (data.firm > 3)
    data["share"] = 30 + 20 * data.v
    return data.assign(rare=1 - data.common, rest=100 - data.share)


def model(ones, data):
    terms = ones.removeprefix("0 + ")
    formula = f"y ~ {'0 + ' * (terms != '1')}vc({terms} + x, u) + z1"
    return svcm.from_formula(formula, data)


def results(fit):
    return [fit.curves("x").iloc[:, 2:], fit.params, fit.bse, fit.edf]


@pytest.mark.parametrize("method", ["local_linear", "spline"])
@pytest.mark.parametrize("ones", ONES)
def test_distant_origins_change_no_slope(data, ones, method):
    near, far = (
        model(ones, data.assign(**(data[["x", "z1", "y"]] + origin))).fit(method)
        for origin in (20, 1e6)
    )
    for found, expected in zip(results(far), results(near), strict=True):
        assert_close(found, expected)
    assert_close(far.fittedvalues - 1e6, near.fittedvalues - 20)


def test_dummies_curves_are_given_at_the_users_origin(data):
    far = data.assign(**(data[["x", "z1", "y"]] + 20))
    fit = model("0 + C(odd)", far).fit(bw=0.2)
    x = np.column_stack([1 - far.odd, far.odd, far.x])
    offsets = far.u.to_numpy()[:, None] - 0.5
    roots = np.exp(-((offsets / 0.2) ** 2) / 4)
    net = (far.y - fit.params["z1"] * far.z1).to_numpy()[:, None]
    local = np.linalg.lstsq(roots * np.hstack([x, x * offsets]), roots * net, None)[0]
    assert_close(fit.curves(at=[0.5]).estimate, local[:3])


def test_partitions_are_centred_alike(data):
    dd = pytest.importorskip("dask.dataframe")
    far = data.assign(x=data.x + 1e6)
    whole, parts = (
        model("0 + C(odd)", each).fit("spline")
        for each in (far, dd.from_pandas(far, 3))
    )
    for found, expected in zip(results(parts), results(whole), strict=True):
        assert_close(found, expected)
