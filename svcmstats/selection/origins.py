"""Where the regressors' zeros lie, which decides what a varying intercept means."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.rows import Rows
from svcmstats.selection.candidates import Candidates


@dataclass(frozen=True)
class Origins:
    """The candidates that act as intercepts, and the means that each can absorb.

    A factor with a column for every level is an intercept too.

    Attributes
    ----------
    means : ndarray of shape (p, p)
        In the rows of an intercept's curves, the means of the other regressors on its
        index. Adding these multiples of the slopes centres the regressors.
    distances : dict
        For each intercept's term, how many standard deviations each term's mean lies
        from zero; nothing for terms on other indices.
    """

    means: Floats
    distances: dict[int, Floats]

    @classmethod
    def from_rows(cls, rows: Rows, candidates: Candidates) -> Origins:
        """Find the intercepts from the regressors' first two moments."""
        p, members = rows.n_curves, candidates.members
        scale, index_of = rows.scaling.scale[:p], np.array(rows.index_of)
        totals, products = rows.sums[:p], rows.gram[:p, :p]
        means = totals * scale / rows.nobs
        squares = products * np.outer(scale, scale) / rows.nobs
        variances = np.maximum(squares.diagonal() - means**2, 1e-300)
        size = np.einsum("ti,ti->t", members @ squares, members)
        flat = (members @ means) ** 2 > (1 - 1e-10) * size
        means += rows.scaling.centre[:p]
        found = cls(np.zeros((p, p)), {})
        for term in np.flatnonzero(flat).tolist():
            own = candidates.term_of == term
            slopes = (index_of == index_of[own][0]) & ~flat[candidates.term_of]
            found.means[own] = slopes * means / means[own].sum()
            distances = np.abs(slopes * means) / np.sqrt(variances)
            found.distances[term] = (members * distances).max(axis=1)
        return found
