"""The size and power of tests under dependent errors, and the steadiness of fits.

    python benchmarks/dependence_study.py [--samples 400] [--jobs 2]

Writes results/dependence.csv, with a row for each design. Tests are at 5%.
"""

import numpy as np
import pandas as pd
from studies import autoregression, run

import svcmstats as svcm

FORMULA = "y ~ vc(1 + x, u) + z"


def series(rng, n, rho, dates=False):
    """Nothing varies, and z has no effect. Time is the index."""
    x, z, e = autoregression(rng, (3, n), rho)
    u = pd.date_range("1960", periods=n, freq="MS") if dates else 1700 + np.arange(n)
    data = pd.DataFrame({"y": 1 + x + e, "x": x, "z": z, "u": u})
    return svcm.from_formula(FORMULA, data).fit()


def clusters(rng, sizes, index_follows=False):
    """As `series`; errors have an effect and a slope by cluster, and z is shared."""
    g, count = np.repeat(np.arange(len(sizes)), sizes), len(sizes)
    level, slope, shared, z = rng.normal(size=(4, count))[:, g]
    x = (rng.normal(size=len(g)) + shared) / np.sqrt(2)
    u = rng.random(count)[g] if index_follows else rng.random(len(g))
    y = 1 + x + 0.7 * level + 0.3 * slope * x + rng.normal(size=len(g))
    data = pd.DataFrame({"y": y, "x": x, "z": z, "u": u, "g": g})
    return svcm.from_formula(FORMULA, data).fit(cluster="g")


def treated(rng, count):
    """A placebo on some of 30 units, with two sets of effects and AR(1) errors."""
    g, t = np.divmod(np.arange(300), 10)
    data = pd.DataFrame(
        {"g": g, "t": t, "u": rng.random(300), "x": rng.normal(size=300)}
    )
    data["z"] = 1.0 * ((g < count) & (t >= 5))
    data["y"] = data.x + g / 10 + autoregression(rng, (30, 10), 0.6).ravel()
    return svcm.from_formula(FORMULA, data, absorb="g + t").fit()


def two_way(rng):
    g, t = np.divmod(np.arange(480), 12)
    x, z, e = (
        rng.normal(size=(3, 480))
        + rng.normal(size=(3, 40))[:, g]
        + rng.normal(size=(3, 12))[:, t]
    )
    data = pd.DataFrame(
        {"y": x + e, "x": x, "z": z, "u": rng.random(480), "g": g, "t": t}
    )
    return svcm.from_formula(FORMULA, data).fit(cluster=["g", "t"])


def broken(rng, size):
    """The mean shifts once, by so many standard deviations."""
    u = np.arange(100)
    y = size * (u >= rng.integers(25, 75)) + rng.normal(size=100)
    return svcm.from_formula("y ~ vc(1, u)", pd.DataFrame({"y": y, "u": u})).fit()


TESTS = {
    "AR 0, 100 years": (series, 100, 0),
    "AR 0.4, 100 years": (series, 100, 0.4),
    "AR 0.7, 100 years": (series, 100, 0.7),
    "AR 0.7, 400 months": (series, 400, 0.7, True),
    "AR 0.9, 200 months": (series, 200, 0.9, True),
    "6 clusters": (clusters, [60] * 6),
    "12 clusters": (clusters, [30] * 12),
    "50 clusters": (clusters, [10] * 50),
    "30 clusters, one index value each": (clusters, [12] * 30, True),
    "25 clusters, one with half the rows": (clusters, [240] + [10] * 24),
    "20 clusters, of 2 to 150 rows": (clusters, np.geomspace(2, 150, 20).astype(int)),
    "40 by 12 clusters": (two_way,),
    **{f"{count} of 30 units treated": (treated, count) for count in (1, 2, 3)},
    **{f"break of {size} sd": (broken, size) for size in (1, 2, 5, 10, 20)},
}


def rejections(res):
    wald = res.test_curves().pvalue <= 0.05
    boot = res.test_curves(method="bootstrap", replicates=199).pvalue <= 0.05
    names = ["intercept", "slope"]
    found = {f"wald_{name}": each for name, each in zip(names, wald, strict=False)}
    found |= {
        f"bootstrap_{name}": each for name, each in zip(names, boot, strict=False)
    }
    return found | dict(zip(["constant"], res.pvalues <= 0.05, strict=False))


def lagged_response(rng):
    y = autoregression(rng, 201, 0.9)
    data = pd.DataFrame({"y": y[1:], "past": y[:-1], "t": np.arange(200)})
    res = svcm.from_formula("y ~ vc(1, t) + past", data).fit()
    low, high = res.conf_int().loc["past"]
    return {"estimate": res.params.past, "coverage": low < 0.9 < high}


def one_row_fewer(rng, method):
    """The most that either curve moves, in standard errors, in a series of 500."""
    u, (x, e) = np.arange(500), autoregression(rng, (2, 500), 0.5)
    data = pd.DataFrame({"y": u / 500 + np.sin(u / 70) * x + e, "x": x, "u": u})
    whole, fewer = (
        svcm.from_formula("y ~ vc(1 + x, u)", rows).fit(method).curves(at=u[10:-10:20])
        for rows in (data, data.drop(index=rng.integers(500)))
    )
    move = ((whole.estimate - fewer.estimate) / whole.se).abs()
    return {"move": move.max(), "moves_little": move.max() < 0.3}


OTHERS = {
    "lagged response": (lagged_response,),
    "one row fewer, spline": (one_row_fewer, "spline"),
    "one row fewer, local linear": (one_row_fewer, "local_linear"),
}


def work(design, rng, count):
    draw, *arguments = (TESTS | OTHERS)[design]
    count //= 4 if design.startswith(("break", "one row")) else 1
    found = (draw(rng, *arguments) for _ in range(count))
    table = pd.DataFrame(map(rejections, found) if design in TESTS else found)
    return [{"samples": count} | table.astype(float).mean().to_dict()]


if __name__ == "__main__":
    run(__doc__, "dependence", [{"design": each} for each in TESTS | OTHERS], work, 400)
