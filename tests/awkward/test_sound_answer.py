"""Lopsided data give a sound answer, or say where there is none."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import svcmstats as svcm
from svcmstats.exceptions import (
    ConvergenceWarning,
    ExtrapolationWarning,
    SparseDataWarning,
)
from svcmstats.spline import search
from tests.awkward.models import (
    FORMULA,
    Reading,
    both_methods,
    build,
    draw,
    every_kind,
    fit,
    sample,
    slope,
    true_slope,
)

AT = np.linspace(0.05, 0.95, 19)


def assert_near_truth(kind, results, at, term="x", truth=None):
    """The truth lies within four errors, and those are not large."""
    band = results.curves(term, at=at)
    truth = true_slope(kind, at) if truth is None else truth
    assert (np.abs(band.estimate - truth) < 2 * (band.upper - band.lower) / 2).all()
    assert band.se.median() < 0.4


def text(results):
    return " ".join(str(results.summary()).split())


@every_kind
@pytest.mark.parametrize(
    "outliers",
    [[1000], [-1e6, -40, 25, 300, 1e9], [-999] * 12, [9999] * 60],
    ids=["one", "both sides", "a missing-value code", "a common code"],
)
def test_outliers_in_the_index_leave_the_bulk_alone(kind, outliers):
    data = sample(kind, 400)
    dirty = data.assign(u=[*outliers, *data.u[len(outliers) :]])
    expected = fit(kind, data[len(outliers) :]).curves(at=AT)
    found = Reading.take(kind, dirty)
    change = (found.results.curves(at=AT).estimate - expected.estimate) / expected.se
    assert np.sqrt(np.mean(change**2)) < 1
    assert 0 <= found.curves["at"].min() < found.curves["at"].max() <= 1
    assert f"{len(outliers)} row" in text(found.results)
    if kind != "logit":
        assert build(kind, dirty).select().varying == ["x"]
    if len(outliers) == 1:
        assert draw(found.results).get_xlim()[1] < 1.1


@every_kind
def test_log_normal_index(kind):
    u = np.random.default_rng(1).lognormal(-1.5, 1.2, 600)
    data = sample(kind, 600, u=u, truth=lambda u: slope(u.clip(max=1.25)))
    results = fit(kind, data)
    assert_near_truth(kind, results, AT[:12])
    assert results.curves()["at"].max() < u.max() / 2


@both_methods
def test_a_mass_point_is_no_outlier(kind):
    u = np.random.default_rng(1).random(400)
    results = fit(kind, sample(n=400, u=np.where(u < 0.3, -1, u)))
    with pytest.warns(SparseDataWarning):
        assert results.curves()["at"].min() == -1
    assert_near_truth(kind, results, [-1, 0.5, 0.8])


@every_kind
def test_a_gap_is_flagged(kind):
    u = np.random.default_rng(1).uniform(0, 0.4, 300)
    results = fit(kind, sample(kind, 300, u=np.where(u > 0.2, u + 0.6, u)))
    assert_near_truth(kind, results, [0.05, 0.15, 0.85, 0.95])
    assert re.search(r"No rows have u from 0.(19|2)\d* to 0.8", text(results))
    with pytest.warns(SparseDataWarning, match="do not identify"):
        curve = results.curves().set_index("at").estimate
    assert curve[0.22:0.78].isna().all()
    assert curve[:0.2].notna().all()


@every_kind
@pytest.mark.parametrize("origin", [1e4, 1e8])
def test_a_regressor_far_from_zero_loses_nothing(kind, origin):
    data, formula = sample(kind), "y ~ vc(1 + x, u) + z"
    far = Reading.take(kind, data.assign(x=data.x + origin, z=data.z + origin), formula)
    centred = fit(kind, data.assign(x=data.x - data.x.mean()), formula).curves("x")
    found = far.results.curves("x")
    assert np.abs((found.estimate - centred.estimate) / centred.se).max() < 0.01
    np.testing.assert_allclose(found.se, centred.se, rtol=0.01)


@every_kind
@pytest.mark.parametrize("ties", ["80%", "5 values", "3 values"])
def test_tied_index(kind, ties):
    rng = np.random.default_rng(2)
    u = {
        "80%": np.where(rng.random(400) < 0.8, 0.25, rng.random(400)),
        "5 values": rng.integers(0, 5, 400) / 4,
        "3 values": rng.integers(1, 4, 400) / 4,
    }[ties]
    found = Reading.take(kind, sample(kind, 400, u=u))
    assert_near_truth(kind, found.results, [0.25, 0.5, 0.75])
    assert np.isfinite(found.curves[["estimate", "lower", "upper"]]).all(axis=None)
    assert found.results.bw is None or found.results.bw > 0


@every_kind
def test_a_dummy_that_is_off_over_half_the_index(kind):
    data = sample(kind, 600)
    data["d"] = (data.u > 0.5) & (np.arange(600) % 3 == 0)
    with pytest.warns(SparseDataWarning, match=r"vc\(d, u\).* u from 0.00.* to 0.[45]"):
        results = fit(kind, data, "y ~ vc(x + d, u) + z")
    assert_near_truth(kind, results, AT)
    with pytest.warns(SparseDataWarning, match="do not identify"):
        assert results.curves("d", at=[0.1, 0.4]).estimate.isna().all()
    assert_near_truth(kind, results, [0.7, 0.8], "d", 0)
    assert "nan" not in text(results).replace("NaN there", "").lower()
    assert "d" not in build(kind, data, "y ~ vc(x + d, u) + z").select().varying
    assert draw(results).lines


@every_kind
def test_a_dummy_that_is_on_in_ten_rows(kind):
    data = sample(kind, 2000)
    # Both outcomes occur among them, or a logit would have no estimate.
    events, others = np.flatnonzero(data.y > 0), np.flatnonzero(data.y <= 0)
    data["d"] = data.index.isin([*events[:5], *others[:5]])
    with pytest.warns(SparseDataWarning, match=r"vc\(d, u\)") as caught:
        results = fit(kind, data, "y ~ vc(x + d, u) + z")
    assert any("only 10 rows, with u from" in str(each.message) for each in caught)
    expected, found = fit(kind, data).curves(at=AT), results.curves("x", at=AT)
    assert np.abs((found.estimate - expected.estimate) / expected.se).max() < 0.5
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SparseDataWarning)
        band = results.curves("d", at=AT).dropna()
    assert ((band.lower < 0) & (band.upper > 0)).all()


@every_kind
def test_a_level_with_one_row(kind):
    if kind == "logit":
        return  # one row separates its level, which is tested with the families
    data = sample(kind).assign(g=["lone"] + ["a", "b", "b"] * 66 + ["a"])
    found = Reading.take(kind, data, FORMULA + " + g")
    expected = fit(kind, data[1:], FORMULA + " + g")
    assert found.results.bse["z"] == pytest.approx(expected.bse["z"], rel=0.1)
    assert 0.3 < found.results.bse["g[T.lone]"] < 3
    assert_near_truth(kind, found.results, AT)


@both_methods
def test_shares_that_sum_to_one(kind):
    data = sample(n=400)
    data[["a", "b", "c"]] = np.random.default_rng(3).dirichlet([2, 2, 2], 400)
    data["y"] += 3 * data.a * data.u + data.b
    results = fit(kind, data, "y ~ 0 + vc(x + a + b + c, u) + z")
    assert_near_truth(kind, results, AT, "a", 3 * AT)
    assert results.k_constant == 1
    assert "depends on u itself" not in text(results)
    with pytest.raises(ValueError, match="Intercept.* cannot be told apart"):
        fit(kind, data, "y ~ vc(x, u) + a + b + c")


@both_methods
def test_constant_coefficients(kind):
    chosen = []
    for seed in range(10):
        data = sample(seed=seed, truth=lambda u: 2 + 0 * u)
        assert np.abs(fit(kind, data).curves(at=AT).estimate - 2).max() < 0.4
        selection = build(kind, data, "y ~ vc(1 + x + z, u)").select()
        chosen.append(selection.varying)
        if not selection.varying:
            ols, ours = smf.ols("y ~ x + z", data).fit(cov_type="HC3"), selection.fit()
            pd.testing.assert_series_equal(ours.params, ols.params)
            pd.testing.assert_series_equal(ours.bse, ols.bse)
    assert chosen.count([]) >= 8


@pytest.mark.parametrize(
    "kind", ["local_linear", "spline", "absorb", "instruments", "median"]
)
@pytest.mark.parametrize("truth", [lambda u: 2 + 0 * u, lambda u: 1 + 3 * u, slope])
def test_no_noise(kind, truth):
    data = sample(n=400)
    data["y"] = truth(data.u) * data.x + data.z
    results = fit(kind, data)
    band = results.curves(at=AT)
    tolerance = 0.03 if truth is slope else 1e-4
    np.testing.assert_allclose(band.estimate, truth(AT), atol=tolerance)
    assert np.isfinite(band.se).all()
    assert (band.lower <= band.upper).all()
    # This curve is all but interpolated, and a few rows make a weak first stage.
    if not (kind == "instruments" and truth is slope):
        assert np.isfinite(band[["lower", "upper"]]).all(axis=None)
    assert "nan" not in text(results).lower()
    varies = bool(np.ptp(truth(AT)))
    assert build(kind, data).select().varying == ["x"] * varies
    assert (results.test_curves().pvalue.item() < 0.01) == varies


@every_kind
@pytest.mark.parametrize("cov_type", [None, "HAC"])
def test_no_constants(kind, cov_type):
    results = fit(kind, sample(kind), "y ~ vc(1 + x + z, u)", cov_type=cov_type)
    assert results.params.empty
    assert results.conf_int().shape == (0, 2)
    assert "Constant coefficients" not in text(results)
    assert "\nz " in str(svcm.compare([results]))
    assert draw(results).lines


def test_a_search_that_ends_on_a_bound_says_so():
    line = sample(truth=lambda u: 1 + u)
    assert "widest bandwidth" in text(fit("local_linear", line))
    jumps = sample(u=np.arange(200) % 20 / 19, truth=lambda u: 90 * np.sin(12 * u))
    assert "least smoothing" in text(fit("local_linear", jumps))


def test_a_search_that_does_not_converge_warns(monkeypatch):
    monkeypatch.setattr(search, "MOST_STEPS", 1)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        results = fit("spline", sample())
    assert "did not converge" in text(results)


@every_kind
def test_prediction_gives_one_value_a_row(kind):
    data = sample(kind)
    results, new = fit(kind, data), data.drop(columns="y").iloc[:5, ::-1].copy()
    expected = results.fittedvalues[:5].copy()
    pd.testing.assert_series_equal(results.predict(new[:1]), expected[:1], atol=1e-4)
    new.loc[1, "u"] = new.loc[3, "z"] = expected[[1, 3]] = np.nan
    pd.testing.assert_series_equal(results.predict(new), expected, atol=1e-4)
    frame = results.get_prediction(new).summary_frame()
    assert frame.isna().all(axis=1).equals(expected.isna())
    assert results.predict(new[:0]).empty


@every_kind
def test_outside_the_range(kind):
    data = sample(kind)
    results, new = fit(kind, data), data[:2]
    edges = results.predict(new.assign(u=[data.u.min(), data.u.max()]))
    with pytest.warns(ExtrapolationWarning, match="held at the nearest edge") as caught:
        pd.testing.assert_series_equal(results.predict(new.assign(u=[-3, 50])), edges)
    assert [each.filename for each in caught] == [__file__]
    with pytest.warns(ExtrapolationWarning, match="NaN outside u from") as caught:
        band = results.curves(at=[-3, 0.5, 50])
    assert [each.filename for each in caught] == [__file__]
    assert band.estimate.isna().tolist() == [True, False, True]
