"""The design matrix of a local fit: a row of terms for each slot, and a last one for the query."""

from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.neighbors.transform import Transform
from nearfit.runtime.compiling import inlined, kernel, shared
from nearfit.runtime.simd import (
    lane_numbers,
    load,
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

FEW_LEVELS = 12
LANES = 8
_BEND = 0.35  # a square's size beside its column's, so that the ridge prefers lines
_FARTHEST_BEND = 4.0  # standard deviations, beyond which a square grows no more


class LocalTerms(NamedTuple):
    """The columns of a local fit. A level of NaN means the number itself, and any other means its dummy."""

    columns: Ints
    levels: Floats
    scale: Floats
    n_squared: int = 0  # the first so many also enter by their squares and products
    n_bent: int = 0  # or by their squares alone

    @property
    def n_terms(self) -> int:
        return len(self.columns) + self.n_squared * (self.n_squared + 1) // 2 + self.n_bent

    def shares(self, width: int) -> Floats:
        """(term, column of the matrix): whose effect each term is. A product is half each of its columns'."""
        linear = np.eye(width)[self.columns]
        squares = [(linear[a] + linear[b]) / 2 for a in range(self.n_squared) for b in range(a + 1)]
        return np.vstack([linear, *squares, linear[: self.n_bent]])

    def padded(self) -> "LocalTerms":
        """With `scale` as long as a row of the design, which is whole vectors."""
        width = max(1, -(-(self.n_terms + -self.n_bent % LANES) // LANES)) * LANES
        return self._replace(scale=np.concatenate([self.scale, np.zeros(width - len(self.scale))]))


def terms_of(transform: Transform, degree: int) -> LocalTerms:
    numbers = [(j, np.nan) for j in range(transform.n_numbers) if transform.scale[j]]
    coded = enumerate(transform.n_levels, transform.n_numbers)
    few = [(j, count) for j, count in coded if 1 < count <= FEW_LEVELS]
    terms = np.reshape([*numbers, *((j, level) for j, count in few for level in range(count))], (-1, 2))
    columns = terms[:, 0].astype(np.int64)
    return LocalTerms(
        columns, terms[:, 1] * 1.0, transform.scale[columns], len(numbers) if degree == 2 else 0
    )


@kernel
def fill_designs(
    matrix: Floats, queries: Floats, voters: Ints, weights: Floats, basis: LocalTerms, designs: Floats
) -> None:
    for q in range(len(queries)):
        fill_design(matrix, queries[q], voters[q], weights[q], basis, designs[q])


@shared
def fill_design(
    matrix: Floats, query: Floats, voters: Ints, weights: Floats, basis: LocalTerms, design: Floats
) -> None:
    """Centred, and times the root of each slot's weight. The covariance has trace 1.

    It is all zeros where there is no slope to fit, because the voters coincide or the numbers overflow.
    """
    n_slots, width, n_linear = len(voters), design.shape[1], len(basis.columns)
    _fill_linear_terms(matrix, query, voters, weights, basis, design)
    trace = _centre(design, weights, np.int64(0), n_linear)  # a literal 0 would be compiled apart
    for slot in range(n_slots + 1 if basis.n_squared else 0):
        terms, t = design[slot], n_linear
        for a in range(basis.n_squared):
            for b in range(a + 1):
                terms[t] = terms[a] * terms[b] / np.sqrt(trace)
                t += 1
    _add_bends(design, weights, basis)
    if basis.n_squared or basis.n_bent:
        trace += _centre(design, weights, n_linear, width)
    is_usable = 0 < trace < np.inf
    for t in range(width):
        is_usable &= abs(design[n_slots, t]) < 1e100 * np.sqrt(trace)
    for slot in range(n_slots + 1):
        factor = np.sqrt(weights[slot] if slot < n_slots else 1.0) * (1 / np.sqrt(trace))
        for t in range(slot * width, (slot + 1) * width, LANES):
            store(design, t, load(design, t, LANES) * factor if is_usable else splat(0.0, LANES))


@inlined
def _fill_linear_terms(
    matrix: Floats, query: Floats, voters: Ints, weights: Floats, basis: LocalTerms, design: Floats
) -> None:
    """Measured from the heaviest voter, so that a column in which the voters agree is exactly 0."""
    n_slots, width, heaviest = len(voters), design.shape[1], 0
    for slot in range(n_slots):
        heaviest = slot if weights[slot] > read(weights, heaviest) else heaviest
    for slot in range(n_slots + 1):
        point = query if slot == n_slots else matrix[read(voters, slot if weights[slot] else heaviest)]
        for t in range(len(basis.columns)):
            value, level = read(point, basis.columns[t]), basis.levels[t]
            design[slot, t] = value if level != level else 1.0 * (value == level)
    for t in range(0, width, LANES):
        origin, scale = load(design, heaviest * width + t, LANES), load(basis.scale, t, LANES)
        for at in range(t, design.size, width):
            store(design, at, where(scale != 0, (load(design, at, LANES) - origin) * scale, 0.0))


@inlined
def _add_bends(design: Floats, weights: Floats, basis: LocalTerms) -> None:
    width = design.shape[1]
    for t in range(0, basis.n_bent, LANES):
        variance = splat(0.0, LANES)
        for slot in range(len(weights)):
            terms = load(design, slot * width + t, LANES)
            variance = multiply_add(terms * terms, weights[slot], variance)
        is_bent = (lane_numbers(LANES) < basis.n_bent - t) & (variance > 0.0)
        factor = where(is_bent, splat(_BEND, LANES) / root(variance), 0.0)
        for at in range(t, design.size, width):
            terms = load(design, at, LANES)
            square = minimum(terms * terms, variance * _FARTHEST_BEND**2)
            store(design, at + len(basis.columns), square * factor)


@shared
def _centre(design: Floats, weights: Floats, first: int | np.int64, stop: int) -> float:
    """Subtract the weighted means of these terms from every row, and return the sum of their variances."""
    width, total = design.shape[1], splat(0.0, LANES)
    for t in range(first & -LANES, stop, LANES):
        mean = squares = splat(0.0, LANES)
        for slot in range(len(weights)):
            mean = multiply_add(load(design, slot * width + t, LANES), weights[slot], mean)
        for slot in range(len(design)):
            centred = load(design, slot * width + t, LANES) - mean
            store(design, slot * width + t, centred)
            squares = multiply_add(centred * centred, weights[slot] if slot < len(weights) else 0.0, squares)
        total += where(lane_numbers(LANES) >= first - t, squares, 0.0)
    return summed(total)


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
