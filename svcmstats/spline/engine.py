"""The partial spline fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from svcmstats._types import Floats, Ints
from svcmstats.exceptions import IdentificationError
from svcmstats.fit import Estimands, Fit, Search
from svcmstats.influence import Influence
from svcmstats.moments import blocks
from svcmstats.rows import Rows
from svcmstats.spline.basis import Quartics, SplineBasis
from svcmstats.spline.criteria import FOLD_WEIGHT, Criteria, Solution
from svcmstats.spline.knots import FEWEST_PANELS, default_knots, knot_ladder
from svcmstats.spline.search import choose_lambdas
from svcmstats.spline.system import System


@dataclass(frozen=True)
class SplineOptions:
    """How to smooth.

    Attributes
    ----------
    lam : ndarray of shape (p,)
        Kim's lambda for each curve; NaN where it is to be chosen.
    knots : sequence of ndarray, optional
        The knots of each index, on the unit scale.
    folds : ndarray of shape (n,), optional
        Each sorted row's fold, which ``smoothing="cv"`` needs.
    """

    lam: Floats
    knots: Sequence[Floats] | None = None
    smoothing: str = "gcv"
    folds: Ints | None = None


@dataclass(frozen=True, eq=False)
class SplineFit(Fit):
    """A penalised least-squares fit.

    Attributes
    ----------
    influence : Influence
        The rows of (B, y).
    log_lambda : ndarray of shape (p,)
        The logs of the multiples of ``criteria.penalties``.
    """

    system: System
    influence: Influence
    criteria: Criteria
    log_lambda: Floats
    solution: Solution

    @property
    def lam(self) -> Floats:
        """Kim's lambda for each curve, in the user's units."""
        return np.exp(self.log_lambda) / _lambda_unit(self.rows)

    def estimands(
        self, at: Floats, regressors: Floats, deriv: int = 0, *, debias: bool = False
    ) -> Estimands:
        """Return combinations of the coefficients; `bias_variance` allows for bias."""
        matrix = self.system.regressors(at, regressors, deriv)
        loadings = np.zeros((len(matrix), self.influence.size))
        loadings[:, : self.system.size] = matrix @ self.solution.inverse
        return Estimands(matrix @ self.solution.coefficients, self.influence, loadings)

    def evaluate(self, at: Floats) -> Floats:
        """Return the curves at any number of points."""
        return self.system.curves(at, self.solution.coefficients)

    def bias_variance(self, meat: Floats) -> Floats:
        """Return the prior's term, which turns the sandwich into the posterior.

        It is the penalty times the error variance. Each curve takes the variance
        that `meat` shows in the functions that its penalty shrinks about by half.
        """
        size, penalties = self.system.size, self.solution.penalties
        shrunk = (penalties * self.solution.inverse.diagonal()).clip(0, 1)
        focus = shrunk * (1 - shrunk) + 1e-12 * (penalties > 0)
        noise = focus @ meat.diagonal()[:size]
        expected = focus @ self.criteria.gram.diagonal()[:size]
        added = np.zeros(len(meat))
        added[:size] = (noise / np.where(expected > 0, expected, 1)) @ penalties
        return np.diag(added)

    def held_out_change(self, folds: Ints) -> Floats:
        """Return how each residual changes when the fit leaves out the row's fold.

        This takes the regressors to be ``system``'s own. A fit that projects them,
        as on fixed effects or instruments, needs its own version.
        """
        change = np.empty(self.rows.nobs)
        for fold, part in enumerate(_split(self.system.rows, folds)):
            own = folds == fold
            part.y[:] = self.residuals[own]
            system = replace(self.system, rows=part)
            held = system.gram()
            gram = self.criteria.gram - (1 - FOLD_WEIGHT) * held
            gram[:, -1] = held[:, -1]
            change[own] = system.fitted(
                solve(replace(self.criteria, gram=gram), self.log_lambda).coefficients
            )
        return change


def fit_spline(rows: Rows, options: SplineOptions) -> SplineFit:
    """Choose the knots and lambdas that `options` leaves open, and fit."""
    if options.knots is not None:
        ladders = [[knots] for knots in options.knots]
    elif rows.n_curves and len(rows.spreads) == 1:
        ladders = [knot_ladder(rows.spreads[0])]
    else:
        ladders = [[default_knots(each, 2 * FEWEST_PANELS)] for each in rows.spreads]
    # Moments on the finest panels serve every coarser set of knots.
    panels = Quartics(np.unique(np.concatenate([[0.0, 1.0], *ladders[0]])))
    with np.errstate(divide="ignore"):
        fixed = np.log(options.lam * _lambda_unit(rows)).clip(-300, 300)

    bases: dict[tuple[int, int], SplineBasis] = {}
    rungs = np.zeros(rows.n_curves, dtype=int)
    crosses, log_lambda = None, None
    while True:
        keys = list(zip(rows.index_of, rungs.tolist(), strict=True))
        for index, rung in set(keys) - set(bases):
            bases[index, rung] = SplineBasis.from_knots(ladders[index][rung])
        system = System.build(rows, [bases[key] for key in keys], panels)
        if crosses is None:
            crosses = [
                replace(system, rows=part).influence.features.cross()
                for part in _split(rows, options.folds)
            ]
        grams = np.array([system.influence.project(cross) for cross in crosses])
        folds = None if options.folds is None else grams
        criteria = Criteria(grams.sum(axis=0), system.penalties, rows.nobs, folds)
        log_lambda, search = choose_lambdas(
            criteria, options.smoothing, fixed, log_lambda
        )
        solution = solve(criteria, log_lambda)
        sizes = np.array([basis.size for basis in system.bases])
        cramped = (solution.shrinkage < sizes / 2) & (rungs < len(ladders[0]) - 1)
        if not cramped.any():
            return finish(system, criteria, log_lambda, search)
        rungs += cramped


def solve(criteria: Criteria, log_lambda: Floats) -> Solution:
    """Solve at the given smoothing, or say why that cannot be done."""
    try:
        return criteria.solve(log_lambda)
    except np.linalg.LinAlgError:
        raise IdentificationError(
            "The data cannot identify curves this flexible. Use a larger lam or "
            "fewer knots, or drop a term that is nearly a multiple of the others."
        ) from None


def finish(
    system: System, criteria: Criteria, log_lambda: Floats, search: Search
) -> SplineFit:
    """Solve, and read the rows once more for residuals and leverage."""
    rows, solution = system.rows, solve(criteria, log_lambda)
    residuals, leverage = system.residuals_and_leverage(
        solution.coefficients, solution.inverse
    )
    sparse = np.zeros(rows.nobs, dtype=bool)
    for u, spread in zip(rows.u, rows.spreads, strict=True):
        if spread.width < 1:
            sparse |= ~spread.in_bulk(u)
    return SplineFit(
        rows=rows,
        constants=solution.coefficients[system.constant_place],
        coefficients=_curves_at_rows(system, solution.coefficients),
        residuals=residuals,
        leverage=leverage,
        edf=np.array([basis.size for basis in system.bases]) - solution.shrinkage,
        sparse=sparse,
        search=search,
        system=system,
        influence=system.influence,
        criteria=criteria,
        log_lambda=log_lambda,
        solution=solution,
    )


def _curves_at_rows(system: System, coefficients: Floats) -> Floats:
    rows = system.rows
    if any(rows.index_of) or not rows.n_curves:
        return system.curves(rows.u, coefficients)
    # Sorted rows need no look-up of their panels.
    parts = [pieces @ coefficients[place] for pieces, place in system.influence.local]
    maps, curves = np.stack(parts, axis=1), np.empty((rows.n_curves, rows.nobs))
    for block in blocks(rows.u[0], system.panels, 5 + rows.n_curves):
        curves[:, block.rows] = block.apply(maps, block.basis)
    return curves


def _split(rows: Rows, folds: Ints | None) -> list[Rows]:
    if folds is None:
        return [rows]
    return [rows.subset(folds == fold) for fold in range(folds.max() + 1)]


def _lambda_unit(rows: Rows) -> Floats:
    """Return the factor from Kim's lambda to the standardised penalty's multiple."""
    return rows.nobs / rows.scaling.scale[: rows.n_curves] ** 2
