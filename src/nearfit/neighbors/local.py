"""Local polynomials. A fit's value at the query is a signed weighted sum of the targets: a reweighing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError
from nearfit.neighbors.aggregators import Aggregator, check_setting
from nearfit.neighbors.cholesky import RIDGES, solution, solve
from nearfit.neighbors.design import LANES, Basis, basis_of, fill_design, fill_designs
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.runtime.compiling import inlined, kernel
from nearfit.runtime.simd import aligned, load, multiply_add, splat, store

MAX_TERMS = 1000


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
                f"A local polynomial of degree {self.degree} in these columns has {basis.n_terms:,} terms, "
                f"and the limit is {MAX_TERMS:,}. Use fewer columns, a lower degree, or the mean."
            )
        if self.ridge < 1e-10:
            return _least_squares_weights(hood, weights, basis)
        return ridge_weights(hood, weights, basis, [self.ridge])[0]


def ridge_weights(hood: Neighborhood, weights: Floats, basis: Basis, ridges: Sequence[float]) -> Floats:
    """(ridge, query, slot) signed weights, for up to eight ridges at the cost of one."""
    size, basis = basis.n_terms, basis.padded()
    width, lanes = len(basis.scale), np.resize(np.array(ridges, np.float64), RIDGES)
    shapes = (weights.shape[1] + 1, width), (width + 4, width), (size + 5, size + 1, RIDGES)
    design, system, work = scratch = [aligned(shape) for shape in shapes]
    for array in scratch:
        array.fill(0)
    out = np.empty((len(ridges), *weights.shape))
    _ridge_weights(
        hood.matrix, hood.queries, hood.voters, weights, basis, size, lanes, design, system, work, out
    )
    return out


def _least_squares_weights(hood: Neighborhood, weights: Floats, basis: Basis) -> Floats:
    """Without a ridge a neighbourhood may be singular, so this takes the slopes of least norm, by the SVD."""
    basis = basis.padded()
    out, shape = np.empty_like(weights), (weights.shape[1] + 1, len(basis.scale))
    step = 2**20 // (shape[0] * shape[1]) + 1
    for start in range(0, len(out), step):
        part = slice(start, start + step)
        designs = np.zeros((len(out[part]), *shape))
        fill_designs(hood.matrix, hood.queries[part], hood.voters[part], weights[part], basis, designs)
        pulls = designs[:, -1:] @ np.linalg.pinv(designs[:, :-1], rtol=1e-10)
        out[part] = weights[part] + np.sqrt(weights[part]) * pulls[:, 0]
    return out


@inlined
def _covariance(design: Floats, size: int, out: Floats) -> None:
    """The lower triangle, four rows by one vector at a time."""
    width = design.shape[1]
    for row in range(0, size, 4):
        for column in range(0, row + 4, LANES):
            a = b = c = d = splat(0.0, LANES)
            for slot in range(len(design) - 1):
                terms = load(design, slot * width + column, LANES)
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
        fill_design(matrix, queries[q], voters[q], weights[q], basis, design)
        _covariance(design, size, system)
        for t in range(size):
            system[size, t] = design[-1, t]
        solve(system, size, load(ridges, 0, RIDGES), work)
        for slot in range(voters.shape[1]):
            pull = splat(0.0, RIDGES)
            for t in range(size):
                pull = multiply_add(solution(work, size, t), design[slot, t], pull)
            store(work[-1], 0, pull * np.sqrt(weights[q, slot]) + weights[q, slot])
            for lane in range(len(out)):
                out[lane, q, slot] = work[-1, 0, lane]
