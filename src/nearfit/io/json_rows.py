"""This module reads JSON: a list of objects, an object that holds a table, or an object on each line.

Only the last of these streams. polars is fast, but does not keep the order of an object with many keys. So
it reads lists of rows or of cells, whose columns are then put back in order, and Python reads the rest.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearfit.errors import NearfitError
from nearfit.io import text as texts
from nearfit.io.layout import check_width, column_names
from nearfit.io.source import Block, Notes, Source
from nearfit.io.text import BOM, Text

START = re.compile(r'\s*(\[\s*[\[{]|\[\s*\]\s*$|\{\s*("(?:[^"\\]|\\.)*"\s*:|\}))')
MAX_CELLS_PER_CHAR, FEW_CELLS = 20, 2**24

_KEY = r'"(?:[^"\\]|\\.)*"\s*:'
_FIRST_LIST = re.compile(rf"\s*\{{\s*{_KEY}\s*\[")
_SPLIT_KEYS = {"columns", "data"}  # and perhaps "index", in pandas' orient='split'
_PREAMBLE = re.compile(r"(?:\s*+(?://|#|```).*\n)++")
_ROW_LABEL = re.compile(r"-?\d+")
_ADVICE = "Write a list of objects, one for each row, as pandas' orient='records' does."


def open_json(text: Text) -> Source:
    """Return the source of a JSON file in any of the accepted shapes."""
    if _has_a_row_on_each_line(text.start(texts.HEAD_CHARS)):
        return _open_lines(text)
    content = text.whole("Write it as JSON lines, with an object on each line.")
    notes = Notes()
    with _refusing_bad_json(text.name):
        if content.lstrip().startswith("["):
            keys = _keys_of_rows(content, text.name)
            cells = _in_order(pl.read_json(content.encode(), infer_schema_length=None), keys)
        elif (of_lists := _object_of_lists(content, text.name)) is not None:
            cells = of_lists
        else:
            cells = _table_in_object(json.loads(content), len(content), text.name, notes)
    if not cells.width:
        raise NearfitError(f"{text.name} is JSON, but no table. {_ADVICE}")
    column_names(cells.columns, text.name)
    block = _block(cells, 0)
    return Source(text.name, lambda: iter([block]), "row", notes=notes)


def check_no_preamble(head: str, text: Text) -> None:
    """Refuse JSON below comments or a code fence, which would be taken for faulty CSV."""
    preamble = _PREAMBLE.match(head)
    if preamble and START.match(head, preamble.end()):
        lines = text.skipped.line_at(np.arange(preamble[0].count("\n")) + 1).tolist()
        closing_fence = text.skipped.count_lines() if "```" in preamble[0] else None
        raise NearfitError(
            f"{text.name} has lines around its JSON that are no part of it. "
            f"Leave them out with {text.skipped.remedy(lines, footer_start=closing_fence)}.",
            option="skip_rows",
        )


def _has_a_row_on_each_line(head: str) -> bool:
    first, _, rest = head.lstrip().partition("\n")
    return first.startswith("{") and first.rstrip().endswith("}") and rest.lstrip().startswith("{")


def _open_lines(text: Text) -> Source:
    def chunks() -> Iterator[tuple[str, float]]:
        with text.opened() as reader:
            while chunk := reader.next_block().removeprefix(BOM):
                yield chunk, reader.share_read

    def blocks() -> Iterator[Block]:
        start = 0
        for chunk, share_read in chunks():
            with _refusing_bad_json(text.name):
                cells = pl.read_ndjson(chunk.encode(), schema=no_rows.schema)
            yield replace(_block(cells, start), share_read=share_read)
            start += len(cells)

    no_rows = pl.DataFrame()  # from a first pass, because the last line may bring a new key or type
    for chunk, _ in chunks():
        with _refusing_bad_json(text.name):
            keys = _keys_of_rows(chunk, text.name)
            cells = _in_order(pl.read_ndjson(chunk.encode(), infer_schema_length=None), keys)
            no_rows = pl.concat([no_rows, cells.clear()], how="diagonal_relaxed")
        column_names(no_rows.columns, text.name)
    if not no_rows.width:
        raise NearfitError(f"{text.name} is JSON without a column. {_ADVICE}")
    return Source(text.name, blocks, "row")


@contextmanager
def _refusing_bad_json(name: str) -> Iterator[None]:
    faults = (ValueError, TypeError, OverflowError, RecursionError)
    try:
        yield
    except NearfitError:
        raise
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, *faults) as error:
        cause = str(error).partition("\n")[0][:200]
        raise NearfitError(
            f"{name} is not a valid JSON table ({cause}). "
            "Correct it: JSON has null in place of NaN, and no comma after a last item."
        ) from None


def _all_keys(content: str, name: str) -> list[str]:
    """Return the distinct keys of all objects, in the order in which they first appear."""
    written = pl.Series([content]).str.extract_all(_KEY)[0].unique(maintain_order=True)
    check_width(len(written), name)
    _check_keys_are_shared(len(written), content.count("{"), len(content), name)
    keys = []
    for key in written:
        with suppress(ValueError):  # the pattern may also match between two strings
            keys.append(json.loads(key[:-1]))
    return keys


def _keys_of_rows(rows: str, name: str) -> list[str]:
    """Return the keys of the first row, and then all others, among which are those of nested objects."""
    all_keys = _all_keys(rows, name)
    try:
        first_row, _ = json.JSONDecoder().raw_decode(rows, rows.index("{"))
    except (ValueError, RecursionError):  # polars will name the fault
        return all_keys
    return list(dict.fromkeys([*first_row, *all_keys]))


def _object_of_lists(content: str, name: str) -> pl.DataFrame | None:
    """Read an object with a plain list of cells for each column, or return None for any other object."""
    if not _FIRST_LIST.match(content) or content.count("{") > 1:
        return None
    keys = _all_keys(content, name)
    if set(keys) - {"index"} == _SPLIT_KEYS:
        return None
    one_row = _in_order(pl.read_json(content.encode(), infer_schema_length=None), keys)
    if not all(dtype == pl.List for dtype in one_row.dtypes):
        return None
    return pl.DataFrame({column.name: column[0] for column in one_row})


def _check_keys_are_shared(n_keys: int, n_objects: int, n_chars: int, name: str) -> None:
    """Refuse objects that each have keys of their own, before every key becomes a column of full length."""
    if n_keys * n_objects > max(FEW_CELLS, MAX_CELLS_PER_CHAR * n_chars):
        raise NearfitError(f"{name} has {n_keys:,} keys, which its objects do not share. {_ADVICE}")


def _in_order(cells: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    ranks = {key: rank for rank, key in enumerate(keys)}
    return pl.DataFrame(sorted(cells, key=lambda column: (ranks.get(column.name, len(ranks)), column.name)))


def _table_in_object(whole: dict[str, Any], n_chars: int, name: str, notes: Notes) -> pl.DataFrame:
    """Find the table that a lone object holds. The result has no columns if there is none."""
    check_width(len(whole), name)
    values = list(whole.values())
    lists_of_rows = [each for each in values if isinstance(each, list) and each and isinstance(each[0], dict)]
    if len(lists_of_rows) == 1:  # as a web service gives it, or pandas' orient='table'
        rows = lists_of_rows[0]
        keys = dict.fromkeys(key for row in rows for key in row)
        check_width(len(keys), name)
        _check_keys_are_shared(len(keys), len(rows), n_chars, name)
        return _frame({key: [dict.get(row, key) for row in rows] for key in keys})
    if not any(isinstance(each, list | dict) for each in values):  # one row
        return _frame({key: [value] for key, value in whole.items()})
    if all(isinstance(each, list) for each in values):
        return _from_split(whole, name, notes) if _is_split(whole) else _frame(whole)
    if all(isinstance(each, dict) for each in values):  # pandas' default, an object for each column
        labels = dict.fromkeys(label for cells in values for label in cells)
        if labels and all(map(_ROW_LABEL.fullmatch, labels)):
            _check_keys_are_shared(len(labels), len(values), n_chars, name)
            _note_row_labels(list(labels), notes)
            return _frame({key: list(map(cells.get, labels)) for key, cells in whole.items()})
    return pl.DataFrame()


def _is_split(whole: dict[str, list]) -> bool:
    """Return whether an object is what pandas writes for orient='split'."""
    has_its_keys = whole.keys() - {"index"} == _SPLIT_KEYS
    return has_its_keys and all(isinstance(row, list) for row in whole["data"])


def _from_split(whole: dict[str, list], name: str, notes: Notes) -> pl.DataFrame:
    names = column_names(list(map(str, whole["columns"])), name).all
    if any(len(row) != len(names) for row in whole["data"]):
        raise NearfitError(f"{name} has rows that do not fit its {len(names)} columns. {_ADVICE}")
    _note_row_labels(whole.get("index", []), notes)
    return _frame({key: [row[position] for row in whole["data"]] for position, key in enumerate(names)})


def _note_row_labels(labels: Sequence[object], notes: Notes) -> None:
    if any(str(label) != str(position) for position, label in enumerate(labels)):
        notes.add("left out the row labels")


def _frame(columns: dict[str, list]) -> pl.DataFrame:
    """Build a table in which a column of mixed values has the type that holds them all."""
    return pl.DataFrame({name: pl.Series(name, values, strict=False) for name, values in columns.items()})


def _block(cells: pl.DataFrame, start: int) -> Block:
    # JSON has null for a missing value, so its "NA" is text.
    return Block(cells, np.arange(start, start + len(cells))).with_quoted_na("NA")
