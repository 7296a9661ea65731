"""Read a data set from this package's files, or from statsmodels."""

from importlib import import_module, resources

import pandas as pd


def read_packaged(name: str) -> pd.DataFrame:
    """Read one of the CSV files beside this module."""
    with (resources.files("svcmstats.datasets") / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


def read_statsmodels(name: str) -> pd.DataFrame:
    """Read one of statsmodels' data sets, which are imported only on demand."""
    return import_module(f"statsmodels.datasets.{name}").load_pandas().data
