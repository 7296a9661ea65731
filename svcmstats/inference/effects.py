"""Single numbers drawn from the fit: constants and predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Estimands, Fit
from svcmstats.core.moments import locate, row_slices
from svcmstats.core.spread import Spread
from svcmstats.inference.bands import pool_of
from svcmstats.inference.covariance import Pooled, Sandwich
from svcmstats.inference.intervals import (
    CHUNK,
    Intervals,
    Target,
    inverted,
    measure,
    shadow_of,
)


def constant_estimands(fit: Fit) -> Estimands:
    """Return the constant coefficients, in the user's units."""
    p, scaling = fit.rows.n_curves, fit.rows.scaling
    found = fit.estimands(
        np.zeros((len(fit.rows.spreads), len(fit.constants))), scaling.transform[p:].T
    )
    return replace(found, value=found.value + scaling.shift[p:])


def predict(fit: Fit, at: Floats, regressors: Floats) -> Floats:
    """Return the standardised prediction for standardised (x, z)."""
    p = fit.rows.n_curves
    mean = fit.constants @ regressors[p:]
    if p and len(mean):
        mean += np.einsum("im,im->m", fit.evaluate(at), regressors[:p])
    return mean


def prediction(sandwich: Sandwich, at: Floats, regressors: Floats) -> Intervals:
    """Measure predictions for standardised (x, z), in the response's units."""
    fit, (k, m) = sandwich.fit, regressors.shape
    each = _interpolated if len(at) == 1 and m > max(2000, 250 * k) else _direct
    found = each(sandwich, at, regressors, pool_of(sandwich, range(fit.rows.n_curves)))
    found[:-1] *= fit.rows.scaling.scale[-1]
    mean = predict(fit, at, regressors) * fit.rows.scaling.scale[-1]
    scale, parts = (
        fit.rows.scaling.scale[-1],
        (np.s_[:, i : i + CHUNK] for i in range(0, m, CHUNK)),
    )
    targets = (_combinations(at[part], regressors[part] * scale) for part in parts)
    intervals = inverted(sandwich, Intervals(*found), targets)
    return intervals.shifted(mean + fit.rows.scaling.centre[-1] - found[0])


def _combinations(at: Floats, regressors: Floats) -> Target:
    return lambda fit, debias: fit.estimands(at, regressors, debias=debias)


def _direct(
    sandwich: Sandwich, at: Floats, regressors: Floats, pooled: Pooled | None
) -> Floats:
    """Return the columns of the predictions' intervals."""
    parts = (slice(start, start + CHUNK) for start in range(0, at.shape[1], CHUNK))
    targets = (_combinations(at[:, part], regressors[:, part]) for part in parts)
    found = (
        measure(sandwich, target, pooled=pooled, invert=False).columns()
        for target in targets
    )
    return np.hstack([np.empty((6, 0)), *found])


def _interpolated(
    sandwich: Sandwich, at: Floats, regressors: Floats, pooled: Pooled | None
) -> Floats:
    """Do as `_direct` for many rows, from the coefficients' covariances on a grid."""
    breaks, k = sandwich.fit.rows.breaks(0), len(regressors)
    grid = index_grid(Spread(np.sort(at[0])), 125, breaks)
    fits = sandwich.fit, sandwich.fit.flexible
    values, covs = np.empty((2, len(grid), k)), np.empty((2, len(grid), k, k))
    step = max(CHUNK // k, 1)
    for start in range(0, len(grid), step):
        points, part = grid[start : start + step], slice(start, start + step)
        target = _combinations(points.repeat(k)[None], np.tile(np.eye(k), len(points)))
        shadow = shadow_of(sandwich, target)
        for debias, fit in enumerate(fits):
            found = target(fit, debias > 0)
            values[debias, part] = np.nan_to_num(found.value).reshape(-1, k)
            cov = sandwich.cov(found, shadow, fit=fit)
            if pooled is not None:
                steadier = sandwich.assess(
                    found, shadow, fit=fit, pooled=pooled
                ).variances
                scale = np.sqrt(steadier / cov.diagonal().clip(1e-300))
                cov *= np.outer(scale, scale)
            cov = cov.reshape(len(points), k, len(points), k)
            covs[debias, part] = np.einsum("gigj->gij", cov)
    measured = np.zeros((6, at.shape[1]))
    means, variances = measured[0:4:2], measured[1:4:2]
    for part in row_slices(at.shape[1], k * k):
        (below, above), x = between(grid, at[0, part]), regressors[:, part].T
        for point, share in ((below, 1 - above), (below + 1, above)):
            spread = (covs[:, point] @ x[:, :, None])[..., 0]
            variances[:, part] += share * np.einsum("dmi,mi->dm", spread, x)
            means[:, part] += share * np.einsum("dmi,mi->dm", values[:, point], x)
    np.sqrt(variances.clip(0), out=variances)
    measured[4] = measured[1] * (fits[0] is not fits[1])
    # The degrees of freedom are those of some typical rows, along the index.
    some = np.argsort(at[0])[np.linspace(0, at.shape[1] - 1, CHUNK).astype(int)]
    dof = _direct(sandwich, at[:, some], regressors[:, some], pooled)[5]
    measured[5] = np.interp(at[0], at[0, some], dof)
    return measured


def index_grid(spread: Spread, count: int, breaks: Sequence[float] = ()) -> Floats:
    """Return an index's values, or twice `count` points that follow them closely."""
    if len(spread.distinct) <= 2 * count:
        return np.union1d(spread.distinct, [0.0, 1.0])
    quantiles = spread.quantiles(np.linspace(0, 1, count))
    sides = [*breaks, *np.nextafter(breaks, 0)]
    return np.union1d([*quantiles, *sides], np.linspace(*spread.bulk, count))


def between(grid: Floats, u: Floats) -> tuple[np.ndarray, Floats]:
    """Return the grid point below each value, and the share of the one above."""
    below = locate(grid[:-1], u)
    return below, (u - grid[below]) / np.diff(grid)[below]
