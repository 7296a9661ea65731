"""Least squares on rows from which the working correlation has been removed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from svcmstats._types import Floats, Ints
from svcmstats.core.groups import Groups
from svcmstats.core.influence import Influence, dense_gram, dense_rows
from svcmstats.core.moments import row_slices
from svcmstats.core.scores import group_grams
from svcmstats.inference.correlation import Correlation
from svcmstats.spline.regression import Regression


@dataclass(frozen=True, eq=False)
class ShiftedInfluence:
    """Influence vectors, each with its group's row of `shifts` added."""

    base: Influence
    groups: Groups
    shifts: Floats

    @property
    def size(self) -> int:
        """The length of a row's vector."""
        return self.base.size

    def gram(self, multiplier: Floats) -> Floats:
        """Sum the outer products of the vectors, each times its multiplier."""
        return dense_gram(self, multiplier)

    def sums(self, rows: Ints, bounds: Ints, multiplier: Floats) -> Floats:
        """Sum the multiplied vectors over each group of rows."""
        entries = multiplier[rows], self.groups.codes[rows], bounds
        members = sparse.csr_matrix(entries, (len(bounds) - 1, self.groups.count))
        return self.base.sums(rows, bounds, multiplier) + members @ self.shifts


class WhitenedRegression(Regression):
    """Generalised least squares, on the rows of another regression."""

    def __init__(self, inner: Regression, correlation: Correlation) -> None:
        super().__init__(inner.system)
        self.inner, self.correlation, self.scale = inner, correlation, inner.scale

    @cached_property
    def _means(self) -> Floats:
        return self.correlation.means(self.system.rows, self.inner.influence)

    @cached_property
    def influence(self) -> ShiftedInfluence:
        """The whitened rows of (B, y)."""
        correlation, means = self.correlation, self._means
        shifts = correlation.whiten(means) - means
        shifts /= np.sqrt(correlation.sizes)[:, None]
        return ShiftedInfluence(self.inner.influence, correlation.groups, shifts)

    @property
    def nobs(self) -> int:
        """The rows, less any fixed effects."""
        return self.inner.nobs

    def reuse(self, earlier: Regression) -> None:
        """Take over the moments of the rows before whitening."""
        assert isinstance(earlier, WhitenedRegression)
        self.inner.reuse(earlier.inner)

    def grams(self, folds: Ints | None = None) -> Floats:
        """Return the whitened rows' cross products for each fold."""
        if folds is None:
            return self.gram_under(self.correlation)[None]
        return self.group_grams(Groups("", folds, int(folds.max()) + 1))

    def group_grams(self, groups: Groups) -> Floats:
        """Return the whitened rows' cross products in each group."""
        rows, own, sizes = (
            self.system.rows,
            self.correlation.groups,
            self.correlation.sizes,
        )
        first, second = rows.total(
            lambda: [own.totals(groups.codes.astype(float) ** k) for k in (1, 2)]
        )
        if not np.allclose(
            first**2, second * sizes, rtol=1e-12
        ):  # the groups cut across
            return group_grams(rows, self.influence, groups)
        members = Groups("", np.rint(first / sizes).astype(np.intp), groups.count)
        means, white = self._means, self.correlation.whiten(self._means)
        change = members.products(white, white) - members.products(means, means)
        return self.inner.group_grams(groups) + change

    def gram_under(self, correlation: Correlation) -> Floats:
        """Return the cross products of the rows, whitened by any such correlation."""
        white = correlation.whiten(self._means)
        return self._within + white.T @ white

    @cached_property
    def _within(self) -> Floats:
        return self.inner.grams()[0] - self._means.T @ self._means

    def fitted(self, coefficients: Floats) -> Floats:
        """Return ``B @ coefficients``, before whitening."""
        return self.inner.fitted(coefficients)

    def innovations(self, coefficients: Floats, residuals: Floats) -> Floats:
        """Return the whitened residuals."""
        moves = self.influence.shifts @ np.append(-coefficients, 1.0)
        return residuals + moves[self.correlation.groups.codes]

    def residuals_and_leverage(
        self, coefficients: Floats, inverse: Floats
    ) -> tuple[Floats, Floats]:
        """Return the residuals before whitening, and the whitened rows' leverage."""
        # With no inverse, this leverage is that of the fixed effects.
        found = self.inner.residuals_and_leverage(coefficients, 1e-30 * inverse)
        residuals, leverage = found
        for part in row_slices(len(residuals), len(inverse) // 4):
            white = dense_rows(self.influence, np.arange(part.start, part.stop))[:, :-1]
            leverage[part] += np.einsum("ni,ni->n", white @ inverse, white)
        return residuals, leverage
