"""Fitting the reference rows to an `X`, and searching them as scikit-learn does."""

from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.encoder import Encoder
from nearfit.data.response import Response
from nearfit.errors import NearfitError, choose
from nearfit.estimators.tables import Features, TableEstimator
from nearfit.formula import Variable
from nearfit.models.unsupervised import pairs
from nearfit.models.unsupervised.reference import Reference
from nearfit.neighbors.metrics import Minkowski
from nearfit.options import Distance, Scale, as_k
from nearfit.runtime.threads import using_threads
from nearfit.search.matrices import is_sparse

Algorithm: TypeAlias = Literal["auto", "ball_tree", "kd_tree", "brute"]
AnyDistance: TypeAlias = "Distance | Literal['minkowski', 'l1', 'l2', 'cityblock']"
Mode: TypeAlias = Literal["connectivity", "distance"]

_SYNONYMS = {"l1": "manhattan", "cityblock": "manhattan", "l2": "euclidean", "nan_euclidean": "euclidean"}


class Unsupervised(TableEstimator):
    n_neighbors: int
    metric: Any
    scale: Scale
    n_jobs: int | None

    def _fit(self, X: Any) -> None:
        """Every column is kept."""
        as_k(self.n_neighbors)
        table = self._training_table(X)
        if not (table.n_rows and table.names):
            raise NearfitError("X is empty. Pass at least one row and one column.")
        draft = Encoder("~ .", Response(), tuple((Variable.column(name),) for name in table.names))
        with using_threads(self.n_jobs):
            self._reference = Reference.learn(
                draft, table, self._metric(), False if is_sparse(X) else self.scale
            )
        self.n_samples_fit_ = table.n_rows
        self._remember_columns(X, table)

    def _metric(self) -> object:
        if self.metric == "minkowski":
            power = getattr(self, "p", 2)
            return {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}.get(power) or Minkowski(power)
        return _SYNONYMS.get(self.metric, self.metric) if isinstance(self.metric, str) else self.metric

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Searching(Unsupervised):
    def kneighbors(
        self, X: "Features | None" = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Floats, Ints] | Ints:
        """Find the nearest fitted rows to each row of `X`, or without it, each fitted row's nearest others.

        Returns
        -------
        distances, rows : arrays, (n_rows, n_neighbors)
            Nearest first. A tie is settled by the rows' content, not their order.

        Examples
        --------
        >>> nf.NearestNeighbors(n_neighbors=2).fit([[1], [2], [9]]).kneighbors([[8]])[1]
        array([[2, 1]])
        """
        found = self._nearest(X, n_neighbors)
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: "Features | None" = None, n_neighbors: int | None = None, mode: Mode = "connectivity"
    ) -> Any:
        """Give the same as a CSR matrix, (n_rows, n_samples_fit_), of ones or of distances.

        Examples
        --------
        >>> nf.NearestNeighbors(n_neighbors=1).fit([[1], [2], [9]]).kneighbors_graph([[8]]).toarray()
        array([[0., 0., 1.]])
        """
        return pairs.Pairs.of(*self._nearest(X, n_neighbors)).graph(self.n_samples_fit_, mode)

    def _fit(self, X: Any) -> None:
        choose("algorithm", getattr(self, "algorithm", "auto"), dict.fromkeys(get_args(Algorithm)))
        super()._fit(X)

    def _nearest(self, X: Any, k: int | None) -> tuple[Floats, Ints]:
        with using_threads(self.n_jobs):
            queries = self._queries(X)
            return pairs.nearest(self._reference, queries, self.n_neighbors if k is None else k)

    def _queries(self, X: Any) -> Floats | None:
        if X is None and hasattr(self, "_reference"):
            return None
        table = self._table(X)
        return self._reference.encoder.encode(table)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
