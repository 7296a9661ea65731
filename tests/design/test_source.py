import json
import pickle
from dataclasses import asdict

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from svcmstats.design import ArraySource, FormulaSource
from svcmstats.exceptions import DataError, IdentificationError, OptionError

FORMULA = "y ~ vc(1 + center(x) + g, np.sqrt(u)) + bs(z, df=4) + C(k)"


def stacked(rows):
    return np.vstack([rows.x, rows.z, rows.u])


def test_encode_repeats_the_design(data):
    source = FormulaSource(FORMULA, data)
    new = data.loc[[9, 4, 4, 2], ["k", "u", "g", "z", "x"]].astype({"g": "category"})
    new["x"] = new.x.mask(new.index == 2)
    rows = source.encode(new)
    assert_allclose(stacked(rows)[:, :3], stacked(source.design)[:, [9, 4, 4]])
    assert np.isnan(stacked(rows)[:, 3]).all()
    assert rows.row_labels.equals(new.index)
    one = source.encode(data.iloc[9].to_dict() | {"u": 4})
    assert_allclose(one.x[:, 0], source.design.x[:, 9])
    assert one.u[0, 0] > 2
    assert np.isnan(source.encode(new[3:]).x).all()
    assert source.encode(new[:0]).x.shape == (4, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(g="new"), "g has the level 'new'"),
        (lambda d: d.assign(k=9), r"C\(k\) has the level 9"),
        (lambda d: d.rename(columns={"x": "X"}), "no column 'x'. Did you mean 'X'"),
        (lambda d: d.assign(x="a"), "x holds text"),
        (lambda d: d.assign(x=np.inf), "infinite"),
    ],
)
def test_encode_refusals(data, change, message):
    with pytest.raises(DataError, match=message):
        FormulaSource(FORMULA, data).encode(change(data))


def test_encode_reads_dates_as_text(data):
    data = data.set_index(pd.date_range("2020", periods=200, name="date"))
    source = FormulaSource("y ~ vc(x, date)", data)
    assert source.encode({"x": 1, "date": ["2020-01-02"]}).u == [[1 / 199]]


def test_sources_pickle_and_encoders_are_plain_data(data, assert_same):
    namespace = {"numpy": np, "center": patsy.center, "power": np.array([2.0])}
    formula = f"{FORMULA} + numpy.power(v, power) + cr(w, df=3, constraints='center')"
    source = FormulaSource(formula, data, namespace=namespace)
    again = pickle.loads(pickle.dumps(source))
    assert_same(again, source)
    assert_allclose(stacked(again.encode(data[:3])), stacked(source.design)[:, :3])
    text = json.dumps(asdict(source.encoder), default=np.ndarray.tolist)
    assert json.loads(text)["levels"] == {"g": list("abc"), "C(k)": [1, 2, 3, 4]}


def test_factors_without_gaps(data):
    data = data.set_index("h", append=True)
    source = FormulaSource(FORMULA, data)
    backwards = pd.Categorical(data.g, list("zcba"))
    specs = ["k", "h", data.g[::-1], data.k.to_numpy() * -1, backwards]
    same, factors = source.with_factors(specs)
    assert same is source
    assert [f.name for f in factors] == ["k", "h", "g", "groups", "groups"]
    columns = [data.k, data.index.get_level_values("h"), data.g, -data.k, data.g]
    for factor, values in zip(factors, columns, strict=True):
        levels, codes = np.unique(np.asarray(values), return_inverse=True)
        assert_array_equal(factor.codes, codes)
        assert factor.n_levels == len(levels)


def test_a_missing_factor_is_a_deleted_row(data, assert_same):
    data["firm"] = data.h.mask(data.k == 4)
    raising = FormulaSource(FORMULA, data, missing="raise")
    with pytest.raises(DataError, match="firm is missing"):
        raising.with_factors(["firm"])
    data.loc[0, "y"] = np.nan
    original = FormulaSource(FORMULA, data, weights="w")
    source, (factor,) = original.with_factors(["firm"])
    assert_same(source, FormulaSource(FORMULA, data.dropna(), weights="w"))
    assert_array_equal(factor.codes, data.dropna().firm == "q")
    assert source.design.n_dropped == 200 - len(data.dropna())
    assert_allclose(stacked(source.encode(data.dropna())), stacked(source.design))
    assert original.design.nobs == 199


@pytest.mark.parametrize(
    "times",
    [
        ["2019-9-30", "2019-10-1", "2020-1-1", "2020-01-02"],
        ["2019m9", "2019m10", "2020m1", "2020m2"],
        ["8", "9", "10", "11"],
        pd.period_range("2020Q1", periods=4, freq="Q"),
    ],
)
def test_times_come_in_order(data, times):
    data["when"] = [times[k - 1] for k in data.k]
    source = FormulaSource(FORMULA, data)
    assert_array_equal(source.with_factors(["when"], time=True)[1][0].codes, data.k - 1)


