"""A far row whose zero response is predicted exactly has no say in a fit."""

import numpy as np
import pytest

import svcmstats as svcm
from tests.samples import FORMULA, sample


@pytest.mark.parametrize("family", ["poisson", "logit", "probit"])
def test_a_mean_that_underflows_changes_nothing(family):
    data = sample(400)
    counts = np.random.default_rng(0).poisson(np.exp(0.2 * data.x - 0.5 * data.z2))
    data["y"] = counts if family == "poisson" else np.minimum(counts, 1)
    near, far = data.copy(), data.copy()
    near.loc[0, ["y", "z2"]], far.loc[0, ["y", "z2"]] = (0, 100), (0, 5000)
    expected, found = (
        svcm.from_formula(FORMULA, each, family=family).fit(lam=1e-3)
        for each in (near, far)
    )
    assert found.params.to_numpy() == pytest.approx(expected.params, abs=1e-4)
    assert found.deviance == pytest.approx(expected.deviance, abs=1e-4)
    assert found.llf == pytest.approx(expected.llf, abs=1e-4)
