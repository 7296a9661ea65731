import pickle
from inspect import signature

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

import svcmstats as svcm
from svcmstats.exceptions import DataError, FormulaError, OptionError
from svcmstats.sklearn import SVCMRegressor
from tests.samples import FORMULA, sample
from tests.storage.cases import frame

RIGHT = FORMULA.partition("~ ")[2]
DATA = sample()
X, Y = DATA[["x", "u", "z1", "z2"]], DATA.y


@pytest.mark.parametrize(
    ("estimator", "check"),
    list(estimator_checks_generator(SVCMRegressor("vc(1, x0)"))),
    ids=lambda each: each.func.__name__ if callable(each) else "",
)
def test_scikit_learns_own_checks(estimator, check):
    name = check.func.__name__
    if name == "check_sample_weight_equivalence_on_dense_data":
        pytest.skip("Weights are precisions, and not counts of repeated rows.")
    if name == "check_regressors_train":  # its signal is in one of ten columns
        others = " + ".join(f"x{i}" for i in range(1, 10))
        estimator = SVCMRegressor(f"vc(1, x0) + {others}")
    check(estimator)


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "local_linear"}, {"knots": 6}, {"cov_kwds": {"groups": "firm"}}],
)
def test_it_is_the_formula_model(options):
    expected = svcm.from_formula(FORMULA, DATA, weights="w").fit(**options)
    features = DATA.drop(columns="y")
    fitted = SVCMRegressor(RIGHT, **options).fit(features, Y, sample_weight=DATA.w)
    assert str(fitted.results_.summary()) == str(expected.summary())
    assert_allclose(fitted.predict(features), expected.fittedvalues, atol=1e-5)


@pytest.mark.parametrize(
    "keywords",
    [
        {"absorb": "firm"},
        {"endogenous": "z1", "instruments": "tool"},
        {"family": "poisson", "offset": "np.log(w)"},
        {"quantile": 0.8},
    ],
    ids=lambda keywords: next(iter(keywords)),
)
def test_applied_models(keywords):
    data = frame()
    data["visits"] += data.w * ("quantile" in keywords)  # a quantile needs no ties
    expected = svcm.from_formula(f"visits ~ {RIGHT}", data, **keywords).fit()
    features = data.drop(columns="visits")
    fitted = clone(SVCMRegressor(RIGHT, **keywords)).fit(features, data.visits)
    assert str(fitted.results_.summary()) == str(expected.summary())
    assert_allclose(fitted.predict(features), expected.predict(data))


def test_units_that_the_fit_has_not_seen():
    regressor, features = SVCMRegressor(RIGHT, absorb="firm"), DATA.drop(columns="y")
    folds = {"cv": GroupKFold(3), "groups": DATA.firm}
    with pytest.raises(DataError, match="effects=False"):
        cross_val_predict(regressor, features, Y, **folds)
    regressor.set_params(effects=False)
    assert cross_val_score(regressor, features, Y, **folds).min() > 0.9


def test_it_takes_every_keyword():
    keywords = {*signature(svcm.from_formula).parameters}
    keywords |= {*signature(svcm.SVCM.fit).parameters}
    assert keywords - {*SVCMRegressor(RIGHT).get_params()} == {
        "self",
        "data",
        "weights",
    }


def test_arrays_lists_and_other_frames():
    expected = SVCMRegressor(RIGHT).fit(X, Y).predict(X)
    assert_allclose(
        SVCMRegressor(RIGHT).fit(pl.from_pandas(X), Y).predict(pl.from_pandas(X)),
        expected,
    )
    regressor = SVCMRegressor("vc(1 + x0, x1) + x2 + x3")
    for plain in (X.to_numpy(), X.to_numpy().tolist(), X.set_axis(range(4), axis=1)):
        assert_allclose(regressor.fit(plain, list(Y)).predict(plain), expected)


def test_rows_match_by_position():
    shuffled = X.set_axis(X.index[::-1])
    assert_allclose(
        SVCMRegressor(RIGHT).fit(shuffled, Y, DATA.w).results_.params,
        SVCMRegressor(RIGHT).fit(X, Y, DATA.w).results_.params,
    )


# A spline penalises the intercept at x = 0, so centring x moves the fit a little.
@pytest.mark.parametrize(("method", "centre"), [("local_linear", True), (None, False)])
def test_pipelines(method, centre):
    expected = SVCMRegressor(RIGHT, method=method).fit(X, Y).predict(X)
    scaler, last = StandardScaler(with_mean=centre), SVCMRegressor(RIGHT, method=method)
    pipeline = make_pipeline(SimpleImputer(), scaler, last)
    with pytest.raises(FormulaError, match="x0, x1.*set_output"):
        pipeline.fit(X, Y)
    pipeline.set_output(transform="pandas").fit(X, Y)
    assert_allclose(pipeline.predict(X), expected, atol=1e-4)


def test_cross_validation_and_grid_search():
    ours = cross_val_score(SVCMRegressor(RIGHT), X, Y).mean()
    assert ours > cross_val_score(LinearRegression(), X, Y).mean() + 0.02
    grid = {"formula": ["vc(1, u) + x + z1 + z2", RIGHT], "bw": [0.08, 5.0]}
    search = GridSearchCV(SVCMRegressor(RIGHT), grid, cv=3)
    search.fit(X, Y, sample_weight=DATA.w)
    assert search.best_params_ == {"formula": RIGHT, "bw": 0.08}


def test_text_dates_and_variables_pass_through():
    features = X.assign(
        g=np.where(DATA.v > 0.5, "a", "b"),
        day=np.datetime64("2020") + (1000 * X.u.to_numpy()).astype("m8[D]"),
        note="confidential",
    )
    regressor = SVCMRegressor("vc(x, day) + g + I(z1 * k)", variables={"k": 2})
    fitted = clone(regressor).fit(features, Y)
    assert list(fitted.results_.params.index) == ["Intercept", "g[T.b]", "I(z1 * k)"]
    assert b"confidential" not in pickle.dumps(fitted)
    copied = pickle.loads(pickle.dumps(fitted))
    assert_allclose(copied.predict(features), fitted.predict(features))


def test_the_target_is_never_a_regressor():
    with pytest.raises(FormulaError, match="no column 'y'"):
        SVCMRegressor("vc(x, u) + I(y > 0)").fit(X, Y)
    renamed = X.rename(columns={"z1": "y"})
    fitted = SVCMRegressor("vc(1 + x, u) + y + z2").fit(renamed, Y)
    assert_allclose(fitted.predict(renamed), SVCMRegressor(RIGHT).fit(X, Y).predict(X))


def test_missing_values_raise_unless_dropped():
    gaps = X.assign(z1=X.z1.mask(X.index == 3))
    with pytest.raises(DataError, match="z1 is missing in 1 row"):
        SVCMRegressor(RIGHT).fit(gaps, Y)
    with pytest.raises(DataError, match="1 of 300 rows have no prediction"):
        SVCMRegressor(RIGHT).fit(X, Y).predict(gaps)
    predicted = SVCMRegressor(RIGHT, missing="drop").fit(gaps, Y).predict(gaps)
    assert np.flatnonzero(np.isnan(predicted)).tolist() == [3]


def test_mistakes_are_explained():
    with pytest.raises(FormulaError, match="only the right side"):
        SVCMRegressor(FORMULA).fit(X, Y)
    regressor = SVCMRegressor(RIGHT).fit(X, Y)
    with pytest.raises(OptionError, match="bw and lam are options of different"):
        regressor.set_params(lam=1.0, bw=0.1).fit(X, Y)
    with pytest.raises(NotFittedError):
        regressor.predict(X)
