"""The deviance of a statsmodels family, as a loss."""

from __future__ import annotations

from itertools import compress
from typing import Any

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from svcmstats._types import Floats
from svcmstats.core.rows import Rows
from svcmstats.design import Design
from svcmstats.design.columns import count
from svcmstats.exceptions import DataError, SeparationError
from svcmstats.layers.outcome import Outcome
from svcmstats.layers.reweighted import Loss
from svcmstats.spline.regression import Smoothed

# Families whose variance the mean alone fixes.
FIXED_SCALE = ("Binomial", "Poisson", "NegativeBinomial")
# With these links the observed information is the expected one.
CANONICAL = (("Binomial", "Logit"), ("Poisson", "Log"), ("Gamma", "InversePower"))


class Deviance(Loss):
    """The loss of a generalized linear model.

    Attributes
    ----------
    y, offset : ndarray of shape (n,)
        For the sorted rows. The predictor leaves out the offset.
    """

    def __init__(self, outcome: Outcome, design: Design, rows: Rows) -> None:
        self.design, self.family = design, outcome.distribution
        self.y = design.y[rows.order]
        self.offset = 0.0 if design.offset is None else design.offset[rows.order]
        self.weights = 1.0 if rows.weights is None else rows.weights
        self.scale = 1.0 if has_fixed_scale(outcome, design) else None
        self._canonical = (outcome.family, outcome.link) in CANONICAL
        self.lowest = -np.inf if outcome.family == "Gaussian" else 0.0
        self.highest = 1.0 if outcome.family == "Binomial" else np.inf
        self._binary = self.highest == self.scale == 1 and bool((self.y % 1 == 0).all())
        self._last: tuple[Floats, Floats, float] | None = None

    def start(self) -> Floats:
        """Return a predictor between each response and their mean."""
        with np.errstate(all="ignore"):
            own = self.family.link(self.family.starting_mu(self.y))
            level = self.family.link(np.array([self.y.mean()]))
        if not np.isfinite(level).all():
            raise DataError(
                f"The mean of {self.design.response} lies outside the range of the "
                f"{type(self.family.link).__name__} link. Use another link."
            )
        return np.where(np.isfinite(own), own, level) - self.offset

    def total(self, predictor: Floats) -> float:
        """Return the deviance."""
        return self._evaluate(predictor)[2]

    def slopes(self, predictor: Floats) -> tuple[Floats, Floats]:
        """Return each row's score and Fisher information."""
        mean = self._evaluate(predictor)[1]
        with np.errstate(all="ignore"):
            slope = self.family.link.inverse_deriv(predictor + self.offset)
            slope = np.nan_to_num(slope, copy=False)
            ratio = slope / self.family.variance(mean).clip(1e-300)
        return (self.y - mean) * ratio, slope * ratio

    def noise(self, score: Floats, curvature: Floats) -> float:
        """Return the dispersion, which a binary response cannot change."""
        return 1.0 if self._binary else super().noise(score, curvature)

    def score_sizes(self, score: Floats) -> Floats | None:
        """Return the scores, unless their mean fixes their variance."""
        return None if self._binary else score

    def final_curvature(self, predictor: Floats) -> Floats | None:
        """Return the observed information, if it differs and can serve as weights."""
        if self._canonical:
            return None
        step = 1e-5 * np.maximum(np.abs(predictor + self.offset), 1e-2)
        below, above = (self.slopes(predictor + each)[0] for each in (-step, step))
        observed = (below - above) / (2 * step)
        return observed if observed.min() > -1e-6 * observed.mean() else None

    def check_direction(
        self, found: Smoothed, predictor: Floats, moves: Floats
    ) -> None:
        """Refuse an unpenalised move that only carries rows towards their extremes."""
        system, regression = found.regression.system, found.regression
        side = (self.y == self.highest) * 1.0 - (self.y == self.lowest)
        if side.all() and self.total(predictor) < 0.01:  # every row is predicted
            step, moves = side, found.solution.coefficients
        else:
            moves = moves * (found.solution.penalties.sum(axis=0) < 1e-100)
            step = regression.fitted(moves) / system.rows.roots
        against = np.where(side == 0, np.abs(step), -side * step)
        if against.max() >= 1e-4 * np.abs(step).max():
            return
        rows, design = system.rows, self.design
        places = [
            *system.places,
            *(slice(j, j + 1) for j in range(system.size)[system.constant_place]),
        ]
        # An intercept's level takes part only by shifting the other terms.
        sizes = np.array(
            [
                np.abs(moves[place][int(not np.ptp(x)) :]).max(initial=0)
                for place, x in zip(places, (*design.x, *design.z), strict=True)
            ]
        )
        names = list(compress(design.labels, sizes >= 0.15 * sizes.max()))
        exact = np.count_nonzero(side * step > 1e-3 * np.abs(step).max())
        raise SeparationError(
            f"Separation: {' and '.join(names)} can predict {design.response} "
            f"perfectly in {exact:,} of {rows.nobs:,} rows, so no finite estimate "
            f"exists. Remove {'that term' if len(names) == 1 else 'such a term'}, "
            "merge rare categories, or drop those rows."
        )

    def _evaluate(self, predictor: Floats) -> tuple[Floats, Floats, float]:
        """Return the predictor, mean and deviance; a step asks for each one twice."""
        if self._last is None or self._last[0] is not predictor:
            mean = fitted_means(self.family, predictor + self.offset, self.y)
            with np.errstate(all="ignore"):
                total = self.family.deviance(self.y, mean, self.weights)
            valid = self.lowest <= mean.min() and mean.max() <= self.highest
            self._last = predictor, mean, total if valid and total < np.inf else np.inf
        return self._last


