"""The check loss of quantile regression, smoothed by convolution.

Smoothing it with a Gaussian kernel (Fernandes, Guerre and Horta 2021) gives it the two
derivatives that Newton's method needs. The estimates use a narrow kernel, which leaves
them next to the exact ones. Their errors rest on the response's density at the
quantile, for which a wide one is steadier (Powell 1991).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from svcmstats._types import Floats
from svcmstats.core.rows import Rows
from svcmstats.design import Design
from svcmstats.design.columns import count
from svcmstats.exceptions import IdentificationError
from svcmstats.layers.lost_terms import n_unpenalised
from svcmstats.layers.reweighted import Loss, Reweighted
from svcmstats.spline.engine import finish
from svcmstats.spline.regression import Chooser, Regression, Smoothed
from svcmstats.spline.system import System

# The width of the loss's kernel, relative to that of the density's.
NARROW = 0.05
# The density's kernel estimate counts for half at this many rows for each parameter.
ROWS_FOR_HALF = 100
# With fewer rows than this in the tail for each parameter, errors are not normal.
THIN_TAIL = 3


@dataclass(frozen=True, eq=False)
class CheckLoss(Loss):
    """The smoothed loss, over the typical density, which puts it on a square's scale.

    Attributes
    ----------
    widths : ndarray of shape (n,)
        The kernel's standard deviation in each row.
    """

    y: Floats
    quantile: float
    weights: Floats | float
    widths: Floats
    density: float
    information: Floats

    def total(self, predictor: Floats) -> float:
        """Return twice the weighted loss."""
        t = (self.y - predictor) / self.widths
        losses = self.widths * (_normal(t) + t * (self.quantile - special.ndtr(-t)))
        return 2 * float(np.sum(self.weights * losses)) / self.density

    def slopes(self, predictor: Floats) -> tuple[Floats, Floats]:
        """Return the score, and a curvature that is nowhere quite zero."""
        t = (self.y - predictor) / self.widths
        curvature = _normal(t) / (self.widths * self.density) + 1e-3 * self.information
        return (self.quantile - special.ndtr(-t)) / self.density, curvature

    def score_sizes(self, score: Floats) -> Floats:
        """Return the spread that every score has."""
        return np.full(len(score), np.sqrt(np.mean(score**2)))

    def check_direction(
        self, found: Smoothed, predictor: Floats, moves: Floats
    ) -> None:
        """Allow any move: this loss always has a minimum."""


def check_tail(rows: Rows, quantile: float) -> None:
    """Refuse a quantile with fewer rows beyond it than the model has parameters."""
    beyond, parameters = _tail(rows, quantile)
    if beyond < parameters:
        raise IdentificationError(
            f"Only about {beyond:.2g} of the {rows.nobs:,} rows lie beyond "
            f"quantile={quantile:g}, and the model has at least {parameters} "
            "parameters. Use a quantile nearer 0.5, fewer terms or more rows."
        )


def doubts(design: Design, rows: Rows, quantile: float, fitted: Floats) -> list[str]:
    """Say if a thin tail or tied responses undermine a quantile fit's errors."""
    messages = []
    beyond, parameters = _tail(rows, quantile)
    if beyond < THIN_TAIL * parameters:
        messages.append(
            f"Only about {beyond:.0f} rows lie beyond quantile {quantile:g}, "
            f"for at least {parameters} parameters. The intervals may be too narrow."
        )
    size = design.nobs // 5
    near = design.y[np.argpartition(np.abs(design.y - fitted), size)[:size]]
    if size >= 10 and (distinct := len(np.unique(near))) <= min(size / 5, 10):
        messages.append(
            f"Near the fitted quantile, {design.response} has only "
            f"{count(distinct, 'distinct value')}. The errors assume no ties, and are "
            "unreliable here; consider family='poisson' for counts."
        )
    return messages


def _tail(rows: Rows, quantile: float) -> tuple[float, int]:
    """Return the rows expected in the nearer tail, and the unpenalised parameters."""
    return rows.nobs * min(quantile, 1 - quantile), n_unpenalised(rows)


