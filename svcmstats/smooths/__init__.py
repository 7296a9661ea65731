"""What a curve is: its bases, penalties, null space, grid and stored record."""

from __future__ import annotations

from svcmstats.core.rows import Rows
from svcmstats.smooths.cubic import Cubic
from svcmstats.smooths.protocol import Smooth


def smooth_of(rows: Rows, curve: int) -> Smooth:
    """Return the smooth that the design declares for one of the rows' curves."""
    declared = rows.curves[curve]
    return Cubic(rows, declared.index, declared.centred)


def smooths_of(rows: Rows) -> list[Smooth]:
    """Return the smooth of each curve."""
    return [smooth_of(rows, curve) for curve in range(rows.n_curves)]
