import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy import log
from pandas.testing import assert_series_equal

import svcmstats as svcm
from svcmstats.design import FormulaSource
from svcmstats.exceptions import StorageError
from svcmstats.fitting.problem import Problem
from svcmstats.model import from_problem
from svcmstats.storage import archive, safety
from tests.storage.cases import frame

NAMES = math, log, pd  # the formulas read these
numpy, scores, edges = np, {"north": 1, "süd": 2.5, "we'st": 7}, np.array([-0.5, 0.5])
start, lookup = pd.Timestamp("2021-01-01", tz="UTC"), pd.Series(scores)
home = Path()


def double(x):
    return 2 * x


def fit(term):
    data = frame(120).rename(columns={"tool": "my z"})
    return data, svcm.from_formula(f"y ~ vc(x, u) + gaps + {term}", data).fit(bw=0.3)


@pytest.mark.parametrize(
    "term",
    [
        'Q("my z"):C(g, Sum)',
        "log(w) + numpy.sin(2 * np.pi * v) + abs(z1)",
        "np.where((z1 > 0) & ~(v < 0.5), v, -1)",
        "I(z1 - z1.mean())",
        "I(z1 - z1.groupby(firm).transform('mean'))",
        "z1.rolling(3).mean() + gaps.fillna(0).shift(2)",
        "g.map(scores)",
        "g.map(lookup)",
        "g.isin(['north'])",
        "bs(z1, knots=edges) + cr(v, df=3, constraints='center')",
        "I(when > start) + C(when.dt.quarter)",
        "pd.qcut(z1, 3, labels=False)",
    ],
)
def test_usual_expressions_are_stored(term, tmp_path):
    data, result = fit(term)
    result.save(tmp_path / "fit")
    loaded = svcm.load(tmp_path / "fit")
    assert_series_equal(loaded.params, result.params)
    rows = data[data.u.between(0.2, 0.8)]
    assert_series_equal(loaded.predict(rows), result.predict(rows))


def test_a_variable_keeps_the_value_it_had(tmp_path):
    data, powers, matrix = frame(120), [2], frame(120)[["z2", "w"]].to_numpy()
    result = svcm.from_formula("y ~ vc(x, u) + I(v ** powers[0]) + matrix", data).fit()
    powers[0] = 3
    result.save(tmp_path / "fit")
    rows = {**data, "matrix": matrix}
    assert_series_equal(svcm.load(tmp_path / "fit").predict(rows), result.fittedvalues)


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("double(z1)", r"double \(a function\)"),
        ("z1.map(math.sin)", r"math \(the module math\)"),
        ("I(z1 + len(home.name))", r"home \(an object of type \w*Path\)"),
        ("z1.apply(np.sin)", r"\.apply"),
        ("np.sinc(z1)", "numpy.sinc"),
    ],
)
def test_other_code_is_refused_when_saving(term, cause, tmp_path):
    with pytest.raises(StorageError, match=f"uses {cause}.*column of the data"):
        fit(term)[1].save(tmp_path / "fit")
    assert not list(tmp_path.iterdir())


def test_a_model_that_would_change_is_refused_when_saving(tmp_path):
    data = frame(120).assign(w=lambda data: data.w * (data.v > 0.2))
    data.loc[data.index[::2], "z2"] = np.nan
    # In the first edition the mean covers rows that the lag then drops, but not those
    # without weight; and the weights of dropped rows are not stored.
    formula = "y ~ vc(x, u) + I(z1 - z1.mean()) + z2.shift(1)"
    source = FormulaSource(formula, data, weights="w", edition=1)
    with pytest.raises(StorageError, match="gives other values"):
        from_problem(Problem.from_source(source)).fit().save(tmp_path / "fit")


@pytest.fixture
def edited(tmp_path, monkeypatch):
    """Load a file whose model was edited, in a folder that must stay as it is."""
    monkeypatch.chdir(tmp_path)
    fit("z1")[1].save("fit")

    def edited(**changes):
        content = archive.read("fit")
        archive.write("fit", content | {"model": content["model"] | changes})
        svcm.load("fit")

    yield edited
    assert [each.name for each in tmp_path.iterdir()] == ["fit"]


@pytest.mark.parametrize(
    "code",
    [
        "I(z1 + open('mark', 'w').write('a'))",
        "z1.to_csv('mark')",
        "np.save('mark', z1)",
        "z1.transform('to_csv', 0, 'mark')",
        "I(z1 + eval('1'))",
        "I(z1 + len(z1.__class__.__name__))",
        "I(z1 + len(Q('n' + 'p')))",
        "I(z1 + len(f'{z1.name}'))",
    ],
)
def test_unlisted_code_is_refused_when_loading(code, edited):
    for changes in (
        {"formula": f"{code} ~ vc(x, u)"},
        {"formula": f"y ~ vc(x, {code})"},
        {"formula": f"y ~ vc(x, u) + {code}"},
        {"formula": "y ~ vc(x, u)", "offset": code},
        {"offset": None, "absorb": [code]},
        {"absorb": [], "endogenous": ["x"], "instruments": [code]},
    ):
        with pytest.raises(StorageError, match="must not run arbitrary code"):
            edited(**changes)


@pytest.mark.parametrize(
    "value", [{"type": "module", "name": "os"}, {"type": "numpy", "name": "save"}]
)
def test_unlisted_variables_are_refused_when_loading(value, edited):
    with pytest.raises(StorageError, match="damaged"):
        edited(formula="y ~ f('mark', z1)", variables=[["f", value]])


@pytest.mark.parametrize(("name", "link"), [("np", "Log"), ("Poisson", "Family")])
def test_only_families_and_links_are_built(name, link, edited):
    family = {"name": name, "link": link, "parameter": None, "link_parameter": None}
    with pytest.raises(StorageError, match="damaged"):
        edited(family=family)


def test_the_listed_functions_exist():
    for name, members in safety._MEMBERS.items():
        assert members <= set(dir(safety.MODULES[name]))
