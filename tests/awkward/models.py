"""A clean sample, the kinds of model, and everything that a user reads off a fit."""

import io
from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import svcmstats as svcm

mpl.use("agg")

FORMULA = "y ~ vc(x, u) + z"
# The keywords of from_formula, and the method.
KINDS = {
    "local_linear": ({}, "local_linear"),
    "spline": ({}, "spline"),
    "absorb": ({"absorb": "unit"}, "local_linear"),
    "absorb, spline": ({"absorb": "unit"}, "spline"),
    "instruments": ({"endogenous": "x", "instruments": "q"}, None),
    "logit": ({"family": "logit"}, None),
    "median": ({"quantile": 0.5}, None),
}
every_kind = pytest.mark.parametrize("kind", KINDS)
both_methods = pytest.mark.parametrize("kind", ["local_linear", "spline"])
continuous_kinds = pytest.mark.parametrize("kind", [k for k in KINDS if k != "logit"])


def slope(u):
    return 2 + np.sin(2 * np.pi * u)


def sample(kind="spline", n=200, seed=0, u=None, x=None, truth=slope):
    """Return y = (2 + sin 2 pi u) x + z + noise, or a binary response to it."""
    rng = np.random.default_rng(seed)
    drawn, (q, v, z, e) = rng.random(n), rng.normal(size=(4, n))
    u = drawn if u is None else u
    x = q + v / 3 if x is None else x
    mean = truth(u) * x + z
    y = 1.0 * (mean / 3 + rng.logistic(size=n) > 0) if kind == "logit" else mean + e / 2
    columns = {"y": y, "x": x, "z": z, "u": u, "q": q, "w": rng.uniform(0.5, 2, n)}
    return pd.DataFrame(columns).assign(unit=np.arange(n) % 40)


def true_slope(kind, u):
    return slope(np.asarray(u)) / (3 if kind == "logit" else 1)


def build(kind, data, formula=FORMULA, **keywords):
    return svcm.from_formula(formula, data, **KINDS[kind][0], **keywords)


def fit(kind, data, formula=FORMULA, model=None, **options):
    return build(kind, data, formula, **model or {}).fit(KINDS[kind][1], **options)


def draw(results):
    """Render the plot, and return its first panel."""
    figure = results.plot()
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    pyplot.close(figure)
    return figure.axes[0]


@dataclass
class Reading:
    """What a fit and a selection say, with estimates in units of their errors."""

    results: svcm.SVCMResults
    curves: pd.DataFrame
    tests: np.ndarray
    evidence: np.ndarray
    summary: str

    @classmethod
    def take(cls, kind, data, formula=FORMULA, model=None, **options):
        built = build(kind, data, formula, **model or {})
        results = built.fit(KINDS[kind][1], **options)
        return cls(
            results,
            results.curves(),
            results.test_curves().statistic.to_numpy(),
            built.select(**options).terms.evidence.to_numpy(),
            str(results.summary()),
        )

    def assert_matches(self, clean, scale=1.0, flip=False, tolerance=1e-3):
        """Compare with a fit whose curves are `scale` times smaller."""
        ours = self.curves[["estimate", "se", "lower", "upper"]].to_numpy() / scale
        if scale < 0:
            ours = ours[:, [0, 1, 3, 2]] * [1, -1, 1, 1]
        if flip:
            ours = ours.reshape(-1, 100, 4)[:, ::-1].reshape(-1, 4)
        theirs = clean.curves[["estimate", "se", "lower", "upper"]].to_numpy()
        # Anderson-Rubin limits may be infinite, and must then be so in both.
        assert np.isclose(ours, theirs, 0, tolerance * theirs[:, 1:2]).all()
        pairs = [
            (np.abs(self.results.tvalues), np.abs(clean.results.tvalues)),
            (self.tests, clean.tests),
            (self.evidence, clean.evidence),
        ]
        for actual, expected in pairs:
            np.testing.assert_allclose(actual, expected, tolerance, tolerance)
        assert "nan" not in self.summary.lower()
