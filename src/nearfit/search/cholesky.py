"""Solve one symmetric system under several ridges at once, with a ridge in each lane of a vector."""

from typing import Any

from nearfit.arrays import Floats
from nearfit.search.compiling import inlined
from nearfit.search.simd import load, maximum, multiply_add, root, splat, store

RIDGES = 8


@inlined
def _at(work: Floats, row: int, column: int) -> int:
    return (row * work.shape[1] + column) * RIDGES


@inlined
def _dot(work: Floats, a: int, b: int, count: int) -> Any:
    """Of the first `count` entries of two rows, in two chains that the processor can overlap."""
    even = odd = splat(0.0, RIDGES)
    a, b = _at(work, a, 0), _at(work, b, 0)
    for at in range(0, (count - 1) * RIDGES, 2 * RIDGES):
        even = multiply_add(load(work, a + at, RIDGES), load(work, b + at, RIDGES), even)
        odd = multiply_add(load(work, a + at + RIDGES, RIDGES), load(work, b + at + RIDGES, RIDGES), odd)
    if count & 1:
        at = (count - 1) * RIDGES
        even = multiply_add(load(work, a + at, RIDGES), load(work, b + at, RIDGES), even)
    return even + odd


@inlined
def solve(system: Floats, size: int, n_sides: int, ridges: Any, work: Floats) -> None:
    """Solve (A + ridge × I) x = b for each right side b.

    The first `size` rows of `system` hold the lower triangle of A, and the next `n_sides` hold the sides.
    `work` is (row, column, RIDGES), and those same last rows of it receive the solutions.
    """
    for j in range(size):
        pivot = splat(1.0, RIDGES) / root(maximum(ridges + system[j, j] - _dot(work, j, j, j), ridges))
        store(work, _at(work, j, j), pivot)
        for i in range(j + 1, size + n_sides):
            store(work, _at(work, i, j), (splat(system[i, j], RIDGES) - _dot(work, i, j, j)) * pivot)
    for side in range(size, size + n_sides):
        for j in range(size - 1, -1, -1):
            x = load(work, _at(work, side, j), RIDGES) * load(work, _at(work, j, j), RIDGES)
            store(work, _at(work, side, j), x)
            for i in range(j):
                rest = load(work, _at(work, side, i), RIDGES) - load(work, _at(work, j, i), RIDGES) * x
                store(work, _at(work, side, i), rest)


@inlined
def solution(work: Floats, side: int, j: int) -> Any:
    return load(work, _at(work, side, j), RIDGES)
