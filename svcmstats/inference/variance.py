"""The working model of unequal variances.

The log variance is a polynomial in each index's rank, linear in the regressors and
the log weight, and quadratic in the regressors whose coefficients vary.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from svcmstats._types import Floats
from svcmstats.core.fit import Fit
from svcmstats.core.linalg import pseudo_inverse
from svcmstats.core.moments import row_slices
from svcmstats.core.rows import Rows

# A residual or a regressor further out than this many standard deviations counts as
# if it were that far, so that no single row shapes the variance.
OUTLYING = 4.0
# Each set of terms is shrunk by James and Stein's rule, to nothing at this p-value.
VARIANCE_LEVEL = 0.01
# More constant regressors than this are mostly dummies, and are left out.
MOST_CONSTANTS = 20
# No row's variance is more than e to this power above or below the typical one.
MOST_LOG_RATIO = 7.0
MOST_STEPS = 6


@dataclass(frozen=True, eq=False)
class Variance:
    """The errors' relative variances.

    Attributes
    ----------
    quantiles : list of ndarray
        Of each index, from which its rank is interpolated.
    columns : list of int
        The regressors that enter; the first `n_squared` enter squared as well.
    means, deviations : ndarray
        Theirs, on the engines' scale.
    coefficients : ndarray
        Of the constant, the powers of the ranks, and the other terms.
    """

    quantiles: list[Floats]
    degree: int
    columns: list[int]
    n_squared: int
    means: Floats
    deviations: Floats
    coefficients: Floats
    uses_weights: bool

    @classmethod
    def equal(cls, rows: Rows, regressors: bool = True) -> Variance:
        """Lay out the terms, or the indices' alone, with all coefficients zero."""
        p, levels, scaling = rows.n_curves, rows.levels, rows.scaling
        count = rows.n_columns - 1 if rows.n_constants <= MOST_CONSTANTS else p
        columns = np.flatnonzero(levels.variances[: count * regressors]).tolist()
        shares = np.linspace(0, 1, 33)
        quantiles = [spread.quantiles(shares) for spread in rows.spreads if p]
        degree, n_squared = min(round(rows.nobs**0.2), 6), sum(j < p for j in columns)
        return cls(
            quantiles,
            degree,
            columns,
            n_squared,
            ((levels.means - scaling.centre) / scaling.scale)[columns],
            (np.sqrt(levels.variances) / scaling.scale)[columns],
            np.zeros(2 + len(quantiles) * degree + len(columns) + n_squared),
            regressors,
        )

    @property
    def index_terms(self) -> slice:
        """Where the coefficients of the indices lie; the regressors' follow."""
        return slice(1, 1 + len(self.quantiles) * self.degree)

    def terms(self, u: Floats, regressors: Floats, roots: Floats | None) -> Floats:
        """Return the terms, for regressors that have been multiplied by `roots`."""
        terms = np.empty((len(self.coefficients), u.shape[1]))
        terms[0], terms[-1] = 1, 0 if roots is None else np.log(roots)
        for k, quantiles in enumerate(self.quantiles):
            powers = terms[1 + k * self.degree :][: self.degree]
            powers[0] = np.interp(u[k], quantiles, np.linspace(-1, 1, len(quantiles)))
            for power in range(1, self.degree):
                np.multiply(powers[power - 1], powers[0], out=powers[power])
        scores, squares = np.split(
            terms[self.index_terms.stop : -1], [len(self.columns)]
        )
        regressors.take(self.columns, axis=0, out=scores, mode="clip")
        if roots is not None:
            scores /= roots
        scores -= self.means[:, None]
        scores /= self.deviations[:, None]
        scores.clip(-OUTLYING, OUTLYING, out=scores)
        np.square(scores[: self.n_squared], out=squares)
        return terms

    def at(self, terms: Floats) -> Floats:
        """Return the variances of the rows that have these `terms`."""
        level, logs = self.coefficients[0], self.coefficients[1:] @ terms[1:]
        return np.exp(level + logs.clip(-MOST_LOG_RATIO, MOST_LOG_RATIO))

    def __call__(self, rows: Rows) -> Floats:
        """Return the variances of the rows at hand."""
        return np.concatenate([self.at(terms) for _, terms in self.walk(rows)])

    def walk(self, rows: Rows) -> Iterator[tuple[slice, Floats]]:
        """Yield runs of the rows at hand, with their terms."""
        roots = rows.roots if self.uses_weights and rows.is_weighted else None
        for part in row_slices(len(rows), len(self.coefficients)):
            own = None if roots is None else roots[part]
            yield part, self.terms(rows.u[:, part], rows.columns[:, part], own)


def estimate_variance(
    rows: Rows, fit: Fit, design_effect: float = 1.0, regressors: bool = True
) -> Variance | None:
    """Fit the variances to the squared residuals; None if they seem to be equal.

    This is Fisher scoring for a gamma regression. `design_effect` is the factor by
    which correlated errors inflate its sampling variance. The fit may have been made
    on reweighted `rows`.
    """
    model = Variance.equal(rows, regressors)

    if fit.df_resid < 1 or (scale := fit.error_variance) < 1e-13:
        return None

    def sums(model: Variance) -> Floats:
        size, precision = len(model.coefficients), fit.rows.precision
        gram = np.zeros((size + 1, size + 1))
        for part, terms in model.walk(rows):
            expected = scale * (1 - fit.leverage[part]).clip(0.25)
            if precision is not None:
                expected *= precision[part]
            if model.coefficients.any():
                expected *= model.at(terms)
            scores = (fit.residuals[part] ** 2 / expected).clip(max=OUTLYING**2) - 1
            gram[:-1, :-1] += terms @ terms.T
            gram[:, -1] += np.append(terms @ scores, scores @ scores)
        gram[-1] = gram[:, -1]
        return gram

    for _ in range(MOST_STEPS):
        gram = rows.total(partial(sums, model))
        means = gram[0, 1:] / rows.nobs
        centred = gram[1:, 1:] - np.outer(gram[0, 1:], means)
        inverse = pseudo_inverse(centred[:-1, :-1])
        slopes = inverse @ centred[:-1, -1]
        noise = (centred[-1, -1] - slopes @ centred[:-1, -1]) / rows.nobs
        step = np.append(means[-1] - slopes @ means[:-1], slopes)
        model = replace(model, coefficients=model.coefficients + step)
        shares = _shrinkage(model, inverse, noise * design_effect)
        if not shares.any():
            return None
        if slopes @ centred[:-1, -1] < 1e-3 * rows.nobs:  # a change of about 3%
            break
    slopes = model.coefficients[1:] * shares
    model = replace(model, coefficients=np.append(0.0, slopes))
    mean = rows.total(lambda: float(model(rows).sum())) / rows.nobs
    return replace(model, coefficients=np.append(-np.log(mean), slopes))


def _shrinkage(model: Variance, inverse: Floats, noise: float) -> Floats:
    """Return the share of each slope to keep: the same within each set of terms."""
    slopes, shares = model.coefficients[1:], np.zeros(len(inverse))
    of_index = np.arange(len(inverse)) < model.index_terms.stop - 1
    for own in filter(np.any, (of_index, ~of_index)):
        block = pseudo_inverse(inverse[own][:, own])
        rank = np.vdot(inverse[own][:, own], block)
        statistic = slopes[own] @ block @ slopes[own] / max(noise, 1e-300)
        critical = special.chdtri(max(rank, 1), VARIANCE_LEVEL)
        shares[own] = 1 - critical / max(statistic, critical)
    return shares
