"""What every kind of model must offer."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svcmstats as svcm
from svcmstats.exceptions import OptionError
from tests.applied.models import IV, MODELS, TERMS, build, everything
from tests.samples import assert_close

EVERY = pytest.mark.parametrize("name", MODELS)
DATA = pd.read_csv(Path(__file__).parents[1] / "reference/applied_data.csv")


@EVERY
def test_bands_tests_selection_and_prediction(data, name):
    data["idle"] = np.random.default_rng(0).normal(size=len(data))
    model = build(name, data, "vc(1 + x + idle, u) + z")
    res = model.fit("spline")
    narrow, wide = res.curves(), res.curves(band="simultaneous")
    assert (wide.lower <= narrow.lower).all()
    assert narrow.estimate.between(narrow.lower, narrow.upper).all()
    for method in "wald", "bootstrap":
        pvalues = res.test_curves(method=method).pvalue
        assert pvalues["vc(x, u)"] < 0.01 < pvalues["vc(idle, u)"]
    chosen = model.select()
    assert chosen.varying == ["Intercept", "x"]
    assert chosen.fit("spline").params.index.tolist() == ["idle", "z"]
    assert_close(res.predict(data), res.fittedvalues)
    assert_close(res.get_prediction().predicted_mean, res.fittedvalues)
    assert_close(pickle.loads(pickle.dumps(res)).bse, res.bse)
    with pytest.raises(OptionError, match="criterion='robust'"):
        model.select("bic")


@pytest.mark.parametrize(
    ("name", "shown", "hidden"),
    [
        ("effects", ["Fixed Effects", "Within R-squared", "AIC"], ["Pseudo"]),
        ("instruments", ["Endogenous", "w1, w2", "First stage"], ["R-squared", "AIC"]),
        ("poisson", ["Poisson", "Offset", "Deviance", "Pseudo R"], ["Adj. R"]),
        ("quantile", ["Quantile", "0.75", "Pseudo R"], ["Adj. R", "AIC", "Likeli"]),
    ],
)
def test_reports_show_only_what_applies(data, tmp_path, name, shown, hidden):
    res = build(name, data).fit()
    page = res.report(tmp_path / "fit.html").read_text()
    for text in str(res.summary()), page:
        assert all(each in text for each in shown)
    for text in str(res.summary()), str(svcm.compare([res])):
        assert shown[0] in text
        assert not any(each in text for each in [*hidden, "nan", "dBIC"])


@EVERY
@settings(max_examples=3, deadline=None, derandomize=True, database=None)
@given(scale=st.sampled_from([1e-4, 3.0, 1e5]), seed=st.integers(0, 99))
def test_units_and_row_order_change_nothing(name, scale, seed):
    moved = DATA.sample(frac=1, random_state=seed)
    moved = moved.assign(z=moved.z * scale, w1=moved.w1 * scale + 5, y=moved.y * scale)
    found, expected = (everything(build(name, d).fit("spline")) for d in (moved, DATA))
    found /= scale if MODELS[name][0] == "y" else 1
    found[:2] *= scale
    assert_close(found, expected, 1e-4)


@EVERY
def test_missing_values_drop_their_rows(data, name):
    holes = data.copy()
    for row, column in enumerate(["x", MODELS[name][0]]):
        holes.loc[row + 20, column] = np.nan
    found, expected = (build(name, d).fit("spline") for d in (holes, holes.dropna()))
    assert_close(everything(found), everything(expected))


@EVERY
def test_two_indices_and_none(data, name):
    data["v"] = np.random.default_rng(0).random(len(data))
    res = build(name, data, "vc(1 + x, u) + vc(z, v)").fit()
    plain = build(name, data).fit("spline")
    assert abs(res.average_effects("z").estimate.iloc[0] - plain.params.z) < plain.bse.z
    assert "Constant coefficients" in str(build(name, data, "x + z").fit().summary())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (
            {"absorb": "unit", "family": "logit"},
            "absorb cannot be combined with family",
        ),
        (
            {"absorb": "unit", "quantile": 0.5},
            "absorb cannot be combined with quantile",
        ),
        (IV | {"family": "logit"}, "endogenous cannot be combined with family"),
        (IV | {"quantile": 0.5}, "endogenous cannot be combined with quantile"),
        ({"family": "logit", "quantile": 0.5}, "family cannot be combined"),
        ({"family": "logistic"}, "'logit', 'probit'"),
        ({"family": 3}, "statsmodels' own families"),
    ],
)
def test_unsupported_models_are_refused_when_built(data, keywords, message):
    with pytest.raises(OptionError, match=message):
        svcm.from_formula(f"binary ~ {TERMS}", data, **keywords)


@pytest.mark.parametrize("name", ["instruments", "logit", "quantile"])
def test_local_linear_refuses_all_but_fixed_effects(data, name):
    with pytest.raises(OptionError, match="Use method='spline'"):
        build(name, data).fit("local_linear")
    with pytest.raises(OptionError, match="bw is an option"):
        build(name, data).fit(bw=0.1)


def test_intervals_cover_a_gentle_bend_that_is_smoothed_to_a_line():
    rng, at, covered = np.random.default_rng(0), np.linspace(0.03, 0.97, 20), []
    for _ in range(60):
        u, e = rng.random(500), rng.normal(size=500)
        data = {"u": u, "y": np.cos(3 * u) + 0.7 * e}
        band = svcm.from_formula("y ~ vc(1, u)", data).fit("spline").curves(at=at)
        covered.append(band.lower.le(np.cos(3 * at)) & band.upper.ge(np.cos(3 * at)))
    assert np.mean(covered) > 0.91
