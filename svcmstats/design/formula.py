"""Read and write formulas: patsy's language, with ``vc(terms, index)`` added."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import lru_cache
from io import StringIO
from itertools import groupby, pairwise
from keyword import iskeyword
from tokenize import TokenError, generate_tokens

from patsy import ModelDesc, Origin, PatsyError

from svcmstats.design.shape import OPTIONS, Shape
from svcmstats.exceptions import FormulaError

INTERCEPT = "Intercept"
Span = tuple[int, int]

_STRING = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
_BACKTICKS = re.compile(f"{_STRING.pattern}|`([^`]+)`")
_VC_CALL = re.compile(r"(?<![\w.])vc\(")
_NO_BAR = (
    "A formula has no | part. For fixed effects, pass absorb='firm' or add C(firm); "
    "for a logical or, write I(a | b)."
)


@dataclass(frozen=True)
class Term:
    """A product of expressions, whose coefficient varies if it has an index.

    Attributes
    ----------
    index : str or None
        What it varies with, as `Shape.along` writes it.
    """

    factors: tuple[str, ...]
    index: str | None = None
    shape: Shape = field(default=Shape(), compare=False)

    @property
    def axes(self) -> tuple[str, ...]:
        """The expressions of its indices."""
        return self.shape.axes or (() if self.index is None else (self.index,))

    @property
    def keys(self) -> tuple[str, ...]:
        """The names of its indices, which tell a cycle from the variable running on."""
        return (str(self.index),) if self.shape.period else self.axes

    @property
    def is_pinned(self) -> bool:
        """Whether its curves are zero at a reference, and so hold no constant."""
        return self.shape.ref is not None

    def beside(self, factors: tuple[str, ...]) -> "Term":
        """Return the term in which other factors vary as these do, with a level."""
        return Term(factors, self.index, replace(self.shape, ref=None))

    @property
    def name(self) -> str:
        """The term's name as patsy gives it."""
        return ":".join(self.factors) or INTERCEPT


@dataclass(frozen=True)
class Formula:
    """A model's terms, with the place in `text` of each expression.

    Attributes
    ----------
    every_level : tuple of Term
        The terms of a ``vc`` that says ``0 +`` or ``- 1``.
    """

    text: str
    response: str
    terms: tuple[Term, ...]
    places: dict[str, Span]
    every_level: tuple[Term, ...] = ()

    @property
    def indices(self) -> list[str]:
        """The distinct expressions of the indices, in the order written."""
        return list(dict.fromkeys(code for t in self.terms for code in t.axes))

    @property
    def factors(self) -> list[str]:
        """The distinct expressions that make up the regressors."""
        return list(dict.fromkeys(code for t in self.terms for code in t.factors))

    def error(self, message: str, code: str) -> FormulaError:
        """Return an error with a caret under one expression."""
        return _error(message, self.text, self.places.get(code, (0, len(self.text))))


def curve_label(regressor: str, index: str | None) -> str:
    """Return a label such as ``vc(x, u)`` or ``vc(1, u)``."""
    return f"vc({'1' if regressor == INTERCEPT else regressor}, {index})"


def suggest(name: str, valid: Iterable[str], plural: str) -> str:
    """Name the nearest valid spelling, whatever its letter case, or list some."""
    spellings = {choice.lower(): choice for choice in valid}
    if close := get_close_matches(name.lower(), spellings, n=1):
        return f"Did you mean {spellings[close[0]]!r}?"
    listed = ", ".join(list(spellings.values())[:12])
    return f"The {plural} are: {listed}{', ...' if len(spellings) > 12 else '.'}"


def write(response: str, terms: Sequence[Term]) -> str:
    """Return a formula that parses to these terms, in this order."""
    parts = []
    for (index, more), run in groupby(terms, lambda t: (t.index, t.shape.constraints)):
        if index is None:
            parts += [term.name for term in run if term.factors]
        else:
            inner = " + ".join(term.name if term.factors else "1" for term in run)
            parts.append(f"vc({inner}, {index}{more})")
    intercept = "" if any(not (t.factors or t.is_pinned) for t in terms) else " - 1"
    return f"{response} ~ {' + '.join(parts) or '1'}{intercept}"


