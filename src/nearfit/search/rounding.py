"""Points rounded to a grid.

A point beyond the grid is first pulled in to it, by projections onto convex sets, which lengthen no distance.
By the triangle inequality, a distance on the grid is then too long by no more than the two points' errors:
how far rounding moved them.
"""

from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats
from nearfit.runtime.compiling import inlined, kernel
from nearfit.runtime.simd import (
    absolute,
    aligned,
    converted,
    load,
    load_first,
    maximum,
    minimum,
    multiply_add,
    read,
    root,
    splat,
    store,
    summed,
    where,
)
from nearfit.runtime.threads import in_chunks
from nearfit.search.grid import CHUNK, IN_FIRST_HALF, RUN, SPARE_CODES, Grid, per_word, product_for
from nearfit.search.space import prefetch_row
from nearfit.search.tiles import BYTES, MAXIMA, SHORTS, TILE_QUERIES

_ROUNDER = 1.5 * 2**52  # adding it leaves no room for a fraction
_AHEAD = 8  # rows


class Rounded(NamedTuple):
    """Points in tiles of so many lanes, or one after another if there is one lane."""

    words: Codes  # (tile, word, lane)
    constants: Codes  # what each adds to half of a total: see `visiting`
    rows: Codes
    errors: Floats
    excesses: Floats  # how far each was pulled in


class _Scratch(NamedTuple):
    exact: Floats
    words: Codes
    shorts: Any  # the same memory as `words`
    bytes: Any


def rounding_ns(width: int) -> float:
    return 25 + 0.6 * width


def round_rows(grid: Grid, points: Floats, rows: Codes, lanes: int) -> Rounded:
    return _round_all(grid, points, rows, lanes, 1.0, product_for(grid.kind).bias)


def round_queries(grid: Grid, queries: Floats, rows: Codes) -> Rounded:
    """A Euclidean query is negated. It also cancels what the rows' bias adds to its products."""
    rounded = _round_all(grid, queries, rows, 1, 1.0 if grid.kind == MAXIMA else -1.0, 0)
    product, words = product_for(grid.kind), rounded.words
    if product.run > 1:
        pairs = words.view(np.int8).reshape(len(words), -1, 2, 2)
        sums = np.add(pairs[..., 0], pairs[..., 1], dtype=np.int16)
        run_sums = np.add.reduceat(sums, np.arange(0, grid.n_words, product.run), axis=1, dtype=np.int16)
        starts = np.ascontiguousarray(run_sums * np.int16(-product.bias))
        return rounded._replace(words=np.concatenate([words, starts.view(np.int32)], axis=1))
    if product.bias:
        rounded.constants[:] -= product.bias * words.view(np.int8).sum(axis=(1, 2), dtype=np.int32)
    return rounded


def coordinates_of(grid: Grid, points: Rounded) -> Floats:
    """Return the coordinates, in steps, of points that are in one lane and have no bias."""
    words: Any = points.words[: len(points.rows), : grid.n_words, 0]
    return words.view(np.int8 if grid.kind == BYTES else np.int16).astype(np.float32)


