"""The one exception that nearfit raises for input that it refuses."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


class NearfitError(ValueError):
    """A refusal. Its message names the cause and the remedy."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest of `known`, or lists them when none is close."""
    by_lower = {other.lower(): other for other in known}
    if close := get_close_matches(name.lower()[:100], by_lower, n=1):
        return f"Did you mean {by_lower[close[0]]!r}?"
    shown = ", ".join(map(repr, islice(by_lower.values(), 12)))
    return f"Choose from {shown}{', ...' if len(by_lower) > 12 else '.'}"


def choose(option: str, name: object, choices: Mapping[str, T]) -> T:
    """Look up the value of an option that is given by name."""
    if not isinstance(name, str) or name not in choices:
        raise NearfitError(f"{option}={name!r} is not known. {suggest(str(name), choices)}")
    return choices[name]


def require(holds: object, what: str) -> None:
    """For a loaded model, whose parts must agree before any kernel trusts them."""
    if not holds:
        raise NearfitError(f"{what} do not agree with the rest of the model")
