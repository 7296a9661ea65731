"""Event studies beside dummies, and cyclic curves and surfaces beside mgcv.

    python benchmarks/kinds_study.py [--samples 120] [--jobs 2] [--only surface]

Writes results/kinds.csv. `error` is the mean squared error at the rows' own indices,
and `ratio` is that over the peer's on the same samples, for the worse of a model's
curves. mgcv fits a quarter of the samples, with the better of two basis sizes.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from peers import run_r
from studies import autoregression, run

import svcmstats as svcm

TAU = 2 * np.pi
EFFECTS = {
    "step": lambda t: 1.0 + 0 * t,
    "ramp": lambda t: 0.3 + 0.1 * t,
    "saturating": lambda t: 1.2 - np.exp(-t / 3),
    "hump": lambda t: 0.3 + t * np.exp(-t / 3),
}
CYCLES = {
    "wave": lambda u, v: np.cos(TAU * u),
    "two peaks": lambda u, v: np.sin(TAU * u) + 0.6 * np.cos(2 * TAU * u + 1),
    "narrow peak": lambda u, v: 2 * np.exp(6 * (np.cos(TAU * (u - 0.05)) - 1)),
    "faint": lambda u, v: 0.25 * np.sin(TAU * u),
}
SURFACES = {
    "plane": lambda u, v: u - v,
    "hill": lambda u, v: 2 * np.exp(-((u - 0.4) ** 2 + (v - 0.6) ** 2) / 0.1),
    "saddle": lambda u, v: np.sin(TAU * u) * np.cos(np.pi * v),
    "ridge": lambda u, v: np.sin(TAU * (u + v) / 1.5),
    "one direction": lambda u, v: np.sin(1.5 * TAU * u),
}
# The truths, the rows, the index, and mgcv's smooths.
KINDS = {
    "cyclic": (CYCLES, 500, "u, period=1", [f"s(u, bs='cc', k={k})" for k in (10, 20)]),
    "surface": (SURFACES, 1000, "(u, v)", [f"te(u, v, k={k})" for k in (5, 8)]),
}


def event_study(name, rng, samples):
    """100 units over 20 years, 60 of them treated in three cohorts; AR(1) errors."""
    name, rho = name.split(", ")[0], 0.5 * ("AR" in name)
    unit, year = np.divmod(np.arange(2000), 20)
    t = year - np.array([np.nan, 8, 10, np.nan, 12])[unit % 5]
    times = np.setdiff1d(t[~np.isnan(t)], -1)
    truth = np.where(times >= 0, EFFECTS[name](times), 0)
    effect = np.where(t >= 0, EFFECTS[name](t), 0)
    # Least squares on dummies, net of the effects of a balanced panel.
    dummies = (t == times[:, None]).reshape(-1, 100, 20) * 1.0
    dummies -= dummies.mean(axis=1, keepdims=True)
    dummies -= dummies.mean(axis=2, keepdims=True)
    solver, rows = np.linalg.pinv(dummies.reshape(len(times), -1).T), []
    data = pd.DataFrame({"unit": unit, "year": year, "t": t, "d": ~np.isnan(t) * 1.0})
    for _ in range(samples):
        y = effect + autoregression(rng, (100, 20), rho).ravel()
        formula = "y ~ vc(d, t, ref=-1, breaks=[0])"
        fit = svcm.from_formula(formula, data.assign(y=y), absorb="unit + year").fit()
        rows.append(
            score(fit, "d", times, truth)
            | {
                "peer_error": np.mean((solver @ y - truth) ** 2),
                "size": fit.test_curves("zero", over=(None, -1)).pvalue.iloc[0] < 0.05,
            }
        )
    means = pd.DataFrame(rows).mean()
    return [{**means, "ratio": means.error / means.peer_error}]


def score(fit, term, at, truth):
    """Return a curve's squared error, and whether its two bands cover."""
    own, whole = (fit.curves(term, at, band=b) for b in ("pointwise", "simultaneous"))
    return {
        "error": np.mean((own.estimate - truth) ** 2),
        "pointwise": np.mean((own.lower <= truth) & (truth <= own.upper)),
        "simultaneous": ((whole.lower <= truth) & (truth <= whole.upper)).all(),
    }


def draw(rng, n, truth):
    """Return a sample, and its intercept and slope at the rows."""
    (u, v), (x, z, e) = rng.random((2, n)), rng.normal(size=(3, n))
    curves = np.array([0.5 * np.sin(TAU * u), truth(u, v)])
    y = curves[0] + curves[1] * x + z + e
    return pd.DataFrame({"y": y, "x": x, "z": z, "u": u, "v": v}), curves


def mgcv_errors(drawn, smooth):
    """Return mgcv's mean squared error in each of the two curves."""
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "in"), Path(folder, "out")
        np.array([data.to_numpy().T for data, _ in drawn]).tofile(given)
        run_r("kinds_fits.R", given, found, len(drawn), len(drawn[0][0]), smooth)
        fits = np.fromfile(found).reshape(len(drawn), 2, -1)
    return np.mean((fits - [curves for _, curves in drawn]) ** 2, axis=(0, 2))


def beside_mgcv(kind, name, rng, samples):
    truths, n, index, smooths = KINDS[kind]
    drawn, scores = [draw(rng, n, truths[name]) for _ in range(samples)], []
    for data, curves in drawn:
        fit = svcm.from_formula(f"y ~ vc(1 + x, {index}) + z", data).fit()
        some = data[["u", "v"] if kind == "surface" else ["u"]][:250]
        for term, truth in zip(fit.edf.index, curves, strict=True):
            found = fit.curves(term, data[some.columns], band=None).estimate
            error = {"error": np.mean((found - truth) ** 2), "term": term}
            scores.append(score(fit, term, some, truth[:250]) | error)
    table, shared = pd.DataFrame(scores), max(samples // 4, 1)
    peer = min((mgcv_errors(drawn[:shared], each) for each in smooths), key=sum)
    own = table[: 2 * shared].groupby("term", sort=False).error.mean().to_numpy()
    worse, coverage = (own / peer).argmax(), table.groupby("term").mean().min()
    errors = {"error": own[worse], "peer_error": peer[worse]}
    return [{**coverage, **errors, "ratio": (own / peer)[worse]}]


def selection(kind, name, rng, samples):
    """Count the samples in which x is found to vary, and z to be constant."""
    truths, _, index, _ = KINDS[kind]
    right = []
    for _ in range(samples):
        data, _ = draw(rng, 1000, truths[name])
        chosen = svcm.from_formula(f"y ~ vc(1 + x + z, {index})", data).select()
        right.append("x" in chosen.varying and "z" not in chosen.varying)
    return [{"selected": np.mean(right)}]


def work(study, truth, rng, samples):
    if study == "event study":
        return event_study(truth, rng, samples)
    if study in KINDS:
        return beside_mgcv(study, truth, rng, samples)
    return selection(study.split()[0], truth, rng, samples)


if __name__ == "__main__":
    names = {"event study": [*EFFECTS, "step, AR(1)", "hump, AR(1)"]}
    names |= {kind: truths for kind, (truths, *_) in KINDS.items()}
    names |= {"cyclic selection": ["wave"], "surface selection": SURFACES}
    cells = [{"study": s, "truth": t} for s, truths in names.items() for t in truths]
    run(__doc__, "kinds", cells, work, 120)
