"""The scikit-learn protocol, as thin adapters. The fitted nearfit model is `model_`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from nearfit.api.arrays import array_table, fit_arrays, has_names, is_frame, sparse_table
from nearfit.api.multilabel import Indicators
from nearfit.arrays import Bools, Floats, Ints
from nearfit.errors import NearfitError, bad_value
from nearfit.io.inputs import as_table
from nearfit.models.settings import Settings
from nearfit.options import (
    Aggregate,
    ClassWeight,
    Costs,
    Distance,
    Frame,
    K,
    RandomState,
    Scale,
    TieBreak,
    Ties,
    Time,
    Weights,
)
from nearfit.runtime.threads import using_threads
from nearfit.search.matrices import is_sparse
from nearfit.tables.columns import Categories, Column, Label, Numbers, as_categories, numbers_in
from nearfit.tables.convert import to_column
from nearfit.tables.table import Table

Features: TypeAlias = "ArrayLike | Frame"


class NotFitted(NearfitError, NotFittedError):
    pass


class TableEstimator(BaseEstimator):
    """Reads `X`, whether an array, a table or a sparse matrix, by the columns that it was fitted on."""

    def _training_table(self, X: Any) -> Table:
        if is_sparse(X) and getattr(self, "scale", "auto") not in ("auto", False):
            raise bad_value("scale", ..., "cannot be applied to a sparse X. Leave it out, and scale X first.")
        return sparse_table(X) if is_sparse(X) else _as_table(X, None)

    def _remember_columns(self, X: Any, table: Table) -> None:
        self._is_sparse = is_sparse(X)
        self.n_features_in_, self._columns = X.shape[1] if is_sparse(X) else len(table.names), table.names
        self._labels = as_table(X).names if is_frame(X) and not isinstance(X, list) else None
        self.__dict__.pop("feature_names_in_", None)
        if has_names(X):
            self.feature_names_in_ = np.array(table.names, object)

    def _table(self, X: Any) -> Table:
        """By column name if both fit and this call have names, and otherwise by position."""
        if not hasattr(self, "n_features_in_"):
            raise NotFitted(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        if hasattr(self, "feature_names_in_") and has_names(X):
            return as_table(X)
        if self._labels and is_frame(X):
            X = _in_fitted_order(as_table(X), self._labels)
        if self._is_sparse:
            table = sparse_table(X)
            width = table.columns[0].values.shape[1]  # type: ignore[union-attr]
        else:
            table = _as_table(X.toarray() if is_sparse(X) else X, self._columns)
            width = len(table.columns)
        if width != self.n_features_in_:
            raise NearfitError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Pass the columns that it was fitted on."
            )
        return table


class _Estimator(TableEstimator):
    n_jobs: int | None
    time: Time
    # Groups that reach a search's splitter must keep their rows apart in the choice of k too.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def fit(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from training rows.

        Parameters
        ----------
        X : array or table, (n_rows, n_columns)
            Every column is used. Missing values are filled in, and text columns are categories. The
            textbook estimators also take a sparse matrix, unscaled, under Euclidean or cosine distance.
        y : array, (n_rows,) or (n_rows, n_targets)
            Rows without a target are dropped. An ordered categorical keeps its order.
        sample_weight : array, optional
        groups : array, optional
            Rows of one group are held out together in tuning and calibration.

        Examples
        --------
        >>> nf.KNNRegressor(2).fit([[1], [2], [9]], [10, 20, 5]).predict([[1.4]])
        array([15.])
        """
        options = {name: value for name, value in vars(self).items() if name in _OPTIONS}
        settings = Settings.read(getattr(self, "n_neighbors", None), **options)
        if y is None:
            raise NearfitError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        table = self._training_table(X)
        settings = replace(settings, scaling="none") if is_sparse(X) else settings
        responses, names = self._responses(y), _target_names(y)
        self.model_ = fit_arrays(
            table, responses, sample_weight, groups, settings, self.n_jobs, names, self.time, _order_of(y)
        )
        self._remember_columns(X, table)
        return self

    def _responses(self, y: Any) -> Sequence[Column]:
        raise NotImplementedError

    def _predict(self, X: Any) -> Floats:
        """Without `X`, for each training row from the others."""
        table = None if X is None and hasattr(self, "model_") else self._table(X)
        with using_threads(self.n_jobs):
            core = self.model_.core
            return core.predict_left_out() if table is None else core.predict(table)

    def kneighbors(
        self, X: "Features | None" = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Floats, Ints] | Ints:
        """Find exactly `n_neighbors` training rows for each row of `X`, or without it, for each training row.

        Returns
        -------
        distances, rows : arrays, (n_rows, n_neighbors)
            Ordered by scaled distance, and then by row number.

        Examples
        --------
        >>> nf.KNNRegressor(2).fit([[1], [2], [9]], [10, 20, 5]).kneighbors([[8]])[1]
        array([[2, 1]])
        """
        table = None if X is None and hasattr(self, "model_") else self._table(X)
        if n_neighbors is None and getattr(self, "radius", None) is not None:
            raise NearfitError("This model has a radius, and no k. Give n_neighbors.", option="n_neighbors")
        with using_threads(self.n_jobs):
            found = self.model_.core.nearest(table, self.model_.k if n_neighbors is None else n_neighbors)
        return found if return_distance else found[1]

    def explain(self, X: Features, top: int | None = None, adjustments: bool = False) -> Frame:
        """List the training rows behind each prediction, as `model_.explain` does.

        Examples
        --------
        >>> nf.KNNRegressor(2).fit([[1], [2], [9]], [10, 20, 5]).explain([[1.4]])["row"].to_list()
        [0, 1]
        """
        table = self._table(X)
        return self.model_.explain(table, top, adjustments)

    def unfamiliar(self, X: Features) -> Bools:
        """Flag the rows that are unlike all training rows, as `model_.unfamiliar` does.

        Examples
        --------
        >>> nf.KNNRegressor(2).fit([[1], [2], [9]], [10, 20, 5]).unfamiliar([[3], [900]])
        array([False,  True])
        """
        table = self._table(X)
        return self.model_.unfamiliar(table)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = True, hasattr(self, "n_neighbors")
        return tags


