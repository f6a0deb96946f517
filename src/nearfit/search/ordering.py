"""Put points in k-d order, so that every aligned run of 2ⁱ leaves is a compact cell of space.

Points are stored by column, and whole columns move with each split, a vector at a time.
"""

from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats
from nearfit.runtime.compiling import inlined, kernel
from nearfit.runtime.simd import (
    LANES,
    absolute,
    aligned,
    bits,
    count_bits,
    load,
    pack,
    read,
    store,
    summed,
    where,
)
from nearfit.runtime.threads import in_chunks
from nearfit.search.frame import Frame
from nearfit.search.sieve import TRIALS, trial_at
from nearfit.search.space import Space

_LARGEST_SINGLE = 1e18  # its square fits a float32
_CACHED_RUN = 2**13  # runs this short are finished by one thread, while they are in its cache


class Placing(NamedTuple):
    """Coordinates are (x − centre) × steps, clipped at ±`largest`, and their gaps count times `weights`."""

    centre: Floats
    steps: Floats
    weights: Floats
    largest: float
    n_numbers: int  # the other columns are codes, whose gap is 1 if they differ
    n_scaled: int  # the first so many have a weight of 1


def placing_in(space: Space, frame: Frame | None) -> Placing:
    """Without a frame, coordinates are the rows' own, so that nothing is rounded."""
    centre, steps, n_numbers = np.zeros(len(space.scale)), np.ones(len(space.scale)), space.n_numbers
    if frame is None:
        return Placing(centre, steps, space.scale, np.inf, n_numbers, 0)
    weights = space.scale / frame.radius
    centre[:n_numbers], steps[:n_numbers], weights[:n_numbers] = frame.centre, weights[:n_numbers], 1
    return Placing(centre, steps, weights.clip(max=_LARGEST_SINGLE), _LARGEST_SINGLE, n_numbers, n_numbers)


class Ordered(NamedTuple):
    columns: Any  # (column, place), float32 or float64, and padded with NaN
    rows: Codes


