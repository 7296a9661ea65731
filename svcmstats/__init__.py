"""Semivarying coefficient models: estimation, selection and inference."""

from svcmstats import datasets, exceptions
from svcmstats.model import SVCM, from_formula
from svcmstats.results import SVCMResults

__version__ = "0.1.0"

__all__ = ["SVCM", "SVCMResults", "datasets", "exceptions", "from_formula"]
