"""Households' income and spending on food."""

import pandas as pd

from svcmstats.datasets._readers import read_statsmodels


def load() -> pd.DataFrame:
    """Load Engel's food expenditure data from statsmodels.

    Returns
    -------
    DataFrame
        235 Belgian households: ``income`` and ``foodexp``.

    Examples
    --------
    >>> from svcmstats import datasets
    >>> datasets.engel.load().shape
    (235, 2)
    """
    return read_statsmodels("engel")
