"""Reading the options of ``fit`` into what the engines take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats
from svcmstats.core.rows import Rows
from svcmstats.core.spread import Spread
from svcmstats.design import Curve, Design, Index
from svcmstats.design.formula import curve_label
from svcmstats.exceptions import OptionError
from svcmstats.kernel.windows import Bandwidth, Kernel
from svcmstats.smooths.cubic import quantile_knots
from svcmstats.smooths.tensor import pair_knots

MOST_KNOTS = 1000
# Of all curves together; memory grows with its square, and time with its cube.
MOST_KNOTS_IN_ALL = 4000


class Default(str):
    """A default value, which can be told from the same word given on purpose."""


@dataclass(frozen=True)
class FitOptions:
    """The smoothing options of `SVCM.fit`, as the user gave them."""

    method: str | None = None
    bw: Any = None
    kernel: str = Default("gaussian")
    estimator: str = Default("profile")
    widen: bool | None = None
    lam: Any = None
    knots: Any = None
    smoothing: str | None = None

    def given(self, names: Sequence[str]) -> list[str]:
        """Return those of `names` that the user set."""
        values = ((name, getattr(self, name)) for name in names)
        return [n for n, v in values if v is not None and not isinstance(v, Default)]


def find_curves(design: Design, terms: str | Sequence[str] | None) -> list[int]:
    """Return the positions of the curves named by label, regressor or term."""
    if terms is None:
        return list(range(len(design.curves)))
    found: list[int] = []
    spellings = [
        (c.label, c.regressor, c.term, _without_period(design, c))
        for c in design.curves
    ]
    for name in [terms] if isinstance(terms, str) else terms:
        key, matches = "".join(str(name).split()), []
        for names in zip(*spellings, strict=True):
            matches = [i for i, each in enumerate(names) if each == name] or [
                i for i, each in enumerate(names) if "".join(each.split()) == key
            ]
            if matches:
                break
        if len({design.curves[i].indices for i in matches}) != 1:
            problem = "names several curves" if matches else "is not a curve"
            shown = [design.curves[i] for i in matches] or design.curves
            labels = ", ".join(repr(curve.label) for curve in shown)
            advice = f"Choose from {labels}." if labels else "The model has none."
            raise OptionError(f"{name!r} {problem}. {advice}")
        found += matches
    return list(dict.fromkeys(found))


def _without_period(design: Design, curve: Curve) -> str:
    along = design.indices[curve.index].name if curve.cyclic else curve.along
    return curve_label(curve.regressor, along)


def check_alpha(alpha: float) -> None:
    """Refuse a level that is no probability."""
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise OptionError(
            f"alpha={alpha!r} is not valid. It must lie between 0 and 1; 0.05 gives "
            "95% intervals."
        )


def check_count(name: str, value: Any, least: int, most: float = np.inf) -> int:
    """Return a whole number that lies in the valid range."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise OptionError(f"{name}={value!r} is not valid. It must be a whole number.")
    if not least <= int(value) <= most:
        valid = f"at least {least}" if np.isinf(most) else f"from {least} to {most}"
        raise OptionError(f"{name}={value!r} is not valid. It must be {valid}.")
    return int(value)


def read_bandwidth(
    bw: Any, kernel: Kernel, widen: bool | None, index: Index, rows: Rows
) -> Bandwidth:
    """Check a bandwidth, and widen it only if a few isolated rows defeat it."""
    spread, needed = rows.spreads[0], 2 * rows.n_curves
    bandwidth = Bandwidth(kernel, min(index.width_to_unit(bw), 1e9), spread)
    # Beyond this many bandwidths the Gaussian's weights are lost in rounding.
    span = 1.0 if kernel.compact else 6.5
    u, reach = spread.distinct, span * bandwidth.width
    isolated = 0.0
    if len(u) <= needed or (u[needed:] - u[:-needed]).max() >= reach:
        isolated = float(
            np.average(spread.count(u, reach) < needed, weights=spread.ties())
        )
    if isolated > 0.2 or spread.spacing >= reach:
        least = max(
            spread.reach(spread.probes[5:-5], needed).max(initial=0), spread.spacing
        )
        raise OptionError(
            f"bw={bw!r} is too small: its windows hold too few values of {index.name} "
            f"to fit. Use more than {index.format_width(1.5 * least / span)}, or "
            "bw=None to cross-validate."
        )
    if isolated and widen is False:
        raise OptionError(
            f"With widen=False, bw={bw!r} leaves isolated values of {index.name} too "
            "few neighbours to fit. Use a wider bw, or leave out widen."
        )
    return bandwidth.widened(rows.n_curves) if widen or isolated else bandwidth


