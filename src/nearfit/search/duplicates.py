"""Rows that are equal, found once so that a search meets each point once."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.runtime.compiling import inlined, kernel
from nearfit.runtime.simd import float_bits
from nearfit.runtime.threads import in_chunks
from nearfit.search.space import NO_ROW

_GOLDEN = -0x61C8864680B583EB  # 2⁶⁴ over the golden ratio, a multiplier that spreads bits well
_WORTH_MERGING = 3  # copies of the typical row


class Copies(NamedTuple):
    """Distinct points, numbered in order of first appearance."""

    point_of_row: Ints
    first_rows: Ints
    next_rows: Ints  # the next row with the same point, or NO_ROW


def as_cells(matrix: Any) -> Floats:
    """A dense matrix as it is. For a sparse one, 104 bits for each row, which only equal rows share."""
    if isinstance(matrix, np.ndarray):
        return matrix
    return np.column_stack(
        [sparse_keys(matrix, mixed(2 * matrix.indices.astype(np.int64) + i)) for i in (0, 1)]
    )


def sparse_keys(matrix: Any, salts: Ints) -> Floats:
    """A hash of each row, from a salt for each stored value."""
    sums = np.zeros(matrix.shape[0], np.int64)
    _hash_lines(matrix.indptr.astype(np.int64), np.ascontiguousarray(matrix.data), salts, sums)
    return (sums >> 12).astype(np.float64)


def find_copies(matrix: Floats) -> Copies:
    matrix = as_cells(matrix)
    n = len(matrix)
    hashes, point_of_row, first_rows, next_rows = (np.empty(n, np.int64) for _ in range(4))
    in_chunks(lambda start, stop: _hash(matrix[start:stop], hashes[start:stop]), n, 2 + matrix.shape[1] / 2)
    last_rows = np.full(1 << (2 * n).bit_length(), -1, np.int32)
    count = _link(matrix, hashes, last_rows, Copies(point_of_row, first_rows, next_rows))
    return Copies(point_of_row, first_rows[:count].copy(), next_rows)


def is_crowded(matrix: Floats) -> bool:
    """Whether rows have enough copies to be worth merging, judged by the equal pairs in a sample."""
    n = len(matrix)
    if n < 256:
        return False
    size = min(n, 4 * math.isqrt(n))
    rows = np.unique(mixed(np.arange(size)) % n)
    counts = np.bincount(find_copies(matrix[rows]).point_of_row)
    return 1 + int(counts @ (counts - 1)) * n / len(rows) ** 2 > _WORTH_MERGING


def rows_of_points(copies: Copies, distances: Floats, points: Ints, k: int) -> tuple[Floats, Ints]:
    """The k nearest rows, from the k nearest points, or from all when there are fewer."""
    row_distances, rows = np.empty((len(points), k)), np.empty((len(points), k), np.int64)

    def run(start: int, stop: int) -> None:
        part, heads = slice(start, stop), np.empty(points.shape[1], np.int64)
        _expand(copies, distances[part], points[part], row_distances[part], rows[part], heads)

    in_chunks(run, len(points), 10 * k)
    return row_distances, rows


def mixed(values: Ints) -> Ints:
    """Scramble integers, so that similar ones share no pattern."""
    for _ in range(2):
        values = (values ^ (values >> 32)) * _GOLDEN + 1
    return values ^ (values >> 29)


@inlined
def cell_hash(value: float, salt: int) -> int:
    pattern = float_bits(value + 0.0) + salt  # adding 0 turns −0 into 0
    pattern = (pattern ^ (pattern >> 32)) * _GOLDEN + 1
    pattern = (pattern ^ (pattern >> 29)) * _GOLDEN
    return pattern ^ (pattern >> 32)


@kernel
def _hash(matrix: Floats, hashes: Ints) -> None:
    for i in range(len(matrix)):
        total = 0
        for j in range(matrix.shape[1]):
            total += cell_hash(matrix[i, j], j * _GOLDEN)
        hashes[i] = total


@kernel
def _hash_lines(starts: Ints, values: Floats, salts: Ints, sums: Ints) -> None:
    for i in range(len(sums)):
        total = 0
        for entry in range(starts[i], starts[i + 1]):
            total += cell_hash(values[entry], salts[entry])
        sums[i] = total


@inlined
def _are_equal(a: Floats, b: Floats) -> bool:
    differences = 0
    for j in range(len(a)):
        differences += a[j] != b[j]
    return differences == 0


@kernel
def _link(matrix: Floats, hashes: Ints, last_rows: Codes, copies: Copies) -> int:
    count, mask = 0, len(last_rows) - 1
    for row in range(len(matrix)):
        slot = (hashes[row] * _GOLDEN >> 24) & mask
        last = last_rows[slot]
        while last >= 0 and not (hashes[last] == hashes[row] and _are_equal(matrix[last], matrix[row])):
            slot = (slot + 1) & mask
            last = last_rows[slot]
        if last < 0:
            copies.point_of_row[row], copies.first_rows[count] = count, row
            count += 1
        else:
            copies.point_of_row[row], copies.next_rows[last] = copies.point_of_row[last], row
        last_rows[slot], copies.next_rows[row] = row, NO_ROW
    return count


@kernel
def _expand(
    copies: Copies, distances: Floats, points: Ints, row_distances: Floats, rows: Ints, heads: Ints
) -> None:
    """Points that are equally far take turns, by the number of their next row."""
    width = points.shape[1]
    for q in range(len(points)):
        for i in range(width):
            heads[i] = NO_ROW if points[q, i] == NO_ROW else copies.first_rows[points[q, i]]
        first = 0
        for place in range(rows.shape[1]):
            while first < width - 1 and heads[first] == NO_ROW:
                first += 1
            best, other = first, first + 1
            # Tied points come in the order of their first rows, so none after an unused one can be next.
            while other < width and distances[q, other] == distances[q, first] and points[q, other] != NO_ROW:
                best = other if heads[other] < heads[best] else best
                other = width if heads[other] == copies.first_rows[points[q, other]] else other + 1
            row = rows[q, place] = heads[best]
            row_distances[q, place] = np.inf if row == NO_ROW else distances[q, best]
            heads[best] = NO_ROW if row == NO_ROW else copies.next_rows[row]
