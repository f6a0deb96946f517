"""Freezing what a variable learns, such as the basis of `poly(x, 2)`, on rows that are spread out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import dask
import dask.array as da
import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.dask.examples import examples, one_of_each
from nearfit.dask.partitions import Partitions
from nearfit.dask.tasks import size_of, task
from nearfit.formula import Variable
from nearfit.formula.values import check_any_present, finite_values, numeric
from nearfit.io.inputs import as_table
from nearfit.tables.columns import Column, Label
from nearfit.tables.table import Table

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
