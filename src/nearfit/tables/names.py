"""Names for the columns that nearfit adds beside a user's own."""

from collections.abc import Container
from itertools import chain, count


def unique_name(name: str, taken: Container[str], numbered: bool = True) -> str:
    """`name`, or else the first free one of `name_2`, `name_3` and so on, or of `name_`, `name__`."""
    others = (f"{name}_{n + 1}" if numbered else name + "_" * n for n in count(1))
    return next(candidate for candidate in chain([name], others) if candidate not in taken)
