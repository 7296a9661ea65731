"""The simulation designs of Noh and Van Keilegom (2012, section 4.1)."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from svcmstats.exceptions import OptionError, check_choice

MODELS = ("A", "B.1", "B.2", "B.3")


def simulate(
    model: str = "B.2", n: int = 400, *, c: float = 1.0, rng: Any = 0
) -> pd.DataFrame:
    """Draw a sample from one of Noh and Van Keilegom's designs.

    The index is uniform on [0, 1], and the errors are normal. Model A has three
    independent standard normal regressors, and errors with standard deviation 0.2.
    In the B models x1 is the constant 1, x2 to x7 are standard normal with
    correlation ``0.5 ** abs(i - j)``, and the errors have standard deviation 0.5.

    Parameters
    ----------
    model : {"A", "B.1", "B.2", "B.3"}
    n : int
        The number of rows.
    c : float
        For Model A only: how far the coefficient of x1 departs from a constant.
    rng : int or numpy.random.Generator

    Returns
    -------
    DataFrame
        The columns ``y``, ``u`` and ``x1`` to ``x3`` or ``x7``.

    References
    ----------
    Noh, H. and Van Keilegom, I. (2012). Efficient model selection in semivarying
    coefficient models. ISBA Discussion Paper 2012/25, section 4.1.

    Examples
    --------
    >>> from svcmstats import datasets
    >>> list(datasets.simulate("A", n=50, c=2))
    ['y', 'u', 'x1', 'x2', 'x3']
    """
    model = check_choice("model", model, MODELS)
    if not isinstance(n, Integral) or n < 1:
        raise OptionError(f"n={n!r} is not valid. It must be a positive integer.")
    generator = np.random.default_rng(rng)
    u = generator.random(n)
    coefficients = _coefficients(model, u, c)
    x = generator.standard_normal((len(coefficients), n))
    if model != "A":
        x[0] = 1
        for j in range(2, len(x)):  # an autoregression has these correlations
            x[j] = 0.5 * x[j - 1] + np.sqrt(0.75) * x[j]
    y = (0.2 if model == "A" else 0.5) * generator.standard_normal(n)
    for coefficient, regressor in zip(coefficients.values(), x, strict=True):
        y += coefficient * regressor
    return pd.DataFrame({"y": y, "u": u, **dict(zip(coefficients, x, strict=True))})


def true_curves(model: str, at: Any, *, c: float = 1.0) -> pd.DataFrame:
    """Evaluate a design's coefficients, the constant ones included.

    Parameters
    ----------
    model, c
        As in `simulate`.
    at : float or array_like
        Values of the index.

    Returns
    -------
    DataFrame
        A row for each value of `at`, in order, and a column for each regressor.

    Examples
    --------
    >>> from svcmstats import datasets
    >>> datasets.true_curves("A", [0, 0.5], c=2)
        x1   x2   x3
    0  0.5  1.0  0.5
    1  0.0  1.0  0.5
    """
    u = np.atleast_1d(np.asarray(at, dtype=float))
    return pd.DataFrame(_coefficients(model, u, c), dtype=float)


def true_varying(model: str, *, c: float = 1.0) -> list[str]:
    """List the regressors whose coefficients vary, as `full_formula` names them.

    Examples
    --------
    >>> from svcmstats import datasets
    >>> datasets.true_varying("B.1")
    ['x1', 'x2']
    """
    curves = true_curves(model, [0.1, 0.3, 0.6], c=c)
    return [name for name, values in curves.items() if values.nunique() > 1]


def full_formula(model: str) -> str:
    """Return the formula in which all of a design's coefficients vary.

    It has no separate intercept: Model A has none, and in Model B that is x1.

    Examples
    --------
    >>> from svcmstats import datasets
    >>> datasets.full_formula("A")
    'y ~ vc(x1 + x2 + x3, u) - 1'
    """
    return f"y ~ vc({' + '.join(true_curves(model, 0.0))}, u) - 1"


def _coefficients(model: str, u: Any, c: float) -> dict[str, Any]:
    model = check_choice("model", model, MODELS)
    if model != "A" and c != 1:
        raise OptionError(f"c={c!r} applies to Model A only. Omit it for {model}.")
    wave, arch = np.sin(2 * np.pi * u), u * (1 - u)
    if model == "A":
        values = [c * (u - 0.5) ** 2, 1, 0.5]
    elif model == "B.1":
        values = [2 * wave, 4 * arch, 0, 0.5, 0.5, 1, 0.1]
    elif model == "B.2":
        values = [3 * wave, 8 * arch, np.cos(2 * np.pi * u) ** 2, 1, 0.5, 1, -0.5]
    else:
        values = [3 * u, 2 * wave, 15 * arch, 1, -1, 1, 0]
    return {f"x{j}": value for j, value in enumerate(values, start=1)}