def order_ns(n: int, width: int, leaf: int) -> float:
    return n * (_level_ns(width) * (n // leaf).bit_length() + 1.5 * width)


def _level_ns(width: int) -> float:
    return 0.9 + 0.2 * width


def spatial_order(placing: Placing, points: Floats, leaf: int, dtype: Any) -> Ordered:
    """`leaf` is a power of two, and at least TRIALS."""
    n, width = points.shape
    padded = -(-n // leaf) * leaf
    stride = padded | TRIALS  # an odd multiple, or the columns would share cache sets
    out = Ordered(aligned((width, stride), dtype), np.arange(stride, dtype=np.int32))
    out.columns[:, n:] = np.nan
    in_chunks(lambda start, stop: _fill_columns(placing, points, start, stop, out.columns), n, 1.5 * width)
    run = max(leaf, 1 << (n - 1).bit_length())
    while run > leaf:
        shortest = run // 2 if run > max(_CACHED_RUN, n // 2) or run > 64 * _CACHED_RUN else leaf

        def split(first: int, last: int, run: int = run, shortest: int = shortest) -> None:
            spare = np.empty((2, min(run, padded) + 2 * TRIALS), dtype)
            masks = np.empty(run // LANES, np.int32)
            cells = first * run, min(n, last * run), run, shortest
            _split(placing, out, cells, spare, spare[0].view(np.int32), masks)

        in_chunks(split, -(-n // run), _level_ns(width) * run * (run // shortest - 1).bit_length())
        run = shortest
    return out


@inlined
def coordinate(placing: Placing, value: float, j: int) -> float:
    """Clipping brings points no farther apart, so it makes no estimate too high."""
    return min(max((value - placing.centre[j]) * placing.steps[j], -placing.largest), placing.largest)


@inlined
def unequal(gaps: Any) -> Any:
    return where(gaps != 0, 1, gaps)


@kernel
def _fill_columns(placing: Placing, points: Floats, start: int, stop: int, columns: Any) -> None:
    for first in range(start, stop, 128):
        block = points[first : min(stop, first + 128)]
        for j in range(len(columns)):
            column = columns[j, first:]
            for i in range(len(block)):
                column[i] = coordinate(placing, block[i, j], j)


@kernel
def _split(
    placing: Placing,
    out: Ordered,
    cells: tuple[int, int, int, int],
    spare: Any,
    spare_rows: Codes,
    masks: Codes,
) -> None:
    """Halve runs of `longest` points at their median, depth first, until they are `shortest` long."""
    first, last, longest, shortest = cells
    for start in range(first, last, 2 * shortest):
        run = min(longest, start & -start) if start else longest
        while run > shortest:
            size, run = min(run, last - start), run // 2
            if size > run:
                values = out.columns[_widest_axis(placing, out.columns, start, size), start:]
                _mark_lowest(values, size, run, spare, masks)
                _move_marked(out.rows[start:], size, masks, spare_rows)
                for j in range(len(out.columns)):
                    _move_marked(out.columns[j, start:], size, masks, spare[0])


@inlined
def _widest_axis(placing: Placing, columns: Any, start: int, size: int) -> int:
    half, widest, most = size // 2, 0, -1.0
    for j in range(len(columns)):
        column = columns[j, start:]
        gaps = load(column, 0, LANES) * 0
        for at in range(0, half - LANES + 1, max(LANES, half // 4)):
            gap = absolute(load(column, at, LANES) - load(column, at + half, LANES))
            gaps += gap if j < placing.n_numbers else unequal(gap)
        spread = summed(gaps) * placing.weights[j]
        widest, most = j if spread > most else widest, max(spread, most)
    return widest


@inlined
def _mark_lowest(values: Any, size: int, count: int, spare: Any, masks: Codes) -> None:
    """Set a bit for exactly `count` values, none of them above any other."""
    median, n_equal = _select(values, size, count, spare)
    for at in range(0, size, LANES):
        some = load(values, at, LANES)
        marked, equal = bits(some < median), bits(some == median) if n_equal else 0
        while equal and n_equal:
            marked, equal, n_equal = marked | (equal & -equal), equal & (equal - 1), n_equal - 1
        masks[at // LANES] = marked


@inlined
def _select(values: Any, size: int, place: int, spare: Any) -> tuple[Any, int]:
    """The value at `place`, counting from 1, and how many of the places up to there have that value."""
    lows, highs, noise = spare[0], spare[1], size
    while size > TRIALS:
        # Pivots are random, so that no order of rows is slow.
        noise = noise * 6364136223846793005 + 1442695040888963407
        a = read(values, (noise >> 48 & 0xFFFF) * size >> 16)
        b = read(values, (noise >> 32 & 0xFFFF) * size >> 16)
        pivot = max(min(a, b), min(max(a, b), read(values, size // 2)))
        n_low = n_high = 0
        for at in range(0, size, LANES):
            some = load(values, at, LANES)
            low, high = bits(some < pivot), bits(some > pivot)
            store(lows, n_low, pack(some, low))
            store(highs, n_high, pack(some, high))
            n_low, n_high = n_low + count_bits(low), n_high + count_bits(high)
        if n_low < place <= size - n_high:
            return pivot, place - n_low
        is_low = place <= n_low
        values, size, place = (
            lows if is_low else highs,
            n_low if is_low else n_high,
            place - (0 if is_low else size - n_high),
        )
        store(values, size, load(values, 0, TRIALS) * np.nan)
    median = trial_at(values, size, place, lows)
    return median, place - count_bits(bits(load(values, 0, TRIALS) < median))


@inlined
def _move_marked(values: Any, size: int, masks: Codes, spare: Any) -> None:
    """To the front, keeping the order on both sides, so that padding stays last."""
    n_low = n_high = 0
    for at in range(0, size, LANES):
        some, marked = load(values, at, LANES), read(masks, at // LANES)
        store(values, n_low, pack(some, marked))
        store(spare, n_high, pack(some, ~marked))
        n_low, n_high = n_low + count_bits(marked), n_high + LANES - count_bits(marked)
    for at in range(0, n_high, LANES):
        store(values, n_low + at, load(spare, at, LANES))
