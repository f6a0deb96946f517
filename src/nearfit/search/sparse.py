"""Exact Euclidean search over sparse matrices.

A query adds up its products with all rows, through the columns that it uses, and so bounds each distance from
below. The few rows that this cannot rule out are measured as `space` defines it, so the answer is, bit for
bit, that for the dense matrix.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.runtime.compiling import as_int, inlined, kernel, shared
from nearfit.runtime.simd import bits, load, lowest_bit, multiply_add, read, splat, store
from nearfit.runtime.threads import in_chunks
from nearfit.search.duplicates import find_copies
from nearfit.search.filters import LEAF, Filter, admitted_in_leaf
from nearfit.search.radius import rows_within
from nearfit.search.space import EPSILON, NO_GROUP, NO_ROW, Job, new_job

LARGEST_VALUE = 1e100  # so that no sum of squares overflows
_RUN = 16
_TINY = 1e-300  # more than underflow can take from a total
_NO_KEYS = np.empty((0, 0))
_NO_FILTER = Filter(_NO_KEYS, _NO_KEYS, _NO_KEYS, np.empty(0, np.int64), np.empty(0))


class _Lines(NamedTuple):
    """A matrix's rows, or its columns."""

    starts: Ints
    places: Any
    values: Floats


class _Rows(NamedTuple):
    by_row: _Lines
    by_column: _Lines
    squares: Floats  # of their lengths, less their share of the error; NaN pads the last run
    groups: Codes
    keys: Floats = _NO_KEYS  # that restrictions compare


class SparseSearcher:
    """Like `Searcher`, for CSR matrices as `as_sparse` gives them, with no value beyond LARGEST_VALUE."""

    def __init__(self, points: Any, groups: Codes | None = None) -> None:
        self.points, self.groups = points, groups

    def nearest(
        self, queries: Any, k: int, groups: Codes | None = None, upcoming: int = 0, radius: float = np.inf
    ) -> tuple[Floats, Ints]:
        if groups is not None or queries.shape[0] < 2:
            return self.nearest_admitted(queries, _NO_FILTER, _NO_KEYS, k, groups, radius)
        # Equal queries are answered once. Blank texts are many, and each ties with every row.
        which, first_rows, _ = find_copies(queries)
        distinct = queries if len(first_rows) == len(which) else queries[first_rows]
        distances, rows = self.nearest_admitted(distinct, _NO_FILTER, _NO_KEYS, k, None, radius)
        return distances[which], rows[which]

    def nearest_admitted(
        self, queries: Any, wanted: Filter, keys: Floats, k: int, groups: Codes | None, radius: float
    ) -> tuple[Floats, Ints]:
        """Find the nearest of the rows that each query admits, given their `keys` laid out `by_column`."""
        (n, _), count, rows = self.points.shape, queries.shape[0], self._rows._replace(keys=keys)
        job = new_job(_lowered_squares(queries)[:, None], k, groups, radius)
        by_row, columns = _lines(queries), self._numbered(queries.indices)

        def run(start: int, stop: int) -> None:
            _search(rows, by_row, columns, wanted, job, start, stop, np.zeros(len(rows.squares)))

        n_products = self._column_sizes[columns].sum()
        in_chunks(run, count, n / 2 + n_products / max(1, count) + 1000 * k)
        return job.distances, job.rows

    def within(self, queries: Any, radius: float, groups: Codes | None = None) -> tuple[Ints, Floats, Ints]:
        return rows_within(self, queries, radius, groups)

    @cached_property
    def _column_sizes(self) -> Ints:
        return np.diff(self._rows.by_column.starts)

    @cached_property
    def _used_columns(self) -> Ints | None:
        """Hashed features leave nearly all columns empty, and those are then given no memory."""
        points = self.points
        return np.r_[np.unique(points.indices), points.shape[1]] if points.shape[1] > 4 * points.nnz else None

    def _numbered(self, columns: Ints) -> Ints:
        if (used := self._used_columns) is None:
            return columns.astype(np.int64)
        places = np.searchsorted(used, columns)
        return np.where(used[places] == columns, places, len(used) - 1)

    @cached_property
    def _rows(self) -> _Rows:
        points = narrow = self.points
        if (used := self._used_columns) is not None:
            parts = points.data, self._numbered(points.indices), points.indptr
            narrow = type(points)(parts, shape=(points.shape[0], len(used)))
        by_column = _lines(narrow.tocsc(), np.uint32)
        squares = np.r_[_lowered_squares(points), np.full(-points.shape[0] % _RUN, np.nan)]
        return _Rows(
            _lines(points), by_column, squares, np.empty(0, np.int32) if self.groups is None else self.groups
        )


def directions(matrix: Any) -> Any:
    """Rows of length 1. A row of zeros points along one more column, at a right angle to all the others."""
    counts = np.diff(matrix.indptr)
    values = matrix.data / np.repeat(_by_row(matrix, np.abs(matrix.data), np.maximum), counts)
    values /= np.repeat(np.sqrt(_by_row(matrix, values**2)), counts)
    (n, width), empty = matrix.shape, matrix.indptr[:-1][counts == 0]
    columns, starts = matrix.indices.astype(np.int64), np.r_[0, counts.clip(1).cumsum()]
    if len(empty):
        values, columns = np.insert(values, empty, 1.0), np.insert(columns, empty, width)
    return type(matrix)((values, columns, starts), shape=(n, width + 1))


