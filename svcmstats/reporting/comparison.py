"""Several fits side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats
from svcmstats.exceptions import OptionError
from svcmstats.fitting.options import check_count
from svcmstats.keywords import lists_keywords
from svcmstats.reporting.cells import number, readable
from svcmstats.reporting.overlay import overlay
from svcmstats.reporting.summary import model_facts
from svcmstats.reporting.tables import Row, Table, write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from svcmstats.reporting.document import Summary

STARS = (0.1, 0.05, 0.01)
_COLUMNS = ["model", "term", "index", "estimate", "se", "pvalue", "constancy_pvalue"]
# The summary's facts that the other rows of a comparison make needless.
_LEFT_OUT = ("Formula", "Indices", "Index")
_STATISTICS = {
    "Observations": ("nobs", "d"),
    "Df Model": ("df_model", ".1f"),
    "R-squared": ("rsquared", ".3f"),
    "Adj. R-squared": ("rsquared_adj", ".3f"),
    "Within R-squared": ("rsquared_within", ".3f"),
    "Pseudo R-squared": ("prsquared", ".3f"),
    "AIC": ("aic", ".1f"),
    "BIC": ("bic", ".1f"),
}


@lists_keywords
def compare(
    results: Iterable[Any] | Mapping[str, Any],
    names: Sequence[str] | None = None,
    *,
    terms: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int = 3,
    stars: bool = True,
    extra: Mapping[str, Sequence[Any]] | None = None,
) -> Comparison:
    """Set fits side by side, as in a journal's table.

    A curve's average over the sample stands in the row of its regressor, above its
    standard error and the p-value of the test that it is constant.

    Parameters
    ----------
    results : sequence, or mapping from name to results
        Results of this package or of statsmodels.
    names : sequence of str, optional
        The columns' headings. The default is (1), (2), ...
    terms : sequence of str, optional
        The regressors to show, in order. The default is all of them.
    labels : mapping, optional
        Words to show for columns or terms, such as ``{"RM": "Rooms"}``.
    digits : int
        Decimals. A row whose numbers are too small for them gets more.
    stars : bool
        Mark p-values below 0.1, 0.05 and 0.01.
    extra : mapping, optional
        Further rows for the foot of the table, each with a value for each fit.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import svcmstats as svcm
    >>> import statsmodels.formula.api as smf
    >>> boston = svcm.datasets.boston.load()
    >>> ols = smf.ols("MEDV ~ RM + LSTAT", boston).fit()
    >>> res = svcm.from_formula("MEDV ~ vc(1 + RM, LSTAT)", boston).fit()
    >>> table = svcm.compare({"OLS": ols, "Varying": res})
    >>> table.to_frame().query("term == 'RM'").model.tolist()
    ['OLS', 'Varying']
    """
    if isinstance(results, Mapping):
        if names is not None:
            raise OptionError("Give names as the mapping's keys or as names, not both.")
        names, results = list(results), results.values()
    fits = list(results) if isinstance(results, Iterable) else [results]
    if not fits:
        raise OptionError("compare needs at least one fitted model.")
    for position, fit in enumerate(fits, 1):
        if not all(hasattr(fit, name) for name in ("params", "bse", "pvalues")):
            raise TypeError(
                f"Item {position} is a {type(fit).__name__}, not a fitted model. Pass "
                "what .fit() returns, from svcmstats or statsmodels."
            )
    names = [f"({i + 1})" for i in range(len(fits))] if names is None else _list(names)
    if not len(names) == len(set(names)) == len(fits):
        raise OptionError(f"names must hold {len(fits)} different names, one a fit.")
    for label, values in (extra or {}).items():
        if np.ndim(values) != 1 or len(values) != len(fits):
            raise OptionError(
                f"extra[{label!r}] must hold {len(fits)} values, one a fit."
            )
    digits = check_count("digits", digits, 0, 12)
    named = dict(zip(names, fits, strict=True))
    return Comparison(named, terms, labels or {}, digits, stars, extra or {})


class Comparison:
    """The table that `compare` makes. Print it, export it or plot it.

    Attributes
    ----------
    results : dict
        The fits, by name.
    """

    def __init__(
        self,
        results: dict[str, Any],
        terms: Sequence[str] | None,
        labels: Mapping[str, str],
        digits: int,
        stars: bool,
        extra: Mapping[str, Sequence[Any]],
    ) -> None:
        self.results, self._labels, self._extra = results, dict(labels), dict(extra)
        self._digits, self._stars = digits, stars
        rows = [
            [name, *row] for name, fit in results.items() for row in _estimates(fit)
        ]
        self._frame = pd.DataFrame(rows, columns=_COLUMNS)
        known = list(dict.fromkeys(self._frame.term))
        self._terms = known if terms is None else _list(terms)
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
        terms: str | Sequence[str] | None = None,
        *,
        band: str | None = "pointwise",
        alpha: float = 0.05,
        distribution: bool = True,
        original_scale: bool | Callable[[Floats], Floats] = False,
        labels: Mapping[str, str] | None = None,
        legend: bool = True,
        ax: Any = None,
        ncols: int | None = None,
        figsize: tuple[float, float] | None = None,
    ) -> Figure:
        """Overlay the fits' curves, with a level line where a fit has a constant.

        The parameters are those of `SVCMResults.plot`, with one kind of `band` at most.
        """
        frame = self.to_frame() if terms is None else self._frame
        return overlay(
            self.results,
            frame,
            terms,
            band=band,
            alpha=alpha,
            distribution=distribution,
            original_scale=original_scale,
            labels=self._labels | dict(labels or {}),
            legend=legend,
            layout=(ax, ncols, figsize),
        )

    @cached_property
    def _summary(self) -> Summary:
        from svcmstats.reporting.document import Summary

        body = [row for term in self._terms for row in self._term_rows(term)]
        facts = [_facts(fit, self._labels) for fit in self.results.values()]
        order = dict.fromkeys(k for each in sorted(facts, key=len)[::-1] for k in each)
        foot = [
            [label, *(each.get(label, "") for each in facts)]
            for label in sorted(order, key=lambda label: label in _STATISTICS)
        ]
        foot += [[str(k), *map(self._cell, v)] for k, v in self._extra.items()]
        notes = ["Standard errors in parentheses."]
        if self.to_frame()["index"].any():
            notes[0] += (
                " A varying coefficient is given as its average over the sample, with "
                "the p-value of the test that it is constant in brackets."
            )
        if self._stars:
            notes.append("* p<0.1, ** p<0.05, *** p<0.01.")
        header = ["", *self.results]
        table = Table(header, body + foot, align="lc", rules=[len(body)], fill=False)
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
            centred = each.index and np.isnan(each.estimate)
            estimate = number(each.estimate, spec, "{}" + marks)
            rows[0][column] = "centred" if centred else estimate
            rows[1][column] = "" if centred else number(each.se, spec, "({})")
            if each.index:
                rows[2][column] = number(each.constancy_pvalue, ".3f", "[{}]")
        return [row for row in rows if any(row)]

    def _cell(self, value: Any) -> str:
        if isinstance(value, float | np.floating):
            return number(float(value), _precision([value], [value], self._digits))
        return "" if value is None else str(value)


def _list(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _precision(estimates: Any, errors: Any, digits: int) -> str:
    """Return a format that rounds no error in a row to zero, nor any estimate."""
    sizes = np.where(np.abs(errors) > 1e-9 * np.abs(estimates), errors, estimates)
    least = np.abs(sizes[np.abs(sizes) > 0]).min(initial=1)
    decimals = max(digits, -int(np.floor(np.log10(least))))
    return f".{decimals}f" if decimals <= max(digits, 6) else f".{max(digits - 1, 1)}e"


def _estimates(fit: Any) -> list[list[Any]]:
    """Return a row of `_COLUMNS`, less the first, for each coefficient of a fit."""
    if np.ndim(fit.params) != 1:
        raise OptionError("compare takes models with one equation.")
    rows = []
    if hasattr(fit, "test_curves"):
        design, averages = fit._design, fit.average_effects()
        values = averages[["estimate", "se", "pvalue"]].assign(
            p=fit.test_curves().pvalue
        )
        for curve, row in zip(design.curves, values.to_numpy(), strict=True):
            if curve.centred:  # Its average is zero by construction.
                row = [np.nan, np.nan, np.nan, row[3]]
            term = curve.label if curve.centred else curve.regressor
            rows.append([term, design.indices[curve.index].name, *row])
    names = fit.params.index if hasattr(fit.params, "index") else fit.model.exog_names
    for name, *row in zip(names, fit.params, fit.bse, fit.pvalues, strict=True):
        # statsmodels' add_constant gives the intercept another name.
        rows.append(["Intercept" if name == "const" else str(name), "", *row, np.nan])
    return rows


def _facts(fit: Any, labels: Mapping[str, str]) -> dict[str, str]:
    """Describe one fit for the foot of the table."""
    if hasattr(fit, "test_curves"):
        facts = {k: v for k, v in model_facts(fit) if k not in _LEFT_OUT}
        if facts.get("Estimator") == "profile":  # the usual one
            del facts["Estimator"]
        if indices := fit._design.indices:
            facts["Varies with"] = ", ".join(readable(i.name, labels) for i in indices)
    else:
        model = getattr(fit, "model", fit)
        facts = {
            "Dep. Variable": str(getattr(model, "endog_names", "")),
            "Method": type(model).__name__,
            "Covariance Type": str(getattr(fit, "cov_type", "")),
        }
    facts["Dep. Variable"] = readable(facts["Dep. Variable"], labels)
    for label, (name, spec) in _STATISTICS.items():
        # A GLM's plain `bic` is on the scale of its deviance.
        name = "bic_llf" if name == "bic" and hasattr(fit, "bic_llf") else name
        if np.isfinite(value := getattr(fit, name, np.nan)):
            facts[label] = number(int(value) if spec == "d" else value, spec)
    return facts
