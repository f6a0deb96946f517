"""Grids of small integers, on which a processor measures four or eight times as fast as in float64."""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.search.frame import Frame, sample_of
from nearfit.search.space import SQUARES, Space

MAX_WIDTH = 2**15
SPARE_CODES = 2  # a code may be −1 or −2, for missing and unseen
_SHORT_RADIUS = 22_000  # twice this, squared, fits an int32, with room for rounding
_BYTE_RADIUS = 127
_BYTE_MARGIN = 1.15  # beyond the sample's range


class Grid(NamedTuple):
    centre: Floats
    steps: Floats  # grid steps to a unit of each number, or the height of a code's dummy
    dummy_starts: Ints  # where each code column's dummies begin, and where the last ones end
    unit: float  # grid steps to a distance of 1
    radius: float
    per_word: int  # coordinates in an int32
    is_euclidean: bool  # or else Manhattan

    @property
    def width(self) -> int:
        return int(self.dummy_starts[-1])


def dummy_starts(space: Space) -> Ints:
    largest = space.points[:, space.n_numbers :].max(axis=0, initial=0).astype(float).clip(max=MAX_WIDTH)
    return space.n_numbers + np.cumsum([0, *(largest // 1 + 1 + SPARE_CODES)], dtype=np.int64)


def short_grid(space: Space, frame: Frame, starts: Ints) -> Grid:
    """Of int16. A Euclidean one is a ball, so that no sum of squares overflows. The others are cubes."""
    return _grid(space, frame, starts, _SHORT_RADIUS, 2)


def byte_grid(space: Space, frame: Frame, starts: Ints) -> Grid:
    """Of int8, for Euclidean distance. It has no steps to spare, so it fits the points closely."""
    sample, scale = sample_of(space).astype(np.float64), space.scale
    low, high = sample.min(axis=0).clip(-1e290, 1e290) / 2, sample.max(axis=0).clip(-1e290, 1e290) / 2
    with np.errstate(over="ignore"):
        spans = np.r_[(high - low) * scale[: space.n_numbers], scale[space.n_numbers :]]
    radius = np.clip(_BYTE_MARGIN * spans.max(), frame.radius / 1e4, frame.radius)
    return _grid(space, Frame(low + high, float(radius)), starts, _BYTE_RADIUS, 4)


def _grid(space: Space, frame: Frame, starts: Ints, radius: float, per_word: int) -> Grid:
    is_euclidean, unit = space.norm == SQUARES, radius / frame.radius
    steps = space.scale * unit
    steps[space.n_numbers :] /= np.sqrt(2) if is_euclidean else 2  # unequal codes differ in two dummies
    return Grid(frame.centre, steps, starts, unit, float(radius), per_word, is_euclidean)
