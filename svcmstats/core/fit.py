"""What an engine hands to inference."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.core.influence import Influence
from svcmstats.core.rows import Rows

# A row with less leverage holds less than this share of any estimate's variance.
HEAVY = 0.01


@dataclass(frozen=True)
class Estimands:
    """Estimates that are linear in the response.

    Row i moves them by ``loadings @ influence_i`` for each unit of its error.

    Attributes
    ----------
    value : ndarray of shape (k,)
        NaN where the data do not determine the estimate.
    loadings : ndarray of shape (k, influence.size)
    """

    value: Floats
    influence: Influence
    loadings: Floats

    def combine(self, matrix: Floats) -> Estimands:
        """Return linear combinations of the estimates."""
        return Estimands(matrix @ self.value, self.influence, matrix @ self.loadings)


@dataclass(frozen=True)
class Search:
    """How the smoothing was chosen.

    Attributes
    ----------
    criterion : str
        Its name in words, or ``"fixed"`` when the user gave the smoothing.
    bound : str or None
        ``"lower"`` or ``"upper"`` when the search ended on that limit of smoothing.
    """

    criterion: str = "fixed"
    bound: str | None = None
    converged: bool = True


class Totals(NamedTuple):
    """Sums over the rows of a fit.

    `heavy` counts the rows of leverage over `HEAVY`. `squared_errors` differs from
    `squared_residuals` in leaving out the whitening and weights of GLS, and
    `lagged_errors` multiplies each by the one before it in the data.
    """

    leverage: float
    squared_residuals: float
    sparse: int
    heavy: int
    squared_errors: float
    lagged_errors: float


@dataclass(frozen=True, eq=False)
class Fit(ABC):
    """A solved model, on the standardised scale and in the order of `rows`.

    Attributes
    ----------
    constants : ndarray of shape (q,)
    edf : ndarray of shape (p,)
    """

    rows: Rows
    constants: Floats
    edf: Floats
    search: Search
    has_bandwidth: ClassVar[bool] = False

    @property
    @abstractmethod
    def coefficients(self) -> Floats:
        """Each curve at each row, with shape (p, n)."""

    @property
    @abstractmethod
    def residuals(self) -> Floats:
        """The residuals, multiplied by the square roots of the weights."""

    @property
    @abstractmethod
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix."""

    @property
    @abstractmethod
    def sparse(self) -> Bools:
        """The rows so far out along an index that their coefficients mean little."""

    @property
    @abstractmethod
    def bandwidth_shares(self) -> Floats:
        """Each curve's bandwidth, or its equivalent, as a share of the index's bulk."""

    @abstractmethod
    def estimands(
        self, at: Floats, regressors: Floats, deriv: int = 0, *, debias: bool = False
    ) -> Estimands:
        """Return combinations of the coefficients, with their influence.

        Parameters
        ----------
        at : ndarray of shape (k, m)
            The value of each index for each combination.
        regressors : ndarray of shape (p + q, m)
            The multiple of each curve and constant in each combination.
        deriv : {0, 1}
            Differentiate the curves, on the unit scale.
        debias : bool
            Give instead the less smoothed estimates on which bands are centred.
        """

    @abstractmethod
    def evaluate(self, at: Floats) -> Floats:
        """Return the curves, with shape (p, m), at indices of shape (k, m)."""

    @property
    def innovations(self) -> Floats:
        """The residuals, less any correlation that the fit has removed."""
        return self.residuals

    @property
    def flexible(self) -> Fit:
        """The fit on which simultaneous bands rest, with the same influence rows."""
        return self

    def leftover_bias(self, estimands: Estimands) -> Floats | float:
        """Estimate the smoothing bias that ``debias=True`` leaves in `estimands`."""
        return 0.0

    def bias_variance(self, meat: Floats, guards: Floats | float = 1.0) -> Floats:
        """Return what smoothing bias adds to the diagonal of the scores' `meat`."""
        return np.zeros(len(meat))

    def margins(self) -> list[Estimands]:
        """Return, for each penalty, the coefficients that it is about to shrink."""
        return []

    def known_gram(self, influence: Influence) -> Floats | None:
        """Return the cross products of some influence rows, if the fit has them."""
        return None

    @cached_property
    def totals(self) -> Totals:
        """What one pass over the rows' own results gives."""

        def work() -> Totals:
            residuals, precision = self.residuals, self.rows.precision
            errors = residuals if precision is None else residuals / np.sqrt(precision)
            given = self.rows.unsort(errors)
            return Totals(
                float(self.leverage.sum()),
                float(self.innovations @ self.innovations),
                int(np.count_nonzero(self.sparse)),
                int(np.count_nonzero(self.leverage > HEAVY)),
                float(errors @ errors),
                float(given[1:] @ given[:-1]),
            )

        return self.rows.total(work)

    @property
    def rank(self) -> float:
        """The effective number of parameters: the trace of the hat matrix."""
        return self.totals.leverage

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom."""
        return self.rows.nobs - self.rank

    @cached_property
    def scale(self) -> float:
        """The error variance."""
        return self.totals.squared_residuals / self.df_resid

    @property
    def error_variance(self) -> float:
        """The mean variance of least-squares errors, before any whitening."""
        return self.totals.squared_errors / self.df_resid

    @property
    def user_level(self) -> Floats:
        """What each curve has in the user's units when the standardised ones are 0."""
        p, scaling = self.rows.n_curves, self.rows.scaling
        return scaling.transform[:p, p:] @ self.constants + scaling.shift[:p]
