"""The Euclidean engine for data that no tree can prune: screen every row on the grid, and measure the few left.

A row's score is |x|²/2 − q·x, which orders rows as their distance on the grid does. The k-th lowest
score, widened by the grid's error, is the limit that a neighbour's score cannot pass. Rows within
the limit wait, since a lower limit will dismiss most of them before they need measuring in float64.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Bools, Codes, Floats, Ints
from nearfit.search.compiling import inlined, kernel
from nearfit.search.grid import UNREACHABLE, Grid, Rounded, round_points
from nearfit.search.shortlist import Job, Shortlists, clear, copy_out, insert, kth_distance, shortlists
from nearfit.search.simd import (
    HAS_AVX512,
    aligned,
    bits,
    dot_pairs,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    shift_in,
    splat,
    store,
)
from nearfit.search.space import BATCH, Space, is_avoided, measure_batch
from nearfit.search.threads import in_chunks

# A tile of scores, TILE_ROWS by TILE_QUERIES, fills half of the vector registers.
TILE_ROWS = 64 if HAS_AVX512 else 16
TILE_QUERIES = 4
_LANES = 16
_BLOCK_BYTES = 2**18  # the queries that meet each tile of rows stay in the L2 cache, with their state
_MULTIPLY_ADDS_PER_NS = 200 if HAS_AVX512 else 90


class Scan(NamedTuple):
    grid: Grid
    points: Rounded


class _State(NamedTuple):
    """What each query of a block has found so far."""

    limits: Codes
    lowest_scores: Codes  # sorted
    waiting: Codes  # (query, candidate, score or row)
    n_waiting: Ints
    best: Shortlists
    n_measured: Ints
    scores: Codes  # room for one tile
    totals: Floats  # room for one batch


def build_ns(space: Space, width: int) -> float:
    return 150_000 + len(space.points) * (15 + 0.8 * width)


def query_ns(space: Space, k: int, width: int) -> float:
    n = len(space.points)
    hits = k * (1 + math.log(n / k))
    return n * (width + 6) / _MULTIPLY_ADDS_PER_NS + hits * (12 + k / 50) + k * (20 + width / 2 + k / 16)


def build(space: Space, grid: Grid) -> Scan:
    # Sorted rows would each beat the last, so they are visited in golden-ratio strides.
    n = len(space.points)
    stride = next(step for step in range(int(n * 0.618), 2 * n + 1) if math.gcd(step, n) == 1)
    rows = (np.arange(n) * stride % n).astype(np.int32)
    return Scan(grid, round_points(grid, space.points, rows, TILE_ROWS, 1.0))


def search(space: Space, scan: Scan, job: Job) -> Bools:
    """Answer the queries that lie on the grid, and mark the others."""
    (count, k), width = job.rows.shape, int(scan.grid.dummy_starts[-1])
    block = min(256, max(4, _BLOCK_BYTES // (2 * width + 8 * k) // TILE_QUERIES * TILE_QUERIES))
    off_grid = np.empty(count, bool)

    def run(start: int, stop: int) -> None:
        state = _state(min(block, stop - start) + TILE_QUERIES, k)
        for first in range(start, stop, block):
            rows = np.arange(first, min(stop, first + block), dtype=np.int32)
            queries = round_points(scan.grid, job.queries, rows, TILE_QUERIES, -1.0)
            off_grid[rows] = queries.pulled_in
            if not queries.pulled_in.all():
                _search(space, scan, job, queries, state)

    in_chunks(
        run, count, query_ns(space, k, width), TILE_QUERIES if count < 4 * block else block // 16 * 4 or 4
    )
    return off_grid


def _state(count: int, k: int) -> _State:
    return _State(
        limits=np.empty(count, np.int32),
        lowest_scores=aligned((count, -(-k // _LANES) * _LANES), np.int32),
        waiting=np.empty((count, 4 * k + 2 * TILE_ROWS + BATCH, 2), np.int32),
        n_waiting=np.empty(count, np.int64),
        best=shortlists(count, k),
        n_measured=np.empty(count, np.int64),
        scores=aligned((TILE_QUERIES, TILE_ROWS), np.int32),
        totals=np.empty(BATCH),
    )


@kernel
def _search(space: Space, scan: Scan, job: Job, queries: Rounded, state: _State) -> None:
    count, limits = len(queries.rows), state.limits
    for q in range(len(limits)):
        limits[q] = UNREACHABLE - 1 if q < count and not queries.pulled_in[q] else -UNREACHABLE
        state.n_waiting[q] = state.n_measured[q] = 0
        clear(state.best, q)
        for place in range(state.lowest_scores.shape[1]):
            state.lowest_scores[q, place] = UNREACHABLE
    for tile in range(len(scan.points.pairs)):
        for first in range(0, count, TILE_QUERIES):
            a, b, c, d = _score_tile(scan.points, tile, queries.pairs, first // TILE_QUERIES)
            hits = (
                bits(a <= limits[first]),
                bits(b <= limits[first + 1]),
                bits(c <= limits[first + 2]),
                bits(d <= limits[first + 3]),
            )
            if not hits[0] | hits[1] | hits[2] | hits[3]:
                continue
            store(state.scores, 0, a)
            store(state.scores, TILE_ROWS, b)
            store(state.scores, 2 * TILE_ROWS, c)
            store(state.scores, 3 * TILE_ROWS, d)
            hitters = (hits[0] != 0) | (hits[1] != 0) << 1 | (hits[2] != 0) << 2 | (hits[3] != 0) << 3
            while hitters:
                q = first + lowest_bit(hitters)
                hitters &= hitters - 1
                _admit(space, scan, job.groups[queries.rows[q]], state, q, tile)
                _lower_limit(scan.grid, queries, state, q)
                if _is_crowded(state, q):
                    _measure_waiting(space, job.queries[queries.rows[q]], state, q)
    for q in range(count):
        _dismiss(state, q)
        _measure_waiting(space, job.queries[queries.rows[q]], state, q)
        copy_out(state.best, q, job.distances[queries.rows[q]], job.rows[queries.rows[q]])


@inlined
def _score_tile(points: Rounded, tile: int, queries: Codes, group: int) -> Any:
    n_pairs = points.pairs.shape[1]
    a = b = c = d = load(points.half_norms, tile * TILE_ROWS, TILE_ROWS)
    pairs = queries[group]
    for j in range(n_pairs):
        rows = load(points.pairs, (tile * n_pairs + j) * TILE_ROWS, TILE_ROWS)
        a = dot_pairs(rows, pairs[j, 0], a)
        b = dot_pairs(rows, pairs[j, 1], b)
        c = dot_pairs(rows, pairs[j, 2], c)
        d = dot_pairs(rows, pairs[j, 3], d)
    return a, b, c, d


@inlined
def _admit(space: Space, scan: Scan, group: int, state: _State, q: int, tile: int) -> None:
    scores, n_waiting, width = (
        state.scores[q % TILE_QUERIES],
        state.n_waiting[q],
        state.lowest_scores.shape[1],
    )
    hits = bits(load(scores, 0, TILE_ROWS) <= state.limits[q])
    while hits:
        lane = lowest_bit(hits)
        hits &= hits - 1
        position, score = tile * TILE_ROWS + lane, scores[lane]
        row = np.int64(scan.points.rows[position])
        if is_avoided(space, row, group):
            continue
        state.waiting[q, n_waiting, 0], state.waiting[q, n_waiting, 1] = score, row
        n_waiting += 1
        if scan.points.pulled_in[position]:
            continue
        before = splat(np.int32(-UNREACHABLE), _LANES)
        for at in range(q * width, (q + 1) * width, _LANES):
            lowest = load(state.lowest_scores, at, _LANES)
            store(state.lowest_scores, at, minimum(lowest, maximum(shift_in(before, lowest), score)))
            before = lowest
    state.n_waiting[q] = n_waiting


@inlined
def _lower_limit(grid: Grid, queries: Rounded, state: _State, q: int) -> None:
    # The small constants cover the halving of both norms, and rounding in float64.
    error, norm = np.sqrt(grid.dummy_starts[-1] * 1.0) + 0.01, 2.0 * queries.half_norms[q]
    kth_score = state.lowest_scores[q, state.best.k - 1]
    kth = np.sqrt(norm + 2.0 * kth_score + 2) + error if kth_score < UNREACHABLE else np.inf
    reach = min(kth, kth_distance(state.best, q) * grid.steps_per_distance) + error
    state.limits[q] = np.int32(min((reach * reach - norm) / 2 + 1, UNREACHABLE - 1.0))


@inlined
def _dismiss(state: _State, q: int) -> None:
    waiting, kept, limit = state.waiting[q], np.uint64(0), state.limits[q]
    for i in range(state.n_waiting[q]):
        score, row = waiting[i, 0], waiting[i, 1]
        waiting[kept, 0], waiting[kept, 1] = score, row
        kept += np.uint64(score <= limit)
    state.n_waiting[q] = kept


@inlined
def _is_crowded(state: _State, q: int) -> bool:
    """Whether so many rows are near the limit, as with ties, that dismissing the others leaves too little room."""
    room = state.waiting.shape[1] - TILE_ROWS - BATCH
    if state.n_waiting[q] <= room:
        return False
    _dismiss(state, q)
    return state.n_waiting[q] > room * 3 // 4


@inlined
def _measure_waiting(space: Space, query: Floats, state: _State, q: int) -> None:
    rows, count = state.waiting[q, :, 1], state.n_waiting[q]
    for i in range(count):
        prefetch(space.points, rows[i] * len(query))
    for first in range(0, count, BATCH):
        a, b, c, d = first, min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)
        batch = (np.int64(rows[a]), np.int64(rows[b]), np.int64(rows[c]), np.int64(rows[d]))
        measure_batch(space, query, batch, state.totals)
        for i in range(first, d + 1):
            insert(state.best, q, state.n_measured[q], np.sqrt(state.totals[i - first]), np.int64(rows[i]))
            state.n_measured[q] += 1
    state.n_waiting[q] = 0
