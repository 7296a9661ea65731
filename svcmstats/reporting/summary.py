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
from svcmstats.fitting.state import Fitted
from svcmstats.reporting.cells import number
from svcmstats.reporting.jumps import jump_tables
from svcmstats.reporting.tables import Fact, Facts, Grid
from svcmstats.selection import diagnostics
from svcmstats.tidy import constants, curves, moderation
from svcmstats.tidy.measures import Measures
from svcmstats.tidy.tests import curve_tests

if TYPE_CHECKING:
    from svcmstats.reporting.document import Summary

METHODS = {
    "local_linear": "Local linear",
    "spline": "Partial spline",
    "linear": "Linear",
}
TITLE = "Semivarying Coefficient Model Results"


@working("Summarising")
@sparing_blas
def summary(
    state: Fitted,
    yname: str | None,
    xname: Sequence[str] | None,
    title: str | None,
    alpha: float,
) -> Summary:
    """Gather the facts, tables and notes of a fit."""
    from svcmstats.reporting.document import Summary

    check_alpha(alpha)
    names = state.design.constants
    if xname is not None and (isinstance(xname, str) or len(xname) != len(names)):
        raise OptionError(f"xname must list a name for each of {list(names)}.")
    facts = model_facts(state)
    if yname is not None:
        facts[0] = facts[0][0], str(yname)
    head = Facts(facts, fit_facts(state), TITLE if title is None else title)
    blocks: list[Grid | Facts] = [head]
    notes = fit_notes(state)
    if names:
        blocks.append(constants_table(state, alpha, xname))
    if state.design.curves:
        evidence, reading = evidence_table(state)
        jumps = jump_tables(state, alpha, limit_headings(alpha))
        blocks += [curves_table(state), *jumps, evidence]
        notes += reading
    if state.design.endogenous:
        blocks.append(first_stage_table(state))
    return Summary(blocks, notes)


def model_facts(state: Fitted) -> list[Fact]:
    """Say what was fitted, and how."""
    fit, design = state.fit, state.design
    facts = [("Dep. Variable", design.response), ("Method", METHODS[state.method])]
    facts += _keyword_facts(state)
    if local := state.kernel_fit:
        facts += [
            ("Estimator", local.estimator),
            ("Kernel", local.bandwidth.kernel.name.capitalize()),
            ("Bandwidth", design.indices[0].format_width(local.bandwidth.width)),
        ]
    if design.curves:
        facts.append(("Smoothing", fit.search.criterion))
    if design.indices:
        label = "Index" if len(design.indices) == 1 else "Indices"
        facts.append((label, ", ".join(dict.fromkeys(i.name for i in design.indices))))
    if design.is_weighted:
        facts.append(("Weighted", "yes"))
    if state.problem.gls:
        facts.append(("Estimator", "feasible GLS"))
    facts.append(("Covariance Type", state.sandwich.errors.kind))
    if formula := state.problem.source.formula:
        facts.append(("Formula", " ".join(formula.split())))
    return facts


def _keyword_facts(state: Fitted) -> list[Fact]:
    """Give the model's family, quantile, offset, fixed effects and instruments."""
    design, outcome = state.design, state.problem.outcome
    family, link = (
        name and name + ("" if value is None else f" ({value:g})")
        for name, value in [
            (outcome.family, outcome.family_parameter),
            (outcome.link, outcome.link_parameter),
        ]
    )
    extras = state.problem.source.extras
    facts = {
        "Family": family,
        "Link": link,
        "Quantile": outcome.quantile and f"{outcome.quantile:g}",
        "Offset": "yes" if extras.offset == GIVEN_OFFSET else extras.offset,
        "Fixed Effects": ", ".join(
            f"{each.name} ({each.n_levels:,})" for each in design.absorbed
        ),
        "Endogenous": ", ".join(design.endogenous),
        "Instruments": ", ".join(term.name for term in extras.instruments),
    }
    return [(label, str(value)) for label, value in facts.items() if value]


def fit_facts(state: Fitted) -> list[Fact]:
    """Count the rows and the parameters, and give the measures of fit that apply."""
    found = Measures(state)
    centring = "" if found.k_constant else " (uncentered)"
    measures = [
        ("No. Observations", found.nobs, "d"),
        ("Rows Dropped", state.design.n_dropped + state.design.n_singletons, "d"),
        ("Df Model", found.df_model, ".2f"),
        ("Df Residuals", found.df_resid, ".2f"),
        ("R-squared" + centring, found.rsquared, ".3f"),
        ("Adj. R-squared" + centring, found.rsquared_adj, ".3f"),
        ("Within R-squared", found.rsquared_within, ".3f"),
        ("Pseudo R-squared", found.prsquared, ".3f"),
        ("Deviance", found.deviance, ".2f"),
        ("Scale", found.scale if found.family else math.nan, None),
        ("Log-Likelihood", found.llf, ".2f"),
        ("AIC", found.aic, ".1f"),
        ("BIC", found.bic, ".1f"),
    ]
    return [(k, number(v, spec)) for k, v, spec in measures if not math.isnan(v)]


