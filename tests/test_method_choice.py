"""Which method a call to fit gets."""

import pytest

import svcmstats as svcm
from svcmstats.exceptions import OptionError
from tests.samples import FORMULA, sample

DATA = sample(200)


@pytest.mark.parametrize("keywords", [{}, {"absorb": "firm"}])
@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({}, "spline"),
        ({"lam": 1e-4}, "spline"),
        ({"knots": 5}, "spline"),
        ({"smoothing": "reml"}, "spline"),
        ({"bw": 0.2}, "local_linear"),
        ({"kernel": "gaussian"}, "local_linear"),
        ({"estimator": "profile"}, "local_linear"),
        ({"widen": True}, "local_linear"),
    ],
)
def test_options_choose_their_method(keywords, options, method):
    model = svcm.from_formula(FORMULA, DATA, **keywords)
    found = model.fit(**options)
    assert found.method == method
    assert found.params.equals(model.fit(method, **options).params)


@pytest.mark.parametrize("options", [{}, {"criterion": "bic", "bw": 0.2}])
def test_a_selection_is_fitted_as_any_model(options):
    chosen = svcm.from_formula(FORMULA, DATA).select(**options)
    assert chosen.fit().method == "spline"
    assert chosen.fit(bw=0.2).method == "local_linear"


@pytest.mark.parametrize("options", [{"bw": 0.2}, {"bw": 0.2, "lam": 1.0}])
def test_a_bandwidth_is_refused_where_only_the_spline_fits(options):
    model = svcm.from_formula(FORMULA, DATA, quantile=0.5)
    with pytest.raises(OptionError, match="bw .* cannot fit a quantile. Leave it out"):
        model.fit(**options)
