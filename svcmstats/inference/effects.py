"""Single numbers drawn from the fit: constants, averages, contrasts, predictions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from svcmstats._types import Floats
from svcmstats.core.fit import Estimands, Fit
from svcmstats.core.moments import locate, row_slices
from svcmstats.core.spread import Spread
from svcmstats.inference.averages import average_weights, describe
from svcmstats.inference.bands import CHUNK, band_fit, curve_estimands, standard_errors
from svcmstats.inference.covariance import Sandwich
from svcmstats.inference.support import Support


@dataclass(frozen=True)
class Effects:
    """Estimates, with the less biased ones on which their intervals are centred."""

    estimate: Floats
    se: Floats
    centre: Floats
    centre_se: Floats
    dof: float

    @classmethod
    def measure(
        cls, sandwich: Sandwich, make: Callable[[Fit, bool], Estimands]
    ) -> Effects:
        """Measure ``make(fit, debias)`` as estimated, and as bands are centred."""
        base = band_fit(sandwich.fit, False)
        plain, centre = make(sandwich.fit, False), make(base, True)
        covs = sandwich.cov(plain), sandwich.cov(centre, fit=base)
        errors = [standard_errors(cov) for cov in covs]
        return cls(plain.value, errors[0], centre.value, errors[1], sandwich.dof)

    def interval(
        self, alpha: float, noise: Floats | float = 0.0
    ) -> tuple[Floats, Floats]:
        """Return the limits, with the variance `noise` added for a new observation."""
        spread = np.sqrt(self.centre_se**2 + noise)
        margin = -special.stdtrit(self.dof, alpha / 2) * spread
        return (
            np.minimum(self.centre - margin, self.estimate),
            np.maximum(self.centre + margin, self.estimate),
        )

    @property
    def pvalues(self) -> Floats:
        """Two-sided p-values for zero, which agree with the intervals."""
        return t_pvalues(divide(self.centre, self.centre_se), self.dof)


def divide(top: Floats, bottom: Floats) -> Floats:
    """Divide without a warning: a perfect fit has standard errors of zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(top == 0, 0, top / bottom)


def t_pvalues(statistics: Floats, dof: float) -> Floats:
    """Return two-sided p-values from Student's distribution."""
    return 2 * special.stdtr(dof, -np.abs(statistics))


def constant_estimands(fit: Fit) -> Estimands:
    """Return the constant coefficients, in the user's units."""
    p, scaling = fit.rows.n_curves, fit.rows.scaling
    found = fit.estimands(
        np.zeros((len(fit.rows.spreads), len(fit.constants))), scaling.transform[p:].T
    )
    return Estimands(found.value + scaling.shift[p:], found.influence, found.loadings)


def weighted_sum(
    sandwich: Sandwich, curve: int, at: Floats, weights: Floats
) -> Effects:
    """Measure ``weights @ curve(at)``."""

    def make(fit: Fit, debias: bool) -> Estimands:
        found = curve_estimands(fit, curve, at, debias=debias)
        found = found.combine(weights[None])
        # Bayesian intervals hold on average along a curve, but users contrast its
        # peaks, where the bias is largest.
        bias = fit.leftover_bias(found) if debias else 0.0
        return Estimands(found.value - bias, found.influence, found.loadings)

    return Effects.measure(sandwich, make)


def average(sandwich: Sandwich, support: Support, curves: list[int]) -> list[Effects]:
    """Measure the curves' averages over the rows."""
    fit, rows = sandwich.fit, sandwich.fit.rows
    grids = [_grid(rows.spreads[rows.index_of[curve]], 60) for curve in curves]

    def spread_on(grid: Floats, curve: int) -> Floats:
        weights = average_weights(fit, support, curve)
        below, above = _between(grid, rows.u[rows.index_of[curve]])
        above *= weights
        mass = np.zeros(len(grid))
        mass += np.bincount(below, weights - above, len(grid))
        mass += np.bincount(below + 1, above, len(grid))
        return mass

    masses = rows.total(lambda: list(map(spread_on, grids, curves)))
    # The grid serves for the errors; the estimate itself is averaged exactly.
    means, measured = describe(fit, support)[0] + fit.user_level, []
    for curve, grid, mass in zip(curves, grids, masses, strict=True):
        if not mass.any():
            unknown = np.full(1, np.nan)
            measured.append(Effects(unknown, unknown, unknown, unknown, sandwich.dof))
            continue
        used = mass > 1e-12 * mass.sum()
        found = weighted_sum(sandwich, curve, grid[used], mass[used] / mass.sum())
        centre = found.centre + means[curve] - found.estimate
        measured.append(replace(found, estimate=means[[curve]], centre=centre))
    return measured


