"""Choice of the bandwidth: by cross-validation, or by the risk that a spline shows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Search
from svcmstats.core.rows import Rows
from svcmstats.exceptions import DataError
from svcmstats.kernel.validation import Validation
from svcmstats.kernel.windows import Bandwidth, Kernel

# Widths lie on a lattice with this many steps to a halving, so that rounding in the
# data cannot move the answer.
OCTAVE = 48
MANY_ROWS = 20_000
# A Gaussian local linear smoother has the trace K(0) * range / width + EDGE_EDF.
EDGE_EDF = 1.37
LEAVE_ONE_OUT = "leave-one-out CV"


def choose_bandwidth(rows: Rows, kernel: Kernel) -> tuple[Bandwidth, Search]:
    """Minimise the leave-one-out score over a grid, and then refine it."""
    spread, p = rows.spreads[0], rows.n_curves
    widest = _widest(rows, kernel)
    unit = kernel.equivalent * spread.width

    def step_of(width: float) -> int:
        return max(int(np.log2(widest / width) * OCTAVE), 0)

    start = np.clip(0.05 * (200 / rows.nobs) ** (1 / 3), 0.005, 0.05) * unit
    resolution = kernel.equivalent * spread.spacing / 2
    limit = step_of(
        max(min(start, 1.5 * p / rows.nobs * unit), resolution, unit / 2000)
    )
    last = min(step_of(start), limit)
    # A large sample's score is smooth, with one minimum, and needs fewer widths.
    coarse, fine = (24, (-16, -8, 8, 16)) if rows.nobs < 2000 else (48, (-20, 20))
    # A larger one finds the neighbourhood of that minimum without reading the rows.
    is_large = rows.nobs >= MANY_ROWS
    scores: dict[int, float] = {}
    first = {} if is_large else scores

    def add(steps: list[int], known: dict[int, float]) -> int:
        new = [s for s in dict.fromkeys(steps) if 0 <= s <= last and s not in known]
        if new:
            score = validation.scores if known is scores else validation.generalised
            found = score(widest * 2.0 ** (-np.array(new) / OCTAVE))
            known.update(zip(new, found.tolist(), strict=True))
        return min(known, key=lambda step: (known[step], step))

    while True:
        validation = Validation(rows, kernel, widest * 2 ** (-last / OCTAVE))
        best = add([*range(0, last - coarse // 3, coarse), last], first)
        if best == last:  # a look inside is cheaper than a finer mesh
            best = add([last + fine[0]], first)
        if best < last or last == limit:
            break
        last = min(last + 2 * coarse, limit)
    if is_large:
        best, centre, shifts = _vertex(first, best), -1, [-16, 0, 16]
        while best != centre:
            centre = best
            best = add([min(max(best + shift, 0), last) for shift in shifts], scores)
            # Unequal variances can move the minimum far, so look further that way.
            shifts = [-16, 16, *([48, 96] if best > centre else [-48, -96])]
    if np.isinf(scores[best]):
        best = add([*range(0, last, coarse)], scores)
    elif not is_large:
        best = add([best + shift for shift in fine], scores)
    if np.isinf(scores[best]):
        raise DataError(
            f"No bandwidth can fit {p} varying coefficients to these {rows.nobs} rows. "
            "Let fewer terms vary, or use method='spline'."
        )
    bound = {last: "lower", 0: "upper"}.get(best)
    width = widest * 2 ** (-_vertex(scores, best) / OCTAVE)
    return Bandwidth(kernel, width, spread).widened(p), Search(LEAVE_ONE_OUT, bound)


@dataclass(frozen=True)
class Risk:
    """The expected error of curves that are draws from a spline's prior.

    A curve that is best given d degrees of freedom beyond its level has, at D of
    them, an error proportional to ``noise * (D + d**4 / (3 * D**3))``.

    Attributes
    ----------
    edf, noise : ndarray of shape (p,)
        The spline's degrees of freedom, and the errors' variance as each curve sees it.
    """

    rows: Rows
    kernel: Kernel
    edf: Floats
    noise: Floats

    def scores(self, widths: Floats) -> Floats:
        """Return each width's error, averaged over the rows."""
        used = (self._unit / widths + EDGE_EDF - 1)[:, None]
        return (
            (used + (self.edf - 1) ** 4 / (3 * used**3)) @ self.noise / self.rows.nobs
        )

    def choose(self) -> tuple[Bandwidth, Search]:
        """Return the bandwidth of the least error."""
        spread, widest = self.rows.spreads[0], _widest(self.rows, self.kernel)
        used = float(np.average((self.edf - 1) ** 4, weights=self.noise)) ** 0.25
        width = self._unit / max(used + 1 - EDGE_EDF, 1e-9)
        width = min(max(width, self.kernel.equivalent * spread.spacing / 2), widest)
        found = Bandwidth(self.kernel, float(width), spread).widened(len(self.edf))
        return found, Search("REML risk", "upper" if width == widest else None)

    @property
    def _unit(self) -> float:
        """The width at which a smoother's trace is one more than `EDGE_EDF`."""
        return self.rows.spreads[0].width * self.kernel.equivalent / np.sqrt(2 * np.pi)


def _widest(rows: Rows, kernel: Kernel) -> float:
    """Past half the range a curve is nearly a line, and BIC's penalty vanishes."""
    return min(0.5 * kernel.equivalent, 0.9) * rows.spreads[0].width


def _vertex(scores: dict[int, float], best: int) -> int:
    """Return the lowest step of the parabola through the best and its neighbours."""
    steps = sorted(scores)
    position = steps.index(best)
    if position in (0, len(steps) - 1):
        return best
    left, right = steps[position - 1] - best, steps[position + 1] - best
    rise_left, rise_right = (scores[best + s] - scores[best] for s in (left, right))
    bend = rise_left * right - rise_right * left
    if not 0 < bend < np.inf:
        return best
    return best + round((rise_left * right**2 - rise_right * left**2) / (2 * bend))
