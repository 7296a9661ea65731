"""What a source holds once it is built."""

from __future__ import annotations

from svcmstats._types import Bools
from svcmstats.design.design import Design
from svcmstats.design.encoder import Encoder
from svcmstats.design.expression import Expression
from svcmstats.design.extras import (
    Absorbed,
    Extras,
)
from svcmstats.design.left_out import Cells
from svcmstats.design.table import Table


class Built:
    """The state that a source's methods share.

    Attributes
    ----------
    design : Design
    encoder : Encoder
        Plain data that suffice to code new rows.
    extras : Extras
        The absorbed factors, endogenous terms, instruments, offset, unit and time.
    absorbed : tuple of Absorbed
        How each of ``design.absorbed`` was coded.
    table : Table
    keep : ndarray of bool or None
        The table's rows that are in use; None if all are.
    weights_name : str or None
        The column that the weights came from.
    known_left_out : dict
        What `left_out` cannot find, since the dropped rows were not stored.
    """

    design: Design
    encoder: Encoder
    extras: Extras
    absorbed: tuple[Absorbed, ...]
    table: Table
    keep: Bools | None
    weights_name: str | None
    known_left_out: Cells
    response: Expression
    extra_expressions: dict[str, Expression]

    @property
    def expressions(self) -> dict[str, Expression]:
        """All the expressions that the model evaluates, by their code."""
        own = {self.response.code: self.response} | self.encoder.expressions
        return own | {c: e for c, e in self.extra_expressions.items() if c not in own}
