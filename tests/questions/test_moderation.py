"""The check tells moderation from curvature and from an omitted interaction."""

import numpy as np
import pandas as pd
import pytest

import svcmstats as svcm
from svcmstats.selection import moderation

TRUTHS = {
    "curvature": lambda d: 0.4 * d.x**2,
    "controls": lambda d: 0.8 * d.z * d.u,
    "moderation": lambda d: 0.5 * d.x * d.u,
}


def sample(truth, nobs=800):
    u, a, b, noise = np.random.default_rng(4).normal(size=(4, nobs))
    data = pd.DataFrame({"u": u, "x": 0.6 * u + 0.8 * a, "z": 0.6 * a + 0.8 * b})
    data["g"] = np.arange(nobs) % 40
    return data.assign(y=data.x + u + data.z + TRUTHS[truth](data) + noise)


@pytest.mark.parametrize("terms", ["vc(1 + x, u) + z", "vc(x, u) + u + z"])
@pytest.mark.parametrize(
    ("truth", "rejects"),
    [
        ("curvature", [True, False, True, False]),
        ("controls", [True, True, False, False]),
        ("moderation", [True, True, True, True]),
    ],
)
def test_each_column_allows_for_its_own_rival(truth, rejects, terms):
    data = sample(truth)
    res = svcm.from_formula(f"y ~ {terms}", data).fit()
    table = res.check_moderation()
    assert (table.loc["vc(x, u)"] < 0.01).tolist() == rejects
    assert table.pvalue_model.tolist() == res.test_curves().pvalue.tolist()
    assert table.attrs["formula"] == "y ~ vc(1 + x + z, u) + vc(x, x)"
    again = svcm.from_formula(table.attrs["formula"], data).fit()
    expected = again.test_curves(terms="vc(x, u)").pvalue.item()
    assert table.pvalue["vc(x, u)"] == pytest.approx(expected, 1e-4)
    notes = " ".join(res.summary().as_text().split())
    assert ("does not survive" in notes) == (truth != "moderation")


@pytest.mark.parametrize(
    ("terms", "keywords", "expected"),
    [
        ("vc(x, u) + I(x**2) + z + z:u", {}, "vc(1 + x + z, u) + vc(x, x)"),
        ("vc(1 + I(g > 19), u)", {}, "vc(1 + I(g > 19), u)"),
        ("vc(x, u) + C(g)", {}, "vc(1 + x, u) + C(g) + vc(x, x)"),
        ("vc(x, u) + z", {"absorb": "g"}, "vc(1 + x + z, u) + vc(x, x)"),
        ("vc(x, u)", {"endogenous": "x", "instruments": "I(x + z)"}, "vc(1 + x, u)"),
    ],
)
def test_the_wider_model_is_one_that_can_be_fitted(terms, keywords, expected):
    data = sample("moderation").assign(w=lambda d: d.x + d.z)
    keywords = keywords | ({"instruments": "w"} if "endogenous" in keywords else {})
    table = svcm.from_formula(f"y ~ {terms}", data, **keywords).fit().check_moderation()
    assert table.attrs["formula"] == f"y ~ {expected}"
    assert table.pvalue.notna().all()
    assert table.pvalue_curvature.isna().any() == ("endogenous" in keywords)
    assert ("C(g)" in table.attrs["held"]) == ("C(g)" in terms)


def test_the_summary_spares_what_it_can(monkeypatch):
    data = sample("moderation", 3000)
    data["w"] = np.random.default_rng(5).normal(size=3000)
    problem = svcm.from_formula("y ~ vc(1 + x + w, u) + z", data)._problem
    assert moderation.exposed(problem).tolist() == [False, True, False]
    monkeypatch.setattr(moderation, "SAMPLE_ROWS", 1000)
    assert moderation.survives_in_sample(
        problem.with_errors("cluster", {"groups": "g"}), ["vc(x, u)"]
    )
    assert not moderation.survives_in_sample(problem, ["vc(w, u)"])


def test_the_report_and_the_residuals_show_curvature(tmp_path):
    res = svcm.from_formula("y ~ vc(1 + x, u) + z", sample("curvature")).fit()
    page = res.report(tmp_path / "fit.html").read_text(encoding="utf-8")
    assert "with curvature" in page
    assert "vc(x, x)" in page
    (ax,) = (ax for ax in res.plot_diagnostics().axes if ax.get_xlabel() == "x")
    means = ax.containers[0].lines[0].get_ydata()
    assert min(means[0], means[-1]) > means[len(means) // 2]
