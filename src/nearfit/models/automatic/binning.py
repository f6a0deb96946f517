"""Choosing the bins: where each number gets its knots, and which levels get a bin.

Knots go by rank, so no far value can crowd the others together. Both sides of a wide gap get a knot (see
`data/pieces.py`), and so do both sides of each jump that some fold found. The networks have a bin for each
common level. Rarer levels, however many, are *rare levels*: only the additive model tells them apart.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.pieces import main_piece, wide_gaps
from nearfit.models.automatic import config
from nearfit.models.automatic.basis import Basis
from nearfit.models.automatic.rows import LearningRows
from nearfit.models.automatic.selection import Selection

_TAIL_WEIGHT = 0.3  # how far the knots lean from even quantiles towards the tails


class Knots(NamedTuple):
    """The knots of one column of numbers."""

    values: Floats
    positions: Floats  # from 0 to 1: like the values, but with wide gaps and far pieces shrunk
    ranks: Floats  # from 0 to 1: how far up the quantiles each is
    pieces: Ints  # the piece that each is in, counted from 0 for the main one

    def steps(self, jumps: Floats | None) -> Floats:
        """Return 0 below each jump and 1 above it, as (knot, jump)."""
        if jumps is None or len(self.values) <= 2:
            return np.empty((len(self.values), 0))
        return (self.values[:, None] >= jumps[:, 1]).astype(float)


class Binning:
    """The bins of every column that some fold selected, and the learning rows expanded into them."""

    def __init__(self, learning: LearningRows, selections: Sequence[Selection]) -> None:
        matrix = learning.rows.matrix
        is_selected = np.isin(learning.columns, np.concatenate([each.columns for each in selections]))
        columns = learning.columns[is_selected].tolist()
        ends_of_parts = {
            j: ends for parts in learning.vectors for j, ends in zip(parts, _shared_ends(matrix[:, parts]))
        }
        n_curved = sum(j < learning.n_numbers and j not in ends_of_parts for j in columns)
        most = config.MOST_KNOTS_IF_LONG if len(matrix) > config.LONG_TABLE else config.MOST_KNOTS
        n_knots = int(np.clip(config.KNOTS_IN_ALL // max(n_curved, 1), config.FEWEST_KNOTS, most))

        self.knots: dict[int, Knots] = {}  # by column of the matrix
        keys, rare_keys = {}, {}
        for j in columns:
            if j >= learning.n_numbers:
                common, rare = _levels(matrix[:, j])
                keys[j] = np.r_[common, np.inf]
                rare_keys[j] = np.r_[rare, np.inf]
                continue
            if j in ends_of_parts:
                self.knots[j] = number_knots(ends_of_parts[j], 1)
            elif j == learning.timeline:
                # The last knot stands for all the future, so it is given more than the last few days.
                last = np.quantile(matrix[:, j], 1 - config.LATEST_SHARE, method="higher")
                self.knots[j] = number_knots(np.minimum(matrix[:, j], last), config.MOST_KNOTS)
            else:
                jumps = [each.jumps[j].ravel() for each in selections if j in each.jumps]
                self.knots[j] = number_knots(matrix[:, j], n_knots, jumps)
            keys[j] = self.knots[j].values

        self.basis = _basis_of(keys, learning.n_numbers)
        self.rare_levels = _basis_of(rare_keys, learning.n_numbers)
        self.expanded = self.basis.expand(matrix)


def number_knots(values: Floats, count: int, extra: Sequence[Floats] = ()) -> Knots:
    """Place about `count` + 1 knots on these values, and also one at each of the `extra` values."""
    distinct, repeats = np.unique(values, return_counts=True)
    gaps = wide_gaps(distinct, repeats)
    chosen = np.arange(len(distinct))
    if len(distinct) > count + 1:
        # A value that most rows have takes one knot, and leaves the others to the rest.
        mass = np.minimum(repeats, max(1, len(values) / count))
        middles = np.cumsum(mass) - mass / 2
        even = np.linspace(0, 1, count + 1)
        levels = (1 - _TAIL_WEIGHT) * even + _TAIL_WEIGHT * (1 - np.cos(np.pi * even)) / 2
        chosen = np.searchsorted(middles, middles[0] + levels * (middles[-1] - middles[0]) - 1e-6)
    plain = distinct[np.unique(np.r_[chosen, gaps, gaps + 1])]
    knots = np.unique(np.concatenate([plain, *extra]))
    ranks = np.interp(knots, plain, np.linspace(0, 1, len(plain)))
    pieces = np.searchsorted(distinct[gaps], knots) - main_piece(gaps, repeats)
    return Knots(knots, _positions(knots, pieces), ranks, pieces)


def _positions(knots: Floats, pieces: Ints) -> Floats:
    """Shrink each wide gap, and each far piece, to at most half the span of the main piece."""
    lengths = np.diff(knots)
    if pieces.any():
        most = (np.ptp(knots[pieces == 0]) or lengths.min()) / 2
        is_gap = np.diff(pieces) != 0
        lengths[is_gap] = most
        for piece in np.unique(pieces[pieces != 0]):
            is_inside = ~is_gap & (pieces[1:] == piece)
            lengths[is_inside] *= most / max(lengths[is_inside].sum(), most)
    positions = np.r_[0, np.cumsum(lengths)]
    return positions / (positions[-1] or 1)


def _shared_ends(parts: Floats) -> Floats:
    """Return two knots for each part of a vector, equally far apart, so that the parts share one scale."""
    low, high = parts.min(axis=0), parts.max(axis=0)
    return (low / 2 + high / 2)[:, None] + np.array([-0.5, 0.5]) * (high - low).max()


def _levels(values: Floats) -> tuple[Floats, Floats]:
    """Return the codes of the common levels and of the rare ones, each in the order in which they appear."""
    codes, first_rows, counts = np.unique(values, return_index=True, return_counts=True)
    appearing = np.argsort(first_rows)
    codes, counts = codes[appearing], counts[appearing]
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    fewest_rows = np.where(ranks < config.INPUT_LEVELS, 2, config.FEWEST_OF_A_LEVEL)
    is_common = (counts >= fewest_rows) & (ranks < config.MOST_COMMON_LEVELS)
    is_common[ranks == 0] = True  # so that the column has a bin for its rare levels to share
    return codes[is_common], codes[~is_common]


def _basis_of(keys: dict[int, Floats], n_numbers: int) -> Basis:
    """Build a basis from each column's knots or codes, given in the order of their bins."""
    keys = {j: values for j, values in keys.items() if len(values) > 1}
    starts = np.cumsum([0, *map(len, keys.values())])
    knots = [np.sort(values) for values in keys.values()]
    bins = [start + np.argsort(values) for start, values in zip(starts, keys.values())]
    columns = np.array(list(keys), np.int64)
    return Basis(
        columns, n_numbers, starts, np.concatenate([[], *knots]), np.concatenate([starts[:0], *bins])
    )
