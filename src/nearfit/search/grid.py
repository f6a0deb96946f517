"""Points rounded to an int16 grid, on which a processor measures four times as fast as in float64.

Rounding moves each coordinate by at most a half, so by the triangle inequality a distance on the grid is
within √width (Euclidean) or width (Manhattan) of the true one. A point beyond the grid's radius is pulled
in to it, which lengthens no distance.
"""

from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Bools, Codes, Floats, Ints
from nearfit.search.compiling import inlined, kernel
from nearfit.search.frame import Frame
from nearfit.search.simd import (
    absolute,
    aligned,
    bits,
    converted,
    gather,
    load,
    maximum,
    minimum,
    multiply_add,
    root,
    splat,
    store,
    where,
)
from nearfit.search.space import BATCH, SQUARES, Space, prefetch_row
from nearfit.search.threads import in_chunks

RADIUS = 22_000  # twice this, squared, fits an int32, with room for rounding
MAX_WIDTH = 2**15
_SPARE_CODES = 2  # a code may be −1 or −2, for missing and unseen
_ROUNDER = 1.5 * 2**52  # adding it leaves no room for a fraction


class Grid(NamedTuple):
    centre: Floats
    steps: Floats  # grid steps to a unit of each number, or the height of a code's dummy
    dummy_starts: Ints  # where each code column's dummies begin, and where the last ones end
    unit: float  # grid steps to a distance of 1
    is_round: bool  # Euclidean; the Manhattan grid is a cube
    error: float


class Rounded(NamedTuple):
    """Points in tiles. Each int32 packs two neighbouring coordinates."""

    pairs: Codes  # (tile, pair, lane)
    half_norms: Codes  # half of the sum of squares, or of coordinates, cut to a whole number
    rows: Codes
    is_pulled_in: Bools


def dummy_starts(space: Space) -> Ints:
    levels = (
        space.points[:, space.n_numbers :].max(axis=0, initial=0).astype(float).clip(max=MAX_WIDTH) // 1
        + 1
        + _SPARE_CODES
    )
    return space.n_numbers + np.cumsum([0, *levels], dtype=np.int64)


def make_grid(space: Space, frame: Frame, starts: Ints) -> Grid:
    is_round, unit, width = space.norm == SQUARES, RADIUS / frame.radius, int(starts[-1])
    steps = space.scale * unit
    steps[space.n_numbers :] /= np.sqrt(2) if is_round else 2
    error = 2.0 + (width**0.5 if is_round else width)  # the 2 covers the halving of the norms
    return Grid(frame.centre, steps, starts, unit, is_round, error)


def round_points(grid: Grid, points: Floats, rows: Codes, lanes: int, sign: float) -> Rounded:
    n_tiles, n_pairs = -(-len(rows) // lanes), (int(grid.dummy_starts[-1]) + 1) // 2
    half_norms = aligned((n_tiles * lanes,), np.int32)
    rounded = Rounded(
        aligned((n_tiles, n_pairs, lanes), np.int32), half_norms, rows, np.empty(len(rows), bool)
    )
    rounded.pairs[-1] = half_norms[len(rows) :] = 0  # the spare lanes of the last tile

    def run(start: int, stop: int) -> None:
        _round(grid, points, rounded, start, stop, sign, np.empty((2 * n_pairs, BATCH)))

    in_chunks(run, len(rows), 10 + 2 * n_pairs, lanes)
    return rounded


@inlined
def _place(grid: Grid, points: Floats, rows: tuple[int, int, int, int], exact: Floats) -> Any:
    """Fill in the unrounded coordinates of four rows, one in each lane, and return their lengths."""
    n_numbers, width = len(grid.centre), points.shape[1]
    starts = (rows[0] * width, rows[1] * width, rows[2] * width, rows[3] * width)
    for j in range(n_numbers):
        values = (converted(gather(points, starts, j), exact) - grid.centre[j]) * grid.steps[j]
        store(exact, j * BATCH, minimum(maximum(values, -1e100), 1e100))
    for j in range(n_numbers, len(exact)):
        store(exact, j * BATCH, splat(0.0, BATCH))
    for j in range(n_numbers, width):
        first, end = grid.dummy_starts[j - n_numbers], grid.dummy_starts[j - n_numbers + 1]
        for lane in range(BATCH):
            dummy = first + int(points[rows[lane], j]) + _SPARE_CODES
            exact[dummy if first <= dummy < end else first, lane] = min(grid.steps[j], 1e100)
    even = odd = splat(0.0, BATCH)
    for j in range(0, exact.size, 2 * BATCH):
        a, b = load(exact, j, BATCH), load(exact, j + BATCH, BATCH)
        if grid.is_round:
            even, odd = multiply_add(a, a, even), multiply_add(b, b, odd)
        else:
            even, odd = maximum(absolute(a), even), maximum(absolute(b), odd)
    return root(even + odd) if grid.is_round else maximum(even, odd)


@inlined
def _whole(values: Any) -> Any:
    return minimum(maximum(values, -RADIUS), RADIUS) + _ROUNDER - _ROUNDER


@kernel
def _round(
    grid: Grid, points: Floats, out: Rounded, start: int, stop: int, sign: float, exact: Floats
) -> None:
    (_, n_pairs, lanes), last = out.pairs.shape, stop - 1
    for i in range(start, stop, BATCH):
        for ahead in range(i + 2 * BATCH, min(stop, i + 3 * BATCH)):
            prefetch_row(points, out.rows[ahead])
        rows = out.rows[i], out.rows[min(i + 1, last)], out.rows[min(i + 2, last)], out.rows[min(i + 3, last)]
        lengths = _place(grid, points, rows, exact)
        for lane in range(min(BATCH, stop - i)):
            out.is_pulled_in[i + lane] = bits(lengths > RADIUS) >> lane & 1
        factors = splat(sign * RADIUS, BATCH) / (
            maximum(lengths, RADIUS) if grid.is_round else splat(1.0 * RADIUS, BATCH)
        )
        norms, at = splat(0.0, BATCH), i // lanes * n_pairs * lanes + i % lanes
        for j in range(n_pairs):
            low = _whole(load(exact, 2 * j * BATCH, BATCH) * factors)
            high = _whole(load(exact, (2 * j + 1) * BATCH, BATCH) * factors)
            norms += low * low + high * high if grid.is_round else low + high
            store(
                out.pairs,
                at + j * lanes,
                converted(high * 2**16 + where(low < 0, low + 2**16, low), out.pairs),
            )
        store(out.half_norms, i, converted(norms * 0.5, out.half_norms))
