"""Check that the data can tell a model's terms apart.

No amount of smoothing shrinks a curve below a straight line, so the constant columns,
each varying regressor and its product with its index must have full rank. Breaks,
cycles and surfaces leave other functions unpenalised, which take the line's place.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.design.columns import count
from svcmstats.design.design import Curve, Design
from svcmstats.design.formula import curve_label
from svcmstats.design.segments import unpenalised
from svcmstats.exceptions import IdentificationError

# The share of a column's length that the others must leave unexplained, as in R's lm.
_TOLERANCE = 1e-7
# Cross products square the rounding error, so they are trusted only well above it.
_SAFE_EIGENVALUE = 1e-9
_BLOCK_VALUES = 2**17


def check_row_count(n_rows: int, n_constants: int, n_lines: int) -> None:
    """Refuse a sample too small to fit the model with straight lines for curves."""
    if n_rows <= n_constants + n_lines:
        raise IdentificationError(
            f"The model has {count(n_rows, 'usable row')}, but needs at least "
            f"{n_constants + n_lines + 1:,}: one for each constant column, two for "
            "each curve, and one for the error. Use more rows or fewer terms."
        )


def check_rank(design: Design) -> None:
    """Refuse a design whose terms cannot be told apart, and name them."""
    _check_indices(design)
    lines = _Lines(design)
    if not lines.names:  # cyclic curves with a reference are penalised throughout
        return
    # If some of the rows have full rank, then all of them have.
    stride = design.nobs // max(1000, 10 * len(lines.names))
    if (stride > 1 and _clearly_full_rank(lines, stride)) or _clearly_full_rank(lines):
        return
    if (involved := _find_dependence(lines)) is None:
        return
    names = list(dict.fromkeys(np.array(lines.names)[involved].tolist()))
    if len(names) == 1:
        cause = "is zero in every row used. Remove it"
        if involved[lines.n_levels :].any():
            cause = "is nonzero at only one value of its index. Make it constant"
            if any(c.label == names[0] and c.is_surface for c in design.curves):
                cause = "is nonzero only along a line of its indices. Give it one index"
        raise IdentificationError(f"The regressor {names[0]} {cause}.")
    if len(names) > 10:
        names = [*names[:4], f"{len(names) - 8} more", *names[-4:]]
    reminder = ""
    if involved[lines.n_levels :].any():
        reminder = " (a curve already includes its regressor times its index)"
    raise IdentificationError(
        f"{', '.join(names[:-1])} and {names[-1]} cannot be told apart: in the rows "
        f"used, one is a linear combination of the rest{reminder}. Remove one of them."
    )


def _check_indices(design: Design) -> None:
    """Refuse a curve that needs a missing index, and a surface on a line."""
    for curve, x in zip(design.curves, design.x, strict=True):
        names = [design.indices[index].name for index in curve.indices]
        for name in design.absent.keys() & set(names):
            if lacking := int(np.count_nonzero(x[design.absent[name]])):
                raise IdentificationError(
                    f"{curve.label} needs {name} in {count(lacking, 'row')} that lack "
                    f"it. Drop those rows, or keep {curve.term} constant."
                )
        if curve.is_surface and all(
            _on_a_line(design.u[curve.indices, :rows]) for rows in (100, None)
        ):
            raise IdentificationError(
                f"The values of {' and '.join(names)} lie on a line, and so span no "
                f"surface. Use one of them, as in {curve_label(curve.term, names[0])}."
            )


def _on_a_line(points: Floats) -> bool:
    (first, shared), (_, second) = np.cov(points)
    return bool(shared**2 >= (1 - _TOLERANCE) * first * second)


class _Lines:
    """The columns of the model in which every curve is a straight line.

    Levels come first, then slopes. A regressor is shifted by its median where the
    model holds the column of ones (its anchor) that makes up for the shift.
    """

    def __init__(self, design: Design) -> None:
        self.design, curves = design, design.curves
        self.free = [j for j, curve in enumerate(curves) if curve.has_level]
        self.names = [*design.constants, *(curves[j].label for j in self.free)]
        self.n_levels = len(self.names)

        rows = slice(None, None, max(1, design.nobs // 50))
        some = np.sort(design.u[:, rows])
        self.middle = some[:, some.shape[1] // 2]
        self.kinds = [curve.kind for curve in curves]
        shapes, first = self._shapes(slice(1)), dict[Any, int]()
        self.sloped, numbers = [], [-1] * self.n_levels
        for j, kind in enumerate(self.kinds):
            for k in range(len(shapes[kind])):
                self.sloped.append(j)
                key = replace(kind, centred=False), k
                numbers.append(first.setdefault(key, len(numbers)))
        self.names += [curves[j].label for j in self.sloped]

        regressors = [*design.z, *(design.x[j] for j in (*self.free, *self.sloped))]
        sample, groups = np.sort(self._regressors(rows)), np.array(numbers)
        medians, size = sample[:, sample.shape[1] // 2], len(regressors)
        self.anchor = np.full(size, -1)
        for j in np.flatnonzero((sample[:, 0] == 1) & (sample[:, -1] == 1)).tolist():
            if self.anchor[j] < 0 and regressors[j].min() == 1 == regressors[j].max():
                self.anchor[groups == groups[j]] = j
                self.anchor[j] = -1
        self.shift = np.where(self.anchor < 0, 0, medians[:size])

    def _regressors(self, rows: slice) -> Floats:
        x = self.design.x[:, rows]
        return np.concatenate([self.design.z[:, rows], x[self.free], x[self.sloped]])

    def _shapes(self, rows: slice) -> dict[Curve, list[Floats]]:
        u = self.design.u[:, rows]
        return {
            kind: unpenalised(
                kind, u[list(kind.indices)], self.middle[list(kind.indices)]
            )
            for kind in set(self.kinds)
        }

    def blocks(self, stride: int = 1) -> Iterator[Floats]:
        """Yield the columns, as the rows of matrices, for every `stride`-th row."""
        length = stride * max(_BLOCK_VALUES // len(self.names), 2 * len(self.names))
        shift = self.shift[:, None]
        for start in range(0, self.design.nobs, length):
            rows = slice(start, start + length, stride)
            block = self._regressors(rows)
            block -= shift
            # What is left of a constant column is only rounding error.
            block[np.abs(block) < 1e-14 * np.abs(shift)] = 0
            shapes = self._shapes(rows)
            functions = (each for kind in self.kinds for each in shapes[kind])
            for row, function in zip(block[self.n_levels :], functions, strict=True):
                row *= function
            yield block


def _clearly_full_rank(lines: _Lines, stride: int = 1) -> bool:
    with np.errstate(all="ignore"):
        products = reduce(np.add, (b @ b.T for b in lines.blocks(stride)))
        lengths = np.sqrt(np.diag(products))
        cosines = products / lengths / lengths[:, None]
    try:
        factor = np.linalg.cholesky(cosines - _SAFE_EIGENVALUE * np.eye(len(lengths)))
    except np.linalg.LinAlgError:
        return False
    return bool(np.isfinite(factor).all())


def _find_dependence(lines: _Lines) -> Bools | None:
    """Mark the columns in the first exact dependence, by a QR decomposition."""
    size = len(lines.names)
    # The geometric mean of the nonzero values is a scale that outliers hardly move.
    logs, counts = np.zeros(size), np.zeros(size)
    for block in lines.blocks():
        logs += np.log(np.where(block == 0, 1, np.abs(block))).sum(axis=1)
        counts += np.count_nonzero(block, axis=1)
    scale = np.exp(logs / np.maximum(counts, 1))
    triangle: Any = np.zeros((size, size))
    for block in lines.blocks():
        block /= scale[:, None]
        # Scaling a row keeps the rank, and stops an outlier from hiding the others.
        block /= np.maximum(np.abs(block).max(axis=0), 1)
        triangle = np.linalg.qr(np.vstack([triangle, block.T]), mode="r")
    lengths = np.linalg.norm(triangle, axis=0)
    dependent = np.abs(np.diag(triangle)) <= _TOLERANCE * lengths
    if not dependent.any():
        return None
    last = int(dependent.argmax())
    weights = np.zeros(size)
    weights[last] = -1
    weights[:last] = np.linalg.solve(triangle[:last, :last], triangle[:last, last])
    # Undo the shifts, to see whether the intercept takes part.
    shifted = lines.anchor >= 0
    undone = (weights * lines.shift / scale)[shifted]
    np.subtract.at(
        weights, lines.anchor[shifted], undone * scale[lines.anchor[shifted]]
    )
    involved = np.abs(weights) * lengths > 1e-5 * lengths[last]
    involved[last] = True
    return involved
