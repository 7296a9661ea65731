"""What the engine, the layers, inference and selection may ask of a curve."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Protocol

from svcmstats._types import Floats
from svcmstats.smooths.basis import SplineBasis

NULLS = ("zero", "constant", "linear")


class Smooth(Hashable, Protocol):
    """A kind of curve on one sample. Equal smooths can share their bases.

    Points lie on the unit scale, in arrays with a row for each of its `indices`.
    Every basis meets the curve's constraints, and has diagonal penalties.
    """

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

    def basis(self, knots: Floats) -> SplineBasis:
        """Return the basis for the penalised fit."""

    def coarse_basis(self, panels: int) -> SplineBasis:
        """Return about `panels` functions, for pilots and unpenalised fits."""

    def null_basis(self) -> SplineBasis:
        """Return a basis of the null space alone."""

    def grid(self, count: int) -> Floats:
        """Return about `count` evenly spaced points over the bulk of the data."""

    def points(self, basis: SplineBasis) -> Floats:
        """Return the points whose values define a curve in a coarse basis."""

    def contrasts(self, basis: SplineBasis, null: str) -> Floats:
        """Return the contrasts of those values that vanish under one of `NULLS`.

        They are white noise for a typical smooth curve.
        """

    def steps(self, basis: SplineBasis) -> tuple[Floats, Floats]:
        """Return local contrasts that vanish on constants, and their modes.

        The modes' columns are the steps of orthonormal curves, from smooth to rough.
        """

    def record(self, basis: SplineBasis) -> dict[str, Any]:
        """Return the plain data that a saved fit keeps of a basis."""

    def stored_knots(self, record: dict[str, Any]) -> Floats:
        """Return the knots from which `basis` rebuilds a recorded one."""
