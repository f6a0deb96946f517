"""A few rows that have the types, the levels and the gaps of all the rows.

They are joined as Dask would join whole partitions, so they settle the order of levels, and a type on which
partitions differ, as computing the frame would.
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
from nearfit.data.identifiers import why_identifier
from nearfit.errors import NearfitError
from nearfit.formula import Variable
from nearfit.formula.values import check_any_present, finite_values, numeric
from nearfit.io.inputs import as_table
from nearfit.tables.columns import Categories, Column, Kind, Label
from nearfit.tables.convert import to_any_column
from nearfit.tables.table import Table

MAX_LEVELS = 100_000


def examples(partitions: Partitions, pick: Callable[[Table], Ints]) -> Delayed:
    """A pandas frame of the rows that `pick` chooses, from each partition and again from what they chose."""
    return folded(partitions.map_frames(partial(_picked, pick)), partial(_picked_again, pick))


def one_of_each(columns: Iterable[tuple[str, Column]]) -> Ints:
    """For each labelled column, a row of each level, or one with a number, and a row with neither."""
    rows = [np.empty(0, np.int64)]
    for label, column in columns:
        marks = column.codes + 1 if isinstance(column, Categories) else column.missing.view(np.uint8)
        first = np.full(int(marks.max(initial=0)) + 1, len(marks))
        np.minimum.at(first, marks, np.arange(len(marks)))
        rows.append(first[first < len(marks)])
        if len(rows[-1]) > MAX_LEVELS + 1:
            raise NearfitError(
                f"{label} has over {MAX_LEVELS:,} levels, which is the limit on a Dask frame. "
                "Merge the rare ones, or leave it out of the formula."
            )
    return np.concatenate(rows)


def _picked(pick: Callable[[Table], Ints], frame: pd.DataFrame) -> pd.DataFrame:
    return frame.iloc[np.unique(pick(as_table(frame)))].reset_index(drop=True) if len(frame) else frame


def _picked_again(pick: Callable[[Table], Ints], frames: list[pd.DataFrame]) -> pd.DataFrame:
    # A frame from which nothing was picked may have any types.
    return _picked(pick, concat([frame for frame in frames if len(frame)] or frames[:1]))


RowChoice = Callable[[Table], Ints]


def learn_variable(partitions: Partitions, variable: Variable, among: RowChoice) -> Variable:
    """Any row tells what kind of step comes next. Most variables have none."""
    if variable.name is not None:
        return variable
    variable = replace(variable, learned=())
    while lesson := variable.next_lesson(partitions.example):
        found: tuple[Label, ...]
        if lesson.needs_numbers:
            found = _from_numbers(partitions, variable, among, lesson.learn)
        else:
            (frame,) = partitions.compute(examples(partitions, partial(_row_of_each_level, variable, among)))
            found = _from_levels(variable, as_table(frame))
        variable = replace(variable, learned=(*(variable.learned or ()), found))
    return variable


def _from_numbers(
    partitions: Partitions, variable: Variable, among: RowChoice, learn: Callable
) -> tuple[float, ...]:
    # One column is kept on the workers meanwhile, because `learn` may pass over it many times.
    parts = dask.persist(*partitions.map(partial(_present_numbers, variable, among)))
    lengths = dask.compute(*(task(size_of, part) for part in parts))
    with variable.named_in_refusals():
        check_any_present(sum(lengths))
        chunks = [da.from_delayed(part, (n,), np.float64) for part, n in zip(parts, lengths) if n]
        return tuple(map(float, learn(da.concatenate(chunks))))


def _from_levels(variable: Variable, table: Table) -> tuple[Label, ...]:
    lesson = variable.next_lesson(table)
    assert lesson
    with variable.named_in_refusals():
        return tuple(lesson.learn())


def _present_numbers(variable: Variable, among: RowChoice, table: Table) -> Floats:
    column = _subject(variable, table.take(among(table)))
    with variable.named_in_refusals():
        return finite_values(numeric(column))


def _row_of_each_level(variable: Variable, among: RowChoice, table: Table) -> Ints:
    rows = among(table)
    return rows[one_of_each([(variable.label, _subject(variable, table.take(rows)))])] if len(rows) else rows


def _subject(variable: Variable, table: Table) -> Column:
    lesson = variable.next_lesson(table)
    assert lesson
    return lesson.column


class Extent(NamedTuple):
    kinds: frozenset[Kind]
    low: float = np.inf
    high: float = -np.inf
    most_distinct: int = 0  # partitions may share values, so the true count may be lower


def identifiers(partitions: Partitions, names: Sequence[str]) -> dict[str, str]:
    """Each such column among `names`, and why."""
    frame = partitions.frame
    labels = {str(label): label for label in frame.columns}
    by_part = partitions.map_frames(partial(_extents, [labels[name] for name in names]))
    (extents,) = partitions.compute(folded(by_part, _joined))
    found = {}
    for name, (kinds, low, high, most_distinct) in zip(names, extents):
        kind: Kind = "text" if "text" in kinds else "integer" if kinds == {"integer"} else "real"
        why = partial(why_identifier, name, kind, int(partitions.lengths.sum()), (low, high))
        # The exact count takes a shuffle, and the bound clears most columns without one.
        if why(partial(int, most_distinct)) and (reason := why(partial(_n_distinct, frame[labels[name]]))):
            found[name] = reason
    return found


def _n_distinct(column: Any) -> int:
    # Plain tasks, because Dask's default shuffle logs a warning whenever it starts or ends.
    return len(column.dropna().drop_duplicates(split_out=True, shuffle_method="tasks"))


def _extents(labels: list, frame: pd.DataFrame) -> list[Extent]:
    return [_extent(frame[label].dropna(), str(label)) for label in labels]


def _extent(present: pd.Series, name: str) -> Extent:
    if present.empty:
        return Extent(frozenset())
    # The type is read from a few rows, because sorting a million names into levels takes seconds.
    kind = to_any_column(present.head(100), name).kind
    if kind == "integer":
        return Extent(frozenset([kind]), float(present.min()), float(present.max()), len(present))
    if kind == "vector":
        return Extent(frozenset())
    return Extent(frozenset([kind]), most_distinct=present.nunique() if kind == "text" else 0)


def _joined(by_part: list[list[Extent]]) -> list[Extent]:
    fields = (zip(*extents) for extents in zip(*by_part))
    return [Extent(frozenset().union(*k), min(low), max(high), sum(most)) for k, low, high, most in fields]
