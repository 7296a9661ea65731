"""Choosing which coefficients vary: the method, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from svcmstats.core.progress import working
from svcmstats.design.formula import curve_label
from svcmstats.design.identification import check_row_count
from svcmstats.exceptions import IdentificationError, OptionError, check_choice
from svcmstats.fitting.options import FitOptions
from svcmstats.fitting.problem import Problem, sparing_blas
from svcmstats.reporting import selection as display
from svcmstats.selection.bic import bic, bic_star
from svcmstats.selection.candidates import Candidates, Ranking
from svcmstats.selection.crossvalidation import modified_cv, simplified_cv
from svcmstats.selection.diagnostics import formula_with, strength
from svcmstats.selection.robust import Evidence, weigh
from svcmstats.selection.shrinkage import shrinkage

if TYPE_CHECKING:
    from svcmstats.model import SVCM
    from svcmstats.results.results import SVCMResults

_FORMS = {"bic": bic, "bic_star": bic_star}
_PATHS = {
    "simplified_cv": simplified_cv,
    "modified_cv": modified_cv,
    "shrinkage": shrinkage,
}
CRITERIA = ("robust", *_FORMS, *_PATHS)


@working("Selecting")
@sparing_blas
def select(
    self: SVCM,
    criterion: str | None = None,
    *,
    candidates: str = "vc",
    cov_type: str | None = None,
    cov_kwds: Mapping[str, Any] | None = None,
    bw: Any = None,
    kernel: str = FitOptions.kernel,
) -> Selection:
    """Choose which coefficients vary, and which are constant.

    Parameters
    ----------
    criterion : str, optional
        ``"robust"``, the default, finds a Bayes factor for each term under `cov_type`.
        The others assume independent errors and one index: Noh and Van Keilegom's
        ``"bic"`` and ``"bic_star"``, and reconstructions of the rules that they compare
        with, ``"simplified_cv"``, ``"modified_cv"`` and ``"shrinkage"``.
    candidates : {"vc", "all"}
        Whether only the ``vc`` terms may vary, or every term. A categorical term is
        chosen as a whole.
    cov_type, cov_kwds
        As in `fit`. `Selection.fit` keeps them.
    bw, kernel
        As in `fit`, for the criteria other than ``"robust"``, which has no bandwidth.

    Returns
    -------
    Selection

    References
    ----------
    Noh, H. and Van Keilegom, I. (2012). Efficient model selection in semivarying
    coefficient models. ISBA Discussion Paper 2012/25.

    Examples
    --------
    >>> import svcmstats as svcm
    >>> data = svcm.datasets.simulate("A", 200, c=2)
    >>> chosen = svcm.from_formula("y ~ vc(1 + x1 + x2 + x3, u)", data).select()
    >>> chosen.varying, chosen.formula
    (['x1'], 'y ~ vc(x1, u) + x2 + x3')
    >>> list(chosen.fit().params.index)
    ['Intercept', 'x2', 'x3']
    """
    given = "robust" if criterion is None else criterion
    criterion = check_choice("criterion", given, CRITERIA)
    scope = check_choice("candidates", candidates, ("vc", "all"))
    options = FitOptions(bw=bw, kernel=kernel)
    _check(self._problem, criterion, options)
    problem, held = self._problem.with_errors(cov_type, cov_kwds), list[str]()
    if scope == "all":
        problem, held = _free_all(problem)
    terms, evidence = Candidates.from_design(problem.design), None
    if criterion == "robust":
        evidence = weigh(problem, terms)
        ranking = evidence.rank()
    else:
        full = problem.fit_kernel(options)
        if criterion in _PATHS:
            ranking = _PATHS[criterion](problem, full, terms, options)
        else:
            ranking = _FORMS[criterion](problem, full, terms).rank()
            ranking = replace(ranking, width=full.bandwidth.width)
    return Selection(self, criterion, problem, terms, ranking, evidence, held)


class Selection:
    """The outcome of `SVCM.select`.

    Attributes
    ----------
    model : SVCM
        The model that was searched.
    criterion : str
    varying, constant : list of str
        The candidates, by verdict. A term that may vary with several indices is listed
        once for each, as ``vc(x, u)``.
    """

    def __init__(
        self,
        model: SVCM,
        criterion: str,
        problem: Problem,
        candidates: Candidates,
        ranking: Ranking,
        evidence: Evidence | None,
        held: list[str],
    ) -> None:
        self.model, self.criterion = model, criterion
        self._problem, self._candidates, self._ranking = problem, candidates, ranking
        self._evidence, self._held = evidence, held
        self.varying = candidates.named(ranking.models[0])
        self.constant = candidates.named(~ranking.models[0]) + held

    def __repr__(self) -> str:
        verdicts = f"varying {self.varying}, constant {self.constant}"
        return f"<Selection by {self.criterion!r}: {verdicts}>"

    @property
    def formula(self) -> str | None:
        """The chosen model, ready to paste; None for a model built from arrays."""
        return formula_with(self._problem, self.varying)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The models that were compared, best first.

        Each has its ``varying`` and ``constant`` terms, its score as ``criterion``, and
        that score's ``difference`` from the best. For ``"robust"`` they are the chosen
        model and those that differ from it in one term, and the score is the log of
        the posterior odds against each.
        """
        return self._ranking.table(self._candidates)

    @cached_property
    def terms(self) -> pd.DataFrame:
        """A row for each candidate: whether it ``varies``, and by what ``margin``.

        The margin is the gap in score to the best model that treats the term otherwise,
        and is negative for constant terms. ``"robust"`` adds the log Bayes factor as
        ``evidence``, its ``strength`` in words, and the ``design_effect``: the variance
        of the term's curve under ``cov_type``, relative to the classical one.
        """
        ranking, evidence = self._ranking, self._evidence
        columns: dict[str, Any] = {"varies": ranking.models[0]}
        columns["margin"] = ranking.margins
        if evidence is not None:
            columns["evidence"] = evidence.log_factors
            columns["strength"] = [strength(each) for each in evidence.log_factors]
            columns["design_effect"] = evidence.design_effects
        return pd.DataFrame(columns, pd.Index(self._candidates.names, name="term"))

    @property
    def threshold(self) -> float | None:
        """The evidence above which ``"robust"`` lets a term vary; None otherwise."""
        return None if self._evidence is None else self._evidence.threshold

    @property
    def bw(self) -> Any:
        """The criterion's bandwidth in the index's units; None unless it has one."""
        width = self._ranking.width
        if np.isnan(width):
            return None
        return self._problem.design.indices[0].width_from_unit(width)

    def fit(self, method: str | None = None, **options: Any) -> SVCMResults:
        """Fit the chosen model, with the same rows, weights and covariance type.

        The smoothing is chosen afresh. Errors and tests take the model as given: they
        do not allow for its having been selected.

        Parameters
        ----------
        method, **options
            As in `SVCM.fit`.

        Returns
        -------
        SVCMResults
        """
        chosen = self._problem.with_varying(self.varying)
        return self.model._from_problem(chosen).fit(method, **options)

    summary = display.summary
    plot = display.plot


