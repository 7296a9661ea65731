"""The rows under a comparison's estimates, which say how each fit was made."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from svcmstats.fitting.state import Fitted
from svcmstats.fitting.strength import measure_strengths
from svcmstats.reporting.cells import number, readable
from svcmstats.reporting.summary import model_facts
from svcmstats.reporting.tables import Row
from svcmstats.tidy.measures import Measures

# The summary's facts that every comparison has, and those that `details` adds.
_MODEL = ("Method", "Family", "Quantile", "Offset", "Weighted")
_SMOOTHING = ("Link", "Estimator", "Kernel", "Bandwidth", "Smoothing")
_STATISTICS = {
    "Observations": ("nobs", "d"),
    "R-squared": ("rsquared", ".3f"),
    "Within R-squared": ("rsquared_within", ".3f"),
    "Pseudo R-squared": ("prsquared", ".3f"),
}
_CRITERIA = {
    "Adj. R-squared": ("rsquared_adj", ".3f"),
    "Df Model": ("df_model", ".1f"),
    "AIC": ("aic", ".1f"),
    "BIC": ("bic", ".1f"),
}
_INSTRUMENTS = ("Endogenous", "Instruments", "First-stage F", "Lowest F along index")
_ERRORS = ("Standard errors", "Clustered by", "Clusters")


def foot_rows(
    fits: Iterable[Any],
    indices: Sequence[Iterable[str]],
    labels: Mapping[str, str],
    details: bool,
) -> list[Row]:
    """Return the rows that any fit has; each one's terms vary with `indices`."""
    fits = list(fits)
    facts = [_facts(fit, labels) for fit in fits]
    for each, own in zip(facts, indices, strict=True):
        each["Varies with"] = ", ".join(readable(name, labels) for name in own if name)
    absorbed = [
        [factor.name for factor in fit.design.absorbed]
        if isinstance(fit, Fitted)
        else []
        for fit in fits
    ]

    def rows(*names: str) -> list[Row]:
        found = ([name, *(each.get(name, "") for each in facts)] for name in names)
        return [row for row in found if any(row[1:])]

    effects = [
        [f"Fixed Effects: {readable(name, labels)}"]
        + ["Yes" if name in own else "" for own in absorbed]
        for name in dict.fromkeys(name for own in absorbed for name in own)
    ]
    return [
        *rows("Dep. Variable", "Varies with", *_MODEL, *_SMOOTHING * details),
        *effects,
        *rows(*_INSTRUMENTS, *_ERRORS, *_STATISTICS, *tuple(_CRITERIA) * details),
    ]


def first_stage_f(state: Fitted) -> float:
    """Return the least first-stage F of the endogenous terms, over all the rows."""
    found = measure_strengths(state.problem, 1).values()
    return min((each.statistic for (each,) in found), default=np.nan)


def clusters(state: Fitted) -> dict[str, int]:
    """Count the clusters of each factor that the errors are clustered by."""
    errors = state.sandwich.errors
    return {} if errors.is_serial else {each.name: each.count for each in errors.groups}


def _facts(fit: Any, labels: Mapping[str, str]) -> dict[str, str]:
    """Describe one fit."""
    if isinstance(fit, Fitted):
        facts, errors, groups = (
            dict(model_facts(fit)),
            fit.sandwich.errors,
            clusters(fit),
        )
        facts["Method"] = facts["Method"].replace("Partial spline", "Spline")
        facts["Method"] += ", GLS" * fit.problem.gls
        kind, lags, measures = errors.kind, errors.maxlags, Measures(fit)
        if fit.design.endogenous:
            facts["First-stage F"] = number(first_stage_f(fit), ".1f")
            ranges = [each for own in fit.strengths.values() if own[1:] for each in own]
            if ranges:
                lowest = min(each.statistic for each in ranges)
                facts["Lowest F along index"] = number(lowest, ".1f")
    else:
        model, keywords = getattr(fit, "model", fit), getattr(fit, "cov_kwds", {})
        facts = {
            "Dep. Variable": str(getattr(model, "endog_names", "")),
            "Method": type(model).__name__,
        }
        kind, lags = str(getattr(fit, "cov_type", "")), keywords.get("maxlags")
        groups, measures = _their_clusters(keywords.get("groups")), fit
    facts["Standard errors"] = kind + ("" if lags is None else f" ({lags} lags)")
    if groups and kind == "cluster":
        facts["Clustered by"] = ", ".join(
            readable(k, labels) for k in groups if k.strip()
        )
        facts["Clusters"] = ", ".join(map(str, groups.values()))
    facts["Dep. Variable"] = readable(facts["Dep. Variable"], labels)
    for label, (name, spec) in (_STATISTICS | _CRITERIA).items():
        # A GLM's plain `bic` is on the scale of its deviance.
        name = "bic_llf" if name == "bic" and hasattr(measures, "bic_llf") else name
        if np.isfinite(value := getattr(measures, name, np.nan)):
            facts[label] = number(int(value) if spec == "d" else value, spec)
    return facts


def _their_clusters(groups: Any) -> dict[str, int]:
    """Count the clusters in statsmodels' ``groups``, whose names may be blank."""
    if groups is None:
        return {}
    columns = np.reshape(np.asarray(groups), (len(groups), -1)).T
    names = getattr(groups, "columns", [getattr(groups, "name", None)] * len(columns))
    return {
        str(name or " " * place): len(set(column))
        for place, (name, column) in enumerate(zip(names, columns, strict=True))
    }
