"""The names of columns: making new ones, and what a user's own give away."""

import re
from collections.abc import Container, Sequence
from itertools import chain, count

_LATITUDE = re.compile(r"(?<![a-z])lat(itude)?(?![a-z])")
_LONGITUDE = re.compile(r"(?<![a-z])(lon|long|lng|longitude)(?![a-z])")


def unique_name(name: str, taken: Container[str], numbered: bool = True) -> str:
    """`name`, or else the first free one of `name_2`, `name_3` and so on, or of `name_`, `name__`."""
    others = (f"{name}_{n + 1}" if numbered else name + "_" * n for n in count(1))
    return next(candidate for candidate in chain([name], others) if candidate not in taken)


def latitude_first(names: Sequence[str]) -> list[int]:
    """Their positions, as they are unless the names show that longitude comes before latitude."""
    words = [re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower() for name in names]
    latitudes = [bool(_LATITUDE.search(name)) - bool(_LONGITUDE.search(name)) for name in words]
    return sorted(range(len(names)), key=lambda position: -latitudes[position])
