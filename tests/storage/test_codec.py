import json
import math
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
import pytest
from typing_extensions import TypeAliasType

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError
from nearfit.storage.codec import decode, encode
from nearfit.tables.columns import Categories, Column, Label, Numbers


@dataclass(frozen=True)
class Shape:
    __module__ = "nearfit.tables.columns"


@dataclass(frozen=True)
class Circle(Shape):
    __module__ = "nearfit.tables.columns"
    radius: float = 1.0


@dataclass(frozen=True)
class UsersShape(Shape):
    pass


@dataclass(frozen=True)
class SpreadShape(Shape):
    __module__ = "nearfit.dask.neighbors"


def round_trip(value, annotation):
    data, arrays = encode(value)
    return decode(json.loads(json.dumps(data, allow_nan=False)), annotation, arrays)


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        ((True, 1, 1.0, "1", "nan", math.inf, -0.0, 2**70, "\ud800é"), tuple[Label, ...]),
        ((math.nan, None, "a"), tuple[float, int | None, Literal["a", "b"]]),
        (((), (1,)), tuple[tuple[int, ...], ...]),
        (False, Literal["auto", False]),
        (Circle(2.5), Shape | None),
    ],
)
def test_values_keep_their_type(value, annotation):
    assert repr(round_trip(value, annotation)) == repr(value)


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        (True, int),
        (1.5, int),
        (10**400, float),
        (0, Literal["auto", False]),
        ((1, 2), tuple[int]),
        ("ab", tuple[str, ...]),
        (np.zeros(2), Ints),
        (Circle(), Column),
    ],
)
def test_values_of_another_type_are_refused(value, annotation):
    with pytest.raises(NearfitError, match="wrong type"):
        round_trip(value, annotation)


def test_an_array_used_twice_is_stored_once():
    array = np.arange(3.0)
    data, arrays = encode((array, array))
    first, second = decode(data, tuple[Floats, Floats], arrays)
    assert len(arrays) == 1
    assert first is second


def test_a_field_newer_than_the_file_takes_its_default():
    assert decode({"class": "Circle", "fields": {}}, Shape, []) == Circle(1.0)


@pytest.mark.parametrize(("foreign", "name"), [(np.median, "median"), (UsersShape(), "UsersShape")])
def test_code_is_never_saved(foreign, name):
    with pytest.raises(NearfitError, match=f"radius is {name}, which is not part of nearfit"):
        encode(Circle(foreign))


def test_a_class_from_outside_is_never_built():
    with pytest.raises(NearfitError):
        decode({"class": "UsersShape", "fields": {}}, Shape, [])


@pytest.mark.parametrize("column", [Numbers(np.zeros((2, 2))), Categories(np.int32([0, 1]), ("a",))])
def test_what_is_built_is_checked(column):
    with pytest.raises(NearfitError, match="column"):
        round_trip(column, Column)


def test_an_array_annotation_may_be_a_type_alias():
    scalar = TypeVar("scalar")
    alias = TypeAliasType("alias", np.ndarray[Any, np.dtype[scalar]], type_params=(scalar,))
    floats = np.zeros(2)
    assert decode({"array": 0}, alias[np.float64], [floats]) is floats
    with pytest.raises(NearfitError, match="wrong type"):
        decode({"array": 0}, alias[np.int64], [floats])


def test_a_file_cannot_name_a_class_of_the_cluster():
    with pytest.raises(NearfitError, match="wrong type"):
        decode({"class": "SpreadShape", "fields": {}}, Shape, [])
