"""Covariances of smooth fits against dense sandwiches, and the options behind them."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import svcmstats as svcm
from svcmstats.core.groups import Groups
from svcmstats.core.influence import StoredInfluence
from svcmstats.core.scores import grouped_meat
from tests.samples import FORMULA, assert_close, sample


def test_hac_sums_carry_across_chunks():
    rng = np.random.default_rng(0)
    values, time = rng.normal(size=(2, 70_000)), rng.permutation(70_000)
    ordered = values[:, np.argsort(time)]
    expected = ordered @ ordered.T
    for lag in range(1, 4):
        product = ordered[:, lag:] @ ordered[:, :-lag].T
        expected += (1 - lag / 4) * (product + product.T)
    found = grouped_meat(
        SimpleNamespace(in_memory=True),
        StoredInfluence(lambda rows: values[:, rows], len(values)),
        lambda: np.ones(70_000),
        Groups("", time, 70_000),
        3,
    )
    assert_close(found, expected, 1e-10)


@pytest.mark.parametrize("method", ["local_linear", "spline"])
def test_a_date_index_defaults_to_hac_in_date_order(method):
    data = sample(200).sort_values("u")
    data["u"] = pd.date_range("2001-01-01", periods=200, freq="W")
    ordered = svcm.from_formula(FORMULA, data).fit(method, cov_type="HAC")
    shuffled = svcm.from_formula(FORMULA, data.sample(frac=1, random_state=0)).fit(
        method
    )
    assert shuffled.cov_type == "HAC"
    assert method == "spline" or isinstance(shuffled.bw, pd.Timedelta)
    assert_close(shuffled.bse, ordered.bse)


def test_automatic_lags_grow_with_persistence():
    data = sample(1000, noise=0)
    noise = pd.Series(np.random.default_rng(1).normal(size=1000))
    lags = [
        svcm.from_formula(FORMULA, data.assign(y=data.y + e))
        .fit(cov_type="HAC", cov_kwds={"use_correction": False})
        .maxlags
        for e in (noise, 3 * noise.ewm(alpha=0.2).mean())
    ]
    assert lags[0] == 6  # Newey and West's 4 (n / 100)^(2/9)
    assert 22 < lags[1] < 40  # Andrews' rule gives 31 for an AR(1) of 0.8


@pytest.mark.parametrize("method", ["local_linear", "spline"])
def test_grouped_smoothing_does_not_chase_cluster_noise(method):
    rng = np.random.default_rng(4)
    data = sample(1200)
    data["firm"] = (data.u * 60).astype(int)
    data["y"] += rng.normal(size=60)[data.firm]
    model = svcm.from_formula(FORMULA, data)
    grouped = model.fit(method, cov_kwds={"groups": "firm"})
    assert grouped.edf.iloc[0] < 15 < 30 < model.fit(method).edf.iloc[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HC4"}, "'HC3', 'cluster'"),
        ({"cov_type": "cluster"}, "needs the clusters"),
        ({"cov_type": "HC1", "cov_kwds": {"maxlags": 2}}, "takes no cov_kwds"),
        ({"cov_type": "HAC", "cov_kwds": {"lags": 2}}, "'maxlags', 'time'"),
        ({"cov_type": "HAC", "cov_kwds": {"maxlags": -1}}, "from 0 to 99"),
        ({"cov_kwds": {"groups": np.zeros(100)}}, "1 distinct value"),
        ({"cov_kwds": {"groups": ["firm", "year", "firm"]}}, "1 or 2"),
    ],
)
def test_bad_covariance_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        svcm.from_formula(FORMULA, sample(100)).fit(**options)
