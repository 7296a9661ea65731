"""What the working model of the errors does for users, rule by rule."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import svcmstats as svcm
from svcmstats.exceptions import ErrorModelWarning, OptionError
from svcmstats.inference import calibration, errors
from tests.inference.dependent import FORMULA, autoregression, clustered, frame, series
from tests.inference.oracle import dense_fit
from tests.samples import assert_close

METHODS = pytest.mark.parametrize("method", ["spline", "local_linear"])
SPREAD = "standard deviation of log variance"


def fit(data, formula=FORMULA, *args, **options):
    return svcm.from_formula(formula, data).fit(*args, **options)


def numbers(res):
    band = res.curves(band="simultaneous")
    return np.concatenate([res.edf, res.bse, band.upper, res.test_curves().pvalue])


def unequal(n=800, seed=0):
    rng = np.random.default_rng(seed)
    u, (x, z, e) = rng.random(n), rng.normal(size=(3, n))
    return frame(u, x, z, e * np.exp(0.5 * x + u), logs=x + 2 * u)


@pytest.mark.parametrize(
    "options", [{}, {"method": "local_linear"}, {"smoothing": "cv"}, {"gls": True}]
)
@settings(max_examples=2, derandomize=True, deadline=None)
@given(seed=st.integers(0, 99), scale=st.sampled_from([1e-4, 30]))
def test_names_order_and_units_change_nothing(options, seed, scale):
    data, rng = clustered([3] * 90, follows=True), np.random.default_rng(seed)
    other = data.assign(g=rng.permutation(90)[data.g], u=7 + scale * data.u)
    other = other.assign(z=scale * data.z, y=data.y + 50).sample(
        frac=1, random_state=rng
    )
    first, second = (fit(each, cluster="g", **options) for each in (data, other))
    assert_close(second.edf, first.edf, 2e-3)
    assert_close(second.pvalues, first.pvalues, 2e-3)
    assert_close(second.curves("x").upper, first.curves("x").upper, 2e-3)


@METHODS
def test_one_row_fewer_moves_little(method):
    data = series(500, 0.5)
    whole = fit(data, FORMULA, method).curves(at=data.u[5:-5:10])
    for row in 0, 137, 499:
        fewer = fit(data.drop(index=row), FORMULA, method).curves(at=data.u[5:-5:10])
        assert ((whole.estimate - fewer.estimate) / whole.se).abs().max() < 0.3


@METHODS
def test_persistent_errors_are_not_taken_for_a_curve(method):
    data = series(400, 0.8, size=0)
    assert fit(data, FORMULA, method).edf.max() < 5
    assert fit(data, FORMULA, method, cov_type="HC3").edf.max() > 15


def test_the_bandwidth_gives_the_splines_pooled_freedom():
    data = clustered([10] * 60, size=3)
    spline, local = (
        fit(data, FORMULA, m, cluster="g") for m in ("spline", "local_linear")
    )
    assert local.edf.mean() == pytest.approx(spline.edf.mean(), rel=0.1)


def test_the_sandwich_guards_the_smoothing():
    """Each unit has its own curve, which no random intercept describes."""
    found = []
    for seed in range(8):
        rng, (g, t) = np.random.default_rng(seed), np.divmod(np.arange(1200), 40)
        e = autoregression(rng, (30, 40), 0.9).ravel()
        data = frame(t, *rng.normal(size=(2, 1200)), e, 0, g=g)
        found.append(svcm.from_formula(FORMULA, data, absorb="g").fit().edf.iloc[0])
    assert np.mean(found) < 4.5


def test_the_variances_are_found_only_where_they_differ():
    data = unequal(3000)
    assert fit(data).working_model[SPREAD] == pytest.approx(data.logs.std(), rel=0.08)
    assert (
        fit(data.assign(y=data.y - data.e + data.z[::-1].values)).working_model[SPREAD]
        == 0
    )


def test_one_wild_row_shapes_no_variance():
    data = clustered([1] * 500)
    data.loc[data.x.idxmax(), "y"] += 60
    assert fit(data).working_model[SPREAD] < 0.75


def test_persistence_is_not_taken_for_unequal_variances():
    found = [fit(series(200, 0.9, seed)).working_model[SPREAD] for seed in range(12)]
    assert np.count_nonzero(found) <= 2


def test_tests_are_weighted_along_the_index():
    rng = np.random.default_rng(0)
    u, (x, e) = rng.random(1000), rng.normal(size=(2, 1000))
    y = 0.25 * np.sin(8 * u) * x + e * np.exp(6 * u - 3)
    res = fit(pd.DataFrame({"y": y, "x": x, "u": u}), "y ~ vc(1 + x, u)")
    assert res.test_curves(terms="x").pvalue.iloc[0] < 1e-4


def test_tests_are_made_on_whitened_rows():
    rng = np.random.default_rng(0)
    data = frame(
        np.arange(300), *rng.normal(size=(2, 300)), autoregression(rng, 300, 0.97), 0.1
    )
    assert fit(data).test_curves(terms="x").pvalue.iloc[0] < 1e-4


def test_tests_allow_for_doubt_about_the_persistence():
    res = fit(series(150, 0.9, size=0))
    found = res._state.problem.series
    trend = found.values([0]).combine(
        np.linspace(-1, 1, len(found.values([0]).value))[None]
    )
    assert found.dof(trend) < 0.7 * found.sandwich.pool(trend).dof


@pytest.mark.parametrize("method", ["wald", "bootstrap"])
@pytest.mark.parametrize("size", [2, 5, 20, 1000])
def test_a_break_is_found_whatever_its_size(size, method):
    year = np.arange(1900, 2000)
    for seed in range(3):
        y = size * (year > 1940) + np.random.default_rng(seed).normal(size=100)
        res = fit(pd.DataFrame({"y": y, "year": year}), "y ~ vc(1, year)")
        assert res.test_curves(method=method).pvalue.iloc[0] < 0.02


def test_the_nile_fell():
    res = fit(sm.datasets.nile.load_pandas().data, "volume ~ vc(1, year)")
    assert res.cov_type == "HAC"
    assert res.test_curves().pvalue.iloc[0] < 0.01


def test_a_trend_leaves_a_lagged_response_its_persistence():
    found = []
    for y in autoregression(np.random.default_rng(0), (20, 201), 0.9):
        data = pd.DataFrame({"y": y[1:], "past": y[:-1], "t": np.arange(200)})
        found.append(fit(data, "y ~ vc(1, t) + past").params.past)
    assert np.mean(found) > 0.84


def test_balanced_clusters_give_the_textbook_mean():
    data = clustered([8] * 12)
    res, means = fit(data, "y ~ 1", cluster="g"), data.groupby("g").y.mean()
    assert_close([res.bse.iloc[0], res.df_params.iloc[0]], [means.sem(), 11], 1e-4)


def test_pooling_many_clusters_changes_little(monkeypatch):
    data = clustered([3] * 200)
    data["z"] = 1.0 * (data.g < 4)
    pooled = fit(data, cluster="g", lam=1e-3)
    monkeypatch.setattr(calibration, "MOST_POOLS", 200)
    exact = fit(data, cluster="g", lam=1e-3)
    assert_close(pooled.bse, exact.bse, 5e-3)
    assert_close(pooled.df_params, exact.df_params, 0.05)
    assert_close(*(r.average_effects("x").se for r in (pooled, exact)), 2e-3)


def test_pooling_costs_no_degrees_of_freedom(monkeypatch):
    data = clustered([3] * 200)
    found = []
    for pools in (8, 200):
        monkeypatch.setattr(calibration, "MOST_POOLS", pools)
        found.append(fit(data, cluster="g", lam=1e-3).df_params)
    assert found[0].min() > 30  # eight clusters would have seven
    assert_close(*found, 0.5)


def test_effects_across_clusters_cost_what_their_dummies_do():
    data = clustered([12] * 6).assign(t=np.arange(72) % 12)
    absorbed = svcm.from_formula("y ~ x + z", data, absorb="g + t").fit()
    dummies = svcm.from_formula("y ~ x + z + C(t)", data, absorb="g").fit()
    assert_close(absorbed.bse[["x", "z"]], dummies.bse[["x", "z"]], 0.03)


@pytest.mark.parametrize(("count", "dof"), [(1, 3.5), (2, 2), (3, 3)])
def test_few_treated_clusters_have_few_degrees_of_freedom(count, dof):
    data = clustered([8] * 40).assign(t=np.arange(320) % 8)
    data["z"] = 1.0 * ((data.g < count) & (data.t > 3))
    res = svcm.from_formula("y ~ vc(x, u) + z", data, absorb="g + t").fit()
    assert res.df_params.z < dof
    assert any("Too few clusters bear on z " in n for n in res.notes) == (count == 1)
    if count == 1:  # the error of a difference of two means of four rows
        assert res.bse.z == pytest.approx(np.sqrt(res.scale / 2), rel=0.25)


@pytest.mark.parametrize("keywords", [{}, {"use_correction": True}])
def test_two_way_covariances_are_positive_semi_definite(keywords):
    for seed in range(6):
        rng, (g, t) = np.random.default_rng(seed), np.divmod(np.arange(48), 6)
        data = pd.DataFrame(rng.normal(size=(48, 5)), columns=[*"yabcd"]).assign(
            g=g, t=t
        )
        model = svcm.from_formula("y ~ a + b + c + d", data)
        res = model.fit(cluster=["g", "t"], cov_kwds=keywords)
        assert np.linalg.eigvalsh(res.cov_params())[0] > -1e-12
        assert res.f_test("a, b").fvalue > 0
        larger = np.maximum(
            *(model.fit(cluster=k, cov_kwds=keywords).bse for k in "gt")
        )
        assert (res.bse > (0.5 if keywords else 0.98) * larger).all()


def test_joint_tests_keep_their_size_or_are_nan():
    rng, rejected = np.random.default_rng(0), []
    for _ in range(60):
        data = pd.DataFrame(rng.normal(size=(80, 9)), columns=[*"yabcdefhi"])
        res = fit(data.assign(g=np.arange(80) % 8), "y ~ a+b+c+d+e+f+h+i", cluster="g")
        rejected.append(res.f_test("a, b, c, d").pvalue < 0.05)
    assert np.mean(rejected) < 0.1
    assert_close(res.f_test("a + b, a - b, c").fvalue, res.f_test("a, b, c").fvalue)
    assert_close(res.f_test("a").pvalue, res.pvalues.a)
    assert_close(res.t_test("a").pvalue, res.pvalues.a)
    with pytest.warns(ErrorModelWarning, match="too few independent units to test 8"):
        assert np.isnan(res.f_test("a, b, c, d, e, f, h, i").pvalue)


def test_hac_sums_follow_the_calendar():
    data = series(400).query("u % 12 < 3").sample(frac=1, random_state=0)
    res = svcm.from_formula("y ~ x + z", data, time="u").fit(cov_kwds={"maxlags": 6})
    design = sm.add_constant(data[["x", "z"]]).to_numpy()
    scores = np.linalg.pinv(design) * res.resid.to_numpy()
    kernel = np.clip(1 - np.abs(np.subtract.outer(*[data.u.values] * 2)) / 7, 0, 1)
    assert_close(res.cov_params(), scores @ kernel @ scores.T)


def test_lags_follow_the_persistence_up_to_a_limit():
    assert [fit(series(400, rho)).maxlags for rho in (0, 0.95)] == [5, 26]


def test_a_long_series_loses_little_without_the_corrections(monkeypatch):
    data = series(9000, 0.2)
    ample = fit(data)
    monkeypatch.setattr(errors, "AMPLE_BLOCKS", 10**9)
    exact = fit(data)
    assert [r._state.sandwich.errors.ample for r in (ample, exact)] == [True, False]
    assert_close(ample.working_model, exact.working_model, 0.02)
    assert_close(ample.bse, exact.bse, 0.03)
    assert_close(ample.edf, exact.edf, 0.06)


def test_correlated_neighbours_are_pointed_out():
    data = series(300, 0.85).assign(u=np.random.default_rng(0).random(300))
    data["y"] = data.x + data.e
    with pytest.warns(ErrorModelWarning, match="time= and unit="):
        fit(data)
    assert (
        fit(data, cov_type="HC3").nobs == fit(data.sample(frac=1, random_state=0)).nobs
    )


@pytest.mark.parametrize(
    ("draw", "options", "most"),
    [
        (lambda seed: clustered([12] * 40, seed), {"cluster": "g"}, 0.7),
        (lambda seed: series(300, 0.8, seed), {}, 0.6),
        (lambda seed: unequal(600, seed), {}, 0.5),
    ],
)
def test_gls_is_more_precise_and_covers(draw, options, most):
    at, squares, covered = np.linspace(0.1, 0.9, 9), np.zeros(2), []
    for data in map(draw, range(8)):
        for gls in False, True:
            res = fit(data, gls=gls, **options)
            band = res.curves("x", data.u.min() + np.ptp(data.u) * at)
            truth = np.sin(2 * np.pi * at)
            squares[int(gls)] += np.mean((band.estimate - truth) ** 2)
        covered.append(((band.lower < truth) & (truth < band.upper)).mean())
    assert squares[1] < most * squares[0]
    assert np.mean(covered) > 0.9
    text = " ".join(str(res.summary()).split())
    assert "feasible GLS" in text
    assert "Working model of the errors: " in text


def test_gls_under_effects_is_weighted_least_squares():
    data = unequal(600).assign(g=np.arange(600) % 40)
    res = svcm.from_formula(FORMULA, data, absorb="g").fit(gls=True, lam=1e12)
    rows = res._state.fit.rows
    theirs = sm.WLS.from_formula(
        "y ~ x * u + z + C(g)", data, weights=rows.unsort(rows.precision)
    ).fit()
    assert np.corrcoef(-np.log(rows.unsort(rows.precision)), data.logs)[0, 1] > 0.95
    assert_close(res.params.z, theirs.params.z)
    assert_close(res.predict(data), theirs.fittedvalues)


def test_gls_is_compared_with_least_squares():
    data = clustered([10] * 100)
    assert fit(data, cluster="g", gls=True).hausman.min() > 0.01
    data["y"] += 1.5 * data.groupby("g").z.transform("mean")
    with pytest.warns(ErrorModelWarning, match="disagree on z "):
        assert fit(data, cluster="g", gls=True).hausman.z < 1e-4
    assert fit(data, cluster="g").hausman is None


def test_gls_is_kept_by_selection_and_by_files(tmp_path):
    data = unequal(400).assign(g=np.arange(400) % 30)
    data["y"] += np.random.default_rng(1).normal(size=30)[data.g]
    res = svcm.from_formula(FORMULA, data).select(gls=True, cluster="g").fit()
    assert res.hausman is not None
    res.save(tmp_path / "fit.svcm")
    assert_close(numbers(svcm.load(tmp_path / "fit.svcm")), numbers(res))


@pytest.mark.parametrize(
    ("terms", "model", "options", "message"),
    [
        (" + past", {}, {}, "past holds past values of y"),
        (" + lag(y, 2)", {"time": "u"}, {}, r"lag\(y, 2\) holds past values"),
        ("", {"quantile": 0.5}, {}, "cannot fit a model with a quantile"),
        ("", {}, {"bw": 20}, "needs the spline"),
        ("", {}, {"cov_type": "nonrobust"}, "Leave out one"),
        ("", {}, {"gls": "yes"}, "True or False"),
    ],
)
def test_gls_refusals(terms, model, options, message):
    data = series().assign(past=lambda rows: rows.y.shift())
    with pytest.raises(OptionError, match=message):
        svcm.from_formula(FORMULA + terms, data, **model).fit(**{"gls": True} | options)


def test_reml_leaves_the_errors_some_freedom():
    u = np.arange(14.0) ** 1.1
    res = fit(
        pd.DataFrame({"y": np.sin(u / 2), "u": u}), "y ~ vc(1, u)", cov_type="HC3"
    )
    assert res.df_resid > 3


def test_a_band_in_a_sparse_tail_borrows_from_the_whole_curve():
    data = clustered([1] * 300, size=3)
    data["u"] = np.exp(data.u**2)
    res = fit(data, lam=1e-6, knots=7)
    dense = dense_fit(res, data)
    at = np.linspace(data.u.min(), data.u.max(), 34)
    own, leverage = slice(*dense.ends[1:]), dense.hat.diagonal()
    weights = dense.basis(1, at) @ dense.operator[own]
    working = (weights**2).sum(axis=1)
    sandwich = weights**2 @ (dense.resid / (1 - leverage)) ** 2
    dof = 1 / ((weights[-1] ** 2 / working[-1])[leverage > 0.01] ** 2).sum() - 1
    blend = (dof * sandwich[-1] + 8 * np.mean(sandwich / working) * working[-1]) / (
        dof + 8
    )
    band = res.curves("x", at[-1]).iloc[0]
    spread = np.sqrt(band.se**2 - sandwich[-1] + blend)
    assert dof < 10
    assert_close(band.upper - band.estimate, stats.t.ppf(0.975, dof + 8) * spread, 1e-3)


def test_tests_take_the_unbiased_form_of_the_sandwich():
    data = clustered([1] * 60)
    found = (fit(data, cov_type=each).test_curves() for each in ("HC3", "HC2"))
    assert_close(*found)


def test_the_bootstrap_scale_allows_for_what_the_null_model_fits():
    """Regressors that are constant within clusters take half of their freedom."""
    rng, pvalues = np.random.default_rng(0), []
    for seed in range(30):
        data = clustered([4] * 24, seed, size=0, follows=True)
        data[[*"abcdefhijk"]] = rng.normal(size=(24, 10))[data.g]
        res = fit(data, "y ~ vc(1, u) + a+b+c+d+e+f+h+i+j+k", cluster="g", lam=1)
        pvalues.append(
            res.test_curves(method="bootstrap", replicates=99).pvalue.iloc[0]
        )
    assert np.mean(pvalues) == pytest.approx(0.5, abs=0.09)


def test_the_band_of_a_line_has_room_for_a_slight_bend():
    data = clustered([1] * 400, size=0)
    searched, line = fit(data, lam=10), fit(data, lam=1e12)
    assert searched.edf.iloc[1] < 2.05
    found, narrow = (
        r.curves("x", [0.5]).eval("upper - lower") for r in (searched, line)
    )
    assert (found > 1.2 * narrow).all()
