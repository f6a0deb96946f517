"""A Dask frame as a list of tables that lie elsewhere."""

from collections.abc import Callable, Collection
from functools import cached_property, partial
from itertools import compress
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import make_meta
from dask.delayed import Delayed

from nearfit.arrays import Ints
from nearfit.dask.tasks import folded, task
from nearfit.errors import NearfitError
from nearfit.io.inputs import as_table
from nearfit.tables.table import Table


class Partitions:
    """Each pass reads them afresh, so they need never be in memory together."""

    def __init__(self, frame: Any, names: Collection[str]) -> None:
        """Only the named columns are read."""
        declared = as_table(make_meta(frame))
        for name in names:
            _ = declared.any_column(name)  # refuses a column that is absent or repeated
        self.frame = frame[[label for label in frame.columns if str(label) in names]]
        self._parts = parts_of(self.frame)
        self._lengths: Ints | None = None

    def compute(self, *results: Any) -> tuple:
        """The first pass also counts the rows, which saves reading them for that alone."""
        if self._lengths is not None:
            return dask.compute(*results)
        found, lengths = dask.compute(results, [task(len, part) for part in self._parts])
        self._lengths = np.array(lengths, np.int64)
        return found

    @property
    def lengths(self) -> Ints:
        self.compute()
        assert self._lengths is not None
        return self._lengths

    @property
    def n_rows(self) -> int:
        return int(self.lengths.sum())

    @property
    def first_rows(self) -> list[int]:
        """Of the partitions that have any."""
        return (np.cumsum(self.lengths) - self.lengths)[self.lengths > 0].tolist()

    @cached_property
    def example(self) -> Table:
        """The first row, if there is one. With no row, columns of text would show no type."""
        head = self._parts[0].head(1).compute()
        return as_table(head if len(head) else self._parts[(self.lengths > 0).argmax()].head(1).compute())

    def map(self, function: Callable[[Table], Any]) -> list[Delayed]:
        """Over the partitions that have rows."""
        return list(compress(self.map_frames(partial(_on_table, function)), self.lengths))

    def map_frames(self, function: Callable[[pd.DataFrame], Any]) -> list[Delayed]:
        """Over all the partitions, even empty ones."""
        return [task(partial(in_partition, i, function), part) for i, part in enumerate(self._parts)]

    def fold(self, measure: Callable[[Table], Any], combine: Callable[[list], Any]) -> Delayed:
        return folded(self.map(measure), combine)


def column_names(frame: Any) -> tuple[str, ...]:
    return tuple(map(str, frame.columns))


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
