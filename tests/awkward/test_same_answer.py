"""Other spellings of the same data give the clean answer."""

import csv
import io
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest

import svcmstats as svcm
from svcmstats.exceptions import DataError
from tests.awkward.models import (
    FORMULA,
    Reading,
    both_methods,
    continuous_kinds,
    draw,
    every_kind,
    fit,
    sample,
)

START = pd.Timestamp("2001-03-01")
HC3 = {"cov_type": "HC3"}


def whole(kind):
    """Return a sample whose index and regressors any column type holds exactly."""
    data = sample(kind)
    return data.assign(u=(data.u * 120).round(), x=(data.x * 20).round(), z=data.z > 0)


@cache
def clean(kind, is_whole=False):
    data = whole(kind).astype(float) if is_whole else sample(kind)
    return Reading.take(kind, data, **HC3 if is_whole else {})


INDICES = {
    "shifted": lambda u: u + 1e9,
    "times 12": lambda u: u * 12,
    "times 1e18": lambda u: u * 1e18,
    "dates": lambda u: START + pd.to_timedelta(u, "D"),
    "seconds": lambda u: (START + pd.to_timedelta(u, "D")).dt.as_unit("s"),
    "zoned": lambda u: (START + pd.to_timedelta(u, "h")).dt.tz_localize("Asia/Tokyo"),
    "date objects": lambda u: (START + pd.to_timedelta(u, "D")).dt.date,
    "periods": lambda u: (START + pd.to_timedelta(u, "D")).dt.to_period("D"),
    "timedeltas": lambda u: pd.to_timedelta(u, "min"),
}


@every_kind
@pytest.mark.parametrize("spelling", INDICES)
def test_index_in_other_units(kind, spelling):
    data = whole(kind)
    data["u"] = INDICES[spelling](data.u)
    found = Reading.take(kind, data, **HC3)
    found.assert_matches(clean(kind, True))
    predicted = found.results.predict(data)
    np.testing.assert_allclose(predicted, found.results.fittedvalues, atol=1e-4)
    if kind == "local_linear":
        unit = INDICES[spelling](pd.Series([0.0, 1.0]))
        if spelling == "periods":
            unit = unit.dt.to_timestamp()
        ratio = found.results.bw / (unit[1] - unit[0])
        assert ratio == pytest.approx(clean(kind, True).results.bw)
        assert draw(found.results).get_xlabel().startswith("u")


@every_kind
@pytest.mark.parametrize("scale", [1e9, 1e-9])
def test_regressor_in_other_units(kind, scale):
    data = sample(kind)
    found = Reading.take(kind, data.assign(x=data.x * scale, z=data.z / scale))
    found.assert_matches(clean(kind), 1 / scale)


@continuous_kinds
@pytest.mark.parametrize("scale", [1e9, 1e-9])
def test_response_in_other_units(kind, scale):
    data = sample(kind)
    found = Reading.take(kind, data.assign(y=data.y * scale))
    found.assert_matches(clean(kind), scale)


