"""Tests of several restrictions that hold whatever the strength of the instruments.

The series is fitted under the null, and its residuals are regressed on the instruments.
An ordinary test in that regression is an Anderson-Rubin test: the residuals are the
errors themselves when the null is true, and no first stage divides them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from svcmstats._types import Bools, Floats
from svcmstats.core.fit import Estimands, Fit
from svcmstats.core.linalg import Inverse, pseudo_inverse
from svcmstats.inference.covariance import Sandwich
from svcmstats.inference.series import Series
from svcmstats.layers.instruments import (
    InstrumentedRegression,
    InstrumentedSolution,
    MappedRegression,
)
from svcmstats.spline.engine import finish
from svcmstats.spline.search import choose_lambdas

# Below this share of the response's variance, the errors count as none.
EXACT_FIT = 1e-8


class _Posterior(Sandwich):
    """A sandwich that always allows for the penalty's bias."""

    def cov(
        self,
        estimands: Estimands,
        shadow: Estimands | None = None,
        *,
        bias: bool = True,
        fit: Fit | None = None,
    ) -> Floats:
        """Return the estimates' covariance, with that allowance."""
        return super().cov(estimands, shadow, fit=fit)


def for_curves(
    series: Series, curves: Sequence[int], null: str, smooth_others: bool = True
) -> Series:
    """Return the series in which to test that some curves have the form `null`.

    Without instruments it is `series` itself. With `smooth_others`, any endogenous
    curves that are not tested keep a penalty, and the covariance allows for its bias.
    Unpenalised, their weakly identified bends could explain away any other curve.
    """

    def departures(each: Series) -> Estimands:
        spaces = map(each.space, curves)
        contrasts = [smooth.contrasts(basis, null) for smooth, basis in spaces]
        return each.values(curves).combine(linalg.block_diag(*contrasts))

    return _under_null(series, departures, smooth_others)


def _under_null(
    series: Series, restrictions: Callable[[Series], Estimands], smooth_others: bool
) -> Series:
    """Return the series in which to test that some estimates are zero."""
    fit, sandwich = series.fit, series.sandwich
    regression, solution, size = fit.regression, fit.solution, fit.system.size
    if not isinstance(regression, InstrumentedRegression):
        return series
    # With this solution, the estimates' loadings are their gradients.
    assert isinstance(solution, InstrumentedSolution)
    bare = replace(solution, transfer=np.eye(size))
    found = restrictions(replace(series, fit=replace(fit, solution=bare)))
    if not len(found.value):
        return series
    gradients = found.loadings[:, :size]
    values = gradients @ solution.coefficients - found.value
    lengths = np.linalg.norm(gradients, axis=1).clip(1e-300)
    prior = np.zeros_like(solution.penalties)
    places = [fit.system.places[curve] for curve in fit.system.owners]
    others = [regression.needy[p].all() and not gradients[:, p].any() for p in places]
    if smooth_others and any(others):
        free = np.full(len(places), np.nan)
        choose = partial(choose_lambdas, smoothing="reml", fixed=free)
        smoothed = finish(regression.smooth(choose)).flexible
        prior[others] = smoothed.solution.penalties[others]
    stage = _reduced_form(
        regression,
        gradients / lengths[:, None],
        values / lengths,
        prior.sum(axis=0),
        exact=fit.scale < EXACT_FIT,
    )
    held = 0 * fit.log_lambda, fit.search
    reduced = finish(
        MappedRegression(fit.system, regression.joint, stage).smooth(
            lambda _: held, penalties=solution.penalties + prior
        )
    )
    kind = _Posterior if prior.any() else Sandwich
    ratio = max(reduced.scale, 1e-30) / max(fit.scale, 1e-30)
    working = replace(sandwich.working, scale=sandwich.working.scale * ratio)
    return replace(
        series, fit=reduced, sandwich=kind(reduced, sandwich.errors, working)
    )


def _reduced_form(
    regression: InstrumentedRegression,
    gradients: Floats,
    values: Floats,
    prior: Floats,
    exact: bool,
) -> Floats:
    """Return the map to the test's regressors and response.

    The regressors are the projections of B on H, less what they owe to the null's
    residuals (Kleibergen 2002). The response is their fit under the null, plus those
    residuals.
    """
    gram, tools, observed = regression.gram, regression.instruments, regression.observed
    inverse = pseudo_inverse(tools.T @ gram @ tools)
    projection = tools @ inverse @ tools.T @ gram
    # The equations of a left-out first stage are noisier than their sandwich shows.
    damped = tools @ inverse @ (tools / np.sqrt(regression.inflation)).T @ gram
    explained, left = damped @ observed, observed - projection @ observed
    shapes = regression.needy & ~regression.levels
    net = _restricted(
        explained.T @ gram @ explained + np.diag(np.append(prior, 0)),
        left.T @ gram @ left,
        gradients,
        values,
        shapes,
    )
    residuals = left @ net
    slopes = residuals @ gram @ left / max(residuals @ gram @ residuals, 1e-30)
    regressors = (projection @ observed)[:, :-1]
    # Without errors nothing is owed, and this would remove the departure itself.
    if not exact:
        regressors -= np.outer(explained @ net, slopes[:-1] * regression.needy)
    # Where a varying first stage vanishes, the projections are noise that goes with
    # the errors nearby. H is their expectation, and has no such noise.
    expected = shapes & regression.varies & gradients.any(axis=0)
    regressors[:, expected] = tools[:, expected]
    response = (explained + left) @ net - regressors @ net[:-1]
    return np.column_stack([regressors, response])


def _restricted(
    explained: Floats, left: Floats, gradients: Floats, values: Floats, shapes: Bools
) -> Floats:
    """Return ``(-c, 1)`` for the estimate c that meets the restrictions.

    The arguments are the cross products of (B, y) within the instruments' span and
    outside it. The `shapes` of endogenous curves are two-stage least squares: one that
    no instrument moves could otherwise explain anything away. The rest is LIML.
    """
    start = np.append(-np.linalg.lstsq(gradients, values, rcond=None)[0], 1.0)
    free = np.pad(linalg.null_space(gradients, 1e-10), ((0, 1), (0, 0)))
    if free.size:
        crosses = free.T @ explained
        start -= free @ pseudo_inverse(crosses @ free) @ crosses @ start
    held = np.vstack([gradients, np.eye(len(shapes))[shapes]])
    free = np.pad(linalg.null_space(held, 1e-10), ((0, 1), (0, 0)))
    span = np.column_stack([free, start])
    total = span.T @ (explained + left) @ span
    white = Inverse.of(total, 1e-11, total.diagonal().clip(1e-30) ** -0.5)
    root = span @ white.root
    best = root @ np.linalg.eigh(root.T @ left @ root)[1][:, -1]
    # A perfect fit leaves the ratio undefined, and needs no improving.
    return best / best[-1] if white.kept.all() and best[-1] else start
