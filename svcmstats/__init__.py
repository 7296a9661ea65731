"""Semivarying coefficient models: estimation, selection and inference."""

from svcmstats import datasets, exceptions
from svcmstats.model import SVCM, from_formula
from svcmstats.results.comparison import compare
from svcmstats.results.results import SVCMResults, load
from svcmstats.results.selection import Selection

__version__ = "0.1.0"

__all__ = [
    "SVCM",
    "SVCMResults",
    "Selection",
    "compare",
    "datasets",
    "exceptions",
    "from_formula",
    "load",
]
