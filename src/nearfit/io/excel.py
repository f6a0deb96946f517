"""This module reads one sheet of a workbook, as the cells that a CSV export at full precision would hold.

Excel stores dates, times and durations alike, as days since its calendar began, in 1900 or 1904. Only a
cell's format tells them apart, and fastexcel writes all three as dates when it is asked for text.
"""

import datetime as dt
import logging
import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError, fromstring
from zipfile import BadZipFile, ZipFile

import numpy as np
import polars as pl

from nearfit.errors import NearfitError, first_few, suggest, typed
from nearfit.io.dates import durations_as_text
from nearfit.io.layout import HEAD_ROWS, Record, check_header, column_names, find_header
from nearfit.io.options import ReadOptions
from nearfit.io.source import Block, Notes, SkippedLines, Source
from nearfit.tables.columns import Kind

# It warns about guessing the types of columns even when they are given.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())

_MOMENT = r"^[0-9]{4}-\d\d-\d\d \d\d:"
_EARLY_MOMENT = r"^(18[0-9]|19[0-2])[0-9]-\d\d-\d\d \d\d:"  # as which any duration under 26 years is written
_ONE_DAY = dt.timedelta(days=1)
_LONGEST_TIME = dt.timedelta(days=730)  # up to which cells beside times of day are such times, run over
_ERROR_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]* t="e"[^>/]*>(?:<f[^>]*>(?:[^<]*</f>)?)?<v>(#[^<]*)</v>')


class _Grid(NamedTuple):
    """A grid holds every cell of a sheet as text, from its first row."""

    cells: pl.DataFrame
    has_durations: list[bool]  # whether each column is formatted as durations
    name: str  # by which messages know the sheet


def open_excel(file: Path, name: str, options: ReadOptions) -> Source:
    """Read the sheet that the options choose, or else the likeliest."""
    grid, has_durations, name = _read_grid(file, name, options.sheet)
    skipped = SkippedLines(options.skip_rows, partial(_count_rows, grid))
    lines = np.arange(1, len(grid) + 1)
    lines = lines[~skipped.contain(lines) & (lines >= (options.header_row or 1))]

    first_rows = grid[lines[:HEAD_ROWS] - 1].fill_null("").iter_rows()
    records = [Record(int(line), cells) for line, cells in zip(lines, first_rows)]
    if not (records := [record for record in records if record.n_filled]):
        raise NearfitError(
            f"{name} has no table at the top of the sheet. "
            f"Say where it is with {typed('sheet')} or {typed('header_row')}."
        )
    notes = Notes()
    head = find_header(records, options, notes)
    check_header(head, name, options, skipped)
    names = column_names(head.header.cells, name)

    lines = lines[lines > head.header.line]
    body = grid[lines - 1] if skipped else grid.slice(head.header.line)
    cells = pl.DataFrame(dict(zip(names.all, map(_without_midnights, body))))
    block = Block(cells, lines).without_empty_rows()
    declared: dict[str, Kind | None] = {
        column: "duration" for column, is_duration in zip(names.all, has_durations) if is_duration
    }
    return Source(
        name,
        lambda: iter([block]),
        "sheet row",
        names.unnamed,
        names.row_labels,
        declared=declared,
        skipped=skipped,
        notes=notes,
    )


def _count_rows(grid: pl.DataFrame) -> int:
    """Return the number of the last row that holds more than white space."""
    last_rows = (cells.str.contains(r"\S").arg_true().last() for cells in grid)
    return max((row + 1 for row in last_rows if isinstance(row, int)), default=0)


def _read_grid(file: Path, name: str, sheet: str | int | None) -> _Grid:
    import fastexcel  # only workbooks pay for it

    try:
        workbook = fastexcel.read_excel(file.read_bytes())  # bytes, so that the suffix does not matter
        if sheet is None:
            chosen, name = _likeliest_sheet(workbook, name)
        else:
            chosen = _named_sheet(workbook, name, sheet)
        load = partial(workbook.load_sheet, chosen, header_row=None, skip_rows=0)
        as_text = load(dtypes="string")
        columns, durations = _exact_columns(load, as_text.to_polars())
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError):
        raise NearfitError(
            f"{name} is damaged, locked with a password, or not a workbook. Save the table as .xlsx or .csv."
        ) from None
    errors = _error_cells(file, chosen)
    for cells, column in zip(columns, as_text.selected_columns):
        if found := errors.get(column.absolute_index):
            cells.scatter(list(found), list(found.values()))
    return _Grid(pl.DataFrame(columns), [cells.name in durations for cells in columns], name)


def _named_sheet(workbook: Any, name: str, sheet: str | int) -> str:
    names: list[str] = workbook.sheet_names
    known = {str(position): each for position, each in enumerate(names, 1)}
    known |= {each: each for each in names if isinstance(sheet, str)}
    if str(sheet) not in known:
        raise NearfitError(f"{name} has no sheet {sheet!r}. {suggest(str(sheet), names)}")
    return known[str(sheet)]


