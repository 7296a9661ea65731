"""The partial spline fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from svcmstats._types import Bools, Floats, Ints
from svcmstats.core.fit import Estimands, Fit
from svcmstats.core.influence import Influence
from svcmstats.core.moments import blocks
from svcmstats.core.rows import Rows
from svcmstats.smooths.cubic import Quartics, SplineBasis
from svcmstats.smooths.knots import knot_ladder
from svcmstats.spline.criteria import FOLD_WEIGHT, Criteria, Solution
from svcmstats.spline.regression import Regress, Regression, Smoothed, solve
from svcmstats.spline.search import choose_lambdas, nearly_straight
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
    curve_knots : sequence of ndarray, optional
        The knots that each curve of an earlier fit ended on; they replace `knots`.
    """

    lam: Floats
    knots: Sequence[Floats] | None = None
    smoothing: str = "gcv"
    folds: Ints | None = None
    curve_knots: Sequence[Floats] | None = None


@dataclass(frozen=True, eq=False)
class SplineFit(Fit):
    """A penalised least-squares fit.

    Attributes
    ----------
    log_lambda : ndarray of shape (p,)
        The logs of the multiples of ``criteria.penalties``.
    """

    regression: Regression
    criteria: Criteria
    log_lambda: Floats
    solution: Solution

    @property
    def system(self) -> System:
        """The bases, with the rows."""
        return self.regression.system

    @property
    def influence(self) -> Influence:
        """The rows of (B, y)."""
        return self.regression.influence

    @cached_property
    def coefficients(self) -> Floats:
        """Each curve at each row."""
        return _curves_at_rows(self.system, self.solution.coefficients)

    @property
    def residuals(self) -> Floats:
        """The residuals, multiplied by the square roots of the weights."""
        return self._at_rows[0]

    @property
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix."""
        return self._at_rows[1]

    @cached_property
    def _at_rows(self) -> tuple[Floats, Floats]:
        coefficients, inverse = self.solution.coefficients, self.solution.inverse
        return self.regression.residuals_and_leverage(coefficients, inverse)

    @property
    def sparse(self) -> Bools:
        """The rows outside the bulk of an index."""
        return self.rows.outlying

    @property
    def lam(self) -> Floats:
        """Kim's lambda for each curve, in the user's units."""
        return np.exp(self.log_lambda) / _lambda_unit(self.rows)

    @cached_property
    def scale(self) -> float:
        """The error variance, unless the model fixes it."""
        return self.regression.scale or super().scale

    def estimands(
        self, at: Floats, regressors: Floats, deriv: int = 0, *, debias: bool = False
    ) -> Estimands:
        """Return combinations of the coefficients; `bias_variance` allows for bias."""
        matrix = self.system.regressors(at, regressors, deriv)
        loadings = np.zeros((len(matrix), self.influence.size))
        used = matrix.any(axis=0)  # one curve's functions, as a rule
        loadings[:, : self.system.size] = matrix[:, used] @ self.solution.inverse[used]
        return Estimands(matrix @ self.solution.coefficients, self.influence, loadings)

    def evaluate(self, at: Floats) -> Floats:
        """Return the curves at any number of points."""
        return self.system.curves(at, self.solution.coefficients)

    @property
    def flexible(self) -> SplineFit:
        """The same fit with no curve stiffer than about three degrees of freedom.

        The posterior of a curve that was smoothed to a line leaves no room for a
        slight bend, and so seldom covers the whole of one.
        """
        return self._relaxed or self

    @cached_property
    def _relaxed(self) -> SplineFit | None:
        # A fit that cached itself would outlive its last use, with all its rows.
        stiffest = nearly_straight(self.criteria)
        if (self.log_lambda <= stiffest).all():
            return None
        log_lambda = np.minimum(self.log_lambda, stiffest)
        solution = solve(self.criteria, log_lambda)
        return replace(self, log_lambda=log_lambda, solution=solution)

    @property
    def net_rows(self) -> Rows:
        """The rows, net of any fixed effects."""
        return self.regression.net(self.rows)

    def leftover_bias(self, estimands: Estimands) -> Floats:
        """Estimate the bias by the penalty's pull on the fitted coefficients."""
        pull = self.solution.penalties.sum(axis=0) * self.solution.coefficients
        return -estimands.loadings[:, : len(pull)] @ pull

    def bias_variance(self, meat: Floats) -> Floats:
        """Return the prior's term, which turns the sandwich into the posterior.

        It is the penalty times the error variance. Each curve takes the variance
        that `meat` shows in its own penalised coefficients.
        """
        size, penalties = self.system.size, self.solution.penalties
        inverse = self.solution.inverse
        # Estimates, unlike raw scores, are the same under dummies and a projection.
        noise, expected = (
            penalties @ np.einsum("ij,ij->i", inverse @ each[:size, :size], inverse)
            for each in (meat, self.criteria.gram)
        )
        added = np.zeros(len(meat))
        added[:size] = (noise / np.where(expected > 0, expected, 1)) @ penalties
        return np.diag(added)

    def hold_out(self, folds: Ints) -> Callable[[], Floats]:
        """Refit without each fold; the result gives the change in its residuals."""
        rests = self.criteria.gram - (1 - FOLD_WEIGHT) * self.regression.grams(folds)
        others = [solve(self.criteria, self.log_lambda, r).coefficients for r in rests]
        moves = (self.solution.coefficients - others).T
        return partial(self.regression.fitted, moves, folds)


