"""This module finds the dates in a pandas index, which count as columns. Any other index is ignored."""

import re
from collections.abc import Collection
from dataclasses import replace
from importlib import import_module
from typing import Any

from nearfit.io.text_columns import Kinds, spells_dates, with_text_read
from nearfit.tables.columns import CALENDAR
from nearfit.tables.convert import library_of, may_hold_dates, to_column
from nearfit.tables.table import LazyColumns, Table, unique_name

_STAND_IN = re.compile(r"column_\d+")  # the name of an unnamed level, as of a file's unnamed column


def with_index_dates(table: Table, data: Any, kinds: Kinds | None = None) -> Table:
    """Return `table` followed by the levels of the index of `data` that hold dates."""
    if library_of(data) != "pandas":
        return table
    index = _index_of(data)
    found = {name: index.get_level_values(i) for name, i in date_levels(index, table.names, kinds).items()}
    lacking = _lacking_dates((*table.names, *found), kinds)
    if len(lacking) == 1 and _STAND_IN.fullmatch(lacking[0]) and data.ndim == 2 and "index" in data:
        found[lacking[0]] = data["index"]  # as `reset_index` calls it
    if not found:
        return table
    names = tuple(found)
    given = LazyColumns(len(names), lambda i: to_column(found[names[i]], names[i]))
    dates = with_text_read(Table(names, given, table.n_rows), kinds)
    return _side_by_side(table, dates)


def date_levels(index: Any, columns: Collection[str], kinds: Kinds | None = None) -> dict[str, int]:
    """Return the position of each level that holds dates, by the name that it has as a column.

    A level that has a column's name repeats that column. If new rows lack one of a model's dates, their only
    spare level stands for it, provided that one of the two has no name of its own.
    """
    levels: dict[str, int] = {}
    for position, label in enumerate(index.names):
        name = unique_name(f"column_{position + 1}", columns) if label is None else str(label)
        is_wanted = label is not None and (kinds or {}).get(name) in CALENDAR
        if name not in columns and _holds_dates(index.get_level_values(position), is_wanted, kinds):
            levels[name] = position
    lacking = _lacking_dates((*columns, *levels), kinds)
    spare = [name for name in levels if name not in (kinds or {})]
    if len(lacking) == len(spare) == 1 and any(map(_STAND_IN.fullmatch, lacking + spare)):
        levels[lacking[0]] = levels.pop(spare[0])
    return levels


def _holds_dates(level: Any, is_wanted: bool, kinds: Kinds | None) -> bool:
    if level.dtype.kind in "biufcm":
        return False
    if is_wanted or may_hold_dates(level):
        return True
    if not len(level):  # Dask asks for the answer to no rows, to learn its types
        return kinds is not None
    return level.dtype.name != "category" and spells_dates(level)


def _lacking_dates(names: Collection[str], kinds: Kinds | None) -> list[str]:
    return [name for name, kind in (kinds or {}).items() if kind in CALENDAR and name not in names]


def _index_of(data: Any) -> Any:
    """Return the index of a frame. One row of a frame keeps its label as its name."""
    if data.ndim == 2:
        return data.index
    return import_module("pandas").Index([data.name])


def _side_by_side(table: Table, dates: Table) -> Table:
    width = len(table.names)
    names = (*table.names, *dates.names)
    may_be_dated = getattr(table.columns, "may_hold_dates", None)

    def joined(left: Table, right: Table) -> LazyColumns:
        return LazyColumns(
            len(names),
            lambda i: left.columns[i] if i < width else right.columns[i - width],
            lambda: left.notes + right.notes,
            lambda i: i >= width or may_be_dated is None or may_be_dated(i),
        )

    columns = joined(table, dates)
    columns.given = joined(table.as_given, dates.as_given)
    columns.index_names = dates.names
    return replace(table, names=names, columns=columns)
