"""From a formula and its data, or from arrays, to the numbers that engines fit."""

from svcmstats.design.arrays import ArraySource
from svcmstats.design.design import Curve, Design, Factor, NewRows
from svcmstats.design.index import Index
from svcmstats.design.source import FormulaSource, Source, caller_namespace

__all__ = [
    "ArraySource",
    "Curve",
    "Design",
    "Factor",
    "FormulaSource",
    "Index",
    "NewRows",
    "Source",
    "caller_namespace",
]
