"""Exact Euclidean search over sparse matrices.

A query adds up its products with all rows, through the columns that it uses, and so bounds each distance from
below. The few rows that this cannot rule out are measured as `space` defines it, so the answer is, bit for
bit, that for the dense matrix.

Nearly all the products come from a few long columns, such as the commonest words. Those are also kept in
full, rounded to int16, and multiplied a vector at a time. The bounds are lowered by what rounding may hide.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints, Singles
from nearfit.runtime.compiling import as_int, inlined, kernel, shared
from nearfit.runtime.simd import (
    aligned,
    bits,
    converted,
    load,
    lowest_bit,
    multiply_add,
    prefetch,
    read,
    splat,
    store,
)
from nearfit.runtime.threads import in_chunks
from nearfit.search.duplicates import find_copies
from nearfit.search.filters import LEAF, Filter, admitted_in_leaf
from nearfit.search.radius import rows_within
from nearfit.search.space import EPSILON, NO_GROUP, NO_ROW, Job, new_job

LARGEST_VALUE = 1e100  # so that no sum of squares overflows
_RUN = 16
_STRIP = 64  # rows whose products with the long columns are added up in registers
_LONG_SHARE = 1 / 8  # of the rows, above which a column is quicker in full, and takes little more memory
_AHEAD_IN_ROW, _AHEAD_IN_COLUMN = 128, 16  # entries that are fetched before they are needed
_FEWEST_PRODUCTS = 4  # for each stored value, that can repay rounding the long columns
_LARGEST_CODE = 2**15 - 1
_BLUR = 1e-3  # of the mean squared distance, the most that rounding one column may hide
_SINGLE_EPSILON = float(np.finfo(np.float32).eps)
_TINY = 1e-300  # more than underflow can take from a total
_NO_KEYS = np.empty((0, 0))
_NO_FILTER = Filter(_NO_KEYS, _NO_KEYS, _NO_KEYS, np.empty(0, np.int64), np.empty(0))


class _Lines(NamedTuple):
    """A matrix's rows, or its columns."""

    starts: Ints
    places: Any
    values: Floats


class _Rounded(NamedTuple):
    """The long columns. A value lies within half a step of its code times its column's step."""

    numbers: Ints  # for each column, its place among the long ones, or −1; empty if none is kept
    steps: Floats
    codes: Any  # (long column, row), padded to whole strips


_NONE_ROUNDED = _Rounded(np.empty(0, np.int64), np.empty(0), np.empty((0, 0), np.int16))


class _Scratch(NamedTuple):
    products: Floats  # of the query with each row; all 0 between queries
    starts: Ints  # in the codes, of each long column that the query uses
    factors: Singles  # and what its codes are multiplied by


class _Rows(NamedTuple):
    by_row: _Lines
    by_column: _Lines
    squares: Floats  # of their lengths, less their share of the error; NaN pads the last strip
    groups: Codes
    keys: Floats = _NO_KEYS  # that restrictions compare
    rounded: _Rounded = _NONE_ROUNDED


