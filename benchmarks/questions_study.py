"""Expressions, marginal effects, bands after selection, and the moderation check.

    python benchmarks/questions_study.py [part ...] [--errors ...] [--samples N]

The parts are expressions, margins, selection and moderation. Each writes
its rows of results/questions_<part>.csv, for each kind of error.
"""

import argparse
import itertools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, special
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import svcmstats as svcm

ERRORS = {
    "independent": {},
    "clustered": {"cluster": "cluster"},
    "AR(1)": {"cov_type": "HAC"},
}
METHODS = ("spline", "local_linear")
N_CLUSTERS, RHO = 40, 0.6
GRID = np.linspace(0.03, 0.97, 25)


def normals(rng, count, n, errors):
    """Draw standard normal columns, all dependent as the errors are."""
    noise = rng.normal(size=(count, n))
    if errors == "clustered":
        shared = rng.normal(size=(count, N_CLUSTERS))[:, np.arange(n) % N_CLUSTERS]
        return (noise + shared) / np.sqrt(2)
    if errors == "AR(1)":
        noise[:, 1:] *= np.sqrt(1 - RHO**2)
        return signal.lfilter([1], [1, -RHO], noise)
    return noise


def frame(**columns):
    data = pd.DataFrame(columns)
    return data.assign(cluster=np.arange(len(data)) % N_CLUSTERS)


def covers(table, truth):
    return ((table.lower <= truth) & (truth <= table.upper)).to_numpy()


def band_coverage(res, term, truth):
    """Return the share of points covered, and whether the whole curve is."""
    whole = res.curves(term, np.linspace(0.01, 0.99, 50), band="simultaneous")
    whole = whole.dropna(subset="estimate")  # an end may lie beyond the sample
    return {
        "pointwise": covers(res.curves(term, GRID), truth(GRID)).mean(),
        "simultaneous": covers(whole, truth(whole["at"])).all(),
    }


def expressions(rng, samples, errors):
    def a(u):
        return 1 + 0.7 * np.sin(2 * np.pi * u)

    def b(u):
        return 0.1 + 1.5 * u**2

    truths = {
        "a - b": lambda u: a(u) - b(u),
        "a + b + z - 1": lambda u: a(u) + b(u) - 0.5,
        "a * b": lambda u: a(u) * b(u),
        "exp(b) - 1": lambda u: np.expm1(b(u)),
        "a / (1 - z)": lambda u: 2 * a(u),
        "a / b": lambda u: a(u) / b(u),
    }
    for _ in range(samples):
        e, x, w, z = normals(rng, 4, 400, errors)
        u, w = rng.random(400), 0.5 * x + 0.87 * w
        data = frame(u=u, a=x, b=w, z=z, y=u + a(u) * x + b(u) * w + 0.5 * z + e)
        for method in METHODS:
            model = svcm.from_formula("y ~ vc(1 + a + b, u) + z", data)
            res = model.fit(method, **ERRORS[errors])
            for term, truth in truths.items():
                mean = covers(res.average_effects(term), truth(u).mean()).item()
                found = band_coverage(res, term, truth) | {"average": mean}
                yield {"method": method, "term": term}, found


def margins(rng, samples, errors):
    """Set the errors of one sample against those of two bootstraps of it."""
    if errors != "independent":
        return
    n, terms = (
        1500,
        "vc(1 + x + treated, u) + age + I(age**2) + np.log(income) + g + x:g",
    )
    u, x = rng.random(n), rng.normal(size=n)
    data = frame(
        u=u,
        x=x,
        age=rng.uniform(20, 70, n),
        income=rng.lognormal(0, 0.6, n),
        g=rng.choice(list("abc"), n),
        treated=(rng.random(n) < 0.2 + 0.6 * u) * 1,
    )
    score = (
        0.5 * np.sin(3 * u) * x
        + (0.2 + 0.6 * u) * data.treated
        - ((data.age - 50) / 30) ** 2
        + 0.3 * np.log(data.income)
        + (0.4 - 0.3 * x) * (data.g == "b")
    )
    draws = {
        None: lambda mean: rng.normal(mean),
        "logit": lambda mean: rng.binomial(1, mean),
        "probit": lambda mean: rng.binomial(1, mean),
        "poisson": rng.poisson,
    }
    means = score, special.expit(score), special.ndtr(score), np.exp(score)
    names = ["x", "age", "income", "treated", "g"]

    def effects(rows, family, lam=None):
        res = svcm.from_formula(f"y ~ {terms}", rows, family=family).fit(lam=lam)
        parts = [res.marginal_effects(names, at) for at in ("observed", 0.5)]
        parts.append(res.marginal_effects("treated", "observed", "treated == 1"))
        return res, pd.concat([*parts[:2], parts[2].assign(at="treated")])

    def difference(res, rows, term):
        name = term.partition("[")[0]
        levels = {"treated": (0, 1), "g[T.b]": "ab", "g[T.c]": "ac"}.get(term)
        low, high = levels or (rows[name] - 1e-6, rows[name] + 1e-6)
        before, after = (res.predict(rows.assign(**{name: v})) for v in (low, high))
        return (after - before).mean() / (1 if levels else 2e-6)

    for (family, draw), mean in zip(draws.items(), means, strict=True):
        data["y"] = draw(mean)
        res, found = effects(data, family)
        resampled = {
            "responses": lambda: data.assign(y=draw(res.fittedvalues)),  # noqa: B023
            "rows": lambda: data.sample(frac=1, replace=True, random_state=rng),
        }
        spreads = {
            kind: np.std(
                [effects(make(), family, res.lam)[1].estimate for _ in range(samples)],
                0,
                ddof=1,
            )
            for kind, make in resampled.items()
        }
        rows = {
            "observed": data,
            0.5: data.assign(u=0.5),
            "treated": data[data.treated == 1],
        }
        for j, each in enumerate(found.itertuples()):
            gap = (
                abs(each.estimate - difference(res, rows[each.at], each.term)) / each.se
            )
            ratios = {f"se_over_{kind}": each.se / s[j] for kind, s in spreads.items()}
            labels = {"model": family or "linear", "term": each.term, "at": each.at}
            yield labels, {"gap_in_se": gap} | ratios


