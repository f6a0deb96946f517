"""R's orthogonal polynomials, by a three-term recurrence that new rows can repeat."""

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import NearfitError
from nearfit.formula import sums


def learn_recurrence(x: Floats, degree: int) -> list[float]:
    """The centre of `x`, the constant polynomial's value, and then a shift and a norm for each degree."""
    distinct = _count_distinct(x, degree + 1)
    if degree >= distinct:
        raise NearfitError(f"degree {degree} needs more than {distinct} distinct values. Lower the degree.")
    recurrence = [sums.mean(x), len(x) ** -0.5]
    x = x - recurrence[0]
    previous, current, norm = np.zeros_like(x), np.full_like(x, recurrence[1]), 0.0
    for _ in range(degree):
        shift = sums.total(x * current * current)
        following = (x - shift) * current - norm * previous
        norm = sums.norm(following)
        previous, current = current, following / norm
        recurrence += [shift, norm]
    return recurrence


def _count_distinct(x: Floats, enough: int) -> int:
    """A pass for each value, because sorting would need all of a Dask array in one place."""
    lowest = -np.inf
    for count in range(enough):
        lowest = float(np.where(x > lowest, x, np.inf).min())
        if lowest == np.inf:
            return count
    return enough


def orthogonal_powers(x: Floats, recurrence: Floats) -> list[Floats]:
    x = x - recurrence[0]
    powers, last_norm = [np.zeros(1), recurrence[1:2]], 0.0
    for shift, norm in zip(recurrence[2::2], recurrence[3::2]):
        powers.append(((x - shift) * powers[-1] - last_norm * powers[-2]) / norm)
        last_norm = norm
    return powers[2:]
