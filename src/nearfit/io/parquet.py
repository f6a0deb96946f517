"""This module reads Parquet files, whose columns come with their types.

pyarrow reads them, because polars forgets the order of categories and panics on some of Arrow's types.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from nearfit.errors import NearfitError
from nearfit.io.source import Block, Source, categorical_in_order

BLOCK_CELLS = 2**20

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")  # from pandas and from Dask

_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_DAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_MICROSECONDS_IN = {"h": 3600 * 10**6, "min": 60 * 10**6, "s": 10**6, "ms": 1000, "us": 1}
# Their names before pandas 2.2.
_MICROSECONDS_IN |= dict(zip("HTSLU", _MICROSECONDS_IN.values()))
_FIRST_WEEK = -10  # the day on which week 0 starts, if weeks end on Sunday


def open_parquet(file: Path, name: str) -> Source:
    """Return the source of a Parquet file, which streams in batches of about `BLOCK_CELLS` cells."""
    with _opened(file, name) as parquet:
        schema = parquet.schema_arrow
        stored = schema.pandas_metadata or {}
        described = {column["field_name"]: column for column in stored.get("columns", [])}
        converters = {
            field.name: _converter(parquet, field, described.get(field.name, {})) for field in schema
        }
    ordinary = [column for column, convert in converters.items() if convert is None]
    row_labels = tuple(filter(_UNNAMED_INDEX.fullmatch, schema.names))

    def frame(batch: Any) -> pl.DataFrame:
        cells = pl.DataFrame(batch.select(ordinary))
        if len(ordinary) == len(schema):
            return cells
        return pl.DataFrame(
            {name: convert(batch[name]) if convert else cells[name] for name, convert in converters.items()}
        )

    def blocks() -> Iterator[Block]:
        with _opened(file, name) as parquet:
            n_rows = parquet.metadata.num_rows
            done = 0
            for batch in parquet.iter_batches(BLOCK_CELLS // _row_cells(parquet) + 1):
                first, done = done, done + len(batch)
                yield Block(frame(batch), np.arange(first, done), done / max(n_rows, 1))
            if done != n_rows:
                raise OSError(f"it breaks off at row {done}")
            if not done:
                no_rows = pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema)
                yield Block(frame(no_rows), np.arange(0))

    return Source(name, blocks, "row", row_labels, row_labels, has_types=True)


@contextmanager
def _opened(file: Path, name: str) -> Iterator[ParquetFile]:
    faults = (pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException)
    try:
        with pa.OSFile(str(file)) as stream:
            yield ParquetFile(stream, pre_buffer=False, buffer_size=2**16)
    except MemoryError:
        raise
    except (*faults, LookupError, OSError, TypeError, ValueError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise NearfitError(f"{name} is not a readable Parquet file ({cause}). Copy it again.") from None


def _row_cells(parquet: ParquetFile) -> int:
    """Return the number of cells in a row of the first row group, counting each item of a list."""
    if not parquet.num_row_groups:
        return 1
    group = parquet.metadata.row_group(0)
    n_cells = sum(group.column(i).num_values for i in range(group.num_columns))
    return max(n_cells // max(group.num_rows, 1), 1)


def _converter(parquet: ParquetFile, field: Any, described: dict) -> Callable[[Any], pl.Series] | None:
    """Return the function that converts a column, or None if polars takes it rightly as it is.

    `described` is what pandas noted of the column.
    """
    dtype = field.type
    if period := re.fullmatch(r"period\[(.+)\]", str(described.get("numpy_type"))):
        return lambda array: _period_starts(pl.Series(getattr(array, "storage", array)), period[1])
    if pa.types.is_timestamp(dtype) and (dtype.tz or "").startswith(("+", "-")):
        return lambda array: pl.Series(array.cast(pa.timestamp(dtype.unit, "UTC")))
    if pa.types.is_decimal256(dtype):
        return lambda array: pl.Series(array.cast(pa.string())).cast(pl.Float64)
    is_ordered = getattr(dtype, "ordered", False) or (described.get("metadata") or {}).get("ordered")
    if is_ordered and not any(key.startswith(b"_PL_ENUM") for key in field.metadata or ()):
        levels = pl.Enum(_levels(parquet, field))
        return lambda array: pl.Series(array).cast(pl.String).cast(levels)
    if described.get("pandas_type") == "categorical" and pa.types.is_integer(dtype):
        return lambda array: pl.Series(array).cast(pl.String).cast(pl.Categorical)
    if described.get("pandas_type") == "categorical" and pa.types.is_dictionary(dtype):
        first_rows = next(parquet.iter_batches(1, columns=[field.name]), None)
        listed = pl.Series(first_rows.column(0).dictionary) if first_rows else pl.Series()
        if listed.dtype == pl.String and not listed.is_sorted():  # so the user chose this order
            categorical = categorical_in_order(listed.to_list())
            return lambda array: pl.Series(array).cast(pl.String).cast(categorical)
    return None


def _levels(parquet: ParquetFile, field: Any) -> list[str]:
    """Return an ordered column's levels. Arrow stores no order for numbers, so those ascend."""
    parts = (batch.column(0) for batch in parquet.iter_batches(columns=[field.name]))
    is_stored = pa.types.is_dictionary(field.type)
    distinct = [pl.Series(part.dictionary if is_stored else part.unique()) for part in parts]
    levels = pl.concat(distinct or [pl.Series()]).drop_nulls().unique(maintain_order=True)
    return (levels if is_stored else levels.sort()).cast(pl.String).to_list()


def _period_starts(counts: pl.Series, frequency: str) -> pl.Series:
    """Return the day or moment at which each of pandas' periods starts.

    Parquet holds them as bare counts. `frequency` is such as `M`, `Q-MAR` or `W-SUN`.
    """
    unit, _, end = re.sub(r"^\d+", "", frequency).partition("-")
    if unit in _MONTHS_IN:
        months = counts * _MONTHS_IN[unit] + _MONTHS.index(end or "DEC") - 11
        return pl.Series(counts.name, months.to_numpy().astype("M8[M]").astype("M8[D]"))
    if unit == "W":
        return (7 * counts + _FIRST_WEEK + _DAYS.index(end or "SUN")).cast(pl.Date)
    if unit in _MICROSECONDS_IN:
        return (counts * _MICROSECONDS_IN[unit]).cast(pl.Datetime("us"))
    return counts.cast(pl.Date) if unit == "D" else counts
