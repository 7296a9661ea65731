"""Which terms a projection leaves unidentified."""

from __future__ import annotations

import numpy as np

from svcmstats._types import Floats
from svcmstats.design import Design
from svcmstats.rows import Rows

# A combination of terms that keeps less than this share of its variation is lost.
LOST = 1e-10


def lines(rows: Rows) -> tuple[Floats, list[int]]:
    """Return the columns that no smoothing shrinks, and the term of each.

    They are the constant regressors, and each curve's level and slope.
    """
    levels = [j for j, centred in enumerate(rows.centred) if not centred]
    owners = [*levels, *range(rows.n_curves, len(rows.columns) - 1)]
    columns = rows.columns[owners + list(range(rows.n_curves))]
    for column, index in zip(columns[len(owners) :], rows.index_of, strict=True):
        column *= rows.u[index] - np.mean(rows.spreads[index].bulk)
    return columns, owners + list(range(rows.n_curves))


def lost_terms(
    design: Design, owners: list[int], before: Floats, after: Floats
) -> list[str]:
    """Name the terms in a combination of columns that a projection removes.

    `before` and `after` are the columns' cross products.
    """
    scale = np.diag(before) ** -0.5
    sizes, axes = np.linalg.eigh(before * np.outer(scale, scale))
    whiten = scale[:, None] * axes / np.sqrt(sizes.clip(1e-14))
    kept, directions = np.linalg.eigh(whiten.T @ after @ whiten)
    if kept[0] > LOST:
        return []
    parts = np.abs(whiten @ directions[:, kept <= LOST] / scale[:, None]).max(axis=1)
    involved = np.flatnonzero(parts > 1e-4 * parts.max())
    # An intercept's level takes part only by shifting the others.
    regressors = [*design.x, *design.z]
    slopes = len(owners) - len(design.curves)
    named = [j for j in involved if j >= slopes or np.ptp(regressors[owners[j]])]
    return list(dict.fromkeys(design.labels[owners[j]] for j in named or involved))
