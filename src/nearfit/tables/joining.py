"""The rows of several tables as one, though each may have typed its columns in its own way."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearfit.errors import NearfitError
from nearfit.tables.columns import (
    SECONDS_PER_DAY,
    UNSEEN,
    Categories,
    Column,
    Numbers,
    as_categories,
    codes_in,
    numbers_in,
)
from nearfit.tables.table import Table
from nearfit.tables.vectors import SparseVectors, Vectors


def joined_tables(tables: Sequence[Table]) -> Table:
    """With the first one's columns. Each has the type of the first table in which it has a value."""
    names, n_rows = tables[0].names, sum(table.n_rows for table in tables)
    columns = tuple(_joined([table.any_column(name) for table in tables], name) for name in names)
    return Table(names, columns, n_rows, tables[0].library)


def _joined(columns: list[Any], name: str) -> Column | Vectors:
    first = next((column for column in columns if not column.missing.all()), columns[0])
    if isinstance(first, SparseVectors):
        from scipy.sparse import vstack

        return SparseVectors(type(first.values)(vstack([column.values for column in columns])))
    if isinstance(first, Vectors):
        blank = np.full((1, first.values.shape[1]), np.nan)
        return Vectors(np.vstack([blank.repeat(len(c), 0) if c.missing.all() else c.values for c in columns]))
    return _numbers(first, columns, name) if isinstance(first, Numbers) else _categories(first, columns, name)


def _numbers(first: Numbers, columns: list[Column], name: str) -> Numbers:
    values = np.concatenate([numbers_in(column, first.kind, name) for column in columns])
    if first.kind in ("integer", "date") and (np.floor(values) < values).any():
        return Numbers(values) if first.kind == "integer" else Numbers(values * SECONDS_PER_DAY, "datetime")
    remainders = [getattr(column, "remainders", None) for column in columns]
    if all(part is None for part in remainders):
        return Numbers(values, first.kind)
    parts = [np.zeros(len(column)) if part is None else part for column, part in zip(columns, remainders)]
    return Numbers(values, first.kind, np.concatenate(parts))


def _categories(first: Categories, columns: list[Column], name: str) -> Categories:
    levels, codes = first.levels, []
    for column in map(as_categories, columns):
        if new := column.take(codes_in(column, levels) == UNSEEN).without_empty_levels().levels:
            if first.kind == "ordered":
                fault = f"Column {name!r} has the level {new[0]!r}, which has no place in its order."
                raise NearfitError(f"{fault} Give all rows the same levels.", column=name)
            levels += new
        codes.append(codes_in(column, levels))
    return Categories(np.concatenate(codes), levels, first.kind)
