"""This module reads one sheet of a workbook, as the cells that a CSV export at full precision would hold."""

import logging
import re
import warnings
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, fromstring
from zipfile import BadZipFile, ZipFile

import numpy as np
import polars as pl

from nearfit.errors import NearfitError, suggest, typed
from nearfit.io.layout import HEAD_ROWS, Record, check_header, column_names, find_header
from nearfit.io.options import ReadOptions
from nearfit.io.source import Block, Notes, Source

# It warns about guessing the types of columns even when they are given.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())

_MOMENT = r"^([0-9]{4})-\d\d-\d\d "


def open_excel(file: Path, name: str, options: ReadOptions) -> Source:
    grid = _read_grid(file, name, options.sheet)
    first_row = options.header_row or 1
    rows = enumerate(grid.slice(first_row - 1, HEAD_ROWS).fill_null("").iter_rows(), first_row)
    head = [record for line, cells in rows if (record := Record(line, cells)).n_filled]
    if not head:
        raise NearfitError(
            f"{name} has no table at the top of the sheet. "
            f"Say where it is with {typed('sheet')} or {typed('header_row')}."
        )
    notes = Notes()
    header, below = find_header(head, options, notes)
    check_header(header, below, name, options)
    names = column_names(header.cells, name)
    cells = pl.DataFrame(dict(zip(names.all, map(_tidy_dates, grid.slice(header.line)))))
    block = Block(cells, np.arange(len(cells)) + header.line + 1).without_empty_rows()
    return Source(name, lambda: iter([block]), "sheet row", names.unnamed, names.row_labels, notes=notes)


def _read_grid(file: Path, name: str, sheet: str | int | None) -> pl.DataFrame:
    import fastexcel  # only workbooks pay for it

    try:
        workbook = fastexcel.read_excel(file.read_bytes())  # bytes, so that the suffix does not matter
        chosen = _choose_sheet(workbook, name, sheet)
        load = partial(workbook.load_sheet, chosen, header_row=None, skip_rows=0)
        as_text = load(dtypes="string")
        columns = list(map(_with_all_digits, as_text.to_polars(), load(dtypes="float").to_polars()))
        if any(map(_has_long_durations, columns)):
            columns = list(map(_with_durations, columns, load(dtypes="duration").to_polars()))
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError):
        raise NearfitError(
            f"{name} is damaged, locked with a password, or not a workbook. Save the table as .xlsx or .csv."
        ) from None
    errors = error_cells(file, chosen)
    for cells, column in zip(columns, as_text.selected_columns):
        if found := errors.get(column.absolute_index):
            cells.scatter(list(found), list(found.values()))
    return pl.DataFrame(columns)


def _choose_sheet(workbook: Any, name: str, sheet: str | int | None) -> str:
    names: list[str] = workbook.sheet_names
    if sheet is None:
        return _likeliest_sheet(workbook, name)
    known = {str(position): each for position, each in enumerate(names, 1)}
    known |= {each: each for each in names if isinstance(sheet, str)}
    if str(sheet) not in known:
        raise NearfitError(f"{name} has no sheet {sheet!r}. {suggest(str(sheet), names)}")
    return known[str(sheet)]


def _likeliest_sheet(workbook: Any, name: str) -> str:
    """The first that is visible and has several columns: one column is more often a page of notes."""
    sheets = (workbook.load_sheet(each, header_row=None, n_rows=1) for each in workbook.sheet_names)
    widths = {each.name: each.width for each in sheets if each.width and each.visible == "visible"}
    chosen = max(widths, key=lambda each: widths[each] > 1, default=workbook.sheet_names[0])
    if len(widths) > 1:
        warnings.warn(
            f"{name} has {len(widths)} sheets, and {chosen!r} is read. Choose with {typed('sheet')}.",
            stacklevel=1,
        )
    return chosen


def _with_all_digits(shown: pl.Series, exact: pl.Series) -> pl.Series:
    """fastexcel rounds to nine places when it gives a number as text."""
    is_rounded = (shown.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return exact.cast(pl.String).zip_with(is_rounded, shown).alias(shown.name)


def _has_long_durations(cells: pl.Series) -> bool:
    """As text, 30 hours is a moment on the second day of Excel's calendar, which starts with 1900."""
    years = cells.str.extract(_MOMENT).cast(pl.Int16).drop_nulls()
    return (years >= 1900).any() and (years <= 1901).all()


def _with_durations(cells: pl.Series, durations: pl.Series) -> pl.Series:
    if not _has_long_durations(cells):
        return cells
    clock = (durations.dt.total_milliseconds() % 3_600_000 * 10**6).cast(pl.Time).dt.to_string(":%M:%S%.f")
    written = durations.dt.total_hours().cast(pl.String) + clock
    return written.zip_with(cells.str.contains(_MOMENT).fill_null(False), cells).alias(cells.name)


def _tidy_dates(cells: pl.Series) -> pl.Series:
    """Excel gives a date a time of midnight, and a time the day on which its calendar starts."""
    cells = cells.str.strip_prefix("1899-12-31 ")
    moments = cells.filter(cells.str.contains(_MOMENT))
    return cells.str.strip_suffix(" 00:00:00") if moments.str.ends_with(" 00:00:00").all() else cells


_ERROR_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]* t="e"[^>/]*>(?:<f[^>]*>(?:[^<]*</f>)?)?<v>(#[^<]*)</v>')


def error_cells(file: Path, sheet: str) -> dict[int, dict[int, str]]:
    """Each error by column and then row, both counted from 0. Other kinds of workbook give none."""
    errors: dict[int, dict[int, str]] = {}
    with suppress(BadZipFile, KeyError, ParseError, StopIteration), ZipFile(file) as archive:
        content = archive.read(_member_of(archive, sheet))
        for letters, row, error in _ERROR_CELL.findall(content) if b' t="e"' in content else ():
            column = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0) - 1
            errors.setdefault(column, {})[int(row) - 1] = error.decode(errors="replace")
    return errors


def _member_of(archive: ZipFile, sheet: str) -> str:
    sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    entry = next(each for each in sheets if each.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"
