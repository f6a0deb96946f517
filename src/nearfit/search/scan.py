"""The engine for data that no tree can prune: estimate distances on a grid of integers, a tile at a time.

This module lays the rows out in tiles, and lets every query meet them all. `cell_scan` lets a query skip most
of them, and `visiting` has the kernels that both use.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats
from nearfit.runtime.compiling import as_int, kernel
from nearfit.runtime.simd import aligned
from nearfit.search.axes import Axes, project
from nearfit.search.blocks import in_blocks
from nearfit.search.frame import find_frame
from nearfit.search.grid import Grid, byte_grid, product_for, short_grid
from nearfit.search.ranking import ranking_ns
from nearfit.search.rounding import Rounded, round_queries, round_rows, rounding_ns
from nearfit.search.sieve import Sieve, new_sieve
from nearfit.search.space import Job, Space, for_unanswered, make_space
from nearfit.search.tiles import BYTES, MAXIMA, SHORTS, TILE_QUERIES, TILE_ROWS, WORD_LANES
from nearfit.search.visiting import (
    BOLD_SHORTFALL,
    MOST_EXCESS,
    Block,
    Side,
    Visit,
    begin_block,
    finish_block,
    pay_visit,
)

BYTE_CROWD = 20  # candidates for each neighbour, beyond which bytes are too coarse
_BLOCK_BYTES = 2**19  # the queries that meet each tile of rows stay in the L2 cache, with their sieve
_NO_MINIMA = np.empty(0, np.int32)


class Layer(NamedTuple):
    grid: Grid
    points: Rounded
    error: float  # the largest of the points'


class Scan(NamedTuple):
    full: Layer
    tiled: Layer  # the same one, unless there are axes
    axes: Axes | None = None


class Shadows(NamedTuple):
    """The rows' projections on principal axes, before they are laid out in tiles."""

    axes: Axes
    full: Layer
    grid: Grid
    points: Floats  # in the order of `full`


def build_ns(space: Space, width: int) -> float:
    return 150_000 + len(space.points) * (5 + rounding_ns(width))


def sieving_ns(space: Space, k: int, crowd: float = 1) -> float:
    """`crowd` rows must be measured for each neighbour."""
    return 150 * math.log(len(space.points)) * crowd**0.5 + 20 * k * crowd + ranking_ns(space, k * crowd)


def full_row_ns(width: int) -> float:
    """Return the nanoseconds needed to score in full a row that the axes let pass."""
    return 12 + 3 * width / product_for(SHORTS).per_ns


def rounding_error(width: int, kind: int) -> float:
    """Return roughly the error of a query and of the worst row together, in steps."""
    return 0.6 * width if kind == MAXIMA else 0.6 * width**0.5 + 0.4


def blur(grid: Grid) -> float:
    """Return roughly how much farther than the k-th a row may be, and still need measuring."""
    error = rounding_error(grid.width, grid.kind)
    return (error + (BOLD_SHORTFALL if grid.kind == BYTES else error + 2)) / grid.unit


