"""Solves that reveal the rank of cross products."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svcmstats._types import Bools, Floats


@dataclass(frozen=True)
class Inverse:
    """A generalised inverse ``root @ root.T`` of cross products, or of a stack of them.

    Attributes
    ----------
    axes : ndarray
        The eigenvectors of the scaled cross products, as columns.
    kept : ndarray of bool
        Which of them are identified; `root` is zero in the other columns.
    """

    root: Floats
    axes: Floats
    kept: Bools

    @classmethod
    def of(
        cls,
        gram: Floats,
        tolerance: float,
        scale: Floats | None = None,
        *,
        relative: bool = False,
    ) -> Inverse:
        """Multiply the columns by `scale`, and drop eigenvalues up to `tolerance`.

        A `relative` tolerance is a share of the largest eigenvalue.
        """
        column = (np.ones(gram.shape[-1]) if scale is None else scale)[..., None]
        values, axes = np.linalg.eigh(gram * (column * column.swapaxes(-1, -2)))
        kept = values > tolerance * (values[..., -1:] if relative else 1)
        shrink = kept / np.sqrt(np.where(kept, values, 1))
        return cls(column * axes * shrink[..., None, :], axes, kept)

    @property
    def matrix(self) -> Floats:
        """The inverse itself."""
        return self.root @ self.root.swapaxes(-1, -2)


def pseudo_inverse(gram: Floats) -> Floats:
    """Invert cross products, ignoring columns that repeat others or are zero."""
    diagonal = gram.diagonal()
    present = diagonal > 1e-12 * diagonal.max()
    scale = present / np.sqrt(np.where(present, diagonal, 1))
    return Inverse.of(gram, 1e-11, scale, relative=True).matrix


def constant_multiples(gram: Floats, totals: Floats, weight: float) -> Floats:
    """Return the multiples of some columns that add up to one, or zeros if none do.

    The arguments are the sums, over the rows, of their products, of them and of one.
    """
    multiples = np.linalg.lstsq(gram, totals, rcond=None)[0]
    return multiples * (totals @ multiples > weight * (1 - 1e-11))


def variances(loadings: Floats, cov: Floats) -> Floats:
    """Return the diagonal of ``loadings @ cov @ loadings.T``, clear of rounding."""
    return np.einsum("ij,ij->i", loadings @ cov, loadings).clip(0)


def nearest_correlation(cov: Floats) -> Floats:
    """Return the correlations of `cov`, once any negative eigenvalue is set to zero."""

    def standardised(matrix: Floats) -> Floats:
        scale = np.abs(matrix.diagonal()).clip(1e-300) ** -0.5
        return matrix * scale * scale[:, None]

    unit = standardised(cov)
    try:
        np.linalg.cholesky(unit + 1e-9 * np.eye(len(unit)))
    except np.linalg.LinAlgError:
        values, axes = np.linalg.eigh(unit)
        unit = standardised((axes * values.clip(1e-12)) @ axes.T)
    return unit