@every_kind
@pytest.mark.parametrize("labels", ["kept", "repeated", "two levels"])
def test_shuffled_rows_keep_their_labels(kind, labels):
    data = sample(kind).sample(frac=1, random_state=1)
    order = data.index.to_numpy()
    if labels == "repeated":
        data.index = order % 7
    elif labels == "two levels":
        data.index = pd.MultiIndex.from_arrays([order % 7, order // 9])
    found = Reading.take(kind, data)
    found.assert_matches(clean(kind))
    expected = clean(kind).results.fittedvalues.to_numpy()[order]
    for values in (found.results.fittedvalues, found.results.predict(data)):
        assert values.index.equals(data.index)
        np.testing.assert_allclose(values, expected, atol=1e-4)


TYPES = {
    "nullable": lambda data: data.convert_dtypes(),
    "arrow": lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda data: data.astype(object),
    "decimals": lambda data: data.assign(x=data.x.map(Decimal), u=data.u.map(Decimal)),
    "int8": lambda data: data.astype({"x": "int8", "u": "int8", "unit": "int8"}),
    "float32": lambda data: data.astype({"x": "float32", "u": "float32"}),
    "polars": lambda data: pl.DataFrame(data.to_dict("list")),
}


@every_kind
@pytest.mark.parametrize("spelling", TYPES)
def test_column_types(kind, spelling):
    data = TYPES[spelling](whole(kind))
    found = Reading.take(kind, data, **HC3)
    found.assert_matches(clean(kind, True))
    expected = clean(kind, True).results.fittedvalues
    np.testing.assert_allclose(found.results.predict(data), expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["local_linear", "spline", "logit"])
def test_boolean_response(kind):
    data = sample("logit")
    found = Reading.take(kind, data.astype({"y": bool}))
    found.assert_matches(Reading.take(kind, data))


@every_kind
def test_a_missing_value_in_any_used_column_deletes_its_row(kind):
    data, formula = sample(kind), "y ~ vc(x, u) + center(z)"
    data["g"] = data.unit * 1.0
    columns = ["y", "x", "z", "u", "w", "g"]
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}
    holed = data.copy()
    for row, column in enumerate(columns):
        holed.loc[row, column] = np.nan
    found = Reading.take(kind, holed, formula, {"weights": "w"}, **options)
    expected = Reading.take(kind, data[6:], formula, {"weights": "w"}, **options)
    found.assert_matches(expected)
    assert "Rows Dropped: 6" in " ".join(found.summary.split())
    assert found.results.resid.index.equals(data.index[6:])
    with pytest.raises(DataError, match="is missing in 1 row"):
        fit(kind, holed, formula, {"missing": "raise"})


@every_kind
def test_unused_columns_categories_and_empty_rows_change_nothing(kind):
    data = sample(kind)
    levels = np.where(data.w > 1, "b", "a")
    expected = Reading.take(kind, data.assign(g=levels), FORMULA + " + g")
    data = data.assign(g=pd.Categorical(levels, ["none", "a", "b", "z"]), spare=np.nan)
    data = data.reindex(range(203))
    Reading.take(kind, data, FORMULA + " + g").assert_matches(expected)


@every_kind
def test_weights_and_clusters_align_by_label_and_have_no_scale(kind):
    data = sample(kind)
    shuffled = data.sample(frac=1, random_state=2)

    def read(weights, groups):
        options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
        return Reading.take(kind, data, model={"weights": weights}, **options)

    read(shuffled.w * 5000, shuffled.unit).assert_matches(read("w", "unit"))


@every_kind
def test_zero_weights_delete_their_rows(kind):
    data = sample(kind)
    data.loc[data.u.nlargest(9).index, "w"] = 0
    found = Reading.take(kind, data, model={"weights": "w"})
    found.assert_matches(Reading.take(kind, data[data.w > 0], model={"weights": "w"}))


@both_methods
def test_similar_names_are_distinct_curves(kind):
    data = sample().rename(columns={"x": "x1", "z": "x10"})
    results = fit(kind, data, "y ~ vc(x1 + x10, u)")
    for name, truth in (("x1", 3.0), ("x10", 1.0)):
        (row,) = results.curves(name, at=[0.25]).itertuples()
        assert (row.term, row.estimate) == (
            f"vc({name}, u)",
            pytest.approx(truth, abs=0.3),
        )


@both_methods
def test_awkward_names_stay_text(kind):
    x, z, u = "prix, en € <b>", "R&D_%^", "âge $1$"
    data = sample().rename(columns={"x": x, "z": z, "u": u})
    found = Reading.take(kind, data, f"y ~ vc(Q({x!r}), Q({u!r})) + Q({z!r})")
    found.assert_matches(clean(kind))
    summary = found.results.summary()
    assert "&lt;b&gt;" in summary.as_html()
    assert "<b>" not in summary.as_html()
    assert r"R\&D\_\%" in summary.as_latex()
    cells = [cell for row in csv.reader(io.StringIO(summary.as_csv())) for cell in row]
    assert found.results.edf.index[0] in cells
    assert "âge" in draw(found.results).get_xlabel()
    assert z in str(svcm.compare([found.results]))
