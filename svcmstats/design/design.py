"""The numeric form of a model: what a formula and its data become."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import pandas as pd

from svcmstats._types import Bools, Floats, Ints
from svcmstats.design.index import Index

# The rules by which a formula and its data are read. A stored fit keeps the edition
# that it was made under, and with it its meaning.
EDITION = 2


@dataclass(frozen=True)
class Curve:
    """One varying coefficient.

    Attributes
    ----------
    label : str
        Such as ``vc(x1, u)``, ``vc(1, u)`` or ``vc(C(g)[T.b], u)``.
    regressor : str
        The column's name as statsmodels would give it, such as ``Intercept``.
    term : str
        The formula term that the column codes, such as ``C(g)`` or ``Intercept``.
    index : int
        Position of the curve's index in ``Design.indices``.
    centred : bool
        Whether the curve has mean zero, because an earlier one holds its level.
    along : str
        What it varies with, as in its label: ``u``, ``(u, v)`` or ``u, period=24``.
    second : int or None
        The position of a surface's second index.
    breaks : tuple of float
        Where it may jump, on the unit scale.
    ref : float or None
        Where it is zero.
    flat : tuple of int
        The segments between breaks in which the rows show it at one value only.
    """

    label: str
    regressor: str
    term: str
    index: int
    centred: bool = False
    along: str = ""
    second: int | None = None
    cyclic: bool = False
    breaks: tuple[float, ...] = ()
    ref: float | None = None
    flat: tuple[int, ...] = ()

    @property
    def is_surface(self) -> bool:
        """Whether it has two indices."""
        return self.second is not None

    @property
    def indices(self) -> tuple[int, ...]:
        """The positions of its one or two indices."""
        return (self.index,) if self.second is None else (self.index, self.second)

    @property
    def axes(self) -> int | list[int]:
        """Picks its points from all the indices' rows: one row, or a surface's two."""
        return self.index if self.second is None else [self.index, self.second]

    @property
    def has_level(self) -> bool:
        """Whether it includes its regressor's constant coefficient."""
        return not self.centred and self.ref is None

    @property
    def space(self) -> tuple[tuple[int, ...], tuple[float, ...]]:
        """What curves share if one can take in a multiple of the other."""
        return self.indices, self.breaks

    @property
    def kind(self) -> Curve:
        """The curve without its names, so that those of one kind are equal."""
        return replace(self, label="", regressor="", term="", along="")


@dataclass(frozen=True)
class Factor:
    """A grouping of the rows, coded 0, 1, ... in the sorted order of its values.

    Attributes
    ----------
    positions : ndarray of int or None
        For times, each level's place on the calendar, from 0; None if consecutive.
    """

    name: str
    codes: Ints
    n_levels: int
    positions: Ints | None = None


@dataclass(frozen=True)
class Design:
    """Finite float64 arrays for the rows in use, in the data's order.

    Matrices hold one variable in each row, so that a variable is contiguous.

    Attributes
    ----------
    y : ndarray of shape (n,)
    x : ndarray of shape (p, n)
        The regressors whose coefficients vary, one for each of `curves`.
    z : ndarray of shape (q, n)
        The regressors with constant coefficients, one for each of `constants`.
    u : ndarray of shape (k, n)
        Each of `indices`, mapped to [0, 1] by its range.
    weights : ndarray of shape (n,) or None
        Positive, on the user's scale.
    constant_terms : tuple of str
        The formula term that each constant column codes.
    row_labels : pandas.Index
    n_dropped : int
        Rows left out for a missing value or a zero weight.
    n_singletons : int
        Further rows left out because an effect of `absorbed` would fit them exactly.
    offset : ndarray of shape (n,) or None
    endogenous : tuple of str
        The terms that need instruments, as in ``Curve.term``.
    instruments : ndarray of shape (m, n) or None
        The excluded instruments, one for each of `instrument_names`.
    unit, time : Factor or None
        As the model declares them.
    dropped : dict of int
        Each cause of `n_dropped`, such as ``x is missing``, with its number of rows.
        A row may have several.
    absent : dict of ndarray of bool
        By name, the rows that lack an index, whose curves' regressors are zero in
        them. There `u` holds the index's median.
    edition : int
    """

    y: Floats
    x: Floats
    z: Floats
    u: Floats
    weights: Floats | None
    response: str
    curves: tuple[Curve, ...]
    constants: tuple[str, ...]
    constant_terms: tuple[str, ...]
    indices: tuple[Index, ...]
    row_labels: pd.Index
    n_dropped: int = 0
    n_singletons: int = 0
    absorbed: tuple[Factor, ...] = ()
    offset: Floats | None = None
    endogenous: tuple[str, ...] = ()
    instruments: Floats | None = None
    instrument_names: tuple[str, ...] = ()
    unit: Factor | None = None
    time: Factor | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    absent: dict[str, Bools] = field(default_factory=dict)
    edition: int = EDITION

    @property
    def nobs(self) -> int:
        """The number of rows in use."""
        return len(self.y)

    @property
    def is_weighted(self) -> bool:
        """Whether the rows have weights."""
        return self.weights is not None

    @property
    def labels(self) -> list[str]:
        """The names of the curves and then the constants."""
        return [*(curve.label for curve in self.curves), *self.constants]

    @property
    def penalties(self) -> list[tuple[int, str]]:
        """The curve and name of each lambda: one for each direction or segment."""
        found = []
        for j, curve in enumerate(self.curves):
            parts = [f"[{k + 1}]" for k in range(len(curve.breaks) + 1)]
            if curve.is_surface:
                parts = [f"[{self.indices[index].name}]" for index in curve.indices]
            found += [(j, curve.label + part * (len(parts) > 1)) for part in parts]
        return found

    @property
    def is_endogenous(self) -> list[bool]:
        """Whether each of `labels` needs instruments."""
        terms = (*(curve.term for curve in self.curves), *self.constant_terms)
        return [term in self.endogenous for term in terms]


@dataclass(frozen=True)
class NewRows:
    """Rows to predict, coded as the `Design` was.

    A row that lacks a value which the model uses is NaN in all three matrices.

    Attributes
    ----------
    x : ndarray of shape (p, m)
    z : ndarray of shape (q, m)
    u : ndarray of shape (k, m)
        On the fitted unit scale, so possibly outside [0, 1].
    row_labels : pandas.Index
    """

    x: Floats
    z: Floats
    u: Floats
    row_labels: pd.Index