def test_ambiguous_times_are_refused(data):
    times = pd.Categorical([f"0{k}/01/2020" for k in data.k])
    with pytest.raises(DataError, match="order in time.*to_datetime"):
        FormulaSource(FORMULA, data).with_factors([times], time=True)


@pytest.mark.parametrize(
    ("right", "terms", "expected"),
    [
        ("vc(1 + x + g, u) + z", ["x"], "vc(x, u) + g + z"),
        ("vc(1 + x + g, u) + z", ["z", "Intercept"], "vc(1 + z, u) + x + g"),
        ("vc(1 + x + g, u) + z", [], "x + g + z"),
        ("vc(x, u) + z - 1", ["z"], "vc(z, u) + x - 1"),
        ("vc(g + h, u) - 1", ["h"], "g + vc(h, u) - 1"),
        ("vc(x + z, u) + vc(x, w)", ["x"], "vc(x, u) + vc(x, w) + z"),
        ("vc(x + z, u) + vc(x, w)", ["vc(x, w)"], "vc(x, w) + z"),
    ],
)
def test_with_varying_equals_its_formula(data, assert_same, right, terms, expected):
    source = FormulaSource(f"y ~ {right}", data, weights="w").with_varying(terms)
    assert source.formula == f"y ~ {expected}"
    assert_same(source, FormulaSource(source.formula, data, weights="w"))
    assert_allclose(stacked(source.encode(data)), stacked(source.design))


def test_with_varying_keeps_the_rows(data):
    data.loc[0, "u"] = data.loc[1, "v"] = np.nan
    source = FormulaSource("y ~ vc(x, u)", data).with_varying([])
    assert source.design.row_labels[0] == 1
    assert source.with_factors(["v"])[0].design.row_labels[0] == 2
    assert source.encode({"x": [2]}).z.tolist() == [[1], [2]]


def test_with_varying_refusals(data):
    source = FormulaSource("y ~ vc(x, u) + u", data)
    with pytest.raises(OptionError, match="Did you mean 'x'"):
        source.with_varying(["X"])
    with pytest.raises(IdentificationError, match="told apart"):
        source.with_varying(["Intercept"])
    with pytest.raises(OptionError, match="2 indices"):
        FormulaSource("y ~ vc(x, u) + vc(v, w) + z", data).with_varying(["z"])


def test_arrays_equal_the_formula(data, assert_same):
    data = data.rename(columns={"x": "x2", "z": "z1"})
    data.loc[0, "x2"] = data.loc[1, "v"] = np.nan
    expected = FormulaSource("y ~ vc(1 + x2, u) + z1", data, weights="w")
    varying = np.c_[np.ones(200), data.x2]
    y, u, z, w = (data[name].to_numpy() for name in ["y", "u", "z1", "w"])
    source = ArraySource(y, varying, u, z, weights=w)
    assert source.formula is None
    assert_same(source, expected)
    assert_same(source.with_factors([data.v])[0], expected.with_factors(["v"])[0])
    reduced = pickle.loads(pickle.dumps(source.with_varying(["x2"])))
    assert reduced.formula is None
    assert_same(reduced, expected.with_varying(["x2"]))
    one = reduced.encode(varying[1], u[1], exog=z[1])
    assert_allclose(stacked(one), stacked(reduced.design)[:, :1])


def test_named_arrays(data, assert_same):
    source = ArraySource(data.y, data[["x", "v"]][::-1], data.u, data[["z", "u"]])
    assert_same(source, FormulaSource("y ~ vc(x + v, u) + z + u - 1", data))
    rows = source.encode(data[["v", "x"]], data.u, data[["z", "u"]])
    assert_allclose(stacked(rows), stacked(source.design))
    with pytest.raises(DataError, match=r"exog needs 2 columns \(z, u\)"):
        source.encode(data[["x", "v"]], data.u)
    with pytest.raises(DataError, match=r"needs 2 columns \(x, v\).*\(z, w\)"):
        source.encode(data[["z", "w"]], data.u, data[["z", "u"]])


def test_bad_arrays(data):
    with pytest.raises(DataError, match="has 5 values, but the data have 200"):
        ArraySource(data.y, np.arange(5), data.u)
    with pytest.raises(DataError, match="index must be one column"):
        ArraySource(data.y, data.x, data[["u", "w"]])
    with pytest.raises(DataError, match="different columns are named 'x'"):
        ArraySource(data.y, data.x, data.u, data.x**2)
    with pytest.raises(IdentificationError, match="x is given twice"):
        ArraySource(data.y, data.x, data.u, data.x)
