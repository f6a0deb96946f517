"""Points rounded to a grid.

A point beyond the grid is first pulled in to it, which lengthens no distance. By the triangle inequality, a
distance on the grid is then too long by no more than the two points' errors: how far rounding moved them.
"""

from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats
from nearfit.runtime.compiling import inlined, kernel
from nearfit.runtime.simd import (
    absolute,
    aligned,
    bits,
    converted,
    gather,
    load,
    maximum,
    minimum,
    multiply_add,
    root,
    splat,
    store,
    where,
)
from nearfit.runtime.threads import in_chunks
from nearfit.search.grid import SPARE_CODES, Grid
from nearfit.search.space import BATCH, prefetch_row

_ROUNDER = 1.5 * 2**52  # adding it leaves no room for a fraction
_BIAS = 128  # the processor multiplies an unsigned byte, here a row's, by a signed one


class Rounded(NamedTuple):
    """Points in tiles. A Euclidean query is negated."""

    words: Codes  # (tile, word, lane); each packs neighbouring coordinates
    constants: Codes  # what each adds to half of a total: see `scan`
    rows: Codes
    errors: Floats
    excesses: Floats  # how far each was pulled in


def round_points(grid: Grid, points: Floats, rows: Codes, lanes: int, are_queries: bool) -> Rounded:
    n_tiles, n_words = -(-len(rows) // lanes), -(-grid.width // grid.per_word)
    words, constants = aligned((n_tiles, n_words, lanes), np.int32), aligned((n_tiles * lanes,), np.int32)
    words[-1] = constants[len(rows) :] = 0  # the spare lanes of the last tile
    rounded = Rounded(words, constants, rows, np.zeros(len(constants)), np.zeros(len(constants)))

    def run(start: int, stop: int) -> None:
        _round(grid, points, rounded, start, stop, are_queries, np.empty((n_words * grid.per_word, BATCH)))

    in_chunks(run, len(rows), 10 + grid.width, lanes)
    return rounded


@kernel
def _round(
    grid: Grid, points: Floats, out: Rounded, start: int, stop: int, are_queries: bool, exact: Floats
) -> None:
    """Four rows at a time, one in each lane."""
    rows, last = out.rows, stop - 1
    for i in range(start, stop, BATCH):
        for ahead in range(i + 2 * BATCH, min(stop, i + 3 * BATCH)):
            prefetch_row(points, rows[ahead])
        four = rows[i], rows[min(i + 1, last)], rows[min(i + 2, last)], rows[min(i + 3, last)]
        _place(grid, points, four, exact)
        store(out.excesses, i, _pull_in(grid, exact))
        _pack(grid, exact, are_queries, out, i)


@inlined
def _place(grid: Grid, points: Floats, rows: tuple[int, int, int, int], exact: Floats) -> None:
    n_numbers, width = len(grid.centre), points.shape[1]
    starts = (rows[0] * width, rows[1] * width, rows[2] * width, rows[3] * width)
    for j in range(n_numbers):
        values = (converted(gather(points, starts, j), exact) - grid.centre[j]) * grid.steps[j]
        store(exact, j * BATCH, minimum(maximum(values, -1e100), 1e100))
    for j in range(n_numbers, len(exact)):
        store(exact, j * BATCH, splat(0.0, BATCH))
    for j in range(n_numbers, width):
        first, end = grid.dummy_starts[j - n_numbers], grid.dummy_starts[j - n_numbers + 1]
        for lane in range(BATCH):
            dummy = first + int(points[rows[lane], j]) + SPARE_CODES
            exact[dummy if first <= dummy < end else first, lane] = min(grid.steps[j], 1e100)


@inlined
def _pull_in(grid: Grid, exact: Floats) -> Any:
    """Returns how far."""
    even = odd = splat(0.0, BATCH)
    if grid.is_euclidean and grid.per_word == 2:
        for at in range(0, exact.size, 2 * BATCH):
            a, b = load(exact, at, BATCH), load(exact, at + BATCH, BATCH)
            even, odd = multiply_add(a, a, even), multiply_add(b, b, odd)
        lengths = maximum(root(even + odd), grid.radius)
        for at in range(0, exact.size if bits(lengths > grid.radius) else 0, BATCH):
            store(exact, at, load(exact, at, BATCH) * grid.radius / lengths)
        return lengths - grid.radius
    for at in range(0, exact.size, BATCH):
        values = load(exact, at, BATCH)
        inside = minimum(maximum(values, -grid.radius), grid.radius)
        even = multiply_add(values - inside, values - inside, even)
        store(exact, at, inside)
    return root(even)


@inlined
def _pack(grid: Grid, exact: Floats, are_queries: bool, out: Rounded, i: int) -> None:
    (_, n_words, lanes), are_bytes = out.words.shape, grid.per_word == 4
    sign = -1.0 if are_queries and grid.is_euclidean else 1.0
    base, bias = 2.0**8 if are_bytes else 2.0**16, _BIAS * (are_bytes and not are_queries)
    squares = sums = errors = splat(0.0, BATCH)
    at = i // lanes * n_words * lanes + i % lanes
    for w in range(n_words):
        word = splat(0.0, BATCH)
        for j in range((w + 1) * grid.per_word - 1, w * grid.per_word - 1, -1):
            values = load(exact, j * BATCH, BATCH) * sign
            whole = values + _ROUNDER - _ROUNDER
            squares, sums, error = multiply_add(whole, whole, squares), sums + whole, absolute(whole - values)
            errors = multiply_add(error, error, errors) if grid.is_euclidean else errors + error
            word = multiply_add(word, base, whole + where(whole + bias < 0, base, 1.0 * bias))
        store(out.words, at + w * lanes, converted(where(word >= 2.0**31, word - 2.0**32, word), out.words))
    constants = converted((squares if grid.is_euclidean else sums) * 0.5, out.constants)
    store(
        out.constants, i, constants - converted(sums * (_BIAS * (are_bytes and are_queries)), out.constants)
    )
    store(out.errors, i, root(errors) if grid.is_euclidean else errors)
