"""Euclidean points rounded to an int16 grid, on which a processor measures eight times as fast.

Rounding moves a point by at most √width / 2, so by the triangle inequality a distance on the grid is
within √width of the true one. A point beyond the grid's radius is pulled in to it. That never
lengthens a distance, so its distances on the grid are still lower bounds, though not upper ones.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearfit.arrays import Bools, Codes, Floats, Ints
from nearfit.search.compiling import kernel
from nearfit.search.simd import aligned, load, multiply_add, prefetch, splat, summed
from nearfit.search.space import Space
from nearfit.search.threads import in_chunks

RADIUS = 22_000  # twice this, squared, fits an int32, with room for rounding
MAX_WIDTH = 2**16
UNREACHABLE = 2**31 - 1
_SAMPLE = 255
_SPARE_CODES = 2  # a code may be −1 or −2, for missing and unseen
_LANES = 8


class Grid(NamedTuple):
    centre: Floats
    steps: Floats  # grid steps to a unit of each number, or the height of a code's dummy
    dummy_starts: Ints  # where each code column's dummies begin, and where the last ones end
    steps_per_distance: float


class Rounded(NamedTuple):
    """Points in tiles. Each int32 packs two neighbouring coordinates."""

    pairs: Codes  # (tile, pair, lane)
    half_norms: Codes  # half of each squared length, rounded down; UNREACHABLE in spare lanes
    rows: Codes
    pulled_in: Bools


def dummy_starts(space: Space) -> Ints:
    levels = space.points[:, space.n_numbers :].max(axis=0, initial=0) + 1 + _SPARE_CODES
    return space.n_numbers + np.cumsum([0, *levels], dtype=np.int64)


def make_grid(space: Space, starts: Ints) -> Grid:
    """The radius covers the bulk of the points generously, but no outlier is allowed to coarsen the grid."""
    n_numbers = space.n_numbers
    sample = space.points[:: len(space.points) // _SAMPLE + 1, :n_numbers]
    centre = np.sort(sample[::4], axis=0)[len(sample) // 8]
    heights = space.scale[n_numbers:] / np.sqrt(2)
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = (sample - centre) * space.scale[:n_numbers]
        lengths = np.sort(np.sqrt(np.einsum("ij,ij->i", offsets, offsets) + heights @ heights))
    radius = min(4 * lengths[-1], 16 * lengths[len(lengths) * 3 // 4])
    unit = RADIUS / radius if 1e-140 < radius < 1e140 else 1.0
    return Grid(centre, np.concatenate([space.scale[:n_numbers], heights]) * unit, starts, float(unit))


def round_points(grid: Grid, points: Floats, rows: Codes, lanes: int, sign: float) -> Rounded:
    n_tiles, n_pairs = -(-len(rows) // lanes), (int(grid.dummy_starts[-1]) + 1) // 2
    half_norms = aligned((n_tiles * lanes,), np.int32)
    rounded = Rounded(
        aligned((n_tiles, n_pairs, lanes), np.int32), half_norms, rows, np.empty(len(rows), bool)
    )
    rounded.pairs[-1], half_norms[len(rows) :] = 0, UNREACHABLE

    def run(start: int, stop: int) -> None:
        exact, whole = np.zeros(2 * n_pairs + _LANES), np.empty(2 * n_pairs, np.int16)
        _round(grid, points, rounded, start, stop, sign, exact, whole, whole.view(np.int32))

    in_chunks(run, len(rows), 20 + 2 * n_pairs, lanes)
    return rounded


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
        squares = splat(0.0, _LANES)
        for j in range(0, len(whole), _LANES):
            squares = multiply_add(load(exact, j, _LANES), load(exact, j, _LANES), squares)
        length = np.sqrt(summed(squares))
        out.pulled_in[i] = length > RADIUS
        factor, norm = sign * RADIUS / max(length, RADIUS), np.int32(0)
        for j in range(len(whole)):
            coordinate = np.int32(np.rint(exact[j] * factor))
            whole[j] = coordinate
            norm = np.int32(norm + coordinate * coordinate)
        out.half_norms[i] = norm >> 1
        tile = out.pairs[i // lanes, :, i % lanes]
        for j in range(len(pairs)):
            tile[j] = pairs[j]
