"""What a user names: curves, and expressions in curves and constants."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from svcmstats._types import Terms
from svcmstats.design import Design, algebra
from svcmstats.design.algebra import Node
from svcmstats.exceptions import OptionError
from svcmstats.fitting.options import find_curves
from svcmstats.inference.combinations import Combination


def find_quantities(
    design: Design, terms: Terms, *, constants: bool = False
) -> list[Combination]:
    """Return what each name or expression stands for; by default, every curve.

    Unless `constants` are allowed, each must hold a curve.
    """
    if terms is None:
        return [
            _combination(design, algebra.name(c)) for c in range(len(design.curves))
        ]
    found = []
    for text in map(str, [terms] if isinstance(terms, str) else terms):
        try:
            trees = [algebra.name(curve) for curve in find_curves(design, text)]
        except OptionError:
            tree = _parse(design, text)
            if not constants and min(tree.columns) >= len(design.curves):
                raise
            trees = [tree]
        found += [_combination(design, tree, text) for tree in trees]
    return list({each.label: each for each in found}.values())


def as_in(asked: Combination, wide: Design, narrow: Design) -> Combination | None:
    """Find a combination in a model where fewer terms vary; None if it has changed.

    That happens when a curve that held its term's level has gone, and another took it.
    """
    centred = {curve.label: curve.centred for curve in narrow.curves}

    def move(node: Node) -> Node:
        if node.kind == "number":
            return node
        if node.kind != "name":
            return Node(node.kind, tuple(map(move, node.parts)))
        label = wide.labels[column := node.parts[0]]
        if column < len(wide.curves):
            curve = wide.curves[column]
            if centred.get(label, curve.centred) != curve.centred:
                raise LookupError
            if label not in centred and not curve.has_level:
                return Node("*", (algebra.number(0), algebra.name(0)))
            label = label if label in centred else curve.regressor
        return algebra.name({name: j for j, name in enumerate(narrow.labels)}[label])

    with suppress(LookupError):
        tree = move(asked.tree)
        labels = [wide.labels[curve] for curve in asked.curves]
        curves = (narrow.labels.index(label) for label in labels if label in centred)
        return Combination(asked.label, tree, tuple(curves))
    return None


def _parse(design: Design, text: str) -> Node:
    names = [*design.labels, *(curve.regressor for curve in design.curves)]
    names += [*(curve.term for curve in design.curves), *design.constant_terms]
    if text in names:
        return algebra.name(_find(design, text))
    tree = algebra.parse(text, dict.fromkeys(names), partial(_find, design))
    if not tree.columns:
        find_curves(design, text)  # which refuses it, and lists the curves
    return tree


def _find(design: Design, name: str) -> int:
    """Return the position of the one curve or constant that has a name."""
    spellings = {
        "".join(each.split()) for each in (name, f"Q({name!r})", f'Q("{name}")')
    }
    named = [(c.label, c.regressor, c.term) for c in design.curves]
    named += zip(design.constants, design.constants, design.constant_terms, strict=True)
    found = [j for j, own in enumerate(named) if name in own[:2]] or [
        j
        for j, own in enumerate(named)
        if spellings & {"".join(each.split()) for each in own}
    ]
    if len(found) == 1:
        return found[0]
    several = "curves" if found and found[0] < len(design.curves) else "constants"
    problem = f"names several {several}" if found else "is not a curve or a constant"
    labels = [design.labels[j] for j in found] or design.labels
    listed = ", ".join(map(repr, labels[:30])) + ", ..." * (len(labels) > 30)
    raise OptionError(f"{name!r} {problem}. Choose from {listed}.")


def _combination(design: Design, tree: Node, text: str = "") -> Combination:
    curves = [column for column in tree.columns if column < len(design.curves)]
    indices = dict.fromkeys(design.curves[c].along for c in curves)
    if len(indices) > 1:
        raise OptionError(
            f"{text!r} mixes curves along {' and '.join(indices)}. The curves of one "
            "expression must share their index."
        )
    label = design.labels[tree.parts[0]] if tree.kind == "name" else text.strip()
    curves.sort(key=lambda c: (-len(design.curves[c].breaks), design.curves[c].centred))
    return Combination(label, tree, tuple(curves))
