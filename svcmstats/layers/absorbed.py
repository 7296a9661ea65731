"""Spline regression net of fixed effects.

The effects are projected out after the regressors are multiplied by their bases. With
W = (B, y) and A the effects of its columns, the projected rows are W - F A. All their
cross products follow from W's own and from its sums by level.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from svcmstats._types import Floats, Ints
from svcmstats.core.groups import Groups
from svcmstats.core.influence import PanelInfluence
from svcmstats.core.moments import row_slices
from svcmstats.core.rows import Rows
from svcmstats.core.threads import in_parts
from svcmstats.design import Design
from svcmstats.exceptions import IdentificationError
from svcmstats.layers.absorber import Absorber, cross_counts
from svcmstats.layers.lost_terms import lost_columns, n_unpenalised, unpenalised_columns
from svcmstats.spline.regression import Regression
from svcmstats.spline.system import System

# Past this many operations, the regressors' small part of the leverage is apportioned.
LEVERAGE_BUDGET = 2e9
NEVER_TREATED = (
    " An event study needs units that are never treated, and a regressor that is zero "
    "in them, as in vc(treated, event_time, ref=-1)."
)


@dataclass(frozen=True, eq=False)
class Cells:
    """The sets of rows that share a fold and a level of one factor.

    Attributes
    ----------
    levels, folds : ndarray of int
        Those of each cell.
    """

    groups: Groups
    levels: Ints
    folds: Ints

    @classmethod
    def split(cls, factor: Groups, folds: Ints | None) -> Cells:
        """Find the cells that have rows; a factor within the folds keeps its levels."""
        levels = np.arange(factor.count)
        if folds is None:
            return cls(factor, levels, 0 * levels)
        count = folds.max() + 1
        flat = factor.codes.astype(np.intp) * count + folds
        occurs = np.bincount(flat) > 0
        present = np.flatnonzero(occurs)
        if len(present) > factor.count:
            factor = Groups("", (occurs.cumsum() - 1)[flat], len(present))
        return cls(factor, *np.divmod(present, count))

    def sums(self, raw: PanelInfluence, multiplier: Floats) -> Floats:
        """Sum the multiplied rows of W over each cell."""
        features, cells = raw.features, self.groups
        if cells.count * len(features.basis.starts) * 16 > len(multiplier):
            return self._gathered_sums(raw, multiplier)
        # Few cells can all be summed at once, from rows that stay in their order.
        local, dense = raw.pull(np.eye(raw.size))
        by_panel = np.zeros((*local.shape[:2], cells.count))
        overall = np.zeros((len(dense), cells.count))
        for block, expanded, others in features.walk(multiplier):
            codes = cells.codes[block.rows]
            for total, column in zip(overall, others, strict=True):
                total += np.bincount(codes, column, cells.count)
            for panel, own in block.segments:
                for total, column in zip(by_panel[panel], expanded, strict=True):
                    total += np.bincount(codes[own], column[own], cells.count)
        return np.tensordot(by_panel, local, ([0, 1], [0, 1])) + overall.T @ dense

    def _gathered_sums(self, raw: PanelInfluence, multiplier: Floats) -> Floats:
        rows, bounds = self.groups.layout
        sums = np.empty((self.groups.count, raw.size))

        def work(part: slice) -> None:
            edges = np.append(np.arange(part.start, part.stop, 2**14), part.stop)
            for first, last in pairwise(np.unique(np.searchsorted(bounds, edges))):
                own = bounds[first : last + 1]
                sums[first:last] = raw.sums(
                    rows[own[0] : own[-1]], own - own[0], multiplier
                )

        in_parts(work, len(rows))
        return sums

    def by_level(self, sums: Floats) -> Floats:
        """Add up the folds."""
        starts = np.flatnonzero(np.diff(self.levels, prepend=-1))
        return sums if len(starts) == len(sums) else np.add.reduceat(sums, starts)


@dataclass(frozen=True, eq=False)
class ProjectedInfluence:
    """The rows of W - F A.

    Attributes
    ----------
    effects : ndarray of shape (levels, size)
        A, the effects of each column of W.
    """

    raw: PanelInfluence
    absorber: Absorber
    effects: Floats

    @property
    def size(self) -> int:
        """The length of a row's vector."""
        return self.raw.size

    def gram(self, multiplier: Floats) -> Floats:
        """Sum the outer products of the vectors, each times its multiplier."""
        scale = multiplier**2 * self.absorber.roots
        cells = [Cells.split(factor, None) for factor in self.absorber.factors]
        sums = [each.sums(self.raw, scale) for each in cells]
        removed = self.removed(cells, sums, scale * self.absorber.roots)
        return self.raw.gram(multiplier) - removed[0]

    def removed(
        self, by_factor: list[Cells], sums: list[Floats], weights: Floats
    ) -> Floats:
        """Return what projection takes from each fold's cross products."""
        absorber = self.absorber
        parts = [self.effects[place] for place in absorber.places]
        halves = np.zeros((by_factor[0].folds.max() + 1, self.size, self.size))
        for position, cells in enumerate(by_factor):
            codes, count = cells.groups.codes, cells.groups.count
            sizes = np.bincount(codes, weights)
            later = list(zip(absorber.factors, parts, strict=True))[position + 1 :]
            links = [
                (cross_counts(cells.groups, factor, weights), effects)
                for factor, effects in later
            ]
            for part in row_slices(count, self.size):
                own = parts[position][cells.levels[part]]
                net = sums[position][part] - own * (sizes[part, None] / 2)
                for counts, effects in links:
                    net -= counts[part] @ effects
                for fold in np.unique(cells.folds[part]):
                    within = cells.folds[part] == fold
                    halves[fold] += own[within].T @ net[within]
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
        self.absorber, self._plain = absorber, Regression(system)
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
        """Take over the moments of the rows before projection."""
        assert isinstance(earlier, AbsorbedRegression)
        self._plain.reuse(earlier._plain)

    @property
    def raw_gram(self) -> Floats:
        """The cross products of (B, y) before projection."""
        return self._plain.grams(self._folds).sum(axis=0)

    def grams(self, folds: Ints | None = None) -> Floats:
        """Return the projected rows' cross products for each fold."""
        if self._grams is not None and self._plain.has_read(folds):
            return self._grams
        if self._grams is not None and folds is None:
            return self._grams.sum(axis=0, keepdims=True)
        raw, absorber = self.system.influence, self.absorber
        cells = [Cells.split(factor, folds) for factor in absorber.factors]
        sums = [each.sums(raw, absorber.roots) for each in cells]
        if self._projected is None:
            totals = np.vstack(list(map(Cells.by_level, cells, sums)))
            self._projected = ProjectedInfluence(raw, absorber, absorber.solve(totals))
        removed = self._projected.removed(cells, sums, absorber.weights)
        self._grams, self._folds = self._plain.grams(folds) - removed, folds
        return self._grams

    def fitted(self, coefficients: Floats) -> Floats:
        """Return the projected ``B @ coefficients``."""
        effects = self.influence.effects[:, :-1] @ coefficients
        return super().fitted(coefficients) - self.absorber.expand(effects)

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
        if nobs * size * (size + 200) > LEVERAGE_BUDGET:  # 200 for gathering a number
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


