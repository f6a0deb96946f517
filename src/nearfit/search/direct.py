"""The engine that measures every row. It needs no building, and it answers every query."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.runtime.compiling import as_int, inlined, kernel
from nearfit.runtime.simd import (
    LANES,
    aligned,
    bits,
    converted,
    gather,
    lane_numbers,
    load,
    multiply_add,
    read,
    splat,
    store,
    where,
)
from nearfit.runtime.threads import each, in_chunks
from nearfit.search.blocks import in_blocks, threads_for
from nearfit.search.sieve import Sieve, begin, finish, is_due, new_sieve, offer, tighten
from nearfit.search.space import (
    BATCH,
    NO_GROUP,
    NO_ROW,
    SQUARES,
    Job,
    Space,
    add_code,
    add_number,
    distance_of,
    for_unanswered,
    four_columns,
    measure_batch,
    new_job,
)

_RUN = 32  # rows, turned into columns once for a block of queries
_BLOCK = 64
_LONGEST_NS = 2e8  # of one block, so that Ctrl-C is heard
_CALL_NS = 2e6  # of work for one call, which takes as many blocks as that needs
_PATIENCE = 4


class _Scratch(NamedTuple):
    columns: Floats  # (column, _RUN)
    rows: Codes
    estimates: Any
    n_plain: int  # the first so many columns add their squared differences, unscaled


def query_ns(space: Space, count: int = _BLOCK) -> float:
    """When `count` queries are asked together."""
    n, width = space.points.shape
    column_ns = 1.2 / LANES + 0.5 / min(count or 1, _BLOCK) if space.stretch == space.slack == 1 else 4
    return n * (0.3 + column_ns * width)


def sorting_ns(space: Space, k: int) -> float:
    return query_ns(space, 1) + 8 * len(space.points) + 100 * k


def search(space: Space, job: Job, dtype: Any = np.float32) -> None:
    """Sieves in `dtype`. Queries whose rows it cannot tell apart go on to float64 or to sorting."""
    (count, k), width = job.rows.shape, len(space.scale)
    ns_each = query_ns(space, count) + 100 * k
    if (
        0 < count <= _BLOCK // 4
        and (n_parts := min(threads_for(count * ns_each), len(space.points) // k)) > 1
    ):
        _search_in_parts(space, job, dtype, n_parts)
        return
    block = max(1, min(_BLOCK, 2**14 // k, int(_LONGEST_NS / ns_each)))
    n_plain = space.n_numbers if space.norm == SQUARES and not np.count_nonzero(space.scale != 1) else 0

    def run(start: int, stop: int) -> None:
        scratch = _Scratch(aligned((width, _RUN)), np.empty(_RUN, np.int32), np.empty(_RUN, dtype), n_plain)
        sieve = new_sieve(space, min(stop - start, block), k, 1.0, dtype)
        _search(space, job, start, stop, sieve, scratch)

    in_blocks(run, count, ns_each, max(block, int(_CALL_NS / ns_each)))
    are_many_left = dtype == np.float32 and count - np.count_nonzero(job.is_answered) > _BLOCK
    for_unanswered(
        job, partial(search, space, dtype=np.float64) if are_many_left else partial(search_by_sorting, space)
    )


def _search_in_parts(space: Space, job: Job, dtype: Any, n_parts: int) -> None:
    """Few queries wait mostly for the rows to be read, so the threads divide those."""
    n, k = len(space.points), job.rows.shape[1]

    def nearest(part: int) -> tuple[Floats, Ints]:
        rows = slice(part * n // n_parts, (part + 1) * n // n_parts)
        own = new_job(job.queries, k, job.groups, job.radius)
        search(space._replace(points=space.points[rows], groups=space.groups[rows]), own, dtype)
        return own.distances, np.minimum(own.rows + rows.start, NO_ROW)

    distances, rows = map(np.hstack, zip(*each(nearest, range(n_parts))))
    kept = np.arange(len(rows))[:, None], np.lexsort((rows, distances))[:, :k]
    job.distances[:], job.rows[:], job.is_answered[:] = distances[kept], rows[kept], True


def search_by_sorting(space: Space, job: Job) -> None:
    """For a k so large that the sieve's quadratic ranking would cost more than sorting."""
    n, k = len(space.points), job.rows.shape[1]

    def run(start: int, stop: int) -> None:
        padded = np.empty(n + BATCH)
        distances = padded[:n]
        for q in range(start, stop):
            _measure_all(space, job.queries[q], padded)
            if job.groups[q] != NO_GROUP:
                distances[space.groups == job.groups[q]] = np.nan
            near = np.flatnonzero(distances <= np.fmin(np.partition(distances, k - 1)[k - 1], np.inf))
            near = near[np.argsort(distances[near], kind="stable")[:k]]
            job.distances[q], job.rows[q] = np.inf, NO_ROW
            job.distances[q, : len(near)], job.rows[q, : len(near)] = distances[near], near

    in_chunks(run, len(job.queries), sorting_ns(space, k))
    job.is_answered[:] = True


