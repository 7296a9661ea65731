"""Tables that write themselves as text, HTML, LaTeX, CSV and Markdown.

The methods are named as on statsmodels' ``SimpleTable``, which escapes too little
and lets long names push a table past any width.
"""

from __future__ import annotations

import csv
import io
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest

from svcmstats.reporting import cells
from svcmstats.reporting.cells import longest_word, printable, width, wrap

WIDTH = 80
_HALF = WIDTH // 2 - 2
# Text columns are wrapped no narrower than the first, or than a word up to the second.
# Past that a table continues below.
NARROWEST, LONGEST_WORD = 12, 36
# About how many characters fill a line of a LaTeX article, in each size of type.
LATEX_WIDTHS = {"small": 70, "footnotesize": 76, "scriptsize": 86}

Row = Sequence[str]
Fact = tuple[str, str]


@dataclass(frozen=True)
class Grid:
    """Rows of cells under a header. Build numeric cells with `cells.number`.

    Attributes
    ----------
    align : str
        ``l``, ``c`` or ``r`` for each column; the last letter repeats.
    rules : sequence of int
        The rows that have a line above them.
    fill : bool
        Whether the text form spreads over the full width.
    """

    header: Row
    rows: Sequence[Row]
    title: str = ""
    align: str = "lr"
    rules: Sequence[int] = ()
    fill: bool = True

    @property
    def data(self) -> list[Row]:
        """The header and the rows."""
        return [self.header, *self.rows]

    def as_text(self) -> str:
        """Return lines of at most 80 columns, with long cells wrapped and never cut."""
        data = [[printable(cell) for cell in row] for row in self.data]
        widths = _squeeze(data, WIDTH, stub_gives_way=True)
        if (excess := _total(widths) - WIDTH) > 0:
            return "\n\n".join(part.as_text() for part in self._halves())
        gaps = max(len(widths) - 1, 1)
        gap = " " * (2 + min(-excess // gaps, 5 if self.fill else 1))
        if self.fill:
            widths[0] += -excess - (len(gap) - 2) * (len(widths) - 1)
        total, sides = sum(widths) + len(gap) * (len(widths) - 1), self._sides
        lines = [*_centred(self.title, total), "=" * total]
        for position, row in enumerate(data):
            if position == 1 or position - 1 in self.rules:
                lines.append("-" * total)
            if longest_word(row[0]) > widths[0]:  # It stands whole, above its row.
                lines += wrap(row[0], total)
                row[0] = ""
            for parts in zip_longest(*map(wrap, row, widths), fillvalue=""):
                lines.append(gap.join(map(_pad, parts, widths, sides)).rstrip())
        return "\n".join([*lines, "=" * total])

    def as_html(self) -> str:
        """Return one ``table`` element."""
        sides = self._sides
        header = "".join(map(_html_cell, self.header, sides, ["th"] * len(sides)))
        rows = [
            ('<tr style="border-top:1px solid">' if i in self.rules else "<tr>")
            + "".join(map(_html_cell, row, sides, ["th"] + ["td"] * len(row)))
            + "</tr>"
            for i, row in enumerate(self.rows)
        ]
        body = [f"<thead><tr>{header}</tr></thead>", "<tbody>", *rows, "</tbody>"]
        return _html_table(self.title, body)

    def as_latex_tabular(self, center: bool = False) -> str:
        """Return a ``tabular`` that needs only the booktabs package."""
        data = [[_as_typeset(cell) for cell in row] for row in self.data]
        widths = _squeeze(data, LATEX_WIDTHS["scriptsize"])
        if max(widths) > LONGEST_WORD:  # Long text wraps sooner than it shrinks.
            widths = _squeeze(data, LATEX_WIDTHS["small"])
        sizes = [size for size, room in LATEX_WIDTHS.items() if _total(widths) <= room]
        if not sizes:
            return "\n\n".join(part.as_latex_tabular(center) for part in self._halves())
        lines, sides = [], self._sides
        for position, row in enumerate(self.data):
            if position == 1 or position - 1 in self.rules:
                lines.append(r"\midrule")
            lines.append(" & ".join(map(_latex_cell, row, widths, sides)) + r" \\")
        # Spare room goes between the columns, where the stars hang.
        spare = (LATEX_WIDTHS[sizes[0]] - _total(widths)) / len(widths)
        gap = min(0.5 + 0.2 * int(spare), 0.9)
        size = rf"\{sizes[0]}\setlength{{\tabcolsep}}{{{gap:.1f}em}}"
        return _latex_table(self.title, sides, lines, center, size)

    def as_csv(self) -> str:
        """Return quoted comma-separated values, with numbers at full precision."""
        return write_csv([[self.title]] * bool(self.title) + [*map(list, self.data)])

    def as_markdown(self) -> str:
        """Return a pipe table."""
        rows = [[cells.markdown(cell) for cell in row] for row in self.data]
        widths = [max(3, *map(width, column)) for column in zip(*rows, strict=True)]
        marks = {"l": ":{}-", "c": ":{}:", "r": "-{}:"}
        sides = self._sides
        rule = [marks[s].format("-" * (widths[i] - 2)) for i, s in enumerate(sides)]
        rows.insert(1, rule)
        lines = (f"| {' | '.join(map(_pad, row, widths, sides))} |" for row in rows)
        title = f"**{cells.markdown(self.title)}**\n\n" if self.title else ""
        return title + "\n".join(lines)

    @property
    def _sides(self) -> str:
        return self.align.ljust(len(self.header), self.align[-1])[: len(self.header)]

    def _halves(self) -> list[Grid]:
        """Share the columns between two tables, which both keep the first."""
        middle = len(self.header) // 2 + 1
        halves: list[Grid] = []
        for columns in range(1, middle), range(middle, len(self.header)):
            used = [
                r for r, row in enumerate(self.rows) if any(row[c] for c in columns)
            ]
            keep = [0, *columns]
            half = Grid(
                [self.header[c] for c in keep],
                [[self.rows[r][c] for c in keep] for r in used],
                "" if halves else self.title,
                "".join(self._sides[c] for c in keep),
                [bisect_left(used, rule) for rule in self.rules],
                self.fill,
            )
            halves.append(half)
        return halves


@dataclass(frozen=True)
class Facts:
    """Labelled values in two columns, like the head of a statsmodels summary.

    A fact too long for its column takes a whole line under the others.
    """

    left: Sequence[Fact]
    right: Sequence[Fact] = ()
    title: str = ""

    @property
    def data(self) -> list[Row]:
        """Rows of label, value, label and value."""
        pairs, long = self._layout()
        return [*pairs, *([*fact, "", ""] for fact in long)]

    def as_text(self) -> str:
        """Return lines of at most 80 columns."""
        pairs, long = self._layout()
        lines = [*_centred(self.title, WIDTH), "=" * WIDTH]
        for a, b, c, d in pairs:
            line = a + _pad(b, _HALF + 4 - width(a), "r") + "   "
            lines.append((line + c + _pad(d, WIDTH - width(line + c), "r")).rstrip())
        indent = min(max((width(label) for label, _ in long), default=0) + 1, _HALF)
        for label, value in long:
            parts = wrap(label, indent - 1), wrap(value, WIDTH - indent)
            for a, b in zip_longest(*parts, fillvalue=""):
                lines.append((_pad(a, indent, "l") + b).rstrip())
        return "\n".join([*lines, "=" * WIDTH])

    def as_html(self) -> str:
        """Return one ``table`` element."""
        pairs, long = self._layout()
        rows = [
            "".join(map(_html_cell, row, "lrlr", ["th", "td"] * 2)) for row in pairs
        ]
        rows += [
            _html_cell(label, "l", "th") + _html_cell(value, "l", "td", ' colspan="3"')
            for label, value in long
        ]
        return _html_table(self.title, [f"<tr>{row}</tr>" for row in rows])

    def as_latex_tabular(self, center: bool = False) -> str:
        """Return a ``tabular`` that needs only the booktabs package."""
        pairs, long = self._layout()
        lines = [" & ".join(map(cells.latex, row)) + r" \\" for row in pairs]
        lines += [
            rf"{cells.latex(label)} & \multicolumn{{3}}{{p{{0.68\linewidth}}}}"
            rf"{{\raggedright {cells.latex(value)}}} \\"
            for label, value in long
        ]
        return _latex_table(self.title, "lrlr", lines, center, r"\footnotesize")

    def as_csv(self) -> str:
        """Return a line of label and value for each fact."""
        titles: list[Row] = [[self.title]] if self.title else []
        return write_csv([*titles, *self.left, *self.right])

    def as_markdown(self) -> str:
        """Return a pipe table."""
        return Grid(["", ""], [*self.left, *self.right], self.title).as_markdown()

    def _layout(self) -> tuple[list[Row], list[Fact]]:
        columns: tuple[list[Fact], list[Fact]] = [], []
        long: list[Fact] = []
        for facts, column, room in zip(
            [self.left, self.right], columns, [_HALF + 4, _HALF - 3], strict=True
        ):
            for label, value in facts:
                fact = printable(label) + ":", printable(value)
                (column if width("".join(fact)) < room else long).append(fact)
        pairs = zip_longest(*columns, fillvalue=("", ""))
        return [[*left, *right] for left, right in pairs], long


def write_csv(rows: Iterable[Row]) -> str:
    """Return rows of cells as comma-separated values."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [cells.csv(printable(cell)) for cell in row] for row in rows
    )
    return buffer.getvalue().removesuffix("\n")


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + 2 * (len(widths) - 1)


def _squeeze(data: Sequence[Row], room: int, stub_gives_way: bool = False) -> list[int]:
    """Narrow the widest columns until all fit in `room`, or none can give more."""
    columns = list(zip(*data, strict=True))
    natural = [max(map(width, column)) for column in columns]
    words = [min(max(map(longest_word, column)), LONGEST_WORD) for column in columns]

    def narrowed(cap: int) -> list[int]:
        return [
            max(min(w, cap), least) for w, least in zip(natural, words, strict=True)
        ]

    caps = range(min(max(natural), room), NARROWEST, -1)
    widths = narrowed(next((c for c in caps if _total(narrowed(c)) <= room), NARROWEST))
    if stub_gives_way and (excess := _total(widths) - room) > 0:
        widths[0] = max(widths[0] - excess, min(widths[0], NARROWEST))
    return widths


def _pad(text: str, columns: int, side: str) -> str:
    spare = columns - width(text)
    if side != "c":
        return text + " " * spare if side == "l" else " " * spare + text
    before = spare // 2
    if "." in text and text.lstrip("([-")[:1].isdigit():
        # Line up decimal points, whatever signs, stars and brackets surround them.
        before = min(max((columns - 4) // 2 - text.index("."), 0), spare)
    return " " * before + text + " " * (spare - before)


def _centred(title: str, columns: int) -> list[str]:
    lines = wrap(printable(title), max(columns, NARROWEST)) if title else []
    return [" " * ((columns - width(line)) // 2) + line for line in lines]


def html_text(text: str) -> str:
    """Escape text for HTML, and keep notebooks from reading ``$...$`` as maths."""
    return escape(printable(text)).replace("$", "<span>$</span>")


def _html_cell(text: str, side: str, tag: str, more: str = "") -> str:
    side = {"l": "left", "c": "center", "r": "right"}[side]
    return f'<{tag}{more} style="text-align:{side}">{html_text(text)}</{tag}>'


def _html_table(title: str, lines: Sequence[str]) -> str:
    caption = [f"<caption>{html_text(title)}</caption>"] if title else []
    return "\n".join(['<table class="simpletable">', *caption, *lines, "</table>"])


def _as_typeset(cell: str) -> str:
    """Return text as wide as LaTeX makes a cell: stars hang, and exponents spread."""
    is_number = isinstance(cell, cells.Number)
    return cell.rstrip("*").replace("e", "x10") if is_number else cell


def _latex_cell(text: str, columns: int, side: str) -> str:
    if width(_as_typeset(text)) <= columns:
        return cells.latex(text)
    lines = r" \\ ".join(map(cells.latex, wrap(text, columns)))
    return rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}{lines}\end{{tabular}}"


def _latex_table(
    title: str, sides: str, lines: Sequence[str], center: bool, size: str
) -> str:
    head = [rf"\begin{{tabular}}{{{sides}}}"]
    if title:
        heading = _latex_cell(title, LATEX_WIDTHS["small"] - 10, "c")
        head.append(rf"\multicolumn{{{len(sides)}}}{{c}}{{\textbf{{{heading}}}}} \\")
    text = "\n".join([*head, r"\toprule", *lines, r"\bottomrule", r"\end{tabular}"])
    return f"\\begin{{center}}{size}\n{text}\n\\end{{center}}" if center else text
