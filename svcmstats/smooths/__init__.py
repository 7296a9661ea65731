"""What a curve is: its bases, penalties, null space, grid and stored record."""

from __future__ import annotations

from svcmstats.core.rows import Rows
from svcmstats.smooths.broken import Broken
from svcmstats.smooths.cubic import Cubic
from svcmstats.smooths.cyclic import Cyclic
from svcmstats.smooths.protocol import Smooth
from svcmstats.smooths.surface import Surface


def smooth_of(rows: Rows, curve: int) -> Smooth:
    """Return the smooth that the design declares for one of the rows' curves."""
    kind = rows.curves[curve].kind
    if kind.is_surface:
        return Surface(rows, kind)
    if kind.cyclic:
        return Cyclic(rows, kind)
    return (
        Broken(rows, kind) if kind.breaks or kind.ref is not None else Cubic(rows, kind)
    )


def smooths_of(rows: Rows) -> list[Smooth]:
    """Return the smooth of each curve."""
    return [smooth_of(rows, curve) for curve in range(rows.n_curves)]
