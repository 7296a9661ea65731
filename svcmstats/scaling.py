"""The units in which the engines see the columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from svcmstats._types import Floats
from svcmstats.design.design import Curve
from svcmstats.sums import Levels

# A column whose mean is this many standard deviations from zero is centred.
FAR_FROM_ZERO = 2.0


def measure_levels(variables: Sequence[Floats], weights: Floats | None) -> Levels:
    """Return each variable's mean and variance; that of a constant is exactly zero."""
    total = len(variables[0]) if weights is None else weights.sum()
    means, variances = np.empty((2, len(variables)))
    for j, values in enumerate(variables):
        weighted = values if weights is None else values * weights
        means[j] = weighted.sum() / total
        variances[j] = weighted @ values / total - means[j] ** 2
        if variances[j] < 1e-4 * means[j] ** 2:  # that difference has lost digits
            if values.min() == values.max():
                means[j], variances[j] = values[0], 0
            else:
                variances[j] = np.average((values - means[j]) ** 2, weights=weights)
    return Levels(float(total), means, variances)


@dataclass(frozen=True)
class Scaling:
    """The map from the user's columns (x, z, y) to ``(column - centre) / scale``.

    Attributes
    ----------
    centre, scale : ndarray of shape (p + q + 1,)
    transform : ndarray of shape (p + q, p + q)
    shift : ndarray of shape (p + q,)
        The user's coefficients are ``transform @ standardised + shift``.
    """

    centre: Floats
    scale: Floats
    transform: Floats
    shift: Floats

    @classmethod
    def choose(cls, levels: Levels, curves: Sequence[Curve], linked: bool) -> Scaling:
        """Scale the columns, and centre those that an intercept lets us.

        A response that is `linked` to the model by a function keeps its own scale.
        """
        means, variances, size = levels.means, levels.variances, len(levels.means)
        far = means**2 > FAR_FROM_ZERO**2 * variances
        far[-1] &= not linked
        intercepts = [
            j
            for j in np.flatnonzero(far[:-1] & (variances[:-1] == 0)).tolist()
            if not (j < len(curves) and curves[j].centred)
        ]
        centre, moved = np.zeros(size), np.zeros((size - 1, size))
        for j in np.flatnonzero(far).tolist():
            # Moving a varying regressor's origin moves a curve on the same index.
            able = [
                i
                for i in intercepts
                if j >= len(curves)
                or (i < len(curves) and curves[i].index == curves[j].index)
            ]
            if able and j not in intercepts:
                centre[j], moved[able[0], j] = means[j], means[j] / means[able[0]]
        squares = variances + (means - centre) ** 2
        scale = np.sqrt(np.where(squares > 0, squares, 1.0))
        if linked:
            scale[-1] = 1
        transform = (np.eye(size - 1) - moved[:, :-1]) * scale[-1] / scale[:-1]
        return cls(centre, scale, transform, moved[:, -1])

    def standardise(self, regressors: Floats) -> Floats:
        """Put new values of (x, z) on the engines' scale."""
        return (regressors - self.centre[:-1, None]) / self.scale[:-1, None]

    def with_intercept(self) -> Scaling:
        """Return the map for the same columns, after a column of ones."""
        transform = np.eye(len(self.scale))
        transform[1:, 1:] = self.transform
        centre, shift = np.append(0, self.centre), np.append(0, self.shift)
        return Scaling(centre, np.append(1, self.scale), transform, shift)
