"""The scores of clusters and periods, and their summed squares."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, pairwise

import numpy as np

from svcmstats._types import Floats, Ints
from svcmstats.core.groups import Groups
from svcmstats.core.influence import Influence, dense_rows
from svcmstats.core.moments import row_slices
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
        sums = iter([all_scores(rows, influence, multiplier, groups)])
    if lags and groups.positions is not None:
        sums = _on_calendar(sums, groups.calendar(lags + 1))
    total = np.zeros((influence.size, influence.size))
    for scores in _moving_sums(sums, lags, influence.size) if lags else sums:
        total += scores.T @ scores
    return total / (lags + 1)


def all_scores(
    rows: Rows, influence: Influence, multiplier: Callable[[], Floats], groups: Groups
) -> Floats:
    """Return every group's summed scores."""
    return rows.total(lambda: _scores_at_hand(influence, multiplier(), groups))


def group_grams(rows: Rows, influence: Influence, groups: Groups) -> Floats:
    """Return the cross products of each group's rows, from the rows in full."""

    def work() -> Floats:
        step()
        (order, bounds), size = groups.layout, influence.size
        grams = np.zeros((groups.count, size, size))
        for part in row_slices(len(order), size // 8):
            vectors, edges = dense_rows(influence, order[part]), bounds - part.start
            for gram, (first, last) in zip(grams, pairwise(edges.clip(0)), strict=True):
                if len(own := vectors[first:last]):
                    gram += own.T @ own
        return grams

    return rows.total(work)


def _scores_at_hand(influence: Influence, residuals: Floats, groups: Groups) -> Floats:
    """Return every group's summed scores, with zeros for those not at hand."""
    if (present := groups.totals(None) > 0).all():
        return np.vstack(list(group_scores(influence, residuals, groups)))
    scores, at_hand = np.zeros((groups.count, influence.size)), present.cumsum() - 1
    scores[present] = _scores_at_hand(influence, residuals, groups.merged(at_hand))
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


def _on_calendar(chunks: Iterator[Floats], places: Ints) -> Iterator[Floats]:
    """Yield the periods' scores, with zeros for the periods in the calendar's gaps."""
    done, following = 0, 0
    for chunk in chunks:
        for part in row_slices(len(chunk), chunk.shape[1]):
            own = places[done : (done := done + part.stop - part.start)] - following
            filled = np.zeros((own[-1] + 1, chunk.shape[1]))
            filled[own] = chunk[part]
            following += len(filled)
            yield filled


def _moving_sums(chunks: Iterator[Floats], lags: int, size: int) -> Iterator[Floats]:
    """Yield the sum over every window of ``lags + 1`` periods that meets the sample.

    Two periods l apart share ``lags + 1 - l`` windows, which is Bartlett's weight.
    """
    carried = np.zeros((lags, size))
    for chunk in chain(chunks, [carried]):
        periods = np.vstack([carried, chunk])
        running, carried = running_sums(periods), periods[-lags:]
        yield running[lags + 1 :] - running[: -lags - 1]
