"""The sandwich, and its correction under the working model of the errors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.fit import Estimands, Fit
from svcmstats.core.groups import Groups
from svcmstats.core.influence import Influence, PanelInfluence
from svcmstats.core.linalg import nearest_correlation, variances
from svcmstats.core.scores import grouped_meat
from svcmstats.exceptions import IdentificationError
from svcmstats.inference.calibration import (
    UNSEEN,
    Calibration,
    Moments,
    row_noise,
)
from svcmstats.inference.errors import ErrorModel
from svcmstats.inference.level import hidden_level, level_scores
from svcmstats.inference.working import WorkingModel
from svcmstats.spline.engine import SplineFit

# The working model counts as this many degrees of freedom about any one variance. Its
# errors from unit to unit, or point to point, are then about sqrt(2 / 8), or a half.
WORKING_DOF = 8.0
# With statsmodels' two-way errors, a variance under this share of the larger one-way
# variance has collapsed by chance, and gives way to that one.
COLLAPSED = 0.25


class Assessed(NamedTuple):
    """Estimated variances, and the degrees of freedom that they rest on."""

    variances: Floats
    dof: Floats


class Pooled(NamedTuple):
    """The sandwich over the working variance, summed over some estimates."""

    ratio: float
    dof: float


def doubted(dof: Any, doubt: Any) -> Any:
    """Return the degrees of freedom of a variance whose log is that much noisier.

    The log of a chi-square has a variance of about ``2 / (dof - 1)``, and `doubt` is
    the variance to add to it.
    """
    spare = np.maximum(dof - 1, 0)
    return dof - spare + spare / (1 + spare * doubt / 2)


class Sandwich:
    """Covariances of one fit's estimates under one model of the errors.

    Parameters
    ----------
    companion : SplineFit, optional
        For a fit that is no spline, a spline with as many degrees of freedom. That
        one's estimates are the `shadow` of these, and give their corrections.
    """

    def __init__(
        self,
        fit: Fit,
        errors: ErrorModel,
        working: WorkingModel,
        companion: SplineFit | None = None,
    ) -> None:
        if (df_resid := fit.df_resid) < 0.1:
            raise IdentificationError(
                f"The fit uses {fit.rank:.1f} degrees of freedom, and {fit.rows.nobs} "
                "rows leave none for its errors. Use more rows, fewer terms or more "
                "smoothing."
            )
        self.fit, self.errors = fit, errors
        self.working, self.companion = working, companion
        self.errors = errors.settled(fit.rows, lambda: self.residuals)
        self.dof = self.errors.dof(df_resid)

    def __getstate__(self) -> dict[str, object]:
        cached = "_known", "_calibrations"
        return {name: value for name, value in vars(self).items() if name not in cached}

    def cov(
        self,
        estimands: Estimands,
        shadow: Estimands | None = None,
        *,
        bias: bool = True,
        fit: Fit | None = None,
    ) -> Floats:
        """Return the estimates' covariance, which is positive semi-definite.

        `bias` adds the engine's allowance for it. `fit` is the fit that made the
        estimates, if that was `Fit.flexible`.
        """
        loadings, influence = estimands.loadings, estimands.influence
        cov = loadings @ self.raw_meat(influence) @ loadings.T
        if len(self.errors.groups) > 1 or not self.errors.conventional:
            deviations = np.sqrt(self._sampling(estimands, shadow).variances)
            cov = nearest_correlation(cov) * np.outer(deviations, deviations)
        root = self._added(estimands, fit, bias)
        return (cov + cov.T) / 2 + root @ root.T

    def assess(
        self,
        estimands: Estimands,
        shadow: Estimands | None = None,
        *,
        bias: bool = True,
        fit: Fit | None = None,
        pooled: Pooled | None = None,
    ) -> Assessed:
        """Return the diagonal of `cov`, with degrees of freedom.

        The values of a curve rest on few units each. Given the curve's `pooled` ratio,
        each variance is averaged with the working one times that ratio, by their
        degrees of freedom (as in Smyth 2004).
        """
        if pooled is None:
            found = self._sampling(estimands, shadow)
        else:
            local, mismatch, doubt = self._corrected(estimands, shadow)
            total = local.dof + WORKING_DOF
            leaning = pooled.ratio * self._working_variances(estimands)
            blend = (local.dof * local.variances + WORKING_DOF * leaning) / total
            dof = np.minimum(total, np.maximum(local.dof, pooled.dof))
            found = Assessed(blend, doubted(dof, doubt + 2 * mismatch / WORKING_DOF))
        root = self._added(estimands, fit, bias)
        return found._replace(variances=found.variances + (root**2).sum(axis=1))

    def pool(self, estimands: Estimands, shadow: Estimands | None = None) -> Pooled:
        """Compare the sum of the estimates' variances with the working model's."""
        if self.errors.ample:
            return Pooled(1.0, self.dof)
        if not (expected := self._working_variances(estimands).sum()) > 0:
            return Pooled(1.0, self.dof)
        raw = np.sum(self._raw_variances(estimands), axis=1, keepdims=True)
        if not self.errors.groups:
            noise = row_noise(self.fit, self.working, estimands, expected)
            return Pooled(
                float(raw[0, 0] / expected), 1 / float(noise[0] + 1 / self.dof)
            )
        loadings = self._visible(shadow or estimands)
        moments = [each.summed(loadings) for each in self._calibrations]
        found, *_ = self._rescaled([*raw], np.array([expected]), moments)
        return Pooled(float(found.variances[0] / expected), float(found.dof[0]))

    @property
    def pools(self) -> bool:
        """Whether a curve's value may rest on so few units as to need its pool."""
        robust = self.errors.allows_unequal_variances
        needy = self.errors.groups or (robust and self.fit.totals.heavy)
        return bool(needy) and not self.errors.ample

    def pool_evenly(
        self, estimands: Estimands, shadow: Estimands | None
    ) -> Pooled | None:
        """Pool some values of a curve, each counting alike; None if none is known."""
        expected = self._working_variances(estimands)
        known = ~np.isnan(estimands.value) & (expected > 0)
        scale = np.diag(known / np.sqrt(np.where(known, expected, 1)))[known]
        if not len(scale):
            return None
        return self.pool(estimands.combine(scale), shadow and shadow.combine(scale))

    def steady_cov(
        self, estimands: Estimands, fit: Fit, pooled: Pooled | None
    ) -> Floats:
        """Return a covariance whose shape has full rank, however few the units."""
        if pooled is None:
            return self.cov(estimands, fit=fit)
        loadings, root = estimands.loadings, self._added(estimands, fit, True)
        meat = pooled.ratio * self._visible_meat(estimands.influence)
        return loadings @ meat @ loadings.T + root @ root.T

    def seen_under(self, estimands: Estimands, inverse: Floats) -> float:
        """Return the share of a summed variance that another fit's residuals show."""
        if self.errors.ample:
            return 1.0
        coarsest = min(self._calibrations, key=lambda each: each.units)
        other = replace(coarsest, inverse=inverse)
        return float(other.summed(self._visible(estimands)).seen[0])

    def moments(self, estimands: Estimands) -> list[Moments]:
        """Return how each grouping's sandwich behaves, for a spline's estimates."""
        loadings = self._visible(estimands)
        return [each.each(loadings) for each in self._calibrations]

    @cached_property
    def residuals(self) -> Floats:
        """The residuals at hand, as the covariance type adjusts them."""
        return self.errors.residuals(self.fit)

    def _sampling(self, estimands: Estimands, shadow: Estimands | None) -> Assessed:
        """Return the variances that are reported, before any allowance for bias."""
        if not self.errors.conventional:
            found, mismatch, doubt = self._corrected(estimands, shadow)
            # A unit whose variance the sandwich cannot show is one observation of it.
            dof = np.minimum(found.dof, (1 / mismatch.clip(1e-12)).clip(1))
            return found._replace(dof=doubted(dof, doubt))
        raw, *others = self._raw_variances(estimands)
        if others:
            both, larger = raw + others[0] - others[1], np.maximum(raw, others[0])
            raw = np.where(both < COLLAPSED * larger, larger, both)
        return Assessed(raw, np.full(len(raw), self.dof))

    def _corrected(
        self, estimands: Estimands, shadow: Estimands | None
    ) -> tuple[Assessed, Floats, Floats]:
        """Return variances that are unbiased under the working model.

        Also return their `Moments.mismatch`, and the variance that doubt about the
        persistence adds to their logs.
        """
        raw, working = (
            self._raw_variances(estimands),
            self._working_variances(estimands),
        )
        if not self.errors.groups:
            noise = row_noise(self.fit, self.working, estimands, working)
            dof = np.clip(1 / noise.clip(1e-12) - 1, 1e-3, self.dof)
            return Assessed(raw[0], dof), 0 * dof, 0 * dof
        return self._rescaled(raw, working, self.moments(shadow or estimands))

    def _rescaled(
        self, raw: list[Floats], working: Floats, moments: list[Moments]
    ) -> tuple[Assessed, Floats, Floats]:
        """Do as `_corrected`, given each grouping's sandwich and how it behaves."""
        found = []
        for each, own, groups in zip(moments, raw, self.errors.groups, strict=False):
            unscaled = own / self._factor(groups)
            found.append((unscaled + UNSEEN * working) / each.seen)
        shares = np.array(found) / np.sum(found, axis=0).clip(1e-300)
        noise = np.sum(shares**2 * [each.noise for each in moments], axis=0)
        mismatch = np.sum(shares**2 * [each.mismatch for each in moments], axis=0)
        doubt = np.zeros(len(noise))
        if (correlation := self.working.correlation) is not None:
            # The long-run variance goes as exp(2 z), and so does what the lags miss.
            missed = (1 - moments[0].seen).clip(0)
            doubt = (2 * correlation.persistence_error * missed) ** 2
        if len(found) > 1:
            # The larger one-way variance is a floor (MacKinnon, Nielsen and Webb).
            found.append(found[0] + found[1] - raw[2])
            noise *= (
                np.sum(found[:2], axis=0) / np.max(found, axis=0).clip(1e-300)
            ) ** 2
        dof = np.minimum(1 / noise.clip(1e-12), self.fit.df_resid)
        return Assessed(np.max(found, axis=0), dof), mismatch, doubt

    def _added(self, estimands: Estimands, fit: Fit | None, bias: bool) -> Floats:
        """Return a root of what smoothing bias and the hidden level add."""
        loadings, influence, fit = (
            estimands.loadings,
            estimands.influence,
            fit or self.fit,
        )
        parts = [loadings[:, :0]]
        if bias:
            pull = self._once(
                influence, ("bias", fit is self.fit), lambda: self._pull(fit, influence)
            )
            parts.append(loadings * np.sqrt(pull))
        if self.errors.nested:
            level = self._once(
                influence, "level", lambda: hidden_level(self.fit, self.errors)
            )
            parts.append(loadings @ self._level_scores(influence)[:, None] * level)
        return np.hstack(parts)

    def _pull(self, fit: Fit, influence: Influence) -> Floats:
        """Return the variance that the penalty's pull adds to the scores."""
        if not self.errors.groups or self.errors.ample:
            return fit.bias_variance(self._meats(influence)[0])
        guards = np.array([each.ratio for each in self.guards])
        return fit.bias_variance(self.working_meat(influence), guards)

    @cached_property
    def guards(self) -> list[Pooled]:
        """For each penalty, the pool of the coefficients that it is about to shrink."""
        return [self.pool(each) for each in self.fit.margins()]

    def _raw_variances(self, estimands: Estimands) -> list[Floats]:
        meats = self._meats(estimands.influence)
        return [variances(estimands.loadings, meat) for meat in meats]

    def _working_variances(self, estimands: Estimands) -> Floats:
        return variances(estimands.loadings, self._visible_meat(estimands.influence))

    def raw_meat(self, influence: Influence) -> Floats:
        """Return the middle of the sandwich, before it is corrected."""
        meats = self._meats(influence)
        meat = meats[0] if len(meats) == 1 else meats[0] + meats[1] - meats[2]
        if self.errors.conventional:
            return meat
        # The least part of the working meat gives an unseen estimate a correlation.
        return meat + UNSEEN * self.working_meat(influence)

    def working_meat(self, influence: Influence) -> Floats:
        """Return the scores' covariance under the working model."""
        if self.errors.ample:
            return self._meats(influence)[0]
        rows, plain = self.fit.rows, self.fit.known_gram(influence)
        return self._once(
            influence, "working", lambda: self.working.meat(rows, influence, plain)
        )

    def _visible_meat(self, influence: Influence) -> Floats:
        """Return that covariance, less the part that is any hidden level's."""
        fit, working, meat = self.fit, self.working, self.working_meat(influence)
        if not self.errors.nested:
            return meat

        def find() -> Floats:
            # Remove from each row its share of the mean, on both sides.
            scores, rows = self._level_scores(influence), fit.rows
            mean = scores / rows.sums[-1]
            variance = working.deviations(rows, 2)() * working.scale
            weighted = level_scores(rows, influence, variance)
            half = np.outer(mean, weighted - mean * (variance @ rows.roots**2) / 2)
            return meat - half - half.T

        return self._once(influence, "visible", find)

    def _level_scores(self, influence: Influence) -> Floats:
        return self._once(
            influence, "ones", lambda: level_scores(self.fit.rows, influence)
        )

    def _visible(self, estimands: Estimands) -> Floats:
        """Return a spline's loadings, less the part that is the hidden level."""
        spline = self.spline
        loadings = estimands.loadings[:, : spline.system.size]
        if not self.errors.nested:
            return loadings
        scores = self._level_scores(spline.influence)[:-1]
        level = spline.solution.inverse @ scores / spline.rows.sums[-1]
        return loadings - np.outer(loadings @ scores, level)

    @property
    def spline(self) -> SplineFit:
        """The fit, or else its companion."""
        spline = self.companion or self.fit
        assert isinstance(spline, SplineFit)
        return spline

    @cached_property
    def _calibrations(self) -> list[Calibration]:
        working, errors = self.working, self.errors
        return [
            Calibration.build(
                self.spline, errors, working, groups, working.within(groups)
            )
            for groups in errors.groups
        ]

    def _factor(self, groups: Groups | None) -> float:
        return self.errors.factor(self.fit, groups)

    def _meats(self, influence: Influence) -> list[Floats]:
        """Return statsmodels' middle of the sandwich, for each grouping."""

        def find() -> list[Floats]:
            groupings = self.errors.groupings
            return [
                self._factor(each) * self._meat(influence, each) for each in groupings
            ]

        return self._once(influence, "meats", find)

    def _meat(self, influence: Influence, groups: Groups | None) -> Floats:
        rows, lags = self.fit.rows, self.errors.maxlags or 0
        if groups is not None and (lags or groups.count < rows.nobs):
            return grouped_meat(rows, influence, lambda: self.residuals, groups, lags)
        if isinstance(influence, PanelInfluence) and influence.suits_moments(
            shared=True
        ):
            # One pass serves every estimate that is made of these features.
            features = influence.features
            cross = self._once(
                features,
                "cross",
                lambda: rows.total(lambda: features.cross(self.residuals)),
            )
            return influence.project(cross)
        return rows.total(lambda: influence.gram(self.residuals))

    def _once(self, owner: object, key: object, find: Callable[[], Any]) -> Any:
        """Return what `find` gives, and keep it for as long as its owner lives."""
        known = self._known.setdefault(owner, {})
        if key not in known:
            known[key] = find()
        return known[key]

    @cached_property
    def _known(self) -> WeakKeyDictionary[Any, dict[object, Any]]:
        return WeakKeyDictionary()
