"""Points rounded to an int16 grid, on which a processor measures four times as fast as in float64.

Rounding moves each coordinate by at most a half, so by the triangle inequality a distance on the grid is
within √width (Euclidean) or width (Manhattan) of the true one. A point beyond the grid's radius is pulled
in to it, which lengthens no distance.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearfit.arrays import Bools, Codes, Floats, Ints
from nearfit.search.compiling import inlined, kernel
from nearfit.search.frame import Frame
from nearfit.search.simd import (
    absolute,
    aligned,
    load,
    maximum,
    multiply_add,
    prefetch,
    smallest,
    splat,
    summed,
)
from nearfit.search.space import SQUARES, Space
from nearfit.search.threads import in_chunks

RADIUS = 22_000  # twice this, squared, fits an int32, with room for rounding
MAX_WIDTH = 2**15
_SPARE_CODES = 2  # a code may be −1 or −2, for missing and unseen
_LANES = 8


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
    half_norms: Codes  # half of the sum of squares, or of coordinates, rounded down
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
    rounded.pairs[-1] = half_norms[len(rows) :] = 0

    def run(start: int, stop: int) -> None:
        exact, whole = np.zeros(2 * n_pairs + _LANES), np.empty(2 * n_pairs, np.int16)
        _round(grid, points, rounded, start, stop, sign, exact, whole, whole.view(np.int32))

    in_chunks(run, len(rows), 20 + 2 * n_pairs, lanes)
    return rounded


@inlined
def _pull_in(exact: Floats, width: int, is_round: bool) -> bool:
    squares = largest = splat(0.0, _LANES)
    for j in range(0, width, _LANES):
        some = load(exact, j, _LANES)
        squares, largest = multiply_add(some, some, squares), maximum(absolute(some), largest)
    length = np.sqrt(summed(squares)) if is_round else -smallest(largest * -1)
    for j in range(width if length > RADIUS else 0):
        exact[j] = exact[j] * (RADIUS / length) if is_round else min(max(exact[j], -RADIUS), RADIUS)
    return length > RADIUS


@kernel
def _round(
    grid: Grid,
    points: Floats,
    out: Rounded,
    start: int,
    stop: int,
    sign: float,
    exact: Floats,
    whole: NDArray[np.int16],
    pairs: Codes,
) -> None:
    n_numbers, width, lanes = len(grid.centre), points.shape[1], out.pairs.shape[2]
    for i in range(start, stop):
        for j in range(0, min(width, 128), _LANES):
            prefetch(points, out.rows[min(i + 4, stop - 1)] * width + j)
        point = points[out.rows[i]]
        for j in range(n_numbers):
            value = (point[j] - grid.centre[j]) * grid.steps[j]
            exact[j] = (value if value < 1e100 else 1e100) if value > -1e100 else -1e100
        for j in range(n_numbers, len(whole)):
            exact[j] = 0.0
        for j in range(n_numbers, width):
            first, end = grid.dummy_starts[j - n_numbers], grid.dummy_starts[j - n_numbers + 1]
            dummy = first + int(point[j]) + _SPARE_CODES
            exact[dummy if first <= dummy < end else first] = min(grid.steps[j], 1e100)
        out.is_pulled_in[i], norm = _pull_in(exact, len(whole), grid.is_round), np.int32(0)
        for j in range(len(whole)):
            coordinate = np.int32(np.rint(exact[j] * sign))
            whole[j] = coordinate
            norm = np.int32(norm + coordinate * (coordinate if grid.is_round else np.int32(1)))
        out.half_norms[i] = norm >> 1
        tile = out.pairs[i // lanes, :, i % lanes]
        for j in range(len(pairs)):
            tile[j] = pairs[j]
