"""The constant coefficients."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from svcmstats._types import Floats
from svcmstats.exceptions import OptionError
from svcmstats.fitting.options import check_alpha
from svcmstats.fitting.state import Fitted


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


def test(state: Fitted, name: str, r_matrix: Any, **options: bool) -> Any:
    """Test restrictions by the statsmodels method of this name."""
    from patsy import PatsyError
    from statsmodels.base.model import LikelihoodModelResults

    names = list(state.design.constants)
    data = SimpleNamespace(cov_names=names, param_names=names)
    plain = LikelihoodModelResults(
        SimpleNamespace(data=data),
        state.constants.estimate,
        state.constants_cov,
        use_t=True,
    )
    plain.df_resid = state.sandwich.dof
    try:
        return getattr(plain, name)(r_matrix, **options)
    except PatsyError as error:
        raise OptionError(
            f"{error}\nRestrictions apply to the constants {names}. For a curve, "
            "use test_curves or contrast."
        ) from None
