"""Real data sets, each a module with a ``load`` function, and simulation designs."""

from svcmstats.datasets import boston, card, castle, engel, grunfeld, macrodata
from svcmstats.datasets.simulation import (
    full_formula,
    simulate,
    true_curves,
    true_varying,
)

__all__ = [
    "boston",
    "card",
    "castle",
    "engel",
    "full_formula",
    "grunfeld",
    "macrodata",
    "simulate",
    "true_curves",
    "true_varying",
]
