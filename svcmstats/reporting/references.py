"""The simpler fits that a plot sets beside a curve: a constant, a line, and bins."""

from __future__ import annotations

from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats
from svcmstats.core.moments import locate
from svcmstats.design.formula import curve_label
from svcmstats.exceptions import IdentificationError, OptionError
from svcmstats.fitting.options import FitOptions, check_count
from svcmstats.fitting.prepared import Prepared
from svcmstats.fitting.state import Fitted, estimate
from svcmstats.inference.combinations import Combination
from svcmstats.inference.effects import constant_estimands
from svcmstats.inference.intervals import measure
from svcmstats.partitioned.passes import refuse
from svcmstats.selection.diagnostics import controls_for_index

# A lambda that leaves a spline only its straight line.
STRAIGHT = 1e12
MOST_BINS = 20
# A column is redundant if the earlier ones leave less than this share of its squares.
REDUNDANT = 1e-10


class Constants:
    """Refits in which only the coefficients of one panel are held constant."""

    def __init__(self, state: Fitted) -> None:
        self._state = state
        self._found: dict[tuple[str, ...], dict[str, float]] = {}

    def holding(self, asked: Combination) -> dict[str, float]:
        """Return the constants of the model in which its terms alone do not vary."""
        problem, wide = self._state.problem, self._state.candidates.design
        held = [wide.curves[curve] for curve in asked.curves]
        if not all(curve.has_level for curve in held):
            return {}
        labels = {curve_label(curve.term, curve.along) for curve in held}
        terms = [curve_label(c.term, c.along) for c in problem.design.curves]
        kept = np.array([term not in labels for term in terms], dtype=bool)
        # A gap between groups' own intercepts would lose the index as a control.
        if not asked.is_curve and controls_for_index(problem, ~kept):
            return {}
        varying = tuple(dict.fromkeys(term for term in terms if term not in labels))
        if varying not in self._found:
            self._found[varying] = {}
            with suppress(IdentificationError):
                narrow = problem.with_varying(varying)
                values = constant_estimands(narrow.fit(FitOptions())).value
                names = narrow.design.constants
                self._found[varying] = dict(zip(names, values, strict=True))
        return self._found[varying]


def linear_interactions(state: Fitted) -> Fitted:
    """Refit with every curve a straight line in its index."""
    return estimate(state.candidates, FitOptions(lam=STRAIGHT))


