"""Local polynomials. A fit's value at the query is a signed weighted sum of the targets, so it is a reweighing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError
from nearfit.neighbors.aggregators import Aggregator, check_setting
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.search.cholesky import RIDGES, solution, solve
from nearfit.search.compiling import inlined, kernel
from nearfit.search.metrics import Axes
from nearfit.search.simd import aligned, lane_numbers, load, minimum, multiply_add, root, splat, store, summed, where

MAX_TERMS = 1000
FEW_LEVELS = 12
_LANES = 8
_BEND = 0.35  # a square's size beside its column's, so that the ridge prefers lines
_FARTHEST_BEND = 4.0  # standard deviations, beyond which a square grows no more


class Basis(NamedTuple):
    """The columns of a local fit. A level of NaN means the number itself, and any other means its dummy."""

    columns: Ints
    levels: Floats
    scale: Floats
    n_squared: int = 0  # the first so many also enter by their squares and products
    n_bent: int = 0  # or by their squares alone

    @property
    def n_terms(self) -> int:
        return len(self.columns) + self.n_squared * (self.n_squared + 1) // 2 + self.n_bent


def basis_of(axes: Axes, degree: int) -> Basis:
    numbers = [(j, np.nan) for j in range(axes.n_numbers) if axes.scale[j]]
    few = [(j, count) for j, count in enumerate(axes.n_levels, axes.n_numbers) if 1 < count <= FEW_LEVELS]
    terms = np.reshape([*numbers, *((j, level) for j, count in few for level in range(count))], (-1, 2))
    columns = terms[:, 0].astype(np.int64)
    return Basis(columns, terms[:, 1] * 1.0, axes.scale[columns], len(numbers) if degree == 2 else 0)


@dataclass(frozen=True)
class LocalPolynomial(Aggregator):
    """A weighted line (degree 1) or quadratic (degree 2) through the neighbours, read off at the query.

    Slopes are shrunk by `ridge` × the trace of the neighbours' covariance, and the intercept is free.
    With `ridge=0`, tricube weights and k − 1 neighbours, this is R's `loess` at k.
    """

    degree: int = 1
    ridge: float = 1e-3
    is_linear, ns_per_slot = True, 100

    def __post_init__(self) -> None:
        if self.degree not in (1, 2):
            raise NearfitError(f"LocalPolynomial has degree={self.degree!r}. Choose 1 or 2.")
        check_setting(self, "ridge", 0, 1e12, "that is 0 or more")

    def reweigh(self, hood: Neighborhood, weights: Floats) -> Floats:
        basis = basis_of(hood.axes, self.degree)
        if basis.n_terms > MAX_TERMS:
            raise NearfitError(
                f"A local polynomial of degree {self.degree} in these columns has {basis.n_terms:,} terms, and "
                f"the limit is {MAX_TERMS:,}. Use fewer columns, a lower degree, or the mean."
            )
        if self.ridge < 1e-10:
            return _least_squares_weights(hood, weights, basis)
        return ridge_weights(hood, weights, basis, [self.ridge])[0]


def ridge_weights(hood: Neighborhood, weights: Floats, basis: Basis, ridges: Sequence[float]) -> Floats:
    """(ridge, query, slot) signed weights, for up to eight ridges at the cost of one."""
    size, padded = basis.n_terms, _padded(basis.n_terms + -basis.n_bent % _LANES)
    design, system = aligned((weights.shape[1] + 1, padded)), aligned((padded + 1, padded))
    design.fill(0)
    lanes, work = np.resize(np.array(ridges, np.float64), RIDGES), aligned((size + 2, size + 1, RIDGES))
    out = np.empty((len(ridges), *weights.shape))
    _ridge_weights(
        hood.matrix, hood.queries, hood.voters, weights, basis, size, lanes, design, system, work, out
    )
    return out


def _least_squares_weights(hood: Neighborhood, weights: Floats, basis: Basis) -> Floats:
    """Without a ridge a neighbourhood may be singular, so this takes the slopes of least norm, by the SVD."""
    out, shape = np.empty_like(weights), (weights.shape[1] + 1, _padded(basis.n_terms))
    step = 2**20 // (shape[0] * shape[1]) + 1
    for start in range(0, len(out), step):
        part = slice(start, start + step)
        designs = np.zeros((len(out[part]), *shape))
        _fill_designs(hood.matrix, hood.queries[part], hood.voters[part], weights[part], basis, designs)
        pulls = designs[:, -1:] @ np.linalg.pinv(designs[:, :-1], rtol=1e-10)
        out[part] = weights[part] + np.sqrt(weights[part]) * pulls[:, 0]
    return out


def _padded(n_terms: int) -> int:
    return max(1, -(-n_terms // _LANES)) * _LANES


@inlined
def _fill_terms(point: Floats, origin: Floats, basis: Basis, terms: Floats) -> None:
    for t in range(len(basis.columns)):
        value, start, level = point[basis.columns[t]], origin[basis.columns[t]], basis.levels[t]
        terms[t] = (
            value - start if level != level else 1.0 * (value == level) - (start == level)
        ) * basis.scale[t]
    for t in range(len(basis.columns), len(terms)):
        terms[t] = 0.0


@inlined
def _add_bends(design: Floats, weights: Floats, basis: Basis) -> None:
    width = design.shape[1]
    for t in range(0, basis.n_bent, _LANES):
        variance = splat(0.0, _LANES)
        for slot in range(len(weights)):
            terms = load(design, slot * width + t, _LANES)
            variance = multiply_add(terms * terms, weights[slot], variance)
        is_bent = (lane_numbers(_LANES) < basis.n_bent - t) & (variance > 0.0)
        factor, largest = (
            where(is_bent, splat(_BEND, _LANES) / root(variance), 0.0),
            variance * _FARTHEST_BEND**2,
        )
        for at in range(t, design.size, width):
            terms = load(design, at, _LANES)
            store(design, at + len(basis.columns), minimum(terms * terms, largest) * factor)


@inlined
def _centre(design: Floats, weights: Floats) -> float:
    """Subtract the weighted means from every row, and return the trace of the covariance."""
    width, squares = design.shape[1], splat(0.0, _LANES)
    for t in range(0, width, _LANES):
        mean = splat(0.0, _LANES)
        for slot in range(len(weights)):
            mean = multiply_add(load(design, slot * width + t, _LANES), weights[slot], mean)
        for slot in range(len(design)):
            centred = load(design, slot * width + t, _LANES) - mean
            store(design, slot * width + t, centred)
            squares = multiply_add(centred * centred, weights[slot] if slot < len(weights) else 0.0, squares)
    return summed(squares)


@inlined
def _fill_design(
    matrix: Floats, query: Floats, voters: Ints, weights: Floats, basis: Basis, design: Floats
) -> None:
    """A centred row for each slot, times its root weight, and then the query's. The covariance has trace 1.

    It is all zeros where there is no slope to fit, because the voters coincide or the numbers overflow.
    """
    n_slots, width, heaviest = len(voters), design.shape[1], 0
    for slot in range(n_slots):
        heaviest = slot if weights[slot] > weights[heaviest] else heaviest
    origin = matrix[voters[heaviest]]  # from here, a column in which the voters agree is exactly 0
    for slot in range(n_slots + 1):
        _fill_terms(
            query if slot == n_slots else matrix[voters[slot]] if weights[slot] else origin,
            origin,
            basis,
            design[slot],
        )
    trace = _centre(design, weights)
    if basis.n_squared:
        for slot in range(n_slots + 1):
            terms, t = design[slot], len(basis.columns)
            for a in range(basis.n_squared):
                for b in range(a + 1):
                    terms[t] = terms[a] * terms[b] / np.sqrt(trace)
                    t += 1
    _add_bends(design, weights, basis)
    if basis.n_squared or basis.n_bent:
        trace = _centre(design, weights)
    is_usable = 0 < trace < np.inf
    for t in range(width):
        is_usable &= abs(design[n_slots, t]) < 1e100 * np.sqrt(trace)
    for slot in range(n_slots + 1):
        factor = np.sqrt((weights[slot] if slot < n_slots else 1.0) / trace)
        for t in range(slot * width, (slot + 1) * width, _LANES):
            store(design, t, load(design, t, _LANES) * factor if is_usable else splat(0.0, _LANES))


@kernel
def _fill_designs(
    matrix: Floats, queries: Floats, voters: Ints, weights: Floats, basis: Basis, designs: Floats
) -> None:
    for q in range(len(queries)):
        _fill_design(matrix, queries[q], voters[q], weights[q], basis, designs[q])


@inlined
def _covariance(design: Floats, size: int, out: Floats) -> None:
    """The lower triangle, four rows by one vector at a time."""
    width = design.shape[1]
    for row in range(0, size, 4):
        for column in range(0, row + 4, _LANES):
            a = b = c = d = splat(0.0, _LANES)
            for slot in range(len(design) - 1):
                terms = load(design, slot * width + column, _LANES)
                a = multiply_add(terms, design[slot, row], a)
                b = multiply_add(terms, design[slot, row + 1], b)
                c = multiply_add(terms, design[slot, row + 2], c)
                d = multiply_add(terms, design[slot, row + 3], d)
            store(out, row * width + column, a)
            store(out, (row + 1) * width + column, b)
            store(out, (row + 2) * width + column, c)
            store(out, (row + 3) * width + column, d)


@kernel
def _ridge_weights(
    matrix: Floats,
    queries: Floats,
    voters: Ints,
    weights: Floats,
    basis: Basis,
    size: int,
    ridges: Floats,
    design: Floats,
    system: Floats,
    work: Floats,
    out: Floats,
) -> None:
    for q in range(len(queries)):
        _fill_design(matrix, queries[q], voters[q], weights[q], basis, design)
        _covariance(design, size, system)
        for t in range(size):
            system[size, t] = design[-1, t]
        solve(system, size, np.int64(1), load(ridges, 0, RIDGES), work)
        for slot in range(voters.shape[1]):
            pull = splat(0.0, RIDGES)
            for t in range(size):
                pull = multiply_add(solution(work, size, t), design[slot, t], pull)
            store(work[-1], 0, pull * np.sqrt(weights[q, slot]) + weights[q, slot])
            for lane in range(len(out)):
                out[lane, q, slot] = work[-1, 0, lane]
