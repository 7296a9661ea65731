"""The two criteria of Noh and Van Keilegom (2012), from one all-varying fit.

Making a term constant adds (its curve less the curve's mean) times its regressor to
the residuals. So the RSS of every partition is a quadratic form in the indicators of
the constant terms, and no partition reads the data again.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from svcmstats._types import Bools, Floats
from svcmstats.core.fit import Fit
from svcmstats.core.moments import row_slices
from svcmstats.core.sums import add_up
from svcmstats.fitting.problem import Problem
from svcmstats.inference.averages import describe
from svcmstats.kernel.engine import KernelFit
from svcmstats.kernel.estimators import target_mass
from svcmstats.kernel.local import fit_at
from svcmstats.selection.candidates import Candidates, Ranking
from svcmstats.selection.pooled import Pooled, net_moments

MOST_ENUMERATED, MOST_LISTED = 20, 4096
# The least mean square, relative to the response's: below it lies only rounding.
RSS_FLOOR = 1e-10
# The widest bandwidth, as a share of the range, at which the penalty still works.
WIDEST = 0.9
FAR_ORIGIN = (
    "The BIC does not refit the other curves when it makes one constant, so it "
    "overstates variation when, as here, a regressor lies far from zero."
)


@dataclass(frozen=True)
class Criterion:
    """``log(RSS) + penalty`` for every partition of the candidates.

    Attributes
    ----------
    form : ndarray of shape (terms + 1, terms + 1)
        The RSS, as a quadratic form in (which terms are constant, 1).
    savings : ndarray of shape (terms,)
        What making each term constant takes off the penalty.
    offset : float
        The all-varying model's penalty, and the log of the RSS's unit.
    """

    form: Floats
    savings: Floats
    offset: float
    notes: tuple[str, ...]

    def score(self, varying: Bools) -> Floats:
        """Return the criterion of models with shape (m, terms)."""
        marks = np.ones((len(varying), len(self.form)))
        marks[:, :-1] = ~varying
        rss = np.einsum("mi,mi->m", marks @ self.form, marks)
        return self._score(rss, marks[:, :-1] @ self.savings)

    def changes(self) -> Floats:
        """Return what making each term alone constant adds to the criterion."""
        size = len(self.savings)
        scores = self.score(~np.eye(size + 1, size, dtype=bool))
        return scores[:-1] - scores[-1]

    def rank(self, listed: int = MOST_LISTED) -> Ranking:
        """Find the best partitions."""
        size = len(self.savings)
        if size > MOST_ENUMERATED:
            models, search = self._stepwise(), "stepwise, from all and from none"
        else:
            models, search = self._enumerate(listed), f"all {2**size:,} partitions"
        if listed > 1 and len(models) < 2**size:
            best = models[self.score(models).argmin()]
            models = np.unique([*models, *(best ^ np.eye(size, dtype=bool))], axis=0)
        ranking = Ranking.sort(models, self.score(models), search)
        return replace(ranking, notes=self.notes)

    def _score(self, rss: Floats, saved: Floats) -> Floats:
        return np.log(np.maximum(rss, RSS_FLOOR)) - saved + self.offset

    def _enumerate(self, listed: int) -> Bools:
        """Score all partitions, as pairs of partitions of each half of the terms."""
        size = len(self.savings)
        if 2**size <= max(listed, 256):
            return _subsets(size)
        half = size // 2
        halves = _subsets(half), _subsets(size - half)
        left = np.pad(~halves[0], [(0, 0), (0, size - half + 1)]).astype(float)
        right = np.pad(~halves[1], [(0, 0), (half, 1)]).astype(float)
        right[:, -1] = 1
        own = [np.sum(marks @ self.form * marks, axis=1) for marks in (left, right)]
        rss = np.add.outer(*own) + 2 * left @ self.form @ right.T
        saved = np.add.outer(left[:, :-1] @ self.savings, right[:, :-1] @ self.savings)
        best = np.argpartition(self._score(rss, saved), listed - 1, axis=None)[:listed]
        first, second = np.unravel_index(best, rss.shape)
        return np.hstack([halves[0][first], halves[1][second]])

    def _stepwise(self) -> Bools:
        """Change one or two terms at a time for as long as that helps."""
        size = len(self.savings)
        singles = np.eye(size + 1, size, dtype=bool)
        first, second = np.triu_indices(size + 1, 1)
        moves = np.vstack([singles[-1], singles[first] ^ singles[second]])
        visited = []
        for model in (np.ones(size, dtype=bool), np.zeros(size, dtype=bool)):
            visited.append(model)
            while best := self.score(model ^ moves).argmin():
                visited.append(model := model ^ moves[best])
        return np.unique(visited, axis=0)


def bic(problem: Problem, fit: Fit, candidates: Candidates) -> Criterion:
    """Return the criterion (2.4), or its analogue for a spline fit."""
    rows, p, support = fit.rows, fit.rows.n_curves, problem.support
    scaling, means = rows.scaling, describe(fit, support)[0]
    # The curves are those of the model as written, so regressors are not centred.
    to_user = scaling.transform[:p, :p] * scaling.scale[:p, None] / scaling.scale[-1]
    means = means * scaling.scale[:p] / scaling.scale[-1]
    origins = scaling.centre[:p] / scaling.scale[:p]

    def products(part: slice) -> Floats:
        x = rows.x[:, part]
        if origins.any():
            roots = 1.0 if rows.weights is None else np.sqrt(rows.weights[part])
            x = x + origins[:, None] * roots
        block = np.empty((p + 1, x.shape[1]))
        np.matmul(to_user, fit.coefficients[:, part], out=block[:p])
        block[:p] -= means[:, None]
        block[:p] *= x
        block[:p, fit.sparse[part]] = 0
        for curve in support.incomplete:
            block[curve, ~support.known_rows(curve, part)] = 0
        block[p] = fit.residuals[part]
        return block @ block.T

    form = rows.total(lambda: add_up([*map(products, row_slices(len(rows), 2 * p))]))
    return _criterion(form / rows.nobs, fit, candidates)


def bic_star(problem: Problem, fit: KernelFit, candidates: Candidates) -> Criterion:
    """Return the criterion (3.2), whose RSS is summed over kernel windows."""
    rows, p = fit.rows, fit.rows.n_curves
    nodes, to_user = fit.moments.mesh.nodes, rows.scaling.transform[:p, :p]
    moments = net_moments(fit, fit.moments.mesh)
    windows, local = fit_at(moments, fit.bandwidth, p, nodes)
    pooled = Pooled.build(moments, fit.bandwidth, nodes, target_mass(moments, windows))
    curves = local.solution[:, :p, 0]
    support = problem.support
    known = np.transpose(
        [support.known(curve, nodes, bridge=True) for curve in range(p)]
    )
    departures = (curves @ to_user.T - describe(fit, support)[0]) * known
    # Column l holds what curve l's departure is made of on the standardised scale.
    parts = np.linalg.inv(to_user) * departures[:, None]
    pull = np.einsum("tij,ti->j", parts, pooled.gradient(curves))
    form = np.empty((p + 1, p + 1))
    form[:p, :p] = np.tensordot(parts, pooled.gram @ parts, ([0, 1], [0, 1]))
    form[p, :p] = form[:p, p] = pull
    form[p, p] = pooled.rss(curves)
    return _criterion(form, fit, candidates)


def varying_penalty(nobs: int, share: Floats | float) -> Floats:
    """Return ``log(nh) / nh``, with h as a share of the index's range."""
    local = np.maximum(nobs * np.where(share > WIDEST, 0.5, share), np.e)
    return np.log(local) / local


