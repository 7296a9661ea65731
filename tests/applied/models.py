"""The models that several test files fit to the stored panel."""

import numpy as np

import svcmstats as svcm

TERMS = "vc(1 + x, u) + z"
# The same model once its curves are lines; c is u - 0.5.
LINES = "x * c + z"
STRAIGHT = {"spline": {"lam": 1e12}, "local_linear": {"bw": 1e5}}
IV = {"endogenous": "x", "instruments": "w1 + w2"}
MODELS = {
    "effects": ("y", {"absorb": "unit + period"}),
    "instruments": ("y", IV),
    "instruments and effects": ("y", IV | {"absorb": "unit + period"}),
    "logit": ("binary", {"family": "logit"}),
    "probit": ("binary", {"family": "probit"}),
    "poisson": ("count", {"family": "poisson", "offset": "np.log(weight)"}),
    "poisson and effects": ("count", {"family": "poisson", "absorb": "unit"}),
    "gamma": ("positive", {"family": "gamma"}),
    "quantile": ("y", {"quantile": 0.75}),
}


def build(name, data, terms=TERMS, **more):
    response, keywords = MODELS[name]
    return svcm.from_formula(f"{response} ~ {terms}", data, **keywords | more)


def as_lines(res):
    """Return the estimates and errors of x, x:c and z."""
    curves = [res.curves("x", 0.5, deriv=deriv).iloc[0] for deriv in (0, 1)]
    rows = [(each.estimate, each.se) for each in curves]
    return np.array([*rows, (res.params.z, res.bse.z)]).T


def everything(res):
    """Return the constants and the curves, with all their errors."""
    curves = res.curves(at=np.linspace(0.1, 0.9, 5))
    return np.hstack([res.params.z, res.bse.z, curves.estimate, curves.se])