class _Regressor(RegressorMixin, _Estimator):
    def predict(self, X: "Features | None") -> Floats:
        """Predict each row of `X`, or with None, each training row from the others.

        Examples
        --------
        >>> nf.KNNRegressor(1).fit([[1], [2], [9]], [10, 20, 5]).predict(None)
        array([20., 10., 20.])
        """
        predictions = self._predict(X)
        return predictions[:, 0] if self._is_flat else predictions

    def predict_interval(self, X: Features, level: float = 0.9) -> Floats:
        """Give (n_rows, 2) limits that hold the true value with probability `level`.

        Examples
        --------
        >>> x = np.arange(50.0)
        >>> nf.KNNRegressor(2).fit(x[:, None], x).predict_interval([[20.5]]).shape
        (1, 2)
        """
        table = self._table(X)
        return self.model_.predict_interval(table, level)

    def _responses(self, y: Any) -> Sequence[Column]:
        y = _as_array(y, "y")
        self._is_flat = y.ndim == 1
        return [
            Numbers(numbers_in(to_column(values, "y"), "real", "y"))
            for values in ([y] if y.ndim < 2 else y.T)
        ]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class _Classifier(ClassifierMixin, _Estimator):
    @property
    def classes_(self) -> np.ndarray | list[np.ndarray]:
        """The labels in NumPy's order; for several targets, an array of them for each."""
        classes = self.model_.core.classes
        return self._indicators.classes if self._indicators else np.array(classes, self._label_type)

    def predict(
        self,
        X: "Features | None",
        *,
        costs: Costs | None = None,
        threshold: float | None = None,
        positive: Label | None = None,
    ) -> np.ndarray:
        """Predict each row's class, or with None, each training row's from the others.

        `costs`, `threshold` and `positive` are as in `model_.predict`.

        Examples
        --------
        >>> model = nf.KNNClassifier(4).fit([[1], [2], [3], [4]], ["good", "good", "good", "bad"])
        >>> model.predict([[2]]).tolist(), model.predict([[2]], costs={("bad", "good"): 9}).tolist()
        (['good'], ['bad'])
        """
        values = self._predict(X)
        if self._indicators:
            self._refuse_for_several(costs=costs, positive=positive)
            return self._indicators.labels(values, threshold)
        return np.asarray(self.classes_)[self.model_.core.decide(values, costs, threshold, positive)]

    def predict_proba(self, X: "Features | None") -> Floats | list[Floats]:
        """Give (n_rows, n_classes) probabilities; for several targets, a list of such arrays.

        Examples
        --------
        >>> nf.KNNClassifier(4).fit([[1], [2], [3], [4]], [0, 0, 0, 1]).predict_proba([[2]])
        array([[0.75, 0.25]])
        """
        values = self._predict(X)
        return self._indicators.probabilities(values) if self._indicators else values

    def predict_set(self, X: Features, level: float = 0.9, *, by_class: bool | None = None) -> Bools:
        """Give (n_rows, n_classes) booleans that hold the true class, as `model_.predict_set` does.

        Examples
        --------
        >>> x = np.arange(60.0)
        >>> nf.KNNClassifier(3).fit(x[:, None], x >= 30).predict_set([[5]])
        array([[ True, False]])
        """
        table = self._table(X)
        if self._indicators:
            raise NearfitError("predict_set is for one label to a row. With several, use predict_proba.")
        return self.model_.predict_set(table, level, by_class=by_class)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags

    @staticmethod
    def _refuse_for_several(**options: object) -> None:
        for option in (option for option, value in options.items() if value is not None):
            raise bad_value(option, ..., "is for one label to a row. Leave it out, or fit each label apart.")

    def _responses(self, y: Any) -> Sequence[Column]:
        y = _as_array(y, "y")
        self._indicators: Indicators | None = None
        if y.ndim == 2 and y.shape[1] > 1:
            self._refuse_for_several(class_weight=self.class_weight)
            if any(to_column(values, "y").missing.any() for values in y.T):
                raise NearfitError("y has a missing label. Fill it in, or leave its row out.")
            with _as_refusals():
                check_classification_targets(y)
            self._indicators = Indicators(y, is_smooth=not hasattr(self, "n_neighbors"))
            return self._indicators.columns(y)
        with _as_refusals():
            y = y if y.ndim == 1 else column_or_1d(y, warn=True)
            if y.dtype.kind == "f":
                check_classification_targets(check_array(y[~np.isnan(y)], ensure_2d=False, input_name="y"))
        self._label_type = y.dtype
        if y.dtype.kind in "iu":  # they may be too large for a float
            labels, codes = np.unique(y, return_inverse=True)
            return [Categories(codes.astype(np.int32), tuple(labels.tolist()))]
        column = as_categories(to_column(y, "y"))
        # scikit-learn's metrics expect the classes in NumPy's order.
        return [column.with_levels_at(sorted(range(len(column.levels)), key=column.levels.__getitem__))]


