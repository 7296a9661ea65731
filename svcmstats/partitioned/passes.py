"""Passes over the partitions of a Dask frame."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import pandas as pd

from svcmstats.core.progress import progress
from svcmstats.core.sums import add_up
from svcmstats.core.threads import serial_blas
from svcmstats.exceptions import OptionError

T = TypeVar("T")

# Results are added this many at a time, which bounds how many are held at once.
FAN_IN = 4


def is_dask(data: object) -> bool:
    """Tell whether data are a Dask frame, without importing Dask."""
    return type(data).__module__.startswith("dask") and hasattr(data, "columns")


def refuse(self: object = None) -> NoReturn:
    """Stop whatever asks for all the rows of a Dask frame at once."""
    raise OptionError(
        "This needs all the rows in memory, and the data are a Dask frame. Fit a "
        "sample of them for it, such as data.sample(frac=0.01).compute()."
    )


def add_over(frame: Any, work: Callable[[pd.DataFrame], T | None]) -> T | None:
    """Add up the results of `work` on each partition; None counts as nothing."""
    import dask
    from dask.callbacks import Callback

    shared = dask.delayed(_Boxed(work), traverse=False)
    results = [shared(partition) for partition in frame.to_delayed()]
    keys = {result.key for result in results}
    while len(results) > 1:
        starts = range(0, len(results), FAN_IN)
        results = [dask.delayed(_add)(*results[i : i + FAN_IN]) for i in starts]
    with (
        progress(len(keys), "Reading partitions") as bar,
        Callback(posttask=lambda key, *_: bar.update(int(key in keys))),
        serial_blas(),  # the scheduler's threads already use the cores
    ):
        return results[0].compute()


class _Boxed:
    """A function that Dask holds once for all tasks, and does not look into."""

    def __init__(self, work: Callable[[pd.DataFrame], Any]) -> None:
        self.work = work

    def __call__(self, partition: pd.DataFrame) -> Any:
        return self.work(partition)


def _add(*results: Any) -> Any:
    found = [result for result in results if result is not None]
    return add_up(found) if found else None
