"""The summary's table of the jumps at known breaks."""

from __future__ import annotations

from svcmstats.fitting.state import Fitted
from svcmstats.reporting.cells import number
from svcmstats.reporting.tables import Grid
from svcmstats.tidy.jumps import jumps


def jump_tables(state: Fitted, alpha: float, limits: list[str]) -> list[Grid]:
    """Return one table if any curve has a break; `limits` head the last two columns."""
    if not (labels := [curve.label for curve in state.design.curves if curve.breaks]):
        return []
    rows, specs = [], (None, None, ".3f", None, None)
    for label, at, *row in jumps(state, labels, alpha).itertuples(index=False):
        place = f"{at:.10g}" if isinstance(at, float) else str(at)
        rows.append([label, place.removesuffix(" 00:00:00"), *map(number, row, specs)])
    return [
        Grid(["", "at", "jump", "std err", "P>|t|", *limits], rows, "Jumps at breaks")
    ]
