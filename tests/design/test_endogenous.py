import numpy as np
import pandas as pd
import pytest

import svcmstats as svcm
from svcmstats.exceptions import IdentificationError, OptionError

TOOLS = "q1 + q2 + q3"


def build(terms, endogenous, instruments=TOOLS):
    rng = np.random.default_rng(0)
    names = ["y", "p", "w", "u", "q1", "q2", "q3"]
    data = pd.DataFrame(1 + rng.random((80, 7)), columns=names)
    return svcm.from_formula(
        f"y ~ {terms}", data, endogenous=endogenous, instruments=instruments
    )


@pytest.mark.parametrize(
    ("named", "other", "shares"),
    [
        ("np.log(p)", "I(np.log(p) ** 2)", True),
        ("np.log(p)", "p", True),
        ("np.log(p)", "I(p > 1.5)", True),
        ("np.log(p)", "w:np.sqrt(p)", True),
        ("I(p / w)", "w", True),
        ("p", "p.diff()", True),
        ("p", "p.rolling(3).mean()", True),
        ("p", "p.shift(-1)", True),
        ("p", "p.shift()", False),
        ("p", "np.log(p).shift(periods=2)", False),
        ("p.shift(1)", "p.shift(2)", False),
        ("p", "w", False),
    ],
)
def test_a_term_that_shares_a_variable_is_endogenous(named, other, shares):
    design = build(f"vc({named}, u) + {other}", named)._problem.design
    assert len(design.endogenous) == 1 + shares


@pytest.mark.parametrize(
    ("terms", "endogenous", "instruments"),
    [
        ("p + w + p:w", "p + p:w", TOOLS),
        ("I(p / w) + w", "I(p / w)", "I(q1 / w)"),
        ("vc(w, u) + p:u", "p:u", TOOLS),
    ],
)
def test_a_variable_that_is_declared_exogenous_stays_so(terms, endogenous, instruments):
    design = build(terms, endogenous, instruments)._problem.design
    assert design.endogenous
    assert "w" not in design.endogenous


def test_an_instrument_cannot_transform_the_endogenous_variable():
    with pytest.raises(OptionError, match="is endogenous, so it is no instrument"):
        build("np.log(p)", "np.log(p)", "np.sqrt(p)")


def test_too_few_instruments_say_why_a_term_needs_one():
    with pytest.raises(IdentificationError, match="shares a variable"):
        build("np.log(p) + p", "np.log(p)", "q1")
