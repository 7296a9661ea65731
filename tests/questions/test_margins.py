"""Marginal effects, against differences of predict and statsmodels."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import svcmstats as svcm
from svcmstats.exceptions import DataError, OptionError, SparseDataWarning

TERMS = "vc(1 + a + treated, u) + age + I(age**2) + np.log(income) + g + a:g"
KINDS = {
    "linear": ("y", {}),
    "weighted": ("y", {"weights": "weight"}),
    "quantile": ("y", {"quantile": 0.3}),
    "logit": ("binary", {"family": "logit"}),
    "probit": ("binary", {"family": "probit"}),
    "poisson": ("count", {"family": "poisson", "offset": "np.log(income)"}),
    "effects": ("count", {"family": "poisson", "absorb": "firm"}),
}
CHANGES = {"treated": [(0, 1)], "g": [("p", "q"), ("p", "r")]}


def by_predict(res, rows, variable, weights=None):
    step = 1e-6 * rows[variable].abs() if variable not in CHANGES else None
    pairs = CHANGES.get(variable) or [(rows[variable] - step, rows[variable] + step)]
    for low, high in pairs:
        before, after = (res.predict(rows.assign(**{variable: v})) for v in (low, high))
        change = (after - before) / (1 if step is None else high - low)
        yield np.average(change, weights=weights)


@pytest.mark.parametrize("kind", KINDS)
def test_effects_equal_differences_of_predict(data, kind):
    response, keywords = KINDS[kind]
    res = svcm.from_formula(f"{response} ~ {TERMS}", data, **keywords).fit()
    names = ["a", "age", "income", "treated", "g"]
    for at, where, rows in [
        ("observed", None, data),
        (
            "observed",
            "treated == 1 and g != 'r'",
            data.query("treated == 1 and g != 'r'"),
        ),
        (0.4, data.age > 40, data[data.age > 40].assign(u=0.4)),
    ]:
        found = res.marginal_effects(names, at, where)
        weights = rows.weight if kind == "weighted" else None
        expected = [e for name in names for e in by_predict(res, rows, name, weights)]
        assert found.term.tolist() == [*names[:4], "g[T.q]", "g[T.r]"]
        assert_allclose(found.estimate, expected, 1e-4, 1e-8)


@pytest.mark.parametrize("at", ["observed", 0.3])
@pytest.mark.parametrize("family", ["Gaussian", "Binomial", "Poisson"])
def test_errors_equal_the_delta_method_on_a_glm(data, family, at):
    response = {"Gaussian": "y", "Binomial": "binary", "Poisson": "count"}[family]
    family = getattr(sm.families, family)()
    model = svcm.from_formula(f"{response} ~ {TERMS}", data, family=family)
    res = model.fit(lam=1e12, cov_type="HC0")
    straight = TERMS.replace("vc(1 + a + treated, u)", "(a + treated) * u")
    glm = smf.glm(f"{response} ~ {straight}", data, family=family).fit(cov_type="HC0")
    rows = data if at == "observed" else data.assign(u=at)

    def gradient(**changes):
        columns = glm._transform_predict_exog(rows.assign(**changes))[0]
        columns = np.asarray(columns)
        return family.link.inverse_deriv(columns @ glm.params) @ columns / len(rows)

    slopes = [
        (gradient(**{v: rows[v] + 1e-5}) - gradient(**{v: rows[v] - 1e-5})) / 2e-5
        for v in ("a", "age", "income", "u")
    ]
    slopes += [gradient(treated=1) - gradient(treated=0)]
    slopes += [gradient(g=level) - gradient(g="p") for level in "qr"]
    found = res.marginal_effects(["a", "age", "income", "u", "treated", "g"], at)
    assert_allclose(found.se, [np.sqrt(s @ glm.cov_params() @ s) for s in slopes], 2e-3)


@pytest.mark.parametrize("method", ["spline", "local_linear"])
def test_a_plain_regressor_has_its_curve_for_an_effect(data, method):
    res = svcm.from_formula("y ~ vc(1 + a + b, u) + z", data).fit(
        method, cluster="firm"
    )
    numbers = ["estimate", "se", "lower", "upper"]
    found = res.marginal_effects("a", band="simultaneous")
    assert_allclose(found[numbers], res.curves("a", band="simultaneous")[numbers], 1e-4)
    found = res.marginal_effects("a", "observed")
    assert_allclose(found[numbers], res.average_effects("a")[numbers], 1e-3)
    assert res.marginal_effects().term.unique().tolist() == ["a", "b"]


def test_the_index_moves_in_every_term_that_uses_it(data):
    formula = "binary ~ vc(a, np.log(age)) + I(age**2) + b:age + vc(z, u)"
    res = svcm.from_formula(formula, data, family="logit").fit(lam=1e-4)
    rows = data.assign(age=50.0)
    expected = [e for name in ("a", "b", "age") for e in by_predict(res, rows, name)]
    found = res.marginal_effects(["a", "b", "age"], np.log(50))
    assert_allclose(found.estimate, expected, 1e-4)
    found = res.marginal_effects("a", {"u": [0.5]})
    assert_allclose(found.estimate, [*by_predict(res, data.assign(u=0.5), "a")], 1e-5)
    found = res.marginal_effects("age", "observed", "21 < age < 69")
    rows = data.query("21 < age < 69")
    assert_allclose(found.estimate, [*by_predict(res, rows, "age")], 1e-4)


def test_each_kind_of_variable_gets_its_own_change(data):
    data = data.assign(sex=data.treated + 1, flag=data.z > 0, size=data.firm % 3)
    data.loc[:9, "y"], data.loc[:4, "income"] = np.nan, -1.0
    terms = "sex + flag + C(size) + C(g, Treatment('q')) + I(age > 65) + np.log(income)"
    res = svcm.from_formula(f"y ~ vc(a, u) + {terms} + bs(b, df=4)", data).fit()
    names = ["sex", "flag", "size", "g", "age", "np.log(income)"]
    found = res.marginal_effects(names, "observed").set_index("term")
    expected = {
        "sex": "sex",
        "flag": "flag",
        "size[T.1]": "C(size)[T.1]",
        "size[T.2]": "C(size)[T.2]",
        "g[T.p]": "C(g, Treatment('q'))[T.p]",
        "g[T.r]": "C(g, Treatment('q'))[T.r]",
        "I(age > 65)": "I(age > 65)[T.True]",
        "np.log(income)": "np.log(income)",
    }
    assert found.index.tolist() == list(expected)
    assert_allclose(found.estimate, res.params[[*expected.values()]], 1e-6)
    assert res.marginal_effects("C(size)[T.2]", 0.5).term.tolist() == ["C(size)[T.2]"]
    assert res.marginal_effects("b", "observed").estimate[0] == pytest.approx(
        1.5, abs=0.2
    )


def test_outliers_and_filled_values_leave_slopes_as_they_are(data):
    data.loc[0, "u"], data["z"] = 1e4, data.z.where(data.age > 30)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SparseDataWarning)
        res = svcm.from_formula("y ~ vc(1, u) + z.fillna(0)", data).fit(lam=1e-16)
    slope = res.curves("Intercept", 0.5, deriv=1).estimate
    assert_allclose(res.marginal_effects("u", 0.5).estimate, slope, 1e-3)
    found = res.marginal_effects("z", "observed").estimate
    assert_allclose(found, res.params.iloc[0] * data.z.notna().mean(), 1e-6)


def test_lags_move_with_their_variable_and_group_means_stay(data):
    data["time"] = data.groupby("firm").cumcount()
    terms = "vc(a, u) + lag(a) + np.exp(lag(a, 2)) + b"
    terms += " + I(b.groupby(firm).transform('mean'))"
    res = svcm.from_formula(f"y ~ {terms}", data, unit="firm", time="time").fit()
    moved = res.predict(data.assign(a=data.a + 1e-6)) - res.predict(data)
    found = res.marginal_effects(["a", "lag(a)", "b"], "observed").estimate
    assert_allclose(found, [moved.mean() / 1e-6, *res.params[["lag(a)", "b"]]], 1e-4)


def test_arrays_partitions_and_stored_fits_give_the_same_effects(data, tmp_path):
    frames = pytest.importorskip("dask.dataframe")
    res = svcm.from_formula(f"y ~ {TERMS}", data).fit(lam=1.0)
    res.save(tmp_path / "fit.svcm")
    split = svcm.from_formula(f"y ~ {TERMS}", frames.from_pandas(data, 3)).fit(lam=1.0)
    for other in svcm.load(tmp_path / "fit.svcm"), split:
        for at in "observed", 0.5:
            found, expected = (
                r.marginal_effects(["age", "g", "treated"], at, "a > 0")
                for r in (other, res)
            )
            assert_allclose(
                found[["estimate", "se"]], expected[["estimate", "se"]], 1e-4
            )
    arrays = svcm.SVCM(data.y, data[["a", "b"]].to_numpy(), data.u).fit()
    assert_allclose(
        arrays.marginal_effects("x2").estimate, arrays.curves("x2").estimate
    )


def test_an_effect_that_needs_an_unidentified_curve_is_nan(data):
    data["treated"] *= data.u > 0.5
    with pytest.warns(SparseDataWarning):
        res = svcm.from_formula("y ~ vc(1 + treated + a, u)", data).fit()
    with pytest.warns(SparseDataWarning, match="leaves out"):
        found = res.marginal_effects("treated", "observed").estimate
    assert_allclose(found, res.average_effects("treated").estimate, 1e-6)
    with pytest.warns(SparseDataWarning, match="leaves out"):
        assert res.marginal_effects("treated", "observed", "u < 0.3").se.isna().all()
    with pytest.warns(SparseDataWarning, match="1 point"):
        found = res.marginal_effects(["treated", "a"], [0.2, 0.8])
    assert found.estimate.isna().tolist() == [True, False, False, False]
    assert res.marginal_effects("treated", "observed", "treated == 1").se[0] < 0.3


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"variable": "agee"}, OptionError, "Did you mean 'age'"),
        ({"variable": "firm"}, DataError, r"np.floor\(firm / 2\) has no slope"),
        ({"where": "nobody == 1"}, OptionError, "nobody"),
        ({"where": "age"}, OptionError, "true or false"),
        ({"where": "age > 100"}, OptionError, "none of the model's rows"),
        ({"at": "observed", "band": "simultaneous"}, OptionError, "no band"),
        ({"at": {"v": 1}}, OptionError, "at='v'"),
    ],
)
def test_a_bad_question_is_refused(data, arguments, error, message):
    res = svcm.from_formula("y ~ vc(a, u) + age + np.floor(firm / 2)", data).fit()
    with pytest.raises(error, match=message):
        res.marginal_effects(**arguments)


@pytest.mark.parametrize("term", ["diff(np.log(cpi))", "np.log(cpi / lag(cpi))"])
def test_a_variable_that_enters_only_as_a_change_is_refused(term):
    macro = svcm.datasets.macrodata.load()
    res = svcm.from_formula(f"tbilrate ~ {term}", macro, time="date").fit()
    with pytest.raises(OptionError, match="only through its change over time"):
        res.marginal_effects("cpi", at="observed")
    (estimate,) = res.marginal_effects().estimate
    assert estimate == pytest.approx(res.params[term])