@lru_cache(maxsize=128)
def parse(formula: str) -> Formula:
    """Read a formula. Its expressions are located, but not evaluated."""
    text = _tidy(formula)
    whole = (0, len(text))
    left, right = _read(text, whole)
    if len(left) != 1 or len(left[0]) != 1:
        message = "A formula needs one response, then ~, as in y ~ vc(x, u) + z."
        raise _error(message, text, (0, text.find("~") + 1 or len(text)))
    places: dict[str, Span] = {}
    (response,) = _expressions(left[0], text, places)
    terms: list[Term] = []
    every_level: list[Term] = []
    for factors in right:
        calls = [code for code in factors if code.startswith("vc(")]
        if not calls:
            terms.append(Term(_expressions(factors, text, places)))
            continue
        varying, no_intercept = _read_vc(text, factors[calls[0]], places)
        if len(factors) > 1:
            others = [code for code in factors if code not in calls] or ["g"]
            inside = ":".join([*varying[0].factors, *others])
            message = (
                "vc() cannot be part of an interaction. Put the interaction inside "
                f"it, as in vc({inside}, {varying[0].index})."
            )
            raise _error(message, text, factors[calls[0]])
        terms += varying
        every_level += varying if no_intercept else []
    if not terms:
        raise _error("The formula has no terms to fit.", text, whole)
    shapes: dict[Term, Shape] = {}
    for term in terms:
        key = Term(tuple(sorted(term.factors)), term.index)
        if shapes.setdefault(key, term.shape) != term.shape:
            label = curve_label(term.name, term.index)
            message = f"{label} is given twice, with different options. Keep one."
            raise _error(message, text, whole)
    return Formula(text, response, _merge(terms), places, tuple(every_level))


def parse_fragment(keyword: str, fragment: str) -> list[Term]:
    """Read a keyword's list of terms, such as ``"firm + year"``."""
    text = _tidy(fragment)
    whole = (0, len(text))
    left, right = _read(text, whole, "0 + ")
    if left or not (right and all(right)) or _VC_CALL.search(_STRING.sub("", text)):
        message = f"{keyword} takes plain terms joined by +, as in {keyword}='a + b'."
        raise _error(message, text, whole)
    return [Term(_expressions(factors, text, {})) for factors in right]


def _tidy(written: str) -> str:
    """Put a formula on one line, and write names in backticks as ``Q("...")``."""

    def quote(match: re.Match[str]) -> str:
        if (name := match[1]) is None:  # within a string
            return match[0]
        if name.isidentifier() and not iskeyword(name):
            return name
        return f"Q({json.dumps(name, ensure_ascii=False)})"

    return _BACKTICKS.sub(quote, re.sub(r"[\r\n\t]", " ", written)).strip()


def _error(message: str, text: str, span: Span) -> FormulaError:
    return FormulaError(f"{message}\n{Origin(text, *span).caretize(indent=4)}")


def _read(text: str, span: Span, prefix: str = "") -> list[list[dict[str, Span]]]:
    """Apply patsy's term algebra to part of a formula; return its two sides."""
    part = text[slice(*span)]
    shift = span[0] - len(prefix)

    def place(origin: Origin | None) -> Span:
        if origin is None:
            return span
        return max(origin.start + shift, span[0]), origin.end + shift

    try:
        model = ModelDesc.from_formula(prefix + part)
    except PatsyError as error:
        message = f"The formula cannot be read: {error.message}."
        raise _error(message, text, place(error.origin)) from None
    except (AssertionError, SyntaxError, TokenError):  # from patsy's tokenizer
        message = "The formula cannot be read. Check its brackets and quotes."
        raise _error(message, text, span) from None
    return [
        [{f.code: place(f.origin) for f in term.factors} for term in side]
        for side in (model.lhs_termlist, model.rhs_termlist)
    ]


def _expressions(
    factors: dict[str, Span], text: str, places: dict[str, Span]
) -> tuple[str, ...]:
    """Record where a term's expressions stand, and refuse the misleading ones."""
    for code, span in factors.items():
        places.setdefault(code, span)
        bare = _STRING.sub("", code)
        if _VC_CALL.search(bare):
            message = (
                "vc() must be a term of its own on the right of ~. Transform its "
                "arguments instead, as in vc(I(2 * x), np.log(u))."
            )
            raise _error(message, text, span)
        outside = re.sub(r"\(.*\)", "", bare)
        if "|" in outside:
            raise _error(_NO_BAR, text, span)
        if "^" in bare:
            raise _error("^ is not a power. Write I(x ** 2).", text, span)
    return tuple(factors)


