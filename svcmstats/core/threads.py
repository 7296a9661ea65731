"""Sharing a pass over the rows among threads, within the user's limits."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import pairwise
from threading import RLock
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from svcmstats.core.progress import step

T = TypeVar("T")

# The parts depend on the rows alone, so sums are the same on any number of threads.
ROWS_IN_PART, MOST_PARTS = 2**15, 8
# Fewer rows do not repay a pool, nor matrices of a lower order BLAS's own threads.
ROWS_FOR_POOL, ORDER_FOR_BLAS = 2**18, 500
_limiting, _allowed = RLock(), list[int]()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number that it was allowed.

    Its threads only slow the small matrices here, and then spin on the cores that a
    pass needs. The limit is the whole process's, so one thread at a time sets it.
    """
    if not _limiting.acquire(blocking=False):
        yield 1
        return
    try:
        if _allowed:
            yield _allowed[0]
            return
        _allowed.append(min((e["num_threads"] for e in _blas().info()), default=1))
        try:
            with _blas().limit(limits=1):
                yield _allowed[0]
        finally:
            _allowed.clear()
    finally:
        _limiting.release()


def blas_for(order: int) -> AbstractContextManager[object]:
    """Hold BLAS to one thread, unless matrices of this order gain from more."""
    return serial_blas() if order < ORDER_FOR_BLAS else nullcontext()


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
        if allowed == 1 or nobs < ROWS_FOR_POOL:
            return [work(part) for part in parts]
        with ThreadPoolExecutor(min(allowed, count)) as pool:
            return list(pool.map(work, parts))
