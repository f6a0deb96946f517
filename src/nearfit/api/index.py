"""The bare exact search that users hold."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError
from nearfit.neighbors.metrics import Euclidean, as_metric
from nearfit.neighbors.transform import Transform
from nearfit.options import Distance, check_k
from nearfit.runtime.threads import check_n_jobs, using_threads
from nearfit.search.matrices import as_numbers, checked_floats
from nearfit.search.searcher import Searcher

MAX_ROWS = 2**31 - 2


class Index:
    """Exact nearest neighbours among the rows of a matrix, without scaling.

    Nothing is built until queries arrive, and then only what pays for itself.

    Parameters
    ----------
    X : array or table of finite numbers, (n_rows, n_columns)
        It is copied. If it and the queries both have column names, they are matched by name.
    metric : str or Minkowski
        Any of the metrics of `knn`.
    n_jobs : int, optional
        Threads. The default is all the cores that the process may use.

    Examples
    --------
    >>> distances, rows = nf.Index([[0, 0], [3, 4], [6, 8]]).query([[3, 4]], k=2)
    >>> distances.tolist(), rows.tolist()
    ([[0.0, 5.0]], [[1, 0]])
    """

    def __init__(self, X: ArrayLike, metric: Distance = "euclidean", n_jobs: int | None = None) -> None:
        check_n_jobs(n_jobs)
        self.metric, self.n_jobs, self._names = as_metric(metric), n_jobs, _names_of(X)
        array = as_numbers(X, "X")
        if not array.size or len(array) > MAX_ROWS:
            raise NearfitError(
                f"X has shape {array.shape}. Pass from 1 to {MAX_ROWS:,} rows, and at least one column."
            )
        with using_threads(n_jobs):
            is_narrow = np.can_cast(array.dtype, np.float32) and isinstance(self.metric, Euclidean)
            rows = _finite(self._in_order(array, None), "X", True, np.float32 if is_narrow else np.float64)
            scaled = Transform.plain(self.metric, array.shape[1])
            if self.metric.scaling == "range":  # the ranges are part of the metric's definition
                spans = np.ptp(rows, axis=0)
                np.divide(spans > 0, np.maximum(spans, 1e-300), out=scaled.scale)
            self._transform = self.metric.fitted(scaled, rows)
            self._searcher = Searcher(self._transform.points(rows), self._transform.norm)

    def query(self, Q: ArrayLike, k: int = 1) -> tuple[Floats, Ints]:
        """Find the k nearest rows to each row of `Q`.

        Parameters
        ----------
        Q : array or table of finite numbers, (n_queries, n_columns)
        k : int
            From 1 to the number of rows.

        Returns
        -------
        distances, rows : arrays, (n_queries, k)
            Ordered by distance, and then by row number.

        Examples
        --------
        >>> nf.Index([[0], [10]]).query([[9], [2]])[1].tolist()
        [[1], [0]]
        """
        check_k(k, len(self._searcher.points))
        array, width = as_numbers(Q, "Q"), len(self._transform.scale)
        if array.shape[1] != width:
            raise NearfitError(f"Q has {array.shape[1]} columns, but X has {width}. Pass the same columns.")
        with using_threads(self.n_jobs):
            queries = _finite(self._in_order(array, _names_of(Q)), "Q", copy=False)
            norms, rows = self._searcher.nearest(self._transform.points(queries), int(k))
        return self._transform.distances(norms), rows

    def _in_order(self, array: np.ndarray, names: list[Any] | None) -> np.ndarray:
        """The columns as the metric wants them. Without `names`, they are those of X."""
        if self._names is None:
            return array
        order = self.metric.column_order(list(map(str, self._names)))
        if names is not None and names != self._names:
            if len(set(names)) < len(names) or set(names) != set(self._names):
                raise NearfitError(f"Q has the columns {names}, but X has {self._names}. Give them the same.")
            order = [names.index(self._names[j]) for j in order]
        return array if order == sorted(order) else array[:, order]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_searcher": Searcher(self._searcher.points, self._transform.norm)}

    def __repr__(self) -> str:
        n_rows, width = len(self._searcher.points), len(self._transform.scale)
        return f"<Index: {n_rows:,} rows, {width:,} columns, {self.metric}>"


def _names_of(table: Any) -> list[Any] | None:
    """None for an array, and for a pandas table whose columns are merely numbered."""
    names = list(getattr(table, "column_names" if hasattr(table, "num_columns") else "columns", ()))
    return None if names == list(range(len(names))) else names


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
