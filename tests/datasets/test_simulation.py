import numpy as np
import pytest
from numpy.testing import assert_allclose

from svcmstats.datasets import full_formula, simulate, true_curves, true_varying
from svcmstats.design import FormulaSource
from svcmstats.exceptions import OptionError


@pytest.mark.parametrize(
    ("model", "at_quarter", "n_varying", "noise"),
    [
        ("A", [1 / 16, 1, 0.5], 1, 0.2),
        ("B.1", [2, 0.75, 0, 0.5, 0.5, 1, 0.1], 2, 0.5),
        ("B.2", [3, 1.5, 0, 1, 0.5, 1, -0.5], 3, 0.5),
        ("B.3", [0.75, 2, 45 / 16, 1, -1, 1, 0], 3, 0.5),
    ],
)
def test_designs_follow_the_paper(model, at_quarter, n_varying, noise):
    assert_allclose(true_curves(model, 0.25).iloc[0], at_quarter, atol=1e-12)
    data = simulate(model, 20_000)
    curves = true_curves(model, data.u)
    errors = data.y - (curves * data[curves.columns]).sum(axis=1)
    assert errors.std() == pytest.approx(noise, rel=0.02)
    assert true_varying(model) == list(curves)[:n_varying]
    design = FormulaSource(full_formula(model), data).design
    assert [curve.regressor for curve in design.curves] == list(curves)
    assert design.constants == ()


def test_model_b_regressors():
    data = simulate("B.1", 50_000)
    assert (data.x1 == 1).all()
    lags = np.abs(np.subtract.outer(range(6), range(6)))
    assert_allclose(data.loc[:, "x2":].cov(), 0.5**lags, atol=0.02)


def test_c_scales_the_departure():
    change = simulate("A", c=3) - (data := simulate("A"))
    assert_allclose(change.y, 2 * (data.u - 0.5) ** 2 * data.x1, atol=1e-12)
    assert true_varying("A", c=0) == []


def test_seeds():
    assert simulate().equals(simulate(rng=np.random.default_rng(0)))
    assert not simulate().equals(simulate(rng=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"model": "B"}, "'B.1'"), ({"c": 2}, "Model A only"), ({"n": 0}, "positive")],
)
def test_bad_options(options, message):
    with pytest.raises(OptionError, match=message):
        simulate(**options)
