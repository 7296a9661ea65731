"""Files of format version 1 must open in every release. Mend the code, not them."""

import json

import pytest
from numpy.testing import assert_allclose

import svcmstats as svcm
from tests.storage.version1.make import FOLDER, NAMES, measure

EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", NAMES)
def test_a_version_1_file_gives_its_numbers(name):
    result = svcm.load(FOLDER / f"{name}.svcm")
    found, expected = measure(name, result), EXPECTED[name]
    assert found["facts"] == expected["facts"]
    assert found["labels"] == expected["labels"]
    # Iterated fits stop short of the last digits, and errors' corrections may improve.
    tolerance = 1e-3 if name in ("negative_binomial", "poisson", "quantile") else 1e-5
    for key, values in expected["estimates"].items():
        assert_allclose(found["estimates"][key], values, tolerance, tolerance)
    assert_allclose(found["errors"], expected["errors"], rtol=0.1)
    assert f"{result.nobs}" in str(result.summary())
