"""GCV where the influential rows are also the noisy ones."""

import numpy as np
import pandas as pd
import pytest

import svcmstats as svcm
from svcmstats.reporting.sensitivity import criterion_profile


def noisy_line(rng):
    u, x = rng.random(600), rng.lognormal(size=600)
    y = (1 + u) * x + x * rng.standard_t(4, 600)
    return pd.DataFrame({"y": y, "x": x, "u": u})


def spline_error(data, **options):
    res = svcm.from_formula("y ~ vc(1 + x, u)", data).fit("spline", **options)
    at = np.linspace(0.05, 0.95, 30)
    return np.mean((res.curves("x", at=at).estimate - (1 + at)) ** 2)


def test_noisy_influential_rows_do_not_bend_a_line():
    rng, errors = np.random.default_rng(0), []
    for _ in range(12):
        data = noisy_line(rng)
        errors.append([spline_error(data), spline_error(data, cov_type="nonrobust")])
    robust, plain = np.mean(errors, axis=0)
    assert robust < plain / 2


def test_equal_variances_keep_the_plain_criterion():
    model = svcm.from_formula("y ~ vc(1 + x2, u)", svcm.datasets.simulate("B.1", 500))
    plain = model.fit("spline", cov_type="nonrobust").lam
    assert model.fit("spline").lam.to_numpy() == pytest.approx(plain.to_numpy())


@pytest.mark.parametrize("seed", range(3))
def test_the_plotted_criterion_is_least_at_the_robust_choice(seed):
    data = noisy_line(np.random.default_rng(seed))
    data["y"] += 2 * np.sin(6 * data.u) * data.x
    res = svcm.from_formula("y ~ vc(1 + x, u)", data).fit("spline")
    profile = criterion_profile(res._state)
    assert "robust GCV" in profile.name
    assert profile.used[1] < 0.1 < profile.scores[0]
