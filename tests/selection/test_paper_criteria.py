"""The paper's criteria against their definitions, written out densely."""

import itertools

import numpy as np
import pytest
from scipy import optimize

import svcmstats as svcm
from svcmstats.selection import bic, shrinkage
from svcmstats.selection.pooled import Pooled
from tests import naive
from tests.samples import assert_close, sample

NAMES = ["Intercept", "x", "z1"]
FORMULA = "y ~ vc(1 + x + z1, u) + z2"


def dense_scores(data, h, kernel, w, star):
    """Equations (2.3) to (2.5), or (3.2) and (3.3), for every partition."""
    n, y, u = len(data), data.y.to_numpy(), data.u.to_numpy()
    x, z = np.column_stack([np.ones(n), data.x, data.z1]), data[["z2"]].to_numpy()
    fit = naive.LocalLinear(y, x, z, u, h, kernel, w=w)
    curves, net, share = fit.curves(u).T, y - z @ fit.params, h / np.ptp(u)
    w = w / w.mean()
    window = naive.kernel_weights((u[:, None] - u) / h, kernel) / share
    scores = {}
    for varying in itertools.product([True, False], repeat=3):
        a = np.where(varying, curves, np.average(curves, axis=0, weights=w))
        rss = np.mean(w * (net - (a * x).sum(axis=1)) ** 2)
        if star:
            rss = np.mean(np.outer(w, w) * window * (net - a @ x.T) ** 2)
        count = sum(varying)
        penalty = count * np.log(n * share) / (n * share) + (4 - count) * np.log(n) / n
        scores[", ".join(itertools.compress(NAMES, varying))] = np.log(rss) + penalty
    return scores


@pytest.mark.parametrize("criterion", ["bic", "bic_star"])
@pytest.mark.parametrize(("kernel", "h"), [("gaussian", 1.5), ("epanechnikov", 3.0)])
@pytest.mark.parametrize(("weighted", "origin"), [(False, 0), (True, 0), (True, 30)])
def test_every_partition_has_the_papers_score(criterion, kernel, h, weighted, origin):
    data = sample(150).eval(f"u = 10 * u + 3\nx = x + {origin}\ny = 7 * y + {origin}")
    w = data.w.to_numpy() if weighted else np.ones(len(data))
    model = svcm.from_formula(FORMULA, data, weights=w if weighted else None)
    found = model.select(criterion, bw=h, kernel=kernel)
    expected = dense_scores(data, h, kernel, w, criterion == "bic_star")
    assert list(found.table.varying) == sorted(expected, key=expected.get)
    assert_close(found.table.criterion, sorted(expected.values()))
    assert ", ".join(found.varying) == found.table.varying[0]
    assert found.bw == pytest.approx(h)


def test_bic_table_is_the_selections_table():
    model = svcm.from_formula(FORMULA, sample())
    assert model.fit("local_linear").bic_table().equals(model.select("bic").table)


@pytest.mark.parametrize("size", [9, 14, 21])
def test_the_search_finds_the_best_partition(size, monkeypatch):
    rng = np.random.default_rng(size)
    root = (
        rng.normal(size=(size + 1, 200))
        * np.append(rng.uniform(0, 0.4, size), 1)[:, None]
    )
    criterion = bic.Criterion(root @ root.T / 200, np.full(size, 0.03), 0.0, ())
    found = criterion.rank(50)
    assert ("stepwise" in found.search) == (size > 20)
    if size > 20:
        monkeypatch.setattr(bic, "MOST_ENUMERATED", size)
        best = criterion.rank(1).scores
    else:
        models = np.array([*itertools.product([True, False], repeat=size)])
        rss = np.mean((~models @ root[:-1] + root[-1]) ** 2, axis=1)
        best = np.sort(np.log(rss) - 0.03 * (~models).sum(axis=1))[:50]
    assert_close(found.scores[: len(best)], best)
    assert np.isfinite(found.margins).all()


def test_cv_scores_are_the_dense_leave_one_out_errors():
    data = sample(120)
    model = svcm.from_formula(FORMULA, data)
    simple, modified = (
        model.select(c, bw=0.12) for c in ("simplified_cv", "modified_cv")
    )
    columns = data.assign(Intercept=1.0)
    assert len(simple.table) == 4
    for varying, score in zip(
        simple.table.varying, simple.table.criterion, strict=True
    ):
        names = varying.split(", ") if varying else []
        z = columns[[name for name in [*NAMES, "z2"] if name not in names]].to_numpy()
        y, hat = data.y.to_numpy(), z @ np.linalg.pinv(z)
        if names:
            x, u = columns[names].to_numpy(), data.u.to_numpy()
            hat = naive.LocalLinear(y, x, z, u, 0.12, estimator="semilocal").hat
        expected = np.log(np.mean(((y - hat @ y) / (1 - hat.diagonal())) ** 2))
        assert score == pytest.approx(expected, abs=1e-6)
        penalised = modified.table.set_index("varying").criterion[varying]
        assert penalised == pytest.approx(expected + len(names) * np.log(120) / 120)


def small_pooled():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6, 30, 2))
    y = x[..., 0] * np.linspace(0, 2, 6)[:, None] + x[..., 1] + rng.normal(size=(6, 30))
    gram, cross = np.einsum("tni,tnj->tij", x, x), np.einsum("tni,tn->ti", x, y)
    return Pooled(gram / 180, cross / 180, np.mean(y**2))


def test_the_banded_solve_minimises_the_penalised_rss():
    pooled, penalty = small_pooled(), np.array([[0.5, 0.2], [0.2, 0.3]])

    def objective(flat):
        steps = np.diff(flat.reshape(6, 2), axis=0)
        return pooled.rss(flat.reshape(6, 2)) + np.sum(steps @ penalty * steps)

    expected = optimize.minimize(objective, np.zeros(12), tol=1e-10).x
    assert_close(shrinkage.solve_chain(pooled, penalty), expected, 1e-5)


def test_the_shrinkage_path_flattens_the_constant_term_first():
    pooled = small_pooled()
    models, rss = zip(*shrinkage._path(pooled, np.eye(2), np.eye(2), 180), strict=True)
    assert list(dict.fromkeys(map(tuple, models))) == [(1, 1), (1, 0), (0, 0)]
    level = np.linalg.solve(pooled.gram.sum(axis=0), pooled.cross.sum(axis=0))
    assert rss[-1] == pytest.approx(pooled.rss(np.tile(level, (6, 1))), rel=1e-3)
