"""The cubic smoothing spline of one index, whose null space is the lines."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from svcmstats._types import Floats
from svcmstats.core.moments import locate
from svcmstats.core.rows import Rows
from svcmstats.core.spread import Spread
from svcmstats.smooths.basis import SplineBasis
from svcmstats.smooths.protocol import NULLS

FEWEST_PANELS, MANY_CURVES = 24, 8
# Tests expect the cosine of frequency j to have an amplitude of (1 + j) ** -this.
AMPLITUDE_DECAY = 1.5


@dataclass(frozen=True)
class Cubic:
    """A `Smooth` with one penalty, on its squared second derivative.

    One that is `centred` has a mean of zero over the rows.
    """

    rows: Rows = field(compare=False)
    index: int
    centred: bool

    @property
    def indices(self) -> tuple[int, ...]:
        """Its one index."""
        return (self.index,)

    @property
    def null_dimension(self) -> int:
        """The slope, and any level."""
        return 2 - self.centred

    def null_space(self, points: Floats) -> list[Floats | float]:
        """Return any level, and a line through the middle of the bulk."""
        line = points[0] - np.mean(self._spread.bulk)
        return [line] if self.centred else [1.0, line]

    def ladder(self) -> list[Floats]:
        """Double the knots, up to about the 10 n^(2/9) of Kim and Gu (2004)."""
        spread = self._spread
        most = min(max(10 * spread.nobs ** (2 / 9), 30), len(spread.distinct) - 1)
        last = max(round(np.log2(max(most, 1) / FEWEST_PANELS)), most > FEWEST_PANELS)
        # The search costs the cube of all the curves' knots, so many start with fewer.
        first = -1 if self.rows.n_curves >= MANY_CURVES else 0
        return [self._knots(int(FEWEST_PANELS * 2**k)) for k in range(first, last + 1)]

    def basis(self, knots: Floats, natural: bool = False) -> SplineBasis:
        """Return Kim's space on the knots, or just its `natural` cubic splines."""
        basis, rows = SplineBasis.from_knots(knots, natural=natural), self.rows
        panels = basis.panels

        def local_sums() -> Floats:
            u, weights = rows.u[self.index], 1 if rows.weights is None else rows.weights
            panel, count = locate(panels.starts, u), len(panels.starts)
            local = panels.evaluate(u, panel) * weights
            return np.array([np.bincount(panel, each, count) for each in local])

        if self.centred:
            return basis.centre(rows.total(local_sums) / rows.nobs)
        return basis

    def coarse_basis(self, panels: int) -> SplineBasis:
        """Return the natural splines on quantile knots."""
        return self.basis(self._knots(panels), natural=True)

    def null_basis(self) -> SplineBasis:
        """Return the lines."""
        return self.basis(np.empty(0))

    def grid(self, count: int) -> Floats:
        """Space points evenly over the bulk of the index."""
        return np.linspace(*self._spread.bulk, count)[None]

    def points(self, basis: SplineBasis) -> Floats:
        """Return the knots and the ends, which are evenly spaced in rank."""
        return basis.panels.breaks[None]

    def contrasts(self, basis: SplineBasis, null: str) -> Floats:
        """Take a curve as cosines in the index's rank, with falling amplitudes."""
        (knots,) = self.points(basis)
        frame = np.linalg.qr(np.vander(knots, 2, increasing=True), mode="complete")[0]
        contrasts = frame[:, max(NULLS.index(null), self.centred) :].T
        frequency = np.arange(len(knots))
        cosines = np.cos(np.pi * np.outer(frequency + 0.5, frequency) / len(knots))
        signal = contrasts @ cosines / (1 + frequency) ** AMPLITUDE_DECAY
        return np.linalg.solve(np.linalg.cholesky(signal @ signal.T), contrasts)

    def steps(self, basis: SplineBasis) -> tuple[Floats, Floats]:
        """Difference neighbouring knots; the modes are polynomials in their rank."""
        count = len(basis.panels.breaks)
        return np.diff(np.eye(count), axis=0), _polynomial_steps(count)

    def record(self, basis: SplineBasis) -> dict[str, Any]:
        """Keep the knots."""
        return {"knots": basis.knots.tolist()}

    def stored_knots(self, record: dict[str, Any]) -> Floats:
        """Read the knots."""
        return np.array(record["knots"], dtype=float)

    @property
    def _spread(self) -> Spread:
        return self.rows.spreads[self.index]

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
