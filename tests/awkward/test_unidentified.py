"""What the data do not identify is NaN with a warning, and the summary says so."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import svcmstats as svcm
from svcmstats.core.spread import Spread
from svcmstats.design import Factor
from svcmstats.design.separation import find_fitted_exactly
from svcmstats.exceptions import IdentificationError, OptionError, SparseDataWarning
from svcmstats.sklearn import SVCMRegressor

METHODS = ["spline", "local_linear"]


def rows(n=600, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "e"])
    data = data.assign(u=rng.random(n), g=np.arange(n) // 6, t=np.arange(n) % 6)
    return data.assign(y=data.x * (1 + data.u) + data.z + data.e)


def notes(result):
    return " ".join(result._state.notes)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("lazy", [False, True])
def test_a_gap_in_the_index_has_no_curve(method, lazy):
    data = rows().query("u < 0.2 or u > 0.8")
    frame = dd.from_pandas(data, 2) if lazy else data
    result = svcm.from_formula("y ~ vc(x, u) + z", frame).fit(method)
    with pytest.warns(SparseDataWarning, match="NaN at 2 of 4 points"):
        curves = result.curves(at=[0.2, 0.3, 0.5, 0.8])
    assert curves.estimate.isna().tolist() == [False, True, True, False]
    new = pd.DataFrame({"x": [1, 1, 0], "z": 0, "u": [0.1, 0.5, 0.5]})
    with pytest.warns(SparseDataWarning, match="1 of 3 rows"):
        assert result.predict(new).isna().tolist() == [False, True, False]
    with pytest.raises(OptionError, match="do not identify"):
        result.contrast("x", 0.1, 0.5)


def test_the_way_to_a_far_outlier_is_a_gap():
    data = rows().assign(u=lambda d: d.u.mask(d.index == 0, 1000))
    with pytest.warns(SparseDataWarning):
        curve = svcm.from_formula("y ~ vc(x, u)", data).fit().curves(at=500)
    assert curve.estimate.isna().all()


def test_cross_validation_may_leave_a_gap():
    data = rows()
    held = data.u.between(0.4, 0.6)
    fitted = SVCMRegressor("vc(x, u) + z").fit(data[~held], data.y[~held])
    assert fitted.score(data[held], data.y[held]) > 0.6


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("end", ["before treatment", "once all are treated"])
def test_a_short_stretch_without_comparisons_has_no_effect(end, weights, method):
    data = rows(1500).assign(year=lambda d: d.index % 150, w=lambda d: 1 + d.u)
    idle = data.year < 10 if end == "before treatment" else data.year >= 140
    data["on"] = (1.0 * (data.x > 0)).mask(idle, float(end != "before treatment"))
    data["y"] = data.on + data.e
    model = svcm.from_formula("y ~ vc(1 + on, year)", data, weights=weights)
    with pytest.warns(SparseDataWarning, match="is not identified for year"):
        result = model.fit(method)
    with pytest.warns(SparseDataWarning):
        curve = result.curves("on", at=data.year).estimate
    assert curve[idle].isna().mean() >= 0.9
    assert curve[~idle].notna().all()
    known = curve.notna()
    mean = np.average(curve[known], weights=weights and data.w[known])
    assert result.describe_curves()["mean"].iloc[1] == pytest.approx(mean, abs=1e-4)
    assert f"use {known.sum():,} of the 1,500 rows" in notes(result)


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
def test_a_dummy_that_is_off_by_chance_keeps_its_curve(share):
    for seed in range(10):
        data = rows(2000, seed).assign(on=lambda d: 1.0 * (d.x.rank(pct=True) < share))
        problem = svcm.from_formula("y ~ vc(1 + on, u)", data)._problem
        assert not problem.support.incomplete


@pytest.mark.parametrize("absorb", ["g + t", "t + g + h"])
def test_effects_that_no_rows_link_have_no_sum(absorb):
    data = rows(120).assign(t=lambda d: d.t + 6 * (d.g >= 10), h=lambda d: d.x > 0)
    result = svcm.from_formula("y ~ vc(x, u) + z", data.drop(3), absorb=absorb).fit()
    new = data.loc[[3, 3]].assign(t=[3, 8], u=0.5)
    with pytest.warns(SparseDataWarning, match="1 of 2 rows combine levels"):
        found = result.get_prediction(new).summary_frame()
    assert found.isna().all(axis=1).tolist() == [False, True]
    with pytest.warns(SparseDataWarning, match="only within a set"):
        result.fixed_effects()


@pytest.mark.filterwarnings("ignore::svcmstats.exceptions.ExtrapolationWarning")
@pytest.mark.parametrize(
    ("right", "keywords"),
    [
        ("", {"absorb": "g"}),
        ("", {"absorb": "g:early + t"}),
        ("", {"absorb": "g", "family": "poisson"}),
        (" + C(g)", {}),
    ],
)
def test_the_fitted_frame_can_be_predicted_without_its_dropped_levels(
    right, keywords, tmp_path
):
    data = rows(180).assign(y=lambda d: d.y.abs().round(), early=lambda d: d.t < 3)
    data.loc[0, "g"] = 99
    data.loc[data.g == 5, "y"] = 0 if "family" in keywords else np.nan
    result = svcm.from_formula("y ~ vc(x, u)" + right, data, **keywords).fit()
    result.save(tmp_path / "fit")
    assert result.nobs < len(data)
    for each in (result, svcm.load(tmp_path / "fit")):
        with pytest.warns(SparseDataWarning, match="were all dropped"):
            predicted = each.predict(data)
        assert_allclose(predicted, result.fittedvalues.reindex(data.index), atol=1e-3)
        with pytest.raises(ValueError, match="level 100"):
            each.predict(data.assign(g=100))


@pytest.mark.parametrize("n_factors", [2, 3])
def test_separated_zeros_are_those_of_a_linear_programme(n_factors):
    n, jointly = 12 * n_factors, 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        codes, counts = rng.integers(5, size=(n_factors, n)), 1 * (rng.random(n) < 0.25)
        # Twice over, so that no row is alone.
        factors = [Factor("", np.tile(each, 2), 5) for each in codes]
        found = find_fitted_exactly(factors, np.tile(counts, 2))
        dummies = np.hstack([np.eye(5)[each] for each in codes])
        zero, size = counts == 0, np.count_nonzero(counts == 0)
        best = linprog(
            np.append(np.zeros(5 * n_factors), -np.ones(size)),
            np.hstack([dummies[zero], np.eye(size)]),
            np.zeros(size),
            np.hstack([dummies[~zero], np.zeros((n - size, size))]),
            np.zeros(n - size),
            [(None, None)] * 5 * n_factors + [(0, 1)] * size,
        )
        zero[zero] = best.x[-size:] > 0.5
        assert_array_equal(np.zeros(n) if found is None else found[:n], zero)
        alone = find_fitted_exactly(factors, np.tile(counts, 2), jointly=False)
        jointly += 2 * zero.sum() > (0 if alone is None else alone.sum())
    assert jointly >= 5


def test_poisson_drops_the_zeros_that_two_factors_separate():
    data = rows(120).assign(t=lambda d: d.t + 6 * (d.g >= 10), y=lambda d: d.y.abs())
    zeros = data[:12].assign(t=data.t + 6, y=0)
    found, expected = (
        svcm.from_formula(
            "y ~ vc(x, u) + z", each, family="poisson", absorb="g + t"
        ).fit()
        for each in (pd.concat([data, zeros]), data)
    )
    assert found.nobs == 120
    assert_allclose(found.params, expected.params)


@pytest.mark.parametrize("keywords", [{}, {"weights": "u"}, {"family": "poisson"}])
def test_a_response_that_the_effects_absorb_is_refused(keywords):
    data = rows().assign(y=lambda d: 100 + np.sqrt(d.g) + d.t / 3)
    with pytest.raises(IdentificationError, match="absorb the response y"):
        svcm.from_formula("y ~ vc(x, u)", data, absorb="g + t", **keywords)


def bulk_of(values):
    low, span = values.min(), np.ptp(values)
    return low + span * np.array(Spread(np.sort(values - low) / span).bulk)


@pytest.mark.parametrize("n", [400, 20_000])
@pytest.mark.parametrize("sign", [1, -1])
def test_only_a_few_isolated_rows_are_outliers(n, sign):
    rng = np.random.default_rng(0)
    usual, few = rng.uniform(0, 0.1, n), n // 25

    def reach(others):
        return np.abs(bulk_of(sign * np.append(usual, others))).max()

    assert reach(rng.normal(0.7, 0.03, few)) > 0.7
    assert reach([0.7, 0.8, 5]) < 0.11
    assert reach(rng.choice([997, 998, 999], few)) < 0.11
    skewed = rng.lognormal(size=n)
    assert 0.95 < np.mean(skewed <= bulk_of(skewed)[1]) < 1


def test_the_summary_counts_the_rows_that_averages_use():
    data = rows().assign(u=lambda d: d.u.mask(d.index < 3, 50 + d.u))
    result = svcm.from_formula("y ~ vc(1 + x, u)", data).fit()
    assert "average effects of the curves use 597 of the 600 rows" in notes(result)
    assert "use" not in notes(svcm.from_formula("y ~ vc(1 + x, u)", rows()).fit())


@pytest.mark.parametrize("lazy", [False, True])
def test_the_summary_names_the_columns_that_cost_rows(lazy, tmp_path):
    data = rows().assign(w=lambda d: 1.0 * (d.index != 50))
    data.loc[:11, "z"] = data.loc[10:12, "y"] = data.loc[300:304, "g"] = np.nan
    frame = dd.from_pandas(data, 3) if lazy else data
    result = svcm.from_formula("y ~ vc(x, u) + z", frame, weights="w").fit(cluster="g")
    expected = (
        "19 rows were dropped: z is missing in 12 rows; g is missing in 5 rows; y is "
        "missing in 3 rows; w (the weights) is zero in 1 row."
    )
    assert expected in " ".join(str(result.summary()).split())
    if not lazy:
        result.save(tmp_path / "fit")
        assert expected in notes(svcm.load(tmp_path / "fit"))


@pytest.mark.filterwarnings("ignore::svcmstats.exceptions.SparseDataWarning")
def test_local_linear_degrees_of_freedom_are_never_negative():
    for seed in range(8):
        data = rows(200, seed).assign(u=lambda d: np.exp(2 * d.z))
        data = data.assign(
            rich=1.0 * (data.z + 0.2 * data.e > 0.7), x=data.x / 5 - data.z
        )
        result = svcm.from_formula("y ~ vc(1 + x + rich, u)", data).fit("local_linear")
        assert result.edf.min() > 0.5
        assert result.edf.sum() == pytest.approx(result.leverage.sum(), rel=1e-3)


def test_the_knots_of_all_curves_have_a_limit():
    values = np.random.default_rng(0).random((2000, 22))
    model = svcm.SVCM(values[:, 0], values[:, 2:], values[:, 1])
    with pytest.raises(OptionError, match="limit is 4,000. Use at most 200"):
        model.fit(knots=1000)
