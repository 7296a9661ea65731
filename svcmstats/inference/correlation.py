"""Working correlations: a random intercept for clusters, an autoregression for time.

Both act only on the groups' scaled means, ``m = sum / sqrt(size)``, and leave the
deviations within groups independent. With C the covariance of those means, rows W
have ``W' R W = W'W + m'(C - I) m``, and the same with the inverses of R and C.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import lapack

from svcmstats._types import Floats, Ints
from svcmstats.core.groups import Groups
from svcmstats.core.influence import Influence
from svcmstats.core.rows import Rows
from svcmstats.core.scores import all_scores


@dataclass(frozen=True)
class Parameter:
    """Where to look for a parameter, and its log prior density."""

    grid: Floats
    log_prior: Callable[[Floats], Floats]


# The log of the factor by which a shared effect inflates the variance of a mean.
INFLATION = Parameter(np.array([0, 0.5, 1.2, 2.2, 3.5, 5.5, 9, 14]), np.zeros_like)
# Fisher's z of an autocorrelation, whose prior is uniform from -0.96 to 0.998.
PERSISTENCE = Parameter(
    np.array([-2, -1, -0.4, 0, 0.4, 0.8, 1.25, 1.8, 2.5, 3.5]),
    lambda z: -2 * np.log(np.cosh(z)),
)
# The search, the corrections and the whitening all need the same means.
_PLAIN_MEANS = WeakKeyDictionary[Influence, dict[Groups, Floats]]()


@dataclass(frozen=True, eq=False)
class Correlation(ABC):
    """The covariance of the groups' scaled means.

    Attributes
    ----------
    sizes : ndarray
        The rows in each group.
    inflation, persistence : float
        As `INFLATION` and `PERSISTENCE` describe them.
    persistence_error : float
        The posterior standard deviation of `persistence`.
    """

    groups: Groups
    sizes: Floats
    inflation: float = 0.0
    persistence: float = 0.0
    persistence_error: float = 0.0

    @property
    @abstractmethod
    def unknowns(self) -> list[tuple[str, Parameter]]:
        """The attributes to estimate, in turn."""

    @abstractmethod
    def whiten(self, means: Floats) -> Floats:
        """Return ``C^(-1/2) @ means``."""

    @abstractmethod
    def colour(self, means: Floats, blocks: Ints | None = None) -> Floats:
        """Return ``C @ means``, leaving out any covariance between `blocks`."""

    @abstractmethod
    def parts(self, means: Floats) -> Floats:
        """Return matrices whose weighted sum is ``means' C^-1 means``, for any C."""

    @abstractmethod
    def weights(self) -> tuple[Floats, float]:
        """Return the weights of `parts`, and the log determinant of C."""

    @property
    @abstractmethod
    def row_variance(self) -> float:
        """The variance of a typical row's error."""

    @property
    @abstractmethod
    def squares_design_effect(self) -> float:
        """How much the correlation inflates the variance of a mean squared error."""

    @abstractmethod
    def estimates(self) -> dict[str, float]:
        """Return the parameters as a reader would state them."""

    def means(
        self,
        rows: Rows,
        influence: Influence,
        multiplier: Callable[[], Floats] | None = None,
    ) -> Floats:
        """Return the scaled means of the rows, times any multiplier."""
        known = _PLAIN_MEANS.setdefault(influence, {})
        if multiplier is None and self.groups in known:
            return known[self.groups]
        sums = all_scores(
            rows, influence, multiplier or (lambda: np.ones(len(rows))), self.groups
        )
        sums /= np.sqrt(self.sizes)[:, None]
        return sums if multiplier else known.setdefault(self.groups, sums)

    def with_value(self, name: str, value: Any) -> Correlation:
        """Return the correlation with one of its `unknowns` set."""
        return replace(self, **{name: value})

    def perturbed(self) -> Correlation:
        """Return the correlation whose persistence is one standard error less."""
        return replace(self, persistence=self.persistence - self.persistence_error)


