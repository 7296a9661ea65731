"""Automatic spline fits against stored fits of R's gss and mgcv."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import svcmstats as svcm

REFERENCE = Path(__file__).parents[1] / "reference"
DATA = pd.read_csv(REFERENCE / "splines_data.csv")


def compare(package, response, terms, **options):
    """Return our estimates and errors, and theirs."""
    res = svcm.from_formula(f"{response} ~ {terms}", DATA).fit(
        "spline", cov_type="nonrobust", **options
    )
    theirs = pd.read_csv(REFERENCE / f"splines_{package}.csv")
    theirs = theirs[theirs.response == response]
    ours = [
        (res.params[term], res.bse[term])
        if np.isnan(at)
        else res.curves(term, at).loc[0, ["estimate", "se"]]
        for term, at in zip(theirs.term, theirs["at"], strict=True)
    ]
    return *np.array(ours, dtype=float).T, theirs.estimate, theirs.se


@pytest.mark.parametrize("response", ["y_wave", "y_peak"])
def test_partially_linear_fit_agrees_with_gss(response):
    estimate, se, their_estimate, their_se = compare(
        "gss", response, "vc(1, u) + z1 + z2", smoothing="gcv"
    )
    assert (np.abs(estimate - their_estimate) / their_se).max() < 0.15
    assert np.abs(se / their_se - 1).max() < 0.10


@pytest.mark.parametrize(("response", "index"), [("y_one", "u"), ("y_two", "v")])
def test_varying_coefficients_agree_with_mgcv(response, index):
    terms = f"vc(1, u) + vc(x, {index}) + z1"
    estimate, _, their_estimate, their_se = compare("mgcv", response, terms)
    assert (np.abs(estimate - their_estimate) / their_se).max() < 1
