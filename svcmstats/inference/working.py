"""The working model of the errors, ``W = scale * D R D``.

D holds the rows' standard deviations and R their correlation. It chooses the
smoothing, corrects the sandwich and sharpens the tests; the sandwich guards against
its being wrong.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.groups import Groups
from svcmstats.core.influence import Influence
from svcmstats.core.rows import Rows
from svcmstats.inference.correlation import Correlation
from svcmstats.inference.variance import Variance


@dataclass(frozen=True, eq=False)
class WorkingModel:
    """A small model of the errors' covariance; by default, independent and alike.

    Attributes
    ----------
    variance : Variance or None
        None if the variances are equal.
    correlations : tuple of Correlation
        For the groups whose correlation the data show, the strongest first. That one
        is R.
    scale : float
        On the standardised scale.
    """

    scale: float
    variance: Variance | None = None
    correlations: tuple[Correlation, ...] = ()

    @property
    def correlation(self) -> Correlation | None:
        """R, unless it is the identity."""
        return self.correlations[0] if self.correlations else None

    @property
    def squares_design_effect(self) -> float:
        """How much the correlations inflate the variance of a mean squared error."""
        return max(
            (each.squares_design_effect for each in self.correlations), default=1
        )

    def within(self, groups: Groups) -> Correlation | None:
        """Return the correlation within some groups, if there is one."""
        return next((c for c in self.correlations if c.groups is groups), None)

    def deviations(self, rows: Rows, power: int = 1) -> Callable[[], Floats]:
        """Return what gives a power of D, for the rows at hand."""
        if (variance := self.variance) is None:
            return lambda: np.ones(len(rows))
        return lambda: variance(rows) ** (power / 2)

    def meat(
        self, rows: Rows, influence: Influence, plain: Floats | None = None
    ) -> Floats:
        """Return the covariance of the summed scores.

        `plain` holds the cross products of the influence rows, if they are known.
        """
        deviations = self.deviations(rows)
        if plain is None or self.variance is not None:
            plain = rows.total(lambda: influence.gram(deviations()))
        if (correlation := self.correlation) is None:
            return self.scale * plain
        means = correlation.means(
            rows, influence, deviations if self.variance else None
        )
        shared = means.T @ (correlation.colour(means) - means)
        return self.scale * (plain + (shared + shared.T) / 2)

    def estimates(self, rows: Rows) -> dict[str, float]:
        """Return the model's parameters as a reader would state them."""
        found = {} if self.correlation is None else self.correlation.estimates()
        spread = 0.0
        if (variance := self.variance) is not None:

            def moments() -> Floats:
                logs = np.log(variance(rows))
                return np.array([logs.sum(), logs @ logs])

            mean, square = rows.total(moments) / rows.nobs
            spread = float(np.sqrt(max(square - mean**2, 0)))
        return found | {"standard deviation of log variance": spread}
