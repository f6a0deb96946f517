"""The scikit-learn protocol, as thin adapters. The fitted nearfit model is `model_`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from nearfit.api.arrays import array_table, fit_arrays, has_names, is_frame
from nearfit.arrays import Bools, Floats, Ints
from nearfit.errors import NearfitError
from nearfit.io.inputs import as_table
from nearfit.models.settings import Settings
from nearfit.runtime.threads import using_threads
from nearfit.tables.columns import Categories, Column, Numbers, as_categories, numbers_in
from nearfit.tables.convert import to_column
from nearfit.tables.table import Table


class NotFitted(NearfitError, NotFittedError):
    pass


class _Estimator(BaseEstimator):
    n_jobs: int | None
    # Groups that reach a search's splitter must keep their rows apart in the choice of k too.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Missing values in `X` are imputed, and its text columns are categories."""
        options = {name: value for name, value in vars(self).items() if name in _OPTIONS}
        settings = Settings.read(getattr(self, "n_neighbors", None), **options)
        if y is None:
            raise NearfitError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        table = _as_table(X, None)
        responses, names = self._responses(y), _target_names(y)
        self.model_ = fit_arrays(table, responses, sample_weight, groups, settings, self.n_jobs, names)
        self.n_features_in_, self._columns = len(table.names), table.names
        self._labels = as_table(X).names if is_frame(X) and not isinstance(X, list) else None
        self.__dict__.pop("feature_names_in_", None)
        if has_names(X):
            self.feature_names_in_ = np.array(table.names, object)
        return self

    def _responses(self, y: Any) -> Sequence[Column]:
        raise NotImplementedError

    def _table(self, X: Any) -> Table:
        """By column name if both fit and this call have names, and otherwise by position."""
        if not hasattr(self, "model_"):
            raise NotFitted(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        if hasattr(self, "feature_names_in_") and has_names(X):
            return as_table(X)
        if self._labels and is_frame(X):
            X = _in_fitted_order(as_table(X), self._labels)
        table = _as_table(X, self._columns)
        if len(table.columns) != self.n_features_in_:
            raise NearfitError(
                f"X has {len(table.columns)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Pass the columns that it was fitted on."
            )
        return table

    def _predict(self, X: Any) -> Floats:
        """Without `X`, for each training row from the others."""
        table = None if X is None and hasattr(self, "model_") else self._table(X)
        with using_threads(self.n_jobs):
            core = self.model_.core
            return core.predict_left_out() if table is None else core.predict(table)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Floats, Ints] | Ints:
        """Exactly k rows each, by scaled distance and then by row. Without `X`, for the training rows."""
        table = None if X is None and hasattr(self, "model_") else self._table(X)
        with using_threads(self.n_jobs):
            found = self.model_.core.nearest(table, self.model_.k if n_neighbors is None else n_neighbors)
        return found if return_distance else found[1]

    def explain(self, X: Any, top: int | None = None, adjustments: bool = False) -> Any:
        """A table of the neighbours behind each prediction, with their distances and weights."""
        table = self._table(X)
        return self.model_.explain(table, top, adjustments)

    def unfamiliar(self, X: Any) -> Bools:
        """Whether each row is far from all training rows, has a level that they lack, or has no value."""
        table = self._table(X)
        return self.model_.unfamiliar(table)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class _Regressor(RegressorMixin, _Estimator):
    def predict(self, X: Any) -> Floats:
        predictions = self._predict(X)
        return predictions[:, 0] if self._is_flat else predictions

    def predict_interval(self, X: Any, level: float = 0.9) -> Floats:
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
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        super().fit(X, y, sample_weight, groups)
        self.classes_ = np.array(self.model_.core.classes, self._label_type)
        return self

    def predict(self, X: Any) -> np.ndarray:
        winners = self._predict(X).argmax(axis=1)
        return self.classes_[winners]

    def predict_proba(self, X: Any) -> Floats:
        return self._predict(X)

    def predict_set(self, X: Any, level: float = 0.9) -> np.ndarray:
        table = self._table(X)
        return self.model_.predict_set(table, level)

    def _responses(self, y: Any) -> Sequence[Column]:
        y = _as_array(y, "y")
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
    """Textbook nearest-neighbour regression. The options are those of `nearfit.knn`."""

    def __init__(
        self,
        n_neighbors: Any = "auto",
        weights: Any = "uniform",
        aggregate: Any = "mean",
        metric: Any = "euclidean",
        scale: bool | str = "auto",
        ties: str = "share",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.weights, self.aggregate, self.metric = n_neighbors, weights, aggregate, metric
        self.scale, self.ties, self.n_jobs = scale, ties, n_jobs


class KNNClassifier(_Classifier):
    """Textbook nearest-neighbour classification. The options are those of `nearfit.knn`."""

    def __init__(
        self,
        n_neighbors: Any = "auto",
        weights: Any = "uniform",
        metric: Any = "euclidean",
        scale: bool | str = "auto",
        ties: str = "share",
        tie_break: str = "nearest",
        class_weight: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.weights, self.metric, self.scale = n_neighbors, weights, metric, scale
        self.ties, self.tie_break, self.class_weight = ties, tie_break, class_weight
        self.random_state, self.n_jobs = random_state, n_jobs


class AutoKNNRegressor(_Regressor):
    """Nearest-neighbour regression that tunes itself."""

    def __init__(self, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs


class AutoKNNClassifier(_Classifier):
    """Nearest-neighbour classification that tunes itself."""

    def __init__(self, class_weight: Any = None, n_jobs: int | None = None) -> None:
        self.class_weight, self.n_jobs = class_weight, n_jobs


_OPTIONS = ("weights", "aggregate", "metric", "scale", "ties", "tie_break", "class_weight", "random_state")


@contextmanager
def _as_refusals() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise NearfitError(str(error)) from None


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
