"""The periodic cubic spline, whose null space is the constants."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.core.spread import GAP_MARGIN, GAP_SHARE, GAP_SPACINGS
from svcmstats.smooths.basis import PanelBasis, Quartics, SplineBasis
from svcmstats.smooths.cubic import Cubic
from svcmstats.smooths.piecewise import Piecewise
from svcmstats.smooths.protocol import AMPLITUDE_DECAY, whitened


@dataclass(frozen=True)
class Cyclic(Cubic):
    """A curve whose value, slope and bend are the same at 0 and at 1."""

    def basis(self, knots: Floats, natural: bool = True) -> PanelBasis:
        """Return the constant, and then ever faster waves."""
        nodes = self._nodes(knots)
        h, eye = np.diff(nodes, append=nodes[0] + 1), np.eye(len(nodes))
        ahead = np.roll(eye, -1, axis=0)
        # Continuity of the slope at every knot gives the second derivatives.
        slopes = (ahead - eye) / h[:, None]
        jumps = slopes - np.roll(slopes, 1, axis=0)
        band = np.diag(h + np.roll(h, 1)) / 3 + (h[:, None] * ahead + ahead.T * h) / 6
        root = np.linalg.cholesky(band)
        waves = np.linalg.qr(np.ones((len(nodes), 1)), mode="complete")[0][:, 1:]
        _, singular, rotation = np.linalg.svd(np.linalg.solve(root, jumps @ waves))
        values = np.column_stack(
            [eye.sum(0) / len(nodes) ** 0.5, waves @ rotation[::-1].T]
        )
        penalties = np.append(0.0, singular[::-1] ** 2)[None]
        bends = np.linalg.solve(band, jumps @ values) * (penalties > 0)
        # The panel from the last knot to the first is laid at both ends, and then cut.
        around = np.arange(-1, len(nodes) + 1)
        breaks = nodes[around % len(nodes)] + around // len(nodes)
        values, bends = values[around % len(nodes)], bends[around % len(nodes)]
        spline = SplineBasis(Quartics(breaks), values, bends, 0 * h, penalties, knots)
        panels = Quartics(np.union1d(nodes, [0.0, 1.0]))
        pieces = spline.sampled(panels).pieces
        return self._constrained(Piecewise(panels, pieces, penalties, knots))

    def points(self, basis: PanelBasis) -> Floats:
        """Return the knots."""
        return self._nodes(basis.knots)[None]

    def contrasts(self, basis: PanelBasis, null: str) -> Floats:
        """Take a curve as waves of falling amplitude. A cyclic line is a constant."""
        waves, frequency = _waves(len(self._nodes(basis.knots)))
        signal = waves / (1 + frequency) ** AMPLITUDE_DECAY
        return whitened(
            waves[:, : int(null != "zero" or not self.curve.has_level)], signal
        )

    def steps(self, basis: PanelBasis) -> tuple[Floats, Floats]:
        """Difference neighbouring knots; the modes are waves in their rank."""
        waves, _ = _waves(count := len(self._nodes(basis.knots)))
        modes = waves[:, 1:] / np.linalg.norm(waves[:, 1:], axis=0)
        return np.diff(np.eye(count), axis=0), np.diff(modes, axis=0)

    def in_gap(self, points: Floats) -> Bools:
        """Also count a long empty stretch over the turn of the cycle."""
        spread = self._spread
        first, last = spread.distinct[[0, -1]]
        inside = super().in_gap(points)
        if (gap := 1 + first - last) > max(
            GAP_SHARE, min(GAP_SPACINGS * spread.spacing, 0.5)
        ):
            margin = GAP_MARGIN * gap
            inside |= np.abs((points[0] - last) % 1 - gap / 2) < gap / 2 - margin
        return inside

    def _nodes(self, knots: Floats) -> Floats:
        """Return the knots within one cycle; the first row's phase is always one."""
        nodes = np.union1d(knots % 1, self._spread.distinct[0])
        return nodes[np.diff(nodes, prepend=-1) > 1e-9]

    def _knots(self, panels: int) -> Floats:
        """Put knots at quantiles around the cycle; an odd number holds whole waves."""
        distinct, count = self._spread.distinct, max(panels, 3) | 1
        if count >= len(distinct):
            return distinct
        knots = self._spread.quantiles(
            np.arange(count) / count * len(distinct) / (len(distinct) - 1)
        )
        # Rows may end well before the cycle does.
        far = 1 + distinct[0] - distinct[-1] > 1 / count
        return np.union1d(knots, distinct[-1]) if far else knots


def _waves(count: int) -> tuple[Floats, Floats]:
    """Return the Fourier basis on `count` evenly spaced points, and its frequencies."""
    frequency = (np.arange(count) + 1) // 2
    angles = 2 * np.pi * np.outer(np.arange(count), frequency) / count
    is_sine = (np.arange(count) % 2 == 0) & (frequency > 0)
    return np.where(is_sine, np.sin(angles), np.cos(angles)), frequency * 1.0
