"""The space of Kim's (2013) equation (4), in a well-conditioned basis.

A function in ``span{1, k1, R(w_j, .)}`` is a natural cubic spline with knots w_j plus
a multiple of one quartic, tied together so that the third derivative is the same at
both ends. It is stored as its values and second derivatives at the breaks and its
constant fourth derivative, so evaluating it takes five local functions.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from svcmstats._types import Floats, Ints
from svcmstats.core.moments import locate

_GAUSS_POINTS = 0.5 + np.sqrt(0.15) * np.array([-1.0, 0.0, 1.0])
_GAUSS_WEIGHTS = np.array([5.0, 8.0, 5.0]) / 18


@dataclass(frozen=True, eq=False)
class Quartics:
    """Quartic polynomials on each panel.

    With t running over a panel and m = t (1 - t), they are 1 - t, t, m, m t and
    m**2. The last three vanish at both ends, which keeps an outlier at the end of a
    long panel from costing digits.
    """

    breaks: Floats
    size = 5

    @property
    def starts(self) -> Floats:
        """The lower edge of each panel."""
        return self.breaks[:-1]

    @cached_property
    def widths(self) -> Floats:
        """The length of each panel."""
        return self.breaks[1:] - self.breaks[:-1]

    def evaluate(self, u: Floats, panel: Ints) -> Floats:
        """Return the five functions at `u`."""
        rest, t, m, mt, mm = functions = np.empty((5, len(u)))
        np.subtract(u, self.breaks[panel], out=t)
        t /= self.widths[panel]
        np.subtract(1, t, out=rest)
        np.multiply(t, rest, out=m)
        np.multiply(m, t, out=mt)
        np.multiply(m, m, out=mm)
        return functions

    def slopes(self, u: Floats, panel: Ints) -> Floats:
        """Return the derivatives of the five functions at `u`."""
        _, t, m, _, _ = self.evaluate(u, panel)
        one, dm = np.ones_like(t), 1 - 2 * t
        return np.array([-one, one, dm, m + t * dm, 2 * m * dm]) / self.widths[panel]


class PanelBasis(ABC):
    """Functions that are quartics on each panel, with diagonal penalties."""

    panels: Quartics
    penalties: Floats
    knots: Floats

    @property
    @abstractmethod
    def pieces(self) -> Floats:
        """The coefficients of the local quartics, with shape (panels, 5, size)."""

    @abstractmethod
    def on(self, panels: Quartics) -> PanelBasis:
        """Return the same functions on finer panels."""

    @abstractmethod
    def centre(self, local_means: Floats) -> PanelBasis:
        """Drop the constant, and give the others a mean of zero over the sample."""

    @property
    def size(self) -> int:
        """The number of functions."""
        return self.penalties.shape[1]

    def evaluate(self, u: Floats, deriv: int = 0) -> Floats:
        """Return the functions or their slopes at `u`, with shape (n, size)."""
        panel = locate(self.panels.starts, u)
        local = self.panels.slopes if deriv else self.panels.evaluate
        return self.combine(local(u, panel), panel)

    def combine(self, local: Floats, panel: Ints) -> Floats:
        """Turn rows' local quartics, with shape (5, n), into their functions."""
        if len(panel) < 200:  # too few to pay for building a sparse matrix
            return np.einsum("kn,nkd->nd", local, self.pieces[panel])
        columns = 5 * panel.astype(np.int32)[:, None] + np.arange(5, dtype=np.int32)
        bounds = np.arange(0, columns.size + 1, 5, dtype=np.int32)
        pieces = self.pieces.reshape(5 * len(self.pieces), -1)
        entries = local.T.ravel(), columns.ravel(), bounds
        return sparse.csr_matrix(entries, (len(panel), len(pieces))) @ pieces

    def curve(self, u: Floats, coefficients: Floats) -> Floats:
        """Return one combination of the functions at `u`."""
        panel = locate(self.panels.starts, u)
        local = (self.pieces @ coefficients).T.take(panel, axis=1)
        return np.einsum("kn,kn->n", self.panels.evaluate(u, panel), local)


