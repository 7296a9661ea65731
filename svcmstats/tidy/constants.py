"""The constant coefficients."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from svcmstats._types import Floats
from svcmstats.exceptions import (
    OptionError,
)
from svcmstats.fitting.options import check_alpha
from svcmstats.fitting.state import Fitted
from svcmstats.inference import effects
from svcmstats.inference.bands import standard_errors


def estimates(state: Fitted) -> dict[str, Floats]:
    """Return the constants' ``estimate, se, statistic, pvalue``."""
    values, cov = state.constants
    se = standard_errors(cov)
    statistics = effects.divide(values, se)
    pvalues = effects.t_pvalues(statistics, state.sandwich.dof)
    return {"estimate": values, "se": se, "statistic": statistics, "pvalue": pvalues}


def column(state: Fitted, name: str) -> pd.Series:
    """Label one of `estimates`."""
    return pd.Series(estimates(state)[name], list(state.design.constants), copy=True)


def conf_int(state: Fitted, alpha: float) -> pd.DataFrame:
    """Return the confidence limits, in columns 0 and 1."""
    check_alpha(alpha)
    values, cov = state.constants
    margin = special.stdtrit(state.sandwich.dof, alpha / 2) * standard_errors(cov)
    limits = np.column_stack([values + margin, values - margin])
    # statsmodels' summary_col adds text to these, which empty floats refuse.
    dtype = float if len(limits) else object
    return pd.DataFrame(limits, index=list(state.design.constants), dtype=dtype)


def test(state: Fitted, name: str, r_matrix: Any, **options: bool) -> Any:
    """Test restrictions by the statsmodels method of this name."""
    from patsy import PatsyError
    from statsmodels.base.model import LikelihoodModelResults

    names = list(state.design.constants)
    data = SimpleNamespace(cov_names=names, param_names=names)
    plain = LikelihoodModelResults(
        SimpleNamespace(data=data), *state.constants, use_t=True
    )
    plain.df_resid = state.sandwich.dof
    try:
        return getattr(plain, name)(r_matrix, **options)
    except PatsyError as error:
        raise OptionError(
            f"{error}\nRestrictions apply to the constants {names}. For a curve, "
            "use test_curves or contrast."
        ) from None
