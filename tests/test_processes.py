import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import pytest
import statsmodels.formula.api as smf
from pandas.testing import assert_series_equal
from statsmodels.iolib.summary2 import summary_col

import svcmstats as svcm
from tests.samples import FORMULA
from tests.storage.cases import CASES, assert_same, frame


def run(code, *arguments):
    command = [sys.executable, "-W", "error", "-X", "utf8", "-c", code, *arguments]
    root = Path(__file__).parents[1]
    return subprocess.check_output(command, encoding="utf-8", cwd=root)


@pytest.mark.parametrize("name", CASES)
def test_results_pickle_without_unused_columns(name):
    data = frame()
    result = CASES[name](data)
    fresh = pickle.dumps(result)
    assert_same(pickle.loads(fresh), result, data)
    used = pickle.dumps(result)  # now with all that it has cached
    assert_same(pickle.loads(used), result)
    assert b"confidential" not in fresh + used


@pytest.mark.parametrize("method", ["local_linear", "spline"])
def test_pickling_leaves_models_their_columns(method):
    options = {"method": method, "cov_kwds": {"groups": "plant"}}
    result = svcm.from_formula(FORMULA, frame()).fit(**options)
    copied = pickle.loads(pickle.dumps(result))
    assert_same(copied.model.fit(**options), result)
    for model in (result.model, pickle.loads(pickle.dumps(result.model))):
        assert model.fit(cov_kwds={"groups": "year"}).df_resid_inference == 24


def test_results_pass_to_and_from_workers():
    data = frame()
    results = [CASES[name](data) for name in ("transforms", "cluster_spline")]
    summarise = joblib.delayed(lambda result: (result, str(result.summary())))
    # With so low a limit, workers get their arrays as read-only memory maps.
    with joblib.Parallel(2, max_nbytes=100) as parallel:
        returned = parallel(map(summarise, results))
        (fitted,) = parallel([joblib.delayed(results[0].model.fit)(results[0].method)])
    for result, (copied, text) in zip(results, returned, strict=True):
        assert text == str(result.summary())
        assert_same(copied, result, data)
    assert_series_equal(fitted.params, results[0].params)


def test_a_new_process_loads_a_fit(tmp_path):
    result = CASES["variables"](frame())
    result.save(tmp_path / "fit")
    code = "import sys, svcmstats; print(svcmstats.load(sys.argv[1]).summary(), end='')"
    assert run(code, tmp_path / "fit") == str(result.summary())


def test_importing_loads_nothing_optional():
    loaded = run("import sys, svcmstats; print(*sys.modules)").split()
    assert "svcmstats.results" in loaded
    assert not {"matplotlib", "sklearn", "dask", "polars", "tqdm"} & set(loaded)


def test_summary_col_takes_results():
    data = frame()
    ours = [CASES[name](data) for name in ("kernel", "arrays")]
    table = summary_col(
        [*ours, smf.ols("y ~ x + z1", data).fit()],
        stars=True,
        info_dict={"N": lambda fit: f"{fit.nobs:.0f}"},
    ).tables[0]
    row = list(table.index).index("z1")
    for column, fit in enumerate(ours):
        assert table.iloc[row, column] == f"{fit.params['z1']:.4f}***"
        assert table.iloc[row + 1, column] == f"({fit.bse['z1']:.4f})"
        assert table.loc["R-squared"].iloc[column] == f"{fit.rsquared:.4f}"
        assert table.loc["N"].iloc[column] == str(fit.nobs)


def test_summary_col_takes_a_fit_with_no_constants():
    data = frame()
    fits = [svcm.from_formula(f"y ~ vc(1 + x, u){z}", data).fit() for z in ("", "+ z1")]
    table = summary_col(fits, stars=True).tables[0]
    assert list(table.loc["z1"]) == ["", f"{fits[1].params['z1']:.4f}***"]
