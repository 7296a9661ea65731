"""The United States economy by quarter."""

import pandas as pd

from svcmstats.datasets._readers import read_statsmodels


def load() -> pd.DataFrame:
    """Load statsmodels' macroeconomic series, from 1959 Q1 to 2009 Q3.

    Returns
    -------
    DataFrame
        203 quarters: ``date`` (the quarter's first day), then statsmodels' columns,
        among them ``infl``, ``unemp``, ``tbilrate`` and ``realgdp``. In the first
        row, ``infl`` and ``realint`` are 0 because no earlier price is known.

    Examples
    --------
    >>> from svcmstats import datasets
    >>> datasets.macrodata.load().date.min()
    Timestamp('1959-01-01 00:00:00')
    """
    data = read_statsmodels("macrodata").astype({"year": int, "quarter": int})
    parts = {"year": data["year"], "month": 3 * data["quarter"] - 2, "day": 1}
    data.insert(0, "date", pd.to_datetime(parts))
    return data
