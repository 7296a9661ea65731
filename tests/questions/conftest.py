import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import special


@pytest.fixture
def data():
    """Two sloping curves, a square, a log, a factor and a treatment."""
    rng, n = np.random.default_rng(16), 600
    u, a, b, z = rng.uniform(size=n), *rng.normal(size=(3, n))
    frame = pd.DataFrame({"u": u, "a": a, "b": b + 0.4 * a, "z": z}).assign(
        age=rng.uniform(20, 70, n),
        income=rng.lognormal(size=n),
        g=rng.choice(list("pqr"), n),
        treated=(rng.uniform(size=n) < 0.2 + 0.6 * u) * 1,
        firm=rng.integers(0, 30, n),
        weight=rng.uniform(0.5, 2, n),
    )
    mean = np.sin(3 * u) * a + (1 + u) * frame.b + 0.5 * z + u * frame.treated
    score = 0.4 * mean + 0.5 * (frame.g == "q") - ((frame.age - 45) / 30) ** 2
    return frame.assign(
        y=mean + rng.normal(size=n),
        binary=(rng.uniform(size=n) < special.expit(score)) * 1,
        count=rng.poisson(np.exp(0.5 * score)),
    )


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")
