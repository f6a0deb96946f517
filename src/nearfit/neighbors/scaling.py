"""How much a unit of each column counts in a distance, and how far values are kept from deciding that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Bools, Codes, Floats
from nearfit.data.dataset import Dataset, evenly
from nearfit.data.encoder import Encoder
from nearfit.data.source import RowSource
from nearfit.errors import NearfitError, bad_value, require, row_number
from nearfit.neighbors.metrics import Cosine, Euclidean
from nearfit.neighbors.text import TextTransform
from nearfit.neighbors.transform import Metric, ScaledTransform
from nearfit.search.matrices import checked_floats, is_sparse
from nearfit.search.searcher import Norm
from nearfit.search.sparse import LARGEST_VALUE, SparseSearcher, directions
from nearfit.text.cells import TextMatrix

_FENCE_WIDTHS = 3  # which for normal values puts the fences some 11.5 standard deviations out
_FENCE_ROWS = 10_000  # that place the fences
_TAIL_OF_ROWS = 0.1
_TAIL_OF_VALUES = 0.05
_LEAST_INFLUENCE = 1e-200  # so that a mean of far values alone has some weight


class Fences(NamedTuple):
    """Fences are each column's limits, beyond which a value is far from the rest, as −9999 is among ages.

    A far value may be a typo or a fill value, or it may be true, so it is neither dropped nor changed. But
    one is enough to ruin a mean, a variance or a correlation, so those are taken of `pulled_in` values. On a
    table with no far value they are exactly the usual ones.
    """

    low: Floats
    centre: Floats
    high: Floats

    @classmethod
    def of(cls, values: Floats) -> "Fences":
        """Place the fences for (row, column) `values`, in which NaN is missing."""
        sample = values[evenly(len(values), _FENCE_ROWS)]
        by_column = [_fences_of(column) for column in sample.T]
        return cls(*np.reshape(by_column, (-1, 3)).T)

    def is_far(self, values: Floats) -> Bools:
        return (values < self.low) | (values > self.high)

    def influences(self, values: Floats) -> Floats:
        """Return 1 for each ordinary value, and (f / d)² for one at d from the centre, past a fence at f.

        That is continuous at the fence, and the farther a value lies beyond it, the less it counts.
        """
        rows, columns = np.nonzero(self.is_far(values))
        centre = self.centre[columns]
        distance = values[rows, columns] - centre
        fence = np.where(distance > 0, self.high[columns], self.low[columns]) - centre
        influences = np.ones(values.shape)
        influences[rows, columns] = np.maximum((fence / distance) ** 2, _LEAST_INFLUENCE)
        return influences

    def pulled_in(self, values: Floats) -> Floats:
        """Return the values, with each far one's distance from the centre multiplied by its influence."""
        is_far = self.is_far(values)
        if not is_far.any():
            return values
        return np.where(is_far, self.centre + self.influences(values) * (values - self.centre), values)


