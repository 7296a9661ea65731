"""A curve that may jump and bend at known breaks, or is pinned to zero at one value."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.polynomial import legendre

from svcmstats._types import Floats
from svcmstats.core.spread import Spread
from svcmstats.design.segments import segment_of
from svcmstats.smooths.basis import PanelBasis, Quartics, SplineBasis
from svcmstats.smooths.cubic import Cubic, quantile_knots
from svcmstats.smooths.piecewise import Piecewise
from svcmstats.smooths.protocol import NULLS, rank_cosines, whitened

# Values of the unit index that are closer than this are one knot.
SAME_KNOT = 1e-12


@dataclass(frozen=True)
class Broken(Cubic):
    """A natural cubic spline on each segment, each with its own penalty.

    Between a segment's outermost row and its break, the curve is a line.

    Attributes
    ----------
    window : tuple of float
        The range that its tests are about, which is made of whole segments.
    """

    window: tuple[float, float] = (0.0, 1.0)

    def basis(self, knots: Floats, natural: bool = True) -> PanelBasis:
        """Return the levels and lines of all segments, and then their bends."""
        edges = pairwise([0.0, *self.curve.breaks, 1.0])
        parts = [
            _segment(own, knots, *ends)
            for own, ends in zip(self._segments, edges, strict=True)
        ]
        starts = np.concatenate([part.panels.starts for part in parts])
        penalty = np.concatenate([part.penalties[0] for part in parts])
        quartics, row, column = np.zeros((len(starts), 5, len(penalty))), 0, 0
        least = penalty[penalty > 0].min() if penalty.any() else 1.0
        for number, part in enumerate(parts):
            if number in self.curve.flat and part.size > 1:
                penalty[column + 1] = least  # no row shows its slope
            count = len(part.pieces)
            quartics[row : row + count, :, column : column + part.size] = part.pieces
            row, column = row + count, column + part.size
        quartics[:, :2, 0] = quartics[0, 0, 0]
        order = np.argsort(penalty, kind="stable")
        panels = Quartics(np.append(starts, 1.0))
        members = np.eye(len(parts)).repeat([part.size for part in parts], axis=1)
        return self._constrained(
            Piecewise(
                panels, quartics[:, :, order], (members * penalty)[:, order], knots
            )
        )

    def points(self, basis: PanelBasis) -> Floats:
        """Return each segment's knots and outermost rows, within the window."""
        points = np.concatenate([_nodes(own, basis.knots) for own in self._segments])
        return points[None, (points >= self.window[0]) & (points <= self.window[1])]

    def contrasts(self, basis: PanelBasis, null: str) -> Floats:
        """Take a curve as a smooth one, plus jumps as large as its trend."""
        (points,), ref, (low, high) = self.points(basis), self.curve.ref, self.window
        levelless = self.curve.centred and self.window == (0.0, 1.0)
        levelless |= ref is not None and low <= ref <= high
        shapes = np.vander(points, 2, increasing=True)
        signal = np.hstack([rank_cosines(len(points)), self._jumps(points) / 2])
        return whitened(shapes[:, : max(NULLS.index(null), levelless)], signal)

    def steps(self, basis: PanelBasis) -> tuple[Floats, Floats]:
        """Difference neighbouring points; the modes are a trend, jumps, then bends."""
        (points,) = self.points(basis)
        count = len(points)
        powers = legendre.legvander(np.linspace(-1, 1, count), count - 1)
        shapes = np.hstack([powers[:, :2], self._jumps(points), powers[:, 2:]])
        modes = np.linalg.qr(shapes[:, :count])[0][:, 1:]
        return np.diff(np.eye(count), axis=0), np.diff(modes, axis=0)

    def _jumps(self, points: Floats) -> Floats:
        return (points[:, None] >= np.array(self.curve.breaks)) * 1.0

    @cached_property
    def _segments(self) -> list[Floats]:
        """The distinct values of the index in each segment."""
        distinct = self._spread.distinct
        return np.split(distinct, np.searchsorted(distinct, self.curve.breaks))

    def _knots(self, panels: int) -> Floats:
        """Share the panels among the segments, by their distinct values."""
        total, knots = len(self._spread.distinct), [np.array(self._spread.bulk)]
        for own in self._segments:
            count = max(round(panels * len(own) / total), 1 + (panels > len(knots) + 2))
            knots.append(quantile_knots(Spread(own), count - 1))
        found = np.unique(np.concatenate(knots))
        return found[(found > 0) & (found < 1)]

    def sides(self) -> Floats:
        """Return the values of the rows next to each break, with shape (breaks, 2)."""
        pairs = [(left[-1], right[0]) for left, right in pairwise(self._segments)]
        return np.reshape(pairs, (-1, 2))

    def grid(self, count: int) -> Floats:
        """Space points evenly, and move the nearest onto the rows beside each break."""
        (grid,) = super().grid(count)
        for side in self.sides().ravel():
            segments = segment_of(self.curve.breaks, np.append(grid, side))
            alike = np.flatnonzero(segments[:-1] == segments[-1])
            if len(alike) > 2:
                grid[alike[np.abs(grid[alike] - side).argmin()]] = side
            else:
                grid = np.union1d(grid, side)
        return grid[None]


def _nodes(distinct: Floats, knots: Floats) -> Floats:
    """Return a segment's first and last value, and the knots between them."""
    first, last = distinct[[0, -1]]
    inner = knots[(knots > first + SAME_KNOT) & (knots < last - SAME_KNOT)]
    return np.union1d(inner, [first, last])


def _segment(distinct: Floats, knots: Floats, low: float, high: float) -> Piecewise:
    """Return one segment's functions: its level, its line, and its bends."""
    nodes = _nodes(distinct, knots)
    if len(nodes) == 1:
        level = np.array([1.0, 1.0, 0.0, 0.0, 0.0]).reshape(1, 5, 1)
        return Piecewise(
            Quartics(np.array([low, high])), level, np.zeros((1, 1)), knots
        )
    length = nodes[-1] - nodes[0]
    spline = SplineBasis.from_knots((nodes[1:-1] - nodes[0]) / length, natural=True)
    slopes = spline.evaluate(np.array([0.0, 1.0]), deriv=1) / length
    before, after = np.zeros((2, 1, 5, spline.size))
    before[0, :2] = spline.values[0] + np.outer([low - nodes[0], 0], slopes[0])
    after[0, :2] = spline.values[-1] + np.outer([0, high - nodes[-1]], slopes[1])
    edges = np.array([low, *nodes, high])
    quartics = np.concatenate([before, spline.pieces, after])[np.diff(edges) > 0]
    panels = Quartics(np.unique(edges))
    return Piecewise(panels, quartics, spline.penalties / length**3, knots)
