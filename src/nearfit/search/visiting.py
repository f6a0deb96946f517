"""The scan's kernels: some queries of a block visit a run of tiles, and offer what they find to the sieve.

Half of a total is |q|²/2 + |x|²/2 − q·x for Euclidean distance, and Σ max(q, x) − Σq/2 − Σx/2 for Manhattan.
A row's score is that less the query's constant. With principal axes, the tiles hold the rows' projections,
and only the rows that those cannot rule out are scored in full.
"""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Codes
from nearfit.runtime.compiling import as_int, inlined, shared
from nearfit.runtime.simd import (
    LANES,
    bits,
    converted,
    count_bits,
    load,
    lowest_bit,
    maximum,
    prefetch,
    read,
    splat,
    summed,
)
from nearfit.search.axes import PROJECTION_ERROR
from nearfit.search.grid import product_for
from nearfit.search.rounding import Rounded
from nearfit.search.sieve import Sieve, begin, finish, give_up, is_due, offer, offer_one, tighten
from nearfit.search.space import Job, Space
from nearfit.search.tiles import (
    BYTES,
    HIGHEST,
    MAXIMA,
    SHORTS,
    TILE_QUERIES,
    TILE_ROWS,
    WORD_LANES,
    dot_shorts,
    score_products,
    score_tile,
)

BOLD_SHORTFALL = 1.2  # steps, since the errors of the columns mostly cancel; only bytes need it
MOST_EXCESS = 256  # steps; a query that was pulled in farther is left to another engine
_PATIENCE = 16
_MANY_HITS = 5  # in a tile, beyond which offering whole vectors is quicker than offering each hit
_LINE = 16  # int32 in a line of the cache
_SKIPS_MISSES = product_for(SHORTS).strip == TILE_ROWS  # the tile has taken this branch already


class Side(NamedTuple):
    """What the kernels need of a layer, and a block of queries on its grid."""

    kind: int
    unit: float
    error: float
    words: Codes
    constants: Codes
    queries: Rounded


class Block(NamedTuple):
    """Queries that meet the tiles together, and their scratch space."""

    full: Side
    tiled: Side
    rows: Codes
    is_projected: bool
    is_bold: bool  # whether to lower the limits on guesses that are nearly always right
    limits: Codes  # each query's, as a score in the tiles
    visitors: Codes  # the queries that take part in the next visit
    hitters: Codes  # those with a score within their limit in this tile, each with its place in `scores`
    scores: Codes
    minima: Codes  # for each row, the least squared distance to a visitor, over 2, in the visits that keep it


class Visit(NamedTuple):
    """A run of rows that starts with a tile, and how many of the block's `visitors` come to it."""

    start: int
    stop: int
    n_visitors: int
    keeps_minima: np.bool_
    is_whole_table: np.bool_  # in scattered order, so that the rows seen so far are a fair sample


@inlined
def begin_block(space: Space, job: Job, block: Block, sieve: Sieve) -> None:
    full = block.full
    for q in range(len(full.queries.rows)):
        error = full.error + full.queries.errors[q]
        excess = full.queries.excesses[q]
        shortfall = 2 * error + excess + 2
        if block.is_bold:
            shortfall = BOLD_SHORTFALL + excess / 2 if full.kind == BYTES else shortfall - error
        # Halving the constants lowers a Euclidean total by up to 2, and moves a Manhattan one either way.
        error += 2.01 if full.kind == MAXIMA else 0.01
        begin(space, sieve, q, job.radius, error, shortfall, as_int(_PATIENCE))
        if excess >= MOST_EXCESS:
            give_up(sieve, q)
        _set_limit(block, q, sieve.states[q].limit)


@inlined
def finish_block(space: Space, job: Job, block: Block, sieve: Sieve) -> None:
    positions = block.full.queries.rows
    for q in range(len(positions)):
        finish(space, sieve, q, job, as_int(positions[q]))


@inlined
def pay_visit(space: Space, job: Job, block: Block, sieve: Sieve, visit: Visit) -> None:
    """Offer to each visitor the rows of the run that are within its limit, and lower the limits."""
    positions = block.full.queries.rows
    for spare in range(TILE_QUERIES - 1):  # the last visitor fills the tile's spare places
        block.visitors[visit.n_visitors + spare] = block.visitors[visit.n_visitors - 1]
    n_hitters = 0
    for first in range(visit.start, visit.stop, TILE_ROWS):
        # Where most of the full rows will be needed, those of the next tile are worth fetching early.
        needs_full_rows = block.is_projected and n_hitters > TILE_ROWS // 2
        upcoming = block.full.words if needs_full_rows else block.tiled.words
        n_hitters = _screen_tile(block, visit, first, upcoming)
        for i in range(n_hitters):
            _offer_hits(space, job, block, sieve, first, visit.stop, as_int(read(block.hitters, i)))
        place = sieve.k
        if block.is_bold and visit.is_whole_table:
            place = _likely_place(sieve.k, (first + TILE_ROWS) / visit.stop)
        for i in range(n_hitters):
            q = read(block.hitters, i) & 0xFFFF
            if is_due(sieve, q):
                tighten(space, sieve, q, job.queries[positions[q]], place)
                _set_limit(block, q, sieve.states[q].limit)


