"""Invariance to units and order, and formulas drawn at random."""

import warnings

import numpy as np
import pandas as pd
from hypothesis import example, given, settings
from hypothesis import strategies as st

import svcmstats as svcm
from svcmstats.exceptions import SVCMError, SVCMWarning
from tests.awkward.models import Reading, both_methods, sample

quick = settings(derandomize=True, database=None, deadline=None, max_examples=20)
signs = st.sampled_from([-1.0, 1.0])
scales = st.builds(lambda sign, power: sign * 10.0**power, signs, st.floats(-8, 8))
errors = st.sampled_from(
    [{}, {"cov_type": "nonrobust"}, {"cov_kwds": {"groups": "unit"}}]
)


@both_methods
@quick
@given(st.integers(0, 999), scales, scales, scales, st.floats(-100, 100), errors)
def test_units_signs_and_row_order(kind, seed, of_u, of_x, of_y, shift, options):
    data, formula = sample(seed=seed), "y ~ vc(x, u) + z"
    changed = data.assign(u=(data.u + shift) * of_u, x=data.x * of_x, y=data.y * of_y)
    found = Reading.take(
        kind, changed.sample(frac=1, random_state=seed), formula, **options
    )
    expected = Reading.take(kind, data, formula, **options)
    found.assert_matches(expected, of_y / of_x, flip=of_u < 0, tolerance=0.01)


def zoo(n, seed):
    """Return columns of many types, some of them degenerate."""
    rng, data = np.random.default_rng(seed), sample(n=n, seed=seed)
    return data.assign(
        count=rng.poisson(0.4, n),
        rare=np.arange(n) < 3,
        one=1,
        twice=2 * data.x,
        heavy=rng.standard_cauchy(n) ** 3,
        holes=data.z.where(rng.random(n) < 0.7),
        g=rng.choice(["a", "b", "c"], n, p=[0.7, 0.27, 0.03]),
        date=pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 30, n), "D"),
    )


NUMBERS = ["x", "z", "u", "count", "rare", "one", "twice", "heavy", "holes", "unit"]
factors = st.sampled_from(
    [*NUMBERS, "g", "C(count)", "center(x)", "np.log(w)", "I(u**2)", "I(u > 0.7)"]
)
terms = st.lists(factors, min_size=1, max_size=2).map(":".join)
indices = st.sampled_from(["u", "u", "w", "count", "heavy", "holes", "date", "unit"])
inside = st.lists(st.just("1") | terms, min_size=1, max_size=3).map(" + ".join)
formulas = st.builds(
    lambda y, varying, constant, ones: (
        f"{y} ~ {' + '.join([*varying, *constant])}{ones}"
    ),
    st.sampled_from(["y", "y", "y", "count", "one", "x", "I(y > 0)"]),
    st.lists(st.builds("vc({}, {})".format, inside, indices), min_size=1, max_size=2),
    st.lists(terms, max_size=2),
    st.sampled_from(["", "", " - 1"]),
)
keywords = st.sampled_from(
    [
        *[{}] * 4,
        {"weights": "count"},
        {"absorb": "unit"},
        {"endogenous": "x", "instruments": "q"},
        {"family": "poisson"},
        {"quantile": 0.3},
    ]
)
options = st.sampled_from(
    [
        *[{}, {"method": "local_linear"}] * 2,
        {"kernel": "epanechnikov"},
        {"estimator": "average"},
        {"cov_kwds": {"groups": "g"}},
        {"method": "local_linear", "cov_kwds": {"groups": "g"}},
        {"method": "spline", "cov_type": "HAC"},
    ]
)


def exercise(formula, data, keywords, options):
    model = svcm.from_formula(formula, data, **keywords)
    results = model.fit(**options)
    assert np.isfinite(results.params).all()
    assert np.isfinite(results.fittedvalues).all()
    assert "Varying coefficients" in str(results.summary())
    band = results.curves(band="simultaneous").dropna()
    assert ((band.lower <= band.estimate) & (band.estimate <= band.upper)).all()
    assert len(results.get_prediction(data).summary_frame()) == len(data)
    results.average_effects()
    str(model.select().fit().summary())


@settings(quick, max_examples=250)
@example("one ~ vc(1, w) + vc(z:g, w)", 40, 0, {}, {"estimator": "average"})
@example(
    "I(y > 0) ~ vc(1 + center(x):count, heavy)", 40, 2, {}, {"method": "local_linear"}
)
@example("count ~ vc(z:heavy, u)", 12, 0, {"family": "poisson"}, {})
@example(
    "y ~ vc(1 + heavy:center(x) + count:center(x), heavy) + vc(1 + heavy:center(x), u)",
    150,
    1,
    {},
    {"method": "spline"},
)
@given(formulas, st.sampled_from([12, 40, 150]), st.integers(0, 9), keywords, options)
def test_any_formula_fits_or_raises_our_own_error(formula, n, seed, keywords, options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SVCMWarning)
        try:
            exercise(formula, zoo(n, seed), keywords, options)
        except SVCMError as error:
            message = str(error)
        else:
            return
    assert message.rstrip("^ \n").count(" ") > 5
