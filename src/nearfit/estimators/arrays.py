"""Read `X` and `y` as scikit-learn's users give them, and fit a model to them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array

from nearfit.api.inputs import array_table, has_names, is_frame
from nearfit.api.model import KNNModel
from nearfit.data.encoder import Encoder, Omissions
from nearfit.data.encoder_fitting import read_responses
from nearfit.data.response import Response, classes_of
from nearfit.data.restrictions import NO_RESTRICTIONS, RestrictionOptions, identifiers_among
from nearfit.data.source import InMemory
from nearfit.data.timeline import time_candidates, timeline
from nearfit.errors import NearfitError, bad_value
from nearfit.formula import Variable
from nearfit.formula.values import numeric
from nearfit.io.indexes import with_index_dates
from nearfit.io.inputs import plain_table
from nearfit.io.text_columns import Kinds, with_text_read
from nearfit.models.fitting import encode_and_fit
from nearfit.models.settings import Settings
from nearfit.options import Device, Frame, Time
from nearfit.runtime.progress import working
from nearfit.search.matrices import as_sparse, dense, is_sparse
from nearfit.tables.columns import AnyColumn, Categories, Column, Label, Numbers, ReadKind, SparseVectors
from nearfit.tables.convert import to_column
from nearfit.tables.table import MatrixColumns, Table, unique_name

Features: TypeAlias = "ArrayLike | Frame"


class NotFitted(NearfitError, NotFittedError):
    pass


class TableEstimator(BaseEstimator):
    """An estimator that reads `X`, whether an array, a table or a sparse matrix, by its fitted columns."""

    def _training_table(self, X: Any) -> Table:
        if is_sparse(X) and getattr(self, "scale", "auto") not in ("auto", False):
            raise bad_value("scale", ..., "cannot be applied to a sparse X. Leave it out, and scale X first.")
        if is_sparse(X):
            return sparse_table(X)
        table = self._with_text_read(_as_table(X, None))
        return _with_logicals_as_numbers(table) if self._counts_logicals_as_numbers(table) else table

    def _with_text_read(self, table: Table, kinds: Kinds | None = None) -> Table:
        return with_text_read(table, kinds)

    def _counts_logicals_as_numbers(self, table: Table) -> bool:
        """Say whether logicals are 0 and 1, as in scikit-learn, whose answers `scale=False` promises."""
        scale = getattr(self, "scale", "auto")
        return isinstance(scale, bool | np.bool_) and not scale

    def _remember_columns(self, X: Any, table: Table) -> None:
        self._is_sparse = is_sparse(X)
        self.n_features_in_ = X.shape[1] if is_sparse(X) else len(table.names)
        self._columns = table.names
        self._kinds: dict[str, ReadKind | None] = {}
        if not isinstance(table.columns, MatrixColumns):
            self._kinds |= table.reading_kinds
        self._labels = plain_table(X).names if is_frame(X) and not isinstance(X, list) else None
        self.__dict__.pop("feature_names_in_", None)
        if has_names(X):
            self.feature_names_in_ = np.array(table.names, object)

    def _require_fit(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFitted(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _table(self, X: Any) -> Table:
        """Read new rows, with their text and the dates of their index as in the fit."""
        table = self._with_text_read(self._given_table(X), self._kinds)
        return table if self._kinds.keys() <= {*table.names} else with_index_dates(table, X, self._kinds)

    def _given_table(self, X: Any) -> Table:
        """Read new rows: by column name if both the fit and this call have names, or else by position."""
        self._require_fit()
        if hasattr(self, "feature_names_in_") and has_names(X):
            return plain_table(X)
        if self._labels and is_frame(X):
            X = _in_fitted_order(plain_table(X), self._labels)
        if self._is_sparse:
            table = sparse_table(X)
            width = table.columns[0].values.shape[1]  # type: ignore[union-attr]
        else:
            table = _as_table(dense(X), self._columns)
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


def _with_logicals_as_numbers(table: Table) -> Table:
    if isinstance(table.columns, MatrixColumns):
        return table

    def read(position: int) -> AnyColumn:
        column = table.columns[position]
        return (
            Numbers(numeric(column))
            if isinstance(column, Categories) and column.kind == "logical"
            else column
        )

    return table.with_changed_columns(read)


def _in_fitted_order(table: Table, labels: tuple[str, ...]) -> Table:
    """Put columns whose labels are not all text in the fitted order.

    Where one table's labels are mere positions, both go by position.
    """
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
    """Read the columns by position, under `names` or else under the names that a fit gives them."""
    if isinstance(X, Table) or is_frame(X):
        table = plain_table(X)
        names = names or (table.names if has_names(X) else None)
        return array_table(table, names)
    array = X if type(X) is np.ndarray and X.dtype.kind == "f" else as_array(X, "X")
    if array.ndim != 2 or not array.shape[1] or not (names or len(array)):
        with as_refusals():  # scikit-learn's users, and its checks, know its words for these faults
            check_array(array, dtype=None, ensure_all_finite=False)
    return array_table(array, names)


def fit_arrays(
    table: Table,
    responses: Sequence[Column],
    sample_weight: Any,
    groups: Any,
    settings: Settings,
    n_jobs: int | None,
    response_names: Sequence[str] = (),
    time: Time = None,
    order: Sequence[Label] = (),
    restricting: RestrictionOptions = NO_RESTRICTIONS,
    dated: Table | None = None,
    device: Device = "cpu",
) -> KNNModel:
    """Fit a model to features and targets that come apart.

    `order` has the labels from the lowest to the highest, if they are ordered. `dated` is the table with the
    dates of its index, which may be the timeline or be restricted even where they are no features.
    """
    if not (table.n_rows and table.names and responses):
        raise NearfitError("X or y is empty. Pass at least one row, one column and one target.")
    if isinstance(sample_weight, Real):
        sample_weight = np.full(table.n_rows, sample_weight)
    weights = _optional_column(sample_weight, "sample_weight")
    groups = _optional_column(groups, "groups")
    for name, column in (("y", responses[0]), ("sample_weight", weights), ("groups", groups)):
        if column is not None and len(column) != table.n_rows:
            raise NearfitError(
                f"X has {table.n_rows} rows, but {name} has {len(column)}. Give one for each row."
            )
    names = _response_names(table, response_names, len(responses))
    weight_column = None if weights is None else unique_name("sample_weight", {*names, *table.names})
    group_column = None if groups is None else unique_name("groups", {*names, *table.names})
    dated = dated or table
    dates = time_candidates(time, groups, dated)
    time_column = timeline(dates, InMemory.of_table(dated), isinstance(time, str)) if dates else None
    named = (
        (weight_column, weights),
        (group_column, groups),
        (time_column, time_column and dated[time_column]),
    )
    roles = {name: column for name, column in named if name and column}
    classes = classes_of(responses[0], names[0]) if isinstance(responses[0], Categories) else ()
    response = Response(
        tuple(map(Variable.column, names)),
        classes,
        weight_column,
        group_column,
        time_column,
        (),
        tuple(classes.index(label) for label in order if label in classes),
    )
    labels = ", ".join(variable.label for variable in response.variables)
    restrictions = restricting.read(dated, time_column)
    left_out = identifiers_among(restrictions, InMemory.of_table(table), table.names)
    if len(left_out) == len(table.names):
        raise NearfitError("X has only columns that identify its rows. Add some to measure distance by.")
    draft = Encoder(
        f"{labels} ~ ." if len(names) == 1 else f"cbind({labels}) ~ .",
        response,
        tuple((Variable.column(name),) for name in table.names if name not in left_out),
        omissions=Omissions(columns=tuple(left_out.items())),
        restrictions=restrictions,
    )
    told = InMemory.of_table(Table((*names, *roles), [*responses, *roles.values()], table.n_rows))
    with working(n_jobs, device=device):
        draft, source = read_responses(draft, told, settings.class_weight)
        given = dated if restrictions else table
        kept = given if len(source) == table.n_rows else given.take(source.rows.numbers)
        core = encode_and_fit(draft, InMemory(replace(source.rows, table=kept)), settings)
        return KNNModel(core, n_jobs, device)


def _response_names(table: Table, names: Sequence[str], count: int) -> list[str]:
    """Name the responses.

    None is named as a feature is, or `evaluate` would take that feature for the truth.
    """
    if len(set(names)) != count:
        names = ["y"] if count == 1 else [f"y{t}" for t in range(count)]
    return [
        unique_name(name, {*table.names, *names}, numbered=False) if name in table else name for name in names
    ]


def _optional_column(values: Any, name: str) -> Column | None:
    if values is None:
        return None
    return to_column(
        values if isinstance(values, list) or hasattr(values, "dtype") else np.asarray(values), name
    )


def sparse_table(X: Any) -> Table:
    """Copy a sparse matrix into a table of one column."""
    from nearfit.tables.sparse import SparseRows

    rows = SparseRows(as_sparse(X, "X"))
    return Table(("x",), [SparseVectors(rows)], len(rows))
