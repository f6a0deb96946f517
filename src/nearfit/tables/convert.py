"""Convert the columns of pandas, polars, Arrow and NumPy to nearfit's own.

Only polars' own columns go through polars, and with none of its threads after a fork (see `forks`).
"""

import datetime as dt
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
import polars as pl

from nearfit.arrays import Codes, Floats
from nearfit.errors import NearfitError
from nearfit.tables.columns import (
    MISSING,
    AnyColumn,
    Categories,
    CategoryKind,
    Column,
    Label,
    Numbers,
    Vectors,
    as_categories,
    vectors_of,
)
from nearfit.tables.forks import polars_would_hang
from nearfit.tables.levels import as_label

_EXACT = 2**53  # float64 holds every integer below this
_GOLDEN_RATIO = (1 + 5**0.5) / 2

_SEQUENCES = (list, tuple, np.ndarray)


class MixedTypes(NearfitError, TypeError):
    pass


def library_of(value: object) -> str:
    """Return the package that defines a value's type or a base of it, found without importing any."""
    packages = [base.__module__.partition(".")[0] for base in type(value).__mro__]
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow")), packages[0])


def to_column(values: Any, name: str) -> Column:
    """Convert a column of any library to one of single values. The result may share memory with `values`."""
    if isinstance(values, Column):
        return values
    read = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}
    return read.get(library_of(values), _from_sequence)(values, name)


def _from_sequence(values: Any, name: str) -> Column:
    array = values if isinstance(values, np.ndarray) else np.asarray(values, dtype=object)
    if array.ndim != 1:
        raise NearfitError(f"Column {name!r} has shape {array.shape}. Give one value for each row.")
    if isinstance(array, np.ma.MaskedArray):
        is_masked = np.ma.getmaskarray(array)
        return _from_objects([None if gone else value for value, gone in zip(array.data, is_masked)], name)
    match array.dtype.kind:
        case "f":
            return Numbers(array.astype(np.float64, copy=False))
        case "i" | "u":
            return _integers(array.astype(np.float64), array.tolist)
        case "b":
            return Categories(array.astype(np.int32), (False, True), "logical")
        case "M" if array.dtype == "M8[D]":
            return Numbers((array - np.datetime64(0, "D")) / np.timedelta64(1, "D"), "date")
        case "M":
            return Numbers((array - np.datetime64(0, "s")) / np.timedelta64(1, "s"), "datetime")
        case "m":
            return Numbers(array / np.timedelta64(1, "s"), "duration")
    return _from_objects(array.tolist(), name)


def _integers(rounded: Floats, exact: Callable[[], list]) -> Numbers:
    """Build a column of integers, with any digits that `rounded` lost.

    `exact` is slow, and is called only if some may have been.
    """
    if np.fmax.reduce(rounded, initial=0) < _EXACT and np.fmin.reduce(rounded, initial=0) > -_EXACT:
        return Numbers(rounded, "integer")
    remainders = [
        0 if math.isnan(near) else int(whole) - int(near) for whole, near in zip(exact(), rounded.tolist())
    ]
    return Numbers(rounded, "integer", np.array(remainders, np.float64))


def _from_objects(values: list, name: str) -> Column:
    plain: list = [value if type(value) is str else plain_value(value) for value in values]
    types = set(map(type, plain)) - {type(None)}

    def are(base: type) -> bool:
        return all(issubclass(kind, base) for kind in types)

    if types == {int}:
        return _integers(np.array(plain, np.float64), lambda: plain)
    if types == {bool}:
        return Categories(_as_codes(np.array(plain, np.float64)), (False, True), "logical")
    if are(Number) and complex not in types:
        return Numbers(np.array(plain, np.float64))
    if are(str):
        known: dict[str, int] = {}
        codes = [MISSING if text is None else known.setdefault(text, len(known)) for text in plain]
        return Categories(np.array(codes, np.int32), tuple(map(str.__str__, known))).sorted()
    if all(issubclass(kind, dt.date) or kind.__name__ == "Period" for kind in types):
        unit = "M8[D]" if types == {dt.date} else "M8[us]"
        return _from_sequence(np.array([_in_utc(moment) for moment in plain], unit), name)
    if are(dt.timedelta):
        return _from_sequence(np.array(plain, "m8[us]"), name)
    if are(dt.time):
        return Numbers(np.array([np.nan if t is None else _since_midnight(t) for t in plain]), "time")
    if all(kind.__name__ == "Interval" for kind in types):
        return _from_intervals(plain)
    raise MixedTypes(
        f"Column {name!r} holds values of type {' and '.join(sorted(kind.__name__ for kind in types))}. "
        "Convert it: each column of the argument must be all strings, all numbers, all logicals or all dates."
    )


