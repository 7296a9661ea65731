"""The rows as the engines see them: sorted, standardised and weighted."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from svcmstats._types import Bools, Floats, Ints
from svcmstats.design.design import Design
from svcmstats.spread import Spread
from svcmstats.threads import in_parts

# A column whose mean is this many standard deviations from zero is centred.
FAR_FROM_ZERO = 2.0


@dataclass(frozen=True)
class Scaling:
    """The map from the user's columns (x, z, y) to ``(column - centre) / scale``.

    Attributes
    ----------
    centre, scale : ndarray of shape (p + q + 1,)
    transform : ndarray of shape (p + q, p + q)
    shift : ndarray of shape (p + q,)
        The user's coefficients are ``transform @ standardised + shift``.
    """

    centre: Floats
    scale: Floats
    transform: Floats
    shift: Floats

    def standardise(self, regressors: Floats) -> Floats:
        """Put new values of (x, z) on the engines' scale."""
        return (regressors - self.centre[:-1, None]) / self.scale[:-1, None]


@dataclass(frozen=True)
class Rows:
    """Rows sorted by the first index.

    Each row is multiplied by the square root of its weight, so every sum of
    products downstream is a weighted one.

    Attributes
    ----------
    u : ndarray of shape (k, n)
    columns : ndarray of shape (p + q + 1, n)
        The varying regressors, the constant ones and the response.
    weights : ndarray of shape (n,) or None
        Scaled to a mean of one.
    order : ndarray of shape (n,)
        Each row's position in the design.
    index_of : tuple of int
        The index of each curve.
    centred : tuple of bool
        Whether each curve is held to a mean of zero.
    working : ndarray of shape (n,) or None
        The further weights by which a linearised model has multiplied the rows.
    """

    u: Floats
    columns: Floats
    weights: Floats | None
    order: Ints
    index_of: tuple[int, ...]
    centred: tuple[bool, ...]
    scaling: Scaling
    working: Floats | None = None

    @classmethod
    def from_design(cls, design: Design, *, linked: bool = False) -> Rows:
        """Sort, standardise and weight a design's rows.

        A response that is `linked` to the model by a function keeps its own scale.
        Any other is taken net of the offset.
        """
        u = design.u if len(design.u) else np.zeros((1, design.nobs))
        order = np.argsort(u[0])
        y = design.y if linked or design.offset is None else design.y - design.offset
        variables = [*design.x, *design.z, y]
        columns = np.empty((len(variables), design.nobs))

        def gather(part: slice) -> None:
            for variable, column in zip(variables, columns, strict=True):
                variable.take(order[part], out=column[part], mode="clip")  # no buffer

        in_parts(gather, design.nobs)
        weights = None
        if design.weights is not None:
            weights = design.weights[order] / design.weights.mean()
        scaling = _standardise(columns, weights, design, linked)
        if weights is not None:
            columns *= np.sqrt(weights)
        return cls(
            u.take(order, axis=1),
            columns,
            weights,
            order,
            tuple(curve.index for curve in design.curves),
            tuple(curve.centred for curve in design.curves),
            scaling,
        )

    @property
    def nobs(self) -> int:
        """The number of rows."""
        return len(self.order)

    @property
    def n_curves(self) -> int:
        """The number of varying coefficients."""
        return len(self.index_of)

    @property
    def x(self) -> Floats:
        """The regressors with varying coefficients."""
        return self.columns[: self.n_curves]

    @property
    def z(self) -> Floats:
        """The regressors with constant coefficients."""
        return self.columns[self.n_curves : -1]

    @property
    def y(self) -> Floats:
        """The response."""
        return self.columns[-1]

    @cached_property
    def spreads(self) -> tuple[Spread, ...]:
        """How the rows lie along each index."""
        return tuple(
            Spread(np.sort(u) if position else u) for position, u in enumerate(self.u)
        )

    @cached_property
    def gram(self) -> Floats:
        """The cross products of all columns."""
        return self.columns @ self.columns.T

    @property
    def roots(self) -> Floats:
        """What each row was multiplied by: the column that a constant becomes."""
        squares = np.ones(self.nobs) if self.weights is None else self.weights
        return np.sqrt(squares if self.working is None else squares * self.working)

    @cached_property
    def spans_constant(self) -> bool:
        """Whether the regressors hold or add up to a constant."""
        roots = self.roots
        totals = self.columns[:-1] @ roots
        explained = totals @ np.linalg.lstsq(self.gram[:-1, :-1], totals, rcond=None)[0]
        return bool(explained > roots @ roots * (1 - 1e-11))

    def with_columns(self, columns: Floats, **changes: Any) -> Rows:
        """Return the same rows with other columns, keeping what is known of `u`."""
        rows = replace(self, columns=columns, **changes)
        vars(rows)["spreads"] = self.spreads
        return rows

    def subset(self, keep: Bools) -> Rows:
        """Return some of the rows, on the same scale."""
        kept = np.flatnonzero(keep)
        return replace(
            self,
            u=self.u.take(kept, axis=1),
            columns=self.columns.take(kept, axis=1),
            weights=None if self.weights is None else self.weights[kept],
            order=self.order[kept],
            working=None if self.working is None else self.working[kept],
        )

    def with_varying_intercept(self, index: int) -> Rows:
        """Return the rows with a varying intercept as their first curve."""
        old = self.scaling
        transform = np.eye(len(self.columns))
        transform[1:, 1:] = old.transform
        scaling = Scaling(
            np.append(0, old.centre),
            np.append(1, old.scale),
            transform,
            np.append(0, old.shift),
        )
        return replace(
            self,
            columns=np.vstack([self.roots, self.columns]),
            index_of=(index, *self.index_of),
            centred=(False, *self.centred),
            scaling=scaling,
        )

    def unsort(self, values: Floats) -> Floats:
        """Put one value for each sorted row back in the design's order."""
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored


def _standardise(
    columns: Floats, weights: Floats | None, design: Design, linked: bool
) -> Scaling:
    """Scale the columns in place, and centre those that an intercept lets us."""
    n_columns, nobs = columns.shape
    means = columns.mean(axis=1) if weights is None else columns @ weights / nobs
    squares = np.array(
        [c @ (c if weights is None else c * weights) / nobs for c in columns]
    )
    far = means**2 > FAR_FROM_ZERO**2 * (squares - means**2)
    if linked:
        far[-1], squares[-1] = False, 1.0
    curves = design.curves
    intercepts = [
        j
        for j in np.flatnonzero(far[:-1])
        if columns[j].min() == columns[j].max()
        and not (j < len(curves) and curves[j].centred)
    ]
    centre, absorber = np.zeros(n_columns), np.zeros(n_columns, dtype=int)
    for j in np.flatnonzero(far):
        # Moving a varying regressor's origin moves a curve on the same index.
        able = [
            i
            for i in intercepts
            if j >= len(curves)
            or (i < len(curves) and curves[i].index == curves[j].index)
        ]
        if able and j not in intercepts:
            centre[j], absorber[j] = means[j], able[0]
            columns[j] -= means[j]
            squares[j] = columns[j] @ columns[j] / nobs
    scale = np.sqrt(np.where(squares > 0, squares, 1.0))
    columns *= 1 / scale[:, None]

    moved = np.zeros((n_columns - 1, n_columns))
    for j in np.flatnonzero(centre):
        moved[absorber[j], j] = centre[j] / means[absorber[j]]
    transform = (np.eye(n_columns - 1) - moved[:, :-1]) * scale[-1] / scale[:-1]
    return Scaling(centre, scale, transform, moved[:, -1])
