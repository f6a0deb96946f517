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
from nearfit.dask.candidates import blocks, candidate_rows
from nearfit.dask.columns import examples, judge_columns, learn_variable, one_of_each
from nearfit.dask.partitions import Partitions, fold, shared, size_of, task
from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory, Judge, Labelled, Pick, RowSource
from nearfit.errors import NearfitError
from nearfit.formula import Variable
from nearfit.io.inputs import plain_table
from nearfit.neighbors.index import Search
from nearfit.tables.table import LazyColumns, Table

T = TypeVar("T")
Change = Callable[[Dataset], Dataset]
_BLOCKS_AT_ONCE = 8


class Shards(RowSource):
    """This source's parts are delayed `InMemory` shards, whose rows are numbered across them all."""

    most_scored = 10_000

    def __init__(self, parts: Sequence[Delayed], n_rows: int | None = None) -> None:
        self.parts = parts
        self._n_rows = n_rows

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
        # The lengths are persisted with the shards, so that a shard is measured before it can be spilled.
        parts, delayed_lengths = dask.persist(list(self.parts), [task(len, part) for part in self.parts])
        lengths = dask.compute(*delayed_lengths)
        parts_with_rows = list(compress(parts, lengths))
        return Shards(parts_with_rows, sum(lengths))

    def moments(self) -> tuple[Floats, Floats]:
        return summaries.moments(self)

    def quantiles(self, values: Callable[[Dataset], Floats], levels: Sequence[float]) -> Floats:
        return summaries.quantiles(self.parts, lambda shard: values(shard.rows), levels)

    def sample(self, count: int) -> Dataset:
        return summaries.sample(self, count)

    def distinct(self) -> tuple[Dataset, Ints]:
        return summaries.distinct(self)

    def nearby(
        self, queries: Floats, searches: Sequence[Search], own: Dataset | None = None
    ) -> Iterator[tuple[slice, InMemory]]:
        if not len(queries):
            yield slice(0), InMemory(self.example)
        waiting = blocks(len(queries), queries.shape[1], searches)
        for start in range(0, len(waiting), _BLOCKS_AT_ONCE):
            wave = waiting[start : start + _BLOCKS_AT_ONCE]
            asked = ((shared(queries[block]), shared(own and own.take(np.r_[block]))) for block in wave)
            yield from zip(
                wave, dask.compute(*(candidate_rows(self.parts, searches, *each) for each in asked))
            )


class UnreadShards(Shards):
    """These shards are not kept: each pass reads the frame afresh and repeats the `changes`.

    Rows are numbered within their partition, until `held` or `numbered` gives `Shards`.
    """

    def __init__(self, partitions: Partitions, changes: tuple[Change, ...] = ()) -> None:
        self._partitions = partitions
        self._changes = changes
        self._read = partial(_read, changes)  # not a method, or each task would carry the whole source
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
        result = fold(self.parts, lambda shard: measure(shard.rows) if shard else None, combine)
        found = self._computed(result)
        # With no row in any partition, nothing was measured.
        return found if len(self) else measure(self.example)

    def held(self) -> Shards:
        return Shards(self._numbered(self._partitions.lengths)).held()

    def numbered(self) -> Shards:
        shards = Shards(self._numbered(self._counted()), len(self))
        shards.example = self.example
        return shards

    def examples(self, columns: Labelled, also: Pick | None = None) -> Dataset:
        pick = partial(_example_rows, self._read, columns, also)
        frame = self._computed(examples(self._partitions, pick))
        table = plain_table(frame)
        noted = LazyColumns(len(table.names), table.columns.__getitem__, lambda: self._partitions.notes)
        return self._read(replace(table, columns=noted))

    def learn(self, variable: Variable) -> Variable:
        read = self._read
        return learn_variable(self._partitions, variable, lambda table: read(table).numbers)

    def judge_columns(self, names: Sequence[str], judge: Judge) -> dict[str, str]:
        return judge_columns(self._partitions, names, judge) if names else {}

    def _computed(self, result: Delayed | None) -> Any:
        """Compute a delayed result. The first pass also counts the rows that the changes leave."""
        counting = [task(size_of, part) for part in self.parts] if self._lengths is None else self._lengths
        found, self._lengths = self._partitions.compute(result, counting)
        return found

    def _counted(self) -> list[int]:
        """Return the number of rows that the changes leave in each partition."""
        if not self._changes:
            return self._partitions.lengths.tolist()
        if self._lengths is None:
            self._computed(None)
        return self._lengths or []

    def _numbered(self, has_rows: Iterable[int]) -> list[Delayed]:
        """Return the shards for which `has_rows` is not 0, with their rows numbered across the frame."""
        first_numbers = accumulate(self._partitions.lengths.tolist(), initial=0)
        shards = []
        for part, first in compress(zip(self.parts, first_numbers), has_rows):
            renumber = partial(_numbered_from, first)
            shards.append(task(partial(_changed, renumber), part))
        return shards


def _read(changes: Sequence[Change], table: Table) -> Dataset:
    """Return a table's rows after each of the changes in turn."""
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
    """Return the positions in `table` of the rows that `RowSource.examples` asks for."""
    rows = read(table)
    if not len(rows):
        return rows.numbers
    picked = one_of_each(columns(rows.table))
    if also:
        picked = np.concatenate([picked, also(rows)])
    return rows.numbers[picked]
