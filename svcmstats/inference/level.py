"""The error in the intercept's level that clustered errors cannot see.

Fixed effects within clusters make every cluster's residuals add up to zero, so the
noise in the mean error must be measured from single rows.
"""

from __future__ import annotations

import numpy as np

from svcmstats._types import Floats, Ints
from svcmstats.core.fit import Fit
from svcmstats.core.groups import Groups
from svcmstats.core.influence import Influence
from svcmstats.core.rows import Rows
from svcmstats.core.scores import group_scores
from svcmstats.inference.errors import ErrorModel


def level_scores(
    rows: Rows, influence: Influence, shift: Floats | float = 1.0
) -> Floats:
    """Return the summed scores of a shift in every row's response."""
    whole = Groups("", np.zeros(len(rows), dtype=np.intp), 1)
    return next(group_scores(influence, rows.roots * shift, whole))[0]


def hidden_level(fit: Fit, errors: ErrorModel) -> float:
    """Return the standard error of that mean, on the standardised scale."""
    rows, roots = fit.rows, fit.rows.roots
    squares = (roots * fit.residuals) ** 2
    error = np.sqrt(np.sum(squares / (1 - fit.leverage).clip(0.25)))
    if rows.working is not None:
        # The logs of noisy multiplicative effects also bias their mean.
        codes = max(errors.groups, key=lambda each: each.count).codes
        means = roots**2
        variances = _count_variances(squares, means, codes)
        ratios = np.bincount(codes, variances) / np.bincount(codes, means)
        error = np.hypot(np.sqrt(variances.sum()), ratios.sum() / 2)
    return float(error / (roots @ roots))


def _count_variances(squares: Floats, means: Floats, codes: Ints) -> Floats:
    """Fit the variance ``a * mean + b * mean**2`` to squared residuals.

    A level's effect takes in most of the error of its largest row, so that row's own
    residual would understate it.
    """
    from scipy import optimize

    shares = means / np.bincount(codes, means)[codes]
    terms = np.array([means, means**2])
    others = np.array([np.bincount(codes, each)[codes] - each for each in terms])
    expected = (1 - shares) ** 2 * terms + shares**2 * others
    scale = means + means**2 / means.mean()
    found, _ = optimize.nnls((expected / scale).T, squares / scale)
    return found @ terms
