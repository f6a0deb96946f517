"""Learning what a Dask frame's columns hold, without collecting them: levels, variables and identifiers.

Types, levels and missing values are learned from *examples*: a few rows that show all of them. These are
joined as Dask would join whole partitions, so they settle the order of levels, and a type on which partitions
differ, as computing the frame would.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import concat
from dask.delayed import Delayed

from nearfit.arrays import Floats, Ints
from nearfit.dask.partitions import Partitions, folded, size_of, task
from nearfit.data.source import Judge
from nearfit.errors import NearfitError
from nearfit.formula import Variable
from nearfit.formula.values import Lesson, check_any_present, finite_values, numeric
from nearfit.io.inputs import plain_table
from nearfit.tables.columns import Categories, Column, Kind, Label
from nearfit.tables.convert import to_any_column
from nearfit.tables.table import Table

MAX_LEVELS = 100_000  # a row of each level travels to the client
_ROWS_FOR_KIND = 100  # a column's kind is read from a few rows, since sorting a million names takes seconds

RowChoice = Callable[[Table], Ints]  # gives the positions of some rows of a table


# Examples.


def examples(partitions: Partitions, pick: RowChoice) -> Delayed:
    """Return a delayed pandas frame of the rows that `pick` chooses from its choices in the partitions."""
    return folded(partitions.map_frames(partial(_picked, pick)), partial(_picked_again, pick))


def one_of_each(columns: Iterable[tuple[str, Column]]) -> Ints:
    """Return, for each labelled column, the first row of each level, or with a number, and with no value."""
    rows = [np.empty(0, np.int64)]
    for label, column in columns:
        # The cases to show are numbered from 0. The code of a missing level is −1.
        cases = column.codes + 1 if isinstance(column, Categories) else column.missing.view(np.uint8)
        n_rows = len(cases)
        first_of_case = np.full(int(cases.max(initial=0)) + 1, n_rows)
        np.minimum.at(first_of_case, cases, np.arange(n_rows))
        firsts = first_of_case[first_of_case < n_rows]
        rows.append(firsts)
        if len(firsts) > MAX_LEVELS + 1:
            raise NearfitError(
                f"{label} has over {MAX_LEVELS:,} levels, which is the limit on a Dask frame. "
                "Merge the rare ones, or leave it out of the formula."
            )
    return np.concatenate(rows)


def _picked(pick: RowChoice, frame: pd.DataFrame) -> pd.DataFrame:
    if not len(frame):
        return frame
    rows = np.unique(pick(plain_table(frame)))
    return frame.iloc[rows].reset_index(drop=True)


def _picked_again(pick: RowChoice, frames: list[pd.DataFrame]) -> pd.DataFrame:
    # A frame from which nothing was picked may have any types.
    with_rows = [frame for frame in frames if len(frame)]
    return _picked(pick, concat(with_rows or frames[:1]))


# Variables.


def learn_variable(partitions: Partitions, variable: Variable, among: RowChoice) -> Variable:
    """Freeze what a variable learns, such as the basis of `poly(x, 2)`, from the rows that `among` chooses.

    Each step that learns something is a `Lesson`, and takes its own passes. Most variables have none.
    """
    if variable.name is not None:
        return variable
    variable = replace(variable, learned=())
    # Any rows show what kind of lesson comes next.
    while lesson := variable.next_lesson(partitions.example):
        found: tuple[Label, ...]
        if lesson.needs_numbers:
            found = _learn_from_numbers(partitions, variable, among, lesson.learn)
        else:
            found = _learn_from_levels(partitions, variable, among)
        variable = replace(variable, learned=(*(variable.learned or ()), found))
    return variable


def _learn_from_numbers(
    partitions: Partitions, variable: Variable, among: RowChoice, learn: Callable
) -> tuple[float, ...]:
    """Call `learn` on a Dask array of the numbers that the variable's next lesson is about."""
    # That column is kept on the workers meanwhile, because `learn` may pass over it many times.
    parts = dask.persist(*partitions.map(partial(_present_numbers, variable, among)))
    lengths = dask.compute(*(task(size_of, part) for part in parts))
    with variable.named_in_refusals():
        check_any_present(sum(lengths))
        chunks = [da.from_delayed(part, (n,), np.float64) for part, n in zip(parts, lengths) if n]
        learned = learn(da.concatenate(chunks))
        return tuple(map(float, learned))


