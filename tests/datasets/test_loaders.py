import numpy as np
import pandas as pd
import pytest
import statsmodels.datasets

from svcmstats import datasets


def test_boston():
    data = datasets.boston.load()
    assert data.shape == (506, 19)
    assert "B" not in data
    assert data.TOWN.nunique() == 92
    assert data.MEDV.mean() == pytest.approx(22.5328, abs=1e-4)
    assert (data.MEDV == 50).sum() == 16
    assert (data.MEDV != data.CMEDV).sum() == 8
    assert data.notna().all(axis=None)


def test_card_gives_the_textbook_return_to_schooling():
    data = datasets.card.load()
    assert data.shape == (3010, 8)
    assert data.married.isna().sum() == 7
    controls = data[["black", "smsa", "south", "exper"]].assign(
        square=data.exper**2, one=1
    )
    x, instruments = np.c_[data.educ, controls], np.c_[data.nearc4, controls]
    estimate = np.linalg.solve(instruments.T @ x, instruments.T @ data.lwage)[0]
    assert estimate == pytest.approx(0.132, abs=5e-4)


@pytest.mark.parametrize("name", ["macrodata", "grunfeld", "engel"])
def test_statsmodels_data_are_unchanged(name):
    theirs = getattr(statsmodels.datasets, name).load_pandas().data
    ours = getattr(datasets, name).load()
    pd.testing.assert_frame_equal(ours[theirs.columns], theirs, check_dtype=False)


def test_macrodata_dates():
    quarters = pd.date_range("1959-01-01", "2009-07-01", freq="QS")
    assert datasets.macrodata.load().date.tolist() == quarters.tolist()


def test_castle_is_a_balanced_panel_with_staggered_laws():
    data = datasets.castle.load()
    assert data.groupby("state").year.agg(list).tolist() == [[*range(2000, 2011)]] * 50
    laws = data.groupby("state").law_year.first()
    assert (laws.count(), laws.min(), laws.max()) == (21, 2006, 2010)
