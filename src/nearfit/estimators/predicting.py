"""What every regressor and classifier does. The fitted nearfit model is `model_`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from nearfit.api.inputs import has_names
from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.encoder import source_columns
from nearfit.data.restrictions import RestrictionOptions
from nearfit.errors import NearfitError, bad_value
from nearfit.estimators.arrays import Features, TableEstimator, as_array, as_refusals, fit_arrays
from nearfit.io.indexes import with_index_dates
from nearfit.io.inputs import plain_table
from nearfit.models.decisions import ROUNDING, Policy, by_threshold
from nearfit.models.settings import Settings
from nearfit.options import Costs, Device, Frame, Time
from nearfit.runtime.progress import working
from nearfit.search.matrices import is_sparse
from nearfit.tables.columns import Categories, Column, Label, Numbers, as_categories, numbers_in
from nearfit.tables.convert import to_column
from nearfit.tables.levels import level_value, level_values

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
    "comparables",
    "signs",
)

_LEAST = 1e-6  # for a model that gives no class probability 0


class _Estimator(TableEstimator):
    n_jobs: int | None
    device: Device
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
            Every column is a predictor, except one of `same` or `different` that identifies rows. Missing
            values are filled in, and text columns are categories. The textbook estimators also take a
            sparse matrix, unscaled, under Euclidean or cosine distance.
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
        responses = self._responses(y)
        names = _target_names(y)
        restricting = RestrictionOptions._make(getattr(self, name) for name in RestrictionOptions._fields)
        if is_sparse(X) and restricting.are_given:
            raise NearfitError("X is sparse, and restrictions need columns. Pass X.toarray(), or a table.")
        dated = with_index_dates(table, X)
        # scikit-learn's estimators ignore an index, so in their counterparts its dates are no feature.
        features = table if hasattr(self, "n_neighbors") else dated
        self.model_ = fit_arrays(
            features,
            responses,
            sample_weight,
            groups,
            settings,
            self.n_jobs,
            names,
            self.time,
            _order_of(y),
            restricting,
            dated,
            self.device,
        )
        self._remember_columns(X, table)
        self._kinds |= {name: kind for name, kind in self.model_.kinds.items() if name in dated.index_names}
        return self

    def set_params(self, **params: Any) -> Self:
        """Set options, as in scikit-learn. A new `device` also holds for a model that is fitted already.

        Examples
        --------
        >>> nf.KNNRegressor(2).fit([[1], [2], [9]], [10, 20, 5]).set_params(device="cuda").model_.device
        'cuda'
        """
        super().set_params(**params)
        if "device" in params and hasattr(self, "model_"):
            self.model_.device = self.device
        return self

    def _responses(self, y: Any) -> Sequence[Column]:
        raise NotImplementedError

    def _predict(self, X: Any) -> Floats:
        """Predict the rows of `X`, or without it, each training row from the others."""
        table = None if X is None and hasattr(self, "model_") else self._table(X)
        with working(self.n_jobs, device=self.device):
            core = self.model_.core
            return core.predict_left_out() if table is None else core.predict(table)

    def kneighbors(
        self, X: "Features | None" = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Floats, Ints] | Ints:
        """Find exactly `n_neighbors` training rows for each row of `X`, or without it, for each training row.

        Returns
        -------
        distances, rows : arrays, (n_rows, n_neighbors)
            Ordered by scaled distance, and then by row number. Where too few rows meet the restrictions,
            the other places have row −1 and an infinite distance.

        Examples
        --------
        >>> nf.KNNRegressor(2).fit([[1], [2], [9]], [10, 20, 5]).kneighbors([[8]])[1]
        array([[2, 1]])
        """
        table = None if X is None and hasattr(self, "model_") else self._table(X)
        if n_neighbors is None and getattr(self, "radius", None) is not None:
            raise NearfitError("This model has a radius, and no k. Give n_neighbors.", option="n_neighbors")
        with working(self.n_jobs, device=self.device):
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


class Automatic(_Estimator):
    """What the two automatic estimators share."""

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the model's `column_weights`, in the order of the columns of `X`.

        The shares add up to 1, less that of a date in the index, which is no column of `X`. A column that
        the model left out has 0, and the parts of a date count together.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(200, 3))
        >>> int(nf.AutoKNNRegressor().fit(X, X[:, 1]).feature_importances_.argmax())
        1
        """
        self._require_fit()
        encoder = self.model_.core.encoder
        weights = self.model_.column_weights
        terms = {feature.label: encoder.terms[feature.term] for feature in encoder.features}
        squares: defaultdict[str, float] = defaultdict(float)
        for label, term in terms.items():
            (column,) = source_columns([term])
            squares[column] += weights[label] ** 2
        # The parts of one column add up as independent errors do.
        sizes = {column: np.sqrt(square) for column, square in squares.items()}
        return np.array([sizes.get(column, 0.0) for column in self._columns]) / (sum(sizes.values()) or 1)


