"""The units in which the engines see the columns."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.linalg import constant_multiples
from svcmstats.core.sums import Levels
from svcmstats.design.design import Design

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
    def choose(cls, levels: Levels, design: Design, linked: bool) -> Scaling:
        """Scale the columns, and centre those that an intercept lets us.

        A response that is `linked` to the model by a function keeps its own scale.
        `design` may hold only some of the rows, if they identify the model.
        """
        means, variances, size = levels.means, levels.variances, len(levels.means)
        far = means**2 > FAR_FROM_ZERO**2 * variances
        far[-1] &= not linked
        centre, moved = np.zeros(size), np.zeros((size - 1, size))
        # Moving a varying regressor's origin moves a curve of the same kind.
        indices: list[Hashable] = [curve.space for curve in design.curves]
        indices += [None] * (size - len(indices))
        shifted = np.flatnonzero(far & np.append(variances[:-1] > 0, True))
        ones = {k: _ones(levels, design, k) for k in {indices[j] for j in shifted}}
        parts = {part for each in ones.values() for part in np.flatnonzero(each)}
        for j in shifted:
            if ones[indices[j]].any() and j not in parts:
                centre[j], moved[:, j] = means[j], means[j] * ones[indices[j]]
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


def _ones(levels: Levels, design: Design, space: Hashable) -> Floats:
    """Return the multiples of (x, z) that add up to one, or zeros if none do.

    That is an intercept, or else a full set of dummies or shares. Only the curves of
    that `space` count, unless it is None.
    """
    means, variances = levels.means[:-1], levels.variances[:-1]
    able = [c.has_level and space in (None, c.space) for c in design.curves]
    able += [space is None] * len(design.z)
    multiples = np.zeros(len(means))
    if len(intercepts := np.flatnonzero(able & (variances == 0) & (means != 0))):
        multiples[intercepts[0]] = 1 / means[intercepts[0]]
        return multiples
    plain = (means**2 < 1e4 * variances) & ~np.array(design.is_endogenous, dtype=bool)
    parts, columns = np.flatnonzero(able & plain), [*design.x, *design.z]
    if len(parts) < 2:
        return multiples
    scale = np.sqrt(variances + means**2)[parts]
    # A few rows rule out most models.
    for rows in slice(4 * len(parts)), slice(None):
        some = np.array([columns[j][rows] for j in parts]) / scale[:, None]
        found = constant_multiples(some @ some.T, some.sum(axis=1), some.shape[1])
        found[np.abs(found) < 1e-9] = 0
        if np.abs(found @ some - 1).max() > 1e-11:
            return multiples
    if abs(found / scale @ means[parts] - 1) < 1e-11:  # so other rows agree too
        multiples[parts] = found / scale
    return multiples
