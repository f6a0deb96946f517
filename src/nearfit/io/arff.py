"""This module reads ARFF, the format of Weka and OpenML.

A header of `@attribute NAME TYPE` lines is followed by `@data` and a row on each line. Any name or value may
stand in single or double quotes, within which a backslash escapes the next character. `%` starts a comment,
and a bare `?` is missing. SciPy's reader is not used, because it guesses the quoting from the first row.
"""

import datetime as dt
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from nearfit.arrays import Ints
from nearfit.errors import NearfitError, typed
from nearfit.io.layout import column_names
from nearfit.io.source import Block, Source, categorical_in_order
from nearfit.io.text import Text
from nearfit.tables.formatting import counted

START = re.compile(r"(?:\s|%.*+)*+@relation\s", re.IGNORECASE)

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_WORD = r"[^\s,%{]+"
_WORDS = r"[^\s,%{](?:[^,\t%{]*[^\s,%{])?"  # between commas, many files do not quote a value with spaces
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|{_WORD})\s*(\{{.*\}}|\w+)\s*(.*)", re.IGNORECASE)
_DATA = re.compile(r"^[ \t]*@data\b.*\n?", re.IGNORECASE | re.MULTILINE)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC = ("numeric", "real", "integer")

_DEFAULT_DATE = "yyyy-MM-dd'T'HH:mm:ss"
# The fields of Java's date formats, and strptime's. Unless a length is listed, the letter alone decides.
_DATE_FIELDS = {"yy": "%y", "y": "%Y", "MMM": "%b", "MMMM": "%B", "M": "%m", "d": "%d", "D": "%j"}
_DATE_FIELDS |= {"EEEE": "%A", "E": "%a", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p"}
_DATE_FIELDS |= {"Z": "%z", "X": "%z", "z": "%Z"}


class _Attribute(NamedTuple):
    name: str
    type: str  # numeric, string, date or nominal
    levels: Sequence[str] = ()
    date_format: str = ""  # as Java writes it


def open_arff(text: Text) -> Source:
    """Read an ARFF file whole."""
    content = text.whole("Save it as CSV.")
    if not (data_mark := _DATA.search(content)):
        raise NearfitError(f"{text.name} is ARFF that breaks off before its @data line. Copy it again.")
    header = content[: data_mark.start()].split("\n")
    attributes = [
        _attribute(line.strip(), f"{text.name}, line {text.skipped.line_at(position)}")
        for position, line in enumerate(header, 1)
        if line.lstrip().lower().startswith("@attribute")
    ]
    if not attributes:
        raise NearfitError(f"{text.name} is ARFF without an @attribute line. Declare each column with one.")
    names = column_names([attribute.name for attribute in attributes], text.name).all

    rows = pl.Series([content[data_mark.end() :]]).str.split("\n")[0]
    lines = text.skipped.line_at(np.arange(len(rows)) + len(header) + 1)
    has_cells = rows.str.contains(r"^\s*[^\s%]")
    rows, lines = rows.filter(has_cells), lines[has_cells.to_numpy()]
    cells = _split_rows(rows, lines, len(attributes), text.name)
    columns = {
        name: _column(attribute, cells.gather_every(len(names), position), lines, text.name)
        for position, (name, attribute) in enumerate(zip(names, attributes))
    }
    block = Block(pl.DataFrame(columns), lines)
    return Source(text.name, lambda: iter([block]), has_types=True)


def _attribute(line: str, place: str) -> _Attribute:
    """Parse one `@attribute` line."""
    if not (parts := _ATTRIBUTE.match(line)):
        raise NearfitError(f"{place}: {line[:60]!r} is no ARFF attribute. Write @attribute NAME TYPE.")
    name, declared, rest = _unquoted(parts[1]), parts[2], parts[3]
    if declared.startswith("{"):
        bare = _WORDS if "," in declared else _WORD
        levels = map(_unquoted, re.findall(f"{_QUOTED}|{bare}", declared[1:-1]))
        return _Attribute(name, "nominal", list(dict.fromkeys(levels)))
    if declared.lower() in _NUMERIC:
        return _Attribute(name, "numeric")
    if declared.lower() == "string":
        return _Attribute(name, "string")
    if declared.lower() == "date":
        given = re.match(f"{_QUOTED}|{_WORDS}", rest)
        return _Attribute(name, "date", date_format=_unquoted(given[0]) if given else _DEFAULT_DATE)
    raise NearfitError(
        f"{place}: column {name!r} has the type {declared[:20]!r}. Only numeric, nominal, string and date "
        "attributes can be read. Remove it, or save the table as CSV."
    )


def _unquoted(token: str) -> str:
    if not re.fullmatch(_QUOTED, token):
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _split_rows(rows: pl.Series, lines: Ints, width: int, file_name: str) -> pl.Series:
    """Return the cells of all rows, one after another and still in their quotes."""

    def refusal(is_bad: pl.Series, fault: str) -> NearfitError:
        row = is_bad.arg_true()[0]
        return NearfitError(f"{file_name}, line {lines[row]}: {rows[row][:60]!r} {fault}")

    if (is_sparse := rows.str.contains(r"^\s*\{")).any():
        raise refusal(is_sparse, "is a sparse row of ARFF. Save the table with full rows, or as CSV.")
    bare = _WORDS if width == 1 or rows.head(1).str.contains(",", literal=True).all() else _WORD
    cells = rows.str.extract_all(rf"{_QUOTED}|%.*|\{{[^}}]*\}}?|{bare}")
    if rows.str.contains_any(["%", "{"]).any():
        weights = cells.list.filter(pl.element().str.starts_with("{")).list.first()
        is_weighted = weights.str.strip_chars("{ }").cast(pl.Float64, strict=False).ne_missing(1)
        if (is_weighted := is_weighted & weights.is_not_null()).any():
            remedy = f"Make the weights an attribute, and name it in {typed('sample_weight')}."
            raise refusal(is_weighted, f"has a row weight, which a table cannot hold. {remedy}")
        cells = cells.list.filter(~pl.element().str.contains(r"^[%{]"))
    if (is_misfit := cells.list.len() != width).any():
        n_cells = counted(cells.filter(is_misfit).list.len()[0], "cell")
        raise refusal(is_misfit, f"has {n_cells}, but {width} attributes are declared. Correct it.")
    return cells.explode() if len(cells) else rows


def _column(attribute: _Attribute, cells: pl.Series, lines: Ints, file_name: str) -> pl.Series:
    """Give a column's cells the declared type, and refuse any that is not of it."""
    cells = cells.replace("?", None)
    if quoted := cells.filter(cells.str.contains("^['\"]")).unique().to_list():
        cells = cells.replace(quoted, list(map(_unquoted, quoted)))
    if attribute.type == "string":
        return cells
    if attribute.type == "numeric":
        values, expected = cells.cast(pl.Float64, strict=False), "a number"
    elif attribute.type == "date":
        values, expected = _dates(cells, attribute.date_format), f"a date like {attribute.date_format}"
    else:
        declared = cells.cast(pl.Enum(attribute.levels), strict=False).cast(pl.String)
        values, expected = declared.cast(categorical_in_order(attribute.levels)), "among its declared values"
    if (is_bad := values.is_null() & cells.is_not_null()).any():
        row = is_bad.arg_true()[0]
        raise NearfitError(
            f"{file_name}, line {lines[row]}: column {attribute.name!r} has {cells[row][:60]!r}, "
            f"which is not {expected}. Correct it, or write ? if it is missing.",
            column=attribute.name,
        )
    return values.fill_nan(None) if attribute.type == "numeric" else values


def _dates(cells: pl.Series, java_format: str) -> pl.Series:
    """Parse dates by a Java format. A cell that does not follow it gives null."""

    def translated(field: re.Match[str]) -> str:
        if field[1] is not None:  # text in quotes stands for itself
            return field[1]
        return _DATE_FIELDS.get(field[0]) or _DATE_FIELDS.get(field[2], field[0])

    pattern = re.sub(r"'([^']*)'|([A-Za-z])\2*", translated, java_format)
    moments = {}
    for cell in cells.drop_nulls().unique():
        with suppress(ValueError, re.error):
            moment = dt.datetime.strptime(cell, pattern)
            moments[cell] = moment.replace(tzinfo=None) - (moment.utcoffset() or dt.timedelta())
    dtype = pl.Datetime("us") if re.search("%[HIMS]", pattern) else pl.Date
    if not moments:
        return cells.clear(len(cells)).cast(dtype)
    return cells.replace_strict(moments, default=None, return_dtype=pl.Datetime("us")).cast(dtype)
