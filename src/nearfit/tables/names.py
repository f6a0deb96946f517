"""Names for the columns that nearfit adds beside a user's own."""

from collections.abc import Container
from itertools import chain, count


def unique_name(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of `name_2`, `name_3` and so on that is not taken."""
    candidates = chain([name], (f"{name}_{copy}" for copy in count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)
