"""Two-stage least squares for curves.

The instruments H are the exogenous columns of B, and each excluded instrument times
the basis of the endogenous curves. The second stage regresses on P B, the projection
of B on H. Its response is ``P B c + e``, for a pilot c with structural residuals e.
That has the same estimates as y, and a sum of squares which is the GMM objective plus
noise of the structural variance. So the usual criteria choose the smoothing validly,
where a fit to y itself would reward following the endogenous part of the error.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svcmstats._types import Bools, Floats, Ints
from svcmstats.core.influence import Influence
from svcmstats.core.linalg import pseudo_inverse
from svcmstats.core.rows import Rows
from svcmstats.design import Design
from svcmstats.exceptions import IdentificationError
from svcmstats.layers.lost_terms import lost_terms
from svcmstats.smooths import smooths_of
from svcmstats.spline.regression import Chooser, Regress, Regression, Smoothed
from svcmstats.spline.system import System

# A function that its penalty shrinks by more than this needs no instrument.
SHRUNK_AWAY = 0.95


@dataclass(frozen=True, eq=False)
class Instruments:
    """The excluded instruments, sorted, weighted and scaled as the rows are.

    Attributes
    ----------
    values : ndarray of shape (m, n)
    endogenous : ndarray of bool, of shape (p + q,)
    """

    values: Floats
    endogenous: Bools

    @classmethod
    def from_design(cls, design: Design, rows: Rows) -> Instruments:
        """Scale the instruments, and centre them where an intercept allows it."""
        assert design.instruments is not None
        values, endogenous = design.instruments[:, rows.order], design.is_endogenous
        triples = list(zip(smooths_of(rows), design.x, endogenous, strict=False))
        needed = {smooth.indices for smooth, _, needy in triples if needy}
        covered = {smooth.indices for smooth, x, _ in triples if not np.ptp(x)}
        if needed <= covered and rows.spans_constant:
            values -= np.average(values, axis=1, weights=rows.weights)[:, None]
        values *= rows.roots
        scale = np.sqrt(np.mean(values**2, axis=1, keepdims=True))
        return cls(values / np.where(scale > 0, scale, 1), np.array(endogenous))


@dataclass(frozen=True, eq=False)
class MappedInfluence:
    """Influence vectors times a matrix."""

    base: Influence
    matrix: Floats

    @property
    def size(self) -> int:
        """The length of a row's vector."""
        return self.matrix.shape[1]

    def gram(self, multiplier: Floats) -> Floats:
        """Sum the outer products of the vectors, each times its multiplier."""
        return self.matrix.T @ self.base.gram(multiplier) @ self.matrix

    def sums(self, rows: Ints, bounds: Ints, multiplier: Floats) -> Floats:
        """Sum the multiplied vectors over each group of rows."""
        return self.base.sums(rows, bounds, multiplier) @ self.matrix


