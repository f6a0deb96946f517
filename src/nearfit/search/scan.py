"""The engine for data that no tree can prune: estimate every distance on the grid, a tile at a time.

A row's score is |x|²/2 − q·x for Euclidean distance, and Σx/2 − Σ min(q, x) for Manhattan. Either is half of
the total, less a constant of the query.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes
from nearfit.search.compiling import as_int, inlined, kernel, shared
from nearfit.search.grid import Grid, Rounded, round_points
from nearfit.search.sieve import Sieve, begin, finish, give_up, is_due, new_sieve, offer, tighten
from nearfit.search.simd import (
    HAS_AVX512,
    LANES,
    aligned,
    bits,
    converted,
    dot_pairs,
    lane_numbers,
    load,
    lowest_bit,
    lowest_lanes,
    maximum,
    prefetch,
    read,
    smaller_pairs,
    store,
    where,
)
from nearfit.search.space import Job, Space
from nearfit.search.threads import in_chunks

# A tile of scores, TILE_ROWS by TILE_QUERIES, fills half of the vector registers.
TILE_ROWS = 64 if HAS_AVX512 else 16
TILE_QUERIES = 4
_BLOCK_BYTES = 2**18  # the queries that meet each tile of rows stay in the L2 cache, with their sieve
_MULTIPLY_ADDS_PER_NS = 160 if HAS_AVX512 else 60
_PATIENCE = 16
_LINE = 16  # int32 in a line of the cache
_HIGHEST = 2**31 - 1
_MINUS_ONES = -1  # as a pair of int16


class Scan(NamedTuple):
    grid: Grid
    points: Rounded


class _Screen(NamedTuple):
    limits: Codes  # each query's, as a score
    hitters: Codes  # the queries that have a score within their limit in this tile
    scores: Codes  # (hitter, TILE_ROWS)


def build_ns(space: Space, width: int) -> float:
    return 100_000 + len(space.points) * (50 + 2 * width)


def query_ns(space: Space, k: int, width: int) -> float:
    n, steps = len(space.points), width if space.power == 2 else 2 * width
    return n * (steps + 6) / _MULTIPLY_ADDS_PER_NS + 180 * math.log(n) + k * (60 + width / 2 + k / 20)


def build(space: Space, grid: Grid) -> Scan:
    # Sorted rows would each beat the last, so they are visited in golden-ratio strides.
    n = len(space.points)
    stride = next(step for step in range(int(n * 0.618), 2 * n + 1) if math.gcd(step, n) == 1)
    rows = (np.arange(n + TILE_ROWS) * stride % n).astype(np.int32)  # a tile may read past the last
    return Scan(grid, round_points(grid, space.points, rows[:n], TILE_ROWS, 1.0))


def search(space: Space, scan: Scan, job: Job) -> None:
    (count, k), grid, width = job.rows.shape, scan.grid, int(scan.grid.dummy_starts[-1])
    block = min(256, max(4, _BLOCK_BYTES // (2 * width + 12 * k) // TILE_QUERIES * TILE_QUERIES))

    def run(start: int, stop: int) -> None:
        size = min(block, stop - start) + TILE_QUERIES
        sieve = new_sieve(space, size, k, grid.unit)
        screen = _Screen(
            np.empty(size, np.int32), np.empty(size, np.int32), aligned((size, TILE_ROWS), np.int32)
        )
        for first in range(start, stop, block):
            rows = np.arange(first, min(stop, first + block), dtype=np.int32)
            queries = round_points(grid, job.queries, rows, TILE_QUERIES, -1.0 if grid.is_round else 1.0)
            if not queries.is_pulled_in.all():
                _search(space, scan, job, queries, sieve, screen)

    multiple = TILE_QUERIES if count < 4 * block else block // 16 * 4 or 4
    in_chunks(run, count, query_ns(space, k, width), multiple)


@kernel
def _search(space: Space, scan: Scan, job: Job, queries: Rounded, sieve: Sieve, screen: _Screen) -> None:
    count, n_tiles, limits = len(queries.rows), len(scan.points.pairs), screen.limits
    for q in range(len(limits)):
        begin(sieve, q, scan.grid.error, as_int(_PATIENCE))
        limits[q] = _HIGHEST
        if q >= count or queries.is_pulled_in[q]:
            give_up(sieve, q)
            limits[q] = -_HIGHEST
    for tile in range(n_tiles):
        n_hitters = _screen_tile(scan, tile, queries.pairs, screen)
        for i in range(n_hitters):
            _offer_hits(space, scan, job, queries, sieve, screen, tile, i)
        place = _likely_place(sieve.k, (tile + 1) / n_tiles)
        for i in range(n_hitters):
            q = as_int(screen.hitters[i])
            if is_due(sieve, q):
                tighten(space, sieve, q, job.queries[queries.rows[q]], place)
                limit = sieve.states[q].limit / 2 - queries.half_norms[q] + 1
                limits[q] = min(max(limit, -_HIGHEST), _HIGHEST)
    for q in range(count):
        finish(space, sieve, q, job, as_int(queries.rows[q]))


@inlined
def _likely_place(k: int, share_seen: float) -> int:
    """So many of the k nearest rows are almost never among those seen. If they are, `finish` notices."""
    expected = k * share_seen
    return min(k, int(expected + 4 * np.sqrt(expected) + 4))


@inlined
def _offer_hits(
    space: Space, scan: Scan, job: Job, queries: Rounded, sieve: Sieve, screen: _Screen, tile: int, i: int
) -> None:
    q = as_int(np.uint32(screen.hitters[i]))
    hits = bits(load(screen.scores, i * TILE_ROWS, TILE_ROWS) <= read(screen.limits, q))
    group, rows = read(job.groups, read(queries.rows, q)), scan.points.rows
    while hits:
        at = lowest_bit(hits) & -LANES
        hits &= ~(2**LANES - 1 << at)
        halves = load(screen.scores, i * TILE_ROWS + at, LANES) + read(queries.half_norms, q)
        totals = converted(maximum(halves, 0), sieve.totals) * 2
        totals = where(lane_numbers(LANES) < len(rows) - tile * TILE_ROWS - at, totals, np.nan)
        offer(space, sieve, q, group, totals, rows, tile * TILE_ROWS + at)


@shared
def _screen_tile(scan: Scan, tile: int, queries: Codes, screen: _Screen) -> int:
    """Fill in the hitters and count them, with no branch to mispredict."""
    count, size = 0, queries.shape[1] * TILE_ROWS
    share = (size // len(queries) | _LINE - 1) + 1
    for group in range(len(queries)):
        for at in range(group * share, min(size, (group + 1) * share), _LINE):  # a part of the next tile
            prefetch(scan.points.pairs, (tile + 1) * size + at)
        a, b, c, d = _score_tile(scan, tile, queries, group)
        count = _note(screen, count, group * TILE_QUERIES, a)
        count = _note(screen, count, group * TILE_QUERIES + 1, b)
        count = _note(screen, count, group * TILE_QUERIES + 2, c)
        count = _note(screen, count, group * TILE_QUERIES + 3, d)
    return count


@inlined
def _note(screen: _Screen, count: int, q: int, scores: Any) -> int:
    store(screen.scores, count * TILE_ROWS, scores)
    screen.hitters[np.uint64(count)] = q
    return count + (bits(lowest_lanes(scores, LANES) <= read(screen.limits, q)) != 0)


@inlined
def _score_tile(scan: Scan, tile: int, queries: Codes, group: int) -> Any:
    points, n_pairs, pairs = scan.points.pairs, queries.shape[1], queries[group]
    a = b = c = d = load(scan.points.half_norms, tile * TILE_ROWS, TILE_ROWS)
    if scan.grid.is_round:
        for j in range(n_pairs):
            rows = load(points, (tile * n_pairs + j) * TILE_ROWS, TILE_ROWS)
            a, b = dot_pairs(rows, read(pairs, 4 * j), a), dot_pairs(rows, read(pairs, 4 * j + 1), b)
            c, d = dot_pairs(rows, read(pairs, 4 * j + 2), c), dot_pairs(rows, read(pairs, 4 * j + 3), d)
    else:
        for j in range(n_pairs):
            rows = load(points, (tile * n_pairs + j) * TILE_ROWS, TILE_ROWS)
            a = dot_pairs(smaller_pairs(rows, read(pairs, 4 * j)), _MINUS_ONES, a)
            b = dot_pairs(smaller_pairs(rows, read(pairs, 4 * j + 1)), _MINUS_ONES, b)
            c = dot_pairs(smaller_pairs(rows, read(pairs, 4 * j + 2)), _MINUS_ONES, c)
            d = dot_pairs(smaller_pairs(rows, read(pairs, 4 * j + 3)), _MINUS_ONES, d)
    return a, b, c, d
