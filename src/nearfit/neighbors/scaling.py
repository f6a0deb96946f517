"""How much a unit of each column counts in a distance."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from nearfit.arrays import Bools, Floats
from nearfit.data.encoding import Encoding
from nearfit.errors import NearfitError
from nearfit.neighbors.axes import Axes
from nearfit.neighbors.transform import Metric
from nearfit.search.matrices import column_moments

QUARTILES = (0.25, 0.5, 0.75)


class Statistics(Protocol):
    """Of each column of a matrix, wherever its rows are."""

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and the standard deviation."""

    def extremes(self) -> tuple[Floats, Floats]: ...

    def quartiles(self) -> Floats:
        """(3, column)."""

    def is_constant(self) -> Bools: ...


@dataclass(frozen=True, eq=False)
class MatrixStatistics:
    matrix: Floats

    def moments(self) -> tuple[Floats, Floats]:
        return column_moments(self.matrix)

    def extremes(self) -> tuple[Floats, Floats]:
        return self.matrix.min(axis=0), self.matrix.max(axis=0)

    def quartiles(self) -> Floats:
        return np.array([np.quantile(column, QUARTILES) for column in self.matrix.T]).T

    def is_constant(self) -> Bools:
        return constant_columns(self.matrix)


def _robust(statistics: Statistics) -> tuple[Floats, Floats]:
    """A column that is mostly one value has no interquartile range, so it takes its standard deviation."""
    low, median, high = statistics.quartiles()
    return median, np.where(high > low, high - low, statistics.moments()[1])


def _range(statistics: Statistics) -> tuple[Floats, Floats]:
    low, high = statistics.extremes()
    return low, high - low


# Each gives the centre and the spread.
SCALINGS: dict[str, Callable[[Statistics], tuple[Any, Any]]] = {
    "standard": lambda statistics: statistics.moments(),
    "robust": _robust,
    "range": _range,
    "none": lambda _: (0.0, 1.0),
}


def as_scaling(scale: Any, metric: Metric) -> str:
    if isinstance(scale, bool | np.bool_):
        return "standard" if scale else "none"
    if not (isinstance(scale, str) and scale in ("auto", "robust", "range")):
        raise NearfitError(f"scale={scale!r} is not known. Choose 'auto', True, False, 'robust' or 'range'.")
    return metric.scaling if scale == "auto" else scale


def learn_axes(matrix: Floats, encoding: Encoding, scaling: str, metric: Metric) -> Axes:
    return make_axes(MatrixStatistics(matrix), encoding, scaling, metric)


def make_axes(statistics: Statistics, encoding: Encoding, scaling: str, metric: Metric) -> Axes:
    """Flags and codes stay unscaled."""
    (centre, spread), is_constant = SCALINGS[scaling](statistics), statistics.is_constant()
    is_scaled = (np.arange(len(is_constant)) < len(encoding.numbers)) & ~is_constant
    scale = 1 / np.where(is_scaled, np.maximum(spread, 1e-300), 1)
    if metric.ignores_constants:
        scale[is_constant] = 0
    return Axes(np.where(is_scaled, centre, 0), scale, encoding.n_levels)


def constant_columns(matrix: Floats) -> Bools:
    is_constant = (matrix[:: len(matrix) // 64 + 1] == matrix[0]).all(axis=0)
    for start in range(0, len(matrix), 4096):
        if not is_constant.any():
            break
        block = matrix[start : start + 4096, is_constant]
        is_constant[is_constant] = (block == matrix[0, is_constant]).all(axis=0)
    return is_constant