def selection(rng, samples, errors):
    shapes = {"line": lambda u: 2 * u - 1, "wave": lambda u: np.sin(2 * np.pi * u)}
    cells = [("line", 0.0), *itertools.product(shapes, (0.15, 0.3, 1.0))]
    for (shape, size), _ in itertools.product(cells, range(samples)):

        def truth(u):
            return 1 + size * shapes[shape](u)  # noqa: B023

        e, x, w = normals(rng, 3, 400, errors)
        u, w = rng.random(400), 0.5 * x + 0.87 * w
        data = frame(u=u, x=x, w=w, y=np.sin(3 * u) + truth(u) * x + w + e)
        chosen = svcm.from_formula("y ~ vc(1 + x + w, u)", data).select(
            **ERRORS[errors]
        )
        res, departure = chosen.fit(), np.abs(truth(u) - truth(u).mean()).max()
        found = band_coverage(res, "x", truth)
        found["varies"] = "x" in chosen.varying
        found["max_departure"] = chosen.terms.max_departure["x"] >= departure
        yield {"shape": shape, "amplitude": size}, found


def moderation(rng, samples, errors):
    truths = {
        "square": lambda d: 0.4 * d.x**2,
        "saturation": lambda d: 2 * np.tanh(d.x),
        "omitted z:u": lambda d: 0.5 * d.z * d.u,
        "square and z:u": lambda d: 0.4 * d.x**2 + 0.5 * d.z * d.u,
        "moderation 0.3": lambda d: 0.3 * d.x * d.u,
        "moderation 0.4": lambda d: 0.4 * d.x * d.u,
    }
    for truth, _ in itertools.product(truths, range(samples)):
        e, u, x, z = normals(rng, 4, 500, errors)
        data = frame(u=u, x=0.6 * u + 0.8 * x, z=0.6 * x + 0.8 * z)
        data["y"] = data.x + u + data.z + truths[truth](data) + e
        res = svcm.from_formula("y ~ vc(1 + x, u) + z", data).fit(**ERRORS[errors])
        rejects = res.check_moderation().loc["vc(x, u)"] < 0.05
        yield {"truth": truth}, rejects.to_dict()


PARTS = {part.__name__: part for part in (expressions, margins, selection, moderation)}
SAMPLES = {"expressions": 100, "margins": 100, "selection": 150, "moderation": 150}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--errors", nargs="+", choices=ERRORS, default=list(ERRORS))
    parser.add_argument("--samples", type=int)
    parser.add_argument("--seed", type=int, default=2028)
    parser.add_argument(
        "--output", type=Path, default=Path(__file__).parent / "results"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore", svcm.exceptions.SVCMWarning)
    for name, errors in itertools.product(options.parts, options.errors):
        seed = [options.seed, list(PARTS).index(name), list(ERRORS).index(errors)]
        samples = options.samples or SAMPLES[name]
        study = PARTS[name](np.random.default_rng(seed), samples, errors)
        with threadpool_limits(1):
            if not (rows := list(tqdm(study, name, disable=None))):
                continue
        table = pd.DataFrame([labels | found for labels, found in rows])
        table = table.groupby(list(rows[0][0]), sort=False).mean().round(4)
        table = table.reset_index().assign(errors=errors, samples=samples)
        print(table.round(2).to_string(index=False))
        if (path := options.output / f"questions_{name}.csv").exists():
            table = pd.concat([pd.read_csv(path).query("errors != @errors"), table])
        table.to_csv(path, index=False)


if __name__ == "__main__":
    main()
