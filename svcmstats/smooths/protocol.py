"""What the engine, the layers, inference and selection may ask of a curve."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, Protocol

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.design.design import Curve
from svcmstats.smooths.basis import PanelBasis
from svcmstats.smooths.tensor import TensorBasis

NULLS = ("zero", "constant", "linear")
# Tests expect the cosine of frequency j to have an amplitude of (1 + j) ** -this.
AMPLITUDE_DECAY = 1.5

Basis = PanelBasis | TensorBasis


class Smooth(Hashable, Protocol):
    """A kind of curve on one sample. Equal smooths can share their bases.

    Points lie on the unit scale, in arrays with a row for each of its `indices`.
    Every basis meets the curve's constraints, and has diagonal penalties.
    """

    @property
    def curve(self) -> Curve:
        """What the design declares of it, without any names."""

    @property
    def indices(self) -> tuple[int, ...]:
        """The positions of its indices among the rows'."""

    @property
    def null_dimension(self) -> int:
        """The number of functions that no penalty shrinks."""

    def null_space(self, points: Floats) -> list[Floats | float]:
        """Return those functions at `points`; a constant one is a plain number."""

    def ladder(self) -> list[Floats]:
        """Return ever finer sets of knots for the penalised fit."""

    def basis(self, knots: Floats) -> Basis:
        """Return the basis for the penalised fit."""

    def share_used(self, basis: Any, edf: float) -> float:
        """Return how full a basis is, if a full one calls for more knots; else 0."""

    def misses(self, basis: Any, scores: Callable[[], Floats]) -> bool:
        """Say whether finer knots would explain the rows' regressor times residual."""

    def coarse_basis(self, panels: int) -> Basis:
        """Return about `panels` functions, for pilots and unpenalised fits."""

    def null_basis(self) -> Basis:
        """Return a basis of the null space alone."""

    def grid(self, count: int) -> Floats:
        """Return even points over the bulk of the data; about `count` for a curve."""

    def in_gap(self, points: Floats) -> Bools:
        """Say which points lie in a long stretch without rows."""

    def points(self, basis: Any) -> Floats:
        """Return the points whose values define a curve in a coarse basis."""

    def contrasts(self, basis: Any, null: str) -> Floats:
        """Return the contrasts of those values that vanish under one of `NULLS`.

        They are white noise for a typical smooth curve.
        """

    def steps(self, basis: Any) -> tuple[Floats, Floats]:
        """Return local contrasts that vanish on constants, and their modes.

        The modes' columns are the steps of orthonormal curves, from smooth to rough.
        """

    def record(self, basis: Any) -> dict[str, Any]:
        """Return the plain data that a saved fit keeps of a basis."""

    def stored_knots(self, record: dict[str, Any]) -> Floats:
        """Return the knots from which `basis` rebuilds a recorded one."""


def rank_cosines(count: int) -> Floats:
    """Return cosines in the rank of points, with the amplitudes that tests expect."""
    frequency = np.arange(count)
    cosines = np.cos(np.pi * np.outer(frequency + 0.5, frequency) / count)
    return cosines / (1 + frequency) ** AMPLITUDE_DECAY


def whitened(null: Floats, signal: Floats) -> Floats:
    """Return contrasts that vanish on `null`, and are white for `signal @ noise`."""
    contrasts = np.linalg.qr(null, mode="complete")[0][:, null.shape[1] :].T
    seen = contrasts @ signal
    return np.linalg.solve(np.linalg.cholesky(seen @ seen.T), contrasts)
