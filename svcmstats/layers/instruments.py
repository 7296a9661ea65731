"""Penalised instrumental variables for curves.

H holds the exogenous columns of B and, in place of each endogenous one, its first-stage
prediction times the same function of the index. The estimates solve
``H'(y - B c) = S c``, with as many equations as coefficients.

The smoothing is chosen on the regression of ``H c + e`` on H, for a pilot c with
structural residuals e. That has the same estimates, and noise of the structural
variance. A fit to y itself would reward following the endogenous part of the error.
"""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from svcmstats._types import Bools, Floats, Ints
from svcmstats.core.influence import Influence
from svcmstats.core.linalg import pseudo_inverse
from svcmstats.core.rows import Rows
from svcmstats.design import Design
from svcmstats.exceptions import IdentificationError
from svcmstats.layers.first_stage import FirstStage, Instruments, partialled_panels
from svcmstats.layers.lost_terms import lost_terms
from svcmstats.smooths import smooths_of
from svcmstats.spline.criteria import Criteria, Solution
from svcmstats.spline.regression import Chooser, Regress, Regression, Smoothed
from svcmstats.spline.system import System

# The times that the lambdas are chosen, each with the last fit as its pilot.
ROUNDS = 3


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


class MappedRegression(Regression):
    """Least squares on combinations of another regression's columns.

    Attributes
    ----------
    stage : ndarray of shape (joint size + 1, size + 1)
        Makes the regressors and the response. Only that holds y, and holds it once.
    """

    def __init__(self, system: System, joint: Regression, stage: Floats) -> None:
        super().__init__(system)
        self.joint, self.stage = joint, stage
        self._influence: Influence | None = None

    @property
    def influence(self) -> Influence:
        """The combined rows."""
        if self._influence is None:
            self._influence = MappedInfluence(self.joint.influence, self.stage)
        return self._influence

    @property
    def nobs(self) -> int:
        """The rows, less any fixed effects."""
        return self.joint.nobs

    @property
    def observed(self) -> Floats:
        """The map to the regressors and the response that give the residuals."""
        return self.stage

    def reuse(self, earlier: Regression) -> None:
        """Take over nothing: each system here has its own panels."""

    def grams(self, folds: Ints | None = None) -> Floats:
        """Return the combinations' cross products for each fold."""
        return self.stage.T @ self.joint.grams(folds) @ self.stage

    def fitted(self, coefficients: Floats) -> Floats:
        """Return the observed regressors times the coefficients."""
        return self.joint.fitted(self.observed[:-1, :-1] @ coefficients)

    def residuals_and_leverage(
        self, coefficients: Floats, inverse: Floats
    ) -> tuple[Floats, Floats]:
        """Return the residuals, and the leverage of the rows of `stage`."""
        stage, net = self.stage[:-1, :-1], self.observed @ np.append(coefficients, -1)
        return self.joint.residuals_and_leverage(net[:-1], stage @ inverse @ stage.T)


@dataclass(frozen=True)
class InstrumentedSolution(Solution):
    """The solution of the estimating equations; `inverse` remains that of H'H + S.

    Attributes
    ----------
    transfer : ndarray of shape (size, size)
        The inverse of H'B + S.
    """

    transfer: Floats

    @property
    def response(self) -> Floats:
        """The map from the summed scores to the coefficients."""
        return self.transfer


