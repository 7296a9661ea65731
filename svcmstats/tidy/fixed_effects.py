"""The estimated fixed effects."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from svcmstats._types import Floats
from svcmstats.exceptions import OptionError, check_choice

if TYPE_CHECKING:
    from svcmstats.results.results import SVCMResults


def fixed_effects(self: SVCMResults, factor: str | None = None) -> pd.Series:
    """Return the effects of one absorbed factor, by level.

    Each factor's effects average zero over the rows, which leaves the overall level to
    the intercept, constant or varying. In a model without one, the first factor keeps
    that level.

    Parameters
    ----------
    factor : str, optional
        The default is the first that ``absorb`` names.

    Examples
    --------
    >>> import svcmstats as svcm
    >>> firms = svcm.datasets.grunfeld.load()
    >>> res = svcm.from_formula("invest ~ vc(value, year)", firms, absorb="firm").fit()
    >>> res.fixed_effects().idxmin()
    'General Electric'
    """
    names = tuple(each.name for each in self._design.absorbed)
    if not names:
        raise OptionError("The model has no fixed effects. Build it with absorb=.")
    position = (
        0 if factor is None else names.index(check_choice("factor", factor, names))
    )
    labels = self._problem.source.absorbed[position].labels
    return pd.Series(self._effects[position], labels, name="effect", copy=True)


def estimate_effects(results: SVCMResults) -> list[Floats]:
    """Return each absorbed factor's effects, in the user's units and order."""
    fit, layers = results._fit, results._problem.layers
    rows, absorber = fit.rows, layers.absorber_for(fit.rows)
    assert absorber is not None
    left = rows.y - fit.residuals - fit.constants @ rows.z
    left -= np.einsum("in,in->n", fit.coefficients, rows.x)
    stacked = absorber.solve(absorber.totals(left)) * rows.scaling.scale[-1]
    places = [absorber.places[absorber.factors.index(f)] for f in layers.factors]
    effects = [stacked[place] for place in places]
    for own, place in zip(effects[1:], places[1:], strict=True):
        level = np.average(own, weights=absorber.sizes[place])
        own -= level
        effects[0] += level
    return effects