def _from_intervals(cells: list) -> Categories:
    """Read pandas' intervals as the levels of a category, in ascending order."""
    ascending = sorted(set(cells) - {None})
    positions = {interval: position for position, interval in enumerate(ascending)}
    codes = [positions.get(cell, MISSING) for cell in cells]
    return Categories(np.array(codes, np.int32), tuple(map(as_label, ascending)), "category")


def plain_value(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64) and isinstance(value.item(), int):
        value = value.astype(f"{value.dtype.kind}8[us]")  # or nanoseconds would become a bare count
    if isinstance(value, np.generic):
        value = value.item()
    is_missing = type(value).__name__ in ("NAType", "NaTType") or (
        isinstance(value, float) and value != value
    )
    return None if is_missing else value


def _in_utc(moment: Any) -> Any:
    """Convert a moment to UTC, and drop its time zone. A pandas Period counts from its start."""
    moment = getattr(moment, "start_time", moment)
    return moment.astimezone(dt.UTC).replace(tzinfo=None) if getattr(moment, "tzinfo", None) else moment


def _since_midnight(time: dt.time) -> float:
    return (time.hour * 3600 + time.minute * 60 + time.second) + time.microsecond / 1e6


def _arrow_label(value: Any) -> Label:
    value = plain_value(value)
    return value if isinstance(value, Label) else str(value)


def _from_pandas(series: Any, name: str) -> Column:
    dtype = series.dtype
    if dtype.name == "category":
        categorical = getattr(series, "array", series)
        levels = tuple(as_label(plain_value(value)) for value in dtype.categories.tolist())
        return Categories(
            categorical.codes.astype(np.int32), levels, "ordered" if dtype.ordered else "category"
        )
    if hasattr(dtype, "pyarrow_dtype"):
        return _from_arrow(series.array.__arrow_array__(), name)
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_sequence(series.to_numpy(), name)
    if dtype.kind in "fiu":
        values = series.to_numpy(np.float64, na_value=np.nan)
        return Numbers(values) if dtype.kind == "f" else _integers(values, series.tolist)
    if dtype.kind == "M":
        return _from_sequence(series.to_numpy("M8[us]"), name)
    try:
        codes, distinct = series.factorize()
    except TypeError:  # unhashable cells, which the slow path names
        return _from_objects(series.tolist(), name)
    return _from_objects([*distinct.tolist(), None], name).take(codes)


def _from_arrow(array: Any, name: str) -> Column:
    from pyarrow import types

    dtype = array.type
    if types.is_dictionary(dtype):
        return _from_arrow_dictionary(array)
    if types.is_string(dtype) or types.is_large_string(dtype):
        return replace(_from_arrow_dictionary(array.dictionary_encode()), kind="text").sorted()
    if types.is_boolean(dtype):
        return Categories(_as_codes(_arrow_floats(array)), (False, True), "logical")
    if types.is_integer(dtype):
        return _integers(_arrow_floats(array), array.to_pylist)
    if types.is_floating(dtype):
        return Numbers(_arrow_floats(array))
    if types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype):
        return _from_sequence(array.to_numpy(zero_copy_only=False), name)
    return _from_objects(array.to_pylist(), name)


def _arrow_floats(array: Any) -> Floats:
    return array.cast("float64", safe=False).to_numpy(zero_copy_only=False)


def _from_arrow_dictionary(array: Any) -> Categories:
    """Read an Arrow dictionary chunk by chunk, because Arrow cannot join dictionaries that hold a null."""
    known: dict[Label, int] = {}
    codes = [np.empty(0, np.int32)]
    for chunk in getattr(array, "chunks", [array]):
        levels = map(plain_value, chunk.dictionary.to_pylist())
        new = [
            MISSING if level is None else known.setdefault(_arrow_label(level), len(known))
            for level in levels
        ]
        positions = chunk.indices.cast("int32").fill_null(MISSING).to_numpy()
        codes.append(np.array([*new, MISSING], np.int32)[positions])
    return Categories(np.concatenate(codes), tuple(known), "ordered" if array.type.ordered else "category")