def _errors_note(state: Fitted) -> list[str]:
    """Say what dependence the errors allow for, and what GLS took it to be."""
    errors = state.sandwich.errors
    if not (errors.groups or errors.gls):
        return []
    note = f"Standard errors are {errors.describe()}"
    if not errors.conventional and len(dof := state.constants.dof):
        ends = dict.fromkeys(f"{each:.0f}" for each in (dof.min(), dof.max()))
        note += f"; the t statistics have {' to '.join(ends)} degrees of freedom"
    if errors.gls:
        found = (f"{k} {v:.2f}" for k, v in state.working_estimates.items() if v)
        stated = ", ".join(found) or "independent, with equal variances"
        note += f". Working model of the errors: {stated}"
    if state.hausman is not None:
        pvalue = min(state.hausman.min() * len(state.hausman), 1)
        note += f". Hausman test against least squares: p = {pvalue:.3f}"
    return [note + "."]


def fit_notes(state: Fitted) -> list[str]:
    """Describe the errors, and what else to know about the fit."""
    design, notes = state.design, _errors_note(state)
    if design.n_singletons:
        notes.append(
            f"The fixed effects alone would fit {count(design.n_singletons, 'row')} "
            "exactly; these are dropped."
        )
    if state.family and state.problem.outcome.link != "Identity":
        notes.append("Coefficients are on the scale of the link.")
        if design.curves:
            notes[-1] += " marginal_effects() gives effects on the response."
    if _selected_constants(state):
        notes.append(
            "A term marked (average) was selected as constant, and may still vary: "
            "curves() and plot() give bands that hold despite the selection."
        )
    return [*notes, *state.notes]


def _selected_constants(state: Fitted) -> set[str]:
    """Name the constants that were candidates to vary."""
    candidates = {curve.regressor for curve in state.candidates.design.curves}
    return candidates.intersection(state.design.constants)


def first_stage_table(state: Fitted) -> Grid:
    """Tabulate the strength of the instruments along the index."""
    design, rows = state.design, []
    for column, strengths in state.strengths.items():
        for each in strengths:
            where = "all rows"
            if column < len(design.curves):
                index = design.indices[design.curves[column].index]
                where = index.format_range(each.low, each.high)
            counts = number(each.nobs, "d"), number(each.statistic, ".2f")
            label = design.labels[column] if each is strengths[0] else ""
            rows.append([label, where, *counts, "weak" if each.is_weak else ""])
    header = ["", "range", "rows", "F", "strength"]
    return Grid(header, rows, "First stage", "llrrl")


def limit_headings(alpha: float) -> list[str]:
    """Head the columns of a confidence interval as statsmodels does."""
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def constants_table(
    state: Fitted, alpha: float, names: Sequence[str] | None = None
) -> Grid:
    """Tabulate the constant coefficients as statsmodels does."""
    values = [each.tolist() for each in constants.estimates(state).values()]
    values += constants.conf_int(state, alpha).values.T.tolist()
    specs = None, None, ".3f", ".3f", None, None
    names = state.design.constants if names is None else names
    averaged, pairs = (
        _selected_constants(state),
        zip(names, state.design.constants, strict=True),
    )
    names = [f"{name}{' (average)' * (own in averaged)}" for name, own in pairs]
    table = zip(names, *values, strict=True)
    rows = [[str(name), *map(number, row, specs)] for name, *row in table]
    header = ["", "coef", "std err", "t", "P>|t|", *limit_headings(alpha)]
    return Grid(header, rows, "Constant coefficients")


def curves_table(state: Fitted) -> Grid:
    """Tabulate each curve's level, range and smoothness."""
    found, lam = curves.describe(state), state.lam
    rows = [
        [label, *map(number, row, [None, None, None, ".2f"])]
        for label, row in zip(found.index, found.to_numpy().tolist(), strict=True)
    ]
    header = ["", *found.columns]
    if lam is not None:
        header += ["knots", "lambda"]
        for curve, knots in enumerate((state.knots or {}).values()):
            own = lam[[owner == curve for owner, _ in state.design.penalties]]
            axes = knots.values() if isinstance(knots, dict) else [knots]  # a surface's
            counts = [number(len(each), "d") for each in axes]
            lams = [number(each, ".1e" if len(own) == 1 else ".0e") for each in own]
            # A lone number stays a `Number`, for LaTeX and CSV.
            rows[curve].append("x".join(counts) if counts[1:] else counts[0])
            rows[curve].append(", ".join(lams) if lams[1:] else lams[0])
    return Grid(header, rows, "Varying coefficients")


def evidence_table(state: Fitted) -> tuple[Grid, list[str]]:
    """Tabulate whether each curve varies, with notes on what needs the user's care."""
    tests = curve_tests(state)
    found = diagnostics.diagnose(state, tests)
    has_bic = not all(map(math.isnan, found.bic_change))
    design, rows = state.design, []
    alike = len({curve.along for curve in design.curves}) == 1
    for i, (curve, pvalue) in enumerate(zip(design.curves, tests.pvalue, strict=True)):
        label = curve.regressor if alike else curve.label
        verdict = "varies" if found.varies[i] else "constant"
        bic = [number(found.bic_change[i], ".3f")] * has_bic
        rows.append([label, verdict, number(pvalue, ".3f"), *bic])
    header = ["", "verdict", "p (constant)", *["BIC gain from varying"] * has_bic]
    doubts = moderation.doubts(state, found.varies, tests.pvalue.to_numpy())
    notes = [*doubts, *found.notes]
    return Grid(header, rows, "Does each coefficient vary?", "llr"), notes
