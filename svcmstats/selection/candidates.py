"""The terms that may vary, and a ranking of the models that they span."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from svcmstats._types import Bools, Floats, Ints
from svcmstats.design import Design
from svcmstats.design.formula import curve_label


@dataclass(frozen=True)
class Candidates:
    """A design's curves, grouped so that a categorical term is one candidate.

    Attributes
    ----------
    names : list of str
        The terms. One that has curves on several indices appears once for each, as
        ``vc(x, u)``.
    term_of : ndarray of shape (p,)
        Each curve's position in `names`.
    """

    names: list[str]
    term_of: Ints

    @classmethod
    def from_design(cls, design: Design) -> Candidates:
        """Group the curves by term and index."""
        keys = [(curve.term, curve.along) for curve in design.curves]
        distinct = list(dict.fromkeys(keys))
        counts = Counter(term for term, _ in distinct)
        names = [
            term if counts[term] == 1 else curve_label(term, along)
            for term, along in distinct
        ]
        return cls(names, np.array([distinct.index(key) for key in keys], dtype=int))

    @property
    def members(self) -> Floats:
        """Ones that mark each term's curves, with shape (terms, p)."""
        return np.eye(len(self.names))[:, self.term_of]

    def named(self, chosen: Bools) -> list[str]:
        """Return the names of the chosen terms."""
        return list(compress(self.names, chosen))

    def listed(self, chosen: Bools) -> str:
        """Name the chosen terms in a sentence, as in ``a, b and c``."""
        *others, last = self.named(chosen)
        return f"{', '.join(others)} and {last}" if others else last


@dataclass(frozen=True)
class Ranking:
    """What a criterion makes of some models.

    Attributes
    ----------
    models : ndarray of shape (m, terms)
        Which terms vary in each model. The best comes first.
    scores : ndarray of shape (m,)
        Lower is better.
    margins : ndarray of shape (terms,)
        How far each term is from a tie, on the scale of the scores. It is positive
        for the terms that vary in the best model.
    search : str
        Which models were tried, in words.
    width : float
        The bandwidth on the unit index, if all the models share one.
    """

    models: Bools
    scores: Floats
    margins: Floats
    search: str
    width: float = np.nan
    notes: tuple[str, ...] = ()

    @classmethod
    def sort(
        cls, models: Bools, scores: Floats, search: str, width: float = np.nan
    ) -> Ranking:
        """Rank the models, and weigh each term by the best model that differs on it."""
        order = np.lexsort([models.sum(axis=1), scores])
        models, scores = models[order], scores[order]
        rivals = np.where(models != models[0], scores[:, None], np.inf).min(axis=0)
        margins = (rivals - scores[0]) * np.where(models[0], 1, -1)
        return cls(models, scores, margins, search, width)

    def table(self, candidates: Candidates) -> pd.DataFrame:
        """Return a row for each model."""
        return pd.DataFrame(
            {
                "varying": [", ".join(candidates.named(row)) for row in self.models],
                "constant": [", ".join(candidates.named(~row)) for row in self.models],
                "criterion": self.scores,
                "difference": self.scores - self.scores[0],
            }
        )
