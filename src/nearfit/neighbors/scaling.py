"""How much a unit of each column counts in a distance."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.encoder import Encoder
from nearfit.data.source import RowSource
from nearfit.errors import bad_value
from nearfit.neighbors.sparse import SparseTransform
from nearfit.neighbors.transform import Metric, Transform
from nearfit.search.matrices import is_sparse


def _robust(source: RowSource) -> tuple[Floats, Floats]:
    """A column that is mostly one value has no interquartile range, so it takes its standard deviation."""
    low, median, high = source.quantiles(lambda rows: rows.matrix, (0.25, 0.5, 0.75))
    return median, np.where(high > low, high - low, source.moments()[1])


# Each gives the centre and the spread.
SCALINGS: dict[str, Callable[[RowSource], tuple[Any, Any]]] = {
    "standard": lambda source: source.moments(),
    "robust": _robust,
    "range": lambda source: (source.extremes[0], source.extremes[1] - source.extremes[0]),
    "none": lambda _: (0.0, 1.0),
}


def as_scaling(scale: object, metric: Metric) -> str:
    if isinstance(scale, bool | np.bool_):
        return "standard" if scale else "none"
    if not (isinstance(scale, str) and scale in ("auto", "robust", "range")):
        raise bad_value("scale", scale, "is not known. Choose 'auto', True, False, 'robust' or 'range'.")
    return metric.scaling if scale == "auto" else scale


def learn_transform(source: RowSource, encoder: Encoder, scaling: str, metric: Metric) -> Transform:
    """Flags and codes stay unscaled."""
    if is_sparse(source.example.matrix):
        return SparseTransform.of(metric, source.rows.matrix)
    (centre, spread), is_constant = SCALINGS[scaling](source), source.is_constant
    spread = np.where(is_constant, 0, spread)
    for parts in encoder.vectors if scaling != "none" else ():
        spread[parts] = np.hypot.reduce(spread[parts])  # so that together they count as one column
    is_scaled = (np.arange(len(is_constant)) < len(encoder.numbers)) & ~is_constant
    scale = 1 / np.where(is_scaled, np.maximum(spread, 1e-300), 1)
    if metric.ignores_constants:
        scale[is_constant] = 0
    scaled = Transform(metric, np.where(is_scaled, centre, 0), scale, encoder.n_levels)
    fitted = metric.fitted(scaled, (source.rows if metric.learns_from_rows else source.example).matrix)
    if metric.has_bounds:
        fitted.points(source.extremes)  # which refuses rows beyond them
    return fitted
