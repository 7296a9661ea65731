"""The partial spline fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain, compress
from typing import Any

import numpy as np

from svcmstats._types import Bools, Floats, Ints
from svcmstats.core.fit import Estimands, Fit
from svcmstats.core.influence import Influence
from svcmstats.core.moments import blocks
from svcmstats.core.rows import Rows
from svcmstats.smooths import Smooth, smooth_of, smooths_of
from svcmstats.smooths.basis import Quartics
from svcmstats.smooths.protocol import Basis
from svcmstats.spline.criteria import Criteria, Solution
from svcmstats.spline.regression import Regress, Regression, Smoothed
from svcmstats.spline.search import choose_lambdas, limits, nearly_straight
from svcmstats.spline.system import System

# A curve climbs its ladder of knots if edf / functions exceeds SATURATED. With more
# than LARGE_SAMPLE rows, one above FAR_SATURATED skips a rung that would not do either.
SATURATED, FAR_SATURATED, LARGE_SAMPLE = 2 / 3, 0.8, 10**5


@dataclass(frozen=True)
class SplineOptions:
    """How to smooth.

    Attributes
    ----------
    lam : ndarray of shape (penalties,)
        Kim's lambda for each penalty; NaN where it is to be chosen.
    knots : sequence of ndarray, optional
        The knots of each curve, on the unit scale.
    folds : ndarray of shape (n,), optional
        Each sorted row's fold, which ``smoothing="cv"`` needs.
    records : sequence of dict, optional
        The `SplineFit.records` of an earlier fit; they replace `knots`.
    """

    lam: Floats
    knots: Sequence[Floats] | None = None
    smoothing: str = "reml"
    folds: Ints | None = None
    records: Sequence[dict[str, Any]] | None = None


@dataclass(frozen=True, eq=False)
class SplineFit(Fit):
    """A penalised least-squares fit.

    Attributes
    ----------
    log_lambda : ndarray of shape (penalties,)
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
    def innovations(self) -> Floats:
        """The residuals, less any correlation that the fit has removed."""
        return self.regression.innovations(self.solution.coefficients, self.residuals)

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
        """Kim's lambda for each penalty, in the user's units."""
        return np.exp(self.log_lambda) / _lambda_unit(self.system)

    @property
    def records(self) -> list[dict[str, Any]]:
        """What a saved fit keeps of each curve's basis."""
        pairs = zip(smooths_of(self.rows), self.system.bases, strict=True)
        return [smooth.record(basis) for smooth, basis in pairs]

    @property
    def bandwidth_shares(self) -> Floats:
        """Those of Gaussian local linear smoothers, of trace K(0) / h + 1.37."""
        return 0.4 / np.maximum(self.edf + self.rows.centred - 1.37, 0.8)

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
        loadings[:, : self.system.size] = matrix[:, used] @ self.solution.response[used]
        return Estimands(matrix @ self.solution.coefficients, self.influence, loadings)

    def evaluate(self, at: Floats) -> Floats:
        """Return the curves at any number of points."""
        return self.system.curves(at, self.solution.coefficients)

    @property
    def flexible(self) -> SplineFit:
        """The same fit with no curve stiffer than about three degrees of freedom.

        The posterior of a curve that was smoothed to a line leaves no room for a
        slight bend, and so seldom covers the whole of one. A lambda past the range of
        any search asks for a line, and stays.
        """
        return self._relaxed or self

    @cached_property
    def _relaxed(self) -> SplineFit | None:
        # A fit that cached itself would outlive its last use, with all its rows.
        asked = self.log_lambda > limits(self.criteria)[2] + 1
        stiffest = np.where(asked, np.inf, nearly_straight(self.criteria))
        if (self.log_lambda <= stiffest).all():
            return None
        log_lambda = np.minimum(self.log_lambda, stiffest)
        solution = self.regression.solve(self.criteria, log_lambda)
        return replace(self, log_lambda=log_lambda, solution=solution)

    def leftover_bias(self, estimands: Estimands) -> Floats:
        """Estimate the bias by the penalty's pull on the fitted coefficients."""
        pull = self.solution.penalties.sum(axis=0) * self.solution.coefficients
        return -estimands.loadings[:, : len(pull)] @ pull

    def bias_variance(self, meat: Floats, guards: Floats | float = 1.0) -> Floats:
        """Return the prior's term, which turns the sandwich into the posterior.

        It is the penalty times the error variance. Each curve takes the variance
        that `meat` shows in its own penalised coefficients, times its guard.
        """
        ratios = self.solution.noise_ratios(meat, self.criteria.gram)
        return np.append((ratios * guards) @ self.solution.penalties, 0.0)

    def margins(self) -> list[Estimands]:
        """Return, for each penalty, the coefficients that it is about to shrink."""
        found, solution = [], self.solution
        for penalty in self.criteria.penalties:
            root = np.sqrt(penalty[penalty > 0])
            loadings = root[:, None] * solution.inverse[penalty > 0]
            loadings /= np.abs(loadings).max(initial=1e-300)
            value = loadings @ self.criteria.gram[:-1, -1]
            loadings = np.column_stack([loadings, 0 * value])
            found.append(Estimands(value, self.influence, loadings))
        return found

    def known_gram(self, influence: Influence) -> Floats | None:
        """Return the cross products of (B, y), if those are the rows asked for."""
        return self.criteria.gram if influence is self.influence else None


