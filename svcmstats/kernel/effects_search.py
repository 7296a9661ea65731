"""Choice of the bandwidth under fixed effects."""

from __future__ import annotations

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Search
from svcmstats.kernel.effects import Compressed, CompressedProfile, Compressions
from svcmstats.kernel.mesh import Mesh
from svcmstats.kernel.windows import Bandwidth, Kernel


def validation_scores(
    space: Compressed, kernel: Kernel, widths: Floats, stop_early: bool = False
) -> Floats:
    """Return each width's cross-validation score.

    If `stop_early`, the widths fall, and those wider than the first dip are not scored.
    """
    rows, spread = space.rows, space.rows.spreads[0]
    # The knots are edges of cells in any case, so the other edges fall on them.
    # They lie up to three Gaussian widths apart, which rounding must not split.
    cell, widest = spread.width / space.panels, 0.5 if kernel.compact else 3.001
    cell /= np.ceil(cell / (widest * widths.min()))
    moments = space.moments(Mesh.regular(spread, cell, 6 if kernel.compact else 8, 8))
    scores = np.full(len(widths), np.inf)
    for position in reversed(range(len(widths))):
        bandwidth = Bandwidth(kernel, widths[position], spread).widened(rows.n_curves)
        scores[position] = CompressedProfile(space, moments, bandwidth).score()
        # A rise worth this many parameters is not undone further on.
        if stop_early and scores[position] > scores.min() * (1 + 100 / rows.nobs):
            break
    return scores


def cross_validate(spaces: Compressions, kernel: Kernel) -> tuple[Bandwidth, Search]:
    """Score a grid of widths, on a finer basis if the best is the narrowest."""
    rows, most = spaces.rows, spaces.most
    spread, panels = rows.spreads[0], spaces.fewest
    widest = min(0.5 * kernel.equivalent, 0.9) * spread.width
    least = max(spread.spacing / 2, 5 * rows.n_curves / rows.nobs * spread.width)
    skipped = 0
    while True:
        space = spaces.with_panels(panels)
        resolved = spread.width / panels / 3
        narrowest = min(max(resolved, least) * kernel.equivalent, widest)
        halvings = np.arange(0, np.log2(widest / narrowest) + 1e-6, 0.5)
        widths = widest * 2 ** -halvings[skipped:]
        scores = validation_scores(space, kernel, widths, stop_early=rows.nobs > 5000)
        best = int(scores.argmin())
        if best < len(widths) - 1 or resolved <= least or panels == most:
            break
        # The wider ones have already lost.
        panels, skipped = min(2 * panels, most), max(len(halvings) - 3, 0)
    bound, width = {len(widths) - 1: "lower", 0: "upper"}.get(best), widths[best]
    if bound == "upper" and skipped:
        bound = None
    elif bound is None:
        wider, middle, narrower = scores[best - 1 : best + 2]
        width *= 2 ** round((narrower - wider) / (wider + narrower - 2 * middle) / 4, 2)
    bandwidth = Bandwidth(kernel, float(width), spread).widened(rows.n_curves)
    return bandwidth, Search("grouped CV", bound)
