"""Small samples with known curves."""

import numpy as np
import pandas as pd

FORMULA = "y ~ vc(1 + x, u) + z1 + z2"

INDICES = {
    "uniform": lambda rng, n: rng.uniform(size=n),
    "skewed": lambda rng, n: rng.beta(1, 3.5, size=n),
    "tied": lambda rng, n: rng.integers(0, 25, size=n) / 24,
    "mostly tied": lambda rng, n: np.where(rng.random(n) < 0.6, 0.3, rng.random(n)),
    "gapped": lambda rng, n: rng.uniform(0, 0.3, size=n) + 0.7 * (rng.random(n) < 0.5),
}


def slope(u):
    return 2 + np.sin(2 * np.pi * u)


def sample(n=300, index="uniform", seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    u = INDICES[index](rng, n)
    x, z1, z2 = rng.normal(size=(3, n))
    z1 += 0.5 * x + u
    y = np.cos(3 * u) + slope(u) * x + z1 - 0.5 * z2 + noise * rng.normal(size=n)
    columns = {"y": y, "x": x, "z1": z1, "z2": z2, "u": u}
    columns |= {"w": rng.uniform(0.5, 3, n), "v": rng.uniform(size=n)}
    columns |= {"firm": rng.integers(0, 30, n), "year": rng.integers(0, 25, n)}
    return pd.DataFrame(columns)


def matrices(data):
    x = np.column_stack([np.ones(len(data)), data.x])
    return data.y.to_numpy(), x, data[["z1", "z2"]].to_numpy(), data.u.to_numpy()


def assert_close(actual, expected, tolerance=1e-6):
    """Compare relative to the largest expected value."""
    expected = np.asarray(expected, dtype=float)
    actual = np.asarray(actual, dtype=float).reshape(expected.shape)
    np.testing.assert_allclose(
        actual,
        expected,
        rtol=0,
        atol=tolerance * np.abs(expected).max(),
        equal_nan=False,
    )
