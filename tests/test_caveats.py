"""The note on a varying intercept that the model lacks."""

import numpy as np
import pytest

import svcmstats as svcm
from tests.awkward.models import sample


@pytest.mark.parametrize("nobs", [400, 5000])
@pytest.mark.parametrize("origin", [0, 0.8, 4])
def test_an_omitted_intercept_is_named_and_only_then(nobs, origin):
    data = sample(n=nobs)
    data["x"] += origin
    data["y"] = data.u * data.x + data.z + data.w
    wave = 15 * np.hypot(1, origin) / np.sqrt(nobs) * np.sin(7 * data.u) / 3
    formula = "y ~ vc(x, u) + z"
    assert "depends on u" not in str(svcm.from_formula(formula, data).fit().notes)
    note = svcm.from_formula(formula, data.assign(y=data.y + wave)).fit().notes[0]
    assert note.startswith("y depends on u itself")
    assert note.endswith("Use: y ~ vc(x, u) + z + vc(1, u)")
