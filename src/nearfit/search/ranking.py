"""Measure some rows exactly, and sort them by distance and then by row number."""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.runtime.compiling import inlined, shared
from nearfit.runtime.simd import count_where, load, read, root, splat, store
from nearfit.search.space import BATCH, Space, distance_of, measure_batch, prefetch_row

_AT_ONCE = 16


class Ranking(NamedTuple):
    distances: Floats
    rows: Ints
    measured: Floats
    keys: Ints  # the bits of `measured`, which order as the distances do
    places: Ints


def new_ranking(capacity: int) -> Ranking:
    whole = np.empty((4, capacity + _AT_ONCE), np.int64)
    return Ranking(whole[0].view(np.float64), whole[1], whole[2].view(np.float64), whole[2], whole[3])


def ranking_ns(space: Space, count: float) -> float:
    column_ns = 0.4 if space.points.nbytes < 2**21 else 1.2  # from the cache, or from memory
    return count * (25 + column_ns * len(space.scale) + count / 20)


@shared
def rank_exactly(space: Space, query: Floats, rows: Codes, count: int, out: Ranking) -> None:
    last, measured, places = count - 1, out.measured, out.places
    for i in range(count):
        prefetch_row(space.points, rows[i])
    for i in range(0, count, BATCH):
        b, c, d = read(rows, min(i + 1, last)), read(rows, min(i + 2, last)), read(rows, min(i + 3, last))
        totals = measure_batch(space, query, read(rows, i), b, c, d)
        store(measured, i, root(totals) if space.power == 2 else totals)
    for i in range(count if space.power != 2 else 0):
        measured[i] = distance_of(space, query, rows[i], measured[i])
    if not _find_places(out.keys, count, places):
        for i in range(count):
            out.rows[i] = places[i] << 32 | rows[i]
        _find_places(out.rows, count, places)
    for i in range(count):
        place = np.uint64(places[i])
        out.distances[place], out.rows[place] = measured[i], rows[i]


@inlined
def _find_places(keys: Ints, count: int, places: Ints) -> bool:
    """Count the keys below each, and say whether all differ. Quadratic, but with no branch to mispredict."""
    for at in range(0, count, _AT_ONCE):
        some, lower = load(keys, at, _AT_ONCE), splat(0, _AT_ONCE)
        for i in range(count):
            lower = count_where(some > read(keys, i), lower)
        store(places, at, lower)
    total = 0
    for i in range(count):
        total += places[i]
    return total == count * (count - 1) // 2
