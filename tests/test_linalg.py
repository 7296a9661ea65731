import numpy as np
from numpy.testing import assert_allclose

from svcmstats.core.linalg import Inverse, constant_multiples, pseudo_inverse


def test_the_inverse_projects_whatever_the_units():
    x = np.random.default_rng(0).normal(size=(20, 3))
    columns = np.column_stack([x, x[:, 0] - x[:, 1], 0 * x[:, 0]])
    columns *= [1e2, 1, 1e-2, 1, 1]
    hat = columns @ pseudo_inverse(columns.T @ columns) @ columns.T
    assert_allclose(hat, x @ np.linalg.pinv(x), atol=1e-10)


def test_a_stack_reveals_each_rank():
    stack = np.array([[[2.0, 1.0], [1.0, 2.0]], [[1.0, 1.0], [1.0, 1.0]]])
    inverse = Inverse.of(stack, 1e-12)
    assert inverse.kept.sum(axis=1).tolist() == [2, 1]
    assert_allclose(inverse.matrix, np.linalg.pinv(stack))


def test_shares_add_up_to_a_constant_only_if_all_are_there():
    shares = np.random.default_rng(0).dirichlet(np.ones(3), 50) * [1, 2, 4]
    for x, expected in (shares, [1, 0.5, 0.25]), (shares[:, :2], [0, 0]):
        assert_allclose(constant_multiples(x.T @ x, x.sum(axis=0), 50), expected)
