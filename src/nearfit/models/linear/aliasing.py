"""Finds, from left to right, the columns that earlier ones already account for."""

import numpy as np
from scipy.linalg import solve_triangular

from nearfit.arrays import Floats, Ints

TOLERANCE = 1e-12
R_TOLERANCE = 1e-7
_ROUNDING = 4 * np.finfo(float).eps


def unshifted(r: Floats, shift: Floats) -> Floats:
    """The R factor of the columns as they were before `shift` times the intercept was taken from them."""
    r = r.copy()
    r[:1] += r[:1, :1] * shift
    return r


def column_norms(matrix: Floats) -> Floats:
    return np.hypot.reduce(matrix, axis=0, initial=0.0)  # squares could overflow


def eliminate(r: Floats, shift: Floats, max_rank: int, tolerance: float) -> tuple[Floats, Ints]:
    """Rotate `r` until the columns that are kept form a triangle. Return it, and their positions."""
    norms = column_norms(unshifted(r, shift))
    r = r.copy()
    kept: list[int] = []
    for column in range(r.shape[1] - 1):
        remainder = r[len(kept) : column + 1, column:]
        size = float(column_norms(remainder[:, 0]))
        is_aliased = len(kept) == max_rank or size <= tolerance * norms[column]
        if not is_aliased and size < R_TOLERANCE * norms[column]:
            is_aliased = size <= _rounding_noise(r[: len(kept)], kept, column, norms)
        if is_aliased:
            remainder[:, 0] = 0
            continue
        if len(remainder) > 1:
            _reflect(remainder, size)
        kept.append(column)
    return r, np.array(kept, np.int64)


def _rounding_noise(r: Floats, kept: list[int], column: int, norms: Floats) -> float:
    """What rounding alone would leave of a column that is an exact combination of the kept ones.

    It matters when a small column is the difference of large ones, as a duration is of two timestamps.
    """
    combination = solve_triangular(r[:, kept], r[:, column], check_finite=False)
    return float(_ROUNDING * np.abs(combination) @ norms[kept])


def _reflect(rows: Floats, size: float) -> None:
    """The Householder step that leaves only the top entry of the first column."""
    normal = rows[:, 0] / size
    normal[0] += np.copysign(1.0, normal[0])
    rows -= np.outer(normal / abs(normal[0]), normal @ rows)
    rows[1:, 0] = 0
