"""Several fits side by side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from svcmstats._types import Terms
from svcmstats.exceptions import OptionError
from svcmstats.fitting.problem import Problem
from svcmstats.fitting.state import Fitted, estimate
from svcmstats.layers.outcome import Outcome
from svcmstats.reporting.cells import number, readable
from svcmstats.reporting.foot import foot_rows
from svcmstats.reporting.interactions import (
    Interaction,
    coefficient_names,
    find_interactions,
)
from svcmstats.reporting.tables import Grid, Row, write_csv
from svcmstats.tidy import constants
from svcmstats.tidy.curves import average_effects
from svcmstats.tidy.tests import curve_tests

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from svcmstats.reporting.document import Summary
    from svcmstats.reporting.index_axis import Scale

STARS = (0.1, 0.05, 0.01)
_COLUMNS = ["model", "term", "index", "estimate", "se", "pvalue", "constancy_pvalue"]


class Comparison:
    """The table that `compare` makes. Print it, export it or plot it.

    Attributes
    ----------
    results : dict
        The fits, by name.
    """

    def __init__(
        self,
        results: Mapping[str, Any],
        fits: Mapping[str, Any],
        terms: Sequence[str] | None,
        labels: Mapping[str, str],
        digits: int,
        stars: bool,
        extra: Mapping[str, Sequence[Any]],
        details: bool = False,
    ) -> None:
        self.results, self._labels, self._extra = results, dict(labels), dict(extra)
        # The same fits, with a `Fitted` for each of this package's.
        self._fits, self._digits, self._stars = fits, digits, stars
        self._details, every = details, list(fits.values())
        self._interactions = {k: find_interactions(v, every) for k, v in fits.items()}
        rows = [
            [name, *row]
            for name, fit in fits.items()
            for row in _estimates(fit, self._interactions[name])
        ]
        self._frame = pd.DataFrame(rows, columns=_COLUMNS)
        known = list(dict.fromkeys(self._frame.term))
        self._terms = known if terms is None else as_names(terms)
        if unknown := [term for term in self._terms if term not in known]:
            raise OptionError(f"No fit has {unknown[0]!r}. Choose terms from {known}.")

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()

    def as_text(self) -> str:
        """Return plain text, at most 80 columns wide."""
        return self._summary.as_text()

    def as_html(self) -> str:
        """Return an HTML fragment."""
        return self._summary.as_html()

    def as_latex(self) -> str:
        """Return a ``tabular`` and its notes, which need only the booktabs package."""
        return self._summary.as_latex()

    def as_markdown(self) -> str:
        """Return a Markdown pipe table."""
        return self._summary.as_markdown()

    def as_csv(self) -> str:
        """Return `to_frame` as comma-separated values."""
        # Spreadsheets would read the table's (0.12) as a negative number.
        rows = self.to_frame().to_numpy().tolist()
        return write_csv([_COLUMNS, *([*r[:3], *map(number, r[3:])] for r in rows)])

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each fit and term; ``index`` is empty for a constant."""
        return self._frame[self._frame.term.isin(self._terms)].reset_index(drop=True)

    def plot(
        self,
        terms: Terms = None,
        *,
        band: str | None = "pointwise",
        alpha: float = 0.05,
        distribution: bool = True,
        original_scale: Scale = False,
        labels: Mapping[str, str] | None = None,
        legend: bool = True,
        ax: Any = None,
        ncols: int | None = None,
        figsize: tuple[float, float] | None = None,
    ) -> Figure:
        """Overlay the fits' curves, constants and interactions with the index.

        Parameters
        ----------
        terms : str or sequence of str, optional
            Curves or expressions, a panel each. The default is the table's curves.
        band : {"pointwise", "simultaneous", None}
        alpha, distribution, original_scale, labels, legend, ax, ncols, figsize
            As in `SVCMResults.plot`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from svcmstats.reporting.curve_plot import Look
        from svcmstats.reporting.overlay import overlay

        frame = self.to_frame() if terms is None else self._frame
        labels = self._labels | dict(labels or {})
        look = Look(original_scale, labels, legend, ax, ncols, figsize, distribution)
        return overlay(self._fits, frame, self._interactions, terms, band, alpha, look)

    @cached_property
    def _summary(self) -> Summary:
        from svcmstats.reporting.document import Summary

        body = [row for term in self._terms for row in self._term_rows(term)]
        indices = [
            self._frame["index"][self._frame.model == name].unique()
            for name in self._fits
        ]
        foot = foot_rows(self._fits.values(), indices, self._labels, self._details)
        foot += [[str(k), *map(self._cell, v)] for k, v in self._extra.items()]
        notes = ["Standard errors in parentheses."]
        if self.to_frame()["index"].any():
            notes[0] += (
                " A varying coefficient is given as its average over the sample, with "
                "the p-value of the test that it is constant in brackets."
            )
        if any(set(each) & set(self._terms) for each in self._interactions.values()):
            notes[0] += " So is one that is interacted with the same index."
        if self._stars:
            notes.append("* p<0.1, ** p<0.05, *** p<0.01.")
        header = ["", *self.results]
        table = Grid(header, body + foot, align="lc", rules=[len(body)], fill=False)
        return Summary([table], notes, numbered=False)

    def _term_rows(self, term: str) -> list[Row]:
        found = self._frame[self._frame.term == term]
        spec = _precision(found.estimate.to_numpy(), found.se.to_numpy(), self._digits)
        shown = [readable(each, self._labels) for each in self._terms]
        label = readable(term, self._labels)
        label = term if shown.count(label) > 1 else label
        rows = [[stub] + [""] * len(self.results) for stub in (label, "", "")]
        for each in found.itertuples(index=False):
            column = 1 + list(self.results).index(each.model)
            marks = "*" * self._stars * sum(each.pvalue < level for level in STARS)
            centred = each.index and np.isnan(each.estimate) and term.startswith("vc(")
            cell = number(each.estimate, spec, "{}" + marks)
            rows[0][column] = "centred" if centred else cell
            rows[1][column] = "" if centred else number(each.se, spec, "({})")
            if each.index:
                rows[2][column] = number(each.constancy_pvalue, ".3f", "[{}]")
        return [row for row in rows if any(row)]

    def _cell(self, value: Any) -> str:
        if isinstance(value, float | np.floating):
            return number(float(value), _precision([value], [value], self._digits))
        return "" if value is None else str(value)


def plot_quantiles(
    state: Fitted, quantiles: Sequence[float], terms: Terms, **options: Any
) -> Figure:
    """Refit at each quantile, and overlay the curves."""
    from svcmstats.reporting.curve_plot import choose_curves

    if state.quantile is None:
        raise OptionError("plot_quantiles needs a model that was built with quantile=.")
    if np.ndim(quantiles) != 1 or not len(quantiles):
        raise OptionError("quantiles must be a list, such as [0.1, 0.5, 0.9].")
    choose_curves(state.candidates.design, terms)
    fits = {}
    for outcome in [Outcome.read(None, each) for each in quantiles]:
        fit = state
        if outcome.quantile != state.quantile:
            source, assumed = state.problem.source, state.problem.assumed
            fit = estimate(Problem.checked(source, assumed, outcome), state.options)
            if state.searched is not None:
                fit.searched = Problem.checked(state.searched.source, assumed, outcome)
        fits[f"Quantile {outcome.quantile:g}"] = fit
    return Comparison(fits, fits, None, {}, 3, True, {}).plot(terms, **options)


def as_names(names: Sequence[str]) -> list[str]:
    """List one name or several, as text."""
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _precision(estimates: Any, errors: Any, digits: int) -> str:
    """Return a format that rounds no error in a row to zero, nor any estimate."""
    sizes = np.where(np.abs(errors) > 1e-9 * np.abs(estimates), errors, estimates)
    least = np.abs(sizes[np.abs(sizes) > 0]).min(initial=1)
    decimals = max(digits, -int(np.floor(np.log10(least))))
    return f".{decimals}f" if decimals <= max(digits, 6) else f".{max(digits - 1, 1)}e"


def _estimates(fit: Any, interactions: Mapping[str, Interaction]) -> list[list[Any]]:
    """Return a row of `_COLUMNS`, less the first, for each coefficient of a fit."""
    rows = []
    if isinstance(fit, Fitted):
        design, averages = fit.design, average_effects(fit)[_COLUMNS[3:6]]
        values = averages.assign(p=curve_tests(fit).pvalue)
        for curve, row in zip(design.curves, values.to_numpy(), strict=True):
            if curve.centred:  # Its average is zero by construction.
                row = [np.nan, np.nan, np.nan, row[3]]
            term = curve.label if curve.centred else curve.regressor
            rows.append([term, curve.along, *row])
        names, found = list(design.constants), constants.estimates(fit)
        columns = found["estimate"], found["se"], found["pvalue"]
    elif np.ndim(fit.params) != 1:
        raise OptionError("compare takes models with one equation.")
    else:
        names, columns = coefficient_names(fit), (fit.params, fit.bse, fit.pvalues)
    for name, *row in zip(names, *columns, strict=True):
        if each := interactions.get(name):
            rows.append([name, each.design.indices[each.index].name, *each.average()])
        else:
            rows.append([name, "", *row, np.nan])
    return rows
