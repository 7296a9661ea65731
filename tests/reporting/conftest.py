import matplotlib as mpl
import pytest

import svcmstats as svcm
from tests.samples import FORMULA, sample

mpl.use("Agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")


@pytest.fixture(scope="session")
def data():
    return sample(300)


@pytest.fixture(scope="session")
def kernel(data):
    return svcm.from_formula(FORMULA, data).fit("local_linear")


@pytest.fixture(scope="session")
def spline(data):
    return svcm.from_formula(FORMULA, data).fit("spline")


@pytest.fixture(scope="session")
def awkward(data):
    """A fit whose names and magnitudes strain every format."""
    long = "a very long name that " + "goes on and " * 6 + "ends in "
    varying = data[["x"]].set_axis(["_a<b>&%^$x$\\#~"], axis=1) * 1e9
    constant = data[["z1", "z2", "v"]] * [1e-12, 1, 1]
    constant.columns = ['=1+2, "é" ą β|', long + "1", long + "2"]
    y, index = data.y.rename("<script>y"), data.u.rename("[u]$_$")
    return svcm.SVCM(y, varying, index, constant).fit()
