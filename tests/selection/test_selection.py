"""``select``, its result and the diagnostics, as users meet them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import svcmstats as svcm
from svcmstats.exceptions import IdentificationError, OptionError
from svcmstats.selection import diagnostics
from svcmstats.selection.choice import CRITERIA
from svcmstats.selection.diagnostics import strength
from tests.samples import assert_close, sample

FORMULA = "y ~ vc(1 + x + z1, u) + z2"
every_criterion = pytest.mark.parametrize("criterion", CRITERIA)


def diagnose(results):
    return diagnostics.diagnose(results._state, results.test_curves())


@every_criterion
def test_a_clear_case(criterion):
    data = sample(500)
    found = svcm.from_formula(FORMULA, data).select(criterion)
    assert (found.varying, found.constant) == (["Intercept", "x"], ["z1"])
    assert found.formula == "y ~ vc(1 + x, u) + z1 + z2"
    assert found.table.criterion.is_monotonic_increasing
    assert list(found.terms.margin > 0) == list(found.terms.varies) == [1, 1, 0]
    assert_close(
        found.fit().params, svcm.from_formula(found.formula, data).fit().params
    )
    assert max(map(len, found.summary().as_text().splitlines())) <= 80
    assert pickle.loads(pickle.dumps(found)).table.equals(found.table)


def linear_models(count):
    data, noises = sample(500), np.random.default_rng(5).normal(size=(count, 500))
    return [svcm.from_formula(FORMULA, data.assign(y=data.x + e)) for e in noises]


@pytest.mark.parametrize("criterion", [c for c in CRITERIA if c != "simplified_cv"])
def test_nothing_varies(criterion):
    found = [model.select(criterion) for model in linear_models(10)]
    linear = [each for each in found if not each.varying]
    # At the widest bandwidth, which flat curves favour, the paper's penalties charge a
    # chi-square of only 5 to 6 for a curve, so one of three often gets through.
    assert len(linear) >= (9 if criterion == "robust" else 6)
    assert linear[0].formula == "y ~ x + z1 + z2"
    assert linear[0].fit().method == "linear"


def test_plain_cross_validation_overfits_as_aic_does():
    # In so wide a window a curve is a line, which leave-one-out error keeps if its
    # chi-square exceeds 2. All three needless lines go with probability 0.84 ** 3.
    found = [model.select("simplified_cv", bw=5.0) for model in linear_models(150)]
    linear = sum(not each.varying for each in found)
    assert stats.binomtest(linear, 150, stats.chi2.cdf(2, 1) ** 3).pvalue > 0.001


@every_criterion
@pytest.mark.parametrize("varying", [[], ["x"]])
def test_a_response_without_noise(criterion, varying):
    data = sample()
    data["y"] = 1 + (2 + len(varying) * data.u) * data.x - data.z1
    # BIC* counts a curve's slope within a window as error, so needs narrow ones.
    options = {"bw": 0.05} if criterion == "bic_star" else {}
    found = svcm.from_formula(FORMULA, data).select(criterion, **options)
    assert found.varying == varying


@every_criterion
def test_all_candidates_with_a_factor(criterion):
    data = sample(900)
    data["g"], data["h"] = data.firm % 3, data.year % 3
    data["y"] += 3 * (data.g == 1) * np.sin(2 * np.pi * data.u)
    model = svcm.from_formula("y ~ vc(z1, u) + x + z2 + C(g) + C(h)", data)
    found = model.select(criterion, candidates="all")
    assert {"x", "C(g)"} <= set(found.varying) <= {"Intercept", "x", "C(g)"}
    assert len(found.varying + found.constant) == 6


@every_criterion
@pytest.mark.parametrize(
    "awkward", ["far", "outlier", "blind", "three values", "dates"]
)
def test_awkward_data(criterion, awkward):
    data = sample(400)
    if awkward == "far":
        data["z1"] += 1e4
    elif awkward == "outlier":
        data.loc[0, "u"] = 500
    elif awkward == "blind":
        data["y"] -= data.z1 * (data.u < 0.4)
        data["z1"] *= data.u >= 0.4
    elif awkward == "three values":
        data["u"] = (3 * data.u).astype(int)
    else:
        data["u"] = pd.Timestamp("2000") + pd.to_timedelta(data.u * 9000, "D")
    found = svcm.from_formula(FORMULA, data).select(criterion)
    assert np.isfinite(found.table.criterion).all()
    assert "x" in found.varying
    # Plain CV overfits by nature, and the paper's rules depend on a regressor's origin.
    if criterion == "robust" or (awkward != "far" and criterion != "simplified_cv"):
        assert "z1" in found.constant


def test_terms_that_cannot_vary_are_held_constant():
    model = svcm.from_formula(
        "y ~ vc(x, u) + x:I(u > 2 * v) + z1 + z2 + u", sample(500)
    )
    found = model.select(candidates="all")
    assert "x" in found.varying
    assert "Intercept" in found.constant
    assert "Held constant: Intercept" in found.summary().as_text()


@pytest.mark.parametrize("criterion", ["robust", "bic"])
def test_thirty_candidates(criterion):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(2000, 30))).add_prefix("x")
    terms, data["u"] = " + ".join(data), rng.random(2000)
    data["y"] = (
        data.x3 * np.sin(6 * data.u) + 4 * data.x20 * data.u + rng.normal(size=2000)
    )
    found = svcm.from_formula(f"y ~ vc({terms}, u)", data).select(criterion)
    assert found.varying == ["x3", "x20"]


def test_fit_keeps_rows_weights_and_covariance():
    data = sample(400)
    data["y"] = data.x + np.random.default_rng(5).normal(size=400)
    data.loc[:9, "u"], data.loc[10:14, "firm"] = np.nan, np.nan
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
    found = svcm.from_formula(FORMULA, data, weights="w").select(**errors)
    expected = svcm.from_formula("y ~ x + z1 + z2", data[15:], weights="w").fit(
        **errors
    )
    assert found.fit().nobs == 385
    assert_close(found.fit().bse, expected.bse)
    assert found.fit(cov_type="HC1").cov_type == "HC1"


@every_criterion
def test_arrays(criterion):
    data = sample(500).assign(one=1.0)
    found = svcm.SVCM(data.y, data[["one", "x", "z1"]], data.u, data[["z2"]]).select(
        criterion
    )
    assert (found.varying, found.formula) == (["one", "x"], None)
    assert set(found.fit("spline").params.index) == {"z1", "z2"}


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"criterion": "aic"}, "'robust', 'bic'"),
        (FORMULA, {"candidates": "some"}, "'vc', 'all'"),
        (FORMULA, {"bw": 0.1}, "bw does not apply"),
        (FORMULA, {"kernel": "gaussian"}, "kernel does not apply"),
        ("y ~ x", {"candidates": "all"}, "no vc term"),
        *(
            ("y ~ vc(x, u) + vc(z1, v)", {"criterion": c}, "several indices.*'robust'")
            for c in CRITERIA[1:]
        ),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(OptionError, match=message):
        svcm.from_formula(formula, sample()).select(**options)


def test_too_few_rows_to_free_every_term():
    with pytest.raises(IdentificationError, match="more rows"):
        svcm.from_formula("y ~ vc(x, u) + z1 + z2", sample(8)).select(candidates="all")


@pytest.mark.parametrize("criterion", ["robust", "bic"])
def test_the_plot_and_summary_show_each_term_as_text(criterion):
    data = sample().rename(columns={"x": "$<b>$"})
    found = svcm.from_formula('y ~ vc(1 + Q("$<b>$") + z1, u) + z2', data).select(
        criterion
    )
    panel = Figure().subplots()
    found.plot(panel).draw_without_rendering()
    labels = [label.get_text() for label in panel.get_yticklabels()]
    assert labels == ["Intercept", r"\$<b>\$", "z1"]
    drawn = np.concatenate([line.get_xdata() for line in panel.lines[:2]])
    assert_close(drawn, found.terms["evidence" if criterion == "robust" else "margin"])
    assert "<b>" not in found.summary().as_html()


def test_diagnostics_agree_with_select():
    model = svcm.from_formula(FORMULA, sample())
    results, chosen = model.fit("local_linear"), model.select()
    found, scores = (
        diagnose(results),
        results.bic_table().set_index("constant").criterion,
    )
    assert_close(found.bic_change, scores[["Intercept", "x", "z1"]] - scores[""])
    assert_close(found.evidence, chosen.terms.evidence)
    assert found.varies.tolist() == chosen.terms.varies.tolist()
    assert found.notes == [f"Suggested model: {chosen.formula}"]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (FORMULA, {"bw": 50.0}),
        (FORMULA, {"method": "spline"}),
        ("y ~ vc(1 + x, u) + vc(z1, v) + z2", {}),
    ],
)
def test_every_fit_has_a_bic_that_finds_the_constant(formula, options):
    found = diagnose(svcm.from_formula(formula, sample()).fit(**options))
    assert list(found.bic_change > 0) == list(found.varies) == [True, True, False]


def test_diagnostics_say_which_verdict_to_trust():
    data = sample(400)
    data["u"] = data.firm / 30
    data["y"] = (
        data.x + np.random.default_rng(2).normal(size=30)[data.firm] + data.z2 / 2
    )
    model = svcm.from_formula("y ~ vc(1 + x, u)", data)
    found = diagnose(
        model.fit(bw=0.05, cov_type="cluster", cov_kwds={"groups": "firm"})
    )
    assert (list(found.bic_change > 0), found.varies.any()) == ([True, False], False)
    assert "constant despite the BIC, which ignores clustered" in found.notes[0]


def test_the_summary_names_each_term_whose_test_and_verdict_differ():
    formula = "MEDV ~ vc(1 + CRIM + RM + TAX + NOX + PTRATIO + AGE, np.sqrt(LSTAT))"
    results = svcm.from_formula(formula, svcm.datasets.boston.load()).fit()
    notes = results.summary().extra_txt.split("\n")
    named = " ".join(n.split(":")[0] for n in notes if "despite the p-value" in n)
    rejected = results.test_curves().pvalue.to_numpy() < 0.05
    differ = rejected != diagnose(results).varies
    slopes = ["CRIM", "RM", "TAX", "NOX", "PTRATIO", "AGE"]
    assert [slope in named for slope in slopes] == list(differ[1:])
    assert "TAX" in named


@pytest.mark.parametrize("n", [8, 10, 15, 25])
@pytest.mark.parametrize("response", ["y", "I(0 * y)", "I(0 * y + 3)"])
def test_diagnostics_of_the_smallest_fits(n, response):
    model = svcm.from_formula(f"{response} ~ vc(1 + x + z1, u)", sample(n))
    found = diagnose(model.fit(bw=2.0))
    assert np.isfinite([found.evidence, found.bic_change]).all()
    assert response == "y" or not found.varies.any()


def test_a_model_without_curves_has_no_diagnostics():
    results = svcm.from_formula("y ~ x", sample()).fit()
    assert diagnose(results).evidence.shape == (0,)
    with pytest.raises(OptionError, match="no vc term"):
        results.bic_table()


def test_strength():
    words = [strength(x) for x in (-2, 0.5, 2, 4, 50, np.nan)]
    assert words == ["none", "weak", "moderate", "strong", "very strong", "unknown"]
