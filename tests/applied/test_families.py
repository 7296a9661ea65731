import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special

import svcmstats as svcm
from svcmstats.exceptions import DataError, OptionError, SeparationError
from tests.applied.models import LINES, TERMS, as_lines, build
from tests.samples import assert_close

families, links = sm.families, sm.families.links
NAMES = ["x", "x:c", "z"]
CASES = {
    "logit": ("binary", families.Binomial()),
    "probit": ("binary", families.Binomial(links.Probit())),
    "cloglog": ("binary", families.Binomial(links.CLogLog())),
    "fractional": ("I(positive / (1 + positive))", families.Binomial()),
    "poisson": ("count", families.Poisson()),
    "negative binomial": ("count", families.NegativeBinomial(alpha=0.3)),
    "gamma": ("positive", families.Gamma(links.Log())),
    "tweedie": ("count", families.Tweedie(var_power=1.5)),
}


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "cluster"])
@pytest.mark.parametrize("case", CASES)
def test_lines_equal_statsmodels_glm(data, case, cov_type):
    response, family = CASES[case]
    offset = np.log(data.weight) if response == "count" else None
    errors = {"cov_type": cov_type}
    if cov_type == "cluster":
        errors["cov_kwds"] = {"groups": data.unit, "use_correction": True}
    model = svcm.from_formula(
        f"{response} ~ {TERMS}", data, family=family, offset=offset
    )
    res = model.fit(lam=1e12, **errors)
    theirs = smf.glm(f"{response} ~ {LINES}", data, family=family, offset=offset)
    theirs = theirs.fit(tol=1e-13, **errors)
    assert_close(as_lines(res), [theirs.params[NAMES], theirs.bse[NAMES]], 1e-5)
    assert_close(res.fittedvalues, theirs.fittedvalues, 1e-5)
    for name in "deviance", "null_deviance", "scale", "df_resid", "llf", "aic":
        assert_close(getattr(res, name), getattr(theirs, name), 1e-5)


@pytest.mark.parametrize("name", ["logit", "poisson"])
def test_default_errors_equal_r_sandwich(data, stored, name):
    theirs = stored("lines").query("model == @name").set_index("term").loc[NAMES]
    estimate, se = as_lines(build(name, data).fit(lam=1e12))
    assert_close([estimate, se], [theirs.estimate, theirs.se], 1e-5)


@pytest.mark.parametrize("name", ["logit", "probit", "poisson", "gamma"])
def test_curves_agree_with_mgcv(data, stored, name):
    theirs = stored("mgcv").query("family == @name")
    ours = build(name, data).fit().curves(at=theirs["at"].unique())
    assert (np.abs(ours.estimate.to_numpy() - theirs.estimate) < theirs.se).all()


def test_weights_equal_variance_weights_whatever_their_scale(data):
    theirs = smf.glm(
        f"count ~ {LINES}", data, family=families.Poisson(), var_weights=data.weight
    ).fit(tol=1e-13, scale="X2")
    model = svcm.from_formula(
        f"count ~ {TERMS}", data, family="poisson", weights=1000 * data.weight
    )
    res = model.fit(lam=1e12, cov_type="nonrobust")
    assert_close(as_lines(res), [theirs.params[NAMES], theirs.bse[NAMES]], 1e-5)


def test_an_inverse_link_stays_in_its_domain(data):
    data["cost"] = np.random.default_rng(0).gamma(4, 0.25 / (0.3 + 2 * data.u**2))
    family = families.Gamma()
    with pytest.warns(Warning, match="domain"):
        theirs = smf.glm("cost ~ u + z", data, family=family)
    theirs = theirs.fit(tol=1e-13)
    model = svcm.from_formula("cost ~ vc(1, u) + z", data, family=family)
    assert_close(model.fit(lam=1e12).fittedvalues, theirs.fittedvalues, 1e-5)
    frame = model.fit().get_prediction(data.query("u > 0.2")).summary_frame()
    assert frame["mean"].between(frame.mean_ci_lower, frame.mean_ci_upper).all()


def test_poisson_effects_equal_dummies_and_drop_zero_levels(data):
    data = data[data.unit < 40].copy()
    data.loc[data.unit == 3, "count"] = 0
    options = {"lam": 1e-4, "knots": 6, "cov_type": "HC3"}
    res = build("poisson", data, absorb="unit").fit(**options)
    kept = data[data.unit != 3]
    dummies = build("poisson", kept, f"{TERMS} + C(unit)").fit(**options)
    assert res.nobs == len(kept)
    columns = ["estimate", "se"]
    assert_close(res.curves("x")[columns], dummies.curves("x")[columns], 1e-5)
    assert_close(res.predict(kept), dummies.fittedvalues, 1e-5)


def test_predictions_equal_statsmodels(data):
    res = build("poisson", data).fit(lam=1e12, cov_type="nonrobust")
    theirs = smf.glm(
        f"count ~ {LINES}", data, family=families.Poisson(), exposure=data.weight
    ).fit()
    new = data.head(20).assign(weight=7.0)
    expected = theirs.get_prediction(new, exposure=new.weight).summary_frame()
    found = res.get_prediction(new).summary_frame()
    assert list(found) == list(expected)
    assert_close(found, expected, 1e-3)  # ours has Student's quantile
    assert_close(res.predict(new, offset=0), expected["mean"] / 7)
    assert_close(res.predict(new, which="linear"), np.log(expected["mean"]))


def test_an_offset_of_values_must_be_given_again(data):
    res = svcm.from_formula(f"y ~ {TERMS}", data, offset=data.w1).fit()
    net = svcm.from_formula(f"I(y - w1) ~ {TERMS}", data).fit()
    assert_close(res.resid, net.resid)
    assert_close(res.predict(data, offset=data.w1), res.fittedvalues)
    with pytest.raises(OptionError, match="Pass offset="):
        res.predict(data)


