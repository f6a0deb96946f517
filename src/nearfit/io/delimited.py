"""CSV and its relatives, split into cells.

polars splits a block whose every line is one whole record. It pads short rows in silence and knows no
line numbers, so any other block goes to the `csv` module, which is slower but can name the fault.
"""

import codecs
import csv
import gzip
import io
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from nearfit.errors import NearfitError
from nearfit.io.header import HEAD_ROWS, Record, column_names, find_header, usual_width
from nearfit.io.options import ReadOptions, option
from nearfit.io.source import Block, Source

BLOCK_CHARS = 2**22
HEAD_CHARS = 2**20
MAX_LINE_CHARS = 2**24
SEPARATORS = "\t;,|"  # a tie goes to the earlier: commas also stand inside numbers
BOM = "\ufeff"
QUOTE, NEWLINE = b'"\n'


def open_delimited(file: Path, name: str, options: ReadOptions, is_gzipped: bool) -> Source:
    text = _Text(file, name, options.encoding or _marked_encoding(file), is_gzipped)
    first_line = options.header_row or 1
    with text.opened(first_line) as stream:
        head = text.next_lines(stream, HEAD_CHARS)
    has_bom, head = head.startswith(BOM), head.removeprefix(BOM)
    separator = options.separator or _likeliest_separator(head)
    records = _head_records(head, separator, first_line)
    if not records:
        where = f" from line {first_line} on" if options.header_row else ""
        raise NearfitError(f"{name} is empty{where}. It needs a line of column names, and then the rows.")
    header = find_header(records, name, is_given=options.header_row is not None)
    if any("\0" in cell for cell in header.cells):
        raise text.undecodable()
    names, unnamed = column_names(_fitted_to_rows(header, records), name)
    body = _Body(text, separator, names, header.line + 1 + sum(cell.count("\n") for cell in header.cells))
    return Source(name, body.blocks, "line", unnamed, separator, has_bom)


def _marked_encoding(file: Path) -> str:
    """Excel's Unicode Text and PowerShell's output say in their first bytes that they are UTF-16."""
    with file.open("rb") as stream:
        return "utf-16" if stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8"


@dataclass(frozen=True)
class _Text:
    file: Path
    name: str
    encoding: str
    is_gzipped: bool

    @contextmanager
    def opened(self, first_line: int) -> Iterator[IO[str]]:
        try:
            with (gzip.open if self.is_gzipped else open)(self.file, "rt", encoding=self.encoding) as stream:
                for _ in islice(self.lines(stream), first_line - 1):
                    pass
                yield stream
        except UnicodeError:
            raise self.undecodable() from None
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise NearfitError(f"{self.name} is a damaged or incomplete gzip file. Copy it again.") from None

    def lines(self, stream: IO[str]) -> Iterator[str]:
        while line := stream.readline(MAX_LINE_CHARS):
            if len(line) == MAX_LINE_CHARS:
                raise NearfitError(
                    f"{self.name} has a line of over {MAX_LINE_CHARS:,} characters. Check that it is a table."
                )
            yield line

    def next_lines(self, stream: IO[str], n_chars: int) -> str:
        """About `n_chars` of whole lines, of which the last is empty only at the end of the file."""
        parts = [stream.read(n_chars)]
        for line in self.lines(stream):
            parts.append(line)
            if line != "\n":
                break
        return "".join(parts)

    def undecodable(self) -> NearfitError:
        return NearfitError(
            f"{self.name} is not {self.encoding} text. Name its encoding with {option('encoding')}: "
            "Excel on Western Windows writes 'cp1252'."
        )


def _share_read(stream: IO[str]) -> float:
    """By the bytes on disk, which also serves for a gzipped file."""
    return os.lseek(stream.fileno(), 0, os.SEEK_CUR) / max(os.fstat(stream.fileno()).st_size, 1)


def _head_records(head: str, separator: str, first_line: int = 1) -> list[Record]:
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    records, line = list[Record](), first_line
    with suppress(csv.Error):  # the wrong separator, or a fault that is reported when the rows are read
        for cells in reader:
            if (record := Record(line, cells)).n_filled:
                records.append(record)
            if len(records) == HEAD_ROWS:
                break
            line = first_line + reader.line_num
    return records


def _likeliest_separator(head: str) -> str:
    """The one that splits the most records into equally many cells."""
    support = {}
    for separator in SEPARATORS:
        if separator in head and (records := _head_records(head, separator)):
            width, count = usual_width(records)
            if width > 1 or len(records[0].cells) > 1:
                support[separator] = count if width > 1 else 0
    return max(support, key=support.__getitem__, default=",")


