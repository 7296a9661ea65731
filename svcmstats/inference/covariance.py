"""The one covariance routine: sums of influence rows times residuals."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from svcmstats._types import Floats
from svcmstats.fit import Estimands, Fit
from svcmstats.inference.errors import ErrorModel, Groups
from svcmstats.influence import Influence

# Past this leverage a row is fitted exactly, and its residual says nothing.
INTERPOLATED = 0.999
TAME = 0.7
# With this many clusters for each degree of freedom, curves bend towards none.
MANY_CLUSTERS = 200


class Sandwich:
    """Covariances of one fit's estimates under one model of the errors.

    With `tame`, HC3 inflates a row's variance by at most ``1 / TAME`` beyond HC2.
    """

    def __init__(self, fit: Fit, errors: ErrorModel, tame: bool = False) -> None:
        self.fit, self.errors, self.tame = fit, errors, tame
        self._automatic_lags = errors.kind == "HAC" and errors.maxlags is None
        if self._automatic_lags:
            self.errors = errors.with_lags(fit.rows, self.residuals)
        self.dof = self.errors.dof(fit.df_resid)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_meats"}

    @cached_property
    def _meats(self) -> WeakKeyDictionary[Influence, dict[object, Floats]]:
        return WeakKeyDictionary()

    def cov(
        self, estimands: Estimands, *, bias: bool = True, fit: Fit | None = None
    ) -> Floats:
        """Return the estimates' covariance, with the engine's allowance for `bias`.

        `fit` is the fit that made them, if that was `Fit.flexible`.
        """
        loadings = estimands.loadings
        meats = [
            self.correction(groups) * self._meat(estimands.influence, groups)
            for groups in self._groupings
        ]
        meat = meats[0] + meats[1] - meats[2] if len(meats) == 3 else meats[0]
        if bias:
            meat = meat + (fit or self.fit).bias_variance(meat)
        cov = loadings @ meat @ loadings.T
        if len(meats) == 3:
            # A difference of three estimates can fall to zero or below by chance.
            one_way = np.maximum(*(_variances(loadings, each) for each in meats[:2]))
            collapsed = np.flatnonzero(cov.diagonal() < one_way / 4)
            cov[collapsed, collapsed] = one_way[collapsed]
        return (cov + cov.T) / 2

    def correction(self, groups: Groups | None) -> float:
        """Return statsmodels' small-sample factor, at the effective rank."""
        errors, nobs, df_resid = self.errors, self.fit.rows.nobs, self.fit.df_resid
        if groups is None:
            return nobs / df_resid if errors.kind == "HC1" else 1.0
        df_resid += self._beyond_lines  # `unbending` has allowed for those
        df_resid += errors.nested
        if errors.kind == "HAC" and not errors.is_panel:
            return nobs / df_resid if errors.use_correction else 1.0
        if errors.use_correction is False:
            return 1.0
        return groups.count / (groups.count - 1) * (nobs - 1) / df_resid

    def concentration(self, estimands: Estimands, curve: int) -> Floats:
        """Return one over the number of independent units behind each curve value.

        The units' shares in the response to a shift of the curve add up to one, and
        this is the sum of their squares.
        """
        meat = self._meat(estimands.influence, self.coarsest, curve)
        return _variances(estimands.loadings, meat)

    def hidden_level(self, curve: int) -> float:
        """Return the error in a varying intercept's level that clusters cannot see.

        Effects within clusters make every cluster's residuals add up to zero, so the
        noise in the mean error is measured from single rows.
        """
        rows = self.fit.rows
        if not self.errors.nested or rows.centred[curve]:
            return 0.0
        roots = rows.roots
        x = rows.x[curve] / roots
        if np.ptp(x) > 1e-9 * abs(x[0]):
            return 0.0
        squares = (roots * self.fit.residuals) ** 2 / (1 - self.fit.leverage).clip(0.25)
        error = np.sqrt(squares.sum())
        if rows.working is not None:
            # The logs of noisy multiplicative effects also bias their mean.
            codes = max(self.errors.groups, key=lambda each: each.count).codes
            ratios = np.bincount(codes, squares) / np.bincount(codes, roots**2)
            error = np.hypot(error, ratios.sum() / 2)
        unit = rows.scaling.transform[curve, curve] / abs(x[0])
        return float(error / (roots @ roots) * unit)

    def shortfall(self, curves: Sequence[int]) -> float:
        """Return the factor by which Bartlett's weights understate a slope's variance.

        It holds if the slope's scores are an AR(1), and is 1 without automatic lags.
        """
        if not self._automatic_lags:
            return 1.0
        rows, rho, span = self.fit.rows, 0.0, (self.errors.maxlags or 0) + 1
        for curve in curves:
            u = rows.u[rows.index_of[curve]]
            scores = self._shifts[curve] * (u - np.median(u)) * self.residuals
            rho = max(rho, self.errors.persistence(scores * ~self.fit.sparse))
        return 1 / max(1 - 2 * rho * (1 - rho**span) / (1 - rho**2) / span, 0.25)

    @property
    def coarsest(self) -> Groups | None:
        """The grouping with the fewest groups, which limits what can be known."""
        return min(self.errors.groups, key=lambda each: each.count, default=None)

    @cached_property
    def _shifts(self) -> list[Floats]:
        """Each curve's regressor, net of the other regressors."""
        rows = self.fit.net_rows
        inverse = np.linalg.pinv(rows.gram[:-1, :-1], hermitian=True)
        directions = rows.scaling.transform[: rows.n_curves]
        duals = directions @ inverse
        duals /= np.einsum("ij,ij->i", duals, directions)[:, None]
        return list(duals @ rows.columns[:-1])

    @cached_property
    def residuals(self) -> Floats:
        """The residuals as the covariance type adjusts them."""
        fit, kind = self.fit, self.errors.kind
        if kind == "nonrobust":
            return np.full(fit.rows.nobs, np.sqrt(fit.scale))
        exact = np.flatnonzero(fit.leverage > INTERPOLATED)
        residuals = 1 - fit.leverage
        residuals[exact] = 1
        residuals **= {"HC2": 0.5, "HC3": 1}.get(kind, 0)
        if kind == "HC3" and self.tame:
            np.maximum(residuals, np.sqrt(residuals * TAME), out=residuals)
        np.divide(fit.residuals, residuals, out=residuals)
        if self.errors.groups:
            residuals += self.unbending
        residuals[exact] = np.sqrt(fit.scale)
        return residuals

    @cached_property
    def unbending(self) -> Floats | float:
        """What to add to residuals, since curves bend towards each cluster's errors.

        Leaving out the row's cluster overshoots by about as much as the plain residual
        falls short, so this is half that change, as in HC2. A time block takes more,
        as its neighbours still give it away. It fades as the curves straighten, so
        that for lines statsmodels' correction alone remains.
        """
        fit, folds = self.fit, self.errors.folds(self.fit.rows)
        if folds is None or self._beyond_lines < 1e-6:
            return 0.0
        sizes = [np.bincount(each.codes) for each in self.errors.groups]
        fewest = min(each.sum() ** 2 / (each @ each) for each in sizes)
        if self.errors.kind == "cluster" and fewest > MANY_CLUSTERS * fit.edf.sum():
            return 0.0
        share = 3 / 4 if self.errors.kind == "HAC" else 1 / 2
        return (
            share
            * min(self._beyond_lines, 1)
            * fit.held_out_change(folds)
            * ~fit.sparse
        )

    @cached_property
    def _beyond_lines(self) -> float:
        """The curves' degrees of freedom in excess of straight lines."""
        return float((self.fit.edf - 2 + self.fit.rows.centred).clip(0).sum())

    @cached_property
    def _groupings(self) -> list[Groups | None]:
        groups = self.errors.groups
        if len(groups) < 2:
            return [groups[0] if groups else None]
        cells = groups[0].codes.astype(np.int64) * groups[1].count + groups[1].codes
        return [*groups, Groups.from_values("", cells)]

    def _meat(
        self, influence: Influence, groups: Groups | None, shift: int | None = None
    ) -> Floats:
        known = self._meats.setdefault(influence, {})
        if (groups, shift) not in known:
            multiplier = self.residuals if shift is None else self._shifts[shift]
            known[groups, shift] = meat(
                influence, multiplier, groups, self.errors.maxlags or 0
            )
        return known[groups, shift]


