"""The one holder of training rows. It imports kernels late, because the linear models need none."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.tables.table import Table, joined_tables

if TYPE_CHECKING:
    from nearfit.data.ordering import ContentOrder

_BY_ROW = ("numbers", "matrix", "targets", "weights", "groups", "times")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Encoded rows. It may have no targets, and until it is encoded its matrix has no columns."""

    numbers: Ints  # each row's position in the user's table
    matrix: Floats
    targets: Floats  # (row, target); for classes, one column of class numbers
    weights: Floats
    table: Table  # the user's values, in the columns that the matrix does not hold as they are
    n_classes: int = 0
    n_levels: tuple[int, ...] = ()  # of each of the last columns, which hold codes
    groups: Ints | None = None  # any integers
    times: Floats | None = None

    @classmethod
    def of_table(cls, table: Table) -> "Dataset":
        n = table.n_rows
        ones = np.ndarray(n, buffer=np.float64(1).tobytes(), strides=0)  # as `broadcast_to`, but sooner
        return cls(np.arange(n), np.empty((n, 0)), np.empty((n, 0)), ones, table)

    @classmethod
    def of_arrays(cls, matrix: Floats, targets: Floats, n_classes: int = 0) -> "Dataset":
        n = len(matrix)
        return cls(np.arange(n), matrix, targets, np.ones(n), Table((), (), n), n_classes)

    @staticmethod
    def joined(parts: Sequence["Dataset"]) -> "Dataset":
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
        arrays = {
            name: _taken(values, rows) for name in _BY_ROW if (values := getattr(self, name)) is not None
        }
        return replace(self, table=self.table.take(rows).snapshot(self.table.names), **arrays)

    def with_table(self, table: Table, rows: Ints) -> "Dataset":
        """Some rows, whose values are in `table`. Unlike `take`, it converts and copies no column."""
        return replace(replace(self, table=Table((), (), len(self))).take(rows), table=table)

    def positions_of(self, numbers: Ints) -> Ints:
        """Where the rows with these numbers are, or −1."""
        return positions_in(self.numbers, numbers, self._by_number)

    @property
    def n_outputs(self) -> int:
        return self.n_classes or self.targets.shape[1]

    @cached_property
    def labels(self) -> Ints:
        return self.targets[:, 0].astype(np.int64)

    @property
    def outcomes(self) -> Floats:
        """What a perfect prediction would be: the targets, or probability 1 for the true class."""
        return 1.0 * (self.targets == np.arange(self.n_classes)) if self.n_classes else self.targets

    @cached_property
    def relative_weights(self) -> Floats:
        """From 1 down to a floor that keeps their sums and squares in range."""
        return np.maximum(self.weights / self.weights.max(initial=0), 1e-150)

    @cached_property
    def group_codes(self) -> Codes | None:
        """The groups, numbered from 0 in ascending order."""
        if self.groups is None:
            return None
        return np.unique(self.groups, return_inverse=True)[1].astype(np.int32)

    @cached_property
    def cells(self) -> Floats:
        """The matrix. If that is sparse, one column that stands for it, whatever the order of its columns."""
        matrix: Any = self.matrix
        if isinstance(matrix, np.ndarray):
            return matrix
        from nearfit.data.ordering import sparse_fingerprints

        return sparse_fingerprints(matrix)[:, None]

    @cached_property
    def content_order(self) -> "ContentOrder":
        """Orders of the rows and the columns that no shuffling or renaming changes."""
        from nearfit.data.ordering import content_order

        labels: list[Ints | Codes] = [] if self.group_codes is None else [self.group_codes]
        labels += [self.labels] if self.n_classes else []
        return content_order(self.cells, self.n_levels, self._amounts, self.relative_weights, labels)

    @property
    def _amounts(self) -> Floats:
        targets = self.targets[:, :0] if self.n_classes else self.targets
        return targets if self.times is None else np.column_stack([targets, self.times])

    @cached_property
    def _by_number(self) -> Ints | None:
        return None if (self.numbers[1:] > self.numbers[:-1]).all() else np.argsort(self.numbers)

    def __getstate__(self) -> dict:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # without what is cached

    def __sizeof__(self) -> int:
        """Dask places tasks, and spills to disk, by this."""
        arrays = (getattr(self, name) for name in _BY_ROW)
        n_cells = len(self) * len(self.table.names)
        return sum(array.nbytes for array in arrays if array is not None) + 8 * n_cells


def _taken(values: Any, rows: Ints) -> Any:
    """`take` is three times as quick as indexing, but would first copy all of a strided array."""
    is_whole = isinstance(values, np.ndarray) and values.flags.c_contiguous
    return values.take(rows, axis=0) if is_whole else values[rows]


def evenly(n: int, count: int) -> Ints:
    """Up to `count` of the numbers below `n`, at even steps."""
    return np.arange(min(n, count)) * n // min(n, count)


def positions_in(known: Ints, sought: Ints, order: Ints | None = None) -> Ints:
    """Where each is among `known`, or −1. `order` sorts `known`, unless they are ascending."""
    places = np.minimum(np.searchsorted(known, sought, sorter=order), len(known) - 1)
    places = places if order is None else order[places]
    return np.where(known[places] == sought, places, -1)
