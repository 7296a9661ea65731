"""Save a fit, and load it.

A file holds what a user could have typed: the model, its data and the smoothing. Since
loading refits from those, no file depends on how a release arranges its internals.
"""

from __future__ import annotations

from dataclasses import replace
from importlib import import_module

import numpy as np

from svcmstats._types import Bools
from svcmstats.core.progress import working
from svcmstats.design import Design, Factor
from svcmstats.exceptions import (
    StorageError,
    StorageWarning,
    SVCMError,
    check_choice,
    warn,
)
from svcmstats.fitting.error_options import error_model
from svcmstats.fitting.problem import Problem
from svcmstats.fitting.state import Fitted
from svcmstats.inference.errors import COV_TYPES, ErrorModel
from svcmstats.storage import archive
from svcmstats.storage.data import (
    describe_data,
    describe_model,
    rebuild_source,
    spread_out,
)
from svcmstats.storage.family import describe_outcome, read_family
from svcmstats.storage.migrations import first_bulks, migrate
from svcmstats.storage.smoothing import describe_smoothing, refit
from svcmstats.storage.values import Record

# A refit is checked on this many fitted values, to this share of the response's spread.
N_CHECKED, TOLERANCE = 50, 1e-3
_CORRECTED = (
    " The instrumental-variable estimator has been corrected since: it no longer draws "
    "on the exogenous curves' penalties, and is not biased by many instruments."
)


def save(state: Fitted, plain: Problem, path: archive.PathLike) -> None:
    """Write a fit; `plain` is its model's problem, whose errors may differ."""
    problem = state.problem
    if not problem.rows.in_memory:
        raise StorageError(
            "A stored fit holds its rows, and this one's are a Dask frame. Keep its "
            "tables instead, such as curves() and summary(), or pickle it."
        )
    model, data = describe_model(problem.source), describe_data(state.candidates.source)
    _check_rebuilds(model, data, problem.design)
    spreads = problem.rows.spreads[: len(problem.design.indices)]
    model["bulks"] = [list(spread.bulk) for spread in spreads]
    rows = np.unique(np.linspace(0, state.design.nobs - 1, N_CHECKED).astype(int))
    errors = _describe_errors(problem.assumed)
    # The model of a selection's fit keeps the selection's covariance type.
    errors["model_default"] = plain is problem
    content = {
        "svcmstats": import_module("svcmstats").__version__,
        "model": model | describe_outcome(problem.outcome),
        "errors": errors,
        "smoothing": describe_smoothing(problem, state.options, state.fit),
        "check": {"rows": rows, "fittedvalues": state.fitted_values[rows]},
        "data": data,
    }
    if state.searched is not None:
        wide = state.unselected
        content["selection"] = {
            "model": (searched := describe_model(wide.problem.source)),
            "smoothing": describe_smoothing(wide.problem, wide.options, wide.fit),
        }
        _check_rebuilds(searched, data, wide.design)
    archive.write(path, content)


@working("Loading")
def load(path: archive.PathLike) -> tuple[Fitted, Problem]:
    """Return what `save` was given, by a refit."""
    content = archive.read(path)
    try:
        content = migrate(content)
        given, data, errors = content["model"], content["data"], content["errors"]
        source = rebuild_source(given, data)
        source = source.with_bulks(given["bulks"] or first_bulks(source.design))
        family = read_family(given["family"])
        plain = Problem.from_source(source, family, given["quantile"])
        problem = _with_errors(plain, errors, data["used"])
        state = Fitted(problem, *refit(problem, content["smoothing"]))
        _check_refit(state, content, path)
        if selection := content.get("selection"):
            source = rebuild_source(selection["model"], data)
            wide = Problem.checked(source, problem.assumed, problem.outcome)
            state.searched = wide
            state.searched_fit = Fitted(wide, *refit(wide, selection["smoothing"]))
    except StorageError as error:
        raise StorageError(f"{path} was not loaded. {error}") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise archive.damaged(path, error) from error
    return state, problem if errors["model_default"] else plain


def _describe_errors(errors: ErrorModel) -> Record:
    """Give clusters and times by their ranks, which are all that errors depend on."""
    return {
        "cov_type": errors.kind,
        "groups": [
            {"name": each.name, "codes": each.codes, "positions": each.positions}
            for each in errors.groups
        ],
        "maxlags": errors.maxlags,
        "use_correction": errors.use_correction,
        "gls": errors.gls,
    }


def _with_errors(problem: Problem, record: Record, used: Bools | None) -> Problem:
    table, factors = problem.source.table, []
    for each in record["groups"]:
        name, positions = each["name"], each["positions"]
        ranks = each["codes"].reshape(problem.design.nobs)
        levels, codes = np.unique(ranks, return_inverse=True)
        if positions is not None:
            positions = positions.reshape(len(levels))
        factors.append(Factor(name, codes, len(levels), positions))
        if name and name not in table:  # so that a later fit can name them too
            places = codes if positions is None else positions[codes]
            table.added[name] = spread_out(places, used, np.nan)
    kind = check_choice("cov_type", record["cov_type"], COV_TYPES)
    problem = replace(problem, assumed=error_model(kind, factors, record))
    return problem.with_gls(record.get("gls", False))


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


def _check_refit(state: Fitted, content: Record, path: archive.PathLike) -> None:
    check, y = content["check"], state.design.y
    fitted = state.fitted_values[check["rows"]]
    change = np.abs(fitted - check["fittedvalues"]).max()
    if not change <= TOLERANCE * y.std() + 1e-9 * np.abs(y).max():
        why = _CORRECTED if content["version"] == 1 and state.design.endogenous else ""
        warn(
            f"The fitted values differ by up to {change:.2g} from those saved in "
            f"{path}.{why} To reproduce them, use svcmstats {content['svcmstats']}.",
            StorageWarning,
        )
