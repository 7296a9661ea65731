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
        scale = rows.scaling.scale[:p]
        means = rows.sums[:p] * scale / rows.nobs
        squares = rows.gram.diagonal()[:p] * scale**2 / rows.nobs
        variances = np.maximum(squares - means**2, 1e-300)
        means += rows.scaling.centre[:p]
        ones = np.zeros(p)
        for own in map(np.flatnonzero, members):
            if rows.curves[own[0]].ref is None:
                ones[own] = rows.constant_multiples(own) / scale[own]
        flat = members @ np.abs(ones) > 0
        found = cls(np.zeros((p, p)), {})
        for term in np.flatnonzero(flat).tolist():
            own = np.flatnonzero(members[term])
            alike = [each.space == rows.curves[own[0]].space for each in rows.curves]
            slopes = alike & ~flat[candidates.term_of]
            found.means[own] = np.outer(ones[own], slopes * means)
            distances = np.abs(slopes * means) / np.sqrt(variances)
            found.distances[term] = (members * distances).max(axis=1)
        return found
