"""The values inside a variable: columns, with a constant as a column of one row, and what is learned."""

from collections.abc import Callable, Sequence

import numpy as np

from nearfit.arrays import Bools, Floats
from nearfit.data.columns import MISSING, Categories, Column, Label, Numbers
from nearfit.errors import NearfitError

Learned = tuple[tuple[Label, ...], ...]


class Memory:
    """Records what the steps of a variable learn from the training rows, and replays it in that order."""

    def __init__(self, learned: Learned | None) -> None:
        self._replay = None if learned is None else iter(learned)
        self.learned: Learned = ()

    def labels(self, learn: Callable[[], Sequence[Label]]) -> tuple[Label, ...]:
        found = tuple(learn()) if self._replay is None else next(self._replay, None)
        if found is None:
            raise NearfitError("what it learned in training is incomplete. Fit the model again.")
        self.learned += (found,)
        return found

    def numbers(self, count: int, x: Floats, learn: Callable[[Floats], Sequence[float]]) -> Floats:
        """`count` statistics of the values of `x` that are not missing."""
        found = self.labels(lambda: [float(value) for value in learn(_present(x))])
        if len(found) != count or not all(isinstance(v, float | int) and np.isfinite(v) for v in found):
            raise NearfitError("what it learned from the rows is not finite. Rescale the column and refit.")
        return np.array(found, np.float64)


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
    present = x[~np.isnan(x)]
    if not len(present):
        raise NearfitError("every value is missing. Leave it out of the formula.")
    if np.isinf(present).any():
        raise NearfitError(f"row {np.argmax(np.isinf(x))} is infinite. Correct or remove that row.")
    return present