class KNNRegressor(_Regressor):
    """Textbook nearest-neighbour regression.

    Parameters
    ----------
    n_neighbors : int, "auto" or list of int
        The number of neighbours, or those to choose from by leave-one-out.
    weights, aggregate, metric, scale, ties
        As in `nearfit.knn`.
    n_jobs : int, optional
        Threads. The default is all the cores that the process may use.
    time : str or False, optional
        The column that puts the rows in time order. The default is the date column of a table that has one.
    radius : float, optional
        In place of `n_neighbors`: all rows within this scaled distance, or the nearest row if there is none.

    Attributes
    ----------
    model_ : KNNModel
        The fitted model, as `nearfit.knn` gives it.

    Examples
    --------
    >>> nf.KNNRegressor(2, weights="distance").fit([[0], [3], [9]], [10, 40, 5]).predict([[1]]).round(6)
    array([20.])
    """

    def __init__(
        self,
        n_neighbors: K = "auto",
        weights: Weights = "uniform",
        aggregate: Aggregate = "mean",
        metric: Distance = "euclidean",
        scale: Scale = "auto",
        ties: Ties = "share",
        n_jobs: int | None = None,
        time: Time = None,
        radius: float | None = None,
    ) -> None:
        self.n_neighbors, self.weights, self.aggregate, self.metric = n_neighbors, weights, aggregate, metric
        self.scale, self.ties, self.n_jobs, self.time, self.radius = scale, ties, n_jobs, time, radius


class KNNClassifier(_Classifier):
    """Textbook nearest-neighbour classification, with one label to a row or several.

    Parameters
    ----------
    n_neighbors : int, "auto" or list of int
        The number of neighbours, or those to choose from by leave-one-out.
    weights, metric, scale, ties, tie_break, class_weight, random_state
        As in `nearfit.knn`.
    n_jobs : int, optional
        Threads. The default is all the cores that the process may use.
    time : str or False, optional
        The column that puts the rows in time order. The default is the date column of a table that has one.
    radius : float, optional
        In place of `n_neighbors`: all rows within this scaled distance, or the nearest row if there is none.

    Attributes
    ----------
    model_ : KNNModel
        The fitted model, as `nearfit.knn` gives it.

    Examples
    --------
    >>> nf.KNNClassifier(1).fit([[0], [9]], [[0, 1], [1, 1]]).predict([[2]])
    array([[0, 1]])
    """

    def __init__(
        self,
        n_neighbors: K = "auto",
        weights: Weights = "uniform",
        metric: Distance = "euclidean",
        scale: Scale = "auto",
        ties: Ties = "share",
        tie_break: TieBreak = "nearest",
        class_weight: ClassWeight | None = None,
        random_state: "RandomState | None" = None,
        n_jobs: int | None = None,
        time: Time = None,
        radius: float | None = None,
    ) -> None:
        self.n_neighbors, self.weights, self.metric, self.scale = n_neighbors, weights, metric, scale
        self.ties, self.tie_break, self.class_weight = ties, tie_break, class_weight
        self.random_state, self.n_jobs, self.time, self.radius = random_state, n_jobs, time, radius


