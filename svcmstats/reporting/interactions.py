"""What a fit's interactions with an index say, in the terms of a curve.

In ``y ~ x * u`` the coefficient on x is its effect at u = 0. To stand beside a curve,
it needs the terms that multiply x by a function of u.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from svcmstats._types import Floats
from svcmstats.design import Design
from svcmstats.fitting.state import Fitted
from svcmstats.reporting.cells import split_factors
from svcmstats.tidy import constants

_COLUMN = re.compile(r"""Q\(["'](.*?)["']\)|(?<![\w.])([^\W\d]\w*)(?![\w(.=])""")


@dataclass(frozen=True)
class Linear:
    """The constant coefficients of any fit, with their columns as rows of `values`."""

    names: list[str]
    params: Floats
    values: Floats
    means: Floats
    row_labels: Any
    t_test: Callable[[Floats], Any]
    f_test: Callable[[Floats], Any]

    @classmethod
    def read(cls, fit: Any) -> Linear | None:
        """Read our fit or statsmodels'; None if it does not keep its columns."""
        if isinstance(fit, Fitted):
            design = fit.design
            return cls(
                list(design.constants),
                fit.constants.estimate,
                design.z,
                fit.fit.rows.levels.means[len(design.curves) : -1],
                design.row_labels,
                partial(constants.t_test, fit),
                partial(constants.wald_test, fit, use_f=True, scalar=True),
            )
        model: Any = getattr(fit, "model", None)
        if not isinstance(exog := getattr(model, "exog", None), np.ndarray):
            return None
        names, params = coefficient_names(fit), np.asarray(fit.params)
        if exog.shape[1:] != params.shape:  # further parameters, such as a dispersion
            exog = np.pad(exog, [(0, 0), (0, len(params) - exog.shape[1])])
        weights = getattr(model, "weights", None)
        by_row = weights if type(model).__name__ == "WLS" else None
        means, labels = np.average(exog, 0, by_row), model.data.row_labels
        tested = len(getattr(fit, "fe_params", params))  # a mixed model's fixed part

        def t_test(weights: Floats) -> Any:
            return fit.t_test(weights[:, :tested])

        return cls(names, params, exog.T, means, labels, t_test, fit.f_test)


@dataclass(frozen=True)
class Interaction:
    """One regressor's coefficient in a `Linear` fit, as a function of one index.

    Attributes
    ----------
    design, index
        A fit that has a curve for the regressor, and the position of its index.
    own : int
        The position of the regressor's own coefficient.
    others : dict
        For each term that multiplies it by a function of the index, that function's
        name.
    """

    fit: Linear
    design: Design
    index: int
    own: int
    others: dict[int, str]

    @classmethod
    def find(
        cls, fit: Linear, regressor: str, design: Design, index: int
    ) -> Interaction | None:
        """Return the regressor's interaction with an index, if the fit has one."""
        own = set() if regressor == "Intercept" else set(split_factors(regressor))
        along, others = _columns(design.indices[index].name), {}
        for position, name in enumerate(fit.names):
            factors = split_factors(name)
            rest = ":".join(factor for factor in factors if factor not in own)
            if own < set(factors) and set() < _columns(rest) <= along:
                others[position] = rest
        if regressor not in fit.names or not others:
            return None
        return cls(fit, design, index, fit.names.index(regressor), others)

    def average(self) -> list[float]:
        """Return its mean, that mean's error and p-value, and the p of constancy."""
        fit, weights = self.fit, np.eye(len(self.fit.names))[self.own]
        for position, name in self.others.items():
            if name in fit.names:
                weights[position] = fit.means[fit.names.index(name)]
            else:
                weights[position] = np.mean(self._multiplier(position))
        if np.isnan(weights).any():
            return [np.nan] * 4
        try:
            mean = fit.t_test(weights[None])
        except ValueError:  # statsmodels could not invert the fit's Hessian
            return [float(weights @ fit.params), np.nan, np.nan, np.nan]
        joint = fit.f_test(np.eye(len(weights))[list(self.others)])
        found = mean.effect, mean.sd, mean.pvalue, joint.pvalue
        return [float(np.squeeze(each)) for each in found]

    def at(self, points: Floats) -> Floats:
        """Return the coefficient at points of the unit scale; NaN where unknown."""
        if (u := self._unit()) is None:
            return np.full(len(points), np.nan)
        terms = (self.fit.params[j] * self._multiplier(j) for j in self.others)
        values, (u, first) = (
            sum(terms, np.zeros(len(u))),
            np.unique(u, return_index=True),
        )
        found = np.interp(points, u, values[first])
        inside = (points > u[0] - 1e-9) & (points < u[-1] + 1e-9)
        return np.where(inside, self.fit.params[self.own] + found, np.nan)

    def _unit(self) -> Floats | None:
        """Return the index in each of the fit's rows."""
        fit, index = self.fit, self.design.indices[self.index]
        if index.name in fit.names and index.kind == "numeric":
            return index.to_unit(fit.values[fit.names.index(index.name)])
        labels = self.design.row_labels
        if labels.equals(fit.row_labels):
            return self.design.u[self.index]
        return None

    def _multiplier(self, position: int) -> Floats:
        """Return the function of the index in each row, whatever its regressor."""
        fit, name = self.fit, self.others[position]
        if name in fit.names:
            return fit.values[fit.names.index(name)]
        if (u := self._unit()) is None:
            return np.full(fit.values.shape[1], np.nan)
        rows = np.flatnonzero(fit.values[self.own])
        rows = rows[u[rows].argsort()]
        return np.interp(
            u, u[rows], fit.values[position, rows] / fit.values[self.own, rows]
        )


def coefficient_names(fit: Any) -> list[str]:
    """Name the coefficients of a statsmodels fit as ours are named."""
    names = fit.params.index if hasattr(fit.params, "index") else fit.model.exog_names
    # statsmodels' add_constant gives the intercept another name.
    return ["Intercept" if name == "const" else str(name) for name in names]


def find_interactions(fit: Any, fits: list[Any]) -> dict[str, Interaction]:
    """Return, by regressor, a fit's interactions that are curves in any of `fits`."""
    found: dict[str, Interaction] = {}
    designs = [
        each.design for each in fits if isinstance(each, Fitted) and each is not fit
    ]
    if designs and (linear := Linear.read(fit)):
        for design, curve in ((d, curve) for d in designs for curve in d.curves):
            each = Interaction.find(linear, curve.regressor, design, curve.index)
            if each is not None and curve.has_level and not curve.is_surface:
                found.setdefault(curve.regressor, each)
    return found


def _columns(code: str) -> set[str]:
    """Name the data's columns in an expression, apart from any level in brackets."""
    return {a or b for a, b in _COLUMN.findall(re.sub(r"\[.*?\]", "", code))}