def in_one_lane(grid: Grid) -> Grid:
    """Return the grid for rows that are scored one at a time, by whole registers."""
    return grid._replace(n_words=-(-grid.n_words // WORD_LANES) * WORD_LANES)


def build(space: Space, grid: Grid, rows: Codes | None = None) -> Scan:
    """Lay the rows out in tiles, in the order of `rows`, or else scattered."""
    rows = _scattered(len(space.points)) if rows is None else rows
    layer = _layer(grid, space.points, rows, TILE_ROWS)
    return Scan(layer, layer)


def cast_shadows(space: Space, grid: Grid, axes: Axes, kind: int) -> Shadows:
    """Project the rows. `grid` is of int16, and the projections get a grid of this `kind`."""
    full = _layer(in_one_lane(grid), space.points, _scattered(len(space.points)), 1)
    shadow = make_space(project(axes, full.points, 1.0), np.ones(axes.width), axes.width, 2, None)
    make_grid = byte_grid if kind == BYTES else short_grid
    return Shadows(axes, full, make_grid(shadow, find_frame(shadow), np.array([axes.width])), shadow.points)


def build_projected(shadows: Shadows, order: Codes | None = None) -> Scan:
    """Lay the projections out in tiles, in this order of theirs, which the full rows then follow too."""
    full = shadows.full
    if order is None:
        order = np.arange(len(shadows.points), dtype=np.int32)
    else:
        reordered = Rounded._make(values.take(order, axis=0) for values in full.points)
        full = full._replace(points=reordered)
    return Scan(full, _layer(shadows.grid, shadows.points, order, TILE_ROWS), shadows.axes)


def _scattered(n: int) -> Codes:
    """Sorted rows would each beat the last, so they are visited in golden-ratio strides."""
    stride = next(step for step in range(int(n * 0.618) or 1, 2 * n + 1) if math.gcd(step, n) == 1)
    places = np.arange(0, n * stride, stride)
    return (places - places // n * n).astype(np.int32)  # NumPy divides far faster than it takes a remainder


def _layer(grid: Grid, points: Floats, rows: Codes, lanes: int) -> Layer:
    rounded = round_rows(grid, points, rows, lanes)
    return Layer(grid, rounded, float(rounded.errors.max()))


def search(space: Space, scan: Scan, ns_each: float, job: Job) -> None:
    boldly_at_first(partial(_answer, space, scan, ns_each), job)


def boldly_at_first(answer: Callable[[bool, Job], None], job: Job) -> None:
    """Call `answer(is_bold, job)` with guesses, and again without them where they failed."""
    answer(True, job)
    if np.count_nonzero(job.is_answered) > 0.9 * len(job.queries):  # then a guess was wrong, and not the grid
        for_unanswered(job, partial(answer, False))


def block_size(scan: Scan, k: int) -> int:
    """Return the most queries that should meet the tiles together."""
    query_bytes = 4 * scan.full.grid.n_words + 12 * k
    return TILE_QUERIES * min(64, max(1, _BLOCK_BYTES // (TILE_QUERIES * query_bytes)))


def round_block(scan: Scan, queries: Floats, positions: Codes) -> tuple[Rounded, Rounded]:
    """Round the queries at these positions to the grid of the full rows, and to that of the tiles."""
    full = round_queries(scan.full.grid, queries, positions)
    if scan.axes is None:
        return full, full
    shadows = project(scan.axes, full, -1.0)
    return full, round_queries(scan.tiled.grid, shadows, np.arange(len(positions), dtype=np.int32))


def new_block(
    space: Space, scan: Scan, job: Job, positions: Codes, is_bold: bool, minima: Codes = _NO_MINIMA
) -> tuple[Block, Sieve] | None:
    """Prepare the queries at these positions for their visits. Return None if all lie far off the grid."""
    full, tiled = round_block(scan, job.queries, positions)
    if full.excesses.min() >= MOST_EXCESS:
        return None
    room = len(positions) + TILE_QUERIES
    limits, visitors, hitters = np.empty((3, room), np.int32)
    block = Block(
        full=_side(scan.full, full),
        tiled=_side(scan.tiled, tiled),
        rows=scan.full.points.rows,
        is_projected=scan.axes is not None,
        is_bold=is_bold,
        limits=limits,
        visitors=visitors,
        hitters=hitters,
        scores=aligned((room, TILE_ROWS), np.int32),
        minima=minima,
    )
    grid = scan.full.grid
    crowd = BYTE_CROWD if grid.kind == BYTES else 2
    return block, new_sieve(space, len(positions), job.rows.shape[1], grid.unit, crowd=crowd)


def _side(layer: Layer, queries: Rounded) -> Side:
    grid, points, error = layer
    return Side(grid.kind, grid.unit, error, points.words, points.constants, queries)


def _answer(space: Space, scan: Scan, ns_each: float, is_bold: bool, job: Job) -> None:
    count, k = job.rows.shape

    def run(start: int, stop: int) -> None:
        if prepared := new_block(space, scan, job, np.arange(start, stop, dtype=np.int32), is_bold):
            _visit_all(space, job, *prepared)

    in_blocks(run, count, ns_each, block_size(scan, k), TILE_QUERIES)


@kernel
def _visit_all(space: Space, job: Job, block: Block, sieve: Sieve) -> None:
    n_queries = len(block.full.queries.rows)
    begin_block(space, job, block, sieve)
    for q in range(n_queries):
        block.visitors[q] = q
    pay_visit(
        space,
        job,
        block,
        sieve,
        Visit(as_int(0), len(block.rows), n_queries, np.bool_(False), np.bool_(True)),
    )
    finish_block(space, job, block, sieve)
