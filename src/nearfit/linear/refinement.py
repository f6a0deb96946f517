"""Wins back the digits that an ill-conditioned matrix costs, by iterative refinement.

QR alone loses as many digits as the condition number has. Here the residuals and their products with the
columns are computed to twice the working precision, as pairs of floats, and the R factor turns those products
into a correction. NumPy's `longdouble` would not do: on Windows and Apple silicon it is a plain float64.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.table import Table
from nearfit.linear.aliasing import column_norms
from nearfit.linear.design import Block, Design
from nearfit.linear.solution import Solution

MAX_STEPS = 4
SMALL_MATRIX_CELLS = 100_000
# A step costs several fits. A small matrix is refined for one lost digit, a large one for five.
SMALL_CONDITION, LARGE_CONDITION = 10, 1e5
Pair = tuple[Floats, Floats]


def refine(solution: Solution, design: Design, table: Table, weights: Floats | None) -> Solution:
    condition = (column_norms(solution.factor) * column_norms(solution.inverse.T)).max(initial=0)
    is_small = table.n_rows * design.width <= SMALL_MATRIX_CELLS
    if condition < (SMALL_CONDITION if is_small else LARGE_CONDITION):
        return solution
    root, estimates = solution.covariance_root, solution.estimates[solution.kept]
    for _ in range(MAX_STEPS):
        gradient, rss = _gradient(design.blocks(table), solution, estimates, weights)
        gradient -= solution.shift[solution.kept] * gradient[0]
        step = gradient @ solution.inverse
        correction = root @ step
        estimates = estimates + correction
        # Each step shrinks the error by about the condition number times the precision.
        if (condition * np.abs(correction) <= np.abs(estimates)).all():
            break
    rss = max(0.0, rss - float(step @ step)) if solution.df_residual else 0.0
    return replace(solution, estimates=solution.spread_out(estimates), rss=rss)


def _gradient(
    blocks: Iterable[Block], solution: Solution, estimates: Floats, weights: Floats | None
) -> tuple[Floats, float]:
    """X'W(y − Xb), and the residual sum of squares."""
    total, error, rss = np.zeros(solution.rank), np.zeros(solution.rank), 0.0
    for rows, matrix in blocks:
        x = matrix[solution.kept]
        fitted, fitted_error = _sum(_product(x, estimates[:, None]))
        high, low = _add(matrix[-1], -fitted)
        residuals, low = _add(high, low - fitted_error)
        high = residuals
        if weights is not None:
            high, lost = _product(residuals, weights[rows])
            low = low * weights[rows] + lost
        rss += float(high @ residuals)
        part, part_error = _sum(_product(x.T, high[:, None]))
        total, lost = _add(total, part)
        error += lost + part_error + x @ low
    return total + error, rss


def _add(a: Floats, b: Floats) -> Pair:
    """The rounded sum, and exactly what rounding lost (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _product(a: Floats, b: Floats) -> Pair:
    """The rounded product, and exactly what rounding lost (Dekker)."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(a: Floats) -> Pair:
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def _sum(pair: Pair) -> Pair:
    """Add along the first axis, by halves."""
    terms, error = pair[0], pair[1].sum(axis=0)
    while len(terms) > 1:
        half = len(terms) // 2
        sums, lost = _add(terms[:half], terms[half : 2 * half])
        terms, error = np.concatenate([sums, terms[2 * half :]]), error + lost.sum(axis=0)
    return terms[0], error
