"""A Dask frame as a list of tables that lie elsewhere."""

from collections.abc import Callable, Collection, Sequence, Sized
from functools import cached_property, partial
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask import delayed
from dask.dataframe.dispatch import make_meta
from dask.delayed import Delayed

from nearfit.arrays import Ints
from nearfit.errors import NearfitError
from nearfit.io.inputs import as_table
from nearfit.tables.table import Table

_EXAMPLE_ROWS = 100


class Partitions:
    """Each pass reads them afresh, so they need never be in memory together."""

    def __init__(self, frame: Any, names: Collection[str]) -> None:
        """Only the named columns are read."""
        declared = as_table(make_meta(frame))
        for name in names:
            _ = declared.any_column(name)  # refuses a column that is absent or repeated
        self.frame = frame[[label for label in frame.columns if str(label) in names]]
        self._parts = parts_of(self.frame)
        self._lengths: list[int] | None = None

    def compute(self, *results: Any) -> tuple:
        """The first pass also counts the rows, which saves reading them for that alone."""
        counting = [task(len, part) for part in self._parts] if self._lengths is None else self._lengths
        found, self._lengths = dask.compute(results, counting)
        return found

    @property
    def lengths(self) -> Ints:
        if self._lengths is None:
            self.compute()
        return np.array(self._lengths, np.int64)

    @cached_property
    def example(self) -> Table:
        """The first rows, if there are any. With no row, columns of text would show no type."""
        head = self._parts[0].head(_EXAMPLE_ROWS).compute()
        if not len(head):
            head = self._parts[(self.lengths > 0).argmax()].head(_EXAMPLE_ROWS).compute()
        return as_table(head)

    def map(self, function: Callable[[Table], Any]) -> list[Delayed]:
        return self.map_frames(partial(_on_table, function))

    def map_frames(self, function: Callable[[pd.DataFrame], Any]) -> list[Delayed]:
        """An empty partition, which may have any types, gives None."""
        unless_empty = partial(_unless_empty, function)
        return [task(partial(in_partition, i, unless_empty), part) for i, part in enumerate(self._parts)]


def parts_of(frame: Any) -> list[Delayed]:
    """The frame's own partitions. Dask's full optimiser would fuse those of a file when it skips columns."""
    return frame.simplify().to_delayed(optimize_graph=False)


def in_partition(position: int, function: Callable[..., Any], *inputs: Any) -> Any:
    try:
        return function(*inputs)
    except NearfitError as error:
        raise error.within(f"In partition {position}, counting rows from its start") from None


def _on_table(function: Callable[[Table], Any], frame: pd.DataFrame) -> Any:
    return function(as_table(frame))


def _unless_empty(function: Callable[[pd.DataFrame], Any], frame: pd.DataFrame) -> Any:
    return function(frame) if len(frame) else None


_FAN_IN = 4  # few results wait in memory at once


def task(function: Callable[..., Any], *inputs: Any) -> Delayed:
    """Bind a dataclass or a tuple to `function` with `partial`: Dask would take it apart as an input."""
    return delayed(function)(*inputs)


def shared(value: Any) -> Delayed:
    """One node for an input of many tasks, so that it is not copied into each."""
    return delayed(value, traverse=False)


def folded(results: Sequence[Delayed], combine: Callable[[list], Any]) -> Delayed:
    """Combine on the workers, in order and in a tree. A lone result is left as it is, and None is none."""
    while len(results) > 1:
        starts = range(0, len(results), _FAN_IN)
        results = [task(partial(_combined, combine), *results[at : at + _FAN_IN]) for at in starts]
    return results[0]


def fold(parts: Sequence[Delayed], measure: Callable[[Any], Any], combine: Callable[[list], Any]) -> Delayed:
    return folded([task(measure, part) for part in parts], combine)


def size_of(result: Sized | None) -> int:
    return 0 if result is None else len(result)


def _combined(combine: Callable[[list], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return combine(present) if present else None
