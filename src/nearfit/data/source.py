"""Where training rows are. Fitting is written against this, and so serves memory and Dask alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset, evenly
from nearfit.data.identifiers import identifies_rows
from nearfit.formula import Variable
from nearfit.runtime.threads import in_chunks
from nearfit.tables.columns import Column
from nearfit.tables.table import Table

if TYPE_CHECKING:
    from nearfit.neighbors.blend import View

T = TypeVar("T")
Labelled = Callable[[Table], Sequence[tuple[str, Column]]]
Pick = Callable[[Dataset], Ints]


class RowSource(ABC):
    """One `Dataset`, or several that lie elsewhere."""

    rows: Dataset
    """All of them, which only a source in memory can give."""

    example: Dataset
    """Some of them, which show what all have."""

    most_scored = 2**62
    """The most rows that it pays to predict from the others."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, change: Callable[[Dataset], Dataset]) -> "RowSource": ...

    @abstractmethod
    def fold(self, measure: Callable[[Dataset], T], combine: Callable[[list[T]], T]) -> T:
        """Measure each part, and combine the results. A lone one is left as it is."""

    def where(self, is_kept: Callable[[Dataset], Bools]) -> "RowSource":
        return self.map(
            lambda rows: rows if (kept := is_kept(rows)).all() else rows.take(np.flatnonzero(kept))
        )

    def count(self, is_counted: Callable[[Dataset], Bools]) -> int:
        return int(self.total(lambda rows: is_counted(rows).sum()))

    def total(self, measure: Callable[[Dataset], Any]) -> Any:
        return self.fold(measure, partial(np.sum, axis=0))

    def held(self) -> "RowSource":
        """With the changes so far made once and for all."""
        return self

    def numbered(self) -> "RowSource":
        """With each row's number among all, as `held` has, but without keeping the rows."""
        return self

    # Reading: what depends on the types and levels of all rows.

    def examples(self, columns: Labelled, also: Pick | None = None) -> Dataset:
        """Rows that show every level and gap of these columns, and any that `also` picks."""
        return self.rows

    def learn(self, variable: Variable) -> Variable:
        return variable.learn(self.rows.table)

    def identifiers(self, names: Sequence[str]) -> dict[str, str]:
        """Each of these columns that merely identifies the rows, and why."""
        return {
            name: why for name in names if (why := identifies_rows(name, self.rows.table.any_column(name)))
        }

    # Summaries.

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of each column of the matrix."""

    @abstractmethod
    def quantiles(self, values: Callable[[Dataset], Floats], levels: Sequence[float]) -> Floats:
        """(level, column), of the (row, column) values that are not NaN."""

    @cached_property
    def extremes(self) -> Floats:
        """Of each column of the matrix."""
        return self.range_of(lambda rows: rows.matrix)

    def range_of(self, values: Callable[[Dataset], Floats]) -> Floats:
        """(low or high, column), of (row, column) values."""
        return self.fold(lambda rows: _extremes(values(rows)), lambda parts: _extremes(np.vstack(parts)))

    @cached_property
    def is_constant(self) -> Bools:
        return np.equal(*self.extremes)

    def largest_group(self) -> int:
        if self.example.groups is None:
            return 1
        sizes = self.fold(lambda rows: tallied([(rows.groups, np.ones(len(rows)))]), tallied)[1]
        return int(sizes.max())

    # Sampling and searching.

    @abstractmethod
    def sample(self, count: int) -> Dataset:
        """Up to `count` rows, picked as if at random, but by their content alone."""

    @abstractmethod
    def distinct(self) -> tuple[Dataset, Ints]:
        """Rows that differ in predictors or targets, or a sample of them, and how often each occurs."""

    @abstractmethod
    def nearby(
        self, queries: Floats, views: Sequence["View"], own: Dataset | None = None
    ) -> Iterator[tuple[slice, "InMemory"]]:
        """Blocks of the queries, each with rows that hold `own` and all its neighbours in these views."""


class InMemory(RowSource):
    def __init__(self, rows: Dataset) -> None:
        self.rows = self.example = rows
        self.indexes: dict[str, Any] = {}  # see `NeighborIndex.of`

    @classmethod
    def of_table(cls, table: Table) -> "InMemory":
        return cls(Dataset.of_table(table))

    def __len__(self) -> int:
        return len(self.rows)

    def map(self, change: Callable[[Dataset], Dataset]) -> "InMemory":
        changed = change(self.rows)
        return self if changed is self.rows else InMemory(changed)

    def fold(self, measure: Callable[[Dataset], T], combine: Callable[[list[T]], T]) -> T:
        return measure(self.rows)

    def moments(self) -> tuple[Floats, Floats]:
        from nearfit.search.matrices import column_moments

        return column_moments(self.rows.matrix)

    def quantiles(self, values: Callable[[Dataset], Floats], levels: Sequence[float]) -> Floats:
        columns = values(self.rows).T

        def measure(start: int, stop: int) -> list[Floats]:
            return [
                _quantiles(column[~np.isnan(column)], np.asarray(levels)) for column in columns[start:stop]
            ]

        return np.concatenate(in_chunks(measure, len(columns), 10 * columns.shape[1])).T

    @cached_property
    def is_constant(self) -> Bools:
        """A glance at a few rows clears most columns."""
        matrix = self.rows.cells
        is_constant = (matrix[:: len(matrix) // 64 + 1] == matrix[0]).all(axis=0)
        for start in range(0, len(matrix), 4096):
            if not is_constant.any():
                break
            block = matrix[start : start + 4096, is_constant]
            is_constant[is_constant] = (block == matrix[0, is_constant]).all(axis=0)
        return is_constant

    def sample(self, count: int) -> Dataset:
        rows = self.rows
        return rows if len(rows) <= count else rows.take(rows.content_order.rows[evenly(len(rows), count)])

    def distinct(self) -> tuple[Dataset, Ints]:
        from nearfit.search.duplicates import as_cells, find_copies

        which, first_rows, _ = find_copies(np.hstack([as_cells(self.rows.matrix), self.rows.targets]))
        return self.rows if len(first_rows) == len(which) else self.rows.take(first_rows), np.bincount(which)

    def nearby(
        self, queries: Floats, views: Sequence["View"], own: Dataset | None = None
    ) -> Iterator[tuple[slice, "InMemory"]]:
        yield slice(None), self

    def __reduce__(self) -> tuple:
        return InMemory, (self.rows,)  # without its indexes

    def __sizeof__(self) -> int:
        n, width = self.rows.matrix.shape
        return self.rows.__sizeof__() + n * (6 * width + 16)  # with a float32 tree and an int16 scan


def tallied(parts: Sequence[tuple[Any, Any]]) -> tuple[Ints, Ints]:
    """The distinct keys, ascending, and the sum of each one's counts."""
    keys, counts = map(np.concatenate, zip(*parts))
    distinct, which = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(which, counts).astype(np.int64)


def _extremes(matrix: Floats) -> Floats:
    return np.array([matrix.min(axis=0), matrix.max(axis=0)]) if len(matrix) else matrix


def _quantiles(values: Floats, levels: Floats) -> Floats:
    if not len(values):
        return np.full(len(levels), np.nan)
    places = (len(values) - 1) * levels
    ranks = np.array([np.floor(places), np.ceil(places)], np.int64)
    return between(np.partition(values, np.unique(ranks))[ranks], places)


def between(ends: Floats, places: Floats) -> Floats:
    """Quantiles, from the sorted values on both sides of their places. A median is the mean of the two."""
    return np.where(places % 1 == 0.5, (ends[0] + ends[1]) / 2, ends[0] + (ends[1] - ends[0]) * (places % 1))
