"""A model's ``family`` and ``quantile``, as a stored fit holds them."""

from __future__ import annotations

from typing import Any

from svcmstats.layers.outcome import Outcome
from svcmstats.storage.values import Record


def describe_outcome(outcome: Outcome) -> Record:
    """Name statsmodels' classes, with the parameter of those that take one."""
    family = {
        "name": outcome.family,
        "parameter": outcome.family_parameter,
        "link": outcome.link,
        "link_parameter": outcome.link_parameter,
    }
    return {"family": family if outcome.family else None, "quantile": outcome.quantile}


def read_family(record: Record | None) -> Any:
    """Return the statsmodels family, once the names are known to be its classes'."""
    if record is None:
        return None
    from statsmodels.genmod.families import family, links

    for module, name, base in (
        (family, record["name"], family.Family),
        (links, record["link"], links.Link),
    ):
        if not issubclass(getattr(module, name), base):
            raise ValueError(f"{name} is no {base.__name__}")
    return Outcome(
        family=record["name"],
        link=record["link"],
        family_parameter=record["parameter"],
        link_parameter=record["link_parameter"],
    ).distribution
