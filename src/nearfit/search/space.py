"""The one definition of distance that every engine answers to."""

from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats
from nearfit.search.compiling import inlined
from nearfit.search.simd import absolute, gather, maximum, splat, store, where

EPSILON = float(np.finfo(np.float64).eps)
NO_GROUP = -1
SUM, SQUARES, LARGEST = 1, 2, 3  # the norms that have vector code
BATCH = 4


class Space(NamedTuple):
    """Points, and how to measure between them.

    The first `n_numbers` columns differ by their difference times `scale`. The others are codes,
    which differ by `scale` when they are unequal. A power without vector code is screened by `norm`,
    which is at most `stretch` times its distance.
    """

    points: Floats
    scale: Floats
    n_numbers: int
    power: float
    norm: int
    stretch: float
    groups: Codes  # a query avoids the points of its own group; empty when there are none


def make_space(points: Floats, scale: Floats, n_numbers: int, power: float, groups: Codes | None) -> Space:
    norm, norm_power = (SUM, 1) if power < 2 else (SQUARES, 2) if power < 6 else (LARGEST, np.inf)
    stretch = float(points.shape[1] ** max(0, 1 / norm_power - 1 / power))
    groups = np.empty(0, np.int32) if groups is None else groups
    return Space(points, scale, n_numbers, float(power), norm, stretch, groups)


@inlined
def add_number(total: Any, difference: Any, norm: int) -> Any:
    # Subtract first: norms minus a dot product lose digits far from the origin. And no fused
    # multiply-add, under which a² + b² would differ from b² + a².
    if norm == SQUARES:
        return total + difference * difference
    if norm == SUM:
        return total + absolute(difference)
    return maximum(total, absolute(difference))


@inlined
def add_code(total: Any, unequal: Any, scale: float, norm: int) -> Any:
    return add_number(total, where(unequal, scale, 0.0), norm)


@inlined
def measure_batch(space: Space, query: Floats, rows: tuple[int, int, int, int], totals: Floats) -> None:
    """The totals of four rows, side by side, because each is a chain of additions that cannot be reordered."""
    points, scale, width = space.points, space.scale, len(query)
    starts = (rows[0] * width, rows[1] * width, rows[2] * width, rows[3] * width)
    total = splat(0.0, BATCH)
    for j in range(space.n_numbers):
        total = add_number(total, (gather(points, starts, j) - query[j]) * scale[j], space.norm)
    for j in range(space.n_numbers, width):
        total = add_code(total, gather(points, starts, j) != query[j], scale[j], space.norm)
    store(totals, 0, total)


@inlined
def distance_of(space: Space, query: Floats, row: int, total: float) -> float:
    if space.power == 2:
        return np.sqrt(total)
    if space.power == 1 or space.power == np.inf:
        return total
    return _minkowski(space, query, row, np.sqrt(total) if space.norm == SQUARES else total)


@inlined
def largest_total(space: Space, distance: float) -> float:
    """A row with a larger total than this is farther than `distance`."""
    reach = distance * space.stretch * (1 + 2.0**-30)
    return reach * reach + 5e-324 if space.norm == SQUARES else reach


@inlined
def is_avoided(space: Space, row: int, group: int) -> bool:
    return group != NO_GROUP and space.groups[row] == group


@inlined
def _minkowski(space: Space, query: Floats, row: int, size: float) -> float:
    """Differences are taken relative to a power of two near `size`, so that their powers stay in range."""
    if size == 0 or size == np.inf:
        return size
    unit = size if space.norm == LARGEST else 2.0 ** np.floor(np.log2(size))
    total = 0.0
    for j in range(len(query)):
        difference = abs(space.points[row, j] - query[j])
        difference = difference if j < space.n_numbers else 1.0 * (difference != 0)
        total += (difference * space.scale[j] / unit) ** space.power
    return total ** (1 / space.power) * unit
