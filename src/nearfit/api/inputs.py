"""Open what users pass as a table or a `RowSource`. Dask is imported only for a Dask frame."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nearfit.data.source import InMemory, RowSource
from nearfit.errors import NearfitError
from nearfit.io.inputs import as_table
from nearfit.tables.convert import library_of, to_column
from nearfit.tables.table import LazyColumns, MatrixColumns, Table


def is_dask(data: Any) -> bool:
    return library_of(data) == "dask" and getattr(data, "ndim", None) == 2 and hasattr(data, "columns")


def in_memory(data: Any, what: str) -> Any:
    if is_dask(data):
        raise NearfitError(
            f"{what} needs a table in memory. Pass a part of the Dask frame, such as .head(1000)."
        )
    return data


def table_or_outline(data: Any) -> Table:
    """Read the user's table, or of a Dask frame, only the names and the types."""
    if not is_dask(data):
        return as_table(data)
    from nearfit.dask.outline import outline_of

    return outline_of(data)


def source_of(data: Any, table: Table, used: Collection[str]) -> RowSource:
    """Open the user's data as a source of rows.

    `table` is from `table_or_outline`. A Dask frame is read only in the columns that are `used`.
    """
    if not is_dask(data):
        return InMemory.of_table(table)
    from nearfit.dask.outline import partitions_of
    from nearfit.dask.source import UnreadShards

    return UnreadShards(partitions_of(table, used))


def is_frame(X: Any) -> bool:
    """Say whether `X` has columns of its own, as a table, a dict, one pandas row and a list of dicts have."""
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
    """Say whether the columns of `X` have names.

    Only pandas and dicts allow labels that are not text, which scikit-learn takes for positions.
    """
    may_lack_names = isinstance(X, Mapping) or library_of(X) == "pandas"
    return is_frame(X) and (not may_lack_names or all(isinstance(name, str) for name in X.keys()))  # noqa: SIM118


def array_table(X: np.ndarray | Table, names: tuple[str, ...] | None) -> Table:
    """Return the columns of `X` under `names`, or else as x0, x1 and so on."""
    width = len(X.names) if isinstance(X, Table) else X.shape[1]
    names = names or tuple(f"x{j}" for j in range(width))
    if isinstance(X, Table):
        return replace(X, names=names)
    if X.dtype.kind in "fiub" and not isinstance(X, np.ma.MaskedArray):
        return Table(names, MatrixColumns(np.asarray(X, np.float64)), len(X))
    return Table(names, LazyColumns(width, lambda j: to_column(X[:, j], names[j])), len(X))
