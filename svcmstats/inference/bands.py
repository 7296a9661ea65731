"""Curves at points of their index, with pointwise and simultaneous bands."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Estimands, Fit
from svcmstats.inference.covariance import Sandwich
from svcmstats.inference.intervals import Intervals, Target, measure_path
from svcmstats.smooths import smooth_of

GRID_POINTS = 100


def default_grid(fit: Fit, curve: int) -> Floats:
    """Return evenly spaced points over the bulk of a curve's index."""
    return smooth_of(fit.rows, curve).grid(GRID_POINTS).squeeze()


def trace_grid(fit: Fit, curve: int) -> Floats:
    """Return about three points for each degree of freedom, which trace a curve."""
    return smooth_of(fit.rows, curve).grid(34 if fit.edf[curve] < 14 else GRID_POINTS)


def curve_estimands(
    fit: Fit, curve: int, at: Floats, deriv: int = 0, *, debias: bool = False
) -> Estimands:
    """Return one curve at the points `at`, in the user's units."""
    scaling, count = fit.rows.scaling, at.shape[-1]
    points = np.zeros((len(fit.rows.spreads), count))
    points[smooth_of(fit.rows, curve).indices, :] = at
    regressors = np.tile(scaling.transform[curve][:, None], count)
    found = fit.estimands(points, regressors, deriv, debias=debias)
    return replace(found, value=found.value + (0 if deriv else scaling.shift[curve]))


def curve_band(
    sandwich: Sandwich, curve: int, at: Floats, deriv: int, simultaneous: bool
) -> Intervals:
    """Measure a curve, or its slope, at the points `at`."""

    def path(points: Floats) -> Target:
        return lambda fit, debias: curve_estimands(
            fit, curve, points, deriv, debias=debias
        )

    points, grid = np.atleast_2d(at), trace_grid(sandwich.fit, curve)
    return measure_path(sandwich, path, points, grid, simultaneous=simultaneous)