def _absorbs_response(rows: Rows, absorber: Absorber) -> bool:
    y = rows.y - rows.roots * (rows.sums[-2] / rows.sums[-1])
    left = absorber.project(y)
    # Rounding in single precision leaves about this much.
    return bool(left @ left <= 1e-13 * (y @ y))


def check_absorbed(design: Design, rows: Rows, absorber: Absorber) -> None:
    """Refuse a model of which the effects absorb a term, or leave no freedom."""
    size = n_unpenalised(rows)
    factors = " + ".join(factor.name for factor in design.absorbed)
    if rows.nobs - absorber.rank <= size:
        raise IdentificationError(
            f"absorb={factors!r} takes {absorber.rank:,} of the {rows.nobs:,} rows' "
            f"degrees of freedom, and the terms need {size + 1} more. Absorb "
            "coarser factors, or use more rows."
        )
    if design.edition > 1 and _absorbs_response(rows, absorber):
        raise IdentificationError(
            f"The fixed effects of {factors} absorb the response {design.response}: it "
            "does not vary within their levels, so the terms have nothing to explain. "
            "Absorb fewer factors."
        )
    if not size:  # as for a cyclic curve with a reference
        return
    totals = np.column_stack([*map(absorber.totals, unpenalised_columns(rows))])
    gram = np.zeros((size, size))
    for part in row_slices(rows.nobs, size):
        columns = np.array([*unpenalised_columns(rows, part)])
        gram += columns @ columns.T
    left = gram - totals.T @ absorber.solve(totals.copy())
    lost = lost_columns(design, rows, gram, left)
    names = list(dict.fromkeys(label for label, _ in lost))
    curves = [c for c in design.curves if c.label in names and not c.is_surface]
    if curves and len(curves) == len(names) and all(is_level for _, is_level in lost):
        raise IdentificationError(
            f"The fixed effects of {factors} absorb the level of "
            f"{' and '.join(names)}, but not its shape. Pin the curve to zero at one "
            f"value of its index with ref=, as in vc({curves[0].term}, "
            f"{curves[0].along}, ref=-1) for the period before an event."
        )
    if names:
        event_study = len(design.absorbed) > 1 and any(
            curve.ref is not None for curve in curves
        )
        one = len(names) == 1
        raise IdentificationError(
            f"The fixed effects of {factors} absorb {'' if one else 'a mix of '}"
            f"{' and '.join(names)}: it does not vary enough within their levels (a "
            "curve needs both its regressor, and that times its index, to do so). "
            f"Remove {'it' if one else 'one of them'}, or absorb fewer factors."
            + NEVER_TREATED
            * event_study
        )
