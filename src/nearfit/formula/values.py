"""The values inside a variable, and the operators on them, with R's rules for missing values.

A value is a column, and a constant is a column of one row. `Memory` holds what a variable learns from the
training rows, such as a mean or a spline's knots, so that new rows are computed in the same way.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats
from nearfit.errors import NearfitError, row_number, suggest
from nearfit.tables.columns import (
    CALENDAR,
    MISSING,
    Categories,
    Column,
    Label,
    Numbers,
    as_categories,
    codes_in,
    level_order,
    level_text,
    numbers_in,
)

Learned = tuple[tuple[Label, ...], ...]

_ARITHMETIC: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_COMPARISONS: dict[str, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


class Lesson(NamedTuple):
    """What a step has yet to learn from `column`: from its levels, or from all its numbers."""

    column: Column
    learn: Callable[..., Sequence[Any]]
    needs_numbers: bool


class Paused(Exception):
    """The exception that carries a `Lesson` out of a computation."""


class Memory:
    """A record of what the steps of a variable learn from the training rows, to be replayed in that order.

    With `pauses`, it stops at the first step that it cannot replay, for rows that are not all at hand.
    """

    def __init__(self, learned: Learned | None, pauses: bool = False) -> None:
        self._replay = None if learned is None else iter(learned)
        self._pauses = pauses
        self.learned: Learned = ()

    def labels(self, column: Column, learn: Callable[[], Sequence[Label]]) -> tuple[Label, ...]:
        """Learn or replay something that the levels of `column` decide."""
        return self._recall(Lesson(column, learn, needs_numbers=False), learn)

    def numbers(self, count: int, x: Floats, learn: Callable[[Floats], Sequence[float]]) -> Floats:
        """Learn or replay `count` statistics of the values of `x` that are not missing.

        `learn` may get a Dask array.
        """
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
    """Return a column's numbers, with logicals as 0 and 1."""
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
    """Return the values that are not missing, and refuse infinite ones."""
    if (is_infinite := np.isinf(x)).any():
        raise NearfitError(f"row {row_number(is_infinite.argmax())} is infinite. Correct or remove that row.")
    return x[~np.isnan(x)]


def check_any_present(count: int) -> None:
    if not count:
        raise NearfitError("every value is missing. Leave it out of the formula.")


def apply_prefix(operator: str, operand: Column) -> Column:
    x = numeric(operand)
    if operator == "!":
        return logical(x == 0, np.isnan(x))
    return Numbers(-x if operator == "-" else x)


def apply_infix(operator: str, left: Column, right: Column, memory: Memory) -> Column:
    if operator in _COMPARISONS:
        x, y = _comparable(left, right, memory, needs_order=operator not in ("==", "!="))
        return logical(_COMPARISONS[operator](x, y), np.isnan(x) | np.isnan(y))
    x = numeric(left)
    y = numeric(right)
    if operator in _ARITHMETIC:
        # NumPy squares exactly only when the exponent is a scalar.
        return Numbers(_ARITHMETIC[operator](x, y[0] if len(y) == 1 else y))
    # One side can settle the answer although the other is missing: NA & FALSE is FALSE.
    settled = (x == 0) | (y == 0) if operator == "&" else (np.abs(x) > 0) | (np.abs(y) > 0)
    return logical(settled == (operator == "|"), ~settled & (np.isnan(x) | np.isnan(y)))


def is_among(column: Column, values: Sequence[Label]) -> Column:
    return logical(codes_in(column, values) >= 0, np.zeros(1, bool))


def _comparable(left: Column, right: Column, memory: Memory, needs_order: bool) -> tuple[Floats, Floats]:
    for dates, other in ((left, right), (right, left)):
        if isinstance(dates, Numbers) and dates.kind in CALENDAR and isinstance(other, Categories):
            kind = dates.kind
            return numbers_in(left, kind, "the left side"), numbers_in(right, kind, "the right side")
    ordered = [side for side in (left, right) if isinstance(side, Categories) and side.kind == "ordered"]
    levels = ordered[0].levels if ordered else ()
    order = memory.labels((*ordered, left)[0], lambda: levels) if needs_order else ()
    if not order and all(isinstance(side, Numbers) or side.kind == "logical" for side in (left, right)):
        return numeric(left), numeric(right)
    if needs_order and not order and (isinstance(left, Numbers) or isinstance(right, Numbers)):
        return numeric(left), numeric(right)  # which refuses the text
    sides = as_categories(left).without_empty_levels(), as_categories(right).without_empty_levels()
    order = order or tuple(sorted({level_text(v) for side in sides for v in side.levels}, key=level_order))
    return positions_in(sides[0], order), positions_in(sides[1], order)


def positions_in(column: Categories, order: Sequence[Label]) -> Floats:
    """Return the position of each row's level in `order`, from 1."""
    column = column.without_empty_levels()
    places = {level_text(level): place for place, level in enumerate(order, 1)}
    texts = [level_text(level) for level in column.levels]
    for text in texts:
        if text not in places:
            raise NearfitError(f"{text!r} is not one of the levels. {suggest(text, places)}")
    return by_level(column, [places[text] for text in texts])