class Regressor(RegressorMixin, _Estimator):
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
        y = as_array(y, "y")
        self._is_flat = y.ndim == 1
        return [
            Numbers(numbers_in(to_column(values, "y"), "real", "y"))
            for values in ([y] if y.ndim < 2 else y.T)
        ]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class Classifier(ClassifierMixin, _Estimator):
    @property
    def classes_(self) -> np.ndarray | list[np.ndarray]:
        """The labels in NumPy's order; for several targets, an array of them for each."""
        classes = self.model_.core.classes
        return (
            self._indicators.classes if self._indicators else level_values(classes).astype(self._label_type)
        )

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
        return np.asarray(self.classes_)[self.model_.core.decide(values, Policy(positive, costs, threshold))]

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
        y = as_array(y, "y")
        self._indicators: Indicators | None = None
        if y.ndim == 2 and y.shape[1] > 1:
            self._refuse_for_several(class_weight=self.class_weight)
            if any(to_column(values, "y").missing.any() for values in y.T):
                raise NearfitError("y has a missing label. Fill it in, or leave its row out.")
            with as_refusals():
                check_classification_targets(y)
            self._indicators = Indicators(y, is_smooth=not hasattr(self, "n_neighbors"))
            return self._indicators.columns(y)
        with as_refusals():
            y = y if y.ndim == 1 else column_or_1d(y, warn=True)
            if y.dtype.kind == "f":
                check_classification_targets(check_array(y[~np.isnan(y)], ensure_2d=False, input_name="y"))
        self._label_type = y.dtype
        if y.dtype.kind in "iu":  # they may be too large for a float
            labels, codes = np.unique(y, return_inverse=True)
            return [Categories(codes.astype(np.int32), tuple(labels.tolist()))]
        column = as_categories(to_column(y, "y"))
        # scikit-learn's metrics expect the classes in NumPy's order.
        order = sorted(range(len(column.levels)), key=lambda code: level_value(column.levels[code]))
        return [column.with_levels_at(order)]


def _order_of(y: Any) -> Sequence[Label]:
    """Return the labels of an ordered categorical, from the lowest."""
    dtype = getattr(y, "dtype", None)
    is_ordered = getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum"
    return as_categories(to_column(y, "y")).levels if is_ordered else ()


def _target_names(y: Any) -> list[str]:
    if has_names(y):
        return list(plain_table(y).names)
    name = getattr(y, "name", None)
    return [name] if name and isinstance(name, str) else []


class Indicators:
    """Several labels for each row as 0/1 targets, so that one search votes on all of them.

    A label of two classes has one target, for the second. Any other has one for each class.
    """

    def __init__(self, y: np.ndarray, is_smooth: bool) -> None:
        self.classes = [np.unique(values) for values in y.T]
        self._is_smooth = is_smooth

    def columns(self, y: np.ndarray) -> list[Numbers]:
        pairs = zip(y.T, self.classes)
        return [Numbers(1.0 * (values == label)) for values, classes in pairs for label in _shown(classes)]

    def probabilities(self, means: Floats) -> list[Floats]:
        """Return the (row, class) probabilities of each label."""
        ends = np.cumsum([len(_shown(classes)) for classes in self.classes])
        parts = np.split(means, ends[:-1], axis=1)
        parts = [
            np.c_[1 - part, part] if len(classes) == 2 else part for part, classes in zip(parts, self.classes)
        ]
        parts = [part.clip(_LEAST * self._is_smooth, 1) for part in parts]
        return [part / part.sum(axis=1, keepdims=True) for part in parts]

    def labels(self, means: Floats, threshold: float | None) -> np.ndarray:
        """Choose each row's class for each label.

        A tied vote goes to the first class, as in scikit-learn. `threshold` is for the second of two.
        """
        winners = [
            (p >= p.max(axis=1, keepdims=True) - ROUNDING).argmax(axis=1)
            if threshold is None
            else by_threshold(p, threshold, 1)
            for p in self.probabilities(means)
        ]
        return np.column_stack([classes[each] for classes, each in zip(self.classes, winners)])


def _shown(classes: np.ndarray) -> np.ndarray:
    return classes[1:] if len(classes) == 2 else classes
