"""This module reads the text columns of a table in memory as the same cells of a file would be read.

Text that spells dates, times or amounts goes through `cells.CellReader`, one distinct cell at a time. A look
at a few cells clears ordinary text first, without polars.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np
import polars as pl

from nearfit.arrays import Ints
from nearfit.errors import NearfitError, row_number
from nearfit.io import dates, numbers
from nearfit.io.cells import CellReader, likely_kind, sample_of, without_missing
from nearfit.io.options import ReadOptions
from nearfit.io.source import Block, Notes, Source
from nearfit.tables.columns import AnyColumn, Categories, NumberKind, Numbers, ReadKind, numbers_in
from nearfit.tables.convert import some_cells, to_column
from nearfit.tables.forks import with_polars_threads
from nearfit.tables.levels import MISSING_VALUES
from nearfit.tables.table import LazyColumns, MatrixColumns, Table

Kinds = Mapping[str, ReadKind | None]

_NUMBER_KINDS = get_args(NumberKind)
_AMOUNTS = ("real", "integer")
_LONGEST_VALUE = 60  # characters
_MAY_BE_VALUE = re.compile(f"{dates.ROUGH_SHAPE}|{numbers.ROUGH_SHAPE}")
_MAY_BE_DATE = re.compile(dates.ROUGH_SHAPE)
_KEEP_AS_TEXT = "If the column is text, make it categorical."


def with_text_read(table: Table, kinds: Kinds | None = None) -> Table:
    """Return the table with its text read as `kinds` says, or else as a file's cells would be."""
    if isinstance(table.columns, MatrixColumns):
        return table
    notes = Notes()
    may_be_typed_dates = getattr(table.columns, "may_hold_dates", None)

    def read(position: int) -> AnyColumn:
        name = table.names[position]
        may_hold_anything = kinds is not None and kinds.get(name, "") is None
        try:
            return read_text(table.columns[position], name, (kinds or {}).get(name), notes)
        except NearfitError:
            if may_hold_anything:
                return table.columns[position]
            raise

    columns = LazyColumns(len(table.names), read, lambda: table.notes + notes.phrases(), may_be_typed_dates)
    columns.given = table.as_given.columns
    return replace(table, columns=columns)


def read_text(
    column: AnyColumn, name: str, kind: ReadKind | None, notes: Notes, top: Sequence[str] = ()
) -> AnyColumn:
    """Read a column of text as `kind`, or as the kind that it looks like. Any other column is left as it is.

    If the column is one part of a longer one, `top` has the cells that settle how all the parts are read.
    """
    if not isinstance(column, Categories) or kind not in (None, *_NUMBER_KINDS):
        return column
    if kind is None and column.kind != "text":
        return column
    if kind is not None and not top:
        with suppress(NearfitError):  # the notation of programs is read without polars, which is quicker
            return _in_plain_notation(column, kind, name)  # type: ignore[arg-type]
    if not (top or may_be_values(column)) or not all(isinstance(level, str) for level in column.levels):
        return column
    if kind is None and _are_plain_numbers(column.levels):  # no reader of files leaves those as text
        return column
    cells = _DistinctCells.of(column, name)
    values, noted = with_polars_threads(partial(_read_cells, cells, kind, top))
    if values is None:
        return column
    for phrase in noted:
        notes.add(phrase, name)
    return values.take(cells.codes)


def may_be_values(column: Any) -> bool:
    """Say whether a few cells of a column, of any library, leave open that it spells dates or amounts."""
    return _may_match(column, _MAY_BE_VALUE)


def may_be_dates(column: Any) -> bool:
    """Say whether a few cells of a column, of any library, leave open that it spells dates."""
    return _may_match(column, _MAY_BE_DATE)


def spells_dates(column: Any) -> bool:
    """Say whether a column of any library is text of which most cells are dates."""
    if not may_be_dates(column):
        return False
    cells = [cell for cell in some_cells(column, 1000) if isinstance(cell, str)]
    return with_polars_threads(partial(_are_dates, cells))


def _are_dates(cells: list[str]) -> bool:
    return dates.are_dates(sample_of(pl.Series(cells, dtype=pl.String)))


