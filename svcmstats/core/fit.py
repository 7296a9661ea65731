"""What an engine hands to inference."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from svcmstats._types import Bools, Floats, Ints
from svcmstats.core.influence import Influence
from svcmstats.core.rows import Rows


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
    """Sums over the rows of a fit."""

    leverage: float
    squared_residuals: float
    sparse: int
    squared_leverage: float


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

    @abstractmethod
    def hold_out(self, folds: Ints) -> Callable[[], Floats]:
        """Refit without each fold; the result gives the change in its residuals."""

    @property
    def flexible(self) -> Fit:
        """The fit on which simultaneous bands rest, with the same influence rows."""
        return self

    @property
    def net_rows(self) -> Rows:
        """The rows, net of any fixed effects."""
        return self.rows

    def leftover_bias(self, estimands: Estimands) -> Floats | float:
        """Estimate the smoothing bias that ``debias=True`` leaves in `estimands`."""
        return 0.0

    def bias_variance(self, meat: Floats) -> Floats | float:
        """Return what smoothing bias adds to the summed squares of the influence."""
        return 0.0

    @cached_property
    def totals(self) -> Totals:
        """What one pass over the rows' own results gives."""
        return self.rows.total(
            lambda: Totals(
                float(self.leverage.sum()),
                float(self.residuals @ self.residuals),
                int(np.count_nonzero(self.sparse)),
                float(self.leverage @ self.leverage),
            )
        )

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
    def user_level(self) -> Floats:
        """What each curve has in the user's units when the standardised ones are 0."""
        p, scaling = self.rows.n_curves, self.rows.scaling
        return scaling.transform[:p, p:] @ self.constants + scaling.shift[:p]
