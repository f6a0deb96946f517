"""What a column of any library holds, told from its type or its first cell: dates, or vectors."""

import datetime as dt
from typing import Any

import numpy as np
import polars as pl

from nearfit.errors import NearfitError
from nearfit.tables.columns import Categories, Column, Numbers
from nearfit.tables.convert import library_of, plain_value, to_column
from nearfit.tables.vectors import Vectors, vectors_of

_SEQUENCES = (list, tuple, np.ndarray)


def may_hold_dates(values: Any) -> bool:
    """Without converting the column."""
    if isinstance(values, Numbers | Categories | Vectors):
        return True
    if isinstance(values, pl.Series):
        return values.dtype.is_temporal()
    if library_of(values) == "pyarrow":
        return str(values.type).startswith(("timestamp", "date"))
    dtype, first = getattr(values, "dtype", None), _first_object(values)
    is_typed = getattr(dtype, "kind", "") == "M" or type(dtype).__name__ == "PeriodDtype"
    return is_typed or isinstance(first, dt.date) or type(first).__name__ == "Period"


def to_any_column(values: Any, name: str) -> Column | Vectors:
    """As `to_column`, which refuses vectors."""
    if isinstance(values, Numbers | Categories | Vectors):
        return values
    if _is_arrow_list(getattr(getattr(values, "dtype", None), "pyarrow_dtype", None)):
        values = values.array.__arrow_array__()
    if isinstance(values, pl.Series):
        if isinstance(values.dtype, pl.List | pl.Array) and values.dtype.inner.is_numeric():
            return _from_arrow(values.to_arrow(), name)
    elif library_of(values) == "pyarrow":
        if _is_arrow_list(getattr(values, "type", None)):
            return _from_arrow(values, name)
    elif isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype.kind in "fiu":
        flat = np.ma.filled(values.astype(np.float64, copy=False), np.nan)
        return vectors_of(flat, np.full(len(values), values.shape[1]), name)
    elif isinstance(_first_object(values), _SEQUENCES):
        return _from_rows(values, name)
    return to_column(values, name)


def _first_object(values: Any) -> Any:
    """The first cell that is not missing, in a column of Python objects."""
    dtype = getattr(values, "dtype", None)
    dtype = getattr(dtype, "subtype", dtype)  # of a sparse column
    holds_objects = isinstance(dtype, np.dtype) and dtype.kind == "O" and values.ndim == 1
    if not (holds_objects or isinstance(values, list | tuple)):  # pandas would list all of a typed column
        return None
    return next((cell for cell in map(plain_value, values) if cell is not None), None)


def _is_arrow_list(dtype: Any) -> bool:
    if not hasattr(dtype, "value_field"):
        return False
    from pyarrow import types

    return types.is_floating(dtype.value_type) or types.is_integer(dtype.value_type)


def _from_arrow(array: Any, name: str) -> Vectors:
    from pyarrow.compute import list_flatten, list_value_length

    lengths = list_value_length(array).fill_null(0).to_numpy()
    return vectors_of(list_flatten(array).to_numpy(zero_copy_only=False), lengths, name)


def _from_rows(cells: Any, name: str) -> Vectors:
    try:
        rows = [np.asarray([] if plain_value(cell) is None else cell) for cell in cells]
        if all(row.ndim == 1 and row.dtype.kind in "fiuO" for row in rows):
            return vectors_of(np.concatenate(rows), np.array([len(row) for row in rows]), name)
    except NearfitError:
        raise
    except (TypeError, ValueError):
        pass
    raise NearfitError(
        f"Column {name!r} holds lists that are not all vectors of numbers. Leave it out, or correct it.",
        column=name,
    )
