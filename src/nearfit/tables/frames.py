"""Convert columns back to the user's library, as a new frame or as new values in the cells of their own.

No step of making a new frame needs polars' threads.
"""

import datetime as dt
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from nearfit.arrays import Ints
from nearfit.tables.columns import AnyColumn, Categories, Label, Numbers, Vectors
from nearfit.tables.convert import library_of
from nearfit.tables.levels import level_values, match_levels
from nearfit.tables.notation import written_like
from nearfit.tables.table import Library, Table

_INT64_END = 2.0**63
_CLOCKS = {"date": (1, "M8[D]"), "datetime": (1e6, "M8[us]"), "duration": (1e6, "m8[us]")}

Fills = Mapping[str, tuple[Ints, AnyColumn]]
"""For some columns: rows, and a value for each."""


def to_frame(columns: Mapping[str, Any], library: Library, is_fresh: bool = False) -> Any:
    """Build a frame in the caller's library.

    pandas copies the arrays, unless `is_fresh` says that nothing else holds them.
    """
    convert = to_array if library == "pandas" else to_series
    plain = {name: convert(c) if isinstance(c, AnyColumn) else c for name, c in columns.items()}
    if library == "pandas":
        return import_module(library).DataFrame(plain, copy=not is_fresh)
    frame = pl.DataFrame(plain)
    return (
        frame if library == "polars" else import_module(library).table({c.name: c.to_arrow() for c in frame})
    )


def to_array(column: AnyColumn) -> np.ndarray:
    """Convert a column to the array that pandas would hold.

    Integers with a gap become floats, and logicals with a gap objects.
    """
    if isinstance(column, Vectors):
        return np.fromiter(
            (None if gone else row for row, gone in zip(column.values, column.missing)), object
        )
    if isinstance(column, Categories):
        levels = _of_one_type(column.levels)
        has_gap = column.missing.any()
        if not levels or isinstance(levels[0], str) or (has_gap and isinstance(levels[0], bool)):
            return level_values([*levels, None])[column.codes]
        return np.array([*levels, np.nan] if has_gap else levels)[column.codes]
    if column.kind == "time":
        moments = to_array(Numbers(column.values, "datetime")).tolist()
        return np.array([each.time() if isinstance(each, dt.datetime) else None for each in moments], object)
    if column.kind in _CLOCKS:
        ticks, dtype = _CLOCKS[column.kind]
        counts = np.round(column.values * ticks)
        return counts.astype(dtype) if _fit_int64(counts) else column.values
    return _integers(column) if _is_int64(column) and not column.missing.any() else column.values


def to_series(column: AnyColumn) -> pl.Series:
    if isinstance(column, Vectors):
        rows = pl.Series(np.where(column.missing, np.nan, np.arange(len(column))), nan_to_null=True)
        return pl.Series(column.values).gather(rows.cast(pl.Int64))
    if isinstance(column, Categories):
        return pl.Series([*_of_one_type(column.levels), None]).gather(column.codes)
    if column.kind == "time":
        return pl.Series(np.round(column.values * 1e6) * 1000, nan_to_null=True).cast(pl.Int64).cast(pl.Time)
    if _is_int64(column):
        return pl.Series(_integers(column)).scatter(np.flatnonzero(column.missing), None)
    return pl.Series(to_array(column), nan_to_null=True)


def _of_one_type(levels: tuple[Label, ...]) -> list:
    """Return the levels as they are if they have one type, and otherwise as text."""
    if len(set(map(type, levels))) == 1:
        return list(levels)
    return [level if isinstance(level, str) else str(level) for level in levels]


def _fit_int64(values: np.ndarray) -> bool:
    return not (np.abs(values) >= _INT64_END).any()


def _is_int64(column: Numbers) -> bool:
    return column.kind == "integer" and _fit_int64(column.values)


def _integers(column: Numbers) -> np.ndarray:
    rounded = np.nan_to_num(column.values).astype(np.int64)
    return rounded if column.remainders is None else rounded + column.remainders.astype(np.int64)


