"""Grids of small integers, on which a processor measures four or eight times as fast as in float64."""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.search.frame import Frame, sample_of
from nearfit.search.processors import PROCESSOR, Product
from nearfit.search.space import SQUARES, Space
from nearfit.search.tiles import BYTES, MAXIMA, SHORTS

MAX_WIDTH = 2**15
SPARE_CODES = 2  # a code may be −1 or −2, for missing and unseen
CHUNK = 8  # coordinates that are rounded at once
_COVERED = 0.97  # of the rows fit a byte grid whole

RUN = 64  # coordinates
IN_FIRST_HALF = np.array([1.0, 1, 0, 0] * (CHUNK // 4))
LONGEST_HALF = 178.0
"""Some processors add up a run's products in two int16, each for half of the coordinates. Rounding lengthens
a half by √32 / 2 at most, so with no half longer than this, a sum stays under 181², which an int16 holds.
"""


class Grid(NamedTuple):
    centre: Floats  # of the numbers, padded with zeros to whole chunks
    steps: Floats  # grid steps to a unit of each number, padded likewise
    heights: Floats  # of each code's dummy
    dummy_starts: Ints  # where each code column's dummies begin, and where the last ones end
    unit: float  # grid steps to a distance of 1
    radius: float
    longest_half: float  # see `LONGEST_HALF`; infinite where products are not added up in int16
    kind: int  # of its tiles; MAXIMA is for Manhattan distance, and the others for Euclidean
    n_words: int

    @property
    def width(self) -> int:
        return int(self.dummy_starts[-1])


def product_for(kind: int) -> Product:
    return (PROCESSOR.bytes if kind == BYTES else None) or PROCESSOR.shorts


def per_word(kind: int) -> int:
    return 4 if kind == BYTES else 2


def word_count(width: int, kind: int) -> int:
    return -(-width // per_word(kind))


def row_ns(width: int, kind: int) -> float:
    """Return the nanoseconds needed to score one row against one query."""
    steps = word_count(width, kind) * per_word(kind) * (1.6 if kind == MAXIMA else 1)
    return steps / product_for(kind).per_ns + 0.05


def short_kind(space: Space) -> int:
    return SHORTS if space.norm == SQUARES else MAXIMA


def dummy_starts(space: Space) -> Ints:
    largest = space.points[:, space.n_numbers :].max(axis=0, initial=0).astype(float).clip(max=MAX_WIDTH)
    return space.n_numbers + np.cumsum([0, *(largest // 1 + 1 + SPARE_CODES)], dtype=np.int64)


def short_grid(space: Space, frame: Frame, starts: Ints) -> Grid:
    """Of int16. A Euclidean one is a ball, so that no sum of squares overflows. The others are cubes."""
    return _grid(space, frame, starts, short_kind(space))


def byte_grid(space: Space, frame: Frame, starts: Ints) -> Grid:
    """Of int8, for Euclidean distance. It has no steps to spare, so it cuts the tails off a few rows."""
    sample, scale = sample_of(space).astype(np.float64).clip(-1e290, 1e290), space.scale
    ordered, tail = np.sort(sample, axis=0), len(sample) // 100
    centre = (ordered[tail] + ordered[-1 - tail]) / 2
    with np.errstate(over="ignore"):
        offsets = np.minimum(np.abs(sample - centre) * scale[: space.n_numbers], 1e300)
    sizes = offsets.max(axis=1, initial=scale[space.n_numbers :].max(initial=0))
    if product_for(BYTES).run > 1:
        sizes = _allowing_for_runs(sizes, offsets)
    sizes.sort()
    radius = np.clip(sizes[int(_COVERED * len(sizes))], frame.radius / 1e4, frame.radius)
    return _grid(space, Frame(centre, float(radius)), starts, BYTES)


def _allowing_for_runs(sizes: Floats, offsets: Floats) -> Floats:
    """Widen each row's radius, which is its largest offset, until no half of its runs is too long."""
    squares = np.zeros((len(offsets), offsets.shape[1] // RUN + 1, RUN // 4, 2, 2))
    squares.reshape(len(offsets), -1)[:, : offsets.shape[1]] = (offsets / sizes.clip(1e-300)[:, None]) ** 2
    longest = np.sqrt(np.einsum("irwhc->irh", squares).max(axis=(1, 2), initial=1))
    # The largest offset stays a whole number of steps, so that columns of two values need no rounding.
    n_steps = np.floor(LONGEST_HALF / longest)
    return sizes * np.maximum(1, product_for(BYTES).radius / n_steps)


def _grid(space: Space, frame: Frame, starts: Ints, kind: int) -> Grid:
    n_numbers, radius = space.n_numbers, float(product_for(kind).radius)
    unit = radius / frame.radius
    centre, steps = np.zeros((2, -(-n_numbers // CHUNK) * CHUNK))
    centre[:n_numbers], steps[:n_numbers] = frame.centre, space.scale[:n_numbers] * unit
    # Unequal codes differ in two dummies.
    heights = np.minimum(space.scale[n_numbers:] * unit / (2 if kind == MAXIMA else np.sqrt(2)), 1e100)
    longest_half = LONGEST_HALF if product_for(kind).run > 1 else np.inf
    return Grid(
        centre, steps, heights, starts, unit, radius, longest_half, kind, word_count(int(starts[-1]), kind)
    )


def as_it_is(grid: Grid) -> Grid:
    """Return a grid of the same layout for points that are already in whole steps. It moves none of them."""
    centre, steps = np.zeros((2, -(-grid.width // CHUNK) * CHUNK))
    steps[: grid.width] = 1
    return Grid(
        centre, steps, np.empty(0), np.array([grid.width]), 1.0, 2.0**15, np.inf, grid.kind, grid.n_words
    )
