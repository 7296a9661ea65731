"""Imports run one way along the path of the data."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import svcmstats

ROOT = Path(svcmstats.__file__).parent


def imports():
    """Map each top-level module or package to those that it imports when it loads."""
    graph = defaultdict(set)
    for path in ROOT.rglob("*.py"):
        own = path.relative_to(ROOT).with_suffix("").parts[0]
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.ImportFrom):
                package, *rest = node.module.split(".")
                names = rest[:1] or [alias.name for alias in node.names]
                graph[own] |= set(names if package == "svcmstats" else [package]) - {
                    own
                }
    return graph


def test_packages_form_no_cycle():
    order = list(TopologicalSorter(imports()).static_order())
    path = ["design", "rows", "spline", "inference", "problem", "reporting", "model"]
    assert sorted(path, key=order.index) == path


def test_engines_know_nothing_of_pandas_or_patsy():
    graph = imports()
    for name in ("kernel", "spline", "inference"):
        assert graph[name].isdisjoint({"pandas", "patsy"})
