"""Frozen dataclasses to JSON and arrays, and back under the guidance of their annotations.

JSON's own values stand for themselves, and a list for a tuple. The rest are tagged objects:
`{"float": "nan"}`, `{"array": 0}` and `{"class": "Table", "fields": {...}}`.
"""

import dataclasses
import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from nearfit.errors import NearfitError

_PLAIN = (NoneType, bool, int, float, str)
# Not nearfit.dask, whose subclasses stand for rows that are elsewhere.
_STORED_PACKAGES = tuple(
    f"nearfit.{name}." for name in ("tables", "formula", "data", "search", "neighbors", "models")
)


class Mismatch(NearfitError):
    """Stored data that its annotation does not allow."""


def encode(root: object) -> tuple[Any, list[np.ndarray]]:
    """The JSON data for `root`, and the distinct arrays that it refers to by position."""
    arrays: dict[int, tuple[int, np.ndarray]] = {}  # holding each array keeps its id from being reused

    def visit(value: Any, field: str) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, np.ndarray):
            return {"array": arrays.setdefault(id(value), (len(arrays), value))[0]}
        cls: type = type(value)
        if _is_storable(cls):
            fields = {name: visit(getattr(value, name), name) for name in _annotations(cls)}
            return {"class": cls.__name__, "fields": fields}
        if isinstance(value, Sequence):
            return [visit(item, field) for item in value]
        raise NearfitError(
            f"The model cannot be saved: its {field} is {getattr(value, '__name__', cls.__name__)}, "
            "which is not part of nearfit, and a model file holds no code. Fit it with a built-in choice."
        )

    return visit(root, "type"), [array for _, array in arrays.values()]


def decode(data: Any, annotation: Any, arrays: Sequence[np.ndarray], where: str = "model") -> Any:
    """Build what `annotation` describes. No class is built that the annotations do not lead to."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if hasattr(origin, "__value__"):  # a `type` alias, as NumPy's NDArray is from 2.5 on
        return decode(data, origin.__value__[arguments], arrays, where)
    if origin in (Union, UnionType):
        return _decode_union(data, arguments, arrays, where)
    match data:
        case None | bool() | int() | float() | str() if type(data) is annotation:
            return data
        case None | bool() | int() | str() if origin is Literal:
            if any(data == choice and type(data) is type(choice) for choice in arguments):
                return data
        case int() if annotation is float and abs(data) <= sys.float_info.max:
            return data
        case {"float": "nan" | "inf" | "-inf" as text} if annotation is float:
            return float(text)
        case {"array": int(position)} if origin is np.ndarray and 0 <= position < len(arrays):
            if arrays[position].dtype == get_args(arguments[1])[0]:
                return arrays[position]
        case list() if origin in (tuple, Sequence):
            if origin is Sequence or arguments[-1] is ...:
                return tuple(decode(item, arguments[0], arrays, where) for item in data)
            if len(data) == len(arguments):
                return tuple(decode(item, kind, arrays, where) for item, kind in zip(data, arguments))
        case {"class": str(name), "fields": dict(fields)} if cls := _family(annotation).get(name):
            return _build(cls, fields, arrays)
    raise Mismatch(f"{where} has a value of the wrong type")


def _decode_union(data: Any, options: tuple, arrays: Sequence[np.ndarray], where: str) -> Any:
    if type(data) in options:
        return data
    for option in options:
        with suppress(Mismatch):
            return decode(data, option, arrays, where)
    raise Mismatch(f"{where} has a value of the wrong type")


def _build(cls: type, fields: dict[str, Any], arrays: Sequence[np.ndarray]) -> Any:
    annotations = _annotations(cls)
    if unknown := fields.keys() - annotations.keys():
        raise NearfitError(f"{cls.__name__} has no field {min(unknown)[:50]!r}")
    try:
        values = {
            name: decode(data, annotations[name], arrays, f"{cls.__name__}.{name}")
            for name, data in fields.items()
        }
    except Mismatch as error:  # the tag has settled the class, so no other member of a union can fit
        raise NearfitError(str(error)) from None
    built = cls(**values)  # a field that is newer than the file takes its default
    if hasattr(built, "check"):
        built.check()
    return built


@cache
def _annotations(cls: type) -> dict[str, Any]:
    hints = get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls) if field.init}


def _is_storable(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) and cls.__module__.startswith(_STORED_PACKAGES)


def _family(base: Any) -> dict[str, type]:
    """The storable classes among `base` and its descendants, by name."""
    if not isinstance(base, type) or not base.__module__.startswith("nearfit."):
        return {}
    family = {base.__name__: base} if _is_storable(base) else {}
    subclasses: list[type] = base.__subclasses__()
    for subclass in subclasses:
        family |= _family(subclass)
    return family