class SparseSearcher:
    """Like `Searcher`, for CSR matrices as `as_sparse` gives them, with no value beyond LARGEST_VALUE."""

    def __init__(self, points: Any, groups: Codes | None = None) -> None:
        self.points, self.groups = points, groups
        self._n_products = 0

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
        n_products = self._column_sizes[columns].sum()
        self._n_products += n_products
        if self._n_products > _FEWEST_PRODUCTS * self.points.nnz:
            rows = rows._replace(rounded=self._rounded)

        def run(start: int, stop: int) -> None:
            n_long = len(rows.rounded.steps)
            scratch = _Scratch(
                aligned(rows.squares.shape), np.empty(n_long, np.int64), np.empty(n_long, np.float32)
            )
            scratch.products.fill(0)
            _search(rows, by_row, columns, wanted, job, start, stop, scratch)

        in_chunks(run, count, n / 2 + n_products / max(1, count) + 1000 * k)
        return job.distances, job.rows

    def within(self, queries: Any, radius: float, groups: Codes | None = None) -> tuple[Ints, Floats, Ints]:
        return rows_within(self, queries, radius, groups)

    @cached_property
    def _column_sizes(self) -> Ints:
        return np.diff(self._rows.by_column.starts)

    @cached_property
    def _rounded(self) -> _Rounded:
        """The long columns, except any whose values are so large that rounding them would blur the rest."""
        starts, places, values = self._rows.by_column
        n = self.points.shape[0]
        long = np.flatnonzero(self._column_sizes > _LONG_SHARE * n)
        long_values = [values[starts[column] : starts[column + 1]] for column in long]
        means = np.array([each.sum() for each in long_values]) / n
        largest = np.array([np.abs(each).max() for each in long_values])
        spread = 2 * (self._rows.squares[:n].mean() - means @ means)  # about the mean squared distance
        is_sharp = (largest**2 < _BLUR * _LARGEST_CODE * spread) & (largest > 1 / LARGEST_VALUE)
        long = long[is_sharp]
        steps = largest[is_sharp] / _LARGEST_CODE
        numbers = np.full(len(self._column_sizes), -1)
        numbers[long] = np.arange(len(long))
        codes = aligned((len(long), len(self._rows.squares)), np.int16)
        codes.fill(0)
        for column, step, its_codes in zip(long, steps, codes):
            entries = slice(starts[column], starts[column + 1])
            its_codes[places[entries]] = np.rint(values[entries] / step)
        return _Rounded(numbers, steps, codes)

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
        squares = np.r_[_lowered_squares(points), np.full(-points.shape[0] % _STRIP, np.nan)]
        return _Rows(
            _lines(points), by_column, squares, np.empty(0, np.int32) if self.groups is None else self.groups
        )


def directions(matrix: Any) -> Any:
    """Rows of length 1. A row of zeros points along one more column, at a right angle to all the others."""
    counts = np.diff(matrix.indptr)
    values = np.empty(len(matrix.data))

    def run(start: int, stop: int) -> None:
        starts = matrix.indptr[start : stop + 1]
        entries = slice(starts[0], starts[-1])
        given = matrix.data[entries]
        # Dividing by the largest first keeps the squares in range.
        relative = given / np.repeat(_by_row(starts, np.abs(given), np.maximum), counts[start:stop])
        values[entries] = relative / np.repeat(np.sqrt(_by_row(starts, relative**2)), counts[start:stop])

    in_chunks(run, len(counts), 8 * len(values) / max(1, len(counts)))
    (n, width), empty = matrix.shape, matrix.indptr[:-1][counts == 0]
    columns, starts = matrix.indices, matrix.indptr
    if len(empty):
        values = np.insert(values, empty, 1.0)
        columns = np.insert(columns.astype(np.int64), empty, width)
        starts = np.r_[0, counts.clip(1).cumsum()]
    return type(matrix)((values, columns, starts), shape=(n, width + 1))


def _by_row(starts: Ints, values: Floats, reduce: np.ufunc = np.add) -> Floats:
    """Reduce the values of some consecutive CSR rows, which have these `starts`. An empty row gets 0."""
    totals, is_filled = np.zeros(len(starts) - 1), np.diff(starts) > 0
    totals[is_filled] = reduce.reduceat(values, starts[:-1][is_filled] - starts[0])
    return totals


def _lines(matrix: Any, dtype: Any = np.int64) -> _Lines:
    return _Lines(matrix.indptr.astype(np.int64), matrix.indices.astype(dtype, copy=False), matrix.data)


def _lowered_squares(matrix: Any) -> Floats:
    """A product has no more terms than either of its rows, and 2|q·x| ≤ |q|² + |x|²."""
    return _by_row(matrix.indptr, matrix.data**2) * (1 - 4 * (np.diff(matrix.indptr) + 4) * EPSILON)


