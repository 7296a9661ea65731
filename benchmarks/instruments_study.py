"""Coverage and size under instruments that are strong, weak or many.

    python benchmarks/instruments_study.py [--samples 100] [--jobs 2] [--designs plain]

Writes results/instruments.csv, with a row for each design, number of instruments and
first-stage F. Each sample has two responses. In one the slope of the endogenous x is a
wave, and in the other it is constant. The intercept is curved, and so is the mean of x
and of the instruments. All fits use the default smoothing.
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from peers import HERE
from scipy import signal
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import svcmstats as svcm
from svcmstats.exceptions import WeakInstrumentWarning

CURVED, FLAT = "y ~ vc(1 + x + c, u) + z", "flat ~ vc(1 + c, u) + x + z"
# The number of instruments and their strength, for each design.
DESIGNS = {
    "plain": [(1, 0), (1, 3), (1, 20), (1, 500), (4, 1), (20, 0), (20, 3), (20, 500)],
    "clusters": [(1, 0), (1, 10), (20, 0), (20, 3), (4, 500)],
    "absorb": [(1, 0), (20, 3), (4, 500)],
    "time": [(4, 3), (1, 100)],
    "partial": [(4, 100)],
    "two": [(4, 3), (4, 100)],
}
GRID = np.linspace(0.05, 0.95, 19)
ROWS, CLUSTERS, PERIODS, CONSTANT = 1000, 40, 5, 0.5


def curves(u):
    return np.array([np.cos(5 * u), 0.5 + 0.7 * np.sin(2 * np.pi * u), 0.3 + 0 * u])


def draw(design, count, strength, rng):
    """Return the data, the model's keywords and the fit's.

    The first-stage F has a mean of about ``1 + strength`` under the design's errors.
    """
    u, (c, z) = rng.random(ROWS), rng.normal(size=(2, ROWS))
    noise, effect = rng.normal(size=(count + 3, ROWS)), np.zeros(ROWS)
    data, model, fit, information = pd.DataFrame(), {}, {}, ROWS
    if design == "clusters":  # 30% of each instrument's and error's variance is shared
        data["g"] = np.arange(ROWS) % CLUSTERS
        shared = rng.normal(size=(len(noise), CLUSTERS))[:, data.g]
        noise = np.sqrt(0.7) * noise + np.sqrt(0.3) * shared
        fit = {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}
        information /= 1 + 0.3**2 * (ROWS / CLUSTERS - 1)
    if design == "absorb":
        data["g"], data["t"] = np.divmod(np.arange(ROWS), PERIODS)
        effect = rng.normal(size=ROWS // PERIODS)[data.g] + rng.normal(size=9)[data.t]
        effect -= effect.mean()
        model["absorb"], information = "g + t", ROWS * (1 - 1 / PERIODS)
    if design == "time":  # instruments and errors are AR(1), and the index is time
        u, noise = np.linspace(0, 1, ROWS), signal.lfilter([0.8], [1, -0.6], noise)
        fit, information = {"cov_type": "HAC"}, ROWS * (1 - 0.6**2) / (1 + 0.6**2)
    v, second, own, tools = *noise[:3], noise[3:]
    slopes = np.sqrt(strength / information) * np.ones((count, ROWS))
    if design == "partial":  # the instruments work in half of the range
        slopes *= np.sqrt(2) * (u > 0.5)
    x = (slopes * tools).sum(axis=0) + v + np.cos(4 * u) + 0.2 * z + effect / 2
    model["endogenous"] = "x"
    if design == "two":  # z is endogenous too
        z = (-1) ** np.arange(count) @ (slopes * tools) + 0.6 * v + 0.8 * second
        x, model["endogenous"] = (slopes * tools).sum(axis=0) + v, "x + z"
    # The error's correlation with v runs from 0.8 to 0.95.
    rest = 0.6 * ((0.55 + 0.65 * u) * v + 0.4 * own) + CONSTANT * z + effect
    intercept, slope, level = curves(u)
    rest += intercept + level * c
    names = [f"w{k}" for k in range(count)]
    data[names] = (tools + np.sin(3 * u) + effect / 2).T
    data = data.assign(u=u, c=c, z=z, x=x, y=rest + slope * x, flat=rest + CONSTANT * x)
    return data, model | {"instruments": names}, fit


def measure(data, keywords, options):
    """Fit one sample, and score it against the truth."""

    def holds(lower, upper, truth):
        return np.asarray((lower <= truth) & (truth <= upper))

    curved = svcm.from_formula(CURVED, data, **keywords).fit(**options)
    band = curved.curves(at=GRID)
    covered = holds(band.lower, band.upper, curves(GRID).ravel()).reshape(3, -1)
    widths = np.median((band.upper - band.lower).to_numpy().reshape(3, -1), axis=1)
    whole = curved.curves("x", GRID, band="simultaneous")
    mean = curved.average_effects("x").iloc[0]
    pvalues = curved.test_curves(terms=["x", "c"]).pvalue

    flat = svcm.from_formula(FLAT, data, **keywords).fit(**options)
    beside, limits = flat.curves(at=GRID), flat.conf_int()
    others = holds(beside.lower, beside.upper, curves(GRID)[[0, 2]].ravel())
    constants = holds(limits[0], limits[1], CONSTANT)
    free = svcm.from_formula(CURVED.replace("y", "flat"), data, **keywords)
    null = free.fit(**options).test_curves(terms="x").pvalue.item()
    return {
        **dict(zip(["intercept", "x", "c"], covered.mean(axis=1), strict=True)),
        "z": holds(*curved.conf_int().loc["z"], CONSTANT).item(),
        "average": holds(mean.lower, mean.upper, curves(data.u)[1].mean()).item(),
        "simultaneous": holds(whole.lower, whole.upper, curves(GRID)[1]).all(),
        "flat_intercept": others[: len(GRID)].mean(),
        "flat_c": others[len(GRID) :].mean(),
        **dict(zip(["flat_x", "flat_z"], constants, strict=True)),
        "size_x": null <= 0.05,
        "size_c": pvalues.iloc[1] <= 0.05,
        "power": pvalues.iloc[0] <= 0.05,
        "false_find": "x" in free.select(**options).varying,
        "bounded": np.isfinite(band.upper[band.term == "vc(x, u)"]).mean(),
        **dict(zip(["width_intercept", "width_x", "width_c"], widths, strict=True)),
        "width_flat_x": limits.loc["x", 1] - limits.loc["x", 0],
    }


def run_cell(cell):
    design, count, strength, options = cell
    rng = np.random.default_rng(
        [options.seed, list(DESIGNS).index(design), count, strength]
    )
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", WeakInstrumentWarning)
        samples = (draw(design, count, strength, rng) for _ in range(options.samples))
        found = pd.DataFrame([measure(*sample) for sample in samples]).astype(float)
    widths = found.filter(like="width").quantile(0.5, interpolation="lower")
    scores = found.drop(columns=widths.index).mean()
    names = {"design": design, "instruments": count, "F": strength}
    return {**names, "samples": options.samples, **scores, **widths}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=DESIGNS)
    parser.add_argument("--output", default=HERE / "results" / "instruments.csv")
    options = parser.parse_args()
    cells = [(d, *cell, options) for d in options.designs for cell in DESIGNS[d]]
    with ProcessPoolExecutor(options.jobs) as pool:
        rows = list(tqdm(pool.map(run_cell, cells), total=len(cells), disable=None))
    table = pd.DataFrame(rows)
    table.round(4).to_csv(options.output, index=False)
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
