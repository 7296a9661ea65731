"""The default rule, against dense marginal likelihoods and known truths."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, special, stats

import svcmstats as svcm
from svcmstats.selection import factors
from svcmstats.selection.choice import CRITERIA
from tests.samples import INDICES, assert_close, sample

FORMULA = "y ~ vc(1 + x + z1 + z2, u)"


def evidence(formula, data, **options):
    return svcm.from_formula(formula, data).select(**options).terms.evidence


def test_bayes_factors_are_ratios_of_student_densities():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(5, 12))
    noise, value = root @ root.T / 12, 2 * rng.normal(size=5)
    priors = factors.Priors.build(noise[None], np.diff(np.eye(6, 5, -1), axis=0), 400)
    found, _ = priors.weigh(value[None], noise[None], np.array([20]), np.array([20.0]))
    logs = []
    for shape in priors.shapes[0]:
        least = priors.least / np.trace(np.linalg.solve(noise, shape))
        for size, weight in zip(factors.SIZES[:8], factors.LOG_WEIGHTS, strict=False):
            law = stats.multivariate_t(shape=noise + least * size * shape, df=20)
            logs.append(weight + law.logpdf(value))
    null = stats.multivariate_t(shape=noise, df=20).logpdf(value)
    assert found[0] == pytest.approx(special.logsumexp(logs) - null, abs=1e-5)


@pytest.mark.parametrize("index", INDICES)
def test_the_truth_is_found_however_the_index_is_spread(index):
    found = svcm.from_formula(FORMULA, sample(600, index)).select()
    assert (found.varying, found.constant) == (["Intercept", "x"], ["z1", "z2"])


def test_units_signs_and_order_change_nothing():
    data = sample()
    changed = data.eval("y = 1e9 * y\nx = -1e-6 * x\nu = 5 - 300 * u").iloc[::-1]
    assert_close(evidence(FORMULA, changed), evidence(FORMULA, data), 1e-5)


@pytest.mark.parametrize("origin", [1.5, 3, 100, 1e4])
def test_an_intercept_can_be_constant_only_near_the_data(origin):
    data = sample(500)
    rng = np.random.default_rng(1)
    noise, wave = 0.5 * rng.normal(size=500), np.sin(2 * np.pi * data.u)
    data["x"] += origin
    for y, varying in [
        (1 + (2 + wave) * data.x, ["x"] if origin < 2 else ["Intercept", "x"]),
        (wave + 2 * data.x, ["Intercept"]),
        (wave * (data.x - origin), ["Intercept", "x"]),
    ]:
        found = svcm.from_formula(FORMULA, data.assign(y=y + noise)).select()
        assert found.varying == varying
        explained = "must vary along with x" in found.summary().as_text()
        assert explained == (origin > 2 and "x" in varying)


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.floats(-1e4, 1e4), min_size=3, max_size=3),
    st.sampled_from([FORMULA, "y ~ 0 + vc(C(firm % 2) + x + z1 + z2, u)"]),
)
def test_no_slopes_evidence_depends_on_an_origin(origins, formula):
    data, slopes = sample(), ["x", "z1", "z2"]
    moved = data.assign(**(data[slopes] + origins))
    assert_close(
        evidence(formula, moved)[slopes], evidence(formula, data)[slopes], 1e-3
    )


def test_boston_keeps_the_effect_of_the_index_wherever_zero_lies():
    slopes = ["CRIM", "RM", "TAX", "NOX", "PTRATIO", "AGE"]
    formula = f"MEDV ~ vc(1 + {' + '.join(slopes)}, np.sqrt(LSTAT))"
    data = svcm.datasets.boston.load()
    centred = data.assign(**(data[slopes] - data[slopes].mean()))
    found = [svcm.from_formula(formula, each).select() for each in (data, centred)]
    assert found[0].varying == found[1].varying
    assert found[0].varying[0] == "Intercept"
    assert_close(found[0].terms.evidence, found[1].terms.evidence, 1e-5)


def test_a_column_of_ones_is_an_intercept_under_any_name():
    data = sample().eval("x = x + 50\nlevel = 2.0")
    named = evidence("y ~ 0 + vc(level + x + z1 + z2, u)", data)
    assert_close(named, evidence(FORMULA, data))


def test_a_factor_is_one_candidate_whatever_its_coding():
    data = sample(900)
    data["g"], data["h"] = data.firm % 3, data.year % 4
    data["y"] += (data.g == 1) * np.sin(2 * np.pi * data.u)
    found = [
        evidence(f"y ~ vc(1 + x + C(g{coding}) + C(h), u) + z1 + z2", data)
        for coding in ("", ", Treatment(2)", ", Sum")
    ]
    assert found[0]["C(g)"] > 5
    assert found[0]["C(h)"] < 0
    for other in found[1:]:
        assert other.filter(like="C(g").item() == pytest.approx(
            found[0]["C(g)"], rel=1e-3
        )


def test_of_two_close_regressors_only_the_right_one_varies():
    data = sample(2000)
    data["twin"] = data.x + 0.2 * np.random.default_rng(3).normal(size=2000)
    found = svcm.from_formula("y ~ vc(1 + twin + x, u) + z1 + z2", data).select()
    assert found.varying == ["Intercept", "x"]


def test_several_indices():
    data = sample(800)
    data["y"] += data.z2 * np.cos(4 * data.v)
    model = svcm.from_formula("y ~ vc(1 + x + z2, u) + vc(1 + z1 + z2, v)", data)
    found = model.select()
    assert found.varying == ["vc(1, u)", "x", "vc(z2, v)"]
    assert list(found.fit().edf.index) == ["vc(1, u)", "vc(x, u)", "vc(z2, v)"]
    sparing = svcm.from_formula("y ~ vc(1, u) + vc(z1, v) + x + z2", data)
    assert set(sparing.select(candidates="all").varying) == {
        "Intercept",
        "vc(x, u)",
        "vc(z2, v)",
    }


def clustered(seed):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(40), 10)
    x, e = rng.normal(size=(2, 40))[:, g] + rng.normal(size=(2, 400))
    return pd.DataFrame({"y": x + e, "x": x, "u": rng.random(40)[g], "g": g})


@pytest.mark.parametrize(
    "options",
    [{"cov_type": "cluster", "cov_kwds": {"groups": "g"}}, {"cov_type": "HAC"}],
)
def test_dependence_is_not_taken_for_variation(options):
    models = [svcm.from_formula("y ~ vc(1 + x, u)", clustered(s)) for s in range(40)]
    assert sum(bool(model.select(**options).varying) for model in models) <= 6
    assert sum(bool(model.select().varying) for model in models) >= 25


@pytest.mark.parametrize("rho", [0, 0.5, 0.8])
def test_whitening_leaves_an_autoregression_no_design_effect(rho):
    shocks = np.random.default_rng(0).normal(size=(40, 2, 1000))
    samples = (
        pd.DataFrame({"y": signal.lfilter([1], [1, -rho], e), "x": x, "t": range(1000)})
        for e, x in shocks
    )
    models = (svcm.from_formula("y ~ vc(1 + x, t)", data) for data in samples)
    found = [model.select(cov_type="HAC").terms.design_effect for model in models]
    assert np.median(found, axis=0) == pytest.approx([1, 1], 0.25)


def test_the_design_effect_measures_unequal_variances():
    rng = np.random.default_rng(0)
    data = sample(20000)
    data["x"] = data.v - 0.5
    data["y"] = data.x * rng.normal(size=len(data))
    terms = svcm.from_formula("y ~ vc(x + z2, u)", data).select().terms
    assert_close(terms.design_effect, [1.8, 1], 0.05)  # E x^4 / (E x^2)^2 is 9 / 5
    assert not terms.varies.any()


@pytest.mark.parametrize("n", [2000, 100_000])
def test_a_jump_in_one_curve_does_not_spill_into_others(n):
    data = sample(n)
    data["y"] += 5 * data.x * (data.u > 0.37)
    assert svcm.from_formula(FORMULA, data).select().varying == ["Intercept", "x"]


def applied(kind):
    """A sample in which only x's coefficient varies, and the model's keywords."""
    rng = np.random.default_rng(4)
    data = sample(1000).eval("z1 = z2 + 5\ninstrument = x")
    e, shock = rng.normal(size=(2, 1000))
    if kind == "instruments":
        data["x"], e = data.x + shock, e + shock
    mean = np.sin(2 * np.pi * data.u) * data.x + 0.3 * data.z2
    y, keywords = {
        "fixed effects": (mean + e + data.firm, {"absorb": "firm"}),
        "instruments": (mean + e, {"endogenous": "x", "instruments": "instrument"}),
        "a family": (1 * (mean + e > 0), {"family": "probit"}),
        "a quantile": (mean + e, {"quantile": 0.7}),
    }[kind]
    return data.assign(y=y), keywords


@pytest.mark.parametrize(
    "kind", ["fixed effects", "instruments", "a family", "a quantile"]
)
def test_applied_models(kind):
    data, keywords = applied(kind)
    model = svcm.from_formula("y ~ vc(1 + x + z1, u)", data, **keywords)
    found = model.select()
    assert found.formula == "y ~ vc(x, u) + z1"
    expected = svcm.from_formula(found.formula, data, **keywords).fit()
    assert_close(found.fit().params, expected.params)
    assert_close(found.fit().bse, expected.bse)
    for criterion in CRITERIA[1:]:
        with pytest.raises(svcm.exceptions.OptionError, match=f"{kind}.*'robust'"):
            model.select(criterion)
