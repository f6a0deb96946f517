"""How much a unit of each column counts in a distance."""

from typing import Any

import numpy as np

from nearfit.arrays import Bools, Floats
from nearfit.data.encoding import Encoding
from nearfit.errors import NearfitError
from nearfit.search.matrices import column_moments
from nearfit.search.metrics import Axes, Metric


def _robust(matrix: Floats) -> tuple[Floats, Floats]:
    """A column that is mostly one value has no interquartile range, and falls back on its standard deviation."""
    low, median, high = np.array([np.quantile(column, [0.25, 0.5, 0.75]) for column in matrix.T]).T
    return median, np.where(high > low, high - low, column_moments(matrix)[1])


def _range(matrix: Floats) -> tuple[Floats, Floats]:
    low = matrix.min(axis=0)
    return low, matrix.max(axis=0) - low


def _none(matrix: Floats) -> tuple[Floats, Floats]:
    return np.zeros(matrix.shape[1]), np.ones(matrix.shape[1])


SCALINGS = {"standard": column_moments, "robust": _robust, "range": _range, "none": _none}


def as_scaling(scale: Any, metric: Metric) -> str:
    if isinstance(scale, bool | np.bool_):
        return "standard" if scale else "none"
    if not (isinstance(scale, str) and scale in ("auto", "robust", "range")):
        raise NearfitError(f"scale={scale!r} is not known. Choose 'auto', True, False, 'robust' or 'range'.")
    return metric.scaling if scale == "auto" else scale


def learn_axes(matrix: Floats, encoding: Encoding, scaling: str, metric: Metric) -> Axes:
    return make_axes(*SCALINGS[scaling](matrix), constant_columns(matrix), encoding, metric)


def make_axes(centre: Floats, spread: Floats, is_constant: Bools, encoding: Encoding, metric: Metric) -> Axes:
    """Flags and codes stay unscaled."""
    is_scaled = (np.arange(len(centre)) < len(encoding.numbers)) & ~is_constant
    scale = 1 / np.where(is_scaled, np.maximum(spread, 1e-300), 1)
    if metric.ignores_constants:
        scale[is_constant] = 0
    return Axes(np.where(is_scaled, centre, 0), scale, encoding.n_levels)


def constant_columns(matrix: Floats) -> Bools:
    is_constant = (matrix[:: len(matrix) // 64 + 1] == matrix[0]).all(axis=0)
    for start in range(0, len(matrix), 4096):
        if not is_constant.any():
            break
        is_constant[is_constant] = (matrix[start : start + 4096, is_constant] == matrix[0, is_constant]).all(
            axis=0
        )
    return is_constant
