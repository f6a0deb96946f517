"""Where the bulk of the points lies, so that narrower numbers than float64 can describe them."""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats
from nearfit.search.space import SQUARES, Space

_SAMPLE = 255
_LARGEST_CENTRE = 1e290  # subtracting no more than this cannot overflow


class Frame(NamedTuple):
    centre: Floats  # of the numbers
    radius: float


def sample_of(space: Space) -> Floats:
    return space.points[:: len(space.points) // _SAMPLE + 1, : space.n_numbers]


def find_frame(space: Space) -> Frame:
    """The radius covers the bulk of the points generously, but no outlier is allowed to widen it."""
    n_numbers = space.n_numbers
    sample = sample_of(space)
    centre = np.sort(sample[::4], axis=0)[len(sample) // 8].astype(np.float64)
    centre[np.abs(centre) > _LARGEST_CENTRE] = 0
    codes = space.scale[n_numbers:]
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = (sample - centre) * space.scale[:n_numbers]
        if space.norm == SQUARES:
            lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets) + codes @ codes / 2)
        else:
            lengths = np.abs(offsets).max(axis=1, initial=codes.max(initial=0))
    lengths.sort()
    radius = min(4 * lengths[-1], 16 * lengths[len(lengths) * 3 // 4] or np.inf)
    radius = radius if 1e-100 < radius < 1e100 else 1.0
    return Frame(centre, float(max(radius, 1e-290 * space.scale.max())))  # so that no step overflows
