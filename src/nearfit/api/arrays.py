"""Fitting from features and targets that come apart, as scikit-learn passes them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from nearfit.api.neighbors import KNNModel
from nearfit.errors import NearfitError
from nearfit.formula import Variable
from nearfit.neighbors.fitting import fit
from nearfit.neighbors.problem import Origin, make_problem
from nearfit.neighbors.settings import Settings
from nearfit.runtime.threads import using_threads
from nearfit.tables.columns import Column, numbers_in
from nearfit.tables.convert import library_of, to_column
from nearfit.tables.table import LazyColumns, MatrixColumns, Table


def is_frame(X: Any) -> bool:
    if type(X) is np.ndarray or hasattr(X, "tocsr"):  # one sparse format is a dict
        return False
    return isinstance(X, Mapping) or (
        library_of(X) in ("pandas", "polars", "pyarrow") and hasattr(type(X), "columns")
    )


def has_names(X: Any) -> bool:
    """Only pandas and dicts allow labels that are not text, which scikit-learn takes for positions."""
    may_lack_names = isinstance(X, Mapping) or library_of(X) == "pandas"
    return is_frame(X) and (not may_lack_names or all(isinstance(name, str) for name in X))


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
) -> KNNModel:
    """Every column is kept."""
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
    origin = _origin(table, response_names, len(responses))
    terms = [(Variable.column(name),) for name in table.names]
    with using_threads(n_jobs):
        row_weights = None if weights is None else numbers_in(weights, "real", "sample_weight")
        return KNNModel(
            fit(make_problem(origin, table, terms, responses, row_weights, groups), settings), n_jobs
        )


def _origin(table: Table, names: Sequence[str], n_responses: int) -> Origin:
    """No response is named as a feature is, or `evaluate` would take that feature for the truth."""
    if len(set(names)) != n_responses:
        names = ["y"] if n_responses == 1 else [f"y{t}" for t in range(n_responses)]
    while any(name in table for name in names):
        names = [f"{name}_" for name in names]
    responses = tuple(map(Variable.column, names))
    labels = ", ".join(response.label for response in responses)
    return Origin(f"{labels} ~ ." if n_responses == 1 else f"cbind({labels}) ~ .", responses)


def _optional_column(values: Any, name: str) -> Column | None:
    if values is None:
        return None
    return to_column(
        values if isinstance(values, list) or hasattr(values, "dtype") else np.asarray(values), name
    )
