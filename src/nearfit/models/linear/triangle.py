"""The R factor of a QR decomposition: all that a least-squares fit needs to know about some rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgeqrt, dpotrf, dtrtri

from nearfit.arrays import Floats

NARROW = 128  # columns; with fewer, the calls cost more than the triangles do
MAX_INFLATION = 1e5  # of any column's variance by the others; cross products then keep ten digits


@dataclass(frozen=True, eq=False)
class Triangle:
    r: Floats  # upper triangular; it has fewer rows than columns when the data has
    n: int  # rows of positive weight
    log_weights: float  # the sum of their logarithms, which the likelihood needs


@np.errstate(over="ignore", invalid="ignore")  # the solver refuses what is not finite
def triangle_of(matrix: Floats, shift: Floats, weights: Floats | None) -> Triangle:
    """Reduce one block, which is overwritten. Triangles can be merged only if they share their `shift`."""
    matrix -= shift[:, None]
    if weights is None:
        return Triangle(_r_factor(matrix.T), matrix.shape[1], 0.0)
    matrix *= np.sqrt(weights)
    positive = weights[weights > 0]
    return Triangle(_r_factor(matrix.T), len(positive), float(np.log(positive).sum()))


@np.errstate(all="ignore")
def triangle_of_products(products: Floats, n: int) -> Triangle | None:
    """By Cholesky's method, which is far quicker than QR but squares the condition: None if that matters."""
    norms = np.sqrt(products.diagonal())
    if not ((norms > 1e-100) & (norms < 1e100)).all():
        return None
    r, failed = dpotrf(products / np.outer(norms, norms))
    if failed or not np.square(dtrtri(r)[0]).sum(axis=1).max() < MAX_INFLATION:
        return None
    return Triangle(r * norms, n, 0.0)


def merge(triangles: Iterable[Triangle]) -> Triangle:
    """Merge in a balanced tree, so that rounding grows with the logarithm of the number of blocks."""
    waiting: list[Triangle] = []
    for count, triangle in enumerate(triangles, 1):
        waiting.append(triangle)
        fan_in = 8 if triangle.r.shape[1] < NARROW else 2
        while count % fan_in == 0:
            waiting[-fan_in:], count = [_stacked(waiting[-fan_in:])], count // fan_in
    return _stacked(waiting) if len(waiting) > 1 else waiting[0]


def _stacked(parts: list[Triangle]) -> Triangle:
    r = _r_factor(np.vstack([part.r for part in parts]))
    return Triangle(r, sum(part.n for part in parts), sum(part.log_weights for part in parts))


def _r_factor(matrix: Floats) -> Floats:
    # dgeqrt factors its panels with matrix products; dgeqrf would take a narrow matrix a vector at a time.
    panel = 8 if matrix.shape[1] < NARROW else 32
    factored, _, _ = dgeqrt(min(panel, *matrix.shape), matrix, overwrite_a=True)
    return np.triu(factored[: matrix.shape[1]])
