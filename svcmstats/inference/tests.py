"""Whether curves are zero, constant or linear: the Wald form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from svcmstats._types import Floats
from svcmstats.core.fit import Estimands
from svcmstats.inference.series import Series

NULLS = ("zero", "constant", "linear")
# The least error variance, relative to the response's: below it lies only rounding.
NOISE_FLOOR = 1e-14


@dataclass(frozen=True)
class CurveTest:
    """A test's outcome; all NaN when the data leave nothing to test."""

    statistic: float = np.nan
    df: float = np.nan
    pvalue: float = np.nan


@dataclass(frozen=True)
class Departures:
    """The curves' departures from a null, and how much each counts.

    Under classical errors of variance one they are independent standard normals.
    Each weight, between 0 and 1, is the share that a smoother would keep.
    """

    scores: Estimands
    weights: Floats


def departures(series: Series, curves: Sequence[int], null: str) -> Departures:
    """Split the departures from `null` into components, from smooth to rough."""
    values = series.values(curves)
    noise = series.classical_cov(values)
    maps, start = [], 0
    for curve in curves:
        knots = series.knots(curve)
        own = slice(start, start := start + len(knots))
        degree = max(NULLS.index(null), series.fit.rows.centred[curve])
        maps.append(_smooth_contrasts(knots, degree, noise[own, own]))
    contrasts = linalg.block_diag(*maps)
    ratios, axes = np.linalg.eigh(contrasts @ noise @ contrasts.T)
    axes, ratios = axes[:, ratios > 0], ratios[ratios > 0]  # the rest is rounding
    scores = values.combine((axes / np.sqrt(ratios)).T @ contrasts)
    # What only the damping determines has no sampling variance to match.
    gram, size = series.fit.criteria.gram[:-1, :-1], series.fit.system.size
    loadings = scores.loadings[:, :size]
    seen = np.einsum("ij,ij->i", loadings @ gram, loadings) > 0.5
    return Departures(scores.combine(np.eye(len(seen))[seen]), 1 / (1 + ratios[seen]))


def _smooth_contrasts(knots: Floats, degree: int, noise: Floats) -> Floats:
    """Return contrasts of the knot values that have unit variance for a smooth curve.

    They vanish on polynomials below `degree`. The curve is taken as a sum of cosines
    in the index's rank, with variances that fall with frequency, on the scale at
    which a smoother keeps about half of the components.
    """
    count = len(knots)
    frame = np.linalg.qr(np.vander(knots, 2, increasing=True), mode="complete")[0]
    contrasts = frame[:, degree:].T
    if not len(contrasts):
        return contrasts
    frequency = np.arange(count)
    cosines = np.cos(np.pi * np.outer(frequency + 0.5, frequency) / count)
    signal = contrasts @ cosines / (1 + frequency) ** 1.5
    contrasts = np.linalg.solve(np.linalg.cholesky(signal @ signal.T), contrasts)
    ratios = np.linalg.eigvalsh(contrasts @ noise @ contrasts.T)
    return contrasts / np.sqrt(abs(ratios[int(len(ratios) ** 0.7) - 1]))


def wald_test(series: Series, curves: Sequence[int], null: str) -> CurveTest:
    """Test by a weighted sum of squared departures, over its expected value.

    The robust covariance sets only the reference distribution, an F by
    Satterthwaite's rule. Inverting it would reject too often with few clusters.
    """
    found = departures(series, curves, null)
    weights = found.weights
    if not len(weights):
        return CurveTest()
    fit, errors, dof = series.fit, series.sandwich.errors, series.sandwich.dof
    cov = series.robust_cov(found.scores, curves)
    if errors.kind == "HC3":
        # With this many coefficients HC3 overstates even a typical row's variance.
        cov *= fit.df_resid / fit.rows.nobs
    weighted = weights[:, None] * (cov + NOISE_FLOOR * np.eye(len(weights)))
    expected = np.trace(weighted)
    df = max(expected**2 / np.sum(weighted * weighted.T), 1.0)
    statistic = weights @ found.scores.value**2 / expected
    if errors.groups:
        # Noise in the covariance lowers df, which Huynh and Feldt (1976) undo.
        most = weights.sum() ** 2 / (weights @ weights)
        df = max(df, min((df * (dof + 1) - 2) / max(dof - df, 1e-9), most))
        # Every cluster informs every component, unless it sits at one index value.
        indices = {fit.rows.index_of[curve] for curve in curves}
        if errors.kind == "HAC" or not any(
            errors.following(fit.rows, index)[1] > 0.5 for index in indices
        ):
            dof *= df
    pvalue = special.fdtrc(df, dof, statistic)
    return CurveTest(float(statistic), float(df), float(pvalue))
