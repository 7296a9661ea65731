"""Any functions that are quartics on panels, whether or not they join up."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.moments import locate
from svcmstats.smooths.basis import PanelBasis, Quartics

# The places within a panel at which a quartic is read, and the map back from them.
_PLACES = np.array([0.0, 0.25, 0.5, 0.75, 1.0])
_FROM_VALUES = np.linalg.inv(
    Quartics(np.array([0.0, 1.0])).evaluate(_PLACES, np.zeros(5, dtype=np.intp)).T
)


@dataclass(frozen=True, eq=False)
class Piecewise(PanelBasis):
    """A basis given by its pieces. Until it is constrained, the first is one."""

    panels: Quartics
    quartics: Floats
    penalties: Floats
    knots: Floats

    @property
    def pieces(self) -> Floats:
        """The coefficients of the local quartics, with shape (panels, 5, size)."""
        return self.quartics

    def on(self, panels: Quartics) -> Piecewise:
        """Return the same functions on finer panels."""
        if len(panels.breaks) == len(self.panels.breaks):
            return self
        parents = locate(self.panels.starts, panels.starts)
        u = (panels.starts[:, None] + panels.widths[:, None] * _PLACES).ravel()
        local = self.panels.evaluate(u, parents.repeat(5)).T.reshape(-1, 5, 5)
        quartics = _FROM_VALUES @ local @ self.quartics[parents]
        return replace(self, panels=panels, quartics=quartics)

    def centre(self, local_means: Floats) -> Piecewise:
        """Drop the constant, and give the others a mean of zero over the sample."""
        return self._less(np.einsum("kp,pkd->d", local_means, self.quartics))

    def pinned(self, ref: float) -> Piecewise:
        """Drop the constant, and make the others zero at `ref`, to the last digit."""
        finer = self.on(Quartics(np.union1d(self.panels.breaks, ref)))
        return finer._less(finer.evaluate(np.array([ref]))[0])

    def _less(self, levels: Floats) -> Piecewise:
        quartics = self.quartics[:, :, 1:].copy()
        quartics[:, :2] -= levels[1:]
        return replace(self, quartics=quartics, penalties=self.penalties[:, 1:])
