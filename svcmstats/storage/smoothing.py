"""The smoothing that a fit ended on, and a refit that searches for nothing."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svcmstats.core.fit import Fit, Search
from svcmstats.core.rows import Rows
from svcmstats.fitting.options import FitOptions, knots_in_units
from svcmstats.fitting.problem import Problem
from svcmstats.inference.correlation import Correlation
from svcmstats.inference.whitened import WhitenedRegression
from svcmstats.kernel.engine import KernelFit
from svcmstats.kernel.windows import KERNELS, Bandwidth
from svcmstats.spline.engine import SplineFit, SplineOptions
from svcmstats.storage.values import Record, pack_value, unpack_value


def describe_smoothing(problem: Problem, options: FitOptions, fit: Fit) -> Record:
    """Return the method and its smoothing, with each index mapped to [0, 1]."""
    search, curves = fit.search, problem.design.curves
    record: Record = {
        "chosen_by": search.criterion,
        "bound": search.bound,
        "converged": bool(search.converged),
    }
    if isinstance(fit, KernelFit):
        return record | {
            "method": "local_linear",
            "kernel": fit.bandwidth.kernel.name,
            "estimator": fit.estimator,
            "bandwidth": float(fit.bandwidth.width),
            "min_rows": int(fit.bandwidth.min_rows),
            "given_bw": float(options.bw) if isinstance(options.bw, float) else None,
        }
    if problem.gls:
        record["gls"] = _describe_gls(problem, fit)
    if not curves:
        return record | {"method": "linear"}
    assert isinstance(fit, SplineFit)
    lams = [
        [*map(pack_value, fit.lam[fit.system.owners == c])] for c in range(len(curves))
    ]
    return record | {
        "method": "spline",
        "curves": [
            {"label": curve.label, "lam": lam if len(lam) > 1 else lam[0], **own}
            for curve, lam, own in zip(curves, lams, fit.records, strict=True)
        ],
        "given_knots": options.knots is not None,
        "smoothing": options.smoothing,
    }


def _describe_gls(problem: Problem, fit: Fit) -> Record:
    """Return the weights and the correlation, which a later release might not find."""
    precision, regression = fit.rows.precision, getattr(fit, "regression", None)
    record: Record = {"weights": None, "correlation": None}
    if precision is not None:
        record["weights"] = fit.rows.unsort(precision)
    if isinstance(regression, WhitenedRegression):
        found, names = regression.correlation, [g.name for g in problem.errors.groups]
        record["correlation"] = {
            "groups": names.index(found.groups.name),
            "inflation": found.inflation,
            "persistence": found.persistence,
        }
    return record


def refit(problem: Problem, record: Record) -> tuple[FitOptions, Fit]:
    """Fit at the stored smoothing; also return the options for refits near it."""
    options = _read_options(problem, record)
    parts = problem.source, problem.assumed, problem.outcome, problem.prepared
    fit = _Settled(*parts, record).fit(options)
    search = Search(record["chosen_by"], record["bound"], record["converged"])
    return options, replace(fit, search=search)


def _read_options(problem: Problem, record: Record) -> FitOptions:
    method, design = record["method"], problem.design
    if method == "linear":
        return FitOptions()
    if method == "local_linear":
        return FitOptions(
            method, record["given_bw"], record["kernel"], record["estimator"]
        )
    knots = knots_in_units(design, record["curves"]) if record["given_knots"] else None
    return FitOptions(method, knots=knots, smoothing=record["smoothing"])


@dataclass(frozen=True, eq=False)
class _Settled(Problem):
    """A problem whose searches for the smoothing give the stored answers."""

    record: Record

    def bandwidth(self, options: FitOptions) -> tuple[Bandwidth, Search]:
        width, min_rows = self.record["bandwidth"], self.record["min_rows"]
        kernel, spread = KERNELS[options.kernel], self.rows.spreads[0]
        return Bandwidth(kernel, width, spread, min_rows), Search()

    def gls_weighting(self) -> tuple[Rows, Correlation | None]:
        weights, stored = (
            self.record["gls"]["weights"],
            self.record["gls"]["correlation"],
        )
        rows, correlation = self.rows, None
        if stored is not None:
            groups = self.errors.groups[stored["groups"]]
            found = next(
                c for c in self.errors.correlations(rows) if c.groups is groups
            )
            correlation = replace(
                found, inflation=stored["inflation"], persistence=stored["persistence"]
            )
        if weights is not None:
            rows = rows.reweighted(lambda own: 1 / weights[own.order])
        return rows, correlation

    def spline_options(self, options: FitOptions) -> SplineOptions:
        chosen = super().spline_options(replace(options, knots=None))
        if not self.design.curves:
            return chosen
        curves = self.record["curves"]
        lams = [c["lam"] if isinstance(c["lam"], list) else [c["lam"]] for c in curves]
        return replace(
            chosen,
            lam=np.array(
                [unpack_value(each) for own in lams for each in own], dtype=float
            ),
            records=curves,
        )
