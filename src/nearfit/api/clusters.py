"""The rows of a fit, with a column of clusters that its formula need not name."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from nearfit.api.sources import is_dask, source_of, table_or_outline
from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory, RowSource
from nearfit.errors import NearfitError, bad_value, typed
from nearfit.io.inputs import as_table
from nearfit.models.linear.model import LinearModel
from nearfit.models.linear.training import complete_rows
from nearfit.options import Data
from nearfit.tables.columns import Column, Numbers, codes_in
from nearfit.tables.names import unique_name

Cluster: TypeAlias = "str | Collection[object]"
_CHANGED = "is read from the table, which has changed since. Fit it again."


def clustered_rows(model: LinearModel, data: "Data | None", cluster: Cluster) -> tuple[RowSource, str]:
    """With the name of that column. `data` is what the model was fitted to, if it is still at hand."""
    used = dict(model.design.kinds)
    if isinstance(cluster, str) and cluster in used:
        return model.source, cluster
    if isinstance(cluster, str) and is_dask(data):
        return _read_again(model, data, cluster), cluster
    name, rows = cluster if isinstance(cluster, str) else unique_name("cluster", used), model.rows
    n_rows, table = len(rows) + model.n_dropped, rows.table
    column = _from_table(rows, n_rows, data, name) if isinstance(cluster, str) else _labels(cluster, n_rows)
    joined = replace(table, names=(*table.names, name), columns=(*table.columns, column.take(rows.numbers)))
    return InMemory(replace(rows, table=joined)), name


def _labels(labels: object, n_rows: int) -> Column:
    if (table := as_table({"cluster": labels})).n_rows != n_rows:
        raise NearfitError(
            f"{typed('cluster')} has {table.n_rows:,} labels, and the table had {n_rows:,} rows. "
            "Give one label for each row, or the name of one column.",
            option="cluster",
        )
    return table["cluster"]


def _read_again(model: LinearModel, frame: object, name: str) -> RowSource:
    design = model.design
    source = source_of(frame, table_or_outline(frame), [*dict(design.kinds), *design.terms.columns, name])
    source = source.map(partial(complete_rows, design.terms, design.weights, carried=(name,))).numbered()
    if len(source) != len(model.source):
        raise bad_value("cluster", name, _CHANGED)
    return source


def _from_table(rows: Dataset, n_rows: int, data: "Data | None", name: str) -> Column:
    if data is None:
        remedy = "Pass that column's values in place of its name."
        raise bad_value("cluster", name, f"is not among the columns that were saved with the fit. {remedy}")
    table = as_table(data)
    is_same = table.n_rows == n_rows and all(
        used in table and _are_equal(rows.table[used], table[used].take(rows.numbers))
        for used in rows.table.names
    )
    if not is_same:
        raise bad_value("cluster", name, _CHANGED)
    return table[name]


def _are_equal(kept: Column, now: Column) -> bool:
    if isinstance(kept, Numbers):
        return isinstance(now, Numbers) and np.array_equal(kept.values, now.values)
    return np.array_equal(kept.codes, codes_in(now, kept.levels))
