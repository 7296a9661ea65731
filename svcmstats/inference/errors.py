"""What is assumed about the errors: the meaning of ``cov_type``."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from svcmstats._types import Floats, Ints
from svcmstats.core.groups import N_FOLDS, Groups
from svcmstats.core.rows import Rows

COV_TYPES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """A covariance type, with the groups that it needs.

    Attributes
    ----------
    kind : str
        One of `COV_TYPES`.
    groups : tuple of Groups
        One or two cluster factors, or for HAC the time periods.
    maxlags : int or None
        None until `with_lags` has chosen it.
    use_correction : bool or None
        Whether to scale up as statsmodels does; None takes its default.
    nested : int
        The fixed effects that lie within clusters, and so cost the errors no freedom.
    """

    kind: str = "HC3"
    groups: tuple[Groups, ...] = ()
    maxlags: int | None = None
    use_correction: bool | None = None
    nested: int = 0

    @property
    def is_panel(self) -> bool:
        """Whether times repeat, which makes HAC errors Driscoll and Kraay's."""
        return self.kind == "HAC" and self.groups[0].count < len(self.groups[0].codes)

    def reorder(self, rows: Rows) -> ErrorModel:
        """Return the same model for the sorted rows."""
        groups = (replace(each, codes=rows.sort(each.codes)) for each in self.groups)
        return replace(self, groups=tuple(groups))

    def describe(self) -> str:
        """Say in words what the errors allow for."""
        if self.kind == "cluster":
            factors = (f"{each.name} ({each.count} clusters)" for each in self.groups)
            return "clustered by " + " and ".join(factors)
        if self.kind == "HAC":
            name = "Driscoll-Kraay" if self.is_panel else "Newey-West"
            order = self.groups[0].name
            order = f"ordered by {order}" if order else "rows in the order given"
            return f"HAC ({name}, {self.maxlags} lags, {order})"
        if self.kind == "nonrobust":
            return "classical (independent errors of equal variance)"
        return f"robust to heteroskedasticity ({self.kind})"

    def independent_units(self, nobs: int) -> float:
        """Return about how many independent pieces the sample holds."""
        if self.kind == "HAC":
            return self.groups[0].count / ((self.maxlags or 0) + 1)
        return min((each.count for each in self.groups), default=nobs)

    def dof(self, df_resid: float) -> float:
        """Return the degrees of freedom of a t statistic that uses every row."""
        if not self.groups:
            return df_resid
        units = self.independent_units(0)
        if self.kind == "cluster":
            return units - 1
        # Bartlett's window has the spread of a chi-square with this many.
        return min(1.5 * units, self.groups[0].count - 1, df_resid)

    def folds(self, rows: Rows) -> Ints | None:
        """Deal whole clusters or time blocks into folds, if there are any."""
        if not self.groups:
            return None
        if self.kind == "HAC":
            time = self.groups[0]
            length = min(round(2 * time.count ** (1 / 3)), time.count // N_FOLDS)
            groups = time.blocks(max(length, 1))
        else:
            # A curve can chase the noise of clusters only where they follow the index.
            groups, _ = self.following(rows, 0)
        return groups.codes % N_FOLDS

    def following(self, rows: Rows, index: int) -> tuple[Groups, float]:
        """Return the groups that best explain an index, and the share they explain."""
        if index not in self._following:
            shares = [(each, _explained(each, rows, index)) for each in self.groups]
            self._following[index] = max(shares, key=lambda pair: pair[1])
        return self._following[index]

    @cached_property
    def _following(self) -> dict[int, tuple[Groups, float]]:
        return {}

    def persistence(self, rows: Rows, scores: Callable[[], Iterable[Floats]]) -> Floats:
        """Return the first autocorrelation of each score's totals by period."""
        totals = rows.total(lambda: [self.groups[0].totals(each) for each in scores()])
        rho = [each[1:] @ each[:-1] / (each @ each or 1.0) for each in totals]
        return np.clip(rho, -0.97, 0.97)

    def with_lags(self, rows: Rows, residuals: Callable[[], Floats]) -> ErrorModel:
        """Choose HAC's lags by Andrews' (1991) rule, for the most persistent score."""
        time = self.groups[0]
        found = self.persistence(
            rows, lambda: (x * residuals() for x in rows.columns[:-1])
        )
        rho = np.abs(found).max()
        alpha = (2 * rho / (1 - rho**2)) ** 2
        andrews = 1.1447 * (alpha * time.count) ** (1 / 3)
        newey_west = 4 * (time.count / 100) ** (2 / 9)
        return replace(self, maxlags=int(min(max(andrews, newey_west), time.count / 4)))


def _explained(groups: Groups, rows: Rows, index: int) -> float:
    """Return the share of an index's variance between groups, beyond chance's."""
    nobs, middle = rows.nobs, rows.spreads[index].median

    def work() -> tuple[Floats, Floats, float]:
        u = rows.u[index] - middle
        return groups.totals(None), groups.totals(u), u @ u

    counts, totals, squares = rows.total(work)
    common = totals.sum() ** 2 / nobs
    between = (totals**2 @ (1 / counts) - common) * nobs / (squares - common or 1.0)
    return float(between - groups.count) / max(nobs - groups.count, 1)