@inlined
def _set_limit(block: Block, q: int, total: float) -> None:
    tiled = block.tiled
    if block.is_projected and total >= 0:
        reach = (np.sqrt(total) + 2 * PROJECTION_ERROR) * tiled.unit
        reach += tiled.error + tiled.queries.errors[q] + 0.01
        total = reach * reach
    limit = total / 2 - tiled.queries.constants[q] + 1
    block.limits[q] = HIGHEST if limit > HIGHEST else limit if limit > -HIGHEST else -HIGHEST


@inlined
def _likely_place(k: int, share_seen: float) -> int:
    """So many of the k nearest rows are almost never among those seen. If they are, `finish` notices."""
    expected = k * share_seen
    return min(k, as_int(expected + 4 * np.sqrt(expected) + 3))


@shared
def _screen_tile(block: Block, visit: Visit, first: int, upcoming: Codes) -> int:
    """Score the tile whose first row is `first`. Fill in the hitters, and count them."""
    side = block.tiled
    n_words = side.words.shape[1]
    stride = side.queries.words.shape[1]
    arrays = (side.words, side.constants, side.queries.words, block.visitors, block.limits, block.scores)
    arrays_with_minima = (*arrays, side.queries.constants, block.minima)
    n_ahead = upcoming.shape[1] * TILE_ROWS
    n_hitters = place = ahead = 0
    for at in range(0, visit.n_visitors, TILE_QUERIES):
        while ahead * visit.n_visitors < min(visit.n_visitors, at + TILE_QUERIES) * n_ahead:
            prefetch(upcoming, (first + TILE_ROWS) * upcoming.shape[1] + ahead)  # a part of the next tile
            ahead += _LINE
        offsets = (first * n_words, first, 0, at, 0, place * TILE_ROWS)
        if visit.keeps_minima:
            hits = score_products(side.kind, arrays_with_minima, (*offsets, 0, first), n_words, stride)
        elif side.kind == MAXIMA:
            hits = score_tile(MAXIMA, arrays, offsets, n_words, stride)
        else:
            hits = score_products(side.kind, arrays, offsets, n_words, stride)
        if _SKIPS_MISSES and not hits:
            continue
        hits &= (1 << min(TILE_QUERIES, visit.n_visitors - at)) - 1
        for lane in range(TILE_QUERIES):
            block.hitters[np.uint64(n_hitters)] = (place + lane) << 16 | read(block.visitors, at + lane)
            n_hitters += hits >> lane & 1
        place += TILE_QUERIES * (hits != 0)
    return n_hitters


@inlined
def _offer_hits(
    space: Space, job: Job, block: Block, sieve: Sieve, first: int, stop: int, hitter: int
) -> None:
    q = hitter & 0xFFFF
    at = (hitter >> 16) * TILE_ROWS
    hits = bits(load(block.scores, at, TILE_ROWS) <= read(block.limits, q))
    group = read(job.groups, read(block.full.queries.rows, q))
    constant = read(block.full.queries.constants, q)
    if stop - first < TILE_ROWS:
        hits &= (1 << stop - first) - 1
    elif count_bits(hits) > _MANY_HITS and not block.is_projected:
        for lane in range(0, TILE_ROWS, LANES):
            halves = maximum(load(block.scores, at + lane, LANES) + constant, 0)
            offer(space, sieve, q, group, converted(halves, sieve.totals) * 2, block.rows, first + lane)
        return
    while hits:
        lane = lowest_bit(hits)
        hits &= hits - 1
        score = (
            _full_score(block.full, first + lane, q) if block.is_projected else read(block.scores, at + lane)
        )
        half = score + constant
        offer_one(space, sieve, q, group, 2.0 * (half if half > 0 else 0), read(block.rows, first + lane))


@inlined
def _full_score(full: Side, i: int, q: int) -> int:
    n_words, queries = full.words.shape[1], full.queries.words
    row, query = i * n_words, q * n_words
    a = b = splat(np.int32(0), WORD_LANES)
    for j in range(0, n_words, WORD_LANES):  # two totals take turns, to hide the instruction's latency
        a, b = b, dot_shorts(load(full.words, row + j, WORD_LANES), load(queries, query + j, WORD_LANES), a)
    return np.int32(summed(a + b) + read(full.constants, i))  # type: ignore[return-value]
