"""The engine for data that no tree can prune: estimate every distance on a grid, a tile at a time.

Half of a total is |q|²/2 + |x|²/2 − q·x for Euclidean distance, and Σ max(q, x) − Σq/2 − Σx/2 for Manhattan.
A row's score is that less the query's constant. With principal axes, the tiles hold the rows' projections,
and only the rows that those cannot rule out are scored in full.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Codes
from nearfit.runtime.compiling import as_int, inlined, kernel, shared
from nearfit.runtime.simd import aligned, bits, load, lowest_bit, prefetch, read, splat, summed
from nearfit.search.axes import PROJECTION_ERROR, Axes, project
from nearfit.search.blocks import in_blocks
from nearfit.search.frame import find_frame
from nearfit.search.grid import Grid, byte_grid, per_word, product_for, short_grid, word_count
from nearfit.search.ranking import ranking_ns
from nearfit.search.rounding import Rounded, round_queries, round_rows, rounding_ns
from nearfit.search.sieve import Sieve, begin, finish, give_up, is_due, new_sieve, offer_one, tighten
from nearfit.search.space import Job, Space, for_unanswered, make_space
from nearfit.search.tiles import (
    BYTES,
    LARGER,
    SHORTS,
    TILE_QUERIES,
    TILE_ROWS,
    WORD_LANES,
    dot_shorts,
    score_tile,
)

BYTE_CROWD = 12  # candidates for each neighbour, beyond which bytes are too coarse
_BLOCK_BYTES = 2**19  # the queries that meet each tile of rows stay in the L2 cache, with their sieve
_BOLD_SHORTFALL = 1.2  # steps, since the errors of the columns mostly cancel; only bytes need it
_PATIENCE = 16
_MOST_EXCESS = 256  # steps; a query that was pulled in farther is left to another engine
_LINE = 16  # int32 in a line of the cache
_HIGHEST = 2**31 - 1
_SKIPS_MISSES = product_for(SHORTS).strip == TILE_ROWS  # the tile has taken this branch already


class Layer(NamedTuple):
    grid: Grid
    points: Rounded
    error: float  # the largest of the points'


class Scan(NamedTuple):
    full: Layer
    tiled: Layer  # the same one, unless there are axes
    axes: Axes | None = None


class _Side(NamedTuple):
    """What the kernel needs of a layer, and a block of queries on its grid."""

    kind: int
    unit: float
    error: float
    words: Codes
    constants: Codes
    queries: Rounded


class _Block(NamedTuple):
    full: _Side
    tiled: _Side
    rows: Codes
    is_projected: bool
    is_bold: bool  # whether to lower the limits on guesses that are nearly always right
    limits: Codes  # each query's, as a score in the tiles
    hitters: (
        Codes  # the queries with a score within their limit in this tile, each with its place in `scores`
    )
    scores: Codes


def build_ns(space: Space, width: int) -> float:
    return 150_000 + len(space.points) * (5 + rounding_ns(width))


def row_ns(width: int, kind: int) -> float:
    """To score one row for one query."""
    steps = word_count(width, kind) * per_word(kind) * (1.6 if kind == LARGER else 1)
    return steps / product_for(kind).per_ns + 0.05


def sieving_ns(space: Space, k: int, crowd: float = 1) -> float:
    """`crowd` rows must be measured for each neighbour."""
    return 150 * math.log(len(space.points)) * crowd**0.5 + 20 * k * crowd + ranking_ns(space, k * crowd)


def full_row_ns(width: int) -> float:
    """To score in full a row that the axes let pass."""
    return 12 + 3 * width / product_for(SHORTS).per_ns


def rounding_error(width: int, kind: int) -> float:
    """Of a query and the worst row together, in steps, roughly."""
    return 0.6 * width if kind == LARGER else 0.6 * width**0.5 + 0.4


def blur(grid: Grid) -> float:
    """Roughly how much farther than the k-th a row may be, and still need measuring."""
    error = rounding_error(grid.width, grid.kind)
    return (error + (_BOLD_SHORTFALL if grid.kind == BYTES else error + 2)) / grid.unit


def in_one_lane(grid: Grid) -> Grid:
    """For rows that are scored one at a time, by whole registers."""
    return grid._replace(n_words=-(-grid.n_words // WORD_LANES) * WORD_LANES)


def build(space: Space, grid: Grid) -> Scan:
    layer = _layer(grid, space, _scattered(len(space.points)), TILE_ROWS)
    return Scan(layer, layer)


def build_projected(space: Space, grid: Grid, axes: Axes, kind: int) -> Scan:
    """`grid` is of int16, and the tiles are of this `kind`."""
    full = _layer(in_one_lane(grid), space, _scattered(len(space.points)), 1)
    shadow = make_space(project(axes, full.points, 1.0), np.ones(axes.width), axes.width, 2, None)
    its_grid = (byte_grid if kind == BYTES else short_grid)(
        shadow, find_frame(shadow), np.array([axes.width])
    )
    return Scan(full, _layer(its_grid, shadow, np.arange(len(space.points), dtype=np.int32), TILE_ROWS), axes)


def _scattered(n: int) -> Codes:
    """Sorted rows would each beat the last, so they are visited in golden-ratio strides."""
    stride = next(step for step in range(int(n * 0.618) or 1, 2 * n + 1) if math.gcd(step, n) == 1)
    places = np.arange(0, n * stride, stride)
    return (places - places // n * n).astype(np.int32)  # NumPy divides far faster than it takes a remainder


def _layer(grid: Grid, space: Space, rows: Codes, lanes: int) -> Layer:
    points = round_rows(grid, space.points, rows, lanes)
    return Layer(grid, points, float(points.errors.max()))


def search(space: Space, scan: Scan, ns_each: float, job: Job) -> None:
    _answer(space, scan, ns_each, True, job)
    if np.count_nonzero(job.is_answered) > 0.9 * len(job.queries):  # then a guess was wrong, and not the grid
        for_unanswered(job, partial(_answer, space, scan, ns_each, False))


def _answer(space: Space, scan: Scan, ns_each: float, is_bold: bool, job: Job) -> None:
    (count, k), grid = job.rows.shape, scan.full.grid
    query_bytes = 4 * grid.n_words + 12 * k
    most = TILE_QUERIES * min(64, max(1, _BLOCK_BYTES // (TILE_QUERIES * query_bytes)))

    def run(start: int, stop: int) -> None:
        positions, size = np.arange(start, stop, dtype=np.int32), stop - start + TILE_QUERIES
        full = tiled = _side(scan.full, round_queries(grid, job.queries, positions))
        if full.queries.excesses.min() >= _MOST_EXCESS:
            return
        if scan.axes is not None:
            shadows = project(scan.axes, full.queries, -1.0)
            tiled = _side(scan.tiled, round_queries(scan.tiled.grid, shadows, positions - np.int32(start)))
        scratch = np.empty(size, np.int32), np.empty(size, np.int32), aligned((size, TILE_ROWS), np.int32)
        block = _Block(full, tiled, scan.full.points.rows, scan.axes is not None, is_bold, *scratch)
        sieve = new_sieve(space, stop - start, k, grid.unit, crowd=BYTE_CROWD if grid.kind == BYTES else 2)
        _search(space, job, block, sieve)

    in_blocks(run, count, ns_each, most, TILE_QUERIES)


def _side(layer: Layer, queries: Rounded) -> _Side:
    grid, points, error = layer
    return _Side(grid.kind, grid.unit, error, points.words, points.constants, queries)


@kernel
def _search(space: Space, job: Job, block: _Block, sieve: Sieve) -> None:
    positions, n_tiles = block.full.queries.rows, len(block.tiled.words)
    for q in range(len(block.limits)):
        block.limits[q] = -_HIGHEST
    for q in range(len(positions)):
        _begin(space, block, sieve, q, job.radius)
        _set_limit(block, q, sieve.states[q].limit)
    n_hitters = 0
    for tile in range(n_tiles):
        # Where most of the full rows will be needed, those of the next tile are worth fetching early.
        upcoming = (
            block.full.words if block.is_projected and n_hitters > TILE_ROWS // 2 else block.tiled.words
        )
        n_hitters = _screen_tile(block.tiled, tile, upcoming, block.limits, block.hitters, block.scores)
        for i in range(n_hitters):
            _offer_hits(space, job, block, sieve, tile, as_int(read(block.hitters, i)))
        place = _likely_place(sieve.k, (tile + 1) / n_tiles) if block.is_bold else sieve.k
        for i in range(n_hitters):
            q = read(block.hitters, i) & 0xFFFF
            if is_due(sieve, q):
                tighten(space, sieve, q, job.queries[positions[q]], place)
                _set_limit(block, q, sieve.states[q].limit)
    for q in range(len(positions)):
        finish(space, sieve, q, job, as_int(positions[q]))


@inlined
def _begin(space: Space, block: _Block, sieve: Sieve, q: int, radius: float) -> None:
    full = block.full
    error, excess = full.error + full.queries.errors[q], full.queries.excesses[q]
    shortfall = 2 * error + excess + 2
    if block.is_bold:
        shortfall = _BOLD_SHORTFALL + excess / 2 if full.kind == BYTES else shortfall - error
    # Halving the constants lowers a Euclidean total by up to 2, and moves a Manhattan one either way.
    error += 2.01 if full.kind == LARGER else 0.01
    begin(space, sieve, q, radius, error, shortfall, as_int(_PATIENCE))
    if excess >= _MOST_EXCESS:
        give_up(sieve, q)


@inlined
def _set_limit(block: _Block, q: int, total: float) -> None:
    tiled = block.tiled
    if block.is_projected and total >= 0:
        reach = (
            (np.sqrt(total) + 2 * PROJECTION_ERROR) * tiled.unit
            + tiled.error
            + tiled.queries.errors[q]
            + 0.01
        )
        total = reach * reach
    limit = total / 2 - tiled.queries.constants[q] + 1
    block.limits[q] = _HIGHEST if limit > _HIGHEST else limit if limit > -_HIGHEST else -_HIGHEST


@inlined
def _likely_place(k: int, share_seen: float) -> int:
    """So many of the k nearest rows are almost never among those seen. If they are, `finish` notices."""
    expected = k * share_seen
    return min(k, as_int(expected + 4 * np.sqrt(expected) + 3))


@shared
def _screen_tile(
    side: _Side, tile: int, upcoming: Codes, limits: Codes, hitters: Codes, scores: Codes
) -> int:
    """Fill in the hitters and count them."""
    queries, n_words = side.queries.words, side.words.shape[1]
    arrays = (side.words, side.constants, queries, limits, scores)
    size = n_words * TILE_ROWS
    stride = queries.shape[1]
    count = place = ahead = 0
    n_ahead = upcoming.shape[1] * TILE_ROWS
    for q in range(0, len(queries), TILE_QUERIES):
        while ahead * len(queries) < (q + TILE_QUERIES) * n_ahead:  # a part of the next tile
            prefetch(upcoming, (tile + 1) * n_ahead + ahead)
            ahead += _LINE
        offsets = tile * size, tile * TILE_ROWS, q * stride, q, place * TILE_ROWS
        if side.kind == BYTES:
            hits = score_tile(BYTES, arrays, offsets, n_words, stride)
        elif side.kind == SHORTS:
            hits = score_tile(SHORTS, arrays, offsets, n_words, stride)
        else:
            hits = score_tile(LARGER, arrays, offsets, n_words, stride)
        if _SKIPS_MISSES and not hits:
            continue
        for lane in range(TILE_QUERIES):
            hitters[np.uint64(count)] = (place << 16 | q) + lane * 0x10001
            count += hits >> lane & 1
        place += TILE_QUERIES * (hits != 0)
    return count


@inlined
def _offer_hits(space: Space, job: Job, block: _Block, sieve: Sieve, tile: int, hitter: int) -> None:
    q, at, first, queries = hitter & 0xFFFF, (hitter >> 16) * TILE_ROWS, tile * TILE_ROWS, block.full.queries
    hits = bits(load(block.scores, at, TILE_ROWS) <= read(block.limits, q))
    if len(block.rows) - first < TILE_ROWS:
        hits &= (1 << len(block.rows) - first) - 1
    group, constant = read(job.groups, read(queries.rows, q)), read(queries.constants, q)
    while hits:
        lane, hits = lowest_bit(hits), hits & (hits - 1)
        score = (
            _full_score(block.full, first + lane, q) if block.is_projected else read(block.scores, at + lane)
        )
        half = score + constant
        offer_one(space, sieve, q, group, 2.0 * (half if half > 0 else 0), read(block.rows, first + lane))


@inlined
def _full_score(full: _Side, i: int, q: int) -> int:
    n_words, queries = full.words.shape[1], full.queries.words
    row, query = i * n_words, q * n_words
    a = b = splat(np.int32(0), WORD_LANES)
    for j in range(0, n_words, WORD_LANES):  # two totals take turns, to hide the instruction's latency
        a, b = b, dot_shorts(load(full.words, row + j, WORD_LANES), load(queries, query + j, WORD_LANES), a)
    return np.int32(summed(a + b) + read(full.constants, i))  # type: ignore[return-value]
