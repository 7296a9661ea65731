"""One variable's effect in a fit: the rows after a change, less those before it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Bools, Floats
from svcmstats.design.changes import Cases, Coded, Results, Variable, spans_time
from svcmstats.design.columns import Column
from svcmstats.design.encoder import Encoder
from svcmstats.exceptions import DataError, OptionError
from svcmstats.fitting.state import Fitted
from svcmstats.inference.effects import predict
from svcmstats.inference.functionals import Functional
from svcmstats.inference.margins import Margins, Scenario, Sums
from svcmstats.tidy.variables import Change, Variables

# A slope is a central difference, over this share of the variable's deviation. Along
# an index the step is longer, since local linear curves are interpolated.
STEP, INDEX_STEP = 1e-5, 1e-3
# The points at which an index such as np.log(income) is inverted.
INVERSE_POINTS = 4097


@dataclass(frozen=True, eq=False)
class Effect:
    """One change's effect in one fit, averaged over the rows that meet `where`.

    Attributes
    ----------
    keys : tuple of str
        The indices that are set, if any are, as the encoder names them.
    searched : Effect or None
        For a selected fit, which may have lost that index, the effect before selection.
    """

    state: Fitted
    change: Change
    where: Any
    keys: tuple[str, ...]
    searched: Effect | None = None

    @cached_property
    def variables(self) -> Variables:
        """The model's variables."""
        return Variables(self.state.problem.source)

    @property
    def encoder(self) -> Encoder:
        """How the model codes its rows."""
        return self.state.problem.source.encoder

    @cached_property
    def indices(self) -> tuple[int, ...]:
        """The positions of the indices that are set; a selected fit may have none."""
        keys = list(self.encoder.indices)
        return tuple(keys.index(key) for key in self.keys if key in keys)

    @cached_property
    def along(self) -> list[str]:
        """Their expressions."""
        indices = (self.searched or self).encoder.indices
        return [indices[key].name for key in self.keys]

    @cached_property
    def margins(self) -> Margins:
        """The fit's mean responses."""
        family = self.state.family
        return Margins(self.state.fit, family and family.link, self.indices)

    @cached_property
    def codes(self) -> list[str]:
        """The expressions that move. A slope holds comparisons such as ``x > 0``."""
        codes, levels = self.variables.codes(self.change.variable), self.encoder.levels
        return [code for code in codes if self.change.levels or code not in levels]

    def at(self, points: Floats) -> Functional:
        """Return the effect at some points, by its tangent."""
        return Functional.stack([self.margins.tangent(*s) for s in self._sums(points)])

    def values(self, points: Floats) -> Floats:
        """Return the estimates alone."""
        return np.concatenate([sums.values for sums, _ in self._sums(points)])

    @cached_property
    def needs(self) -> tuple[Bools, int, int]:
        """The curves that it depends on; how many rows need unknown ones, of all."""

        def work(cases: Cases) -> tuple[Floats, int, int]:
            sides, _, chosen = self._sides(cases, {})
            needed, unknown = self._needed(sides)
            used = np.any([each[:, chosen].any(axis=1) for each in needed], axis=0)
            return used * 1.0, int(unknown[chosen].sum()), int(chosen.sum())

        used, unknown, total = self.variables.total(work)
        return used > 0, unknown, total

    def _needed(self, sides: list[Coded]) -> tuple[list[Floats], Bools]:
        """Return the multiples of curves that rows need; mark where one is unknown."""
        state, (high, low), p = self.state, sides, len(self.state.design.curves)
        names = {index.name for index in state.design.indices}
        nonlinear = bool(state.family or names & set(self.codes))
        needed: list[Floats] = [high.columns[:p] - low.columns[:p]]
        if nonlinear:
            needed = [high.columns[:p], low.columns[:p]]
        scaling, unknown = state.fit.rows.scaling, np.zeros(low.u.shape[1], dtype=bool)
        for columns in needed:
            x = columns - nonlinear * scaling.centre[:p, None]
            x /= scaling.scale[:p, None]
            unknown |= state.support.unknown(low.u.clip(0, 1), x, bridge=True)
        return needed, unknown

    def _sums(self, points: Floats) -> list[tuple[Sums, list[Floats]]]:
        """Sum over the rows, for all points at once unless the columns follow them."""
        self._check_kinds()
        if (tied := self._tied) is None:
            kept = [j for j, key in enumerate(self.keys) if key in self.encoder.indices]
            return [self._sum(points[kept or [0]], {})]
        values = (self.searched or self)._invert(points[0])
        return [self._sum(points[:, [j]], {tied: v}) for j, v in enumerate(values)]

    def _check_kinds(self) -> None:
        """Refuse a slope across a jump, and a surface of which one index is set."""
        design, label = self.state.design, self.change.label
        for position, curve in enumerate(design.curves):
            name = design.indices[curve.index].name
            if curve.breaks and name in self.codes and self.change.levels is None:
                raise OptionError(
                    f"{curve.label} jumps as {label} moves, so that has no average "
                    "slope. Use curves(deriv=1) between breaks, and jumps() at them."
                )
            partly = set() < {*curve.indices} & {*self.indices} < {*curve.indices}
            if partly and self.needs[0][position]:
                raise OptionError(
                    f"The effect of {label} depends on both indices of {curve.label}. "
                    "Name both in at, or pass at='observed'."
                )

    def _sum(
        self, points: Floats, settings: dict[Variable, Any]
    ) -> tuple[Sums, list[Floats]]:
        state, margins, fit = self.state, self.margins, self.state.fit
        scaling = fit.rows.scaling
        _ = margins.grids  # which a partition cannot find for itself

        def work(cases: Cases) -> tuple[Sums, Floats, float, int]:
            sides, steps, chosen = self._sides(cases, settings)
            if not self.keys:
                chosen = chosen & ~self._needed(sides)[1]
            shares = np.ones(len(cases)) if cases.weights is None else cases.weights
            shares = shares[chosen]
            rest = np.full(len(cases), scaling.centre[-1] if margins.link else 0.0)
            if margins.link and state.design.absorbed:
                seen = cases.code(cases.results)
                own = predict(fit, seen.u, scaling.standardise(seen.columns))
                rest = state.predictor - own - seen.offset
            scenarios = [
                Scenario(
                    scaling.standardise(side.columns[:, chosen]),
                    side.u[:, chosen].clip(0, 1),
                    (rest + side.offset)[chosen],
                    sign * shares / steps[chosen],
                )
                for side, sign in zip(sides, (1, -1), strict=True)
            ]
            at = np.array([points, points])
            if self.indices and self.along[0] in self.codes:
                at[:] = [side.u[self.indices[0], :1][None].clip(0, 1) for side in sides]
            return margins.add_up(scenarios, list(at)), at, shares.sum(), 1

        sums, at, weight, parts = self.variables.total(work)
        if not weight:
            raise OptionError("where holds in none of the model's rows.")
        return Sums(*(each / weight for each in sums)), list(at / parts)

    def _sides(
        self, cases: Cases, settings: dict[Variable, Any]
    ) -> tuple[list[Coded], Floats, Bools]:
        """Code the rows after and before the change; give its sizes, and who counts."""
        change, variable = self.change, self.change.variable
        chosen = np.ones(len(cases), dtype=bool)
        if self.where is not None:
            chosen = cases.where(self.where)
        for term in self.encoder.terms:
            # A row without an index has no effect of what varies with it.
            if {*term.factors, *term.axes} & set(self.codes):
                for code in term.axes:
                    if (absent := cases.results[code].absent) is not None:
                        chosen = chosen & ~absent
        if not self.codes:  # a selected fit may have lost the variable with its index
            return [cases.code(cases.results)] * 2, np.ones(len(cases)), chosen
        given = {name: cases.filled(name, value) for name, value in settings.items()}
        codes = list(dict.fromkeys([*self.codes, *self._following * bool(settings)]))

        def evaluate(values: Column) -> Results:
            return cases.evaluate(given | {variable: values}, codes)

        if change.levels is not None:
            ends = (cases.filled(variable, level) for level in change.levels[::-1])
            return [cases.code(evaluate(e)) for e in ends], np.ones(len(cases)), chosen
        values = given[variable] if variable in given else cases.values(variable)
        tried = []
        for share in (1, 0.5) if self._transformed(cases) else (1,):
            high, low = self._neighbours(cases, values.astype(float), share)
            # A value that is missing, and that a term fills in, does not move.
            steps = np.nan_to_num(cases.used(variable, high - low), nan=1.0)
            tried.append((evaluate(high), evaluate(low), steps))
        self._refuse_jumps(cases, tried)
        return [cases.code(each) for each in tried[0][:2]], tried[0][2], chosen

    def _transformed(self, cases: Cases) -> list[str]:
        """Return the expressions that are functions of the variable, and not itself."""
        if self.change.variable.derived:
            return []
        return [code for code in self.codes if cases.expressions[code].program]

    def _neighbours(
        self, cases: Cases, values: Floats, share: float
    ) -> tuple[Floats, Floats]:
        """Step to either side, within the range where the terms surely exist."""
        pairs = zip(
            self.state.design.indices, self.state.fit.rows.spreads, strict=False
        )
        # Outliers swell an index's deviation, but its curves bend within its bulk.
        moves_index = [spread.width for i, spread in pairs if i.name in self.codes]
        step: Any = INDEX_STEP * min(moves_index) if moves_index else STEP
        step, (low, high) = step * share * self.change.deviation, self.change.bounds
        transformed = self._transformed(cases)
        if any(spans_time(cases.expressions[code]) for code in transformed):
            return values + step, values - step  # a row and its lags must move alike
        if not transformed and not moves_index:
            return values + step, values - step
        if transformed and low > 0:  # a log bends within a share of the value itself
            step = np.minimum(step, share * INDEX_STEP * np.abs(values))
        return (values + step).clip(low, high), (values - step).clip(low, high)

    def _refuse_jumps(
        self, cases: Cases, tried: list[tuple[Results, Results, Floats]]
    ) -> None:
        """Refuse a term whose slope grows as the step shrinks, as at a jump."""
        for code in self._transformed(cases):
            coarse, fine = (
                np.abs(
                    np.subtract(high[code].values, low[code].values, dtype=float).T
                    / steps
                )
                for high, low, steps in tried
            )
            usual = np.std(cases.results[code].values) / self.change.deviation
            if ((fine > 1.3 * coarse) & (fine > 30 * usual)).any():
                raise DataError(
                    f"{code} has no slope in {self.change.label} at some rows, where "
                    f"it jumps or is vertical. Ask for the effect of {code!r} itself, "
                    "or write a step as a comparison, such as I(x > 0)."
                )

    @cached_property
    def _column(self) -> Variable | None:
        """The one data column that the set index is made from, if there is just one."""
        if self.searched is not None:
            return self.searched._column
        if len(self.along) != 1:
            return None
        expression = self.encoder.expressions[self.along[0]]
        names = set(expression.columns.values())
        if len(names) > 1 or expression.parts or spans_time(expression):
            return None
        return Variable(names.pop())

    @cached_property
    def _following(self) -> list[str]:
        """The regressors' expressions that follow that column; its dummies stay."""
        encoder, offset = self.encoder, self.state.problem.source.extras.offset
        factors = {offset, *(code for term in encoder.terms for code in term.factors)}
        codes = self.variables.codes(self._column) if self._column else []
        flags = [False, True]
        return [
            c for c in codes if c in factors and encoder.levels.get(c, flags) == flags
        ]

    @cached_property
    def _tied(self) -> Variable | None:
        """That column, if the effect depends on more of it than the curves."""
        if len(self.along) > 1:
            return self._check_untied()
        if set(self.along) & set(self.codes):
            variable = self.change.variable
            if self._column != variable and not variable.derived:
                raise OptionError(
                    f"{self.change.label} is one part of the index {self.along[0]}, so "
                    "it cannot be traced along it. Pass at='observed'."
                )
            return variable
        moved, following = set(self.codes), set(self._following)
        terms = (set(term.factors) for term in self.encoder.terms)
        linked = any(term & moved and term & following for term in terms)
        return self._column if following and (linked or self.state.family) else None

    def _check_untied(self) -> Variable | None:
        """Refuse to set a surface's indices if the effect needs their columns too."""
        expressions = (self.searched or self).encoder.expressions
        names = {n for code in self.along for n in expressions[code].columns.values()}
        following = {c for n in names for c in self.variables.codes(Variable(n))}
        terms = [set(term.factors) for term in self.encoder.terms]
        terms = [t for t in terms if self.state.family or t & set(self.codes)]
        if following & set(self.codes).union(*terms):
            raise OptionError(
                f"The effect of {self.change.label} cannot be mapped, since it depends "
                f"on {' or '.join(self.along)} in another way too. Pass at='observed'."
            )
        return None

    def _invert(self, points: Floats) -> Any:
        """Return the values of that column at which the index takes unit `points`."""
        (name,), (key,) = self.along, self.keys
        expression = self.encoder.expressions[name]
        wanted = self.encoder.indices[key].from_unit(points)
        if expression.program is None or self.change.variable == Variable(name, True):
            return wanted
        (column,) = set(expression.columns.values())
        low, high = self.variables.bounds(Variable(column))
        grid = np.linspace(low, high, INVERSE_POINTS)
        if low > 0:
            grid = np.union1d(
                grid, np.geomspace(low, high, INVERSE_POINTS).clip(low, high)
            )
        values = expression.evaluate(
            dict.fromkeys(expression.columns, grid), pd.RangeIndex(len(grid))
        ).values
        sign = np.sign(values[-1] - values[0])
        if (np.diff(values) * sign < 0).any():
            raise OptionError(
                f"Other terms use {column}, which {name} does not determine, so the "
                "index cannot be set. Pass at='observed'."
            )
        return np.interp(wanted * sign, values * sign, grid)
