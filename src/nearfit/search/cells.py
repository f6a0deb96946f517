"""Rows partitioned around centres, with a proven bound on how near each cell comes to a query.

A query's *home* is the cell with the nearest centre, a. For another cell, with centre b, measure along the
line from a to b. If all of b's rows lie farther along that line than the query does, the gap is a lower bound
on its distance to any of them. So `Cells` records how far each cell extends towards each other centre.

A point's *score* for a centre c is |c|²/2 less their product, so the nearest centre has the lowest. The
difference between its scores for a and for b says how far along their line it lies.

Centres and rows are points of one grid, and the products are exact integers. The bound therefore holds
however poor the centres are, and it adds no error to that of the grid.
"""

from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints, Singles
from nearfit.runtime.compiling import inlined, kernel
from nearfit.runtime.simd import (
    LANES,
    bits,
    converted,
    load,
    lowest_bit,
    maximum,
    minimum,
    read,
    smallest,
    splat,
    store,
)
from nearfit.runtime.threads import blas_threads_for, in_chunks
from nearfit.search.duplicates import mixed
from nearfit.search.grid import Grid, as_it_is, row_ns
from nearfit.search.rounding import Rounded, coordinates_of, round_queries, round_rows, rounding_ns
from nearfit.search.tiles import (
    HIGHEST,
    TILE_QUERIES,
    TILE_ROWS,
    Scores,
    new_scores,
    place_of_score,
    score_all,
)

SAMPLE_PER_CELL = 32  # rows that k-means learns from
_ROUNDS = 3  # of k-means; more leave hardly fewer rows to scan
_CENTRE_NS = 0.25  # to compare one score with the others, beyond computing it
_ALMOST_HALF = 0.49999  # leaves room for the rounding of float32


class Centres(NamedTuple):
    """The centres of the cells, as points of a grid."""

    coordinates: Floats  # whole numbers
    tiles: Rounded  # the last centre also fills the spare lanes


class Cells(NamedTuple):
    """A partition of the rows. Its tables have a column for each lane of the centres' tiles."""

    centres: Centres
    rows: Codes  # cell by cell; a cell's last row is repeated to fill its last tile
    starts: Ints  # of each cell in `rows`
    stops: Ints  # where its rows end, and the repeats begin
    extents: Codes  # [a, b]: over the rows of cell b, the highest score for b less score for a; at most 0
    closeness: Singles  # [a, b]: 1 over the distance between the centres, or 0 if that is 0


