"""A local linear fit at the nodes of its mesh, and from them at every row."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svcmstats._types import Floats, Ints
from svcmstats.core.moments import blocks, expand, take_rows
from svcmstats.core.rows import Rows
from svcmstats.core.threads import in_parts
from svcmstats.kernel.estimators import Constants
from svcmstats.kernel.mesh import Mesh


class AtRows(NamedTuple):
    """A fit's results for each row; `influence` is that on the constants."""

    coefficients: Floats
    residuals: Floats
    leverage: Floats
    influence: Floats


@dataclass(frozen=True, eq=False)
class Nodal:
    """The solutions at the nodes.

    Attributes
    ----------
    solved : Constants
        The constants, with the maps to each row's influence on them.
    smooth : ndarray of shape (nodes, p, q + 1)
        The local coefficients of (Z, y).
    inverse : ndarray of shape (nodes, p, p)
        The curves' part of the local cross products' inverses.
    """

    rows: Rows
    mesh: Mesh
    solved: Constants
    smooth: Floats
    inverse: Floats

    def constant_influence(self, rows: slice | Ints) -> Floats:
        """Return some rows' influence on the constants, as columns."""
        return take_rows(self.at_rows.influence, rows)

    @cached_property
    def at_rows(self) -> AtRows:
        """The solutions, interpolated."""
        rows, mesh, solved = self.rows, self.mesh, self.solved
        p, n, lead = rows.n_curves, len(rows), solved.local.shape[1]
        net = np.append(-solved.value, 1.0)
        curve_maps = mesh.by_panel((self.smooth @ net)[:, None])
        x_maps = mesh.by_panel(np.dstack([self.inverse, self.smooth[:, :, :-1]]))
        influence_maps = mesh.by_panel(solved.local)
        coefficients, influence = np.empty((p, n)), np.empty((rows.n_constants, n))
        residuals, leverage = np.empty(n), np.empty(n)

        def work(share: slice) -> None:
            for block in blocks(rows.u[0], mesh, lead * mesh.size, share):
                part, columns = block.rows, rows.columns[:, block.rows]
                x, z = columns[:p], columns[p:-1]
                expanded = expand(columns[:lead], block.basis)
                coefficients[:, part] = curves = block.apply(curve_maps, block.basis)
                residuals[part] = net @ columns[p:] - np.einsum("in,in->n", curves, x)
                pull = block.apply(influence_maps, expanded) + solved.direct @ z
                influence[:, part] = pull
                # The hat matrix is S + (I - S) Z L, where L gives the constants.
                mapped = block.apply(x_maps, expanded[: p * mesh.size])
                leverage[part] = np.einsum("in,in->n", mapped[:p], x)
                leverage[part] += np.einsum("in,in->n", z - mapped[p:], pull)

        in_parts(work, n)
        return AtRows(coefficients, residuals, leverage, influence)
