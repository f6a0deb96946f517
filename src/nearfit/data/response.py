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
FEW_VALUES = 10
LARGEST_TARGET = 1e150  # leaves room for squares


@dataclass(frozen=True)
class Response:
    """With no variables there are no targets, and with no classes the targets are numbers."""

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
        return [
            name for name in (self.weight_column, self.group_column, self.time_column) if name is not None
        ]

    def columns(self, table: Table) -> list[Column]:
        """As they come, whatever the task."""
        return [variable.evaluate(table)[0][1] for variable in self.variables]

    def actual(self, table: Table) -> list[Column]:
        """As numbers, or as one column of classes."""
        columns = self.columns(table)
        if self.classes:
            return [as_categories(columns[0])]
        return [Numbers(numbers_in(column, "real", name)) for column, name in zip(columns, self.names)]

    def answered(self, table: Table) -> Bools:
        return has_response(self.columns(table), table.n_rows)

    def read(self, rows: Dataset) -> Dataset:
        """The rows that have a response and a weight above zero, with all that this says of them."""
        table, actual = rows.table, self.actual(rows.table)
        is_answered = has_response(actual, len(rows))
        weights = is_answered.astype(np.float64)
        if self.weight_column is not None:
            given = numbers_in(table[self.weight_column], "real", self.weight_column)
            weights = np.where(is_answered, checked_weights(given, is_answered), 0)
        rows = replace(
            rows, targets=self._targets(actual, len(rows)), weights=weights, n_classes=len(self.classes)
        )
        if self.group_column is not None:
            groups = as_categories(table[self.group_column])
            if (lacking := groups.missing & (weights > 0)).any():
                fault = f"Row {lacking.argmax()} has no group. Give every row one."
                raise NearfitError(fault, option="groups", column=self.group_column)
            rows = replace(rows, groups=group_keys(groups))
        if self.time_column is not None:
            rows = replace(rows, times=read_times(table, self.time_column))
        return self._checked(self.weighed(rows))

    def weighed(self, rows: Dataset) -> Dataset:
        """Times the class weights, and without the rows whose weight is then 0."""
        if self.class_weights:
            rows = replace(rows, weights=rows.weights * np.take(self.class_weights, rows.labels, mode="clip"))
        if rows.weights.all():
            return rows
        kept = np.flatnonzero(rows.weights)
        return rows.with_table(rows.table.take(kept), kept)

    def _targets(self, actual: list[Column], n_rows: int) -> Floats:
        if self.classes:
            return codes_in(actual[0], self.classes)[:, None].astype(np.float64)
        return np.column_stack([np.empty((n_rows, 0)), *(column.values for column in actual)])  # type: ignore[union-attr]

    def _checked(self, rows: Dataset) -> Dataset:
        if np.count_nonzero(is_huge := np.abs(rows.targets) > LARGEST_TARGET):
            position, target = np.argwhere(is_huge)[0]
            row, name = rows.numbers[position], self.names[target]
            raise NearfitError(
                f"{name} is infinite, or beyond ±{LARGEST_TARGET:g}, in row {row}. "
                "Correct the value, or make it a missing one.",
                column=name,
            )
        return rows


def names_of(responses: Sequence[Variable]) -> tuple[str, ...]:
    return tuple(response.name or response.label for response in responses)


def group_keys(groups: Categories) -> Ints:
    """An integer for each row's group, which is the same in every partition, and in rows added later."""
    digests = (
        blake2b(level_text(level).encode(errors="replace"), digest_size=8).digest()
        for level in (*groups.levels, "")
    )
    return np.frombuffer(b"".join(digests), "<i8")[groups.codes]


def read_times(table: Table, name: str) -> Floats:
    """A row with no time counts as earlier than all."""
    column = table[name]
    is_count = isinstance(column, Numbers) and column.kind not in CALENDAR
    times = numbers_in(column, "real" if is_count else "datetime", name)
    return np.nan_to_num(times, nan=-np.inf, neginf=-np.inf)


def has_response(columns: Sequence[Column], n_rows: int) -> Bools:
    return ~reduce(np.logical_or, (column.missing for column in columns), np.zeros(n_rows, bool))


