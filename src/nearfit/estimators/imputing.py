"""`KNNImputer`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from nearfit.api.inputs import is_frame
from nearfit.errors import NearfitError
from nearfit.estimators.arrays import Features
from nearfit.estimators.unsupervised import Unsupervised
from nearfit.io.text_columns import Kinds
from nearfit.models.unsupervised.impute import DonorWeights, Imputer
from nearfit.options import Frame, Scale
from nearfit.runtime.threads import using_threads
from nearfit.search.matrices import is_sparse
from nearfit.tables.columns import MISSING, AnyColumn, Categories, Label, Numbers, numbers_in
from nearfit.tables.frames import filled_frame, to_frame
from nearfit.tables.table import Table


class KNNImputer(OneToOneFeatureMixin, TransformerMixin, Unsupervised):
    """scikit-learn's imputer, for arrays and raw tables. Numbers get the mean, and categories the vote.

    Parameters
    ----------
    missing_values : number or str
        A value that marks a gap, besides NaN and None.
    n_neighbors : int
    weights : "uniform", "distance" or function of an array of distances
    metric : "nan_euclidean", "manhattan", "gower" or "hamming"
        It is measured over the columns that both rows have.
    copy : bool
        It has no effect: `X` is never changed.
    add_indicator : bool
        Add a 0/1 column for each that had gaps in the fit.
    keep_empty_features : bool
        Keep the columns that had no value in the fit, with 0 in their gaps.
    scale : "auto", bool, "robust" or "range"
        "auto" standardises the columns, and weighs each by how closely it is related to the missing ones.
        With False, the answers are scikit-learn's.
    n_jobs : int, optional
        Threads. The default is all the cores that the process may use.

    Examples
    --------
    >>> nf.KNNImputer(n_neighbors=2).fit_transform([[1, 10], [2, np.nan], [3, 30], [9, 90]])[1]
    array([ 2., 20.])
    """

    def __init__(
        self,
        *,
        missing_values: Label | None = np.nan,
        n_neighbors: int = 5,
        weights: DonorWeights = "uniform",
        metric: Literal["nan_euclidean", "euclidean", "manhattan", "gower", "hamming"] = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        scale: Scale = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.missing_values = missing_values
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.copy = copy
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.scale = scale
        self.n_jobs = n_jobs

    def fit(self, X: Features, y: object = None) -> Self:
        """Take the rows that gaps are filled from. They may have gaps themselves.

        Examples
        --------
        >>> nf.KNNImputer().fit([[1, 10], [2, np.nan]]).n_features_in_
        2
        """
        if is_sparse(X):
            raise NearfitError("X is sparse, and imputing needs dense data. Convert it with X.toarray().")
        self._fit(X)
        self._imputer = Imputer(self._reference)
        gaps = [self._reference.table.any_column(name).missing for name in self._columns]
        self._is_empty = np.all(gaps, axis=1)
        self._had_gaps = np.any(gaps, axis=1)
        return self

    def transform(self, X: Features) -> "np.ndarray | Frame":
        """Fill the gaps. It gives a float array if all columns are numbers, and otherwise a table.

        Examples
        --------
        >>> nf.KNNImputer(n_neighbors=1).fit([[1, 10], [9, 90]]).transform([[8, np.nan]])
        array([[ 8., 90.]])
        """
        table = self._gapped(self._table(X))
        own = Table(
            self._columns, [table.any_column(name) for name in self._columns], table.n_rows, table.library
        )
        with using_threads(self.n_jobs):
            fills = dict(self._imputer.fills(own, self.n_neighbors, self.weights))
        for name in np.array(own.names)[self._is_empty].tolist():
            rows = np.flatnonzero(own[name].missing)
            fills[name] = rows, Numbers(np.zeros(len(rows)))
        kept = [name for name, is_kept in zip(own.names, self._is_kept) if is_kept]
        flags = [own.any_column(name).missing for name, has in zip(own.names, self._is_flagged) if has]
        are_numbers = {kind for _, kind in self._reference.encoder.kinds} <= {"real", "integer", None}
        if are_numbers and not self._had_text:
            out: np.ndarray = np.empty((own.n_rows, len(kept) + len(flags)), _float_type(X))
            for j, name in enumerate(kept):
                out[:, j] = numbers_in(own[name], "real", name)
                if name in fills:
                    out[fills[name][0], j] = numbers_in(fills[name][1], "real", name)
            out[:, len(kept) :] = np.transpose(flags) if flags else 0
            return out
        return self._mixed(X, table, kept, {name: fills[name] for name in kept if name in fills}, flags)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """Give the names of the columns that `transform` gives.

        Examples
        --------
        >>> nf.KNNImputer(add_indicator=True).fit({"age": [1, None]}).get_feature_names_out().tolist()
        ['age', 'missingindicator_age']
        """
        names = super().get_feature_names_out(input_features)
        flags = [f"missingindicator_{name}" for name in names[self._is_flagged]]
        return np.array([*names[self._is_kept], *flags], object)

    def _mixed(self, X: Any, table: Table, kept: list[str], fills: dict, flags: list[np.ndarray]) -> Any:
        given = table.as_given
        is_pandas = table.library == "pandas" and getattr(X, "ndim", 0) == 2
        if is_pandas:  # whose types and index would be lost on the way through a table
            labels = X.columns.map(str) if set(map(str, X.columns)) >= set(self._columns) else self._columns
            source = X.set_axis(labels, axis=1)[kept]
        else:
            source = to_frame({name: given.any_column(name) for name in kept}, "polars")
        library: Any = "pandas" if is_pandas else "polars"
        frame = filled_frame(
            source, Table(tuple(kept), [*map(table.any_column, kept)], table.n_rows, library), fills, given
        )
        added = dict(zip(self.get_feature_names_out()[len(kept) :], (1.0 * flag for flag in flags)))
        frame = frame.assign(**added) if is_pandas else frame.with_columns(**added)
        return frame if is_frame(X) else np.array(frame.rows(), object).reshape(frame.shape)

    def _training_table(self, X: Any) -> Table:
        table = super()._training_table(X)
        self._had_text = bool(table.text_of(table.names))  # which it hands back as text
        return self._gapped(table)

    def _with_text_read(self, table: Table, kinds: Kinds | None = None) -> Table:
        # A word that marks gaps would otherwise be refused among dates or amounts.
        is_word = isinstance(self.missing_values, str)
        return super()._with_text_read(self._gapped(table) if is_word else table, kinds)

    def _counts_logicals_as_numbers(self, table: Table) -> bool:
        # With other categories the answer is a table, whose logical columns cannot hold a mean.
        return super()._counts_logicals_as_numbers(table) and all(
            isinstance(column, Numbers) or column.kind == "logical" for column in table.columns
        )

    def _gapped(self, table: Table) -> Table:
        mark = self.missing_values
        if not isinstance(mark, Label | np.number) or mark != mark:
            return table
        return table.with_changed_columns(lambda j: _without(table.columns[j], mark))

    @property
    def _is_kept(self) -> np.ndarray:
        return ~self._is_empty | self.keep_empty_features

    @property
    def _is_flagged(self) -> np.ndarray:
        return self._had_gaps & self.add_indicator


def _float_type(X: Any) -> type:
    return np.float32 if isinstance(X, np.ndarray) and X.dtype == np.float32 else np.float64


def _without(column: AnyColumn, mark: object) -> AnyColumn:
    if isinstance(column, Categories) and mark in column.levels:
        is_marked = column.codes == column.levels.index(mark)
        return replace(column, codes=np.where(is_marked, MISSING, column.codes).astype(np.int32))
    if isinstance(column, Numbers) and not isinstance(mark, str):
        return replace(column, values=np.where(column.values == mark, np.nan, column.values))
    return column
