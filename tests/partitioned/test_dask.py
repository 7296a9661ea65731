"""A Dask frame gives the answers of the same rows in memory."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import svcmstats as svcm
from svcmstats.exceptions import (
    DataError,
    FormulaError,
    IdentificationError,
    OptionError,
    StorageError,
)
from svcmstats.partitioned import codes
from svcmstats.partitioned import partitions as rows

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

FORMULA = "y ~ vc(1 + x, u) + z"
CLUSTER = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
both_methods = pytest.mark.parametrize("method", ["local_linear", "spline"])


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(4), 900
    u, (x, z, e) = rng.beta(2, 3, n), rng.normal(size=(3, n))
    firm = rng.integers(0, 45, n)
    y = np.cos(4 * u) + np.sin(6 * u) * x + z + e / 2 + rng.normal(size=45)[firm] / 3
    frame = pd.DataFrame({"y": y, "u": u, "x": x, "z": z, "w": rng.random(n)})
    frame["firm"], frame["weight"] = firm, rng.lognormal(size=n)
    frame["date"] = pd.Timestamp("2001") + pd.to_timedelta((200 * u).round(), "D")
    frame["year"] = 2000 + rng.integers(0, 12, n)
    # The last level occurs in the last partition alone.
    frame["g"] = np.where(np.arange(n) > 880, "c", rng.choice(["b", "a"], n))
    return frame


def split(frame, sizes=(300, 0, 1, 350)):
    """Cut a frame into uneven partitions, one of them empty."""
    ends = [0, *np.cumsum(sizes), len(frame)]
    parts = [frame.iloc[a:b] for a, b in pairwise(ends)]
    return dd.from_map(lambda part: part, parts, meta=frame.iloc[:0])


def assert_same(lazy, plain, rtol=1e-6):
    assert str(lazy.summary()) == str(plain.summary())
    np.testing.assert_allclose(lazy.params, plain.params, rtol=rtol)
    np.testing.assert_allclose(lazy.bse, plain.bse, rtol=rtol)
    pd.testing.assert_frame_equal(lazy.curves(), plain.curves(), rtol=rtol, atol=1e-7)


def compare(formula, frame, method=None, model=None, **options):
    fits = [
        svcm.from_formula(formula, each, **model or {}).fit(method, **options)
        for each in (split(frame), frame)
    ]
    assert_same(*fits)
    return fits


@both_methods
@pytest.mark.parametrize(
    "errors",
    [
        {},
        {"cov_type": "nonrobust"},
        CLUSTER,
        {"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "year"]}},
        {"cov_type": "HAC", "cov_kwds": {"time": "date"}},
    ],
    ids=["HC3", "nonrobust", "cluster", "two-way", "HAC"],
)
def test_each_covariance(data, method, errors):
    compare(FORMULA, data, method, **errors)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "epanechnikov"},
        {"estimator": "average", "bw": 0.1},
        {"estimator": "semilocal"},
        {"method": "spline", "smoothing": "reml"},
    ],
)
def test_options(data, options):
    compare(FORMULA, data, **options)


@both_methods
def test_levels_transforms_weights_and_missing_rows(data, method):
    frame = data.assign(x=data.x.where(data.index % 50 != 7) + 5)
    frame["weight"] *= data.index % 90 != 3
    frame["firm"] = ("f" + data.firm.astype(str)).where(data.index % 70 != 1)
    formula = "y ~ vc(standardize(x), np.sqrt(u)) + g + center(center(z) ** 2)"
    compare(formula, frame, method, {"weights": "weight"}, **CLUSTER)


@both_methods
def test_date_index(data, method):
    lazy, _ = compare("y ~ vc(1 + x, date) + z", data, method)
    assert lazy.cov_type == "HAC"


def test_second_index(data):
    compare("y ~ vc(1 + x, u) + vc(1 + z, w)", data)


@pytest.mark.filterwarnings("ignore::svcmstats.exceptions.SparseDataWarning")
@both_methods
def test_outliers_rare_dummies_and_heavy_tails(data, method):
    frame = data.assign(u=data.u.where(data.index != 5, 300), late=1.0 * (data.u > 0.5))
    frame["rare"] = 1.0 * data.index.isin([411, 412])
    frame["y"] += data.x**2 * np.random.default_rng(1).standard_t(3, len(data))
    compare("y ~ vc(1 + x + late, u) + rare", frame, method)
    lazy, plain = (
        svcm.from_formula(FORMULA, each).fit(method, **CLUSTER)
        for each in (split(frame), frame)
    )
    pd.testing.assert_frame_equal(lazy.curves(), plain.curves(), rtol=1e-4)


@both_methods
def test_results_beyond_the_summary(data, method):
    lazy, plain = compare(FORMULA, data, method)
    for call in (
        lambda res: res.curves(band="simultaneous"),
        lambda res: res.average_effects(),
        lambda res: res.contrast("x", 0.2, 0.6).to_frame(),
        lambda res: res.test_curves("linear"),
        lambda res: res.bic_table(),
        lambda res: res.get_prediction(data[:20]).summary_frame(),
        lambda res: res.conf_int(),
    ):
        pd.testing.assert_frame_equal(call(lazy), call(plain), rtol=1e-6)
    assert len(lazy.plot().axes) >= 2


@both_methods
def test_values_by_row_stay_lazy(data, method):
    frame = data.assign(z=data.z.where(data.index % 40 != 0))
    lazy, plain = compare(FORMULA, frame, method)
    for name in ("fittedvalues", "resid", "leverage"):
        found = getattr(lazy, name)
        assert isinstance(found, dd.Series)
        pd.testing.assert_series_equal(found.compute(), getattr(plain, name))
    found = lazy.predict(split(frame[frame.z.notna()]))
    pd.testing.assert_series_equal(found.compute(), plain.fittedvalues, atol=1e-6)


@pytest.mark.parametrize(
    "criterion", ["robust", "bic", "bic_star", "modified_cv", "shrinkage"]
)
def test_selection(data, criterion):
    lazy, plain = (
        svcm.from_formula(FORMULA, each).select(criterion, candidates="all")
        for each in (split(data), data)
    )
    pd.testing.assert_frame_equal(lazy.table, plain.table, rtol=1e-5)
    assert lazy.formula == plain.formula
    assert_same(lazy.fit(), plain.fit())


def test_selection_that_finds_nothing_keeps_its_errors(data):
    frame = data.assign(y=data.x + data.weight)
    lazy, plain = (
        svcm.from_formula("y ~ vc(1 + x, date)", each).select().fit()
        for each in (split(frame), frame)
    )
    assert (lazy.method, lazy.cov_type) == ("linear", "HAC")
    np.testing.assert_allclose(lazy.bse, plain.bse)


@both_methods
def test_a_rounded_index_moves_nothing_that_matters(data, method, monkeypatch):
    monkeypatch.setattr(rows, "MOST_EXACT", 0)
    lazy, plain = (
        svcm.from_formula(FORMULA, each).fit(method) for each in (split(data), data)
    )
    assert lazy._state.fit.rows.spreads[0].merged is not None
    ours, theirs = lazy.curves(), plain.curves()
    assert (np.abs(ours.estimate - theirs.estimate) < 1e-3 * theirs.se).all()
    np.testing.assert_allclose(ours.se, theirs.se, rtol=1e-3)


@both_methods
def test_passes_do_not_grow_with_the_partitions(data, method):
    def passes(count):
        reads = []

        def read(part, key):
            reads.append(part.index[0])
            return part

        parts = [data.iloc[i::count] for i in range(count)]
        frame = dd.from_map(read, parts, key=(method, count), meta=data.iloc[:0])
        svcm.from_formula(FORMULA, frame).fit(method).summary()
        return reads.count(0)

    assert passes(2) == passes(9) <= 20


@both_methods
@pytest.mark.parametrize("scheduler", ["threads", "distributed"])
def test_parquet_on_each_scheduler(data, scheduler, method, tmp_path):
    dd.from_pandas(data, npartitions=3).to_parquet(tmp_path)
    formula, frame = FORMULA + " + g", dd.read_parquet(tmp_path)
    plain = svcm.from_formula(formula, data).fit(method, **CLUSTER)
    if scheduler == "threads":
        with dask.config.set(scheduler="threads"):
            assert_same(svcm.from_formula(formula, frame).fit(method, **CLUSTER), plain)
        return
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 1}
    with (
        dask.config.set(scheduler=None),
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster),
    ):
        assert_same(svcm.from_formula(formula, frame).fit(method, **CLUSTER), plain)


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I(x / np.max(x))",
        "x.shift(1)",
        "I(x > x.median())",
        "x.rank()",
        "bs(x, df=4)",
    ],
)
def test_terms_that_read_across_rows_are_refused(data, term):
    with pytest.raises(FormulaError, match="across rows|all the rows"):
        svcm.from_formula(f"y ~ vc(z, u) + {term}", split(data, (300, 300)))


def test_what_needs_all_rows_is_refused(data, tmp_path, monkeypatch):
    frame = split(data)
    for keyword in ({"absorb": "firm"}, {"quantile": 0.5}, {"weights": data.weight}):
        with pytest.raises(OptionError, match=next(iter(keyword))):
            svcm.from_formula(FORMULA, frame, **keyword)
    model = svcm.from_formula(FORMULA, frame)
    res = model.fit(bw=0.1)
    for call in (
        lambda: model.fit("spline", smoothing="cv"),
        lambda: model.fit(cov_type="HAC"),
        lambda: res.test_curves(method="bootstrap"),
        res.plot_diagnostics,
        res.get_prediction,
    ):
        with pytest.raises(OptionError, match="Dask frame"):
            call()
    with pytest.raises(StorageError, match="Dask frame"):
        res.save(tmp_path / "fit.svcm")
    monkeypatch.setattr(codes, "MOST_GROUPS", 20)
    with pytest.raises(OptionError, match="firm has more than 20"):
        model.fit(**CLUSTER)


def test_bad_data_are_named(data):
    with pytest.raises(DataError, match="z is missing"):
        svcm.from_formula(FORMULA, split(data.assign(z=np.nan)), missing="raise")
    with pytest.raises(DataError, match="0 of 900 rows"):
        svcm.from_formula(FORMULA, split(data.assign(z=np.nan)))
    with pytest.raises(IdentificationError, match="z and I\\(2 \\* z\\)"):
        svcm.from_formula(FORMULA + " + I(2 * z)", split(data))
