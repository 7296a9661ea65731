import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.normal(size=200) for name in "yxzv"})
    return frame.assign(
        u=rng.random(200),
        w=rng.uniform(1, 2, 200),
        g=rng.choice(list("abc"), 200),
        h=rng.choice(list("pq"), 200),
        k=rng.integers(1, 5, 200),
    )


@pytest.fixture
def assert_same():
    """Compare the names and numbers of two sources."""

    def compare(first, second, tolerance=1e-12):
        first, second = first.design, second.design
        assert first.curves == second.curves
        assert first.constants == second.constants
        assert (first.weights is None) == (second.weights is None)
        for name in ["y", "x", "z", "u"] + ["weights"] * (first.weights is not None):
            assert getattr(first, name).dtype == np.float64
            np.testing.assert_allclose(
                getattr(first, name), getattr(second, name), atol=tolerance
            )

    return compare
