"""The estimators that search the rows of `X` and need no `y`, with scikit-learn's names and methods."""

from itertools import pairwise
from numbers import Real
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, OutlierMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if

from nearfit.arrays import Floats, Ints
from nearfit.data.encoder import Encoder
from nearfit.data.response import Response
from nearfit.errors import NearfitError, bad_value, choose
from nearfit.estimators.arrays import Features, TableEstimator
from nearfit.formula import Variable
from nearfit.models.unsupervised.outliers import THRESHOLD, Densities
from nearfit.models.unsupervised.reference import Pairs, Reference, check_size, find_nearest, find_within
from nearfit.neighbors.metrics import Minkowski
from nearfit.options import Device, Distance, Scale, as_k
from nearfit.runtime.progress import working
from nearfit.search.matrices import is_sparse
from nearfit.tables.table import Table

Algorithm: TypeAlias = Literal["auto", "ball_tree", "kd_tree", "brute"]
AnyDistance: TypeAlias = "Distance | Literal['minkowski', 'l1', 'l2', 'cityblock']"
Mode: TypeAlias = Literal["connectivity", "distance"]

_SYNONYMS = {"l1": "manhattan", "cityblock": "manhattan", "l2": "euclidean", "nan_euclidean": "euclidean"}


class Unsupervised(TableEstimator):
    n_neighbors: int
    metric: Any
    scale: Scale
    n_jobs: int | None
    device: Device = "cpu"  # for the imputer, which has no such option

    def _fit(self, X: Any) -> None:
        """Take the rows of `X` as the reference rows, with every column."""
        as_k(self.n_neighbors)
        table = self._training_table(X)
        if not (table.n_rows and table.names):
            raise NearfitError("X is empty. Pass at least one row and one column.")
        draft = Encoder("~ .", Response(), tuple((Variable.column(name),) for name in table.names))
        with working(self.n_jobs, device=self.device):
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
        """Give the same as a CSR matrix, (n_rows, `n_samples_fit_`), of ones or of distances.

        Examples
        --------
        >>> nf.NearestNeighbors(n_neighbors=1).fit([[1], [2], [9]]).kneighbors_graph([[8]]).toarray()
        array([[0., 0., 1.]])
        """
        return Pairs.of(*self._nearest(X, n_neighbors)).graph(self.n_samples_fit_, mode)

    def _fit(self, X: Any) -> None:
        choose("algorithm", getattr(self, "algorithm", "auto"), dict.fromkeys(get_args(Algorithm)))
        super()._fit(X)
        self._check_gaps(self._reference.table)

    def _check_gaps(self, table: Table) -> None:
        """Refuse gaps under "nan_euclidean", since the search would fill them in. Else it is Euclidean."""
        if self.metric != "nan_euclidean":
            return
        for name in self._columns:
            if table.any_column(name).missing.any():
                raise bad_value(
                    "metric",
                    self.metric,
                    f"skips gaps only in KNNImputer, and column {name!r} has some. Impute them first, or "
                    "choose 'euclidean', which fills each gap with the median and flags it.",
                )

    def _nearest(self, X: Any, k: int | None) -> tuple[Floats, Ints]:
        with working(self.n_jobs, device=self.device):
            queries = self._queries(X)
            return find_nearest(self._reference, queries, self.n_neighbors if k is None else k)

    def _queries(self, X: Any) -> Floats | None:
        if X is None and hasattr(self, "_reference"):
            return None
        table = self._table(X)
        self._check_gaps(table)
        return self._reference.encoder.encode(table)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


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
    device : "cpu" or "cuda"
        Where to search. "cuda" needs the `gpu` extra and an NVIDIA card, and gives the same answers.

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
        device: Device = "cpu",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.scale = scale
        self.n_jobs = n_jobs
        self.device = device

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
        """Give the same as a CSR matrix, (n_rows, `n_samples_fit_`), of ones or of distances.

        Examples
        --------
        >>> nf.NearestNeighbors(scale=False).fit([[1], [2], [9]]).radius_neighbors_graph([[3]], 2).toarray()
        array([[1., 1., 0.]])
        """
        return self._within(X, radius).graph(self.n_samples_fit_, mode)

    def _within(self, X: Any, radius: float | None) -> Pairs:
        with working(self.n_jobs, device=self.device):
            queries = self._queries(X)
            return find_within(self._reference, queries, self.radius if radius is None else radius)


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Searching):
    """Turns rows into the graph of their neighbours, for a step that takes `metric="precomputed"`.

    Parameters
    ----------
    mode : "distance" or "connectivity"
    n_neighbors : int
        A fitted row is its own nearest neighbour, so "distance" gives one more, as in scikit-learn.
    algorithm, leaf_size, metric, p, scale, n_jobs, device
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
        device: Device = "cpu",
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.scale = scale
        self.n_jobs = n_jobs
        self.device = device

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
        """Give a CSR matrix, (n_rows, `n_samples_fit_`), with each row's entries nearest first.

        Examples
        --------
        >>> nf.KNeighborsTransformer(n_neighbors=1).fit([[1], [2], [9]]).transform([[8]]).indices.tolist()
        [2, 1]
        """
        return self.kneighbors_graph(X, as_k(self.n_neighbors) + (self.mode == "distance"), self.mode)


def _for_new_rows(estimator: "LocalOutlierFactor") -> bool:
    if not estimator.novelty:
        raise AttributeError("Scoring new rows needs novelty=True. For the fitted rows, use fit_predict.")
    return True


def _for_fitted_rows(estimator: "LocalOutlierFactor") -> bool:
    if estimator.novelty:
        raise AttributeError("fit_predict needs novelty=False. For new rows, use fit and then predict.")
    return True


class LocalOutlierFactor(OutlierMixin, Searching):
    """scikit-learn's outlier detector, for arrays, sparse matrices and raw tables. Copies do not upset it.

    Parameters
    ----------
    n_neighbors : int
        If there are no more rows than this, all the others are used.
    contamination : "auto" or float
        The share of fitted rows to call outliers, up to 0.5. "auto" takes those with a factor over 1.5.
    novelty : bool
        Whether it is for new rows (`predict`, `decision_function`, `score_samples`) or for `fit_predict`.
    algorithm, leaf_size, metric, p, scale, n_jobs, device
        As in `NearestNeighbors`.

    Attributes
    ----------
    negative_outlier_factor_ : array, (n_rows,)
        Near −1 for an ordinary row, and lower for an odd one.
    offset_ : float
        Rows that score below it are outliers.

    Examples
    --------
    >>> nf.LocalOutlierFactor(2).fit_predict([[1], [2], [3], [90]])
    array([ 1,  1,  1, -1])
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        metric: AnyDistance = "minkowski",
        p: float = 2,
        contamination: float | Literal["auto"] = "auto",
        novelty: bool = False,
        scale: Scale = "auto",
        n_jobs: int | None = None,
        device: Device = "cpu",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.contamination = contamination
        self.novelty = novelty
        self.scale = scale
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Features, y: object = None) -> Self:
        """Score the rows against each other. Gaps are filled in, and text columns are categories.

        Examples
        --------
        >>> nf.LocalOutlierFactor(1).fit([[1], [2], [7]]).negative_outlier_factor_.round(6)
        array([-1., -1., -5.])
        """
        share = self.contamination
        if share != "auto" and not (isinstance(share, Real) and 0 < float(share) <= 0.5):
            raise bad_value(
                "contamination", share, "is no share. Choose 'auto', or one above 0 and up to 0.5."
            )
        self._fit(X)
        self.n_neighbors_ = max(1, min(self.n_neighbors, self.n_samples_fit_ - 1))
        with working(self.n_jobs, device=self.device):
            self._densities, blocks = Densities.learn(self._reference, self.n_neighbors_)
        self.negative_outlier_factor_ = scores = -self._densities.factors(blocks)
        self.offset_ = -THRESHOLD if share == "auto" else float(np.quantile(scores, float(share)))
        return self

    @available_if(_for_fitted_rows)
    def fit_predict(self, X: Features, y: object = None) -> Ints:
        """Fit, and give −1 for each outlier and 1 for each other row.

        Examples
        --------
        >>> nf.LocalOutlierFactor(1).fit_predict([[1], [2], [7]])
        array([ 1,  1, -1])
        """
        return np.where(self.fit(X).negative_outlier_factor_ < self.offset_, -1, 1)

    @available_if(_for_new_rows)
    def predict(self, X: Features) -> Ints:
        """Give −1 for each new row that is an outlier, and 1 for each other.

        Examples
        --------
        >>> nf.LocalOutlierFactor(1, novelty=True).fit([[1], [2], [3]]).predict([[2.5], [7]])
        array([ 1, -1])
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @available_if(_for_new_rows)
    def decision_function(self, X: Features) -> Floats:
        """Give `score_samples` less `offset_`, which is negative for an outlier.

        Examples
        --------
        >>> nf.LocalOutlierFactor(1, novelty=True).fit([[1], [2], [3]]).decision_function([[7]]).round(6)
        array([-2.5])
        """
        return self.score_samples(X) - self.offset_

    @available_if(_for_new_rows)
    def score_samples(self, X: Features) -> Floats:
        """Give the negative of each new row's outlier factor.

        Examples
        --------
        >>> nf.LocalOutlierFactor(1, novelty=True).fit([[1], [2], [3]]).score_samples([[2.5], [7]]).round(6)
        array([-1., -4.])
        """
        with working(self.n_jobs, device=self.device):
            queries = self._queries(X)
            check_size(self._reference, queries, self.n_neighbors_)
            return -self._densities.factors(self._reference.shares(queries, self.n_neighbors_))
