"""Bayes factors for a smooth departure from a constant, for a batch of terms.

A term's departure is the differences between its curve's values at neighbouring knots.
If the term varies, they have a Gaussian prior of one of two shapes and many sizes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.linalg import Inverse

# A smooth's j-th mode has a prior variance of 1 / (1 + (j / knee)**fall). The
# first shape is a trend or one turn; the second has waves, peaks and steps.
KNEES, FALLS = np.array([[2.5], [5.0]]), np.array([[8.0], [4.0]])
# A prior's size is the chi-square that it would add. These are multiples of the least,
# which is LEAST_SIZE times the root of n, so that errors of both kinds vanish.
SIZES, LEAST_SIZE = 4.0 ** np.append(np.arange(6), np.arange(7, 32, 2)), 1.5
LOG_WEIGHTS = np.log(SIZES**-0.5 / (SIZES**-0.5).sum() / len(KNEES))


@dataclass(frozen=True)
class Priors:
    """The prior covariances of some terms with equally many curves and knots.

    Attributes
    ----------
    shapes : ndarray of shape (terms, 2, size, size)
    least : float
        The smallest of their sizes.
    whitener : ndarray of shape (terms, size, size)
        Turns the classical covariance into the identity.
    """

    shapes: Floats
    least: float
    whitener: Floats

    @classmethod
    def build(cls, classical: Floats, modes: Floats, nobs: int) -> Priors:
        """Make priors for terms whose curves' steps have these `modes`."""
        count, size, _ = classical.shape
        whitener, shapes = _whitener(classical), _shapes(modes)
        if (levels := size // len(modes)) > 1:
            # Scaling by the levels' information makes their coding irrelevant.
            split = whitener.reshape(count, size, levels, -1)
            spread = inverse(np.einsum("tsak,tsbk->tab", split @ shapes[-1], split))
            shapes = np.einsum("tab,lij->tlaibj", spread, shapes)
            shapes = shapes.reshape(count, -1, size, size)
        shapes = np.broadcast_to(shapes, (count, len(KNEES), size, size))
        return cls(shapes, LEAST_SIZE * np.sqrt(nobs * levels), whitener)

    def design_effects(self, robust: Floats) -> Floats:
        """Return robust over classical variance, where the priors expect a curve."""
        focus = congruence(self.whitener, self.shapes[:, -1])
        noise = np.einsum("tij,tij->t", focus, congruence(self.whitener, robust))
        return np.maximum(noise / np.einsum("tii->t", focus), 1e-3)

    def weigh(
        self, value: Floats, noise: Floats, dof: Floats, rest: Floats
    ) -> tuple[Floats, Floats]:
        """Return each term's log Bayes factor, and the prior that fits it best.

        The scale of `noise` is integrated out, given a sum of squares `rest` on `dof`
        degrees of freedom that does not involve the term.
        """
        count, size = value.shape
        whitener = _whitener(noise)[:, None]
        gains, axes = np.linalg.eigh(congruence(whitener, self.shapes))
        squares = (np.swapaxes(whitener @ value[:, None, :, None], 2, 3) @ axes) ** 2
        scales = (self.least / gains.sum(axis=2))[:, :, None] * SIZES
        growth = 1 + scales[..., None] * np.maximum(gains, 0)[:, :, None]
        dof, rest = dof[:, None, None], rest[:, None, None]
        ratios = (rest + squares.sum(axis=3)) / (rest + (squares / growth).sum(axis=3))
        logs = ((dof + size) * np.log(ratios) - np.log(growth).sum(axis=3)) / 2
        logs = (logs + LOG_WEIGHTS).reshape(count, -1)
        terms, (shape, step) = np.arange(count), np.divmod(logs.argmax(1), len(SIZES))
        best = self.shapes[terms, shape] * scales[terms, shape, step, None, None]
        return np.logaddexp.reduce(logs, axis=1), best


def congruence(maps: Floats, covariances: Floats) -> Floats:
    """Return the covariances after linear maps."""
    return maps @ covariances @ maps.swapaxes(-1, -2)


def inverse(covariances: Floats) -> Floats:
    """Invert covariances whose variances may differ by many orders of magnitude."""
    unit, scale = _balanced(covariances)
    return np.linalg.inv(unit) * scale[..., None] * scale[..., None, :]


def _whitener(covariances: Floats) -> Floats:
    unit, scale = _balanced(covariances)
    try:
        return np.linalg.inv(np.linalg.cholesky(unit)) * scale[:, None]
    except np.linalg.LinAlgError:  # Directions lost to rounding are given no weight.
        return Inverse.of(unit, 1e-12).root.swapaxes(1, 2) * scale[:, None]


def _balanced(covariances: Floats) -> tuple[Floats, Floats]:
    """Scale covariances to a unit diagonal, raised just clear of rounding."""
    scale = (np.abs(covariances.diagonal(0, -1, -2)) + 1e-300) ** -0.5
    unit = covariances * scale[..., None] * scale[..., None, :]
    np.einsum("...ii->...i", unit)[:] = 1 + 1e-14
    return unit, scale


def _shapes(modes: Floats) -> Floats:
    """Return both priors' covariances of one curve's steps."""
    variances = 1 / (1 + (np.arange(1, modes.shape[1] + 1) / KNEES) ** FALLS)
    return (modes * variances[:, None]) @ modes.T
