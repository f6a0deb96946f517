"""Fitting from features and targets that come apart, as scikit-learn passes them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from nearfit.api.model import KNNModel
from nearfit.data.encoder import Encoder
from nearfit.data.encoder_fitting import read_responses
from nearfit.data.response import Response, classes_of
from nearfit.data.source import InMemory
from nearfit.data.timeline import time_candidates, timeline
from nearfit.errors import NearfitError
from nearfit.formula import Variable
from nearfit.models.fitting import encode_and_fit
from nearfit.models.settings import Settings
from nearfit.options import Time
from nearfit.runtime.threads import using_threads
from nearfit.search.matrices import as_sparse
from nearfit.tables.columns import Categories, Column, Label
from nearfit.tables.convert import library_of, to_column
from nearfit.tables.names import unique_name
from nearfit.tables.table import LazyColumns, MatrixColumns, Table
from nearfit.tables.vectors import SparseVectors


def is_frame(X: Any) -> bool:
    """Whether it has columns of its own, as a table, a dict, one pandas row and a list of dicts have."""
    if type(X) is np.ndarray or hasattr(X, "tocsr"):  # one sparse format is a dict
        return False
    if isinstance(X, list):
        return bool(X) and isinstance(X[0], Mapping)
    if library_of(X) == "pandas" and X.ndim == 1:
        return any(isinstance(label, str) for label in getattr(X, "index", ()))
    return isinstance(X, Mapping) or (
        library_of(X) in ("pandas", "polars", "pyarrow") and hasattr(type(X), "columns")
    )


def has_names(X: Any) -> bool:
    """Only pandas and dicts allow labels that are not text, which scikit-learn takes for positions."""
    may_lack_names = isinstance(X, Mapping) or library_of(X) == "pandas"
    return is_frame(X) and (not may_lack_names or all(isinstance(name, str) for name in X.keys()))  # noqa: SIM118


def array_table(X: np.ndarray | Table, names: tuple[str, ...] | None) -> Table:
    """The columns of `X` under `names`, or else as x0, x1 and so on."""
    width = len(X.names) if isinstance(X, Table) else X.shape[1]
    names = names or tuple(f"x{j}" for j in range(width))
    if isinstance(X, Table):
        return replace(X, names=names)
    if X.dtype.kind in "fiub" and not isinstance(X, np.ma.MaskedArray):
        return Table(names, MatrixColumns(np.asarray(X, np.float64)), len(X))
    return Table(names, LazyColumns(width, lambda j: to_column(X[:, j], names[j])), len(X))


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
) -> KNNModel:
    """Every column is kept. `order` has the labels from the lowest to the highest, if they are ordered."""
    if not (table.n_rows and table.names and responses):
        raise NearfitError("X or y is empty. Pass at least one row, one column and one target.")
    if isinstance(sample_weight, Real):
        sample_weight = np.full(table.n_rows, sample_weight)
    weights, groups = _optional_column(sample_weight, "sample_weight"), _optional_column(groups, "groups")
    for name, column in (("y", responses[0]), ("sample_weight", weights), ("groups", groups)):
        if column is not None and len(column) != table.n_rows:
            raise NearfitError(
                f"X has {table.n_rows} rows, but {name} has {len(column)}. Give one for each row."
            )
    names = _response_names(table, response_names, len(responses))
    weight_column = None if weights is None else unique_name("sample_weight", {*names, *table.names})
    group_column = None if groups is None else unique_name("groups", {*names, *table.names})
    dates = time_candidates(time, groups, table)
    time_column = timeline(dates, InMemory.of_table(table), isinstance(time, str)) if dates else None
    named = (
        (weight_column, weights),
        (group_column, groups),
        (time_column, time_column and table[time_column]),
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
    draft = Encoder(
        f"{labels} ~ ." if len(names) == 1 else f"cbind({labels}) ~ .",
        response,
        tuple((Variable.column(name),) for name in table.names),
    )
    told = InMemory.of_table(Table((*names, *roles), [*responses, *roles.values()], table.n_rows))
    with using_threads(n_jobs):
        draft, source = read_responses(draft, told, settings.class_weight)
        kept = table if len(source) == table.n_rows else table.take(source.rows.numbers)
        return KNNModel(encode_and_fit(draft, InMemory(replace(source.rows, table=kept)), settings), n_jobs)


def _response_names(table: Table, names: Sequence[str], count: int) -> list[str]:
    """No response is named as a feature is, or `evaluate` would take that feature for the truth."""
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
    """A copy of the matrix, as a table of one column."""
    from nearfit.tables.sparse import SparseRows

    rows = SparseRows(as_sparse(X, "X"))
    return Table(("x",), [SparseVectors(rows)], len(rows))
