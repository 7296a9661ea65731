import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib import dates
from matplotlib.colors import to_rgb

import svcmstats as svcm
from svcmstats.exceptions import OptionError, SparseDataWarning
from svcmstats.reporting import canvas
from svcmstats.reporting.sensitivity import criterion_profile
from tests.samples import FORMULA, assert_close, sample


def legend(figure):
    (only,) = figure.legends
    return [text.get_text().replace("\n", " ") for text in only.get_texts()]


def extent(band):
    heights = np.concatenate([path.vertices[:, 1] for path in band.get_paths()])
    return heights.min(), heights.max()


def bars(ax):
    """Return the middles and heights of the histogram along the axis."""
    corners = ax.patches[-1].get_xy()
    corners = corners[: len(corners) // 4 * 4].reshape(-1, 4, 2)
    return corners[:, :, 0].mean(axis=1), corners[:, 1, 1]


def test_panel_shows_the_tidy_tables_and_the_fit_that_holds_it_constant(data):
    res = svcm.from_formula(FORMULA, data, weights="w").fit()
    figure = res.plot(alpha=0.1)
    assert [ax.get_ylabel() for ax in figure.axes] == ["Intercept", "Coefficient on x"]
    ax = figure.axes[1]
    assert_close(ax.lines[0].get_xydata(), res.curves("x")[["at", "estimate"]])
    for band, kind in zip(ax.collections, ["pointwise", "simultaneous"], strict=True):
        table = res.curves("x", alpha=0.1, band=kind)
        assert_close(extent(band), [table.lower.min(), table.upper.max()])
        assert f"90% {kind}" in legend(figure)
    held = svcm.from_formula("y ~ vc(1, u) + x + z1 + z2", data, weights="w").fit()
    assert ax.lines[1].get_ydata()[0] == pytest.approx(held.params["x"])


def test_the_constant_line_still_controls_for_the_index(data):
    noise = np.random.default_rng(0).normal(size=len(data)) / 3
    frame = data.assign(x=data.x + 4 * data.u)
    frame["y"] = frame.x + 20 * frame.u + noise
    ax = svcm.from_formula("y ~ vc(1 + x, u)", frame).fit().plot("x").axes[0]
    assert smf.ols("y ~ x", frame).fit().params.x > 3
    assert ax.lines[1].get_ydata()[0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("steps", [np.arange(47), np.arange(100), np.arange(61) / 4])
def test_an_even_index_has_a_flat_histogram(data, steps):
    frame = data.head(3 * len(steps)).assign(t=np.tile(steps, 3))
    heights = bars(svcm.from_formula("y ~ vc(x, t)", frame).fit().plot().axes[0])[1]
    assert np.ptp(heights) < 0.03 * heights.max()


@pytest.mark.parametrize("terms", ["x", None])
def test_long_labels_stay_whole_and_inside_the_figure(spline, terms):
    words = "the CIVILIAN UNEMPLOYMENT RATE, seasonally adjusted, in percentage points"
    figure = spline.plot(terms, labels={"x": words, "u": f"{words} of the year before"})
    figure.draw_without_rendering()
    ax = figure.axes[-1]
    for label in ax.xaxis.label, ax.yaxis.label:
        assert words in " ".join(label.get_text().split())
        assert all(
            figure.bbox.contains(*c) for c in label.get_window_extent().corners()
        )


def test_parts_can_be_left_out(kernel):
    off = {"constant": False, "distribution": False, "legend": False}
    figure = kernel.plot("x", band=None, **off)
    (ax,) = figure.axes
    assert (len(ax.lines), len(ax.collections), len(ax.patches)) == (1, 0, 0)
    assert not figure.legends


def test_derivative_at_given_points(spline):
    ax = spline.plot("x", deriv=1, at=[0.7, 0.2, 0.5]).axes[0]
    expected = spline.curves("x", at=[0.2, 0.5, 0.7], deriv=1).estimate
    assert_close(ax.lines[0].get_ydata(), expected)
    assert ax.get_ylabel().startswith("Slope")


def test_original_scale_moves_the_curve_and_the_histogram(data):
    frame = data.assign(income=np.exp(2 * data.u))
    res = svcm.from_formula("y ~ vc(1 + x, np.log(income))", frame).fit()
    assert res.plot("x").axes[0].get_xlabel() == "log(income)"
    ax = res.plot("x", original_scale=True, labels={"income": "Income"}).axes[0]
    assert ax.get_xlabel() == "Income"
    assert_close(ax.lines[0].get_xdata(), np.exp(res.curves("x")["at"]))
    counts, _ = np.histogram(frame.income, 40)
    heights = bars(ax)[1]
    # A row close to a bin's edge is shared with the next bin.
    assert np.abs(heights / heights.sum() * 300 - counts).max() < 3


def test_other_transforms_need_their_inverse(data):
    res = svcm.from_formula("y ~ vc(1 + x, I(u / 100))", data).fit()
    with pytest.raises(OptionError, match="inverse function"):
        res.plot(original_scale=True)
    ax = res.plot("x", original_scale=lambda t: 100 * t).axes[0]
    assert ax.get_xlabel() == "u"
    assert ax.lines[0].get_xdata()[-1] == pytest.approx(data.u.max())


def test_few_index_values_are_points(data):
    frame = data.assign(k=(4 * data.u).astype(int))
    ax = svcm.from_formula("y ~ vc(1 + x, k)", frame).fit().plot("x").axes[0]
    assert ax.lines[0].get_linestyle() == "None"
    assert_close(ax.lines[0].get_xdata(), [0, 1, 2, 3])
    counts, heights = np.bincount(frame.k), bars(ax)[1]
    assert_close(heights / heights.max(), counts / counts.max())


def test_gap_is_blank_and_hatched():
    figure = svcm.from_formula(FORMULA, sample(index="gapped")).fit().plot("x")
    x, y = figure.axes[0].lines[0].get_data()
    assert np.isnan(y[(x > 0.31) & (x < 0.69)]).all()
    assert np.isfinite(y[(x < 0.29) | (x > 0.71)]).all()
    assert "No data" in legend(figure)


def test_mass_point_beside_a_gap_gets_a_marker_and_bars(data):
    frame = data.assign(m=np.where(data.u < 0.3, 0, data.u + 0.2))
    res = svcm.from_formula("y ~ vc(1 + x, m)", frame).fit()
    ax = res.plot("x", band="pointwise").axes[0]
    assert np.flatnonzero(ax.lines[0].get_markevery()).tolist() == [0]
    limits = res.curves("x", at=[0])[["lower", "upper"]]
    assert_close(ax.collections[0].get_segments()[0][:, 1], limits)


def test_unidentified_range_and_outliers_are_named(data):
    frame = data.assign(d=data.z2 * (data.u > 0.5), u=data.u.mask(data.index == 0, 1e3))
    with pytest.warns(SparseDataWarning):
        res = svcm.from_formula("y ~ vc(1 + x + d, u)", frame).fit("spline")
    figure = res.plot("d")
    assert figure.axes[0].get_xlim()[1] < 1.1
    assert "Not identified" in legend(figure)
    assert "Index distribution (1 row beyond the axis)" in legend(figure)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_get_a_date_axis(data, zone):
    frame = data.assign(t=pd.date_range("1990-01-01", periods=300, freq="MS", tz=zone))
    res = svcm.from_formula("y ~ vc(1 + x, t)", frame).fit("local_linear")
    ax = res.plot("x").axes[0]
    assert ax.lines[0].get_xdata()[0] == pytest.approx(dates.date2num(frame.t[0]))
    assert "2000" in [label.get_text() for label in ax.get_xticklabels()]
    assert res.plot_diagnostics().axes[-1].get_ylabel() == "Autocorrelation"
    assert res.plot_smoothing("x").axes[0].get_xlabel() == "Bandwidth (years)"


def test_one_wild_band_end_does_not_set_the_limits():
    line, margin = np.linspace(0, 1, 100), np.append(np.full(99, 0.2), 1e6)
    low, high = canvas.view(line, line - margin, line + margin)
    assert -0.5 < low <= -0.2
    assert 1.19 <= high < 1.5


def test_users_axes_and_style(kernel):
    with plt.style.context("ggplot"):
        figure, axes = plt.subplots(1, 3)
        assert kernel.plot(ax=axes[:2]) is figure
        expected = to_rgb("C0")
    assert to_rgb(axes[0].lines[0].get_color()) == expected
    assert axes[0].get_legend()
    assert not axes[2].has_data()
    assert plt.get_fignums() == [figure.number]
    left, _ = plt.figure(layout="constrained").subfigures(1, 2)
    kernel.plot(ax=left, ncols=1).savefig(io.BytesIO(), format="eps")
    assert len(left.axes) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"band": "wide"}, "simultaneous"),
        ({"terms": "z1"}, "not a curve"),
        ({"terms": []}, "no curve"),
        ({"alpha": 95}, "alpha"),
        ({"deriv": 2}, "deriv"),
        ({"ncols": 0}, "ncols"),
        ({"ax": [None]}, "2 panels"),
    ],
)
def test_bad_options_leave_no_figure(kernel, options, message):
    with pytest.raises(OptionError, match=message):
        kernel.plot(**options)
    assert not plt.get_fignums()


