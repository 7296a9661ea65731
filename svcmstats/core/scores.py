"""The scores of clusters and periods, and their summed squares."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, pairwise

import numpy as np

from svcmstats._types import Floats
from svcmstats.core.groups import Groups
from svcmstats.core.influence import Influence
from svcmstats.core.progress import step
from svcmstats.core.rows import Rows
from svcmstats.core.sums import running_sums


def grouped_meat(
    rows: Rows,
    influence: Influence,
    multiplier: Callable[[], Floats],
    groups: Groups,
    lags: int = 0,
) -> Floats:
    """Sum the groups' squared scores, with Bartlett weights up to `lags`."""
    if rows.in_memory:
        sums = group_scores(influence, multiplier(), groups)
    else:  # A group may span partitions, so all groups' scores must be held at once.
        sums = iter([rows.total(lambda: _all_scores(influence, multiplier(), groups))])
    total = np.zeros((influence.size, influence.size))
    for scores in _moving_sums(sums, lags, influence.size) if lags else sums:
        total += scores.T @ scores
    return total / (lags + 1)


def _all_scores(influence: Influence, residuals: Floats, groups: Groups) -> Floats:
    """Return every group's summed scores, with zeros for those not at hand."""
    scores, present = np.zeros((groups.count, influence.size)), groups.totals(None) > 0
    at_hand = Groups("", (present.cumsum() - 1)[groups.codes], int(present.sum()))
    scores[present] = np.vstack(list(group_scores(influence, residuals, at_hand)))
    return scores


def group_scores(
    influence: Influence, residuals: Floats, groups: Groups
) -> Iterator[Floats]:
    """Yield the groups' summed scores, in order, a cache's worth at a time."""
    rows, bounds = groups.layout
    by_rows = np.searchsorted(bounds, np.arange(0, len(rows), 2**15))
    by_groups = np.arange(0, groups.count, max(2**18 // max(influence.size, 1), 256))
    cuts = np.union1d(np.append(by_rows, groups.count), by_groups)
    for first, last in pairwise(cuts):
        step()
        own = bounds[first : last + 1]
        yield influence.sums(rows[own[0] : own[-1]], own - own[0], residuals)


def _moving_sums(chunks: Iterator[Floats], lags: int, size: int) -> Iterator[Floats]:
    """Yield the sum over every window of ``lags + 1`` periods that meets the sample.

    Two periods l apart share ``lags + 1 - l`` windows, which is Bartlett's weight.
    """
    carried = np.zeros((lags, size))
    for chunk in chain(chunks, [carried]):
        periods = np.vstack([carried, chunk])
        running, carried = running_sums(periods), periods[-lags:]
        yield running[lags + 1 :] - running[: -lags - 1]
