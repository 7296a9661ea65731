"""Differences between the mean responses of changed rows, with their gradient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Fit
from svcmstats.core.moments import row_slices
from svcmstats.inference.functionals import Functional
from svcmstats.inference.lattice import Lattice


class Scenario(NamedTuple):
    """Rows as they would be after a change.

    Attributes
    ----------
    columns : ndarray of shape (p + q, n)
        Standardised.
    u : ndarray of shape (k, n)
    rest : ndarray of shape (n,)
        What the linear predictor holds besides: effects, offset and centre.
    weights : ndarray of shape (n,)
        Each mean's multiple in the effect.
    """

    columns: Floats
    u: Floats
    rest: Floats
    weights: Floats


class Sums(NamedTuple):
    """Sums over rows, for m points and two scenarios.

    Attributes
    ----------
    values : ndarray of shape (m,)
    pulls : ndarray of shape (2, p + q, m)
        Their slopes in the constants, and in the curves whose index is set.
    masses : ndarray of shape (m, other curves, grid points)
        Their slopes in the other curves.
    """

    values: Floats
    pulls: Floats
    masses: Floats


@dataclass(frozen=True)
class Margins:
    """A fit's mean responses, with some `indices` set to given points, or none."""

    fit: Fit
    link: Any
    indices: tuple[int, ...]

    @cached_property
    def grids(self) -> dict[int, Lattice]:
        """For each curve with an index left as observed, points that follow it."""
        rows = self.fit.rows
        kinds = {curve.indices for curve in rows.curves}
        left = {
            k: Lattice.following(rows, k) for k in kinds if set(k) - {*self.indices}
        }
        return {
            c: left[k.indices] for c, k in enumerate(rows.curves) if k.indices in left
        }

    def _placed(self, indices: tuple[int, ...], points: Floats) -> Floats:
        """Give points a row for each of the model's indices."""
        at = np.zeros((len(self.fit.rows.spreads), points.shape[1]))
        at[list(indices)] = points[: len(indices)]
        return at

    def add_up(self, scenarios: Sequence[Scenario], points: Sequence[Floats]) -> Sums:
        """Sum the weighted means of two scenarios, each at its own m points."""
        fit, rows, count = self.fit, self.fit.rows, points[0].shape[1]
        p, scale, others = rows.n_curves, rows.scaling.scale[-1], list(self.grids)
        longest = max((each.points.shape[1] for each in self.grids.values()), default=0)
        values, pulls = np.zeros(count), np.zeros((2, rows.n_columns - 1, count))
        masses = np.zeros((count, len(others), longest))
        for (columns, u, rest, weights), at, pull in zip(
            scenarios, points, pulls, strict=True
        ):
            curves: Floats = np.zeros((p, count))
            fixed = fit.constants @ columns[p:]
            if self.indices:
                curves = fit.evaluate(self._placed(self.indices, at))
                curves[others] = 0
            if others:
                fixed += np.einsum("in,in->n", fit.evaluate(u)[others], columns[others])
            fixed = rest + scale * fixed
            for part in row_slices(len(weights), count if self.link else 1):
                x, share = columns[:, part], weights[part]
                if self.link is None:  # then one set of slopes serves every point
                    values += fixed[part] @ share + scale * (x[:p] @ share) @ curves
                    slopes = scale * share[None]
                else:
                    level = fixed[part] + curves.T @ x[:p]
                    values += self.link.inverse(level) @ share
                    slopes = self.link.inverse_deriv(level) * share
                pull += x @ slopes.T
                for place, (curve, grid) in enumerate(self.grids.items()):
                    mass = grid.spread(u[:, part], slopes * x[curve])
                    masses[:, place, : mass.shape[1]] += mass
            pull[others] = 0
        return Sums(values, pulls, masses)

    def tangent(self, sums: Sums, points: Sequence[Floats]) -> Functional:
        """Return the sums as linear functions of the coefficients."""
        rows, count = self.fit.rows, len(sums.values)
        sides = list(zip(points, sums.pulls, strict=True))
        if np.array_equal(points[0], points[1]):
            sides = [(points[0], sums.pulls.sum(axis=0))]
        blocks = [
            (self._placed(self.indices, at), pull, np.eye(count)) for at, pull in sides
        ]
        # One number needs only one part for each point of an index.
        merged: dict[Any, tuple[Floats, Floats, Floats]] = {}
        for place, (curve, lattice) in enumerate(self.grids.items()):
            grid = self._placed(lattice.indices, lattice.points)
            mass = sums.masses[:, place, : grid.shape[1]]
            fresh = grid, np.zeros((rows.n_columns - 1, grid.shape[1])), mass
            if count == 1:
                fresh = grid, fresh[1], np.ones_like(mass)
                merged.setdefault(lattice.indices, fresh)[1][curve] = mass[0]
            else:
                merged.setdefault(curve, fresh)[1][curve] = 1
        at, regressors, weights = map(
            np.hstack, zip(*blocks, *merged.values(), strict=True)
        )
        # One part stays even if the effect is zero by construction.
        used = np.union1d(
            0, np.flatnonzero(regressors.any(axis=0) & weights.any(axis=0))
        )
        found = Functional(
            at[:, used],
            regressors[:, used],
            weights[:, used],
            np.zeros(count),
            summary=not self.indices,
        )
        return found.through(self.fit, sums.values)