def test_names_stay_text(awkward):
    figure, image = svcm.compare({"_mine $a$": awkward}).plot(), io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(image, format="svg")
    for name in "_mine $a$", "[u]$_$", "_a&lt;b&gt;&amp;%^$x$\\#~":
        assert f"{name}</text>" in image.getvalue()


def test_diagnostics_match_statsmodels_in_the_linear_limit(data):
    figure = svcm.from_formula("y ~ x + z1", data).fit().plot_diagnostics()
    ols = smf.ols("y ~ x + z1", data).fit()
    influence = ols.get_influence()
    for ax, x in (
        (figure.axes[0], ols.fittedvalues),
        (figure.axes[3], influence.hat_matrix_diag),
    ):
        drawn = ax.lines[0].get_xydata()
        expected = np.column_stack([x, influence.resid_studentized_internal])
        assert_close(drawn[drawn[:, 0].argsort()], expected[expected[:, 0].argsort()])


def test_diagnostics_thin_many_rows_but_keep_outliers():
    data = sample(20_000)
    data.loc[123, "y"] += 30
    figure = svcm.from_formula(FORMULA, data).fit(bw=0.05).plot_diagnostics()
    even, extreme = (line.get_ydata() for line in figure.axes[0].lines[:2])
    assert len(even) == 3000
    assert extreme.max() > 40
    assert legend(figure)[:2] == ["3,000 of 20,000 rows", "Most extreme of all rows"]