@dataclass(frozen=True)
class Bins:
    """Hainmueller, Mummolo and Xu's (2019) binning estimator.

    Each curve becomes a separate line in each bin of its index, and is read at the
    bin's median. `cuts` is a number of equally filled bins, or where they part.
    """

    state: Fitted
    cuts: Any

    def table(self, asked: Combination, alpha: float) -> pd.DataFrame:
        """Return ``at, estimate, lower, upper`` for each bin that identifies it."""
        if not asked.tree.is_linear:
            raise OptionError(f"bins needs a curve or a sum of curves: {asked.label}.")
        design, (binned, owners, kept) = self.state.candidates.design, self._fit
        index = design.curves[asked.curves[0]].index
        medians = self._layout[index][1]
        loadings = np.zeros((len(medians), len(owners)))
        origin = dict.fromkeys(asked.tree.columns, np.zeros(1))
        for column, (slope,) in zip(origin, asked.tree.gradient(origin), strict=True):
            own: Floats = np.ones((1, len(medians)))
            if column < len(design.curves):
                own = self._basis(column, medians)
            loadings[:, owners == column] = slope * own.T
        # A bin's estimate must not rest on a column that the others made redundant.
        known = np.abs(loadings @ self._null_space).max(axis=1, initial=0) < 1e-6
        if not known.any():
            raise OptionError(f"No bin identifies {asked.label}. Use fewer bins.")
        found = measure(
            binned.sandwich,
            lambda fit, _: constant_estimands(fit).combine(loadings[known][:, kept]),
            debias=False,
        ).shifted(asked.tree.value(origin))
        lower, upper = found.limits(alpha)
        at = design.indices[index].from_unit(medians[known])
        return pd.DataFrame(
            {"at": at, "estimate": found.estimate, "lower": lower, "upper": upper}
        )

    @cached_property
    def _layout(self) -> list[tuple[Floats, Floats]]:
        """For each index, where its bins start, and their medians."""
        problem, found = self.state.candidates, []
        if not problem.rows.in_memory:
            refuse()
        curves = problem.design.curves
        if any(c.is_surface or c.ref is not None or c.breaks for c in curves):
            raise OptionError("bins cannot fit a model with a surface, ref or breaks.")
        if np.ndim(self.cuts) and len(problem.design.indices) > 1:
            raise OptionError("With several indices, bins must be a number of bins.")
        for index, spread in zip(
            problem.design.indices, problem.rows.spreads, strict=True
        ):
            values = spread.values
            if np.ndim(self.cuts):
                check_count("len(bins)", len(self.cuts), 1, MOST_BINS)
                ranks = np.searchsorted(values, index.to_unit(self.cuts) - 1e-12)
                if ((ranks == 0) | (ranks == len(values))).any():
                    raise OptionError(
                        f"bins must lie inside {index.format_range(0, 1)}."
                    )
            else:
                count = check_count("bins", self.cuts, 2, MOST_BINS)
                ranks = np.arange(1, count) * len(values) // count
                # Tied values stay together, in the bin that holds most of them.
                after = np.searchsorted(values, values[ranks], side="right")
                middle = (np.searchsorted(values, values[ranks]) + after) / 2
                ranks = np.where(ranks > middle, after, ranks).clip(0, len(values) - 1)
            starts = np.unique(np.append(0.0, values[ranks]))
            ends = np.append(np.searchsorted(values, starts), len(values))
            found.append((starts, values[(ends[:-1] + ends[1:] - 1) // 2]))
        return found

    def _basis(self, curve: int, u: Floats) -> Floats:
        """Return a level and a slope for each bin, at points of a curve's index."""
        design = self.state.candidates.design
        index = design.curves[curve].index
        starts, medians = self._layout[index]

        def lines(points: Floats) -> Floats:
            inside = locate(starts, points) == np.arange(len(starts))[:, None]
            return np.vstack([inside, inside * (points - medians[:, None])])

        if not design.curves[curve].centred:
            return lines(u)
        means = np.average(lines(design.u[index]), axis=1, weights=design.weights)
        return (lines(u) - means[:, None])[1:]

    @cached_property
    def _columns(self) -> tuple[Floats, Any]:
        """The binned model's regressors, and the column that each comes from."""
        design = self.state.candidates.design
        blocks = [
            self._basis(j, design.u[curve.index]) * design.x[j]
            for j, curve in enumerate(design.curves)
        ]
        blocks += [z[None] for z in design.z]
        owners = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        return np.vstack(blocks), owners

    @cached_property
    def _null_space(self) -> Floats:
        """A direction that changes no fitted value, for each redundant column."""
        columns, kept = self._columns[0], self._fit[2]
        directions = -np.eye(len(kept))[:, ~kept]
        if directions.size:
            parts = columns[kept].T, columns[~kept].T
            directions[kept] = np.linalg.lstsq(*parts, rcond=None)[0]
        return directions

    @cached_property
    def _fit(self) -> tuple[Fitted, Any, Any]:
        """The fit, each column's origin, and which columns it kept."""
        problem, (columns, owners) = self.state.candidates, self._columns
        design, kept = problem.design, _independent(columns)
        terms = [*(curve.term for curve in design.curves), *design.constant_terms]
        design = replace(
            design,
            x=design.x[:0],
            z=columns[kept],
            u=design.u[:0],
            curves=(),
            indices=(),
            constants=tuple(f"{design.labels[j]} in a bin" for j in owners[kept]),
            constant_terms=tuple(terms[j] for j in owners[kept]),
            **self._instruments(),
        )
        source = copy(problem.source)
        source.design = design
        binned = replace(
            problem, source=source, prepared=Prepared(design, problem.outcome)
        )
        if binned.layers:
            binned.layers.check()
        return estimate(binned, FitOptions()), owners, kept

    def _instruments(self) -> dict[str, Any]:
        """Split the instruments by the bins of each endogenous curve's index."""
        design = self.state.candidates.design
        split = {
            c.index: j for j, c in enumerate(design.curves) if design.is_endogenous[j]
        }
        if design.instruments is None or not split:
            return {}
        bases = [self._basis(curve, design.u[index]) for index, curve in split.items()]
        values = np.vstack([b * each for b in bases for each in design.instruments])
        values = values[_independent(values)]
        names = ("an instrument in a bin",) * len(values)
        return {"instruments": values, "instrument_names": names}


def _independent(columns: Floats) -> Any:
    """Mark the rows of a matrix that the earlier ones do not explain."""
    gram = columns @ columns.T
    sizes, kept = gram.diagonal().copy(), np.zeros(len(gram), dtype=bool)
    for j, size in enumerate(sizes):
        if gram[j, j] > REDUNDANT * size:
            kept[j] = True
            gram -= np.outer(gram[j], gram[j]) / gram[j, j]
    return kept
