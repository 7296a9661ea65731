"""A panel of firms' investment."""

import pandas as pd

from svcmstats.datasets._readers import read_statsmodels


def load() -> pd.DataFrame:
    """Load Grunfeld's investment data from statsmodels.

    Returns
    -------
    DataFrame
        11 firms from 1935 to 1954: ``invest`` (gross investment), ``value`` (market
        value), ``capital`` (plant and equipment), ``firm`` and ``year``.

    Examples
    --------
    >>> from svcmstats import datasets
    >>> datasets.grunfeld.load().shape
    (220, 5)
    """
    return read_statsmodels("grunfeld").astype({"year": int})
