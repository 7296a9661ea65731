"""Times are placed on the calendar that a reader would see in them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from svcmstats.design.columns import as_column
from svcmstats.design.grouping import code_factor

STEPS = np.arange(60)
MONTHS = pd.period_range("2019-01", periods=60, freq="M")
QUARTERS = pd.period_range("2019Q1", periods=60, freq="Q")
WEEKS = pd.date_range("2020-06-01", periods=60, freq="7D")


def dates(step, **options):
    return pd.date_range("2019-03-01", periods=60, freq=step, **options)


REGULAR = {
    "years": 1950 + STEPS,
    "every fifth year": 1700 + 5 * STEPS,
    "quarters as fractions": 1957 + STEPS / 4,
    "months as rounded fractions": (1957 + STEPS / 12).round(2),
    "single precision": (1957 + STEPS / 12).astype(np.float32),
    "yyyymm": 100 * MONTHS.year + MONTHS.month,
    "yyyyq": 10 * QUARTERS.year + QUARTERS.quarter,
    "yyyymmdd": dates("B").strftime("%Y%m%d").astype(int),
    "month starts": dates(pd.offsets.MonthBegin()),
    "month ends": dates(pd.offsets.MonthEnd()),
    "last working days": dates(pd.offsets.BMonthEnd()),
    "quarter ends": dates(pd.offsets.QuarterEnd()),
    "year starts": dates(pd.offsets.YearBegin()),
    "days": dates("D"),
    "days across a change of clocks": dates("D", tz="Europe/Paris"),
    "business days": dates("B"),
    "weeks": WEEKS,
    "hours": dates(pd.offsets.Hour(), tz="Europe/Paris"),
    "monthly periods": MONTHS,
    "quarterly periods": QUARTERS,
    "durations": pd.to_timedelta(STEPS * 15, "min"),
    "quarters as text": QUARTERS.astype(str),
    "weeks as text": WEEKS.strftime("%G-W%V"),
    "dates as text": dates(pd.offsets.MonthEnd()).strftime("%Y-%m-%d"),
    "ordered labels": pd.Categorical.from_codes(
        STEPS, [f"wave {i}" for i in STEPS], ordered=True
    ),
}


@pytest.mark.parametrize("name", REGULAR)
def test_gaps_are_counted_in_the_calendars_own_step(name):
    times = as_column(REGULAR[name])
    assert code_factor("t", times, True).positions is None
    kept = np.delete(STEPS, [3, 20, 21, 22, 23, 24, 25, 26, 50])
    rows = np.random.default_rng(0).permutation(np.tile(kept, 2))
    factor = code_factor("t", times[rows], True)
    assert_array_equal(factor.positions[factor.codes], rows)


@pytest.mark.parametrize("kind", ["numbers", "whole numbers", "moments"])
def test_times_on_no_grid_are_consecutive(kind):
    times = np.random.default_rng(0).uniform(0, 1e5, 200)
    if kind != "numbers":
        times = times.round()
    if kind == "moments":
        times = pd.to_datetime(times, unit="s").array
    assert code_factor("t", times, True).positions is None
