"""Quantiles, moments and samples of rows that are spread over partitions, without collecting the rows.

Quantiles are exact, and take two passes. The quantile at level q of n values is at rank r = (n - 1) q.

1. Each partition sorts a column and sends every s-th value, as a *sketch*. Counting s for each of those
   undercounts the values below any point by at most s - 1, so the joined sketches give two values that must
   *bracket* rank r.
2. Each partition counts its values below the bracket, and sends those inside it: about one in five hundred.

A sample is the rows at even steps in the order of their keys, which are hashes of their values. So it depends
on the rows alone, and not on how they are partitioned. Sorting all the keys would take a shuffle; instead:

1. Count the keys in each of about a million *buckets*, by their leading bits. Running totals of the counts
   show which bucket holds each wanted rank.
2. Collect the keys of those buckets alone, and find the key at each rank.
3. Fetch the rows that have those keys.

Moments are joined by the parallel formula for a variance. With n[i] rows of mean m[i] in partition i, whose
squared deviations from m[i] sum to S[i], the whole has mean m and S = sum of S[i] + n[i] (m[i] - m)².
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from nearfit.arrays import Floats, Ints
from nearfit.dask.partitions import fold, task
from nearfit.data.dataset import Dataset, evenly, positions_in
from nearfit.data.ordering import cell_keys, ranks_among_equals, row_keys
from nearfit.data.source import RowSource, interpolated_quantiles, tallied
from nearfit.search.matrices import column_moments

_SKETCH_SIZE = 1024  # the most values of a column that one partition sends in the first pass
_BUCKET_SHIFT = 44  # leaves 20 bits of a key, so about a million buckets
_MAX_DISTINCT = 50_000  # the distinct rows that are collected, to look for copies among

Columns = Callable[[Any], Floats]  # from a part to its (row, column) matrix


# Quantiles.


class Sketch(NamedTuple):
    """A sketch has evenly spaced values from the sorted column of each of some partitions."""

    values: Floats
    steps: Ints  # how many of the column's values each one stands for: itself and those just below it
    slack: int  # how far the steps may undercount the values below any point
    n: int  # the number of the column's values, without NaN


class Bracket(NamedTuple):
    """A quantile, and the two values that it is interpolated between, lie from `low` to `high`."""

    low: float
    high: float
    rank: float  # of the quantile among the sorted values, from 0; negative if there are none


class Tally(NamedTuple):
    """A tally counts a column's values below a bracket, and each of its values inside."""

    n_below: int
    values: Floats
    counts: Ints


def quantiles(parts: Sequence[Delayed], columns: Columns, levels: Sequence[float]) -> Floats:
    """Return the (level, column) quantiles, as `np.nanquantile` does. A column with no value has NaN."""
    sketches = fold(parts, partial(_sketches, columns), _joined_sketches)
    brackets = task(partial(_brackets, levels), sketches).compute()
    tallies = fold(parts, partial(_tallies, columns, brackets), _joined_tallies)
    found = task(partial(_quantiles_in_brackets, brackets), tallies).compute()
    return np.reshape(found, (-1, len(levels))).T


def _sketches(columns: Columns, part: Any) -> list[Sketch]:
    """Return a sketch of each column of one partition."""
    sketches = []
    for column in columns(part).T:
        ascending = np.sort(column[~np.isnan(column)])
        step = len(ascending) // _SKETCH_SIZE + 1
        values = ascending[step - 1 :: step].copy()  # a view would keep the whole column in memory
        sketches.append(Sketch(values, np.full(len(values), step), step - 1, len(ascending)))
    return sketches


def _joined_sketches(by_part: list[list[Sketch]]) -> list[Sketch]:
    joined = []
    for of_column in zip(*by_part):
        values, steps, slacks, sizes = zip(*of_column)
        joined.append(Sketch(np.hstack(values), np.hstack(steps), sum(slacks), sum(sizes)))
    return joined


def _brackets(levels: Sequence[float], sketches: list[Sketch]) -> list[list[Bracket]]:
    """Return, for each column, a bracket for each level."""
    return [[_bracket(sketch, level) for level in levels] for sketch in sketches]


def _bracket(sketch: Sketch, level: float) -> Bracket:
    rank = (sketch.n - 1) * level if sketch.n else -1
    order = np.argsort(sketch.values)
    bounds = np.r_[-np.inf, sketch.values[order], np.inf]
    # At least covered[i] values are at or below bounds[i], and at most covered[i - 1] + slack are below it.
    covered = np.r_[0, np.cumsum(sketch.steps[order])]
    low = min(np.searchsorted(covered, int(rank) - sketch.slack, "right"), len(order))
    high = np.searchsorted(covered, int(rank) + 2)  # ranks start at 0, and the next value is needed too
    return Bracket(bounds[low], bounds[high], rank)


def _tallies(columns: Columns, brackets: list[list[Bracket]], part: Any) -> list[Tally]:
    """Return one partition's tally for each bracket, column after column."""
    tallies = []
    for strided, of_column in zip(columns(part).T, brackets):
        column = np.ascontiguousarray(strided)
        for bracket in of_column:
            n_below = int(np.count_nonzero(column < bracket.low))
            is_inside = (column >= bracket.low) & (column <= bracket.high)
            values, counts = np.unique(column[is_inside], return_counts=True)
            tallies.append(Tally(n_below, values, counts))
    return tallies


def _joined_tallies(by_part: list[list[Tally]]) -> list[Tally]:
    joined = []
    for of_bracket in zip(*by_part):
        n_below, values, counts = zip(*of_bracket)
        joined.append(Tally(sum(n_below), np.hstack(values), np.hstack(counts)))
    return joined