def meat(
    influence: Influence, residuals: Floats, groups: Groups | None, lags: int = 0
) -> Floats:
    """Sum the squared scores of rows or groups, with Bartlett weights up to `lags`."""
    if groups is None or (groups.count == len(residuals) and not lags):
        return influence.gram(residuals)
    total = np.zeros((influence.size, influence.size))
    sums = group_scores(influence, residuals, groups)
    for scores in _moving_sums(sums, lags, influence.size) if lags else sums:
        total += scores.T @ scores
    return total / (lags + 1)


def group_scores(
    influence: Influence, residuals: Floats, groups: Groups
) -> Iterator[Floats]:
    """Yield the groups' summed scores, in order, a cache's worth at a time."""
    rows, bounds = groups.layout
    by_rows = np.searchsorted(bounds, np.arange(0, len(rows), 2**15))
    by_groups = np.arange(0, groups.count, max(2**18 // max(influence.size, 1), 256))
    cuts = np.union1d(np.append(by_rows, groups.count), by_groups)
    for first, last in pairwise(cuts):
        own = bounds[first : last + 1]
        yield influence.sums(rows[own[0] : own[-1]], own - own[0], residuals)


def _moving_sums(chunks: Iterator[Floats], lags: int, size: int) -> Iterator[Floats]:
    """Yield the sum over every window of ``lags + 1`` periods that meets the sample.

    Two periods l apart share ``lags + 1 - l`` windows, which is Bartlett's weight.
    """
    running = np.zeros((lags + 1, size))
    for chunk in chunks:
        running = np.vstack([running[-lags - 1 :], chunk])
        np.cumsum(running[lags:], axis=0, out=running[lags:])
        yield running[lags + 1 :] - running[: -lags - 1]
    yield running[-1] - running[-lags - 1 : -1]


def _variances(loadings: Floats, meat: Floats) -> Floats:
    return np.einsum("ij,ij->i", loadings @ meat, loadings)
