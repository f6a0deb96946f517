"""From a formula and a table to a fitted linear model."""

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.formula import read_formula
from nearfit.data.table import Table
from nearfit.linear.design import Design
from nearfit.linear.model import LinearModel
from nearfit.linear.refinement import refine
from nearfit.linear.solution import solve
from nearfit.linear.training import learn_design
from nearfit.linear.triangle import Triangle, merge, triangle_of

SHIFT_SAMPLE = 31


def fit_linear(formula: str, table: Table, weights: str | None = None) -> LinearModel:
    design, rows = learn_design(read_formula(formula, table.names), table, weights)
    row_weights = rows.weights(weights)
    shift = typical_values(design, rows.table, row_weights)
    triangle = reduce_rows(design, rows.table, shift, row_weights)
    solution = solve(triangle, shift, design.terms.intercept, (*design.names, design.response.label))
    return LinearModel(design, refine(solution, design, rows.table, row_weights), rows)


def reduce_rows(design: Design, table: Table, shift: Floats, weights: Floats | None) -> Triangle:
    return merge(
        triangle_of(matrix, shift, None if weights is None else weights[rows])
        for rows, matrix in design.blocks(table)
    )


def typical_values(design: Design, table: Table, weights: Floats | None) -> Floats:
    """What to take from each column, given an intercept to absorb it: the median of a few rows.

    Unlike a mean it ignores outliers, and it leaves whole numbers whole and constants exactly zero.
    """
    shift = np.zeros(design.width + 1)
    if design.terms.intercept:
        sample = np.linspace(
            0, (table.n_rows if weights is None else np.count_nonzero(weights)) - 1, SHIFT_SAMPLE
        )
        rows = (
            sample.astype(np.int64) if weights is None else np.flatnonzero(weights)[sample.astype(np.int64)]
        )
        matrix = next(design.blocks(table.take(rows), size=SHIFT_SAMPLE)).matrix
        shift[1:] = np.sort(matrix[1:])[:, SHIFT_SAMPLE // 2]
    return shift
