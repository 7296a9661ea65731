"""Tests of the curves' form."""

from __future__ import annotations

from dataclasses import astuple

import numpy as np
import pandas as pd

from svcmstats._types import Terms
from svcmstats.exceptions import (
    OptionError,
    check_choice,
)
from svcmstats.fitting.options import check_count, find_curves
from svcmstats.fitting.state import Fitted
from svcmstats.inference.bootstrap import bootstrap_test
from svcmstats.inference.tests import wald_test
from svcmstats.smooths.protocol import NULLS


def curve_tests(
    state: Fitted,
    null: str = "constant",
    method: str = "wald",
    terms: Terms = None,
    joint: bool = False,
    replicates: int | None = None,
    rng: int | np.random.Generator | None = None,
) -> pd.DataFrame:
    """Tabulate a test for each curve, or one for all."""
    null = check_choice("null", null, NULLS)
    curves = find_curves(state.design, terms)
    sets = [curves] if joint and curves else [[curve] for curve in curves]
    if check_choice("method", method, ("wald", "bootstrap")) == "wald":
        if replicates is not None or rng is not None:
            raise OptionError("replicates and rng need method='bootstrap'.")
        tests = [wald_test(state.problem.series, each, null) for each in sets]
    else:
        count = check_count("replicates", 999 if replicates is None else replicates, 19)
        tests = [
            bootstrap_test(
                state.problem.series, each, null, count, np.random.default_rng(rng or 0)
            )
            for each in sets
        ]
    labels = ["joint"] * len(sets) if joint else state.labels(curves)
    table = np.reshape([astuple(test) for test in tests], (-1, 3))
    return pd.DataFrame(table, labels, ["statistic", "df", "pvalue"])
