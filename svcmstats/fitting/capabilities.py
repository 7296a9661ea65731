"""Which method fits which features of a model, and which features go together."""

from __future__ import annotations

from itertools import combinations

from svcmstats.design import Design
from svcmstats.exceptions import OptionError, check_choice
from svcmstats.fitting.options import FitOptions
from svcmstats.layers.outcome import Outcome

# The keyword that gives a model each of these features.
KEYWORDS = {
    "fixed effects": "absorb",
    "instruments": "endogenous",
    "a family": "family",
    "a quantile": "quantile",
}
METHOD_OPTIONS = {
    "local_linear": ("bw", "kernel", "estimator", "widen"),
    "spline": ("lam", "knots", "smoothing"),
}
# The spline fits every feature.
LOCAL_LINEAR_FEATURES = {"fixed effects"}
# The pairs that no method fits, and what to do instead.
CONFLICTS = {
    ("fixed effects", "a family"): (
        "Except in a Poisson model with the log link, estimating many effects biases "
        "the slopes. Enter a factor with few levels in the formula, as C(g), or drop "
        "family for a linear model."
    ),
    ("fixed effects", "a quantile"): (
        "Estimating many effects biases a quantile's slopes. Enter a factor with few "
        "levels in the formula, as C(g)."
    ),
    ("instruments", "a family"): (
        "Two-stage least squares needs a linear model. Drop family."
    ),
    ("instruments", "a quantile"): (
        "Two-stage least squares estimates a mean. Drop quantile."
    ),
    ("a family", "a quantile"): (
        "A family describes the mean. For quantiles on another scale, transform the "
        "response, as in np.log(y)."
    ),
}


def find_features(design: Design, outcome: Outcome) -> set[str]:
    """Return the model's features that not every method or criterion supports."""
    has = {
        "several indices": len({curve.indices for curve in design.curves}) > 1,
        "breaks=": any(curve.breaks for curve in design.curves),
        "ref=": any(curve.ref is not None for curve in design.curves),
        "period=": any(curve.cyclic for curve in design.curves),
        "a surface": any(curve.is_surface for curve in design.curves),
        "no vc term": not design.curves,
        "fixed effects": design.absorbed,
        "instruments": design.endogenous,
        "a family": outcome.family,
        "a quantile": outcome.quantile,
    }
    return {feature for feature, present in has.items() if present}


def check_features(design: Design, outcome: Outcome) -> None:
    """Refuse features that do not go together."""
    features = find_features(design, outcome)
    for pair in combinations([each for each in KEYWORDS if each in features], 2):
        poisson = pair == ("fixed effects", "a family") and outcome.is_multiplicative
        if pair in CONFLICTS and not poisson:
            first, second = (KEYWORDS[each] for each in pair)
            raise OptionError(
                f"{first} cannot be combined with {second}. {CONFLICTS[pair]}"
            )


def find_method(options: FitOptions, features: set[str]) -> str:
    """Return the method that is named, else that of the options, else the spline."""
    given = {
        method: found[0]
        for method, names in METHOD_OPTIONS.items()
        if (found := options.given(names))
    }
    method = "local_linear" if "local_linear" in given else "spline"
    if options.method is not None:
        method = check_choice("method", options.method, tuple(METHOD_OPTIONS))
    if "no vc term" in features:
        for name in given.values():
            raise OptionError(f"{name} does not apply: no coefficient varies.")
        return "spline"
    if lacking := " or ".join(sorted(features - LOCAL_LINEAR_FEATURES)):
        if options.method == "local_linear":
            raise OptionError(
                f"method='local_linear' cannot fit a model with {lacking}. Use "
                "method='spline'."
            )
        if name := given.get("local_linear", ""):
            raise OptionError(
                f"{name} is an option of method='local_linear', which cannot fit "
                f"{lacking}. Leave it out; {_takes('spline')}."
            )
    if options.method is None and len(given) > 1:
        raise OptionError(
            f"{' and '.join(given.values())} are options of different methods. Leave "
            f"out one of them: {_takes('local_linear')}; {_takes('spline')}."
        )
    for other, name in given.items():
        if other != method:
            raise OptionError(
                f"{name} is an option of method={other!r}. Pass method={other!r}; "
                f"{_takes(method)}."
            )
    return method


def _takes(method: str) -> str:
    return f"method={method!r} takes {', '.join(METHOD_OPTIONS[method])}"
