from pathlib import Path

import matplotlib as mpl
import pandas as pd
import pytest
from matplotlib import pyplot

REFERENCE = Path(__file__).parents[1] / "reference"
mpl.use("agg")


@pytest.fixture
def data():
    """An unbalanced panel with an endogenous x; applied.R gives its true curves."""
    return pd.read_csv(REFERENCE / "applied_data.csv").assign(c=lambda d: d.u - 0.5)


@pytest.fixture
def stored():
    return lambda name: pd.read_csv(REFERENCE / f"applied_{name}.csv")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")