class InstrumentedRegression(MappedRegression):
    """The second stage.

    Attributes
    ----------
    joint : Regression
        Of the system's columns and the predictions' together, net of any effects.
    gram : ndarray
        Its cross products.
    needy, levels : ndarray of bool, of shape (size,)
        The coefficients of endogenous columns, and the first of each.
    inflation, design_effects, varies : ndarray of shape (size,)
        Those of the first stage, for each coefficient's equation.
    """

    def __init__(self, system: System, first: FirstStage, inner: Regress) -> None:
        system = system.tightened()
        rows, p = system.rows, system.rows.n_curves
        # Any curves put in front of the design's own, as for a test, are exogenous.
        added = len(rows.columns) - 1 - len(first.endogenous)
        endogenous = np.pad(first.endogenous, (added, 0))
        varying = np.flatnonzero(endogenous[:p])
        curved, flat = np.split(first.predictions * rows.roots, [len(varying)])
        whole = replace(
            system,
            rows=rows.with_columns(
                np.vstack([rows.x, curved, rows.z, flat, rows.y]),
                curves=(*rows.curves, *(rows.curves[curve] for curve in varying)),
            ),
            bases=(*system.bases, *(system.bases[curve] for curve in varying)),
        )
        sizes = np.array([basis.size for basis in system.bases] + [1] * len(rows.z))
        self.needy = np.repeat(endogenous, sizes)
        firsts = np.arange(system.size)[:, None] == sizes.cumsum() - sizes
        self.levels = firsts.any(axis=1) & self.needy
        self.varies = self.needy.copy()
        self.varies[self.needy] = first.varies.repeat(sizes[endogenous])
        self.inflation, self.design_effects = np.ones((2, system.size))
        self.inflation[self.needy] = first.inflation.repeat(sizes[endogenous])
        self.design_effects[self.needy] = first.design_effects.repeat(sizes[endogenous])

        constants = whole.constant_place.start + np.arange(len(rows.z))
        own = np.r_[: system.constant_place.start, constants, whole.size]
        identity = np.eye(whole.size + 1)
        self._observed, stage = identity[:, own], identity[:, own]
        predicted, joint = np.delete(identity, own, axis=1), inner(whole)
        self.gram = joint.grams()[0]
        if (controls := stage[:, :-1][:, _partialled(system) & ~self.needy]).size:
            crosses = controls.T @ self.gram
            slopes = pseudo_inverse(crosses @ controls) @ crosses @ predicted
            predicted = predicted - controls @ slopes
        stage[:, np.flatnonzero(self.needy)] = predicted
        super().__init__(system, joint, stage)

    @property
    def observed(self) -> Floats:
        """The map to (B, y)."""
        return self._observed

    @property
    def instruments(self) -> Floats:
        """The map to H."""
        return self.stage[:, :-1]

    @cached_property
    def moments(self) -> Floats:
        """H'(B, y)."""
        return self.instruments.T @ self.gram @ self.observed

    def smooth(
        self,
        choose: Chooser,
        folds: Ints | None = None,
        penalties: Floats | None = None,
    ) -> Smoothed:
        """Alternate the choice of lambdas with the pilot that gives the residuals."""
        pilot: Floats = np.zeros(self.system.size)
        for _ in range(ROUNDS):
            found = Regression.smooth(self._around(pilot), choose, folds, penalties)
            pilot = found.solution.coefficients
        held = found.log_lambda, found.search
        return Regression.smooth(self._around(pilot), lambda _: held, folds, penalties)

    def solve(self, criteria: Criteria, log_lambda: Floats) -> InstrumentedSolution:
        """Solve the estimating equations at the given smoothing."""
        plain = super().solve(criteria, log_lambda)
        penalty = plain.penalties.sum(axis=0)
        # A line's huge penalties must not swamp the other equations in the pivoting.
        scale = (criteria.gram.diagonal()[:-1].clip(0) + penalty) ** -0.5
        scale = np.outer(scale, scale)
        try:
            transfer = np.linalg.inv((self.moments[:, :-1] + np.diag(penalty)) * scale)
        except np.linalg.LinAlgError:
            raise IdentificationError(
                "The instruments are exactly uncorrelated with the endogenous terms."
            ) from None
        transfer *= scale
        coefficients = transfer @ self.moments[:, -1]
        return InstrumentedSolution(
            plain.penalties, plain.factor, coefficients, transfer
        )

    def _around(self, pilot: Floats) -> InstrumentedRegression:
        """Return this regression with the response ``H pilot + e``."""
        response = self.observed @ np.append(-pilot, 1.0) + self.instruments @ pilot
        moved = copy(self)
        moved.stage = np.column_stack([self.instruments, response])
        moved._influence = None
        return moved


def _partialled(system: System) -> Bools:
    """Mark the constants, and the smoothest functions of each curve."""
    marked, panels = np.ones(system.size, dtype=bool), partialled_panels(system.rows)
    roughness = system.penalties.sum(axis=0)
    for place, smooth in zip(system.places, smooths_of(system.rows), strict=True):
        ranks = roughness[place].argsort(kind="stable").argsort()
        marked[place] = ranks < smooth.coarse_basis(panels).size
    return marked


def check_instruments(
    design: Design, rows: Rows, instruments: Instruments, inner: Regress
) -> None:
    """Refuse instruments that cannot identify even the curves' null spaces."""
    system = System.build(rows, lambda smooth: smooth.null_basis())
    first = FirstStage.in_sample(rows, instruments)
    regression = InstrumentedRegression(system, first, inner)
    before, after = (
        each[:, :-1].T @ regression.gram @ each[:, :-1]
        for each in (regression.observed, regression.stage)
    )
    if names := lost_terms(design, rows, before, after):
        curves = (c.label for c in design.curves if c.term in design.endogenous)
        needy = [name for name in (*curves, *design.endogenous) if name in names]
        raise IdentificationError(
            f"The instruments ({', '.join(design.instrument_names)}) cannot identify "
            f"{' and '.join(needy or names)}: they add nothing to the model's other "
            f"terms{' and fixed effects' if design.absorbed else ''}. Use an "
            "instrument that varies apart from those."
        )
