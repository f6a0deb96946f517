"""Points in float16, and a bound on how far that and the tensor cores can raise an estimate.

The proof of an answer needs only that a near row has a low estimate. So two steps that can bring points
nearer, but never farther apart, are free: clipping far values to float16's range, and letting the codes of a
column with many levels share dummies.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from nearfit.runtime.card import upload
from nearfit.runtime.devices import on_host
from nearfit.search.frame import find_frame
from nearfit.search.space import Space

WIDEST_TILE = 128  # columns; a wider tile would not fit in shared memory
COLUMN_STEP = 64  # in which wider points are multiplied

_SAMPLE = 255  # rows, from which the frame is found
_RADIUS = 16  # of the frame, once scaled. It leaves about as many of float16's binades above as below.
_MOST_DUMMIES = 64  # for one column of codes

_LARGEST = 65504.0  # in float16, as are the next three
_SMALLEST_NORMAL = 2.0**-14
_RELATIVE_ERROR = 1.001 * 2.0**-11  # with a little more, since PyTorch rounds to float32 on the way
_ABSOLUTE_ERROR = 1.001 * 2.0**-25  # of a subnormal number

# NVIDIA does not document how tensor cores round, but it has been measured:
#
#   M. Fasi, N. J. Higham, M. Mikaitis and S. Pranesh, "Numerical behavior of NVIDIA tensor cores",
#   PeerJ Computer Science 7:e330, 2021, and its test suite, tensor-cores-numerical-behavior.
#   F. A. Khattak and M. Mikaitis, "Accurate Models of NVIDIA Tensor Cores", arXiv:2512.07004, 2025, and its
#   models, MATLAB-tensor-core. Both programs are at github.com/north-numerical-computing.
#
# Subnormal inputs are kept, and products of float16 are exact. A block of products and the running sum are
# aligned to the largest of them and truncated, and their sum is truncated to float32. A block has 4 products
# and no guard bit on the V100, 8 and one on the A100, and 16 and two on the H100 and B200. The first is the
# worst: five truncations for four columns, each of less than a unit in the last place of Σ|qᵢxᵢ| ≤ |q||x|.
# That also covers ordinary float32 sums, as in `reopen`.
_LAST_PLACE = 2.0**-23
_TRUNCATIONS_A_COLUMN = 5 / 4
_OTHER_TRUNCATIONS = 8  # for a block that is partly filled, and for subtracting from the half norm
_FLOAT64_ERROR = 2.0**-30  # of a squared length: far more than all the steps in float64 lose together


class Rounded(NamedTuple):
    """Points in float16, with each one's length and its distance from where it was before rounding."""

    points: torch.Tensor
    lengths: torch.Tensor
    errors: torch.Tensor


class Rounding:
    """The map from a space's points to float16. The bulk of the rows sets it, so no outlier coarsens it."""

    def __init__(self, space: Space, card: torch.device) -> None:
        n_numbers = space.n_numbers
        sample = on_host(space.points[:: len(space.points) // _SAMPLE + 1])
        frame = find_frame(space._replace(points=sample))
        self._unit = _RADIUS / frame.radius
        self._n_numbers = n_numbers
        self._centre = upload(frame.centre, card)
        self._factors = upload(space.scale[:n_numbers] * self._unit, card)

        # A code has the dummy of its remainder. There is one to spare for -1, which is any new level.
        largest_codes = on_host(space.points[:, n_numbers:]).max(axis=0)
        counts = np.clip(largest_codes + 2, 2, _MOST_DUMMIES).astype(np.int64)
        sources = np.repeat(np.arange(n_numbers, len(space.scale)), counts)
        remainders = np.arange(len(sources)) - np.repeat(np.cumsum(counts) - counts, counts)
        self._sources = upload(sources, card)
        self._divisors = upload(np.repeat(counts, counts), card)
        self._remainders = upload(remainders, card)
        self._heights = upload(space.scale[sources] * self._unit / math.sqrt(2), card)

        self.width = n_numbers + len(sources)
        if self.width <= WIDEST_TILE:
            self.padded_width = max(16, 1 << (self.width - 1).bit_length())
        else:
            self.padded_width = math.ceil(self.width / COLUMN_STEP) * COLUMN_STEP

    @property
    def scratch_bytes(self) -> int:
        """The most memory that rounding takes for each point."""
        return 32 * self.padded_width

    def rounded(self, points: torch.Tensor) -> Rounded:
        """Centre, scale, clip and round some points, and pad them with columns of zeros."""
        moved = (points[:, : self._n_numbers] - self._centre).mul_(self._factors)
        if len(self._sources):
            dummies = points[:, self._sources] % self._divisors == self._remainders
            moved = torch.cat([moved, dummies * self._heights], dim=1)
        moved.clamp_(-_LARGEST, _LARGEST)
        coarse = moved.half()
        lengths = torch.linalg.vector_norm(coarse, dim=1, dtype=torch.float64)
        errors = torch.linalg.vector_norm(moved.sub_(coarse), dim=1)
        padded = torch.nn.functional.pad(coarse, (0, self.padded_width - self.width))
        return Rounded(padded.contiguous(), lengths, errors)

    def highest_estimates(
        self, queries: Rounded, distances: torch.Tensor, longest: torch.Tensor, worst_error: torch.Tensor
    ) -> torch.Tensor:
        """Return for each query the highest estimate that a row within its distance can have.

        `longest` and `worst_error` are the greatest among all rows, and one outlier makes them useless. But
        a row that is near a query is also about as long as the query, which bounds its errors too.
        """
        reach = distances * self._unit
        extent = queries.lengths + queries.errors + reach  # of such a row, before it is rounded
        row_errors = extent * _RELATIVE_ERROR + math.sqrt(self.width) * _ABSOLUTE_ERROR
        row_errors = torch.minimum(row_errors, worst_error)
        row_lengths = torch.minimum(extent + row_errors, longest)
        apart = reach + queries.errors + row_errors  # once both are rounded
        exact = (apart**2 - queries.lengths**2) / 2
        return exact + self.product_errors(queries.lengths, row_lengths) + _FLOAT64_ERROR * extent**2

    def product_errors(self, query_lengths: torch.Tensor, row_lengths: torch.Tensor) -> torch.Tensor:
        """Return the most by which the kernels' estimate differs from the exact one for rounded points."""
        # A product is aligned by its factors' exponents, and a subnormal has that of the smallest normal.
        floor = math.sqrt(self.width) * _SMALLEST_NORMAL
        truncations = _TRUNCATIONS_A_COLUMN * self.width + _OTHER_TRUNCATIONS
        of_product = truncations * (query_lengths + floor) * (row_lengths + floor)
        return _LAST_PLACE * (of_product + row_lengths**2)
