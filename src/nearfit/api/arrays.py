"""Fitting from features and targets that come apart, as scikit-learn passes them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearfit.api.neighbors import KNNModel
from nearfit.data.columns import Column, numbers_in
from nearfit.data.convert import library_of, to_column
from nearfit.data.formula import Variable
from nearfit.data.table import LazyColumns, MatrixColumns, Table
from nearfit.errors import NearfitError
from nearfit.neighbors.fitting import fit
from nearfit.neighbors.problem import Origin, make_problem
from nearfit.neighbors.settings import Settings
from nearfit.search.threads import using_threads


def is_frame(X: Any) -> bool:
    if type(X) is np.ndarray or hasattr(X, "tocsr"):  # one sparse format is a dict
        return False
    return isinstance(X, Mapping) or (
        library_of(X) in ("pandas", "polars", "pyarrow") and hasattr(X, "columns")
    )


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
) -> KNNModel:
    """Every column is kept."""
    if not (table.n_rows and table.names and responses):
        raise NearfitError("X or y is empty. Pass at least one row, one column and one target.")
    if isinstance(sample_weight, int | float):
        sample_weight = np.full(table.n_rows, sample_weight)
    weights, groups = (
        None if v is None else to_column(_flat(v), n)
        for n, v in (("sample_weight", sample_weight), ("groups", groups))
    )
    for name, column in (("y", responses[0]), ("sample_weight", weights), ("groups", groups)):
        if column is not None and len(column) != table.n_rows:
            raise NearfitError(
                f"X has {table.n_rows} rows, but {name} has {len(column)}. Give one for each row."
            )
    labels = ["y"] if len(responses) == 1 else [f"y{t}" for t in range(len(responses))]
    formula = f"{labels[0] if len(labels) == 1 else 'cbind(' + ', '.join(labels) + ')'} ~ ."
    origin = Origin(formula, tuple(map(Variable.column, labels)))
    terms = [(Variable.column(name),) for name in table.names]
    with using_threads(n_jobs):
        row_weights = None if weights is None else numbers_in(weights, "real", "sample_weight")
        return KNNModel(
            fit(make_problem(origin, table, terms, responses, row_weights, groups), settings), n_jobs
        )


def _flat(values: Any) -> Any:
    return values if isinstance(values, list) or hasattr(values, "dtype") else np.asarray(values)
