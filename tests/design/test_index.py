import datetime

import dateutil
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from svcmstats.design import ArraySource
from svcmstats.exceptions import DataError, IdentificationError, OptionError

STEPS = np.array([0, 1, 2, 5, 8])
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(STEPS, "D")


def build(values):
    design = ArraySource(np.arange(len(values)), np.ones(len(values)), values).design
    return design.indices[0], design.u[0]


# pandas 2 cannot read the time zones of dateutil 4.
DATEUTIL_WORKS = pd.__version__ >= "3" or dateutil.__version__ < "4"


@pytest.mark.parametrize(
    ("values", "kind", "span"),
    [
        (STEPS + 1e9, "numeric", 8),
        (STEPS * 1e18, "numeric", 8e18),
        (DAYS.as_unit("s"), "datetime", 8),
        (DAYS.as_unit("ns"), "datetime", 8),
        (DAYS.tz_localize("America/New_York"), "datetime", 8),
        (
            DAYS.tz_localize("dateutil/Europe/Paris" if DATEUTIL_WORKS else "UTC"),
            "datetime",
            8,
        ),
        (DAYS.tz_localize("+05:30"), "datetime", 8),
        (list(DAYS.date), "datetime", 8),
        (DAYS.to_numpy().astype("M8[D]"), "datetime", 8),
        (pd.array(DAYS.date, pd.ArrowDtype(pa.date32())), "datetime", 8),
        (pd.array(DAYS, pd.ArrowDtype(pa.timestamp("ms", "UTC"))), "datetime", 8),
        (pd.to_datetime(1_700_000_000_000_000_001 + STEPS), "datetime", 8 / 864e11),
        (DAYS.to_period("D"), "period", 8),
        (list(DAYS.to_period("D")), "period", 8),
        (DAYS - DAYS[2], "timedelta", 8),
        (pd.array(DAYS - DAYS[2], pd.ArrowDtype(pa.duration("s"))), "timedelta", 8),
    ],
)
def test_every_kind_maps_exactly(values, kind, span):
    index, u = build(values)
    assert_array_equal(u, STEPS / 8)
    assert (index.kind, index.span) == (kind, pytest.approx(span))
    assert_array_equal(index.to_unit(values), u)
    assert_array_equal(index.to_unit(index.from_unit(u)), u)
    assert index.width_to_unit(index.width_from_unit(0.25)) == pytest.approx(0.25)


def test_dates_in_and_out():
    index, _ = build(DAYS.tz_localize("Asia/Tokyo"))
    given = ["2020-01-05", None, "Jan 17 2020", datetime.date(2019, 12, 31)]
    assert_array_equal(index.to_unit(given), [0.5, np.nan, 2, -0.125])
    assert index.to_unit(pd.Timestamp("2020-01-01 15:00", tz="UTC")) == [0.125]
    assert np.isnan(index.to_unit([np.nan, np.nan])).all()
    back = index.from_unit([0.5, np.nan])
    assert back.equals(pd.DatetimeIndex(["2020-01-05", None], tz="Asia/Tokyo"))
    assert index.width_to_unit("2D") == 0.25
    assert index.width_from_unit(0.25) == pd.Timedelta(days=2)
    with pytest.raises(DataError, match="input holds numeric values"):
        index.to_unit(2020)
    with pytest.raises(DataError, match="cannot be read"):
        index.to_unit("soon")
    with pytest.raises(DataError, match="2020 is a number"):
        index.to_unit(["2020-01-05", 2020])


def test_centuries_of_nanoseconds():
    dates = pd.to_datetime(["1700", "1800", "1950", "2000", "2200"]).as_unit("ns")
    index, u = build(dates)
    days = np.array([date.toordinal() for date in dates])
    assert_allclose(u, (days - days[0]) / np.ptp(days), rtol=1e-15)
    assert index.from_unit(u).equals(dates)
    assert index.width_from_unit(1).days == np.ptp(days)


def test_numbers_in_and_out():
    index, u = build([0.1, 0.2, 0.3, 0.7])
    assert (u[0], u[-1]) == (0, 1)
    assert_array_equal(index.from_unit([0, 1]), [0.1, 0.7])
    assert_allclose(index.to_unit([1.3, None]), [2, np.nan])
    with pytest.raises(DataError, match="index is numeric"):
        index.to_unit("2020-01-01")


@pytest.mark.parametrize("bw", [0, -1, np.nan, np.inf, True, "1", pd.Timedelta("1D")])
def test_bad_numeric_width(bw):
    with pytest.raises(OptionError, match="bw=.*positive number in the units of u"):
        build(STEPS)[0].width_to_unit(bw)


@pytest.mark.parametrize("bw", [30, "30", "wide", pd.Timedelta(0), pd.NaT])
def test_bad_date_width(bw):
    with pytest.raises(OptionError, match="bw=.*positive Timedelta"):
        build(DAYS)[0].width_to_unit(bw)


@pytest.mark.parametrize(("last", "found"), [(1, "1 distinct"), (2, "2 distinct")])
def test_three_values_are_needed(last, found):
    with pytest.raises(IdentificationError, match=f"u has {found}.* at least 3"):
        build([1, 1, 1, last])
    assert build([1] * 500 + [2, 3])[1][-2] == 0.5


QUARTERS = pd.period_range("1960Q1", "1999Q4", freq="Q")


@pytest.mark.parametrize(
    "values",
    [QUARTERS, QUARTERS.to_timestamp(), QUARTERS.to_timestamp(how="end").normalize()],
)
def test_quarters_read_as_quarters(values):
    index, u = build(values)
    assert index.format_range(u[5], 1) == "u from 1961Q2 to 1999Q4"
    for text in "5Y", "20Q", "60M", "5 years", "1826.25 days":
        assert index.format_width(index.width_to_unit(text)) == "5 years"
    assert index.format_width(index.width_to_unit("1.5Y")) == "6 quarters"


def test_other_dates_read_in_their_own_units():
    months, _ = build(pd.date_range("2001", periods=50, freq="MS"))
    assert months.format_range(0, 1) == "u from 2001-01 to 2005-02"
    assert months.format_width(months.width_to_unit("1Q")) == "3 months"
    days, _ = build(DAYS)
    assert [days.format_width(h) for h in (0.5, 0.125)] == ["4 days", "24 hours"]
