import csv
import io
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import statsmodels.formula.api as smf
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

import svcmstats as svcm
from svcmstats.exceptions import OptionError
from tests.samples import FORMULA


def facts(results):
    return dict(list(csv.reader(io.StringIO(results.summary().tables[0].as_csv())))[1:])


def test_linear_limit_prints_what_statsmodels_prints(data):
    ours = svcm.from_formula("y ~ x + z2", data).fit(cov_type="nonrobust").summary()
    theirs = smf.ols("y ~ x + z2", data).fit().summary()
    assert isinstance(ours, Summary)
    assert isinstance(ours.tables[1], SimpleTable)
    a, b = (np.array(each.tables[1].data) for each in (ours, theirs))
    assert a[0].tolist() == b[0].tolist()
    assert a[:, 0].tolist() == b[:, 0].tolist()
    assert a[1:, 1:].astype(float) == pytest.approx(b[1:, 1:].astype(float), abs=6e-4)


def test_header_names_method_smoothing_covariance_and_dropped_rows(data, spline):
    holes = data.assign(x=data.x.mask(data.index < 7))
    res = svcm.from_formula(FORMULA, holes).fit(
        bw=0.25, kernel="epanechnikov", cov_type="cluster", cov_kwds={"groups": "firm"}
    )
    expected = {
        "Method": "Local linear",
        "Kernel": "Epanechnikov",
        "Bandwidth": "0.25",
        "Smoothing": "fixed",
        "Covariance Type": "cluster",
        "No. Observations": "293",
        "Rows Dropped": "7",
        "Formula": FORMULA,
    }
    assert expected.items() <= facts(res).items()
    assert "firm (30 clusters)" in str(res.summary())
    assert facts(spline)["Smoothing"] == "REML"
    lambdas = [float(row[-1]) for row in spline.summary().tables[2].data[1:]]
    assert lambdas == pytest.approx(spline.lam.tolist(), rel=0.05)
    knots = [int(row[-2]) for row in spline.summary().tables[2].data[1:]]
    assert knots == [len(each) for each in spline.knots.values()]


@pytest.mark.parametrize("method", ["local_linear", "spline"])
def test_verdicts_find_the_constant_term(data, method):
    res = svcm.from_formula("y ~ vc(1 + x + z2, u) + z1", data).fit(method)
    summary = res.summary()
    header, *rows = summary.tables[3].data
    columns = dict(zip(header, zip(*rows, strict=True), strict=True))
    assert columns["verdict"] == ("varies", "varies", "constant")
    assert [float(x) > 0 for x in columns[header[3]]] == [True, True, False]
    pvalues = [float(p) for p in columns["p (constant)"]]
    assert pvalues == pytest.approx(res.test_curves().pvalue.tolist(), abs=5e-4)
    assert "Suggested model: y ~ vc(1 + x, u) +" in str(summary)
    assert summary.extra_txt.count("[") == 1


def test_a_formula_that_loses_the_index_says_so(data):
    noise = np.random.default_rng(0).normal(size=len(data))
    frame = data.assign(y=data.x * np.sin(6 * data.u) + noise / 3)
    model = svcm.from_formula("y ~ vc(1 + x, u)", frame)
    for found in model.fit(), model.select():
        assert "no longer controls for u" in found.summary().extra_txt


def test_a_selected_fit_repeats_the_verdicts_of_its_selection():
    formula = "MEDV ~ vc(1 + CRIM + RM + TAX + NOX, np.sqrt(LSTAT)) + PTRATIO + AGE"
    res = svcm.from_formula(formula, svcm.datasets.boston.load()).select().fit()
    assert {row[1] for row in res.summary().tables[3].data[1:]} == {"varies"}
    assert "Suggested" not in str(res.summary())


def test_a_long_name_is_not_broken(data):
    name = "share_of_households_below_the_poverty_line_in_1990"
    frame = data.assign(**{name: data.z1, f"{name}_sq": data.z2})
    res = svcm.from_formula(f"y ~ vc(1 + {name}, u) + {name}_sq", frame).fit()
    for table in *res.summary().tables[1:], svcm.compare([res] * 4):
        assert name in table.as_text()


def test_same_fit_gives_same_text(data, kernel):
    again = svcm.from_formula(FORMULA, data).fit("local_linear")
    assert str(again.summary()) == str(kernel.summary()) == repr(kernel.summary())


def test_only_varying_terms(data):
    summary = svcm.from_formula("y ~ vc(1 + x, u)", data).fit().summary()
    assert summary.tables[1].title == "Varying coefficients"


def test_awkward_names_in_text_html_and_csv(awkward):
    summary = awkward.summary()
    text = str(summary)
    assert max(map(len, text.split("\n"))) <= 80
    # The two long names differ only in their last character.
    assert re.findall(r"(?m)\b[12]$", summary.tables[1].as_text()) == ["1", "2"]
    page = ElementTree.fromstring(f"<div>{summary.as_html()}</div>")
    shown = {"".join(cell.itertext()) for cell in page.iter("th")}
    assert {*awkward.params.index, *awkward.edf.index} <= shown
    rows = {r[0]: r[1:] for r in csv.reader(io.StringIO(summary.as_csv())) if r}
    assert float(rows["'" + awkward.params.index[0]][0]) == awkward.params.iloc[0]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(awkward, kernel, tmp_path):
    table = svcm.compare({"[a]_$": awkward, "*収": kernel})
    (tmp_path / "t.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        + f"{awkward.summary().as_latex()}\n{table.as_latex()}"
        + r"\end{document}",
        encoding="utf-8",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "t.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert run.returncode == 0, run.stdout[-2000:]
    assert b"Overfull \\hbox" not in run.stdout


def test_statsmodels_idioms(kernel):
    summary = kernel.summary("wage", ["a", "b"], "Mine", 0.1)
    assert summary.tables[1].data[0][-2:] == ["[0.05", "0.95]"]
    assert [row[0] for row in summary.tables[1].data[1:]] == ["a", "b"]
    del summary.tables[2:]
    summary.add_extra_txt(["<mine>"])
    assert str(summary).split()[0] == "Mine"
    assert "wage" in str(summary)
    assert "Varying" not in str(summary)
    assert "&lt;mine&gt;" in summary.as_html()
    with pytest.raises(OptionError, match="xname"):
        kernel.summary(xname=["a"])


def test_importing_loads_no_heavy_library():
    code = (
        "import sys, svcmstats; print({'matplotlib', 'statsmodels'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"set()"
