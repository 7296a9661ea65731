"""The interval for a new observation follows its weight and its variance."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import svcmstats as svcm
from svcmstats.exceptions import OptionError

pytestmark = pytest.mark.filterwarnings(
    "ignore::svcmstats.exceptions.ExtrapolationWarning"
)
LIMITS = ["obs_ci_lower", "obs_ci_upper"]
# The errors' standard deviation, and the column of weights.
ERRORS = {
    "precision weights": (lambda d: d.w**-0.5, "w"),
    "sampling weights": (lambda d: 1, "w"),
    "along the index": (lambda d: np.exp(2 * d.u), None),
    "with a regressor": (lambda d: np.exp(0.6 * d.x), None),
}


def rows(deviation, n, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"u": rng.random(n), "x": rng.normal(size=n)})
    data["w"] = rng.choice([1.0, 30.0], n)
    return data.assign(y=data.x * (1 + data.u) + deviation(data) * rng.normal(size=n))


def covered(result, new, **keywords):
    limits = result.get_prediction(new, **keywords).summary_frame()[LIMITS]
    return new.y.between(*limits.T.to_numpy())


@pytest.mark.parametrize("method", ["spline", "local_linear"])
@pytest.mark.parametrize("name", ERRORS)
def test_quiet_and_noisy_rows_are_covered_alike(name, method):
    deviation, weights = ERRORS[name]
    model = svcm.from_formula("y ~ vc(x, u)", rows(deviation, 3000, 0), weights=weights)
    new = rows(deviation, 4000, 1)
    inside = covered(model.fit(method), new)
    for half in (new.w > 1, new.u > 0.5, new.x > 0):
        assert inside.groupby(half).mean().between(0.92, 0.98).all()


def test_classical_intervals_are_statsmodels(tmp_path):
    data = rows(ERRORS["precision weights"][0], 200, 0)
    new = data[:20]
    theirs = smf.wls("y ~ x", data, weights=data.w).fit()
    expected = theirs.get_prediction(new, weights=new.w).summary_frame()[LIMITS]
    result = svcm.from_formula("y ~ x", data, weights=data.w).fit(cov_type="nonrobust")
    result.save(tmp_path / "fit")
    for prediction in (
        result.get_prediction(),
        result.get_prediction(new),
        result.get_prediction(new[["x"]], weights=new.w),
        svcm.load(tmp_path / "fit").get_prediction(new),
    ):
        assert_allclose(prediction.summary_frame()[LIMITS][:20], expected)


def test_a_row_of_unknown_weight_has_the_mean_variance():
    data = rows(ERRORS["precision weights"][0], 2000, 0)
    result = svcm.from_formula("y ~ x", data, weights="w").fit(cov_type="nonrobust")
    found, expected = (
        result.get_prediction({"x": [0.0]}, weights=weight).conf_int(obs=True)
        for weight in (None, 1 / np.mean(1 / data.w))
    )
    assert_allclose(found, expected)


def test_a_row_of_an_unknown_unit_is_covered():
    data = rows(lambda d: 1, 4000, 0).assign(g=np.arange(4000) // 10)
    data["y"] += 3 * np.random.default_rng(1).normal(size=400)[data.g]
    result = svcm.from_formula("y ~ vc(x, u)", data[:2000], absorb="g").fit()
    assert 0.91 < covered(result, data[2000:], effects=False).mean() < 0.99


def test_weights_need_a_weighted_model():
    data = rows(lambda d: 1, 100, 0)
    with pytest.raises(OptionError, match="weights applies only"):
        svcm.from_formula("y ~ x", data).fit().get_prediction(data, weights="w")