def test_marginal_effects_equal_statsmodels_margeff(data):
    # With a constant slope, setting the index moves only the intercept.
    data["flag"] = (data.z > 0) * 1.0
    model = svcm.from_formula("binary ~ vc(1, u) + x + flag", data, family="probit")
    res = model.fit(lam=1e12, cov_type="nonrobust")
    family = families.Binomial(links.Probit())
    theirs = smf.glm("binary ~ u + x + flag", data, family=family).fit(tol=1e-13)
    for dummy in False, True:
        expected = theirs.get_margeff(atexog={1: 0.3}, dummy=dummy)
        found = res.marginal_effects(at=[0.3], dummy=dummy)
        assert found.term.tolist() == ["x", "flag"]
        assert_close(found.estimate, expected.margeff[1:], 1e-5)
        assert_close(found.se, expected.margeff_se[1:], 1e-3)


def test_marginal_effects_of_curves_equal_the_delta_method(data):
    data["v"] = special.ndtr(data.w2)
    formula = "binary ~ vc(1 + x, u) + vc(z, v)"
    res = svcm.from_formula(formula, data, family="logit").fit(lam=1e12, cov_type="HC0")
    theirs = smf.logit("binary ~ x * u + z + z:v", data).fit(disp=0, cov_type="HC0")

    def effect(b):
        level = b.Intercept + 0.3 * b.u + (b.z + b["z:v"] * data.v) * data.z
        slope = b.x + 0.3 * b["x:u"]
        chance = special.expit(level + slope * data.x)
        return (chance * (1 - chance)).mean() * slope

    b = theirs.params
    gradient = (
        np.array([effect(b + 1e-7 * e) - effect(b) for e in np.eye(len(b))]) / 1e-7
    )
    found = res.marginal_effects("x", at=0.3).iloc[0]
    assert_close(found.estimate, effect(b), 1e-5)
    assert_close(found.se, np.sqrt(gradient @ theirs.cov_params() @ gradient), 1e-4)


@pytest.mark.parametrize(
    ("family", "response", "term", "name"),
    [
        ("logit", "binary", "rare", "rare"),
        ("probit", "binary", "rare", "rare"),
        ("logit", "I(z > 0)", "w1", "z"),
        ("logit", "I(u > 0.4)", "w1", r"vc\(1, u\)"),
        ("poisson", "I(count * (1 - rare))", "rare", "rare"),
    ],
)
def test_separation_names_the_term(data, family, response, term, name):
    data["rare"] = (data.binary == 1) & (data.unit < 5)
    data["rare"] = data.rare.astype(int)
    model = svcm.from_formula(f"{response} ~ {TERMS} + {term}", data, family=family)
    with pytest.raises(SeparationError, match=f"Separation: {name} "):
        model.fit()


def test_a_stretch_without_events_is_no_separation(data):
    data.loc[data.u < 0.25, "binary"] = 0
    res = build("logit", data).fit()
    assert res.fittedvalues[data.u < 0.2].max() < 0.05
    assert res.test_curves().pvalue.iloc[0] < 0.001


@pytest.mark.parametrize(
    ("response", "family", "message"),
    [
        ("count", "logit", "0 or 1"),
        ("y", "poisson", "zero or more"),
        ("count", "gamma", "above zero"),
        ("I(0 * y)", "logit", "0 in every row"),
    ],
)
def test_a_response_out_of_range_is_refused(data, response, family, message):
    with pytest.raises(DataError, match=message):
        svcm.from_formula(f"{response} ~ {TERMS}", data, family=family)


def test_the_gaussian_family_is_least_squares(data):
    res = svcm.from_formula(f"y ~ {TERMS}", data, family=families.Gaussian).fit()
    assert res.model.fit("local_linear").method == "local_linear"
    assert_close(res.marginal_effects().estimate, res.curves("x").estimate)


def test_text_classes_and_an_unlogged_exposure_get_their_fix(data):
    data["paid"] = data.binary.map({0: "no", 1: "yes"})
    with pytest.raises(DataError, match=r"I\(paid == 'yes'\)"):
        svcm.from_formula(f"paid ~ {TERMS}", data, family="logit")
    with pytest.raises(DataError, match="Pass its log"):
        build("poisson", data, offset=1000 * data.weight)


def test_a_simultaneous_marginal_band_does_not_depend_on_the_points(data):
    res = build("logit", data).fit()
    whole = res.marginal_effects("z", np.linspace(0.1, 0.9, 301), band="simultaneous")
    one = res.marginal_effects("z", 0.9, band="simultaneous")
    assert_close(one.upper, [whole.upper.iloc[-1]])
    assert one.upper[0] > res.marginal_effects("z", 0.9).upper[0]
    with pytest.raises(OptionError, match="no marginal effect"):
        res.marginal_effects("Intercept")


@pytest.mark.parametrize("family", ["logit", "poisson"])
def test_weights_that_count_trials_or_exposure_give_the_counts_likelihood(family):
    rng = np.random.default_rng(0)
    x, size = rng.normal(size=200), rng.integers(5, 200, 200)
    events = rng.binomial(size, 1 / (1 + np.exp(1 - 0.3 * x)))
    data = {"share": events / size, "x": x, "size": size}
    found = svcm.from_formula("share ~ x", data, family=family, weights="size").fit()
    if family == "logit":
        counts = np.c_[events, size - events]
        expected = sm.GLM(counts, sm.add_constant(x), sm.families.Binomial()).fit()
    else:
        poisson = sm.families.Poisson()
        expected = sm.GLM(events, sm.add_constant(x), poisson, exposure=size).fit()
    assert_close([found.llf, found.aic], [expected.llf, expected.aic])
