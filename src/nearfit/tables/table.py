"""A table of named columns, which users pass in and get back: naming its columns, and joining tables."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from typing import Any, Literal

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.errors import NearfitError, suggest
from nearfit.runtime.threads import in_chunks
from nearfit.tables.columns import (
    CALENDAR,
    AnyColumn,
    Categories,
    Column,
    Kind,
    Numbers,
    ReadKind,
    kind_to_read,
    not_single_values,
)

Library = Literal["pandas", "polars", "pyarrow"]
Notes = Callable[[], tuple[str, ...]]

_LATITUDE = re.compile(r"(?<![a-z])lat(itude)?(?![a-z])")
_LONGITUDE = re.compile(r"(?<![a-z])(lon|long|lng|longitude)(?![a-z])")


class LazyColumns(Sequence[AnyColumn]):
    """Columns that are converted when first used, so that unused ones cost nothing and may hold anything."""

    given: Sequence[AnyColumn] | None = None  # the same columns before their text was read as values
    index_names: tuple[str, ...] = ()  # of the columns that came from a pandas index

    def __init__(
        self,
        count: int,
        read: Callable[[int], AnyColumn],
        notes: Notes = tuple,
        may_hold_dates: Callable[[int], bool] | None = None,
    ) -> None:
        self._columns: list[AnyColumn | None] = [None] * count
        self._read = read
        self.notes = notes
        self.may_hold_dates = may_hold_dates

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, position: Any) -> Any:
        if self._columns[position] is None:
            self._columns[position] = self._read(position)
        return self._columns[position]


class CopiedColumns(tuple[AnyColumn, ...]):
    """Copies of columns, which keep what was noted in reading them and no longer need the file."""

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
    """Named columns of equal length.

    They may share memory with the caller's data, so a model keeps only what `snapshot` returns.
    """

    names: tuple[str, ...]
    columns: Sequence[AnyColumn]
    n_rows: int
    library: Library = "polars"

    def __getitem__(self, name: str) -> Column:
        """Return a column of single values, and refuse any other."""
        if not isinstance(column := self.any_column(name), Column):
            raise not_single_values(name)
        return column

    def any_column(self, name: str) -> AnyColumn:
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
        columns = {name: self.any_column(name) for name in self.names}
        return {
            n: kind_to_read(c.kind, c.levels) if isinstance(c, Categories) else c.kind
            for n, c in columns.items()
        }

    @property
    def calendar_names(self) -> tuple[str, ...]:
        """The columns of dates or datetimes. Others are not converted, and faulty ones are passed over."""
        if isinstance(self.columns, MatrixColumns):
            return ()
        may_hold_dates = getattr(self.columns, "may_hold_dates", None)
        names = []
        for position, name in enumerate(self.names):
            with suppress(NearfitError):
                if (may_hold_dates is None or may_hold_dates(position)) and self[name].kind in CALENDAR:
                    names.append(name)
        return tuple(names)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the reader left out, or converted in the columns that have been used so far."""
        return getattr(self.columns, "notes", tuple)()

    @property
    def as_given(self) -> "Table":
        """The same table with its text as the user wrote it, where that was read as dates or amounts."""
        given = getattr(self.columns, "given", None)
        return self if given is None else Table(self.names, given, self.n_rows, self.library)

    @property
    def index_names(self) -> tuple[str, ...]:
        """The columns that came from the index of a pandas frame."""
        return getattr(self.columns, "index_names", ())

    def text_of(self, names: Iterable[str]) -> dict[str, AnyColumn]:
        """Return the text of those of these columns that were given as text, and read as values."""
        given = self.as_given
        if given is self:
            return {}
        texts = {name: given.any_column(name) for name in names}
        return {
            name: text for name, text in texts.items() if text.kind == "text" and self[name].kind != "text"
        }

    def with_columns(self, others: Mapping[str, AnyColumn]) -> "Table":
        """Return the table with these in place of the columns that have their names."""
        columns = [others[name] if name in others else self.any_column(name) for name in self.names]
        return Table(self.names, columns, self.n_rows, self.library)

    def with_changed_columns(self, read: Callable[[int], AnyColumn]) -> "Table":
        """Return the table whose column at each position is what `read` gives, when it is first used."""
        may_hold_dates = getattr(self.columns, "may_hold_dates", None)
        columns = LazyColumns(len(self.names), read, lambda: self.notes, may_hold_dates)
        columns.given = getattr(self.columns, "given", None)
        return Table(self.names, columns, self.n_rows, self.library)

    def check(self) -> None:
        lengths = {len(column) for column in self.columns}
        if len(self.names) != len(self.columns) or self.n_rows < 0 or lengths - {self.n_rows}:
            raise NearfitError(f"A table does not have {len(self.names)} columns of {self.n_rows} rows.")

    def take(self, rows: Ints | Bools | slice) -> "Table":
        columns: Sequence[AnyColumn]
        if isinstance(self.columns, MatrixColumns):
            columns = MatrixColumns(self.columns.matrix[rows])
        else:
            columns = LazyColumns(
                len(self.names),
                lambda i: self.columns[i].take(rows),
                lambda: self.notes,
                getattr(self.columns, "may_hold_dates", None),
            )
        every: Any = range(self.n_rows) if isinstance(rows, slice) else np.broadcast_to(False, self.n_rows)
        return Table(self.names, columns, len(every[rows]), self.library)

    def snapshot(self, names: Iterable[str]) -> "Table":
        """Copy some columns, so that the caller cannot change them."""
        names = tuple(names)
        if isinstance(self.columns, MatrixColumns) and names == self.names:
            return Table(names, MatrixColumns(self.columns.matrix.copy()), self.n_rows, self.library)
        given = [*map(self.any_column, names)]
        parts = in_chunks(lambda start, stop: [c.copy() for c in given[start:stop]], len(given), self.n_rows)
        columns = CopiedColumns(chain(*parts))
        columns.noted = self.notes
        return Table(names, columns, self.n_rows, self.library)


def joined_tables(tables: Sequence[Table]) -> Table:
    """Join the rows of tables, in the first one's columns.

    Each column has the type of the first table in which it has a value.
    """
    names = tables[0].names
    n_rows = sum(table.n_rows for table in tables)
    columns = tuple(_joined_column([table.any_column(name) for table in tables], name) for name in names)
    return Table(names, columns, n_rows, tables[0].library)


def _joined_column(columns: list[Any], name: str) -> AnyColumn:
    first = next((column for column in columns if not column.missing.all()), columns[0])
    return first.joined(columns, name)


def unique_name(name: str, taken: Container[str], numbered: bool = True) -> str:
    """Return `name`, or else the first free one of `name_2`, `name_3` and so on, or of `name_`, `name__`."""
    others = (f"{name}_{n + 1}" if numbered else name + "_" * n for n in count(1))
    return next(candidate for candidate in chain([name], others) if candidate not in taken)


def latitude_first(names: Sequence[str]) -> list[int]:
    """Return the positions of the names in order, but with latitude first if they show that longitude is."""
    order = {"latitude": 0, None: 1, "longitude": 2}
    return sorted(range(len(names)), key=lambda position: order[coordinate_named(names[position])])


def coordinate_named(name: str) -> str | None:
    """Return "latitude" or "longitude" if a column's name says that it is one of them."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()
    is_latitude = bool(_LATITUDE.search(words))
    return (
        None if is_latitude == bool(_LONGITUDE.search(words)) else "latitude" if is_latitude else "longitude"
    )