def _quantiles_in_brackets(brackets: list[list[Bracket]], tallies: list[Tally]) -> list[float]:
    ranks = (bracket.rank for of_column in brackets for bracket in of_column)
    return [np.nan if rank < 0 else _value_at(rank, tally) for rank, tally in zip(ranks, tallies)]


def _value_at(rank: float, tally: Tally) -> float:
    """Return the quantile at a fractional rank, from the tally of a bracket that holds it."""
    order = np.argsort(tally.values)
    covered = tally.n_below + np.cumsum(tally.counts[order])
    either_side = np.searchsorted(covered, [np.floor(rank), np.ceil(rank)], "right")
    ends = tally.values[order[either_side]]
    return float(interpolated_quantiles(ends, np.array(rank)))


# Samples.


def sample(source: RowSource, count: int) -> Dataset:
    """Return up to `count` rows, at even steps in the order of their keys."""
    if len(source) <= count:
        return source.fold(lambda rows: rows, Dataset.joined)
    # Each column is salted with a hash of its values, so that the order of the columns plays no part.
    salts = source.total(lambda rows: np.array([cell_keys(column).sum() for column in rows.matrix.T]))
    keys = _keys_at_ranks(source, salts, evenly(len(source), count))
    pick = partial(_rows_with_keys, salts, *_counted(keys))
    return source.fold(pick, lambda parts: pick(Dataset.joined(parts)))


def _keys_at_ranks(source: RowSource, salts: Ints, ranks: Ints) -> Ints:
    """Return the keys that would be at these ranks if all the rows' keys were sorted."""
    buckets, sizes = source.fold(lambda rows: _counted(row_keys(rows, salts) >> _BUCKET_SHIFT), tallied)
    bucket_of_rank = np.searchsorted(np.cumsum(sizes), ranks, "right")
    wanted_buckets = buckets[bucket_of_rank]

    def wanted_keys(rows: Dataset) -> tuple[Ints, Ints]:
        keys = row_keys(rows, salts)
        return _counted(keys[np.isin(keys >> _BUCKET_SHIFT, wanted_buckets)])

    keys, counts = source.fold(wanted_keys, tallied)

    # Among the keys that were collected, a rank is lower by the rows of the skipped buckets before its own.
    is_wanted = np.isin(np.arange(len(sizes)), bucket_of_rank)
    n_skipped = np.cumsum(np.where(is_wanted, 0, sizes))
    ranks_in_collected = ranks - n_skipped[bucket_of_rank]
    return keys[np.searchsorted(np.cumsum(counts), ranks_in_collected, "right")]


def _rows_with_keys(salts: Ints, keys: Ints, counts: Ints, rows: Dataset) -> Dataset:
    """Return the first `counts[i]` rows that have `keys[i]`, for each i. The keys must be ascending."""
    key_of_row = positions_in(keys, row_keys(rows, salts))
    found = np.flatnonzero(key_of_row >= 0)
    found = found[np.argsort(key_of_row[found], kind="stable")]
    is_wanted = ranks_among_equals(key_of_row[found]) < counts[key_of_row[found]]
    return rows.take(found[is_wanted])


def _counted(keys: Ints) -> tuple[Ints, Ints]:
    """Return the distinct keys, ascending, and how often each occurs."""
    return np.unique(keys, return_counts=True)


def distinct(source: RowSource) -> tuple[Dataset, Ints]:
    """Return the distinct rows with the lowest keys, and how often each occurs.

    A key that is among the lowest of all is among the lowest of every partition, so its count is exact.
    """

    def measure(rows: Dataset) -> tuple[Dataset, Ints]:
        return _lowest_distinct([(rows, np.ones(len(rows), np.int64))])

    return source.fold(measure, _lowest_distinct)


def _lowest_distinct(parts: list[tuple[Dataset, Ints]]) -> tuple[Dataset, Ints]:
    """Join (rows, counts) pairs, add the counts of equal rows, and keep those with the lowest keys."""
    rows = Dataset.joined([rows for rows, _ in parts])
    counts = np.concatenate([counts for _, counts in parts])
    _, first_of_key, key_of_row = np.unique(row_keys(rows), return_index=True, return_inverse=True)
    totals = np.bincount(key_of_row, counts).astype(np.int64)
    return rows.take(first_of_key[:_MAX_DISTINCT]), totals[:_MAX_DISTINCT]


# Moments.


class Moments(NamedTuple):
    """These are the moments of each column in some rows."""

    n: int
    mean: Floats
    norm: Floats  # the root of the sum of squared deviations from the mean, since that sum could overflow


def moments(source: RowSource) -> tuple[Floats, Floats]:
    """Return the mean and the standard deviation of each column of the matrix."""
    # Values are measured from the middle of their range, or rounding would cost timestamps their digits.
    lowest, highest = source.extremes
    origin = lowest / 2 + highest / 2
    n, mean, norm = source.fold(partial(_moments, origin), _joined_moments)
    return origin + mean, norm / np.sqrt(max(1, n - 1))


def _moments(origin: Floats, rows: Dataset) -> Moments:
    mean, deviation = column_moments(rows.matrix - origin)
    return Moments(len(rows), mean, deviation * np.sqrt(len(rows) - 1))


def _joined_moments(parts: list[Moments]) -> Moments:
    counts, means, norms = map(np.array, zip(*parts))
    mean = counts / counts.sum() @ means
    between_parts = np.sqrt(counts)[:, None] * (means - mean)
    norm = np.hypot.reduce([*norms, *between_parts])
    return Moments(int(counts.sum()), mean, norm)
