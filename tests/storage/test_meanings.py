"""A version 1 fit keeps its meaning, where its formula now has another or none."""

import json

import pytest
from numpy.testing import assert_allclose

import svcmstats as svcm
from svcmstats.exceptions import StorageWarning
from tests.storage.meanings.make import CASES, FOLDER, measure

EXPECTED = json.loads((FOLDER / "expected.json").read_text())
pytestmark = pytest.mark.filterwarnings(
    "ignore::svcmstats.exceptions.ExtrapolationWarning"
)


def assert_means(result, expected):
    found = measure(result)
    for key in ("facts", "groups"):
        assert found[key] == expected[key]
    for key in ("bulk", "fitted", "predicted"):
        assert_allclose(found[key], expected[key], 1e-4, 1e-4)
    assert all(each.positions is None for each in result._state.problem.assumed.groups)


@pytest.mark.parametrize("name", [name for name in CASES if name != "exogenous_square"])
def test_a_file_keeps_its_meaning_even_when_saved_again(name, tmp_path):
    result = svcm.load(FOLDER / f"{name}.svcm")
    assert_means(result, EXPECTED[name])
    result.save(tmp_path / "again")
    assert_means(svcm.load(tmp_path / "again"), EXPECTED[name])


def test_an_instrumented_file_keeps_its_exogenous_terms(tmp_path):
    with pytest.warns(StorageWarning, match="differ by up to"):
        result = svcm.load(FOLDER / "exogenous_square.svcm")
    found, expected = measure(result), EXPECTED["exogenous_square"]
    assert found["facts"] == expected["facts"]
    assert len(result._state.design.endogenous) == 1
    # Only the correction of the estimator moves the fit.
    assert_allclose(found["fitted"], expected["fitted"], atol=0.02)
    result.save(tmp_path / "again")
    assert_means(svcm.load(tmp_path / "again"), found)


def test_a_zero_that_meant_nothing_leaves_the_formula():
    formula = svcm.load(FOLDER / "zero_plus.svcm").model.formula
    assert formula == "y ~ vc(C(g), u) + x"