def fit_pilot(system: System, quantile: float, choose: Chooser) -> tuple[Loss, Floats]:
    """Return the loss with its widths and densities set, and a predictor to start from.

    The residuals' spread sets the widths, and the widths a better fit, in turn.
    """
    rows = system.rows
    y, weights = rows.y / rows.roots, 1.0 if rows.weights is None else rows.weights

    def regress(values: Floats) -> Smoothed:
        columns = np.vstack([rows.columns[:-1], values * rows.roots])
        return Regression(replace(system, rows=rows.with_columns(columns))).smooth(
            choose
        )

    def smooth(values: Floats) -> Floats:
        found = regress(values)
        return found.regression.predictor(found.solution.coefficients)

    low, high = np.quantile(y, [0.05, 0.95])
    first = finish(regress(y.clip(2 * low - high, 2 * high - low) if high > low else y))
    predictor = first.regression.predictor(first.solution.coefficients)
    # The few rows of a rare level are fitted closely, whatever their spread.
    telling = 1 / (1 + (first.leverage / 0.15) ** 4)
    floor, last = 1e-6 * (high - low or 1.0), np.inf
    predictor += np.quantile(y - predictor, quantile)
    for _ in range(12):
        spreads = _spreads(y - predictor, telling, smooth)
        width = max(_width((y - predictor) / spreads, quantile), floor)
        density = float(np.mean(_kernel(y - predictor, width * spreads)))
        loss = CheckLoss(y, quantile, weights, width * spreads, density, 1 / spreads)
        search = Reweighted(system, loss, predictor, tolerance=1.0)
        found, predictor = search.smooth(choose), search.current
        if width > 0.75 * last:
            break
        last = width

    # A fit draws near residuals to zero, so the density is that of left-out ones.
    solution = found.solution
    _, leverage = found.regression.residuals_and_leverage(
        solution.coefficients, solution.inverse
    )
    score, curvature = loss.slopes(predictor)
    reach = leverage * spreads
    residuals = y - predictor + score * reach / np.maximum(1 - reach * curvature, 0.5)
    # The wide kernel has moved the pilot outwards, which the narrow one will not.
    shift = spreads * np.quantile(residuals / spreads, quantile)
    widths = spreads * max(_width(residuals / spreads, quantile), floor)
    kernel = _kernel(residuals - shift, widths)
    typical = np.mean(kernel * spreads)
    # Where few rows fall within the kernel, lean on the model of the spreads.
    within = np.sum(kernel * widths) * np.sqrt(2 * np.pi)
    trust = within / (within + ROWS_FOR_HALF * leverage.sum())
    densities = trust * kernel + (1 - trust) * typical / spreads
    density = float(densities.mean())
    loss = CheckLoss(
        y, quantile, weights, NARROW * widths, density, densities / density
    )
    return loss, predictor + shift


def _spreads(
    residuals: Floats, telling: Floats, smooth: Callable[[Floats], Floats]
) -> Floats:
    """Return each row's error spread, roughly, relative to the typical one."""
    sizes = np.abs(residuals)
    typical = np.median(sizes) or sizes.mean() or 1.0
    logs = np.log((sizes / typical).clip(0, 30) + 0.1)
    return np.exp(smooth(telling * (logs - logs.mean())).clip(-2.5, 2.5))


def _width(residuals: Floats, quantile: float) -> float:
    """Return a kernel width to span Hall and Sheather's (1988) range of ranks."""
    z = special.ndtri(quantile)
    reach = (1.96**2 * 1.5 * _normal(z) ** 2 / (2 * z**2 + 1) / len(residuals)) ** (
        1 / 3
    )
    reach = min(reach, 0.9 * quantile, 0.9 * (1 - quantile))
    low, high, first, last = np.quantile(
        residuals, [quantile - reach, quantile + reach, 0.05, 0.95]
    )
    # Tied responses can leave no range at all.
    return float(max(0.4 * (high - low), 0.1 * reach * (last - first)))


def _kernel(residuals: Floats, widths: Floats) -> Floats:
    return _normal(residuals / widths) / widths


def _normal(t: Floats) -> Floats:
    return np.exp(-0.5 * np.minimum(t * t, 1400)) / np.sqrt(2 * np.pi)
