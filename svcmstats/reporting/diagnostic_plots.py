"""To be written."""

from typing import Any


def plot_diagnostics(first: Any) -> Any:
    """To be written."""
    raise NotImplementedError


def plot_smoothing(first: Any) -> Any:
    """To be written."""
    raise NotImplementedError