class AutoKNNRegressor(_Regressor):
    """Nearest-neighbour regression that tunes itself.

    Parameters
    ----------
    n_jobs : int, optional
        Threads. The default is all the cores that the process may use.
    time : str or False, optional
        The column that puts the rows in time order. The default is the date column of a table that has one.

    Attributes
    ----------
    model_ : KNNModel
        The fitted model, as `nearfit.knn` gives it.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> nf.AutoKNNRegressor().fit(X[:150], X[:150, 0]).score(X[150:], X[150:, 0]) > 0.95
    True
    """

    def __init__(self, n_jobs: int | None = None, time: Time = None) -> None:
        self.n_jobs, self.time = n_jobs, time


class AutoKNNClassifier(_Classifier):
    """Nearest-neighbour classification that tunes itself.

    Parameters
    ----------
    class_weight : "balanced" or dict, optional
        Multiplies the weight of each class's rows.
    n_jobs : int, optional
        Threads. The default is all the cores that the process may use.
    time : str or False, optional
        The column that puts the rows in time order. The default is the date column of a table that has one.

    Attributes
    ----------
    model_ : KNNModel
        The fitted model, as `nearfit.knn` gives it.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> nf.AutoKNNClassifier().fit(X, X[:, 0] > 0).predict([[2, 0], [-2, 0]])
    array([ True, False])
    """

    def __init__(
        self, class_weight: ClassWeight | None = None, n_jobs: int | None = None, time: Time = None
    ) -> None:
        self.class_weight, self.n_jobs, self.time = class_weight, n_jobs, time


_OPTIONS = (
    "weights",
    "aggregate",
    "metric",
    "scale",
    "ties",
    "tie_break",
    "class_weight",
    "random_state",
    "radius",
)


@contextmanager
def _as_refusals() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise NearfitError(str(error)) from None


def _order_of(y: Any) -> Sequence[Label]:
    """The labels of an ordered categorical, from the lowest."""
    dtype = getattr(y, "dtype", None)
    is_ordered = getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum"
    return as_categories(to_column(y, "y")).levels if is_ordered else ()


def _target_names(y: Any) -> list[str]:
    if has_names(y):
        return list(as_table(y).names)
    name = getattr(y, "name", None)
    return [name] if name and isinstance(name, str) else []


def _as_array(values: Any, name: str) -> np.ndarray:
    if hasattr(values, "tocsr"):
        raise NearfitError(
            f"{name} is sparse, and nearfit needs dense data. Convert it with {name}.toarray()."
        )
    with _as_refusals():
        array = np.asanyarray(values)
    if array.dtype.kind == "c":
        raise NearfitError(f"Complex data not supported. Split {name} into its real and imaginary parts.")
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        # NumPy turns numbers, and NaN, into text when a list has both.
        objects = np.asarray(values, object)
        return array if all(isinstance(value, str) for value in objects.flat) else objects
    return array


def _in_fitted_order(table: Table, labels: tuple[str, ...]) -> Table:
    """For labels that are not all text. Where one table's are mere positions, both go by position."""
    if sorted(table.names) == sorted(labels):
        return (
            table
            if table.names == labels
            else Table(labels, [table[name] for name in labels], table.n_rows, table.library)
        )
    if tuple(map(str, range(len(labels)))) not in (labels, table.names) and len(labels) == len(table.names):
        raise NearfitError(
            f"X has the columns {list(table.names)}, but was fitted on {list(labels)}. Give it those."
        )
    return table


def _as_table(X: Any, names: tuple[str, ...] | None) -> Table:
    """The columns by position, under `names`. Without those, as the fit should call them."""
    if isinstance(X, Table) or is_frame(X):
        table = as_table(X)
        names = names or (table.names if has_names(X) else None)
        return array_table(table, names)
    array = X if type(X) is np.ndarray and X.dtype.kind == "f" else _as_array(X, "X")
    if array.ndim != 2 or not array.shape[1] or not (names or len(array)):
        with _as_refusals():  # scikit-learn's users, and its checks, know its words for these faults
            check_array(array, dtype=None, ensure_all_finite=False)
    return array_table(array, names)
