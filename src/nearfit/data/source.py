"""Where training rows are. Fitting is written against this, and so serves memory and Dask alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset, evenly
from nearfit.formula import Variable
from nearfit.runtime.threads import in_chunks
from nearfit.tables.columns import Categories, Column, Kind
from nearfit.tables.table import Table

T = TypeVar("T")
Labelled = Callable[[Table], Sequence[tuple[str, Column]]]  # gives some columns of a table, with their labels
# It gets a column's name, kind and length, its least and greatest number, and a way to count its values.
Judge = Callable[[str, Kind, int, tuple[float, float], Callable[[], int]], str | None]
Pick = Callable[[Dataset], Ints]  # gives the positions of some rows

_ROWS_TO_GLANCE_AT = 64  # most columns that vary do so within this many rows
_BLOCK_ROWS = 4096  # the others are compared so many rows at a time, until they too vary


class RowSource(ABC):
    """A row source is one `Dataset` in memory, or several *parts* that lie on Dask's workers.

    Code that fits a model does not touch the rows. It passes functions of a `Dataset` to `map` and `fold`,
    or asks for a summary or a sample.
    """

    rows: Dataset
    """Only a source in memory can give all its rows."""

    example: Dataset
    """These few rows show which arrays and columns all the rows have."""

    most_scored = 2**62
    """It pays to predict at most this many rows from the others, when a model is tuned."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, change: Callable[[Dataset], Dataset]) -> "RowSource":
        """Return a source with `change` applied to each part. On Dask, that waits until it is needed."""

    @abstractmethod
    def fold(self, measure: Callable[[Dataset], T], combine: Callable[[list[T]], T]) -> T:
        """Measure each part, and combine the results.

        `combine` may be given its own results, and is not called if there is only one part.
        """

    def where(self, is_kept: Callable[[Dataset], Bools]) -> "RowSource":
        """Return a source of the rows for which `is_kept` is true."""

        def kept_rows(rows: Dataset) -> Dataset:
            kept = is_kept(rows)
            return rows if kept.all() else rows.take(np.flatnonzero(kept))

        return self.map(kept_rows)

    def count(self, is_counted: Callable[[Dataset], Bools]) -> int:
        """Return the number of rows for which `is_counted` is true."""
        return int(self.total(lambda rows: is_counted(rows).sum()))

    def total(self, measure: Callable[[Dataset], Any]) -> Any:
        """Return the sum over the parts of a number or an array."""
        return self.fold(measure, partial(np.sum, axis=0))

    def held(self) -> "RowSource":
        """Return the same rows with the changes so far computed and kept, so that no pass repeats them."""
        return self

    def numbered(self) -> "RowSource":
        """Return the same rows numbered across all the parts, as `held` does, but without keeping them."""
        return self

    # Reading: what depends on the types and levels of all rows.

    def examples(self, columns: Labelled, also: Pick | None = None) -> Dataset:
        """Return rows that show every level and missing value of `columns`, and any that `also` picks."""
        return self.rows

    def learn(self, variable: Variable) -> Variable:
        """Return the variable frozen with what it learns from all the rows, such as a spline's knots."""
        return variable.learn(self.rows.table)

    def judge_columns(self, names: Sequence[str], judge: Judge) -> dict[str, str]:
        """Return what `judge` says of each of these columns, leaving out those of which it says nothing."""
        reasons = {}
        for name in names:
            column = self.rows.table.any_column(name)
            if isinstance(column, Column):
                ends = (column.values.min(), column.values.max()) if column.kind == "integer" else (0, 0)
                reasons[name] = judge(name, column.kind, len(column), ends, partial(_count_distinct, column))
        return {name: reason for name, reason in reasons.items() if reason}

    # Summaries.

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats]:
        """Return the mean and the standard deviation of each column of the matrix."""

    @abstractmethod
    def quantiles(self, values: Callable[[Dataset], Floats], levels: Sequence[float]) -> Floats:
        """Return the (level, column) quantiles of the (row, column) `values`, leaving out NaN."""

    @cached_property
    def extremes(self) -> Floats:
        """The first row has the minimum of each column of the matrix, and the second its maximum."""
        return self.range_of(lambda rows: rows.matrix)

    def range_of(self, values: Callable[[Dataset], Floats]) -> Floats:
        """Return a row of the minimums of the (row, column) `values`, and a row of their maximums."""
        return self.fold(lambda rows: _extremes(values(rows)), lambda parts: _extremes(np.vstack(parts)))

    @cached_property
    def is_constant(self) -> Bools:
        """A column of the matrix is constant if all the rows have one value in it."""
        return np.equal(*self.extremes)

    def largest_group(self) -> int:
        """Return the number of rows in the largest group, or 1 if there are no groups."""
        if self.example.groups is None:
            return 1
        _, sizes = self.fold(lambda rows: tallied([(rows.groups, np.ones(len(rows)))]), tallied)
        return int(sizes.max())

    # Sampling and searching.

    @abstractmethod
    def sample(self, count: int) -> Dataset:
        """Return up to `count` rows, picked as if at random, but by their content alone."""

    @abstractmethod
    def distinct(self) -> tuple[Dataset, Ints]:
        """Return the rows that differ in predictors or targets, or a sample of them, and their counts."""


