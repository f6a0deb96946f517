"""Put points in k-d order, so that every aligned run of 2ⁱ leaves is a compact cell of space."""

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.search.compiling import inlined, kernel
from nearfit.search.simd import float_bits
from nearfit.search.space import Space
from nearfit.search.threads import in_chunks

_ROW_BITS = 2**32 - 1
_SAMPLE = 16
_CACHED_RUN = 2**13  # runs this short are finished by one thread, while they are in its cache
LEVEL_NS = 3


def spatial_order(space: Space, points: Floats, leaf: int) -> Codes:
    """`leaf` is a power of two. A key holds a coordinate above a row number, so that they move as one."""
    n = len(points)
    keys = np.arange(n)
    run = max(leaf, 1 << (n - 1).bit_length())
    while run > leaf:
        shortest = run // 2 if run > max(_CACHED_RUN, n // 2) or run > 64 * _CACHED_RUN else leaf

        def split(first: int, last: int, run: int = run, shortest: int = shortest) -> None:
            spreads = np.empty(points.shape[1])
            _split(
                points, space.scale, space.n_numbers, keys[first * run : last * run], run, shortest, spreads
            )

        in_chunks(split, -(-n // run), LEVEL_NS * run * (run // shortest - 1).bit_length())
        run = shortest
    return keys.astype(np.int32)


@kernel
def _split(
    points: Floats, scale: Floats, n_numbers: int, keys: Ints, longest: int, shortest: int, spreads: Floats
) -> None:
    """Halve runs of `longest` keys at their median, depth first, until they are `shortest` long."""
    for start in range(0, len(keys), 2 * shortest):
        run = min(longest, start & -start) if start else longest
        while run > shortest:
            cell = keys[start : start + run]
            run //= 2
            if len(cell) > run:
                _read_coordinates(points, cell, _widest_axis(points, scale, n_numbers, cell, spreads))
                _select(cell, run)


@inlined
def _widest_axis(points: Floats, scale: Floats, n_numbers: int, cell: Ints, spreads: Floats) -> int:
    for j in range(len(spreads)):
        spreads[j] = 0.0
    half = len(cell) // 2
    for i in range(0, half, max(1, half // _SAMPLE)):
        a, b = points[cell[i] & _ROW_BITS], points[cell[half + i] & _ROW_BITS]
        for j in range(n_numbers):
            spreads[j] += abs(a[j] - b[j])
        for j in range(n_numbers, len(spreads)):
            spreads[j] += a[j] != b[j]
    widest = 0
    for j in range(len(spreads)):
        if spreads[j] * scale[j] > spreads[widest] * scale[widest]:
            widest = j
    return widest


@inlined
def _median_of_three(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@inlined
def _read_coordinates(points: Floats, cell: Ints, axis: int) -> None:
    # A key has room for 20 bits of mantissa, so coordinates are taken from a point inside the cell.
    first, middle, last = cell[0] & _ROW_BITS, cell[len(cell) // 2] & _ROW_BITS, cell[-1] & _ROW_BITS
    origin = _median_of_three(points[first, axis], points[middle, axis], points[last, axis])
    for i in range(len(cell)):
        row = cell[i] & _ROW_BITS
        pattern = float_bits(points[np.uint64(row), np.uint64(axis)] - origin)
        sortable = pattern ^ ((pattern >> 63) & (2**63 - 1))
        cell[i] = (sortable & ~_ROW_BITS) | row


@inlined
def _select(keys: Ints, count: int) -> None:
    """Move the `count` smallest keys to the front. Pivots are random, so that no order of rows is slow."""
    low, high, noise = 0, len(keys), keys[0]
    while low < count < high:
        noise = noise * 6364136223846793005 + 1442695040888963407
        size = high - low
        a, b = low + (((noise >> 48) & 0xFFFF) * size >> 16), low + (((noise >> 32) & 0xFFFF) * size >> 16)
        pivot = _median_of_three(keys[a], keys[b], keys[low + size // 2])
        below = np.uint64(low)
        for i in range(np.uint64(low), np.uint64(high)):
            key = keys[i]
            keys[i] = keys[below]
            keys[below] = key
            below += np.uint64(key < pivot)
        if count < below:
            high = np.int64(below)
        else:
            low = np.int64(below)
