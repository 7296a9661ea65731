"""Spline regression net of fixed effects.

The effects are projected out after the regressors are multiplied by their bases. With
W = (B, y) and A the effects of its columns, the projected rows are W - F A. All their
cross products follow from W's own and from its sums by level.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from svcmstats._types import Floats, Ints
from svcmstats.applied.absorber import Absorber
from svcmstats.applied.identification import lines, lost_terms
from svcmstats.design import Design
from svcmstats.exceptions import IdentificationError
from svcmstats.inference.covariance import group_scores
from svcmstats.inference.errors import Groups
from svcmstats.influence import Influence
from svcmstats.moments import row_slices
from svcmstats.rows import Rows
from svcmstats.spline.regression import Regression
from svcmstats.spline.system import System

# Past this many operations, the regressors' small part of the leverage is apportioned.
LEVERAGE_BUDGET = 2e9


@dataclass(frozen=True, eq=False)
class LevelSums:
    """The sums of W over the rows that share a fold and a level of one factor.

    Attributes
    ----------
    cells : Groups
        Those sets of rows, in order of fold.
    levels : ndarray of int
        The level of each cell.
    edges : ndarray of int
        Where each fold's cells begin, and where the last one's end.
    """

    cells: Groups
    levels: Ints
    edges: Ints
    sums: Floats

    @classmethod
    def collect(
        cls, raw: Influence, factor: Groups, multiplier: Floats, folds: Ints | None
    ) -> LevelSums:
        """Read the rows once."""
        cells, levels = factor, np.arange(factor.count)
        edges = np.array([0, factor.count])
        if folds is not None:
            flat = folds.astype(np.intp) * factor.count + factor.codes
            occurs = np.bincount(flat) > 0
            present = np.flatnonzero(occurs)
            cells = Groups("", (occurs.cumsum() - 1)[flat], len(present))
            levels = present % factor.count
            edges = np.searchsorted(present, np.arange(folds.max() + 2) * factor.count)
        sums, start = np.empty((cells.count, raw.size)), 0
        for scores in group_scores(raw, multiplier, cells):
            sums[start : (start := start + len(scores))] = scores
        return cls(cells, levels, edges, sums)

    def by_level(self, count: int) -> Floats:
        """Add up the folds."""
        adder = np.ones(len(self.levels)), self.levels, np.arange(len(self.levels) + 1)
        return sparse.csc_matrix(adder, (count, len(self.levels))) @ self.sums


@dataclass(frozen=True, eq=False)
class ProjectedInfluence:
    """The rows of W - F A.

    Attributes
    ----------
    effects : ndarray of shape (levels, size)
        A, the effects of each column of W.
    """

    raw: Influence
    absorber: Absorber
    effects: Floats

    @property
    def size(self) -> int:
        """The length of a row's vector."""
        return self.raw.size

    def gram(self, multiplier: Floats) -> Floats:
        """Sum the outer products of the vectors, each times its multiplier."""
        scale = multiplier**2 * self.absorber.roots
        sums = [
            LevelSums.collect(self.raw, f, scale, None) for f in self.absorber.factors
        ]
        return (
            self.raw.gram(multiplier)
            - self.removed(sums, scale * self.absorber.roots)[0]
        )

    def removed(self, by_factor: list[LevelSums], weights: Floats) -> Floats:
        """Return what projection takes from each fold's cross products."""
        absorber = self.absorber
        halves = np.zeros((len(by_factor[0].edges) - 1, self.size, self.size))
        for position, found in enumerate(by_factor):
            rows, bounds = found.cells.layout
            own, sizes = (
                self.effects[absorber.places[position]],
                np.bincount(found.cells.codes, weights),
            )
            for fold, half in enumerate(halves):
                cells = slice(*found.edges[fold : fold + 2])
                ends = bounds[cells.start : cells.stop + 1]
                within = rows[ends[0] : ends[-1]]
                effects = own[found.levels[cells]]
                net = found.sums[cells] - effects * (sizes[cells, None] / 2)
                for other in range(position + 1, len(by_factor)):
                    net -= self._effect_sums(
                        other, within, ends - ends[0], weights[within]
                    )
                half += effects.T @ net
        return halves + halves.transpose(0, 2, 1)

    def sums(self, rows: Ints, bounds: Ints, multiplier: Floats) -> Floats:
        """Sum the multiplied vectors over each group of rows."""
        sums = self.raw.sums(rows, bounds, multiplier)
        scale = multiplier[rows] * self.absorber.roots[rows]
        for position in range(len(self.absorber.factors)):
            sums -= self._effect_sums(position, rows, bounds, scale)
        return sums

    def _effect_sums(
        self, position: int, rows: Ints, bounds: Ints, scale: Floats
    ) -> Floats:
        """Sum one factor's part of A, times `scale`, over each group of rows."""
        factor = self.absorber.factors[position]
        shape = len(bounds) - 1, factor.count
        counts = sparse.csr_matrix(
            (scale, factor.codes[rows], bounds), shape, copy=True
        )
        if len(rows) * 8 > shape[0] * shape[1]:
            counts = counts.toarray()
        elif counts.has_sorted_indices:  # as when each group lies in one level
            counts.sum_duplicates()
        return counts @ self.effects[self.absorber.places[position]]


