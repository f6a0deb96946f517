"""Training rows that stay on the workers, one `InMemory` shard for each partition."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import NoReturn, TypeVar

import dask
import numpy as np
from dask.delayed import Delayed

from nearfit.arrays import Floats, Ints
from nearfit.dask import sampling
from nearfit.dask.candidates import blocks, nearby_rows
from nearfit.dask.identifiers import identifiers
from nearfit.dask.partitions import Partitions
from nearfit.dask.quantiles import quantiles
from nearfit.dask.tasks import fold, shared, task
from nearfit.dask.variables import learn_variable
from nearfit.dask.witnesses import one_of_each, witness_table
from nearfit.data.dataset import Dataset
from nearfit.data.response import FEW_VALUES
from nearfit.data.source import InMemory, Labelled, RowSource
from nearfit.errors import NearfitError
from nearfit.formula import Variable
from nearfit.neighbors.blend import View
from nearfit.search.matrices import column_moments
from nearfit.tables.columns import Numbers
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
            "This needs all the training rows at once, and is not offered when they are a Dask frame. "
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
        return quantiles(self.parts, lambda shard: values(shard.rows), levels)

    def sample(self, count: int) -> Dataset:
        return sampling.sample(self, count)

    def distinct(self) -> tuple[Dataset, Ints]:
        return sampling.distinct(self)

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
    """Until it is held, each pass reads the frame afresh, and rows are numbered within their partition."""

    def __init__(self, partitions: Partitions, changes: tuple[Change, ...] = ()) -> None:
        self._partitions, self._changes, self._n_rows = partitions, changes, None
        self._read = partial(_read, changes)

    @cached_property
    def parts(self) -> Sequence[Delayed]:  # type: ignore[override]
        return self._partitions.map(partial(_as_shard, self._read))

    @cached_property
    def example(self) -> Dataset:  # type: ignore[override]
        return self._read(self._partitions.example)

    def __len__(self) -> int:
        return super().__len__() if self._changes else self._partitions.n_rows

    def map(self, change: Change) -> "UnreadShards":
        return UnreadShards(self._partitions, (*self._changes, change))

    def held(self) -> Shards:
        placed = zip(self.parts, self._partitions.first_rows)
        return Shards(
            [task(partial(_changed, partial(_numbered_from, first)), part) for part, first in placed]
        ).held()

    def examples(self, columns: Labelled) -> Dataset:
        return self._read(witness_table(self._partitions, partial(_witnesses, self._read, columns)))

    def learn(self, variable: Variable) -> Variable:
        read = self._read
        return learn_variable(self._partitions, variable, lambda table: read(table).numbers)

    def identifiers(self, names: Sequence[str]) -> dict[str, str]:
        return identifiers(self._partitions, names) if names else {}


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


def _witnesses(read: Callable[[Table], Dataset], columns: Labelled, table: Table) -> Ints:
    rows = read(table)
    if not len(rows):
        return rows.numbers
    shown = columns(rows)
    few = [_first_values(column) for _, column in shown[:1] if isinstance(column, Numbers)]
    return rows.numbers[np.concatenate([one_of_each(shown), *few])]


def _first_values(column: Numbers) -> Ints:
    """Two rows of each, which is enough to tell whether the values are few, and each is repeated."""
    rows, waiting = [np.empty(0, np.int64)], np.flatnonzero(~column.missing)
    while len(waiting) and len(rows) <= FEW_VALUES + 1:
        is_equal = column.values[waiting] == column.values[waiting[0]]
        rows.append(waiting[is_equal][:2])
        waiting = waiting[~is_equal]
    return np.concatenate(rows)


def _moments(origin: Floats, rows: Dataset) -> tuple[int, Floats, Floats]:
    """The count, the mean from `origin`, and the norm of the differences from it."""
    mean, deviation = column_moments(rows.matrix - origin)
    return len(rows), mean, deviation * np.sqrt(len(rows) - 1)


def _joined_moments(parts: list[tuple[int, Floats, Floats]]) -> tuple[int, Floats, Floats]:
    counts, means, norms = map(np.array, zip(*parts))
    mean = counts / counts.sum() @ means
    norm = np.hypot.reduce([*norms, *(np.sqrt(counts)[:, None] * (means - mean))])  # squares could overflow
    return int(counts.sum()), mean, norm
