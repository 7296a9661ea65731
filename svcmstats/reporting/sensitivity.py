"""How a fit's criterion and curves respond to its smoothing."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from svcmstats._types import Floats
from svcmstats.design.index import DAYS_IN
from svcmstats.exceptions import IdentificationError, OptionError
from svcmstats.fitting.state import Fitted, estimate
from svcmstats.inference.risk import reml_profile
from svcmstats.kernel.engine import KernelFit
from svcmstats.kernel.validation import Validation
from svcmstats.spline.engine import SplineFit
from svcmstats.spline.search import NAMES

# Multiples of the bandwidth; the middle one is exactly 1.
MULTIPLES = 2.0 ** (np.arange(-12, 13) / 5)
# A spline's lambda goes as this power of its equivalent bandwidth (Silverman 1984).
POWER = 4


@dataclass(frozen=True)
class ScoreCurve:
    """A criterion's scores around the smoothing in use; NaN where it has none."""

    name: str
    xlabel: str
    at: Floats
    scores: Floats

    @property
    def used(self) -> tuple[float, float]:
        """The fit's own smoothing and score."""
        return self.at[len(self.at) // 2], self.scores[len(self.at) // 2]


def criterion_profile(state: Fitted) -> ScoreCurve:
    """Score the smoothing by the criterion that chose it, or that would have."""
    fit, problem = state.fit, state.problem
    scores: Floats
    if local := state.kernel_fit:
        index, kernel = problem.design.indices[0], local.bandwidth.kernel
        widths, name = local.bandwidth.width * MULTIPLES, "Leave-one-out error"
        if problem.absorber or problem.errors.groups:
            name, scores = (
                "Expected error",
                problem.bandwidth_risk(kernel).scores(widths),
            )
        else:
            scores = Validation(fit.rows, kernel, widths[0]).scores(widths)
        scores *= fit.rows.scaling.scale[-1] ** 2
        at, xlabel = widths * index.span, "Bandwidth"
        if index.kind != "numeric":
            unit = index.time_unit(local.bandwidth.width)
            at, xlabel = at / DAYS_IN[unit], f"Bandwidth ({unit}s)"
    else:
        assert isinstance(fit, SplineFit)
        keys = {words: key for key, words in NAMES.items()}
        words = fit.search.criterion if fit.search.criterion in keys else NAMES["reml"]
        at, scores = MULTIPLES**POWER, np.full(len(MULTIPLES), np.nan)
        for position, step in enumerate(np.log(at)):
            with suppress(np.linalg.LinAlgError):
                if keys[words] == "reml":
                    scores[position] = reml_profile(state.sandwich, step)
                else:
                    criterion = getattr(fit.criteria, keys[words])
                    scores[position] = criterion(fit.log_lambda + step)[0]
        scores -= np.nanmin(scores[np.isfinite(scores)], initial=np.inf)
        name = f"Rise in {words} (deviance scale)"
        xlabel = "Multiple of every lambda"
    return ScoreCurve(name, xlabel, at, np.where(np.isfinite(scores), scores, np.nan))


def neighbours(state: Fitted) -> dict[str, Fitted | None]:
    """Refit at half and twice the smoothing; None where that cannot be done."""
    fit, problem, given = state.fit, state.problem, state.options
    if isinstance(fit, KernelFit):
        widen = True if fit.bandwidth.min_rows else None
        choices = {
            f"{word} the bandwidth": replace(given, bw=multiple * state.bw, widen=widen)
            for word, multiple in [("Half", 0.5), ("Twice", 2.0)]
        }
    else:
        factor, lam = (
            2**POWER,
            pd.Series(state.lam, [n for _, n in state.design.penalties]),
        )
        choices = {
            label: replace(given, lam=lam * multiple, smoothing=None)
            for label, multiple in [
                (f"Lambda / {factor}", 1 / factor),
                (f"Lambda \N{MULTIPLICATION SIGN} {factor}", factor),
            ]
        }
    found: dict[str, Fitted | None] = dict.fromkeys(choices)
    for label, options in choices.items():
        with suppress(OptionError, IdentificationError):
            found[label] = estimate(problem, options)
    return found
