"""This module turns whatever a user passes as data into a `Table`."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from nearfit.errors import NearfitError
from nearfit.io.indexes import with_index_dates
from nearfit.io.reading import DataFile, FileColumns
from nearfit.io.source import level_order_of
from nearfit.io.text_columns import may_be_dates, with_text_read
from nearfit.tables.columns import Column, ReadKind, Vectors, as_categories
from nearfit.tables.convert import library_of, may_hold_dates, to_any_column
from nearfit.tables.forks import require_polars_threads
from nearfit.tables.table import LazyColumns, Library, Table


def as_table(data: Any, kinds: Mapping[str, ReadKind | None] | None = None) -> Table:
    """Wrap a dataframe, columns in a dict, rows as dicts, a pandas row, or a file.

    Text is read as `kinds` says, or else as the kind that it looks like. Dates in an index become columns.
    """
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        data = DataFile(data)
    if isinstance(data, DataFile):
        return _from_file(FileColumns(data.path, kinds, data.options))
    return with_index_dates(with_text_read(plain_table(data), kinds), data, kinds)


def plain_table(data: Any) -> Table:
    """Wrap a table in memory as it is: its text stays text, and its index is ignored."""
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return _from_mapping({name: [row.get(name) for row in data] for name in names})
    if isinstance(data, pl.LazyFrame):
        require_polars_threads("collect a LazyFrame")
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        return _lazy(data.columns, data.to_series, len(data), "polars")
    if library_of(data) == "pandas" and data.ndim == 2:
        labels = data.columns.tolist()
        read = (lambda i: data[labels[i]]) if data.columns.is_unique else (lambda i: data.iloc[:, i])
        return _lazy(labels, cache(read), len(data), "pandas")
    if library_of(data) == "pandas" and _is_row(data):
        return _lazy(data.index, lambda i: [data.iloc[i]], 1, "pandas")
    if library_of(data) == "pyarrow" and hasattr(data, "column_names"):
        return _lazy(data.column_names, data.column, len(data), "pyarrow")
    if library_of(data) == "dask":
        raise NearfitError(
            "This needs all its rows in memory, and a Dask frame's are on the workers. "
            "Pass frame.compute(), or frame.sample(frac=0.01).compute() if that is too big."
        )
    raise NearfitError(
        f"Cannot use a {type(data).__name__} as a table. "
        "Pass a pandas, polars or Arrow table, a dict of columns, a list of dicts, or a file's path."
    )


def _is_row(series: Any) -> bool:
    """Return whether a Series is labelled by the names of columns, as `frame.iloc[0]` is."""
    return hasattr(series, "iloc") and any(isinstance(label, str) for label in series.index)


def _from_file(file: FileColumns) -> Table:
    names = file.names
    columns = LazyColumns(
        len(names),
        lambda i: _to_column(file.read(names[i]), names[i]),
        file.notes,
        lambda i: file.may_hold_dates(names[i]),
    )
    return Table(names, columns, file.n_rows)


def _lazy(labels: Iterable[Any], read: Callable[[int], Any], n_rows: int, library: Library) -> Table:
    names = tuple(map(str, labels))
    columns = LazyColumns(
        len(names),
        lambda i: _to_column(read(i), names[i]),
        may_hold_dates=lambda i: may_hold_dates(read(i)) or may_be_dates(read(i)),
    )
    return Table(names, columns, n_rows, library)


def _to_column(values: Any, name: str) -> Column | Vectors:
    """Convert a column, with its levels in the order that its file listed them, if it came from one."""
    listed = level_order_of(values.dtype) if isinstance(values, pl.Series) else None
    if listed is None:
        return to_any_column(values, name)
    column = as_categories(to_any_column(values.cast(pl.String).cast(pl.Categorical), name))
    ranks: dict[object, int] = {level: rank for rank, level in enumerate(dict.fromkeys(listed))}
    level_ranks = [ranks.get(level, len(ranks)) for level in column.levels]
    return column.with_levels_at(np.argsort(level_ranks, kind="stable").tolist())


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
    """Return a column's values, where a lone value stands for a column of one row."""
    if hasattr(value, "tocsr"):
        raise NearfitError("A sparse matrix cannot be a table's column. Give it to an estimator, as X.")
    if isinstance(value, np.ndarray):
        return np.atleast_1d(value)
    return value if hasattr(value, "__len__") and not isinstance(value, str) else [value]
