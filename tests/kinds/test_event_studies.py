"""Event studies, rows without an index, and tests over a range."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import svcmstats as svcm
from svcmstats.exceptions import DataError, IdentificationError, OptionError
from svcmstats.partitioned.tabled import round_index
from tests.kinds.samples import EVENT, cross_section, panel

DATA = panel()
pytestmark = pytest.mark.filterwarnings(
    "ignore::svcmstats.exceptions.SparseDataWarning"
)


def fit(formula=EVENT, data=DATA, **keywords):
    return svcm.from_formula(formula, data, absorb="unit + year", **keywords).fit()


@pytest.fixture(scope="module")
def result():
    return fit()


def test_the_reference_is_exactly_zero_and_the_break_belongs_to_its_right(result):
    table = result.curves(at=[-1, -1e-6, 0], band="simultaneous")
    assert table.loc[0, ["estimate", "se", "lower", "upper"]].tolist() == [0] * 4
    assert table.estimate[1] < 0.3 < 0.7 < table.estimate[2]
    assert result.jumps().estimate[0] == pytest.approx(np.diff(table.estimate)[1], 1e-4)
    assert "Jumps at breaks" in str(result.summary())


@pytest.mark.parametrize(
    "term", ["treated, t", "I(cohort > 0), t", "C(treated), t", "treated, I(t + 0)"]
)
def test_never_treated_units_stay_however_their_regressor_is_written(result, term):
    found = fit(f"y ~ vc({term}, ref=-1, breaks=[0])", missing="raise")
    assert found.nobs == len(DATA)
    assert_allclose(found.predict(DATA), result.fittedvalues, atol=1e-8)
    assert_allclose(found.predict(DATA[:12]), result.fittedvalues[:12], atol=1e-8)


def test_a_flat_segment_does_not_stiffen_a_curved_one():
    data = cross_section().eval("y = x * sin(20 * u) * (u >= 0.4) + 0.3 * e")
    lam = svcm.from_formula("y ~ vc(x, u, breaks=[0.4])", data).fit().lam
    assert lam["vc(x, u)[1]"] > 100 * lam["vc(x, u)[2]"]


def test_a_row_that_needs_its_missing_index_is_dropped(result):
    data = DATA.assign(t=DATA.t.mask(DATA.index == 20))
    assert fit(data=data).nobs == len(DATA) - 1
    assert result.predict(data).isna().to_numpy().nonzero()[0].tolist() == [20]
    with pytest.raises(DataError, match="t is missing in 1 row"):
        fit(data=data, missing="raise")
    assert (
        svcm.from_formula(
            "y ~ vc(1 + treated, t)",
            DATA.assign(treated=DATA.treated * (DATA.unit % 2)),
        )
        .fit()
        .nobs
        == DATA.t.count()
    )


def test_local_linear_keeps_those_rows_too():
    data = cross_section(200).eval("x = x * (z > 0)")
    fits = [
        svcm.from_formula("pinned ~ vc(x, u) + z", own).fit(bw=0.2)
        for own in (data, data.assign(u=data.u.mask((data.x == 0) & (data.v > 0.5))))
    ]
    assert fits[1].nobs == 200
    assert_allclose(fits[1].params, fits[0].params, atol=0.02)


def test_averages_leave_out_the_rows_without_an_index(result):
    own = result.curves(at=DATA.t.dropna(), band=None)
    assert result.average_effects().estimate.iloc[0] == pytest.approx(
        own.estimate.mean()
    )
    treated = result.marginal_effects("treated", "observed", "t >= 0").iloc[0]
    assert treated.estimate == pytest.approx(own.estimate[own["at"] >= 0].mean())
    assert treated.lower < DATA.effect[DATA.t >= 0].mean() < treated.upper


def test_an_intercept_cannot_be_freed_along_an_index_that_rows_lack():
    model = svcm.from_formula(EVENT, DATA, absorb="unit + year")
    assert model.select(candidates="all").fit().edf.index.tolist() == ["vc(treated, t)"]


def test_the_test_of_pre_trends_looks_only_before_the_event(result):
    def pvalue(found, **options):
        return found.test_curves("zero", over=(None, -1), **options).pvalue.iloc[0]

    assert pvalue(result) > 0.05
    assert pvalue(result, method="bootstrap", replicates=99) > 0.05
    assert pvalue(fit(data=panel(pretrend=0.15))) < 1e-3
    assert result.test_curves("zero", over=(0, None)).pvalue.iloc[0] < 1e-8


@pytest.mark.parametrize("options", ["", ", period=1"])
def test_a_step_just_outside_a_range_does_not_leak_into_its_test(options):
    data = cross_section().eval("y = 20 * x * (u > 0.57) + e")
    found = svcm.from_formula(f"y ~ vc(x, u{options})", data).fit()
    assert found.test_curves("zero", over=(0.1, 0.56)).pvalue.iloc[0] > 0.02
    assert found.test_curves("zero", over=(0.1, 0.7)).pvalue.iloc[0] < 0.02


@pytest.mark.parametrize("over", [0, (3, 1), (50, 60), (1, 2, 3)])
def test_a_bad_range_is_refused(result, over):
    with pytest.raises(OptionError, match="over="):
        result.test_curves("zero", over=over)


def test_each_cohort_has_its_curve_even_with_one_period_on_a_side():
    data = DATA.query("3 <= year <= 8").eval("y = y + effect * (cohort == 4)")
    found = fit("y ~ vc(C(cohort), t, ref=-1, breaks=[0])", data)
    assert found.nobs == len(data)
    assert_allclose(found.curves(at=[0]).estimate, [2, 1, 1], atol=0.45)
    assert np.isnan(found.curves("vc(C(cohort)[T.8], t)", at=[3]).estimate[0])


def test_a_cohort_is_unknown_up_to_an_end_that_holds_few_rows():
    data = svcm.datasets.castle.load().eval("t = year - law_year")
    data["cohort"] = data.law_year.fillna(0).astype(int)
    formula = "np.log(homicide) ~ vc(C(cohort), t, ref=-1, breaks=[0])"
    found = svcm.from_formula(formula, data, absorb="state + year").fit()
    first = found.curves(found.edf.index[0], at=[-10, -8, -6], band=None)
    assert first.estimate.isna().tolist() == [True, True, False]


def test_partitions_round_no_row_across_a_break():
    u = 0.3 + np.linspace(-1e-6, 1e-6, 9)
    assert len(np.unique(round_index(u, 0.9))) == 1
    assert ((round_index(u, 0.9, [0.3]) >= 0.3) == (u >= 0.3)).all()


def test_a_reference_leaves_the_level_to_a_constant():
    data = cross_section().assign(g=lambda d: np.where(d.z > 0, "a", "b"))
    found = svcm.from_formula("pinned ~ x + vc(x, u, ref=0.1) + z", data).fit()
    assert found.params["x"] == pytest.approx(np.sin(0.3) - np.sin(1.5), abs=0.1)
    found = svcm.from_formula("pinned ~ vc(0 + g, u, ref=0.1)", data).fit()
    assert found.params.index.tolist() == ["g[a]", "g[b]"]


def test_what_the_effects_absorb_is_refused_with_its_fix():
    with pytest.raises(IdentificationError, match=r"level of vc\(treated, t\).*ref="):
        fit("y ~ vc(treated, t, breaks=[0])")
    with pytest.raises(IdentificationError, match="never treated"):
        fit(data=DATA.dropna())


def test_an_index_with_a_jump_has_no_average_slope(result):
    with pytest.raises(OptionError, match=r"jumps\(\)"):
        result.marginal_effects("t", "observed")


def test_the_plot_leaves_the_break_open(result):
    figure = result.plot()
    x, y = max(
        (line.get_data() for line in figure.axes[0].lines), key=lambda d: len(d[0])
    )
    assert np.isnan(y[(x > -1 + 1e-9) & (x < -1e-12)]).all()
    assert np.isfinite(y[np.isclose(x, -1) | (x >= 0)]).all()
    pyplot.close(figure)


def test_intervals_for_many_rows_do_not_blur_the_break():
    result = svcm.from_formula("broken ~ vc(x, u, breaks=[0.4])", cross_section()).fit()
    new = cross_section(2500, seed=1)
    near = (new.u - 0.4).abs().nsmallest(10).index
    many = result.get_prediction(new.assign(u=new.u.clip(0.01, 0.99))).summary_frame()
    few = result.get_prediction(new.loc[near]).summary_frame()
    assert_allclose(many.mean_se[near], few.mean_se, rtol=0.02)
