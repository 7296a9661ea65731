"""Pointwise and simultaneous confidence bands."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from svcmstats._types import Floats
from svcmstats.core.fit import Estimands, Fit
from svcmstats.inference.covariance import Sandwich
from svcmstats.inference.level import hidden_level

GRID_POINTS = 100
# Estimates whose covariance is formed at one time.
CHUNK = 256


@dataclass(frozen=True)
class Band:
    """A curve at some points, in the user's units and on the unit index."""

    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats


def default_grid(fit: Fit, curve: int) -> Floats:
    """Return evenly spaced points over the bulk of a curve's index."""
    return np.linspace(*fit.rows.spreads[fit.rows.index_of[curve]].bulk, GRID_POINTS)


def curve_estimands(
    fit: Fit, curve: int, at: Floats, deriv: int = 0, *, debias: bool = False
) -> Estimands:
    """Return one curve at the points `at`, in the user's units."""
    scaling = fit.rows.scaling
    estimands = fit.estimands(
        np.tile(at, (len(fit.rows.spreads), 1)),
        np.tile(scaling.transform[curve][:, None], len(at)),
        deriv,
        debias=debias,
    )
    value = estimands.value + (0 if deriv else scaling.shift[curve])
    return Estimands(value, estimands.influence, estimands.loadings)


def band_fit(fit: Fit, simultaneous: bool) -> Fit:
    """Return the fit on which a band rests.

    A search often smooths a gentle bend to a line, whose intervals then miss it.
    """
    return fit.flexible if simultaneous or fit.search.criterion != "fixed" else fit


def curve_band(
    sandwich: Sandwich,
    curve: int,
    at: Floats,
    alpha: float,
    deriv: int = 0,
    *,
    simultaneous: bool = False,
) -> Band:
    """Return a curve with a band that allows for smoothing bias.

    The band is centred on the engine's less biased estimate and has that estimate's
    variance. It is stretched, where need be, to hold the curve as well.
    """
    fit, parts = sandwich.fit, []
    base = band_fit(fit, simultaneous)
    for start in range(0, len(at), CHUNK):
        points = at[start : start + CHUNK]
        plain = curve_estimands(fit, curve, points, deriv)
        centre = curve_estimands(base, curve, points, deriv, debias=True)
        cov = sandwich.cov(centre, fit=base)
        level = curve_estimands(fit, curve, points) if deriv else plain
        parts.append(
            [
                plain.value,
                standard_errors(sandwich.cov(plain)),
                centre.value,
                standard_errors(cov),
                _local_dof(sandwich, level, curve),
            ]
        )
    estimate, se, middle, spread, dof = np.hstack(parts)
    spread = np.hypot(
        spread, 0.0 if deriv else hidden_level(fit, sandwich.errors, curve)
    )
    tail = alpha / 2
    if simultaneous:
        # Three points for each degree of freedom trace the curve closely enough.
        grid, step = default_grid(fit, curve), 3 if fit.edf[curve] < 14 else 1
        if np.array_equal(grid, at):
            cov = cov[::step, ::step]
        else:
            traced = curve_estimands(base, curve, grid[::step], deriv, debias=True)
            cov = sandwich.cov(traced, fit=base)
        tail = simultaneous_tail(cov, alpha)
    margin = -special.stdtrit(dof, tail) * spread
    # A band on another fit must still hold this one's pointwise interval.
    least = 0.0 if base is fit else -special.stdtrit(dof, alpha / 2) * se
    return Band(
        estimate,
        np.where(np.isnan(estimate), np.nan, se),
        np.minimum(middle - margin, estimate - least),
        np.maximum(middle + margin, estimate + least),
    )


def standard_errors(cov: Floats) -> Floats:
    """Return the roots of the diagonal, which rounding may leave just below zero."""
    return np.sqrt(cov.diagonal().clip(0))


def simultaneous_tail(cov: Floats, alpha: float) -> float:
    """Return the pointwise tail probability at which a whole curve is covered.

    By the tube formula (Sun and Loader 1994), a standardised Gaussian curve whose
    path on the sphere has length k leaves (-c, c) with probability at most
    ``k / pi * exp(-c**2 / 2) + 2 * (1 - Phi(c))``. The bound is tight at usual levels.
    """
    se = standard_errors(cov)
    products = se[1:] * se[:-1]
    cosines = cov.diagonal(1)[products > 0] / products[products > 0]
    length = np.arccos(cosines.clip(-1, 1)).sum()
    critical = np.linspace(0, 9, 451)
    escape = length / np.pi * np.exp(-(critical**2) / 2) + 2 * special.ndtr(-critical)
    return float(special.ndtr(-np.interp(-np.log(alpha), -np.log(escape), critical)))


def local_dof(sandwich: Sandwich, curve: int, at: Floats) -> Floats:
    """Return Student's degrees of freedom for a curve at the points `at`."""
    return _local_dof(sandwich, curve_estimands(sandwich.fit, curve, at), curve)


def _local_dof(sandwich: Sandwich, estimands: Estimands, curve: int) -> Floats:
    """Return Student's degrees of freedom at each point.

    A curve's value rests on the few units near it, whose residuals give a noisy
    variance.
    """
    fit, errors = sandwich.fit, sandwich.errors
    plenty = errors.independent_units(fit.rows.nobs) > 2000 * fit.edf[curve]
    if errors.kind == "nonrobust" or plenty:
        return np.full(len(estimands.value), sandwich.dof)
    most = 0.4 if errors.groups else 0.25
    share = sandwich.concentration(estimands, curve).clip(1e-12, most)
    return np.minimum(1 / share - 1, sandwich.dof)
