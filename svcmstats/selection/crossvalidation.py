"""The two cross-validation rules of Xia, Zhang and Tong (2004), reconstructed."""

from dataclasses import replace

import numpy as np

from svcmstats._types import Bools
from svcmstats.core.fit import Fit
from svcmstats.core.progress import progress
from svcmstats.fitting.options import FitOptions
from svcmstats.fitting.problem import Problem
from svcmstats.kernel.engine import KernelFit
from svcmstats.kernel.validation import Validation
from svcmstats.selection.bic import RSS_FLOOR, bic
from svcmstats.selection.candidates import Candidates, Ranking


def simplified_cv(
    problem: Problem, full: KernelFit, candidates: Candidates, options: FitOptions
) -> Ranking:
    """Make the flattest term constant, again and again, and score each model.

    The score is the log of the leave-one-out error of the model's semi-local fit, at
    its own bandwidth.
    """
    bandwidth = full.bandwidth
    scored = Validation(full.rows, bandwidth.kernel, bandwidth.width)
    floor = RSS_FLOOR * full.rows.scaling.scale[-1] ** 2
    options = replace(options, estimator="semilocal")
    varying = np.ones(len(candidates.names), dtype=bool)
    models, errors = list[Bools](), list[float]()
    with progress(len(varying), "Cross-validating") as bar:
        while varying.any():
            model = problem.with_varying(candidates.named(varying))
            fit = model.fit_kernel(options) if models or len(full.constants) else full
            models.append(varying.copy())
            errors.append(_left_out_error(fit, scored))
            left = Candidates.from_design(model.design)
            squares = bic(model, fit, left).form.diagonal()[:-1]
            flattest = np.argmin(squares / np.bincount(left.term_of))
            varying[candidates.names.index(left.names[flattest])] = False
            bar.update()
    errors.append(_left_out_error(problem.with_varying([]).fit(FitOptions()), scored))
    scores = np.log(np.maximum(errors, floor))
    return Ranking.sort(np.array([*models, varying]), scores, "flattest term first")


def modified_cv(
    problem: Problem, full: KernelFit, candidates: Candidates, options: FitOptions
) -> Ranking:
    """Add ``log(n) / n`` for each curve to the scores of `simplified_cv`."""
    path = simplified_cv(problem, full, candidates, options)
    return penalise(path, candidates, full.rows.nobs)


def penalise(path: Ranking, candidates: Candidates, nobs: int) -> Ranking:
    """Charge each model for its curves, by more than a needless one gains by luck."""
    curves = path.models @ np.bincount(candidates.term_of)
    scores = path.scores + curves * np.log(nobs) / nobs
    return Ranking.sort(path.models, scores, path.search)


def _left_out_error(fit: Fit, full: Validation) -> float:
    """Return the mean squared leave-one-out error on the rows that `full` scores."""

    def work() -> tuple[float, int]:
        # A row that is fitted exactly, such as a category's only one, has none.
        spare = np.where(np.abs(1 - fit.leverage) > 1e-8, 1 - fit.leverage, np.inf)
        errors = fit.rows.unsort(fit.residuals / spare)[full.rows.order[full.scored]]
        return float(errors @ errors), len(errors)

    squares, count = fit.rows.total(work)
    return float(squares / count * fit.rows.scaling.scale[-1] ** 2)
