"""Kernels, and kernel-weighted sums from one set of points to another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import comb

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.moments import BLOCK_CELLS
from svcmstats.core.spread import Spread
from svcmstats.core.sums import running_sums


@dataclass(frozen=True)
class Kernel:
    """A kernel, scaled to a height of one.

    Attributes
    ----------
    compact : bool
        True for Epanechnikov's ``1 - d**2``, false for the Gaussian.
    equivalent : float
        The bandwidth that smooths as much as a Gaussian one of 1.
    height : float
        The factor that makes it a density.
    pilot : float
        The bandwidth of the bands' higher-order fit, relative to the estimate's.
    """

    name: str
    compact: bool
    equivalent: float
    height: float
    pilot: float

    def weigh(self, distance: Floats, out: Floats) -> None:
        """Write the weights at distances measured in bandwidths."""
        np.multiply(distance, distance, out=out)
        if self.compact:
            np.maximum(np.subtract(1, out, out=out), 0, out=out)
        else:  # The floor keeps products clear of slow subnormal numbers.
            np.exp(np.maximum(np.multiply(out, -0.5, out=out), -200, out=out), out=out)


KERNELS = {
    "gaussian": Kernel("gaussian", False, 1.0, (2 * np.pi) ** -0.5, 1.1),
    "epanechnikov": Kernel("epanechnikov", True, 2.214, 0.75, 1.35),
}


@dataclass(frozen=True)
class Bandwidth:
    """A kernel and its width, which grows where it would hold under `min_rows`."""

    kernel: Kernel
    width: float
    spread: Spread
    min_rows: int = 0

    @property
    def radius(self) -> float:
        """The distance within which a row carries real weight."""
        return 2 * self.width / self.kernel.equivalent

    @property
    def typical_rows(self) -> int:
        """The median number of rows within `radius` of an index value."""
        counts = np.sort(self.spread.count(self.spread.probes, self.radius))
        return int(counts[len(counts) // 2])

    @property
    def share(self) -> float:
        """The width for an index whose bulk is mapped to [0, 1]."""
        return self.width / self.spread.width

    def widened(self, n_curves: int) -> Bandwidth:
        """Let windows grow where the index is five times sparser than usual."""
        min_rows = min(self.typical_rows // 5, 10 * (n_curves + 1))
        return Bandwidth(self.kernel, self.width, self.spread, min_rows)

    def at(self, targets: Floats) -> Floats:
        """Return the width at each target."""
        widths = np.full(len(targets), self.width)
        if self.min_rows:
            thin = self.spread.count(targets, self.radius) < self.min_rows
            if thin.any():
                reach = self.spread.reach(targets[thin], self.min_rows)
                widths[thin] *= reach / self.radius
            # Between values, however many rows share the nearest, a line needs two.
            second = self.spread.second_nearest(targets)
            np.maximum(widths, second * self.width / self.radius, out=widths)
        return widths


class Windows:
    """The weights ``K(d) d**k``, with ``d = (source - target) / width``.

    Sources and targets are both sorted. No array of all pairs is formed.
    """

    def __init__(self, bandwidth: Bandwidth, sources: Floats, targets: Floats) -> None:
        self.kernel, self.width = bandwidth.kernel, bandwidth.width
        self.sources, self.targets = sources, targets
        self.widths = bandwidth.at(targets)

    def sums(self, values: Floats, degree: int) -> Floats:
        """Sum the sources' `values` for each power up to `degree` and each target."""
        flat = values.reshape(len(values), -1)
        sums = np.empty((degree + 1, len(self.targets), flat.shape[1]))
        for targets, sources, running in self._chunks():
            if running:
                powers, expansion = self._polynomials(targets, sources, degree)
                totals = self._within(
                    self.sources[sources],
                    powers[:, :, None] * flat[sources, None, :],
                    self.targets[targets],
                )
                sums[:, targets] = (expansion @ totals).transpose(1, 0, 2)
            else:
                weights = self.weights(degree, targets, sources)
                product = weights.reshape(-1, weights.shape[2]) @ flat[sources]
                sums[:, targets] = product.reshape(*weights.shape[:2], -1)
        return sums.reshape(degree + 1, len(self.targets), *values.shape[1:])

    def spread(self, values: Floats) -> Floats:
        """Apply the transpose of `sums`: from each power and target to the sources."""
        degree = len(values) - 1
        flat = values.reshape(*values.shape[:2], -1)
        spread = np.zeros((len(self.sources), flat.shape[2]))
        for targets, sources, running in self._chunks():
            part = flat[:, targets]
            if running:
                powers, expansion = self._polynomials(targets, sources, degree)
                totals = self._within(
                    self.targets[targets],
                    expansion.transpose(0, 2, 1) @ part.transpose(1, 0, 2),
                    self.sources[sources],
                )
                spread[sources] += np.einsum("sj,sjc->sc", powers, totals)
            else:
                weights = self.weights(degree, targets, sources)
                spread[sources] += np.tensordot(weights, part, ([0, 1], [0, 1]))
        return spread.reshape(len(self.sources), *values.shape[2:])

    def weights(
        self, degree: int, targets: slice = slice(None), sources: slice = slice(None)
    ) -> Floats:
        """Return the weights by power, target and source."""
        distance = self.sources[sources] - self.targets[targets, None]
        distance *= 1 / self.widths[targets, None]
        weights = np.empty((degree + 1, *distance.shape))
        self.kernel.weigh(distance, out=weights[0])
        for power in range(degree):
            np.multiply(weights[power], distance, out=weights[power + 1])
        return weights

    def _chunks(self) -> Iterator[tuple[slice, slice, bool]]:
        """Yield targets, the sources they reach, and whether running sums apply."""
        n_targets, n_sources = len(self.targets), len(self.sources)
        if n_targets * n_sources <= BLOCK_CELLS // 4:
            yield slice(None), slice(None), False
            return
        cuts = [0, n_targets]
        if self.kernel.compact:
            kinds = np.where(self.widths > self.width, -1, self.targets // self.width)
            cuts[1:1] = (np.flatnonzero(np.diff(kinds)) + 1).tolist()
            reach = self.widths
        else:
            # Weights count relative to the nearest source's, even across a gap.
            after = np.searchsorted(self.sources, self.targets).clip(1, n_sources - 1)
            gap = self.sources[after] - self.sources[after - 1]
            reach = 9 * self.widths + gap / 2
        first = np.searchsorted(self.sources, self.targets - reach)
        last = np.searchsorted(self.sources, self.targets + reach)
        for start, stop in pairwise(cuts):
            many = self.kernel.compact and stop - start > 64
            running = many and self.widths[start] == self.width
            step = stop - start if running else 64
            for begin in range(start, stop, step):
                part = slice(begin, min(begin + step, stop))
                low = min(first[part].min(), n_sources - 1)
                yield part, slice(low, max(last[part].max(), low + 1)), bool(running)

    def _polynomials(
        self, targets: slice, sources: slice, degree: int
    ) -> tuple[Floats, Floats]:
        """Expand ``(1 - d**2) d**k`` in powers of a source's offset from the chunk."""
        points = self.targets[targets]
        centre = (points[0] + points[-1]) / 2
        size = degree + 3
        shifts = np.vander((centre - points) / self.width, size, increasing=True)
        binomial = np.zeros((len(points), size, size))
        for k in range(size):
            for j in range(k + 1):
                binomial[:, k, j] = comb(k, j) * shifts[:, k - j]
        offsets = (self.sources[sources] - centre) / self.width
        powers = np.vander(offsets, size, increasing=True)
        return powers, binomial[:, :-2] - binomial[:, 2:]

    def _within(self, points: Floats, values: Floats, centres: Floats) -> Floats:
        """Total the `values` of the points within one width of each centre."""
        running = running_sums(values)
        last = np.searchsorted(points, centres + self.width)
        first = np.searchsorted(points, centres - self.width, side="right")
        totals = running.take(last, axis=0)
        totals -= running.take(first, axis=0)
        return totals
