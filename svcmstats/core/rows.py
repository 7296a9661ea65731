"""The rows as the engines see them: sorted, standardised and weighted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, ClassVar, TypeVar

import numpy as np

from svcmstats._types import Bools, Floats, Ints
from svcmstats.core.linalg import constant_multiples
from svcmstats.core.scaling import Scaling, measure_levels
from svcmstats.core.spread import Spread, sort_unit
from svcmstats.core.sums import Levels
from svcmstats.core.threads import in_parts
from svcmstats.design.design import Curve, Design
from svcmstats.design.segments import breaks_on

T = TypeVar("T")


@dataclass(frozen=True)
class Rows:
    """Rows sorted by the first index.

    Each row is multiplied by the square root of its weight, so every sum of
    products downstream is a weighted one. Least-squares code reads the arrays only
    within `total`, and so also serves rows that are too many for memory.

    Attributes
    ----------
    u : ndarray of shape (k, n)
    columns : ndarray of shape (p + q + 1, n)
        The varying regressors, the constant ones and the response.
    weights : ndarray of shape (n,) or None
        Scaled to a mean of one.
    order : ndarray of shape (n,)
        Each row's position in the design.
    spreads : tuple of Spread
        How the whole sample lies along each index.
    curves : tuple of Curve
        What kind of curve multiplies each varying regressor.
    levels : Levels
        Of the design's columns (x, z, y), in the user's units.
    working, precision : ndarray of shape (n,) or None
        The further weights by which a linearised model, and a model of the errors'
        variances, have multiplied the rows.
    absent : dict of ndarray
        For each index that some rows lack, those rows, in the design's order.
    """

    u: Floats
    columns: Floats
    weights: Floats | None
    order: Ints
    spreads: tuple[Spread, ...]
    curves: tuple[Curve, ...]
    scaling: Scaling
    levels: Levels
    working: Floats | None = None
    precision: Floats | None = None
    absent: dict[int, Bools] = field(default_factory=dict)
    in_memory: ClassVar[bool] = True

    @classmethod
    def from_design(cls, design: Design, *, linked: bool = False) -> Rows:
        """Sort, standardise and weight a design's rows.

        A response that is `linked` to the model by a function keeps its own scale.
        Any other is taken net of the offset.
        """
        y = design.y if linked or design.offset is None else design.y - design.offset
        levels = measure_levels([*design.x, *design.z, y], design.weights)
        scaling = Scaling.choose(levels, design, linked)
        return cls.arrange(replace(design, y=y), levels, scaling)

    @classmethod
    def arrange(
        cls,
        design: Design,
        levels: Levels,
        scaling: Scaling,
        spreads: tuple[Spread, ...] = (),
    ) -> Rows:
        """Sort and scale a design's rows; part of a sample takes its `spreads`."""
        u = design.u if len(design.u) else np.zeros((1, design.nobs))
        order, first = sort_unit(u[0])
        bulks = [index.bulk for index in design.indices] or [None]
        absent = {
            k: design.absent[index.name]
            for k, index in enumerate(design.indices)
            if index.name in design.absent
        }
        stand_ins = {k: (u[k, rows.argmax()], rows.sum()) for k, rows in absent.items()}
        spreads = spreads or tuple(
            Spread(values, given_bulk=bulks[k], absent=stand_ins.get(k, (0.0, 0)))
            for k, values in enumerate([first, *np.sort(u[1:])])
        )
        variables = [*design.x, *design.z, design.y]
        columns = np.empty((len(variables), design.nobs))
        weights = None
        if design.weights is not None:
            weights = design.weights[order] * (spreads[0].nobs / levels.weight)

        def gather(part: slice) -> None:
            roots = None if weights is None else np.sqrt(weights[part])
            for j, column in enumerate(columns[:, part]):
                if levels.variances[j]:
                    variables[j].take(order[part], out=column, mode="clip")  # no buffer
                else:
                    column[:] = levels.means[j]
                if scaling.centre[j]:
                    column -= scaling.centre[j]
                column *= 1 / scaling.scale[j]
                if roots is not None:
                    column *= roots

        in_parts(gather, design.nobs)
        u = u.take(order, axis=1) if len(u) > 1 else first[None]
        described = spreads, design.curves, scaling, levels
        return cls(u, columns, weights, order, *described, absent=absent)

    def total(self, work: Callable[[], T]) -> T:
        """Return the result of `work`, which must add up over parts of the rows.

        Partitioned rows run it on each partition, with all that it refers to as they
        stand, except that these rows are the partition's. So whatever it needs from
        the whole sample must be computed beforehand.
        """
        return work()

    def concatenate(self, work: Callable[[], T]) -> T:
        """Return the Series that `work` makes; partitioned rows give a lazy one."""
        return work()

    def __len__(self) -> int:
        return len(self.order)

    @property
    def nobs(self) -> int:
        """The number of rows in the sample; `len` counts those at hand."""
        return self.spreads[0].nobs

    @property
    def n_columns(self) -> int:
        """The number of regressors, and one for the response."""
        return len(self.columns)

    @property
    def n_constants(self) -> int:
        """The number of constant coefficients."""
        return self.n_columns - self.n_curves - 1

    @property
    def mean_weight(self) -> float:
        """The mean of the weights as the user gave them."""
        return self.levels.weight / self.nobs

    @property
    def n_curves(self) -> int:
        """The number of varying coefficients."""
        return len(self.curves)

    @cached_property
    def index_of(self) -> tuple[int, ...]:
        """The index of each curve; for a surface, its first."""
        return tuple(curve.index for curve in self.curves)

    @cached_property
    def follows_order(self) -> tuple[bool, ...]:
        """Whether each curve varies with the first index alone, as the rows run."""
        return tuple(curve.indices == (0,) for curve in self.curves)

    def breaks(self, index: int) -> list[float]:
        """Return where any curve on an index may jump."""
        return breaks_on(self.curves, index)

    def placed(self, indices: tuple[int, ...], part: slice = slice(None)) -> Bools:
        """Say which rows have values of their own for these indices."""
        order = self.order[part]
        placed = np.ones(len(order), dtype=bool)
        for index in self.absent.keys() & set(indices):
            placed &= ~self.absent[index][order]
        return placed

    def shares(self, indices: tuple[int, ...], part: slice = slice(None)) -> Floats:
        """Return the rows' weights in a mean over these indices."""
        weights = 1.0 if self.weights is None else self.weights[part]
        return self.placed(indices, part) * weights

    @property
    def centred(self) -> tuple[bool, ...]:
        """Whether each curve is held to a mean of zero."""
        return tuple(curve.centred for curve in self.curves)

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
    def gram(self) -> Floats:
        """The cross products of all columns."""
        return self.columns @ self.columns.T

    @property
    def roots(self) -> Floats:
        """What each row was multiplied by: the column that a constant becomes."""
        squares = [
            w for w in (self.weights, self.working, self.precision) if w is not None
        ]
        return np.sqrt(reduce(np.multiply, squares)) if squares else np.ones(len(self))

    @property
    def is_reweighted(self) -> bool:
        """Whether the rows at hand have weights beyond the user's."""
        return self.working is not None or self.precision is not None

    @property
    def is_weighted(self) -> bool:
        """Whether the rows at hand have weights of any kind."""
        return self.weights is not None or self.is_reweighted

    @cached_property
    def sums(self) -> Floats:
        """The weighted sum of each column, and last that of the weights."""
        if not self.is_weighted:
            return np.append(self.columns.sum(axis=1), len(self))
        roots = self.roots
        return np.append(self.columns @ roots, roots @ roots)

    @cached_property
    def log_weights(self) -> float:
        """The sum of the weights' logs."""
        return 0.0 if self.weights is None else float(np.log(self.weights).sum())

    @cached_property
    def spans_constant(self) -> bool:
        """Whether the regressors hold or add up to a constant."""
        return bool(self.constant_multiples(np.arange(self.n_columns - 1)).any())

    def constant_multiples(self, columns: Ints) -> Floats:
        """Return the multiples of some columns that add up to one, or else zeros."""
        gram = self.gram[columns[:, None], columns]
        return constant_multiples(gram, self.sums[columns], self.sums[-1])

    def with_columns(self, columns: Floats, **changes: Any) -> Rows:
        """Return the same rows with other columns."""
        return replace(self, columns=columns, **changes)

    def reweighted(self, variance: Callable[[Rows], Floats]) -> Rows:
        """Return the rows weighted by one over their errors' relative `variance`."""
        precision = 1 / variance(self)
        return self.with_columns(self.columns * np.sqrt(precision), precision=precision)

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
            precision=None if self.precision is None else self.precision[kept],
        )

    def with_varying_intercept(self, index: int) -> Rows:
        """Return the rows with a varying intercept as their first curve."""
        columns = np.vstack([self.roots, self.columns])
        return self.with_columns(columns, **self._with_intercept(index))

    def _with_intercept(self, index: int) -> dict[str, Any]:
        """Return the fields that change; the curve is of a kind already on `index`."""
        kind = next(curve for curve in self.curves if curve.index == index)
        # The level may be the model's own already.
        ones = np.flatnonzero(self.levels.variances[:-1] == 0)
        centred = any(j >= len(self.curves) or self.curves[j].has_level for j in ones)
        curves = (replace(kind, centred=centred, ref=None), *self.curves)
        return {"curves": curves, "scaling": self.scaling.with_intercept()}

    @cached_property
    def outlying(self) -> Bools:
        """The rows outside the bulk of an index."""
        outlying = np.zeros(len(self), dtype=bool)
        for u, spread in zip(self.u, self.spreads, strict=True):
            if spread.width < 1:
                outlying |= ~spread.in_bulk(u)
        return outlying

    def ranks(self) -> Ints:
        """Rank the rows by index, breaking ties in a way that ignores their order."""
        if len(self.spreads[0].distinct) == len(self):
            return np.arange(len(self))
        return np.lexsort([*self.columns, self.u[0]]).argsort()

    def set_aside(self, codes: Ints, code: int) -> Ints:
        """Give the `outlying` rows a code of their own."""
        return np.where(self.outlying, code, codes)

    def sort(self, codes: Ints) -> Ints:
        """Put one code for each of the design's rows in the order of these."""
        return codes[self.order]

    def unsort(self, values: Floats) -> Floats:
        """Put one value for each sorted row back in the design's order."""
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored
