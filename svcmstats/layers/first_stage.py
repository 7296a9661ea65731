"""The first stage, which collapses the instruments to one for each endogenous term.

The exogenous terms are partialled out first, without a penalty, so that only the
excluded instruments predict. Where the prediction has a choice of instruments, each
row's leaves out that row and those whose errors go with it. So it cannot fit the
endogenous error, however many the instruments (Ackerberg and Devereux 2009).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from svcmstats._types import Bools, Floats
from svcmstats.core.groups import Groups
from svcmstats.core.linalg import Inverse, pseudo_inverse
from svcmstats.core.moments import row_slices
from svcmstats.core.rows import Rows
from svcmstats.design import Design
from svcmstats.layers.lost_terms import LOST
from svcmstats.smooths import smooths_of
from svcmstats.spline.regression import Regress, Regression
from svcmstats.spline.system import System

# The panels on which the instruments' coefficients may vary along an index.
VARYING_PANELS = 6


def partialled_panels(rows: Rows) -> int:
    """Return the panels of an exogenous curve that are partialled out unpenalised.

    They grow as those of the tests' series do, and take at most a quarter of the rows.
    """
    spare = (rows.nobs - rows.n_constants) / (4 * max(rows.n_curves, 1)) - 1
    return max(round(min(2 * rows.nobs**0.25, spare, 24)), 1)


@dataclass(frozen=True, eq=False)
class Instruments:
    """The excluded instruments, sorted and weighted as the rows are.

    Attributes
    ----------
    values : ndarray of shape (m, n)
        Net of the exogenous terms and any fixed effects, and orthonormal.
    endogenous : ndarray of bool, of shape (p + q,)
    regressors : ndarray of shape (endogenous columns, n)
        Net of the same terms.
    spare : float
        The rows, less the exogenous coefficients and the effects.
    between : Instruments or None
        The part of both that fixed effects take, beyond the exogenous terms.
    """

    values: Floats
    endogenous: Bools
    regressors: Floats
    spare: float
    between: Instruments | None = None

    @classmethod
    def from_design(cls, design: Design, rows: Rows, inner: Regress) -> Instruments:
        """Partial the exogenous terms out of the instruments and their regressors."""
        endogenous, raw = (
            np.array(design.is_endogenous),
            _scaled(design, rows),
        )
        targets = np.vstack([raw, rows.columns[:-1][endogenous]])
        kept = np.flatnonzero(~endogenous)
        part = rows.with_columns(
            rows.columns[kept],
            curves=tuple(rows.curves[c] for c in kept[kept < rows.n_curves]),
        )

        def split(columns: Floats, spare: float) -> Instruments:
            net, regressors = np.split(columns, [len(raw)])
            white = Inverse.of(net @ net.T, LOST * rows.nobs)
            return cls(white.root[:, white.kept].T @ net, endogenous, regressors, spare)

        panels = partialled_panels(rows)
        within, spare = _residuals(targets, part, panels, inner)
        found = split(within, spare)
        if not (design.absorbed and endogenous[: rows.n_curves].any()):
            return found
        levelled = part.with_columns(np.vstack([part.columns, rows.roots]))
        whole, _ = _residuals(targets, levelled, panels, Regression)
        return replace(found, between=split(whole - within, rows.nobs))


def _residuals(
    targets: Floats, controls: Rows, panels: int, regress: Regress
) -> tuple[Floats, float]:
    """Return the targets net of all the controls' columns, and the freedom left."""
    columns = np.vstack([controls.columns, targets, 0 * targets[0]])
    regression = regress(System.coarse(controls.with_columns(columns), panels))
    gram = regression.grams()[0][:-1, :-1]
    size = len(gram) - len(targets)
    maps = np.eye(len(gram))[:, size:]
    if size:
        maps[:size] = -pseudo_inverse(gram[:size, :size]) @ gram[:size, size:]
    return np.array([*map(regression.fitted, maps.T)]), regression.nobs - size


def _scaled(design: Design, rows: Rows) -> Floats:
    """Sort, weight and scale the instruments, centred if the model has a level."""
    assert design.instruments is not None
    values = design.instruments[:, rows.order]
    if rows.spans_constant:
        values -= np.average(values, axis=1, weights=rows.weights)[:, None]
    values *= rows.roots
    scale = np.sqrt(np.mean(values**2, axis=1, keepdims=True))
    return values / np.where(scale > 0, scale, 1)


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The rows whose errors may go with a row's own.

    Attributes
    ----------
    groupings : tuple of Groups
        None, the clusters or periods, or two factors followed by their pairs.
    lags : int
        How many periods on each side count too.
    nested : int
        The fixed effects that lie within the clusters.
    alike : bool
        Whether the errors are assumed to have one variance.
    """

    groupings: tuple[Groups, ...] = ()
    lags: int = 0
    nested: int = 0
    alike: bool = False

    def sums(self, values: Floats) -> Floats:
        """Sum the values over each row's neighbours, itself among them."""
        if not self.groupings:
            return values
        sums = np.zeros(len(values))
        for groups, sign in zip(self.groupings, (1, 1, -1), strict=False):
            totals = groups.totals(values)
            if self.lags:
                running = np.pad(np.append(0, totals.cumsum()), self.lags, "edge")
                totals = running[2 * self.lags + 1 :] - running[: groups.count]
            sums += sign * totals[groups.codes]
        return sums


@dataclass(frozen=True, eq=False)
class FirstStage:
    """One instrument for each endogenous column.

    Attributes
    ----------
    endogenous : ndarray of bool, of shape (p + q,)
    predictions : ndarray of shape (endogenous columns, n)
        Without the rows' weights.
    inflation : ndarray
        A left-out prediction holds the other rows' errors, and so two rows' scores
        covary. That multiplies their sum's variance by at most this: one plus the
        prediction's sampling variance over its sum of squares.
    design_effects : ndarray
        That sampling variance over the classical one, and at least one.
    varies : ndarray of bool
        Whether the instruments' coefficients vary along the index.
    """

    endogenous: Bools
    predictions: Floats
    inflation: Floats
    design_effects: Floats
    varies: Bools

    @classmethod
    def fit(
        cls,
        rows: Rows,
        instruments: Instruments,
        neighbours: Neighbours,
        units: Sequence[Groups],
    ) -> FirstStage:
        """Predict each endogenous column; `units` are the absorbed factors."""
        columns, smooths = (
            np.flatnonzero(instruments.endogenous).tolist(),
            smooths_of(rows),
        )
        stages = [
            _Stage.choose(rows, instruments, column, x)
            for column, x in zip(columns, instruments.regressors, strict=True)
        ]
        # Then the predictions span the instruments, whatever their coefficients.
        kinds = {smooths[c] if c < len(smooths) else None for c in columns}
        count = len(instruments.values)
        exact = count == 1 or (count == len(columns) and len(kinds) == 1)
        # Partialling out spreads a row's error over others, which are not left out.
        spread = (rows.nobs - neighbours.nested) / max(instruments.spare, 1)
        found = [
            stage.predict(x, neighbours, spread, not exact or stage.varies)
            for stage, x in zip(stages, instruments.regressors, strict=True)
        ]
        predictions, inflation, effects = map(np.array, zip(*found, strict=True))
        if between := instruments.between:
            # A unit's own level of a regressor, times a curve, is no fixed effect.
            apart = Neighbours((max(units, key=lambda each: each.count),))
            for k in np.flatnonzero(np.less(columns, rows.n_curves)):
                predictions[k] += _validated(
                    between.values, between.regressors[k], apart
                )
        varies = np.array([stage.varies for stage in stages])
        return cls(
            instruments.endogenous, predictions / rows.roots, inflation, effects, varies
        )

    @classmethod
    def in_sample(cls, rows: Rows, instruments: Instruments) -> FirstStage:
        """Return the plain projections, scaled as the regressors are."""
        values = instruments.values
        fitted = instruments.regressors @ values.T @ values
        scale = np.sqrt(np.mean(fitted**2, axis=1, keepdims=True)).clip(1e-150)
        ones = np.ones(len(fitted))
        return cls(
            instruments.endogenous, fitted / scale / rows.roots, ones, ones, ones == 0
        )


