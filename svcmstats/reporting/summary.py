"""The summary of a fit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from svcmstats.core.progress import working
from svcmstats.design.columns import count
from svcmstats.design.extras import GIVEN_OFFSET
from svcmstats.exceptions import OptionError
from svcmstats.fitting.options import check_alpha
from svcmstats.fitting.problem import sparing_blas
from svcmstats.kernel.engine import KernelFit
from svcmstats.reporting.cells import number
from svcmstats.reporting.tables import Fact, Facts, Table
from svcmstats.selection import diagnostics

if TYPE_CHECKING:
    from svcmstats.reporting.document import Summary
    from svcmstats.results.results import SVCMResults

METHODS = {
    "local_linear": "Local linear",
    "spline": "Partial spline",
    "linear": "Linear",
}
TITLE = "Semivarying Coefficient Model Results"


@working("Summarising")
@sparing_blas
def summary(
    self: SVCMResults,
    yname: str | None = None,
    xname: Sequence[str] | None = None,
    title: str | None = None,
    alpha: float = 0.05,
) -> Summary:
    """Summarise the fit, its constants, its curves and the evidence that they vary.

    Parameters
    ----------
    yname : str, optional
        Another name for the response.
    xname : sequence of str, optional
        Other names for the constant coefficients.
    title : str, optional
    alpha : float
        One less the confidence level of the constants' intervals.

    Returns
    -------
    statsmodels.iolib.summary.Summary
        With ``as_text``, ``as_html``, ``as_latex``, ``as_csv`` and ``as_markdown``.

    Examples
    --------
    >>> import svcmstats as svcm
    >>> boston = svcm.datasets.boston.load()
    >>> res = svcm.from_formula("MEDV ~ vc(1 + RM, LSTAT) + PTRATIO", boston).fit()
    >>> [table.title for table in res.summary().tables[1:]]
    ['Constant coefficients', 'Varying coefficients', 'Does each coefficient vary?']
    """
    from svcmstats.reporting.document import Summary

    check_alpha(alpha)
    names = self._design.constants
    if xname is not None and (isinstance(xname, str) or len(xname) != len(names)):
        raise OptionError(f"xname must list a name for each of {list(names)}.")
    facts = model_facts(self)
    if yname is not None:
        facts[0] = facts[0][0], str(yname)
    head = Facts(facts, fit_facts(self), TITLE if title is None else title)
    blocks: list[Table | Facts] = [head]
    notes = fit_notes(self)
    if names:
        blocks.append(constants_table(self, alpha, xname))
    if self._design.curves:
        evidence, reading = evidence_table(self)
        blocks += [curves_table(self), evidence]
        notes += reading
    if self._design.endogenous:
        blocks.append(first_stage_table(self))
    return Summary(blocks, notes)


def model_facts(results: SVCMResults) -> list[Fact]:
    """Say what was fitted, and how."""
    fit, design = results._fit, results._design
    facts = [("Dep. Variable", design.response), ("Method", METHODS[results.method])]
    facts += _keyword_facts(results)
    if isinstance(fit, KernelFit):
        facts += [
            ("Estimator", fit.estimator),
            ("Kernel", fit.bandwidth.kernel.name.capitalize()),
            ("Bandwidth", design.indices[0].format_width(fit.bandwidth.width)),
        ]
    if design.curves:
        facts.append(("Smoothing", fit.search.criterion))
    if len(design.indices) == 1:
        facts.append(("Index", design.indices[0].name))
    elif design.indices:
        facts.append(("Indices", ", ".join(index.name for index in design.indices)))
    if design.is_weighted:
        facts.append(("Weighted", "yes"))
    facts.append(("Covariance Type", results.cov_type))
    if formula := results._problem.source.formula:
        facts.append(("Formula", " ".join(formula.split())))
    return facts


def _keyword_facts(results: SVCMResults) -> list[Fact]:
    """Give the model's family, quantile, offset, fixed effects and instruments."""
    design, outcome = results._design, results._problem.outcome
    family, link = (
        name and name + ("" if value is None else f" ({value:g})")
        for name, value in [
            (outcome.family, outcome.family_parameter),
            (outcome.link, outcome.link_parameter),
        ]
    )
    offset = results._problem.source.extras.offset
    facts = {
        "Family": family,
        "Link": link,
        "Quantile": outcome.quantile and f"{outcome.quantile:g}",
        "Offset": "yes" if offset == GIVEN_OFFSET else offset,
        "Fixed Effects": ", ".join(each.name for each in design.absorbed),
        "Endogenous": ", ".join(design.endogenous),
        "Instruments": ", ".join(
            t.name for t in results._problem.source.extras.instruments
        ),
    }
    return [(label, str(value)) for label, value in facts.items() if value]


def fit_facts(results: SVCMResults) -> list[Fact]:
    """Count the rows and the parameters, and give the measures of fit that apply."""
    centring = "" if results.k_constant else " (uncentered)"
    measures = [
        ("No. Observations", results.nobs, "d"),
        ("Rows Dropped", results._design.n_dropped + results._design.n_singletons, "d"),
        ("Df Model", results.df_model, ".2f"),
        ("Df Residuals", results.df_resid, ".2f"),
        ("R-squared" + centring, results.rsquared, ".3f"),
        ("Adj. R-squared" + centring, results.rsquared_adj, ".3f"),
        ("Within R-squared", results.rsquared_within, ".3f"),
        ("Pseudo R-squared", results.prsquared, ".3f"),
        ("Deviance", results.deviance, ".2f"),
        ("Scale", results.scale if results.family else math.nan, None),
        ("Log-Likelihood", results.llf, ".2f"),
        ("AIC", results.aic, ".1f"),
        ("BIC", results.bic, ".1f"),
    ]
    return [(k, number(v, spec)) for k, v, spec in measures if not math.isnan(v)]


