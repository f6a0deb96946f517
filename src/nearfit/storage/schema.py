"""The pieces that a file's schema is written in. Each writes a value as JSON, and reads it back with checks.

A file has only the keys and tags that a schema spells out, so no name of a class or module is in it.
"""

import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from nearfit.errors import NearfitError

Arrays = list[np.ndarray]


class Part(NamedTuple):
    write: Callable[[Any, Arrays], Any]
    read: Callable[[Any, Arrays], Any]


class Mismatch(NearfitError):
    """Stored data that its schema does not allow."""


def _expect(holds: object) -> None:
    if not holds:
        raise Mismatch("has a value of the wrong type")


def plain(*types: type, among: tuple = ()) -> Part:
    """JSON's own values. A float that JSON lacks is `{"float": "nan"}`."""

    def write(value: Any, _: Arrays) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        value = str(value) if isinstance(value, str) else value  # a `PrintedLevel` is stored as its text
        return {"float": repr(value)} if isinstance(value, float) and not math.isfinite(value) else value

    def read(data: Any, _: Arrays) -> Any:
        if float in types and data in ({"float": "nan"}, {"float": "inf"}, {"float": "-inf"}):
            return float(data["float"])
        is_whole_float = float in types and type(data) is int and abs(data) <= sys.float_info.max
        _expect((type(data) in types or is_whole_float) and (not among or data in among))
        return data

    return Part(write, read)


def word(*words: str) -> Part:
    return plain(str, among=words)


def array(dtype: type, ndim: int = 1) -> Part:
    """`{"array": 0}` stands for the file's first array."""

    def write(value: np.ndarray, arrays: Arrays) -> Any:
        arrays.append(np.asarray(value, dtype))
        return {"array": len(arrays) - 1}

    def read(data: Any, arrays: Arrays) -> np.ndarray:
        position = data.get("array") if isinstance(data, dict) else None
        _expect(type(position) is int and 0 <= position < len(arrays))
        found = arrays[position]  # type: ignore[index]
        _expect(found.dtype == dtype and found.ndim == ndim)
        return found

    return Part(write, read)


def optional(part: Part) -> Part:
    return Part(
        lambda value, arrays: None if value is None else part.write(value, arrays),
        lambda data, arrays: None if data is None else part.read(data, arrays),
    )


def many(part: Part) -> Part:
    def read(data: Any, arrays: Arrays) -> tuple:
        _expect(isinstance(data, list))
        return tuple(part.read(item, arrays) for item in data)

    return Part(lambda values, arrays: [part.write(value, arrays) for value in values], read)


def pair(first: Part, second: Part) -> Part:
    def read(data: Any, arrays: Arrays) -> tuple:
        _expect(isinstance(data, list) and len(data) == 2)
        return first.read(data[0], arrays), second.read(data[1], arrays)

    return Part(lambda value, arrays: [first.write(value[0], arrays), second.write(value[1], arrays)], read)


def record(
    build: Callable[..., Any], taken_apart: Callable[[Any], Mapping] | None = None, /, **parts: Part
) -> Part:
    """An object with these keys. They are the value's attributes, unless `taken_apart` gives them.

    `build` gets them by name, so a key that is newer than a file takes its default. What it builds is
    checked by its `check` method, if it has one.
    """

    def write(value: Any, arrays: Arrays) -> Any:
        values = taken_apart(value) if taken_apart else {key: getattr(value, key) for key in parts}
        return {key: part.write(values[key], arrays) for key, part in parts.items()}

    def read(data: Any, arrays: Arrays) -> Any:
        _expect(isinstance(data, dict))
        values = {}
        for key in data:
            if key not in parts:
                raise NearfitError(f"it has the unknown key {key[:50]!r}")
            try:
                values[key] = parts[key].read(data[key], arrays)
            except Mismatch as error:
                raise NearfitError(f"{key} {error}") from None
        built = build(**values)
        getattr(built, "check", tuple)()
        return built

    return Part(write, read)


def either(what: str, /, **options: tuple[type, Part]) -> Part:
    """One of some records, each with its class, told apart by the key `type`."""

    def write(value: Any, arrays: Arrays) -> Any:
        for tag, (kind, part) in options.items():
            if type(value) is kind:
                return {"type": tag} | part.write(value, arrays)
        raise NearfitError(
            f"The model cannot be saved: its {what} is {value or type(value).__name__}, which is not part of "
            "nearfit, and a model file holds no code. Fit it with a built-in choice."
        )

    def read(data: Any, arrays: Arrays) -> Any:
        _expect(isinstance(data, dict) and isinstance(data.get("type"), str) and data["type"] in options)
        return options[data["type"]][1].read({key: data[key] for key in data if key != "type"}, arrays)

    return Part(write, read)


TEXT, WHOLE, REAL, FLAG = plain(str), plain(int), plain(float), plain(bool)
LABEL = plain(bool, int, float, str)
FLOATS, MATRIX, INTS, CODES = array(np.float64), array(np.float64, 2), array(np.int64), array(np.int32)
