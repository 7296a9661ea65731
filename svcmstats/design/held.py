"""Refuse a term that a curve already holds, such as ``u**2`` beside ``vc(1, u)``.

Such a term passes the check of rank, since only straight lines go unpenalised. But the
curve can take any share of it, so its coefficient means nothing.
"""

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.design.design import Design
from svcmstats.design.index import Index
from svcmstats.exceptions import IdentificationError

# A term is held if a small spline leaves less than this share of what a line leaves.
# Powers and logs leave only rounding; steps, kinks, seasons and real trends leave more.
UNEXPLAINED = 1e-6
MOST_FUNCTIONS = 24
# The rows on which terms are screened, and those on which a suspect is tried.
_SCREENED, _TRIED = 200, 4_000


def check_not_held(design: Design) -> None:
    """Refuse a regressor that is a varying one times a smooth function of its index."""
    rows = slice(None, None, max(design.nobs // _TRIED, 1))
    names = design.labels
    for position, index in enumerate(design.indices):
        order = np.arange(design.nobs)[rows][design.u[position, rows].argsort()]
        own = [j for j, curve in enumerate(design.curves) if position in curve.indices]
        places = [*own, *range(len(design.curves), len(names))]
        columns = np.vstack([design.x[:, order][own], design.z[:, order]])
        holders = dict(zip((names[j] for j in own), columns, strict=False))
        if len(own) > 1 and (total := _dummies_total(columns[: len(own)])) is not None:
            holders[f"the curves on {index.name}"] = total
        for holder, x in holders.items():
            held = _find_held(columns, x, design.u[position, order], index)
            if held.any():
                name = names[places[held.argmax()]]
                raise IdentificationError(
                    f"{name} and {holder} cannot be told apart: a curve already "
                    f"includes its regressor times any smooth function of "
                    f"{index.name}. Remove {name}."
                )


def _dummies_total(x: Floats) -> Floats | None:
    """Return ones if there is no varying intercept, but a full set of dummies."""
    dummies = x[((x == 0) | (x == 1)).all(axis=1)]
    if not len(dummies) or dummies.all(axis=1).any():
        return None
    shares = np.linalg.lstsq(dummies.T, np.ones(x.shape[1]), rcond=None)[0]
    return np.ones(x.shape[1]) if np.allclose(shares @ dummies, 1) else None


def _find_held(columns: Floats, x: Floats, u: Floats, index: Index) -> Bools:
    """Mark the columns that are `x` times a smooth function of the sorted `u`."""
    active = np.flatnonzero(x)
    held = np.zeros(len(columns), dtype=bool)
    if len(active) < 8:
        return held
    some = active[:: max(len(active) // _SCREENED, 1)]
    with np.errstate(all="ignore"):
        # A function of the index mostly moves one way between neighbouring rows.
        steps = np.diff(columns[:, some] / x[some])
        turns = np.count_nonzero(
            steps[:, 1:] * steps[:, :-1] < -1e-12 * steps.var(axis=1, keepdims=True),
            axis=1,
        )
        for j in np.flatnonzero((turns < len(some) / 4) & steps.any(axis=1)):
            if np.count_nonzero(columns[j]) == np.count_nonzero(columns[j, active]):
                held[j] = _is_smooth(columns[j, active] / x[active], u[active], index)
    return held


def _is_smooth(values: Floats, u: Floats, index: Index) -> bool:
    distinct = np.unique(u)
    if len(distinct) < 4 or len(np.unique(values)) < 3 or not np.isfinite(values).all():
        return False
    # With as many functions as values of the index, anything would pass for smooth.
    size = min(max(len(distinct) // 2, 4), len(distinct) - 1, MOST_FUNCTIONS)
    t = (u - np.median(u)) / np.ptp(u)
    functions = [t**power for power in range(min(size, 4))]
    if index.kind == "numeric" and index.low >= 0:
        own = index.low + u * index.span
        others = [np.log(own + (index.low == 0)), np.sqrt(own)]
        others += [1 / own] if index.low else []
        functions += others[: size - len(functions)]
    shares = np.linspace(0, 1, size - len(functions) + 2)[1:-1]
    for knot in np.quantile(np.unique(t), shares):  # the shorter tail keeps its digits
        functions.append(np.maximum((t - knot) * (1 if knot > 0 else -1), 0) ** 3)
    basis, values = np.transpose(functions), values - values.mean()
    basis /= np.linalg.norm(basis, axis=0)
    line, spline = (
        np.sum((values - b @ np.linalg.lstsq(b, values, rcond=None)[0]) ** 2)
        for b in (basis[:, :2], basis)
    )
    return bool(line > 1e-20 * values @ values and spline < UNEXPLAINED * line)