def _check(problem: Problem, criterion: str, options: FitOptions) -> None:
    """Refuse models and options that the criterion cannot use."""
    if not problem.design.curves:
        raise OptionError(
            "select() needs an index, and the model has no vc term. Wrap the terms "
            "that may vary, as in 'y ~ vc(1 + x1 + x2, u)'."
        )
    if criterion == "robust" and (given := options.given(("bw", "kernel"))):
        raise OptionError(
            f"{given[0]} does not apply to criterion='robust', which uses no kernel. "
            "Leave it out, or choose another criterion such as 'bic'."
        )
    if criterion != "robust" and problem.features:
        raise OptionError(
            f"criterion={criterion!r} cannot judge a model with "
            f"{' and '.join(sorted(problem.features))}. Use criterion='robust'."
        )


def _free_all(problem: Problem) -> tuple[Problem, list[str]]:
    """Let the constant terms vary with every index; also return those that cannot."""
    design = problem.design
    free = [curve_label(c.term, design.indices[c.index].name) for c in design.curves]
    wanted = {
        curve_label(term, index.name): term
        for term in design.constant_terms
        for index in design.indices
    }
    lines = 2 * len(design.curves) + (1 + len(design.indices)) * len(design.constants)
    check_row_count(design.nobs, 0, lines)
    try:
        return problem.with_varying([*free, *wanted]), []
    except IdentificationError:
        held = []
    for label, term in wanted.items():
        try:
            problem.with_varying([*free, label])
            free.append(label)
        except IdentificationError:
            held.append(term if len(design.indices) == 1 else label)
    return problem.with_varying(free), held
