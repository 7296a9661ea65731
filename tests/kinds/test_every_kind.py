"""Every kind of curve under every layer and covariance, and in every output."""

import pickle

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import svcmstats as svcm
from svcmstats.exceptions import OptionError
from svcmstats.sklearn import SVCMRegressor
from tests.kinds.samples import TERMS, cross_section, truths

pytestmark = pytest.mark.parametrize("kind", TERMS)
DATA = cross_section()
AT = {"broken": ["u"], "pinned": ["u"], "cyclic": ["hour"], "surface": ["u", "v"]}
LAYERS = {
    "weights": ({"weights": "w"}, {"cov_type": "nonrobust", "smoothing": "gcv"}),
    "effects": ({"absorb": "firm"}, {}),
    "two_clusters": ({}, {"cluster": ["firm", "wave"], "smoothing": "cv"}),
    "hac": ({"unit": "firm", "time": "wave"}, {"cov_type": "HAC"}),
    "gls": ({"unit": "firm"}, {"gls": True}),
    "instruments": ({"endogenous": "x", "instruments": "tool"}, {}),
    "quantile": ({"quantile": 0.5}, {}),
    "poisson": ({"family": "poisson"}, {}),
}


def model(kind, data=DATA, **keywords):
    return svcm.from_formula(f"{kind} ~ {TERMS[kind]} + z", data, **keywords)


def at_rows(result, kind, data=DATA, terms=None):
    return result.curves(terms, at=data[AT[kind]])


@pytest.mark.parametrize("layer", LAYERS)
def test_the_truth_is_found_and_stored(kind, layer, tmp_path):
    (keywords, options), data, truth = LAYERS[layer], DATA, truths(DATA)[kind]
    if layer == "poisson":
        means = np.exp(2.5 + 0.3 * truth * data.x)
        data = data.assign(**{kind: np.random.default_rng(0).poisson(means)})
    result = model(kind, data, **keywords).fit(**options)
    found = at_rows(result, kind)[["estimate", "lower", "upper"]]
    found /= 0.3 if layer == "poisson" else 1
    assert np.mean((found.estimate - truth) ** 2) < 0.15 * truth.var()
    assert ((found.lower <= truth) & (truth <= found.upper)).mean() > 0.7
    assert result.test_curves().pvalue.iloc[0] < 0.01
    assert "varies" in str(result.summary())
    result.save(tmp_path / "fit.svcm")
    again = svcm.load(tmp_path / "fit.svcm")
    assert_allclose(again.predict(data), result.predict(data), rtol=1e-3, atol=5e-3)


def test_selection_keeps_the_curve_and_its_options(kind):
    term = TERMS[kind].replace("vc(x", "vc(x + w")
    chosen = svcm.from_formula(f"{kind} ~ {term} + z", DATA).select()
    result = chosen.fit()
    assert TERMS[kind] in result.model.formula
    assert ("w" in result.params) == (kind != "pinned")  # held constant, that is zero
    assert at_rows(result, kind, DATA[:5]).estimate.notna().sum() == 10
    assert model(kind).select(candidates="all").fit().edf.size == 1


def test_expressions_margins_and_covariances_agree(kind):
    result, some = model(kind).fit(), DATA[:4]
    plain, doubled = at_rows(result, kind, some), at_rows(result, kind, some, "2 * x")
    assert_allclose(doubled[["estimate", "se"]], 2 * plain[["estimate", "se"]])
    margins = result.marginal_effects("x", at=some[AT[kind]].to_dict("list"))
    assert_allclose(margins[["estimate", "se"]], plain[["estimate", "se"]], rtol=1e-5)
    observed = result.marginal_effects("x", "observed")[["estimate", "se"]]
    assert_allclose(observed, result.average_effects()[["estimate", "se"]], rtol=1e-5)
    cov = result.cov_curves(at=some[AT[kind]].to_dict("list"))
    assert_allclose(np.diag(cov), plain.se**2)
    a, b = (row.squeeze()[()] for row in some[AT[kind]].values[:2])
    change = result.contrast("x", a, b).estimate
    assert change == pytest.approx(plain.estimate[1] - plain.estimate[0])
    assert result.test_curves("zero", terms="x - z").pvalue.iloc[0] < 1e-6
    assert result.test_curves(method="bootstrap", replicates=19).pvalue.iloc[0] == 0.05
    assert (result.check_moderation() < 1e-4).all(axis=None)
    wide = result.curves(band="simultaneous")
    assert (wide.upper >= result.curves().upper).all()


def test_it_beside_other_curves_and_far_from_zero(kind):
    term = TERMS[kind].replace("vc(x", "vc(1 + x") if kind != "pinned" else TERMS[kind]
    data = DATA.assign(x=DATA.x + 10)
    data[kind] += 10 * truths(DATA)[kind]
    result = svcm.from_formula(f"{kind} ~ vc(z, w) + vc(x, w) + {term}", data).fit()
    label = result.edf.index[-1]
    found, truth = at_rows(result, kind, terms=label).estimate, truths(DATA)[kind]
    assert np.var(found - truth) < 0.1 * truth.var()
    assert kind == "pinned" or found.mean() == pytest.approx(0, abs=1e-8)
    assert "varies" in str(result.summary())


def test_row_order_and_the_units_of_the_indices_do_not_matter(kind):
    moved = DATA.sample(frac=1, random_state=0).eval("u = 8 * u - 2\nv = v / 64 + 3")
    term = TERMS[kind].replace("0.4", "1.2").replace("0.5", "2").replace("24", "1440")
    other = svcm.from_formula(f"{kind} ~ {term} + z", moved.eval("hour = 60 * hour"))
    found = other.fit().fittedvalues.sort_index()
    assert_allclose(found, model(kind).fit().fittedvalues, atol=1e-6)


def test_its_knots_and_lambdas_give_the_same_fit(kind):
    result = model(kind).fit()
    again = model(kind).fit(knots=result.knots, lam=result.lam)
    assert_allclose(again.fittedvalues, result.fittedvalues, atol=1e-7)
    assert_allclose(pickle.loads(pickle.dumps(result)).edf, result.edf)


def test_scikit_learn_and_dask_give_the_same_fit(kind):
    expected = model(kind).fit()
    regressor = SVCMRegressor(f"{TERMS[kind]} + z").fit(DATA, DATA[kind])
    assert_allclose(regressor.predict(DATA), expected.fittedvalues, atol=1e-8)
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=2)
    assert_allclose(model(kind, frame).fit().curves().se, expected.curves().se, 1e-3)


def test_the_report_holds_its_plots(kind, tmp_path):
    result = model(kind).fit()
    page = result.report(tmp_path / "fit.html").read_text()
    assert ("Jumps at breaks" in page) == (kind == "broken")
    assert len(result.plot_marginal_effects().axes) == 1
    pyplot.close("all")


def test_local_linear_refuses_it_by_name(kind):
    name = {"broken": "breaks=", "pinned": "ref=", "cyclic": "period="}.get(kind, kind)
    for options in ({"method": "local_linear"}, {"bw": 0.2}):
        with pytest.raises(OptionError, match=name):
            model(kind).fit(**options)
    with pytest.raises(OptionError, match=name):
        model(kind).select("bic")
