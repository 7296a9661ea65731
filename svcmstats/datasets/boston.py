"""House values in the census tracts of Boston."""

import pandas as pd

from svcmstats.datasets._readers import read_packaged


def load() -> pd.DataFrame:
    """Load Harrison and Rubinfeld's (1978) Boston housing data.

    Returns
    -------
    DataFrame
        506 census tracts, with these columns:

        =========== ============================================================
        TOWN        Name of the town, of which there are 92
        TOWNNO      Number of the town
        TRACT       Number of the tract
        LON, LAT    Position in degrees
        MEDV        Median value of owner-occupied homes, in $1,000
        CMEDV       MEDV with its known errors corrected
        CRIM        Crimes per head
        ZN          Percent of residential land zoned for lots over 25,000 sq ft
        INDUS       Percent of land used by non-retail business
        CHAS        1 if the tract borders the Charles River, else 0
        NOX         Nitric oxides, in parts per 10 million
        RM          Mean number of rooms in a dwelling
        AGE         Percent of owner-occupied homes built before 1940
        DIS         Weighted distance to five centres of employment
        RAD         Index of access to radial highways
        TAX         Property tax per $10,000
        PTRATIO     Pupils per teacher
        LSTAT       Percent of the population classed as of "lower status"
        =========== ============================================================

    Notes
    -----
    MEDV and CMEDV are censored: values above 50 are recorded as 50.

    The original column B is left out. It is ``1000 * (share - 0.63) ** 2`` for the
    share of Black residents, so it builds an assumption about race and house prices
    into the data, and the share cannot be recovered from it to test that assumption.

    The source is ``boston.c`` in the R package spData (CC0).

    Examples
    --------
    >>> from svcmstats import datasets
    >>> datasets.boston.load().shape
    (506, 19)
    """
    return read_packaged("boston")
