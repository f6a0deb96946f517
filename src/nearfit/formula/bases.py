"""R's bases for curves in one column, which the training rows fix and new rows repeat.

`poly` gives orthogonal polynomials by a three-term recurrence. `bs` and `ns` give splines: polynomials in
pieces, which join smoothly at knots.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import NearfitError
from nearfit.formula import sums
from nearfit.formula.values import Memory, numeric
from nearfit.tables.columns import Column

if TYPE_CHECKING:
    from scipy.interpolate import BSpline


Knots = tuple[float, ...]


def learn_recurrence(x: Floats, degree: int) -> list[float]:
    """Return the centre of `x`, the constant polynomial's value, and each degree's shift and norm."""
    distinct = _count_distinct(x, degree + 1)
    if degree >= distinct:
        raise NearfitError(f"degree {degree} needs more than {distinct} distinct values. Lower the degree.")
    recurrence = [sums.mean(x), len(x) ** -0.5]
    x = x - recurrence[0]
    previous = np.zeros_like(x)
    current = np.full_like(x, recurrence[1])
    norm = 0.0
    for _ in range(degree):
        shift = sums.total(x * current * current)
        following = (x - shift) * current - norm * previous
        norm = sums.norm(following)
        previous = current
        current = following / norm
        recurrence += [shift, norm]
    return recurrence


def _count_distinct(x: Floats, enough: int) -> int:
    """Count the distinct values, up to `enough`.

    It takes a pass for each, because sorting would need all of a Dask array in one place.
    """
    lowest = -np.inf
    for count in range(enough):
        lowest = float(np.where(x > lowest, x, np.inf).min())
        if lowest == np.inf:
            return count
    return enough


def orthogonal_powers(x: Floats, recurrence: Floats) -> list[Floats]:
    x = x - recurrence[0]
    powers = [np.zeros(1), recurrence[1:2]]
    last_norm = 0.0
    for shift, norm in zip(recurrence[2::2], recurrence[3::2]):
        powers.append(((x - shift) * powers[-1] - last_norm * powers[-2]) / norm)
        last_norm = norm
    return powers[2:]


def b_splines(
    memory: Memory,
    x: Column,
    df: float | None = None,
    knots: Knots = (),
    degree: float = 3,
    intercept: bool = False,
    boundary_knots: Knots = (),
) -> list[Floats]:
    """Return the columns of R's `bs`. Beyond the boundary knots, the outer polynomials go on."""
    values = numeric(x)
    placed = _knots(memory, values, df, int(degree) + intercept, knots, boundary_knots)
    return _columns(_basis(placed, int(degree), intercept)(values), values)


def natural_splines(
    memory: Memory,
    x: Column,
    df: float | None = None,
    knots: Knots = (),
    intercept: bool = False,
    boundary_knots: Knots = (),
) -> list[Floats]:
    """Return the columns of R's `ns`: cubic splines that are straight beyond the boundary knots."""
    values = numeric(x)
    placed = _knots(memory, values, df, 1 + intercept, knots, boundary_knots)
    basis = _basis(placed, 3, intercept)
    ends = placed[[0, -1]]
    straight = np.linalg.qr(basis(ends, nu=2).T + 0.0, mode="complete").Q[:, 2:]
    basis.c = basis.c @ straight
    matrix = basis(np.clip(values, *ends))
    for end, beyond in zip(ends, (values < ends[0], values > ends[1])):
        matrix[beyond] += np.outer(values[beyond] - end, basis(end, nu=1))
    return _columns(matrix, values)


def _basis(knots: Floats, degree: int, intercept: bool) -> "BSpline":
    from scipy.interpolate import BSpline  # slow to import

    each = np.eye(len(knots) + degree - 1)[:, 0 if intercept else 1 :]
    return BSpline(np.pad(knots, degree, "edge"), each, degree)


def _columns(matrix: Floats, values: Floats) -> list[Floats]:
    matrix[np.isinf(values)] = np.inf  # so that it is refused, and not taken for missing
    return list(np.ascontiguousarray(matrix.T))


def _knots(
    memory: Memory, values: Floats, df: float | None, least_df: int, inner: Knots, ends: Knots
) -> Floats:
    """Return a spline's knots in order, with the boundary knots first and last.

    As in R, given knots overrule `df`.
    """
    count = len(inner) if inner or df is None else int(df) - least_df
    if count < 0:
        raise NearfitError(f"df must be {least_df} or more. Raise it.")
    knots = memory.numbers(count + 2, values, partial(_placed, count, inner, ends))
    if not (knots[0] < knots[1] and knots[-2] < knots[-1] and (np.diff(knots) >= 0).all()):
        raise NearfitError(
            f"its knots must lie strictly between {knots[0]:g} and {knots[-1]:g}. Give other knots, or "
            "a lower df if the column has few distinct values."
        )
    return knots


def _placed(count: int, inner: Knots, ends: Knots, x: Floats) -> list[float]:
    low, high = sorted(ends) or (float(x.min()), float(x.max()))
    if inner or not count:
        return [low, *sorted(inner), high]
    inside = np.asarray(x[(x >= low) & (x <= high)])
    if not len(inside):
        raise NearfitError("no value lies between its boundary knots. Widen them.")
    knots = np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1])
    # R moves a knot that falls on the boundary an eighth of the way to the next.
    if len(others := knots[knots > low]):
        knots[knots == low] += (others[0] - low) / 8
    if len(others := knots[knots < high]):
        knots[knots == high] -= (high - others[-1]) / 8
    return [low, *knots, high]