def predict(fit: Fit, at: Floats, regressors: Floats) -> Floats:
    """Return the standardised prediction for standardised (x, z)."""
    p = fit.rows.n_curves
    mean = fit.constants @ regressors[p:]
    if p and len(mean):
        mean += np.einsum("im,im->m", fit.evaluate(at), regressors[:p])
    return mean


def prediction(sandwich: Sandwich, at: Floats, regressors: Floats) -> Effects:
    """Measure predictions for standardised (x, z), in the response's units."""
    fit, (k, m) = sandwich.fit, regressors.shape
    measure = _interpolated if len(at) == 1 and m > max(2000, 250 * k) else _direct
    se, bias, centre_se = measure(sandwich, at, regressors)
    scale, shift = fit.rows.scaling.scale[-1], fit.rows.scaling.centre[-1]
    mean = predict(fit, at, regressors) * scale + shift
    return Effects(
        mean, se * scale, mean - bias * scale, centre_se * scale, sandwich.dof
    )


def _direct(sandwich: Sandwich, at: Floats, regressors: Floats) -> Floats:
    """Return each prediction's standard error, bias, and error net of bias."""
    measured = np.empty((3, at.shape[1]))
    for start in range(0, at.shape[1], CHUNK):
        part = slice(start, start + CHUNK)
        found = Effects.measure(
            sandwich,
            lambda fit, debias, part=part: fit.estimands(  # type: ignore[misc]
                at[:, part], regressors[:, part], debias=debias
            ),
        )
        measured[:, part] = found.se, found.estimate - found.centre, found.centre_se
    return measured


def _interpolated(sandwich: Sandwich, at: Floats, regressors: Floats) -> Floats:
    """Do as `_direct` for many rows, from the coefficients' covariances on a grid."""
    grid, k = _grid(Spread(np.sort(at[0])), 125), len(regressors)
    values, covs = np.empty((2, len(grid), k)), np.empty((2, len(grid), k, k))
    step = max(CHUNK // k, 1)
    for start in range(0, len(grid), step):
        points, part = grid[start : start + step], slice(start, start + step)
        for debias, fit in enumerate([sandwich.fit, band_fit(sandwich.fit, False)]):
            found = fit.estimands(
                points.repeat(k)[None],
                np.tile(np.eye(k), len(points)),
                debias=debias > 0,
            )
            values[debias, part] = np.nan_to_num(found.value).reshape(-1, k)
            cov = sandwich.cov(found, fit=fit).reshape(len(points), k, len(points), k)
            covs[debias, part] = np.einsum("gigj->gij", cov)
    bias, measured = values[0] - values[1], np.zeros((3, at.shape[1]))
    for part in row_slices(at.shape[1], k * k):
        (below, above), x = _between(grid, at[0, part]), regressors[:, part].T
        for point, share in ((below, 1 - above), (below + 1, above)):
            spread = (covs[:, point] @ x[:, :, None])[..., 0]
            measured[::2, part] += share * np.einsum("dmi,mi->dm", spread, x)
            measured[1, part] += share * np.einsum("mi,mi->m", bias[point], x)
    measured[::2] = np.sqrt(measured[::2].clip(0))
    return measured


def _grid(spread: Spread, count: int) -> Floats:
    """Return an index's values, or twice `count` points that follow them closely."""
    if len(spread.distinct) <= 2 * count:
        return np.union1d(spread.distinct, [0.0, 1.0])
    quantiles = spread.quantiles(np.linspace(0, 1, count))
    return np.union1d(quantiles, np.linspace(*spread.bulk, count))


def _between(grid: Floats, u: Floats) -> tuple[np.ndarray, Floats]:
    """Return the grid point below each value, and the share of the one above."""
    below = locate(grid[:-1], u)
    return below, (u - grid[below]) / np.diff(grid)[below]