def fit_notes(results: SVCMResults) -> list[str]:
    """Describe the errors, and what else to know about the fit."""
    design = results._design
    notes = [f"Standard errors are {results._sandwich.errors.describe()}."]
    if design.absorbed:
        levels = (f"{each.name} ({each.n_levels:,} levels)" for each in design.absorbed)
        notes.append(f"Fixed effects of {' and '.join(levels)} are absorbed.")
        if results._problem.rows.spans_constant:
            notes[-1] += " They average zero, which fixes the level of the intercept."
        if design.n_singletons:
            notes[-1] += (
                f" Their effects alone would fit {count(design.n_singletons, 'row')} "
                "exactly; these are dropped."
            )
    if results.family and results._problem.outcome.link != "Identity":
        notes.append("Coefficients are on the scale of the link.")
        if design.curves:
            notes[-1] += " marginal_effects() gives effects on the response."
    return [*notes, *results.notes]


def first_stage_table(results: SVCMResults) -> Table:
    """Tabulate the strength of the instruments along the index."""
    design, rows = results._design, []
    for column, strengths in results._strengths.items():
        for each in strengths:
            where = "all rows"
            if column < len(design.curves):
                index = design.indices[design.curves[column].index]
                where = index.format_range(each.low, each.high)
            counts = number(each.nobs, "d"), number(each.statistic, ".2f")
            label = design.labels[column] if each is strengths[0] else ""
            rows.append([label, where, *counts, "weak" if each.is_weak else ""])
    header = ["", "range", "rows", "F", "strength"]
    return Table(header, rows, "First stage", "llrrl")


def limit_headings(alpha: float) -> list[str]:
    """Head the columns of a confidence interval as statsmodels does."""
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def constants_table(
    results: SVCMResults, alpha: float, names: Sequence[str] | None = None
) -> Table:
    """Tabulate the constant coefficients as statsmodels does."""
    columns = results.params, results.bse, results.tvalues, results.pvalues
    values = [each.tolist() for each in columns] + results.conf_int(
        alpha
    ).values.T.tolist()
    specs = None, None, ".3f", ".3f", None, None
    rows = [
        [name, *map(number, row, specs)]
        for name, *row in zip(
            map(str, results._design.constants if names is None else names),
            *values,
            strict=True,
        )
    ]
    header = ["", "coef", "std err", "t", "P>|t|", *limit_headings(alpha)]
    return Table(header, rows, "Constant coefficients")


def curves_table(results: SVCMResults) -> Table:
    """Tabulate each curve's level, range and smoothness."""
    found, lam = results.describe_curves(), results.lam
    rows = [
        [label, *map(number, row, [None, None, None, ".2f"])]
        for label, row in zip(found.index, found.to_numpy().tolist(), strict=True)
    ]
    header = ["", *found.columns]
    if lam is not None:
        header.append("lambda")
        rows = [[*row, number(x, ".2e")] for row, x in zip(rows, lam, strict=True)]
    return Table(header, rows, "Varying coefficients")


def evidence_table(results: SVCMResults) -> tuple[Table, list[str]]:
    """Tabulate three answers to whether each curve varies, with how to read them."""
    tests = results.test_curves()
    found = diagnostics.diagnose(results, tests)
    design, rows = results._design, []
    for i, (statistic, _, pvalue) in enumerate(tests.to_numpy().tolist()):
        curve, change, evidence = (
            design.curves[i],
            found.bic_change[i],
            found.evidence[i],
        )
        rows.append(
            [
                curve.regressor if len(design.indices) == 1 else curve.label,
                number(statistic, ".2f"),
                number(pvalue, ".3f"),
                number(change, ".3f"),
                "" if math.isnan(change) else _verdict(found.bic_varies[i]),
                number(evidence, ".1f"),
                diagnostics.strength(evidence),
                _verdict(found.varies[i]),
            ]
        )
    header = ["", "F", "P>F", "dBIC", "by BIC", "log BF", "evidence", "verdict"]
    notes = ["F is the Wald test that the curve is constant."]
    has_bic = not all(map(math.isnan, found.bic_change))
    if has_bic:
        notes[0] += (
            " dBIC is what making it constant adds to Noh and Van Keilegom's BIC. In "
            f"the partition with the best BIC, {_varying(found.bic_varying)}."
        )
    notes.append(
        "The verdict, which follows the covariance type, is that "
        f"{_varying(found.varying)}: a term does if its log Bayes factor (log BF) "
        f"exceeds {found.threshold:.1f}."
    )
    notes += found.notes if has_bic else []
    if found.formula and not all(found.varies):
        notes.append(f"Suggested model: {found.formula}")
    align = "lrrrlrl" if has_bic else "lrrrl"
    if not has_bic:
        header, *rows = ([*row[:3], *row[5:]] for row in [header, *rows])
    return Table(header, rows, "Does each coefficient vary?", align), notes


def _verdict(varies: bool) -> str:
    return "varies" if varies else "constant"


def _varying(names: list[str]) -> str:
    if len(names) < 2:
        return f"only {names[0]} varies" if names else "no coefficient varies"
    return f"{', '.join(names[:-1])} and {names[-1]} vary"
