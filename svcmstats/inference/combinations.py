"""Curves, and expressions in them: at points, contrasted, averaged and tested."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.core.fit import Estimands, Fit
from svcmstats.core.moments import row_slices
from svcmstats.core.sums import add_up
from svcmstats.design.algebra import Node
from svcmstats.inference.averages import average_weights
from svcmstats.inference.bands import pool_of, trace_grid
from svcmstats.inference.covariance import Sandwich
from svcmstats.inference.functionals import Functional
from svcmstats.inference.intervals import CHUNK, Intervals, measure, measure_path
from svcmstats.inference.lattice import Lattice
from svcmstats.inference.ratios import Ratios, correlations
from svcmstats.inference.series import Series
from svcmstats.inference.support import Support
from svcmstats.smooths import Broken, Smooth, smooth_of
from svcmstats.smooths.protocol import Basis

# Half the step, on the unit index, of the difference that gives a nonlinear slope.
SLOPE_STEP = 1e-3

Measured = Intervals | Ratios


@dataclass(frozen=True)
class Combination:
    """An expression in constants and in curves on one index; often just one curve.

    Points lie on the unit scale, with a row for each index of those curves.

    Attributes
    ----------
    tree : Node
        Its names are positions among the curves and then the constants.
    curves : tuple of int
        The first of them lends its smooth.
    """

    label: str
    tree: Node
    curves: tuple[int, ...]

    @property
    def is_curve(self) -> bool:
        """Whether it is one curve as it stands."""
        return self.tree.kind == "name" and bool(self.curves)

    def known(self, support: Support, points: Floats) -> Bools:
        """Say at which points the data identify all of its curves."""
        return np.all([support.known(curve, points) for curve in self.curves], axis=0)

    def grid(self, fit: Fit) -> Floats:
        """Return points that trace its roughest curve."""
        return trace_grid(fit, max(self.curves, key=lambda curve: fit.edf[curve]))

    def at(self, fit: Fit, points: Floats, deriv: int = 0) -> Functional:
        """Return its values or slopes, by its tangent at `fit` if it is not linear."""
        tree, scaling, count = self.tree, fit.rows.scaling, points.shape[1]
        if deriv and not tree.is_linear:
            breaks = fit.rows.breaks(fit.rows.index_of[self.curves[0]])
            own = np.searchsorted(breaks, points, side="right")  # no step may cross one
            low, high = (
                np.append(0, breaks)[own],
                np.append(np.nextafter(breaks, 0), 1)[own],
            )
            ends = [
                (points + step).clip(low, high) for step in (SLOPE_STEP, -SLOPE_STEP)
            ]
            steps = np.diag(1 / (ends[0] - ends[1])[0])
            return self.at(fit, np.hstack(ends)).combine(np.hstack([steps, -steps]))
        at, columns = np.zeros((len(fit.rows.spreads), count)), tree.columns
        if self.curves:
            at[smooth_of(fit.rows, self.curves[0]).indices, :] = points
        # Linear ones need no estimates: they are expanded around standardised zeros.
        moves: Floats = np.zeros((len(columns), count))
        if not tree.is_linear:
            each = scaling.transform[columns].T.repeat(count, axis=1)
            moves = fit.estimands(np.tile(at, len(columns)), each).value
            moves = moves.reshape(len(columns), count)
        values = dict(zip(columns, moves + scaling.shift[columns, None], strict=True))
        value, slopes = tree.value(values), tree.gradient(values)
        defined = np.isfinite(value) & np.isfinite(slopes).all(axis=0)
        slopes = np.where(defined, slopes, 0)
        shift = np.where(defined, value - (slopes * moves).sum(axis=0), np.nan)
        parts = Functional.of_parts(at, scaling.transform[columns].T @ slopes, deriv)
        return replace(parts, shift=shift * (not deriv))

    def values(self, fit: Fit, points: Floats, deriv: int = 0) -> Floats:
        """Return the estimates alone."""
        each = (self.at(fit, part, deriv)(fit, False) for part in _chunks(points))
        return np.concatenate([found.value for found in each])

    @property
    def denominator(self) -> Combination | None:
        """What it divides by, if that holds a coefficient."""
        bottom = self.tree.fraction()[1]
        return replace(self, tree=bottom) if bottom.columns else None

    @property
    def varies(self) -> bool:
        """Whether the tree itself names one of `curves`."""
        return not set(self.curves).isdisjoint(self.tree.columns)


def _chunks(points: Floats) -> Iterator[Floats]:
    return (points[:, i : i + CHUNK] for i in range(0, points.shape[1], CHUNK))


def band(
    sandwich: Sandwich, asked: Combination, points: Floats, deriv: int, whole: bool
) -> Measured:
    """Measure it, or its slope, at points; `whole` limits hold everywhere at once."""
    fit = sandwich.fit
    along = partial(
        measure_path, sandwich, points=points, grid=asked.grid(fit), simultaneous=whole
    )
    top = partial(asked.at, fit, deriv=deriv)
    if (divisor := asked.denominator) is None:
        return along(top)
    bottom = partial(divisor.at, fit)
    pairs = [correlations(sandwich, top(p), bottom(p)) for p in _chunks(points)]
    # One denominator for all points is one estimate, and has no tube of its own.
    tangent, denominator = along(top), along(bottom)
    length = max(tangent.length, denominator.length)
    return Ratios(
        replace(tangent, length=length),
        replace(denominator, length=length),
        np.concatenate(pairs),
    )


def weighted_sum(
    sandwich: Sandwich,
    asked: Combination,
    points: Floats,
    weights: Floats,
    exact: float | None = None,
) -> Measured:
    """Measure a weighted sum of its values, which may stand for an `exact` one."""
    fit = sandwich.fit
    total = replace(asked.at(fit, points).combine(weights[None]), summary=True)
    if exact is not None:
        total = total.through(fit, exact)
    # An average rests on all the units, and a contrast on the few near its points.
    pooled = pool_of(sandwich, asked.curves) if exact is None else None
    tangent = measure(sandwich, total, pooled=pooled)
    if (divisor := asked.denominator) is None or np.isnan(tangent.estimate[0]):
        return tangent
    # The sum is a ratio too: itself times the mean denominator, over that.
    each, shares = divisor.at(fit, points), np.abs(weights) / np.abs(weights).sum()
    bottom = replace(each.combine(shares[None]), summary=True)
    denominator = measure(sandwich, bottom)
    (ratio,), (size,) = tangent.estimate, denominator.estimate
    top = Functional.stack([total, bottom]).combine(np.array([[size, ratio]]))
    return Ratios(
        tangent,
        denominator,
        correlations(sandwich, total, bottom),
        measure(sandwich, top.through(fit, ratio * size)),
        measure(sandwich, each) if divisor.varies else None,
    )


@dataclass(frozen=True)
class Average:
    """A combination's mean over the rows, and shares on a grid that stand for them."""

    value: float
    points: Floats
    shares: Floats

    @classmethod
    def take(cls, fit: Fit, support: Support, asked: Combination) -> Average | None:
        """Average where the curves are known and not sparse; None if nowhere."""
        rows, p, columns = fit.rows, fit.rows.n_curves, asked.tree.columns
        if not asked.curves:
            point = np.zeros((1, 1))
            return cls(asked.values(fit, point)[0], point, np.ones(1))
        lattice = Lattice.following(rows, rows.curves[asked.curves[0]].indices)
        maps = rows.scaling.transform[columns]
        level = maps[:, p:] @ fit.constants + rows.scaling.shift[columns]
        _ = support.incomplete  # which a partition cannot find for itself

        def totals(part: slice) -> tuple[Floats, float, float]:
            each = [average_weights(fit, support, c, part) for c in asked.curves]
            weights = np.min(each, axis=0)
            own = maps[:, :p] @ fit.coefficients[:, part] + level[:, None]
            values = asked.tree.value(dict(zip(columns, own, strict=True)))
            values = np.where(weights > 0, values, 0)
            mass = lattice.spread(rows.u[:, part], weights[None])[0]
            return mass, values @ weights, np.abs(values) @ weights

        mass, total, size = rows.total(
            lambda: add_up([totals(part) for part in row_slices(len(rows), p)])
        )
        if not mass.any():
            return None
        used = mass > 1e-12 * mass.sum()
        # A centred curve's mean is zero, but for rounding.
        value = 0.0 if abs(total) < 1e-11 * size else total / mass.sum()
        return cls(value, lattice.points[:, used], mass[used] / mass.sum())


