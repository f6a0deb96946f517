"""The engine for data that no tree can prune: estimate every distance on the grid, a tile at a time.

Half of a total is |q|²/2 + |x|²/2 − q·x for Euclidean distance, and Σq/2 + Σx/2 − Σ min(q, x) for Manhattan.
A row's score is that less the query's constant.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes
from nearfit.runtime.compiling import as_int, inlined, kernel, shared
from nearfit.runtime.simd import (
    HAS_AVX512,
    LANES,
    aligned,
    bits,
    converted,
    dot_bytes,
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
from nearfit.runtime.threads import in_chunks
from nearfit.search.grid import Grid
from nearfit.search.rounding import Rounded, round_points
from nearfit.search.sieve import Sieve, begin, finish, give_up, is_due, new_sieve, offer, tighten
from nearfit.search.space import Job, Space, for_unanswered

# A tile of scores, TILE_ROWS by TILE_QUERIES, fills half of the vector registers.
TILE_ROWS = 64 if HAS_AVX512 else 16
TILE_QUERIES = 4
BYTE_CROWD = 8  # candidates for each neighbour, beyond which bytes are too coarse
_BLOCK_BYTES = 2**18  # the queries that meet each tile of rows stay in the L2 cache, with their sieve
_MULTIPLY_ADDS_PER_NS = 160 if HAS_AVX512 else 60
_BOLD_SHORTFALL = 0.2  # of the error, since the errors of many columns mostly cancel; only bytes need it
_PATIENCE = 16
_MOST_EXCESS = 256  # steps; a query that was pulled in farther is left to another engine
_LINE = 16  # int32 in a line of the cache
_HIGHEST = 2**31 - 1
_MINUS_ONES = -1  # as a pair of int16


class Scan(NamedTuple):
    grid: Grid
    points: Rounded
    error: float  # the largest of the points'
    is_bold: bool = True  # whether to lower the limits on guesses that are nearly always right


class _Screen(NamedTuple):
    limits: Codes  # each query's, as a score
    hitters: Codes  # the queries that have a score within their limit in this tile
    scores: Codes  # (hitter, TILE_ROWS)


def build_ns(space: Space, width: int) -> float:
    return 100_000 + len(space.points) * (20 + 1.3 * width)


def query_ns(space: Space, k: int, width: int, per_word: int = 2, crowd: float = 1) -> float:
    """`crowd` rows must be measured for each neighbour."""
    n, steps = len(space.points), width * 2 / per_word if space.power == 2 else 2 * width
    sieving = 180 * math.log(n) * crowd**0.5 + k * crowd * (60 + width * 0.8 + k * crowd / 20)
    return n * (steps + 6) / _MULTIPLY_ADDS_PER_NS + sieving


def blur(grid: Grid) -> float:
    """Roughly how much farther than the k-th a row may be, and still need measuring."""
    error = 0.65 * grid.width**0.5 if grid.is_euclidean else 0.6 * grid.width
    return (2 + error * (1 + (_BOLD_SHORTFALL if grid.per_word == 4 else 1))) / grid.unit


def build(space: Space, grid: Grid) -> Scan:
    # Sorted rows would each beat the last, so they are visited in golden-ratio strides.
    n = len(space.points)
    stride = next(step for step in range(int(n * 0.618), 2 * n + 1) if math.gcd(step, n) == 1)
    rows = (np.arange(n + TILE_ROWS) * stride % n).astype(np.int32)  # a tile may read past the last
    points = round_points(grid, space.points, rows[:n], TILE_ROWS, are_queries=False)
    return Scan(grid, points, float(points.errors.max()))


def search(space: Space, scan: Scan, job: Job) -> None:
    _answer(space, scan, job)
    if np.count_nonzero(job.is_answered) > 0.9 * len(job.queries):  # then a guess was wrong, and not the grid
        for_unanswered(job, partial(_answer, space, scan._replace(is_bold=False)))


def _answer(space: Space, scan: Scan, job: Job) -> None:
    (count, k), grid, width = job.rows.shape, scan.grid, scan.grid.width
    query_bytes = 4 * width // grid.per_word + 12 * k
    block = TILE_QUERIES * min(64, max(1, _BLOCK_BYTES // (TILE_QUERIES * query_bytes)))

    def run(start: int, stop: int) -> None:
        size = min(block, stop - start) + TILE_QUERIES
        sieve = new_sieve(space, size, k, grid.unit, crowd=BYTE_CROWD if grid.per_word == 4 else 2)
        scores = aligned((size, TILE_ROWS), np.int32)
        screen = _Screen(np.empty(size, np.int32), np.empty(size, np.int32), scores)
        for first in range(start, stop, block):
            rows = np.arange(first, min(stop, first + block), dtype=np.int32)
            queries = round_points(grid, job.queries, rows, TILE_QUERIES, are_queries=True)
            if queries.excesses[: len(rows)].min() < _MOST_EXCESS:
                _search(space, scan, job, queries, sieve, screen)

    multiple = TILE_QUERIES if count < 4 * block else block // 16 * 4 or 4
    in_chunks(run, count, query_ns(space, k, width, grid.per_word), multiple)


@kernel
def _search(space: Space, scan: Scan, job: Job, queries: Rounded, sieve: Sieve, screen: _Screen) -> None:
    count, n_tiles, limits = len(queries.rows), len(scan.points.words), screen.limits
    for q in range(len(limits)):
        limits[q] = _HIGHEST if q < count and _begin(scan, queries, sieve, q) else -_HIGHEST
    for tile in range(n_tiles):
        n_hitters = _screen_tile(scan, tile, queries.words, screen)
        for i in range(n_hitters):
            _offer_hits(space, scan, job, queries, sieve, screen, tile, i)
        place = _likely_place(sieve.k, (tile + 1) / n_tiles) if scan.is_bold else sieve.k
        for i in range(n_hitters):
            q = as_int(screen.hitters[i])
            if is_due(sieve, q):
                tighten(space, sieve, q, job.queries[queries.rows[q]], place)
                limit = sieve.states[q].limit / 2 - queries.constants[q] + 1
                limits[q] = min(max(limit, -_HIGHEST), _HIGHEST)
    for q in range(count):
        finish(space, sieve, q, job, as_int(queries.rows[q]))


@inlined
def _begin(scan: Scan, queries: Rounded, sieve: Sieve, q: int) -> bool:
    """Whether the query is near enough to the grid."""
    error, excess = scan.error + queries.errors[q], queries.excesses[q]
    shortfall = error * (2 if not scan.is_bold else _BOLD_SHORTFALL if scan.grid.per_word == 4 else 1)
    # Halving the constants lowers a Euclidean total by up to 2, and moves a Manhattan one either way.
    error += 0.01 if scan.grid.is_euclidean else 2.01
    begin(sieve, q, error, shortfall + 2 + excess, as_int(_PATIENCE))
    if excess >= _MOST_EXCESS:
        give_up(sieve, q)
    return excess < _MOST_EXCESS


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
        hits &= ~((2**LANES - 1) << at)
        halves = load(screen.scores, i * TILE_ROWS + at, LANES) + read(queries.constants, q)
        totals = converted(maximum(halves, 0), sieve.totals) * 2
        totals = where(lane_numbers(LANES) < len(rows) - tile * TILE_ROWS - at, totals, np.nan)
        offer(space, sieve, q, group, totals, rows, tile * TILE_ROWS + at)


@shared
def _screen_tile(scan: Scan, tile: int, queries: Codes, screen: _Screen) -> int:
    """Fill in the hitters and count them, with no branch to mispredict."""
    count, size = 0, queries.shape[1] * TILE_ROWS
    share = (size // len(queries) // _LINE + 1) * _LINE
    for group in range(len(queries)):
        for at in range(group * share, min(size, (group + 1) * share), _LINE):  # a part of the next tile
            prefetch(scan.points.words, (tile + 1) * size + at)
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
    points, n_words, words = scan.points.words, queries.shape[1], queries[group]
    a = b = c = d = load(scan.points.constants, tile * TILE_ROWS, TILE_ROWS)
    if scan.grid.per_word == 4:
        for j in range(n_words):
            rows = load(points, (tile * n_words + j) * TILE_ROWS, TILE_ROWS)
            a, b = dot_bytes(rows, read(words, 4 * j), a), dot_bytes(rows, read(words, 4 * j + 1), b)
            c, d = dot_bytes(rows, read(words, 4 * j + 2), c), dot_bytes(rows, read(words, 4 * j + 3), d)
    elif scan.grid.is_euclidean:
        for j in range(n_words):
            rows = load(points, (tile * n_words + j) * TILE_ROWS, TILE_ROWS)
            a, b = dot_pairs(rows, read(words, 4 * j), a), dot_pairs(rows, read(words, 4 * j + 1), b)
            c, d = dot_pairs(rows, read(words, 4 * j + 2), c), dot_pairs(rows, read(words, 4 * j + 3), d)
    else:
        for j in range(n_words):
            rows = load(points, (tile * n_words + j) * TILE_ROWS, TILE_ROWS)
            a = dot_pairs(smaller_pairs(rows, read(words, 4 * j)), _MINUS_ONES, a)
            b = dot_pairs(smaller_pairs(rows, read(words, 4 * j + 1)), _MINUS_ONES, b)
            c = dot_pairs(smaller_pairs(rows, read(words, 4 * j + 2)), _MINUS_ONES, c)
            d = dot_pairs(smaller_pairs(rows, read(words, 4 * j + 3)), _MINUS_ONES, d)
    return a, b, c, d
