"""What an engine hands to inference."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svcmstats._types import Bools, Floats, Ints
from svcmstats.influence import Influence
from svcmstats.rows import Rows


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


@dataclass(frozen=True, eq=False)
class Fit(ABC):
    """A solved model, on the standardised scale and in the order of `rows`.

    Attributes
    ----------
    constants : ndarray of shape (q,)
    coefficients : ndarray of shape (p, n)
        Each curve at each row.
    residuals : ndarray of shape (n,)
        Multiplied by the square roots of the weights.
    leverage : ndarray of shape (n,)
    edf : ndarray of shape (p,)
    sparse : ndarray of shape (n,)
        Rows so far out along an index that their coefficients mean little.
    """

    rows: Rows
    constants: Floats
    coefficients: Floats
    residuals: Floats
    leverage: Floats
    edf: Floats
    sparse: Bools
    search: Search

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
    def held_out_change(self, folds: Ints) -> Floats:
        """Return how each residual changes when the fit leaves out the row's fold."""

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
    def rank(self) -> float:
        """The effective number of parameters: the trace of the hat matrix."""
        return float(self.leverage.sum())

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom."""
        return self.rows.nobs - self.rank

    @cached_property
    def scale(self) -> float:
        """The error variance."""
        return float(self.residuals @ self.residuals) / self.df_resid

    def user_coefficients(self, curves: Floats) -> Floats:
        """Put values of the curves, with shape (p, m), in the user's units."""
        p, scaling = self.rows.n_curves, self.rows.scaling
        level = scaling.transform[:p, p:] @ self.constants + scaling.shift[:p]
        matrix = scaling.transform[:p, :p]
        values = curves * matrix.diagonal()[:, None]
        # Only a varying intercept takes in other curves: those of centred regressors.
        for row, column in np.argwhere(matrix - np.diag(matrix.diagonal())):
            values[row] += matrix[row, column] * curves[column]
        values += level[:, None]
        return values

    @cached_property
    def sample_shares(self) -> Floats:
        """The weight of each row in an average over the sample."""
        weights = self.rows.weights
        shares = np.where(self.sparse, 0.0, 1.0 if weights is None else weights)
        return shares / shares.sum()
