"""The true responses of test rows, in the form that predictions are scored against."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.response import Response, names_of
from nearfit.errors import NearfitError, bad_value, row_number
from nearfit.formula import Variable
from nearfit.formula.variable import Inverse
from nearfit.tables.columns import (
    UNSEEN,
    Categories,
    Column,
    Label,
    Numbers,
    ReadKind,
    as_categories,
    codes_in,
)
from nearfit.tables.table import Table


@dataclass(frozen=True, eq=False)
class Truth:
    names: tuple[str, ...]
    rows: Ints  # those of the table that have a response
    values: Floats  # (row, target); for classes, one column of positions in `classes`
    classes: tuple[Label, ...] = ()  # those of training, and then any that it lacked
    inverses: tuple[Inverse | None, ...] = ()  # of each target that is a log or a root

    @property
    def labels(self) -> Ints:
        return self.values[:, 0].astype(np.int64)

    def take(self, rows: Ints | Bools) -> "Truth":
        return replace(self, rows=self.rows[rows], values=self.values[rows])

    def amounts(self, values: Floats) -> Floats:
        """Undo the logarithm or root of each target that has one, in (row, target) values."""
        amounts = values.copy()
        for target, inverse in enumerate(self.inverses):
            if inverse:
                amounts[:, target] = inverse(values[:, target])
        return amounts

    def as_amounts(self) -> "Truth":
        """Return the truth about the columns themselves, where the targets are their logarithms or roots."""
        names = [inverse.column if inverse else name for name, inverse in zip(self.names, self.inverses)]
        return replace(self, names=tuple(names), values=self.amounts(self.values), inverses=())

    def column(self, values: np.ndarray) -> Column:
        """Return numbers, or positions in `classes`, as a column of the values that the user knows."""
        return Categories(values.astype(np.int32), self.classes) if self.classes else Numbers(values)


def training_truth(response: Response, rows: Dataset) -> Truth:
    return Truth(response.names, rows.numbers, rows.targets, response.classes, _inverses(response.variables))


def kinds_to_read(
    predictors: Mapping[str, ReadKind | None], responses: Sequence[Variable], classes: tuple[Label, ...] = ()
) -> dict[str, ReadKind | None]:
    """Name the columns to find in a test file, with their types where known.

    A class named 01 must stay text.
    """
    kinds: dict[str, ReadKind | None] = {name: None for response in responses for name in response.columns}
    if responses[0].name is not None and classes and isinstance(classes[0], str | bool):
        kinds[responses[0].name] = "text" if isinstance(classes[0], str) else "logical"
    return kinds | dict(predictors)


def inverses_for(
    responses: Sequence[Variable], classes: tuple[Label, ...], scale: str
) -> list[Inverse | None]:
    """Return the functions that bring each target to the `scale` that the user asked for, or refuse it."""
    if classes and scale != "response":
        raise bad_value("scale", scale, "is for numbers, and this model predicts classes. Leave it out.")
    return [response.inverse_for(scale) for response in responses]


def require_responses(responses: Sequence[Variable], table: Table) -> None:
    for name in (name for response in responses for name in response.columns):
        if name not in table:
            raise NearfitError(
                f"The test table has no column {name!r}, so there is no truth to score against. "
                "Add it, or use predict for rows whose response is unknown."
            )
    if not table.n_rows:
        raise NearfitError("The test table has no rows. Pass one with at least one row to score.")


def read_truth(
    responses: Sequence[Variable], columns: Sequence[Column], classes: tuple[Label, ...] = ()
) -> Truth:
    """Read the true responses of the rows that have them.

    `columns` are the values of the `responses`, and `classes` are those that the model knows.
    """
    names = names_of(responses)
    rows = np.flatnonzero(~np.any([column.missing for column in columns], axis=0))
    if not len(rows):
        raise NearfitError(f"No test row has a value of {', '.join(names)}. Supply rows that do.")
    if classes:
        labels, classes = _labels(columns[0].take(rows), classes)
        return Truth(names, rows, labels[:, None].astype(np.float64), classes)
    values = np.column_stack([column.values[rows] for column in columns])  # type: ignore[union-attr]
    if len(faults := np.argwhere(np.isinf(values))):
        row, target = faults[0]
        raise NearfitError(
            f"{names[target]} is infinite in test row {row_number(rows[row])}. "
            "Correct it, or make it a missing value."
        )
    return Truth(names, rows, values, (), _inverses(responses))


def _inverses(responses: Sequence[Variable]) -> tuple[Inverse | None, ...]:
    return tuple(response.inverse for response in responses)


def _labels(column: Column, known: tuple[Label, ...]) -> tuple[Ints, tuple[Label, ...]]:
    found = as_categories(column)
    labels = codes_in(found, known).astype(np.int64)
    is_new = labels == UNSEEN
    new = found.take(is_new).without_empty_levels().sorted()
    labels[is_new] = len(known) + new.codes
    return labels, (*known, *new.levels)
