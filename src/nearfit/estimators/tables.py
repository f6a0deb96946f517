"""Reading `X` as scikit-learn's users give it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array

from nearfit.api.arrays import array_table, has_names, is_frame, sparse_table
from nearfit.errors import NearfitError, bad_value
from nearfit.io.inputs import as_table
from nearfit.options import Frame
from nearfit.search.matrices import is_sparse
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


@contextmanager
def as_refusals() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise NearfitError(str(error)) from None


def as_array(values: Any, name: str) -> np.ndarray:
    if hasattr(values, "tocsr"):
        raise NearfitError(
            f"{name} is sparse, and nearfit needs dense data. Convert it with {name}.toarray()."
        )
    with as_refusals():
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
    array = X if type(X) is np.ndarray and X.dtype.kind == "f" else as_array(X, "X")
    if array.ndim != 2 or not array.shape[1] or not (names or len(array)):
        with as_refusals():  # scikit-learn's users, and its checks, know its words for these faults
            check_array(array, dtype=None, ensure_all_finite=False)
    return array_table(array, names)
