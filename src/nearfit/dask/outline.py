"""The names and the types of a Dask frame's columns, settled once for all its partitions.

Text may spell dates or amounts, and an index may hold dates. A partition cannot be left to judge that, since
another could judge otherwise. So a sample from all of them is read first, and then each is read as it was.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import pandas as pd
from dask.dataframe.dispatch import make_meta

from nearfit.dask.partitions import Partitions, fold, in_partition, parts_of
from nearfit.errors import NearfitError
from nearfit.io.indexes import date_levels
from nearfit.io.inputs import plain_table
from nearfit.io.source import Notes
from nearfit.io.text_columns import may_be_dates, may_be_values, read_text
from nearfit.tables.columns import AnyColumn, Numbers
from nearfit.tables.convert import may_hold_dates, some_cells, to_column
from nearfit.tables.frames import to_array
from nearfit.tables.table import LazyColumns, Table

_SAMPLE_CELLS = 1000
_DTYPES = {"integer": "Int64", "date": "date32[pyarrow]", "time": "time64[us][pyarrow]"}


class _Reading(NamedTuple):
    """A reading has the cells that settle how a column of text is read, and an empty column of its kind."""

    top: list[str]
    like: Numbers


class _Outline(LazyColumns):
    """These columns have the types of a Dask frame's, and no rows."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        meta = make_meta(frame)
        has_text_index = any(_may_be_text(meta.index.get_level_values(i)) for i in range(meta.index.nlevels))
        index = self._first_rows.index if has_text_index else meta.index
        levels = date_levels(index, [*map(str, meta.columns)])
        self.index_names = tuple(levels)
        self._with_index = partial(_with_index, levels)
        self._meta = self._with_index(meta)
        self.declared = plain_table(self._meta)
        self._notes = Notes()
        self._readings: dict[str, _Reading] = {}
        super().__init__(len(self.declared.names), self._settled, self._notes.phrases, self._may_hold_dates)

    def partitions(self, names: Collection[str]) -> Partitions:
        """Return the partitions in the columns that have these names, with their text read."""
        frame = self._selected(names)
        if readings := {name: reading for name, reading in self._readings.items() if name in names}:
            read = partial(_with_text_read, readings)
            meta = read(make_meta(frame))
            frame = frame.map_partitions(_call_numbered, read, meta=meta, enforce_metadata=False)
        return Partitions(frame, names, self.notes())

    def _selected(self, names: Collection[str]) -> Any:
        frame = self._frame[[label for label in self._frame.columns if str(label) in names]]
        if set(names).isdisjoint(self.index_names):
            return frame
        meta = self._with_index(make_meta(frame))
        return frame.map_partitions(self._with_index, meta=meta, enforce_metadata=False)

    @cached_property
    def _first_rows(self) -> pd.DataFrame:
        """These are the first rows of the columns that may be text, from the first partition that has any."""
        labels = [label for label, cells in make_meta(self._frame).items() if _may_be_text(cells)]
        for part in parts_of(self._frame[list(dict.fromkeys(labels))]):
            if len(head := part.head(_SAMPLE_CELLS).compute()):
                break
        return head

    def _first_cells(self, position: int) -> pd.Series:
        return self._with_index(self._first_rows)[self._meta.columns[position]].dropna()

    def _may_hold_dates(self, position: int) -> bool:
        declared = self._meta.iloc[:, position]
        if not _may_be_text(declared):
            return may_hold_dates(declared)
        cells = self._first_cells(position)
        return cells.empty or may_be_dates(cells)

    def _settled(self, position: int) -> AnyColumn:
        """Return a column without rows. One whose first cells may be values costs a pass over it."""
        name = self.declared.names[position]
        declared = self.declared.any_column(name)
        if not _may_be_text(self._meta.iloc[:, position]):
            return declared
        cells = self._first_cells(position)
        if not (cells.empty or may_be_values(cells)):
            return declared
        label = self._meta.columns[position]
        top = fold(parts_of(self._selected([name])), partial(_sample, label), _joined_samples).compute()
        try:
            sample = read_text(to_column(top, name), name, None, self._notes) if top else None
        except NearfitError as error:
            raise error.within("In a sample of the distinct cells") from None
        if not isinstance(sample, Numbers):
            return declared
        self._readings[name] = _Reading(top, sample.take(slice(0)))
        return self._readings[name].like


def outline_of(frame: Any) -> Table:
    """Return a table without rows that has the names and the types of a Dask frame's columns."""
    columns = _Outline(frame)
    return replace(columns.declared, columns=columns)


def partitions_of(outline: Table, names: Collection[str]) -> Partitions:
    """Return the partitions of the frame behind an outline, in the columns that have these names."""
    assert isinstance(outline.columns, _Outline)
    for name in names:
        _ = outline.any_column(name)  # settles how it is read, or refuses it
    return outline.columns.partitions(names)


def _may_be_text(cells: Any) -> bool:
    return pd.api.types.is_string_dtype(cells.dtype)


def _with_index(levels: Mapping[str, int], frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{name: frame.index.get_level_values(i) for name, i in levels.items()})


def _sample(label: Any, frame: pd.DataFrame) -> list[str]:
    cells = some_cells(frame[label].dropna(), _SAMPLE_CELLS)
    return [cell for cell in cells if isinstance(cell, str)]


def _joined_samples(samples: list[list[str]]) -> list[str]:
    distinct = list(dict.fromkeys(cell for sample in samples for cell in sample))
    return some_cells(distinct, _SAMPLE_CELLS)


def _call_numbered(frame: pd.DataFrame, read: Any, partition_info: Any = None) -> pd.DataFrame:
    return in_partition(partition_info["number"], read, frame)


def _with_text_read(readings: Mapping[str, _Reading], frame: pd.DataFrame) -> pd.DataFrame:
    """Return a partition with its dates, times and amounts as columns of those types."""
    frame = frame.copy(deep=False)
    for position, name in enumerate(map(str, frame.columns)):
        if name in readings:
            frame.isetitem(position, _typed(frame.iloc[:, position], name, readings[name]).array)
    return frame


def _typed(cells: pd.Series, name: str, reading: _Reading) -> pd.Series:
    top, like = reading
    values = like.joined([read_text(to_column(cells, name), name, like.kind, Notes(), top)], name)
    if (like.kind, values.kind) == ("date", "datetime"):
        raise NearfitError(
            f"Column {name!r} has times of day in only a few rows. Convert it with dd.to_datetime.",
            column=name,
        )
    series = pd.Series(to_array(values))
    return series.astype(_DTYPES.get(values.kind, series.dtype))
