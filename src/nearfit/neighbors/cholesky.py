"""Solve one symmetric system under several ridges at once, with a ridge in each lane of a vector."""

from typing import Any

from nearfit.arrays import Floats
from nearfit.runtime.compiling import inlined
from nearfit.runtime.simd import load, maximum, multiply_add, read, root, splat, store

RIDGES = 8


@inlined
def _at(work: Floats, row: int, column: int) -> int:
    return (row * work.shape[1] + column) * RIDGES


@inlined
def _dots(work: Floats, first: int, j: int) -> tuple[Any, Any, Any, Any]:
    """Row j times each of four rows, up to column j. They stay in the cache while the others stream by."""
    a = b = c = d = splat(0.0, RIDGES)
    other, one, step = _at(work, j, 0), _at(work, first, 0), work.shape[1] * RIDGES
    for at in range(0, j * RIDGES, RIDGES):
        entry = load(work, other + at, RIDGES)
        a = multiply_add(load(work, one + at, RIDGES), entry, a)
        b = multiply_add(load(work, one + step + at, RIDGES), entry, b)
        c = multiply_add(load(work, one + 2 * step + at, RIDGES), entry, c)
        d = multiply_add(load(work, one + 3 * step + at, RIDGES), entry, d)
    return a, b, c, d


@inlined
def solve(system: Floats, size: int, ridges: Any, work: Floats) -> None:
    """Solve (A + ridge × I) x = b.

    The first `size` rows of `system` hold the lower triangle of A, and the next one holds b. `work` is
    (row, column, RIDGES), with the inverse pivots in its last row. Both have three rows to spare.
    """
    pivots = _at(work, len(work) - 1, 0)
    for first in range(0, size + 1, 4):
        for j in range(min(first + 4, size)):
            dots = _dots(work, first, j)
            if j >= first:
                square = maximum(ridges + system[j, j] - dots[j - first], ridges)
                store(work, pivots + j * RIDGES, splat(1.0, RIDGES) / root(square))
            pivot = load(work, pivots + j * RIDGES, RIDGES)
            for i in range(4):
                entry = splat(read(system, (first + i) * system.shape[1] + j), RIDGES) - dots[i]
                store(work, _at(work, first + i, j), entry * pivot)
    for j in range(size - 1, -1, -1):
        x = solution(work, size, j) * load(work, pivots + j * RIDGES, RIDGES)
        store(work, _at(work, size, j), x)
        for i in range(j):
            store(work, _at(work, size, i), solution(work, size, i) - load(work, _at(work, j, i), RIDGES) * x)


@inlined
def solution(work: Floats, size: int, j: int) -> Any:
    return load(work, _at(work, size, j), RIDGES)