def _fences_of(column: Floats) -> tuple[float, float, float]:
    """Return the low fence, the median and the high fence of one column.

    The core of a column spans both its central rows and its central distinct values. By rows alone, all the
    amounts of a column that is mostly 0 would be far. By distinct values alone, a common 0 below them would.
    """
    ascending = np.sort(column[~np.isnan(column)])
    distinct = np.unique(ascending)
    if len(distinct) < 3:
        return -np.inf, 0.0, np.inf
    n_tail_rows = int(_TAIL_OF_ROWS * len(ascending))
    n_tail_values = int(np.ceil(_TAIL_OF_VALUES * len(distinct)))
    low = min(ascending[n_tail_rows], distinct[n_tail_values])
    high = max(ascending[-1 - n_tail_rows], distinct[-1 - n_tail_values])
    width = max(high - low, np.diff(distinct).min())
    return low - _FENCE_WIDTHS * width, ascending[len(ascending) // 2], high + _FENCE_WIDTHS * width


def _robust(source: RowSource) -> tuple[Floats, Floats]:
    """Return each column's median and interquartile range.

    A column that is mostly one value has no interquartile range, so it takes its standard deviation.
    """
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


def learn_transform(source: RowSource, encoder: Encoder, scaling: str, metric: Metric) -> ScaledTransform:
    """Learn the scale of each numeric column. Flags and codes stay unscaled, and keys count for nothing."""
    if is_sparse(source.example.matrix):
        return SparseTransform.of(metric, source.rows.matrix)
    (centre, spread) = SCALINGS[scaling](source)
    is_constant = source.is_constant
    spread = np.where(is_constant, 0, spread)
    for parts in encoder.vectors if scaling != "none" else ():
        spread[parts] = np.hypot.reduce(spread[parts])  # so that together they count as one column
    is_scaled = (np.arange(len(is_constant)) < len(encoder.numbers)) & ~is_constant
    scale = 1 / np.where(is_scaled, np.maximum(spread, 1e-300), 1)
    if metric.ignores_constants:
        scale[is_constant] = 0
    scale[~encoder.is_predictor] = 0
    centre = np.where(is_scaled, centre, 0)
    scaled = ScaledTransform(metric, centre, scale, encoder.n_levels, keys=tuple(encoder.keys))
    if encoder.text_columns:
        return TextTransform.learn(scaled, encoder, source)
    fitted = scaled.fitted((source.rows if metric.learns_from_rows else source.example).matrix)
    if metric.has_bounds:
        fitted.points(source.extremes)  # which refuses rows beyond them
    return fitted


def bare_transform(metric: Metric, matrix: Any) -> ScaledTransform:
    """Return the transform that scales no column, unless the metric is defined by their ranges."""
    if is_sparse(matrix):
        return SparseTransform.of(metric, matrix)
    scaled = ScaledTransform.plain(metric, matrix.shape[1])
    if metric.scaling == "range":
        spans = np.ptp(matrix, axis=0)
        np.divide(spans > 0, np.maximum(spans, 1e-300), out=scaled.scale)
    return metric.fitted(scaled, matrix)


def check_transform(transform: ScaledTransform, rows: Dataset) -> None:
    """Refuse a loaded transform that does not suit its rows."""
    require(is_sparse(rows.matrix) == isinstance(transform, SparseTransform), "The scales")
    require(isinstance(rows.matrix, TextMatrix) == isinstance(transform, TextTransform), "The scales")
    if isinstance(transform, SparseTransform):
        SparseTransform.of(transform.metric, rows.matrix)
        return
    scale = transform.scale
    centre = transform.centre
    whitening = transform.whitening
    require(
        scale.shape == centre.shape == rows.matrix.shape[1:] and transform.n_levels == rows.n_levels,
        "The scales",
    )
    require(((scale >= 0) & (scale < np.inf) & np.isfinite(centre)).all(), "The scales")
    require(transform.keys in ((), rows.keys), "The scales")
    require((whitening is not None) == transform.metric.learns_from_rows, "The metric's settings")
    if whitening is None:
        transform.fitted(rows.matrix)
        return
    width = transform.measured.n_numbers + sum(transform.n_levels)
    require(
        len(whitening.centre) == len(whitening.matrix) == width and whitening.matrix.size,
        "The metric's settings",
    )
    require(all(np.isfinite(part).all() for part in whitening), "The metric's settings")


@dataclass(frozen=True, eq=False)
class SparseTransform(ScaledTransform):
    """The transform of sparse rows, which are searched as they are: centring would fill them in."""

    norm = Norm(np.empty(0), 0, 2.0)
    rounding = 0.0

    @classmethod
    def of(cls, metric: Metric, rows: Any) -> "SparseTransform":
        if not isinstance(metric, Euclidean | Cosine):
            fault = "cannot search a sparse matrix. Choose euclidean or cosine, or pass X.toarray()."
            raise bad_value("metric", metric.name, fault)
        _check_values(rows)
        if isinstance(metric, Euclidean) and 0 < np.abs(rows.data).max(initial=0) < 1 / LARGEST_VALUE:
            raise NearfitError(
                f"X is sparse, and all its values are below {1 / LARGEST_VALUE}. Scale them up."
            )
        return cls(metric, np.zeros(1), np.ones(1))

    def points(self, matrix: Any) -> Any:
        _check_values(matrix)
        return type(matrix)(directions(matrix)) if isinstance(self.metric, Cosine) else matrix

    def searcher(self, points: Any, groups: Codes | None = None) -> Any:
        return SparseSearcher(points, groups)


def _check_values(matrix: Any) -> None:
    if not checked_floats(matrix.data[:, None], copy=False, largest=LARGEST_VALUE)[1]:
        faults = np.flatnonzero(~(np.abs(matrix.data) <= LARGEST_VALUE))
        row = row_number(np.searchsorted(matrix.indptr, faults[0], "right") - 1)
        raise NearfitError(
            f"The sparse matrix has {matrix.data[faults[0]]} in row {row}, column "
            f"{matrix.indices[faults[0]]}. Remove NaN and inf, and keep its numbers within ±{LARGEST_VALUE}."
        )
