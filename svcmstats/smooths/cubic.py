"""The cubic smoothing spline of one index, whose null space is the lines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from svcmstats._types import Bools, Floats
from svcmstats.core.moments import locate
from svcmstats.core.rows import Rows
from svcmstats.core.spread import GAP_MARGIN, Spread
from svcmstats.design.design import Curve
from svcmstats.design.segments import unpenalised
from svcmstats.smooths.basis import PanelBasis, SplineBasis
from svcmstats.smooths.piecewise import Piecewise
from svcmstats.smooths.protocol import NULLS, rank_cosines, whitened

FEWEST_PANELS, MANY_CURVES = 24, 8


@dataclass(frozen=True)
class Cubic:
    """A `Smooth` with one penalty, on its squared second derivative."""

    rows: Rows = field(compare=False)
    curve: Curve

    @property
    def indices(self) -> tuple[int, ...]:
        """Its one index."""
        return self.curve.indices

    @property
    def null_dimension(self) -> int:
        """The number of functions in `null_space`."""
        return len(self.null_space(np.zeros((1, 1))))

    def null_space(self, points: Floats) -> list[Floats | float]:
        """Return any level, and any lines through the middle of the bulk."""
        middle = np.mean(self._spread.bulk, keepdims=True)
        return [*[1.0] * self.curve.has_level, *unpenalised(self.curve, points, middle)]

    def ladder(self) -> list[Floats]:
        """Double the knots, up to about the 10 n^(2/9) of Kim and Gu (2004)."""
        spread = self._spread
        most = min(max(10 * spread.nobs ** (2 / 9), 30), len(spread.distinct) - 1)
        last = max(round(np.log2(max(most, 1) / FEWEST_PANELS)), most > FEWEST_PANELS)
        # The search costs the cube of all the curves' knots, so many start with fewer.
        first = -1 if self.rows.n_curves >= MANY_CURVES else 0
        return [self._knots(int(FEWEST_PANELS * 2**k)) for k in range(first, last + 1)]

    def basis(self, knots: Floats, natural: bool = False) -> PanelBasis:
        """Return Kim's space on the knots, or just its `natural` cubic splines."""
        return self._constrained(SplineBasis.from_knots(knots, natural=natural))

    def _constrained(self, basis: PanelBasis) -> PanelBasis:
        """Hold the curve to zero at its reference, or to a mean of zero."""
        rows, panels, ref = self.rows, basis.panels, self.curve.ref
        if ref is not None:
            whole = Piecewise(panels, basis.pieces, basis.penalties, basis.knots)
            return whole.pinned(ref)
        if not self.curve.centred:
            return basis

        def local_sums() -> Floats:
            u = rows.u[self.curve.index]
            panel, count = locate(panels.starts, u), len(panels.starts)
            local = panels.evaluate(u, panel) * rows.shares(self.indices)
            return np.array([np.bincount(panel, each, count) for each in local])

        sums = rows.total(local_sums)
        return basis.centre(sums / sums[:2].sum())  # the first two functions add to one

    def share_used(self, basis: PanelBasis, edf: float) -> float:
        """Return the degrees of freedom, as a share of the functions."""
        return edf / basis.size

    def misses(self, basis: PanelBasis, scores: Callable[[], Floats]) -> bool:
        """Say no: the first knots are so many that a rough curve fills them."""
        return False

    def coarse_basis(self, panels: int) -> PanelBasis:
        """Return the natural splines on quantile knots."""
        return self.basis(self._knots(panels), natural=True)

    def null_basis(self) -> PanelBasis:
        """Return the functions of no knots."""
        return self.basis(np.empty(0))

    def in_gap(self, points: Floats) -> Bools:
        """Say which points lie well within a long empty stretch of the index."""
        inside, spread = np.zeros(points.shape[1], dtype=bool), self._spread
        for low, high in spread.gaps:
            margin = GAP_MARGIN * min(high - low, spread.width)
            inside |= (points[0] > low + margin) & (points[0] < high - margin)
        return inside

    def grid(self, count: int) -> Floats:
        """Space points evenly over the bulk of the index."""
        return np.linspace(*self._spread.bulk, count)[None]

    def points(self, basis: PanelBasis) -> Floats:
        """Return the knots and the ends, which are evenly spaced in rank."""
        return basis.panels.breaks[None]

    def contrasts(self, basis: PanelBasis, null: str) -> Floats:
        """Take a curve as cosines in the index's rank, with falling amplitudes."""
        (knots,) = self.points(basis)
        count = max(NULLS.index(null), self.curve.centred)
        line = np.vander(knots, 2, increasing=True)
        return whitened(line[:, :count], rank_cosines(len(knots)))

    def steps(self, basis: PanelBasis) -> tuple[Floats, Floats]:
        """Difference neighbouring knots; the modes are polynomials in their rank."""
        count = len(basis.panels.breaks)
        return np.diff(np.eye(count), axis=0), _polynomial_steps(count)

    def record(self, basis: PanelBasis) -> dict[str, Any]:
        """Keep the knots."""
        return {"knots": basis.knots.tolist()}

    def stored_knots(self, record: dict[str, Any]) -> Floats:
        """Read the knots."""
        return np.array(record["knots"], dtype=float)

    @property
    def _spread(self) -> Spread:
        return self.rows.spreads[self.curve.index]

    def _knots(self, panels: int) -> Floats:
        """Put knots at quantiles, and between the bulk and any outliers."""
        knots = np.union1d(quantile_knots(self._spread, panels - 1), self._spread.bulk)
        return knots[(knots > 0) & (knots < 1)]


def quantile_knots(spread: Spread, count: int) -> Floats:
    """Put `count` interior knots at quantiles of the index's distinct values."""
    if count >= len(spread.distinct) - 2:
        return spread.distinct[1:-1]
    return spread.quantiles(np.arange(1, count + 1) / (count + 1))


@cache
def _polynomial_steps(count: int) -> Floats:
    polynomials = legendre.legvander(np.linspace(-1, 1, count), count - 1)
    return np.diff(np.linalg.qr(polynomials)[0][:, 1:], axis=0)
