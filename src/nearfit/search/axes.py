"""Principal axes, along which a few coordinates bound a distance from below.

For any matrix A of norm at most 1, x ↦ (Ax, √(I − AᵀA) x) keeps all distances. Putting its length,
√(|x|² − |Ax|²), in place of the second part lengthens none. So the bound holds however poor the axes are.
Both A and x are integers, and the products are exact.
"""

from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats
from nearfit.runtime.compiling import as_int, kernel
from nearfit.runtime.simd import converted, load, multiply_add, splat, store, summed
from nearfit.runtime.threads import blas_threads_for, in_chunks
from nearfit.search.grid import CHUNK, product_for
from nearfit.search.rounding import Rounded
from nearfit.search.tiles import (
    SHORTS,
    TILE_QUERIES,
    TILE_ROWS,
    Scores,
    new_scores,
    place_of_score,
    score_all,
)

MOST_AXES = 2 * TILE_ROWS - 1
PROJECTION_ERROR = 1.01  # steps: a point's constant was halved, and its coordinates are float32


class Axes(NamedTuple):
    words: Codes  # tiles, with an axis in each lane
    shrink: float  # brings their norm within 1
    width: int  # of a projected point, whose last coordinate is the length of the rest


def principal_axes(sample: Floats, count: int) -> Floats:
    """(count, width), the widest first. One step of subspace iteration finds them well enough."""
    with blas_threads_for(0):
        basis = np.linalg.qr(sample.T @ (sample @ sample[: count + 8].T / 2**30))[0]
        inside = sample @ basis
        return (basis @ np.linalg.eigh((inside.T @ inside).astype(float))[1][:, : -count - 1 : -1]).T


def rounded_axes(axes: Floats) -> Axes:
    whole = np.rint(axes * product_for(SHORTS).radius)
    with blas_threads_for(0):
        norm = np.sqrt(np.linalg.eigvalsh(whole @ whole.T)[-1]) * (1 + 1e-9)
    padded = np.zeros((len(axes) // TILE_ROWS + 1, TILE_ROWS, axes.shape[1]), np.int16)
    padded.reshape(-1, axes.shape[1])[: len(axes)] = whole
    return Axes(padded.view(np.int32).transpose(0, 2, 1).copy(), 1 / norm, len(axes) + 1)


def projection_ns(width: int, count: int) -> float:
    return 20 + count / 2 + (count // TILE_ROWS + 1) * TILE_ROWS * width / product_for(SHORTS).per_ns


def project(axes: Axes, points: Rounded, sign: float) -> Floats:
    """Of int16 points in one lane. `sign` undoes the negation of queries. `axes.width` is whole chunks."""
    out: Any = np.empty((len(points.words), axes.width), np.float32)
    zeros = np.zeros(len(axes.words) * TILE_ROWS, np.int32)

    def run(start: int, stop: int) -> None:
        _project(axes, points, sign, start, stop, out, zeros, new_scores(len(axes.words)))

    in_chunks(run, len(out), projection_ns(2 * points.words.shape[1], axes.width - 1), TILE_QUERIES)
    return out[: len(points.rows)]


@kernel
def _project(
    axes: Axes, points: Rounded, sign: float, start: int, stop: int, out: Floats, zeros: Codes, scores: Scores
) -> None:
    for first in range(start, stop, TILE_QUERIES):
        score_all(as_int(SHORTS), axes.words, zeros, points.words, first, scores)
        for row in range(first, first + TILE_QUERIES):
            squares = splat(0.0, CHUNK)
            for j in range(0, axes.width, CHUNK):
                products = load(scores.values, place_of_score(row - first, j), CHUNK)
                values = converted(products, points.errors) * (sign * axes.shrink)
                squares = multiply_add(values, values, squares)
                store(out, row * axes.width + j, converted(values, out))
            rest = 2.0 * points.constants[row] - summed(squares)
            out[row, axes.width - 1] = np.sqrt(rest) if rest > 0 else 0.0
