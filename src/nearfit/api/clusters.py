"""The rows of a fit, with a column of clusters that its formula need not name."""

from collections.abc import Collection
from typing import TypeAlias

import numpy as np

from nearfit.api.lazy import is_dask
from nearfit.errors import NearfitError, bad_value, typed
from nearfit.io.inputs import as_table
from nearfit.models.linear.model import LinearModel
from nearfit.models.linear.training import CompleteRows
from nearfit.options import Data
from nearfit.tables.columns import Column, Numbers, codes_in
from nearfit.tables.names import unique_name
from nearfit.tables.table import Table

Cluster: TypeAlias = "str | Collection[object]"


def clustered_rows(model: LinearModel, source: "Data | None", cluster: Cluster) -> tuple[CompleteRows, str]:
    """With the name of that column. `source` is what the model was fitted to, if it is still at hand."""
    rows, used = model.rows, dict(model.design.kinds)
    if isinstance(cluster, str) and cluster in used:
        return rows, cluster
    if isinstance(cluster, str) and is_dask(source):
        from nearfit.dask.linear import rows_carrying

        return rows_carrying(model, source, cluster), cluster
    name = cluster if isinstance(cluster, str) else unique_name("cluster", used)
    column = _from_source(rows, source, name) if isinstance(cluster, str) else _from_labels(rows, cluster)
    table = rows.table
    joined = Table((*table.names, name), (*table.columns, column.take(rows.numbers)), table.n_rows)
    return CompleteRows(joined, rows.dropped), name


def _from_labels(rows: CompleteRows, labels: object) -> Column:
    table, n_rows = as_table({"cluster": labels}), rows.table.n_rows + rows.n_dropped
    if table.n_rows != n_rows:
        raise NearfitError(
            f"{typed('cluster')} has {table.n_rows:,} labels, and the table had {n_rows:,} rows. "
            "Give one label for each row, or the name of one column.",
            option="cluster",
        )
    return table["cluster"]


def _from_source(rows: CompleteRows, source: "Data | None", name: str) -> Column:
    remedy = "Pass that column's values in place of its name."
    if source is None:
        raise bad_value("cluster", name, f"is not among the columns that were saved with the fit. {remedy}")
    table = as_table(source)
    is_same = table.n_rows == rows.n_rows + rows.n_dropped and all(
        used in table and _are_equal(rows.table[used], table[used].take(rows.numbers))
        for used in rows.table.names
    )
    if not is_same:
        raise bad_value("cluster", name, "is read from the table, which has changed since. Fit it again.")
    return table[name]


def _are_equal(kept: Column, now: Column) -> bool:
    if isinstance(kept, Numbers):
        return isinstance(now, Numbers) and np.array_equal(kept.values, now.values)
    return np.array_equal(kept.codes, codes_in(now, kept.levels))
