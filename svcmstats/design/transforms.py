"""The functions that every formula can call, and the state that some of them learn."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import patsy
import patsy.builtins

from svcmstats._types import Bools


class _Standardize:
    """patsy's ``standardize``, without its Python loop over the rows."""

    def memorize_chunk(self, x: Any, *args: Any, **options: Any) -> None:
        self.rows, self.mean, self.variance = len(x), x.mean(axis=0), x.var(axis=0)

    def memorize_finish(self) -> None:
        """Do nothing, since all rows come in one chunk."""

    def transform(
        self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0
    ) -> Any:
        spread = np.sqrt(self.variance * self.rows / max(self.rows - ddof, 1))
        spread = np.where(spread > 0, spread, 1)  # a constant is refused by its name
        return (x - self.mean * center) / (spread if rescale else 1)


class _Center(_Standardize):
    """patsy's ``center``, whose own state is in a platform's long double."""

    def transform(self, x: Any) -> Any:  # type: ignore[override]
        return x - self.mean


BUILTINS = {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__}
BUILTINS["np"] = np
_REPLACEMENTS = {patsy.center: _Center, patsy.standardize: _Standardize}


def is_stateful(function: object) -> bool:
    """Tell whether a function learns from the sample, as ``center`` does."""
    return hasattr(function, "__patsy_stateful_transform__")


@dataclass
class Memory:
    """The states of an expression's transforms, in the order that they are called.

    Attributes
    ----------
    n_rows : int
    known : tuple of dict
        States from the fit. A call beyond them learns its own.
    sample : ndarray of bool or None
        The rows to learn from; None means all.
    states : list of dict
        The states used so far.
    """

    n_rows: int
    known: tuple[dict[str, Any], ...]
    sample: Bools | None
    states: list[dict[str, Any]] = field(default_factory=list)

    def wrap(self, function: Any) -> Callable[..., Any]:
        """Make a stateful transform use this memory, and pass over missing rows."""
        kind = _REPLACEMENTS.get(function, function.__patsy_stateful_transform__)
        return lambda *args, **options: self._apply(kind(), args, options)

    def _apply(self, transform: Any, args: tuple[Any, ...], options: Any) -> Any:
        columns = {
            i: np.asarray(arg)
            for i, arg in enumerate(args)
            if getattr(arg, "shape", ())[:1] == (self.n_rows,)
        }
        # Zero in good rows; NaN or infinity passes through, to be judged later.
        flaws = np.zeros(self.n_rows)
        for values in columns.values():
            if values.dtype.kind == "f":
                bad = np.where(np.isfinite(values), 0, np.abs(values))
                flaws += bad.reshape(self.n_rows, -1).sum(axis=1)
        good = flaws == 0

        def take(rows: Bools) -> list[Any]:
            return [columns[i][rows] if i in columns else a for i, a in enumerate(args)]

        if len(self.states) < len(self.known):
            vars(transform).update(self.known[len(self.states)])
        else:
            sample = good if self.sample is None else good & self.sample
            if not sample.any():
                return flaws
            transform.memorize_chunk(*take(sample), **options)
            transform.memorize_finish()
        self.states.append(dict(vars(transform)))
        if not good.any():
            return flaws
        result = transform.transform(*take(good), **options)
        if good.all():
            return result
        full = np.add.outer(flaws, np.zeros(np.shape(result)[1:]))
        full[good] = result
        return full
