"""Numbers and users' names, written so that each format shows them as they are."""

import math
import re
import unicodedata
from ast import literal_eval
from collections.abc import Mapping

Labels = Mapping[str, str] | None


class Number(str):
    """A formatted number, which needs no escaping and keeps its full `value`."""

    value: float = math.nan


def number(value: float, spec: str | None = None, template: str = "{}") -> Number:
    """Format a number by `spec`, or else to four decimals where those suit its size."""
    size = abs(value)
    if size >= 1e7 and spec != "d":
        spec = ".3e"
    elif spec is None:
        spec = ".1f" if size >= 1e4 else ".4f" if size >= 1e-3 or not size else "#.3g"
    cell = Number(template.format(format(value, spec)))
    cell.value = value
    return cell


def printable(text: str) -> str:
    """Spell out line breaks and other control characters."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def width(text: str) -> int:
    """Count the columns that `text` takes in a terminal."""
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)


def wrap(text: str, columns: int) -> list[str]:
    """Break text into lines, losing nothing; inside a word only if it fills a line."""
    lines = []
    while width(text) > columns:
        end = columns
        while width(text[:end]) > columns:
            end -= 1
        cut = max(text.rfind(" ", 0, end + 1), text.rfind(":", 0, end) + 1)
        if cut <= 0:
            cut = max(text.rfind(mark, 0, end) + 1 for mark in "([,+*/") or end
        lines.append(text[:cut].rstrip())
        text = text[cut:].lstrip()
    return [*lines, text]


def longest_word(text: str) -> int:
    """Count the columns that `wrap` needs to break only at spaces and colons."""
    return max(map(width, re.split(" |(?<=:)", text)))


_QUOTED = r"""\bQ\(("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')\)"""
_LEVEL = r"(?:C\(([^,()]+)(?:,.*)?\)\[(?:T\.)?|([^\[\]]+)\[(?:T\.|(?=[^\W\d])))(.*)\]"


def readable(name: str, labels: Labels = None) -> str:
    """Write a formula's term for a reader: ``np.log(Q("my x"))`` as ``log(my x)``.

    `labels` renames the whole term, or any of its columns.
    """
    labels = labels or {}
    if name in labels:
        return str(labels[name])

    def rename(match: re.Match[str]) -> str:
        column = literal_eval(match[1]) if match[1] else match[2] or match[0]
        return str(labels.get(column, column))

    factors = []
    for factor in split_factors(name):
        level = ""
        if found := re.fullmatch(_LEVEL, factor):
            factor, level = found[1] or found[2], f" = {found[3]}"
        elif found := re.fullmatch(r"I\((.*)\)", factor):
            factor = found[1]
        tokens = rf"{_QUOTED}|\b(?:np|numpy)\.(\w+)(?=\()|\w+"
        factors.append(re.sub(tokens, rename, factor) + level)
    return " \N{MULTIPLICATION SIGN} ".join(factors)


def split_factors(name: str) -> list[str]:
    """Split an interaction at the colons that lie outside brackets."""
    if ": " in re.sub(rf"{_QUOTED}|\[.*?\]", "", name):  # words, not a term
        return [name]
    factors, depth = [""], 0
    for token in (m[0] for m in re.finditer(_QUOTED + "|.", name, re.DOTALL)):
        depth += (token in "([") - (token in ")]")
        if token == ":" and not depth:
            factors.append("")
        else:
            factors[-1] += token
    return factors


_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\ensuremath{\sim}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    # After a row's closing \\, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
}
_GREEK_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi "
    "rho sigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi "
    "Psi Omega"
)
_GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_GREEK = dict(zip(_GREEK_LETTERS, _GREEK_NAMES.split(), strict=True))
_NEEDS_T1 = '"«»ÐðÞþĄąĐđĘęĮįŊŋŲų'
_NOT_IN_PDFTEX = "ĦħĸĿŀŉŦŧſ"


def latex(text: str) -> str:
    """Escape text for LaTeX, using no package."""
    if isinstance(text, Number) and not math.isnan(text.value):
        text = re.sub(r"e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}", text)
        text = text.replace("inf", r"\infty")
        # Stars take no width, so that they leave the numbers in line.
        stars = "*" * text.count("*")
        return f"${text.rstrip('*')}$" + (
            stars and rf"\makebox[0pt][l]{{$^{{{stars}}}$}}"
        )
    text = unicodedata.normalize("NFC", printable(text))
    return re.sub("-(?=-)", "-{}", "".join(map(_latex_character, text)))


def _latex_character(c: str) -> str:
    if c in _GREEK:
        return rf"\ensuremath{{\{_GREEK[c]}}}"
    if c in _NEEDS_T1:
        return rf"{{\fontencoding{{T1}}\selectfont{{}}{c}}}"
    if (c < "\u0180" and c not in _NOT_IN_PDFTEX) or c in "€\u2013\u2014\u2018\u2019“”":
        return _LATEX.get(c, c)
    # pdfTeX stops at other scripts, so there the code point stands in.
    return rf"\ifdefined\Umathcode{{}}{c}\else{{[U+{ord(c):04X}]}}\fi{{}}"


def csv(text: str) -> str:
    """Return a number in full, or text that no spreadsheet takes for a formula."""
    if isinstance(text, Number):
        return str(text.value)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def markdown(text: str) -> str:
    """Escape text for a Markdown table."""
    special = r"(\*)" if isinstance(text, Number) else r"([\\`*_\[\]<>|&~$^#@])"
    return re.sub(special, r"\\\1", printable(text))
