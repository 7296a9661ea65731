"""A selected fit's limits are those of the model in which every candidate varies."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import svcmstats as svcm

NUMBERS = ["estimate", "se", "lower", "upper"]


@pytest.fixture
def model(data):
    data["mild"] = (
        data.z * (0.5 + 0.15 * data.u)
        + 3 * data.u * data.a
        + data.y
        - (np.sin(3 * data.u) * data.a + (1 + data.u) * data.b + 0.5 * data.z)
        - data.u * data.treated
    )
    return svcm.from_formula("mild ~ vc(a + z, u) + b", data)


@pytest.mark.parametrize("options", [{}, {"bw": 0.2}, {"cluster": "firm"}])
def test_a_constant_keeps_the_band_of_its_curve(model, options):
    chosen = model.select()
    assert chosen.constant == ["z"]
    res, full = chosen.fit(**options), model.fit(**options)
    found, wide = res.curves(band="simultaneous"), full.curves(band="simultaneous")
    assert found.term.tolist() == wide.term.tolist()
    assert_allclose(found.query("term == 'vc(z, u)'").estimate, res.params.z)
    assert_allclose(found.lower, np.minimum(wide.lower, found.estimate))
    assert_allclose(found.upper, np.maximum(wide.upper, found.estimate))
    assert_allclose(res.marginal_effects("z")[NUMBERS], res.curves("z")[NUMBERS], 1e-5)
    assert res.contrast("z", 0.1, 0.9).estimate == 0
    assert res.contrast("z", 0.1, 0.9).upper > 0.12
    assert res.average_effects("z").estimate.item() == pytest.approx(res.params.z)
    assert_allclose(res.test_curves(terms="z"), full.test_curves(terms="z"))
    assert len(res.plot().axes) == 2


def test_the_tables_say_what_constant_means(model):
    chosen = model.select()
    text = chosen.fit().summary().as_text()
    assert "z (average)" in text
    assert "b (average)" not in text
    # The true curves stray 1.5 and 0.075 from their means.
    assert 1.5 < chosen.terms.max_departure["a"] < 2.2
    assert 0.075 < chosen.terms.max_departure["z"] < 0.7
    assert "max departure" in chosen.summary().as_text()


@pytest.mark.parametrize("formula", ["vc(a + z, u) + b", "vc(z, u) + vc(b, age) + a:u"])
def test_the_bands_survive_a_file_and_a_pickle(data, model, formula, tmp_path):
    res = svcm.from_formula(f"mild ~ {formula}", data).select().fit()
    pickled = pickle.dumps(res)
    res.save(tmp_path / "fit.svcm")
    expected = res.curves()[NUMBERS]
    for again in svcm.load(tmp_path / "fit.svcm"), pickle.loads(pickled):
        assert_allclose(again.curves()[NUMBERS], expected, 1e-5)
        assert "(average)" in again.summary().as_text()
    assert "Curves" in res.report(tmp_path / "fit.html").read_text(encoding="utf-8")


def test_an_index_that_was_lost_still_has_its_effect(data):
    data["y"] = data.u + data.z + np.random.default_rng(0).normal(size=len(data))
    res = svcm.from_formula("y ~ vc(z, u) + u", data).select().fit()
    assert res.method == "linear"
    for at in 0.5, "observed":
        found = res.marginal_effects(["u", "z"], at)
        assert_allclose(found.estimate, res.params[["u", "z"]], 1e-6)
