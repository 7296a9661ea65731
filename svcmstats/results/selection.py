"""The outcome of choosing which coefficients vary."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from svcmstats.fitting.error_options import expand_cluster
from svcmstats.reporting import selection as display
from svcmstats.results.results import SVCMResults, unwrap
from svcmstats.selection.choice import Choice
from svcmstats.selection.diagnostics import formula_with
from svcmstats.tidy.selection import terms_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from svcmstats.model import SVCM
    from svcmstats.reporting.document import Summary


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

    def __init__(self, model: SVCM, choice: Choice) -> None:
        self.model, self.criterion, self._choice = model, choice.criterion, choice
        self.varying, self.constant = choice.varying, choice.constant

    def __repr__(self) -> str:
        verdicts = f"varying {self.varying}, constant {self.constant}"
        return f"<Selection by {self.criterion!r}: {verdicts}>"

    @property
    def formula(self) -> str | None:
        """The chosen model, ready to paste; None for a model built from arrays."""
        return formula_with(self._choice.problem, self.varying)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The models that were compared, best first.

        Each has its ``varying`` and ``constant`` terms, its score as ``criterion``, and
        that score's ``difference`` from the best. For ``"robust"`` they are the chosen
        model and those that differ from it in one term, and the score is the log of
        the posterior odds against each.
        """
        return self._choice.ranking.table(self._choice.candidates)

    @cached_property
    def terms(self) -> pd.DataFrame:
        """A row for each candidate: whether it ``varies``, and by what ``margin``.

        The margin is the gap in score to the best model that treats the term otherwise,
        and is negative for constant terms. ``"robust"`` adds the log Bayes factor as
        ``evidence``, its ``strength`` in words, and the ``design_effect``: the variance
        of the term's curve under ``cov_type``, relative to the working model's.

        ``max_departure`` is how much variation the data cannot rule out: with 95%
        confidence, the coefficient is nowhere further than this from its average.
        """
        return terms_table(self._choice)

    @property
    def threshold(self) -> float | None:
        """The evidence above which ``"robust"`` lets a term vary; None otherwise."""
        evidence = self._choice.evidence
        return None if evidence is None else evidence.threshold

    @property
    def bw(self) -> Any:
        """The criterion's bandwidth in the index's units; None unless it has one."""
        width = self._choice.ranking.width
        if np.isnan(width):
            return None
        return self._choice.problem.design.indices[0].width_from_unit(width)

    def fit(self, method: str | None = None, **options: Any) -> SVCMResults:
        """Fit the chosen model, with the same rows, weights and covariance type.

        Whatever the criterion, the method is the spline unless the options say
        otherwise, and the smoothing is chosen afresh.

        The results' ``curves`` and ``plot`` take every candidate, constant or not.
        Their errors and limits, like those of averages, contrasts and marginal
        effects, are those of the model in which all candidates vary, and so hold
        whatever was chosen. ``params`` and ``predict`` take the chosen model as given.

        Parameters
        ----------
        method, **options
            As in `SVCM.fit`.

        Returns
        -------
        SVCMResults
        """
        from svcmstats.model import from_problem

        searched = self._choice.problem
        chosen = searched.with_varying(self.varying)
        options.setdefault("gls", chosen.gls)
        results = from_problem(chosen, type(self.model)).fit(method, **options)
        if chosen is not searched:
            state = unwrap(results)
            if state.problem is not chosen:  # the options changed the errors
                given = map(options.get, ("cluster", "cov_type", "cov_kwds"))
                searched = searched.with_errors(*expand_cluster(*given))
                searched = replace(searched, assumed=state.problem.assumed)
            state.searched = searched
        return results

    def summary(self, models: int = 5) -> Summary:
        """Summarise the verdict on each term, and the leading models.

        Parameters
        ----------
        models : int
            How many models to list.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            With ``as_text``, ``as_html``, ``as_latex``, ``as_csv`` and ``as_markdown``.
        """
        return display.summary(self._choice, self.terms, models)

    def plot(
        self, ax: Any = None, figsize: tuple[float, float] | None = None
    ) -> Figure:
        """Plot the evidence that each term varies, against the line that decides.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        figsize : tuple of float, optional

        Returns
        -------
        matplotlib.figure.Figure
        """
        return display.plot(self._choice, ax, figsize)