def _learn_from_levels(partitions: Partitions, variable: Variable, among: RowChoice) -> tuple[Label, ...]:
    """Learn the variable's next lesson from one row of each level."""
    pick = partial(_row_of_each_level, variable, among)
    (frame,) = partitions.compute(examples(partitions, pick))
    lesson = _next_lesson(variable, plain_table(frame))
    with variable.named_in_refusals():
        return tuple(lesson.learn())


def _present_numbers(variable: Variable, among: RowChoice, table: Table) -> Floats:
    lesson = _next_lesson(variable, table.take(among(table)))
    with variable.named_in_refusals():
        return finite_values(numeric(lesson.column))


def _row_of_each_level(variable: Variable, among: RowChoice, table: Table) -> Ints:
    rows = among(table)
    if not len(rows):
        return rows
    lesson = _next_lesson(variable, table.take(rows))
    return rows[one_of_each([(variable.label, lesson.column)])]


def _next_lesson(variable: Variable, table: Table) -> Lesson:
    """Return the variable's next lesson, as these rows show it. The caller knows that there is one."""
    lesson = variable.next_lesson(table)
    assert lesson
    return lesson


# Identifiers.


class Extent(NamedTuple):
    """An extent is what a `Judge` needs to know of a column, in some of the partitions."""

    kinds: frozenset[Kind]  # partitions may differ
    low: float = np.inf
    high: float = -np.inf
    max_distinct: int = 0  # partitions may share values, so the true count may be lower


def judge_columns(partitions: Partitions, names: Sequence[str], judge: Judge) -> dict[str, str]:
    """Return what `judge` says of each of these columns, as `RowSource.judge_columns` does."""
    frame = partitions.frame
    label_by_name = {str(label): label for label in frame.columns}
    labels = [label_by_name[name] for name in names]
    by_part = partitions.map_frames(partial(_extents, labels))
    (extents,) = partitions.compute(folded(by_part, _joined_extents))
    n_rows = int(partitions.lengths.sum())

    reasons = {}
    for name, label, extent in zip(names, labels, extents):
        why = partial(judge, name, _common_kind(extent.kinds), n_rows, (extent.low, extent.high))
        # The exact count of distinct values takes a shuffle, and the bound clears most columns without one.
        if not why(partial(int, extent.max_distinct)):
            continue
        reason = why(partial(_n_distinct, frame[label]))
        if reason:
            reasons[name] = reason
    return reasons


def _common_kind(kinds: frozenset[Kind]) -> Kind:
    """Return the kind of a whole column. "real" stands for all those that never identify rows."""
    if "text" in kinds:
        return "text"
    return "integer" if kinds == {"integer"} else "real"


def _n_distinct(column: Any) -> int:
    # This shuffles by plain tasks, because Dask's default shuffle logs a warning whenever it starts or ends.
    return len(column.dropna().drop_duplicates(split_out=True, shuffle_method="tasks"))


def _extents(labels: list, frame: pd.DataFrame) -> list[Extent]:
    return [_extent(frame[label].dropna(), str(label)) for label in labels]


def _extent(present: pd.Series, name: str) -> Extent:
    """Return the extent of the values that are present in one partition's column."""
    if present.empty:
        return Extent(frozenset())
    kind = to_any_column(present.head(_ROWS_FOR_KIND), name).kind
    if kind == "integer":
        return Extent(frozenset([kind]), float(present.min()), float(present.max()), len(present))
    if kind == "vector":
        return Extent(frozenset())
    return Extent(frozenset([kind]), max_distinct=present.nunique() if kind == "text" else 0)


def _joined_extents(by_part: list[list[Extent]]) -> list[Extent]:
    joined = []
    for of_column in zip(*by_part):
        kinds, lows, highs, max_distincts = zip(*of_column)
        joined.append(Extent(frozenset().union(*kinds), min(lows), max(highs), sum(max_distincts)))
    return joined
