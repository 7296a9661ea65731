"""Homicide in the states that widened the right of self-defence, and in the rest."""

import pandas as pd

from svcmstats.datasets._readers import read_packaged


def load() -> pd.DataFrame:
    """Load Cheng and Hoekstra's (2013) panel of castle-doctrine laws.

    Returns
    -------
    DataFrame
        50 states from 2000 to 2010, with these columns:

        ============ ===========================================================
        state        A number for the state
        year
        homicide     Homicides for each 100,000 people
        unemployment The unemployment rate, in percent
        law_year     The first year that counts as after the law; missing in the
                     29 states that passed none
        ============ ===========================================================

    Notes
    -----
    The source is ``castle`` in the package causaldata. The figures are the FBI's and
    other statistics of the US government, which are in the public domain.

    Examples
    --------
    >>> from svcmstats import datasets
    >>> datasets.castle.load().shape
    (550, 5)
    """
    return read_packaged("castle")
