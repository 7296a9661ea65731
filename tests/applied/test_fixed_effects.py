import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import svcmstats as svcm
from svcmstats.exceptions import (
    DataError,
    IdentificationError,
    OptionError,
    SparseDataWarning,
)
from svcmstats.layers import absorbed, absorber
from tests.applied.models import STRAIGHT, TERMS, as_lines, build
from tests.samples import assert_close

SMOOTHING = {"spline": {"lam": 1e-4, "knots": 8}, "local_linear": {"bw": 0.15}}
AT = np.linspace(0.1, 0.9, 5)
METHODS = pytest.mark.parametrize("method", SMOOTHING)


def small(data):
    return data[data.unit < 40]


@METHODS
@pytest.mark.parametrize(
    ("factors", "weights", "cov_type"),
    [
        (["unit"], None, "nonrobust"),
        (["unit", "period"], None, "HC3"),
        (["unit", "period"], "weight", "HC1"),
        (["period", "unit", "third"], None, "HC2"),
    ],
)
def test_absorbed_effects_equal_dummies(data, method, factors, weights, cov_type):
    data = small(data).assign(third=lambda d: (d.unit + 2 * d.period) % 7)
    options = SMOOTHING[method] | {"cov_type": cov_type}
    formula = "y ~ vc(x, u) + z"
    res = svcm.from_formula(formula, data, absorb=factors, weights=weights)
    res = res.fit(method, **options)
    formula += "".join(f" + C({factor})" for factor in factors)
    dummies = svcm.from_formula(formula, data, weights=weights).fit(method, **options)
    for column in "estimate", "se":
        assert_close(res.curves(at=AT)[column], dummies.curves(at=AT)[column])
    assert (res.leverage - dummies.leverage).abs().max() < 1e-6
    for name in "resid", "df_resid", "rsquared", "aic":
        assert_close(getattr(res, name), getattr(dummies, name))
    assert_close([res.params.z, res.bse.z], [dummies.params.z, dummies.bse.z])
    assert_close(res.predict(data), dummies.fittedvalues)


@METHODS
def test_varying_intercept_equals_dummies_with_effects_that_average_zero(data, method):
    data = small(data)
    dummies = pd.get_dummies(data.unit, dtype=float).iloc[:, 1:]
    exog = (dummies - dummies.mean()).add_prefix("d").assign(z=data.z)
    x = data[["x"]].assign(Intercept=1.0)[["Intercept", "x"]]
    options = SMOOTHING[method] | {"cov_type": "HC3"}
    theirs = svcm.SVCM(data.y, x, data.u, exog).fit(method, **options)
    res = svcm.from_formula(f"y ~ {TERMS}", data, absorb="unit").fit(method, **options)
    for column in "estimate", "se":
        assert_close(res.curves(at=AT)[column], theirs.curves(at=AT)[column])
    effects = res.fixed_effects()
    assert abs(effects[data.unit].mean()) < 1e-9
    assert_close((effects - effects[0])[1:], theirs.params.drop("z"))


@METHODS
@pytest.mark.parametrize(
    "case",
    [
        "unit nonrobust",
        "unit cluster",
        "both nonrobust",
        "both HC1",
        "weighted nonrobust",
    ],
)
def test_lines_equal_panel_ols(data, stored, method, case):
    kind, cov_type = case.split()
    model = svcm.from_formula(
        f"y ~ {TERMS}",
        data,
        absorb="unit" if kind == "unit" else "unit + period",
        weights="weight" if kind == "weighted" else None,
    )
    errors = {"use_correction": True} if cov_type == "cluster" else None
    res = model.fit(method, cov_type=cov_type, cov_kwds=errors, **STRAIGHT[method])
    estimate, se = as_lines(res)
    theirs = stored("linearmodels").query("model == @case")
    assert_close(estimate, theirs.estimate)
    assert_close(se, theirs.se)


def test_clusters_that_cut_across_effects_equal_statsmodels_dummies(data):
    theirs = smf.ols("y ~ x * c + z + C(unit)", data).fit(
        cov_type="cluster", cov_kwds={"groups": data.period}
    )
    model = svcm.from_formula(f"y ~ {TERMS}", data, absorb="unit")
    res = model.fit(
        "spline", lam=1e12, cov_kwds={"groups": "period", "use_correction": True}
    )
    assert_close(as_lines(res)[1], theirs.bse[["x", "x:c", "z"]])
    left = smf.ols("y ~ C(unit)", data).fit().ssr
    assert_close(res.rsquared_within, 1 - theirs.ssr / left)


