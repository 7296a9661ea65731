"""Progress bars that show themselves only when work turns out to be slow."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic
from typing import Any, TypeVar

PATIENCE_SECONDS = 2.0

T = TypeVar("T")


@dataclass
class _Work:
    """Work under way; once its parts are known, `done` of their `total`."""

    description: str
    start: float
    bar: Any = None
    total: int | None = None
    done: int = 0

    def hide(self) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None


_current: ContextVar[_Work | None] = ContextVar("work", default=None)


def is_watched() -> bool:
    """Say whether standard error is a terminal or a notebook, and not a log."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


@contextmanager
def progress(total: int, description: str) -> Iterator[Any]:
    """Yield a tqdm bar for a known number of steps, in place of any running count."""
    from tqdm import tqdm

    if (work := _current.get()) is not None:
        work.hide()
    token = _current.set(None)
    options = {"delay": PATIENCE_SECONDS, "leave": False, "disable": not is_watched()}
    try:
        with tqdm(total=total, desc=description, **options) as bar:
            yield bar
    finally:
        _current.reset(token)


@contextmanager
def working(description: str) -> Iterator[None]:
    """Count the `step` calls of work whose length is unknown; also a decorator."""
    if _current.get() is not None or not is_watched():
        yield
        return
    work = _Work(description, monotonic())
    token = _current.set(work)
    try:
        yield
    finally:
        _current.reset(token)
        work.hide()


def counted(parts: Sequence[T]) -> Iterator[T]:
    """Yield the parts of the work under way, whose bar then shows the share done."""
    work = _current.get()
    if work is None or work.total is not None:
        yield from parts
        return
    work.hide()
    work.total = len(parts)
    for part in parts:
        yield part
        work.done += 1
        step()


def step() -> None:
    """Note a pass over the rows or a step of a search. Quick work never loads tqdm."""
    work = _current.get()
    if work is None or monotonic() - work.start < PATIENCE_SECONDS:
        return
    if work.bar is None:
        from tqdm import tqdm

        known = {"total": work.total, "initial": work.done}
        work.bar = tqdm(desc=work.description, unit=" steps", leave=False, **known)
    work.bar.update(1 if work.total is None else work.done - work.bar.n)
