"""Every way of summing influence rows gives the sums of the dense ones."""

import numpy as np
import pytest

import svcmstats as svcm
from svcmstats.core.groups import Groups
from svcmstats.core.influence import PanelInfluence
from tests.samples import FORMULA, assert_close, sample

NOBS = 900


@pytest.fixture(scope="module", params=["local_linear", "spline"])
def found(request):
    """Return a curve's influence, and the same as a dense matrix."""
    fit = svcm.from_formula(FORMULA, sample(NOBS)).fit(request.param)._state.fit
    slope = np.tile(fit.rows.scaling.transform[1][:, None], 7)
    influence = fit.estimands(np.linspace(0.1, 0.9, 7)[None], slope).influence
    features = influence.features
    panel = features.panel.astype(int)
    functions = features.basis.evaluate(features.u, panel)
    local = (features.x[:, None] * functions).reshape(-1, NOBS)
    dense, start = features.dense(slice(None)).T @ influence.dense, 0
    for loading, place in influence.local:
        own = local[start : (start := start + loading.shape[1])]
        dense[:, place] += np.einsum("fn,nfk->nk", own, loading[panel])
    return influence, dense


@pytest.mark.parametrize("count", [2, 40, 300, NOBS])
def test_sums_over_groups_of_any_size(found, count):
    influence, dense = found
    rng = np.random.default_rng(0)
    codes, multiplier = rng.permutation(NOBS) % count, rng.normal(size=NOBS)
    expected = np.eye(count)[:, codes] @ (dense * multiplier[:, None])
    sums = influence.sums(*Groups("", codes, count).layout, multiplier)
    assert_close(sums, expected, 1e-10)


@pytest.mark.parametrize("by_moments", [True, False])
def test_outer_products_from_moments_or_from_rows(found, by_moments, monkeypatch):
    influence, dense = found
    monkeypatch.setattr(PanelInfluence, "suits_moments", lambda _: by_moments)
    multiplier = np.random.default_rng(0).normal(size=NOBS)
    assert_close(influence.gram(multiplier), dense.T * multiplier**2 @ dense, 1e-10)
