import numpy as np
import pytest
import statsmodels.formula.api as smf

import svcmstats as svcm
from svcmstats.exceptions import IdentificationError, OptionError, WeakInstrumentWarning
from tests.applied.models import IV, LINES, TERMS, build
from tests.samples import assert_close

CARD = "lwage ~ vc(1 + educ, exper) + black + smsa + south"


@pytest.mark.parametrize(
    "case",
    [
        f"{kind} {cov_type}"
        for kind in ("iv", "iv-weighted", "iv-both")
        for cov_type in ("nonrobust", "HC1", "cluster")
        if (kind, cov_type) != ("iv-both", "cluster")
    ],
)
def test_constants_with_one_instrument_each_equal_iv2sls(data, stored, case):
    kind, cov_type = case.split()
    model = build(
        "instruments and effects" if kind == "iv-both" else "instruments",
        data,
        LINES,
        instruments="w1 + w1:c",
        weights="weight" if kind == "iv-weighted" else None,
    )
    groups = {"groups": "unit", "use_correction": True}
    res = model.fit(
        cov_type=cov_type, cov_kwds=groups if cov_type == "cluster" else None
    )
    theirs = stored("linearmodels").query("model == @case")
    assert_close(res.params[theirs.term], theirs.estimate)
    assert_close(res.bse[theirs.term], theirs.se)


def test_absorbed_effects_equal_dummies_for_a_constant_term(data):
    terms, options = "vc(1, u) + x + z", {"lam": 1e-4, "knots": 6, "cov_type": "HC3"}
    res = build("instruments", data, terms, absorb="period").fit(**options)
    dummies = build("instruments", data, f"{terms} + C(period)").fit(**options)
    assert_close(res.params.x, dummies.params.x)
    assert_close(res.conf_int().loc["x"], dummies.conf_int().loc["x"])
    assert_close(res.first_stage().F, dummies.first_stage().F, 1e-5)


def test_instruments_remove_the_bias_of_least_squares(data):
    at = np.linspace(0.1, 0.9, 9)
    truth = 0.5 + 0.7 * np.sin(2 * np.pi * at)
    found = build("instruments and effects", data).fit().curves("x", at)
    biased = build("effects", data).fit("spline").curves("x", at)
    assert abs((found.estimate - truth).mean()) < 0.08
    assert (biased.estimate - truth).mean() > 0.3


def test_smoothing_does_not_follow_the_endogenous_error():
    # Least squares would see a wave in this slope, which is constant.
    rng = np.random.default_rng(0)
    u, (w, shared, own) = rng.random(4000), rng.normal(size=(3, 4000))
    x = w + shared
    y = x + 2 * np.sin(6 * np.pi * u) * shared + own
    data = {"y": y, "x": x, "w": w, "u": u}
    res = svcm.from_formula("y ~ vc(x, u)", data, endogenous="x", instruments="w").fit()
    assert res.edf.iloc[0] < 4
    assert svcm.from_formula("y ~ vc(x, u)", data).fit("spline").edf.iloc[0] > 10


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_first_stage_equals_the_usual_f(data, cov_type):
    res = svcm.from_formula("y ~ x + z", data, **IV).fit(cov_type=cov_type)
    theirs = smf.ols("x ~ z + w1 + w2", data).fit(cov_type=cov_type)
    assert_close(res.first_stage().F, [theirs.f_test("w1 = w2 = 0").fvalue])


def test_one_useful_instrument_is_weak_for_two_regressors(data):
    data["second"] = data.w1 + np.random.default_rng(0).normal(size=len(data))
    data["first"] = data.x - 0.4 * data.w2
    model = svcm.from_formula(
        "y ~ first + second", data, endogenous="first + second", instruments="w1 + w2"
    )
    with pytest.warns(WeakInstrumentWarning):
        assert model.fit().first_stage().weak.all()


def test_cards_weak_first_stage_is_marked():
    card = svcm.datasets.card.load()
    model = svcm.from_formula(CARD, card, endogenous="educ", instruments="nearc4")
    with pytest.warns(
        WeakInstrumentWarning, match=r"vc\(educ, exper\) at exper from 0"
    ):
        res = model.fit()
    table = res.first_stage(cuts=[7, 11])
    assert table.upper.tolist() == pytest.approx([6, 10, 23])
    assert table.F[0] < 1.5
    assert 7 < table.F[1] < 14
    text = str(res.summary())
    assert "First stage" in text
    assert "The instruments are weak" in text
    assert "R-squared" not in text
    figure = res.plot()
    assert "Weak instruments (F < 10)" in [
        t.get_text() for t in figure.legends[0].texts
    ]
    assert [any(p.get_hatch() for p in ax.patches) for ax in figure.axes] == [
        False,
        True,
    ]
    with pytest.raises(OptionError, match="inside exper from 0 to 23"):
        res.first_stage(cuts=[40])


def test_a_transform_of_an_endogenous_term_is_endogenous(data):
    with pytest.raises(IdentificationError, match=r"2 endogenous regressors \(x, I"):
        svcm.from_formula(
            "y ~ vc(x, u) + I(x**2)", data, endogenous="x", instruments="w1"
        )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"endogenous": "x"}, "go together"),
        ({"endogenous": "w1", "instruments": "w2"}, "not in the model"),
        ({"endogenous": "x", "instruments": "z"}, "its own instrument"),
        ({"endogenous": "u", "instruments": "w1"}, "index u cannot"),
        ({"endogenous": "x", "instruments": "I(2 * z)"}, r"cannot identify"),
        (
            {"endogenous": "x", "instruments": "unit", "absorb": "unit"},
            "and fixed effects",
        ),
    ],
)
def test_bad_instruments_are_named(data, keywords, message):
    with pytest.raises(ValueError, match=message):
        svcm.from_formula(f"y ~ {TERMS}", data, **keywords)


def test_first_stage_counts_only_instruments_that_differ(data):
    plain = build("instruments", data).fit().first_stage()
    again = build("instruments", data, instruments="w1 + w2 + I(w1 - w2)").fit()
    assert_close(again.first_stage()[["F", "df"]], plain[["F", "df"]], 1e-5)


def test_first_stage_stays_sensible_with_fewer_clusters_than_instruments(data):
    data["noise"], data["few"] = np.arange(len(data)) % 11, data.unit % 4
    model = build("instruments", data, "x + z", instruments="C(noise)")
    with pytest.warns(WeakInstrumentWarning):
        assert model.fit(cluster="few").first_stage().F.item() < 3
