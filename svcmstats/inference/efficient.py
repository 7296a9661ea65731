"""Feasible generalised least squares, and its comparison with least squares."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from svcmstats._types import Floats, Ints
from svcmstats.core.fit import Estimands
from svcmstats.core.influence import dense_gram
from svcmstats.core.linalg import variances
from svcmstats.core.rows import Rows
from svcmstats.core.scores import grouped_meat
from svcmstats.inference.correlation import Correlation
from svcmstats.inference.effects import constant_estimands
from svcmstats.inference.series import Series
from svcmstats.inference.whitened import WhitenedRegression
from svcmstats.inference.working import WorkingModel
from svcmstats.spline.regression import Regress

# Two estimates agree if they differ by under this share of a standard error.
NEGLIGIBLE = 0.1


def whitening(regress: Regress, correlation: Correlation | None) -> Regress:
    """Return the regression on rows that are freed of a correlation."""
    if correlation is None:
        return regress
    return lambda system: WhitenedRegression(regress(system), correlation)


def reweighted(rows: Rows, working: WorkingModel) -> Rows:
    """Return the rows, weighted by one over their working variances."""
    return rows if working.variance is None else rows.reweighted(working.variance)


@dataclass(frozen=True, eq=False)
class _Difference:
    """Each row's part in the difference between two fits' estimates."""

    fits: tuple[Series, Series]
    estimands: tuple[Estimands, Estimands]

    @property
    def size(self) -> int:
        return len(self.estimands[0].value)

    def gram(self, multiplier: Floats) -> Floats:
        return dense_gram(self, multiplier)

    def sums(self, rows: Ints, bounds: Ints, multiplier: Floats) -> Floats:
        first, second = (
            each.influence.sums(rows, bounds, fit.sandwich.residuals) @ each.loadings.T
            for fit, each in zip(self.fits, self.estimands, strict=True)
        )
        return first - second


def hausman(plain: Series, efficient: Series) -> Floats:
    """Return a p-value for the difference in each curve's mean, and each constant.

    The two unpenalised fits' scores give the differences' variances, which therefore
    hold even if the working model is wrong.
    """
    fits, sandwich = (plain, efficient), plain.sandwich
    first, second = _levels(plain), _levels(efficient)
    difference, rows = _Difference(fits, (first, second)), plain.fit.rows
    errors, own = sandwich.errors, sandwich.assess(first, bias=False)

    def ones() -> Floats:
        return np.ones(len(rows))

    meats = [
        grouped_meat(rows, difference, ones, groups, errors.maxlags or 0)
        for groups in errors.groups
    ] or [rows.total(lambda: difference.gram(ones()))]
    spread = np.max([variances(np.eye(len(meat)), meat) for meat in meats], axis=0)
    if not errors.conventional:
        spread /= sandwich.moments(first)[0].seen
    spread += NEGLIGIBLE**2 * own.variances + 1e-300
    return 2 * special.stdtr(own.dof, -np.abs(first.value - second.value) / spread**0.5)


def _levels(series: Series) -> Estimands:
    """Return each curve's mean over its defining points, then the constants."""
    parts = [series.values([curve]) for curve in range(series.fit.rows.n_curves)]
    parts = [p.combine(np.full((1, len(p.value)), 1 / len(p.value))) for p in parts]
    parts.append(constant_estimands(series.fit))
    values, loadings = ([getattr(p, k) for p in parts] for k in ("value", "loadings"))
    return Estimands(np.hstack(values), series.fit.influence, np.vstack(loadings))
