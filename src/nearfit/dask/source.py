"""Training rows that stay on the workers, one `InMemory` shard for each partition."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, compress
from typing import Any, NoReturn, TypeVar

import dask
import numpy as np
from dask.delayed import Delayed

from nearfit.arrays import Floats, Ints
from nearfit.dask import summaries
from nearfit.dask.candidates import blocks, nearby_rows
from nearfit.dask.columns import examples, identifiers, learn_variable, one_of_each
from nearfit.dask.partitions import Partitions, fold, shared, size_of, task
from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory, Labelled, Pick, RowSource
from nearfit.errors import NearfitError
from nearfit.formula import Variable
from nearfit.io.inputs import as_table
from nearfit.neighbors.blend import View
from nearfit.search.matrices import column_moments
from nearfit.tables.table import Table

T = TypeVar("T")
Change = Callable[[Dataset], Dataset]
_BLOCKS_AT_ONCE = 8


class Shards(RowSource):
    most_scored = 10_000

    def __init__(self, parts: Sequence[Delayed], n_rows: int | None = None) -> None:
        self.parts, self._n_rows = parts, n_rows

    @property
    def rows(self) -> NoReturn:  # type: ignore[override]
        raise NearfitError(
            "This needs all the training rows at once, and those of a Dask frame stay on the workers. "
            "Fit a part that is in memory, such as frame.sample(frac=0.01).compute()."
        )

    @cached_property
    def example(self) -> Dataset:  # type: ignore[override]
        return task(lambda shard: shard.rows.take(np.arange(1)), self.parts[0]).compute()

    def __len__(self) -> int:
        if self._n_rows is None:
            self._n_rows = self.count(lambda rows: np.ones(len(rows), bool))
        return self._n_rows

    def map(self, change: Change) -> "Shards":
        return Shards([task(partial(_changed, change), part) for part in self.parts])

    def fold(self, measure: Callable[[Dataset], T], combine: Callable[[list[T]], T]) -> T:
        return fold(self.parts, lambda shard: measure(shard.rows), combine).compute()

    def held(self) -> "Shards":
        # Together, so that a shard is measured before it can be spilled.
        parts, pending = dask.persist(list(self.parts), [task(len, part) for part in self.parts])
        lengths = dask.compute(*pending)
        return Shards(list(compress(parts, lengths)), sum(lengths))

    def moments(self) -> tuple[Floats, Floats]:
        origin = self.extremes[0] / 2 + self.extremes[1] / 2  # or rounding would cost timestamps their digits
        n, mean, norm = self.fold(partial(_moments, origin), _joined_moments)
        return origin + mean, norm / np.sqrt(max(1, n - 1))

    def quantiles(self, values: Callable[[Dataset], Floats], levels: Sequence[float]) -> Floats:
        return summaries.quantiles(self.parts, lambda shard: values(shard.rows), levels)

    def sample(self, count: int) -> Dataset:
        return summaries.sample(self, count)

    def distinct(self) -> tuple[Dataset, Ints]:
        return summaries.distinct(self)

    def nearby(
        self, queries: Floats, views: Sequence[View], own: Dataset | None = None
    ) -> Iterator[tuple[slice, InMemory]]:
        if not len(queries):
            yield slice(0), InMemory(self.example)
        waiting = blocks(len(queries), views)
        for start in range(0, len(waiting), _BLOCKS_AT_ONCE):
            wave = waiting[start : start + _BLOCKS_AT_ONCE]
            asked = ((shared(queries[block]), shared(own and own.take(np.r_[block]))) for block in wave)
            yield from zip(wave, dask.compute(*(nearby_rows(self.parts, views, *each) for each in asked)))


class UnreadShards(Shards):
    """Each pass reads the frame afresh, and rows are numbered within their partition."""

    def __init__(self, partitions: Partitions, changes: tuple[Change, ...] = ()) -> None:
        self._partitions, self._changes, self._read = partitions, changes, partial(_read, changes)
        self.parts = partitions.map(partial(_as_shard, self._read))
        self._lengths: list[int] | None = None

    @cached_property
    def example(self) -> Dataset:  # type: ignore[override]
        return self._read(self._partitions.example)

    def __len__(self) -> int:
        return sum(self._counted())

    def map(self, change: Change) -> "UnreadShards":
        return UnreadShards(self._partitions, (*self._changes, change))

    def fold(self, measure: Callable[[Dataset], T], combine: Callable[[list[T]], T]) -> T:
        found = self._computed(
            fold(self.parts, lambda shard: measure(shard.rows) if shard else None, combine)
        )
        return found if len(self) else measure(self.example)

    def held(self) -> Shards:
        return Shards(self._numbered(self._partitions.lengths)).held()

    def numbered(self) -> Shards:
        shards = Shards(self._numbered(self._counted()), len(self))
        shards.example = self.example
        return shards

    def examples(self, columns: Labelled, also: Pick | None = None) -> Dataset:
        pick = partial(_example_rows, self._read, columns, also)
        return self._read(as_table(self._computed(examples(self._partitions, pick))))

    def learn(self, variable: Variable) -> Variable:
        read = self._read
        return learn_variable(self._partitions, variable, lambda table: read(table).numbers)

    def identifiers(self, names: Sequence[str]) -> dict[str, str]:
        return identifiers(self._partitions, names) if names else {}

    def _computed(self, result: Delayed | None) -> Any:
        """The first pass also counts the rows that the changes leave."""
        counting = [task(size_of, part) for part in self.parts] if self._lengths is None else self._lengths
        found, self._lengths = self._partitions.compute(result, counting)
        return found

    def _counted(self) -> list[int]:
        if not self._changes:
            return self._partitions.lengths.tolist()
        if self._lengths is None:
            self._computed(None)
        return self._lengths or []

    def _numbered(self, has_rows: Iterable[int]) -> list[Delayed]:
        placed = zip(self.parts, accumulate(self._partitions.lengths.tolist(), initial=0))
        return [
            task(partial(_changed, partial(_numbered_from, first)), part)
            for part, first in compress(placed, has_rows)
        ]


def _read(changes: Sequence[Change], table: Table) -> Dataset:
    rows = Dataset.of_table(table)
    for change in changes:
        rows = change(rows)
    return rows


def _as_shard(read: Callable[[Table], Dataset], table: Table) -> InMemory:
    return InMemory(read(table))


def _changed(change: Change, shard: InMemory) -> InMemory:
    return shard.map(change)


def _numbered_from(first: int, rows: Dataset) -> Dataset:
    return replace(rows, numbers=first + rows.numbers)


def _example_rows(
    read: Callable[[Table], Dataset], columns: Labelled, also: Pick | None, table: Table
) -> Ints:
    rows = read(table)
    if not len(rows):
        return rows.numbers
    return rows.numbers[np.concatenate([one_of_each(columns(rows.table)), *([also(rows)] if also else [])])]


def _moments(origin: Floats, rows: Dataset) -> tuple[int, Floats, Floats]:
    """The count, the mean from `origin`, and the norm of the differences from it."""
    mean, deviation = column_moments(rows.matrix - origin)
    return len(rows), mean, deviation * np.sqrt(len(rows) - 1)


def _joined_moments(parts: list[tuple[int, Floats, Floats]]) -> tuple[int, Floats, Floats]:
    counts, means, norms = map(np.array, zip(*parts))
    mean = counts / counts.sum() @ means
    norm = np.hypot.reduce([*norms, *(np.sqrt(counts)[:, None] * (means - mean))])  # squares could overflow
    return int(counts.sum()), mean, norm