def fitted_means(family: Any, predictor: Floats, y: Floats) -> Floats:
    """Undo the link. A zero response whose mean underflows must not give 0 / 0."""
    with np.errstate(all="ignore"):
        mean = family.link.inverse(predictor)
    return mean if mean.all() else np.where((mean == 0) & (y == 0), 1e-300, mean)


def has_fixed_scale(outcome: Outcome, design: Design) -> bool:
    """Say whether the scale is one; weights have no set size, and so leave it open."""
    return outcome.family in FIXED_SCALE and design.weights is None


def implied_counts(outcome: Outcome, design: Design) -> Floats | None:
    """Return the counts, if the response is those divided by the weights."""
    y, weights = design.y, design.weights
    if weights is None or outcome.family not in ("Binomial", "Poisson"):
        return None
    counts = np.rint(y * weights)
    if outcome.family == "Binomial":
        # Shares are often printed to two or three decimals.
        whole = not (weights % 1).any() and np.abs(counts / weights - y).max() < 0.0051
    else:
        whole = np.allclose(counts, y * weights, rtol=1e-6, atol=0)
    return counts if whole and (y % 1).any() else None


def count_likelihood(
    outcome: Outcome, counts: Floats, sizes: Floats | float, mean: Floats
) -> float:
    """Return the log likelihood of successes in trials, or events over exposures."""
    if outcome.family == "Poisson":
        each = xlogy(counts, sizes * mean) - sizes * mean
    else:
        each = xlogy(counts, mean) + xlog1py(sizes - counts, -mean)
        each += gammaln(sizes + 1) - gammaln(sizes - counts + 1)
    return float(np.sum(each - gammaln(counts + 1)))


def check_response(outcome: Outcome, design: Design) -> None:
    """Refuse responses that the family cannot give."""
    y, name = design.y, design.response
    positive = outcome.family in ("Gamma", "InverseGaussian") or (
        outcome.family == "Tweedie" and (outcome.family_parameter or 0) >= 2
    )
    if outcome.family == "Binomial":
        wrong = (y < 0) | (y > 1)
        needs = "0 or 1, or a share between them. Recode it, as in I(y == 2)"
    elif positive:
        wrong, needs = y <= 0, "above zero. Use family='poisson', which allows zeros"
    else:
        wrong = (y < 0) & (outcome.family != "Gaussian")
        needs = "zero or more. Use another family"
    if wrong.any():
        raise DataError(
            f"{name} is out of range in {count(int(wrong.sum()), 'row')}, such as "
            f"{y[wrong][0]:g}. The {outcome.family} family needs it to be {needs}."
        )
    if (
        outcome.link == "Log"
        and design.offset is not None
        and np.ptp(design.offset) > 50
    ):
        raise DataError(
            f"The offset runs from {design.offset.min():g} to {design.offset.max():g}, "
            "but it is added on the log scale. Pass its log, as in "
            "offset='np.log(exposure)'."
        )
    if y.min() == y.max():
        raise DataError(f"{name} is {y[0]:g} in every row, so there is nothing to fit.")


def null_means(
    family: Any, y: Floats, offset: Floats, weights: Floats | float
) -> Floats:
    """Return the means that an intercept and the offset give, by Fisher scoring."""
    mean = family.starting_mu(y)
    predictor = family.link(mean)
    for _ in range(50):
        working = predictor - offset + (y - mean) * family.link.deriv(mean)
        level = np.average(working, weights=weights * family.weights(mean))
        before, predictor = predictor, level + offset
        mean = family.fitted(predictor)
        if np.abs(predictor - before).max() < 1e-9:
            break
    return mean