def average(sandwich: Sandwich, support: Support, asked: Combination) -> Measured:
    """Measure its mean over the rows."""
    if (mean := Average.take(sandwich.fit, support, asked)) is None:
        return Intervals(*np.full((6, 1), np.nan))
    return weighted_sum(sandwich, asked, mean.points, mean.shares, mean.value)


def greatest_departure(
    sandwich: Sandwich, support: Support, asked: Combination, alpha: float
) -> float:
    """Return how far from its mean a band for all those departures lets it lie."""
    fit = sandwich.fit
    grid = asked.grid(fit)
    grid = grid[:, asked.known(support, grid)]
    if (mean := Average.take(fit, support, asked)) is None or not grid.size:
        return np.nan
    level = asked.at(fit, mean.points).combine(mean.shares[None])

    def path(points: Floats) -> Functional:
        count = points.shape[1]
        less = np.hstack([np.eye(count), -np.ones((count, 1))])
        return Functional.stack([asked.at(fit, points), level]).combine(less)

    found = measure_path(sandwich, path, grid, grid, simultaneous=True)
    return float(np.fmax.reduce(np.abs(found.limits(alpha)).ravel()))


@dataclass(frozen=True)
class Combined(Series):
    """A series fit whose curves are some combinations, numbered from zero.

    The tests of curves then apply to them as they stand. Nonlinear ones are expanded
    around the smooth `pilot`, since the series may stray where they are undefined.
    A `window` restricts the tests to some of the segments between breaks.
    """

    pilot: Any = None
    asked: Sequence[Combination] = ()
    null: str = "zero"
    window: tuple[float, float] = (0.0, 1.0)

    @classmethod
    def of(
        cls, series: Series, pilot: Fit | None, asked: Sequence[Combination], null: str
    ) -> Combined:
        """Take over a series fit, for tests of one null."""
        shared = {each.name: getattr(series, each.name) for each in fields(series)}
        return cls(**shared, pilot=pilot or series.fit, asked=asked, null=null)

    def space(self, curve: int) -> tuple[Smooth, Basis]:
        """Return the smooth that a combination borrows, and its basis."""
        asked = self.asked[curve]
        smooth: Any
        smooth, basis = super().space(asked.curves[0])
        # Any level of a combination is its own, unless all its curves lack it alike.
        kinds = [self.fit.rows.curves[curve] for curve in asked.curves]
        if (
            len(kinds) < len(asked.tree.columns)
            or len({(k.centred, k.ref) for k in kinds}) > 1
        ):
            smooth = replace(
                smooth, curve=replace(smooth.curve, centred=False, ref=None)
            )
        if isinstance(smooth, Broken):
            smooth = replace(smooth, window=self.window)
        return smooth, basis

    def values(self, curves: Sequence[int]) -> Estimands:
        """Return what the null restricts of each in turn, at its smooth's points."""
        each = [self._restricted(curve) for curve in curves]
        return Functional.stack(each)(self.fit, False)

    def _restricted(self, curve: int) -> Functional:
        """Never divide by an unsmoothed curve: N / D = r is tested as N - r D = 0."""
        fit, asked, (smooth, basis) = self.fit, self.asked[curve], self.space(curve)
        points, divisor = smooth.points(basis), asked.denominator
        if divisor is None:
            return asked.at(self.pilot, points)
        top = replace(asked, tree=asked.tree.fraction()[0])
        numerator = top.at(self.pilot, points)
        if self.null == "zero" or not divisor.varies:
            return numerator
        shapes = (
            [1.0] if self.null == "constant" or smooth.curve.cyclic else [1.0, *points]
        )
        frame = np.column_stack(np.broadcast_arrays(points[0], *shapes)[1:])
        denominator = divisor.at(self.pilot, points)
        scaled = denominator(fit, False).value[:, None] * frame
        # The null's r makes N - r D orthogonal to its shapes, which noise in D does
        # not bias as it would least squares.
        solver = np.linalg.pinv(frame.T @ scaled) @ frame.T
        ratios = frame @ solver @ numerator(fit, False).value
        gaps = Functional.stack([numerator, denominator])
        less = np.hstack([np.eye(len(ratios)), -np.diag(ratios)])
        return gaps.combine((np.eye(len(ratios)) - scaled @ solver) @ less)
