"""Whether curves are zero, constant or linear: the Wald form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from svcmstats._types import Floats
from svcmstats.core.fit import Estimands
from svcmstats.inference.reduced_form import for_curves
from svcmstats.inference.series import Series

# The least error variance, relative to the response's: below it lies only rounding.
NOISE_FLOOR = 1e-14
# Of a curve's k components, about the k ** this smoothest count for half or more.
KEPT_POWER = 0.7


@dataclass(frozen=True)
class CurveTest:
    """A test's outcome; all NaN when the data leave nothing to test."""

    statistic: float = np.nan
    df: float = np.nan
    pvalue: float = np.nan


@dataclass(frozen=True)
class Components:
    """The curves' departures from a null, and how much each counts.

    Under classical errors of variance one they are independent standard normals.
    Each weight, between 0 and 1, is the share that a smoother would keep.
    """

    scores: Estimands
    weights: Floats

    @property
    def weighted(self) -> Estimands:
        """The scores, each times the root of its weight."""
        return self.scores.combine(np.diag(np.sqrt(self.weights)))


def departures(series: Series, curves: Sequence[int], null: str) -> Components:
    """Split the departures from `null` into components, from smooth to rough."""
    values = series.values(curves)
    noise = series.classical_cov(values)
    maps, start = [], 0
    for smooth, basis in map(series.space, curves):
        white = smooth.contrasts(basis, null)
        own = slice(start, start := start + white.shape[1])
        if len(ratios := np.linalg.eigvalsh(white @ noise[own, own] @ white.T)):
            white = white / np.sqrt(abs(ratios[int(len(ratios) ** KEPT_POWER) - 1]))
        maps.append(white)
    contrasts = linalg.block_diag(*maps)
    ratios, axes = np.linalg.eigh(contrasts @ noise @ contrasts.T)
    axes, ratios = axes[:, ratios > 0], ratios[ratios > 0]  # the rest is rounding
    scores = values.combine((axes / np.sqrt(ratios)).T @ contrasts)
    # What only the damping determines has no sampling variance to match.
    gram, size = series.fit.criteria.gram[:-1, :-1], series.fit.system.size
    loadings = scores.loadings[:, :size]
    seen = np.einsum("ij,ij->i", loadings @ gram, loadings) > 0.5
    return Components(scores.combine(np.eye(len(seen))[seen]), 1 / (1 + ratios[seen]))


def wald_test(series: Series, curves: Sequence[int], null: str) -> CurveTest:
    """Test by a weighted sum of squared departures, over its expected value.

    The robust covariance sets only the reference distribution, an F by
    Satterthwaite's rule. Inverting it would reject too often with few clusters.
    """
    series = for_curves(series, curves, null)
    found = departures(series, curves, null)
    weights = found.weights
    if not len(weights):
        return CurveTest()
    scores, sandwich = found.weighted, series.sandwich
    weighted = sandwich.cov(scores, bias=False) + NOISE_FLOOR * np.diag(weights)
    expected = np.trace(weighted)
    df = max(expected**2 / np.sum(weighted**2), 1.0)
    if sandwich.errors.groups:
        # Noise in the covariance lowers df, which Huynh and Feldt (1976) undo.
        most, dof = weights.sum() ** 2 / (weights @ weights), sandwich.dof
        df = max(df, min((df * (dof + 1) - 2) / max(dof - df, 1e-9), most))
    statistic = scores.value @ scores.value / expected
    pvalue = special.fdtrc(df, series.dof(scores), statistic)
    return CurveTest(float(statistic), float(df), float(pvalue))
