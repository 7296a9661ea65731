"""What is assumed about the errors: a class for each meaning of ``cov_type``."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from svcmstats._types import Floats, Ints
from svcmstats.core.fit import Fit
from svcmstats.core.groups import N_FOLDS, Groups, deal
from svcmstats.core.rows import Rows
from svcmstats.inference.correlation import (
    Autoregression,
    Correlation,
    RandomIntercept,
)

# Past this leverage a row is fitted exactly, and its residual says nothing.
INTERPOLATED = 0.999
# With so many blocks of periods, in all and for each degree of freedom of a curve, the
# corrections are a few percent. Past LONGEST periods they would take too much memory.
AMPLE_BLOCKS, AMPLE_PER_EDF, LONGEST = 400, 30, 100_000


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """Independent errors of any variance; the subclasses assume more, or less.

    Attributes
    ----------
    kind : str
        One of `COV_TYPES`.
    groups : tuple of Groups
        One or two cluster factors, or for HAC the time periods.
    maxlags : int or None
        For HAC errors; None until `settled` has chosen it.
    use_correction : bool or None
        Whether to scale up as statsmodels does; None takes its default.
    conventional : bool
        Whether the standard errors are statsmodels', and not corrected under the
        working model.
    nested : int
        The fixed effects that lie within clusters, and so cost the errors no freedom.
    absorbed : tuple of Groups
        Those of `groups` whose shared errors the fixed effects take in.
    gls : bool
        Whether the fit itself is made under the working model.
    ample : bool
        Whether a series is so long that its sandwich can stand for the working model.
    """

    kind: str = "HC3"
    groups: tuple[Groups, ...] = ()
    maxlags: int | None = None
    use_correction: bool | None = None
    conventional: bool = True
    nested: int = 0
    absorbed: tuple[Groups, ...] = ()
    gls: bool = False
    ample: bool = False

    #: The kind of dependence that is allowed for, in a word.
    dependence: ClassVar[str | None] = None
    allows_unequal_variances: ClassVar[bool] = True
    is_serial: ClassVar[bool] = False
    #: The degrees of freedom that the sandwich has for each of `blocks`.
    dof_per_block: ClassVar[float] = 1.0

    @staticmethod
    def named(
        kind: str,
        groups: tuple[Groups, ...] = (),
        maxlags: int | None = None,
        use_correction: bool | None = None,
    ) -> ErrorModel:
        """Return the model for a ``cov_type``, with its options as they were given."""
        conventional = not groups or maxlags is not None or use_correction is not None
        return _CLASSES[kind](kind, groups, maxlags, use_correction, conventional)

    def reorder(self, rows: Rows) -> ErrorModel:
        """Return the same model for the sorted rows."""
        groups = (replace(each, codes=rows.sort(each.codes)) for each in self.groups)
        return replace(self, groups=tuple(groups))

    def describe(self) -> str:
        """Say in words what the errors allow for."""
        return f"robust to heteroskedasticity ({self.kind})"

    def unbiased(self) -> ErrorModel:
        """Return the form for tests, whose many coefficients make HC3 err high."""
        return replace(self, kind="HC2")

    def settled(self, rows: Rows, residuals: Callable[[], Floats]) -> ErrorModel:
        """Fill in the options that depend on the residuals."""
        return self

    def if_ample(self, fit: Fit) -> ErrorModel | None:
        """Return the model for an `ample` sample, if this fit's sample is one."""
        return None

    def residuals(self, fit: Fit) -> Floats:
        """Return the residuals at hand, as the covariance type adjusts them."""
        exact = np.flatnonzero(fit.leverage > INTERPOLATED)
        residuals = 1 - fit.leverage
        residuals[exact] = 1
        residuals **= _LEVERAGE_POWERS.get(self.kind, 0)
        np.divide(fit.innovations, residuals, out=residuals)
        residuals[exact] = np.sqrt(fit.scale)
        return residuals

    @property
    def groupings(self) -> list[Groups | None]:
        """The groups whose scores are summed; with two factors, their pairs last."""
        return [None]

    def factor(self, fit: Fit, groups: Groups | None) -> float:
        """Return statsmodels' small-sample factor, at the effective rank."""
        return fit.rows.nobs / fit.df_resid if self.kind == "HC1" else 1.0

    def independent_units(self, nobs: int) -> float:
        """Return about how many independent pieces the sample holds."""
        return nobs

    def dof(self, df_resid: float) -> float:
        """Return the degrees of freedom of a t statistic that uses all units alike."""
        return df_resid

    def correlations(self, rows: Rows) -> list[Correlation]:
        """Return the working correlations that could suit, with none estimated."""
        return []

    def blocks(self, groups: Groups) -> Ints:
        """Return the independent unit in which each of the groups lies."""
        return np.arange(groups.count)

    def folds(self, rows: Rows, units: Groups) -> Groups:
        """Deal whole units into folds, in order of their mean index and response."""
        count, *totals = rows.total(
            lambda: [units.totals(each) for each in (None, rows.u[0], rows.y)]
        )
        return units.merged(deal([each / count for each in totals], N_FOLDS))


