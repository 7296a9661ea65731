"""What cannot be fitted is refused before any search, with its cause and a fix."""

import subprocess
import sys

import numpy as np
import pytest

from svcmstats.exceptions import SVCMError
from svcmstats.fitting import problem
from tests.awkward.models import FORMULA, KINDS, build, every_kind, fit, sample


@pytest.fixture
def _no_search(monkeypatch):
    for name in ("fit_spline", "fit_kernel", "choose_bandwidth"):
        monkeypatch.setattr(problem, name, lambda *_: pytest.fail("a search began"))


def put(column, value, rows=3):
    return lambda data: data.assign(**{column: [value] * rows + [*data[column][rows:]]})


def commas(data):
    return data.assign(z=[f"{value:.4f}".replace(".", ",") for value in data.z])


BAD_MODELS = [
    ("y ~ vc(1 + x, u) + u", None, r"u and vc\(1, u\) cannot be told apart"),
    ("y ~ vc(x, u) + x:u", None, r"x:u and vc\(x, u\) cannot be told apart"),
    (
        "y ~ vc(1 + x + u, u)",
        None,
        r"vc\(1, u\) and vc\(u, u\)|vc\(u, u\) and vc\(1, u\)",
    ),
    ("y ~ vc(x, u) + z + I(2 * z)", None, r"z and I\(2 \* z\) cannot be told apart"),
    (FORMULA, put("u", 1.0, 200), "1 distinct value, but a curve needs at least 3"),
    (FORMULA, lambda d: d.assign(u=d.u > 0.5), "2 distinct values, but .* at least 3"),
    (FORMULA, lambda d: d[d.unit == 0][:4], "4 usable rows, but needs at least 5"),
    (FORMULA, put("z", np.nan, 200), "0 of 200 rows can be used: z is missing"),
    (FORMULA, put("u", -3.4e38), "u has the value -3.4e\\+38.* set it to NaN"),
    (FORMULA, put("u", 1e300), "u has the value 1e\\+300"),
    (FORMULA, put("x", np.inf), "x is infinite in 3 rows"),
    (FORMULA + " + np.log(w)", put("w", 0), r"np.log\(w\) is infinite in 3 rows"),
    (
        FORMULA,
        lambda d: d.astype({"u": str}),
        "index u holds text.* such as '0.6.*pd.to_",
    ),
    (FORMULA, lambda d: d.astype({"u": "category"}), "index u holds categorical"),
    (FORMULA, commas, "z holds text values, such as '.*,.*decimal=','"),
    (FORMULA, lambda d: put("z", "n/a")(d.astype({"z": str})), "z holds text.*'n/a'"),
    ("y ~ vc(x, U) + z", None, r"no column 'U'. Did you mean 'u'\?\n.*\n +\^"),
    ("y ~ vc(x) + z", None, r"vc\(x, u\)"),
    ("y ~ vc(x, u, w)", None, r"vc\(x, u\) \+ vc\(x, w\)"),
    ("y ~ vc(x, u) | unit", None, "absorb="),
]


@pytest.mark.usefixtures("_no_search")
@every_kind
@pytest.mark.parametrize(("formula", "change", "message"), BAD_MODELS)
def test_bad_models(kind, formula, change, message):
    data = sample(kind)
    with pytest.raises(SVCMError, match=message):
        build(kind, change(data) if change else data, formula)


@pytest.mark.usefixtures("_no_search")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bw": 0}, "bw=0 is not valid. It must be a positive number"),
        ({"bw": -1.0}, "must be a positive number"),
        ({"bw": 1e-5}, "bw=1e-05 is too small.* Use more than 0.00"),
        ({"method": "spline", "bw": 0.1}, "bw is an option of method='local_linear'"),
        ({"method": "spline", "kernel": "gaussian"}, "kernel is an option of"),
        ({"method": "local_linear", "lam": 1}, "lam is an option of method='spline'"),
        ({"bw": 0.1, "lam": 1.0}, "bw and lam are options of different methods"),
        ({"method": "spline", "lam": -1}, "lam=-1 is not valid.* zero or more"),
        ({"method": "spline", "knots": 10**6}, "from 1 to 1000"),
        ({"method": "spline", "knots": [0.5, 7]}, "knots must lie in the range of u"),
        ({"method": "gam"}, "Choose one of 'local_linear', 'spline'"),
        ({"kernel": "box"}, "Choose one of 'gaussian', 'epanechnikov'"),
        ({"cov_type": "HC9"}, "Choose one of 'nonrobust'"),
        ({"cov_type": "cluster"}, "needs the clusters"),
        ({"cov_type": "HC1", "cov_kwds": {"groups": "unit"}}, "takes no cov_kwds"),
        ({"cov_kwds": {"groups": np.ones(200)}}, "1 distinct value.* at least 2"),
        ({"cov_kwds": {"maxlags": 500}}, "maxlags=500 .* from 0 to 199"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(SVCMError, match=message):
        build("spline", sample()).fit(**options)


def test_unknown_keywords_are_refused():
    model = build("spline", sample())
    for call in (model.fit, model.select, lambda **k: build("spline", sample(), **k)):
        with pytest.raises(TypeError, match="keyword argument 'bandwidth'"):
            call(bandwidth=0.1)


@every_kind
def test_negative_weights(kind):
    with pytest.raises(SVCMError, match="w .*negative in 3 rows.* zero or positive"):
        build(kind, put("w", -1)(sample(kind)), weights="w")


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "absorb" not in kind])
def test_unseen_level(kind):
    data = sample(kind).assign(g=["a", "b"] * 100)
    results = fit(kind, data, FORMULA + " + g")
    with pytest.raises(SVCMError, match="g has the level 'c'"):
        results.predict(data[:2].assign(g="c"))


CAPPED = """
import resource, sys, numpy as np, pandas as pd, svcmstats as svcm
rng, n = np.random.default_rng(0), 500_000
data = pd.DataFrame(rng.random((n, 3)), columns=["y", "x", "u"])
data["firm"] = rng.integers(0, 5000, n)
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 2**28, size + 2**28))
for formula in ("y ~ vc(C(firm), u)", "y ~ vc(x, u) + C(firm)"):
    try:
        svcm.from_formula(formula, data)
    except svcm.exceptions.DataError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_huge_model_is_refused_within_a_memory_cap():
    """Either matrix would take 20 GB, and the cap allows 256 MB more."""
    done = subprocess.run(
        [sys.executable, "-c", CAPPED], capture_output=True, text=True
    )
    curves, constants = done.stdout.splitlines()
    assert "4,999 curves, and the limit is 200" in curves
    assert "5,000 constant columns, and the limit is 2,000" in constants
    assert "absorb=" in constants