def _by_row(matrix: Any, values: Floats, reduce: np.ufunc = np.add) -> Floats:
    """`values` has one for each stored entry of a CSR matrix. An empty row gets 0."""
    totals, is_filled = np.zeros(matrix.shape[0]), np.diff(matrix.indptr) > 0
    totals[is_filled] = reduce.reduceat(values, matrix.indptr[:-1][is_filled])
    return totals


def _lines(matrix: Any, dtype: Any = np.int64) -> _Lines:
    return _Lines(matrix.indptr.astype(np.int64), matrix.indices.astype(dtype, copy=False), matrix.data)


def _lowered_squares(matrix: Any) -> Floats:
    """A product has no more terms than either of its rows, and 2|q·x| ≤ |q|² + |x|²."""
    return _by_row(matrix, matrix.data**2) * (1 - 4 * (np.diff(matrix.indptr) + 4) * EPSILON)


@kernel
def _search(
    rows: _Rows,
    queries: _Lines,
    columns: Ints,
    wanted: Filter,
    job: Job,
    start: int,
    stop: int,
    products: Floats,
) -> None:
    """`job.queries` holds the queries' lowered squares."""
    (starts, places, values), k = rows.by_column, job.rows.shape[1]
    for q in range(start, stop):
        for entry in range(queries.starts[q], queries.starts[q + 1]):
            value, column = queries.values[entry], columns[entry]
            for i in range(starts[column], starts[column + 1]):
                products[read(places, i)] += value * read(values, i)
        # The rows with the lowest bounds show how far to look, so that few others need measuring.
        distances, found, reach = job.distances[q], job.rows[q], 0.0
        _sweep(rows, queries, wanted, job, q, products, job.radius, np.bool_(False))
        for row in found:
            distance = job.radius if row == NO_ROW else _measure(rows.by_row, row, queries, q)
            reach = distance if distance > reach else reach
        reach = reach if reach < job.radius else job.radius
        _sweep(rows, queries, wanted, job, q, products, reach, np.bool_(True))
        for last in range(k - 1, -1, -1):
            distance, row = distances[0], found[0]
            _sift(distances, found, last, distances[last], found[last])
            distances[last], found[last] = np.inf if row == NO_ROW else distance, row


@inlined
def _sweep(
    rows: _Rows,
    queries: _Lines,
    wanted: Filter,
    job: Job,
    q: int,
    products: Floats,
    reach: float,
    is_exact: np.bool_,
) -> None:
    """Make the query's answer a heap of the nearest rows, by bounds or exactly, with the farthest first."""
    distances, found, group, squares = job.distances[q], job.rows[q], job.groups[q], job.queries[q, 0]
    for place in range(len(found)):
        distances[place], found[place] = reach, NO_ROW
    growth = 1 + 4 * (len(rows.by_row.places) + len(queries.places) + 4) * EPSILON  # measuring rounds too
    limit = reach * reach * growth + _TINY
    for first in range(0, len(products), _RUN):
        bounds = multiply_add(load(products, first, _RUN), -2.0, load(rows.squares, first, _RUN))
        hits = bits(bounds + squares <= limit)
        if hits:
            hits &= admitted_in_leaf(wanted, q, rows.keys, first - first % LEAF) >> first % LEAF
        while hits:
            row, hits = first + lowest_bit(hits), hits & (hits - 1)
            if group == NO_GROUP or rows.groups[row] != group:
                bound = np.sqrt(abs(rows.squares[row] - 2 * products[row] + squares))
                distance = _measure(rows.by_row, row, queries, q) if is_exact else bound
                if _is_nearer(distance, row, distances[0], found[0]):
                    _sift(distances, found, len(found), distance, row)
                    limit = distances[0] * distances[0] * growth + _TINY
        if is_exact:
            store(products, first, splat(0.0, _RUN))


@inlined
def _measure(rows: _Lines, row: int, queries: _Lines, q: int) -> float:
    i, j, i_end, j_end = rows.starts[row], queries.starts[q], rows.starts[row + 1], queries.starts[q + 1]
    total = 0.0
    while i < i_end and j < j_end:
        a, b = read(rows.places, i), read(queries.places, j)
        gap = read(rows.values, i) * (a <= b) - read(queries.values, j) * (b <= a)
        total, i, j = total + gap * gap, i + (a <= b), j + (b <= a)
    for rest in range(i, i_end):
        total += read(rows.values, rest) * read(rows.values, rest)
    for rest in range(j, j_end):
        total += read(queries.values, rest) * read(queries.values, rest)
    return np.sqrt(total)


@inlined
def _is_nearer(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return distance < other_distance or (distance == other_distance and row < other_row)


@shared
def _sift(distances: Floats, rows: Ints, size: int, distance: float, row: int) -> None:
    """Put a row in place of the heap's farthest."""
    place, child = as_int(0), as_int(1)
    while child < size:
        if child + 1 < size:
            child += _is_nearer(distances[child], rows[child], distances[child + 1], rows[child + 1])
        if not _is_nearer(distance, row, distances[child], rows[child]):
            break
        distances[place], rows[place] = distances[child], rows[child]
        place, child = child, 2 * child + 1
    distances[place], rows[place] = distance, row
