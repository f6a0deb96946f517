"""From a formula and a table to a fitted linear model."""

from functools import partial

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.formula import read_formula
from nearfit.data.table import Table
from nearfit.linear.design import Design
from nearfit.linear.model import LinearModel
from nearfit.linear.refinement import refine
from nearfit.linear.solution import solve
from nearfit.linear.training import CompleteRows, learn_design
from nearfit.linear.triangle import Triangle, merge, triangle_of

SHIFT_SAMPLE = 31


def fit_linear(formula: str, table: Table, weights: str | None = None) -> LinearModel:
    return fit_rows(*learn_design(read_formula(formula, table.names), table, weights))


def fit_rows(design: Design, rows: CompleteRows) -> LinearModel:
    shift = np.zeros(design.width + 1)
    if design.terms.intercept:  # which absorbs the shift
        shift[1:] = _middle(rows.fold(partial(typical_values, design), np.hstack))[1:]
    triangle = rows.fold(partial(reduce_rows, design, shift), merge)
    solution = solve(triangle, shift, design.terms.intercept, (*design.names, design.response.label))
    return LinearModel(design, refine(solution, design, rows), rows)


def reduce_rows(design: Design, shift: Floats, part: CompleteRows) -> Triangle:
    weights = part.weights(design.weights)
    return merge(
        triangle_of(matrix, shift, None if weights is None else weights[rows])
        for rows, matrix in design.blocks(part.table)
    )


def typical_values(design: Design, part: CompleteRows) -> Floats:
    """(column, 1): the median of a few rows; (column, 0) if none has any weight.

    Unlike a mean it ignores outliers, and it leaves whole numbers whole and constants exactly zero.
    """
    weights = part.weights(design.weights)
    count = part.n_rows if weights is None else np.count_nonzero(weights)
    if not count:
        return np.empty((design.width + 1, 0))
    sample = np.linspace(0, count - 1, SHIFT_SAMPLE).astype(np.int64)
    rows = sample if weights is None else np.flatnonzero(weights)[sample]
    return _middle(next(design.blocks(part.table.take(rows), size=SHIFT_SAMPLE)).matrix)[:, None]


def _middle(matrix: Floats) -> Floats:
    return np.sort(matrix)[:, matrix.shape[1] // 2]
