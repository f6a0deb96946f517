"""The transform of sparse rows, which are searched as they are: scaling or centring would fill them in."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfit.arrays import Codes
from nearfit.errors import NearfitError, bad_value, row_number
from nearfit.neighbors.metrics import Cosine, Euclidean
from nearfit.neighbors.transform import Metric, Transform
from nearfit.search.searcher import Norm
from nearfit.search.sparse import LARGEST_VALUE, SparseSearcher, directions


@dataclass(frozen=True, eq=False)
class SparseTransform(Transform):
    """Its rows count as one column, whatever their width."""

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
    if len(faults := np.flatnonzero(~(np.abs(matrix.data) <= LARGEST_VALUE))):
        row = row_number(np.searchsorted(matrix.indptr, faults[0], "right") - 1)
        raise NearfitError(
            f"The sparse matrix has {matrix.data[faults[0]]} in row {row}, column "
            f"{matrix.indices[faults[0]]}. Remove NaN and inf, and keep its numbers within ±{LARGEST_VALUE}."
        )
