"""The regression that a set of spline bases defines on the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import compress, pairwise
from typing import cast

import numpy as np

from svcmstats._types import Floats, Ints
from svcmstats.core.features import Features
from svcmstats.core.influence import PanelInfluence
from svcmstats.core.moments import locate_compactly, take_rows
from svcmstats.core.rows import Rows
from svcmstats.core.threads import in_parts
from svcmstats.smooths import Smooth, smooths_of
from svcmstats.smooths.basis import PanelBasis, Quartics
from svcmstats.smooths.protocol import Basis
from svcmstats.smooths.tensor import TensorBasis

# Dense columns with no more numbers than this are made once, and not in every pass.
KEPT_CELLS = 2**21


@dataclass(frozen=True, eq=False)
class System:
    """Regressors B = (each x times its curve's basis, z), followed by the response.

    Curves on the first index are held by panel, so their cost does not grow with
    their knots. Other curves and surfaces are dense columns, made block by block.

    Attributes
    ----------
    panels : Quartics
        Panels of the first index that include the knots of all its curves.
    """

    rows: Rows
    bases: tuple[Basis, ...]
    panels: Quartics

    @classmethod
    def build(cls, rows: Rows, basis_of: Callable[[Smooth], Basis]) -> System:
        """Take a basis from each curve's smooth."""
        bases = tuple(map(cache(basis_of), smooths_of(rows)))
        return cls(rows, bases, Quartics(np.array([0.0, 1.0]))).tightened()

    @classmethod
    def coarse(cls, rows: Rows, panels: int) -> System:
        """Give each curve about `panels` functions."""
        return cls.build(rows, lambda smooth: smooth.coarse_basis(panels))

    def tightened(self) -> System:
        """Return the same system on no more panels than its own knots need."""
        breaks = [basis.panels.breaks for basis in self._panelled.values()]
        return replace(self, panels=Quartics(np.unique(np.hstack([0.0, 1.0, *breaks]))))

    @cached_property
    def _panelled(self) -> dict[int, PanelBasis]:
        """The bases of the curves that are held by panel."""
        own = compress(enumerate(self.bases), self.rows.follows_order)
        return cast(dict[int, PanelBasis], dict(own))

    @cached_property
    def places(self) -> list[slice]:
        """Where each curve's coefficients lie; the constants follow."""
        ends = np.cumsum([0, *(basis.size for basis in self.bases)]).tolist()
        return [slice(*bounds) for bounds in pairwise(ends)]

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return sum(basis.size for basis in self.bases) + self.rows.n_constants

    @property
    def constant_place(self) -> slice:
        """Where the constants lie."""
        return slice(self.size - self.rows.n_constants, self.size)

    @cached_property
    def penalties(self) -> Floats:
        """The diagonal of each roughness penalty, with shape (penalties, size)."""
        penalties = np.zeros((len(self.owners), self.size))
        for curve, place in enumerate(self.places):
            penalties[self.owners == curve, place] = self.bases[curve].penalties
        return penalties

    @cached_property
    def owners(self) -> Ints:
        """The curve of each penalty."""
        counts = [len(basis.penalties) for basis in self.bases]
        return np.repeat(np.arange(len(counts)), counts)

    def edf(self, shrinkage: Floats) -> Floats:
        """Return each curve's degrees of freedom, given what each penalty removes."""
        sizes = np.array([basis.size for basis in self.bases], dtype=float)
        return sizes - np.bincount(self.owners, shrinkage)

    @cached_property
    def features(self) -> Features:
        """The first index's regressors by panel, and all other columns of (B, y)."""
        first = list(self._panelled)
        n_dense = self.size + 1 - sum(self.bases[curve].size for curve in first)
        dense = DenseColumns(self.rows, self.bases, n_dense)
        return Features(self.rows, self.panels, first, dense.read, n_dense)

    @cached_property
    def influence(self) -> PanelInfluence:
        """The rows of (B, y)."""
        first, dense = self._panelled.items(), np.ones(self.size + 1, dtype=bool)
        local = [(basis.on(self.panels).pieces, self.places[c]) for c, basis in first]
        for _, place in local:
            dense[place] = False
        return PanelInfluence(self.features, local, np.eye(self.size + 1)[dense])

    def regressors(self, at: Floats, columns: Floats, deriv: int = 0) -> Floats:
        """Return rows of B, with shape (m, size), for indices `at` and (x, z)."""
        p = len(self.bases)
        matrix = np.zeros((columns.shape[1], self.size))
        for curve in np.flatnonzero(columns[:p].any(axis=1)):
            functions = self.bases[curve].evaluate(
                at[self.rows.curves[curve].axes], deriv
            )
            matrix[:, self.places[curve]] = functions * columns[curve, :, None]
        if not deriv:
            matrix[:, self.constant_place] = columns[p:].T
        return matrix

    def curves(self, at: Floats, coefficients: Floats) -> Floats:
        """Return the curves, with shape (p, m), at indices of shape (k, m)."""
        curves = np.empty((len(self.bases), at.shape[1]))
        for curve, kind in enumerate(self.rows.curves):
            own = coefficients[self.places[curve]]
            curves[curve] = self.bases[curve].curve(at[kind.axes], own)
        return curves

    def residuals_and_leverage(
        self, coefficients: Floats, inverse: Floats
    ) -> tuple[Floats, Floats]:
        """Return ``y - B @ coefficients`` and the diagonal of ``B @ inverse @ B.T``."""
        influence, nobs = self.influence, len(self.rows)
        local, net = influence.pull(np.append(-coefficients, 1.0)[:, None])
        padded = np.zeros((self.size + 1, self.size + 1))
        padded[:-1, :-1] = inverse
        form = influence.quadratic(padded)
        maps = np.concatenate([form.local, 2 * form.mixed, local], axis=2)
        maps, split = maps.transpose(0, 2, 1), local.shape[1]
        residuals, leverage = np.empty(nobs), np.empty(nobs)

        def work(part: slice) -> None:
            for block, expanded, dense in influence.features.walk(part=part):
                mapped = block.apply(maps, expanded)
                residuals[block.rows] = mapped[-1] + net[:, 0] @ dense
                mapped[split:-1] += form.dense @ dense
                own = np.einsum("in,in->n", mapped[:split], expanded)
                leverage[block.rows] = own + np.einsum(
                    "in,in->n", mapped[split:-1], dense
                )

        in_parts(work, nobs)
        return residuals, leverage


@dataclass(frozen=True, eq=False)
class DenseColumns:
    """The `count` columns of (B, y) that do not belong to the first index's curves."""

    rows: Rows
    bases: tuple[Basis, ...]
    count: int

    def read(self, part: slice | Ints) -> Floats:
        """Return them for some of the rows."""
        if all(self.rows.follows_order):
            return take_rows(self.rows.columns[self.rows.n_curves :], part)
        if len(self.rows) * self.count <= KEPT_CELLS:
            return take_rows(self._kept, part)
        return self._make(part)

    @cached_property
    def _kept(self) -> Floats:
        return self._make(slice(None))

    @cached_property
    def _panels(self) -> dict[int, Ints]:
        """The rows' panels for each later index's curve, which every pass needs."""
        rows = self.rows
        return {
            curve: locate_compactly(basis.panels.starts, rows.u[rows.index_of[curve]])
            for curve, basis in enumerate(self.bases)
            if isinstance(basis, PanelBasis) and not rows.follows_order[curve]
        }

    @cached_property
    def _factors(self) -> dict[TensorBasis, list[Floats]]:
        """The surfaces' margins at all rows, which take far less room than products."""
        rows, pairs = self.rows, zip(self.bases, self.rows.curves, strict=True)
        axes = {b: curve.axes for b, curve in pairs if isinstance(b, TensorBasis)}
        if len(rows) * sum(m.size for b in axes for m in b.margins) > 4 * KEPT_CELLS:
            return {}
        return {basis: basis.factors(rows.u[own]) for basis, own in axes.items()}

    def _make(self, part: slice | Ints) -> Floats:
        rows, start = self.rows, 0
        plain = take_rows(rows.columns[rows.n_curves :], part)
        dense = np.empty((self.count, plain.shape[1]))
        factors = {  # surfaces often share a basis
            basis: [take_rows(each, part) for each in own]
            for basis, own in self._factors.items()
        }
        for curve, basis in enumerate(self.bases):
            if rows.follows_order[curve]:
                continue
            out, x = dense[start : (start := start + basis.size)], rows.x[curve, part]
            u = take_rows(rows.u, part)[rows.curves[curve].axes]
            if isinstance(basis, TensorBasis):
                if basis not in factors:
                    factors[basis] = basis.factors(u)
                basis.multiply(factors[basis], x, out)
            else:
                panel = self._panels[curve][part].astype(np.intp)
                out[:] = basis.combine(basis.panels.evaluate(u, panel) * x, panel).T
        dense[start:] = plain
        return dense
