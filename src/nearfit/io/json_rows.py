"""JSON: a list of objects, an object of columns, or an object on each line, which alone streams."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import polars as pl

from nearfit.errors import NearfitError
from nearfit.io import text as texts
from nearfit.io.layout import check_width, column_names
from nearfit.io.source import Block, Source
from nearfit.io.text import BOM, Text

START = re.compile(r'\s*(\[\s*[\[{]|\[\s*\]\s*$|\{\s*("(?:[^"\\]|\\.)*"\s*:|\}))')
MAX_CELLS_PER_CHAR, FEW_CELLS = 20, 2**24

_KEY = r'"(?:[^"\\]|\\.)*"\s*:'
_ADVICE = "Write a list of objects, one for each row, as pandas' orient='records' does."


def open_json(text: Text) -> Source:
    if _has_a_row_on_each_line(text.start(texts.HEAD_CHARS)):
        return _open_lines(text)
    content = text.whole("Write it as JSON lines, with an object on each line.")
    with _parsing(content, text.name):
        cells = _as_rows(pl.read_json(content.encode(), infer_schema_length=None), content, text.name)
    block = _block(cells, 0)
    return Source(text.name, lambda: iter([block]), "row")


def _has_a_row_on_each_line(head: str) -> bool:
    first, _, rest = head.lstrip().partition("\n")
    if rest.strip():
        return first.startswith("{") and first.rstrip().endswith("}") and rest.lstrip().startswith("{")
    try:
        only = json.loads(first)
    except (ValueError, RecursionError):
        return False
    return isinstance(only, dict) and not any(isinstance(value, list | dict) for value in only.values())


def _open_lines(text: Text) -> Source:
    def parts(schema: pl.Schema | None) -> Iterator[tuple[pl.DataFrame, float]]:
        with text.opened() as reader:
            while chunk := reader.next_block().removeprefix(BOM):
                with _parsing(chunk, text.name, are_keys_checked=schema is not None):
                    cells = pl.read_ndjson(chunk.encode(), schema=schema, infer_schema_length=None)
                yield cells, reader.share_read

    def blocks() -> Iterator[Block]:
        start = 0
        for cells, share_read in parts(layout.schema):
            yield replace(_block(cells, start), share_read=share_read)
            start += len(cells)

    layout = pl.DataFrame()  # a first pass, because the last line may bring a new key or type
    for cells, _ in parts(None):
        with _parsing("", text.name):
            layout = pl.concat([layout, cells.clear()], how="diagonal_relaxed")
        column_names(layout.columns, text.name)
    if not layout.width:
        raise NearfitError(f"{text.name} is JSON without a column. {_ADVICE}")
    return Source(text.name, blocks, "row")


@contextmanager
def _parsing(content: str, name: str, are_keys_checked: bool = False) -> Iterator[None]:
    """Keys are counted first: polars would make a column of each, as long as the whole table."""
    if not are_keys_checked:
        n_keys = pl.Series([content]).str.extract_all(_KEY).explode().n_unique()
        check_width(n_keys, name)
        if n_keys * content.count("{") > max(FEW_CELLS, MAX_CELLS_PER_CHAR * len(content)):
            raise NearfitError(f"{name} has {n_keys:,} keys, which its objects do not share. {_ADVICE}")
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0][:200]
        raise NearfitError(
            f"{name} is not a valid JSON table ({cause}). Correct it: a missing value is null, not NaN."
        ) from None


def _as_rows(parsed: pl.DataFrame, content: str, name: str) -> pl.DataFrame:
    """polars reads a lone object as one row, whose cells then hold the table."""
    column_names(parsed.columns, name)
    if parsed.width and content.lstrip().startswith("["):
        return parsed
    tables = [c for c in parsed if isinstance(c.dtype, pl.List) and c.dtype.inner == pl.Struct]
    if len(tables) == 1:
        rows = tables[0].explode().struct.unnest()
        column_names(rows.columns, name)
        return rows
    if parsed.width and not any(dtype.is_nested() for dtype in parsed.dtypes):
        return parsed
    is_split = parsed.columns == ["columns", "index", "data"]  # pandas' orient='split'
    if parsed.width and all(dtype == pl.List for dtype in parsed.dtypes) and not is_split:
        return pl.DataFrame([column[0].alias(column.name) for column in parsed])
    keys = {tuple(column.struct.fields) if column.dtype == pl.Struct else () for column in parsed}
    if len(keys) == 1 and (labels := keys.pop()) and all(map(str.isdigit, labels)):  # pandas' default
        return pl.DataFrame([c.struct.unnest().unpivot()["value"].alias(c.name) for c in parsed])
    raise NearfitError(f"{name} is JSON, but no table. {_ADVICE}")


def _block(cells: pl.DataFrame, start: int) -> Block:
    """JSON has null, so its "NA" is text."""
    return Block(cells, np.arange(start, start + len(cells))).with_quoted_na("NA")