def test_criterion_is_least_near_the_chosen_smoothing(kernel, spline):
    for res in kernel, spline:
        profile = criterion_profile(res._state)
        assert abs(np.nanargmin(profile.scores) - len(profile.at) // 2) <= 1
    left_out = np.mean((kernel.resid / (1 - kernel.leverage)) ** 2)
    assert criterion_profile(kernel._state).used == pytest.approx(
        (kernel.bw, left_out), 0.05
    )


def test_smoothing_plot_shows_refits(kernel, spline):
    refits = {
        kernel: [{"bw": kernel.bw * m, "widen": True} for m in (0.5, 2)],
        spline: [{"method": "spline", "lam": spline.lam * m} for m in (1 / 16, 16)],
    }
    for res, choices in refits.items():
        lines = res.plot_smoothing("x").axes[1].lines
        for line, options in zip(lines[1:3], choices, strict=True):
            assert_close(
                line.get_ydata(), res.model.fit(**options).curves("x").estimate
            )


def test_smoothing_plot_says_when_half_cannot_be_fitted(data):
    frame = data.assign(k=(12 * data.u).astype(int))
    res = svcm.from_formula("y ~ vc(1 + x, k)", frame).fit(
        bw=1.8, kernel="epanechnikov"
    )
    assert "Half the bandwidth: cannot be fitted" in legend(res.plot_smoothing())


def test_the_residuals_bars_allow_for_clusters(data):
    rows = data.head(36).assign(id=range(36))
    model = svcm.from_formula("y ~ x", rows.loc[rows.index.repeat(9)])
    widths = []
    for res in model.fit(cov_type="HC3"), model.fit(cluster="id"):
        (bars,) = res.plot_diagnostics().axes[0].containers[0][2]
        widths.append(np.ptp(np.array(bars.get_segments())[:, :, 1], axis=1))
    assert_close(widths[1], 3 * widths[0])  # each row stands nine times


def test_quarterly_data_give_positions_in_quarters():
    macro = svcm.datasets.macrodata.load()
    at = svcm.from_formula("infl ~ vc(1, date)", macro).fit().curves()["at"]
    assert len(at) == 100
    assert at.isin(macro.date).all()
