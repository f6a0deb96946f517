"""A table of named columns: what users pass in, and what they get back."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.errors import NearfitError, suggest
from nearfit.tables.columns import Column, Kind, Numbers, ReadKind, kind_to_read
from nearfit.tables.frames import Library as Library
from nearfit.tables.frames import to_frame as to_frame

Notes = Callable[[], tuple[str, ...]]


class LazyColumns(Sequence[Column]):
    """Converts a column when it is first used, so that unused ones cost nothing and may hold anything."""

    def __init__(self, count: int, read: Callable[[int], Column], notes: Notes = tuple) -> None:
        self._columns: list[Column | None] = [None] * count
        self._read, self.notes = read, notes

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, position: Any) -> Any:
        if self._columns[position] is None:
            self._columns[position] = self._read(position)
        return self._columns[position]


class CopiedColumns(tuple[Column, ...]):
    """Keeps what was noted in reading them, and no longer the file."""

    noted: tuple[str, ...] = ()

    def notes(self) -> tuple[str, ...]:
        return self.noted


class MatrixColumns(Sequence[Column]):
    """The columns of one float matrix, which an encoding can use whole."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix

    def __len__(self) -> int:
        return self.matrix.shape[1]

    def __getitem__(self, position: Any) -> Any:
        return Numbers(self.matrix[:, position])


@dataclass(frozen=True, eq=False)
class Table:
    """May share memory with the caller's data: a model keeps only what `snapshot` returns."""

    names: tuple[str, ...]
    columns: Sequence[Column]
    n_rows: int
    library: Library = "polars"

    def __getitem__(self, name: str) -> Column:
        if name not in self._positions:
            raise NearfitError(
                f"The table has no column {name!r}. {suggest(str(name), self.names)}", column=name
            )
        if name in self._repeated:
            raise NearfitError(
                f"The table has more than one column named {name!r}. Rename all but one.", column=name
            )
        return self.columns[self._positions[name]]

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def _repeated(self) -> set[str]:
        return {name for name, count in Counter(self.names).items() if count > 1}

    @property
    def kinds(self) -> dict[str, Kind]:
        return {name: self[name].kind for name in self.names}

    @property
    def reading_kinds(self) -> dict[str, ReadKind]:
        """How to read a file of new rows, so that its columns agree with these."""
        return {name: kind_to_read(self[name].kind, getattr(self[name], "levels", ())) for name in self.names}

    @property
    def notes(self) -> tuple[str, ...]:
        """What a file's reader left out, or converted in the columns that have been used so far."""
        return getattr(self.columns, "notes", tuple)()

    def check(self) -> None:
        lengths = {len(column) for column in self.columns}
        if len(self.names) != len(self.columns) or self.n_rows < 0 or lengths - {self.n_rows}:
            raise NearfitError(f"A table does not have {len(self.names)} columns of {self.n_rows} rows.")

    def take(self, rows: Ints | Bools | slice) -> "Table":
        columns: Sequence[Column]
        if isinstance(self.columns, MatrixColumns):
            columns = MatrixColumns(self.columns.matrix[rows])
        else:
            columns = LazyColumns(len(self.names), lambda i: self.columns[i].take(rows), lambda: self.notes)
        return Table(self.names, columns, len(np.broadcast_to(False, self.n_rows)[rows]), self.library)

    def snapshot(self, names: Iterable[str]) -> "Table":
        """Some columns, copied so that the caller cannot change them."""
        names = tuple(names)
        if isinstance(self.columns, MatrixColumns) and names == self.names:
            return Table(names, MatrixColumns(self.columns.matrix.copy()), self.n_rows, self.library)
        columns = CopiedColumns(self[name].copy() for name in names)
        columns.noted = self.notes
        return Table(names, columns, self.n_rows, self.library)