@dataclass(frozen=True, eq=False)
class _Stage:
    """A regression on the instruments times some functions of the index.

    Attributes
    ----------
    values : ndarray of shape (m, n)
    functions : ndarray of shape (k, n)
        The first is one.
    root : ndarray of shape (k * m, k * m)
        Its square is the inverse of the penalised cross products.
    """

    values: Floats
    functions: Floats
    root: Floats

    @classmethod
    def constant(cls, values: Floats) -> _Stage:
        """Give each of some orthonormal instruments one coefficient."""
        return cls(values, np.ones((1, values.shape[1])), np.eye(len(values)))

    @classmethod
    def choose(
        cls, rows: Rows, instruments: Instruments, column: int, x: Floats
    ) -> _Stage:
        """Let a curve's first stage vary with its index, if BIC says that it does."""
        values, m = instruments.values, len(instruments.values)
        constant = cls.constant(values)
        if column >= rows.n_curves:
            return constant
        functions = np.vstack([constant.functions, _prior_functions(rows, column)])
        size = m * len(functions)
        gram = np.zeros((size + 1, size + 1))
        for part in row_slices(len(x), size):
            products = (functions[:, None, part] * values[:, part]).reshape(size, -1)
            block = np.vstack([products, x[part]])
            gram += block @ block.T
        net = gram[m:, m:] - gram[m:, :m] @ gram[:m, m:]
        if not (variance := _prior_variance(net, instruments.spare - m, rows.nobs)):
            return constant
        precision = np.repeat([0, 1 / variance], [m, size - m])
        upper = linalg.cholesky(gram[:-1, :-1] + np.diag(precision))
        return cls(values, functions, linalg.solve_triangular(upper, np.eye(size)))

    @property
    def varies(self) -> bool:
        """Whether the instruments' coefficients vary."""
        return len(self.functions) > 1

    def columns(self) -> Iterator[Floats]:
        """Yield the columns whose outer products add up to the hat matrix."""
        if not self.varies:
            yield from self.values
            return
        for each in self.root.T:
            mixed = each.reshape(len(self.functions), -1) @ self.values
            yield np.einsum("kn,kn->n", mixed, self.functions)

    def predict(
        self, x: Floats, neighbours: Neighbours, spread: float, leave_out: bool
    ) -> tuple[Floats, float, float]:
        """Return what `FirstStage` holds for one regressor."""
        fitted = sum((q * (q @ x) for q in self.columns()), np.zeros(len(x)))
        residuals, own = x - fitted, np.zeros(len(x))
        noise = trace = 0.0
        for q in self.columns():
            own += q * neighbours.sums(q * x)
            noise += float((scores := q * residuals) @ neighbours.sums(scores))
            trace += float(q @ q)
        classical = trace * float(np.mean(residuals**2))
        if neighbours.alike or noise < classical:
            noise = classical
        effect = noise / classical if classical else 1.0
        if not leave_out:
            return fitted, 1.0, effect
        fitted -= spread * own
        return fitted, 1 + spread * noise / float(fitted @ fitted + 1e-150), effect


def _validated(values: Floats, x: Floats, neighbours: Neighbours) -> Floats:
    """Return a left-out prediction, shrunk by as much as it fails to predict."""
    fitted, *_ = _Stage.constant(values).predict(x, neighbours, 1.0, leave_out=True)
    return fitted * np.clip(fitted @ x / (fitted @ fitted + 1e-150), 0, 1)


def _prior_functions(rows: Rows, curve: int) -> Floats:
    """Return a curve's coarse functions, each times its prior standard deviation.

    Those that the curve leaves unpenalised are shrunk as its smoothest bend is.
    """
    own = rows.with_columns(rows.columns[[curve, -1]], curves=(rows.curves[curve],))
    system = System.coarse(own, VARYING_PANELS)
    roughness = system.penalties.sum(axis=0)
    least = roughness[roughness > 0].min() if roughness.any() else 1.0
    functions = system.regressors(rows.u, np.ones((1, len(rows))))
    return (functions * np.sqrt(least / roughness.clip(least))).T


def _prior_variance(gram: Floats, df: float, nobs: int) -> float:
    """Return the ridge's variance by REML, or zero if BIC prefers that.

    `gram` holds the cross products of its columns and, last, of the response.
    """
    sizes, axes = np.linalg.eigh(gram[:-1, :-1])
    if not (gram[-1, -1] > LOST * nobs and sizes[-1] > LOST and df > 0):
        return 0.0
    variances = np.geomspace(1e-3, 1e7, 201)[:, None] / sizes[-1]
    gains = 1 + variances * sizes.clip(0)
    explained = (variances / gains) @ (axes.T @ gram[:-1, -1]) ** 2 / gram[-1, -1]
    deviances = df * np.log((1 - explained).clip(LOST)) + np.log(gains).sum(axis=1)
    best = deviances.argmin()
    return float(variances[best, 0]) if deviances[best] < -np.log(nobs) else 0.0
