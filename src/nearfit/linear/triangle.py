"""The R factor of a QR decomposition: all that a least-squares fit needs to know about some rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgeqrt

from nearfit.arrays import Floats

PANEL_WIDTH = 16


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


def merge(triangles: Iterable[Triangle]) -> Triangle:
    """Merge in a balanced tree, so that rounding grows with the logarithm of the number of blocks."""
    waiting: list[Triangle] = []
    for count, triangle in enumerate(triangles, 1):
        while count % 2 == 0:
            triangle, count = _merge_two(waiting.pop(), triangle), count // 2
        waiting.append(triangle)
    while len(waiting) > 1:
        waiting.append(_merge_two(waiting.pop(), waiting.pop()))
    return waiting[0]


def _merge_two(one: Triangle, other: Triangle) -> Triangle:
    return Triangle(
        _r_factor(np.vstack([one.r, other.r])), one.n + other.n, one.log_weights + other.log_weights
    )


def _r_factor(matrix: Floats) -> Floats:
    # dgeqrt factors its panels with matrix products; dgeqrf would take a narrow matrix a vector at a time.
    factored, _, _ = dgeqrt(min(PANEL_WIDTH, *matrix.shape), matrix, overwrite_a=True)
    return np.triu(factored[: matrix.shape[1]])
