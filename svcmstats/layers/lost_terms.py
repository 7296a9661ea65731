"""Which terms a projection leaves unidentified."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.rows import Rows
from svcmstats.design import Design
from svcmstats.smooths import smooths_of

# A combination of terms that keeps less than this share of its variation is lost.
LOST = 1e-10


def n_unpenalised(rows: Rows) -> int:
    """Count the coefficients that no smoothing shrinks."""
    return sum(smooth.null_dimension for smooth in smooths_of(rows)) + rows.n_constants


def unpenalised_columns(rows: Rows, part: slice = slice(None)) -> Iterator[Floats]:
    """Yield their columns one at a time, for some of the rows."""
    for x, smooth in zip(rows.x, smooths_of(rows), strict=True):
        for function in smooth.null_space(rows.u[smooth.indices, part]):
            yield x[part] * function
    yield from rows.z[:, part]


def lost_terms(design: Design, rows: Rows, before: Floats, after: Floats) -> list[str]:
    """Name the terms in a mix of unpenalised columns that a projection removes.

    `before` and `after` are the columns' cross products.
    """
    return list(
        dict.fromkeys(label for label, _ in lost_columns(design, rows, before, after))
    )


def lost_columns(
    design: Design, rows: Rows, before: Floats, after: Floats
) -> list[tuple[str, bool]]:
    """Do as `lost_terms` for each column, and say whether it is its term's level."""
    if not len(before):
        return []
    scale = np.diag(before) ** -0.5
    sizes, axes = np.linalg.eigh(before * np.outer(scale, scale))
    whiten = scale[:, None] * axes / np.sqrt(sizes.clip(1e-14))
    kept, directions = np.linalg.eigh(whiten.T @ after @ whiten)
    if kept[0] > LOST:
        return []
    parts = np.abs(whiten @ directions[:, kept <= LOST] / scale[:, None]).max(axis=1)
    involved = np.flatnonzero(parts > 1e-4 * parts.max())
    spaces = [s.null_space(s.grid(2)) for s in smooths_of(rows)] + [[1.0]] * len(rows.z)
    labels = [*(curve.label for curve in design.curves), *design.constant_terms]
    terms = zip(labels, [*design.x, *design.z], spaces, strict=True)
    columns = [(label, x, each) for label, x, space in terms for each in space]
    found = [columns[j] for j in involved]
    # An intercept's level takes part only by shifting the others.
    named = [(label, x, f) for label, x, f in found if np.ndim(f) or np.ptp(x)]
    return [(label, not np.ndim(function)) for label, _, function in named or found]