@dataclass(frozen=True, eq=False)
class SplineBasis(PanelBasis):
    """Functions on [0, 1] whose roughness penalty is diagonal.

    The constant comes first and the line second, unless the basis is centred; then
    come ever rougher functions.

    Attributes
    ----------
    values, bends : ndarray of shape (breaks, size)
        The functions and their second derivatives at the breaks.
    quartic : ndarray of shape (size,)
        Minus their fourth derivatives.
    penalties : ndarray of shape (penalties, size)
        Each penalty's diagonal: here the integrals of squared second derivatives.
    knots : ndarray
        As given; the breaks do not show whether the ends were among them.
    """

    panels: Quartics
    values: Floats
    bends: Floats
    quartic: Floats
    penalties: Floats
    knots: Floats

    @classmethod
    def from_knots(cls, knots: Floats, *, natural: bool = False) -> SplineBasis:
        """Build Kim's space on sorted knots, or just its `natural` cubic splines."""
        panels = Quartics(np.union1d(knots, [0.0, 1.0]))
        h, count = panels.widths, len(panels.breaks)
        # Coordinates: the values at the breaks, and the size of the quartic.
        values = np.eye(count, count + 1)
        quartic = np.eye(count + 1)[-1] * 384 / h.max() ** 4
        # Continuity of the slope gives the second derivatives.
        jumps = np.diff(np.diff(values, axis=0) / h[:, None], axis=0)
        jumps -= np.outer(h[:-1] ** 3 + h[1:] ** 3, quartic) / 24
        band = np.diag((h[:-1] + h[1:]) / 3)
        inner = np.arange(count - 3)
        band[inner, inner + 1] = band[inner + 1, inner] = h[1:-1] / 6
        bends = np.zeros_like(values)
        bends[1:-1] = np.linalg.solve(band, jumps)

        fixed = [np.append(np.ones(count), 0.0), np.append(panels.breaks, 0.0)]
        if natural or not len(knots):
            fixed.append(quartic)
        elif knots[0] > 0 and knots[-1] < 1:  # a knot at an end frees the quartic
            third = bends[1] / h[0] + bends[-2] / h[-1]
            fixed.append(third + quartic * (h[0] + h[-1]) / 2)
        frame = np.linalg.qr(np.array(fixed).T, mode="complete")[0]
        curved = frame[:, len(fixed) :]
        draft = cls(
            panels, values @ curved, bends @ curved, quartic @ curved, h[:0], knots
        )
        points = (panels.starts[:, None] + h[:, None] * _GAUSS_POINTS).ravel()
        root = draft.bend(points) * np.sqrt(np.outer(h, _GAUSS_WEIGHTS)).reshape(-1, 1)
        _, singular, rotation = np.linalg.svd(root, full_matrices=False)
        singular = np.maximum(singular, 1e-15 * singular.max(initial=0))[::-1]
        curved = curved @ rotation[::-1].T
        line = panels.breaks - panels.breaks.mean()
        flat = np.column_stack(
            [np.full(count, count**-0.5), line / np.hypot.reduce(line)]
        )
        return cls(
            panels,
            np.hstack([flat, values @ curved]),
            np.hstack([np.zeros((count, 2)), bends @ curved]),
            np.append([0.0, 0.0], quartic @ curved),
            np.append([0.0, 0.0], singular**2)[None],
            knots,
        )

    def centre(self, local_means: Floats) -> SplineBasis:
        """Drop the constant, and give the others a mean of zero over the sample."""
        means = np.einsum("kp,pkd->d", local_means, self.pieces)
        return replace(
            self,
            values=(self.values - means)[:, 1:],
            bends=self.bends[:, 1:],
            quartic=self.quartic[1:],
            penalties=self.penalties[:, 1:],
        )

    @cached_property
    def pieces(self) -> Floats:
        """The coefficients of the local quartics, with shape (panels, 5, size)."""
        h = self.panels.widths[:, None]
        left, right = self.bends[:-1] * h**2 / 6, self.bends[1:] * h**2 / 6
        bubble = self.quartic * h**4 / 24
        parts = self.values[:-1], self.values[1:], -2 * left - right - bubble
        return np.stack([*parts, left - right, -bubble], axis=1)

    def on(self, panels: Quartics) -> SplineBasis:
        """Return the same functions on finer panels."""
        if len(panels.breaks) == len(self.panels.breaks):
            return self
        return self.sampled(panels)

    def sampled(self, panels: Quartics) -> SplineBasis:
        """Return the same functions on panels that each lie within one of its own."""
        values, bends = self.evaluate(panels.breaks), self.bend(panels.breaks)
        return replace(self, panels=panels, values=values, bends=bends)

    def bend(self, u: Floats) -> Floats:
        """Return the functions' second derivatives at `u`."""
        panel = locate(self.panels.starts, u)
        rest, t, m, _, _ = self.panels.evaluate(u, panel)[:, :, None]
        hump = m * self.panels.widths[panel, None] ** 2 / 2
        return (
            rest * self.bends[panel] + t * self.bends[panel + 1] + hump * self.quartic
        )
