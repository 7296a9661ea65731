"""Files of format version 2 must open in every release. Mend the code, not them."""

import json

import pytest
from numpy.testing import assert_allclose

import svcmstats as svcm
from tests.storage.version2.make import CASES, FOLDER, measure

EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_a_version_2_file_gives_its_numbers(name):
    found, expected = measure(svcm.load(FOLDER / f"{name}.svcm")), EXPECTED[name]
    for key in ("facts", "groups", "dropped"):
        assert found[key] == expected[key]
    for key in ("bulk", "fitted", "predicted"):
        assert_allclose(found[key], expected[key], 1e-4, 1e-4)