@kernel
def _search(
    rows: _Rows,
    queries: _Lines,
    columns: Ints,
    wanted: Filter,
    job: Job,
    start: int,
    stop: int,
    scratch: _Scratch,
) -> None:
    """`job.queries` holds the queries' lowered squares."""
    products, k = scratch.products, job.rows.shape[1]
    for q in range(start, stop):
        error = 2 * _add_products(rows, queries, columns, q, scratch)
        job.queries[q, 0] -= error
        # The rows with the lowest bounds show how far to look, so that few others need measuring.
        distances, found, reach = job.distances[q], job.rows[q], 0.0
        _sweep(rows, queries, wanted, job, q, products, job.radius, np.bool_(False))
        for row in found:
            distance = job.radius
            if row != NO_ROW:
                distance = _farthest(rows, row, queries, q, job.queries[q, 0] + 2 * error, products[row])
                _prefetch_line(rows.by_row, row, _AHEAD_IN_ROW)
            reach = distance if distance > reach else reach
        reach = reach if reach < job.radius else job.radius
        _sweep(rows, queries, wanted, job, q, products, reach, np.bool_(True))
        for last in range(k - 1, -1, -1):
            distance, row = distances[0], found[0]
            _sift(distances, found, last, distances[last], found[last])
            distances[last], found[last] = np.inf if row == NO_ROW else distance, row


@inlined
def _add_products(rows: _Rows, queries: _Lines, columns: Ints, q: int, scratch: _Scratch) -> float:
    """Add up the query's product with each row, and return the most by which rounded columns put one out."""
    starts, places, values = rows.by_column
    rounded, products = rows.rounded, scratch.products
    # The factors are in units of their total size, so that float32 can hold them.
    unit = 0.0
    for entry in range(queries.starts[q], queries.starts[q + 1]):
        number = _long_number(rounded, columns[entry])
        if number >= 0:
            unit += abs(queries.values[entry]) * rounded.steps[number]
        else:
            _prefetch_line(rows.by_column, columns[entry], _AHEAD_IN_COLUMN)
    n_long = 0
    for entry in range(queries.starts[q], queries.starts[q + 1]):
        value, column = queries.values[entry], columns[entry]
        number = _long_number(rounded, column)
        if number >= 0 and unit > _TINY:
            scratch.starts[n_long] = number * rounded.codes.shape[1]
            scratch.factors[n_long] = value * rounded.steps[number] / unit
            n_long += 1
        else:
            for i in range(starts[column], starts[column + 1]):
                products[read(places, i)] += value * read(values, i)
    for first in range(0, len(products) if n_long else 0, _STRIP):
        sums = splat(np.float32(0), _STRIP)
        for i in range(n_long):
            codes = converted(load(rounded.codes, read(scratch.starts, i) + first, _STRIP), scratch.factors)
            sums = multiply_add(codes, read(scratch.factors, i), sums)
        store(products, first, multiply_add(converted(sums, products), unit, load(products, first, _STRIP)))
    # Half a step for the codes, and float32's error for each factor and each addition.
    return unit * (0.5 + (n_long + 2) * _LARGEST_CODE * _SINGLE_EPSILON)


@inlined
def _long_number(rounded: _Rounded, column: int) -> int:
    return rounded.numbers[column] if len(rounded.numbers) else -1


@inlined
def _prefetch_line(lines: _Lines, line: int, count: int) -> None:
    """Fetch up to so many of the first entries of a row or column."""
    start = lines.starts[line]
    for entry in range(start, min(lines.starts[line + 1], start + count), 8):
        prefetch(lines.places, entry)
        prefetch(lines.values, entry)


@inlined
def _farthest(rows: _Rows, row: int, queries: _Lines, q: int, squares: float, product: float) -> float:
    """Bound a row's distance from above, by giving back what the squares were lowered by, and more."""
    n_terms = (
        rows.by_row.starts[row + 1] - rows.by_row.starts[row] + queries.starts[q + 1] - queries.starts[q]
    )
    both = rows.squares[row] + squares
    return np.sqrt(both * (1 + 16 * (n_terms + 4) * EPSILON) - 2 * product + _TINY)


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
