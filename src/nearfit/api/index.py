"""The bare exact search that users hold."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError
from nearfit.neighbors.index import NeighborIndex
from nearfit.neighbors.metrics import Euclidean, as_metric
from nearfit.neighbors.scaling import bare_transform
from nearfit.options import Device, Distance, as_distance, check_k
from nearfit.runtime.devices import check_power, is_tensor, on_host, using_device
from nearfit.runtime.threads import check_n_jobs, using_threads
from nearfit.search.matrices import as_numbers, as_sparse, checked_floats, dense, is_sparse, narrowed

if TYPE_CHECKING:
    from nearfit.search.gpu.resident import ResidentRows

MAX_ROWS = 2**31 - 2


class Index:
    """Exact nearest neighbours among the rows of a matrix, without scaling.

    Nothing is built until queries arrive, and then only what pays for itself.

    Parameters
    ----------
    X : array, table, tensor or SciPy sparse matrix of finite numbers, (n_rows, n_columns)
        It is copied. If it and the queries both have column names, they are matched by name.
    metric : str or Minkowski
        Any of the metrics of `knn`. A sparse `X` is never made dense, and takes "euclidean" or "cosine".
    n_jobs : int, optional
        Threads. The default is all the cores that the process may use.
    device : "cpu" or "cuda"
        Where to search. "cuda" needs the `gpu` extra and an NVIDIA card, and gives the same answers.

    Examples
    --------
    >>> distances, rows = nf.Index([[0, 0], [3, 4], [6, 8]]).query([[3, 4]], k=2)
    >>> distances.tolist(), rows.tolist()
    ([[0.0, 5.0]], [[1, 0]])
    """

    def __init__(
        self, X: ArrayLike, metric: Distance = "euclidean", n_jobs: int | None = None, device: Device = "cpu"
    ) -> None:
        check_n_jobs(n_jobs)
        self.metric = as_metric(metric)
        self.n_jobs = n_jobs
        self.device = device
        self._names = _names_of(X)
        self._resident: ResidentRows | None = None  # the rows, if they are kept on the card
        with using_device(device):
            check_power(self.metric.power, f"the {self.metric} metric")
        if device == "cuda" and isinstance(self.metric, Euclidean):
            from nearfit.search.gpu import resident

            self._resident = resident.ResidentRows.of(X)
        if self._resident:
            self._shape = tuple(self._resident.points.shape)
            return

        array = as_sparse(X, "X") if is_sparse(X) else as_numbers(on_host(X), "X")
        if 0 in array.shape or array.shape[0] > MAX_ROWS:
            raise NearfitError(
                f"X has shape {array.shape}. Pass from 1 to {MAX_ROWS:,} rows, and at least one column."
            )
        self._shape = array.shape
        with using_threads(n_jobs):
            self._index = self._index_of(array)

    def query(self, Q: ArrayLike, k: int = 1) -> tuple[Floats, Ints]:
        """Find the k nearest rows to each row of `Q`.

        Parameters
        ----------
        Q : array, table, tensor or sparse matrix of finite numbers, (n_queries, n_columns)
        k : int
            From 1 to the number of rows.

        Returns
        -------
        distances, rows : arrays, (n_queries, k)
            Ordered by distance, and then by row number. With `device="cuda"`, a tensor `Q` gets tensors, on
            its own device.

        Examples
        --------
        >>> nf.Index([[0], [10]]).query([[9], [2]])[1].tolist()
        [[1], [0]]
        """
        check_k(k, self._shape[0])
        with using_threads(self.n_jobs), using_device(self.device):
            if self.device == "cpu":
                return self._index.nearest(self._queries(Q), int(k))
            return self._query_on_card(Q, int(k))

    def within(self, Q: ArrayLike, radius: float) -> tuple[Ints, Floats, Ints]:
        """Find every row no farther than `radius` from each row of `Q`.

        An answer that would not fit in memory is refused, with its size.

        Parameters
        ----------
        Q : array, table, tensor or sparse matrix of finite numbers, (n_queries, n_columns)
        radius : float
            0 or more, in the units of the distances that `query` gives.

        Returns
        -------
        starts : array, (n_queries + 1,)
            Query i has the places from `starts[i]` up to `starts[i + 1]`, as in a CSR matrix.
        distances, rows : arrays, (n_pairs,)
            Each query's are ordered by distance, and then by row number.

        Examples
        --------
        >>> [part.tolist() for part in nf.Index([[0], [1], [5]]).within([[1], [9]], 1)]
        [[0, 2, 2], [0.0, 1.0], [1, 0]]
        """
        with using_threads(self.n_jobs), using_device(self.device):
            return self._index.within(self._queries(Q), as_distance("radius", radius))

    def _query_on_card(self, Q: Any, k: int) -> tuple[Any, Any]:
        from nearfit.runtime.card import upload

        def on_processor(positions: Ints) -> tuple[Floats, Ints]:
            with using_device("cpu"):
                return self._index.nearest(self._queries(Q)[positions], k)

        if self._resident and self._resident.takes(Q):
            return self._resident.nearest(Q, k, on_processor)
        distances, rows = self._index.nearest(self._queries(Q), k)
        return (upload(distances, Q.device), upload(rows, Q.device)) if is_tensor(Q) else (distances, rows)

    @cached_property
    def _index(self) -> NeighborIndex:
        """The index on the host. Rows that are kept on the card are fetched only when it is first needed."""
        assert self._resident
        return self._index_of(on_host(self._resident.points))

    def __getstate__(self) -> dict[str, Any]:
        """Return the rows as the host has them, so that a pickle opens without PyTorch."""
        return vars(self) | {"_index": self._index, "_resident": None}

    def _index_of(self, array: Any) -> NeighborIndex:
        if not is_sparse(array):
            array = _own_copy(self._in_order(array, None), may_narrow=isinstance(self.metric, Euclidean))
        return NeighborIndex.of_matrix(array, bare_transform(self.metric, array))

    def _queries(self, Q: Any) -> Any:
        Q = on_host(Q)
        is_dense = isinstance(self._index.rows.matrix, np.ndarray)
        array = as_numbers(Q, "Q") if is_dense and not is_sparse(Q) else as_sparse(Q, "Q")
        if array.shape[1] != (width := self._shape[1]):
            raise NearfitError(f"Q has {array.shape[1]} columns, but X has {width}. Pass the same columns.")
        if not is_dense:
            return array
        array = self._in_order(dense(array), _names_of(Q))
        return _finite(array, "Q", copy=False)

    def _in_order(self, array: np.ndarray, names: list[Any] | None) -> np.ndarray:
        """Order the columns as the metric wants them. Without `names`, they are those of X."""
        if self._names is None:
            return array
        order = self.metric.column_order(list(map(str, self._names)))
        if names is not None and names != self._names:
            if len(set(names)) < len(names) or set(names) != set(self._names):
                raise NearfitError(f"Q has the columns {names}, but X has {self._names}. Give them the same.")
            order = [names.index(self._names[j]) for j in order]
        return array if order == sorted(order) else array[:, order]

    def __repr__(self) -> str:
        n_rows = self._shape[0]
        width = self._shape[1]
        return f"<Index: {n_rows:,} rows, {width:,} columns, {self.metric}>"


def _names_of(table: Any) -> list[Any] | None:
    """Return a table's column names, or None for an array or a pandas table whose columns are merely
    numbered.
    """
    names = list(getattr(table, "column_names" if hasattr(table, "num_columns") else "columns", ()))
    return None if names == list(range(len(names))) else names


def _own_copy(array: np.ndarray, may_narrow: bool) -> Floats:
    """Copy the rows, in float32 if that loses nothing, since a search waits mostly for memory."""
    if may_narrow and np.can_cast(array.dtype, np.float32):
        return _finite(array, "X", True, np.float32)
    narrow = narrowed(array) if may_narrow else None
    return _finite(array, "X", True) if narrow is None else narrow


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
