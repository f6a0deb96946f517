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


def clustered_rows(model: LinearModel, data: "Data | None", cluster: Cluster) -> tuple[RowSource, str]:
    """With the name of that column. `data` is what the model was fitted to, if it is still at hand."""
    used = dict(model.design.kinds)
    if not isinstance(cluster, str):
        name, rows = unique_name("cluster", used), model.rows
        column, table = _labels(cluster, len(rows) + model.n_dropped).take(rows.numbers), rows.table
        joined = replace(table, names=(*table.names, name), columns=(*table.columns, column))
        return InMemory(replace(rows, table=joined)), name
    return model.source if cluster in used else _read_again(model, data, cluster), cluster


def _labels(labels: object, n_rows: int) -> Column:
    if (table := as_table({"cluster": labels})).n_rows != n_rows:
        raise NearfitError(
            f"{typed('cluster')} has {table.n_rows:,} labels, and the table had {n_rows:,} rows. "
            "Give one label for each row, or the name of one column.",
            option="cluster",
        )
    return table["cluster"]


def _read_again(model: LinearModel, data: "Data | None", name: str) -> RowSource:
    if data is None:
        remedy = "Pass that column's values in place of its name."
        raise bad_value("cluster", name, f"is not among the columns that were saved with the fit. {remedy}")
    design, table = model.design, table_or_outline(data)
    needed = [*dict(design.kinds), *design.terms.columns]
    if all(column in table for column in needed):
        complete = partial(complete_rows, design.terms, design.weights, carried=(name,))
        source = source_of(data, table, [*needed, name]).map(complete).numbered()
        if len(source) == len(model.source) and (is_dask(data) or _are_alike(model.rows, source.rows)):
            return source
    raise bad_value("cluster", name, "is read from the table, which has changed since. Fit it again.")


def _are_alike(kept: Dataset, now: Dataset) -> bool:
    return all(_are_equal(kept.table[name], now.table[name]) for name in kept.table.names)


def _are_equal(kept: Column, now: Column) -> bool:
    if isinstance(kept, Numbers):
        return isinstance(now, Numbers) and np.array_equal(kept.values, now.values)
    return np.array_equal(kept.codes, codes_in(now, kept.levels))
