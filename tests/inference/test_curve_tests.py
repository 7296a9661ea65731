"""Tests of zero, constant and linear curves."""

import numpy as np
import pytest

import svcmstats as svcm
from tests.samples import FORMULA, assert_close, sample

FAST = {"method": "spline", "lam": 1e-4, "knots": 4}


@pytest.mark.parametrize("method", ["wald", "bootstrap"])
def test_each_null_is_rejected_just_when_it_is_false(method):
    data = sample(600)
    data["y"] = (
        np.sin(6 * data.u)
        + (1 + 2 * data.u) * data.x
        + data.z1
        + data.v
        - data.v.mean()
    )
    res = svcm.from_formula("y ~ vc(1 + x + z1 + z2, u)", data).fit(**FAST)
    for null, false in [("zero", 3), ("constant", 2), ("linear", 1)]:
        table = res.test_curves(null, method)
        assert list(table.columns) == ["statistic", "df", "pvalue"]
        assert list(table.pvalue < 0.005) == [i < false for i in range(4)]
    assert res.test_curves(method=method, joint=True).pvalue["joint"] < 0.005
    assert (
        res.test_curves(method=method, terms=["z1", "z2"], joint=True).pvalue["joint"]
        > 0.01
    )


@pytest.mark.parametrize("method", ["wald", "bootstrap"])
@pytest.mark.parametrize("clustered", [False, True])
def test_true_nulls_give_uniform_pvalues(method, clustered):
    from scipy import stats

    pvalues = []
    for seed in range(120):
        data, rng = sample(300, seed=seed), np.random.default_rng([1, seed])
        noise = rng.normal(size=300) * (0.5 + data.x.abs())
        if clustered:
            data["firm"] = (data.u * 40).astype(int)
            noise += rng.normal(size=40)[data.firm] * data.x
        data["y"] = np.sin(6 * data.u) + data.x + noise
        errors = {"cov_kwds": {"groups": "firm"}} if clustered else {}
        res = svcm.from_formula(FORMULA, data).fit(**FAST, **errors)
        options = {"replicates": 99, "rng": seed} if method == "bootstrap" else {}
        pvalues.append(
            res.test_curves("constant", method, terms="x", **options).pvalue.item()
        )
    assert stats.kstest(pvalues, "uniform").statistic < 0.18  # the 0.1% point
    assert np.mean(np.array(pvalues) <= 0.05) < 0.12


def test_tests_do_not_depend_on_the_smoothing_and_repeat_exactly():
    model = svcm.from_formula("y ~ vc(1 + x + z2, u) + z1", sample())
    first, second = model.fit("local_linear"), model.fit("spline", lam=10)
    for method in ("wald", "bootstrap"):
        assert_close(
            first.test_curves(method=method), second.test_curves(method=method)
        )


@pytest.mark.parametrize("method", ["local_linear", "spline"])
def test_a_missing_varying_intercept_is_pointed_out(method):
    data = sample(400)
    notes = svcm.from_formula("y ~ vc(x, u) + z1 + z2", data).fit(method).notes
    assert "y ~ vc(x, u) + z1 + z2 + vc(1, u)" in notes[0]
    assert svcm.from_formula(notes[0].split("Use: ")[1], data).fit(method).notes == ()
    data["y"] += data.u - np.cos(3 * data.u)
    assert svcm.from_formula("y ~ vc(x, u) + z1 + z2 + u", data).fit(method).notes == ()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"null": "flat"}, "'zero', 'constant', 'linear'"),
        ({"replicates": 99}, "need method='bootstrap'"),
        ({"terms": "z1"}, "'z1' is not a curve"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        svcm.from_formula(FORMULA, sample(100)).fit(**FAST).test_curves(**options)
