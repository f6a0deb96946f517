"""From a formula and a table to a fitted linear model."""

from functools import partial

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset
from nearfit.data.source import RowSource
from nearfit.formula import Terms
from nearfit.models.linear.design import Design
from nearfit.models.linear.model import LinearModel
from nearfit.models.linear.refinement import refine
from nearfit.models.linear.solution import solve
from nearfit.models.linear.training import TYPICAL_ROWS, learn_design, typical_rows
from nearfit.models.linear.triangle import Triangle, merge, triangle_of
from nearfit.runtime.blas import blas_threads_for


def fit_linear(terms: Terms, given: RowSource, weights: str | None = None) -> LinearModel:
    design, source, sample = learn_design(terms, given, weights)
    shift = typical_values(design, sample)
    triangle = source.fold(partial(_reduced, design, shift), merge)
    with blas_threads_for(design.width):
        solution = solve(triangle, shift, design.terms.intercept, (*design.names, design.response.label))
    return LinearModel(design, refine(solution, design, source), source, len(given) - len(source))


def typical_values(design: Design, sample: Dataset, with_response: bool = True) -> Floats:
    """Each column's median in a few rows, if there is an intercept to absorb it.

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