class InMemory(RowSource):
    """This source has one part, which is in memory."""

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
            present = (column[~np.isnan(column)] for column in columns[start:stop])
            return [_quantiles(column, np.asarray(levels)) for column in present]

        by_chunk = in_chunks(measure, len(columns), ns_each=10 * columns.shape[1])
        return np.concatenate(by_chunk).T

    @cached_property
    def is_constant(self) -> Bools:
        """A column is constant if all the rows have one value in it. A few rows show that most are not."""
        matrix = self.rows.cells
        step = len(matrix) // _ROWS_TO_GLANCE_AT + 1
        is_constant = (matrix[::step] == matrix[0]).all(axis=0)
        for start in range(0, len(matrix), _BLOCK_ROWS):
            if not is_constant.any():
                break
            block = matrix[start : start + _BLOCK_ROWS, is_constant]
            is_constant[is_constant] = (block == matrix[0, is_constant]).all(axis=0)
        return is_constant

    def sample(self, count: int) -> Dataset:
        rows = self.rows
        if len(rows) <= count:
            return rows
        return rows.take(rows.content_order.rows[evenly(len(rows), count)])

    def distinct(self) -> tuple[Dataset, Ints]:
        from nearfit.search.duplicates import as_cells, find_copies

        rows = self.rows
        copies = find_copies(np.hstack([as_cells(rows.matrix), rows.targets]))
        counts = np.bincount(copies.point_of_row)
        are_all_distinct = len(copies.first_rows) == len(rows)
        return rows if are_all_distinct else rows.take(copies.first_rows), counts

    def __reduce__(self) -> tuple:
        return InMemory, (self.rows,)  # without its indexes

    def __sizeof__(self) -> int:
        n, width = self.rows.matrix.shape
        return self.rows.__sizeof__() + n * (6 * width + 16)  # with a float32 tree and an int16 scan


def tallied(parts: Sequence[tuple[Any, Any]]) -> tuple[Ints, Ints]:
    """Join (keys, counts) pairs of arrays into the distinct keys, ascending, and the total count of each."""
    keys, counts = map(np.concatenate, zip(*parts))
    distinct, key_codes = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(key_codes, counts).astype(np.int64)


def _count_distinct(column: Column) -> int:
    if isinstance(column, Categories):
        return len(column.without_empty_levels().levels)
    return len(np.unique(column.values))


def _extremes(matrix: Floats) -> Floats:
    return np.array([matrix.min(axis=0), matrix.max(axis=0)]) if len(matrix) else matrix


def _quantiles(values: Floats, levels: Floats) -> Floats:
    if not len(values):
        return np.full(len(levels), np.nan)
    ranks = (len(values) - 1) * levels
    whole_ranks = np.array([np.floor(ranks), np.ceil(ranks)], np.int64)
    partly_sorted = np.partition(values, np.unique(whole_ranks))
    return interpolated_quantiles(partly_sorted[whole_ranks], ranks)


def interpolated_quantiles(ends: Floats, ranks: Floats) -> Floats:
    """Return the quantiles at fractional `ranks`, from the sorted values just below and just above each."""
    below, above = ends
    fractions = ranks % 1
    # Halfway, this takes the mean, which is rounded as `np.median` rounds it.
    return np.where(fractions == 0.5, (below + above) / 2, below + (above - below) * fractions)