def _round_all(grid: Grid, points: Floats, rows: Codes, lanes: int, sign: float, bias: int) -> Rounded:
    multiple = max(lanes, TILE_QUERIES)
    count = -(-len(rows) // multiple) * multiple
    words, constants = aligned((count // lanes, grid.n_words, lanes), np.int32), aligned((count,), np.int32)
    words[len(rows) // lanes :] = constants[len(rows) :] = 0
    rounded = Rounded(words, constants, rows, np.empty(len(rows)), np.empty(len(rows)))
    width = -(-grid.n_words * per_word(grid.kind) // CHUNK) * CHUNK

    def run(start: int, stop: int) -> None:
        packed = np.empty(width, np.int32)
        scratch = _Scratch(np.zeros(width), packed, packed.view(np.int16), packed.view(np.int8))
        _round(grid, points, rounded, start, stop, sign, float(bias), scratch)

    in_chunks(run, len(rows), rounding_ns(grid.width), lanes)
    return rounded


@kernel
def _round(
    grid: Grid,
    points: Floats,
    out: Rounded,
    start: int,
    stop: int,
    sign: float,
    bias: float,
    scratch: _Scratch,
) -> None:
    lanes = out.words.shape[2]
    for i in range(start, stop):
        if i + _AHEAD < stop:
            prefetch_row(points, read(out.rows, i + _AHEAD))
        length = _place(grid, points, read(out.rows, i), scratch.exact)
        if grid.kind != SHORTS or length < grid.radius:
            length = grid.radius
        size, error, excess = _pack(grid, scratch, sign * grid.radius / length, bias)
        out.constants[i], out.errors[i], out.excesses[i] = size / 2, error, excess + length - grid.radius
        lane = i & (lanes - 1)
        for word in range(grid.n_words):
            store(out.words, (i - lane) * grid.n_words + word * lanes + lane, load(scratch.words, word, 1))


@inlined
def _place(grid: Grid, points: Floats, row: int, exact: Floats) -> float:
    """Fill in a row's coordinates, and return their length."""
    start, n_numbers, squares = row * points.shape[1], read(grid.dummy_starts, 0), splat(0.0, CHUNK)
    for j in range(0, n_numbers, CHUNK):
        left = points.size - start - j
        values = (
            load(points, start + j, CHUNK) if left >= CHUNK else load_first(points, start + j, left, CHUNK)
        )
        values = (converted(values, exact) - load(grid.centre, j, CHUNK)) * load(grid.steps, j, CHUNK)
        values = minimum(maximum(values, -1e100), 1e100)
        squares = multiply_add(values, values, squares)
        store(exact, j, values)
    total = summed(squares)
    for j in range(len(grid.heights)):
        first, end, height = grid.dummy_starts[j], grid.dummy_starts[j + 1], grid.heights[j]
        for dummy in range(first, end):
            exact[np.uint64(dummy)] = 0
        dummy = first + np.int64(read(points, start + n_numbers + j)) + SPARE_CODES
        exact[dummy if first <= dummy < end else first] = height
        total += height * height
    return np.sqrt(total)


@inlined
def _clipped(grid: Grid, values: Any) -> Any:
    return minimum(maximum(values, -grid.radius), grid.radius)


@inlined
def _shrinkage(grid: Grid, exact: Floats, start: int) -> Any:
    """Return the factors that pull each half of the run from `start` on within `longest_half`."""
    squares = splat(0.0, CHUNK)
    for j in range(start, min(len(exact), start + RUN), CHUNK):
        values = _clipped(grid, load(exact, j, CHUNK))
        squares = multiply_add(values, values, squares)
    is_first = load(IN_FIRST_HALF, 0, CHUNK) > 0
    first = summed(where(is_first, squares, 0.0))
    second = summed(where(is_first, 0.0, squares))
    if max(first, second) <= grid.longest_half**2:
        return splat(1.0, CHUNK)
    return minimum(splat(grid.longest_half, CHUNK) / root(where(is_first, first, second)), 1.0)


@inlined
def _pack(grid: Grid, scratch: _Scratch, factor: float, bias: float) -> tuple[float, float, float]:
    """Round the coordinates into words. Returns twice the constant, the error, and how far it was clipped."""
    sizes = errors = excesses = splat(0.0, CHUNK)
    shrink = splat(1.0, CHUNK)
    for j in range(0, len(scratch.exact), CHUNK):
        if j % RUN == 0 and grid.longest_half < np.inf:
            shrink = _shrinkage(grid, scratch.exact, j)
        values = load(scratch.exact, j, CHUNK) * factor
        inside = _clipped(grid, values) * shrink
        whole, excess = inside + _ROUNDER - _ROUNDER, values - inside
        error, excesses = whole - inside, multiply_add(excess, excess, excesses)
        if grid.kind == MAXIMA:
            sizes, errors = sizes - whole, errors + absolute(error)
        else:
            sizes, errors = multiply_add(whole, whole, sizes), multiply_add(error, error, errors)
        integers = converted(whole + bias, scratch.words)
        if grid.kind == BYTES:
            store(scratch.bytes, j, converted(integers, scratch.bytes))
        else:
            store(scratch.shorts, j, converted(integers, scratch.shorts))
    error = summed(errors)
    return summed(sizes), error if grid.kind == MAXIMA else np.sqrt(error), np.sqrt(summed(excesses))