def homing_ns(width: int, kind: int, n_cells: int) -> float:
    """Return the nanoseconds needed to round one point and compare it with all the centres."""
    n_lanes = -(-n_cells // TILE_ROWS) * TILE_ROWS
    return 30 + rounding_ns(width) + n_lanes * (row_ns(width, kind) + _CENTRE_NS)


def training_ns(width: int, kind: int, n_cells: int) -> float:
    """Return what `find_centres` costs."""
    return 500_000 + (_ROUNDS + 1) * SAMPLE_PER_CELL * n_cells * homing_ns(width, kind, n_cells)


def sample_rows(n_rows: int, count: int) -> Codes:
    """Return about `count` distinct rows, in a shuffled order that is the same on every run."""
    drawn = mixed(np.arange(min(count, 4 * n_rows))) % n_rows
    first_draws = np.unique(drawn, return_index=True)[1]
    return drawn[np.sort(first_draws)].astype(np.int32)


def find_centres(grid: Grid, points: Floats, n_cells: int) -> Centres:
    """Find up to `n_cells` centres by k-means on a sample, and number them so that near ones are adjacent."""
    sample = round_queries(grid, points, sample_rows(len(points), SAMPLE_PER_CELL * n_cells))
    coordinates = -coordinates_of(grid, sample)[:, : grid.width]  # queries are negated
    centres = _as_centres(grid, coordinates[:n_cells])
    for _ in range(_ROUNDS):
        homes = homes_of(grid, centres, sample)
        sizes = np.bincount(homes)
        sizes = sizes[sizes > 0]
        sums = np.add.reduceat(coordinates[by_home(homes)], sizes.cumsum() - sizes, dtype=np.float64)
        centres = _as_centres(grid, sums / sizes[:, None])
    return _as_centres(grid, centres.coordinates[_chain(_spacings(centres.coordinates))])


def partition(grid: Grid, points: Floats, rows: Codes, centres: Centres) -> Cells:
    """Put each of these rows in the cell of its nearest centre. A centre that gets no row is dropped."""
    extents_by_thread: dict[int, Codes] = {}
    homes = homes_of(grid, centres, round_queries(grid, points, rows), extents_by_thread)
    sizes = np.bincount(homes)
    kept = np.flatnonzero(sizes)
    sizes = sizes[kept]
    centres = _as_centres(grid, centres.coordinates[kept])
    lanes = kept[centres.tiles.rows]
    extents = np.maximum.reduce(list(extents_by_thread.values())).T[np.ix_(kept, lanes)]
    spacings = _spacings(centres.coordinates)[:, centres.tiles.rows]
    closeness = np.divide(1, spacings, out=np.zeros(spacings.shape, np.float32), where=spacings > 0)

    padded_sizes = -(-sizes // TILE_ROWS) * TILE_ROWS
    starts = padded_sizes.cumsum() - padded_sizes
    repeats = np.ones(len(rows), np.int64)
    repeats[sizes.cumsum() - 1] += padded_sizes - sizes
    return Cells(centres, rows[by_home(homes)].repeat(repeats), starts, starts + sizes, extents, closeness)


def homes_of(
    grid: Grid, centres: Centres, points: Rounded, extents_by_thread: dict[int, Codes] | None = None
) -> Codes:
    """Return the nearest centre to each of some points, which were rounded as queries.

    Given `extents_by_thread`, each thread leaves there the extents of its share of the points, transposed.
    """
    homes = np.empty(len(points.rows), np.int32)
    n_lanes = len(centres.tiles.rows)

    def run(start: int, stop: int) -> None:
        extents = np.empty((0, n_lanes), np.int32)
        if extents_by_thread is not None:
            if get_ident() not in extents_by_thread:
                extents_by_thread[get_ident()] = np.full(
                    (len(centres.coordinates), n_lanes), -HIGHEST, np.int32
                )
            extents = extents_by_thread[get_ident()]
        scores = new_scores(len(centres.tiles.words))
        _find_homes(grid.kind, centres.tiles, points.words, start, stop, homes, extents, scores)

    in_chunks(run, len(homes), homing_ns(grid.width, grid.kind, n_lanes), TILE_QUERIES)
    return homes


def gaps(grid: Grid, cells: Cells, queries: Rounded) -> Floats:
    """Return the bound on the distance from each of a few queries to each cell, in steps, for planning."""
    centres = cells.centres.coordinates
    with blas_threads_for(0):
        products = coordinates_of(grid, queries)[:, : grid.width] @ centres.T
    scores = np.einsum("ij,ij->i", centres, centres) / 2 + products
    homes = scores.argmin(axis=1)
    margins = scores - scores.min(axis=1, keepdims=True)
    return (margins - cells.extents[homes, : len(centres)]) * cells.closeness[homes, : len(centres)]


def by_home(homes: Codes) -> Ints:
    """Return the order that sorts points by their homes."""
    return np.argsort(homes.astype(np.uint16), kind="stable")  # NumPy sorts 16 bits in linear time


def _as_centres(grid: Grid, coordinates: Floats) -> Centres:
    """Round means of the grid's points to the grid. Rounding towards 0 keeps them inside it."""
    count = len(coordinates)
    whole = np.trunc(coordinates, dtype=np.float64)
    lanes = np.minimum(np.arange(-(-count // TILE_ROWS) * TILE_ROWS, dtype=np.int32), count - 1)
    return Centres(whole, round_rows(as_it_is(grid), whole, lanes, TILE_ROWS))


def _spacings(coordinates: Floats) -> Floats:
    """Return the distances between the centres. Their squares are whole, and exact in float64."""
    squares = np.einsum("ij,ij->i", coordinates, coordinates)
    with blas_threads_for(0):
        return np.sqrt(squares[:, None] + squares - 2 * coordinates @ coordinates.T)


def _chain(spacings: Floats) -> list[int]:
    """Order the centres by stepping from each to the nearest that is left. It overwrites `spacings`."""
    order = [int(spacings[0].argmax())]
    while len(order) < len(spacings):
        spacings[:, order[-1]] = np.inf
        order.append(int(spacings[order[-1]].argmin()))
    return order


@kernel
def _find_homes(
    kind: int,
    centres: Rounded,
    points: Codes,
    start: int,
    stop: int,
    homes: Codes,
    extents: Codes,
    scores: Scores,
) -> None:
    n_lanes = len(centres.rows)
    for first in range(start, stop, TILE_QUERIES):
        score_all(kind, centres.words, centres.constants, points, first, scores)
        for point in range(min(TILE_QUERIES, stop - first)):
            lowest = _tile_of(scores, point, 0)
            for lane in range(TILE_ROWS, n_lanes, TILE_ROWS):
                lowest = minimum(lowest, _tile_of(scores, point, lane))
            best = smallest(lowest)
            home = 0
            while not bits(_tile_of(scores, point, home) == best):
                home += TILE_ROWS
            home += lowest_bit(bits(_tile_of(scores, point, home) == best))
            homes[first + point] = home
            for lane in range(0, n_lanes if len(extents) else 0, TILE_ROWS):
                at = home * n_lanes + lane
                margin = splat(best, TILE_ROWS) - _tile_of(scores, point, lane)
                store(extents, at, maximum(load(extents, at, TILE_ROWS), margin))


@inlined
def _tile_of(scores: Scores, point: int, lane: int) -> Any:
    return load(scores.values, place_of_score(point, lane), TILE_ROWS)


@inlined
def half_square_bounds(cells: Cells, scores: Scores, query: int, home: int, cell: int) -> Any:
    """Bound from below half the squared distance from a query to the LANES cells from `cell` on.

    `scores` has the query's scores against the centres.
    """
    at = home * cells.extents.shape[1] + cell
    home_score = read(scores.values, place_of_score(query, home))
    margin = load(scores.values, place_of_score(query, cell), LANES) - home_score
    # This is the product of two differences within the grid, whose radius is chosen so that it fits int32.
    along = margin - load(cells.extents, at, LANES)
    gap = maximum(converted(along, cells.closeness) * load(cells.closeness, at, LANES), 0)
    return converted(gap * gap * _ALMOST_HALF, cells.extents)
