"""The constant coefficients."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats
from svcmstats.core.fit import Estimands, Fit
from svcmstats.exceptions import ErrorModelWarning, OptionError, warn
from svcmstats.fitting.options import check_alpha
from svcmstats.fitting.state import Fitted
from svcmstats.inference.effects import constant_estimands
from svcmstats.inference.intervals import Intervals, Target, measure
from svcmstats.inference.restrictions import joint_test


def estimates(state: Fitted) -> dict[str, Floats]:
    """Return the constants' ``estimate, se, statistic, pvalue``."""
    found = state.constants
    values = found.estimate, found.se, found.statistics, found.pvalues
    return dict(zip(["estimate", "se", "statistic", "pvalue"], values, strict=True))


def column(state: Fitted, name: str) -> pd.Series:
    """Label one of `estimates`."""
    return pd.Series(estimates(state)[name], list(state.design.constants), copy=True)


def conf_int(state: Fitted, alpha: float) -> pd.DataFrame:
    """Return the confidence limits, in columns 0 and 1."""
    check_alpha(alpha)
    limits = np.column_stack(state.constants.limits(alpha))
    # statsmodels' summary_col adds text to these, which empty floats refuse.
    dtype = float if len(limits) else object
    return pd.DataFrame(limits, index=list(state.design.constants), dtype=dtype)


def t_test(state: Fitted, r_matrix: Any) -> Any:
    """Test restrictions one by one."""
    from statsmodels.stats.contrast import ContrastResults

    target, values = _restrictions(state, r_matrix)
    found = measure(state.sandwich, target, debias=False)
    dof = state.sandwich.dof if state.sandwich.errors.conventional else found.dof
    result = ContrastResults(
        effect=found.estimate + values, t=found.statistics, sd=found.se, df_denom=dof
    )
    result.conf_int = partial(_limits, found.shifted(values))
    return result


def _limits(found: Intervals, alpha: float = 0.05) -> Floats:
    return np.column_stack(found.limits(alpha))


def wald_test(state: Fitted, r_matrix: Any, use_f: bool, scalar: bool) -> Any:
    """Test restrictions jointly."""
    from statsmodels.stats.contrast import ContrastResults

    wald, statistic, q, dof = joint_test(
        state.sandwich, _restrictions(state, r_matrix)[0]
    )
    if np.isnan(wald):
        warn(
            f"The test is NaN: errors {state.sandwich.errors.describe()} rest on too "
            f"few independent units to test {q} restrictions at once. Test fewer.",
            ErrorModelWarning,
        )
    shown = statistic if use_f else wald
    value = shown if scalar else np.full((1, 1), shown)
    if use_f:
        return ContrastResults(F=value, df_denom=dof, df_num=q)
    return ContrastResults(
        chi2=value, df_denom=q, statistic=value, distribution="chi2", dist_args=(q,)
    )


def _restrictions(state: Fitted, r_matrix: Any) -> tuple[Target, Floats]:
    """Return what is zero under some restrictions, and the values that they state."""
    from patsy import DesignInfo, PatsyError

    names = list(state.design.constants)
    try:
        given = DesignInfo(names).linear_constraint(r_matrix)
    except (PatsyError, ValueError) as error:
        raise OptionError(
            f"{error}\nRestrictions apply to the constants {names}. For a curve, "
            "use test_curves or contrast."
        ) from None

    def target(fit: Fit, debias: bool) -> Estimands:
        found = constant_estimands(fit).combine(given.coefs)
        return replace(found, value=found.value - given.constants[:, 0])

    return target, given.constants[:, 0]
