"""Recovery and coverage with fixed effects, families and quantiles.

    python benchmarks/applied_study.py [--samples 300] [--jobs 2] [--designs logit]

Writes results/applied.csv, with a row for each design and size. In every design the
intercept and the slope of x vary, the slope of c is constant but is fitted as a curve,
and z has a constant coefficient. All fits use the default errors and smoothing.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from peers import HERE
from scipy import signal, special, stats
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import svcmstats as svcm

FORMULA = "y ~ vc(1 + x + c, u) + z"
GRID = np.linspace(0.03, 0.97, 48)
PERIODS, CONSTANT = 8, 0.5


def curves(u):
    return np.array(
        [np.cos(3 * u) - 0.3, 0.5 + 0.7 * np.sin(2 * np.pi * u), 0.3 + 0 * u]
    )


@dataclass
class Sample:
    """Regressors to which a design adds a response, and what it says of the truth."""

    data: pd.DataFrame
    keywords: dict = field(default_factory=dict)
    method: str | None = None
    # What the design adds to the intercept and to the slope of x.
    level: object = staticmethod(np.zeros_like)
    slope: float = 0.0

    @property
    def predictor(self):
        data = self.data
        intercept, x, c = curves(data.u)
        return intercept + x * data.x + c * data.c + CONSTANT * data.z

    def truth(self, u):
        return curves(u) + np.array([self.level(u), self.slope + 0 * u, 0 * u])


def regressors(n, rng):
    x, c, z = rng.normal(size=(3, n))
    return pd.DataFrame({"u": rng.random(n), "x": x, "c": c, "z": (x + 2 * z) / 2})


def panel(n, rng):
    """Return an unbalanced panel whose x and index follow its units' effects."""
    units = round(n / PERIODS / 0.8)
    errors = signal.lfilter([0.87], [1, -0.5], rng.normal(size=(units, PERIODS)))
    kept = np.sort(rng.choice(units * PERIODS, n, replace=False))
    data = regressors(n, rng).assign(unit=kept // PERIODS, period=kept % PERIODS)
    effects = rng.normal(size=units)[data.unit]
    data["x"] = (data.x + effects) / np.sqrt(2)
    data["u"] = special.ndtr((rng.normal(size=n) + effects) / np.sqrt(2))
    data["effect"] = effects + rng.normal(size=PERIODS)[data.period] / 2
    data["e"] = errors.ravel()[kept]
    data = data[data.groupby("unit").e.transform("size") > 1]
    return data.assign(effect=data.effect - data.effect.mean())


def fixed_effects(n, rng, method):
    sample = Sample(panel(n, rng), {"absorb": "unit + period"}, method)
    sample.data["y"] = sample.predictor + sample.data.effect + 0.7 * sample.data.e
    return sample


def binary(n, rng, family):
    sample = Sample(regressors(n, rng), {"family": family})
    errors = rng.logistic(size=n) if family == "logit" else rng.normal(size=n)
    sample.data["y"] = (sample.predictor + errors > 0).astype(int)
    return sample


def counts(n, rng, absorbed=False):
    """Draw overdispersed counts, which the default errors must allow for."""
    data = panel(n, rng) if absorbed else regressors(n, rng).assign(effect=0.0)
    data["exposure"] = rng.uniform(2, 10, len(data))
    keywords = {"family": "poisson", "offset": "np.log(exposure)"}
    sample = Sample(data, keywords | ({"absorb": "unit + period"} if absorbed else {}))
    mean = data.exposure * np.exp(sample.predictor + data.effect / 2)
    # With a family, effects average zero when weighted by the means.
    level = np.average(data.effect / 2, weights=mean)
    sample.level = lambda u: level + 0 * u
    data["y"] = rng.poisson(mean * rng.gamma(8, 1 / 8, len(data)))
    return sample


def gamma(n, rng):
    sample = Sample(regressors(n, rng), {"family": "gamma"})
    sample.data["y"] = np.exp(sample.predictor) * rng.gamma(2, 1 / 2, n)
    return sample


def quantile(n, rng, level):
    """Draw t errors on 4 degrees of freedom, whose spread grows with u and x."""
    data, point = regressors(n, rng), stats.t.ppf(level, 4)
    data["x"] = rng.uniform(-1.7, 1.7, n)
    sample = Sample(data, {"quantile": level}, slope=0.15 * point)
    sample.level = lambda u: (0.4 + 0.4 * u) * point
    spread = 0.4 + 0.4 * data.u + 0.15 * data.x
    data["y"] = sample.predictor + spread * rng.standard_t(4, n)
    return sample


DESIGNS = {
    "effects, local linear": partial(fixed_effects, method="local_linear"),
    "effects, spline": partial(fixed_effects, method="spline"),
    "logit": partial(binary, family="logit"),
    "probit": partial(binary, family="probit"),
    "Poisson": counts,
    "Poisson, effects": partial(counts, absorbed=True),
    "Gamma": gamma,
    "quantile 0.5": partial(quantile, level=0.5),
    "quantile 0.9": partial(quantile, level=0.9),
}


def measure(sample):
    """Fit one sample, and score it against the truth."""
    model = svcm.from_formula(FORMULA, sample.data, **sample.keywords)
    res = model.fit(sample.method)
    low, high = sample.data.u.min(), sample.data.u.max()
    grid = GRID[(low <= GRID) & (high >= GRID)]
    band, truth = res.curves(at=grid), sample.truth(grid).ravel()
    covered = band.lower.le(truth) & band.upper.ge(truth)
    errors = (band.estimate - truth)[band.term == "vc(x, u)"]
    whole = res.curves("x", band="simultaneous")
    slope = sample.truth(whole["at"].to_numpy())[1]
    lower, upper = res.conf_int().loc["z"]
    pvalues = res.test_curves(terms=["x", "c"]).pvalue
    return {
        "rmse": np.sqrt(np.mean(errors**2)),
        **dict(
            zip(
                ["intercept", "x", "c"],
                covered.to_numpy().reshape(3, -1).mean(1),
                strict=True,
            )
        ),
        "z": lower <= CONSTANT <= upper,
        "simultaneous": (whole.lower.le(slope) & whole.upper.ge(slope)).all(),
        "size": pvalues.iloc[1] <= 0.05,
        "power": pvalues.iloc[0] <= 0.05,
        "selected": model.select().varying == ["Intercept", "x"],
    }


def run_cell(cell):
    design, n, options = cell
    rng = np.random.default_rng([options.seed, list(DESIGNS).index(design), n])
    with threadpool_limits(1):
        found = [measure(DESIGNS[design](n, rng)) for _ in range(options.samples)]
    return {"design": design, "n": n, **pd.DataFrame(found).mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=300)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 4000])
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=DESIGNS)
    parser.add_argument("--output", default=HERE / "results" / "applied.csv")
    options = parser.parse_args()
    cells = [(design, n, options) for design in options.designs for n in options.sizes]
    with ProcessPoolExecutor(options.jobs) as pool:
        rows = list(tqdm(pool.map(run_cell, cells), total=len(cells), disable=None))
    table = pd.DataFrame(rows)
    table.round(4).to_csv(options.output, index=False)
    print(table.round(3).to_string(index=False))


if __name__ == "__main__":
    main()
