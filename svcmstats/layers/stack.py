"""The regression that a model's keywords call for, built from the plain one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.groups import Groups
from svcmstats.core.rows import Rows
from svcmstats.design import Design
from svcmstats.inference.errors import ErrorModel
from svcmstats.inference.series import Series
from svcmstats.layers import quantiles
from svcmstats.layers.absorbed import AbsorbedRegression, check_absorbed
from svcmstats.layers.absorber import Absorber, nests
from svcmstats.layers.families import Deviance, check_response
from svcmstats.layers.instruments import (
    InstrumentedRegression,
    Instruments,
    check_instruments,
)
from svcmstats.layers.outcome import Outcome
from svcmstats.layers.reweighted import Linearised, Loss, Reweighted
from svcmstats.partitioned.partitions import Partitions
from svcmstats.partitioned.source import PartitionedDesign
from svcmstats.smooths.cubic import SplineBasis
from svcmstats.smooths.knots import FEWEST_PANELS, default_knots
from svcmstats.spline.regression import Regress, Regression
from svcmstats.spline.search import choose_lambdas
from svcmstats.spline.system import System


@dataclass(frozen=True, eq=False)
class Layers:
    """What stands between a design's rows and least squares."""

    design: Design
    outcome: Outcome

    @cached_property
    def rows(self) -> Rows:
        """The design, sorted and standardised."""
        if isinstance(self.design, PartitionedDesign):
            return Partitions.read(self.design)
        return Rows.from_design(self.design, linked=self.outcome.family is not None)

    @cached_property
    def factors(self) -> list[Groups]:
        """The absorbed factors, for the sorted rows."""
        return [
            Groups(each.name, each.codes[self.rows.order], each.n_levels)
            for each in self.design.absorbed
        ]

    @cached_property
    def absorber(self) -> Absorber | None:
        """The projection on the fixed effects, if there are any."""
        if not self.factors:
            return None
        return Absorber(self.factors, self.rows, self.rows.spans_constant)

    @cached_property
    def instruments(self) -> Instruments | None:
        """The excluded instruments, if there are any."""
        if not self.design.endogenous:
            return None
        return Instruments.from_design(self.design, self.rows)

    def check(self) -> None:
        """Refuse a model that its response, effects or instruments rule out."""
        if self.outcome.family:
            check_response(self.outcome, self.design)
        if self.outcome.quantile:
            quantiles.check_tail(self.design, self.outcome.quantile)
        if self.absorber:
            check_absorbed(self.design, self.rows, self.absorber)
        if self.instruments:
            check_instruments(self.design, self.rows, self.instruments, self.absorb)

    def absorber_for(self, rows: Rows) -> Absorber | None:
        """Return the projection on the fixed effects, under the weights of `rows`."""
        if self.absorber is None or rows.working is None:
            return self.absorber
        return Absorber(self.factors, rows, self.absorber.keeps_level)

    def absorb(self, system: System) -> Regression:
        """Return least squares, net of any fixed effects."""
        absorber = self.absorber_for(system.rows)
        return AbsorbedRegression(system, absorber) if absorber else Regression(system)

    def regress(self, system: System, robust: bool = True) -> Regression:
        """Return the model's own regression, for robust or for classical errors."""
        if self.instruments:
            return InstrumentedRegression(system, self.instruments, self.absorb)
        if self.outcome.is_linear:
            return self.absorb(system)
        return Reweighted(system, *self._pilot, self.absorb, robust)

    def series(self, errors: ErrorModel, intercept_on: int | None = None) -> Series:
        """Return the unpenalised fit, perhaps with an intercept added on one index.

        For a loss it is one Newton step from a smooth pilot. That is as efficient as
        the minimum, and stays finite where rare events separate some of the knots.
        """
        rows = self.rows
        regress: Regress = self.regress
        if not self.outcome.is_linear:
            rows, regress = self._linearised.rows, self._step
        if intercept_on is not None:
            rows = rows.with_varying_intercept(intercept_on)
        return Series.from_rows(rows, errors, regress)

    def absorbs_index(self, index: int) -> bool:
        """Say whether the fixed effects take in every function of an index."""
        return any(nests(factor, self.rows.u[index]) for factor in self.factors)

    def _step(self, system: System) -> Regression:
        regression = self.absorb(system)
        regression.scale = self._pilot[0].scale or self._linearised.noise
        return regression

    @cached_property
    def _linearised(self) -> Linearised:
        loss, predictor = self._pilot
        return Linearised.around(self.rows, loss, predictor, loss.information)

    @cached_property
    def _pilot(self) -> tuple[Loss, Floats]:
        """The loss, and a rough minimiser that depends on none of the fit's options."""
        rows = self.rows
        panels = min(round(2 * rows.nobs**0.25), FEWEST_PANELS)
        bases = [
            SplineBasis.from_knots(default_knots(spread, panels), natural=True)
            for spread in rows.spreads
        ]
        system = System.build(rows, [bases[index] for index in rows.index_of])
        free = np.full(rows.n_curves, np.nan)
        choose = partial(choose_lambdas, smoothing="gcv", fixed=free)
        if self.outcome.quantile is not None:
            return quantiles.fit_pilot(system, self.outcome.quantile, choose)
        loss = Deviance(self.outcome, self.design, rows)
        tolerance = max(1e-4 * rows.nobs, 0.1)
        search = Reweighted(
            system, loss, loss.start(), self.absorb, tolerance=tolerance
        )
        search.smooth(choose)
        return loss, search.current
