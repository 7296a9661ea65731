import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.iolib.summary2 import summary_col

import svcmstats as svcm
from svcmstats.exceptions import OptionError
from tests.samples import FORMULA, assert_close


@pytest.fixture(scope="module")
def ols(data):
    return smf.ols("y ~ x + z1 + z2", data).fit()


def lines(table):
    return [line.split() for line in str(table).split("\n")]


def test_average_stands_beside_the_ols_coefficient(ols, kernel):
    table = lines(svcm.compare([ols, kernel], terms=["x"], labels={"x": "Price"}))
    average = kernel.average_effects("x").iloc[0]
    assert table[1] == ["(1)", "(2)"]
    assert table[3:6] == [
        ["Price", f"{ols.params.x:.3f}***", f"{average.estimate:.3f}***"],
        [f"({ols.bse.x:.3f})", f"({average.se:.3f})"],
        ["[0.000]"],
    ]
    assert not {"AIC", "Kernel"} & {row[0] for row in table if row}
    detailed = lines(svcm.compare([ols, kernel], details=True))
    assert ["AIC", f"{ols.aic:.1f}", f"{kernel.aic:.1f}"] in detailed
    assert ["Kernel", "Gaussian"] in detailed


@pytest.mark.parametrize("ours", [False, True])
@pytest.mark.parametrize("terms", ["x * u", "u * x + x:I(u**2)"])
def test_an_interaction_stands_as_its_average_and_its_line(data, spline, terms, ours):
    formula = f"y ~ {terms} + z1"
    fit = ols = smf.ols(formula, data).fit()
    if ours:
        fit = svcm.from_formula(formula, data).fit(cov_type="nonrobust")

    def slope(rows):
        return ols.predict(rows.assign(x=1)) - ols.predict(rows.assign(x=0))

    table = svcm.compare({"Line": fit, "Curve": spline})
    row = table.to_frame().query("model == 'Line' and term == 'x'").iloc[0]
    assert row.estimate == pytest.approx(slope(data).mean())
    reduced = smf.ols("y ~ x + u + z1", data).fit()
    assert row.constancy_pvalue == pytest.approx(ols.compare_f_test(reduced)[1])
    if terms == "x * u":
        centred = smf.ols("y ~ x * center(u) + z1", data).fit()
        assert row.se == pytest.approx(centred.bse["x"])
    at, line = table.plot("x").axes[0].lines[1].get_data()
    expected = slope(pd.DataFrame({"u": at, "z1": 0}))
    np.testing.assert_allclose(line, expected, atol=5e-3)


def test_the_foot_gives_clusters_effects_and_the_first_stage(data):
    frame = data.assign(q=data.x + 2 * data.z2)
    by_firm = {"cov_type": "cluster", "cov_kwds": {"groups": frame.firm}}
    iv = {"endogenous": "x", "instruments": "q"}
    fits = [
        smf.ols("y ~ x", frame).fit(**by_firm),
        svcm.from_formula(FORMULA, frame, absorb="firm").fit(),
        svcm.from_formula("y ~ x", frame, **iv).fit(cov_type="nonrobust"),
    ]
    table = lines(svcm.compare(fits))
    assert ["Clustered", "by", "firm", "firm"] in table
    assert ["Clusters", "30", "30"] in table
    assert ["Fixed", "Effects:", "firm", "Yes"] in table
    assert ["First-stage", "F", f"{smf.ols('x ~ q', frame).fit().fvalue:.1f}"] in table


def test_a_wide_latex_table_shrinks_and_then_continues_below(ols):
    sizes = [svcm.compare([ols] * count).as_latex() for count in (2, 6, 10)]
    assert [text.count(r"\toprule") for text in sizes] == [1, 1, 2]
    assert r"\small" in sizes[0]
    assert r"\small" not in sizes[1]


