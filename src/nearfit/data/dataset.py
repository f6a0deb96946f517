"""`Dataset`, the one holder of training rows.

This module imports `ordering` late, because that loads Numba, which the linear models do not need.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.tables.table import Table, joined_tables

if TYPE_CHECKING:
    from nearfit.data.ordering import ContentOrder
    from nearfit.data.restrictions import Condition

_BY_ROW = ("numbers", "matrix", "targets", "weights", "groups", "times")  # the arrays with an entry per row
_MIN_RELATIVE_WEIGHT = 1e-150  # its square is still above 0


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows with their encoded predictors, targets, weights, groups and times.

    Rows start as a bare `table`. `Response.read` then gives them targets, and `Encoder.encoded` a matrix.
    Until then those arrays have no columns.
    """

    numbers: Ints  # each row's position in the user's table
    matrix: Floats  # (row, column), laid out by the `Encoder`; it may be a sparse matrix
    targets: Floats  # (row, target); for classes, one column of class numbers
    weights: Floats
    table: Table  # the user's values, in the columns that the matrix does not hold as they are
    n_classes: int = 0  # or 0 if the targets are numbers
    n_levels: tuple[int, ...] = ()  # of each of the last columns, which hold codes
    groups: Ints | None = None  # any integers, equal for the rows of one group
    times: Floats | None = None
    conditions: tuple["Condition", ...] = ()  # that a row must meet, in any search, to be a query's neighbour

    @classmethod
    def of_table(cls, table: Table) -> "Dataset":
        """Return rows that have no targets or matrix yet, each of weight 1."""
        n = table.n_rows
        # A read-only array of ones that takes no memory. `np.broadcast_to` gives the same, more slowly.
        ones = np.ndarray(n, buffer=np.float64(1).tobytes(), strides=0)
        return cls(np.arange(n), np.empty((n, 0)), np.empty((n, 0)), ones, table)

    @classmethod
    def of_arrays(cls, matrix: Floats, targets: Floats, n_classes: int = 0) -> "Dataset":
        """Return rows of weight 1 from arrays that are already encoded."""
        n = len(matrix)
        return cls(np.arange(n), matrix, targets, np.ones(n), Table((), (), n), n_classes)

    @staticmethod
    def joined(parts: Sequence["Dataset"]) -> "Dataset":
        """Return the rows of all the parts, one part after another."""
        first = parts[0]
        if len(parts) == 1:
            return first
        names = [name for name in _BY_ROW if getattr(first, name) is not None]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in names
        }
        return replace(first, table=joined_tables([part.table for part in parts]), **arrays)

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Ints) -> "Dataset":
        """Return a copy of the rows at these positions."""
        table = self.table.take(rows).snapshot(self.table.names)
        return self.with_table(table, rows)

    def with_table(self, table: Table, rows: Ints) -> "Dataset":
        """Return the rows at these positions, with `table` as the user's values in them.

        Unlike `take`, this converts and copies no column of the table.
        """
        names = [name for name in _BY_ROW if getattr(self, name) is not None]
        arrays = {name: _taken(getattr(self, name), rows) for name in names}
        return replace(self, table=table, **arrays)

    def positions_of(self, numbers: Ints) -> Ints:
        """Return the positions of the rows that have these numbers, or −1 for a number that none has."""
        return positions_in(self.numbers, numbers, self._by_number)

    @property
    def n_outputs(self) -> int:
        """A prediction has this many numbers: one for each class, or else for each target."""
        return self.n_classes or self.targets.shape[1]

    @property
    def keys(self) -> tuple[int, ...]:
        """These columns of the matrix are the ones that the conditions compare."""
        return tuple(j for each in self.conditions for j in range(each.start, each.start + each.width))

    @cached_property
    def labels(self) -> Ints:
        """A row's label is the number of its class."""
        return self.targets[:, 0].astype(np.int64)

    @property
    def outcomes(self) -> Floats:
        """These are what a perfect model would predict: the targets, or probability 1 for the true class."""
        return 1.0 * (self.targets == np.arange(self.n_classes)) if self.n_classes else self.targets

    @cached_property
    def relative_weights(self) -> Floats:
        """These are the weights over the largest, with a floor that keeps their squares in range."""
        return np.maximum(self.weights / self.weights.max(initial=0), _MIN_RELATIVE_WEIGHT)

    @cached_property
    def group_codes(self) -> Codes | None:
        """A row's group code is the rank of its group, from 0."""
        if self.groups is None:
            return None
        return np.unique(self.groups, return_inverse=True)[1].astype(np.int32)

    @cached_property
    def cells(self) -> Floats:
        """The cells are the matrix if that is dense, or else one column of its rows' fingerprints."""
        matrix: Any = self.matrix
        if isinstance(matrix, np.ndarray):
            return matrix
        from nearfit.data.ordering import sparse_fingerprints

        return sparse_fingerprints(matrix)[:, None]

    @cached_property
    def content_order(self) -> "ContentOrder":
        """The content order of the rows and columns is one that no shuffling or renaming changes."""
        from nearfit.data.ordering import content_order

        # Numeric targets and times count by their values; groups and classes, by which rows share one.
        amounts = self.targets[:, :0] if self.n_classes else self.targets
        if self.times is not None:
            amounts = np.column_stack([amounts, self.times])
        labels: list[Ints | Codes] = []
        if self.group_codes is not None:
            labels.append(self.group_codes)
        if self.n_classes:
            labels.append(self.labels)
        return content_order(self.cells, self.n_levels, amounts, self.relative_weights, labels)

    @cached_property
    def _by_number(self) -> Ints | None:
        """These positions sort the rows by their numbers. There are none if the rows are sorted already."""
        is_ascending = (self.numbers[1:] > self.numbers[:-1]).all()
        return None if is_ascending else np.argsort(self.numbers)

    def __getstate__(self) -> dict:
        """Pickle the fields alone, without what is cached."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __sizeof__(self) -> int:
        """Estimate the bytes held, by which Dask assigns tasks to workers and spills to disk."""
        arrays = (getattr(self, name) for name in _BY_ROW)
        n_cells = len(self) * len(self.table.names)
        return sum(array.nbytes for array in arrays if array is not None) + 8 * n_cells


def _taken(values: Any, rows: Ints) -> Any:
    # `take` is three times as quick as indexing, but would first copy all of a strided array.
    is_contiguous = isinstance(values, np.ndarray) and values.flags.c_contiguous
    return values.take(rows, axis=0) if is_contiguous else values[rows]


def evenly(n: int, count: int) -> Ints:
    """Return up to `count` of the whole numbers below `n`, at even steps from 0."""
    return np.arange(min(n, count)) * n // min(n, count)


def positions_in(known: Ints, sought: Ints, order: Ints | None = None) -> Ints:
    """Return the position in `known` of each value `sought`, or −1 if it is not there.

    Either `known` is ascending, or `order` has the positions that sort it.
    """
    ranks = np.searchsorted(known, sought, sorter=order)
    ranks = np.minimum(ranks, len(known) - 1)
    positions = ranks if order is None else order[ranks]
    return np.where(known[positions] == sought, positions, -1)
