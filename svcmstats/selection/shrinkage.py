"""The shrinkage rule of Hu and Xia (2012), reconstructed.

Local constant curves minimise the kernel-weighted RSS plus, for each term, a multiple
of the norm of its differences between neighbouring targets. The multiple is lambda
over that norm in the unpenalised fit, and lambda is chosen by BIC*.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from svcmstats._types import Bools, Floats
from svcmstats.fitting.options import FitOptions
from svcmstats.fitting.problem import Problem
from svcmstats.kernel.engine import KernelFit
from svcmstats.kernel.local import fit_at
from svcmstats.kernel.mesh import NodeMoments
from svcmstats.kernel.validation import Validation
from svcmstats.kernel.windows import Bandwidth
from svcmstats.selection.bic import RSS_FLOOR, varying_penalty
from svcmstats.selection.candidates import Candidates, Ranking
from svcmstats.selection.pooled import Pooled, net_moments

MOST_TARGETS, MOST_ITERATIONS, LAMBDA_STEP = 100, 25, 1.4
# A term whose differences shrink to this share of their first size is constant.
FLAT = 1e-3


def shrinkage(
    problem: Problem, full: KernelFit, candidates: Candidates, options: FitOptions
) -> Ranking:
    """Score the models along the path of the penalty, each at its best lambda."""
    rows, bandwidth, p = full.rows, full.bandwidth, full.rows.n_curves
    widths = bandwidth.width * 2 ** -np.linspace(0, 3, 13 if options.bw is None else 1)
    mesh = Validation(rows, bandwidth.kernel, widths[-1]).mesh
    moments = net_moments(full, mesh)
    if options.bw is None:
        tried = (Bandwidth(bandwidth.kernel, h, bandwidth.spread) for h in widths)
        bandwidth = min((b.widened(p) for b in tried), key=lambda b: _gcv(moments, b))

    count = min(rows.nobs, MOST_TARGETS)
    u = bandwidth.spread.at_rank((2 * np.arange(count) + 1) * rows.nobs // (2 * count))
    targets, mass = np.unique(u[~np.isin(u, full.widened)], return_counts=True)
    pooled = Pooled.build(moments, bandwidth, targets, mass.astype(float))

    constant = np.log(rows.nobs) / rows.nobs
    varying = varying_penalty(rows.nobs, bandwidth.share)
    offset = (p + rows.n_constants) * constant + 2 * np.log(rows.scaling.scale[-1])
    # The penalty is on the user's curves, each in units of its regressor's spread.
    to_user = rows.scaling.transform[:p, :p] * rows.scaling.scale[:p, None]
    best: dict[tuple[bool, ...], float] = {}
    for model, rss in _path(pooled, to_user, candidates.members, rows.nobs):
        score = np.log(rss) + model[candidates.term_of].sum() * (varying - constant)
        best[tuple(model)] = min(score + offset, best.get(tuple(model), np.inf))
    models, scores = np.array([*best]), np.array([*best.values()])
    return Ranking.sort(models, scores, "the penalty's path", bandwidth.width)


def _gcv(moments: NodeMoments, bandwidth: Bandwidth) -> float:
    """Return the generalised cross-validation score of the local constant fit."""
    products, p = moments.products, len(moments.total) - 1
    _, fit = fit_at(moments, bandwidth, p, moments.mesh.nodes, 0)
    net = np.column_stack([-fit.solution[:, :, 0], np.ones(len(products))])
    rss = np.einsum("ti,tij,tj->", net, products, net)
    spare = 1 - np.sum(fit.inverse * products[:, :p, :p]) / moments.mass.sum()
    return float(max(rss, RSS_FLOOR) / spare**2) if spare > 0.01 else np.inf


def _path(
    pooled: Pooled, to_user: Floats, members: Floats, nobs: int
) -> Iterator[tuple[Bools, float]]:
    """Yield the varying terms and the RSS as lambda grows, until none varies."""

    def norms(curves: Floats) -> Floats:
        return np.sqrt(members @ np.sum((np.diff(curves, axis=0) @ to_user.T) ** 2, 0))

    def rss(curves: Floats) -> float:
        return max(pooled.rss(curves), RSS_FLOOR)

    curves = solve_chain(pooled, np.zeros_like(to_user))
    first, left = norms(curves) + 1e-100, np.ones(len(members))
    strength = rss(curves) / nobs
    # This weight holds a curve flat, and a larger one would only cost digits.
    rigid = 1e8 * pooled.gram.max() / (members @ np.sum(to_user**2, axis=1))
    yield left > FLAT, rss(curves)
    while (left > FLAT).any():
        for _ in range(MOST_ITERATIONS):
            # Each norm is replaced by the parabola that touches it at the last fit.
            weights = strength / (2 * first**2 * (left + 1e-50))
            held = (left <= FLAT) | (weights >= rigid)
            weights = np.where(held, rigid, weights) @ members
            curves = solve_chain(pooled, to_user.T * weights @ to_user)
            last, left = left, np.where(held, 0, norms(curves) / first)
            if (np.abs(left - last) <= 0.01 * left).all():
                break
        yield left > FLAT, rss(curves)
        strength *= LAMBDA_STEP


def solve_chain(pooled: Pooled, penalty: Floats) -> Floats:
    """Minimise the RSS plus ``step @ penalty @ step`` over neighbouring targets."""
    count, p = pooled.cross.shape
    neighbours = np.full(count, 2.0)
    neighbours[0] -= 1
    neighbours[-1] -= 1
    # Each column of the lower triangle, from its diagonal block down.
    columns = np.zeros((count, p, 3 * p))
    columns[:, :, :p] = pooled.gram + neighbours[:, None, None] * penalty
    columns[:-1, :, p : 2 * p] = -penalty
    own = np.arange(p)[:, None]
    band = columns[:, own, own + np.arange(2 * p)].reshape(count * p, -1).T
    # Rounding-level damping gives a value to what no window identifies.
    band[0] += 1e-14 * band[0] + 1e-12 * pooled.gram.max()
    solution = linalg.solveh_banded(band, pooled.cross.ravel(), lower=True)
    return solution.reshape(count, p)
