"""What a model keeps whatever its errors: its rows, and any layers on them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from svcmstats.core.rows import Rows
from svcmstats.design import Design
from svcmstats.layers.outcome import Outcome
from svcmstats.layers.stack import Layers
from svcmstats.partitioned.partitions import Partitions
from svcmstats.partitioned.source import PartitionedDesign


@dataclass(frozen=True, eq=False)
class Prepared:
    """A design made ready for the engines, when they first ask."""

    design: Design
    outcome: Outcome

    @cached_property
    def rows(self) -> Rows:
        """The design, sorted and standardised."""
        if isinstance(self.design, PartitionedDesign):
            return Partitions.read(self.design)
        return Rows.from_design(self.design, linked=self.outcome.family is not None)

    @cached_property
    def layers(self) -> Layers | None:
        """Any fixed effects, instruments or loss that stand before least squares."""
        if self.design.absorbed or self.design.endogenous or not self.outcome.is_linear:
            return Layers(self.design, self.rows, self.outcome)
        return None
