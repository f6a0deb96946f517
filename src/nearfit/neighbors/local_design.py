"""The design matrix of a local fit, and the solver of its ridge regression.

A local fit regresses the targets y of a query's neighbours on some *terms* of their columns, with weights w
that sum to 1, and reads the fit off at the query. With t[s] the terms of the neighbour in slot s, m their
weighted mean, and T the trace of their weighted covariance, the *design* has the rows

    z[s] = sqrt(w[s]) (t[s] - m) / sqrt(T)     for each slot, and a last row
    q    = (t[query] - m) / sqrt(T)

Centring leaves the intercept out of the penalty. The covariance Z'Z has trace 1, so a ridge means the same in
every neighbourhood. The prediction is then a signed weighted sum of the targets:

    prediction = sum over s of (w[s] + sqrt(w[s]) z[s] . x) y[s],   where (Z'Z + ridge I) x = q

`fill_design` makes Z and q, and `solve` finds x for several ridges at once. Rows of the design are padded
with zeros to whole SIMD vectors, and `load` and `store` take offsets into the flattened array.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.neighbors.transform import ScaledTransform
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

MAX_DUMMY_LEVELS = 12  # a column of codes with more levels than this has no terms
LANES = 8  # the terms in one SIMD vector
RIDGES = 8  # the ridges that `solve` takes, one in each lane of a vector
_BEND_SIZE = 0.35  # a bend's size beside its column's, so that the ridge prefers lines
_FARTHEST_BEND = 4.0  # standard deviations, beyond which a bend grows no more
_FARTHEST_QUERY = 1e100  # times the root of the trace. A query beyond this could overflow the solver.


# The terms.


class LocalTerms(NamedTuple):
    """These are the terms of a local fit, in the order of the design's columns.

    The linear terms come first, each a number or the 0/1 dummy of a level. The first few of them may then
    enter again, either by all their squares and products, or by their *bends*: squares that are capped.
    """

    columns: Ints  # the column of the matrix behind each linear term
    levels: Floats  # the level of each one that is a dummy, or NaN for the number itself
    scale: Floats  # what each one is multiplied by
    n_squared: int = 0  # the linear terms that have squares and products
    n_bent: int = 0  # the linear terms that have bends

    @property
    def n_terms(self) -> int:
        n_products = self.n_squared * (self.n_squared + 1) // 2
        return len(self.columns) + n_products + self.n_bent

    def shares(self, width: int) -> Floats:
        """Return the (term, column) share of each term's effect that belongs to each column of the matrix.

        The matrix has `width` columns. A product belongs half to each of its two.
        """
        linear = np.eye(width)[self.columns]
        products = [(linear[a] + linear[b]) / 2 for a in range(self.n_squared) for b in range(a + 1)]
        return np.vstack([linear, *products, linear[: self.n_bent]])

    def padded(self) -> "LocalTerms":
        """Return these terms with zeros added to `scale`, to make it as long as a row of the design."""
        # Bends are stored a whole vector at a time, so the last of those vectors needs room too.
        n_spare = -self.n_bent % LANES
        n_vectors = max(1, math.ceil((self.n_terms + n_spare) / LANES))
        padding = np.zeros(n_vectors * LANES - len(self.scale))
        return self._replace(scale=np.concatenate([self.scale, padding]))


def terms_of(transform: ScaledTransform, degree: int) -> LocalTerms:
    """Return the terms of a polynomial in the numbers that count, with dummies for columns of few levels."""
    columns = [j for j in range(transform.n_numbers) if transform.scale[j]]
    levels = [np.nan] * len(columns)
    n_squared = len(columns) if degree == 2 else 0
    for j, n_levels in enumerate(transform.n_levels, transform.n_numbers):
        if 1 < n_levels <= MAX_DUMMY_LEVELS:
            columns += [j] * n_levels
            levels += range(n_levels)
    positions = np.array(columns, np.int64)
    return LocalTerms(positions, np.array(levels, np.float64), transform.scale[positions], n_squared)


# The design.


@kernel
def fill_designs(
    matrix: Floats, queries: Floats, voters: Ints, weights: Floats, terms: LocalTerms, designs: Floats
) -> None:
    """Fill the (query, slot + 1, term) `designs`, by calling `fill_design` for each query."""
    for q in range(len(queries)):
        fill_design(matrix, queries[q], voters[q], weights[q], terms, designs[q])


@shared
def fill_design(
    matrix: Floats, query: Floats, voters: Ints, weights: Floats, terms: LocalTerms, design: Floats
) -> None:
    """Fill one query's design. `voters` has the row of `matrix` in each slot, and `terms` must be padded.

    The design is all zeros where there is no slope to fit, because the rows coincide or the numbers overflow.
    """
    n_slots = len(voters)
    width = design.shape[1]
    n_linear = len(terms.columns)

    _fill_linear_terms(matrix, query, voters, weights, terms, design)
    trace = _centre(design, weights, np.int64(0), n_linear)  # a literal 0 would be compiled apart
    if terms.n_squared or terms.n_bent:
        _fill_products(design, terms, trace)
        _fill_bends(design, weights, terms)
        trace += _centre(design, weights, n_linear, width)

    is_usable = 0 < trace < np.inf
    for t in range(width):
        is_usable &= abs(design[n_slots, t]) < _FARTHEST_QUERY * np.sqrt(trace)
    for slot in range(n_slots + 1):
        weight = weights[slot] if slot < n_slots else 1.0
        factor = np.sqrt(weight) * (1 / np.sqrt(trace))
        for at in range(slot * width, (slot + 1) * width, LANES):
            store(design, at, load(design, at, LANES) * factor if is_usable else splat(0.0, LANES))


@inlined
def _fill_linear_terms(
    matrix: Floats, query: Floats, voters: Ints, weights: Floats, terms: LocalTerms, design: Floats
) -> None:
    """Fill the linear terms, scaled, and set the rest of each row to 0.

    They are measured from the heaviest neighbour, so that a term in which the neighbours agree is exactly 0.
    """
    n_slots = len(voters)
    width = design.shape[1]
    heaviest = 0
    for slot in range(n_slots):
        heaviest = slot if weights[slot] > read(weights, heaviest) else heaviest

    for slot in range(n_slots + 1):
        # A slot with no weight may have no row, so the heaviest stands in for it.
        point = query if slot == n_slots else matrix[read(voters, slot if weights[slot] else heaviest)]
        for t in range(len(terms.columns)):
            value = read(point, terms.columns[t])
            level = terms.levels[t]
            is_number = level != level  # NaN
            design[slot, t] = value if is_number else 1.0 * (value == level)

    for t in range(0, width, LANES):
        origin = load(design, heaviest * width + t, LANES)
        scale = load(terms.scale, t, LANES)
        for at in range(t, design.size, width):
            scaled = (load(design, at, LANES) - origin) * scale
            store(design, at, where(scale != 0, scaled, 0.0))


@inlined
def _fill_products(design: Floats, terms: LocalTerms, trace: float) -> None:
    """Fill the squares and products of centred terms. Dividing by the root of `trace` keeps their units."""
    for slot in range(len(design)):
        row = design[slot]
        t = len(terms.columns)
        for a in range(terms.n_squared):
            for b in range(a + 1):
                row[t] = row[a] * row[b] / np.sqrt(trace)
                t += 1


@inlined
def _fill_bends(design: Floats, weights: Floats, terms: LocalTerms) -> None:
    """Fill the bends. That of a centred term x with deviation s is size × min(x², (farthest × s)²) / s."""
    width = design.shape[1]
    for t in range(0, terms.n_bent, LANES):
        variance = splat(0.0, LANES)
        for slot in range(len(weights)):
            values = load(design, slot * width + t, LANES)
            variance = multiply_add(values * values, weights[slot], variance)
        is_bent = (lane_numbers(LANES) < terms.n_bent - t) & (variance > 0.0)
        factor = where(is_bent, splat(_BEND_SIZE, LANES) / root(variance), 0.0)
        for at in range(t, design.size, width):
            values = load(design, at, LANES)
            square = minimum(values * values, variance * _FARTHEST_BEND**2)
            store(design, at + len(terms.columns), square * factor)


@shared
def _centre(design: Floats, weights: Floats, first: int | np.int64, stop: int) -> float:
    """Subtract the weighted means of the terms from `first` to `stop`, and return their total variance."""
    width = design.shape[1]
    total = splat(0.0, LANES)
    vector_start = first & -LANES  # rounds down, so the lanes before `first` are left out of the total
    for t in range(vector_start, stop, LANES):
        mean = splat(0.0, LANES)
        for slot in range(len(weights)):
            mean = multiply_add(load(design, slot * width + t, LANES), weights[slot], mean)
        variance = splat(0.0, LANES)
        for slot in range(len(design)):
            centred = load(design, slot * width + t, LANES) - mean
            store(design, slot * width + t, centred)
            weight = weights[slot] if slot < len(weights) else 0.0  # the last row is the query's
            variance = multiply_add(centred * centred, weight, variance)
        total += where(lane_numbers(LANES) >= first - t, variance, 0.0)
    return summed(total)


# The solver.


@inlined
def solve(system: Floats, size: int, ridges: Any, work: Floats) -> None:
    """Solve (A + ridge × I) x = b for a vector of ridges, by Cholesky's method. `solution` then reads x.

    The first `size` rows of `system` hold the lower triangle of A, and the next one holds b. `work` is
    (row, column, RIDGES). It gets the factor L, then a row for x, and the inverse pivots in its last row.
    Rows are taken four at a time, so both arrays have three rows to spare.
    """
    inverse_pivots = _offset(work, len(work) - 1, 0)

    # Factorise: L[i, j] = (A[i, j] - L[i, :j] . L[j, :j]) / L[j, j]. Treating b as one more row of A also
    # solves L y = b.
    for first in range(0, size + 1, 4):
        for j in range(min(first + 4, size)):
            dots = _four_dots(work, first, j)
            if j >= first:
                # A pivot's square is at least the ridge, unless rounding has made it less.
                square = maximum(ridges + system[j, j] - dots[j - first], ridges)
                store(work, inverse_pivots + j * RIDGES, splat(1.0, RIDGES) / root(square))
            inverse_pivot = load(work, inverse_pivots + j * RIDGES, RIDGES)
            for i in range(4):
                entry = read(system, (first + i) * system.shape[1] + j)
                remainder = splat(entry, RIDGES) - dots[i]
                store(work, _offset(work, first + i, j), remainder * inverse_pivot)

    # Solve L' x = y from the last entry back, writing x over y.
    for j in range(size - 1, -1, -1):
        x = solution(work, size, j) * load(work, inverse_pivots + j * RIDGES, RIDGES)
        store(work, _offset(work, size, j), x)
        for i in range(j):
            factor = load(work, _offset(work, j, i), RIDGES)
            store(work, _offset(work, size, i), solution(work, size, i) - factor * x)


@inlined
def solution(work: Floats, size: int, j: int) -> Any:
    """Return entry j of the x that `solve` found, as a vector with a lane for each ridge."""
    return load(work, _offset(work, size, j), RIDGES)


@inlined
def _offset(work: Floats, row: int, column: int) -> int:
    """Return where the vector `work[row, column]` starts in the flattened array."""
    return (row * work.shape[1] + column) * RIDGES


@inlined
def _four_dots(work: Floats, first: int, j: int) -> tuple[Any, Any, Any, Any]:
    """Return the dot products, before column j, of row j with each of the four rows from `first` on.

    The four stay in the cache while the other rows stream by.
    """
    row_j = _offset(work, j, 0)
    row_first = _offset(work, first, 0)
    row_length = work.shape[1] * RIDGES
    a = b = c = d = splat(0.0, RIDGES)
    for at in range(0, j * RIDGES, RIDGES):
        entry = load(work, row_j + at, RIDGES)
        a = multiply_add(load(work, row_first + at, RIDGES), entry, a)
        b = multiply_add(load(work, row_first + row_length + at, RIDGES), entry, b)
        c = multiply_add(load(work, row_first + 2 * row_length + at, RIDGES), entry, c)
        d = multiply_add(load(work, row_first + 3 * row_length + at, RIDGES), entry, d)
    return a, b, c, d
