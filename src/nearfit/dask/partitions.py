"""A Dask frame as a list of tables that lie elsewhere."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import dask
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import make_meta
from dask.delayed import Delayed

from nearfit.arrays import Ints
from nearfit.dask.tasks import folded, task
from nearfit.data.table import Table, as_table
from nearfit.errors import NearfitError


@dataclass(frozen=True, eq=False)
class Partitions:
    """Those that have rows. Each pass reads them afresh, so they need never be in memory together."""

    frame: Any
    parts: dict[int, Delayed]  # pandas frames, by their position in `frame`
    lengths: Ints

    @classmethod
    def of(cls, frame: Any, names: Collection[str]) -> "Partitions":
        """Only the named columns are read."""
        declared = as_table(make_meta(frame))
        for name in names:
            _ = declared[name]  # refuses a column that is absent or repeated
        frame = frame[[label for label in frame.columns if str(label) in names]]
        parts = parts_of(frame)
        lengths = np.array(dask.compute(*(task(len, part) for part in parts)), np.int64)
        return cls(frame, {i: part for i, part in enumerate(parts) if lengths[i]}, lengths[lengths > 0])

    @property
    def n_rows(self) -> int:
        return int(self.lengths.sum())

    @property
    def first_rows(self) -> list[int]:
        return (np.cumsum(self.lengths) - self.lengths).tolist()

    @cached_property
    def example(self) -> Table:
        """The first row. An empty frame would not do, because its columns of text show no type."""
        return as_table(next(iter(self.parts.values())).head(1).compute())

    def map(self, function: Callable[[Table], Any]) -> list[Delayed]:
        return self.map_frames(partial(_on_table, function))

    def map_frames(self, function: Callable[[pd.DataFrame], Any]) -> list[Delayed]:
        return [task(partial(in_partition, i, function), part) for i, part in self.parts.items()]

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
        raise NearfitError(f"In partition {position}, counting rows from its start: {error}") from None


def _on_table(function: Callable[[Table], Any], frame: pd.DataFrame) -> Any:
    return function(as_table(frame))
