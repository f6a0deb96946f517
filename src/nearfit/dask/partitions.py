"""A Dask frame as a list of tables that lie elsewhere, and the few shapes of graph that run on them."""

from collections.abc import Callable, Collection, Sequence, Sized
from functools import cached_property, partial
from typing import Any, NoReturn

import dask
import numpy as np
import pandas as pd
from dask import delayed
from dask.dataframe.dispatch import make_meta
from dask.delayed import Delayed
from distributed.protocol import dask_serialize

from nearfit.arrays import Ints
from nearfit.errors import NearfitError
from nearfit.io.inputs import plain_table
from nearfit.tables.table import Table
from nearfit.text.cells import TextMatrix

_EXAMPLE_ROWS = 100  # enough to show the columns' types
_FAN_IN = 4  # the results that one task combines, so that few wait in memory at once


@dask_serialize.register(TextMatrix)
def _leave_to_pickle(_: TextMatrix) -> NoReturn:
    """Dask would send only the numbers of an array. Declining makes it pickle the texts too."""
    raise NotImplementedError


class Partitions:
    """These are a frame's partitions. Each pass reads them afresh, so they are never in memory together."""

    def __init__(self, frame: Any, names: Collection[str], notes: tuple[str, ...] = ()) -> None:
        """Read only the columns that have these names. `notes` say what was converted in them."""
        self.notes = notes
        declared = plain_table(make_meta(frame))
        for name in names:
            _ = declared.any_column(name)  # refuses a column that is absent or repeated
        self.frame = frame[[label for label in frame.columns if str(label) in names]]
        self._parts = parts_of(self.frame)
        self._lengths: list[int] | None = None

    def compute(self, *results: Any) -> tuple:
        """Compute delayed results. The first pass also counts the rows, which saves one for that alone."""
        counting = [task(len, part) for part in self._parts] if self._lengths is None else self._lengths
        found, self._lengths = dask.compute(results, counting)
        return found

    @property
    def lengths(self) -> Ints:
        """A partition's length is its number of rows."""
        if self._lengths is None:
            self.compute()
        return np.array(self._lengths, np.int64)

    @cached_property
    def example(self) -> Table:
        """The example is the first rows, if there are any. With no row, text would show no type."""
        head = self._parts[0].head(_EXAMPLE_ROWS).compute()
        if not len(head):
            first_with_rows = (self.lengths > 0).argmax()
            head = self._parts[first_with_rows].head(_EXAMPLE_ROWS).compute()
        return plain_table(head)

    def map(self, function: Callable[[Table], Any]) -> list[Delayed]:
        """Apply `function` to each partition as a `Table`. An empty one gives None."""
        return self.map_frames(partial(_on_table, function))

    def map_frames(self, function: Callable[[pd.DataFrame], Any]) -> list[Delayed]:
        """Apply `function` to each partition's frame. An empty one, which may have any types, gives None."""
        unless_empty = partial(_unless_empty, function)
        return [task(partial(in_partition, i, unless_empty), part) for i, part in enumerate(self._parts)]


def parts_of(frame: Any) -> list[Delayed]:
    """Return a frame's own partitions. Dask's full optimiser would fuse a file's if it skips columns."""
    return frame.simplify().to_delayed(optimize_graph=False)


def in_partition(position: int, function: Callable[..., Any], *inputs: Any) -> Any:
    """Call `function`, and add the partition's position to any error that it raises for the user."""
    try:
        return function(*inputs)
    except NearfitError as error:
        raise error.within(f"In partition {position}, counting rows from its start") from None


def _on_table(function: Callable[[Table], Any], frame: pd.DataFrame) -> Any:
    return function(plain_table(frame))


def _unless_empty(function: Callable[[pd.DataFrame], Any], frame: pd.DataFrame) -> Any:
    return function(frame) if len(frame) else None


# Shapes of graph.


def task(function: Callable[..., Any], *inputs: Any) -> Delayed:
    """Return a delayed call of `function`.

    Bind a dataclass or a tuple to `function` with `partial`, since Dask would take it apart as an input.
    """
    return delayed(function)(*inputs)


def shared(value: Any) -> Delayed:
    """Return one node for an input of many tasks, so that it is not copied into each."""
    return delayed(value, traverse=False)


def folded(results: Sequence[Delayed], combine: Callable[[list], Any]) -> Delayed:
    """Combine delayed results on the workers, in order and in a tree.

    Results that are None are skipped, and a lone result is left as it is.
    """
    while len(results) > 1:
        starts = range(0, len(results), _FAN_IN)
        results = [task(partial(_combined, combine), *results[at : at + _FAN_IN]) for at in starts]
    return results[0]


def fold(parts: Sequence[Delayed], measure: Callable[[Any], Any], combine: Callable[[list], Any]) -> Delayed:
    """Measure each part, and combine the results as `folded` does."""
    return folded([task(measure, part) for part in parts], combine)


def size_of(result: Sized | None) -> int:
    """Return the length of a partition's result, which is None for an empty partition."""
    return 0 if result is None else len(result)


def _combined(combine: Callable[[list], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return combine(present) if present else None
