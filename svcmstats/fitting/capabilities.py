"""Which method fits which features of a model, and which features go together."""

from __future__ import annotations

from itertools import combinations

from svcmstats.design import Design
from svcmstats.exceptions import OptionError
from svcmstats.layers.outcome import Outcome

# The keyword that gives a model each of these features.
KEYWORDS = {
    "fixed effects": "absorb",
    "instruments": "endogenous",
    "a family": "family",
    "a quantile": "quantile",
}
METHOD_FEATURES = {
    "local_linear": {"fixed effects"},
    "spline": {"several indices", "no vc term", *KEYWORDS},
}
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
        "several indices": len(design.indices) > 1,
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
