"""Local polynomials, which adjust each neighbour's target by slope × difference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError
from nearfit.neighbors.local_design import (
    LANES,
    RIDGES,
    LocalTerms,
    fill_design,
    fill_designs,
    solution,
    solve,
    terms_of,
)
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.neighbors.rules import Aggregator
from nearfit.neighbors.transform import ScaledTransform
from nearfit.runtime.compiling import inlined, kernel
from nearfit.runtime.simd import aligned, load, multiply_add, splat, store

MAX_TERMS = 1000
NO_RIDGE = 1e-10


class LocalFit(Aggregator):
    """A weighted regression through the neighbours, read off at the query. Slopes adjust their targets."""

    is_linear, adjusts, ns_per_slot = True, True, 100

    def terms(self, transform: ScaledTransform) -> tuple[LocalTerms, Sequence[float], Sequence[float]]:
        """The basis, and the ridges of the fits that are averaged, each with its share."""
        raise NotImplementedError

    def __call__(self, hood: Neighborhood, weights: Floats, k: int) -> Floats:
        # The fit is a signed weighted sum of the targets, which serves any number of classes at once.
        basis, ridges, shares = self.terms(hood.transform)
        if min(ridges) < NO_RIDGE:
            return hood.tally(_least_squares_weights(hood, weights, basis))
        return hood.tally(np.einsum("r,rqs->qs", shares, ridge_weights(hood, weights, basis, ridges)))

    def adjustments(self, hood: Neighborhood, weights: Floats, labels: Ints | None) -> Floats:
        targets = hood.targets if labels is None else 1.0 * (hood.targets == labels[:, None, None])
        basis, ridges, shares = self.terms(hood.transform)
        out = np.empty((*weights.shape, hood.queries.shape[1], targets.shape[2]))
        owners = basis.shares(hood.queries.shape[1])
        for part, designs in _designs(hood, weights, basis):
            terms, query = designs[:, :-1, : len(owners)], designs[:, -1:, : len(owners)]
            roots = np.sqrt(weights[part, :, None])
            centred = targets[part] - np.einsum("qs,qst->qt", weights[part], targets[part])[:, None]
            left, sizes, right = np.linalg.svd(terms, full_matrices=False)
            sizes = np.where(sizes > 1e-10 * sizes[:, :1], sizes, 0)
            gains = sum(
                share * sizes / np.maximum(sizes**2 + ridge, 1e-300) for ridge, share in zip(ridges, shares)
            )
            slopes = right.mT @ (np.asarray(gains)[..., None] * (left.mT @ (roots * centred)))
            gaps = query - terms / np.where(roots > 0, roots, np.inf)
            by_target = [(gaps * slope[:, None]) @ owners for slope in slopes.transpose(2, 0, 1)]
            out[part] = np.stack(by_target, -1)
        return out


@dataclass(frozen=True)
class LocalPolynomial(LocalFit):
    """A weighted line or quadratic through the neighbours, read off at the query.

    With `ridge=0`, tricube weights and k − 1 neighbours, this is R's `loess` at k.

    Parameters
    ----------
    degree : 1 or 2
    ridge : float
        Slopes are shrunk by this times the trace of the neighbours' covariance. The intercept is free.

    Examples
    --------
    >>> table = {"x": [1, 2, 3], "y": [10, 20, 30]}
    >>> nf.knn("y ~ x", table, k=3, aggregate=nf.LocalPolynomial(1, ridge=0)).predict({"x": 4}).round(6)
    array([40.])
    """

    degree: int = 1
    ridge: float = 1e-3
    name = "local"

    def __post_init__(self) -> None:
        if self.degree not in (1, 2):
            raise NearfitError(f"LocalPolynomial has degree={self.degree!r}. Choose 1 or 2.")
        self.check_setting("ridge", 0, 1e12, "that is 0 or more")

    def terms(self, transform: ScaledTransform) -> tuple[LocalTerms, Sequence[float], Sequence[float]]:
        basis = terms_of(transform, self.degree)
        if basis.n_terms > MAX_TERMS:
            raise NearfitError(
                f"A local polynomial of degree {self.degree} in these columns has {basis.n_terms:,} terms, "
                f"and the limit is {MAX_TERMS:,}. Use fewer columns, a lower degree, or the mean.",
                option="aggregate",
            )
        return basis, [self.ridge if self.ridge >= NO_RIDGE else 0], [1.0]


def ridge_weights(hood: Neighborhood, weights: Floats, basis: LocalTerms, ridges: Sequence[float]) -> Floats:
    """(ridge, query, slot) signed weights, for up to eight ridges at the cost of one."""
    size, basis = basis.n_terms, basis.padded()
    width, lanes = len(basis.scale), np.resize(np.array(ridges, np.float64), RIDGES)
    shapes = (weights.shape[1] + 1, width), (width + 4, width), (size + 5, size + 1, RIDGES)
    design, system, work = scratch = [aligned(shape) for shape in shapes]
    for array in scratch:
        array.fill(0)
    out = np.empty((len(ridges), *weights.shape))
    _ridge_weights(
        hood.rows.matrix, hood.queries, hood.voters, weights, basis, size, lanes, design, system, work, out
    )
    return out


def _least_squares_weights(hood: Neighborhood, weights: Floats, basis: LocalTerms) -> Floats:
    """Without a ridge a neighbourhood may be singular, so this takes the slopes of least norm, by the SVD."""
    out = np.empty_like(weights)
    for part, designs in _designs(hood, weights, basis):
        pulls = designs[:, -1:] @ np.linalg.pinv(designs[:, :-1], rtol=1e-10)
        out[part] = weights[part] + np.sqrt(weights[part]) * pulls[:, 0]
    return out


def _designs(hood: Neighborhood, weights: Floats, basis: LocalTerms) -> Iterator[tuple[slice, Floats]]:
    """Some queries at a time: see `fill_design`."""
    basis = basis.padded()
    shape = (weights.shape[1] + 1, len(basis.scale))
    step = 2**20 // (shape[0] * shape[1]) + 1
    for start in range(0, len(weights), step):
        part = slice(start, start + step)
        designs = np.zeros((len(weights[part]), *shape))
        fill_designs(hood.rows.matrix, hood.queries[part], hood.voters[part], weights[part], basis, designs)
        yield part, designs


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
    basis: LocalTerms,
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
