"""Columns back to NumPy, polars, pandas and Arrow, by steps that need none of polars' threads."""

import datetime as dt
from collections.abc import Mapping
from importlib import import_module
from typing import Any, Literal

import numpy as np
import polars as pl

from nearfit.tables.columns import Categories, Column, Label, Numbers
from nearfit.tables.vectors import Vectors

Library = Literal["pandas", "polars", "pyarrow"]

_INT64_END = 2.0**63
_CLOCKS = {"date": (1, "M8[D]"), "datetime": (1e6, "M8[us]"), "duration": (1e6, "m8[us]")}


def to_frame(columns: Mapping[str, Any], library: Library, is_fresh: bool = False) -> Any:
    """A result in the caller's dataframe library. pandas copies arrays unless nothing else holds them."""
    convert = to_array if library == "pandas" else to_series
    plain = {name: convert(c) if isinstance(c, Column | Vectors) else c for name, c in columns.items()}
    if library == "pandas":
        return import_module(library).DataFrame(plain, copy=not is_fresh)
    frame = pl.DataFrame(plain)
    return (
        frame if library == "polars" else import_module(library).table({c.name: c.to_arrow() for c in frame})
    )


def to_array(column: Column | Vectors) -> np.ndarray:
    """As pandas holds it: integers with a gap become floats, and logicals with a gap objects."""
    if isinstance(column, Vectors):
        return np.fromiter(
            (None if gone else row for row, gone in zip(column.values, column.missing)), object
        )
    if isinstance(column, Categories):
        levels, has_gap = _of_one_type(column.levels), column.missing.any()
        if not levels or isinstance(levels[0], str) or (has_gap and isinstance(levels[0], bool)):
            return np.array([*levels, None], object)[column.codes]
        return np.array([*levels, np.nan] if has_gap else levels)[column.codes]
    if column.kind == "time":
        moments = to_array(Numbers(column.values, "datetime")).tolist()
        return np.array([each.time() if isinstance(each, dt.datetime) else None for each in moments], object)
    if column.kind in _CLOCKS:
        ticks, dtype = _CLOCKS[column.kind]
        counts = np.round(column.values * ticks)
        return counts.astype(dtype) if _fit_int64(counts) else column.values
    return _integers(column) if _is_int64(column) and not column.missing.any() else column.values


def to_series(column: Column | Vectors) -> pl.Series:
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
    return list(levels if len(set(map(type, levels))) == 1 else map(str, levels))


def _fit_int64(values: np.ndarray) -> bool:
    return not (np.abs(values) >= _INT64_END).any()


def _is_int64(column: Numbers) -> bool:
    return column.kind == "integer" and _fit_int64(column.values)


def _integers(column: Numbers) -> np.ndarray:
    rounded = np.nan_to_num(column.values).astype(np.int64)
    return rounded if column.remainders is None else rounded + column.remainders.astype(np.int64)
