"""To be written."""

from typing import Any


def report(first: Any) -> Any:
    """To be written."""
    raise NotImplementedError
