"""A progress bar that shows itself only when work turns out to be slow."""

from __future__ import annotations

from typing import Any

PATIENCE_SECONDS = 2.0


def progress(total: int, description: str) -> Any:
    """Return a tqdm bar, to use in a ``with`` block."""
    from tqdm import tqdm

    return tqdm(total=total, desc=description, delay=PATIENCE_SECONDS, leave=False)
