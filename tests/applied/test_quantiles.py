import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import svcmstats as svcm
from svcmstats.exceptions import IdentificationError, OptionError, SparseDataWarning
from tests.applied.models import LINES, TERMS, as_lines, build

NAMES = ["x", "x:c", "z"]


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_lines_agree_with_quantreg_in_statsmodels(quantile):
    # Its errors assume one density for all rows, so this sample has one.
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(5000, 3)), columns=["x", "z", "e"])
    data["u"] = rng.random(5000)
    data = data.assign(c=data.u - 0.5, y=data.x * data.u + data.z + data.e)
    res = svcm.from_formula(f"y ~ {TERMS}", data, quantile=quantile).fit(lam=1e12)
    theirs = smf.quantreg(f"y ~ {LINES}", data).fit(quantile)
    estimate, se = as_lines(res)
    assert (np.abs(estimate - theirs.params[NAMES]) < 0.2 * theirs.bse[NAMES]).all()
    assert np.abs(se / theirs.bse[NAMES] - 1).max() < 0.15
    assert res.prsquared == pytest.approx(theirs.prsquared, abs=1e-4)


def test_lines_agree_with_rq_in_r(data, stored):
    ratios = []
    for quantile in "0.25", "0.5", "0.75":
        theirs = (
            stored("lines").query("model == @quantile").set_index("term").loc[NAMES]
        )
        res = build("quantile", data, quantile=float(quantile)).fit(lam=1e12)
        estimate, se = as_lines(res)
        assert (np.abs(estimate - theirs.estimate) < 0.2 * se).all()
        ratios.append(se / theirs.se)
    # Single errors of rq's are noisy at this size.
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_engels_line_agrees_with_statsmodels(quantile):
    engel = svcm.datasets.engel.load()
    res = svcm.from_formula("foodexp ~ income", engel, quantile=quantile).fit()
    theirs = smf.quantreg("foodexp ~ income", engel).fit(quantile)
    assert (np.abs(res.params - theirs.params) < 0.2 * res.bse).all()


def test_curves_follow_a_spread_that_varies():
    rng = np.random.default_rng(0)
    u, x = rng.random(3000), rng.uniform(0, 2, 3000)
    y = (np.sin(4 * u) + (0.2 + u**2) * rng.normal(size=3000)) * x + u
    model = svcm.from_formula(
        "y ~ vc(1 + x, u)", {"y": y, "x": x, "u": u}, quantile=0.9
    )
    res = model.fit()
    found = res.curves("x", np.linspace(0.1, 0.9, 9))
    truth = np.sin(4 * found["at"]) + (0.2 + found["at"] ** 2) * stats.norm.ppf(0.9)
    assert (np.abs(found.estimate - truth) < 3 * found.se).all()
    assert (res.resid < 0).mean() == pytest.approx(0.9, abs=0.005)


def test_gross_outliers_move_nothing(data):
    clean = build("quantile", data).fit()
    highest = clean.resid.nlargest(5).index
    data.loc[highest, "y"] = 1e7
    moved, curve = build("quantile", data).fit().curves(), clean.curves()
    assert (np.abs(moved.estimate - curve.estimate) < 0.25 * curve.se).all()
    assert np.abs(moved.se / curve.se - 1).max() < 0.15


def test_weights_count_as_repeated_rows(data):
    data["times"] = 1 + 3 * (data.y > data.y.median())
    res = build("quantile", data, weights="times").fit(lam=1e12)
    repeated = data.loc[data.index.repeat(data.times)]
    theirs = smf.quantreg(f"y ~ {LINES}", repeated).fit(0.75).params[NAMES]
    estimate, se = as_lines(res)
    assert (np.abs(estimate - theirs) < 0.25 * se).all()


def test_several_quantiles_share_a_plot(data):
    figure = build("quantile", data).fit().plot_quantiles([0.25, 0.75], "Intercept")
    low, high = (line.get_ydata() for line in figure.axes[0].lines[:2])
    assert (high > low).all()
    with pytest.raises(OptionError, match="quantile="):
        build("logit", data).fit().plot_quantiles()


@pytest.mark.parametrize("quantile", [0, 1, 50, "0.5", [0.1, 0.9], np.nan])
def test_a_bad_quantile_is_refused(data, quantile):
    with pytest.raises(OptionError, match="between 0 and 1"):
        build("quantile", data, quantile=quantile)


def test_a_thin_tail_is_refused_or_doubted(data):
    with pytest.raises(IdentificationError, match="Only about 0.9 of the 900 rows"):
        build("quantile", data, quantile=0.999)
    with pytest.warns(SparseDataWarning, match="Only about 9 rows"):
        build("quantile", data, quantile=0.99).fit()


def test_ties_at_the_quantile_are_reported(data):
    data["y"] = (data.y - 1).clip(0)
    with pytest.warns(SparseDataWarning, match="distinct value"):
        res = build("quantile", data, quantile=0.25).fit()
    assert res.fittedvalues.abs().median() < 0.05
