"""What a table says of each row besides its predictors: targets, weight, group and time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from hashlib import blake2b
from numbers import Real

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.errors import NearfitError, bad_value, suggest, typed
from nearfit.formula import Variable
from nearfit.options import Task
from nearfit.tables.columns import (
    CALENDAR,
    UNSEEN,
    Categories,
    Column,
    Label,
    Numbers,
    as_categories,
    codes_in,
    level_text,
    numbers_in,
)
from nearfit.tables.table import Table

MAX_CLASSES = 10_000
FEW_VALUES = 10  # a response with no more whole values than this could be amounts or classes
LARGEST_TARGET = 1e150  # leaves room for squares
_ROWS_TO_GLANCE_AT = 1000  # these first rows show that most numeric responses have many values


@dataclass(frozen=True)
class Response:
    """A response says how to read each row's targets, weight, group and time from a table.

    With no variables there are no targets, and with no classes the targets are numbers.
    """

    variables: tuple[Variable, ...] = ()
    classes: tuple[Label, ...] = ()
    weight_column: str | None = None
    group_column: str | None = None
    time_column: str | None = None
    class_weights: tuple[float, ...] = ()
    order: tuple[int, ...] = ()  # if the classes are ordered, their positions from the lowest to the highest

    @property
    def is_ordered(self) -> bool:
        return bool(self.order)

    @property
    def names(self) -> tuple[str, ...]:
        return names_of(self.variables)

    @property
    def role_columns(self) -> list[str]:
        """The role columns are those that give the rows their weights, groups and times."""
        names = (self.weight_column, self.group_column, self.time_column)
        return [name for name in names if name is not None]

    def columns(self, table: Table) -> list[Column]:
        """Return the column of each variable, of whatever kind it has in the table."""
        return [variable.evaluate(table)[0][1] for variable in self.variables]

    def actual(self, table: Table) -> list[Column]:
        """Return the targets as the task needs them: columns of numbers, or one column of classes."""
        columns = self.columns(table)
        if self.classes:
            return [as_categories(columns[0])]
        return [Numbers(numbers_in(column, "real", name)) for column, name in zip(columns, self.names)]

    def answered(self, table: Table) -> Bools:
        """Return which rows have a value for every target."""
        return has_response(self.columns(table), table.n_rows)

    def read(self, rows: Dataset) -> Dataset:
        """Return the rows that have a response and a weight above 0, with their targets, groups and times."""
        table = rows.table
        actual = self.actual(table)
        weights = self._weights(table, has_response(actual, len(rows)))
        targets = self._targets(actual, len(rows))
        rows = replace(rows, targets=targets, weights=weights, n_classes=len(self.classes))
        if self.group_column is not None:
            rows = replace(rows, groups=_read_groups(table, self.group_column, is_used=weights > 0))
        if self.time_column is not None:
            rows = replace(rows, times=read_times(table, self.time_column))
        rows = self.weighed(rows)
        self._refuse_infinite(rows)
        return rows

    def weighed(self, rows: Dataset) -> Dataset:
        """Multiply the rows' weights by those of their classes, and drop the rows whose weight is 0."""
        if self.class_weights:
            # A row with no class has a negative label, and weight 0 already.
            factors = np.take(self.class_weights, rows.labels, mode="clip")
            rows = replace(rows, weights=rows.weights * factors)
        if rows.weights.all():
            return rows
        kept = np.flatnonzero(rows.weights)
        return rows.with_table(rows.table.take(kept), kept)

    def _weights(self, table: Table, is_answered: Bools) -> Floats:
        """Return each row's own weight, which is 0 if it has no response."""
        if self.weight_column is None:
            return is_answered.astype(np.float64)
        given = numbers_in(table[self.weight_column], "real", self.weight_column)
        return np.where(is_answered, checked_weights(given, is_answered), 0)

    def _targets(self, actual: list[Column], n_rows: int) -> Floats:
        if self.classes:
            return codes_in(actual[0], self.classes)[:, None].astype(np.float64)
        no_columns = np.empty((n_rows, 0))  # gives the shape when there is no target
        return np.column_stack([no_columns, *(column.values for column in actual)])  # type: ignore[union-attr]

    def _refuse_infinite(self, rows: Dataset) -> None:
        is_infinite = np.abs(rows.targets) > LARGEST_TARGET
        if np.count_nonzero(is_infinite):
            position, target = np.argwhere(is_infinite)[0]
            name = self.names[target]
            raise NearfitError(
                f"{name} is infinite, or beyond ±{LARGEST_TARGET:g}, in row {rows.numbers[position]}. "
                "Correct the value, or make it a missing one.",
                column=name,
            )


def names_of(responses: Sequence[Variable]) -> tuple[str, ...]:
    """Return the name of each target: its column's, or else its expression."""
    return tuple(response.name or response.label for response in responses)


def _read_groups(table: Table, name: str, is_used: Bools) -> Ints:
    """Return the key of each row's group, and refuse a row that is used and has none."""
    groups = as_categories(table[name])
    lacks_group = groups.missing & is_used
    if lacks_group.any():
        fault = f"Row {lacks_group.argmax()} has no group. Give every row one."
        raise NearfitError(fault, option="groups", column=name)
    return group_keys(groups)