def test_a_column_for_maketables(data):
    res = svcm.from_formula(FORMULA, data, absorb="firm").fit()
    column = res.for_maketables()
    assert not hasattr(column, "params")  # or it would be read as statsmodels'
    table, average = column.__maketables_coef_table__, res.average_effects("x").iloc[0]
    assert list(table.index) == ["Intercept", "x", "z1", "z2"]
    assert_close(table.loc["x", ["b", "se", "p", "ci95l", "ci95u"]], average)
    assert_close(table.b[2:], res.params)
    assert column.__maketables_fixef_string__ == "firm"
    assert column.__maketables_vcov_info__["clustervar"] == ["firm"]
    found = [
        column.__maketables_stat__(k) for k in ("N", "n_clusters", "fstat_1st", "?")
    ]
    assert found == [300, 30, None, None]


def test_options(ols):
    table = svcm.compare([ols], ["A"], stars=False, digits=2, extra={"FE": ["No"]})
    assert "*" not in str(table)
    assert ["x", f"{ols.params.x:.2f}"] in lines(table)
    assert ["FE", "No"] in lines(table)


def test_small_numbers_are_not_rounded_to_zero(awkward):
    estimate = awkward.average_effects().estimate.iloc[0]
    assert f"{estimate:.2e}" in str(svcm.compare([awkward]))


def test_many_kinds_of_fit_in_80_columns(data, kernel, spline, awkward):
    fits = [
        sm.OLS(data.y.to_numpy(), sm.add_constant(data.x.to_numpy())).fit(),
        smf.glm("y ~ x", data).fit(),
        smf.quantreg("y ~ x", data).fit(),
        svcm.from_formula("y ~ vc(1 + x, u) + vc(x, v)", data).fit(),
        *(kernel, spline, awkward),
    ]
    table = svcm.compare(fits)
    assert max(map(len, str(table).split("\n"))) <= 80
    assert "nan" not in str(table).replace("Covariance", "")
    frame = table.to_frame()
    assert (frame.term == "Intercept").sum() == 6
    read = pd.read_csv(io.StringIO(table.as_csv()))
    np.testing.assert_allclose(read.estimate, frame.estimate)


def test_overlay(ols, kernel, spline):
    figure = svcm.compare({"OLS": ols, "K": kernel, "S": spline}).plot("x")
    first, second, level = figure.axes[0].lines[:3]
    assert_close(first.get_ydata(), kernel.curves("x").estimate)
    assert_close(second.get_ydata(), spline.curves("x").estimate)
    assert_close(level.get_ydata(), [ols.params.x] * 101)
    assert len({line.get_linestyle() for line in (first, second, level)}) == 3
    assert [t.get_text() for t in figure.legends[0].get_texts()][:3] == [
        "OLS",
        "K",
        "S",
    ]


def test_refusals(ols, kernel):
    with pytest.raises(TypeError, match="Item 2 is a SVCM"):
        svcm.compare([ols, kernel.model])
    for call, message in [
        (lambda: svcm.compare([]), "at least one"),
        (lambda: svcm.compare([ols, kernel], ["a", "a"]), "2 different names"),
        (lambda: svcm.compare([ols], terms=["q"]), "No fit has 'q'"),
        (lambda: svcm.compare([ols], extra={"FE": [1, 2]}), "extra"),
        (lambda: svcm.compare([ols]).plot(), "no curve"),
        (lambda: svcm.compare([kernel]).plot("z1"), "not a curve"),
        (lambda: svcm.compare([kernel]).plot(band="both"), "pointwise"),
    ]:
        with pytest.raises(OptionError, match=message):
            call()


def test_summary_col(ols, kernel):
    expected = ["z1", f"{ols.params.z1:.4f}", f"{kernel.params.z1:.4f}"]
    assert expected in lines(summary_col([ols, kernel]))


def test_summary_col_with_no_constant(data, ols):
    res = svcm.from_formula("y ~ vc(1 + x, u)", data).fit()
    expected = ["R-squared", f"{ols.rsquared:.4f}", f"{res.rsquared:.4f}"]
    assert expected in lines(summary_col([ols, res]))