def _criterion(form: Floats, fit: Fit, candidates: Candidates) -> Criterion:
    """Add the penalty to the curves' form, and gather the curves into terms."""
    rows = fit.rows
    notes = [FAR_ORIGIN] if rows.scaling.centre[: rows.n_curves].any() else []
    shares = fit.bandwidth_shares
    if shares.max() > WIDEST:
        notes.append(
            "At so wide a bandwidth the BIC would charge a curve no more than a "
            "constant, so its penalty is that for half of the index's range."
        )
    if not fit.has_bandwidth:
        notes.append(
            "The BIC is defined for kernel fits. This analogue uses the spline's "
            "curves, each charged as a Gaussian kernel of equal degrees of freedom."
        )
    varying = varying_penalty(rows.nobs, shares)
    constant = np.log(rows.nobs) / rows.nobs
    members = np.zeros((len(candidates.names) + 1, len(form)))
    members[:-1, :-1], members[-1, -1] = candidates.members, 1
    unit = 2 * np.log(rows.scaling.scale[-1])
    offset = varying.sum() + constant * rows.n_constants + unit
    savings = members[:-1, :-1] @ (varying - constant)
    return Criterion(members @ form @ members.T, savings, float(offset), tuple(notes))


@cache
def _subsets(size: int) -> Bools:
    return (np.arange(2**size)[:, None] >> np.arange(size) & 1).astype(bool)
