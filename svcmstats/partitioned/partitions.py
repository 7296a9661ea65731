"""Rows that stay in their partitions, and the same code run on each of them.

`Partitions` has the names and the whole-sample figures of `Rows`, and none of its
arrays. `Partitions.total` pickles a function with all that it refers to. Each task
unpickles it with its own partition's rows, design and codes in their places.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd

from svcmstats._types import Floats
from svcmstats.core.rows import Rows
from svcmstats.core.scaling import Scaling, measure_levels
from svcmstats.core.spread import Spread
from svcmstats.core.sums import Levels
from svcmstats.design.design import Design
from svcmstats.design.encoder import Encoder
from svcmstats.design.segments import breaks_on
from svcmstats.partitioned.codes import Codes
from svcmstats.partitioned.passes import add_over, refuse
from svcmstats.partitioned.reader import Reader, Usable
from svcmstats.partitioned.source import PartitionedDesign, PartitionedSource
from svcmstats.partitioned.tabled import MOST_EXACT, TabledSpread, round_index

T = TypeVar("T")

_WHOLE_SAMPLE = ("gram", "sums", "log_weights")


class Part(Rows):
    """One partition's rows."""

    def total(self, work: Callable[[], T]) -> T:
        """Fail, since one partition would pass for the whole sample."""
        raise RuntimeError("A sum over all rows was not computed before a pass.")


@dataclass(frozen=True, eq=False)
class Recipe:
    """How a partition becomes a `Part`.

    Attributes
    ----------
    centres : list of float or None
        For each index, the centre about which it is rounded, if it is.
    intercept_on : int or None
        The index of an added varying intercept.
    variance : callable or None
        Gives the variances by which the rows are reweighted.
    """

    template: Design
    encoder: Encoder
    levels: Levels
    scaling: Scaling
    spreads: tuple[Spread, ...]
    centres: list[float | None]
    intercept_on: int | None = None
    variance: Callable[[Rows], Floats] | None = None

    def make(self, design: Design, known: dict[str, Any]) -> Rows:
        """Arrange a partition's design, and give it the whole sample's figures."""
        for k, (u, centre) in enumerate(zip(design.u, self.centres, strict=False)):
            if centre is not None:
                u[:] = round_index(u, centre, breaks_on(design.curves, k))
        rows = Part.arrange(design, self.levels, self.scaling, self.spreads)
        if self.variance is not None:
            rows = rows.reweighted(self.variance)
        if self.intercept_on is not None:
            rows = rows.with_varying_intercept(self.intercept_on)
        vars(rows).update(known)  # not fields, so other columns do not inherit them
        return rows