def _split_arguments(text: str, span: Span) -> list[Span]:
    """Split a call by its tokens, since ``x1:x2`` is not a Python expression."""
    depth = 0
    cuts: list[int] = []
    line = StringIO(text[slice(*span)].replace("\n", " "))
    for _, token, (_, start), _, _ in generate_tokens(line.readline):
        if token and cuts and depth == 0:
            message = "Nothing may follow vc(terms, index). Join terms with +."
            raise _error(_NO_BAR if token == "|" else message, text, span)
        depth += token in ("(", "[", "{")
        if depth == 1 and token in ("(", ",", ")"):
            cuts.append(span[0] + start)
        depth -= token in (")", "]", "}")
    return [(start + 1, end) for start, end in pairwise(cuts)]


def _read_vc(text: str, span: Span, places: dict[str, Span]) -> tuple[list[Term], bool]:
    """Expand one ``vc(terms, index)``; also say whether it removes the intercept."""
    spans: list[Span] = []
    options: dict[str, str] = {}
    for argument in _split_arguments(text, span):
        named = re.fullmatch(r"\s*(\w+)\s*=(?!=)(.*)", text[slice(*argument)])
        if named and len(spans) >= 2:
            if named[1] not in OPTIONS or named[1] in options:
                hint = suggest(named[1], OPTIONS, "options")
                message = f"vc() has no option {named[1]!r}. {hint}"
                twice = f"{named[1]} is given twice. Keep one."
                raise _error(twice if named[1] in options else message, text, argument)
            options[named[1]] = named[2].strip()
        else:
            spans.append(argument)
    written = [text[slice(*argument)].strip() for argument in spans]
    given = [re.sub(r"^\w+\s*=(?!=)\s*", "", part) for part in written if part]
    if len(written) != 2 or given != written:
        first, *rest = given or ["x"]
        nearest = " + ".join(f"vc({first}, {index})" for index in rest or ["u"])
        if len(rest) == 2:
            nearest += f", or for a surface vc({first}, ({', '.join(rest)}))"
        message = (
            "vc() takes two arguments without names: the terms, then the one index "
            f"that their coefficients vary with. Write {nearest}."
        )
        raise _error(message, text, span)
    left, terms = _read(text, spans[0], "0 + ")
    if left or not terms:
        message = f"vc() needs terms to vary, as in vc(1 + x, {given[1]})."
        raise _error(message, text, spans[0])
    axes = tuple(_read_index(text, s, given[0], places) for s in _axes(text, spans[1]))
    if len(axes) > 2 or len(set(axes)) < len(axes):
        first, *rest = dict.fromkeys(axes)
        parts = [f"({first}, {rest[0]})", *rest[1:]] if rest else [first]
        fix = " + ".join(f"vc({given[0]}, {part})" for part in parts)
        message = f"A surface has two different indices. Write {fix}."
        raise _error(message, text, spans[1])
    try:
        shape = Shape.read(axes, options)
    except ValueError as error:
        raise _error(str(error), text, span) from None
    varying = [Term(_expressions(f, text, places), shape.along, shape) for f in terms]
    return varying, all(_read(text, spans[0])[1])


def _axes(text: str, span: Span) -> list[Span]:
    """Split an index argument such as ``(lon, lat)`` or ``[lon, lat]``."""
    written = text[slice(*span)].strip()
    if written[0] + written[-1] in ("()", "[]"):
        start = text.index(written, span[0])
        with suppress(FormulaError):  # such as (a) + (b)
            call = f"{text[:start]}({written[1:-1]})"
            parts = _split_arguments(call, (start, len(call)))
            return [part for part in parts if text[slice(*part)].strip()] or [span]
    return [span]


def _read_index(text: str, span: Span, terms: str, places: dict[str, Span]) -> str:
    try:
        _, index = _read(text, span, "0 + ")
    except FormulaError:  # such as u / 12
        index = []
    if len(index) != 1 or len(index[0]) != 1:
        message = (
            "The index must be one variable. For arithmetic, write "
            f"vc({terms}, I({text[slice(*span)].strip()})); for two indices, write two "
            f"vc() terms, or a surface as vc({terms}, (u, v))."
        )
        raise _error(message, text, span)
    return _expressions(index[0], text, places)[0]


def _merge(terms: list[Term]) -> tuple[Term, ...]:
    """Drop repeats, and constant terms that a curve includes; a:b is b:a."""
    varying = {frozenset(t.factors) for t in terms if t.index and not t.is_pinned}
    spellings: dict[frozenset[str], tuple[str, ...]] = {}
    merged = (
        replace(t, factors=spellings.setdefault(frozenset(t.factors), t.factors))
        for t in terms
        if t.index is not None or frozenset(t.factors) not in varying
    )
    return tuple(dict.fromkeys(merged))
