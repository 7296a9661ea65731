"""The lambdas of least expected error, for errors that are not independent and alike.

The curves are taken to be draws from the spline's prior. The least-squares scores are
``G c + e``, where e has the working covariance, and from them REML estimates the
prior's precision. The best lambda is that precision, times the noise in the
coefficients that it is about to shrink.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.core.fit import Search
from svcmstats.core.linalg import Inverse
from svcmstats.inference.covariance import WORKING_DOF, Sandwich
from svcmstats.spline.criteria import Criteria, Solution
from svcmstats.spline.engine import SplineFit, finish
from svcmstats.spline.regression import Smoothed, solve
from svcmstats.spline.search import choose_lambdas, limits

WORKING_REML = "working REML"


@dataclass(frozen=True)
class ScoreModel:
    """The regression of a fit's whitened scores on its coefficients.

    Attributes
    ----------
    noise : ndarray of shape (size, size)
        The scores' covariance, in units of ``scores.scale``.
    """

    criteria: Criteria
    scores: Criteria
    noise: Floats

    @classmethod
    def build(cls, criteria: Criteria, meat: Floats) -> ScoreModel:
        """Whiten the scores, whose covariance is `meat`."""
        gram = criteria.gram[:-1]
        scale = max(np.trace(meat[:-1, :-1]) / np.trace(gram), 1e-11)
        noise = meat[:-1, :-1] / scale
        # What lies far below the least penalty matters to no fit, and may be rounding.
        floor = 0.01 * np.exp(limits(criteria)[0]) @ criteria.penalties
        floored = noise + np.diag(floor + 1e-13 * noise.diagonal().clip(1e-200))
        root = Inverse.of(floored, 1e-15, np.abs(floored.diagonal()) ** -0.5).root
        white = root.T @ gram
        return cls(
            criteria, replace(criteria, gram=white.T @ white, scale=scale), noise
        )

    def log_effects(self, solution: Solution) -> Floats:
        """Return the log of the noise in what each penalty is about to shrink."""
        return np.log(solution.noise_ratios(self.noise, self.criteria.gram).clip(1e-12))

    def guarded(self, guard: float) -> Criteria:
        """Return the regression for scores that are so many times as variable."""
        assert self.scores.scale is not None
        return replace(self.scores, scale=self.scores.scale * guard)

    def refit(
        self, fit: SplineFit, fixed: Floats, guards: Floats | None = None
    ) -> SplineFit:
        """Choose the log lambdas that are NaN in `fixed`, under each one's guard."""
        free, effects = np.isnan(fixed), self.log_effects(fit.solution)
        start = fit.log_lambda - effects
        prior, search = choose_lambdas(self.scores, "reml", fixed - effects, start)
        if guards is not None:
            prior, search = self._each_under(guards, prior, free, search)
        lower, _, upper = limits(self.criteria)
        for _ in range(4):  # the effects barely depend on the lambdas
            log_lambda = np.where(free, (prior + effects).clip(lower, upper), fixed)
            solution = solve(self.criteria, log_lambda)
            effects = self.log_effects(solution)
        search = replace(search, criterion=WORKING_REML)
        return finish(
            Smoothed(fit.regression, self.criteria, log_lambda, search, solution)
        )

    def _each_under(
        self, guards: Floats, prior: Floats, free: Bools, search: Search
    ) -> tuple[Floats, Search]:
        """Estimate each precision again under its own guard, with the others held."""
        found, searches = prior.copy(), []
        for each in np.flatnonzero(free):
            held = np.where(np.arange(len(prior)) == each, np.nan, prior)
            point, own = choose_lambdas(self.guarded(guards[each]), "reml", held, prior)
            found[each] = point[each]
            searches.append(own)
        bound = next((own.bound for own in searches if own.bound), None)
        return found, replace(search, bound=bound)


def guards_of(sandwich: Sandwich) -> Floats:
    """Return each penalty's sandwich over its working variance, drawn towards one."""
    ratios, dof = np.reshape(sandwich.guards, (-1, 2)).T
    return (dof * ratios + WORKING_DOF) / (dof + WORKING_DOF)


def reml_profile(sandwich: Sandwich, step: float) -> float:
    """Return the criterion behind the default lambdas, at a `step` in their logs."""
    fit = sandwich.spline
    if fit.search.criterion != WORKING_REML:
        return fit.criteria.reml(fit.log_lambda + step)[0]
    model = ScoreModel.build(fit.criteria, sandwich.working_meat(fit.influence))
    prior = fit.log_lambda - model.log_effects(fit.solution)
    moves = zip(guards_of(sandwich), step * np.eye(len(prior)), strict=True)
    return sum(model.guarded(guard).reml(prior + move)[0] for guard, move in moves)
