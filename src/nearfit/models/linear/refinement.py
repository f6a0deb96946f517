"""Win back the digits that an ill-conditioned matrix costs, by iterative refinement.

QR alone loses as many digits as the condition number has. Here the residuals and their products with the
columns are computed to twice the working precision, and the R factor turns those products into a correction.

A number of that precision is a pair: its rounded value, and what rounding lost. NumPy's `longdouble` would
not do, since on Windows and Apple silicon it is a plain float64.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset
from nearfit.data.source import RowSource
from nearfit.formula.values import numeric
from nearfit.models.linear.design import Design
from nearfit.models.linear.solution import Solution, column_norms
from nearfit.tables.table import Table

Gradient = tuple[Floats, Floats, float]  # X'W(y − Xb), what rounding took from it, and the sum of squares

MAX_STEPS = 4
SMALL_MATRIX_CELLS = 100_000
# A step costs several fits. A small matrix is refined for the least loss, a large one for five lost digits.
SMALL_CONDITION, LARGE_CONDITION = 5, 1e5

Pair = tuple[Floats, Floats]


def refine(solution: Solution, design: Design, source: RowSource) -> Solution:
    condition = (column_norms(solution.factor) * column_norms(solution.inverse.T)).max(initial=0)
    is_small = len(source) * design.width <= SMALL_MATRIX_CELLS
    if condition < (SMALL_CONDITION if is_small else LARGE_CONDITION):
        return solution
    root = solution.covariance_root
    estimates = solution.estimates[solution.kept]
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
    table = complete.table
    weights = complete.weights
    total = np.zeros(solution.rank)
    error = np.zeros(solution.rank)
    rss = 0.0
    for rows, matrix in design.blocks(table):
        x = matrix[solution.kept]
        x_error = _lost_from_powers(design, table.take(rows), matrix)[solution.kept]
        fitted, fitted_error = _exact_total(_exact_product(x, estimates[:, None]))
        high, low = _exact_sum(matrix[-1], -fitted)
        residuals, low = _exact_sum(high, low - fitted_error - estimates @ x_error)
        high = residuals
        if design.weights is not None:
            high, lost = _exact_product(residuals, weights[rows])
            low = low * weights[rows] + lost
        rss += float(high @ residuals)
        part, part_error = _exact_total(_exact_product(x.T, high[:, None]))
        total, lost = _exact_sum(total, part)
        error += lost + part_error + x @ low + x_error @ high
    return total, error, rss


def _summed(gradients: list[Gradient]) -> Gradient:
    totals, errors, rss = zip(*gradients)
    return *_exact_total((np.array(totals), np.array(errors))), sum(rss)


def _lost_from_powers(design: Design, table: Table, matrix: Floats) -> Floats:
    """Return what rounding took from raw powers.

    On its own it costs a polynomial as many digits as QR does.
    """
    lost = np.zeros_like(matrix)
    for (variable, *others), span in zip(design.terms.terms, design.spans):
        if not others and variable.raw_power:
            name, first = variable.raw_power
            for exponent, column in enumerate(range(span.start, span.stop), first):
                high, low = _exact_power(numeric(table[name]), exponent)
                lost[column] = high - matrix[column] + low
    return lost


def _exact_sum(a: Floats, b: Floats) -> Pair:
    """Return the rounded sum, and exactly what rounding lost (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _exact_product(a: Floats, b: Floats) -> Pair:
    """Return the rounded product, and exactly what rounding lost (Dekker)."""
    (a_high, a_low) = _halves(a)
    (b_high, b_low) = _halves(b)
    product = a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(a: Floats) -> Pair:
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def _exact_total(pair: Pair) -> Pair:
    """Add along the first axis, by halves."""
    terms = pair[0]
    error = pair[1].sum(axis=0)
    while len(terms) > 1:
        half = len(terms) // 2
        sums, lost = _exact_sum(terms[:half], terms[half : 2 * half])
        terms = np.concatenate([sums, terms[2 * half :]])
        error = error + lost.sum(axis=0)
    return terms[0], error


def _exact_power(x: Floats, exponent: int) -> Pair:
    high = x
    low = np.zeros(len(x))
    for _ in range(exponent - 1):
        high, lost = _exact_product(high, x)
        low = low * x + lost
    return high, low