class Classical(ErrorModel):
    """Independent errors of equal variance."""

    allows_unequal_variances = False

    def describe(self) -> str:
        """Say in words what the errors allow for."""
        return "classical (independent errors of equal variance)"

    def unbiased(self) -> ErrorModel:
        """Return this model."""
        return self

    def residuals(self, fit: Fit) -> Floats:
        """Return the errors' standard deviation for every row."""
        return np.full(len(fit.rows), np.sqrt(fit.scale))


class Dependent(ErrorModel):
    """Errors that are correlated within groups of rows."""

    structure: ClassVar[type[Correlation]]

    def unbiased(self) -> ErrorModel:
        """Return the form that is corrected under the working model."""
        return self if self.ample else replace(self, conventional=False)

    @cached_property
    def groupings(self) -> list[Groups | None]:
        """The groups whose scores are summed; with two factors, their pairs last."""
        first, *others = self.groups
        return [first, *others, *(first.cross(each) for each in others)]

    def factor(self, fit: Fit, groups: Groups | None) -> float:
        """Return statsmodels' small-sample factor, at the effective rank."""
        if self.use_correction is False:
            return 1.0
        assert groups is not None
        by_rows = (fit.rows.nobs - 1) / (fit.df_resid + self.nested)
        return groups.count / (groups.count - 1) * by_rows

    def correlations(self, rows: Rows) -> list[Correlation]:
        """Return a working correlation for each grouping that is not absorbed."""
        groups = [each for each in self.groups if each not in self.absorbed]
        sizes = rows.total(lambda: [each.totals(None) for each in groups])
        return list(map(self.structure, groups, sizes))


class Clustered(Dependent):
    """Any dependence within the clusters of one factor, or of two."""

    dependence, structure = "clustered", RandomIntercept

    def describe(self) -> str:
        """Say in words what the errors allow for."""
        factors = (f"{each.name} ({each.count} clusters)" for each in self.groups)
        return "clustered by " + " and ".join(factors)

    def independent_units(self, nobs: int) -> float:
        """Return the number of clusters of the coarsest factor."""
        return min(each.count for each in self.groups)

    def dof(self, df_resid: float) -> float:
        """Return the clusters, less one."""
        return self.independent_units(0) - 1

    def correlations(self, rows: Rows) -> list[Correlation]:
        """Return a random intercept for each factor with clusters of several rows."""
        found = super().correlations(rows)
        return [each for each in found if each.groups.count < rows.nobs]


