"""Exact search among rows with gaps: for each gap, the nearest rows that can fill it.

Distance is a mean over the columns that both rows have. That is no metric, so nothing can be pruned, and
every row is measured: once for a query, however many gaps it has and however they are patterned.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.runtime.compiling import inlined, kernel
from nearfit.runtime.simd import absolute, aligned, bits, load, lowest_bit, read, splat, store, where
from nearfit.search.space import EPSILON

_RUN = 32
_TOGETHER = 8  # queries that meet each run of rows while it is in the cache
_ROOM = 2**15  # donors handed over at once, unless one gap has more


class Queries(NamedTuple):
    """As (query, column). A column of weight 0, as a missing one must be, is passed over."""

    values: Floats
    scales: Floats  # of a difference
    weights: Floats  # in the mean
    rounding: Floats  # for each query, how far apart two equal distances may come out
    doubt: float  # added to a row's total, times the share of the weight that is in its gaps


class Donors(NamedTuple):
    """One entry for each gap and row, by gap. Rows that tie for a gap's last place share it."""

    gaps: Ints
    rows: Ints
    distances: Floats
    shares: Floats


class PartialSearcher:
    """`points` has NaN for gaps, and codes after `n_numbers` columns. `power` is 1 or 2.

    `can_fill` says, for each kind of gap, which rows have a value for it.
    """

    def __init__(self, points: Floats, n_numbers: int, power: float, can_fill: Bools) -> None:
        (n, width), n_runs = points.shape, -(-len(points) // _RUN)
        padded = np.vstack([points, np.full((n_runs * _RUN - n, width), np.nan)])
        self._runs = aligned((n_runs, width, _RUN))
        self._runs[:] = padded.reshape(n_runs, _RUN, width).transpose(0, 2, 1)
        flags = np.pad(can_fill, ((0, 0), (0, n_runs * _RUN - n)))
        self._can_fill = np.packbits(flags, axis=1, bitorder="little").view("<u4").astype(np.int64, order="C")
        self._n_numbers, self._is_squared = n_numbers, power == 2

    def donors(self, queries: Queries, owners: Ints, kinds: Ints, k: int) -> Iterator[Donors]:
        """For gaps given by their query, in ascending order, and their kind. A block overwrites the last."""
        n, n_together = len(self._runs) * _RUN, min(_TOGETHER, self._runs.shape[1] // 4 + 1)
        totals, best, start = aligned((n_together, n)), np.empty(k), 0
        out = Donors(*np.empty((2, n + _ROOM), np.int64), *np.empty((2, n + _ROOM)))
        rows = (self._runs, self._can_fill, self._n_numbers, self._is_squared)
        while start < len(owners):
            start, count = _search(*rows, queries, owners, kinds, start, totals, best, out)
            yield Donors._make(values[:count] for values in out)


@kernel
def _search(
    runs: Floats,
    can_fill: Ints,
    n_numbers: int,
    is_squared: bool,
    queries: Queries,
    owners: Ints,
    kinds: Ints,
    start: int,
    totals: Floats,
    best: Floats,
    out: Donors,
) -> tuple[int, int]:
    """Until `out` might not hold another gap's donors. Gives the next gap, and the number of entries."""
    gap, count, first = start, 0, owners[start]
    while gap < len(owners) and count + totals.shape[1] <= len(out.rows):
        q = owners[gap]
        if gap == start or q >= first + len(totals):
            first = q
            for run in range(len(runs)):
                for i in range(min(len(totals), len(queries.values) - first)):
                    found = _measure(runs, run, n_numbers, is_squared, queries, first + i)
                    store(totals, i * totals.shape[1] + run * _RUN, found)
        rounding = (queries.rounding[q], 1 + (8 + 2 * runs.shape[1]) * EPSILON, is_squared)
        stop = _shortlist(totals[q - first], can_fill[kinds[gap]], best, rounding, out.rows, count)
        count = _share(totals[q - first], best, rounding, gap, out, count, stop)
        gap += 1
    return gap, count


@inlined
def _measure(runs: Floats, run: int, n_numbers: int, is_squared: bool, queries: Queries, q: int) -> Any:
    """The totals of a run of rows. One that shares no column with the query gets NaN."""
    total, shared, whole, width = splat(0.0, _RUN), splat(0.0, _RUN), 0.0, runs.shape[1]
    for j in range(width):
        weight = read(queries.weights, q * width + j)
        if weight:
            value, scale = read(queries.values, q * width + j), read(queries.scales, q * width + j)
            cells = load(runs, (run * width + j) * _RUN, _RUN)
            if j < n_numbers:
                difference = (cells - value) * scale
            else:
                difference = where(cells != value, splat(scale, _RUN), 0.0)
            size = difference * difference if is_squared else absolute(difference)
            is_present = cells == cells
            total = where(is_present, total + size, total)
            shared = where(is_present, shared + weight, shared)
            whole += weight
    return total / shared + (shared - whole) * (-queries.doubt / whole)


@inlined
def _tied_with(total: float, rounding: tuple[float, float, bool]) -> float:
    """The largest total that ties with this one."""
    tolerance, stretch, is_squared = rounding
    return (np.sqrt(total) * stretch + tolerance) ** 2 if is_squared else total * stretch + tolerance


@inlined
def _shortlist(
    totals: Floats, can_fill: Ints, best: Floats, rounding: tuple[float, float, bool], rows: Ints, count: int
) -> int:
    """Add the rows that were among the nearest when they were met, and leave the least totals in `best`."""
    bound = np.inf
    for place in range(len(best)):
        best[place] = np.inf
    for run in range(len(can_fill)):
        near = bits(load(totals, run * _RUN, _RUN) <= bound) & read(can_fill, run)
        while near:
            row = run * _RUN + lowest_bit(near)
            near &= near - 1
            rows[count], total, place = row, totals[row], len(best) - 1
            count += total <= bound
            if total < best[place]:
                while place and total < best[place - 1]:
                    best[place] = best[place - 1]
                    place -= 1
                best[place] = total
                bound = _tied_with(best[-1], rounding)
    return count


@inlined
def _share(
    totals: Floats,
    best: Floats,
    rounding: tuple[float, float, bool],
    gap: int,
    out: Donors,
    first: int,
    stop: int,
) -> int:
    """Keep those of the shortlist that have a place."""
    last, count, n_nearer = best[-1], first, 0
    bound, (_, _, is_squared) = _tied_with(last, rounding), rounding
    for entry in range(first, stop):
        row = out.rows[entry]
        if totals[row] <= bound:
            is_nearer = _tied_with(totals[row], rounding) < last
            out.gaps[count], out.rows[count], out.shares[count] = gap, row, is_nearer
            out.distances[count] = np.sqrt(totals[row]) if is_squared else totals[row]
            count += 1
            n_nearer += is_nearer
    for entry in range(first, count):
        out.shares[entry] = out.shares[entry] or min(1.0, (len(best) - n_nearer) / (count - first - n_nearer))
    return count