def _likeliest_sheet(workbook: Any, name: str) -> tuple[str, str]:
    """Return the first visible sheet with several columns, and what messages should call it.

    A sheet of one column is more often a page of notes. A table of contents has several, so where there
    was a choice, every refusal says so: the fault may be that of the sheet, and not of a cell in it.
    """
    if len(workbook.sheet_names) == 1:
        return workbook.sheet_names[0], name
    sheets = (workbook.load_sheet(each, header_row=None, n_rows=1) for each in workbook.sheet_names)
    widths = {each.name: each.width for each in sheets if each.width and each.visible == "visible"}
    chosen = max(widths, key=lambda each: widths[each] > 1, default=workbook.sheet_names[0])
    if not (others := [each for each in widths if each != chosen]):
        return chosen, name
    warnings.warn(
        f"{name} has {len(widths)} sheets, and {chosen!r} is read. Choose with {typed('sheet')}.",
        stacklevel=1,
    )
    choices = first_few((typed("sheet", each) for each in others), 3)
    return chosen, f"{name} (its sheet {chosen!r}; for another, give {choices})"


def _exact_columns(load: Callable[..., Any], shown: pl.DataFrame) -> tuple[list[pl.Series], set[str]]:
    """Correct the text that fastexcel gives for each column, and return which columns hold durations."""
    early = {cells.name: cells for cells in shown if cells.str.contains(_EARLY_MOMENT).any()}
    durations = _formatted_as_durations(load, early)
    stored = load(dtypes={name: "duration" if name in early else "float" for name in shown.columns})
    columns = []
    for cells, values in zip(shown, stored.to_polars()):
        if cells.name in early:
            columns.append(_with_clocks(cells, values, is_duration=cells.name in durations))
        else:
            columns.append(_with_all_digits(cells, values))
    return columns, durations


def _formatted_as_durations(load: Callable[..., Any], columns: Mapping[str, pl.Series]) -> set[str]:
    """Return the columns whose dates are durations by their format.

    fastexcel reveals that only through the type that it infers for a column, and a header or a word among
    the cells would make that text. So it is shown single rows, as few as cover all the columns.
    """
    is_moment = {
        name: cells.str.contains(_MOMENT).fill_null(False).to_numpy() for name, cells in columns.items()
    }
    durations = set()
    while is_moment:
        row = int(np.sum(list(is_moment.values()), axis=0).argmax())
        covered = {name for name in is_moment if is_moment[name][row]}
        for column in load(skip_rows=row, n_rows=1).selected_columns:
            if column.name in covered and column.dtype == "duration":
                durations.add(column.name)
        is_moment = {name: rows for name, rows in is_moment.items() if name not in covered}
    return durations


def _with_all_digits(shown: pl.Series, exact: pl.Series) -> pl.Series:
    """Restore the digits of the numbers that fastexcel rounded to nine places."""
    is_rounded = (shown.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return exact.cast(pl.String).zip_with(is_rounded, shown).alias(shown.name)


def _with_clocks(shown: pl.Series, elapsed: pl.Series, is_duration: bool) -> pl.Series:
    """Write durations and times of day as `30:00:00`, given the time since the calendar began."""
    is_clock = shown.str.contains(_MOMENT) & elapsed.is_not_null()
    if not is_duration:
        is_time_of_day = elapsed < _ONE_DAY  # the calendar has no day 0
        if not (is_time_of_day.any() and (elapsed <= _LONGEST_TIME).all()):
            is_clock &= is_time_of_day
    return durations_as_text(elapsed).zip_with(is_clock.fill_null(False), shown).alias(shown.name)


def _without_midnights(cells: pl.Series) -> pl.Series:
    """Drop the time of midnight that Excel gives every date, unless the column has other times."""
    moments = cells.filter(cells.str.contains(_MOMENT))
    return cells.str.strip_suffix(" 00:00:00") if moments.str.ends_with(" 00:00:00").all() else cells


def _error_cells(file: Path, sheet: str) -> dict[int, dict[int, str]]:
    """Return the cells such as `#DIV/0!`, which fastexcel reports as empty, by column and then row from 0.

    They are found only in an .xlsx file.
    """
    errors: dict[int, dict[int, str]] = {}
    with suppress(BadZipFile, KeyError, ParseError, StopIteration), ZipFile(file) as archive:
        content = archive.read(_member_of(archive, sheet))
        for letters, row, error in _ERROR_CELL.findall(content) if b' t="e"' in content else ():
            column = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0) - 1
            errors.setdefault(column, {})[int(row) - 1] = error.decode(errors="replace")
    return errors


def _member_of(archive: ZipFile, sheet: str) -> str:
    """Return the name of the file in the workbook's zip that holds a sheet."""
    sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    entry = next(each for each in sheets if each.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"
