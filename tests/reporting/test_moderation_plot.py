import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special

import svcmstats as svcm
from svcmstats.exceptions import OptionError
from tests.samples import FORMULA, assert_close

CUTS = [0.3, 0.6]


@pytest.fixture(scope="module")
def frame(data):
    """The sample, with a dummy, a binary response, and each row's place in its bin."""
    bins = np.searchsorted(CUTS, data.u, side="right")
    middle = data.u.groupby(bins).transform(lambda u: u.quantile(0.5, "lower"))
    return data.assign(
        d=1 * (data.z2 > data.u),
        high=1 * (data.y + 2 * data.z2.to_numpy()[::-1] > data.y.median()),
        bin=bins,
        t=data.u - middle,
    )


def binned(ax, which=0):
    """Return the estimates in bins, and their lower and upper limits."""
    points, _, (bars,) = ax.containers[which]
    return points.get_ydata().astype(float), np.array(bars.get_segments())[:, :, 1]


BY_BIN = "0 + C(bin) + C(bin):t + C(bin):x + C(bin):x:t + z1 + z2"
SLOPES = [f"C(bin)[{j}]:x" for j in range(3)]


def test_bins_and_line_are_those_of_ols(frame):
    res = svcm.from_formula(FORMULA, frame).fit(cov_type="nonrobust")
    ax = res.plot("x", bins=CUTS, linear=True).axes[0]
    ols = smf.ols(f"y ~ {BY_BIN}", frame).fit()
    estimates, limits = binned(ax)
    assert_close(estimates, ols.params[SLOPES])
    assert_close(limits, ols.conf_int().loc[SLOPES])
    b = smf.ols("y ~ x * u + z1 + z2", frame).fit().params
    at, line = ax.lines[1].get_data()
    np.testing.assert_allclose(line, b["x"] + b["x:u"] * at, atol=1e-5)


def test_bins_follow_the_family_and_the_effects(frame):
    logit = svcm.from_formula("high ~ vc(1 + x, u) + z1 + z2", frame, family="logit")
    glm = smf.glm(f"high ~ {BY_BIN}", frame, family=sm.families.Binomial()).fit()
    found = binned(logit.fit().plot("x", bins=CUTS).axes[0])[0]
    np.testing.assert_allclose(found, glm.params[SLOPES], atol=1e-4)
    panel = svcm.from_formula(FORMULA, frame, absorb="firm").fit()
    dummies = smf.ols(f"y ~ {BY_BIN} + C(firm)", frame).fit()
    assert_close(binned(panel.plot("x", bins=CUTS).axes[0])[0], dummies.params[SLOPES])


def test_bins_of_an_instrumented_curve_are_two_stage_least_squares(frame):
    frame = frame.assign(q=frame.x + frame.z2 / 2)
    iv = {"endogenous": "x", "instruments": "q"}
    res = svcm.from_formula("y ~ vc(1 + x, u)", frame, **iv).fit()
    expected = []
    for _, rows in frame.groupby("bin"):
        x, q = (np.array([v, v * rows.t, rows.t, rows.t**0]) for v in (rows.x, rows.q))
        expected.append(np.linalg.solve(q @ x.T, q @ rows.y)[0])
    assert_close(binned(res.plot("x", bins=CUTS).axes[0])[0], expected)


@pytest.mark.filterwarnings("ignore::svcmstats.exceptions.SparseDataWarning")
def test_a_bin_without_treated_rows_has_no_estimate(frame):
    late = frame.assign(d=frame.d * (frame.u > 0.3))
    res = svcm.from_formula("y ~ vc(1 + d, u)", late).fit()
    assert len(binned(res.plot("d", bins=CUTS).axes[0])[0]) == 2


def test_the_distribution_is_split_by_a_dummy(frame):
    frame = frame.assign(k=(10 * frame.u).astype(int))
    ax = svcm.from_formula("y ~ vc(1 + d, k)", frame).fit().plot("d").axes[0]
    every, treated = (patch.get_xy()[1:40:4, 1] for patch in ax.patches)
    assert_close(treated / every, frame.groupby("k").d.mean())


def test_groups_share_an_axis_and_their_gap_has_bins(frame):
    res = svcm.from_formula("y ~ vc(0 + C(d), u) + x", frame).fit()
    figure = res.plot(overlay=True, bins=3)
    (ax,) = figure.axes
    for line, (_, curve) in zip(ax.lines, res.curves().groupby("term"), strict=False):
        assert_close(line.get_ydata(), curve.estimate)
    assert [t.get_text() for t in figure.legends[0].texts][:2] == ["d = 0", "d = 1"]
    gap = res.plot("C(d)[1] - C(d)[0]", bins=3)
    assert_close(binned(gap.axes[0])[0], binned(ax, 1)[0] - binned(ax, 0)[0])
    assert "Constant estimate" not in [t.get_text() for t in gap.legends[0].texts]


def test_the_response_scale(frame):
    res = svcm.from_formula("high ~ vc(1 + d, u) + z1", frame, family="logit").fit()
    mean, effect = (ax.lines[0] for ax in res.plot(scale="response").axes)
    average = {"u": mean.get_xdata(), "d": frame.d.mean(), "z1": frame.z1.mean()}
    linear = res.predict(pd.DataFrame(average), which="linear")
    assert_close(mean.get_ydata(), special.expit(linear))
    assert_close(effect.get_ydata(), res.marginal_effects("d").estimate)
    with pytest.raises(OptionError, match="bins is for the link's scale"):
        res.plot(scale="response", bins=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 1}, "from 2 to 20"),
        ({"bins": [7.0]}, "inside u from"),
        ({"bins": 3, "deriv": 1}, "level"),
        ({"bins": 3, "terms": "exp(x)"}, "sum of curves"),
        ({"overlay": True, "band": "both"}, "pointwise"),
        ({"scale": "response"}, "family"),
        ({"scale": "log"}, "response"),
    ],
)
def test_refusals(spline, options, message):
    with pytest.raises(OptionError, match=message):
        spline.plot(**options)


def test_an_overlay_needs_one_index(data):
    res = svcm.from_formula("y ~ vc(1 + x, u) + vc(z1, v)", data).fit()
    with pytest.raises(OptionError, match="along u and v"):
        res.plot(overlay=True)


def test_each_group_has_its_mean_response(frame):
    res = svcm.from_formula("high ~ vc(0 + C(d), u) + z1", frame, family="logit").fit()
    for d, ax in enumerate(res.plot(scale="response").axes):
        at, mean = ax.lines[0].get_data()
        rows = pd.DataFrame({"u": at, "d": d, "z1": frame.z1.mean()})
        assert_close(mean, res.predict(rows))
