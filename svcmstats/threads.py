"""Sharing a pass over the rows among threads, within the user's limits."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from threading import Lock
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from svcmstats.progress import step

T = TypeVar("T")

# The parts depend on the rows alone, so sums are the same on any number of threads.
ROWS_IN_PART, MOST_PARTS = 2**15, 8
_limiting = Lock()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number that it was allowed.

    Its threads only slow the small matrices here. The limit is the whole process's,
    so only the outermost caller sets it.
    """
    if not _limiting.acquire(blocking=False):
        yield 1
        return
    try:
        allowed = min((each["num_threads"] for each in _blas().info()), default=1)
        with _blas().limit(limits=1):
            yield allowed
    finally:
        _limiting.release()


def in_parts(work: Callable[[slice], T], nobs: int) -> list[T]:
    """Run `work` on consecutive slices of the rows, and return its results in order."""
    step()
    count = min(nobs // ROWS_IN_PART, MOST_PARTS)
    if count < 2:
        return [work(slice(0, nobs))]
    count -= count % 2
    parts = [
        slice(*ends) for ends in pairwise(nobs * i // count for i in range(count + 1))
    ]
    with serial_blas() as allowed:
        if allowed == 1:
            return [work(part) for part in parts]
        with ThreadPoolExecutor(min(allowed, count)) as pool:
            return list(pool.map(work, parts))
