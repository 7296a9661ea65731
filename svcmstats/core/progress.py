"""Progress bars that show themselves only when work turns out to be slow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import Any

PATIENCE_SECONDS = 2.0


@dataclass
class _Work:
    description: str
    start: float
    bar: Any = None


_current: ContextVar[_Work | None] = ContextVar("work", default=None)


@contextmanager
def progress(total: int, description: str) -> Iterator[Any]:
    """Yield a tqdm bar for a known number of steps, in place of any running count."""
    from tqdm import tqdm

    if (work := _current.get()) is not None and work.bar is not None:
        work.bar.close()
        work.bar = None
    token = _current.set(None)
    try:
        with tqdm(
            total=total, desc=description, delay=PATIENCE_SECONDS, leave=False
        ) as bar:
            yield bar
    finally:
        _current.reset(token)


@contextmanager
def working(description: str) -> Iterator[None]:
    """Count the `step` calls of work whose length is unknown; also a decorator."""
    if _current.get() is not None:
        yield
        return
    work = _Work(description, monotonic())
    token = _current.set(work)
    try:
        yield
    finally:
        _current.reset(token)
        if work.bar is not None:
            work.bar.close()


def step() -> None:
    """Note a pass over the rows or a step of a search. Quick work never loads tqdm."""
    work = _current.get()
    if work is None or monotonic() - work.start < PATIENCE_SECONDS:
        return
    if work.bar is None:
        from tqdm import tqdm

        work.bar = tqdm(desc=work.description, unit=" steps", leave=False)
    work.bar.update()
