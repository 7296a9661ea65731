"""The results' summary, plots and report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from svcmstats._types import Terms
from svcmstats.exceptions import OptionError, check_choice
from svcmstats.fitting.options import Default
from svcmstats.fitting.state import Fitted
from svcmstats.reporting.comparison import plot_quantiles
from svcmstats.reporting.summary import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from svcmstats.reporting.document import Summary
    from svcmstats.reporting.index_axis import Scale

_BOTH = Default("both")


class Figures:
    """What shows a fit to a reader."""

    _state: Fitted

    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> Summary:
        """Summarise the fit, its constants, its curves and the evidence that they vary.

        Parameters
        ----------
        yname : str, optional
            Another name for the response.
        xname : sequence of str, optional
            Other names for the constant coefficients.
        title : str, optional
        alpha : float
            One less the confidence level of the constants' intervals.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            With ``as_text``, ``as_html``, ``as_latex``, ``as_csv`` and ``as_markdown``.

        Examples
        --------
        >>> import svcmstats as svcm
        >>> boston = svcm.datasets.boston.load()
        >>> res = svcm.from_formula("MEDV ~ vc(1 + RM, LSTAT) + PTRATIO", boston).fit()
        >>> [table.title for table in res.summary().tables[1:]]
        ['Constant coefficients', 'Varying coefficients', 'Does each coefficient vary?']
        """
        return summary(self._state, yname, xname, title, alpha)

    def plot(
        self,
        terms: Terms = None,
        *,
        band: str | None = _BOTH,
        alpha: float = 0.05,
        deriv: int = 0,
        at: Any = None,
        constant: bool | None = None,
        linear: bool = False,
        bins: Any = None,
        overlay: bool = False,
        scale: str = "link",
        distribution: bool = True,
        original_scale: Scale = False,
        labels: Mapping[str, str] | None = None,
        legend: bool = True,
        ax: Any = None,
        ncols: int | None = None,
        figsize: tuple[float, float] | None = None,
    ) -> Figure:
        """Plot each varying coefficient against its index, in the current style.

        Parameters
        ----------
        terms : str or sequence of str, optional
            Curves or expressions as in `curves`, a panel each. The default is every
            curve and, after a selection, every candidate.
        band : {"both", "pointwise", "simultaneous", None}
            An overlay has one kind, by default the pointwise.
        alpha, deriv, at
            As in `curves`. An index with at most 8 values is drawn as points at those.
        constant : bool, optional
            Draw the estimate from a refit in which only this term is held constant.
            The default is to draw it, unless `linear` or `overlay` is set.
        linear : bool
            Draw the line from the model of linear interactions, ``y ~ x * u``.
        bins : int or array_like, optional
            Draw the binning estimator, with its limits, in so many equally filled bins
            of the index, or in bins that part at these values.
        overlay : bool
            Put the curves on one axis. Unless `terms` names it, the intercept is left
            out of a model with several other curves.
        scale : {"link", "response"}
            With a family, ``"response"`` draws a slope as its `marginal_effects`, and
            the intercept as the mean response at the regressors' means.
        distribution : bool
            Draw a histogram of the index along the axis, split by a binary regressor.
        original_scale : bool or callable
            Show an index such as ``np.log(income)`` in the units of ``income``. For
            transforms other than roots and logarithms, give the inverse function.
        labels : mapping, optional
            Words to show for columns or terms, such as ``{"RM": "rooms"}``.
        legend : bool
            Draw the legend.
        ax : Axes, array of Axes or Figure, optional
            An Axes for each curve, or an empty figure or subfigure to fill.
        ncols : int, optional
            The panels in each row.
        figsize : (float, float), optional
            The width and height in inches.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import svcmstats as svcm
        >>> boston = svcm.datasets.boston.load()
        >>> res = svcm.from_formula("MEDV ~ vc(1 + RM, np.log(LSTAT))", boston).fit()
        >>> figure = res.plot(original_scale=True, labels={"RM": "rooms"})
        >>> figure.axes[1].get_ylabel(), figure.axes[1].get_xlabel()
        ('Coefficient on rooms', 'LSTAT')
        """
        from svcmstats.reporting.curve_plot import Look, plot
        from svcmstats.reporting.response_plot import plot_response

        look = Look(original_scale, labels, legend, ax, ncols, figsize, distribution)
        more: dict[str, Any] = {
            "constant": constant,
            "linear": linear,
            "bins": bins,
            "overlay": overlay,
        }
        if check_choice("scale", scale, ("link", "response")) == "link":
            return plot(
                self._state, look, terms, band, alpha, deriv, at, *more.values()
            )
        for name, value in (more | {"deriv": deriv}).items():
            if np.ndim(value) or value:
                raise OptionError(f"{name} is for the link's scale. Leave it out.")
        return plot_response(self._state, look, terms, band, alpha, at)

    def plot_diagnostics(
        self,
        *,
        original_scale: Scale = False,
        labels: Mapping[str, str] | None = None,
        legend: bool = True,
        ax: Any = None,
        ncols: int | None = None,
        figsize: tuple[float, float] | None = None,
    ) -> Figure:
        """Plot the standardised residuals, to check the model's form and its errors.

        The panels show them against the fitted values, each index and each regressor
        whose coefficient varies, their size against the fitted values, their normal
        quantiles, their leverage, and under HAC errors their autocorrelation.

        A family has Pearson residuals, and no normal quantiles. A quantile fit shows
        only whether the right share of rows lies below it, so it has no sizes either.

        Parameters
        ----------
        original_scale, labels, legend, ax, ncols, figsize
            As in `plot`.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import svcmstats as svcm
        >>> boston = svcm.datasets.boston.load()
        >>> res = svcm.from_formula("MEDV ~ vc(1 + RM, LSTAT)", boston).fit()
        >>> len(res.plot_diagnostics().axes)
        6
        """
        from svcmstats.reporting.diagnostic_plots import Look, plot_diagnostics

        look = Look(original_scale, labels, legend, ax, ncols, figsize)
        return plot_diagnostics(self._state, look)

    def plot_smoothing(
        self,
        terms: Terms = None,
        *,
        original_scale: Scale = False,
        labels: Mapping[str, str] | None = None,
        legend: bool = True,
        ax: Any = None,
        ncols: int | None = None,
        figsize: tuple[float, float] | None = None,
    ) -> Figure:
        """Plot the smoothing criterion, and the curves at half and twice the smoothing.

        The first panel holds the criterion, and each other one a curve. A spline's
        equivalent bandwidth goes as the fourth root of lambda, so its lambdas are
        divided and multiplied by 16.

        Parameters
        ----------
        terms : str or sequence of str, optional
            The curves to draw. The default is all of them.
        original_scale, labels, legend, ax, ncols, figsize
            As in `plot`.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import svcmstats as svcm
        >>> boston = svcm.datasets.boston.load()
        >>> res = svcm.from_formula("MEDV ~ vc(1 + RM, LSTAT)", boston).fit()
        >>> res.plot_smoothing("RM").axes[0].get_xlabel()
        'Multiple of every lambda'
        """
        from svcmstats.reporting.diagnostic_plots import Look, plot_smoothing

        look = Look(original_scale, labels, legend, ax, ncols, figsize)
        return plot_smoothing(self._state, look, terms)

    def plot_marginal_effects(
        self,
        variable: Terms = None,
        *,
        at: Any = None,
        where: Any = None,
        band: str | None = "both",
        alpha: float = 0.05,
        dummy: bool = True,
        distribution: bool = True,
        original_scale: Scale = False,
        labels: Mapping[str, str] | None = None,
        legend: bool = True,
        ax: Any = None,
        ncols: int | None = None,
        figsize: tuple[float, float] | None = None,
    ) -> Figure:
        """Plot `marginal_effects` along the index, a panel for each.

        Parameters
        ----------
        variable, at, where, dummy
            As in `marginal_effects`.
        band, alpha, distribution, original_scale, labels, legend, ax, ncols, figsize
            As in `plot`.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import svcmstats as svcm
        >>> card = svcm.datasets.card.load()
        >>> formula = "I(educ > 12) ~ vc(1 + nearc4, exper) + black + south"
        >>> res = svcm.from_formula(formula, card, family="logit").fit()
        >>> res.plot_marginal_effects().axes[0].get_ylabel()
        'Marginal effect of nearc4'
        """
        from svcmstats.reporting.response_plot import Look, plot_marginal_effects

        look = Look(original_scale, labels, legend, ax, ncols, figsize, distribution)
        return plot_marginal_effects(
            self._state, look, variable, at, where, band, alpha, dummy
        )

    def plot_quantiles(
        self,
        quantiles: Sequence[float] = (0.1, 0.5, 0.9),
        terms: Terms = None,
        **options: Any,
    ) -> Figure:
        """Refit a quantile model at several quantiles, and overlay their curves.

        Each fit has this one's rows, errors and options. They are fitted apart, so
        their predictions can cross.

        Parameters
        ----------
        quantiles : sequence of float
        terms, **options
            As in `plot`, with one kind of ``band`` at most.

        Examples
        --------
        >>> import svcmstats as svcm
        >>> engel = svcm.datasets.engel.load()
        >>> model = svcm.from_formula("foodexp ~ vc(1, income)", engel, quantile=0.5)
        >>> [t.get_text() for t in model.fit().plot_quantiles().legends[0].texts][:3]
        ['Quantile 0.1', 'Quantile 0.5', 'Quantile 0.9']
        """
        return plot_quantiles(self._state, quantiles, terms, **options)

    def report(
        self,
        path: str | PathLike[str],
        *,
        title: str = "Semivarying coefficient model",
        alpha: float = 0.05,
        original_scale: Scale = False,
        labels: Mapping[str, str] | None = None,
    ) -> Path:
        """Write the model, estimates, curves, evidence and diagnostics as an HTML file.

        The page holds its own figures, runs no script and needs no network.

        Parameters
        ----------
        path : str or path-like
        title : str
        alpha : float
            One less the confidence level of the estimates and the curves.
        original_scale, labels
            For the figures, as in `plot`.

        Returns
        -------
        pathlib.Path

        Examples
        --------
        >>> import tempfile
        >>> import svcmstats as svcm
        >>> boston = svcm.datasets.boston.load()
        >>> res = svcm.from_formula("MEDV ~ vc(1 + RM, LSTAT)", boston).fit()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     res.report(f"{folder}/fit.html").name
        'fit.html'
        """
        from svcmstats.reporting.report import Look, report

        return report(self._state, path, title, alpha, Look(original_scale, labels))