class Partitions(Rows):
    """The rows of a Dask frame."""

    u = columns = weights = order = property(refuse)  # type: ignore[assignment]
    __eq__, __hash__, __repr__ = object.__eq__, object.__hash__, object.__repr__
    in_memory: ClassVar[bool] = False

    design: PartitionedDesign
    recipe: Recipe

    def __init__(self, design: PartitionedDesign, recipe: Recipe) -> None:
        shared = {key: getattr(recipe, key) for key in ("spreads", "scaling", "levels")}
        vars(self).update(shared, design=design, recipe=recipe, curves=design.curves)
        vars(self)["absent"] = {}
        if recipe.intercept_on is not None:
            vars(self).update(self._with_intercept(recipe.intercept_on))
        # Until these are known, a partition gives its own share of each.
        found = self.total(lambda: (self.gram, self.sums, self.log_weights))
        vars(self).update(zip(_WHOLE_SAMPLE, found, strict=True))

    @classmethod
    def read(cls, design: PartitionedDesign) -> Partitions:
        """Measure the columns and tabulate the indices."""
        reader, template, encoder = design.reader, design.template, design.encoder
        centres = [
            middle if count > max(MOST_EXACT, design.nobs / 20) else None
            for count, middle in design.index_sizes
        ]

        def work(partition: pd.DataFrame) -> Any:
            if (usable := reader.read(partition)) is None:
                return None
            own = usable.design(template, encoder)
            breaks = (breaks_on(own.curves, k) for k in range(len(centres)))
            tables = list(map(TabledSpread.tabulate, own.u, centres, breaks))
            flat = TabledSpread(np.zeros(1), np.array([own.nobs]), None)
            return measure_levels([*own.x, *own.z, own.y], own.weights), tables or [
                flat
            ]

        levels, spreads = add_over(design.frame, work)  # type: ignore[misc]
        for k, index in enumerate(design.indices):
            spreads[k] = replace(spreads[k], given_bulk=index.bulk)
        scaling = Scaling.choose(levels, design.pilot, False)
        recipe = Recipe(template, encoder, levels, scaling, tuple(spreads), centres)
        return cls(design, recipe)

    @property
    def n_columns(self) -> int:
        """The number of regressors, and one for the response."""
        return len(self.scaling.scale)

    def total(self, work: Callable[[], T]) -> T:
        """Run `work` on each partition, and add up its results."""
        found = add_over(self.design.frame, self._task(work))
        assert found is not None
        return found

    def concatenate(self, work: Callable[[], T]) -> T:
        """Return a Dask Series of what `work` makes of each partition."""
        task = self._task(work)

        def each(partition: pd.DataFrame) -> Any:
            found = task(partition)
            return pd.Series(np.nan, partition.index[:0]) if found is None else found

        return self.design.frame.map_partitions(each, meta=(None, float))

    def sort(self, codes: Any) -> Any:
        """Have each partition put its codes in the order of its rows."""
        return codes.following(self)

    def set_aside(self, codes: Any, code: int) -> Any:
        """Have each partition give its outlying rows a code of their own."""
        return replace(codes, aside=code)

    def with_varying_intercept(self, index: int) -> Partitions:
        """Return the rows with a varying intercept as their first curve."""
        return Partitions(self.design, replace(self.recipe, intercept_on=index))

    def reweighted(self, variance: Callable[[Rows], Floats]) -> Partitions:
        """Have each partition weight its rows by one over their `variance`."""
        return Partitions(self.design, replace(self.recipe, variance=variance))

    def _task(self, work: Callable[[], T]) -> Callable[[pd.DataFrame], T | None]:
        import cloudpickle

        for spread in self.spreads:
            _ = (
                spread.bulk,
                spread.gaps,
                spread.nobs,
            )  # all that a partition needs of it
        large = {
            id(array)
            for spread in self.spreads
            for array in vars(spread).values()
            if isinstance(array, np.ndarray)
        }

        def stand_in(item: Any) -> Any:
            if isinstance(item, Partitions):
                known = {k: v for k, v in vars(item).items() if k in _WHOLE_SAMPLE}
                return "rows", item.recipe, known
            if isinstance(item, PartitionedDesign):
                return "design", item.template, item.encoder
            if isinstance(item, Codes) and item.rows is not None:
                return "codes", replace(item, rows=None), item.rows
            unneeded = isinstance(item, PartitionedSource) or id(item) in large
            return ("nothing",) if unneeded else None

        pickler = cloudpickle.Pickler(buffer := io.BytesIO())
        pickler.persistent_id = stand_in
        pickler.dump(work)
        return partial(_run, self.design.reader, buffer.getvalue())


def _run(reader: Reader, pickled: bytes, partition: pd.DataFrame) -> Any:
    if (usable := reader.read(partition)) is None:
        return None
    return _Localiser(pickled, usable).load()()


class _Localiser(pickle.Unpickler):
    """Puts a partition's own objects where `Partitions._task` left stand-ins."""

    def __init__(self, pickled: bytes, usable: Usable) -> None:
        super().__init__(io.BytesIO(pickled))
        self.usable, self.made = usable, dict[Recipe, Rows]()

    def persistent_load(self, stand_in: Any) -> Any:
        match stand_in:
            case "design", template, encoder:
                return self.usable.design(template, encoder)
            case "rows", recipe, known:
                if recipe not in self.made:
                    design = self.usable.design(recipe.template, recipe.encoder)
                    self.made[recipe] = recipe.make(design, known)
                return self.made[recipe]
            case "codes", codes, rows:
                found = rows.sort(codes.look_up(self.usable))
                aside = codes.aside
                return found if aside is None else rows.set_aside(found, aside)
        return None
