"""The one routine from estimands to limits and p-values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from svcmstats._types import Floats
from svcmstats.core.fit import Estimands, Fit
from svcmstats.inference.anderson_rubin import (
    AndersonRubin,
    Identification,
    is_instrumented,
)
from svcmstats.inference.covariance import Pooled, Sandwich

# Gives some estimates from any fit of the model; with True, their less biased form.
Target = Callable[[Fit, bool], Estimands]
# Gives the target at some points, which have a row for each index.
Path = Callable[[Floats], Target]
# Estimates that are measured at one time.
CHUNK = 256


@dataclass(frozen=True)
class Intervals:
    """Estimates, with all that their limits and p-values need.

    Attributes
    ----------
    centre, spread : ndarray
        The less biased estimates on which the limits are centred, and their errors.
    least : ndarray
        The limits also hold the estimate's own interval with this error.
    dof : ndarray
        Student's degrees of freedom.
    length : float
        For limits that hold everywhere at once, the length of the curve's tube.
    tests : tuple of AndersonRubin
        Under instruments, those about `centre` and about `estimate`, whose inversion
        gives the limits.
    """

    estimate: Floats
    se: Floats
    centre: Floats
    spread: Floats
    least: Floats
    dof: Floats
    length: float = 0.0
    tests: tuple[AndersonRubin, ...] = ()

    @classmethod
    def join(cls, parts: Sequence[Intervals]) -> Intervals:
        """Put several sets of pointwise intervals end to end."""
        tests = zip(*(part.tests for part in parts), strict=True)
        joined = cls(*np.hstack([part.columns() for part in parts]))
        return replace(joined, tests=tuple(map(AndersonRubin.join, tests)))

    def critical(self, alpha: float) -> Floats:
        """Return the multiples of `spread` that the limits lie from `centre`."""
        return critical_values(self.length, self.dof, alpha)

    def limits(self, alpha: float) -> tuple[Floats, Floats]:
        """Return the lower and the upper confidence limits."""
        wide, own = self.critical(alpha), -special.stdtrit(self.dof, alpha / 2)
        margins = [(each, each) for each in (wide * self.spread, own * self.least)]
        for position, test in enumerate(self.tests):
            margins[position] = test.margins((wide, own)[position])
        (below, above), (least_below, least_above) = margins
        return (
            np.minimum(self.centre - below, self.estimate - least_below),
            np.maximum(self.centre + above, self.estimate + least_above),
        )

    @property
    def statistics(self) -> Floats:
        """The t statistics for zero, as far as both the intervals agree on them."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios: list[Floats] = [
                self.centre / self.spread,
                self.estimate / self.least,
            ]
        for position, test in enumerate(self.tests):
            ratios[position] = test.statistics((self.centre, self.estimate)[position])
        centred, own = ratios
        lesser = np.where(np.abs(own) < np.abs(centred), own, centred)
        return np.where(self.estimate * self.centre <= 0, 0.0, lesser)

    @property
    def pvalues(self) -> Floats:
        """The levels at which the pointwise limits just reach zero."""
        return 2 * special.stdtr(self.dof, -np.abs(self.statistics))

    def shifted(
        self, shift: Floats | float, error: Floats | float = 0.0, error_dof: float = 0.0
    ) -> Intervals:
        """Add a known amount, and noise of an independent standard `error`.

        If that error has more degrees of freedom, they draw these towards them by
        Satterthwaite's rule.
        """
        share = self.spread**2 / (self.spread**2 + np.square(error)).clip(1e-300)
        dof = np.minimum(self.dof / share.clip(1e-6) ** 2, error_dof)
        return replace(
            self,
            estimate=self.estimate + shift,
            se=np.hypot(self.se, error),
            centre=self.centre + shift,
            spread=np.hypot(self.spread, error),
            least=np.hypot(self.least, error) * (self.least > 0),
            dof=np.maximum(self.dof, dof),
            tests=tuple(test.widened(error) for test in self.tests),
        )

    def columns(self) -> Floats:
        """Return the arrays, from which all but `length` and `tests` is made again."""
        return np.array(
            [self.estimate, self.se, self.centre, self.spread, self.least, self.dof]
        )


