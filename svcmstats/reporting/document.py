"""A statsmodels ``Summary`` made of our tables.

This module loads statsmodels, so import it inside the function that needs it.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from statsmodels.iolib import summary
from statsmodels.iolib.table import SimpleTable

from svcmstats.reporting import cells
from svcmstats.reporting.tables import WIDTH, Facts, Grid, html_text, write_csv


class Summary(summary.Summary):
    """Tables and notes, as text, HTML, LaTeX, CSV or Markdown.

    Parameters
    ----------
    blocks : sequence of Grid or Facts
    notes : sequence of str
        Paragraphs to put under the tables.
    numbered : bool
        Whether to number the notes.

    Attributes
    ----------
    tables : list of statsmodels.iolib.table.SimpleTable
    """

    def __init__(
        self,
        blocks: Sequence[Grid | Facts],
        notes: Sequence[str] = (),
        numbered: bool = True,
    ) -> None:
        self.blocks = list(blocks)
        notes = [cells.printable(note) for note in notes]
        if notes and numbered:
            notes = ["Notes:", *(f"[{i}] {note}" for i, note in enumerate(notes, 1))]
        self.extra_txt = "\n".join(notes) or None

    def __repr__(self) -> str:
        return self.as_text()

    @cached_property
    def tables(self) -> list[SimpleTable]:
        """The tables in statsmodels' class, which is slow to build and seldom used."""
        return [_SimpleTable(block) for block in self.blocks]

    def as_text(self) -> str:
        """Return plain text, at most 80 columns wide."""
        notes = []
        for note in self._notes:
            label, _, rest = note.partition(" ") if note[:1] == "[" else ("", "", note)
            indent = len(label) + bool(label)
            first, *others = cells.wrap(rest, WIDTH - indent)
            notes += [label.ljust(indent) + first, *(" " * indent + x for x in others)]
        return self._join("as_text", "\n".join(notes))

    def as_html(self) -> str:
        """Return an HTML fragment."""
        notes = "<br/>\n".join(map(html_text, self._notes))
        return self._join("as_html", notes and f'<p class="notes">{notes}</p>')

    def as_latex(self) -> str:
        """Return a LaTeX fragment that needs only the booktabs package."""
        notes = "".join(rf"\noindent {cells.latex(x)}\par" "\n" for x in self._notes)
        notes = notes and f"{{\\footnotesize\\raggedright\n{notes}}}"
        return self._join("as_latex_tabular", notes, center=True)

    def as_csv(self) -> str:
        """Return comma-separated values, with numbers at full precision."""
        return self._join("as_csv", write_csv([note] for note in self._notes))

    def as_markdown(self) -> str:
        """Return Markdown pipe tables."""
        return self._join("as_markdown", "\n\n".join(map(cells.markdown, self._notes)))

    @property
    def _notes(self) -> list[str]:
        return self.extra_txt.split("\n") if self.extra_txt else []

    def _join(self, method: str, notes: str, **options: bool) -> str:
        # Once users hold `tables`, they may have added to it or taken from it.
        tables = vars(self).get("tables", self.blocks)
        parts = [getattr(table, method)(**options) for table in tables]
        return "\n\n".join(filter(None, [*parts, notes]))


class _SimpleTable(SimpleTable):
    """A table for statsmodels' idioms, such as ``summary.tables[1].as_html()``."""

    def __init__(self, block: Grid | Facts) -> None:
        super().__init__([[*map(str, row)] for row in block.data], title=block.title)
        self.block = block

    def as_text(self) -> str:
        return self.block.as_text()

    def as_html(self) -> str:
        return self.block.as_html()

    def as_latex_tabular(self, center: bool = True) -> str:
        return self.block.as_latex_tabular(center)

    def as_csv(self) -> str:
        return self.block.as_csv()

    def as_markdown(self) -> str:
        return self.block.as_markdown()

    def _repr_html_(self, **options: Any) -> str:
        return self.as_html()
