"""How much each term of a formula says about each column."""

from collections.abc import Sequence

import numpy as np

from nearfit.arrays import Floats
from nearfit.runtime.blas import blas_threads_for

_MOST_LEVELS = 30
_FLOOR = 0.05  # columns may matter in ways that no correlation shows


def relevance(targets: Sequence[Floats], terms: Sequence[Floats]) -> Floats:
    """(target, term), from 0 to 1: squared correlations over the rows that have both, less what chance gives.

    Each is given as (row, part), with NaN for gaps.
    """
    (y, y_has, y_starts), (x, x_has, x_starts) = _standardised(targets), _standardised(terms)
    with blas_threads_for(x.shape[1]), np.errstate(all="ignore"):
        counts = y_has.T @ x_has
        y_sums, x_sums = y.T @ x_has, y_has.T @ x
        products = y.T @ x - y_sums * x_sums / counts
        spreads = ((y * y).T @ x_has - y_sums**2 / counts) * (y_has.T @ (x * x) - x_sums**2 / counts)
        squares = np.where(spreads > 1e-9, products**2 / spreads - 1 / counts, 0)
    explained = np.add.reduceat(squares, x_starts, axis=1).clip(0, 1)
    sizes = np.diff(y_starts, append=y.shape[1])
    return np.add.reduceat(explained, y_starts) / sizes[:, None] + _FLOOR


def indicators(codes: Floats) -> Floats:
    """Of the commonest levels, or of one level where there are two."""
    is_known = ~np.isnan(codes)
    levels, counts = np.unique(codes[is_known], return_counts=True)
    if not len(levels):
        return codes[:, None]
    common = levels[np.argsort(-counts, kind="stable")[: 1 if len(levels) == 2 else _MOST_LEVELS]]
    return np.where(is_known[:, None], codes[:, None] == common, np.nan)


def _standardised(blocks: Sequence[Floats]) -> tuple[Floats, Floats, list[int]]:
    """Side by side, with 0 for gaps; 1 where there is a value; and where each block starts."""
    values = np.hstack(blocks)
    has = ~np.isnan(values)
    values = np.where(has, values, 0)
    values /= np.maximum(np.abs(values).max(axis=0), 1e-300)
    values = np.where(has, values - values.sum(axis=0) / np.maximum(has.sum(axis=0), 1), 0)
    values /= np.maximum(np.abs(values).max(axis=0), 1e-300)
    return values, 1.0 * has, np.cumsum([0, *(block.shape[1] for block in blocks[:-1])]).tolist()