def fit_spline(
    rows: Rows, options: SplineOptions, regress: Regress = Regression
) -> SplineFit:
    """Choose the knots and lambdas that `options` leaves open, and fit."""
    rungs = np.zeros(rows.n_curves, dtype=int)
    if options.curve_knots is not None:
        ladders: list[list[Floats]] = [[] for _ in rows.spreads]
        for curve, index in enumerate(rows.index_of):
            rungs[curve] = len(ladders[index])
            ladders[index].append(options.curve_knots[curve])
    elif options.knots is not None:
        ladders = [[knots] for knots in options.knots]
    else:
        ladders = [knot_ladder(spread, rows.n_curves) for spread in rows.spreads]
    tops = np.array([len(ladders[index]) - 1 for index in rows.index_of])
    # Moments on the finest panels serve every coarser set of knots.
    panels = Quartics(np.unique(np.concatenate([[0.0, 1.0], *ladders[0]])))
    with np.errstate(divide="ignore"):
        fixed = np.log(options.lam * _lambda_unit(rows)).clip(-300, 300)

    bases: dict[tuple[int, int], SplineBasis] = {}
    earlier, log_lambda = None, None
    while True:
        keys = list(zip(rows.index_of, rungs.tolist(), strict=True))
        for index, rung in set(keys) - set(bases):
            bases[index, rung] = SplineBasis.from_knots(ladders[index][rung])
        system = System.build(rows, [bases[key] for key in keys], panels)
        regression = regress(system)
        if earlier is not None:
            regression.reuse(earlier)
        choose = partial(
            choose_lambdas, smoothing=options.smoothing, fixed=fixed, start=log_lambda
        )
        found = regression.smooth(choose, options.folds)
        sizes = np.array([basis.size for basis in system.bases])
        cramped = (found.solution.shrinkage < 0.45 * sizes) & (rungs < tops)
        if options.curve_knots is not None or not cramped.any():
            return finish(found)
        # A large sample can show that the next rung would be cramped too.
        far = (found.solution.shrinkage < 0.2 * sizes) & (rows.nobs > 10**5)
        rungs = np.minimum(rungs + cramped + far, tops)
        earlier, log_lambda = regression, found.log_lambda


def finish(found: Smoothed) -> SplineFit:
    """Make a fit of a smoothed regression."""
    regression, solution = found.regression, found.solution
    system = regression.system
    return SplineFit(
        rows=system.rows,
        constants=solution.coefficients[system.constant_place],
        edf=np.array([basis.size for basis in system.bases]) - solution.shrinkage,
        search=found.search,
        regression=regression,
        criteria=found.criteria,
        log_lambda=found.log_lambda,
        solution=solution,
    )


def _curves_at_rows(system: System, coefficients: Floats) -> Floats:
    rows = system.rows
    if any(rows.index_of) or not rows.n_curves:
        return system.curves(rows.u, coefficients)
    # Sorted rows need no look-up of their panels.
    parts = [pieces @ coefficients[place] for pieces, place in system.influence.local]
    maps, curves = np.stack(parts, axis=1), np.empty((rows.n_curves, len(rows)))
    for block in blocks(rows.u[0], system.panels, 5 + rows.n_curves):
        curves[:, block.rows] = block.apply(maps, block.basis)
    return curves


def _lambda_unit(rows: Rows) -> Floats:
    """Return the factor from Kim's lambda to the standardised penalty's multiple."""
    return rows.nobs / rows.scaling.scale[: rows.n_curves] ** 2
