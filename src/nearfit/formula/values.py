"""The values inside a variable: columns, with a constant as a column of one row, and what is learned."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats
from nearfit.errors import NearfitError, row_number
from nearfit.tables.columns import MISSING, Categories, Column, Label, Numbers

Learned = tuple[tuple[Label, ...], ...]


class Lesson(NamedTuple):
    """What a step has yet to learn from `column`: from its levels, or from all its numbers."""

    column: Column
    learn: Callable[..., Sequence[Any]]
    needs_numbers: bool


class Paused(Exception):
    """Carries a `Lesson` out of a computation."""


class Memory:
    """Records what the steps of a variable learn from the training rows, and replays it in that order.

    With `pauses`, it stops at the first step that it cannot replay, for rows that are not all at hand.
    """

    def __init__(self, learned: Learned | None, pauses: bool = False) -> None:
        self._replay = None if learned is None else iter(learned)
        self._pauses = pauses
        self.learned: Learned = ()

    def labels(self, column: Column, learn: Callable[[], Sequence[Label]]) -> tuple[Label, ...]:
        """Something that the levels of `column` decide."""
        return self._recall(Lesson(column, learn, needs_numbers=False), learn)

    def numbers(self, count: int, x: Floats, learn: Callable[[Floats], Sequence[float]]) -> Floats:
        """`count` statistics of the values of `x` that are not missing. `learn` may get a Dask array."""
        lesson = Lesson(Numbers(x), learn, needs_numbers=True)
        found = self._recall(lesson, lambda: [float(value) for value in learn(_present(x))])
        if len(found) != count or not all(isinstance(v, float | int) and np.isfinite(v) for v in found):
            raise NearfitError("what it learned from the rows is not finite. Rescale the column and refit.")
        return np.array(found, np.float64)

    def _recall(self, lesson: Lesson, learn: Callable[[], Sequence[Label]]) -> tuple[Label, ...]:
        found = tuple(learn()) if self._replay is None else next(self._replay, None)
        if found is None and self._pauses:
            raise Paused(lesson)
        if found is None:
            raise NearfitError("what it learned in training is incomplete. Fit the model again.")
        self.learned += (found,)
        return found


def constant(value: Label) -> Column:
    if isinstance(value, bool):
        return logical(np.array([value]), np.array([False]))
    if isinstance(value, str):
        return Categories(np.zeros(1, np.int32), (value,))
    return Numbers(np.array([value], np.float64))


def logical(truth: Bools, missing: Bools) -> Categories:
    return Categories(np.where(missing, MISSING, truth).astype(np.int32), (False, True), "logical")


def numeric(column: Column) -> Floats:
    """Numbers as they are, and logicals as 0 and 1."""
    if isinstance(column, Numbers):
        return column.values
    if column.kind != "logical" and not column.missing.all():
        example = column.levels[column.codes.max()]
        raise NearfitError(f"it needs numbers, but got categories such as {example!r}. Use a numeric column.")
    return by_level(column, [float(level is True) for level in column.levels])


def by_level(column: Categories, values: Sequence[float]) -> Floats:
    return np.array([*values, np.nan])[column.codes]


def _present(x: Floats) -> Floats:
    present = finite_values(x)
    check_any_present(len(present))
    return present


def finite_values(x: Floats) -> Floats:
    """Without the missing ones. Infinity is refused."""
    if (is_infinite := np.isinf(x)).any():
        raise NearfitError(f"row {row_number(is_infinite.argmax())} is infinite. Correct or remove that row.")
    return x[~np.isnan(x)]


def check_any_present(count: int) -> None:
    if not count:
        raise NearfitError("every value is missing. Leave it out of the formula.")
