"""The one covariance routine: sums of influence rows times residuals."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Estimands, Fit
from svcmstats.core.groups import Groups
from svcmstats.core.influence import Influence, PanelInfluence
from svcmstats.core.scores import grouped_meat
from svcmstats.exceptions import IdentificationError
from svcmstats.inference.errors import ErrorModel
from svcmstats.inference.level import hidden_level, level_scores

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
        if (df_resid := fit.df_resid) < 0.1:
            raise IdentificationError(
                f"The fit uses {fit.rank:.1f} degrees of freedom, and {fit.rows.nobs} "
                "rows leave none for its errors. Use more rows, fewer terms or more "
                "smoothing."
            )
        if self._automatic_lags:
            self.errors = errors.with_lags(fit.rows, self._multiplier())
        self.dof = self.errors.dof(df_resid)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_meats"}

    @cached_property
    def _meats(self) -> WeakKeyDictionary[Any, dict[object, Any]]:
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
            known, fit = self._meats[estimands.influence], fit or self.fit
            if (key := fit is self.fit) not in known:
                known[key] = fit.bias_variance(meat)
            meat = meat + known[key]
        cov = loadings @ meat @ loadings.T
        if self.errors.nested:
            hidden = loadings @ self._hidden(estimands.influence)
            cov += np.outer(hidden, hidden)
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

    def _hidden(self, influence: Influence) -> Floats:
        """Return what one standard error of the hidden level adds to the scores."""
        if "level" not in (known := self._meats[influence]):
            error = hidden_level(self.fit, self.errors)
            known["level"] = error * level_scores(self.fit.rows, influence)
        return known["level"]

    def local_dof(self, estimands: Estimands, curve: int | None) -> Floats:
        """Return Student's degrees of freedom; a curve's rest on the units near it."""
        fit, errors = self.fit, self.errors
        units = errors.independent_units(fit.rows.nobs)
        if curve is None or errors.kind == "nonrobust" or units > 2000 * fit.edf[curve]:
            return np.full(len(estimands.value), self.dof)
        meat = self._meat(estimands.influence, self.coarsest, curve)
        most = 0.4 if errors.groups else 0.25
        share = _variances(estimands.loadings, meat).clip(1e-12, most)
        return np.minimum(1 / share - 1, self.dof)

    def shortfall(self, curves: Sequence[int]) -> float:
        """Return the factor by which Bartlett's weights understate a slope's variance.

        It holds if the slope's scores are an AR(1), and is 1 without automatic lags.
        """
        if not self._automatic_lags:
            return 1.0
        rho = max(self._slope_persistence[list(curves)].max(initial=0), 0)
        span = (self.errors.maxlags or 0) + 1
        return 1 / max(1 - 2 * rho * (1 - rho**span) / (1 - rho**2) / span, 0.25)

    @cached_property
    def _slope_persistence(self) -> Floats:
        rows, residuals = self.fit.rows, self._multiplier()
        middles = [spread.median for spread in rows.spreads]

        def scores() -> Iterator[Floats]:
            counted = residuals() * ~self.fit.sparse
            for shift, index in zip(self._shifts, rows.index_of, strict=True):
                yield shift * (rows.u[index] - middles[index]) * counted

        return self.errors.persistence(rows, scores)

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
            return np.full(len(fit.rows), np.sqrt(fit.scale))
        exact = np.flatnonzero(fit.leverage > INTERPOLATED)
        residuals = 1 - fit.leverage
        residuals[exact] = 1
        if kind != "HC3":
            residuals **= 0.5 if kind == "HC2" else 0
        elif self.tame:
            wild = np.flatnonzero(residuals < TAME)
            residuals[wild] = np.sqrt(residuals[wild] * TAME)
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
        if self._held_out is None:
            return 0.0
        share = (3 / 4 if self.errors.kind == "HAC" else 1 / 2) * min(
            self._beyond_lines, 1
        )
        return share * self._held_out() * ~self.fit.sparse

    @cached_property
    def _held_out(self) -> Callable[[], Floats] | None:
        fit, errors = self.fit, self.errors
        if not errors.groups or self._beyond_lines < 1e-6:
            return None
        if errors.kind == "cluster":
            sizes = fit.rows.total(
                lambda: [each.totals(None) for each in errors.groups]
            )
            fewest = min(each.sum() ** 2 / (each @ each) for each in sizes)
            if fewest > MANY_CLUSTERS * fit.edf.sum():
                return None
        folds = errors.folds(fit.rows)
        assert folds is not None
        return fit.hold_out(folds)

    @cached_property
    def _beyond_lines(self) -> float:
        """The curves' degrees of freedom in excess of straight lines."""
        return float((self.fit.edf - 2 + self.fit.rows.centred).clip(0).sum())

    @cached_property
    def _groupings(self) -> list[Groups | None]:
        groups = self.errors.groups
        if len(groups) < 2:
            return [groups[0] if groups else None]
        return [*groups, groups[0].cross(groups[1])]

    def _multiplier(self, shift: int | None = None) -> Callable[[], Floats]:
        """Return what gives the residuals, or a curve's shift, of the rows at hand."""
        if shift is not None:
            return lambda: self._shifts[shift]
        _ = self._held_out  # the folds are refitted once, from the whole sample
        return lambda: self.residuals

    def _meat(
        self, influence: Influence, groups: Groups | None, shift: int | None = None
    ) -> Floats:
        known, rows = self._meats.setdefault(influence, {}), self.fit.rows
        if (groups, shift) in known:
            return known[groups, shift]
        multiplier, lags = self._multiplier(shift), self.errors.maxlags or 0
        if groups is not None and (lags or groups.count < rows.nobs):
            found = grouped_meat(rows, influence, multiplier, groups, lags)
        elif isinstance(influence, PanelInfluence) and influence.suits_moments(
            shared=shift is None
        ):
            # One pass serves every estimate that is made of these features.
            features = influence.features
            crosses = self._meats.setdefault(features, {})
            if shift not in crosses:
                for other in set(crosses) - {None}:  # many curves' would fill memory
                    del crosses[other]
                crosses[shift] = rows.total(lambda: features.cross(multiplier()))
            found = influence.project(crosses[shift])
        else:
            found = rows.total(lambda: influence.gram(multiplier()))
        return known.setdefault((groups, shift), found)


def _variances(loadings: Floats, meat: Floats) -> Floats:
    return np.einsum("ij,ij->i", loadings @ meat, loadings)
