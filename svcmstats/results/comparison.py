"""Setting fits side by side."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from svcmstats.exceptions import OptionError
from svcmstats.fitting.options import check_count
from svcmstats.reporting.comparison import Comparison, as_names
from svcmstats.results.results import unwrap


def compare(
    results: Iterable[Any] | Mapping[str, Any],
    names: Sequence[str] | None = None,
    *,
    terms: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int = 3,
    stars: bool = True,
    extra: Mapping[str, Sequence[Any]] | None = None,
    details: bool = False,
) -> Comparison:
    """Set fits side by side, as in a journal's table.

    A curve's average over the sample stands in the row of its regressor, above its
    standard error and the p-value of the test that it is constant. Where another fit
    interacts that regressor with the same index, as in ``x * u``, so does its average.

    Parameters
    ----------
    results : sequence, or mapping from name to results
        Results of this package or of statsmodels.
    names : sequence of str, optional
        The columns' headings. The default is (1), (2), ...
    terms : sequence of str, optional
        The regressors to show, in order. The default is all of them.
    labels : mapping, optional
        Words to show for columns or terms, such as ``{"RM": "Rooms"}``.
    digits : int
        Decimals. A row whose numbers are too small for them gets more.
    stars : bool
        Mark p-values below 0.1, 0.05 and 0.01.
    extra : mapping, optional
        Further rows for the foot of the table, each with a value for each fit.
    details : bool
        Add the kernel, the smoothing, the degrees of freedom and information criteria.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import svcmstats as svcm
    >>> import statsmodels.formula.api as smf
    >>> boston = svcm.datasets.boston.load()
    >>> ols = smf.ols("MEDV ~ RM + LSTAT", boston).fit()
    >>> res = svcm.from_formula("MEDV ~ vc(1 + RM, LSTAT)", boston).fit()
    >>> table = svcm.compare({"OLS": ols, "Varying": res})
    >>> table.to_frame().query("term == 'RM'").model.tolist()
    ['OLS', 'Varying']
    """
    if isinstance(results, Mapping):
        if names is not None:
            raise OptionError("Give names as the mapping's keys or as names, not both.")
        names, results = list(results), results.values()
    fits = list(results) if isinstance(results, Iterable) else [results]
    if not fits:
        raise OptionError("compare needs at least one fitted model.")
    for position, fit in enumerate(fits, 1):
        if not all(hasattr(fit, name) for name in ("params", "bse", "pvalues")):
            raise TypeError(
                f"Item {position} is a {type(fit).__name__}, not a fitted model. Pass "
                "what .fit() returns, from svcmstats or statsmodels."
            )
    numbers = [f"({i + 1})" for i in range(len(fits))]
    names = as_names(numbers if names is None else names)
    if not len(names) == len(set(names)) == len(fits):
        raise OptionError(f"names must hold {len(fits)} different names, one a fit.")
    for label, values in (extra or {}).items():
        if np.ndim(values) != 1 or len(values) != len(fits):
            raise OptionError(
                f"extra[{label!r}] must hold {len(fits)} values, one a fit."
            )
    digits = check_count("digits", digits, 0, 12)
    named = dict(zip(names, fits, strict=True))
    states = {name: unwrap(fit) for name, fit in named.items()}
    return Comparison(
        named, states, terms, labels or {}, digits, stars, extra or {}, details
    )
