"""Files of format version 1 must open in every release. Mend the code, not them."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import svcmstats as svcm
from svcmstats.exceptions import StorageWarning
from tests.storage.version1.make import FOLDER, NAMES, measure

EXPECTED = json.loads((FOLDER / "expected.json").read_text())
INTERCEPTS = ["Intercept", "vc(1, u)"]


def test_a_version_1_instrumented_fit_says_why_its_numbers_moved():
    name = "applied_arrays"
    with pytest.warns(StorageWarning, match="estimator has been corrected"):
        result = svcm.load(FOLDER / f"{name}.svcm")
    found, expected = measure(name, result), EXPECTED[name]
    assert found["facts"] == expected["facts"]
    assert found["labels"] == expected["labels"]
    moved = result.params - expected["estimates"]["params"]
    assert (moved.abs() < result.bse).all()
    assert f"{result.nobs}" in str(result.summary())


@pytest.mark.parametrize("name", [name for name in NAMES if name != "applied_arrays"])
def test_a_version_1_file_gives_its_numbers(name):
    result = svcm.load(FOLDER / f"{name}.svcm")
    found, expected = measure(name, result), EXPECTED[name]
    assert found["facts"] == expected["facts"]
    assert found["labels"] == expected["labels"]
    # Iterated fits stop short of the last digits, and errors' corrections may improve.
    tolerance = 1e-3 if name in ("negative_binomial", "poisson", "quantile") else 1e-5
    for key, values in expected["estimates"].items():
        assert_allclose(found["estimates"][key], values, tolerance, tolerance)
    # Under fixed effects, version 1 left the noise of the mean out of the intercept's.
    labels = [*result.params.index, *result.edf.index.repeat(2)]
    errors = np.array([found["errors"], expected["errors"]])
    levels = np.isin(labels, INTERCEPTS) & bool(result._state.design.absorbed)
    # Dependent errors are now corrected under a working model, by another estimator.
    dependent = result.cov_type in ("cluster", "HAC")
    assert_allclose(*errors[:, ~levels], rtol=0.6 if dependent else 0.1)
    assert (errors[0, levels] > errors[1, levels]).all()
    assert f"{result.nobs}" in str(result.summary())