def test_iterative_projection_and_disconnected_sets_keep_the_answer(data, monkeypatch):
    data["job"] = np.where(data.unit < 60, 0, 40) + (data.unit + data.period * 7) % 40
    options = {"method": "spline", "lam": 1e12, "cov_type": "nonrobust"}
    monkeypatch.setattr(absorber, "DENSE_LEVELS", 0)
    res = svcm.from_formula(f"y ~ {TERMS}", data, absorb="unit + job").fit(**options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the dummies repeat, as they are meant to
        theirs = smf.ols("y ~ x * c + z + C(unit) + C(job)", data).fit()
    assert_close(res.df_resid, theirs.df_resid)
    assert_close(
        as_lines(res), [theirs.params[["x", "x:c", "z"]], theirs.bse[["x", "x:c", "z"]]]
    )


@METHODS
def test_apportioned_leverage_keeps_its_total(data, method, monkeypatch):
    exact = build("effects", data).fit(method, **SMOOTHING[method])
    monkeypatch.setattr(absorbed, "LEVERAGE_BUDGET", 0)
    rough = build("effects", data).fit(method, **SMOOTHING[method])
    assert_close(rough.df_resid, exact.df_resid)
    assert (rough.leverage - exact.leverage).abs().mean() < 0.005


def test_few_levels_are_summed_as_many_are(data):
    many = pd.concat([data] * 8, ignore_index=True).assign(half=lambda d: d.unit % 2)
    options = {"lam": 1e-4, "knots": 4, "cov_type": "HC1"}
    res = svcm.from_formula(f"y ~ {TERMS}", many, absorb="half").fit(
        "spline", **options
    )
    dummy = svcm.from_formula(f"y ~ {TERMS} + half", many).fit("spline", **options)
    assert_close(res.curves("x").se, dummy.curves("x").se)


def test_errors_are_clustered_by_the_first_factor(data):
    res = svcm.from_formula(f"y ~ {TERMS}", data, absorb="period + unit").fit("spline")
    assert res.cov_type == "cluster"
    assert res.df_resid_inference == 9
    assert res.model.fit("spline", cov_kwds={"time": "period"}).cov_type == "HAC"


def test_singletons_are_dropped_in_turn(data):
    # Unit 500's second row is alone once period 50 has gone.
    extra = data.head(3).assign(unit=[500, 500, 501], period=[50, 0, 1])
    whole = pd.concat([data, extra], ignore_index=True)
    res, clean = (build("effects", each).fit("spline") for each in (whole, data))
    assert res.nobs == len(data)
    assert_close(res.bse, clean.bse)
    assert "would fit 3 rows exactly" in " ".join(str(res.summary()).split())


@pytest.mark.parametrize(
    ("formula", "name"),
    [
        ("y ~ vc(x, u) + size", "absorb size"),
        ("y ~ vc(x, u) + C(period)", r"absorb C\(period\):"),
        ("y ~ vc(1 + x, period)", r"absorb vc\(1, period\)"),
        ("y ~ vc(size + x, u)", r"absorb the level of vc\(size, u\).*ref="),
    ],
)
def test_an_absorbed_term_is_named(data, formula, name):
    data["size"] = np.sqrt(data.unit)
    with pytest.raises(IdentificationError, match=name):
        svcm.from_formula(formula, data, absorb="unit + period")


@METHODS
def test_the_index_may_be_an_absorbed_period(data, method):
    model = svcm.from_formula("y ~ vc(x, period) + z", data, absorb="unit + period")
    res = model.fit(method)
    assert not any("itself" in note for note in res.notes)
    assert res.curves().se.between(0.01, 0.5).all()
    assert "Intercept" in model.select(candidates="all").constant


def test_prediction_adds_known_effects_and_refuses_new_ones(data):
    res = build("effects", data).fit("spline")
    new = data.head(4)
    added = res.predict(new) - res.predict(new, effects=False)
    expected = res.fixed_effects()[new.unit].to_numpy()
    assert_close(added, expected + res.fixed_effects("period")[new.period])
    assert res.predict(new.assign(unit=[0, np.nan, 0, 0])).isna().tolist() == [
        0,
        1,
        0,
        0,
    ]
    for unknown in new.assign(unit=999), new.drop(columns="unit"):
        with pytest.raises(DataError, match="effects=False"):
            res.predict(unknown)
        assert res.predict(unknown, effects=False).notna().all()


def test_prediction_errors_are_near_those_of_dummies(data):
    res = build("effects", data).fit("spline", lam=1e12, cov_type="nonrobust")
    theirs = smf.ols("y ~ x * c + z + C(unit) + C(period)", data).fit()
    ratio = res.get_prediction(data).se_mean / theirs.get_prediction(data).se_mean
    assert np.abs(ratio - 1).max() < 0.08


def test_interacted_text_factors_and_arrays(data):
    data["block"] = data.unit.mod(4).map(dict(enumerate("abcd")))
    res = svcm.from_formula("y ~ 0 + vc(x, u)", data, absorb="block:period").fit(
        "spline"
    )
    cells = (data.block + data.period.astype(str)).to_numpy()
    arrays = svcm.SVCM(data.y, data.x, data.u, absorb=cells).fit("spline")
    assert_close(arrays.resid, res.resid)
    assert_close(arrays.predict(data.x, data.u, absorb=cells), res.fittedvalues)
    assert res.fixed_effects().index[0] == ("a", 0)


def test_other_kernel_estimators_are_refused(data):
    with pytest.raises(OptionError, match="estimator='profile'"):
        build("effects", data).fit(estimator="average")


def test_absorbing_a_measurement_warns_of_the_rows_it_costs(data):
    model = svcm.from_formula("y ~ vc(x, u)", data, absorb="w1")
    with pytest.warns(SparseDataWarning, match="fit 878 rows exactly"):
        model.fit("spline")


def test_an_intercepts_band_allows_for_the_mean_error(data):
    # Clustered residuals sum to zero in each unit, and so say nothing of the level.
    res = svcm.from_formula("y ~ vc(1, u)", data, absorb="unit").fit("spline", lam=1e12)
    band = res.curves(at=data.u.mean()).iloc[0]
    expected = 1.96 * np.sqrt(res.scale / res.nobs)
    assert band.upper - band.estimate == pytest.approx(expected, rel=0.1)
