"""`NearestNeighbors` and `KNeighborsTransformer`."""

from itertools import pairwise
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearfit.estimators.tables import Features
from nearfit.estimators.unsupervised import Algorithm, AnyDistance, Mode, Searching
from nearfit.models.unsupervised import pairs
from nearfit.options import Scale, as_k
from nearfit.runtime.threads import using_threads


class NearestNeighbors(Searching):
    """scikit-learn's search, for arrays, sparse matrices and raw tables.

    Parameters
    ----------
    n_neighbors : int
    radius : float
        The defaults of the methods. Distances are between scaled rows.
    algorithm, leaf_size
        They have no effect: the engine is chosen from the data, and all give one answer.
    metric, p
        A metric of `nearfit.knn`, or "minkowski" with the power `p`. Sparse rows take Euclidean or cosine.
    scale : "auto", bool, "robust" or "range"
        As in `nearfit.knn`. With False, and on sparse rows, distances are scikit-learn's.
    n_jobs : int, optional
        Threads. The default is all the cores that the process may use.

    Examples
    --------
    >>> nf.NearestNeighbors(n_neighbors=1, scale=False).fit([[0, 0], [3, 4]]).kneighbors()
    (array([[5.], [5.]]), array([[1], [0]]))
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        radius: float = 1.0,
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        metric: AnyDistance = "minkowski",
        p: float = 2,
        scale: Scale = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric, self.p, self.scale, self.n_jobs = metric, p, scale, n_jobs

    def fit(self, X: Features, y: object = None) -> Self:
        """Take the rows to search. Missing values are filled in, and text columns are categories.

        Examples
        --------
        >>> nf.NearestNeighbors().fit({"size": [1, None, 9], "town": ["a", "b", "a"]}).n_samples_fit_
        3
        """
        self._fit(X)
        return self

    def radius_neighbors(
        self,
        X: "Features | None" = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """Find the fitted rows within `radius` of each row of `X`, or without it, each fitted row's others.

        Returns
        -------
        distances, rows : arrays of arrays, (n_rows,)
            Nearest first, whatever `sort_results` says.

        Examples
        --------
        >>> nf.NearestNeighbors(scale=False).fit([[1], [2], [9]]).radius_neighbors([[3]], 2)[1][0]
        array([1, 0])
        """
        found = self._within(X, radius)
        ends = [*pairwise(found.starts.tolist())]

        def split(values: np.ndarray) -> np.ndarray:
            return np.fromiter((values[start:stop] for start, stop in ends), object, len(ends))

        return (split(found.distances), split(found.rows)) if return_distance else split(found.rows)

    def radius_neighbors_graph(
        self,
        X: "Features | None" = None,
        radius: float | None = None,
        mode: Mode = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Give the same as a CSR matrix, (n_rows, n_samples_fit_), of ones or of distances.

        Examples
        --------
        >>> nf.NearestNeighbors(scale=False).fit([[1], [2], [9]]).radius_neighbors_graph([[3]], 2).toarray()
        array([[1., 1., 0.]])
        """
        return self._within(X, radius).graph(self.n_samples_fit_, mode)

    def _within(self, X: Any, radius: float | None) -> pairs.Pairs:
        with using_threads(self.n_jobs):
            queries = self._queries(X)
            return pairs.within(self._reference, queries, self.radius if radius is None else radius)


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Searching):
    """Turns rows into the graph of their neighbours, for a step that takes `metric="precomputed"`.

    Parameters
    ----------
    mode : "distance" or "connectivity"
    n_neighbors : int
        A fitted row is its own nearest neighbour, so "distance" gives one more, as in scikit-learn.
    algorithm, leaf_size, metric, p, scale, n_jobs
        As in `NearestNeighbors`.

    Examples
    --------
    >>> nf.KNeighborsTransformer(n_neighbors=1, scale=False).fit_transform([[1], [2], [9]]).toarray()[2]
    array([0., 7., 0.])
    """

    def __init__(
        self,
        *,
        mode: Mode = "distance",
        n_neighbors: int = 5,
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        metric: AnyDistance = "minkowski",
        p: float = 2,
        scale: Scale = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.n_neighbors, self.algorithm, self.leaf_size = mode, n_neighbors, algorithm, leaf_size
        self.metric, self.p, self.scale, self.n_jobs = metric, p, scale, n_jobs

    def fit(self, X: Features, y: object = None) -> Self:
        """Take the rows to search. Missing values are filled in, and text columns are categories.

        Examples
        --------
        >>> nf.KNeighborsTransformer().fit([[1], [2], [9]]).n_samples_fit_
        3
        """
        self._fit(X)
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: Features) -> Any:
        """Give a CSR matrix, (n_rows, n_samples_fit_), with each row's entries nearest first.

        Examples
        --------
        >>> nf.KNeighborsTransformer(n_neighbors=1).fit([[1], [2], [9]]).transform([[8]]).indices.tolist()
        [2, 1]
        """
        return self.kneighbors_graph(X, as_k(self.n_neighbors) + (self.mode == "distance"), self.mode)
