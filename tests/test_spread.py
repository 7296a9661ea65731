import numpy as np
import pytest
from numpy.testing import assert_array_equal

from svcmstats.core.spread import sort_unit

SHAPES = {
    "uniform": lambda u: u,
    "tied": lambda u: u.round(1),
    "squeezed by an outlier": lambda u: 1e-17 * u,
    "a rounding error apart": lambda u: 0.5 + 1e-15 * u,
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [0, 254, 5000])
def test_sorting_equals_a_stable_argsort(shape, size):
    u = np.append([1.0, 0.0], SHAPES[shape](np.random.default_rng(0).random(size)))
    order, values = sort_unit(u)
    assert_array_equal(order, np.argsort(u, kind="stable"))
    assert_array_equal(values, np.sort(u))