def _may_match(column: Any, shape: re.Pattern) -> bool:
    """Say whether a fair share of a few cells have this shape. The reader asks that most cells do."""
    for count in (32, 1000):
        cells = [cell.strip() for cell in some_cells(column, count) if isinstance(cell, str)]
        cells = [cell for cell in cells if cell.lower() not in MISSING_VALUES]
        if cells:
            n_matches = sum(len(cell) <= _LONGEST_VALUE and bool(shape.match(cell)) for cell in cells)
            return 4 * n_matches >= len(cells)
    if isinstance(column, Categories) and len(column) > len(column.levels):  # nearly all rows are missing
        return _may_match(column.levels, shape)
    return False


def _in_plain_notation(column: Categories, kind: NumberKind, name: str) -> AnyColumn:
    if kind in _AMOUNTS:
        numbers_in(column, kind, name)
        return column  # which may be needed as labels, with all their digits
    return Numbers(np.empty(0), kind).joined([column], name)


def _are_plain_numbers(levels: Sequence[Any]) -> bool:
    try:
        return not any(np.isnan(np.array([*map(float, levels)])))
    except ValueError:
        return False


class _DistinctCells(NamedTuple):
    """These are a column's distinct cells, in the order in which they first appear."""

    name: str
    texts: list[str | None]
    rows: Ints  # where each first appears, as the user counts rows
    codes: Ints  # for each row, its position in `texts`

    @classmethod
    def of(cls, column: Categories, name: str) -> "_DistinctCells":
        n_rows = len(column)
        texts: list[Any] = [*column.levels, None]  # the code of a missing cell counts from the end
        first_rows = np.full(len(texts), n_rows)
        np.minimum.at(first_rows, column.codes, np.arange(n_rows))
        order = np.argsort(first_rows)[: np.count_nonzero(first_rows < n_rows)]
        positions = np.zeros(len(texts), np.int64)
        positions[order] = np.arange(len(order))
        rows = first_rows[order] + row_number(0)
        return cls(name, [texts[i] for i in order], rows, positions[column.codes])


def _read_cells(
    cells: _DistinctCells, kind: ReadKind | None, top: Sequence[str]
) -> tuple[Numbers | None, list[str]]:
    """Return the value of each distinct cell, or None if they are text, and what the reader noted."""
    name = cells.name
    distinct = pl.Series(name, cells.texts, pl.String)
    wanted: Any = kind or likely_kind(distinct.gather(cells.codes))
    if wanted not in _NUMBER_KINDS:
        return None, []
    blocks = [Block(distinct.to_frame(), cells.rows)]
    if top:
        blocks.insert(0, Block(pl.DataFrame({name: top}), np.zeros(len(top), np.int64)))
    # A tab stands for a separator that says nothing about the decimal mark.
    source = Source("The table", lambda: iter(blocks), "row", separator="\t", declared={name: wanted})
    reader = _FrameReader(source, ReadOptions())
    try:
        values = [reader.read(block, name, kind) for block in blocks][-1]
    except NearfitError:
        if wanted in _AMOUNTS and not top and _may_be_labels(distinct):
            return None, []
        raise
    column = to_column(values, name)
    return column if isinstance(column, Numbers) else None, source.notes.phrases_of(name)


def _may_be_labels(cells: pl.Series) -> bool:
    """Say whether cells mix bare numbers with words, as codes do that were read as text on purpose."""
    present = without_missing(cells).drop_nulls()
    return not numbers.looks_numeric(present).all() and not numbers.usual_unit(sample_of(present))


class _FrameReader(CellReader):
    """This reader's refusals name no reading option, since a table in memory takes none."""

    def _remedy_for_order(self) -> str:
        return (
            "Convert the column to dates, as pd.to_datetime(column, dayfirst=True) or "
            "column.str.to_date('%d/%m/%Y') does if the day comes first."
        )

    def _remedy_for_mixed_order(self) -> str:
        return "If day and month were mixed up, convert the column to dates yourself."

    def _remedy_for_decimal(self) -> str:
        return "Convert the column to numbers, so that its decimal mark is not in doubt."

    def _refusal(
        self, cells: pl.Series, block: Block, is_bad: pl.Series, kind: Any, is_inferred: bool
    ) -> NearfitError:
        noun, remedy = self._diagnosis(cells.filter(is_bad).head(1).str.strip_chars(), kind)
        message = f"{self._cell_at(cells, block.lines, is_bad)}, which is not {noun}. {remedy}"
        return NearfitError(f"{message} {_KEEP_AS_TEXT}" if is_inferred else message, column=cells.name)
