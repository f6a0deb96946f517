"""A table of named columns: what users pass in, and what they get back."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.columns import Categories, Column, Kind, Numbers
from nearfit.data.convert import library_of, to_column, to_series
from nearfit.data.files import DataFile, FileColumns
from nearfit.errors import NearfitError, suggest

Library = Literal["pandas", "polars", "pyarrow"]


class LazyColumns(Sequence[Column]):
    """Converts a column when it is first used, so that unused ones cost nothing and may hold anything."""

    def __init__(self, count: int, read: Callable[[int], Column]) -> None:
        self._columns: list[Column | None] = [None] * count
        self._read = read

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, position: Any) -> Any:
        if self._columns[position] is None:
            self._columns[position] = self._read(position)
        return self._columns[position]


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
            raise NearfitError(f"The table has no column {name!r}. {suggest(str(name), self.names)}")
        if name in self._repeated:
            raise NearfitError(f"The table has more than one column named {name!r}. Rename all but one.")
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

    def check(self) -> None:
        lengths = {len(column) for column in self.columns}
        if len(self.names) != len(self.columns) or self.n_rows < 0 or lengths - {self.n_rows}:
            raise NearfitError(f"A table does not have {len(self.names)} columns of {self.n_rows} rows.")

    def take(self, rows: Ints | Bools | slice) -> "Table":
        columns: Sequence[Column]
        if isinstance(self.columns, MatrixColumns):
            columns = MatrixColumns(self.columns.matrix[rows])
        else:
            columns = LazyColumns(len(self.names), lambda position: self.columns[position].take(rows))
        return Table(self.names, columns, len(np.broadcast_to(False, self.n_rows)[rows]), self.library)

    def snapshot(self, names: Iterable[str]) -> "Table":
        """Some columns, copied so that the caller cannot change them."""
        names = tuple(names)
        if isinstance(self.columns, MatrixColumns) and names == self.names:
            return Table(names, MatrixColumns(self.columns.matrix.copy()), self.n_rows, self.library)
        return Table(names, tuple(self[name].copy() for name in names), self.n_rows, self.library)


def as_table(data: Any, kinds: Mapping[str, Kind | None] | None = None) -> Table:
    """Wrap a dataframe, a dict of columns or a file. `kinds` says how to read a file."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        data = DataFile(data)
    if isinstance(data, DataFile):
        file = FileColumns(data.path, kinds, data.options)
        return _lazy(file.names, lambda i: file.read(file.names[i]), file.n_rows, "polars")
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        return _lazy(data.columns, data.to_series, len(data), "polars")
    if library_of(data) == "pandas" and data.ndim == 2:
        labels = data.columns
        read = (lambda i: data[labels[i]]) if labels.is_unique else (lambda i: data.iloc[:, i])
        return _lazy(labels, read, len(data), "pandas")
    if library_of(data) == "pyarrow" and hasattr(data, "column_names"):
        return _lazy(data.column_names, data.column, len(data), "pyarrow")
    if library_of(data) == "dask":
        raise NearfitError(
            "This needs all its rows in memory, and a Dask frame's are on the workers. "
            "Pass frame.compute(), or frame.sample(frac=0.01).compute() if that is too big."
        )
    raise NearfitError(
        f"Cannot use a {type(data).__name__} as a table. "
        "Pass a pandas, polars or Arrow table, a dict of columns, or a file's path."
    )


def to_frame(columns: Mapping[str, Any], library: Library) -> Any:
    """A result in the caller's dataframe library, from arrays, lists or columns."""
    series = {name: to_series(c) if isinstance(c, Numbers | Categories) else c for name, c in columns.items()}
    if library == "pandas":  # by way of NumPy, because pyarrow may not be installed
        import narwhals as nw

        plain = {name: s.to_numpy() if isinstance(s, pl.Series) else s for name, s in series.items()}
        return nw.from_dict(plain, backend="pandas").to_native()
    frame = pl.DataFrame(series)
    return frame.to_arrow() if library == "pyarrow" else frame


def _lazy(labels: Iterable[Any], read: Callable[[int], Any], n_rows: int, library: Library) -> Table:
    names = tuple(map(str, labels))
    return Table(names, LazyColumns(len(names), lambda i: to_column(read(i), names[i])), n_rows, library)


def _from_mapping(data: Mapping[Any, Any]) -> Table:
    values = [_as_rows(value) for value in data.values()]
    for name, column in zip(data, values):
        if len(column) != len(values[0]):
            raise NearfitError(
                f"Column {name!r} has {len(column)} values, but {next(iter(data))!r} has {len(values[0])}. "
                "Give every column one value for each row."
            )
    return _lazy(data, values.__getitem__, len(values[0]) if values else 0, "polars")


def _as_rows(value: Any) -> Any:
    """A lone value stands for a column of one row."""
    if isinstance(value, np.ndarray):
        return np.atleast_1d(value)
    return value if hasattr(value, "__len__") and not isinstance(value, str) else [value]
