"""Bring what an earlier format holds into today's, with the meaning that it had."""

from __future__ import annotations

import numpy as np

from svcmstats.core.spread import Spread
from svcmstats.design import Design
from svcmstats.design.formula import parse, write
from svcmstats.storage.values import Record, pack_value


def migrate(content: Record) -> Record:
    """Return the manifest of a file of any known version as today's."""
    if content["version"] == 1:
        _from_version_1(content)
    return content


def first_bulks(design: Design) -> list[tuple[float, float]]:
    """Return the bulks that version 1 did not store: all within the fences."""
    return [Spread(np.sort(u)).fenced for u in design.u]


def _from_version_1(content: Record) -> None:
    model, errors = content["model"], content["errors"]
    model |= dict.fromkeys(["unit", "time", "weights", "bulks"]) | {"edition": 1}
    content["data"] |= {"dropped": [], "left_out": pack_value({})}
    if model["formula"] is not None and (parsed := parse(model["formula"])).every_level:
        # A "0 +" within vc() meant nothing, and the formula is written without it.
        model["formula"] = write(parsed.response, parsed.terms)
    if errors["cov_type"] == "HAC" and not errors["groups"]:  # the order of the rows
        rows = content["check"]["rows"][-1] + 1
        errors["groups"] = [{"name": "", "codes": np.arange(rows)}]
    for groups in errors["groups"]:
        groups["positions"] = None  # times followed each other, whatever their gaps
