"""A formula gives the model that patsy or mgcv would, or is refused."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

import svcmstats as svcm
from svcmstats.design import FormulaSource
from svcmstats.exceptions import DataError, FormulaError, IdentificationError


@pytest.fixture
def data(data):
    return data.assign(
        b=data.v > 0,
        d=data.w > 1.5,
        c=pd.Categorical(data.g, ["none", "a", "b", "c"]),
    )


def columns(design):
    names = [*(curve.regressor for curve in design.curves), *design.constants]
    return pd.DataFrame(np.vstack([design.x, design.z]).T, columns=names)


@pytest.mark.parametrize(
    "right",
    ["z + b", "b:z", "z + b:z", "0 + b", "0 + b + g", "b:d", "b*d", "b:g + x", "x/b"],
)
def test_booleans_give_patsys_model(right, data):
    source = FormulaSource(f"y ~ {right}", data)
    expected = patsy.dmatrix(right, data)
    assert_allclose(source.design.z.T, expected)
    names = [n.replace("[T.True]", "") for n in expected.design_info.column_names]
    assert list(source.design.constants) == names
    assert_allclose(source.encode(data.astype({"b": int})).z.T, expected)


def test_a_boolean_array_is_one_column(data):
    assert svcm.SVCM(data.y, data.x, data.u, data[["b"]]).exog_names == ["b"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("C(c, Treatment(1))", "C(g, Treatment('a'))"),
        ("C(c, Treatment(2))", "C(g, Treatment('b'))"),
        ("C(c, Sum(omit=1))", "C(g, Sum(omit='a'))"),
        ("C(g, Treatment(1), ['z', 'a', 'b', 'c'])", "C(g, Treatment('a'))"),
    ],
)
def test_a_base_is_counted_among_all_the_categories(written, meant, data):
    found = FormulaSource(f"y ~ {written}", data).design.z.T
    assert_allclose(found, patsy.dmatrix(meant, data))


def test_a_base_without_rows_is_refused(data):
    with pytest.raises(FormulaError, match="'none' is in none of the rows"):
        FormulaSource("y ~ C(c, Treatment(0))", data)


@pytest.mark.parametrize(
    ("right", "plain", "curves"),
    [
        ("vc(0 + C(g), u) + z", "0 + C(g) + z", 3),
        ("vc(g - 1, u)", "0 + g", 3),
        ("h + vc(0 + g, u)", "0 + g + h", 3),
        ("g + vc(0 + g, u)", "0 + g", 3),
        ("vc(0 + g + h, u)", "0 + g + h", 4),
        ("vc(0 + b, u)", "0 + b", 2),
        ("x + vc(0 + g:x, u)", "g:x", 3),
        ("vc(0 + x, u) + g", "x + g", 1),
    ],
)
def test_zero_plus_gives_a_curve_for_every_level(right, plain, curves, data):
    source = FormulaSource(f"y ~ {right}", data)
    expected = patsy.dmatrix(plain, data, return_type="dataframe")
    pd.testing.assert_frame_equal(columns(source.design), expected, check_like=True)
    assert len(source.design.curves) == curves
    constant = FormulaSource(source.with_varying([]).formula, data)
    pd.testing.assert_frame_equal(columns(constant.design), expected, check_like=True)


def test_a_selected_formula_keeps_a_curve_for_every_level(data):
    data["y"] += 5 * np.sin(6 * data.u) * np.where(data.b, 1, -1)
    chosen = svcm.from_formula("y ~ vc(0 + b, u) + g", data).select()
    assert chosen.formula == "y ~ vc(b, u) + g - 1"


def test_each_levels_curve_is_its_own_mean(data, tmp_path):
    data["y"] = np.where(data.h == "p", 1 + data.u, 3 - data.u) + 0.01 * data.y
    result = svcm.from_formula("y ~ vc(0 + C(h), u)", data).fit()
    result.save(tmp_path / "fit")
    lazy = svcm.from_formula("y ~ vc(0 + C(h), u)", dd.from_pandas(data, 2)).fit()
    for each in (result, lazy, svcm.load(tmp_path / "fit")):
        assert_allclose(each.curves(at=[0.5]).estimate, [1.5, 2.5], atol=0.01)
    assert "vc(1, u)" not in str(result.summary())


@pytest.mark.parametrize("other", ["vc(1, u)", "vc(0 + h, w)"])
def test_only_one_term_can_take_the_intercepts_place(other, data):
    with pytest.raises(FormulaError, match="every level of .* leaves no room"):
        FormulaSource(f"y ~ vc(0 + g, u) + {other}", data)


@pytest.fixture
def years(data):
    year = 1990 + np.arange(200) % 30
    return data.assign(
        year=year,
        few=year % 6,
        square=((year - 1980) ** 2 / 100).astype(np.float32),
        rate=np.random.default_rng(0).normal(size=30).cumsum()[year - 1990],
        t=np.arange(200),
        date=pd.date_range("2000", periods=200, freq="MS"),
    )


@pytest.mark.parametrize(
    "right",
    [
        "vc(1 + x, year) + I(year**2)",
        "vc(1, year) + square",
        "vc(1, few) + I(few**2)",
        "vc(1, u) + np.log(u)",
        "vc(1, np.log(w)) + w",
        "vc(1, u) + cr(u, df=3, constraints='center')[:, 0]",
        "vc(x, u) + x:I(u**3)",
        "vc(1 + g, u) + g:np.sqrt(u)",
        "vc(0 + g, u) + I(u**2)",
        "vc(1 + square, year)",
    ],
)
def test_a_term_that_a_curve_holds_is_refused(right, years):
    with pytest.raises(IdentificationError, match="any smooth function"):
        FormulaSource(f"y ~ {right}", years)


@pytest.mark.parametrize(
    "right",
    [
        "vc(x, year) + I(year**2)",
        "vc(1, year) + x:I(year**2)",
        "vc(1, year) + I(year >= 2005)",
        "vc(1, few) + I(few == 2)",
        "vc(1, year) + rate",
        "vc(1, year) + np.maximum(year - 2005, 0)",
        "vc(1, date) + C(date.dt.month)",
        "vc(1, t) + np.sin(2 * np.pi * t / 12)",
    ],
)
def test_steps_kinks_and_seasons_are_not_held(right, years):
    assert FormulaSource(f"y ~ {right}", years).design.nobs == 200


def test_a_real_trend_is_not_held():
    data = svcm.datasets.macrodata.load().assign(t=lambda d: np.arange(len(d)))
    assert FormulaSource("infl ~ vc(1, t) + Q('pop') + cpi", data).design.constants


def test_too_many_values_are_refused_before_they_are_built():
    rows = np.arange(400_000)
    with pytest.raises(DataError, match=r"add 4\.8 GB.*limit is 4 GB.*absorb="):
        FormulaSource("y ~ C(firm)", {"y": rows, "firm": rows % 1500})