def group_keys(groups: Categories) -> Ints:
    """Return a hash of each row's group, which is the same in every partition, and in rows added later."""
    texts = [level_text(level) for level in (*groups.levels, "")]  # the last serves the missing code, −1
    digests = (blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    key_of_level = np.frombuffer(b"".join(digests), "<i8")
    return key_of_level[groups.codes]


def read_times(table: Table, name: str) -> Floats:
    """Return each row's time as a number. A row with no time gets −∞, and so is earlier than all."""
    column = table[name]
    is_count = isinstance(column, Numbers) and column.kind not in CALENDAR
    times = numbers_in(column, "real" if is_count else "datetime", name)
    return np.nan_to_num(times, nan=-np.inf, neginf=-np.inf)


def has_response(columns: Sequence[Column], n_rows: int) -> Bools:
    """Return which rows have a value in every one of the columns."""
    return ~reduce(np.logical_or, (column.missing for column in columns), np.zeros(n_rows, bool))


def checked_weights(weights: Floats, is_used: Bools) -> Floats:
    """Return the weights, unless a row that is used has one that is negative, infinite or missing."""
    is_valid = (weights >= 0) & (weights < np.inf)
    faults = np.flatnonzero(is_used & ~is_valid)
    if len(faults):
        raise NearfitError(
            f"Row {faults[0]} has weight {weights[faults[0]]}. Give every row a finite weight of 0 or more.",
            option="sample_weight",
        )
    return weights


def choose_task(task: object, columns: Sequence[Column], label: str, is_aggregated: bool) -> Task:
    """Return the `task` that the user gave, or else the one that the response's columns imply.

    `is_aggregated` says that the user chose an aggregator, which makes a numeric response an amount.
    """
    if task is None and is_aggregated and not any(map(_has_text, columns)):
        task = "regression"
    is_known = isinstance(task, str) and task in ("regression", "classification")
    if task is not None and not is_known:
        raise bad_value("task", task, "is not known. Choose 'regression' or 'classification'.")
    if len(columns) > 1:
        if task == "classification" or any(isinstance(column, Categories) for column in columns):
            raise NearfitError(
                "Several targets must all be numbers. For classes, fit one model for each target."
            )
        return "regression"
    if task is not None:
        return task  # type: ignore[return-value]
    if isinstance(columns[0], Categories):
        return "classification"
    return _task_of_numbers(columns[0], label)


def _task_of_numbers(column: Numbers, label: str) -> Task:
    """Take 0 and 1 as classes, refuse to guess for a few other whole values, and take the rest as amounts."""
    if has_many_values(column):
        return "regression"
    values, counts = np.unique(column.values[~column.missing], return_counts=True)
    if values.tolist() == [0, 1]:
        return "classification"
    are_few = 1 < len(values) <= FEW_VALUES
    are_whole = (values == np.floor(values)).all()
    if are_few and are_whole and counts.min() > 1:
        raise NearfitError(
            f"{label} has only the whole values {', '.join(f'{value:g}' for value in values)}, which could "
            f"be amounts or classes. Say which, with {typed('task', 'regression')} or "
            f"{typed('task', 'classification')}.",
            option="task",
        )
    return "regression"


def has_many_values(column: Column) -> bool:
    """Return whether a column's first rows already show too many numbers for it to be taken as classes."""
    if not isinstance(column, Numbers):
        return False
    n_values = len(np.unique(column.values[:_ROWS_TO_GLANCE_AT]))
    return n_values > FEW_VALUES + 1  # one of them may be NaN


def rows_of_few_values(column: Column) -> Ints:
    """Return two rows of each number, which show whether the numbers are few and whether each is repeated.

    It stops once it has enough numbers for `has_many_values`.
    """
    chosen = [np.empty(0, np.int64)]
    if isinstance(column, Numbers):
        remaining = np.flatnonzero(~column.missing)
        for _ in range(FEW_VALUES + 2):
            if not len(remaining):
                break
            is_equal = column.values[remaining] == column.values[remaining[0]]
            chosen.append(remaining[is_equal][:2])
            remaining = remaining[~is_equal]
    return np.concatenate(chosen)


def classes_of(column: Column, label: str) -> tuple[Label, ...]:
    """Return the classes that a response's column has, and refuse more than `MAX_CLASSES`."""
    classes = as_categories(column).as_learned().levels
    if len(classes) > MAX_CLASSES:
        raise NearfitError(
            f"{label} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            f"If they are amounts, use {typed('task', 'regression')}; otherwise merge the rare ones."
        )
    return classes


def class_weights(class_weight: object, classes: tuple[Label, ...], totals: Floats) -> Floats:
    """Return a weight for each class, from the user's option and the `totals` of its rows' weights."""
    if not classes:
        raise _bad_class_weight(f"is for classification. For numbers, use {typed('sample_weight')}.")
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / len(classes) / np.where(totals > 0, totals, 1)
    if not isinstance(class_weight, Mapping):
        raise bad_value("class_weight", class_weight, "is not known. Use 'balanced', or a dict by class.")
    named = Categories(np.arange(len(class_weight), dtype=np.int32), tuple(class_weight))
    codes = codes_in(named, classes)
    # With every class covered, a spare label is no slip: it may be a class that this fold lacks.
    is_complete = np.isin(range(len(classes)), codes).all()
    weights = np.ones(len(classes))
    for code, (label, weight) in zip(codes, class_weight.items()):
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            fault = f"Class {label!r} has weight {weight!r}. Give it a finite weight of 0 or more."
            raise NearfitError(fault, option="class_weight")
        if code != UNSEEN:
            weights[code] = float(weight)
        elif not is_complete:
            raise _bad_class_weight(
                f"has {label!r}, which is no class. {suggest(str(label), map(level_text, classes))}"
            )
    if not (weights * totals).any():
        raise _bad_class_weight("gives every row weight zero. Give some class a positive weight.")
    return weights


def _bad_class_weight(fault: str) -> NearfitError:
    return bad_value("class_weight", ..., fault)


def _has_text(column: Column) -> bool:
    return isinstance(column, Categories) and any(isinstance(level, str) for level in column.levels)
