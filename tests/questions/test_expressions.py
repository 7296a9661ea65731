"""Expressions in curves, against reparametrised models and textbook formulas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from patsy import DesignInfo
from scipy import optimize, stats

import svcmstats as svcm
from svcmstats.exceptions import OptionError, SparseDataWarning
from svcmstats.reporting.cells import latex, number
from tests.applied.conftest import REFERENCE
from tests.applied.models import MODELS, build

FORMULA = "y ~ vc(1 + a + b, u) + z"
AT, NUMBERS = [0.2, 0.5, 0.8], ["estimate", "se", "lower", "upper"]


@pytest.mark.parametrize("errors", [{}, {"cov_type": "HC0"}])
@pytest.mark.parametrize("smoothing", [{"bw": 0.2}, {"lam": 0, "knots": 3}])
def test_a_sum_equals_the_reparametrised_model(data, smoothing, errors):
    res = svcm.from_formula(FORMULA, data).fit(**smoothing, **errors)
    formula = "I(y - a) ~ vc(1 + a + I(b - a), u) + z"
    other = svcm.from_formula(formula, data).fit(**smoothing, **errors)
    for ask in (
        lambda r, term: r.curves(term, AT)[["estimate", "se"]],
        lambda r, term: r.curves(term, AT, deriv=1)[["estimate", "se"]],
        lambda r, term: r.average_effects(term)[["estimate", "se"]],
        lambda r, term: r.contrast(term, 0.2, 0.9)[["estimate", "se"]],
    ):
        assert_allclose(ask(res, "a + b - 1"), ask(other, "a"), 1e-4)


@pytest.mark.parametrize("null", ["zero", "constant", "linear"])
@pytest.mark.parametrize("method", ["wald", "bootstrap"])
def test_a_test_of_a_sum_equals_the_reparametrised_one(data, null, method):
    found, expected = (
        svcm.from_formula(formula, data)
        .fit(cov_type="nonrobust")
        .test_curves(null, method, terms=term)
        for formula, term in [
            (FORMULA, "a + b - 2"),
            ("I(y - 2 * a) ~ vc(1 + a + I(b - a), u) + z", "a"),
        ]
    )
    assert found.index.tolist() == ["a + b - 2"]
    assert_allclose(found, expected, 1e-5)


def lines(data):
    """The model with straight curves, here and by OLS, at u = 0.3."""
    res = svcm.from_formula(FORMULA, data).fit(lam=1e12, cov_type="nonrobust")
    return res, smf.ols("y ~ (a + b) * c + z", data.assign(c=data.u - 0.3)).fit()


def test_a_nonlinear_expression_follows_the_delta_method(data):
    res, ols = lines(data)
    a, b, z = ols.params[names := ["a", "b", "z"]]
    slopes = np.array([np.exp(a) * b, np.exp(a), 2 * z])
    found = res.curves("np.exp(a) * b + z ** 2", 0.3).iloc[0]
    assert found.estimate == pytest.approx(np.exp(a) * b + z**2)
    cov = ols.cov_params().loc[names, names]
    assert found.se == pytest.approx(np.sqrt(slopes @ cov @ slopes), 1e-4)
    slope = res.curves("a * b", 0.3, deriv=1).estimate[0]
    assert slope == pytest.approx(a * ols.params["b:c"] + b * ols.params["a:c"], 1e-4)


@pytest.mark.parametrize(
    ("text", "top", "bottom"),
    [
        ("b / (a - 0.3)", "b", "a - 0.3"),
        ("b / (0.3 - a)", "b", "0.3 - a"),
        ("a / (z - 0.3) + b / (z - 0.3)", "a + b", "z - 0.3"),
        ("b * (a - 0.3) ** -1", "b", "a - 0.3"),
    ],
)
def test_a_ratio_has_fiellers_limits(data, text, top, bottom):
    res, ols = lines(data)
    found = res.curves(text, 0.3).iloc[0]

    def excess(ratio):
        test = ols.t_test(f"({top}) - ({ratio:.14f}) * ({bottom})")
        return abs(test.tvalue.item()) - stats.t.ppf(0.975, ols.df_resid)

    ends = (found.estimate - 1e3, found.estimate + 1e3)
    expected = [optimize.brentq(excess, found.estimate, end) for end in ends]
    assert_allclose([found.lower, found.upper], expected, 1e-3)


def test_a_denominator_that_may_be_zero_leaves_a_ratio_unbounded(data):
    res = svcm.from_formula(FORMULA, data).fit()
    ratio, bottom = res.curves("a / (b - 1.5)"), res.curves("b - 1.5")
    doubtful = (bottom.lower < 0) & (bottom.upper > 0)
    assert 0 < doubtful.sum() < len(doubtful)
    assert (np.isneginf(ratio.lower) == doubtful).all()
    assert (np.isposinf(ratio.upper) == doubtful).all()
    assert res.average_effects("a / (b - 1.5)").upper.item() == np.inf
    assert res.contrast("a / (b - 1.5)", 0.05, 0.5).lower == -np.inf

    ax = res.plot("a / (b - 1.5)").axes[0]
    heights = np.vstack([p.vertices for c in ax.collections for p in c.get_paths()])
    low, high = ax.get_ylim()
    assert np.isfinite(heights).all()
    assert heights[:, 1].min() < low < high < heights[:, 1].max()
    assert high - low < 100
    assert np.isnan(ax.lines[0].get_ydata()).any()  # no line joins the pole's sides
    assert latex(number(-np.inf)) == r"$-\infty$"


def test_a_ratio_is_zero_as_its_numerator_is(data):
    res = svcm.from_formula(FORMULA, data).fit()
    ratio, top = res.average_effects(["(a - 0.6) / z", "a - 0.6"]).pvalue
    assert ratio == pytest.approx(top)
    tests = res.test_curves("zero", terms=["(a - 0.6) / b", "a - 0.6"])
    assert_allclose(*tests.to_numpy())


def test_proportional_curves_have_a_constant_ratio(data):
    data["y"] += (2 + 2 * data.u - np.sin(3 * data.u)) * data.a + 3 * data.u * (
        2 * data.a + data.b
    )
    tests = (
        svcm.from_formula(FORMULA, data)
        .fit()
        .test_curves(terms=["a / b", "a - b", "a / (b + 5)"])
    )
    assert (tests.pvalue > 0.01).tolist() == [True, False, False]


def test_cov_curves_equals_that_of_ols(data):
    res, ols = lines(data)
    cov = res.cov_curves(["a", "b"], [0.3, 0.7])
    assert cov.index[1] == ("vc(a, u)", 0.7)
    rows = ["a", "a + 0.4 * a:c", "b", "b + 0.4 * b:c"]
    contrasts = DesignInfo(ols.model.exog_names).linear_constraint(rows).coefs
    assert_allclose(cov, contrasts @ ols.cov_params().values @ contrasts.T, 1e-4)


@pytest.mark.parametrize("method", ["spline", "local_linear"])
@pytest.mark.parametrize("errors", [{}, {"cluster": "firm"}, {"cov_type": "HAC"}])
def test_every_covariance_gives_expressions_the_limits_of_curves(data, method, errors):
    res = svcm.from_formula(FORMULA, data).fit(method, **errors)
    plain, moved = (res.curves(t, AT, band="simultaneous") for t in ("a", "2 * a + 1"))
    assert_allclose(moved[NUMBERS], 2 * plain[NUMBERS] + [1, 0, 1, 1])
    table = res.curves(["a", "a / b"], AT)
    assert_allclose(np.diag(res.cov_curves(["a", "a / b"], AT)), table.se**2)
    assert ((table.lower < table.estimate) & (table.estimate < table.upper)).all()
    assert_allclose(res.curves(["a", "a / b"], AT, band=None).estimate, table.estimate)


@pytest.mark.parametrize("name", MODELS)
def test_every_layer_takes_expressions(name):
    res = build(name, pd.read_csv(REFERENCE / "applied_data.csv")).fit()
    x, z = res.curves("x", AT).estimate, res.params.z
    assert_allclose(res.curves("x / (3 - z)", AT).estimate, x / (3 - z))
    assert res.test_curves("zero", terms="x + z - 9").pvalue.item() < 1e-3
    assert res.marginal_effects("x", "observed").se.item() > 0


def test_names_need_not_be_python(data):
    data = data.rename(columns={"a": "my a", "z": "lambda"}).assign(b1=data.age)
    formula = (
        'y ~ vc(1 + Q("my a") + C(g) + b + b:b1 + np.log(income), u) + Q("lambda")'
    )
    res = svcm.from_formula(formula, data).fit(lam=1.0)
    one = lambda term: res.curves(term, 0.4, band=None).estimate[0]  # noqa: E731
    for first, second in [
        ("C(g)[T.q]", "vc(C(g)[T.r], u)"),
        ("b:b1", "b"),
        ("np.log( income )", "vc(1,u)"),
        ('Q("my a")', "Intercept"),
    ]:
        assert one(f"{first}-{second}") == pytest.approx(one(first) - one(second))
    assert one("Q('my a') * Q('C(g)[T.q]')") == pytest.approx(
        one('Q("my a")') * one("C(g)[T.q]")
    )
    assert one("b + Q('lambda')") == pytest.approx(one("b") + res.params.iloc[0])


def test_an_exact_name_wins_over_parsing(data):
    x = data[["a", "b", "z"]].rename(columns={"z": "a - b"})
    res = svcm.SVCM(data.y, x, data.u).fit()
    assert res.curves("a - b", 0.5).term[0] == "vc(a - b, u)"
    assert (
        res.curves("a-b + 0", 0.5).estimate[0]
        < 0
        < res.curves("a - b", 0.5).estimate[0]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + c", "'c' is not a curve or a constant"),
        ("a + g", "'g' names several constants"),
        ("a + z", "mixes curves along u and age"),
        ("a ^ 2", "nor an expression"),
        ("a +", "nor an expression"),
        ("print(a)", "nor an expression"),
        ("a.real", "nor an expression"),
        ("1 + 2", "is not a curve"),
        ("2 * b", "is not a curve"),
    ],
)
def test_a_bad_expression_is_refused(data, text, message):
    res = svcm.from_formula("y ~ vc(a, u) + vc(z, age) + b + g", data).fit(lam=1.0)
    with pytest.raises(OptionError, match=message):
        res.curves(text)


def test_undefined_values_and_repeated_restrictions_are_named(data):
    res = svcm.from_formula(FORMULA, data).fit()
    with pytest.warns(SparseDataWarning, match="undefined"):
        found = res.curves("log(b - 1.5)", [0.1, 0.9])
    assert found.upper.isna().tolist() == [True, False]
    with pytest.warns(SparseDataWarning, match="undefined"):
        assert res.test_curves(terms="log(b - 1.5)").pvalue.isna().all()
    # Only the unsmoothed curve passes this bound.
    bound = res.curves("a").estimate.max() + 0.01
    assert res.test_curves(terms=f"log({bound} - a)").pvalue.notna().all()
    with pytest.raises(OptionError, match="follows from the rest"):
        res.test_curves(terms=["a", "b", "a - b"], joint=True)
    assert res.test_curves(terms=["a + b", "a - b"], joint=True).pvalue.item() < 0.01


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.sampled_from([1e-6, 1e6]), st.floats(-1e3, 1e3), st.integers(0, 99))
def test_a_ratio_ignores_scale_shift_and_row_order(scale, shift, seed):
    data = svcm.datasets.simulate("A", 200, c=2)
    other = data.assign(y=data.y * scale, u=data.u + shift).sample(
        frac=1, random_state=seed
    )
    first, second = (
        svcm.from_formula("y ~ vc(x1 + x2, u) + x3", each).fit().curves("x1 / x2")
        for each in (data, other)
    )
    assert_allclose(first[NUMBERS], second[NUMBERS], 1e-3, 1e-4)