def read_lam(lam: Any, design: Design) -> Floats:
    """Return each of `Design.penalties`' lambda, and NaN where it is to be chosen."""
    owners = [curve for curve, _ in design.penalties]
    labels = [label for _, label in design.penalties]
    values = np.full(len(owners), np.nan)
    if lam is None:
        return values
    named = lam.items() if isinstance(lam, Mapping | pd.Series) else [(None, lam)]
    for name, value in named:
        if isinstance(value, bool) or not (
            isinstance(value, Real) and float(value) >= 0
        ):
            raise OptionError(
                f"lam={value!r} is not valid. Give a number that is zero or more, or "
                "a mapping from curves to such numbers."
            )
        if name in labels:
            values[labels.index(name)] = value
        else:
            values[np.isin(owners, find_curves(design, name))] = value
    return values


def read_knots(knots: Any, design: Design, rows: Rows) -> list[Floats] | None:
    """Return each curve's knots on the unit scale."""
    if knots is None:
        return None
    names = list(dict.fromkeys(index.name for index in design.indices))
    if not isinstance(knots, Mapping):
        if np.ndim(knots) and len(names) > 1:
            raise OptionError(
                "With several indices, give knot positions by index, as in "
                f"knots={{{names[0]!r}: [...], {names[1]!r}: 20}}."
            )
        knots = dict.fromkeys(names, knots)
    keys = [curve.label for curve in design.curves]
    if set(knots) not in (set(names), set(keys)):
        raise OptionError(
            f"The keys of knots must be the indices, {names}, or the curves, {keys}."
        )
    placed, total = [], 0
    for curve in design.curves:
        own = []
        for position in curve.indices:
            index, spread = design.indices[position], rows.spreads[position]
            given = knots.get(curve.label, knots)
            if isinstance(given, Mapping):
                given = given.get(index.name)
            elif curve.is_surface and np.ndim(given):
                raise OptionError(
                    f"The knots of {curve.label} must be a number, or a mapping from "
                    "each of its indices to a number or to positions."
                )
            own.append(_place_knots(given, index, spread, curve.cyclic))
        placed.append(pair_knots(*own) if curve.is_surface else own[0])
        total += prod(map(len, own))
    if total > MOST_KNOTS_IN_ALL:
        raise OptionError(
            f"The {len(placed)} curves would have {total:,} knots in all, and the "
            f"limit is {MOST_KNOTS_IN_ALL:,}. Use at most "
            f"{MOST_KNOTS_IN_ALL // len(placed)} for each (a surface has the product "
            "of its two numbers), or leave out knots."
        )
    return placed


def knots_in_units(
    design: Design, records: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """Undo `read_knots` for the recorded bases; a surface's knots go by index."""
    found = {}
    for curve, record in zip(design.curves, records, strict=True):
        indices, knots = [design.indices[i] for i in curve.indices], record["knots"]
        found[curve.label] = (
            {i.name: i.from_unit(own) for i, own in zip(indices, knots, strict=True)}
            if curve.is_surface
            else indices[0].from_unit(knots)
        )
    return found


def _place_knots(given: Any, index: Index, spread: Spread, cyclic: bool) -> Floats:
    if not np.ndim(given):
        count = check_count("knots", given, 1, MOST_KNOTS)
        if cyclic and count >= len(spread.distinct) - 1:
            return spread.distinct
        return quantile_knots(spread, count)
    check_count("len(knots)", len(given), 1, MOST_KNOTS)
    positions = np.unique(index.to_unit(given).round(14))
    if not ((positions >= 0) & (positions <= 1)).all():
        low, high = index.from_unit([0, 1])
        raise OptionError(
            f"knots must lie in the range of {index.name}, {low} to {high}."
        )
    return positions