def measure(
    sandwich: Sandwich,
    target: Target,
    *,
    debias: bool = True,
    pooled: Pooled | None = None,
    invert: bool = True,
) -> Intervals:
    """Measure some estimates; `pooled` is that of the curve on which they lie.

    With `debias`, the limits allow for smoothing bias: they are centred on the less
    biased estimates of the flexible fit, and have those estimates' variance. With
    `invert`, those of an instrumented fit hold however weak its instruments.
    """
    fit, plain = sandwich.fit, target(sandwich.fit, False)
    shadow = shadow_of(sandwich, target)
    base = fit.flexible if debias else fit
    centre = target(base, True) if debias else plain
    own = centred = sandwich.assess(plain, shadow, pooled=pooled)
    if (
        base is not fit
        or not np.array_equal(centre.loadings, plain.loadings)
        or centre.influence is not plain.influence
    ):
        centred = sandwich.assess(centre, shadow, fit=base, pooled=pooled)
    least = np.sqrt(own.variances) * (base is not fit)
    if pooled is not None and sandwich.errors.conventional:
        own = sandwich.assess(plain)
    se = np.where(np.isnan(plain.value), np.nan, np.sqrt(own.variances))
    spread = np.sqrt(centred.variances)
    found = Intervals(plain.value, se, centre.value, spread, least, centred.dof)
    if not (invert and is_instrumented(fit)):
        return found
    sets = [(base, centre, spread), (fit, plain, least)][: 1 + (base is not fit)]
    tests = (
        Identification.of(each, fit.df_resid).test(sandwich, values, errors**2, pooled)
        for each, values, errors in sets
    )
    return replace(found, tests=tuple(tests))


def inverted(
    sandwich: Sandwich, found: Intervals, parts: Iterable[Target]
) -> Intervals:
    """Add the tests that `invert` would, for very many estimates and without a pass.

    `parts` give the estimates, `CHUNK` at a time.
    """
    fit, base = sandwich.fit, sandwich.fit.flexible
    if not (is_instrumented(fit) and len(found.estimate)):
        return found
    sets = [(base, found.spread), (fit, found.least)][: 1 + (base is not fit)]
    models = [(Identification.of(each, fit.df_resid), se**2) for each, se in sets]
    tests = (
        [
            model.scaled_test(target(model.fit, False), total[i * CHUNK :][:CHUNK])
            for model, total in models
        ]
        for i, target in enumerate(parts)
    )
    return replace(
        found, tests=tuple(map(AndersonRubin.join, zip(*tests, strict=True)))
    )


def measure_path(
    sandwich: Sandwich,
    path: Path,
    points: Floats,
    grid: Floats,
    *,
    simultaneous: bool = False,
) -> Intervals:
    """Measure a function of the index at any number of points.

    `grid` traces the function over its whole range, where `simultaneous` limits hold.
    """
    base, whole, pooled = sandwich.fit.flexible, path(grid), None
    if sandwich.pools or simultaneous:
        traced = whole(base, True)
    if sandwich.pools:
        pooled = sandwich.pool_evenly(traced, shadow_of(sandwich, whole))
    parts = (points[:, i : i + CHUNK] for i in range(0, points.shape[1], CHUNK))
    intervals = Intervals.join(
        [measure(sandwich, path(p), pooled=pooled) for p in parts]
    )
    if not simultaneous:
        return intervals
    cov = sandwich.steady_cov(traced, base, pooled)
    return replace(intervals, length=tube_length(cov))


def covariance(sandwich: Sandwich, target: Target) -> Floats:
    """Return the joint covariance of some estimates."""
    return sandwich.cov(target(sandwich.fit, False), shadow_of(sandwich, target))


def shadow_of(sandwich: Sandwich, target: Target) -> Estimands | None:
    """Return the companion spline's estimates, if the sandwich has one."""
    return target(sandwich.companion, False) if sandwich.companion else None


def standard_errors(cov: Floats) -> Floats:
    """Return the roots of the diagonal, which rounding may leave just below zero."""
    return np.sqrt(cov.diagonal().clip(0))


def tube_length(cov: Floats) -> float:
    """Return the length of the shortest tree that joins the standardised estimates.

    They lie on a sphere. For a curve the tree is its path, and for a surface it gives
    Hunter's (1976) bound.
    """
    from scipy.sparse.csgraph import minimum_spanning_tree

    se = standard_errors(cov)
    cosines = cov[se > 0][:, se > 0] / np.outer(se[se > 0], se[se > 0])
    return float(minimum_spanning_tree(np.arccos(cosines.clip(-1, 1)) + 1e-7).sum())


def critical_values(length: float, dof: Floats, alpha: float) -> Floats:
    """Return the limits within which a whole standardised curve stays.

    By the tube formula (Sun and Loader 1994), one whose path on the sphere has length
    k leaves (-c, c) with probability at most ``k / pi * (1 + c**2 / dof) ** (-dof / 2)
    + P(|t| > c)``. The bound is tight at usual levels.
    """
    critical = -special.stdtrit(dof, alpha / 2)
    for _ in range(8 if length else 0):
        tail = special.stdtr(dof, -critical)
        tube = length / np.pi * np.exp(-dof / 2 * np.log1p(critical**2 / dof))
        critical = -special.stdtrit(dof, alpha * tail / (tube + 2 * tail))
    return critical
