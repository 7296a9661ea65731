"""With unlimited smoothing the model is OLS on x and x * u, and so are its errors."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

import svcmstats as svcm
from tests.samples import FORMULA, assert_close, sample

DATA = sample(300)
LIMITS = {
    "gaussian": {"bw": 1e6},
    "epanechnikov": {"bw": 1e6, "kernel": "epanechnikov", "estimator": "semilocal"},
    "spline": {"method": "spline", "lam": 1e12},
}
FIRM, YEAR = DATA.firm.to_numpy(), DATA.year.to_numpy()
ERRORS = {
    **{
        kind: (kind, {}, kind, {}) for kind in ["nonrobust", "HC0", "HC1", "HC2", "HC3"]
    },
    "cluster": (
        "cluster",
        {"groups": "firm", "use_correction": True},
        "cluster",
        {"groups": FIRM},
    ),
    "uncorrected": (
        *("cluster", {"groups": "firm", "use_correction": False}),
        *("cluster", {"groups": FIRM, "use_correction": False}),
    ),
    "two-way": (
        *("cluster", {"groups": ["firm", "year"], "use_correction": True}),
        *("cluster", {"groups": np.column_stack([FIRM, YEAR])}),
    ),
    "HAC": ("HAC", {"maxlags": 4}, "HAC", {"maxlags": 4}),
    "Driscoll-Kraay": (
        *("HAC", {"maxlags": 2, "time": "year"}),
        *("hac-groupsum", {"maxlags": 2, "time": YEAR}),
    ),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("limit", LIMITS)
def test_errors_equal_statsmodels(limit, errors, weighted):
    cov_type, cov_kwds, their_type, their_kwds = ERRORS[errors]
    weights = DATA.w if weighted else np.ones(len(DATA))
    res = svcm.from_formula(FORMULA, DATA, weights="w" if weighted else None).fit(
        cov_type=cov_type, cov_kwds=cov_kwds, **LIMITS[limit]
    )
    wls = smf.wls("y ~ x * u + z1 + z2", DATA, weights=weights)
    # Whitened OLS, since WLS takes the leverage of HC2 and HC3 from there too.
    ols = wls.fit(cov_type=their_type, cov_kwds=their_kwds or None, use_t=True)
    names = ["z1", "z2"]
    assert_close(res.params, ols.params[names])
    assert_close(res.cov_params(), ols.cov_params().loc[names, names])
    theirs = ols.t_test("x + 0.3 * x:u = 0")
    ours = res.curves("x", at=0.3)
    assert_close(ours.estimate, theirs.effect)
    assert_close(ours.se, theirs.sd)
    assert_close(res.contrast("x", 0.2, 0.7).se, ols.bse["x:u"] / 2)
    mean = float(np.average(DATA.u, weights=weights))
    assert_close(
        res.average_effects().se.iloc[1], ols.t_test(f"x + {mean!r} * x:u").sd[0, 0]
    )
    assert_close(res.wald_test("z1 = 1, z2").fvalue, ols.f_test("z1 = 1, z2").fvalue)
    if cov_type != "HAC":
        assert_close(res.conf_int(0.1), ols.conf_int(0.1).loc[names])
        assert_close(res.t_test("z1 = 1").pvalue, ols.t_test("z1 = 1").pvalue)


@pytest.mark.parametrize("limit", LIMITS)
def test_fit_statistics_equal_statsmodels(limit):
    res = svcm.from_formula(FORMULA, DATA, weights="w").fit(**LIMITS[limit])
    ols = smf.wls("y ~ x * u + z1 + z2", DATA, weights=DATA.w).fit(cov_type="HC3")
    for name in [
        "nobs",
        "df_model",
        "df_resid",
        "scale",
        "rsquared",
        "rsquared_adj",
        "llf",
        "aic",
        "bic",
    ]:
        assert_close(getattr(res, name), getattr(ols, name))
    assert_close(res.fittedvalues, ols.fittedvalues)
    assert_close(res.get_prediction(DATA).se_mean, ols.get_prediction(DATA).se_mean)
    assert_close(res.edf, [2, 2])


def test_a_model_with_no_curve_is_ols():
    res = svcm.from_formula("y ~ x + z1", DATA).fit()
    ols = smf.ols("y ~ x + z1", DATA).fit(cov_type="HC3", use_t=True)
    assert_close(res.params, ols.params)
    assert_close(res.bse, ols.bse)
    assert_close(res.predict(DATA), ols.fittedvalues)
    assert res.curves().empty
    assert res.test_curves().empty
