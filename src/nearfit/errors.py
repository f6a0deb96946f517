"""The one exception that nearfit raises for input that it refuses."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from itertools import islice
from typing import SupportsIndex, TypeVar

T = TypeVar("T")


Speller = Callable[[str, object], str]
"""From an option and its value, or `...` for none, to what the user would type."""


def _as_keyword(option: str, value: object) -> str:
    return option if value is ... else f"{option}={value!r}"


_speller: ContextVar[Speller] = ContextVar("speller", default=_as_keyword)
_first_row: ContextVar[int] = ContextVar("first_row", default=0)


class NearfitError(ValueError):
    """A refusal. Its message names the cause and the remedy.

    Attributes
    ----------
    option, column : str or None
        The option or the column that is at fault, where there is one.

    Examples
    --------
    >>> try:
    ...     nf.knn("mpg", "examples/auto.csv", k=0)
    ... except nf.NearfitError as error:
    ...     print(error.option)
    k
    """

    def __init__(self, message: str, *, option: str | None = None, column: str | None = None) -> None:
        super().__init__(message)
        self.option, self.column = option, column

    def within(self, context: str) -> "NearfitError":
        """The same refusal, with where it happened put first."""
        return NearfitError(f"{context}: {self}", option=self.option, column=self.column)


def typed(option: str, value: object = ...) -> str:
    """An option as this user types it: `k=5` in Python, and `-k 5` on the command line."""
    return _speller.get()(option, value)


def row_number(position: SupportsIndex) -> int:
    """A row's number in the user's whole table, from its position in the batch at hand."""
    return _first_row.get() + position.__index__()


def bad_value(option: str, value: object, fault: str) -> NearfitError:
    return NearfitError(f"{typed(option, value)} {fault}", option=option)


def options_spelled_by(speller: Speller) -> AbstractContextManager[None]:
    return holding(_speller, speller)


def rows_counted_from(first_row: int) -> AbstractContextManager[None]:
    return holding(_first_row, first_row)


@contextmanager
def holding(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def first_few(items: Iterable[str], limit: int) -> str:
    """Such as "a, b and 3 more"."""
    items = list(items)
    return ", ".join(items[:limit]) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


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
        raise bad_value(option, name, f"is not known. {suggest(str(name), choices)}")
    return choices[name]


def require(holds: object, what: str) -> None:
    """For a loaded model, whose parts must agree before any kernel trusts them."""
    if not holds:
        raise NearfitError(f"{what} do not agree with the rest of the model")
