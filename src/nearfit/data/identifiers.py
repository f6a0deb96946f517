"""Columns that name or count the rows, and so say nothing about a new one."""

import re
from collections.abc import Callable

import numpy as np

from nearfit.tables.columns import Categories, Column, Kind, Vectors

_ENOUGH_ROWS = 20  # to tell an identifier from a category
_LATEST_YEAR, _LONGEST_RUN = 2200, 250  # years and ages may run without a gap too
_NAMED_AS_A_TIME = re.compile(r"year|yr|jahr|ann[ée]e|a[ñn]o", re.IGNORECASE)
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
    is_short = n_rows <= _LONGEST_RUN or _NAMED_AS_A_TIME.search(name)
    may_be_measured = (
        low not in (0, 1) and high <= _LATEST_YEAR and is_short and not _NAMED_AS_ONE.search(name)
    )
    if kind == "integer" and high - low == n_rows - 1 and not may_be_measured and count_distinct() == n_rows:
        return "merely counts the rows"
    return None