@kernel
def _measure_all(space: Space, query: Floats, distances: Floats) -> None:
    last = len(space.points) - 1
    for row in range(0, last + 1, BATCH):
        b, c, d = min(row + 1, last), min(row + 2, last), min(row + 3, last)
        store(distances, row, measure_batch(space, query, row, b, c, d))
    for row in range(last + 1):
        distances[row] = distance_of(space, query, row, distances[row])


@inlined
def _turn(points: Floats, first: int, columns: Floats) -> None:
    """The last row stands in for any beyond it."""
    last, width = len(points) - 1, points.shape[1]
    for row in range(first, first + _RUN, BATCH):
        a, b, c, d = min(row, last), min(row + 1, last), min(row + 2, last), min(row + 3, last)
        starts, at = (a * width, b * width, c * width, d * width), row - first
        for j in range(0, width & -BATCH, BATCH):
            values = four_columns(points, starts, j, columns)
            for i in range(BATCH):
                store(columns, (j + i) * _RUN + at, values[i])
        for j in range(width & -BATCH, width):
            store(columns, j * _RUN + at, converted(gather(points, starts, j), columns))


@inlined
def _totals(space: Space, scratch: _Scratch, query: Floats) -> Any:
    total, columns, norm = splat(0.0, _RUN), scratch.columns, space.norm
    for j in range(scratch.n_plain):
        gap = load(columns, j * _RUN, _RUN) - read(query, j)
        total = multiply_add(gap, gap, total)
    for j in range(scratch.n_plain, space.n_numbers):
        total = add_number(
            total, (load(columns, j * _RUN, _RUN) - read(query, j)) * read(space.scale, j), norm
        )
    for j in range(space.n_numbers, len(query)):
        total = add_code(total, load(columns, j * _RUN, _RUN) != read(query, j), read(space.scale, j), norm)
    return total


@kernel
def _search(space: Space, job: Job, start: int, stop: int, sieve: Sieve, scratch: _Scratch) -> None:
    for first in range(start, stop, len(sieve.states)):
        _search_block(space, job, first, min(stop, first + len(sieve.states)), sieve, scratch)


@inlined
def _search_block(space: Space, job: Job, start: int, stop: int, sieve: Sieve, scratch: _Scratch) -> None:
    n = len(space.points)
    for q in range(stop - start):
        begin(space, sieve, q, job.radius, 0.0, 0.0, as_int(_PATIENCE))
    for first in range(0, n, _RUN):
        _turn(space.points, first, scratch.columns)
        store(scratch.rows, 0, lane_numbers(_RUN) + first)
        for q in range(stop - start):
            query, group = job.queries[start + q], read(job.groups, start + q)
            estimates = converted(_totals(space, scratch, query), sieve.totals)
            if bits(estimates <= sieve.states[q].limit):
                store(scratch.estimates, 0, where(lane_numbers(_RUN) < n - first, estimates, np.nan))
                for at in range(0, _RUN, LANES):
                    offer(space, sieve, q, group, load(scratch.estimates, at, LANES), scratch.rows, at)
                if is_due(sieve, q):
                    tighten(space, sieve, q, query, sieve.k)
    for q in range(stop - start):
        finish(space, sieve, q, job, start + q)
