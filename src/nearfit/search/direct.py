"""The engine that measures every row. It needs no building, and it answers every query."""

import numpy as np

from nearfit.arrays import Codes, Floats
from nearfit.runtime.compiling import as_int, inlined, kernel
from nearfit.runtime.simd import LANES, bits, converted, lane_numbers, load, store, where
from nearfit.runtime.threads import in_chunks
from nearfit.search.sieve import Sieve, begin, finish, is_due, new_sieve, offer, tighten
from nearfit.search.space import BATCH, NO_GROUP, NO_ROW, Job, Space, distance_of, measure_batch


def query_ns(space: Space) -> float:
    n, width = space.points.shape
    return n * (1.5 + (0.7 if space.stretch == space.slack == 1 else 4) * width)


def sorting_ns(space: Space, k: int) -> float:
    return query_ns(space) + 8 * len(space.points) + 100 * k


def search(space: Space, job: Job) -> None:
    k = job.rows.shape[1]

    def run(start: int, stop: int) -> None:
        _search(
            space, job, start, stop, new_sieve(space, 1, k, 1.0), np.empty(LANES), np.empty(LANES, np.int32)
        )

    in_chunks(run, len(job.queries), query_ns(space) + 100 * k)


def search_by_sorting(space: Space, job: Job) -> None:
    """For a k so large that the sieve's quadratic ranking would cost more than sorting."""
    n, k = len(space.points), job.rows.shape[1]

    def run(start: int, stop: int) -> None:
        padded = np.empty(n + LANES)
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


@inlined
def _measure_run(space: Space, query: Floats, first: int, totals: Floats) -> None:
    """LANES rows from `first` on. The last row stands in for any beyond it."""
    last = len(space.points) - 1
    for row in range(first, first + LANES, BATCH):
        a, b, c, d = min(row, last), min(row + 1, last), min(row + 2, last), min(row + 3, last)
        store(totals, row - first, measure_batch(space, query, a, b, c, d))


@kernel
def _measure_all(space: Space, query: Floats, distances: Floats) -> None:
    for first in range(0, len(space.points), LANES):
        _measure_run(space, query, first, distances[first:])
    for row in range(len(space.points)):
        distances[row] = distance_of(space, query, row, distances[row])


@kernel
def _search(space: Space, job: Job, start: int, stop: int, sieve: Sieve, totals: Floats, rows: Codes) -> None:
    n, only = len(space.points), as_int(0)
    for q in range(start, stop):
        query = job.queries[q]
        begin(sieve, only, 0.0, 0.0, as_int(-1))
        for first in range(0, n, LANES):
            _measure_run(space, query, first, totals)
            estimates = converted(load(totals, 0, LANES), sieve.totals)
            estimates = where(lane_numbers(LANES) < n - first, estimates, np.nan)
            if bits(estimates <= sieve.states[0].limit):
                store(rows, 0, lane_numbers(LANES) + first)
                offer(space, sieve, only, job.groups[q], estimates, rows, only)
                if is_due(sieve, only):
                    tighten(space, sieve, only, query, sieve.k)
        finish(space, sieve, only, job, q)
