"""Rewrite a formula so that other terms vary."""

from collections.abc import Collection, Sequence

from svcmstats.design.coding import choose_schemes
from svcmstats.design.formula import (
    INTERCEPT,
    Formula,
    Term,
    curve_label,
    suggest,
    write,
)
from svcmstats.exceptions import OptionError


def repartition(
    formula: Formula, names: Sequence[str], categorical: Collection[str]
) -> Formula:
    """Return the formula with the same columns in which only the named terms vary."""
    kinds = {term.index: term for term in reversed(formula.terms)}
    indices = list(dict.fromkeys(t.index for t in formula.terms if t.index is not None))
    bare = {term.name: Term(term.factors) for term in formula.terms}
    labelled = {
        curve_label(name, index): kinds[index].beside(term.factors)
        for name, term in bare.items()
        for index in indices
    }
    labelled |= {curve_label(t.name, t.index): t for t in formula.terms if t.index}
    varying = set()
    for given in [names] if isinstance(names, str) else names:
        name = INTERCEPT if given == "1" and given not in bare else given
        if name in labelled:
            varying.add(labelled[name])
        elif name not in bare:
            hint = suggest(str(name), bare, "terms")
            raise OptionError(f"The model has no term {name!r}. {hint}")
        elif own := [
            term for term in formula.terms if term.name == name and term.index
        ]:
            varying.update(own)
        elif len(indices) == 1:
            varying.add(Term(bare[name].factors, indices[0]))
        else:
            raise OptionError(
                f"{name} is constant, and the model has {len(indices)} indices, so it "
                f"is not clear what it would vary with. Write {curve_label(name, 'u')} "
                "with the index that you mean in the formula."
            )
    terms = []
    for term in bare.values():
        curves = [labelled[curve_label(term.name, index)] for index in indices]
        terms += (curves := [curve for curve in curves if curve in varying])
        # A curve with a reference has no level: held constant, it is zero.
        levelled = any(t.name == term.name and not t.is_pinned for t in formula.terms)
        if levelled and all(curve.is_pinned for curve in curves):
            terms.append(term)
    terms = terms or [Term(())]
    # One vc() for each index reads best, but without an intercept the order of the
    # factors decides which of them gets a column for every level.
    order = {index: position for position, index in enumerate([*indices, None])}
    tidy = sorted(terms, key=lambda term: (order[term.index], bool(term.factors)))
    if choose_schemes(tidy, categorical) == choose_schemes(terms, categorical):
        terms = tidy
    text = formula.text and write(formula.response, terms)
    return Formula(text, formula.response, tuple(terms), {})
