"""A surface over two indices: the tensor product of natural cubic splines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.core.moments import row_slices
from svcmstats.core.rows import Rows
from svcmstats.core.sums import add_up
from svcmstats.design.design import Curve
from svcmstats.design.segments import unpenalised
from svcmstats.smooths.cubic import Cubic
from svcmstats.smooths.protocol import AMPLITUDE_DECAY, whitened
from svcmstats.smooths.tensor import TensorBasis, pair_knots, split_knots

# The panels in each direction on the ladder's rungs, and the rows that a function of
# the next rung needs.
RUNGS, ROWS_PER_FUNCTION = (7, 11, 16), 4
# Rows are counted in this many cells a side. A point is near them within the greater
# of this share of each index's bulk, and this many spacings of evenly spread rows.
CELLS, NEAR_SHARE, NEAR_SPACINGS = 96, 0.04, 1.5


@dataclass(frozen=True)
class Surface:
    """A `Smooth` with a lambda for each direction, so that units do not matter."""

    rows: Rows = field(compare=False)
    curve: Curve

    @property
    def indices(self) -> tuple[int, ...]:
        """Its two indices."""
        return self.curve.indices

    @property
    def null_dimension(self) -> int:
        """Both slopes, their product, and any level."""
        return 3 + self.curve.has_level

    def null_space(self, points: Floats) -> list[Floats | float]:
        """Return any level, and the bilinear functions."""
        middle = self._bulks.mean(axis=1)
        return [*[1.0] * self.curve.has_level, *unpenalised(self.curve, points, middle)]

    def ladder(self) -> list[Floats]:
        """Return finer knots for as long as the rows can fill their functions."""
        room = self.rows.nobs / ROWS_PER_FUNCTION / self.rows.n_curves
        rungs = [n for n in RUNGS if n == RUNGS[0] or np.pi / 4 * n**2 < room]
        return [self._knots(panels) for panels in rungs]

    def basis(self, knots: Floats) -> TensorBasis:
        """Return the products of the margins, less the roughest corner."""
        return self._constrained(self._products(knots).trimmed())

    def share_used(self, basis: TensorBasis, edf: float) -> float:
        """Return zero: a smooth surface fills its few functions, and needs no more."""
        return 0.0

    def misses(self, basis: TensorBasis, scores: Callable[[], Floats]) -> bool:
        """Make a score test of each finer product, which the basis cannot imitate.

        Among m of them, chance seldom gives a square above 2 log m, the universal
        threshold of Donoho and Johnstone. Those above it must add up to twice that.
        """
        rows, fine = self.rows, self._products(self._knots(RUNGS[-1]))

        def work() -> Floats:
            own = scores()
            sums = np.zeros((2, *(margin.size for margin in fine.margins)))
            for part in row_slices(len(own), len(sums[0]) // 2):
                pairs = zip(fine.margins, rows.u[self.indices, part], strict=True)
                first, second = (margin.evaluate(u) for margin, u in pairs)
                first *= own[part, None]
                sums += first.T @ second, (first**2).T @ second**2
            return sums

        totals, variances = rows.total(work)
        squares = totals**2 / variances.clip(1e-300)
        squares[tuple(basis.orders)] = squares[0, 0] = 0
        threshold = 2 * np.log(squares.size)
        return bool(squares[squares > threshold].sum() > 2 * threshold)

    def coarse_basis(self, panels: int) -> TensorBasis:
        """Return all the products on a lattice of about twice `panels` points."""
        side = max(round(np.sqrt(2 * panels)), 2)
        return self._constrained(self._products(self._knots(side - 1)))

    def null_basis(self) -> TensorBasis:
        """Return the bilinear functions."""
        return self.basis(np.empty(0))

    def grid(self, count: int) -> Floats:
        """Return those of about 4 * `count` lattice points that are near rows."""
        lattice = self.lattice(round(2 * np.sqrt(count)))
        near = self.near_rows(lattice)
        return lattice[:, near] if near.any() else lattice

    def lattice(self, side: int) -> Floats:
        """Return evenly spaced points over both bulks; the second changes fastest."""
        return _lattice([np.linspace(low, high, side) for low, high in self._bulks])

    def near_rows(self, points: Floats) -> Bools:
        """Say which points have rows close by."""
        from scipy.ndimage import distance_transform_edt

        rows, spreads = self.rows, [self.rows.spreads[i] for i in self.indices]
        reach = max(NEAR_SHARE, NEAR_SPACINGS / np.sqrt(rows.nobs))
        reaches = [max(reach, 0.8 * each.spacing / each.width) for each in spreads]

        def counts() -> Any:
            cells = self._cells(rows.u[list(self.indices)])
            used = ~rows.outlying & rows.placed(self.indices)
            return np.bincount(cells, used, CELLS**2)

        empty = rows.total(counts).reshape(CELLS, CELLS) == 0
        distances = distance_transform_edt(empty, 1 / (CELLS * np.array(reaches)))
        return distances.ravel()[self._cells(points)] <= 1

    def in_gap(self, points: Floats) -> Bools:
        """Say which points lie in a long empty stretch of either index."""
        first, second = (m.in_gap(points[[k]]) for k, m in enumerate(self._margins))
        return first | second

    def points(self, basis: TensorBasis) -> Floats:
        """Return the lattice of the knots."""
        return _lattice([margin.panels.breaks for margin in basis.margins])

    def contrasts(self, basis: TensorBasis, null: str) -> Floats:
        """Take a surface as products of cosines. A linear one is a plane."""
        points, (waves, frequency) = self.points(basis), _waves(basis)
        count = {"zero": int(self.curve.centred), "constant": 1, "linear": 3}[null]
        plane = np.column_stack([waves[:, 0], *points])
        return whitened(plane[:, :count], waves / (1 + frequency) ** AMPLITUDE_DECAY)

    def steps(self, basis: TensorBasis) -> tuple[Floats, Floats]:
        """Difference along a path through the lattice; the modes are cosines."""
        waves, _ = _waves(basis)
        path = np.arange(len(waves)).reshape([each.size for each in basis.margins])
        path[1::2] = path[1::2, ::-1].copy()
        steps = np.diff(np.eye(len(waves))[path.ravel()], axis=0)
        return steps, steps @ (waves / np.linalg.norm(waves, axis=0))[:, 1:]

    def record(self, basis: TensorBasis) -> dict[str, Any]:
        """Keep each index's knots."""
        return {"knots": [margin.knots.tolist() for margin in basis.margins]}

    def stored_knots(self, record: dict[str, Any]) -> Floats:
        """Read the knots."""
        return pair_knots(*record["knots"])

    @cached_property
    def _margins(self) -> list[Cubic]:
        return [Cubic(self.rows, Curve("", "", "", index)) for index in self.indices]

    @property
    def _bulks(self) -> Floats:
        return np.array([self.rows.spreads[index].bulk for index in self.indices])

    def _cells(self, points: Floats) -> Any:
        low, high = self._bulks.T[:, :, None]
        cells = ((points - low) * (CELLS / (high - low))).clip(0, CELLS - 1).astype(int)
        return cells[0] * CELLS + cells[1]

    def _knots(self, panels: int) -> Floats:
        return pair_knots(*(margin._knots(panels) for margin in self._margins))

    def _products(self, knots: Floats) -> TensorBasis:
        pairs = zip(self._margins, split_knots(knots), strict=True)
        return TensorBasis.full(*(m.basis(own, natural=True) for m, own in pairs))

    def _constrained(self, basis: TensorBasis) -> TensorBasis:
        if not self.curve.centred:
            return basis
        rows = self.rows

        def sums(part: slice) -> tuple[Floats, float]:
            weights = rows.shares(self.indices, part)
            return weights @ basis.evaluate(rows.u[self.indices, part]), weights.sum()

        total, weight = rows.total(
            lambda: add_up([*map(sums, row_slices(len(rows), basis.size))])
        )
        return replace(basis, means=total[1:] / weight)


def _lattice(axes: list[Floats]) -> Floats:
    return np.reshape(np.meshgrid(*axes, indexing="ij"), (len(axes), -1))


def _waves(basis: TensorBasis) -> tuple[Floats, Floats]:
    """Return products of cosines in rank, slowest first, and their frequencies."""
    orders = [np.arange(margin.size, dtype=float) for margin in basis.margins]
    first, second = (np.cos(np.pi * np.outer(k + 0.5, k) / len(k)) for k in orders)
    frequency = np.hypot(*_lattice(orders))
    slowest = np.argsort(frequency, kind="stable")
    return np.kron(first, second).astype(float)[:, slowest], frequency[slowest]
