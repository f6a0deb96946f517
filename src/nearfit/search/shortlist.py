"""The nearest rows found so far, kept sorted by distance and then by row number."""

from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.search.compiling import inlined
from nearfit.search.simd import aligned, bits, load, shift_in, splat, store, where

LANES = 8
NO_ROW = 2**31 - 1


class Shortlists(NamedTuple):
    """Each list starts with one vector that nothing can precede, which spares `insert` a special case."""

    distances: Floats
    rows: Ints
    k: int


def shortlists(count: int, k: int) -> Shortlists:
    both = aligned((2, count, LANES + -(-k // LANES) * LANES))
    return Shortlists(both[0], both[1].view(np.int64), k)


@inlined
def clear(lists: Shortlists, which: int) -> None:
    width = lists.rows.shape[1]
    for at in range(0, width, LANES):
        store(lists.distances, which * width + at, splat(np.inf if at else -np.inf, LANES))
        store(lists.rows, which * width + at, splat(NO_ROW, LANES))


@inlined
def kth_distance(lists: Shortlists, which: int) -> float:
    return lists.distances[which, LANES + lists.k - 1]


@inlined
def _follow(distances: Any, rows: Any, distance: float, row: int) -> Any:
    return (distances > distance) | ((distances == distance) & (rows > row))


@inlined
def insert(lists: Shortlists, which: int, n_inserted: int, distance: float, row: int) -> None:
    """Move the farther entries up by one place, a vector at a time. The last one falls off."""
    width = lists.rows.shape[1]
    first = which * width + LANES
    at = first + min(n_inserted & -LANES, width - 2 * LANES)
    distances, rows = load(lists.distances, at, LANES), load(lists.rows, at, LANES)
    while True:
        distances_before = load(lists.distances, at - LANES, LANES)
        rows_before = load(lists.rows, at - LANES, LANES)
        moved_distances, moved_rows = shift_in(distances_before, distances), shift_in(rows_before, rows)
        moves = _follow(moved_distances, moved_rows, distance, row)
        yields = _follow(distances, rows, distance, row)
        store(lists.distances, at, where(moves, moved_distances, where(yields, distance, distances)))
        store(lists.rows, at, where(moves, moved_rows, where(yields, row, rows)))
        # Finishing a short list is cheaper than a mispredicted exit from it.
        if at == first or (width > 4 * LANES and not bits(moves) & 1):
            return
        at, distances, rows = at - LANES, distances_before, rows_before


@inlined
def copy_out(lists: Shortlists, which: int, distances: Floats, rows: Ints) -> None:
    for place in range(lists.k):
        distances[place] = lists.distances[which, LANES + place]
        rows[place] = lists.rows[which, LANES + place]


class Job(NamedTuple):
    """Queries, the group that each avoids, and room for their answers."""

    queries: Floats
    groups: Any
    distances: Floats
    rows: Ints
