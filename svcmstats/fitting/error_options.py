"""Reading ``cov_type``, ``cov_kwds`` and ``cluster``, and choosing their default."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from svcmstats.core.groups import Groups
from svcmstats.design import Design, Factor, Source
from svcmstats.exceptions import DataError, OptionError, check_choice
from svcmstats.fitting.options import check_count
from svcmstats.inference.errors import COV_TYPES, ErrorModel

_COV_KWDS = {
    "cluster": ("groups", "use_correction"),
    "HAC": ("maxlags", "time", "use_correction"),
}


def expand_cluster(
    cluster: Any, cov_type: str | None, cov_kwds: Mapping[str, Any] | None
) -> tuple[str | None, Mapping[str, Any] | None]:
    """Return the ``cov_type`` and ``cov_kwds`` that ``cluster`` is short for."""
    if cluster is None:
        return cov_type, cov_kwds
    if (
        cov_type is not None
        and check_choice("cov_type", cov_type, COV_TYPES) != "cluster"
    ):
        raise OptionError(
            f"cluster asks for clustered errors, and cov_type={cov_type!r} for others. "
            "Leave out one of the two."
        )
    if "groups" in (cov_kwds or {}):
        raise OptionError(
            "cluster and cov_kwds['groups'] both name the clusters. Leave out one."
        )
    return "cluster", {**(cov_kwds or {}), "groups": cluster}


def read_errors(
    source: Source, cov_type: str | None, cov_kwds: Mapping[str, Any] | None
) -> tuple[Source, ErrorModel]:
    """Return the error model, and the source without rows that lack a group."""
    keywords = dict(cov_kwds or {})
    if cov_type is None:
        cov_type = _default_type(source, keywords)
    kind = check_choice("cov_type", cov_type, COV_TYPES)
    valid = _COV_KWDS.get(kind, ())
    if unknown := [key for key in keywords if key not in valid]:
        takes = ", ".join(map(repr, valid)) or "no cov_kwds"
        raise OptionError(
            f"cov_kwds has {unknown[0]!r}, but cov_type={kind!r} takes {takes}."
        )
    factors: list[Factor] = []
    if kind == "cluster":
        factors = _own_clusters(source.design)
        if "groups" in keywords or not factors:
            specs = _cluster_specs(keywords.get("groups"))
            source, factors = source.with_factors(specs)
    elif kind == "HAC" and keywords.get("time") is not None:
        source, factors = source.with_factors([keywords["time"]], time=True)
    elif kind == "HAC":
        factors = [source.time_order or source.row_order()]
    return source, error_model(kind, factors, keywords)


def error_model(
    kind: str, factors: Sequence[Factor], keywords: Mapping[str, Any]
) -> ErrorModel:
    """Check the groups, ``maxlags`` and ``use_correction`` of a covariance type."""
    groups = [Groups(f.name, f.codes, f.n_levels, f.positions) for f in factors]
    for each in groups:
        if each.count < 2:
            raise DataError(
                f"{each.name} has 1 distinct value, but cov_type={kind!r} needs at "
                "least 2, and a few dozen to be reliable."
            )
    maxlags = keywords.get("maxlags")
    if maxlags is not None:
        maxlags = check_count("maxlags", maxlags, 0, groups[0].count - 1)
    correction = keywords.get("use_correction")
    correction = None if correction is None else bool(correction)
    return ErrorModel.named(kind, tuple(groups), maxlags, correction)


def _default_type(source: Source, keywords: Mapping[str, Any]) -> str:
    """Choose the covariance that allows for the dependence which the model shows."""
    if "groups" in keywords:
        return "cluster"
    if "time" in keywords or "maxlags" in keywords:
        return "HAC"
    if _own_clusters(source.design):
        return "cluster"
    time = source.time_order
    return "HAC" if time is not None and time.n_levels > 1 else "HC3"


def _own_clusters(design: Design) -> list[Factor]:
    """Return the unit, or else the first absorbed factor. One unit is a time series."""
    if design.unit is not None and design.unit.n_levels > 1:
        return [design.unit]
    return list(design.absorbed[:1])


def _cluster_specs(groups: Any) -> list[Any]:
    if groups is None:
        raise OptionError(
            "cov_type='cluster' needs the clusters, as in cluster='firm'."
        )
    specs = [groups]
    if isinstance(groups, pd.DataFrame):
        specs = [column for _, column in groups.items()]
    elif isinstance(groups, np.ndarray) and groups.ndim == 2:
        specs = list(groups.T)
    elif isinstance(groups, list | tuple) and len(groups) <= 3:
        specs = list(groups)
    if len(specs) not in (1, 2):
        raise OptionError(
            f"groups names {len(specs)} factors, but errors are clustered by 1 or 2."
        )
    return specs
