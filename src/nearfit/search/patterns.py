"""A tree of rows with gaps. Rows that lack the same columns lie together, and each such group in k-d order.

A box bounds only the columns that all its rows have, or that all lack. With gaps scattered at random, a plain
k-d tree would have none of those.
"""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints, Singles
from nearfit.runtime.simd import aligned
from nearfit.search.duplicates import find_copies
from nearfit.search.ordering import Placing, spatial_order

RUN = 32  # rows to a leaf, and boxes to a node
PADDING = -1  # in place of a row, where a leaf is not full


class Runs(NamedTuple):
    """Rows in leaves, and perhaps boxes above them. Lane c of a level's node i is node RUN × i + c below."""

    rows: Ints  # in each place of the leaves
    points: Floats  # (place, column), with NaN for gaps
    cells: Singles  # (leaf, column, RUN): the points' coordinates
    is_uniform: Bools  # for each leaf, whether all its rows lack the same columns
    can_fill: Ints  # (kind of gap, leaves and then nodes): a bit for each lane that has a value to give
    boxes: Singles  # (node, column, low or high, RUN): NaN if no row has the column, unbounded if some do not
    level_starts: Ints  # where each level's nodes begin in `boxes`, the lowest level first


def in_leaves(points: Floats, coordinates: Singles, can_fill: Bools, rows: Ints) -> Runs:
    """Lay out these rows in leaves, with no boxes."""
    rows = _padded(rows, PADDING)
    cells = coordinates[rows]
    cells[rows == PADDING] = np.nan
    flags = _as_bits(can_fill[:, rows] & (rows != PADDING))
    is_gap = np.isnan(cells).reshape(len(rows) // RUN, RUN, -1)
    is_uniform = ((is_gap == is_gap[:, :1]) | (rows == PADDING).reshape(-1, RUN, 1)).all(axis=(1, 2))
    no_boxes = np.empty((0, coordinates.shape[1], 2, RUN), np.float32)
    return Runs(rows, points[rows], _in_runs(cells), is_uniform, flags, no_boxes, np.empty(0, np.int64))


def build_tree(placing: Placing, points: Floats, coordinates: Singles, can_fill: Bools) -> Runs:
    """Lay out all the rows in leaves by their patterns of gaps, with levels of boxes above them."""
    leaves = in_leaves(points, coordinates, can_fill, pattern_order(placing, coordinates))
    is_gap = np.isnan(leaves.cells) & (leaves.rows != PADDING).reshape(-1, 1, RUN)
    has_gap = is_gap.any(axis=2)
    lows = np.fmin.reduce(leaves.cells, axis=2)
    highs = np.fmax.reduce(leaves.cells, axis=2)
    levels: list[Singles] = []
    flags = [leaves.can_fill]
    while not levels or len(lows) > 1:
        sides = np.stack([lows, highs], axis=2)
        sides[has_gap & ~np.isnan(lows)] = -np.inf, np.inf
        levels.append(_padded(sides, np.nan))
        flags.append(_as_bits(_padded(flags[-1].T != 0, False).T))
        starts = np.arange(0, len(lows), RUN)
        has_gap = np.logical_or.reduceat(has_gap, starts)
        lows = np.fmin.reduceat(lows, starts)
        highs = np.fmax.reduceat(highs, starts)
    level_starts = np.cumsum([0, *(len(level) // RUN for level in levels[:-1])])
    boxes = _in_runs(np.concatenate(levels))
    return leaves._replace(can_fill=np.hstack(flags), boxes=boxes, level_starts=level_starts)


def pattern_order(placing: Placing, coordinates: Singles) -> Ints:
    """Return the rows in the order of the leaves, with PADDING where a leaf is not full."""
    is_gap = np.isnan(coordinates)
    as_placed = placing._replace(centre=np.zeros_like(placing.centre), steps=np.ones_like(placing.steps))
    cells = []
    for rows in _groups(is_gap):
        if len(rows) > RUN:
            known = coordinates[rows].astype(np.float64)
            known[:, is_gap[rows].any(axis=0)] = 0
            rows = rows[spatial_order(as_placed, known, RUN, np.float32).rows[: len(rows)]]
        cells += _whole_cells(_padded(rows, PADDING))
    # With the largest first, each cell starts at a multiple of its size, and so no node straddles two.
    return np.concatenate(sorted(cells, key=len, reverse=True))


def _groups(is_gap: Bools) -> list[Ints]:
    """Return the rows of each pattern that fills half a leaf, and then all the others, sorted by pattern."""
    pattern_of_row = find_copies(np.packbits(is_gap, axis=1).astype(np.float64)).point_of_row
    sizes = np.bincount(pattern_of_row)
    is_common = sizes >= RUN // 2
    common = np.flatnonzero(is_common[pattern_of_row])
    common = common[np.argsort(pattern_of_row[common], kind="stable")]
    rare = np.flatnonzero(~is_common[pattern_of_row])
    rare = rare[np.lexsort(np.packbits(is_gap[rare], axis=1).T[::-1])]
    return np.split(np.concatenate([common, rare]), np.cumsum(sizes[is_common]))


def _whole_cells(rows: Ints) -> list[Ints]:
    """Split rows that are in k-d order into cells whose sizes are powers of two."""
    cells = []
    while len(rows):
        size = 1 << (len(rows).bit_length() - 1)
        cells.append(rows[:size])
        rows = rows[size:]
    return cells


def _padded(values: np.ndarray, filler: float) -> np.ndarray:
    """Lengthen the first axis to whole runs."""
    padding = np.full((-len(values) % RUN, *values.shape[1:]), filler, values.dtype)
    return np.concatenate([values, padding])


def _in_runs(values: Singles) -> Singles:
    """Turn (run × RUN, ...) into (run, ..., RUN)."""
    runs = aligned((len(values) // RUN, *values.shape[1:], RUN), np.float32)
    runs[:] = np.moveaxis(values.reshape(-1, RUN, *values.shape[1:]), 1, -1)
    return runs


def _as_bits(flags: Bools) -> Ints:
    """Turn (kind, run × RUN) into (kind, run), with a run's first flag in the lowest bit."""
    packed = np.ascontiguousarray(np.packbits(flags, axis=1, bitorder="little"))
    return packed.view("<u4").astype(np.int64)