def _fitted_to_rows(header: Record, head: Sequence[Record]) -> Sequence[str]:
    """The header's cells, allowing for programs that end only it, or only the rows, with a separator."""
    rows = [record for record in head if record.line > header.line]
    if len({len(row.cells) for row in rows}) != 1:
        return header.cells
    width = len(rows[0].cells)
    shared = min(width, len(header.cells))
    if any(cell.strip() for record in (header, *rows) for cell in record.cells[shared:]):
        return header.cells
    return [*header.cells[:shared], *[""] * (width - shared)]


def _quotes_enclose_cells(octets: np.ndarray, quotes: np.ndarray, separator: int) -> bool:
    """Whether every quote opens a cell, closes it or is doubled. polars would drop any other unannounced."""
    outside = np.concatenate([octets[quotes[::2] - 1], octets[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(np.isin(outside, [separator, NEWLINE, QUOTE]).all())


@dataclass(frozen=True)
class _Body:
    text: _Text
    separator: str
    names: Sequence[str]
    first_line: int

    @property
    def schema(self) -> dict[str, type[pl.String]]:
        return dict.fromkeys(self.names, pl.String)

    def blocks(self) -> Iterator[Block]:
        line = self.first_line
        with self.text.opened(line) as stream:
            while (
                chunk := self.text.next_lines(stream, BLOCK_CHARS).rstrip("\n")
            ) or line == self.first_line:
                if (cells := self._split_regular(chunk)) is not None:
                    block, line = Block(cells, np.arange(line, line + len(cells))), line + len(cells)
                else:
                    block, line = self._split_irregular(chunk, self.text.lines(stream), line)
                yield replace(block, share_read=_share_read(stream)).without_empty_rows()

    def _split_regular(self, chunk: str) -> pl.DataFrame | None:
        """The cells, or None unless every line is one record of the right length."""
        data = f"\n{chunk}\n".encode()  # or polars would take a first cell such as `x^2` for zlib's mark
        octets, separator = np.frombuffer(data, np.uint8), ord(self.separator)
        quotes = np.flatnonzero(octets == QUOTE) if QUOTE in data else np.empty(0, np.int64)
        if not chunk or not _quotes_enclose_cells(octets, quotes, separator):
            return None
        try:
            cells = pl.read_csv(
                data, has_header=False, skip_lines=1, separator=self.separator, schema=self.schema
            )
        except pl.exceptions.PolarsError:
            return None
        if len(cells) != np.count_nonzero(octets == NEWLINE) - 1:
            return None
        if cells.to_series(-1).has_nulls():  # empty last cells, or short rows
            is_quoted = np.searchsorted(quotes, np.flatnonzero(octets == separator)) % 2
            if np.count_nonzero(is_quoted == 0) != len(cells) * (cells.width - 1):
                return None
        return cells

    def _split_irregular(self, chunk: str, rest: Iterable[str], first_line: int) -> tuple[Block, int]:
        """The block and the next line's number. A quoted cell that is still open goes on into `rest`."""
        lines = io.StringIO(chunk + "\n").readlines()
        padded = f'{self.separator} "' in chunk
        reader = csv.reader(
            chain(lines, rest), delimiter=self.separator, skipinitialspace=padded, strict=True
        )
        rows, starts = [], []
        while reader.line_num < len(lines):
            line = first_line + reader.line_num
            try:
                cells = next(reader)
            except csv.Error as error:
                raise NearfitError(
                    f"{self.text.name}, line {line}: a quotation mark is out of place or never closed "
                    f"({error}). Put the whole cell in quotes, and double any that are inside it."
                ) from None
            if len(cells) == len(self.names) or (chunk and not cells and len(self.names) == 1):
                rows.append(cells or [""])
                starts.append(line)
            elif "".join(cells).strip():
                raise self._ragged(cells, line)
        frame = pl.DataFrame(rows, self.schema, orient="row").select(pl.all().replace("", None))
        return Block(frame, np.array(starts, np.int64)), first_line + reader.line_num

    def _ragged(self, cells: Sequence[str], line: int) -> NearfitError:
        return NearfitError(
            f"{self.text.name}, line {line}: {self.separator.join(cells)[:60]!r} has {len(cells)} "
            f"cell{'s' * (len(cells) != 1)}, but the header has {len(self.names)}. Correct or delete it. "
            f"If the file's layout was misjudged, give {option('separator')} or {option('header_row')}."
        )
