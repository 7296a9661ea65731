"""Cross-validation scores of the local linear fit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.core.moments import blocks, expand, row_slices
from svcmstats.core.rows import Rows
from svcmstats.core.sums import add_up
from svcmstats.core.threads import in_parts
from svcmstats.kernel.estimators import profile_products
from svcmstats.kernel.local import LocalFit
from svcmstats.kernel.mesh import Mesh, NodeMoments
from svcmstats.kernel.windows import Bandwidth, Kernel, Windows


@dataclass(frozen=True)
class Validation:
    """Cross-validation scores of the profile fit, for widths from `narrowest` up."""

    rows: Rows
    kernel: Kernel
    narrowest: float

    def scores(self, widths: Floats) -> Floats:
        """Return each width's mean squared error; infinite if it cannot be fitted."""
        rows, mesh = self.rows, self.mesh
        # Widths share a pass over the rows, as far as memory allows.
        batch = max(2**22 // (len(mesh.nodes) * rows.n_columns * rows.n_curves), 1)
        score = self._leave_one_out
        means = np.concatenate(
            [score(widths[i : i + batch]) for i in range(0, len(widths), batch)]
        )
        # Below this floor scores differ only by rounding, and the widest should win.
        return np.maximum(means, 1e-9)

    def generalised(self, widths: Floats) -> Floats:
        """Return GCV's approximation to the scores, from the moments alone."""
        p, products, found = self.rows.n_curves, self.moments.products, []
        for width in widths:
            fit = LocalFit.solve(self._windows(width).sums(products, 2))
            left, _ = profile_products(self.moments, fit.solution[:, :p])
            net = self._net_response(fit.solution[:, :p])
            used = np.sum(fit.inverse[:, :p, :p] * products[:, :, :p]) / self.rows.nobs
            found.append(net @ left @ net / max(1 - used, 1e-9) ** 2)
        return np.maximum(np.array(found) / self.rows.nobs, 1e-9)

    @cached_property
    def mesh(self) -> Mesh:
        """A mesh just fine enough to rank bandwidths."""
        spread = self.rows.spreads[0]
        if not self.kernel.compact:
            return Mesh.regular(spread, 2.5 * self.narrowest, 6, 6)
        exact_below = 8 if len(spread.distinct) > 2000 else 2000
        return Mesh.regular(spread, self.narrowest / 2, 6, exact_below)

    @cached_property
    def moments(self) -> NodeMoments:
        """The rows' moments on the mesh."""
        return NodeMoments.collect(self.rows, self.mesh, self.rows.n_curves)

    @cached_property
    def scored(self) -> Bools:
        """The rows whose errors count: all but those that would decide alone.

        Those are outliers in the index, and rows with extreme leverage on the
        varying terms, whose left-out error favours the widest window.
        """
        rows, p = self.rows, self.rows.n_curves
        scored = ~rows.outlying
        inverse = np.linalg.pinv(rows.gram[:p, :p], hermitian=True)
        limit = max(20 * p / rows.nobs, 0.04)
        for part in row_slices(len(rows), p):
            x = rows.x[:, part]
            scored[part] &= np.einsum("in,in->n", inverse @ x, x) < limit
        return scored

    def _windows(self, width: float) -> Windows:
        bandwidth = Bandwidth(self.kernel, width, self.rows.spreads[0])
        nodes = self.mesh.nodes
        return Windows(bandwidth.widened(self.rows.n_curves), nodes, nodes)

    def _net_response(self, smooth: Floats) -> Floats:
        """Return (-b, 1), which turns (Z, y) into the response net of constants."""
        products, _ = profile_products(self.moments, smooth)
        gram = products[:-1, :-1]
        # Rounding-level damping only lets a width that absorbs a constant be scored.
        damped = gram + 1e-13 * self.rows.nobs * np.eye(len(gram))
        return np.append(-np.linalg.solve(damped, products[:-1, -1]), 1.0)

    def _leave_one_out(self, widths: Floats) -> Floats:
        rows, p, mesh = self.rows, self.rows.n_curves, self.mesh
        maps = np.empty((len(mesh.nodes), p, p + 1, len(widths)))
        nets = np.empty((len(widths), rows.n_columns - p))
        for position, width in enumerate(widths):
            fit = LocalFit.solve(self._windows(width).sums(self.moments.products, 2))
            nets[position] = self._net_response(fit.solution[:, :p])
            maps[:, :, :p, position] = fit.inverse[:, :p, :p]
            maps[:, :, p, position] = fit.solution[:, :p] @ nets[position]
        matrices = mesh.by_panel(maps.reshape(len(maps), p, -1))

        def work(counted: Bools, part: slice) -> Floats:
            totals = np.zeros(len(widths))
            for block in blocks(rows.u[0], mesh, max(matrices.shape[1:]), part):
                x, scored = rows.x[:, block.rows], counted[block.rows]
                mapped = block.apply(matrices, expand(x, block.basis))
                mapped = mapped.reshape(p + 1, len(widths), -1)
                errors = nets @ rows.columns[p:, block.rows]
                errors -= mapped[p]
                spare = np.einsum("iwn,in->wn", mapped[:p], x)
                np.subtract(1, spare, out=spare)
                if not scored.all():
                    spare[:, ~scored] = np.inf
                unfitted = spare.min(axis=1) < 1e-8
                spare[unfitted], totals[unfitted] = np.inf, np.inf
                errors /= spare
                totals += np.einsum("wn,wn->w", errors, errors)
            return totals

        totals, count = rows.total(
            lambda: (
                add_up(in_parts(partial(work, self.scored), len(rows))),
                np.count_nonzero(self.scored),
            )
        )
        return totals / count
