"""A curve's breaks and reference on the unit scale, and the segments between breaks."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from svcmstats._types import Floats
from svcmstats.design.design import Curve, Design
from svcmstats.design.index import Index
from svcmstats.design.shape import Shape
from svcmstats.exceptions import DataError, IdentificationError

# A break lies this far below its value, so that rounding cannot put that on its left.
BREAK_SLACK = 1e-10


def place(shape: Shape, index: Index) -> dict[str, Any]:
    """Return the fields of a `Curve` that hold its breaks and its reference."""

    def locate(option: str, value: Any, least: float, fix: str) -> float:
        try:
            unit = float(index.to_unit(value)[0])
        except DataError as error:
            raise DataError(f"{option} cannot be {value!r}. {error}") from None
        if not least <= unit <= 1 + BREAK_SLACK:
            raise DataError(
                f"{option} has {value!r}, but the data have "
                f"{index.format_range(0, 1)}. Choose a value {fix}."
            )
        return min(max(unit, 0.0), 1.0)

    sides = "with rows on both sides; a break belongs to its right side"
    breaks = {locate("breaks", each, 2 * BREAK_SLACK, sides) for each in shape.breaks}
    ref = None
    if shape.ref is not None:
        ref = locate("ref", shape.ref, -BREAK_SLACK, "in that range")
    return {"breaks": tuple(each - BREAK_SLACK for each in sorted(breaks)), "ref": ref}


def breaks_on(curves: Iterable[Curve], index: int) -> list[float]:
    """Return where any of the curves on an index may jump."""
    return sorted({edge for c in curves if c.index == index for edge in c.breaks})


def segment_of(breaks: tuple[float, ...], u: Floats) -> Any:
    """Return the number of the segment in which each value lies."""
    return np.searchsorted(breaks, u, side="right")


def with_segments(design: Design) -> Design:
    """Find the segments that show a curve at one value, and refuse empty ones."""
    if not any(curve.breaks for curve in design.curves):
        return design
    curves = []
    for curve, x in zip(design.curves, design.x, strict=True):
        u, flat = design.u[curve.index, x != 0], []
        segments = segment_of(curve.breaks, u)
        edges = pairwise([0, *np.add(curve.breaks, BREAK_SLACK), 1])
        for segment, ends in enumerate(edges if curve.breaks and len(u) else ()):
            if not len(own := u[segments == segment]):
                raise IdentificationError(
                    f"{curve.label} has no row with a nonzero regressor for "
                    f"{design.indices[curve.index].format_range(*ends)}, on one side "
                    "of a break. Remove that break, or the rows of that regressor."
                )
            flat += [segment] * bool(own.min() == own.max())
        curves.append(replace(curve, flat=tuple(flat)))
    return replace(design, curves=tuple(curves))


def unpenalised(curve: Curve, points: Floats, middle: Floats) -> list[Floats]:
    """Return the functions, other than a constant, that no smoothing takes away.

    `points` has a row for each of the curve's indices, and `middle` a typical value.
    """
    if curve.cyclic:
        return []
    if curve.ref is not None:
        both = np.append(points, [[curve.ref]], axis=1)
        free = unpenalised(replace(curve, ref=None), both, middle)
        return [function[:-1] - function[-1] for function in free]
    lines = list(points - middle[:, None])
    if curve.is_surface:
        return [*lines, lines[0] * lines[1]]
    if not curve.breaks:
        return lines
    segments, numbers = (
        segment_of(curve.breaks, points[0]),
        range(len(curve.breaks) + 1),
    )
    return [
        *((segments == each) * 1.0 for each in numbers[1:]),
        *((segments == each) * lines[0] for each in numbers if each not in curve.flat),
    ]