# Says whether a fit needs more knots, and so will be replaced.
Outgrown = Callable[[SplineFit], bool]
# Chooses again the log lambdas that are NaN, for errors not independent and alike.
Refiner = Callable[[Regression, SplineFit, Floats, Outgrown], SplineFit]


def fit_spline(
    rows: Rows,
    options: SplineOptions,
    regress: Regress = Regression,
    refine: Refiner | None = None,
) -> SplineFit:
    """Choose the knots and lambdas that `options` leaves open, and fit."""
    smooths = smooths_of(rows)
    if options.records is not None:
        stored = zip(smooths, options.records, strict=True)
        ladders = [[smooth.stored_knots(record)] for smooth, record in stored]
    elif options.knots is not None:
        ladders = [[knots] for knots in options.knots]
    else:
        ladders = list(map(cache(lambda smooth: smooth.ladder()), smooths))
    rungs = np.zeros(rows.n_curves, dtype=int)
    tops = np.array([len(ladder) - 1 for ladder in ladders])
    # Moments on the finest panels serve every coarser set of knots.
    first = compress(ladders, rows.follows_order)
    panels = Quartics(np.unique(np.hstack([0.0, 1.0, *chain(*first)])))

    @cache
    def basis(smooth: Smooth, knots: bytes) -> Basis:
        return smooth.basis(np.frombuffer(knots))

    def outgrown(fit: SplineFit) -> bool:
        return bool(((_used(fit) > SATURATED) | missing)[rungs < tops].any())

    earlier, log_lambda = None, None
    while True:
        knots = [each[k].tobytes() for each, k in zip(ladders, rungs, strict=True)]
        system = System(rows, tuple(map(basis, smooths, knots)), panels)
        # Breaks and references bring panels of their own.
        needed = np.union1d(panels.breaks, system.tightened().panels.breaks)
        if len(needed) > len(panels.breaks):
            system = replace(system, panels=(panels := Quartics(needed)))
        with np.errstate(divide="ignore"):
            fixed = np.log(options.lam * _lambda_unit(system)).clip(-300, 300)
        regression = regress(system)
        if earlier is not None:
            regression.reuse(earlier)
        choose = partial(
            choose_lambdas, smoothing=options.smoothing, fixed=fixed, start=log_lambda
        )
        found = finish(regression.smooth(choose, options.folds))
        missing = rungs < tops
        missing[missing] = [_misses(found, c) for c in np.flatnonzero(missing).tolist()]
        if refine:
            found = refine(regression, found, fixed, outgrown)
        if not outgrown(found):
            return found
        used = _used(found)
        saturated = ((used > SATURATED) | missing) & (rungs < tops)
        far = (used > FAR_SATURATED) & (rows.nobs > LARGE_SAMPLE)
        rungs = np.minimum(rungs + saturated + far, tops)
        earlier, log_lambda = regression, found.log_lambda


def _used(fit: SplineFit) -> Floats:
    """Return the share of each curve's basis that is in use."""
    each = zip(smooths_of(fit.rows), fit.system.bases, fit.edf, strict=True)
    return np.array([smooth.share_used(basis, edf) for smooth, basis, edf in each])


def _misses(fit: SplineFit, curve: int) -> bool:
    """Say whether a fit's residuals show what a curve's basis is too coarse for."""
    smooth, basis = smooth_of(fit.rows, curve), fit.system.bases[curve]
    # The residuals of an exact fit are rounding, which has patterns of its own.
    return smooth.misses(basis, lambda: fit.rows.x[curve] * fit.residuals) and (
        fit.scale > 1e-20
    )


def finish(found: Smoothed) -> SplineFit:
    """Make a fit of a smoothed regression."""
    regression, solution = found.regression, found.solution
    system = regression.system
    return SplineFit(
        rows=system.rows,
        constants=solution.coefficients[system.constant_place],
        edf=system.edf(solution.shrinkage),
        search=found.search,
        regression=regression,
        criteria=found.criteria,
        log_lambda=found.log_lambda,
        solution=solution,
    )


def _curves_at_rows(system: System, coefficients: Floats) -> Floats:
    rows = system.rows
    if not all(rows.follows_order) or not rows.n_curves:
        return system.curves(rows.u, coefficients)
    # Sorted rows need no look-up of their panels.
    parts = [pieces @ coefficients[place] for pieces, place in system.influence.local]
    maps, curves = np.stack(parts, axis=1), np.empty((rows.n_curves, len(rows)))
    for block in blocks(rows.u[0], system.panels, 5 + rows.n_curves):
        curves[:, block.rows] = block.apply(maps, block.basis)
    return curves


def _lambda_unit(system: System) -> Floats:
    """Return the factor from Kim's lambda to the standardised penalty's multiple."""
    return system.rows.nobs / system.rows.scaling.scale[system.owners] ** 2