def checked_weights(weights: Floats, is_used: Bools) -> Floats:
    if len(faults := np.flatnonzero(is_used & ~((weights >= 0) & (weights < np.inf)))):
        raise NearfitError(
            f"Row {faults[0]} has weight {weights[faults[0]]}. Give every row a finite weight of 0 or more.",
            option="sample_weight",
        )
    return weights


def choose_task(task: object, columns: Sequence[Column], label: str, is_aggregated: bool) -> Task:
    """`is_aggregated` says that the user chose an aggregator, which makes a numeric response an amount."""
    if task is None and is_aggregated and not any(map(_has_text, columns)):
        task = "regression"
    if not (task is None or (isinstance(task, str) and task in ("regression", "classification"))):
        raise bad_value("task", task, "is not known. Choose 'regression' or 'classification'.")
    if len(columns) > 1 and (task == "classification" or any(isinstance(c, Categories) for c in columns)):
        raise NearfitError("Several targets must all be numbers. For classes, fit one model for each target.")
    column = columns[0]
    if task or len(columns) > 1 or isinstance(column, Categories):
        return task or ("regression" if isinstance(column, Numbers) else "classification")  # type: ignore[return-value]
    if has_many_values(column):
        return "regression"
    values, counts = np.unique(column.values[~column.missing], return_counts=True)
    if values.tolist() == [0, 1]:
        return "classification"
    if 1 < len(values) <= FEW_VALUES and (values == np.floor(values)).all() and counts.min() > 1:
        raise NearfitError(
            f"{label} has only the whole values {', '.join(f'{value:g}' for value in values)}, which could "
            f"be amounts or classes. Say which, with {typed('task', 'regression')} or "
            f"{typed('task', 'classification')}.",
            option="task",
        )
    return "regression"


def has_many_values(column: Column) -> bool:
    """By its first rows."""
    return isinstance(column, Numbers) and len(np.unique(column.values[:1000])) > FEW_VALUES + 1


def rows_of_few_values(column: Column) -> Ints:
    """Two rows of each number, which is enough to tell whether they are few, and each is repeated."""
    rows, waiting = [np.empty(0, np.int64)], np.flatnonzero(~column.missing)
    while isinstance(column, Numbers) and len(waiting) and len(rows) <= FEW_VALUES + 2:
        is_equal = column.values[waiting] == column.values[waiting[0]]
        rows.append(waiting[is_equal][:2])
        waiting = waiting[~is_equal]
    return np.concatenate(rows)


def classes_of(column: Column, label: str) -> tuple[Label, ...]:
    classes = as_categories(column).as_learned().levels
    if len(classes) > MAX_CLASSES:
        raise NearfitError(
            f"{label} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            f"If they are amounts, use {typed('task', 'regression')}; otherwise merge the rare ones."
        )
    return classes


def class_weights(class_weight: object, classes: tuple[Label, ...], totals: Floats) -> Floats:
    """From the user's option, and each class's summed row weights."""
    if not classes:
        raise _refusal(f"is for classification. For numbers, use {typed('sample_weight')}.")
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / len(classes) / np.where(totals > 0, totals, 1)
    if not isinstance(class_weight, Mapping):
        raise bad_value("class_weight", class_weight, "is not known. Use 'balanced', or a dict by class.")
    codes = codes_in(Categories(np.arange(len(class_weight), dtype=np.int32), tuple(class_weight)), classes)
    # With every class covered, a spare label is no slip: it may be a class that this fold lacks.
    is_complete, weights = np.isin(range(len(classes)), codes).all(), np.ones(len(classes))
    for code, (label, weight) in zip(codes, class_weight.items()):
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            fault = f"Class {label!r} has weight {weight!r}. Give it a finite weight of 0 or more."
            raise NearfitError(fault, option="class_weight")
        if code != UNSEEN:
            weights[code] = float(weight)
        elif not is_complete:
            raise _refusal(
                f"has {label!r}, which is no class. {suggest(str(label), map(level_text, classes))}"
            )
    if not (weights * totals).any():
        raise _refusal("gives every row weight zero. Give some class a positive weight.")
    return weights


def _refusal(fault: str) -> NearfitError:
    return bad_value("class_weight", ..., fault)


def _has_text(column: Column) -> bool:
    return isinstance(column, Categories) and any(isinstance(level, str) for level in column.levels)