class RandomIntercept(Correlation):
    """An effect that all the rows of a cluster share."""

    @property
    def unknowns(self) -> list[tuple[str, Parameter]]:
        """The size of the effect."""
        return [("inflation", INFLATION)]

    @property
    def ratio(self) -> float:
        """The effect's variance, relative to a row's own."""
        return float(np.expm1(self.inflation) / self.sizes.mean())

    def whiten(self, means: Floats) -> Floats:
        """Divide each mean by its standard deviation."""
        return means / np.sqrt(1 + self.ratio * self.sizes)[:, None]

    def colour(self, means: Floats, blocks: Ints | None = None) -> Floats:
        """Multiply each mean by its variance."""
        return means * (1 + self.ratio * self.sizes)[:, None]

    def parts(self, means: Floats) -> Floats:
        """Return the means' cross products for each class of similar sizes."""
        classes = _size_classes(self.sizes)
        own = (means[classes == each] for each in range(classes.max() + 1))
        return np.array([each.T @ each for each in own])

    def weights(self) -> tuple[Floats, float]:
        """Return each class's precision, and the log determinant."""
        classes = _size_classes(self.sizes)
        counts = np.bincount(classes)
        variances = 1 + self.ratio * np.bincount(classes, self.sizes) / counts
        return 1 / variances, float(counts @ np.log(variances))

    @property
    def row_variance(self) -> float:
        """The effect's variance and the row's own."""
        return 1 + self.ratio

    @property
    def squares_design_effect(self) -> float:
        """Kish's design effect, at the square of the correlation."""
        size = self.sizes @ self.sizes / self.sizes.sum()
        return float(1 + (size - 1) * (self.ratio / self.row_variance) ** 2)

    def estimates(self) -> dict[str, float]:
        """Return the correlation of two rows in one cluster."""
        name = f"correlation within {self.groups.name or 'clusters'}"
        return {name: self.ratio / self.row_variance}


class Autoregression(Correlation):
    """An AR(1) of the periods' means, which decays across the calendar's gaps.

    Its innovations have the variance ``exp(inflation)``, which is one if each period
    has one row.
    """

    @property
    def unknowns(self) -> list[tuple[str, Parameter]]:
        """The persistence and, where periods have several rows, the variance."""
        persistence, inflation = ("persistence", PERSISTENCE), ("inflation", INFLATION)
        if self.sizes.mean() < 2:
            return [persistence]
        return [inflation, persistence, inflation]

    @property
    def rho(self) -> float:
        """The autocorrelation."""
        return float(np.tanh(self.persistence))

    @property
    def marginal(self) -> float:
        """The variance of a scaled mean."""
        return float(np.exp(self.inflation) * np.cosh(self.persistence) ** 2)

    @cached_property
    def _links(self) -> Floats:
        """Each period's correlation with the one before it."""
        gaps, classes, _ = self.groups.gaps
        return np.append(0.0, (self.rho**gaps)[classes])

    def whiten(self, means: Floats) -> Floats:
        """Return the standardised innovations (Prais and Winsten)."""
        links, innovations = self._links[:, None], means.copy()
        innovations[1:] -= links[1:] * means[:-1]
        innovations /= np.sqrt(self.marginal * (1 - links**2))
        return innovations

    def colour(self, means: Floats, blocks: Ints | None = None) -> Floats:
        """Add up what each period carries forwards, and what it carries back."""
        if not means.size:  # LAPACK would write out of bounds
            return means.copy()
        bands = np.ones((2, len(means)))
        bands[1, :-1] = -self._links[1:]
        if blocks is not None:
            bands[1, :-1] *= blocks[1:] == blocks[:-1]
        forwards, back = (
            lapack.dtbtrs(bands, means, uplo="L", trans=way, diag="U")[0]
            for way in "NT"
        )
        return self.marginal * (forwards + back - means)

    def parts(self, means: Floats) -> Floats:
        """Return the first period's cross products, then three sets for each gap."""
        gaps, classes, _ = self.groups.gaps
        found = [np.outer(means[0], means[0])]
        for each in range(len(gaps)):
            own = classes == each if len(gaps) > 1 else slice(None)
            now, before = means[1:][own], means[:-1][own]
            lagged = now.T @ before
            found += [now.T @ now, lagged + lagged.T, before.T @ before]
        return np.array(found)

    def weights(self) -> tuple[Floats, float]:
        """Expand the squared innovations."""
        gaps, _, counts = self.groups.gaps
        links = self.rho**gaps
        weights = np.array([links**0, -links, links**2]) / (1 - links**2)
        logs = counts @ np.log1p(-(links**2)) + len(self.sizes) * np.log(self.marginal)
        return np.append(1.0, weights.T) / self.marginal, float(logs)

    @property
    def row_variance(self) -> float:
        """The variance within a period, and the mean's."""
        return float(1 + (self.marginal - 1) / self.sizes.mean())

    @property
    def squares_design_effect(self) -> float:
        """The long-run variance of a squared AR(1), for the part that periods share."""
        size = self.sizes.mean()
        shared = self.marginal / size / self.row_variance
        return float(max(size * shared**2 * (1 + self.rho**2) / (1 - self.rho**2), 1))

    def estimates(self) -> dict[str, float]:
        """Return the autocorrelation and, in a panel, that within a period."""
        found = {"autocorrelation": self.rho}
        if len(self.unknowns) > 1:
            found["correlation within periods"] = 1 - 1 / self.row_variance
        return found


def _size_classes(sizes: Floats) -> Ints:
    """Class together the sizes that lie within a half-octave."""
    octaves = np.rint(2 * np.log2(sizes)).astype(np.intp)
    return (np.cumsum(np.bincount(octaves) > 0) - 1)[octaves]
