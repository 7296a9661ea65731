import numpy as np
import pandas as pd
import pytest

from svcmstats.design import FormulaSource
from svcmstats.exceptions import IdentificationError

CHANGES = {
    "none": lambda d: d,
    "tiny x": lambda d: d.assign(x=d.x * 1e-9, z=d.z * 1e9),
    "huge x": lambda d: d.assign(x=d.x * 1e200),
    "distant x": lambda d: d.assign(x=d.x + 1e4, z=d.z + 1e4),
    "outlier": lambda d: d.assign(x=d.x + 1e4, u=d.u.mask(d.index == 0, 1000)),
    "missing code": lambda d: d.assign(u=d.u.mask(d.index == 0, 1e12)),
    "outlying row": lambda d: d.mask((d.index == 0)[:, None] & (d == d), 1e10),
}


@pytest.fixture(params=CHANGES)
def changed(request, data):
    return CHANGES[request.param](data[list("yxzvu")]).assign(g=data.g)


def test_sound_models_pass(changed):
    design = FormulaSource("y ~ vc(1 + x + z, u) + v + g", changed).design
    assert design.nobs == 200


@pytest.mark.parametrize(
    ("right", "named"),
    [
        ("vc(1 + x, u) + z + u", "u and vc(1, u)"),
        ("vc(x, u) + z + x:u", "x:u and vc(x, u)"),
        ("vc(1 + u, u) + z", "vc(1, u) and vc(u, u)"),
        ("vc(x, u) + z + I(2 * x)", "I(2 * x) and vc(x, u)"),
        ("vc(x, u) + vc(x, I(3 * u))", "vc(x, u) and vc(x, I(3 * u))"),
    ],
)
def test_dependent_terms_are_named(changed, right, named):
    with pytest.raises(IdentificationError) as caught:
        FormulaSource(f"y ~ {right}", changed)
    assert str(caught.value).startswith(f"{named} cannot be told apart")


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("z + u + I(1 - u)", r"^Intercept, u and I\(1 - u\) cannot"),
        ("z + I(0 * x + 0.1)", r"^Intercept and I\(0 \* x \+ 0.1\) cannot"),
        ("z + I(u / 3 + w / 7 + (1 - u / 3 - w / 7))", "^Intercept and I"),
        ("z + I(0 * x)", "is zero in every row"),
        ("vc(I(0 * x), u)", "is zero in every row"),
        ("vc(once, u)", r"vc\(once, u\) is nonzero at only one value of its index"),
    ],
)
def test_degenerate_columns(data, right, message):
    for row in range(0, 200, 4):  # wherever the one nonzero value lies
        with pytest.raises(IdentificationError, match=message):
            FormulaSource(f"y ~ {right}", data.assign(once=data.index == row))


def test_a_shifted_index_as_a_regressor(data):
    data["u"] += 1e9
    assert FormulaSource("y ~ vc(x, u) + u", data).design.constants[-1] == "u"
    with pytest.raises(IdentificationError, match=r"^u and vc\(1, u\)"):
        FormulaSource("y ~ vc(1, u) + u", data)


def test_every_row_counts_in_a_large_sample():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((60_000, 3)), columns=list("yxu"))
    data["rare"] = data.index.isin([1, 59_999])
    assert FormulaSource("y ~ vc(x + rare, u)", data).design.x[1].sum() == 2
    with pytest.raises(IdentificationError, match="told apart"):
        FormulaSource("y ~ vc(x + rare, u) + I(x - rare)", data)


def test_too_few_rows(data):
    with pytest.raises(IdentificationError, match="5 usable rows.* at least 6"):
        FormulaSource("y ~ vc(1 + x, u) + z", data[:5])
