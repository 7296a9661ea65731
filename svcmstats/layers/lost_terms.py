"""Which terms a projection leaves unidentified."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.rows import Rows
from svcmstats.design import Design

# A combination of terms that keeps less than this share of its variation is lost.
LOST = 1e-10


def line_owners(rows: Rows) -> list[int]:
    """Return the term of each of the columns that no smoothing shrinks.

    They are each curve's level, the constant regressors, and each curve's slope.
    """
    levels = [j for j, centred in enumerate(rows.centred) if not centred]
    return [
        *levels,
        *range(rows.n_curves, len(rows.columns) - 1),
        *range(rows.n_curves),
    ]


def lines(rows: Rows, part: slice = slice(None)) -> Iterator[Floats]:
    """Yield those columns one at a time, for some of the rows."""
    owners = line_owners(rows)
    for column in owners[: len(owners) - rows.n_curves]:
        yield rows.columns[column, part]
    for x, index in zip(rows.x, rows.index_of, strict=True):
        yield x[part] * (rows.u[index, part] - np.mean(rows.spreads[index].bulk))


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
    names = [*(curve.label for curve in design.curves), *design.constant_terms]
    return list(dict.fromkeys(names[owners[j]] for j in named or involved))
