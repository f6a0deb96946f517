"""Fit a linear model: find the complete rows, learn the design from them, and solve by least squares."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory, RowSource
from nearfit.errors import NearfitError, typed
from nearfit.formula import Terms, Variable
from nearfit.formula.values import numeric
from nearfit.models.linear.design import Coding, Design, Factor, Numeric
from nearfit.models.linear.model import LinearModel
from nearfit.models.linear.refinement import refine
from nearfit.models.linear.solution import Triangle, merge, solve, triangle_of
from nearfit.runtime.threads import blas_threads_for
from nearfit.tables.columns import Categories, Column, Numbers
from nearfit.tables.table import Table

ResponseCheck = Callable[[Terms, Table], None]
TYPICAL_ROWS = 31


def fit_linear(terms: Terms, given: RowSource, weights: str | None = None) -> LinearModel:
    design, source, sample = learn_design(terms, given, weights)
    shift = typical_values(design, sample)
    triangle = source.fold(partial(_reduced, design, shift), merge)
    with blas_threads_for(design.width):
        solution = solve(triangle, shift, design.terms.intercept, (*design.names, design.response.label))
    return LinearModel(design, refine(solution, design, source), source, len(given) - len(source))


def typical_values(design: Design, sample: Dataset, with_response: bool = True) -> Floats:
    """Return each column's median in a few rows, if there is an intercept to absorb it.

    Unlike a mean it ignores outliers, and it leaves whole numbers whole and constants exactly zero.
    """
    shift = np.zeros(design.width + 1)
    if design.terms.intercept:
        table = sample.table.take(typical_rows(sample))
        matrix = next(design.blocks(table, with_response, TYPICAL_ROWS)).matrix
        shift[1:] = np.sort(matrix)[1:, table.n_rows // 2]
        shift[-1] *= with_response
    return shift


def _reduced(design: Design, shift: Floats, part: Dataset) -> Triangle:
    with blas_threads_for(design.width):
        return merge(
            triangle_of(matrix, shift, None if design.weights is None else part.weights[rows])
            for rows, matrix in design.blocks(part.table)
        )


def check_one_number(terms: Terms, table: Table) -> None:
    if len(terms.responses) > 1:
        raise NearfitError("A linear model takes one response, not cbind(). Fit one model for each.")
    check_numeric_response(terms.responses[0], table)


def learn_design(
    terms: Terms, source: RowSource, weights: str | None, check_response: ResponseCheck = check_one_number
) -> tuple[Design, RowSource, Dataset]:
    """Learn the design, and return it with the complete rows and a sample of them.

    The sample is in memory, and has every level and typical values.
    """
    if not len(source.example):
        raise NearfitError("The table has no rows. Pass some data.")
    for text in (variable for variable in terms.variables if variable.is_text):
        raise NearfitError(f"A linear model cannot read {text.label}. Use knn, or factor() for a level each.")
    terms = terms.frozen_by(source.learn)  # as in R, `poly` and `scale` see the rows that will be dropped
    check_response(terms, source.example.table)
    complete = source.map(partial(complete_rows, terms, weights))
    _ = complete.example  # a column of the wrong type is no one partition's fault
    sample = complete.examples(partial(_labelled, (*terms.responses, *terms.variables)), typical_rows)
    if not len(complete):
        needed = (*_used(terms, source.example.table, weights), *terms.removed)
        gaps = source.total(
            lambda rows: np.array([c.missing.sum() for _, c in _labelled(needed, rows.table)])
        )
        raise NearfitError(
            f"No row is complete: {needed[gaps.argmax()].label} is missing in {gaps.max():,} of "
            f"{len(source):,}. Fill it in, or remove it from the formula and the table."
        )
    if isinstance(source, InMemory) and len(complete) == len(source):  # the user may yet change the table
        complete = complete.map(lambda r: weighed(replace(r, table=r.table.snapshot(r.table.names)), weights))
    return _make_design(terms, sample.table, weights), complete.numbered(), sample


def complete_rows(terms: Terms, weights: str | None, rows: Dataset, carried: tuple[str, ...] = ()) -> Dataset:
    """Return the rows that are complete in frozen terms.

    They may share memory with `rows`. The `carried` columns come along as they are.
    """
    table = rows.table
    used = _used(terms, rows.table, weights)
    incomplete = _incomplete_rows(used, terms.removed, table)
    names = tuple(dict.fromkeys([*(name for variable in used for name in variable.columns), *carried]))
    columns = tuple(table[name] for name in names)
    if not incomplete.any():
        return weighed(replace(rows, table=Table(names, columns, len(rows), table.library)), weights)
    kept = np.flatnonzero(~incomplete)
    columns = tuple(column.take(kept) for column in columns)
    return weighed(rows.with_table(Table(names, columns, len(kept), table.library), kept), weights)


def weighed(rows: Dataset, weights: str | None) -> Dataset:
    if weights is None:
        return rows
    if (values := numeric(rows.table[weights])).min(initial=0) < 0:
        raise NearfitError(
            f"Row {rows.numbers[values.argmin()]} has the weight {values.min():g} in {weights!r}. "
            "Make every weight 0 or more.",
            column=weights,
        )
    return replace(rows, weights=values)


def typical_rows(rows: Dataset) -> Ints:
    """Return the positions of a few rows that have weight, at even steps."""
    count = int(np.count_nonzero(rows.weights))
    steps = np.linspace(0, count - 1, min(count, TYPICAL_ROWS)).astype(np.int64)
    return steps if count == len(rows) else np.flatnonzero(rows.weights)[steps]


def _labelled(variables: Sequence[Variable], table: Table) -> list[tuple[str, Column]]:
    return [(variable.label, variable.evaluate(table)[0][1]) for variable in variables]


def _make_design(terms: Terms, complete: Table, weights: str | None) -> Design:
    if weights is not None and not numeric(complete[weights]).any():
        raise NearfitError(
            f"Every weight in {weights!r} is 0. Give some rows a positive weight.", column=weights
        )
    codings = tuple(_learn_coding(variable, complete) for variable in terms.variables)
    design = Design(terms, codings, tuple(complete.kinds.items()), weights)
    design.check()
    return design


def _used(terms: Terms, table: Table, weights: str | None) -> tuple[Variable, ...]:
    return (*terms.responses, *terms.variables, *terms.offsets, *_weight_variables(weights, table))


def check_numeric_response(response: Variable, table: Table) -> None:
    column = response.evaluate(table)[0][1]
    if isinstance(column, Categories) and column.kind != "logical":
        raise NearfitError(
            f"The response {response.label} holds categories, and this model needs numbers. "
            f"Classify with glm and {typed('family', 'binomial')} or with knn, or convert the column.",
            column=response.name,
        )


def _weight_variables(name: str | None, table: Table) -> list[Variable]:
    if name is None:
        return []
    if not isinstance(name, str):
        raise NearfitError(
            f"{typed('weights')} is a {type(name).__name__}. Add it to the table and give the column's name.",
            option="weights",
        )
    if isinstance(table[name], Categories) and table[name].kind != "logical":
        raise NearfitError(f"The weights in {name!r} are categories. Name a column of numbers.", column=name)
    return [Variable.column(name)]


@np.errstate(over="ignore", invalid="ignore")
def _incomplete_rows(used: tuple[Variable, ...], removed: tuple[Variable, ...], table: Table) -> Bools:
    """Mark the rows that lack a value.

    As in R, a variable that was subtracted from the formula still makes a row incomplete.
    """
    incomplete = np.zeros(table.n_rows, bool)
    infinite = []
    for position, variable in enumerate((*used, *removed)):
        for _, column in variable.evaluate(table):
            if not _is_surely_complete(column):
                incomplete |= column.missing
                if isinstance(column, Numbers) and position < len(used):
                    infinite.append((variable.label, np.flatnonzero(np.isinf(column.values))))
    for label, rows in infinite:
        if len(rows := rows[~incomplete[rows]]):
            raise NearfitError(f"{label} is infinite in row {rows[0]}. Correct it, or make it missing.")
    return incomplete


def _is_surely_complete(column: Column) -> bool:
    # A sum is one pass that allocates nothing, and any NaN or infinity shows in it.
    return bool(
        np.isfinite(column.values.sum()) if isinstance(column, Numbers) else column.codes.min(initial=0) >= 0
    )


def _learn_coding(variable: Variable, table: Table) -> Coding:
    evaluated = variable.evaluate(table)
    column = evaluated[0][1]
    if isinstance(column, Numbers):
        return Numeric(tuple(suffix for suffix, _ in evaluated))
    if column.kind == "logical":
        return Factor((False, True), ordered=False)
    levels = column.as_learned().levels
    if len(levels) < 2:
        raise NearfitError(
            f"{variable.label} is {levels[0]!r} in every complete row, and a factor needs two levels. "
            "Remove it from the formula.",
            column=variable.name,
        )
    return Factor(levels, column.kind == "ordered")