class Serial(Dependent):
    """Dependence over time: Newey and West's errors, or Driscoll and Kraay's."""

    dependence, structure, is_serial = "serial", Autoregression, True
    # Bartlett's window averages over every placing of the blocks.
    dof_per_block = 1.5

    @property
    def is_panel(self) -> bool:
        """Whether times repeat."""
        return self.groups[0].count < len(self.groups[0].codes)

    def describe(self) -> str:
        """Say in words what the errors allow for."""
        name = "Driscoll-Kraay" if self.is_panel else "Newey-West"
        order = self.groups[0].name
        order = f"ordered by {order}" if order else "rows in the order given"
        return f"HAC ({name}, {self.maxlags} lags, {order})"

    def settled(self, rows: Rows, residuals: Callable[[], Floats]) -> ErrorModel:
        """Choose the lags by Andrews' (1991) rule, for the most persistent score.

        They are at least Newey and West's (1994) ``4 (T / 100)^(2/9)``. Where the
        working model allows for the rest, they are at most the ``1.3 T^(1/2)`` of
        Lazarus, Lewis, Stock and Watson (2018).
        """
        if self.maxlags is not None:
            return self
        time = self.groups[0]
        most = time.count / 4
        if not (self.conventional or self.is_panel):
            most = min(most, 1.3 * time.count**0.5)

        def work() -> list[Floats]:
            errors = residuals()
            return [time.totals(x * errors) for x in rows.columns[:-1]]

        scores = rows.total(work)
        rho = max(float(abs(s[1:] @ s[:-1]) / (s @ s or 1.0)) for s in scores)
        rho = min(rho, 0.99)
        alpha = (2 * rho / (1 - rho**2)) ** 2
        andrews = 1.1447 * (alpha * time.count) ** (1 / 3)
        fewest = 4 * (time.count / 100) ** (2 / 9)
        return replace(self, maxlags=int(min(max(andrews, fewest), most)))

    def if_ample(self, fit: Fit) -> ErrorModel | None:
        """Return the conventional model, if the blocks of periods are very many."""
        periods = self.groups[0].count
        if periods < 10 * AMPLE_BLOCKS:
            return None
        found = replace(self, conventional=True, ample=True).settled(
            fit.rows, lambda: fit.residuals
        )
        needed = max(AMPLE_BLOCKS, AMPLE_PER_EDF * fit.edf.max(initial=0))
        return (
            found if found.independent_units(0) >= needed or periods > LONGEST else None
        )

    def factor(self, fit: Fit, groups: Groups | None) -> float:
        """Return statsmodels' small-sample factor, at the effective rank."""
        if self.is_panel:
            return super().factor(fit, groups)
        return fit.rows.nobs / fit.df_resid if self.use_correction else 1.0

    def independent_units(self, nobs: int) -> float:
        """Return the number of blocks of periods that the lags span."""
        return self.groups[0].count / ((self.maxlags or 0) + 1)

    def dof(self, df_resid: float) -> float:
        """Return those of the chi-square that is as noisy as Bartlett's window."""
        by_blocks = self.dof_per_block * self.independent_units(0)
        return min(by_blocks, self.groups[0].count - 1, df_resid)

    def blocks(self, groups: Groups) -> Ints:
        """Cut the calendar into runs of one more period than the lags."""
        length = (self.maxlags or 0) + 1
        runs = groups.calendar(length) // length
        return np.cumsum(np.diff(runs, prepend=0) > 0)

    def folds(self, rows: Rows, units: Groups) -> Groups:
        """Deal runs of about ``2 T^(1/3)`` periods into folds, in turn."""
        length = max(min(round(2 * units.count ** (1 / 3)), units.count // N_FOLDS), 1)
        runs = np.arange(units.count) * max(units.count // length, 2) // units.count
        return units.merged(runs % N_FOLDS)


_LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1}
_CLASSES: dict[str, type[ErrorModel]] = {
    "nonrobust": Classical,
    **dict.fromkeys(["HC0", "HC1", "HC2", "HC3"], ErrorModel),
    "cluster": Clustered,
    "HAC": Serial,
}
COV_TYPES = tuple(_CLASSES)
