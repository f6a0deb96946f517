"""The one definition of distance that every engine answers to."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearfit.arrays import Bools, Codes, Floats, Ints
from nearfit.runtime.compiling import inlined
from nearfit.runtime.simd import (
    Emitter,
    absolute,
    converted,
    emits,
    gather,
    load,
    maximum,
    operation,
    prefetch,
    read,
    splat,
    where,
)

EPSILON = float(np.finfo(np.float64).eps)
NO_GROUP = -1
NO_ROW = 2**31 - 1
SUM, SQUARES, LARGEST = 1, 2, 3  # the norms that have vector code
BATCH = 4


class Space(NamedTuple):
    """Points, and how to measure between them.

    The first `n_numbers` columns differ by their difference times `scale`. The others are codes,
    which differ by `scale` when they are unequal. A power without vector code is screened by `norm`,
    which is from `1 / slack` to `stretch` times its distance.
    """

    points: Floats  # or float32, which is widened as it is read
    scale: Floats
    n_numbers: int
    power: float
    norm: int
    stretch: float
    slack: float
    groups: Codes  # a query avoids the points of its own group; empty when there are none


class Job(NamedTuple):
    """Queries, the group that each avoids, and room for their answers."""

    queries: Floats
    groups: Codes
    distances: Floats
    rows: Ints
    is_answered: Bools  # an engine leaves a query that it is too coarse for
    radius: float  # rows beyond it need not be found


def new_job(queries: Floats, k: int, groups: Codes | None = None, radius: float = np.inf) -> Job:
    count = len(queries)
    if groups is None:
        groups = np.empty(count, np.int32)
        groups.fill(NO_GROUP)
    answers = np.empty((count, k)), np.empty((count, k), np.int64), np.zeros(count, bool)
    return Job(queries, groups, *answers, float(radius))


def for_unanswered(job: Job, search: Callable[[Job], object]) -> None:
    if np.count_nonzero(job.is_answered) < len(job.queries):
        left = np.flatnonzero(~job.is_answered)
        rest = new_job(job.queries[left], job.rows.shape[1], job.groups[left], job.radius)
        search(rest)
        job.distances[left] = rest.distances
        job.rows[left] = rest.rows
        job.is_answered[left] = rest.is_answered


def make_space(points: Floats, scale: Floats, n_numbers: int, power: float, groups: Codes | None) -> Space:
    norm, norm_power = (SUM, 1) if power < 2 else (SQUARES, 2) if power < 6 else (LARGEST, np.inf)
    ratio = float(points.shape[1] ** (1 / norm_power - 1 / power))
    groups = np.empty(0, np.int32) if groups is None else groups
    return Space(points, scale, n_numbers, float(power), norm, max(1.0, ratio), max(1.0, 1 / ratio), groups)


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
def prefetch_row(points: Floats, row: int) -> None:
    """The start of it: the processor follows a long one by itself."""
    width = points.shape[1]
    for j in range(0, min(width, 128), 8):
        prefetch(points, row * width + j)
    prefetch(points, row * width + width - 1)


@operation
def _transposed(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def emit(e: Emitter) -> Any:
        pairs = e.values[:2], e.values[2:]
        evens, odds = ([e.pick(x, y, [j, j + 4, j + 2, j + 6]) for x, y in pairs] for j in (0, 1))
        columns = [e.pick(x, y, [j, j + 1, j + 4, j + 5]) for j in (0, 2) for x, y in (evens, odds)]
        return e.context.make_tuple(e.builder, e.result, columns)

    return types.UniTuple(a, BATCH)(a, b, c, d), emits(emit)


@inlined
def four_columns(points: Floats, starts: tuple[int, int, int, int], j: int, like: Floats) -> Any:
    """From column j on, of the four rows at these offsets. It is quicker than four gathers."""
    a = converted(load(points, starts[0] + j, BATCH), like)
    b = converted(load(points, starts[1] + j, BATCH), like)
    c = converted(load(points, starts[2] + j, BATCH), like)
    d = converted(load(points, starts[3] + j, BATCH), like)
    return _transposed(a, b, c, d)


@inlined
def measure_batch(space: Space, query: Floats, a: int, b: int, c: int, d: int) -> Any:
    """The totals of four rows, side by side, as each is a chain of additions that cannot be reordered."""
    points, scale, width = space.points, space.scale, len(query)
    starts, total = (a * width, b * width, c * width, d * width), splat(0.0, BATCH)
    n_quick = space.n_numbers & -BATCH if space.norm == SQUARES else 0
    for j in range(0, n_quick, BATCH):
        columns = four_columns(points, starts, j, query)
        for i in range(BATCH):
            difference = (columns[i] - read(query, j + i)) * read(scale, j + i)
            total += difference * difference
    for j in range(n_quick, space.n_numbers):
        difference = (converted(gather(points, starts, j), query) - read(query, j)) * read(scale, j)
        total = add_number(total, difference, space.norm)
    for j in range(space.n_numbers, width):
        total = add_code(
            total, converted(gather(points, starts, j), query) != read(query, j), read(scale, j), space.norm
        )
    return total


@inlined
def distance_of(space: Space, query: Floats, row: int, total: float) -> float:
    if space.power == 2:
        return np.sqrt(total)
    if space.power == 1 or space.power == np.inf:
        return total
    return _minkowski(space, query, row, np.sqrt(total) if space.norm == SQUARES else total)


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
        ratio = difference * space.scale[j] / unit
        total += (
            ratio ** int(space.power) if space.power % 1 == 0 and space.power < 64 else ratio**space.power
        )
    return total ** (1 / space.power) * unit
