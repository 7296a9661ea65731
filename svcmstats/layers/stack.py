"""The regression that a model's keywords call for, built from the plain one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.groups import Groups
from svcmstats.core.rows import Rows
from svcmstats.design import Design
from svcmstats.layers import quantiles
from svcmstats.layers.absorbed import AbsorbedRegression, check_absorbed
from svcmstats.layers.absorber import Absorber
from svcmstats.layers.families import Deviance, check_response
from svcmstats.layers.first_stage import FirstStage, Instruments, Neighbours
from svcmstats.layers.instruments import InstrumentedRegression, check_instruments
from svcmstats.layers.outcome import Outcome
from svcmstats.layers.reweighted import Linearised, Loss, Reweighted
from svcmstats.spline.regression import Regress, Regression
from svcmstats.spline.search import choose_lambdas
from svcmstats.spline.system import System

# The most panels of the pilot that a loss starts from.
PILOT_PANELS = 24


@dataclass(frozen=True, eq=False)
class Layers:
    """What stands between a design's rows and least squares."""

    design: Design
    rows: Rows
    outcome: Outcome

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
        return Instruments.from_design(self.design, self.rows, self.absorb)

    def check(self) -> None:
        """Refuse a model that its response, effects or instruments rule out."""
        if self.outcome.family:
            check_response(self.outcome, self.design)
        if self.outcome.quantile:
            quantiles.check_tail(self.rows, self.outcome.quantile)
        if self.absorber:
            check_absorbed(self.design, self.rows, self.absorber)
        if self.instruments:
            check_instruments(self.design, self.rows, self.instruments, self.absorb)

    def absorber_for(self, rows: Rows) -> Absorber | None:
        """Return the projection on the fixed effects, under the weights of `rows`."""
        if self.absorber is None or not rows.is_reweighted:
            return self.absorber
        return Absorber(self.factors, rows, self.absorber.keeps_level)

    def absorb(self, system: System) -> Regression:
        """Return least squares, net of any fixed effects."""
        absorber = self.absorber_for(system.rows)
        return AbsorbedRegression(system, absorber) if absorber else Regression(system)

    def regress(
        self, system: System, robust: bool = True, gcv: bool = False
    ) -> Regression:
        """Return the model's own regression, for robust or for classical errors."""
        if self.outcome.is_linear:
            return self.absorb(system)
        return Reweighted(system, *self._pilot, self.absorb, robust, None, gcv)

    def instrumented(self, neighbours: Neighbours) -> Regress:
        """Return the second stage, after a first that leaves out `neighbours`."""
        assert self.instruments is not None
        first = FirstStage.fit(self.rows, self.instruments, neighbours, self.factors)
        return partial(InstrumentedRegression, first=first, inner=self.absorb)

    def one_step(self) -> tuple[Rows, Regress]:
        """Return the rows and the regression of an unpenalised fit.

        For a loss it is one Newton step from a smooth pilot. That is as efficient as
        the minimum, and stays finite where rare events separate some of the knots.
        """
        if self.outcome.is_linear:
            return self.rows, self.regress
        return self._linearised.rows, self._step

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
        system = System.coarse(rows, min(round(2 * rows.nobs**0.25), PILOT_PANELS))
        free = np.full(len(system.penalties), np.nan)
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
