"""The engine that measures every row. With nothing to build, it is the quickest for a few queries."""

import numpy as np

from nearfit.arrays import Floats
from nearfit.search.compiling import kernel
from nearfit.search.shortlist import (
    NO_ROW,
    Job,
    Shortlists,
    clear,
    copy_out,
    insert,
    kth_distance,
    shortlists,
)
from nearfit.search.space import BATCH, Space, distance_of, is_avoided, largest_total, measure_batch
from nearfit.search.threads import in_chunks


def query_ns(space: Space) -> float:
    n, width = space.points.shape
    return n * (1 + 0.3 * width)


def sorting_ns(space: Space) -> float:
    return query_ns(space) + 20 * len(space.points)


def search(space: Space, job: Job) -> None:
    def run(start: int, stop: int) -> None:
        _search(space, job, start, stop, shortlists(1, job.rows.shape[1]), np.empty(BATCH), np.empty(0))

    in_chunks(run, len(job.queries), query_ns(space) + 100 * job.rows.shape[1])


def search_by_sorting(space: Space, job: Job) -> None:
    """For a k so large that keeping a sorted list would cost more than sorting once."""
    k = job.rows.shape[1]

    def run(start: int, stop: int) -> None:
        unused, totals, distances = shortlists(1, 1), np.empty(BATCH), np.empty(len(space.points))
        for query in range(start, stop):
            distances.fill(np.nan)  # avoided rows stay so
            _search(space, job, query, query + 1, unused, totals, distances)
            near = np.flatnonzero(distances <= np.fmin(np.partition(distances, k - 1)[k - 1], np.inf))
            near = near[np.argsort(distances[near], kind="stable")[:k]]
            job.distances[query], job.rows[query] = np.inf, NO_ROW
            job.distances[query, : len(near)], job.rows[query, : len(near)] = distances[near], near

    in_chunks(run, len(job.queries), sorting_ns(space))


@kernel
def _search(
    space: Space, job: Job, start: int, stop: int, best: Shortlists, totals: Floats, every: Floats
) -> None:
    """Fills `every` with one query's distances if it has room, and otherwise answers the queries."""
    n, only = len(space.points), np.int64(0)
    for q in range(start, stop):
        query, limit, n_inserted = job.queries[q], np.inf, 0
        clear(best, only)
        for first in range(0, n, BATCH):
            rows = (first, min(first + 1, n - 1), min(first + 2, n - 1), min(first + 3, n - 1))
            measure_batch(space, query, rows, totals)
            if min(min(totals[0], totals[1]), min(totals[2], totals[3])) > limit:
                continue
            for row in range(first, min(n, first + BATCH)):
                if totals[row - first] > limit or is_avoided(space, row, job.groups[q]):
                    continue
                distance = distance_of(space, query, row, totals[row - first])
                if len(every):
                    every[row] = distance
                else:
                    insert(best, only, np.int64(n_inserted), distance, row)
                    n_inserted += 1
                    limit = largest_total(space, kth_distance(best, only))
        if not len(every):
            copy_out(best, only, job.distances[q], job.rows[q])