def _from_polars(series: pl.Series, name: str) -> Column:
    dtype = series.dtype
    if dtype.is_numeric() or dtype == pl.Null:
        values = series.cast(pl.Float64).to_numpy()
        return _integers(values, series.to_list) if dtype.is_integer() else Numbers(values)
    if dtype == pl.Boolean:
        return Categories(_codes(series), (False, True), "logical")
    if isinstance(dtype, pl.Enum):
        return Categories(_codes(series), tuple(dtype.categories), "ordered")
    if isinstance(dtype, pl.String | pl.Categorical):
        text = series.cast(pl.String)
        kind: CategoryKind = "text" if dtype == pl.String else "category"
        if polars_would_hang():
            return replace(as_categories(_from_objects(text.to_list(), name)), kind=kind)
        levels = tuple(text.drop_nulls().unique())
        return Categories(_codes(text.cast(pl.Enum(levels))), levels, kind).sorted()
    if dtype == pl.Time:
        return Numbers(series.to_physical().cast(pl.Float64).to_numpy() / 1e9, "time")
    if dtype.is_temporal():
        return _from_sequence(series.to_numpy(), name)
    return _from_objects(series.to_list(), name)


def _codes(series: pl.Series) -> Codes:
    return _as_codes(series.to_physical().cast(pl.Int32).to_numpy())


def _as_codes(positions: np.ndarray) -> Codes:
    """Convert positions, among which NaN is missing, to codes."""
    return np.nan_to_num(positions, nan=MISSING).astype(np.int32, copy=False)


def may_hold_dates(values: Any) -> bool:
    """Say whether a column may hold dates, from its type or its first cell, without converting it."""
    if isinstance(values, AnyColumn):
        return True
    if isinstance(values, pl.Series):
        return values.dtype.is_temporal()
    if library_of(values) == "pyarrow":
        return str(values.type).startswith(("timestamp", "date"))
    dtype = getattr(values, "dtype", None)
    first = _first_object(values)
    is_typed = getattr(dtype, "kind", "") == "M" or type(dtype).__name__ == "PeriodDtype"
    return is_typed or isinstance(first, dt.date) or type(first).__name__ == "Period"


def some_cells(values: Any, count: int) -> list:
    """Return about `count` cells from all over a column that may hold text, without converting it.

    A column whose type rules out text gives none.
    """
    if isinstance(values, AnyColumn) and not isinstance(values, Categories):
        return []
    if getattr(getattr(values, "dtype", None), "kind", "O") not in "OUT" or not len(values):
        return []
    # Unlike even steps, multiples of the golden ratio cannot fall in with a cycle in the rows.
    spread = (np.arange(count) * _GOLDEN_RATIO % 1 * len(values)).astype(np.int64)
    rows = spread if len(values) > count else np.arange(len(values))
    if isinstance(values, Categories):
        return [values.levels[code] for code in values.codes[rows].tolist() if code != MISSING]
    if isinstance(values, pl.Series):
        return [values[row] for row in rows.tolist()] if values.dtype == pl.String else []
    if library_of(values) == "pyarrow":
        return [values[row].as_py() for row in rows.tolist()] if "string" in str(values.type) else []
    if library_of(values) == "pandas":
        return values.take(rows).tolist()
    return [values[row] for row in rows.tolist()] if isinstance(values, Sequence | np.ndarray) else []


def to_any_column(values: Any, name: str) -> AnyColumn:
    """Convert a column of any library. Unlike `to_column`, it accepts vectors."""
    if isinstance(values, AnyColumn):
        return values
    if _is_arrow_list(getattr(getattr(values, "dtype", None), "pyarrow_dtype", None)):
        values = values.array.__arrow_array__()
    if isinstance(values, pl.Series):
        if isinstance(values.dtype, pl.List | pl.Array) and values.dtype.inner.is_numeric():
            return _vectors_from_arrow(values.to_arrow(), name)
    elif library_of(values) == "pyarrow":
        if _is_arrow_list(getattr(values, "type", None)):
            return _vectors_from_arrow(values, name)
    elif isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype.kind in "fiu":
        flat = np.ma.filled(values.astype(np.float64, copy=False), np.nan)
        return vectors_of(flat, np.full(len(values), values.shape[1]), name)
    elif isinstance(_first_object(values), _SEQUENCES):
        return _vectors_from_rows(values, name)
    return to_column(values, name)


def _first_object(values: Any) -> Any:
    """Return the first cell that is not missing, in a column of Python objects."""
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


def _vectors_from_arrow(array: Any, name: str) -> Vectors:
    from pyarrow.compute import list_flatten, list_value_length

    lengths = list_value_length(array).fill_null(0).to_numpy()
    return vectors_of(list_flatten(array).to_numpy(zero_copy_only=False), lengths, name)


def _vectors_from_rows(cells: Any, name: str) -> Vectors:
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
