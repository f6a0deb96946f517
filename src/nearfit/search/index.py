"""The bare exact search that users hold."""

from numbers import Integral
from typing import Any

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError
from nearfit.runtime.threads import check_n_jobs, using_threads
from nearfit.search.matrices import as_numbers, checked_floats
from nearfit.search.metrics import Axes, Euclidean, Metric, as_metric
from nearfit.search.searcher import Searcher

MAX_ROWS = 2**31 - 2


class Index:
    """Exact nearest neighbours among the rows of `X`, which is copied and not scaled.

    Nothing is built until queries arrive, and then only what pays for itself.
    """

    def __init__(self, X: Any, metric: str | Metric = "euclidean", n_jobs: int | None = None) -> None:
        check_n_jobs(n_jobs)
        self.metric, self.n_jobs = as_metric(metric), n_jobs
        array = as_numbers(X, "X")
        if not array.size or len(array) > MAX_ROWS:
            raise NearfitError(
                f"X has shape {array.shape}. Pass from 1 to {MAX_ROWS:,} rows, and at least one column."
            )
        with using_threads(n_jobs):
            is_narrow = np.can_cast(array.dtype, np.float32) and isinstance(self.metric, Euclidean)
            self._rows = _finite(array, "X", copy=True, dtype=np.float32 if is_narrow else np.float64)
            axes = Axes.plain(array.shape[1])
            if self.metric.scaling == "range":  # the ranges are part of the metric's definition
                spans = np.ptp(self._rows, axis=0)
                np.divide(spans > 0, np.maximum(spans, 1e-300), out=axes.scale)
            geometry = self.metric.geometry(self._rows, axes)
            self._searcher = Searcher(geometry.embed(self._rows), geometry)

    def query(self, Q: Any, k: int = 1) -> tuple[Floats, Ints]:
        """Distances and row numbers, each (n_queries, k), ordered by distance and then by row number."""
        n, width = self._rows.shape
        check_k(k, n)
        array = as_numbers(Q, "Q")
        if array.shape[1] != width:
            raise NearfitError(f"Q has {array.shape[1]} columns, but X has {width}. Pass the same columns.")
        geometry = self._searcher.geometry
        with using_threads(self.n_jobs):
            distances, rows = self._searcher.nearest(geometry.embed(_finite(array, "Q", copy=False)), int(k))
        return geometry.report(distances), rows

    def __reduce__(self) -> tuple:
        return Index, (self._rows, self.metric, self.n_jobs)

    def __repr__(self) -> str:
        return f"<Index: {len(self._rows):,} rows, {self._rows.shape[1]:,} columns, {self.metric}>"


def as_k(k: Any) -> int:
    if not isinstance(k, Integral) or isinstance(k, bool) or int(k) < 1:
        raise NearfitError(f"k={k!r} is not a number of neighbours. Choose a whole number, 1 or more.")
    return int(k)


def check_k(k: Any, n_rows: int, why_so_few: str = "") -> None:
    if as_k(k) > n_rows:
        raise NearfitError(
            f"k={k}, but there are only {n_rows} training rows (n_samples={n_rows}){why_so_few}. "
            f"Choose k <= {n_rows}, or supply more rows."
        )


def _finite(array: np.ndarray, name: str, copy: bool, dtype: Any = np.float64) -> Floats:
    matrix, is_finite = checked_floats(array, copy, dtype=dtype)
    if not is_finite:
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        found = "NaN" if np.isnan(matrix[row, column]) else "infinity"
        raise NearfitError(
            f"{name} has {found} in row {row}, column {column}. Remove or fill in such values, "
            "or use nf.knn, which handles missing ones."
        )
    return matrix
