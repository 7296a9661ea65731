"""Joint tests of linear restrictions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svcmstats.core.fit import Estimands, Fit
from svcmstats.core.linalg import Inverse
from svcmstats.inference.covariance import Sandwich
from svcmstats.inference.intervals import Target, covariance, measure


class JointTest(NamedTuple):
    """Wald's statistic, and its form that has an F distribution.

    Both are NaN if the clusters or periods are too few for the restrictions.
    """

    wald: float
    statistic: float
    df_num: int
    df_denom: float


def joint_test(sandwich: Sandwich, target: Target) -> JointTest:
    """Test that some estimates are all zero.

    A corrected covariance on d degrees of freedom makes Wald's statistic for q
    restrictions Hotelling's, so ``(d - q + 1) / (d q)`` times it is F on q and
    ``d - q + 1`` (Pustejovsky and Tipton 2018).
    """
    found, errors = target(sandwich.fit, False), sandwich.errors
    loadings = found.loadings
    if errors.conventional:
        cov = covariance(sandwich, target)
    else:
        cov = loadings @ sandwich.raw_meat(found.influence) @ loadings.T
    working = loadings @ sandwich.working_meat(found.influence) @ loadings.T
    inverse = Inverse.of(working, 1e-12, working.diagonal().clip(1e-300) ** -0.5)
    # These axes make the test the same however the restrictions are written.
    root = inverse.root[:, inverse.kept]
    axes, q = (root @ np.linalg.eigh(root.T @ cov @ root)[1]).T, root.shape[1]

    def rotated(fit: Fit, debias: bool) -> Estimands:
        return target(fit, debias).combine(axes)

    each = measure(sandwich, rotated, debias=False)
    dof, scale = sandwich.dof, 1.0
    if not errors.conventional:
        typical = 1 / np.mean(1 / each.dof)
        dof, scale = typical - q + 1, (typical - q + 1) / typical
        variances = each.se**2
    else:
        variances = np.einsum("ij,ij->i", axes @ cov, axes).clip(1e-300)
    if dof < min(1, q - 1) or any(groups.count <= q for groups in errors.groups):
        return JointTest(np.nan, np.nan, q, np.nan)
    wald = float(np.sum(each.estimate**2 / variances))
    if each.tests and wald:
        # Wald's statistic is the squared t of the worst combination. Its
        # Anderson-Rubin statistic is at most that of all the restrictions.
        worst = (each.estimate / variances)[None]
        one = measure(sandwich, lambda *a: rotated(*a).combine(worst), debias=False)
        wald = float(one.statistics[0] ** 2)
    return JointTest(wald, wald * scale / q, q, float(dof))
