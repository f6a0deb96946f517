"""Wins back the digits that an ill-conditioned matrix costs, by iterative refinement.

QR alone loses as many digits as the condition number has. Here the residuals and their products with the
columns are computed to twice the working precision, and the R factor turns those products into a correction.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset
from nearfit.data.source import RowSource
from nearfit.formula.values import numeric
from nearfit.models.linear.aliasing import column_norms
from nearfit.models.linear.design import Design
from nearfit.models.linear.double import add, multiply, power, total_of
from nearfit.models.linear.solution import Solution
from nearfit.tables.table import Table

Gradient = tuple[Floats, Floats, float]  # X'W(y − Xb), what rounding took from it, and the sum of squares

MAX_STEPS = 4
SMALL_MATRIX_CELLS = 100_000
# A step costs several fits. A small matrix is refined for the least loss, a large one for five lost digits.
SMALL_CONDITION, LARGE_CONDITION = 5, 1e5


def refine(solution: Solution, design: Design, source: RowSource) -> Solution:
    condition = (column_norms(solution.factor) * column_norms(solution.inverse.T)).max(initial=0)
    is_small = len(source) * design.width <= SMALL_MATRIX_CELLS
    if condition < (SMALL_CONDITION if is_small else LARGE_CONDITION):
        return solution
    root, estimates = solution.covariance_root, solution.estimates[solution.kept]
    for _ in range(MAX_STEPS):
        gradient, error, rss = source.fold(partial(_gradient, solution, estimates, design), _summed)
        gradient += error
        gradient -= solution.shift[solution.kept] * gradient[0]
        step = gradient @ solution.inverse
        correction = root @ step
        estimates = estimates + correction
        # Each step shrinks the error by about the condition number times the precision.
        if (condition * np.abs(correction) <= np.abs(estimates)).all():
            break
    rss = max(0.0, rss - float(step @ step)) if solution.df_residual else 0.0
    return replace(solution, estimates=solution.spread_out(estimates), rss=rss)


def _gradient(solution: Solution, estimates: Floats, design: Design, complete: Dataset) -> Gradient:
    table, weights = complete.table, complete.weights
    total, error, rss = np.zeros(solution.rank), np.zeros(solution.rank), 0.0
    for rows, matrix in design.blocks(table):
        x, x_error = matrix[solution.kept], _lost_from_powers(design, table.take(rows), matrix)[solution.kept]
        fitted, fitted_error = total_of(multiply(x, estimates[:, None]))
        high, low = add(matrix[-1], -fitted)
        residuals, low = add(high, low - fitted_error - estimates @ x_error)
        high = residuals
        if design.weights is not None:
            high, lost = multiply(residuals, weights[rows])
            low = low * weights[rows] + lost
        rss += float(high @ residuals)
        part, part_error = total_of(multiply(x.T, high[:, None]))
        total, lost = add(total, part)
        error += lost + part_error + x @ low + x_error @ high
    return total, error, rss


def _summed(gradients: list[Gradient]) -> Gradient:
    totals, errors, rss = zip(*gradients)
    return *total_of((np.array(totals), np.array(errors))), sum(rss)


def _lost_from_powers(design: Design, table: Table, matrix: Floats) -> Floats:
    """What rounding took from raw powers. On its own it costs a polynomial as many digits as QR does."""
    lost = np.zeros_like(matrix)
    for (variable, *others), span in zip(design.terms.terms, design.spans):
        if not others and variable.raw_power:
            name, first = variable.raw_power
            for exponent, column in enumerate(range(span.start, span.stop), first):
                high, low = power(numeric(table[name]), exponent)
                lost[column] = high - matrix[column] + low
    return lost
