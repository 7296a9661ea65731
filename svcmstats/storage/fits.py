"""Save a fit, and load it.

A file holds what a user could have typed: the model, its data and the smoothing. Since
loading refits from those, no file depends on how a release arranges its internals.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from svcmstats._types import Bools
from svcmstats.core.progress import working
from svcmstats.design import Design
from svcmstats.exceptions import StorageError, StorageWarning, SVCMError, warn
from svcmstats.fitting.problem import Problem
from svcmstats.inference.errors import ErrorModel
from svcmstats.storage import archive
from svcmstats.storage.data import (
    describe_data,
    describe_model,
    rebuild_source,
    spread_out,
)
from svcmstats.storage.family import describe_outcome, read_family
from svcmstats.storage.smoothing import describe_smoothing, refit
from svcmstats.storage.values import Record

if TYPE_CHECKING:
    from svcmstats.results.results import SVCMResults

# A refit is checked on this many fitted values, to this share of the response's spread.
N_CHECKED, TOLERANCE = 50, 1e-3


def save(self: SVCMResults, path: archive.PathLike) -> None:
    """Save the fit, for `svcmstats.load` in this or any later release.

    The file holds the row labels and the columns that the model uses, and no pickle.

    Parameters
    ----------
    path : str or path-like
        A file that exists is replaced, once the new one is complete.

    Raises
    ------
    StorageError
        If the formula calls a function of your own. Add its result to the data.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import svcmstats as svcm
    >>> data = svcm.datasets.simulate("A", 200)
    >>> res = svcm.from_formula("y ~ 0 + vc(x1, u) + x2 + x3", data).fit()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     res.save(pathlib.Path(folder, "fit.svcm"))
    ...     again = svcm.load(pathlib.Path(folder, "fit.svcm"))
    >>> again.params.round(1).to_dict()
    {'x2': 1.0, 'x3': 0.5}
    """
    problem = self._problem
    if not problem.rows.in_memory:
        raise StorageError(
            "A stored fit holds its rows, and this one's are a Dask frame. Keep its "
            "tables instead, such as curves() and summary(), or pickle it."
        )
    model, data = describe_model(problem.source), describe_data(problem.source)
    _check_rebuilds(model, data, problem.design)
    rows = np.unique(np.linspace(0, self.nobs - 1, N_CHECKED).astype(int))
    errors = _describe_errors(problem.assumed)
    # The model of a selection's fit keeps the selection's covariance type.
    errors["model_default"] = self.model._problem is problem
    content = {
        "svcmstats": import_module("svcmstats").__version__,
        "model": model | describe_outcome(problem.outcome),
        "errors": errors,
        "smoothing": describe_smoothing(problem, self._options, self._fit),
        "check": {"rows": rows, "fittedvalues": self.fittedvalues.to_numpy()[rows]},
        "data": data,
    }
    archive.write(path, content)


@working("Loading")
def load(path: archive.PathLike) -> SVCMResults:
    """Load a fit that `SVCMResults.save` wrote.

    The model is refitted at the stored smoothing. No code in the file is run, apart
    from a formula of listed functions.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    SVCMResults

    Raises
    ------
    StorageError
        If the file is damaged, is of another kind, or has a newer format.

    Examples
    --------
    >>> import svcmstats as svcm
    >>> res = svcm.load("fit.svcm")  # doctest: +SKIP
    """
    # The results' class imports this module for its save method.
    from svcmstats.model import SVCM
    from svcmstats.results.results import SVCMResults

    content = archive.read(path)
    try:
        given, data, errors = content["model"], content["data"], content["errors"]
        plain = Problem.from_source(
            rebuild_source(given, data), read_family(given["family"]), given["quantile"]
        )
        problem = _with_errors(plain, errors, data["used"])
        model = SVCM._from_problem(problem if errors["model_default"] else plain)
        results = SVCMResults(model, problem, *refit(problem, content["smoothing"]))
        _check_refit(results, content, path)
    except StorageError as error:
        raise StorageError(f"{path} was not loaded. {error}") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise archive.damaged(path, error) from error
    return results


def _describe_errors(errors: ErrorModel) -> Record:
    """Give clusters and times by their ranks, which are all that errors depend on."""
    return {
        "cov_type": errors.kind,
        "groups": [{"name": g.name, "codes": g.codes} for g in errors.groups if g.name],
        "maxlags": errors.maxlags,
        "use_correction": errors.use_correction,
    }


def _with_errors(problem: Problem, record: Record, used: Bools | None) -> Problem:
    table, groups = problem.source._table, []
    for each in record["groups"]:
        name, codes = each["name"], spread_out(each["codes"], used, np.nan)
        groups.append(pd.Series(codes, table.labels, name=name))
        if name not in table:  # so that a later fit can name them too
            table.added[name] = codes
    given = {name: record[name] for name in ("maxlags", "use_correction")}
    keywords = {name: value for name, value in given.items() if value is not None}
    if record["cov_type"] == "cluster":
        keywords["groups"] = groups
    elif groups:
        keywords["time"] = groups[0]
    return problem.with_errors(record["cov_type"], keywords)


def _check_rebuilds(model: Record, data: Record, design: Design) -> None:
    """Refuse now, while the user has the data, what would load as another model."""
    fix = "Put each expression's result in a column of the data, and use that column."
    try:
        again = rebuild_source(model, data).design
    except SVCMError as error:
        raise StorageError(
            f"The fit cannot be saved, since its model cannot be built again from "
            f"the stored columns: {error} {fix}"
        ) from error
    pairs = [
        (getattr(design, name), getattr(again, name))
        for name in ("y", "x", "z", "u", "offset", "instruments")
    ]
    if (again.labels, again.nobs) != (design.labels, design.nobs) or not all(
        (np.abs(new - old) <= 1e-10 * np.abs(old).max(-1, keepdims=True)).all()
        for old, new in pairs
        if old is not None
    ):
        raise StorageError(
            "The fit cannot be saved, since its formula gives other values on the "
            f"stored columns. {fix}"
        )


def _check_refit(results: SVCMResults, content: Record, path: archive.PathLike) -> None:
    check, y = content["check"], results._design.y
    fitted = results.fittedvalues.to_numpy()[check["rows"]]
    change = np.abs(fitted - check["fittedvalues"]).max()
    if not change <= TOLERANCE * y.std() + 1e-9 * np.abs(y).max():
        warn(
            f"The fitted values differ by up to {change:.2g} from those saved in "
            f"{path}. To reproduce them, use svcmstats {content['svcmstats']}.",
            StorageWarning,
        )