def filled_frame(data: object, table: Table, fills: Fills, given: Table | None = None) -> Any:
    """Return a copy of the user's `data` with some cells filled.

    `table` is `data` as it was read. Its other cells and index stay, and its types if they can. Whole numbers
    and dates are filled with whole ones. Where they were `given` as text, they are filled with such text.
    """
    given = given or table.as_given
    frame: Any = data
    if library_of(data) != table.library or len(getattr(data, "shape", ())) != 2:  # a file, a dict or a row
        frame = to_frame({name: given.any_column(name) for name in table.names}, table.library)
    frame = frame.copy() if table.library == "pandas" else frame
    for name, (rows, values) in fills.items():
        j = table.names.index(name)
        if j >= frame.shape[1]:  # the index stays as it is
            continue
        own, text = table.any_column(name), given.any_column(name)
        values = suited(values, own)
        if isinstance(values, Numbers) and isinstance(own, Numbers) and isinstance(text, Categories):
            values = written_like(values, text, own)
        if table.library == "pandas":
            frame.isetitem(j, _filled_pandas(frame.iloc[:, j], rows, values))
        elif table.library == "polars":
            frame = frame.with_columns(filled_series(frame[name], rows, values))
        else:
            frame = frame.set_column(j, name, _filled_arrow(frame.column(j), rows, values))
    return frame


def suited(values: AnyColumn, own: AnyColumn) -> AnyColumn:
    """Round the values if their kind is whole, and spell their levels as the column `own` does."""
    if isinstance(values, Numbers) and values.kind in ("integer", "date"):
        return replace(values, values=np.rint(np.round(values.values, 9)))
    if isinstance(values, Categories) and isinstance(own, Categories):
        spelt = {found: level for level, found in zip(own.levels, match_levels(own.levels, values.levels))}
        return replace(values, levels=tuple(spelt.get(i, level) for i, level in enumerate(values.levels)))
    return values


def filled_series(own: pl.Series, rows: Ints, values: AnyColumn) -> pl.Series:
    added = to_series(values).alias(own.name)
    if len(rows) == len(own):  # a column with no value may be of any type
        return added
    if not _needs_floats(own.dtype.is_integer(), values):
        with suppress(pl.exceptions.PolarsError):  # such as a level that an Enum lacks
            added = added.cast(own.dtype)
    both = pl.concat([own.to_frame(), added.to_frame()], how="vertical_relaxed")
    return both.to_series().gather(_places(len(own), rows))


def _filled_pandas(own: Any, rows: Ints, values: AnyColumn) -> Any:
    pd = import_module("pandas")
    added = pd.Series(to_array(values))
    if own.dtype.name == "category":
        own = own.cat.add_categories(sorted(set(added) - set(own.cat.categories)))
    elif len(rows) == len(own) and own.dtype in (object, np.float64):  # which is no type of their choosing
        return added.set_axis(own.index)
    elif _needs_floats(own.dtype.kind in "iu", values):
        own = own.astype("Float64")
    elif getattr(own.dtype, "tz", None):
        added = added.dt.tz_localize("UTC")
    elif values.kind == "date" and own.dtype == object:
        added = added.dt.date
    with suppress(ValueError, TypeError):  # such as text for a column of numbers, which then holds objects
        added = added.astype(own.dtype)
    both = pd.concat([own, added], ignore_index=True)
    return both.take(_places(len(own), rows)).set_axis(own.index)


def _filled_arrow(own: Any, rows: Ints, values: AnyColumn) -> Any:
    pa = import_module("pyarrow")
    with suppress(pa.ArrowException):  # for values that the column's type cannot hold
        added = to_series(values).to_arrow().cast(own.type)
        return pa.chunked_array([*own.chunks, added]).take(_places(len(own), rows))
    return filled_series(pl.Series(own), rows, values).to_arrow()


def _needs_floats(is_integer: bool, values: AnyColumn) -> bool:
    return is_integer and values.kind == "real"


def _places(n_rows: int, rows: Ints) -> Ints:
    """Return each row's position in a column that is followed by the new values for `rows`."""
    places = np.arange(n_rows)
    places[rows] = n_rows + np.arange(len(rows))
    return places