class AbsorbedRegression(Regression):
    """Least squares on the rows of a system, net of fixed effects."""

    def __init__(self, system: System, absorber: Absorber) -> None:
        super().__init__(system.tightened())
        self.absorber = absorber
        self._projected: ProjectedInfluence | None = None
        self._grams: Floats | None = None

    @property
    def influence(self) -> ProjectedInfluence:
        """The projected rows of (B, y)."""
        if self._projected is None:
            self.grams()
        assert self._projected is not None
        return self._projected

    @property
    def nobs(self) -> int:
        """The rows, less the effects."""
        return self.system.rows.nobs - self.absorber.rank

    def reuse(self, earlier: Regression) -> None:
        """Take over nothing: each system here has its own panels."""

    @cached_property
    def raw_gram(self) -> Floats:
        """The cross products of (B, y) before projection."""
        return super().grams(self._folds).sum(axis=0)

    def grams(self, folds: Ints | None = None) -> Floats:
        """Return the projected rows' cross products for each fold."""
        if self._grams is not None and np.array_equal(folds, self._folds):  # type: ignore[arg-type]
            return self._grams
        raw, absorber = self.system.influence, self.absorber
        sums = [
            LevelSums.collect(raw, f, absorber.roots, folds) for f in absorber.factors
        ]
        if self._projected is None:
            pairs = zip(sums, absorber.factors, strict=True)
            totals = np.vstack([found.by_level(f.count) for found, f in pairs])
            self._projected = ProjectedInfluence(raw, absorber, absorber.solve(totals))
        self._grams = super().grams(folds) - self._projected.removed(
            sums, absorber.weights
        )
        return self._grams

    def fitted(self, coefficients: Floats, folds: Ints | None = None) -> Floats:
        """Return the projected ``B @ coefficients``."""
        absorber, effects = self.absorber, self.influence.effects[:, :-1] @ coefficients
        fitted = super().fitted(coefficients, folds)
        if folds is None:
            return fitted - absorber.expand(effects)
        for factor, place in zip(absorber.factors, absorber.places, strict=True):
            fitted -= absorber.roots * effects[place][factor.codes, folds]
        return fitted

    def predictor(self, coefficients: Floats) -> Floats:
        """Return the fitted values, with the fixed effects and without weights."""
        effects = self.absorber.expand(self.influence.effects[:, -1])
        return (self.fitted(coefficients) + effects) / self.absorber.roots

    def residuals_and_leverage(
        self, coefficients: Floats, inverse: Floats
    ) -> tuple[Floats, Floats]:
        """Return the residuals and the leverage, both as with explicit dummies."""
        residuals, rough = self.system.residuals_and_leverage(coefficients, inverse)
        residuals -= self.absorber.expand(
            self.influence.effects @ np.append(-coefficients, 1)
        )
        return residuals, self.leverage(rough, inverse)

    def leverage(
        self, rough: Floats, inverse: Floats, direct: Floats | None = None
    ) -> Floats:
        """Return the hat diagonal, given the map from projected scores to the fit.

        The fit is the effects, the projected B times ``inverse @ scores``, and B
        itself times any ``direct @ scores``. In a large sample the last two have a
        tiny leverage, and its exact total is shared out in proportion to `rough`.
        """
        absorber, raw, size = self.absorber, self.system.influence, len(inverse)
        nobs = len(rough)
        if nobs * size**2 > LEVERAGE_BUDGET:
            gram = self.grams(self._folds).sum(axis=0)[:-1, :-1]
            total = np.sum(gram * (inverse if direct is None else inverse + direct))
            shares = rough * (1 - absorber.leverage)
            return absorber.leverage + shares * (total / shares.sum())
        leverage, ones = absorber.leverage.copy(), np.ones(nobs)
        for part in row_slices(nobs, size // 4):
            rows = np.arange(part.start, part.stop)
            plain = raw.sums(rows, np.arange(len(rows) + 1), ones)[:, :-1]
            projected = plain - absorber.expand(self.influence.effects, part)[:, :-1]
            pull = projected @ inverse + (0 if direct is None else plain @ direct)
            leverage[part] += np.einsum("ni,ni->n", pull, projected)
        return leverage


def check_absorbed(design: Design, rows: Rows, absorber: Absorber) -> None:
    """Refuse a model of which the effects absorb a term, or leave no freedom."""
    columns, owners = lines(rows)
    factors = " + ".join(factor.name for factor in design.absorbed)
    if rows.nobs - absorber.rank <= len(columns):
        raise IdentificationError(
            f"absorb={factors!r} takes {absorber.rank:,} of the {rows.nobs:,} rows' "
            f"degrees of freedom, and the terms need {len(columns) + 1} more. Absorb "
            "coarser factors, or use more rows."
        )
    totals = np.column_stack([absorber.totals(column) for column in columns])
    gram = columns @ columns.T
    left = gram - totals.T @ absorber.solve(totals)
    if names := lost_terms(design, owners, gram, left):
        one = len(names) == 1
        raise IdentificationError(
            f"The fixed effects of {factors} absorb {'' if one else 'a mix of '}"
            f"{' and '.join(names)}: it does not vary enough within their levels (a "
            "curve needs both its regressor, and that times its index, to do so). "
            f"Remove {'it' if one else 'one of them'}, or absorb fewer factors."
        )
