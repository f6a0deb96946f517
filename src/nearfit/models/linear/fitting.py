"""From a formula and a table to a fitted linear model."""

from functools import partial

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.formula import read_formula
from nearfit.models.linear.design import Design
from nearfit.models.linear.model import LinearModel
from nearfit.models.linear.refinement import refine
from nearfit.models.linear.solution import solve
from nearfit.models.linear.training import CompleteRows, learn_design
from nearfit.models.linear.triangle import Triangle, merge, triangle_of
from nearfit.runtime.blas import blas_threads_for
from nearfit.tables.table import Table

SHIFT_SAMPLE = 31


def fit_linear(formula: str, table: Table, weights: str | None = None) -> LinearModel:
    design, rows = learn_design(read_formula(formula, table.names), table, weights)
    return fit_rows(design, rows, sample=rows)


def fit_rows(design: Design, rows: CompleteRows, sample: CompleteRows) -> LinearModel:
    """`sample` is in memory, and shows what values are typical."""
    shift = typical_values(design, sample)
    triangle = rows.fold(partial(_reduced, design, shift), merge)
    with blas_threads_for(design.width):
        solution = solve(triangle, shift, design.terms.intercept, (*design.names, design.response.label))
    return LinearModel(design, refine(solution, design, rows), rows)


def typical_rows(part: CompleteRows, weights: str | None) -> Ints:
    """The positions of a few rows that have weight, at even steps."""
    values = part.weights(weights)
    count = part.n_rows if values is None else int(np.count_nonzero(values))
    steps = np.linspace(0, count - 1, min(count, SHIFT_SAMPLE)).astype(np.int64)
    return steps if values is None else np.flatnonzero(values)[steps]


def typical_values(design: Design, sample: CompleteRows, with_response: bool = True) -> Floats:
    """Each column's median in a few rows, if there is an intercept to absorb it.

    Unlike a mean it ignores outliers, and it leaves whole numbers whole and constants exactly zero.
    """
    shift = np.zeros(design.width + 1)
    if design.terms.intercept:
        table = sample.table.take(typical_rows(sample, design.weights))
        matrix = next(design.blocks(table, with_response, SHIFT_SAMPLE)).matrix
        shift[1:] = np.sort(matrix)[1:, table.n_rows // 2]
        shift[-1] *= with_response
    return shift


def _reduced(design: Design, shift: Floats, part: CompleteRows) -> Triangle:
    weights = part.weights(design.weights)
    with blas_threads_for(design.width):
        return merge(
            triangle_of(matrix, shift, None if weights is None else weights[rows])
            for rows, matrix in design.blocks(part.table)
        )
