"""Columns that name or count the rows, and so say nothing about a new one."""

import re
from collections.abc import Callable

import numpy as np

from nearfit.tables.columns import Categories, Column, Kind
from nearfit.tables.vectors import Vectors

_ENOUGH_ROWS = 20  # to tell an identifier from a category
_LATEST_YEAR = 2200
_NAMED_AS_ONE = re.compile(r"(?i:(?<![a-z])(id|index|key|row|no|number|serial)(?![a-z]))|[a-z]I[Dd]$")


def identifies_rows(name: str, column: Column | Vectors) -> str | None:
    if isinstance(column, Vectors):
        return None
    if isinstance(column, Categories):
        count_levels = lambda: len(column.without_empty_levels().levels)  # noqa: E731
        return why_identifier(name, column.kind, len(column), (0, 0), count_levels)
    ends = (column.values.min(), column.values.max()) if column.kind == "integer" else (0, 0)
    return why_identifier(name, column.kind, len(column), ends, lambda: len(np.unique(column.values)))


def why_identifier(
    name: str, kind: Kind, n_rows: int, ends: tuple[float, float], count_distinct: Callable[[], int]
) -> str | None:
    """`ends` are the least number and the greatest. Values are counted only if it comes to that."""
    if n_rows < _ENOUGH_ROWS:
        return None
    if kind == "text" and 2 * count_distinct() > n_rows:
        return "is text that mostly differs from row to row"
    low, high = ends
    may_be_measured = (
        low not in (0, 1) and high <= _LATEST_YEAR and not _NAMED_AS_ONE.search(name)
    )  # years, ages
    if kind == "integer" and high - low == n_rows - 1 and not may_be_measured and count_distinct() == n_rows:
        return "merely counts the rows"
    return None