class InstrumentedRegression(Regression):
    """The second stage.

    Attributes
    ----------
    joint : Regression
        Of the system's columns and the instruments' together, net of any effects.
    embed : ndarray of shape (joint size + 1, size + 1)
        Picks (B, y) out of the joint columns.
    stage : ndarray of the same shape
        Makes the second stage's regressors and response from them.
    """

    def __init__(
        self, system: System, instruments: Instruments, inner: Regress
    ) -> None:
        super().__init__(system.tightened())
        rows, p = system.rows, system.rows.n_curves
        # Any curves put in front of the design's own, as for a test, are exogenous.
        added = len(rows.columns) - 1 - len(instruments.endogenous)
        needy = np.pad(instruments.endogenous, (added, 0))
        sizes = [basis.size for basis in system.bases]
        self.needy = np.repeat(needy, sizes + [1] * len(rows.z))
        self.indices = [smooth.indices for smooth in smooths_of(rows)]
        # On each index, the instruments take the basis of its richest endogenous curve.
        by_size = sorted(np.flatnonzero(needy[:p]), key=lambda curve: sizes[curve])
        leads = {self.indices[curve]: curve for curve in by_size}
        values, m = instruments.values, len(instruments.values)
        self.leads = [curve for curve in leads.values() for _ in range(m)]
        columns = [rows.x, *[values] * len(leads), rows.z, values, rows.y]
        curves = (*rows.curves, *(rows.curves[curve] for curve in self.leads))
        joint = rows.with_columns(np.vstack(columns), curves=curves)
        bases = (*system.bases, *(system.bases[curve] for curve in self.leads))
        self.joint = inner(replace(self.system, rows=joint, bases=bases))
        whole = self.joint.system
        own = np.r_[
            : sum(sizes),
            whole.constant_place.start + np.arange(len(rows.z)),
            whole.size,
        ]
        self.embed = np.eye(whole.size + 1)[:, own.astype(int)]
        self.stage = self.embed
        self._influence: Influence | None = None

    @property
    def influence(self) -> Influence:
        """The rows of the second stage."""
        if self._influence is None:
            self._influence = MappedInfluence(self.joint.influence, self.stage)
        return self._influence

    @property
    def nobs(self) -> int:
        """The rows, less any fixed effects."""
        return self.joint.nobs

    def reuse(self, earlier: Regression) -> None:
        """Take over nothing: each system here has its own panels."""

    def grams(self, folds: Ints | None = None) -> Floats:
        """Return the second stage's cross products for each fold."""
        return self.stage.T @ self.joint.grams(folds) @ self.stage

    def smooth(
        self,
        choose: Chooser,
        folds: Ints | None = None,
        penalties: Floats | None = None,
    ) -> Smoothed:
        """Alternate the choice of lambdas with the pilot that gives the residuals."""
        gram = self.joint.grams(folds).sum(axis=0)
        pilot: Floats = np.zeros(self.system.size)
        projected = self.project(gram, np.ones(self.system.size, dtype=bool))
        for _ in range(3 if penalties is None else 1):
            self._set_stage(projected, pilot)
            found = super().smooth(choose, folds, penalties)
            pilot = found.solution.coefficients
        if penalties is None:
            # Idle instruments only pull the fit towards least squares.
            solution = found.solution
            shrunk = solution.penalties.sum(axis=0) * solution.inverse.diagonal()
            projected = self.project(gram, shrunk < SHRUNK_AWAY)
        self._set_stage(projected, pilot)
        return super().smooth(
            lambda _: (found.log_lambda, found.search), folds, penalties
        )

    def project(self, gram: Floats, active: Bools) -> Floats:
        """Return the map to P B, with instruments only for B's `active` columns."""
        system, whole, p = self.system, self.joint.system, self.system.rows.n_curves
        used = self.embed[:, :-1] @ (active & ~self.needy) > 0
        for lead, place in zip(self.leads, whole.places[p:], strict=True):
            reach = max(
                np.flatnonzero(active[own]).max(initial=0) + 1
                for own, other in zip(system.places, self.indices, strict=True)
                if other == self.indices[lead] and self.needy[own.start]
            )
            used[place][:reach] = True
        used[whole.constant_place.start + len(system.rows.z) : -1] = True
        projected = np.zeros_like(self.embed[:, :-1])
        projected[used] = (
            pseudo_inverse(gram[used][:, used]) @ gram[used] @ self.embed[:, :-1]
        )
        own = active & ~self.needy
        projected[:, own] = self.embed[:, :-1][:, own]
        return projected

    def fitted(self, coefficients: Floats) -> Floats:
        """Return the structural ``B @ coefficients``."""
        return self.joint.fitted(self.embed[:-1, :-1] @ coefficients)

    def residuals_and_leverage(
        self, coefficients: Floats, inverse: Floats
    ) -> tuple[Floats, Floats]:
        """Return the structural residuals, and the second stage's leverage."""
        stage = self.stage[:-1, :-1]
        return self.joint.residuals_and_leverage(
            self.embed[:-1, :-1] @ coefficients, stage @ inverse @ stage.T
        )

    def _set_stage(self, projected: Floats, pilot: Floats) -> None:
        response = self.embed @ np.append(-pilot, 1.0) + projected @ pilot
        self.stage, self._influence = np.column_stack([projected, response]), None


def check_instruments(
    design: Design, rows: Rows, instruments: Instruments, inner: Regress
) -> None:
    """Refuse instruments that cannot identify even the curves' null spaces."""
    system = System.build(rows, lambda smooth: smooth.null_basis())
    regression = InstrumentedRegression(system, instruments, inner)
    gram, embed = regression.joint.grams()[0], regression.embed[:, :-1]
    projected = regression.project(gram, np.ones(system.size, dtype=bool))
    before, after = embed.T @ gram @ embed, projected.T @ gram @ projected
    if names := lost_terms(design, rows, before, after):
        curves = (c.label for c in design.curves if c.term in design.endogenous)
        needy = [name for name in (*curves, *design.endogenous) if name in names]
        raise IdentificationError(
            f"The instruments ({', '.join(design.instrument_names)}) cannot identify "
            f"{' and '.join(needy or names)}: they add nothing to the model's other "
            f"terms{' and fixed effects' if design.absorbed else ''}. Use an "
            "instrument that varies apart from those."
        )
