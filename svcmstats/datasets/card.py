"""Wages, schooling and nearness to a college."""

import pandas as pd

from svcmstats.datasets._readers import read_packaged


def load() -> pd.DataFrame:
    """Load Card's (1995) extract of the National Longitudinal Survey of Young Men.

    Returns
    -------
    DataFrame
        3,010 men, with these columns:

        ======= ==========================================================
        nearc4  1 if the county has a four-year college; instruments educ
        educ    Years of education
        black   1 if Black
        smsa    1 if living in a metropolitan area
        south   1 if living in the South
        married Marital status as a code from 1 to 6; missing in 7 rows
        exper   Years of work experience
        lwage   Log of the wage
        ======= ==========================================================

    Notes
    -----
    The source is ``close_college`` in the package causaldata, which marks it as
    public domain. ``married`` is not a dummy: write ``C(married)``.

    Examples
    --------
    >>> from svcmstats import datasets
    >>> datasets.card.load().shape
    (3010, 8)
    """
    return read_packaged("card")
